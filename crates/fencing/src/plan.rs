//! Decides the steps and status reports from what was observed. No I/O.

mod active;
mod blocklist;
mod fence;
mod fenceability;
mod names;
mod network_fence;
mod new_blocks;
mod planner;
mod power_off;
mod power_on;
mod read_back;
mod record;
mod release;
mod remediation;
mod replaced_node;
mod survey;
#[cfg(test)]
mod tests;
mod timer;

use std::sync::Arc;

use holdkeeper_api::fencing::{Fence, FenceTrigger, Phase};
use holdkeeper_api::{ConditionStatus, Event, Flags, Plan, Report, View, Wait};
use jiff::Timestamp;

pub use self::fenceability::{add_power, preview};
pub use self::names::next_name;
pub use self::new_blocks::{BlockPlan, preview_blocks};
use self::planner::FencePlanner;
pub use self::planner::{FENCED, NO_FENCE_NEEDED};
pub use self::read_back::CEPHFS_NEEDS;
pub use self::remediation::plan_remediations;
pub use self::survey::sightings;
use crate::flags;
use crate::node_facts::{NodeFacts, Tainted};
use crate::observe::{NodeState, Observed, StorageSystem};
use crate::power::timing::REBOOT_LOOP;
use crate::step::{NewFence, Step};

pub fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
    match observed {
        Observed::Nothing => Plan::default(),
        Observed::Node(state) => plan_node(state, flags, now),
        Observed::Unobservable(fences, cause) => Plan {
            reports: fences.iter().map(|it| unobservable(it, cause)).collect(),
            ..Plan::default()
        },
        Observed::Survey(survey) => survey::plan(survey, flags, now),
        Observed::SurveyPostponed => survey::postpone(flags, now),
        Observed::Timer(input) => timer::plan(input, flags, now),
        Observed::History(fences) => prune_history(fences, flags, now),
    }
}

fn plan_node(state: &NodeState, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let mut plan = Plan::default();
    create_fence_if_tainted(state, &mut plan);
    timer::report_unfenced(state, flags, now, &mut plan);
    for fence in &state.objects.fences {
        FencePlanner::new(fence, state, flags, now, &mut plan).plan_fence();
    }
    record::plan(state, flags, &mut plan);
    // Neither Ceph nor its Secret is watched, so Ceph is polled.
    if state.systems.iter().any(StorageSystem::is_polled) {
        plan.wake_by(flags::duration(flags, &flags::VERIFY_INTERVAL).after(now));
    }
    plan
}

/// The status of a fence whose node cannot be observed.
fn unobservable(fence: &Fence, cause: &Wait) -> Report {
    let message = format!("cannot verify the fence: {}", cause.message);
    // Keep the stored waits: some are the only record of csi-addons' earlier answers.
    let stored = fence.status.standing.waits.iter();
    let kept = stored.filter(|wait| wait.reason != cause.reason).cloned();
    let report = Report::held(fence, cause.clone()).with_waits(kept);
    report.with_condition(FENCED, ConditionStatus::Unknown, &cause.reason, message)
}

/// Creates a NodeFence at once for a node that has someone else's out-of-service taint.
fn create_fence_if_tainted(state: &NodeState, plan: &mut Plan<Step>) {
    let node = state.objects.node.as_ref();
    let Some(node) = node.filter(|node| NodeFacts::of(node).taint == Tainted::ByOthers) else {
        return;
    };
    let mut own = state.objects.own_fences();
    if own.any(|fence| fence.phase() != Phase::Released) {
        return;
    }
    if state.needs_fence() {
        plan.steps.push(Step::CreateNodeFence(NewFence {
            node: node.clone(),
            name: next_name(node, state.objects.fences.iter().map(Arc::as_ref)),
            trigger: FenceTrigger::Taint,
            cap: None,
            power: None,
        }));
    } else {
        let message = "the node uses no volume whose driver Holdkeeper can fence";
        let notice = Event::normal(&**node, NO_FENCE_NEEDED, message);
        plan.notices.push(notice);
    }
}

/// Deletes all but the latest released fences, and those by which a reboot loop would be seen.
fn prune_history(fences: &[Arc<Fence>], flags: &Flags, now: Timestamp) -> Plan<Step> {
    let keep = flags.get(&flags::HISTORY).ok();
    let keep = keep.and_then(|keep| usize::try_from(keep).ok());
    let mut released: Vec<_> = fences.iter().collect();
    released.retain(|fence| fence.phase() == Phase::Released && !fence.meta.is_terminating());
    released.sort_by_key(|f| std::cmp::Reverse((f.status.details.released_at, f.meta.created)));
    let mut plan = Plan::default();
    for fence in released.iter().skip(keep.unwrap_or(usize::MAX)) {
        let off_at = fence.power().and_then(|record| record.off_at);
        match off_at
            .map(|at| REBOOT_LOOP.after(at))
            .filter(|until| now < *until)
        {
            Some(until) => plan.wake_by(until),
            None => plan.steps.push(Step::DeleteReleased(fence.target())),
        }
    }
    plan
}
