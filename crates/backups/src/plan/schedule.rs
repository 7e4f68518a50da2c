//! The decision for one BackupSchedule.

use holdkeeper_api::backups::{BackupSchedule, Output};
use holdkeeper_api::interlock::RUN_FOR_EXPANSION;
use holdkeeper_api::{Event, Flags, Plan, Report, TimeSpan, View, Wait, whole_second};
use jiff::Timestamp;

use super::builder::PlanBuilder;
use super::timetable::Timetable;
use super::{contents, holds, interlock, large_runs, prune, runs, snapshots, start, warnings};
use crate::drill::{self, DrillInput, DrillPlan};
use crate::observe::ObservedSchedule;
use crate::step::Step;
use crate::{flags, reasons, schedule_limit};

pub fn plan(observed: &ObservedSchedule, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let schedule = &*observed.schedule;
    let mut builder = PlanBuilder {
        observed,
        schedule,
        flags,
        now,
        details: schedule.status.details.clone(),
        waits: Vec::new(),
        plan: Plan::default(),
    };
    if schedule.meta.is_terminating() {
        holds::plan(&mut builder);
        return builder.plan;
    }
    runs::update(&mut builder);
    holds::plan(&mut builder);
    interlock::clear_held_since(&mut builder);
    let timetable = update_timetable(&mut builder);
    let output = output(schedule, flags);
    if let Ok(output) = output {
        runs::create(&mut builder, output);
    }
    contents::plan(&mut builder);
    let is_valid = timetable.is_ok() && output.is_ok();
    match (timetable, output) {
        (Ok(timetable), Ok(output)) => {
            start::plan(&mut builder, output, &timetable);
            snapshots::plan(&mut builder, &timetable);
            prune::plan(&mut builder, &timetable);
        }
        (timetable, output) => {
            for wait in [timetable.err(), output.err()].into_iter().flatten() {
                builder.wait_on(wait);
            }
        }
    }
    let drills = plan_drills(&mut builder, is_valid);
    warnings::warn(&mut builder);
    large_runs::defer_progress(&mut builder);

    let mut plan = builder.plan;
    let report = Report::new(schedule, &builder.details).with_waits(builder.waits);
    let report = drills.add_condition(report);
    plan.reports.push(if schedule.spec.suspend {
        report.when_ready("Suspended", "no slot runs, and nothing is pruned")
    } else {
        report.when_ready("Scheduled", "runs start on time")
    });
    plan
}

/// Moves the steps and waits of the schedule's drills into `builder`.
fn plan_drills(builder: &mut PlanBuilder<'_>, may_start: bool) -> DrillPlan {
    let observed = builder.observed;
    // Without the claims, no copy could be told from one that is gone.
    let Ok(claims) = &observed.claims else {
        return DrillPlan::default();
    };
    let mut drills = drill::plan(&DrillInput {
        schedule: builder.schedule,
        verify: observed
            .raw
            .spec
            .verify
            .as_ref()
            .zip(observed.drill.as_ref()),
        claims,
        may_start,
        flags: builder.flags,
        now: builder.now,
    });
    builder.waits.append(&mut drills.waits);
    for step in drills.steps.drain(..) {
        let schedule = observed.schedule.clone();
        builder.plan.steps.push(Step::Drill { schedule, step });
    }
    if let Some(time) = drills.wake {
        builder.plan.wake_by(time);
    }
    drills
}

