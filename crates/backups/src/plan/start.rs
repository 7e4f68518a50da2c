//! Decides whether a BackupSchedule starts a run. No other code starts one.

use holdkeeper_api::backups::{
    BackupKind, ClaimRef, ConcurrencyPolicy, Output, Part, PartState, Run,
};
use holdkeeper_api::interlock::against_run;
use holdkeeper_api::{Text, View, Wait, whole_second};
use holdkeeper_calendar::Due;

use super::builder::PlanBuilder;
use super::selection::{self, MAX_CLAIMS, SelectedClaims};
use super::timetable::Timetable;
use super::{backlog, interlock, names, runs};
use crate::reasons;
use crate::step::{CreateBatch, Step};

/// The most runs that may be unfinished at once.
const MAX_UNFINISHED: usize = 10;
const MAX_TOKEN_BYTES: usize = 128;

pub fn plan(builder: &mut PlanBuilder<'_>, output: Output<'_>, timetable: &Timetable) {
    // Checked even while nothing is due, so that a mistake shows before the first slot.
    let selected = selection::select(builder, output);
    // A slot and a request that are due together share one run.
    let (due, request) = (due_slot(builder, timetable), requested_token(builder));
    let started = selected.and_then(|selected| {
        if due.is_some() || request.is_some() {
            check_concurrency(builder, selected.claims.len())?;
            interlock::check(builder, &selected.claims, against_run)?;
            start_run(builder, output, timetable, due, request, selected);
        }
        Ok(())
    });
    if let Err(wait) = started {
        if let Some(deadline) = wait.deadline {
            builder.plan.wake_by(deadline);
        }
        builder.wait_on(wait);
    }
}

fn due_slot(builder: &PlanBuilder<'_>, timetable: &Timetable) -> Option<Due> {
    let (schedule, details) = (builder.schedule, &builder.details);
    let never_ran = details.last_run.is_none() && details.runs.is_empty();
    let first = Due {
        slot: timetable.mark,
        missed: 0,
    };
    timetable
        .due(builder.now)
        .or((schedule.spec.run_on_create && never_ran).then_some(first))
        .filter(|_| !schedule.spec.suspend)
}

fn requested_token(builder: &mut PlanBuilder<'_>) -> Option<Text> {
    let token = builder.schedule.waiting_request()?;
    if token.len() <= MAX_TOKEN_BYTES {
        return Some(token.into());
    }
    let message = format!("the token that asks for a run is longer than {MAX_TOKEN_BYTES} bytes");
    let wait = reasons::INVALID_REQUEST.wait(builder.schedule.object_ref(), message);
    builder.waits.push(wait);
    None
}

/// Fails if unfinished runs or Backups rule out a new run of `claims` claims.
fn check_concurrency(builder: &PlanBuilder<'_>, claims: usize) -> Result<(), Wait> {
    let (schedule, runs) = (builder.schedule, &builder.details.runs);
    let limit = match schedule.spec.concurrency_policy {
        ConcurrencyPolicy::Forbid => 1,
        ConcurrencyPolicy::Allow => MAX_UNFINISHED,
    };
    let parts = runs.iter().flat_map(|run| &run.parts);
    let recorded: usize = parts.map(|part| part.claims.len()).sum();
    if let Some(oldest) = runs.first()
        && (runs.len() >= limit || recorded + claims > MAX_CLAIMS)
    {
        let message = format!("a run is due, and waits for the run of {}", oldest.slot);
        let wait = reasons::EARLIER_RUN.wait(schedule.object_ref(), message);
        let wait = wait.until(schedule.deadline_of(oldest));
        return Err(match oldest.parts.last() {
            Some(part) => {
                let key = schedule.key().sibling(part.name.clone());
                wait.behind(oldest.kind.api().object(&key))
            }
            None => wait,
        });
    }

    // A run that timed out blocks no other, but its Backup may still be in Velero's queue.
    let backups = builder.observed.backups.as_deref().unwrap_or_default();
    backlog::check_queue(backups, schedule.spec.run_timeout, builder.now)
}

fn start_run(
    builder: &mut PlanBuilder<'_>,
    output: Output<'_>,
    timetable: &Timetable,
    due: Option<Due>,
    request: Option<Text>,
    SelectedClaims { claims, failures }: SelectedClaims,
) {
    let (kind, started) = (output.kind(), whole_second(builder.now));
    let slot = due.map_or(started, |due| due.slot);
    let name =
        |claim: Option<&ClaimRef>| names::backup(builder.schedule, slot, request.as_deref(), claim);
    let part = |name, claims| Part {
        name,
        state: PartState::Planned,
        claims,
    };
    let parts = if kind == BackupKind::VolumeSnapshot {
        claims
            .into_iter()
            .map(|claim| part(name(Some(&claim)), vec![claim]))
            .collect()
    } else {
        vec![part(name(None), claims)]
    };

    let mut details = builder.details.clone();
    if let Some(due) = due {
        details.mark = Some(due.slot);
        details.next_run = timetable.next_after(due.slot);
        details.missed_slots = details.missed_slots.saturating_add(due.missed);
    }
    let run = Run {
        slot,
        request,
        started,
        kind,
        parts,
        succeeded: 0,
        failed: u32::try_from(failures.len()).unwrap_or(u32::MAX),
        message: failures.into_iter().next().unwrap_or_default(),
    };
    // Earlier runs get `maxConcurrent` first. If there are any, or hooks come first, a later
    // reconcile does the creates.
    let has_hooks = builder.observed.raw.spec.active_hooks().is_some();
    let first_batch = if details.runs.is_empty() && !has_hooks {
        runs::first_batch(builder, output, &run)
    } else {
        CreateBatch::default()
    };
    details.runs.push(run);
    let step = Step::StartRun {
        schedule: builder.observed.schedule.clone(),
        details: Box::new(details),
        first_batch,
    };
    // It goes first, since a refused create holds back all later steps with the same subject.
    builder.plan.steps.insert(0, step);
}
