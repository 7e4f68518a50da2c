//! The planner's input, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::deckhouse::{Checksums, NodeGroup};
use holdkeeper_api::updates::{Mark, Phase, Protocol, Rollout, UpdateGroup};
use holdkeeper_api::{Key, Text, View, Wait};

use crate::gates::Readings;
use crate::group_sizes::NodeCounts;
use crate::heartbeats::Heartbeats;
use crate::ledger::{Ledger, Slot};
use crate::protocol::UpdateRequest;
use crate::workloads::Workloads;

pub struct Observed {
    pub groups: Vec<Arc<UpdateGroup>>,
    /// A wait if the groups, Nodes, ledger or NodeFences cannot be read. Nothing is planned then.
    pub cluster: Result<ClusterState, Wait>,
}

#[derive(Default)]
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
    /// What the gates last measured. Empty unless [`ClusterState::needs_gates`].
    pub gates: Arc<Readings>,
    /// How many Ready nodes are in the load balancers. Counted only if one may be taken out.
    pub load_balanced: usize,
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

    /// The group's record: from the ledger, or from its status if the ledger has lost it.
    pub fn rollout<'a>(&'a self, group: &'a UpdateGroup) -> &'a Rollout {
        let recorded = (self.ledger.as_ref()).and_then(|it| it.rollouts.get(group.name()));
        recorded.unwrap_or(&group.status.details.rollout)
    }

    /// Whether the group has gates, and a node that waits or soaks.
    pub fn needs_gates(&self, group: &UpdateGroup) -> bool {
        let waits = |node: &Arc<Node>| {
            let mut requests = self
                .protocols()
                .filter_map(|it| UpdateRequest::of(node, it));
            requests.any(|it| it.phase == Phase::Waiting) && group.spec.selects(node)
        };
        let canary = self.rollout(group).canary.as_ref();
        !group.spec.gates.is_empty()
            && (canary.is_some_and(|it| it.updates.iter().any(|it| it.settled.is_some()))
                || self.nodes.iter().any(waits))
    }

    /// The protocols that are served.
    pub fn protocols(&self) -> impl Iterator<Item = Protocol> + use<> {
        let deckhouse = self.deckhouse.as_ref().map(|_| Protocol::Deckhouse);
        [Protocol::Holdkeeper].into_iter().chain(deckhouse)
    }

    /// Sets `load_balanced`. Calls `all` only if a group may take a node out of the load balancers.
    pub fn count_load_balanced(
        &mut self,
        groups: &[Arc<UpdateGroup>],
        all: impl FnOnce() -> Vec<Arc<Node>>,
    ) {
        let mut marks = groups.iter().filter_map(|group| group.spec.marks);
        if !self.slots().is_empty() && marks.any(|marks| marks.load_balancers) {
            self.load_balanced = all().iter().filter(|it| is_load_balanced(it)).count();
        }
    }

    /// Adds the slot holders, the canaries and the fenced nodes to `nodes`, or all nodes if the plan
    /// needs them.
    pub fn add_needed_nodes(
        &mut self,
        groups: &[Arc<UpdateGroup>],
        all: impl FnOnce() -> Vec<Arc<Node>>,
        one: impl Fn(&Key) -> Option<Arc<Node>>,
    ) {
        let canaries = (groups.iter()).filter_map(|group| self.rollout(group).canary.as_ref());
        let canaries = canaries.flat_map(|canary| &canary.nodes);
        let names = (self.slots().keys().chain(&self.fenced).chain(canaries)).cloned();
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

/// Whether load balancers send traffic to the node.
pub fn is_load_balanced(node: &Node) -> bool {
    node.is_ready() && !node.meta.is_terminating() && Mark::LoadBalancers.value_on(node).is_none()
}