/// Parses the schedule, sets `status.nextRun` and requeues for the next slot. Moves `status.mark`
/// to now if `schedule`, `timeZone` or `suspend` changed, and past slots that missed
/// `startingDeadline`.
fn update_timetable(builder: &mut PlanBuilder<'_>) -> Result<Timetable, Wait> {
    let (schedule, now) = (builder.schedule, builder.now);
    let (details, plan) = (&mut builder.details, &mut builder.plan);
    let (meta, spec) = (&schedule.meta, &schedule.spec);

    let suspended = if spec.suspend { "suspended" } else { "" };
    let timing_fields = format!("{} {} {suspended}", spec.schedule, spec.time_zone).to_lowercase();
    let timing_fields = timing_fields
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let edited = details
        .marked_under
        .as_ref()
        .map_or(meta.lifecycle.generation > 1, |before| {
            *before != timing_fields
        });
    let mut mark = details.mark.unwrap_or(meta.created.time());
    if edited {
        mark = mark.max(whole_second(now));
    }
    (details.mark, details.marked_under, details.next_run) =
        (Some(mark), Some(timing_fields), None);

    check_durations(builder.observed)?;
    schedule_limit::check(schedule, builder.observed.older_schedules, builder.flags)?;
    let mut timetable = Timetable::parse(
        schedule.object_ref(),
        &spec.schedule,
        &spec.time_zone,
        meta.created.time(),
        mark,
        builder.flags,
    )?;
    if spec.suspend {
        return Ok(timetable);
    }
    if let Some(deadline) = spec.starting_deadline {
        // While a run waits for an expansion, `startingDeadline` is checked at `status.heldSince`.
        let oldest_startable = now.checked_sub(deadline.0).unwrap_or(now);
        let held = schedule.status.details.held_since;
        let held = held.filter(|since| {
            RUN_FOR_EXPANSION.applies(builder.flags, Some(*since), oldest_startable)
        });
        let missed = timetable.skip_late_slots(deadline, held.unwrap_or(now));
        details.missed_slots = details.missed_slots.saturating_add(missed);
        details.mark = Some(timetable.mark);
        if missed > 0 {
            let message = format!(
                "the slot {} did not start within {deadline}",
                timetable.mark
            );
            plan.notices
                .push(Event::warning(schedule, "SlotMissed", message));
        }
        if let Some(due) = timetable.due(now).filter(|_| held.is_none()) {
            plan.wake_by(TimeSpan::from_secs(1).after(deadline.after(due.slot)));
        }
    }
    details.next_run = timetable.next_run();
    if let Some(next) = timetable.next_after(now) {
        plan.wake_by(next);
    }
    Ok(timetable)
}

/// Refuses durations under 1s. People write 0 for "no limit", but it would mean "at once".
fn check_durations(observed: &ObservedSchedule) -> Result<(), Wait> {
    let (schedule, spec) = (&observed.schedule, &observed.schedule.spec);
    let max_age = spec.retention.as_ref().and_then(|it| it.max_age);
    for (field, span) in [
        ("startingDeadline", spec.starting_deadline),
        ("runTimeout", Some(spec.run_timeout)),
        ("retention.maxAge", max_age),
        (
            "hooks.maxHold",
            observed.raw.spec.hooks.map(|it| it.max_hold),
        ),
    ] {
        if span.is_some_and(|span| span < TimeSpan::from_secs(1)) {
            let message = format!("{field}: must be at least 1s");
            return Err(reasons::INVALID_SPEC.wait(schedule.object_ref(), message));
        }
    }
    Ok(())
}

/// The schedule's output, unless it is invalid or not allowed in this namespace.
fn output<'a>(schedule: &'a BackupSchedule, flags: &Flags) -> Result<Output<'a>, Wait> {
    let output = schedule.spec.output().ok_or_else(|| {
        reasons::INVALID_SPEC.wait(
            schedule.object_ref(),
            "give exactly one of snapshots, groupSnapshot and velero",
        )
    })?;
    if let Output::Velero(velero) = output {
        if let Some(excess) = velero.excess() {
            let message = format!("velero.template: {excess}");
            return Err(reasons::TEMPLATE_TOO_LARGE.wait(schedule.object_ref(), message));
        }
        let allowed = flags.get(&flags::VELERO_NAMESPACE)?;
        if schedule.key().namespace != allowed {
            let message = format!(
                "velero: only a schedule in the namespace {allowed} may create Velero Backups"
            );
            return Err(reasons::WRONG_NAMESPACE.wait(schedule.object_ref(), message));
        }
    }
    Ok(output)
}
