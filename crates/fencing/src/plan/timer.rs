//! `fencing.auto-after`: the one place where automatic fences are admitted.

use std::sync::Arc;

use holdkeeper_api::fencing::{Phase, Trigger};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Notice, Plan, TimeSpan, interlock};
use jiff::Timestamp;

use super::record::is_since_failure;
use super::{next_name, preview};
use crate::flags;
use crate::machine::{Machine, Tainted};
use crate::observe::{Failures, Scene};
use crate::step::Step;

struct Limits {
    after: TimeSpan,
    cap: u32,
    hold_off_percent: u32,
}

pub(super) fn plan(failures: &Failures, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let mut plan = Plan::default();
    let (Ok(Some(after)), Ok(cap), Ok(hold_off_percent)) = (
        flags.get(&flags::AUTO_AFTER),
        flags.get(&flags::MAX_CONCURRENT),
        flags.get(&flags::HOLD_OFF_PERCENT),
    ) else {
        return plan;
    };
    let limits = Limits {
        after,
        cap,
        hold_off_percent,
    };
    let automatic = failures.fences.iter();
    let automatic =
        automatic.filter(|f| f.trigger() == Trigger::Timer && f.phase() != Phase::Released);
    let mut taken = automatic.count() as u64;

    let mut candidates: Vec<_> = failures.failed.iter().filter_map(candidate).collect();
    candidates.sort_by_key(|(_, _, since)| *since);
    for (scene, node, since) in candidates {
        if after.after(since) > now {
            plan.wake_by(after.after(since));
            continue;
        }
        if let Err(wait) = interlock::automatic_fence(node, flags, now) {
            let until = wait
                .deadline
                .map(|deadline| format!(" before {deadline:.0}"));
            let message = format!(
                "not fenced{}: {}. {}",
                until.unwrap_or_default(),
                wait.message,
                wait.remedy
            );
            plan.notices
                .push(Notice::normal(&**node, &wait.reason, message));
            plan.wake = plan.wake.into_iter().chain(wait.deadline).min();
            continue;
        }
        let (count, recheck) = failed_with(&failures.nodes, since, after, now);
        if let Some(time) = recheck {
            plan.wake_by(time);
        }
        match admit(scene, &limits, count, failures.nodes.len() as u64, taken) {
            Ok(()) => {
                taken += 1;
                plan.steps.push(Step::Open {
                    node: node.clone(),
                    name: next_name(node, scene.profile.fences.iter().map(Arc::as_ref)),
                    trigger: Trigger::Timer,
                    cap: Some(cap),
                });
            }
            Err((reason, cause)) => {
                let message = format!("NotReady for {}, and not fenced: {cause}", limits.after);
                plan.notices.push(Notice::warning(&**node, reason, message));
            }
        }
    }
    plan
}

/// A NotReady node that needs a fence and that nobody has dealt with, and when it failed.
fn candidate(scene: &Scene) -> Option<(&Scene, &Arc<Node>, Timestamp)> {
    // The scene was read after the list of nodes, and the node may have recovered in between.
    let node = scene
        .profile
        .node
        .as_ref()
        .filter(|node| !node.is_ready())?;
    let mut fences = scene.profile.own_fences();
    let dealt_with = Machine::of(node).taint != Tainted::No
        || fences.any(|fence| fence.phase() != Phase::Released || is_since_failure(fence, node));
    (scene.needs_fence() && !dealt_with).then_some((scene, node, node.readiness.since()?))
}

fn admit(
    scene: &Scene,
    limits: &Limits,
    failed: u64,
    nodes: u64,
    taken: u64,
) -> Result<(), (&'static str, String)> {
    let many = failed > 1 && failed * 100 >= nodes * u64::from(limits.hold_off_percent);
    if many || failed == nodes {
        let cause = "so many nodes have failed together that the fault may lie elsewhere";
        return Err(("AutoFenceHeldOff", cause.to_owned()));
    }
    // Such a fence would only keep its place from a node that can be fenced.
    let cover = preview(scene);
    if cover.additions.is_empty() && scene.known.knowledge.hosts().is_empty() {
        let gap = cover.gaps.first().map(|gap| gap.message.clone());
        return Err(("NotFenceable", gap.unwrap_or_default()));
    }
    if taken >= u64::from(limits.cap) {
        let cause = format!("fencing.max-concurrent allows {} at once", limits.cap);
        return Err(("AutoFenceQueued", cause));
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
