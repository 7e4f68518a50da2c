//! Picks the node for a copy that no pod will mount, under `WaitForFirstConsumer`.

use std::collections::BTreeMap;

use holdkeeper_api::k8s::{Claim, Node, Pod, StorageClass};
use holdkeeper_api::{Key, Kind, Meta, Name, Text, View};
use holdkeeper_runtime::{Cache, readable};
use serde::Deserialize;

use crate::claim_spec::SELECTED_NODE;

/// On a copy: how many nodes have been selected for it. The provisioner only removes a selection.
pub const NODES_TRIED: &str = "backups.holdkeeper.dev/nodes-tried";
const ZONE: &str = "topology.kubernetes.io/zone";
const MAX_CANDIDATES: usize = 16;

/// A second view of a StorageClass, for what the released one cannot gain.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingMode {
    metadata: Meta,
    volume_binding_mode: Text,
}

impl View for BindingMode {
    const KIND: Kind = StorageClass::KIND;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// Whether the claim will not be provisioned until a node is selected for it.
pub fn awaits_node(claim: &Claim, cache: &Cache) -> bool {
    let class = claim.class.clone().map(Key::cluster);
    let class = class.and_then(|key| cache.get::<BindingMode>(&key).ok()?);
    claim.volume.is_none()
        && !claim.meta.annotations.contains(SELECTED_NODE)
        && class.is_some_and(|class| class.volume_binding_mode == "WaitForFirstConsumer")
}

/// Some Ready nodes, from each zone in turn, since a refusal usually concerns a whole zone.
pub fn across_zones(cache: &Cache) -> Vec<Text> {
    let mut seen = BTreeMap::<_, usize>::new();
    let nodes = readable(cache.all::<Node>());
    let usable = nodes
        .iter()
        .filter(|node| node.is_ready() && !node.unschedulable);
    let mut ranked: Vec<_> = usable
        .map(|node| {
            let rank = seen.entry(node.meta.labels.get(ZONE)).or_default();
            *rank += 1;
            (*rank, node.name())
        })
        .collect();
    ranked.sort_unstable();
    ranked
        .iter()
        .take(MAX_CANDIDATES)
        .map(|(_, name)| Text::new(name))
        .collect()
}

/// The nodes to try for a copy of `source`. First comes the node that uses it or was selected for
/// it, since that can reach the original's storage.
pub fn candidates(source: &Key, others: &[Text], cache: &Cache) -> Vec<Text> {
    let pods = readable(cache.find(&Pod::USING_CLAIM, source));
    let in_use = pods
        .iter()
        .find_map(|pod| pod.node.as_ref().map(Name::text));
    let claim = cache.get::<Claim>(source).ok().flatten();
    let selected = claim.and_then(|it| it.meta.annotations.get(SELECTED_NODE).map(Text::from));
    let is_ready = |name: &Text| {
        let node = cache.get::<Node>(&Key::cluster(name.clone()));
        node.is_ok_and(|node| node.is_some_and(|node| node.is_ready()))
    };
    let first = in_use.into_iter().chain(selected).find(is_ready);
    let others = others.iter().filter(|name| Some(*name) != first.as_ref());
    first.iter().chain(others).cloned().collect()
}
