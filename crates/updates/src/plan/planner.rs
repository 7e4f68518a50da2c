//! The state of one run of the planner. The sibling files each add the methods for one topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{Progress, Protocol, Rollout};
use holdkeeper_api::{Flags, Plan, Text, Version, View, Wait};
use jiff::Timestamp;

use super::node_info::NodeInfo;
use super::policy::GroupPolicy;
use super::usage::BudgetUsage;
use crate::observed::ClusterState;
use crate::step::{Action, NodePatch, Purpose, Step};

pub struct Planner<'a> {
    pub cluster: &'a ClusterState,
    pub policies: &'a [GroupPolicy<'a>],
    pub nodes: &'a [NodeInfo<'a>],
    /// One for each policy.
    pub usage: Vec<BudgetUsage<'a>>,
    /// The nodes that hold a slot in any group, with the digests of their slots' StatefulSets.
    pub holders: BTreeMap<&'a str, Vec<Text>>,
    /// One for each policy: its record as this plan wants it, before any reservation.
    pub rollouts: Vec<Rollout>,
    /// The gates on pods that hold back a node, by the policy's index and the gate's name.
    pub closed_pod_gates: BTreeSet<(usize, &'a str)>,
    /// How many Ready nodes this plan leaves in the load balancers.
    pub load_balanced: usize,
    /// The nodes that have a Lease, oldest renewal first. Empty unless the Leases were read.
    pub by_renewal: Vec<(Version, &'a NodeInfo<'a>)>,
    /// What is left of the ledger's capacity.
    pub room: usize,
    /// On how many nodes this plan has found a new pod that cannot be evicted.
    pub obstacles_found: usize,
    /// The queued nodes whose pods the preflight needed, and did not find in `workloads`.
    pub unread: Vec<Arc<Node>>,
    /// How many more nodes may join `unread` without counting against the budget: see `preflight`.
    pub extra_reads: usize,
    /// Whether new work may start.
    pub active: bool,
    pub flags: &'a Flags,
    pub now: Timestamp,
    pub plan: Plan<Step>,
    pub waits: Vec<(&'a NodeInfo<'a>, Wait)>,
}

impl<'a> Planner<'a> {
    pub fn step(&mut self, info: &NodeInfo<'_>, action: Action) {
        let group = info.policies_for(Protocol::Holdkeeper).next();
        let group = group.map(|policy| policy.object.key()).unwrap_or_default();
        (self.plan.steps).push(Step::new(info.node.clone(), group, action));
    }

    pub fn write(&mut self, info: &NodeInfo<'_>, purpose: Purpose, edit: NodePatch) {
        self.step(info, Action::Write(purpose, edit));
    }

    /// Writes the node's `progress` annotation, and nothing else.
    pub fn record(&mut self, info: &NodeInfo<'_>, purpose: Purpose, progress: &Progress) {
        self.write(info, purpose, NodePatch::default().record(progress));
    }

    /// Writes the node's `progress` annotation if `change` alters it.
    pub fn track(
        &mut self,
        info: &NodeInfo<'_>,
        old: &Progress,
        change: impl FnOnce(&mut Progress),
    ) {
        let mut new = old.clone();
        change(&mut new);
        if new != *old {
            self.record(info, Purpose::Track, &new);
        }
    }

    /// Reports a wait, and requeues at its deadline.
    pub fn wait(&mut self, info: &'a NodeInfo<'a>, wait: Wait) {
        if let Some(deadline) = wait.deadline {
            self.plan.wake_by(deadline);
        }
        self.waits
            .push((info, wait.holding_up(info.node.object_ref())));
    }
}
