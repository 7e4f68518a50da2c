//! Applies the retention rules to the backups of one claim, or of one schedule.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, Progress, keys};
use holdkeeper_api::{TimeSpan, Wait};
use holdkeeper_calendar::Verdict;
use jiff::Timestamp;

use super::policy::{DeletionCause, RetentionPolicy};
use crate::observe::History;
use crate::reasons;

/// A Backup that expires sooner than this after its slot was created without `ENDLESS_TTL`.
const FIFTY_YEARS: TimeSpan = TimeSpan::from_secs(50 * 365 * 24 * 3600);

type SlotAndBackup<'a> = (Timestamp, &'a Arc<Backup>);
type Prunable<'a> = Vec<(&'a Arc<Backup>, DeletionCause)>;

/// The finished backups of one claim, or of a schedule that has one backup for each run.
#[derive(Default)]
pub struct BackupSeries<'a> {
    pub good: Vec<SlotAndBackup<'a>>,
    /// Ready, but with a [`Flaw`](crate::flaw::Flaw), or adopted from another tool.
    pub flawed: Vec<SlotAndBackup<'a>>,
    pub failed: Vec<SlotAndBackup<'a>>,
}

impl<'a> BackupSeries<'a> {
    /// The backups that the rules do not keep.
    pub fn prunable(
        self,
        policy: &RetentionPolicy,
        history: &History,
        now: Timestamp,
        waits: &mut Vec<Wait>,
    ) -> Prunable<'a> {
        let Self {
            good,
            flawed,
            mut failed,
        } = self;
        let (kept, mut prunable) = apply_rules(policy, good.clone(), now);
        waits.extend(kept.iter().rev().find_map(expires_early));

        // A flawed backup causes no good one to be deleted, and is kept as long as a good one.
        if !flawed.is_empty() {
            let names: BTreeSet<_> = flawed.iter().map(|(_, backup)| backup.name()).collect();
            let (_, mut surplus) = apply_rules(policy, [&good[..], &flawed].concat(), now);
            surplus.retain(|(backup, _)| names.contains(backup.name()));
            prunable.extend(surplus);
        }

        newest_first(&mut failed);
        // With no good backup, the rules apply to those that hold some data.
        let partial: Vec<_> = failed
            .extract_if(.., |(_, backup)| {
                good.is_empty() && matches!(backup.progress, Progress::Cut | Progress::Partial)
            })
            .collect();
        let errors =
            |(_, backup): &&SlotAndBackup<'_>| history.error_counts.get(backup.name()).copied();
        if let Some(&(_, best)) = partial.iter().min_by_key(errors) {
            let message = format!(
                "no backup is complete, so the rules apply to the partial ones; {} is the newest with the fewest errors, and stays",
                best.name()
            );
            waits.push(reasons::NO_COMPLETE_BACKUP.wait(best.object_ref(), message));
            let (_, mut surplus) = apply_rules(policy, partial, now);
            surplus.retain(|(backup, _)| backup.name() != best.name());
            prunable.extend(surplus);
        }

        let oldest_kept = kept.last().map(|&(slot, _)| slot);
        for (rank, (slot, backup)) in failed.into_iter().enumerate() {
            if rank >= policy.failures_kept || Some(slot) < oldest_kept {
                prunable.push((backup, DeletionCause::Failed));
            }
        }
        prunable
    }
}

/// Returns the backups to keep, newest first, and those to delete.
fn apply_rules<'a>(
    policy: &RetentionPolicy,
    mut backups: Vec<SlotAndBackup<'a>>,
    now: Timestamp,
) -> (Vec<SlotAndBackup<'a>>, Prunable<'a>) {
    newest_first(&mut backups);
    let slots: Vec<_> = backups.iter().map(|&(slot, _)| slot).collect();
    let verdicts = policy.rules.judge(&slots, &policy.zone, now);

    let (mut kept, mut prunable) = (Vec::new(), Vec::new());
    let mut volumes = BTreeSet::new();
    for ((slot, backup), verdict) in backups.into_iter().zip(verdicts) {
        // A re-created claim holds other data, so the newest backup of each claim UID stays.
        let newest_of_its_volume = volumes.insert(backup.meta.annotations.get(keys::CLAIM_UID));
        match verdict {
            Verdict::Surplus if !newest_of_its_volume => {
                prunable.push((backup, DeletionCause::Surplus));
            }
            Verdict::Expired if !newest_of_its_volume => {
                prunable.push((backup, DeletionCause::Expired));
            }
            _ => kept.push((slot, backup)),
        }
    }
    (kept, prunable)
}

fn newest_first(backups: &mut [SlotAndBackup<'_>]) {
    backups.sort_by_key(|&(slot, backup)| Reverse((slot, backup.meta.created, backup.name())));
}

fn expires_early(&(slot, backup): &SlotAndBackup<'_>) -> Option<Wait> {
    let expires = backup
        .expires
        .filter(|expires| *expires < FIFTY_YEARS.after(slot))?;
    let message = format!("was created without retention, so Velero will delete it at {expires}");
    let wait = reasons::EXPIRES_EARLY.wait(backup.object_ref(), message);
    Some(wait.until(expires))
}
