//! Decides automatic fences (`fencing.auto-after`), and reports failed nodes that have no fence.

use std::sync::Arc;

use holdkeeper_api::fencing::{Fence, FenceTrigger, Phase, medik8s};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Plan, Report, TimeSpan, View, Wait, interlock};
use jiff::Timestamp;

use super::fenceability::check_fenceable;
use super::names::next_name;
use super::record::was_released_since_failure;
use crate::node_facts::{NodeFacts, Tainted};
use crate::observe::{NodeState, TimerInput};
use crate::step::{NewFence, Step};
use crate::{flags, reasons};

/// NodeHealthCheck's default delay. It stands in for `fencing.auto-after` in the hold-off.
const DEFAULT_RECOVERY: TimeSpan = TimeSpan::from_secs(300);
/// Leases are not watched, so one that is in the way is read this often.
const LEASE_POLL: TimeSpan = TimeSpan::from_secs(5);

/// `fencing.auto-after`. `None` if the timer is off, or one of its flags is invalid.
fn delay(flags: &Flags) -> Option<TimeSpan> {
    flags.get(&flags::MAX_CONCURRENT).ok()?;
    flags.get(&flags::HOLD_OFF_PERCENT).ok()?;
    flags.get(&flags::AUTO_AFTER).ok()?
}

/// Admits automatic fences one by one, within the hold-off and `fencing.max-concurrent`.
pub(super) struct Admission<'a> {
    nodes: &'a [Arc<Node>],
    undecodable: Option<&'a Wait>,
    flags: &'a Flags,
    now: Timestamp,
    unreleased: u64,
    recheck: Option<Timestamp>,
}

impl<'a> Admission<'a> {
    pub fn new(
        nodes: &'a [Arc<Node>],
        fences: &[Arc<Fence>],
        undecodable: Option<&'a Wait>,
        flags: &'a Flags,
        now: Timestamp,
    ) -> Self {
        let counts = |fence: &&Arc<Fence>| {
            fence.trigger().is_automatic() && fence.phase() != Phase::Released
        };
        let unreleased = fences.iter().filter(counts).count() as u64;
        Self {
            nodes,
            undecodable,
            flags,
            now,
            unreleased,
            recheck: None,
        }
    }

    /// Takes a place for the node's fence, and returns the cap. A refusal's message starts with `lead`.
    pub fn admit(&mut self, node: &Node, lead: &str) -> Result<u32, Wait> {
        self.check_hold_off(node, lead)?;
        let cap = self.flags.get(&flags::MAX_CONCURRENT)?;
        if self.unreleased >= u64::from(cap) {
            let message = format!("{lead}: fencing.max-concurrent allows {cap} at once");
            return Err(reasons::AUTO_FENCE_QUEUED.wait(node.object_ref(), message));
        }
        self.unreleased += 1;
        Ok(cap)
    }

    fn check_hold_off(&mut self, node: &Node, lead: &str) -> Result<(), Wait> {
        if let Some(gap) = self.undecodable {
            return Err(gap.clone().adding("no automatic fence can start"));
        }
        let percent = u64::from(self.flags.get(&flags::HOLD_OFF_PERCENT)?);
        let since = node.readiness.since().unwrap_or(self.now);
        let recovery = delay(self.flags).unwrap_or(DEFAULT_RECOVERY);
        let (failed, recheck) = failed_with(self.nodes, since, recovery, self.now);
        self.recheck_at(recheck);
        let nodes = self.nodes.len() as u64;
        if failed > 1 && failed * 100 >= nodes * percent || failed == nodes {
            let message = format!(
                "{lead}: so many nodes have failed together that the fault may lie elsewhere"
            );
            return Err(reasons::AUTO_FENCE_HELD_OFF.wait(node.object_ref(), message));
        }
        Ok(())
    }

    pub fn recheck_at(&mut self, time: Option<Timestamp>) {
        self.recheck = self.recheck.into_iter().chain(time).min();
    }

    /// Has `plan` made again when a refusal may end.
    pub fn wake<S>(&self, plan: &mut Plan<S>) {
        if let Some(time) = self.recheck {
            plan.wake_by(time);
        }
    }
}

/// Reports a failed node that will not be fenced automatically: the timer is off, or its fence was
/// released during this failure.
pub fn report_unfenced(state: &NodeState, flags: &Flags, now: Timestamp, plan: &mut Plan<Step>) {
    if let Some(node) = unfenced(state)
        && (delay(flags).is_none() || candidate(state).is_none())
    {
        let wait = check_not_rebooting(node, flags, now).err();
        let message = "is NotReady, and its volumes wait for a fence";
        let wait = wait.unwrap_or_else(|| reasons::NODE_NOT_READY.wait(node.object_ref(), message));
        report(node, wait, plan);
    }
}

pub(super) fn check_not_rebooting(node: &Node, flags: &Flags, now: Timestamp) -> Result<(), Wait> {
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
    let Some(after) = delay(flags) else {
        return plan;
    };
    let mut admission = Admission::new(
        &input.nodes,
        &input.fences,
        input.undecodable.as_ref(),
        flags,
        now,
    );
    let lead = format!("NotReady for {after}, and not fenced");
    let mut candidates: Vec<_> = input.failed.iter().filter_map(candidate).collect();
    candidates.sort_by_key(|(_, _, since)| *since);
    for (state, node, since) in candidates {
        let mut admit = || {
            medik8s::check_not_excluded(node, flags)?;
            if after.after(since) > now {
                let message = format!("is NotReady, and is fenced once that has lasted {after}");
                let wait = reasons::AUTO_FENCE_PENDING.wait(node.object_ref(), message);
                return Err(wait.until(after.after(since)));
            }
            check_not_rebooting(node, flags, now)?;
            if let Some(lease) = input.leases.get(node.name()) {
                let free = lease.clone().and_then(|lease| lease.check_free(node, now));
                free.inspect_err(|_| admission.recheck_at(Some(LEASE_POLL.after(now))))?;
            }
            admission.check_hold_off(node, &lead)?;
            check_fenceable(state, None, flags).map_err(|gap| {
                reasons::NOT_FENCEABLE.wait(node.object_ref(), format!("{lead}: {}", gap.message))
            })?;
            admission.admit(node, &lead)
        };
        match admit() {
            Ok(cap) => plan.steps.push(Step::CreateNodeFence(NewFence {
                node: node.clone(),
                name: next_name(node, state.objects.fences.iter().map(Arc::as_ref)),
                trigger: FenceTrigger::Timer,
                cap: Some(cap),
                power: None,
            })),
            Err(wait) => report(node, wait, &mut plan),
        }
    }
    admission.wake(&mut plan);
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
