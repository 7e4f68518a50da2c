//! `restartPods: IfNeeded`: evicts one pod at a time, after recording it in `status.restarting`.
//!
//! A ready pod is evicted only once the previous replacement is ready. An unready pod is evicted
//! once that is Running, because pods that need a quorum may not turn ready until all have
//! restarted.

use holdkeeper_api::k8s::{Pod, PodPhase, StatefulSet};
use holdkeeper_api::volumes::{Policy, Restart, RestartPods};
use holdkeeper_api::{View, whole_second};
use jiff::Timestamp;

use super::builder::PlanBuilder;
use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use super::selection;
use crate::observed::{EvictionState, PodManagement};
use crate::step::{EvictWhen, Step};
use crate::{flags, reasons};

/// A pod that must restart for its file system to grow, and the claim that it mounts.
type OverduePod<'a> = (&'a Pod, &'a ClaimPlan<'a>);

pub fn next_step(
    input: PlanInput<'_>,
    claims: &[ClaimPlan<'_>],
    eviction: EvictionState,
    builder: &mut PlanBuilder,
) -> Option<Step> {
    let policy = input.policy;
    let overdue = overdue_pods(input, claims, builder);
    let Some(restart) = &policy.status.details.restarting else {
        let mut pods = claims.iter().flat_map(|claim| &claim.candidate.pods);
        if pods.any(|pod| pod.meta.is_terminating()) {
            return None;
        }
        // Unready pods go first, since restarting them reduces no availability.
        let (pod, claim) = overdue
            .into_iter()
            .min_by_key(|(pod, _)| pod.readiness.ready)?;
        if wait_for_other_restart(input, pod.name(), builder).is_some() {
            return None;
        }
        let restart = Restart {
            pod: pod.key().name.clone(),
            uid: pod.meta.uid.clone(),
            claim: claim.candidate.claim.key().name.clone(),
            since: input.now,
        };
        return Some(Step::RecordRestart {
            policy: policy.clone(),
            restart,
        });
    };

    let mut pods = overdue.iter().map(|(pod, _)| pod);
    let pod = pods.find(|pod| pod.meta.uid == restart.uid);
    let evicted = eviction != EvictionState::Pending;
    let is_finished = match eviction {
        EvictionState::Pending => pod.is_none(),
        EvictionState::Done(PodManagement::OrderedReady) => is_replaced(input, restart, builder),
        EvictionState::Done(PodManagement::Parallel) => {
            is_replaced(input, restart, builder)
                && (overdue.is_empty() || has_recovered(claims, restart, |pod| pod.readiness.ready))
        }
    };
    if is_finished {
        builder.details.restarting = None;
        return None;
    }
    // If two policies recorded a restart at once, at least one sees the other here. The newer one
    // drops its record.
    if !evicted && let Some(other_policy) = wait_for_other_restart(input, &restart.pod, builder) {
        if selection::creation_order(other_policy) < selection::creation_order(policy) {
            builder.details.restarting = None;
        }
        return None;
    }
    let subject = Pod::KIND.object(&policy.key().sibling(restart.pod.clone()));
    let claim = &restart.claim;
    let message = format!("it is being restarted, so that {claim} is mounted again");
    let wait = reasons::RESTARTING.wait(subject, message);
    builder.waits.insert(0, wait);
    match eviction {
        EvictionState::Pending => pod.map(|pod| Step::Evict {
            pod: pod.target(),
            claim: restart.claim.clone(),
            when: EvictWhen::Always,
        }),
        // Nothing would replace a second pod while the first is unready.
        EvictionState::Done(PodManagement::OrderedReady) => None,
        EvictionState::Done(PodManagement::Parallel) => next_unready(claims, &overdue, restart),
    }
}

/// Evicts an unready pod of the same workload, as part of the recorded restart.
fn next_unready(
    claims: &[ClaimPlan<'_>],
    overdue: &[OverduePod<'_>],
    restart: &Restart,
) -> Option<Step> {
    let (pod, claim) = overdue
        .iter()
        .find(|(pod, _)| !pod.readiness.ready && workload(pod.name()) == workload(&restart.pod))?;
    has_recovered(claims, restart, |pod| pod.phase == PodPhase::Running).then(|| Step::Evict {
        pod: pod.target(),
        claim: claim.candidate.claim.key().name.clone(),
        when: EvictWhen::WhileUnready,
    })
}

/// Whether the restarted workload has all its pods, and each one created since the restart passes
/// `check`.
fn has_recovered(
    claims: &[ClaimPlan<'_>],
    restart: &Restart,
    check: impl Fn(&Pod) -> bool,
) -> bool {
    let name = workload(&restart.pod);
    let is_recovered = |pod: &Pod| {
        let is_new = pod.meta.created.time() >= whole_second(restart.since);
        pod.meta.uid != restart.uid && !pod.meta.is_terminating() && (!is_new || check(pod))
    };
    claims.iter().map(|claim| claim.candidate).all(|candidate| {
        let lacks_pod = candidate.pods.is_empty()
            && selection::is_in_ordinal_range(candidate)
            && candidate.sets.iter().any(|set| set.name() == name);
        let mut pods = candidate.pods.iter();
        !lacks_pod && pods.all(|pod| workload(pod.name()) != name || is_recovered(pod))
    })
}

fn workload(pod: &str) -> &str {
    StatefulSet::split_ordinal(pod).map_or(pod, |(set, _)| set)
}

/// If another policy is restarting a pod of the same workload, adds a wait and returns that policy.
fn wait_for_other_restart<'a>(
    input: PlanInput<'a>,
    pod: &str,
    builder: &mut PlanBuilder,
) -> Option<&'a Policy> {
    let key = input.policy.key();
    let other_policy = input.objects.policies.iter().find(|other| {
        let restart = other.status.details.restarting.as_ref();
        other.key() != key && restart.is_some_and(|restart| workload(&restart.pod) == workload(pod))
    })?;
    let subject = Pod::KIND.object(&key.sibling(pod));
    let message = format!(
        "its restart waits for that of the VolumePolicy {}",
        other_policy.name()
    );
    let wait = reasons::RESTARTING.wait(subject, message);
    builder.waits.push(wait.behind(other_policy.object_ref()));
    Some(other_policy)
}

fn overdue_pods<'a>(
    input: PlanInput<'_>,
    claims: &'a [ClaimPlan<'a>],
    builder: &mut PlanBuilder,
) -> Vec<OverduePod<'a>> {
    let mut overdue = Vec::new();
    if input.policy.spec.restart_pods == RestartPods::Never {
        return overdue;
    }
    let grace = match input.flags.get(&flags::RESTART_GRACE) {
        Ok(grace) => grace,
        Err(wait) => {
            let wait = wait.holding_up(input.policy.object_ref());
            builder.waits.push(wait);
            return overdue;
        }
    };
    for claim in claims {
        let Some(since) = waiting_since(input, claim) else {
            continue;
        };
        if grace.after(since) > input.now {
            builder.plan.wake_by(grace.after(since));
            continue;
        }
        // A pod created after the volume grew has mounted it already, so a restart would not help.
        let pods = claim.candidate.pods.iter();
        for pod in pods.filter(|pod| has_mounted(pod) && pod.meta.created.time() <= since) {
            if pod.meta.controller().is_some() {
                overdue.push((&**pod, claim));
            } else {
                let message = format!(
                    "the pod {} must restart, and nothing would replace it",
                    pod.name()
                );
                let wait = reasons::POD_UNMANAGED.wait(claim.candidate.claim.object_ref(), message);
                builder.waits.push(wait.behind(pod.object_ref()));
            }
        }
    }
    overdue
}

