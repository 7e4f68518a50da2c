//! The planner: a pure function that decides for all nodes, groups and protocols at once.
//!
//! ```text
//! Waiting ─ slot ─► Draining ─► Granted ─► Settling ─► record removed ─► slot freed
//!    ▲                 │
//!    └── new ticket ───┘
//! ```
//!
//! Deckhouse has the phase Approved before Draining, and falls back to that.

mod admission;
mod budget;
pub mod drain;
mod holder;
mod ledger;
mod liveness;
mod node_info;
mod planner;
mod policy;
pub mod preflight;
mod replicas;
mod report;
mod settle;
#[cfg(test)]
mod tests;
mod usage;

use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{Ledger, Slot, UpdateGroup};
use holdkeeper_api::{Area, Flags, Mode, Plan, Report, Text, View};
use jiff::Timestamp;

use self::node_info::NodeInfo;
use self::planner::Planner;
use self::usage::BudgetUsage;
use crate::observed::{ClusterState, Observed};
use crate::step::{Action, NodePatch, Purpose, Step};

pub fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
    match &observed.cluster {
        Ok(cluster) => run(&observed.groups, cluster, flags, now, |mut planner| {
            if !planner.unread.is_empty() {
                // A window opened or a pause ended after `observe`. The next reconcile reads them.
                planner.plan.wake_by(now);
            }
            // Evictions are many and can be slow, and must not delay another node's grant or uncordon.
            (planner.plan.steps).sort_by_key(|step| matches!(step.action, Action::Evict(_)));
            planner.report()
        }),
        Err(wait) => {
            let held = |group: &Arc<UpdateGroup>| Report::held(group, wait.clone());
            Plan {
                reports: observed.groups.iter().map(held).collect(),
                ..Plan::default()
            }
        }
    }
}

/// The queued nodes whose pods a plan would check, and which are not in `cluster.workloads`.
pub fn unread_nodes(
    groups: &[Arc<UpdateGroup>],
    cluster: &ClusterState,
    flags: &Flags,
    now: Timestamp,
) -> Vec<Arc<Node>> {
    run(groups, cluster, flags, now, |planner| planner.unread)
}

/// Plans every node, and passes the result to `finish`.
fn run<T>(
    groups: &[Arc<UpdateGroup>],
    cluster: &ClusterState,
    flags: &Flags,
    now: Timestamp,
    finish: impl FnOnce(Planner<'_>) -> T,
) -> T {
    // Times are stored to the millisecond.
    let now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
    let policies = policy::all(groups, cluster, flags, now);
    let nodes: Vec<_> = cluster
        .nodes
        .iter()
        .map(|node| NodeInfo::new(node, cluster, &policies))
        .collect();
    let mut planner = Planner {
        cluster,
        policies: &policies,
        nodes: &nodes,
        usage: BudgetUsage::count(&policies, &nodes, cluster),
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
    };
    planner.correct_ledger();
    let queue = nodes
        .iter()
        .filter_map(|info| planner.plan_node(info))
        .collect();
    planner.admit(queue);
    finish(planner)
}

/// The slots that a plan reserves.
pub fn reservations(plan: &Plan<Step>) -> impl Iterator<Item = (Text, Slot)> {
    plan.steps.iter().filter_map(|step| match &step.action {
        Action::Reserve(slot) => Some((step.node.key().name.clone(), slot.clone()?)),
        _ => None,
    })
}

/// The plan's write to `node` that has this purpose, if there is one.
pub fn confirmation<'a>(
    plan: &'a Plan<Step>,
    node: &Node,
    purpose: Purpose,
) -> Option<(&'a Node, &'a NodePatch)> {
    plan.steps.iter().find_map(|step| match &step.action {
        Action::Write(planned, edit)
            if *planned == purpose && step.node.meta.uid == node.meta.uid =>
        {
            Some((&*step.node, edit))
        }
        _ => None,
    })
}
