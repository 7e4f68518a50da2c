//! What a resource is doing, in a sentence.

use holdkeeper_api::backups::{BackupPolicy, BackupSchedule, Run, VolumeRestore};
use holdkeeper_api::fencing::{Fence, FenceRemediation, NodePower};
use holdkeeper_api::updates::{Failure, GateState, Update, UpdateGroup};
use holdkeeper_api::volumes::{ClaimReport, ClaimStatus, Policy};
use holdkeeper_api::{View, counted};
use jiff::Timestamp;

pub fn of_policy(policy: &Policy) -> String {
    let details = &policy.status.details;
    let states = details.states.iter();
    let states: Vec<_> = states
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    let claims = counted(details.claim_count, "claim", "claims");
    if states.is_empty() {
        claims
    } else {
        format!("{claims}: {}", states.join(", "))
    }
}

pub fn of_claim(claim: &ClaimReport) -> String {
    let ClaimStatus {
        state, capacity, ..
    } = &claim.status;
    let size = match claim.status.desired.filter(|desired| desired != capacity) {
        Some(desired) => format!("{state} at {capacity}, with {desired} asked for"),
        None => format!("{state} at {capacity}"),
    };
    match (claim.grown_to, claim.grown_at, claim.grown_for) {
        (Some(to), Some(at), Some(cause)) => format!("{size}; grown to {to} for {cause} at {at}"),
        _ => size,
    }
}

pub fn of_fence(fence: &Fence, now: Timestamp) -> String {
    let phase = format!(
        "{} for the node {}",
        fence.phase().name(),
        fence.spec.node_name
    );
    let details = &fence.status.details;
    if let Some(power) = fence.power().filter(|_| fence.is_open()) {
        let since = power.since.map(|at| format!(" for {}", span(at, now)));
        return format!(
            "{phase}, with its power {:?}{}",
            power.state,
            since.unwrap_or_default()
        );
    }
    match (details.released_at, details.fenced_at) {
        (Some(at), _) => format!("{phase}, {}", relative(at, now)),
        (None, Some(_)) if details.blocks.is_empty() => format!("{phase}, with nothing to block"),
        (None, Some(at)) => format!("{phase}, confirmed {}", relative(at, now)),
        (None, None) => phase,
    }
}

pub fn of_power(power: &NodePower) -> String {
    let verdict = if power.status.standing.is_ready() {
        "passed"
    } else {
        "failed"
    };
    format!(
        "the BMC at {} {verdict} its last check",
        power.spec.url.trim()
    )
}

pub fn of_remediation(remediation: &FenceRemediation) -> String {
    match &remediation.status.details.fence_name {
        Some(fence) => format!("served by the NodeFence {fence}"),
        None => format!("no NodeFence for the node {}", remediation.node_name()),
    }
}

pub fn of_run(run: &Run, now: Timestamp) -> String {
    let left = counted(run.parts.len(), "backup", "backups");
    format!(
        "a run started {}, with {left} to go",
        relative(run.started, now)
    )
}

pub fn of_schedule(schedule: &BackupSchedule, now: Timestamp) -> String {
    let details = &schedule.status.details;
    let next = match details.next_run {
        Some(slot) if slot < now => format!("a run was due {}", moment(slot, now)),
        Some(slot) => format!("next run {}", moment(slot, now)),
        None if schedule.spec.suspend => "suspended".to_owned(),
        None => "no run planned".to_owned(),
    };
    match details.last_success {
        Some(at) => format!("{next}, last success {}", relative(at, now)),
        None => format!("{next}, no success yet"),
    }
}

pub fn of_backup_policy(policy: &BackupPolicy) -> String {
    if policy.status.standing.conditions.is_empty() {
        return "not served yet; it needs the flag backups.policies".to_owned();
    }
    let details = &policy.status.details;
    format!(
        "{} in {}",
        counted(details.schedules, "schedule", "schedules"),
        counted(
            details.namespaces,
            "selected namespace",
            "selected namespaces"
        )
    )
}

pub fn of_restore(restore: &VolumeRestore, now: Timestamp) -> String {
    let (spec, details) = (&restore.spec, &restore.status.details);
    let (set, schedule) = (&spec.stateful_set_name, &spec.from.schedule_name);
    let run = details.slot.map(|slot| format!("the run of {slot:.0} of "));
    let kept = details
        .kept_until
        .map(|at| format!("; the replaced volumes are kept until {}", moment(at, now)));
    let (phase, run, kept) = (
        details.phase,
        run.unwrap_or_default(),
        kept.unwrap_or_default(),
    );
    format!("{phase}: the StatefulSet {set}, from {run}{schedule}{kept}")
}

pub fn of_group(group: &UpdateGroup, now: Timestamp) -> String {
    let details = &group.status.details;
    let mut budget = format!(
        "{}, {} unavailable of {} allowed, {} waiting",
        counted(details.nodes.unwrap_or_default(), "node", "nodes"),
        details.unavailable.unwrap_or_default(),
        details.max_unavailable.unwrap_or_default(),
        details.waiting.unwrap_or_default(),
    );
    let rollout = &details.rollout;
    if let Some(zone) = &rollout.zone {
        budget = format!("{budget}; in the zone {zone}");
    }
    if let Some(canary) = &rollout.canary {
        budget = format!("{budget}; canary {}", canary.nodes.join(", "));
    }
    for gate in details
        .gates
        .iter()
        .filter(|it| it.state != GateState::Open)
    {
        budget = format!("{budget}; the gate {} is {:?}", gate.name, gate.state);
    }
    match (details.window_opens, details.window_closes) {
        _ if rollout.halted_at.is_some() => format!("{budget}; halted"),
        _ if group.spec.suspend => format!("{budget}; suspended"),
        (Some(at), _) => format!("{budget}; a window opens {}", moment(at, now)),
        (_, Some(at)) => format!("{budget}; the window closes {}", moment(at, now)),
        (None, None) => budget,
    }
}

pub fn of_update(update: &Update, now: Timestamp) -> String {
    format!("{} for {}", update.phase.name(), span(update.since, now))
}

pub fn of_failure(failure: &Failure, group: &UpdateGroup, now: Timestamp) -> String {
    let (what, when) = (failure.reason.describe(), relative(failure.at, now));
    let is_halted = group.status.details.rollout.halted_at.is_some();
    let halt = is_halted.then(|| {
        let name = group.name();
        format!("; the group is halted until `holdkeeper update resume {name}`")
    });
    format!(
        "{} {what}, {when}{}",
        failure.node,
        halt.unwrap_or_default()
    )
}

/// Such as `2026-01-02T02:30:00Z (in 9m20s)`.
pub fn moment(at: Timestamp, now: Timestamp) -> String {
    format!("{at:.0} ({})", relative(at, now))
}

pub fn relative(at: Timestamp, now: Timestamp) -> String {
    if at > now {
        format!("in {}", span(now, at))
    } else {
        format!("{} ago", span(at, now))
    }
}

/// The time between two moments, in its two largest units.
pub fn span(from: Timestamp, to: Timestamp) -> String {
    match to.as_second().saturating_sub(from.as_second()).max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_told_in_two_units() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (second, text) in [
            (0, "0s ago"),
            (-40, "40s ago"),
            (560, "in 9m20s"),
            (3600, "in 1h0m"),
            (-200_000, "2d7h ago"),
        ] {
            assert_eq!(relative(at(second), at(0)), text);
        }
    }
}
