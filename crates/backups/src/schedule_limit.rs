//! Enforces `backups.max-schedules`. Each namespace has its own limit, so none can use up
//! another's. The oldest schedules run, so creating many new ones stops no existing backup.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Flags, Key, View, Wait};
use holdkeeper_runtime::{Cache, readable};

use crate::{flags, reasons};

/// How many schedules of its namespace are older.
pub fn older_schedules(schedule: &BackupSchedule, cache: &Cache) -> usize {
    let others = readable(cache.in_namespace(&schedule.key().namespace));
    let own = creation_order(schedule);
    others
        .iter()
        .filter(|other| creation_order(other) < own)
        .count()
}

pub fn check(schedule: &BackupSchedule, older_schedules: usize, flags: &Flags) -> Result<(), Wait> {
    let limit = flags.get(&flags::MAX_SCHEDULES)?;
    if older_schedules < limit.get() {
        return Ok(());
    }
    let message = format!("only the oldest {limit} BackupSchedules of a namespace run");
    Err(reasons::TOO_MANY_SCHEDULES.wait(schedule.object_ref(), message))
}

/// The schedules whose `TooManySchedules` wait must be added or removed, as after a deletion.
pub fn with_outdated_wait(namespace: &str, limit: usize, cache: &Cache) -> Vec<Key> {
    let mut schedules = readable(cache.in_namespace::<BackupSchedule>(namespace));
    schedules.sort_by(|a, b| creation_order(a).cmp(&creation_order(b)));
    let is_refused = |schedule: &BackupSchedule| {
        let mut waits = schedule.status.standing.waits.iter();
        waits.any(|wait| wait.is(&reasons::TOO_MANY_SCHEDULES))
    };
    let ranked = schedules.into_iter().enumerate();
    ranked
        .filter(|(rank, schedule)| is_refused(schedule) != (*rank >= limit))
        .map(|(_, schedule)| schedule.key().clone())
        .collect()
}

fn creation_order(schedule: &BackupSchedule) -> impl Ord {
    (schedule.meta.created, schedule.name())
}
