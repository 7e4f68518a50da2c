//! Asks Ceph which clients a healthy node has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::fencing::{Entry, Storage};
use holdkeeper_api::k8s::{Node, VolumeAttachment};
use holdkeeper_api::{Flags, Text, View, Wait};
use holdkeeper_runtime::Reader;

use super::usage::Used;
use super::{Scene, Way};
use crate::ceph::{CephError, Image, Keyring};
use crate::lookup::Lookup;

pub struct Survey {
    pub scene: Scene,
    /// By cluster ID.
    pub looks: BTreeMap<Text, Look>,
}

/// What one cluster showed.
#[derive(Default)]
pub struct Look {
    /// The watchers of each image that is attached to this node alone.
    pub watchers: Vec<(Arc<VolumeAttachment>, BTreeSet<Entry>)>,
    /// The CephFS clients with the node's host name.
    pub sessions: BTreeSet<Entry>,
    pub failure: Option<(Storage, CephError)>,
}

impl Survey {
    /// A failed node's images are watched by its successor, so only a healthy one is surveyed.
    pub fn is_due(scene: &Scene) -> bool {
        scene.profile.is_healthy() && direct(scene).next().is_some()
    }

    pub async fn take(
        mut scene: Scene,
        objects: &impl Lookup,
        keyring: &Keyring,
        live: &Reader,
        flags: &Flags,
    ) -> Result<Self, Wait> {
        let mut looks = BTreeMap::<Text, Look>::new();
        let sites: Vec<_> = direct(&scene).collect();
        for storage in sites {
            let look = looks.entry(storage.cluster_id.clone()).or_default();
            if let Err(error) = look.at(storage, &scene, keyring, live, flags).await {
                look.failure = Some((storage.clone(), error));
            }
        }
        for look in looks.values() {
            let watchers = look.watchers.iter().flat_map(|(_, watchers)| watchers);
            for client in watchers.chain(&look.sessions) {
                scene.look_around(objects, client.address)?;
            }
        }
        Ok(Self { scene, looks })
    }
}

impl Look {
    async fn at(
        &mut self,
        storage: &Storage,
        scene: &Scene,
        keyring: &Keyring,
        live: &Reader,
        flags: &Flags,
    ) -> Result<(), CephError> {
        let Some(node) = &scene.profile.node else {
            return Ok(());
        };
        let ceph = keyring.open(storage, live, flags).await?;
        let mut file_systems = BTreeSet::new();
        for used in scene.profile.usage.volumes.values() {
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

fn direct(scene: &Scene) -> impl Iterator<Item = &Storage> {
    let sites = scene.sites.iter().filter(|site| site.way == Ok(Way::Ceph));
    sites.map(|site| &site.storage)
}

/// The volume's attachment, if no other node has one and a pod runs on it here. Until then the image
/// may not be mapped, and its only watcher would be someone else's.
fn sole_attachment(used: &Used, node: &Node) -> Option<Arc<VolumeAttachment>> {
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

fn image(used: &Used) -> Option<Image> {
    let csi = used.volume.csi.as_ref()?;
    let attribute = |name| csi.attributes.get(name).map(Text::from);
    Some(Image {
        pool: attribute("pool")?,
        namespace: attribute("radosNamespace"),
        name: csi.image.as_deref()?.into(),
    })
}
