//! Why a snapshot with `readyToUse` may still not count as a good backup.

use std::fmt;

use holdkeeper_api::Reason;
use holdkeeper_api::backups::{Backup, BackupKind, BackupSchedule, Progress, keys};
use holdkeeper_api::k8s::Claim;
use jiff::Timestamp;

use crate::consistency::Consistency;
use crate::observe::RelatedObjects;
use crate::{hooks, reasons};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// It was cut after its run's deadline, so its data is later than its slot.
    CutLate,
    /// Its claim was re-created before the cut. The snapshot controller finds the claim by name at
    /// the time of the cut, so the snapshot may be of the new volume.
    ClaimReplaced,
    /// A group that reports ready has missing or unready members.
    MembersNotReady,
    /// Its hooks failed, or their result is not known.
    NotConsistent,
}

impl Flaw {
    /// The flaw that is recorded on `backup`, or that the cluster shows now.
    pub fn of(
        backup: &Backup,
        schedule: &BackupSchedule,
        related: &RelatedObjects,
    ) -> Option<Self> {
        if backup.kind == BackupKind::VeleroBackup {
            return None;
        }
        // Both times are in whole seconds. A tie is decided, and recorded, by the run in progress.
        let replaced = related.claim_of(backup).is_some_and(|claim| {
            is_recreated(claim, backup) && Some(claim.meta.created.time()) < backup.began
        });
        let timeout = schedule.spec.run_timeout.after(backup.meta.created.time());
        let deadline = match recorded_deadline(backup) {
            // Groups get no flaw annotation, so a shortened `runTimeout` is applied here.
            Some(deadline) if backup.kind == BackupKind::VolumeGroupSnapshot => {
                deadline.min(timeout)
            }
            // Snapshots from the first release have no deadline annotation.
            deadline => deadline.unwrap_or(timeout),
        };
        let members = related.members_of(backup);
        let members_ready = backup.kind != BackupKind::VolumeGroupSnapshot
            || (!members.is_empty() && members.iter().all(|one| one.progress == Progress::Good));
        replaced
            .then_some(Self::ClaimReplaced)
            .or_else(|| Self::recorded_on(backup))
            .or((Some(deadline) < backup.began).then_some(Self::CutLate))
            .or((!members_ready).then_some(Self::MembersNotReady))
            .or_else(|| Self::of_hooks(backup))
    }

    /// The flaw that `backup` shows by itself, without its schedule or its claim.
    pub fn evident_on(backup: &Backup) -> Option<Self> {
        let is_late = recorded_deadline(backup).is_some_and(|due| Some(due) < backup.began);
        let late = is_late.then_some(Self::CutLate);
        Self::recorded_on(backup)
            .or(late)
            .or(Self::of_hooks(backup))
    }

    fn of_hooks(backup: &Backup) -> Option<Self> {
        match Consistency::of(backup)? {
            Consistency::Pending | Consistency::Failed => Some(Self::NotConsistent),
            Consistency::Application | Consistency::Crash => None,
        }
    }

    /// The flaw in the backup's annotation. An unknown value is read as `ClaimReplaced`, which the
    /// retention rules never delete.
    pub fn recorded_on(backup: &Backup) -> Option<Self> {
        let is_late = backup.meta.annotations.get(keys::FLAW)? == reasons::CUT_LATE.name;
        Some(if is_late {
            Self::CutLate
        } else {
            Self::ClaimReplaced
        })
    }

    pub fn reason(self) -> Reason {
        match self {
            Self::CutLate => reasons::CUT_LATE,
            Self::ClaimReplaced => reasons::CLAIM_REPLACED,
            Self::MembersNotReady => reasons::MEMBERS_NOT_READY,
            Self::NotConsistent => hooks::reasons::NOT_CONSISTENT,
        }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CutLate => "was cut only after its run's timeout",
            Self::ClaimReplaced => {
                "may hold another volume, since its claim was re-created before the cut"
            }
            Self::MembersNotReady => "has members that are missing or not ready",
            Self::NotConsistent => "is not known to have been cut while its pod was held",
        })
    }
}

/// Whether `backup` is ready and has no flaw.
pub fn is_good(backup: &Backup, schedule: &BackupSchedule, related: &RelatedObjects) -> bool {
    backup.progress == Progress::Good && Flaw::of(backup, schedule, related).is_none()
}

/// Its run's deadline when `backup` was created.
pub fn recorded_deadline(backup: &Backup) -> Option<Timestamp> {
    backup.meta.annotations.get(keys::DEADLINE)?.parse().ok()
}

/// Whether `claim` has another UID than the claim that `snapshot` was created for.
pub fn is_recreated(claim: &Claim, snapshot: &Backup) -> bool {
    let recorded = snapshot.meta.annotations.get(keys::CLAIM_UID);
    recorded.is_some_and(|uid| claim.meta.uid != uid.into())
}
