//! When unfinished Velero Backups hold back another.

use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupKind, Progress};
use holdkeeper_api::{Flags, TimeSpan, Wait};
use jiff::Timestamp;

use crate::{flags, reasons};

const MAX_QUEUED: usize = 10;

/// Whether `backup` has succeeded or failed, and is not being deleted.
pub fn has_result(backup: &Backup) -> bool {
    matches!(
        backup.progress,
        Progress::Good | Progress::Partial | Progress::Failed
    )
}

/// Fails if `MAX_QUEUED` Backups are queued, so that they do not pile up while Velero is down.
///
/// A Backup does not count if a later one has finished, or if it began more than `timeout` ago.
pub fn check_queue(backups: &[Arc<Backup>], timeout: TimeSpan, now: Timestamp) -> Result<(), Wait> {
    let ended = backups.iter().filter(|backup| has_result(backup));
    let latest_ended = ended.map(|backup| backup.started()).max();
    let stuck_at = |backup: &Backup| backup.began.map(|began| timeout.after(began));
    let queued: Vec<_> = backups
        .iter()
        .filter(|backup| backup.kind == BackupKind::VeleroBackup && backup.is_unfinished())
        .filter(|backup| latest_ended <= Some(backup.started()))
        .filter(|backup| stuck_at(backup).is_none_or(|stuck| now < stuck))
        .collect();
    let Some(backup) = queued.get(MAX_QUEUED - 1) else {
        return Ok(());
    };
    let message = format!("a run is due, but {MAX_QUEUED} Backups are unfinished");
    let wait = reasons::BACKLOG.wait(backup.object_ref(), message);
    let first = queued.iter().filter_map(|backup| stuck_at(backup)).min();
    Err(match first {
        Some(first) => wait.until(first),
        None => wait,
    })
}

/// Fails while a Velero Schedule has an unfinished Backup, whoever created it, for at most
/// `backups.wait-for-velero`.
pub fn check_overlap(backups: &[Arc<Backup>], flags: &Flags, now: Timestamp) -> Result<(), Wait> {
    for backup in backups.iter().filter(|backup| backup.is_unfinished()) {
        let since = backup.began.unwrap_or(backup.meta.created.time());
        let deadline = flags.get(&flags::WAIT_FOR_VELERO)?.after(since);
        if now < deadline {
            let message = format!("a run is due, and waits for the Backup {}", backup.name());
            let wait = reasons::EARLIER_RUN.wait(backup.object_ref(), message);
            return Err(wait.until(deadline));
        }
    }
    // Backups that have begun are past their deadline here, so only those not begun count.
    check_queue(backups, TimeSpan::default(), now)
}
