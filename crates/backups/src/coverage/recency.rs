//! Whether a backup is recent enough to count.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupSchedule};
use holdkeeper_api::{TimeSpan, Uid};
use holdkeeper_calendar::{Schedule, parse_zone};
use jiff::Timestamp;

use crate::observe::ownership;

#[derive(Clone, Copy)]
pub struct AgeLimit {
    pub now: Timestamp,
    /// The flag `backups.coverage-max-age`.
    pub max_age: TimeSpan,
}

/// Applies an [`AgeLimit`] to the backups of one namespace.
pub struct Recency<'a> {
    limit: AgeLimit,
    schedules: &'a [Arc<BackupSchedule>],
    /// The answer for each run, by its creator and slot, so that its expression is parsed once.
    runs: BTreeMap<(Uid, Timestamp), bool>,
}

impl<'a> Recency<'a> {
    pub fn new(limit: AgeLimit, schedules: &'a [Arc<BackupSchedule>]) -> Self {
        Self {
            limit,
            schedules,
            runs: BTreeMap::new(),
        }
    }

    /// Whether `backup` is younger than the limit, or than two intervals of the schedule that owns it.
    pub fn is_recent(&mut self, backup: &Backup) -> bool {
        let (AgeLimit { now, max_age }, started) = (self.limit, backup.started());
        if now < max_age.after(started) {
            return true;
        }
        let Some(creator) = backup.creator() else {
            return false;
        };
        *self.runs.entry((creator, started)).or_insert_with(|| {
            let owner = ownership::owner(backup, self.schedules);
            Some(now) < owner.and_then(|owner| second_slot_after(started, owner))
        })
    }
}

fn second_slot_after(time: Timestamp, schedule: &BackupSchedule) -> Option<Timestamp> {
    let zone = parse_zone(&schedule.spec.time_zone).ok()?;
    // `@every` counts from the backup, which may be far older than a schedule that adopted it.
    let slots = Schedule::parse(&schedule.spec.schedule, &zone, time).ok()?;
    slots.next_after(slots.next_after(time)?)
}
