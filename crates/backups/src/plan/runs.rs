//! Creates the backups of the runs in `status.runs`, and records their results.

use holdkeeper_api::backups::{
    Backup, BackupKind, BackupScheduleDetails, Outcome, Output, Part, PartState, Progress, Run,
    RunResult,
};
use holdkeeper_api::interlock::{RUN_FOR_EXPANSION, against_snapshot};
use holdkeeper_api::{Event, View, truncate, whole_second};

use super::builder::PlanBuilder;
use super::holds::{self, Standing};
use super::{interlock, manifest};
use crate::flaw::{Flaw, is_recreated, recorded_deadline};
use crate::reasons;
use crate::step::{CreateBatch, SnapshotPatch, Step};

/// The length of `status.requests`. It exceeds the limit on unfinished runs, so the token in the
/// annotation stays listed and does not run again.
const REQUESTS_KEPT: usize = 16;
/// How many refused creates one reconcile skips. It bounds the requests if a webhook refuses all.
const MAX_REFUSED_CREATES: usize = 16;
const MAX_MESSAGE_BYTES: usize = 512;

enum PartOutcome {
    Open(PartState),
    Succeeded,
    Failed(String),
}

/// Brings the runs in the status up to date with their backups.
pub fn update(builder: &mut PlanBuilder<'_>) {
    for mut run in std::mem::take(&mut builder.details.runs) {
        for part in std::mem::take(&mut run.parts) {
            match part_outcome(builder, &run, &part) {
                PartOutcome::Open(state) => run.parts.push(Part { state, ..part }),
                PartOutcome::Succeeded => run.succeeded = run.succeeded.saturating_add(1),
                PartOutcome::Failed(cause) => {
                    run.failed = run.failed.saturating_add(1);
                    if run.message.is_empty() {
                        run.message =
                            truncate(format!("{} {cause}", describe(&part)), MAX_MESSAGE_BYTES);
                    }
                }
            }
        }
        if run.parts.is_empty() {
            finish(builder, run);
        } else {
            let deadline = builder.schedule.deadline_of(&run);
            let message = format!("the run of {} is under way", run.slot);
            let wait = reasons::RUNNING.wait(builder.schedule.object_ref(), message);
            builder.waits.push(wait.until(deadline));
            builder.plan.wake_by(deadline);
            builder.details.runs.push(run);
        }
    }
}

fn part_outcome(builder: &mut PlanBuilder<'_>, run: &Run, part: &Part) -> PartOutcome {
    let (schedule, deadline) = (builder.schedule, builder.schedule.deadline_of(run));
    let failed = |cause: &str| PartOutcome::Failed(cause.to_owned());
    let found = builder.observed.parts.get(&part.name);
    if let Some(outcome) = outcome_under_hooks(builder, run, part) {
        return outcome;
    }
    if let Some(Ok(Some(backup))) = found
        && let Some(flaw) = flaw_of_cut(builder, run, part, backup)
    {
        // A group can only be late, which its deadline annotation already shows.
        if backup.kind == BackupKind::VolumeSnapshot && Flaw::recorded_on(backup).is_none() {
            builder.plan.steps.push(Step::PatchSnapshot {
                snapshot: backup.clone(),
                patch: SnapshotPatch::Flaw(flaw),
            });
            // Keep the part open until the patch has succeeded, since nothing else would retry it.
            if builder.now < deadline {
                return PartOutcome::Open(part.state);
            }
        }
        return PartOutcome::Failed(flaw.to_string());
    }
    let (state, backup) = match found {
        Some(Ok(Some(backup))) if backup.creator().as_ref() != Some(&schedule.meta.uid) => {
            return failed("has its name taken by an object that this schedule did not create");
        }
        Some(Ok(Some(backup))) => match backup.progress {
            Progress::Good => return PartOutcome::Succeeded,
            Progress::Leaving => return failed("was deleted"),
            Progress::Partial | Progress::Failed => {
                return PartOutcome::Failed(with_error("failed", Some(backup)));
            }
            Progress::Running if part_claim_is_gone(builder, part) => {
                return failed("was given up, since the claim is gone");
            }
            Progress::Running => (PartState::Created, Some(&**backup)),
            Progress::Cut => (PartState::Cut, Some(&**backup)),
        },
        Some(Ok(None)) if part.state != PartState::Planned => return failed("was deleted"),
        Some(Ok(None)) if schedule.spec.kind() != Some(run.kind) => {
            return failed("was not created, since the schedule's output changed");
        }
        Some(Ok(None)) if part_claim_is_gone(builder, part) => {
            return failed("was not created, since the claim is gone");
        }
        Some(Err(wait)) => {
            builder.wait_on(wait.clone());
            (part.state, None)
        }
        Some(Ok(None)) | None => (part.state, None),
    };
    if deadline <= builder.now {
        // `runTimeout` was shortened, so the deadline annotation alone would accept a late cut.
        if let Some(Ok(Some(snapshot))) = found
            && (snapshot.kind, state) == (BackupKind::VolumeSnapshot, PartState::Created)
            && recorded_deadline(snapshot) > Some(deadline)
            && Flaw::recorded_on(snapshot).is_none()
        {
            builder.plan.steps.push(Step::PatchSnapshot {
                snapshot: snapshot.clone(),
                patch: SnapshotPatch::Flaw(Flaw::CutLate),
            });
        }
        let goal = if state == PartState::Planned {
            "created"
        } else {
            "ready"
        };
        let cause = format!("was not {goal} within {}", schedule.spec.run_timeout);
        return PartOutcome::Failed(with_error(&cause, backup));
    }
    if let Some(backup) = backup.filter(|backup| backup.error.is_some()) {
        let message = with_error(&format!("{} is not ready", describe(part)), Some(backup));
        let wait = reasons::BACKUP_ERROR.wait(backup.object_ref(), message);
        builder.waits.push(wait.until(deadline));
    }
    PartOutcome::Open(state)
}

