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
mod canary;
pub mod drain;
pub mod gates;
mod halting;
mod holder;
mod ledger;
mod liveness;
mod marks;
mod node_info;
mod planner;
mod policy;
pub mod preflight;
pub mod preview;
mod replicas;
mod report;
mod rollout;
mod settle;
mod setup;
mod stateful_sets;
#[cfg(test)]
mod tests;
mod usage;
mod zones;

use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::UpdateGroup;
use holdkeeper_api::{Flags, Plan, Report, Text, View};
use jiff::Timestamp;

use self::planner::Planner;
use self::setup::with_planner;
use crate::ledger::{Rollouts, Slot};
use crate::observed::{ClusterState, Observed};
use crate::step::{Action, NodePatch, Purpose, Step};

/// The most grants that share one live read.
const GRANT_BATCH: usize = 32;

pub fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
    match &observed.cluster {
        Ok(cluster) => run(&observed.groups, cluster, flags, now, |mut planner| {
            if !planner.unread.is_empty() {
                // A window opened or a pause ended after `observe`. The next reconcile reads them.
                planner.plan.wake_by(now);
            }
            // Evictions are many and can be slow, and must not delay another node's grant or uncordon.
            (planner.plan.steps).sort_by_key(|step| matches!(step.action, Action::Evict(..)));
            batch_grants(&mut planner.plan.steps);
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
    with_planner(groups, cluster, flags, now, |mut planner| {
        planner.advance_rollouts();
        planner.correct_ledger();
        let nodes = planner.nodes.iter();
        let queue = nodes.filter_map(|info| planner.plan_node(info)).collect();
        planner.admit(queue);
        planner.unmark_after_soak();
        planner.record_rollouts();
        finish(planner)
    })
}

/// Sets each grant's `batch`.
fn batch_grants(steps: &mut [Step]) {
    let mut batch = Vec::new();
    for step in steps.iter_mut().rev() {
        if matches!(step.action, Action::Write(Purpose::Grant, _)) {
            batch.insert(0, step.node.clone());
            batch.truncate(GRANT_BATCH);
            step.batch.clone_from(&batch);
        }
    }
}

/// The groups' records, if a plan changes them.
pub fn rollouts(plan: &Plan<Step>) -> Option<&Rollouts> {
    plan.steps.iter().find_map(|step| match &step.action {
        Action::Record(rollouts) => Some(rollouts),
        _ => None,
    })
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
