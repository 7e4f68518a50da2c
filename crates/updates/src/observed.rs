//! The planner's input, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::deckhouse::{Checksums, NodeGroup};
use holdkeeper_api::updates::{Ledger, Slot, UpdateGroup};
use holdkeeper_api::{Key, Text, View, Wait};

use crate::group_sizes::NodeCounts;
use crate::heartbeats::Heartbeats;
use crate::workloads::Workloads;

pub struct Observed {
    pub groups: Vec<Arc<UpdateGroup>>,
    /// A wait if the groups, Nodes, ledger or NodeFences cannot be read. Nothing is planned then.
    pub cluster: Result<ClusterState, Wait>,
}

pub struct ClusterState {
    /// Absent until the first reservation.
    pub ledger: Option<Arc<Ledger>>,
    /// Sorted by name. Nodes that are available and have no update annotation may be left out: see
    /// [`ClusterState::add_needed_nodes`].
    pub nodes: Vec<Arc<Node>>,
    pub sizes: NodeCounts,
    /// A Node or a group that cannot be decoded. No budget can be counted without it, so nothing
    /// starts, but granted nodes finish.
    pub undecodable: Option<Wait>,
    /// The names of the nodes that have a fence which is not released.
    pub fenced: BTreeSet<Text>,
    /// Read only while a node waits for them.
    pub heartbeats: Option<Result<Arc<Heartbeats>, Wait>>,
    /// Set under `updates.deckhouse`.
    pub deckhouse: Option<Deckhouse>,
    /// The pod that this process runs in.
    pub own_pod: Option<Arc<Pod>>,
    pub workloads: Workloads,
}

pub struct Deckhouse {
    /// The groups that nodes name, and that exist or may exist.
    pub groups: BTreeMap<Text, Result<Arc<NodeGroup>, Wait>>,
    pub checksums: Result<Option<Arc<Checksums>>, Wait>,
    /// The node that runs Deckhouse itself.
    pub own_node: Option<Text>,
}

impl ClusterState {
    /// The ledger's slots, by the node's name.
    pub fn slots(&self) -> &BTreeMap<Text, Slot> {
        static NONE: BTreeMap<Text, Slot> = BTreeMap::new();
        self.ledger.as_ref().map_or(&NONE, |ledger| &ledger.slots)
    }

    /// Adds the slot holders and the fenced nodes to `nodes`, or all nodes if the plan needs them.
    pub fn add_needed_nodes(
        &mut self,
        all: impl FnOnce() -> Vec<Arc<Node>>,
        one: impl Fn(&Key) -> Option<Arc<Node>>,
    ) {
        let names = self.slots().keys().chain(&self.fenced).cloned();
        let found: Vec<_> = names.filter_map(|name| one(&Key::cluster(name))).collect();
        self.nodes.extend(found);
        self.nodes.sort_by(|a, b| a.key().cmp(b.key()));
        self.nodes.dedup_by(|a, b| a.key() == b.key());

        // Before its own node is drained, Holdkeeper looks for another to run on.
        let own = self.own_pod.as_ref().and_then(|pod| pod.node.as_deref());
        let is_own_listed = self.nodes.iter().any(|node| Some(node.name()) == own);
        // A node that has stopped renewing its Lease still looks available, so any node may matter.
        if is_own_listed || self.heartbeats.is_some() {
            self.nodes = all();
        }
    }
}
