//! The limit on schedules. It is for each namespace, so that none can use up another's share, and
//! it spares the oldest, so that a flood of new ones stops no backup that was being made.

use std::sync::Arc;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Flags, View, Wait};
use holdkeeper_runtime::{Cache, readable};

use crate::{flags, reasons};

/// How many schedules of its namespace come before this one.
pub fn elders(schedule: &BackupSchedule, cache: &Cache) -> usize {
    let others = readable(cache.in_namespace(&schedule.key().namespace));
    let own = seniority(schedule);
    others.iter().filter(|other| seniority(other) < own).count()
}

pub fn check(schedule: &BackupSchedule, elders: usize, flags: &Flags) -> Result<(), Wait> {
    let limit = flags.get(&flags::MAX_SCHEDULES)?;
    if elders < limit.get() {
        return Ok(());
    }
    let message = format!("only the oldest {limit} BackupSchedules of a namespace run");
    Err(reasons::TOO_MANY_SCHEDULES.wait(schedule.object_ref(), message))
}

/// The schedules whose status has them on the wrong side of the limit, as after another's deletion.
pub fn misjudged(namespace: &str, limit: usize, cache: &Cache) -> Vec<Arc<BackupSchedule>> {
    let mut schedules = readable(cache.in_namespace::<BackupSchedule>(namespace));
    schedules.sort_by(|a, b| seniority(a).cmp(&seniority(b)));
    let is_refused = |schedule: &BackupSchedule| {
        let mut waits = schedule.status.standing.waits.iter();
        waits.any(|wait| wait.is(&reasons::TOO_MANY_SCHEDULES))
    };
    let ranked = schedules.into_iter().enumerate();
    ranked
        .filter(|(elders, schedule)| is_refused(schedule) != (*elders >= limit))
        .map(|(_, schedule)| schedule)
        .collect()
}

fn seniority(schedule: &BackupSchedule) -> impl Ord {
    (schedule.meta.created, schedule.name())
}