/// A held part never counts as cut, so that drains and restarts wait until its pod has thawed.
fn outcome_under_hooks(builder: &PlanBuilder<'_>, run: &Run, part: &Part) -> Option<PartOutcome> {
    let schedule = builder.schedule;
    let found = builder
        .observed
        .parts
        .get(&part.name)?
        .as_ref()
        .ok()?
        .as_deref();
    let own = found.filter(|backup| backup.creator().as_ref() == Some(&schedule.meta.uid));
    Some(match holds::standing(builder.observed, part, own) {
        Standing::Clear => return None,
        Standing::Failed(cause) => PartOutcome::Failed(cause),
        Standing::Undecided if schedule.deadline_of(run) <= builder.now => PartOutcome::Failed(
            format!("was still held after {}", schedule.spec.run_timeout),
        ),
        Standing::Undecided => PartOutcome::Open(own.map_or(part.state, |_| PartState::Created)),
    })
}

/// Checks a snapshot for a flaw when its cut is first observed, which may be long after the cut.
fn flaw_of_cut(
    builder: &PlanBuilder<'_>,
    run: &Run,
    part: &Part,
    snapshot: &Backup,
) -> Option<Flaw> {
    let is_ours = snapshot.creator().as_ref() == Some(&builder.schedule.meta.uid);
    let is_new_cut =
        is_ours && run.kind != BackupKind::VeleroBackup && part.state != PartState::Cut;
    let cut = snapshot.began.filter(|_| is_new_cut)?;
    let name = snapshot.claim.as_ref();
    let claim = name.and_then(|name| builder.observed.claim(name));
    if claim.is_some_and(|claim| is_recreated(claim, snapshot) && claim.meta.created.time() <= cut)
    {
        return Some(Flaw::ClaimReplaced);
    }
    // The storage's clock may be ahead, so a cut observed before the deadline is not late.
    (builder.schedule.deadline_of(run) <= cut.min(builder.now)).then_some(Flaw::CutLate)
}

fn part_claim_is_gone(builder: &PlanBuilder<'_>, part: &Part) -> bool {
    let (Ok(_), [wanted]) = (&builder.observed.claims, part.claims.as_slice()) else {
        return false;
    };
    match builder.observed.claim(&wanted.name) {
        Some(claim) => claim.meta.uid != wanted.uid,
        None => builder.observed.unreadable_claim.is_none(),
    }
}

fn describe(part: &Part) -> String {
    match part.claims.as_slice() {
        [claim] => format!("the snapshot {} of the claim {}", part.name, claim.name),
        _ => part.name.to_string(),
    }
}

fn with_error(text: &str, backup: Option<&Backup>) -> String {
    match backup.and_then(|backup| backup.error.as_ref()) {
        Some(error) => format!("{text}: {error}"),
        None => text.to_owned(),
    }
}

