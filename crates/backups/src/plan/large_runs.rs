//! Limits how often a large run is reconciled, and how often its progress is written.
//!
//! The status is written whole, so a write for each part would cost the square of the number of
//! parts. Each reconcile derives unwritten progress from the backups again, as after a crash.

use std::collections::BTreeMap;
use std::time::Duration;

use holdkeeper_api::TimeSpan;
use holdkeeper_api::backups::Run;

use super::builder::PlanBuilder;
use crate::observe::ObservedSchedule;

/// With no more parts than this, each change is written at once.
const MAX_PARTS_WRITTEN_AT_ONCE: usize = 32;
/// Progress is written once `parts / CHANGED_DIVISOR` parts have changed.
const CHANGED_DIVISOR: usize = 3;
/// Progress is also written in the last second of each period of `parts / PARTS_PER_SECOND`
/// seconds, since an expansion may be waiting for the status to show a cut.
const PARTS_PER_SECOND: usize = 10;

/// Up to this many backups, there is no pause between reconciles.
const UNPAUSED_BACKUPS: usize = 100;
const PAUSE_PER_BACKUP: Duration = Duration::from_micros(500);
const PAUSE_PER_RESTORED_CLAIM: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The pause after a reconcile. Each reconcile visits every claim and each snapshot changes several
/// times, so without a pause a large run would keep a core busy. A restore changes each of its
/// claims a dozen times, and pauses a schedule that has no run to attend to.
pub fn pause_after(observed: &ObservedSchedule) -> Duration {
    let schedule = &observed.schedule;
    if schedule.status.details.runs.is_empty() {
        let restores = observed.restores.iter();
        let claims: usize = restores.map(|it| it.status.details.claims.len()).sum();
        let claims = u32::try_from(claims).unwrap_or(u32::MAX);
        return PAUSE_PER_RESTORED_CLAIM
            .saturating_mul(claims)
            .min(LONGEST_PAUSE);
    }
    let size = |run: &Run| run.parts.len() + run.succeeded as usize + run.failed as usize;
    let backups: usize = schedule.status.details.runs.iter().map(size).sum();
    let excess = u32::try_from(backups.saturating_sub(UNPAUSED_BACKUPS)).unwrap_or(u32::MAX);
    PAUSE_PER_BACKUP.saturating_mul(excess).min(LONGEST_PAUSE)
}

/// Leaves `status.runs` as stored if few parts have changed and no periodic write is due.
pub fn defer_progress(builder: &mut PlanBuilder<'_>) {
    let (stored, current) = (&builder.schedule.status.details.runs, &builder.details.runs);
    let recorded: usize = stored.iter().map(|run| run.parts.len()).sum();
    let summary = |run: &Run| (run.slot, run.started, run.failed);
    let Some(oldest) = stored
        .first()
        .filter(|_| recorded > MAX_PARTS_WRITTEN_AT_ONCE)
    else {
        return;
    };
    if !stored.iter().map(summary).eq(current.iter().map(summary)) {
        return;
    }
    let parts = current.iter().flat_map(|run| &run.parts);
    let states: BTreeMap<_, _> = parts.map(|part| (&part.name, part.state)).collect();
    let parts = stored.iter().flat_map(|run| &run.parts);
    let changed = parts.filter(|part| states.get(&part.name) != Some(&part.state));

    let period = (recorded / PARTS_PER_SECOND) as u64;
    let elapsed = builder.now.as_second().abs_diff(oldest.started.as_second());
    let until_write = period - 1 - elapsed % period;
    if until_write > 0 && (1..recorded / CHANGED_DIVISOR).contains(&changed.count()) {
        let due = TimeSpan::from_secs(elapsed + until_write).after(oldest.started);
        builder.plan.wake_by(due);
        builder.details.runs.clone_from(stored);
    }
}
