//! The snapshots of claims that have been deleted or re-created.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupSchedule, Progress, keys};
use holdkeeper_api::{Text, TimeSpan};
use jiff::Timestamp;

use crate::flaw::{is_good, is_recreated};
use crate::observe::History;

pub struct DeletedClaim<'a> {
    pub name: &'a Text,
    pub snapshots: Vec<&'a Arc<Backup>>,
    /// The claim was re-created and has no good backup yet. These snapshots then do not expire,
    /// since they may be the only backup of data that was restored into it.
    pub awaits_new_backup: bool,
}

impl<'a> DeletedClaim<'a> {
    pub fn all(schedule: &BackupSchedule, history: &'a History) -> Vec<Self> {
        let related = &history.related;
        let (mut gone, mut backed_up) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for backup in &history.backups {
            let Some(name) = &backup.claim else {
                continue;
            };
            if backup.progress == Progress::Leaving || backup.group.is_some() {
                continue;
            }
            if claim_is_gone(backup, history) {
                gone.entry(name).or_default().push(backup);
            } else if is_good(backup, schedule, related) {
                backed_up.insert(name);
            }
        }
        let describe = |(name, snapshots)| Self {
            name,
            snapshots,
            awaits_new_backup: related.claims.contains_key::<Text>(name)
                && !backed_up.contains(&name),
        };
        gone.into_iter().map(describe).collect()
    }

    /// When each snapshot expires, if they are kept for `span`.
    pub fn expiries(&self, span: TimeSpan) -> Vec<(Timestamp, &'a Arc<Backup>)> {
        let expiring = self.snapshots.iter().filter(|_| !self.awaits_new_backup);
        expiring
            .filter_map(|&snapshot| Some((span.after(gone_since(snapshot)?), snapshot)))
            .collect()
    }
}

pub fn claim_is_gone(snapshot: &Backup, history: &History) -> bool {
    let claim = history.related.claim_of(snapshot);
    snapshot.claim.is_some() && claim.is_none_or(|claim| is_recreated(claim, snapshot))
}

/// When the snapshot's claim was found to be gone. Expiry counts from here and not from the slot,
/// since the schedule may have been failing long before the claim was deleted.
pub fn gone_since(snapshot: &Backup) -> Option<Timestamp> {
    let annotations = &snapshot.meta.annotations;
    annotations.get(keys::CLAIM_GONE_SINCE)?.parse().ok()
}