fn finish(builder: &mut PlanBuilder<'_>, run: Run) {
    let total = run.succeeded.saturating_add(run.failed);
    let (result, message) = match (run.failed, total) {
        (0, _) => (
            RunResult::Succeeded,
            format!("{total} of {total} backups are ready"),
        ),
        (_, 1) => (RunResult::Failed, run.message),
        (failed, _) => (
            RunResult::Failed,
            format!("{failed} of {total} backups failed; {}", run.message),
        ),
    };
    let text = format!("the run of {}: {message}", run.slot);
    // The first failure in a row adds the wait `RunFailed`, which records an Event of its own.
    let last = builder.details.last_run.as_ref().map(|last| last.result);
    let (schedule, events) = (builder.schedule, &mut builder.plan.notices);
    if result == RunResult::Succeeded {
        events.push(Event::normal(schedule, "RunSucceeded", text));
    } else if last == Some(RunResult::Failed) {
        events.push(Event::warning(schedule, reasons::RUN_FAILED.name, text));
    }
    let outcome = Outcome {
        slot: run.slot,
        request: run.request,
        started: run.started,
        finished: whole_second(builder.now),
        result,
        message,
    };
    record_outcome(&mut builder.details, outcome);
}

fn record_outcome(details: &mut BackupScheduleDetails, outcome: Outcome) {
    if outcome.result == RunResult::Succeeded {
        details.last_success = details.last_success.max(Some(outcome.started));
    }
    if outcome.request.is_some() {
        details.requests.push(outcome.clone());
        let excess = details.requests.len().saturating_sub(REQUESTS_KEPT);
        details.requests.drain(..excess);
    }
    // Overlapping runs may finish in any order.
    let last = details.last_run.as_ref();
    if last.is_none_or(|last| last.started <= outcome.started) {
        details.last_run = Some(outcome);
    }
}

/// Creates what the recorded runs still lack, within `maxConcurrent`.
pub fn create(builder: &mut PlanBuilder<'_>, output: Output<'_>) {
    let (observed, recorded) = (builder.observed, builder.details.runs.clone());
    let runs = recorded.iter().filter(|run| run.kind == output.kind());
    let parts = runs.flat_map(|run| run.parts.iter().map(move |part| (run, part)));
    let found = |part: &Part| observed.parts.get(&part.name);

    let unready: Vec<_> = parts
        .clone()
        .filter_map(|(_, part)| found(part)?.as_ref().ok()?.as_ref())
        .collect();
    // If all unready snapshots report errors, allow one more, so that they block no other claim.
    let all_failing = unready.iter().all(|backup| backup.error.is_some());
    let limit = max_unready(output)
        .saturating_sub(unready.len())
        .max(usize::from(all_failing));

    let absent = parts.filter(|(_, part)| matches!(found(part), Some(Ok(None))));
    let mut missing = Vec::new();
    for (run, part) in holds::take_over(builder, output, absent.collect(), limit) {
        match interlock::check(builder, &part.claims, against_snapshot) {
            Ok(()) => missing.push((run, part)),
            Err(wait) => builder.wait_on(wait),
        }
    }
    let batch = batch(builder, output, missing.into_iter(), limit);
    if limit > 0 && !batch.candidates.is_empty() {
        builder.plan.steps.push(Step::Create {
            schedule: builder.schedule.target(),
            batch,
        });
    }
}

/// The first backups of a new run, when no other run is unfinished.
pub fn first_batch(builder: &PlanBuilder<'_>, output: Output<'_>, run: &Run) -> CreateBatch {
    let parts = run.parts.iter().map(|part| (run, part));
    batch(builder, output, parts, max_unready(output))
}

fn batch<'a>(
    builder: &PlanBuilder<'_>,
    output: Output<'_>,
    missing: impl Iterator<Item = (&'a Run, &'a Part)>,
    limit: usize,
) -> CreateBatch {
    let candidates = missing
        .take(limit.saturating_add(MAX_REFUSED_CREATES))
        .map(|(run, part)| manifest::part(builder.observed, output, run, part))
        .collect();
    let held_since = builder.details.held_since;
    CreateBatch {
        candidates,
        limit,
        check_expansions: RUN_FOR_EXPANSION.applies(builder.flags, held_since, builder.now),
    }
}

/// How many backups may be unready at once.
fn max_unready(output: Output<'_>) -> usize {
    match output {
        Output::Snapshots(snapshots) => usize::from(snapshots.max_concurrent),
        Output::Group(_) | Output::Velero(_) => usize::MAX,
    }
}
