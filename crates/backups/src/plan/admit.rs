//! The one place where a BackupSchedule starts a run.

use holdkeeper_api::backups::{
    BackupKind, ClaimRef, ConcurrencyPolicy, Output, Part, PartState, Run,
};
use holdkeeper_api::interlock::against_run;
use holdkeeper_api::k8s::ClaimPhase;
use holdkeeper_api::{Text, View, Wait, whole_second};
use holdkeeper_calendar::Due;

use super::schedule::Draft;
use super::timetable::Timetable;
use super::{interlock, names, runs};
use crate::reasons;
use crate::step::{Batch, Step};

/// The most runs, and the most Velero Backups, that may be unfinished at once.
const MAX_UNFINISHED: usize = 10;
/// The most claims in all unfinished runs together, which keeps a status under half a megabyte.
const MAX_CLAIMS: usize = 1000;
const MAX_TOKEN_BYTES: usize = 128;

/// Why a run should start. A slot and a request that are due together share one run.
struct Occasion {
    due: Option<Due>,
    request: Option<Text>,
}

pub fn admit(draft: &mut Draft<'_>, output: Output<'_>, timetable: &Timetable) {
    // Checked even while nothing is due, so that a mistake shows before the first slot.
    let claims = sources(draft, output);
    let occasion = occasion(draft, timetable);
    let admitted = claims.and_then(|claims| match occasion {
        Some(occasion) => {
            room_for(draft, claims.len())?;
            interlock::check(draft, &claims, against_run)?;
            Ok(Some((occasion, claims)))
        }
        None => Ok(None),
    });
    match admitted {
        Ok(Some((occasion, claims))) => claim(draft, output, timetable, occasion, claims),
        Ok(None) => {}
        Err(wait) => draft.hold_up(wait),
    }
}

fn occasion(draft: &mut Draft<'_>, timetable: &Timetable) -> Option<Occasion> {
    let (schedule, details) = (draft.schedule, &draft.details);
    let never_ran = details.last_run.is_none() && details.runs.is_empty();
    let first = Due {
        slot: timetable.mark(),
        missed: 0,
    };
    let due = timetable
        .due(draft.now)
        .or((schedule.spec.run_on_create && never_ran).then_some(first))
        .filter(|_| !schedule.spec.suspend);

    let mut request = schedule.waiting_request();
    if request
        .take_if(|token| token.len() > MAX_TOKEN_BYTES)
        .is_some()
    {
        let message =
            format!("the token that asks for a run is longer than {MAX_TOKEN_BYTES} bytes");
        draft
            .waits
            .push(reasons::INVALID_REQUEST.wait(schedule.object_ref(), message));
    }
    (due.is_some() || request.is_some()).then(|| Occasion {
        due,
        request: request.map(Text::from),
    })
}

/// The claims that a run would cover now, unless something rules a run out.
fn sources(draft: &mut Draft<'_>, output: Output<'_>) -> Result<Vec<ClaimRef>, Wait> {
    let (observed, subject) = (draft.observed, draft.schedule.object_ref());
    observed.backups.as_ref().map_err(Wait::clone)?;
    observed.class.clone()?;
    let Some(selection) = output.claims() else {
        return Ok(Vec::new());
    };
    if let Some(wait) = &observed.unreadable_claim {
        draft.hold_up(wait.clone());
    }
    let claims = observed.claims.as_ref().map_err(Wait::clone)?.iter();
    let (bound, unbound): (Vec<_>, Vec<_>) = claims
        .filter(|claim| selection.matches(&claim.meta.labels))
        .partition(|claim| claim.phase == ClaimPhase::Bound);

    if let (Output::Group(_), Some(claim)) = (output, unbound.first()) {
        let message = format!(
            "the claim {} is not bound, which would fail the whole group",
            claim.name()
        );
        return Err(reasons::GROUP_NOT_BOUND.wait(claim.object_ref(), message));
    }
    draft.waits.extend(unbound.iter().map(|claim| {
        reasons::CLAIM_NOT_BOUND.wait(claim.object_ref(), "has no volume, so runs leave it out")
    }));
    // The snapshot controller takes no new snapshot of a claim that is being deleted.
    let claims: Vec<_> = bound
        .into_iter()
        .filter(|claim| !claim.meta.is_terminating())
        .map(|claim| ClaimRef {
            name: claim.name().into(),
            uid: claim.meta.uid.clone(),
        })
        .collect();
    match claims.len() {
        0 => Err(reasons::NO_CLAIMS.wait(subject, "no bound claim is selected")),
        1..=MAX_CLAIMS => Ok(claims),
        count => Err(reasons::TOO_MANY_CLAIMS.wait(
            subject,
            format!("{count} claims are selected, and the limit is {MAX_CLAIMS}"),
        )),
    }
}

/// Whether earlier runs leave room for one more, of so many claims.
fn room_for(draft: &Draft<'_>, claims: usize) -> Result<(), Wait> {
    let (schedule, runs) = (draft.schedule, &draft.details.runs);
    let limit = match schedule.spec.concurrency_policy {
        ConcurrencyPolicy::Forbid => 1,
        ConcurrencyPolicy::Allow => MAX_UNFINISHED,
    };
    let recorded: usize = runs
        .iter()
        .flat_map(|run| &run.parts)
        .map(|part| part.claims.len())
        .sum();
    if let Some(oldest) = runs
        .first()
        .filter(|_| runs.len() >= limit || recorded + claims > MAX_CLAIMS)
    {
        let wait = reasons::EARLIER_RUN.wait(
            schedule.object_ref(),
            format!("a run is due, and waits for the run of {}", oldest.slot),
        );
        let wait = wait.until(schedule.deadline_of(oldest));
        return Err(match oldest.parts.last() {
            Some(part) => wait.behind(
                oldest
                    .kind
                    .api()
                    .object(&schedule.key().sibling(part.name.clone())),
            ),
            None => wait,
        });
    }

    // A run that timed out blocks no other, but Velero would work through all of them on its return.
    let backups = draft.observed.backups.iter().flatten();
    let mut queued =
        backups.filter(|backup| backup.kind == BackupKind::VeleroBackup && backup.is_unfinished());
    match queued.nth(MAX_UNFINISHED - 1) {
        Some(backup) => Err(reasons::BACKLOG.wait(
            backup.object_ref(),
            format!("a run is due, but {MAX_UNFINISHED} Backups are unfinished"),
        )),
        None => Ok(()),
    }
}

fn claim(
    draft: &mut Draft<'_>,
    output: Output<'_>,
    timetable: &Timetable,
    Occasion { due, request }: Occasion,
    claims: Vec<ClaimRef>,
) {
    let (kind, started) = (output.kind(), whole_second(draft.now));
    let slot = due.map_or(started, |due| due.slot);
    let name =
        |claim: Option<&ClaimRef>| names::backup(draft.schedule, slot, request.as_deref(), claim);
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

    let mut details = draft.details.clone();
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
        failed: 0,
        message: String::new(),
    };
    // Earlier runs have first call on the places, so behind them it takes another pass.
    let first = if details.runs.is_empty() {
        runs::first_batch(draft, output, &run)
    } else {
        Batch::default()
    };
    details.runs.push(run);
    // First, since a refused create of an earlier run would hold back a later step on the schedule.
    draft.plan.steps.insert(
        0,
        Step::Claim {
            schedule: draft.observed.schedule.clone(),
            details: Box::new(details),
            first,
        },
    );
}
