//! `backupBeforeResize`: growth waits for a good run that started after it was wanted.

use holdkeeper_api::backups::{BackupSchedule, Outcome, Output, RequestState, RunResult};
use holdkeeper_api::k8s::ClaimPhase;
use holdkeeper_api::volumes::{BackupWanted, ClaimState};
use holdkeeper_api::{Area, Mode, Reason, Text, TimeSpan, View, Wait, digest, whole_second};
use jiff::Timestamp;

use super::claims::Assessment;
use super::{Draft, Situation};
use crate::step::Step;
use crate::{flags, reasons};

/// Growth that is refused for longer than this after its backup gets another.
const FRESH_FOR: TimeSpan = TimeSpan::from_secs(6 * 3600);

/// Holds back each claim that is about to grow and lacks its backup.
pub fn hold(situation: Situation<'_>, claims: &mut [Assessment<'_>]) {
    let Some(schedule) = &situation.reach.backup_schedule else {
        return;
    };
    let wanted = schedule
        .as_ref()
        .ok()
        .and_then(|schedule| recorded(situation, schedule, claims));
    for claim in claims.iter_mut().filter(|claim| claim.is_to_grow) {
        let verdict = schedule
            .clone()
            .and_then(|schedule| check(situation, &schedule, wanted, claim));
        if let Err(wait) = verdict {
            let state = if wait.severity.needs_person() {
                ClaimState::Blocked
            } else {
                ClaimState::Pending
            };
            claim.spec = None;
            claim.enter(state, wait.holding_up(claim.candidate.claim.object_ref()));
        }
    }
}

/// Records since when a backup is wanted, and once that is stored, asks for the run.
pub fn next(
    situation: Situation<'_>,
    claims: &[Assessment<'_>],
    draft: &mut Draft,
) -> Option<Step> {
    let Situation {
        policy,
        reach,
        flags,
        now,
    } = situation;
    draft.details.backup_wanted = None;
    let schedule = reach.backup_schedule.as_ref()?.as_ref().ok()?;
    // While nothing may grow, a backup would only get old.
    let may_grow = !policy.spec.suspend && Area::Volumes.mode(flags) == Mode::Active;
    if !may_grow
        || !claims
            .iter()
            .any(|claim| claim.is_to_grow && covers(schedule, claim))
    {
        return None;
    }
    let Some(wanted) = recorded(situation, schedule, claims) else {
        let since = whole_second(now);
        draft.details.backup_wanted = Some(BackupWanted {
            since,
            scope: scope(schedule, claims),
        });
        return None;
    };
    draft.details.backup_wanted = Some(wanted.clone());
    if let Some(stalls) = stalls_at(situation, wanted).filter(|stalls| *stalls > now) {
        draft.plan.wake_by(stalls);
    }
    let token = token(situation, wanted);
    let details = &schedule.status.details;
    let is_in_hand = schedule.request(&token).is_some()
        || schedule.waiting_request().is_some()
        || details.runs.iter().any(|run| run.started > wanted.since)
        || details.last_success > Some(wanted.since);
    (!is_in_hand).then(|| Step::AskForBackup {
        schedule: schedule.target(),
        token,
    })
}

fn check(
    situation: Situation<'_>,
    schedule: &BackupSchedule,
    wanted: Option<&BackupWanted>,
    claim: &Assessment<'_>,
) -> Result<(), Wait> {
    let name = schedule.name();
    let wait = |reason: Reason, message: String| -> Result<(), Wait> {
        let subject = claim.candidate.claim.object_ref();
        Err(reason.wait(subject, message).behind(schedule.object_ref()))
    };
    if !covers(schedule, claim) {
        return wait(
            reasons::NOT_IN_SCHEDULE,
            format!("the schedule {name} does not select it"),
        );
    }
    let message = format!("it grows after a fresh, good run of the schedule {name}");
    let Some(wanted) = wanted else {
        return wait(reasons::AWAITING_BACKUP, message);
    };
    match schedule.request(&token(situation, wanted)) {
        _ if succeeded_at(situation, schedule, wanted).is_some() => Ok(()),
        Some(RequestState::Finished(outcome)) => wait(
            reasons::BACKUP_FAILED,
            format!("{message}: {}", outcome.message),
        ),
        _ if stalls_at(situation, wanted).is_some_and(|stalls| stalls <= situation.now) => {
            wait(reasons::BACKUP_STALLED, format!("stalled: {message}"))
        }
        _ => wait(reasons::AWAITING_BACKUP, message),
    }
}

/// When the latest good run that counts ended, or else when it started.
fn succeeded_at(
    situation: Situation<'_>,
    schedule: &BackupSchedule,
    wanted: &BackupWanted,
) -> Option<Timestamp> {
    let details = &schedule.status.details;
    let token = token(situation, wanted);
    // Times are in whole seconds, so only our own run is known to be later than an equal one.
    let counts = |run: &&Outcome| {
        run.result == RunResult::Succeeded
            && (run.started > wanted.since || run.request.as_ref() == Some(&token))
    };
    let runs = details
        .requests
        .iter()
        .chain(&details.last_run)
        .filter(counts);
    let started = details
        .last_success
        .filter(|started| *started > wanted.since);
    runs.map(|run| run.finished).chain(started).max()
}

/// The stored record, unless it is about other claims or sizes, or its backup has grown old.
fn recorded<'a>(
    situation: Situation<'a>,
    schedule: &BackupSchedule,
    claims: &[Assessment<'_>],
) -> Option<&'a BackupWanted> {
    let wanted = situation.policy.status.details.backup_wanted.as_ref()?;
    let is_old = succeeded_at(situation, schedule, wanted)
        .is_some_and(|at| FRESH_FOR.after(at) < situation.now);
    (wanted.scope == scope(schedule, claims) && !is_old).then_some(wanted)
}

/// Covers the claims that a run would take now: one that joins later is not in an earlier run.
fn scope(schedule: &BackupSchedule, claims: &[Assessment<'_>]) -> Text {
    let taken = claims.iter().filter(|claim| {
        claim.candidate.claim.phase == ClaimPhase::Bound && covers(schedule, claim)
    });
    let entry = |claim: &Assessment<'_>| {
        format!(
            "{} {}",
            claim.candidate.claim.meta.uid,
            claim.rule.size.unwrap_or_default()
        )
    };
    digest(&taken.map(entry).collect::<Vec<_>>().join(","), 12).into()
}

fn token(situation: Situation<'_>, BackupWanted { since, scope }: &BackupWanted) -> Text {
    let occasion = format!("{} {since} {scope}", situation.policy.meta.uid);
    format!("resize-{}", digest(&occasion, 12)).into()
}

fn covers(schedule: &BackupSchedule, claim: &Assessment<'_>) -> bool {
    // What a Velero Backup covers is up to its template.
    let selection = schedule.spec.output().and_then(Output::claims);
    selection.is_none_or(|selection| selection.matches(&claim.candidate.claim.meta.labels))
}

fn stalls_at(situation: Situation<'_>, wanted: &BackupWanted) -> Option<Timestamp> {
    let patience = situation.flags.get(&flags::STALL_AFTER).ok()?;
    Some(patience.after(wanted.since))
}
