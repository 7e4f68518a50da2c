//! Decides which backups to delete. `plan` runs this on the cache, and `apply` again on live reads.

pub mod deleted_claims;
mod policy;
mod series;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::velero::DeleteBackupRequest;
use holdkeeper_api::backups::{Backup, BackupKind, BackupSchedule, Progress, keys};
use holdkeeper_api::{TimeSpan, View, Wait};
use jiff::Timestamp;

use self::deleted_claims::DeletedClaim;
use self::policy::DeletionCause;
pub use self::policy::RetentionPolicy;
use self::series::BackupSeries;
use crate::catalog::verified_at;
use crate::drill::DrillRecord;
use crate::flaw::Flaw;
use crate::observe::History;
use crate::reasons;

/// How often `backups.delete-retry` doubles at most.
const MAX_DOUBLINGS: u32 = 8;
/// More than the clocks of Velero and the API server can differ by.
const CLOCK_SKEW: TimeSpan = TimeSpan::from_secs(300);

#[derive(Clone, Debug)]
pub struct Deletion {
    pub backup: Arc<Backup>,
    pub cause: DeletionCause,
    /// How many DeleteBackupRequests came before this one.
    pub attempt: u32,
}

#[derive(Default)]
pub struct Evaluation {
    /// Oldest first.
    pub deletions: Vec<Deletion>,
    pub waits: Vec<Wait>,
    /// The times at which the result may change although no object does.
    pub requeue_at: Vec<Timestamp>,
}

/// Selects the backups to delete. It reads the stored status, so that no backup is deleted
/// before its run's result has been written.
pub fn evaluate(
    policy: &RetentionPolicy,
    schedule: &BackupSchedule,
    history: &History,
    now: Timestamp,
) -> Evaluation {
    let mut evaluation = Evaluation::default();
    let mut by_backup = BTreeMap::<_, Vec<_>>::new();
    for request in history.requests.iter().map(Arc::as_ref) {
        by_backup.entry(request.backup()).or_default().push(request);
    }
    let requests_for = |backup: &Backup| {
        let requests = by_backup.get(backup.name().as_str());
        requests.map_or(&[][..], Vec::as_slice)
    };

    let mut by_claim = BTreeMap::<_, BackupSeries<'_>>::new();
    let mut prunable = Vec::new();
    for backup in &history.backups {
        let applies = is_subject_to_retention(backup, schedule, requests_for(backup));
        let Some(slot) = backup.slot().filter(|_| applies) else {
            continue;
        };
        let series = by_claim.entry(&backup.claim).or_default();
        let deadline = schedule.spec.run_timeout.after(backup.meta.created.time());
        let is_velero = backup.kind == BackupKind::VeleroBackup;
        match backup.progress {
            Progress::Good => match Flaw::of(backup, schedule, &history.related) {
                // Another tool's snapshot ran no hooks, and must not take the place of one of ours.
                None if backup.meta.annotations.contains(keys::ADOPTED_FROM) => {
                    series.flawed.push((slot, backup));
                }
                None => series.good.push((slot, backup)),
                // It may be of the old or of the new volume, so the rules never delete it.
                Some(Flaw::ClaimReplaced) => {}
                Some(Flaw::CutLate | Flaw::MembersNotReady | Flaw::NotConsistent) => {
                    series.flawed.push((slot, backup));
                }
            },
            Progress::Partial | Progress::Failed => series.failed.push((slot, backup)),
            // Velero never resumes an interrupted deletion, and drops its request after a day.
            Progress::Leaving if is_velero => prunable.push((backup, DeletionCause::HalfDeleted)),
            Progress::Cut if deadline <= now => series.failed.push((slot, backup)),
            Progress::Cut => evaluation.requeue_at.push(deadline),
            // Velero refuses to delete a running Backup. `Step::DeleteUncut` handles snapshots.
            Progress::Leaving | Progress::Running => {}
        }
    }
    for series in by_claim.into_values() {
        prunable.extend(series.prunable(policy, history, now, &mut evaluation.waits));
    }
    if let Some(span) = policy.deleted_claims {
        let claims = DeletedClaim::all(schedule, history);
        for (expiry, snapshot) in claims.iter().flat_map(|claim| claim.expiries(span)) {
            if now < expiry {
                evaluation.requeue_at.push(expiry);
            } else if is_subject_to_retention(snapshot, schedule, &[]) {
                prunable.push((snapshot, DeletionCause::ClaimDeleted));
            }
        }
    }

    let drilled = drilled_runs(policy, schedule, history);
    prunable.retain(|(backup, _)| !history.is_needed(backup) && !drilled.contains(&backup.slot()));
    prunable.sort_by_key(|&(backup, _)| (backup.slot(), backup.name()));
    prunable.dedup_by_key(|&mut (backup, _)| backup.name());
    exclude_synced(&mut prunable, &mut evaluation.waits);
    for (backup, cause) in prunable {
        if let Some(attempt) =
            next_attempt(policy, backup, requests_for(backup), now, &mut evaluation)
        {
            evaluation.deletions.push(Deletion {
                backup: backup.clone(),
                cause,
                attempt,
            });
        }
    }
    evaluation
}

