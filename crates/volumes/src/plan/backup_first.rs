//! `backupBeforeResize`: an expansion waits for a successful run that started after
//! `status.backupWanted.since`.

use holdkeeper_api::backups::{BackupSchedule, Outcome, Output, RequestState, RunResult};
use holdkeeper_api::k8s::ClaimPhase;
use holdkeeper_api::volumes::{BackupWanted, ClaimState, GrowthTarget, PendingBackup};
use holdkeeper_api::{Area, Mode, Reason, Text, TimeSpan, View, Wait, digest, whole_second};
use jiff::Timestamp;

use super::builder::PlanBuilder;
use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use crate::reasons;
use crate::step::Step;

/// How long a backup counts. An expansion that has not started by then needs a new one.
const FRESH_FOR: TimeSpan = TimeSpan::from_secs(6 * 3600);
/// Limits `status.backupWanted.targets`, to keep the status small.
const MAX_TARGETS: usize = 64;

/// Holds back each claim that is about to grow and lacks its backup, until any timeout.
pub fn wait_for_backup(input: PlanInput<'_>, claims: &mut [ClaimPlan<'_>]) {
    let Some(schedule) = &input.objects.backup_schedule else {
        return;
    };
    let wanted = recorded(input, schedule.as_deref().ok(), claims);
    let deadline = timeout(input).zip(wanted);
    let deadline = deadline.map(|(timeout, wanted)| timeout.after(wanted.since));
    for claim in claims.iter_mut().filter(|claim| claim.needs_resize) {
        let checked = schedule
            .clone()
            .and_then(|schedule| check(input, &schedule, wanted, claim));
        let Err(mut wait) = checked else {
            continue;
        };
        let subject = claim.candidate.claim.object_ref();
        if deadline.is_some_and(|deadline| deadline <= input.now) {
            let message = "backupBeforeResize.timeout has passed, so it grows without a backup";
            claim
                .waits
                .push(reasons::BACKUP_SKIPPED.wait(subject, message));
            claim.skips_backup = true;
            continue;
        }
        if let Some(deadline) = deadline {
            wait = wait.until(deadline);
            claim.requeue_at = Some(deadline);
        }
        let state = if wait.severity.needs_person() {
            ClaimState::Blocked
        } else {
            ClaimState::Pending
        };
        claim.spec = None;
        claim.add_wait(state, wait.holding_up(subject));
    }
}

fn timeout(input: PlanInput<'_>) -> Option<TimeSpan> {
    input.policy.spec.backup_before_resize.as_ref()?.timeout
}