/// Whether the pod may have mounted its volumes. A scheduled Pending pod counts: its init container
/// may be failing on a full disk.
fn has_mounted(pod: &Pod) -> bool {
    pod.phase == PodPhase::Running || (pod.phase == PodPhase::Pending && pod.node.is_some())
}

/// Since when the claim has been `FileSystemResizePending`, if a restart may be used to end that.
fn waiting_since(input: PlanInput<'_>, plan: &ClaimPlan<'_>) -> Option<Timestamp> {
    let claim = &plan.candidate.claim;
    let mut waits = plan.waits.iter();
    let is_pending =
        waits.any(|wait| wait.is(&reasons::FILE_SYSTEM_PENDING) || wait.is(&reasons::STALLED));
    let mut journals = input.objects.journals.iter();
    let recreating = journals.any(|journal| journal.covers(claim.key()));
    let since = claim.condition("FileSystemResizePending")?.since;
    since.filter(|_| is_pending && claim.awaits_node() && !recreating)
}

/// Whether the evicted pod's replacement is ready, or none is to come.
fn is_replaced(input: PlanInput<'_>, restart: &Restart, builder: &mut PlanBuilder) -> bool {
    let mut candidates = input.objects.claims.iter();
    let Some(candidate) = candidates.find(|candidate| candidate.claim.name() == restart.claim)
    else {
        return true;
    };
    if !candidate.pods.is_empty() {
        let mut pods = candidate.pods.iter();
        return pods.all(|pod| pod.meta.uid != restart.uid && pod.readiness.ready);
    }
    if !candidate.sets.is_empty() {
        return !selection::is_in_ordinal_range(candidate);
    }
    // Without a StatefulSet it is unknown whether a replacement will come, so the wait times out.
    input.stalls_at(restart.since).is_some_and(|deadline| {
        builder.plan.wake_by(deadline);
        deadline <= input.now
    })
}
