//! Decides automatic fences (`fencing.auto-after`), and reports failed nodes that have no fence.

use std::sync::Arc;

use holdkeeper_api::fencing::{Phase, Trigger};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Plan, Reason, Report, TimeSpan, View, Wait, interlock};
use jiff::Timestamp;

use super::names::next_name;
use super::new_blocks::preview;
use super::record::was_released_since_failure;
use crate::node_facts::{NodeFacts, Tainted};
use crate::observe::{NodeState, TimerInput};
use crate::step::Step;
use crate::{flags, reasons};

struct Limits {
    after: TimeSpan,
    cap: u32,
    hold_off_percent: u32,
}

impl Limits {
    /// `None` if automatic fencing is off, or one of its flags is invalid.
    fn read(flags: &Flags) -> Option<Self> {
        Some(Self {
            after: flags.get(&flags::AUTO_AFTER).ok()??,
            cap: flags.get(&flags::MAX_CONCURRENT).ok()?,
            hold_off_percent: flags.get(&flags::HOLD_OFF_PERCENT).ok()?,
        })
    }
}

/// Reports a failed node that will not be fenced automatically: the timer is off, or its fence was
/// released during this failure.
pub fn report_unfenced(state: &NodeState, flags: &Flags, now: Timestamp, plan: &mut Plan<Step>) {
    if let Some(node) = unfenced(state)
        && (Limits::read(flags).is_none() || candidate(state).is_none())
    {
        let wait = check_not_rebooting(node, flags, now).err();
        let message = "is NotReady, and its volumes wait for a fence";
        let wait = wait.unwrap_or_else(|| reasons::NODE_NOT_READY.wait(node.object_ref(), message));
        report(node, wait, plan);
    }
}

fn check_not_rebooting(node: &Node, flags: &Flags, now: Timestamp) -> Result<(), Wait> {
    interlock::automatic_fence(node, flags, now).map_err(|wait| match wait.deadline {
        Some(deadline) => wait.adding(&format!("it is not fenced before {deadline:.0}")),
        None => wait,
    })
}

fn report(node: &Node, wait: Wait, plan: &mut Plan<Step>) {
    if let Some(deadline) = wait.deadline {
        plan.wake_by(deadline);
    }
    plan.reports.push(Report::foreign(node, wait));
}

pub(super) fn plan(input: &TimerInput, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let mut plan = Plan::default();
    let Some(limits) = Limits::read(flags) else {
        return plan;
    };
    let after = limits.after;
    let fences = input.fences.iter();
    let automatic =
        fences.filter(|f| f.trigger() == Trigger::Timer && f.phase() != Phase::Released);
    let mut unreleased = automatic.count() as u64;

    let mut candidates: Vec<_> = input.failed.iter().filter_map(candidate).collect();
    candidates.sort_by_key(|(_, _, since)| *since);
    for (state, node, since) in candidates {
        if after.after(since) > now {
            let message = format!("is NotReady, and is fenced once that has lasted {after}");
            let wait = reasons::AUTO_FENCE_PENDING.wait(node.object_ref(), message);
            report(node, wait.until(after.after(since)), &mut plan);
            continue;
        }
        let known = input.undecodable.clone().map_or(Ok(()), Err);
        let known = known.map_err(|gap| gap.adding("no automatic fence can start"));
        if let Err(wait) = check_not_rebooting(node, flags, now).and(known) {
            report(node, wait, &mut plan);
            continue;
        }
        let (count, recheck) = failed_with(&input.nodes, since, after, now);
        if let Some(time) = recheck {
            plan.wake_by(time);
        }
        match admit(state, &limits, count, input.nodes.len() as u64, unreleased) {
            Ok(()) => {
                unreleased += 1;
                plan.steps.push(Step::CreateNodeFence {
                    node: node.clone(),
                    name: next_name(node, state.objects.fences.iter().map(Arc::as_ref)),
                    trigger: Trigger::Timer,
                    cap: Some(limits.cap),
                });
            }
            Err((reason, cause)) => {
                let message = format!("NotReady for {after}, and not fenced: {cause}");
                report(node, reason.wait(node.object_ref(), message), &mut plan);
            }
        }
    }
    plan
}

/// The node, if it is NotReady, needs a fence, and has neither one nor the taint.
fn unfenced(state: &NodeState) -> Option<&Arc<Node>> {
    // The node may have recovered since the list of nodes was read.
    let node = state.objects.node.as_ref()?;
    let mut fences = state.objects.own_fences();
    let is_unfenced = NodeFacts::of(node).taint == Tainted::No
        && fences.all(|fence| fence.phase() == Phase::Released);
    (!node.is_ready() && state.needs_fence() && is_unfenced).then_some(node)
}

/// An unfenced node and when it failed, unless a fence was already released during this failure.
fn candidate(state: &NodeState) -> Option<(&NodeState, &Arc<Node>, Timestamp)> {
    let node = unfenced(state)?;
    let mut fences = state.objects.own_fences();
    let released = fences.any(|fence| was_released_since_failure(fence, node));
    (!released).then_some((state, node, node.readiness.since()?))
}

/// Fails with a reason and a message if the node's automatic fence may not start now.
fn admit(
    state: &NodeState,
    limits: &Limits,
    failed: u64,
    nodes: u64,
    unreleased: u64,
) -> Result<(), (Reason, String)> {
    let many = failed > 1 && failed * 100 >= nodes * u64::from(limits.hold_off_percent);
    if many || failed == nodes {
        let cause = "so many nodes have failed together that the fault may lie elsewhere";
        return Err((reasons::AUTO_FENCE_HELD_OFF, cause.to_owned()));
    }
    // A fence that can block nothing would use up a place under `fencing.max-concurrent`.
    let planned = preview(state);
    if planned.additions.is_empty() && state.knowledge.hosts().is_empty() {
        let gap = planned.gaps.first().map(|gap| gap.message.clone());
        return Err((reasons::NOT_FENCEABLE, gap.unwrap_or_default()));
    }
    if unreleased >= u64::from(limits.cap) {
        let cause = format!("fencing.max-concurrent allows {} at once", limits.cap);
        return Err((reasons::AUTO_FENCE_QUEUED, cause));
    }
    Ok(())
}

/// How many nodes count as failed along with one that failed at `since`, and when that may drop.
///
/// Nodes return from a common outage one by one. So those that came back less than `after` ago
/// still count, or the last to return would be fenced the moment that the others have.
fn failed_with(
    nodes: &[Arc<Node>],
    since: Timestamp,
    after: TimeSpan,
    now: Timestamp,
) -> (u64, Option<Timestamp>) {
    let counts_until = |node: &Arc<Node>| {
        let back = node.readiness.since().filter(|_| node.is_ready())?;
        let was_there = node.meta.created.time() < back.min(since);
        Some(after.after(back)).filter(|until| was_there && back >= since && *until > now)
    };
    let recovering = || nodes.iter().filter_map(counts_until);
    let down = nodes.iter().filter(|node| !node.is_ready()).count();
    ((down + recovering().count()) as u64, recovering().min())
}
