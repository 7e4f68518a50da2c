//! The decision for one of Velero's own Schedules.

use holdkeeper_api::backups::keys;
use holdkeeper_api::backups::velero::ScheduleStatus;
use holdkeeper_api::{Flags, Plan, Reason, Report, View, Wait, whole_second};
use jiff::Timestamp;

use super::timetable::Timetable;
use super::{backlog, duration_checks, manifest};
use crate::observe::ObservedVeleroSchedule;
use crate::step::Step;

/// A Velero Schedule's progress, from its status and from the Backups that we created for it.
pub struct ScheduleState {
    /// The slot of our latest Backup, which the status may not show yet.
    latest: Option<Timestamp>,
    pub missed_slots: u64,
    timetable: Result<Timetable, Wait>,
}

impl ScheduleState {
    pub fn of(
        ObservedVeleroSchedule { schedule, backups }: &ObservedVeleroSchedule,
        flags: &Flags,
        now: Timestamp,
    ) -> Self {
        let uid = schedule.meta.uid.to_string();
        let ours = backups.iter().flatten().filter(|backup| {
            backup.meta.annotations.get(keys::VELERO_SCHEDULE_UID) == Some(&uid)
                && backup.slot() <= Some(now)
        });
        let latest = ours.max_by_key(|backup| backup.slot());
        let missed_slots = latest.and_then(|backup| {
            let annotation = backup.meta.annotations.get(keys::MISSED_SLOTS)?;
            annotation.parse().ok()
        });
        let latest = latest.and_then(|backup| backup.slot());
        let mark = latest.map_or(schedule.mark(), |slot| slot.max(schedule.mark()));
        Self {
            latest,
            missed_slots: missed_slots.unwrap_or(0),
            timetable: Timetable::parse(
                schedule.object_ref(),
                &schedule.spec.schedule,
                "UTC",
                schedule.meta.created.time(),
                mark,
                flags,
            ),
        }
    }

    pub fn next_run(&self) -> Option<Timestamp> {
        self.timetable.as_ref().ok()?.next_run()
    }
}

pub fn plan(observed: &ObservedVeleroSchedule, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let schedule = &*observed.schedule;
    let mut plan = Plan::default();
    if schedule.meta.is_terminating() {
        return plan;
    }
    let state = ScheduleState::of(observed, flags, now);
    let (phase, errors) = match &state.timetable {
        Ok(_) => ("Enabled", None),
        // An invalid flag is not an error in the Schedule, so its status stays as it is.
        Err(wait) if wait.is(&Reason::FLAG_REFUSED) => return plan,
        Err(wait) => ("FailedValidation", Some(vec![wait.message.clone()])),
    };
    // As in Velero, `skipImmediately` takes effect only once the Schedule is resumed.
    let skipped = schedule.spec.skip_immediately == Some(true) && !schedule.spec.paused;
    let status = ScheduleStatus {
        phase: Some(phase.into()),
        validation_errors: errors,
        last_backup: schedule.status.last_backup.max(state.latest),
        last_skipped: skipped
            .then(|| whole_second(now))
            .or(schedule.status.last_skipped),
    };

    if let (Ok(timetable), false) = (&state.timetable, schedule.spec.paused || skipped) {
        plan.wake = timetable.next_after(now);
        match due_run(observed, &state, timetable, flags, now) {
            Ok(step) => plan.steps.extend(step),
            Err(wait) => {
                if let Some(deadline) = wait.deadline {
                    plan.wake_by(deadline);
                }
                plan.reports.push(Report::foreign(schedule, wait));
            }
        }
    }
    let unit_warning =
        duration_checks::check_expression(schedule.object_ref(), &schedule.spec.schedule);
    let waits = unit_warning.into_iter().chain(state.timetable.err());
    plan.reports
        .extend(waits.map(|wait| Report::foreign(schedule, wait)));
    if skipped || status != schedule.status {
        plan.steps.push(Step::PatchVeleroSchedule {
            schedule: schedule.target(),
            status,
            skipped,
        });
    }
    plan
}

/// The step that starts a due run. No other code starts a run of a Velero Schedule.
fn due_run(
    ObservedVeleroSchedule { schedule, backups }: &ObservedVeleroSchedule,
    state: &ScheduleState,
    timetable: &Timetable,
    flags: &Flags,
    now: Timestamp,
) -> Result<Option<Step>, Wait> {
    let backups = backups.as_ref().map_err(Wait::clone)?;
    let Some(due) = timetable.due(now) else {
        return Ok(None);
    };
    backlog::check_overlap(backups, flags, now)?;
    let missed_slots = state.missed_slots.saturating_add(due.missed);
    // The cache is known to be current if it holds the Backup of the previous slot.
    let is_cached = |last: Timestamp| backups.iter().any(|backup| backup.started() >= last);
    Ok(Some(Step::RunVeleroSchedule {
        schedule: schedule.clone(),
        slot: due.slot,
        backup: manifest::velero_backup(schedule, due.slot, missed_slots),
        check_overlap: due.missed > 0 || !schedule.status.last_backup.is_none_or(is_cached),
    }))
}
