//! The controller's metrics, derived from stored state at each scrape.

use holdkeeper_api::backups::{BackupSchedule, Progress, RunResult, velero};
use holdkeeper_api::{Flags, Key, Meta, TimeSpan, View};
use holdkeeper_calendar::{Schedule, parse_zone};
use holdkeeper_runtime::{AnyMetric, Cache, Metric, Samples, readable};
use jiff::Timestamp;

use crate::coverage;
use crate::drill::{self, DrillRecord};
use crate::flaw::is_good;
use crate::hooks::{self, HoldRecord};
use crate::observe::{self, ObservedVeleroSchedule, RawSchedule, RelatedObjects, ownership};
use crate::plan::ScheduleState;
use crate::plan::backlog::has_result;

/// The age at which a backup is too old if the expression is invalid: two daily slots.
const FALLBACK_MAX_AGE: TimeSpan = TimeSpan::from_secs(2 * 24 * 3600);

const fn schedule_metric(name: &'static str, help: &'static str) -> Metric<3> {
    Metric {
        name,
        help,
        labels: ["kind", "namespace", "name"],
    }
}

const LAST_SUCCESS: Metric<3> = schedule_metric(
    "holdkeeper_backup_last_success_timestamp_seconds",
    "When the schedule's latest successful run started.",
);
const LAST_RESULT: Metric<3> = schedule_metric(
    "holdkeeper_backup_last_run_succeeded",
    "1 if the schedule's latest finished run succeeded, 0 if it failed.",
);
const NEXT_RUN: Metric<3> = schedule_metric(
    "holdkeeper_backup_next_run_timestamp_seconds",
    "The earliest slot that has not been dealt with. Absent while the schedule is suspended or \
     invalid.",
);
const OVERDUE: Metric<3> = schedule_metric(
    "holdkeeper_backup_overdue_seconds",
    "How long a run has been due without starting.",
);
const TOO_OLD_AT: Metric<3> = schedule_metric(
    "holdkeeper_backup_too_old_timestamp_seconds",
    "When two slots will have passed since the newest good backup that exists, or else since the schedule's creation.",
);
const MISSED: Metric<3> = schedule_metric(
    "holdkeeper_backup_missed_slots_total",
    "Slots that passed without a run.",
);
const GOOD: Metric<4> = Metric {
    name: "holdkeeper_backup_good_backups",
    help: "Backups that can be restored from, for each claim if they are VolumeSnapshots. Only a \
           BackupSchedule has this series.",
    labels: ["kind", "namespace", "name", "claim"],
};
const UNOWNED: Metric<2> = Metric {
    name: "holdkeeper_backup_unowned_backups",
    help: "Backups that a BackupSchedule created and none owns. `kind` is the backups' kind.",
    labels: ["kind", "namespace"],
};

/// The controller's metrics, for the reference.
pub const METRICS: &[&dyn AnyMetric] = &[
    &LAST_SUCCESS,
    &LAST_RESULT,
    &NEXT_RUN,
    &OVERDUE,
    &TOO_OLD_AT,
    &MISSED,
    &GOOD,
    &UNOWNED,
    &coverage::metrics::CLAIMS,
    &crate::restore::KEPT_BYTES,
    &hooks::metrics::HOLD_SECONDS,
    &hooks::metrics::HELD_PODS,
    &drill::metrics::LAST_VERIFIED,
    &drill::metrics::LAST_RESULT,
    &drill::metrics::LAST_DURATION,
    &drill::metrics::UNVERIFIED_AT,
];

/// What both kinds of schedule report.
struct Summary {
    last_success: Option<Timestamp>,
    last_succeeded: Option<bool>,
    next_run: Option<Timestamp>,
    missed_slots: u64,
}

pub fn sample(cache: &Cache, flags: &Flags, now: Timestamp, samples: &mut Samples) {
    for schedule in readable(cache.all::<BackupSchedule>()) {
        let (kind, key) = (BackupSchedule::KIND.name, schedule.key());
        Summary::of(&schedule).sample(kind, key, now, samples);
        let backups = ownership::owned(&schedule, &ownership::peers(&schedule, cache), cache);
        let backups = backups.unwrap_or_default();
        let related = RelatedObjects::cached(&backups, cache).unwrap_or_default();
        let mut newest = None;
        for backup in &backups {
            let claim = backup.claim.as_deref().unwrap_or_default();
            let is_good = is_good(backup, &schedule, &related);
            samples.add(&GOOD, [kind, &key.namespace, &key.name, claim], is_good);
            newest = newest.max(is_good.then(|| backup.started()));
        }
        let spec = &schedule.spec;
        let limit = too_old_at(&spec.schedule, &spec.time_zone, &schedule.meta, newest);
        samples.time(&TOO_OLD_AT, [kind, &key.namespace, &key.name], limit);
        sample_drills(&schedule, cache, samples);
        let holds = HoldRecord::of(&schedule.meta).unwrap_or_default();
        hooks::metrics::sample(&holds, [kind, &key.namespace, &key.name], samples);
    }
    for schedule in observe::served_schedules(cache, flags) {
        let observed = observe::velero_schedule(schedule, cache);
        let (kind, schedule) = (velero::Schedule::KIND.name, &observed.schedule);
        let (summary, key) = (Summary::of_velero(&observed, flags, now), schedule.key());
        let newest = summary.last_success;
        let limit = too_old_at(&schedule.spec.schedule, "UTC", &schedule.meta, newest);
        samples.time(&TOO_OLD_AT, [kind, &key.namespace, &key.name], limit);
        summary.sample(kind, key, now, samples);
    }
    for backup in ownership::unowned(cache, ownership::scheduled_backups(cache, None)) {
        let labels = [backup.kind.api().name, &backup.meta.key.namespace];
        samples.add(&UNOWNED, labels, 1);
    }
    coverage::metrics::sample(cache, flags, now, samples);
}

