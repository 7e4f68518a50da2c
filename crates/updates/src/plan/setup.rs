//! Builds the [`Planner`] for one run.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::updates::UpdateGroup;
use holdkeeper_api::{Area, Flags, Mode, Plan};
use jiff::Timestamp;

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::usage::{self, BudgetUsage};
use super::{liveness, policy};
use crate::ledger::Ledger;
use crate::observed::ClusterState;

/// Calls `work` with a planner that has decided nothing yet.
pub(super) fn with_planner<T>(
    groups: &[Arc<UpdateGroup>],
    cluster: &ClusterState,
    flags: &Flags,
    now: Timestamp,
    work: impl FnOnce(Planner<'_>) -> T,
) -> T {
    // Times are stored to the millisecond.
    let now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
    let policies = policy::all(groups, cluster, flags, now);
    let nodes: Vec<_> = cluster
        .nodes
        .iter()
        .map(|node| NodeInfo::new(node, cluster, &policies))
        .collect();
    work(Planner {
        cluster,
        policies: &policies,
        nodes: &nodes,
        usage: BudgetUsage::count(&policies, &nodes, cluster),
        holders: usage::holders(&nodes, cluster),
        rollouts: policies.iter().map(|it| it.rollout.clone()).collect(),
        closed_pod_gates: BTreeSet::new(),
        load_balanced: cluster.load_balanced,
        by_renewal: liveness::by_renewal(&nodes, cluster),
        room: cluster
            .ledger
            .as_deref()
            .map_or(Ledger::CAPACITY, Ledger::room),
        obstacles_found: 0,
        unread: Vec::new(),
        extra_reads: 0,
        active: Area::Updates.mode(flags) == Mode::Active,
        flags,
        now,
        plan: Plan::default(),
        waits: Vec::new(),
    })
}