/// The slots of the run that a drill is copying, and of the newest that one has passed.
fn drilled_runs(
    policy: &RetentionPolicy,
    schedule: &BackupSchedule,
    history: &History,
) -> Vec<Option<Timestamp>> {
    let verified = history.backups.iter().filter(|backup| {
        policy.keeps_verified && backup.progress == Progress::Good && verified_at(backup).is_some()
    });
    let newest = verified.filter_map(|backup| backup.slot()).max();
    let record = DrillRecord::of(schedule).unwrap_or_default();
    let running = record.running().map(|drill| drill.run);
    newest.into_iter().chain(running).map(Some).collect()
}

/// The number of the next request for a deletion, unless it is too early to ask again.
fn next_attempt(
    policy: &RetentionPolicy,
    backup: &Backup,
    requests: &[&DeleteBackupRequest],
    now: Timestamp,
    evaluation: &mut Evaluation,
) -> Option<u32> {
    let ours = requests
        .iter()
        .filter_map(|request| Some((request.attempt()?, request)));
    let Some((attempt, last)) = ours.max_by_key(|(attempt, _)| *attempt) else {
        return Some(0);
    };
    if !last.errors().is_empty() {
        let message = format!("Velero did not delete it: {}", last.errors().join("; "));
        let wait = reasons::DELETION_FAILED.wait(backup.object_ref(), message);
        evaluation.waits.push(wait.behind(last.object_ref()));
    }
    let factor = 1 << attempt.min(MAX_DOUBLINGS);
    let pause = TimeSpan(policy.retry.0.saturating_mul(factor));
    let again = pause.after(last.meta().created.time());
    if now < again {
        evaluation.requeue_at.push(again);
        return None;
    }
    Some(attempt.saturating_add(1))
}

/// If false, `backup` is neither deleted nor counted as kept.
fn is_subject_to_retention(
    backup: &Backup,
    schedule: &BackupSchedule,
    requests: &[&DeleteBackupRequest],
) -> bool {
    let mut runs = schedule.status.details.runs.iter();
    let in_open_run = runs.any(|run| Some(run.slot) == backup.slot());
    let being_deleted =
        backup.meta.is_terminating() || requests.iter().any(|request| !request.is_processed());
    is_created_by_run(backup) && !in_open_run && !being_deleted
}

/// Takes Backups that Velero synced from the bucket out of `prunable`, until someone sets
/// `holdkeeper.dev/hold` on them. The bucket's copy lacks any hold that the original had.
fn exclude_synced(prunable: &mut Vec<(&Arc<Backup>, DeletionCause)>, waits: &mut Vec<Wait>) {
    let is_unreviewed = |backup: &Backup| {
        let meta = &backup.meta;
        let has_hold = meta.labels.contains(keys::HOLD) || meta.annotations.contains(keys::HOLD);
        is_synced(backup) && !has_hold
    };
    let kept: Vec<_> = prunable
        .extract_if(.., |(backup, _)| is_unreviewed(backup))
        .collect();
    if let Some((oldest, _)) = kept.first() {
        let names: Vec<_> = kept
            .iter()
            .map(|(backup, _)| backup.name().as_str())
            .collect();
        let message = format!(
            "Velero synced {} Backups from the bucket, which keeps no hold, so they are not pruned: {}",
            names.len(),
            names.join(", ")
        );
        waits.push(reasons::SYNCED_FROM_BUCKET.wait(oldest.object_ref(), message));
    }
}

/// Whether a Velero Backup began before its object existed, and so was synced from a bucket.
pub fn is_synced(backup: &Backup) -> bool {
    let (BackupKind::VeleroBackup, Some(began)) = (backup.kind, backup.began) else {
        return false;
    };
    // Each write of the status raises the generation, so at 1 it was created with this status.
    let margin = match backup.meta.lifecycle.generation {
        1 => TimeSpan::default(),
        _ => CLOCK_SKEW,
    };
    margin.after(began) < backup.meta.created.time()
}

/// False for a pre-provisioned VolumeSnapshot, such as a restored copy, and for a member of a
/// group. Those can carry our labels, although no run created them from a claim.
pub fn is_created_by_run(backup: &Backup) -> bool {
    backup.kind != BackupKind::VolumeSnapshot || (backup.claim.is_some() && backup.group.is_none())
}
