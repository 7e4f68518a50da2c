//! Asks Ceph which clients a healthy node has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::fencing::{Entry, Storage};
use holdkeeper_api::k8s::{Node, VolumeAttachment};
use holdkeeper_api::{Text, View, Wait};

use super::usage::UsedVolume;
use super::{BlockMethod, NodeState};
use crate::ceph::{CephConnector, CephError, RbdImage};
use crate::lister::Lister;

/// A healthy node's possible clients in each Ceph cluster that is fenced directly.
pub struct ClientSurvey {
    pub state: NodeState,
    /// By cluster ID.
    pub clusters: BTreeMap<Text, ClusterClients>,
}

/// The possible clients of the node in one cluster.
#[derive(Default)]
pub struct ClusterClients {
    /// The watchers of each image that is attached to this node alone.
    pub watchers: Vec<(Arc<VolumeAttachment>, BTreeSet<Entry>)>,
    /// The CephFS clients with the node's host name.
    pub sessions: BTreeSet<Entry>,
    pub failure: Option<(Storage, CephError)>,
}

impl ClientSurvey {
    /// Whether the node is healthy and uses the direct backend. A failed node is not surveyed,
    /// because its images may already be watched by the node that took them over.
    pub fn is_due(state: &NodeState) -> bool {
        state.objects.is_healthy() && direct_systems(state).next().is_some()
    }

    pub async fn take(
        mut state: NodeState,
        lister: &impl Lister,
        connector: CephConnector<'_>,
    ) -> Result<Self, Wait> {
        let mut clusters = BTreeMap::<Text, ClusterClients>::new();
        for storage in direct_systems(&state).collect::<Vec<_>>() {
            let found = clusters.entry(storage.cluster_id.clone()).or_default();
            if let Err(error) = found.add(storage, &state, connector).await {
                found.failure = Some((storage.clone(), error));
            }
        }
        for found in clusters.values() {
            let watchers = found.watchers.iter().flat_map(|(_, watchers)| watchers);
            for client in watchers.chain(&found.sessions) {
                state.add_users_of(lister, client.address)?;
            }
        }
        Ok(Self { state, clusters })
    }
}

impl ClusterClients {
    async fn add(
        &mut self,
        storage: &Storage,
        state: &NodeState,
        connector: CephConnector<'_>,
    ) -> Result<(), CephError> {
        let Some(node) = &state.objects.node else {
            return Ok(());
        };
        let ceph = connector.open(storage).await?;
        let mut file_systems = BTreeSet::new();
        for used in state.objects.usage.volumes.values() {
            let csi = used.volume.csi.as_ref();
            let Some(csi) = csi.filter(|_| used.storage.is(storage)) else {
                continue;
            };
            if storage.is_cephfs() {
                file_systems.extend(csi.attributes.get("fsName"));
            } else if let Some((attachment, image)) = sole_attachment(used, node).zip(image(used)) {
                let watchers = ceph.watchers(&image).await?;
                self.watchers.push((attachment, watchers));
            }
        }
        let reported = node.addresses.iter().filter(|a| a.kind == "Hostname");
        let mut hostnames: BTreeSet<&str> = reported.map(|a| a.address.as_str()).collect();
        hostnames.insert(node.name());
        for file_system in file_systems {
            let sessions = ceph.sessions(file_system, &hostnames).await?;
            self.sessions.extend(sessions);
        }
        ceph.check_caps().await
    }
}

fn direct_systems(state: &NodeState) -> impl Iterator<Item = &Storage> {
    let systems = state.systems.iter();
    let direct = systems.filter(|system| system.method == Ok(BlockMethod::Ceph));
    direct.map(|system| &system.storage)
}

/// The volume's attachment, if no other node has one and a running pod uses it here. Before that
/// the image may not be mapped yet, and its only watcher would be someone else's.
fn sole_attachment(used: &UsedVolume, node: &Node) -> Option<Arc<VolumeAttachment>> {
    let [attachment] = used.attachments.as_slice() else {
        return None;
    };
    let csi = used.volume.csi.as_ref()?;
    let settled = used.mounted
        && attachment.node == node.name()
        && attachment.attached
        && !attachment.meta.is_terminating()
        && node.volumes_in_use.contains(&csi.id);
    settled.then(|| attachment.clone())
}

fn image(used: &UsedVolume) -> Option<RbdImage> {
    let csi = used.volume.csi.as_ref()?;
    let attribute = |name| csi.attributes.get(name).map(Text::from);
    Some(RbdImage {
        pool: attribute("pool")?,
        namespace: attribute("radosNamespace"),
        name: csi.image.as_deref()?.into(),
    })
}