fn sample_drills(schedule: &BackupSchedule, cache: &Cache, samples: &mut Samples) {
    let key = schedule.key();
    if let Ok(Some(raw)) = cache.get::<RawSchedule>(key)
        && let Some(verify) = &raw.spec.verify
    {
        let labels = [BackupSchedule::KIND.name, &key.namespace, &key.name];
        let record = DrillRecord::of(schedule).unwrap_or_default();
        drill::metrics::sample(&record, labels, samples);
        let zone = &schedule.spec.time_zone;
        let limit = too_old_at(&verify.schedule, zone, &schedule.meta, record.last_passed);
        samples.time(&drill::metrics::UNVERIFIED_AT, labels, limit);
    }
}

/// The second slot after `newest`, or after the creation. It ignores the status and `suspend`, so
/// that an alert fires whatever stops the runs.
fn too_old_at(expression: &str, zone: &str, meta: &Meta, newest: Option<Timestamp>) -> Timestamp {
    let created = meta.created.time();
    let since = newest.unwrap_or(created);
    let second_slot = || {
        let slots = Schedule::parse(expression, &parse_zone(zone).ok()?, created).ok()?;
        slots.next_after(slots.next_after(since)?)
    };
    second_slot().unwrap_or(FALLBACK_MAX_AGE.after(since))
}

impl Summary {
    fn of(schedule: &BackupSchedule) -> Self {
        let details = &schedule.status.details;
        Self {
            last_success: details.last_success,
            last_succeeded: details
                .last_run
                .as_ref()
                .map(|run| run.result == RunResult::Succeeded),
            next_run: details.next_run,
            missed_slots: details.missed_slots,
        }
    }

    fn of_velero(observed: &ObservedVeleroSchedule, flags: &Flags, now: Timestamp) -> Self {
        let state = ScheduleState::of(observed, flags, now);
        let backups = observed.backups.iter().flatten();
        let finished = backups.filter(|backup| has_result(backup));
        let finished = finished.map(|backup| (backup.started(), backup.progress == Progress::Good));
        Self {
            last_success: finished
                .clone()
                .filter_map(|(started, good)| good.then_some(started))
                .max(),
            last_succeeded: finished.max().map(|(_, good)| good),
            next_run: state.next_run().filter(|_| !observed.schedule.spec.paused),
            missed_slots: state.missed_slots,
        }
    }

    fn sample(self, kind: &str, key: &Key, now: Timestamp, samples: &mut Samples) {
        let labels = [kind, &key.namespace, &key.name];
        if let Some(time) = self.last_success {
            samples.time(&LAST_SUCCESS, labels, time);
        }
        if let Some(succeeded) = self.last_succeeded {
            samples.add(&LAST_RESULT, labels, succeeded);
        }
        if let Some(next) = self.next_run {
            samples.time(&NEXT_RUN, labels, next);
            let overdue = now.duration_since(next).as_secs_f64().max(0.0);
            samples.add(&OVERDUE, labels, overdue);
        }
        let missed = u32::try_from(self.missed_slots).unwrap_or(u32::MAX);
        samples.add(&MISSED, labels, missed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_backup_is_too_old_after_two_slots() {
        let time = |text: &str| format!("2026-01-{text}:00:00Z").parse::<Timestamp>();
        let meta = Meta {
            created: time("01T12").unwrap().into(),
            ..Meta::default()
        };
        // The ninth is a Friday.
        for (expression, newest, expected) in [
            ("0 2 * * *", "09T02", "11T02"),
            ("0 2 * * mon-fri", "09T02", "13T02"),
            ("0 2 * * *", "never", "03T02"),
            ("nonsense", "09T02", "11T02"),
        ] {
            let limit = too_old_at(expression, "UTC", &meta, time(newest).ok());
            assert_eq!(limit, time(expected).unwrap(), "{expression}");
        }
    }
}