/// Sets `status.backupWanted`, and once that is stored, requests the run.
pub fn next_step(
    input: PlanInput<'_>,
    claims: &[ClaimPlan<'_>],
    builder: &mut PlanBuilder,
) -> Option<Step> {
    let (policy, now) = (input.policy, input.now);
    builder.details.backup_wanted = None;
    let schedule = input.objects.backup_schedule.as_ref()?.as_deref().ok();
    // Request no backup while no claim may grow: it would be old by the time one does.
    let may_grow = !policy.spec.suspend && Area::Volumes.mode(input.flags) == Mode::Active;
    let schedule_helps = |schedule: &&BackupSchedule| {
        claims
            .iter()
            .any(|it| it.needs_resize && covers(schedule, it))
    };
    // A timeout runs even if no backup can come.
    let times_out = timeout(input).is_some() && claims.iter().any(|it| it.needs_resize);
    if !may_grow || !(times_out || schedule.as_ref().is_some_and(schedule_helps)) {
        return None;
    }
    let stored = recorded(input, schedule, claims);
    let wanted = stored.cloned().unwrap_or_else(|| BackupWanted {
        since: whole_second(now),
        scope: scope(schedule, claims),
    });
    let targets = claims.iter().filter_map(|claim| {
        let (size, cause) = claim.growth.as_ref()?.decision?;
        Some(GrowthTarget::new(&claim.candidate.claim.meta, size, cause))
    });
    let targets = targets.take(MAX_TARGETS).collect();
    builder.details.backup_wanted = Some(PendingBackup::new(wanted, targets));
    let (wanted, schedule) = (stored?, schedule.filter(schedule_helps)?);
    if let Some(stalls) = input.stalls_at(wanted.since).filter(|stalls| *stalls > now) {
        builder.plan.wake_by(stalls);
    }
    let token = token(input, wanted);
    let details = &schedule.status.details;
    let is_requested = schedule.request(&token).is_some()
        || schedule.waiting_request().is_some()
        || details.runs.iter().any(|run| run.started > wanted.since)
        || details.last_success > Some(wanted.since);
    (!is_requested).then(|| Step::RequestBackup {
        schedule: schedule.target(),
        token,
    })
}

fn check(
    input: PlanInput<'_>,
    schedule: &BackupSchedule,
    wanted: Option<&BackupWanted>,
    claim: &ClaimPlan<'_>,
) -> Result<(), Wait> {
    let name = schedule.name();
    let wait = |reason: Reason, message: String| -> Result<(), Wait> {
        let subject = claim.candidate.claim.object_ref();
        Err(reason.wait(subject, message).behind(schedule.object_ref()))
    };
    if !covers(schedule, claim) {
        let message = format!("the schedule {name} does not select it");
        return wait(reasons::NOT_IN_SCHEDULE, message);
    }
    let message = format!("it grows after a fresh, good run of the schedule {name}");
    let Some(wanted) = wanted else {
        return wait(reasons::AWAITING_BACKUP, message);
    };
    match schedule.request(&token(input, wanted)) {
        _ if succeeded_at(input, schedule, wanted).is_some() => Ok(()),
        Some(RequestState::Finished(outcome)) => wait(
            reasons::BACKUP_FAILED,
            format!("{message}: {}", outcome.message),
        ),
        _ if input
            .stalls_at(wanted.since)
            .is_some_and(|stalls| stalls <= input.now) =>
        {
            wait(reasons::BACKUP_STALLED, format!("stalled: {message}"))
        }
        _ => wait(reasons::AWAITING_BACKUP, message),
    }
}

/// When the latest successful run that counts ended. If only `lastSuccess` is known, its start.
fn succeeded_at(
    input: PlanInput<'_>,
    schedule: &BackupSchedule,
    wanted: &BackupWanted,
) -> Option<Timestamp> {
    let details = &schedule.status.details;
    let token = token(input, wanted);
    // Times are whole seconds. A run from the same second counts only if we requested it.
    let counts = |run: &&Outcome| {
        run.result == RunResult::Succeeded
            && (run.started > wanted.since || run.request.as_ref() == Some(&token))
    };
    let runs = details.requests.iter().chain(&details.last_run);
    let started = details.last_success.filter(|at| *at > wanted.since);
    let finished = runs.filter(counts).map(|run| run.finished);
    finished.chain(started).max()
}

/// `status.backupWanted`, unless it is for other claims or sizes, or its backup is too old.
fn recorded<'a>(
    input: PlanInput<'a>,
    schedule: Option<&BackupSchedule>,
    claims: &[ClaimPlan<'_>],
) -> Option<&'a BackupWanted> {
    let wanted = &input.policy.status.details.backup_wanted.as_ref()?.wanted;
    let succeeded = schedule.and_then(|schedule| succeeded_at(input, schedule, wanted));
    let is_old = succeeded.is_some_and(|at| FRESH_FOR.after(at) < input.now);
    (wanted.scope == scope(schedule, claims) && !is_old).then_some(wanted)
}

/// A digest of the claims that a run would back up now, and of the sizes that people have asked
/// for. A claim that is added later changes it, and so gets a new run. Growth by usage does not, or
/// each claim that fills would start the timeout anew.
fn scope(schedule: Option<&BackupSchedule>, claims: &[ClaimPlan<'_>]) -> Text {
    let included = claims.iter().filter(|claim| {
        claim.candidate.claim.phase == ClaimPhase::Bound
            && schedule.is_none_or(|schedule| covers(schedule, claim))
    });
    let entry = |claim: &ClaimPlan<'_>| {
        let size = claim.floor.unwrap_or_default();
        format!("{} {size}", claim.candidate.claim.meta.uid)
    };
    digest(&included.map(entry).collect::<Vec<_>>().join(","), 12).into()
}

/// Identifies the requested run. It is the same in every reconcile, so the run is requested once.
fn token(input: PlanInput<'_>, BackupWanted { since, scope }: &BackupWanted) -> Text {
    let identity = format!("{} {since} {scope}", input.policy.meta.uid);
    format!("resize-{}", digest(&identity, 12)).into()
}

fn covers(schedule: &BackupSchedule, claim: &ClaimPlan<'_>) -> bool {
    // A Velero schedule has no claim selector, and is assumed to cover every claim.
    let selection = schedule.spec.output().and_then(Output::claims);
    selection.is_none_or(|selection| selection.selects(&claim.candidate.claim))
}
