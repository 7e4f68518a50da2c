//! Every reason for which a restore waits.

use holdkeeper_api::Reason;

pub const RESTORE_DISABLED: Reason = Reason::blocked(
    "RestoreDisabled",
    "Turn the flag on in the chart's values, which also grants its rights.",
);
pub const NO_COMPLETE_RUN: Reason = Reason::blocked(
    "NoCompleteRun",
    "Pick a run that `holdkeeper backup list` shows as complete, in another VolumeRestore.",
);
pub const SNAPSHOT_MISSING: Reason = Reason::blocked(
    "SnapshotMissing",
    "Restore another run, or leave a template out with templateNames. Or set whenScaled to Retain, and scale the StatefulSet to the replicas that were backed up.",
);
pub const TOO_MANY_CLAIMS: Reason = Reason::blocked(
    "TooManyClaims",
    "Restore one claim template at a time, with templateNames.",
);
pub const CLAIM_EXISTS: Reason = Reason::blocked(
    "ClaimExists",
    "Restore as a clone, or with existingClaims: Replace. During a swap: scale the StatefulSet to zero, and delete the claim if its data is not needed.",
);
pub const RESTORE_CONFLICT: Reason = Reason::blocked(
    "RestoreConflict",
    "Delete the restore that is not wanted. Otherwise this one follows the other.",
);
pub const AMBIGUOUS_CLAIMS: Reason = Reason::blocked(
    "RestoreConflict",
    "Restore as a clone, or delete the other StatefulSet.",
);
pub const FROM_A_BACKUP: Reason = Reason::blocked(
    "RestoredFromBackup",
    "Delete it. Create another VolumeRestore if the claims should be restored again.",
);
pub const CLASS_MISSING: Reason = Reason::blocked(
    "StorageClassMissing",
    "Create a StorageClass of that name, for the snapshots' driver.",
);
pub const QUOTA_EXCEEDED: Reason = Reason::blocked(
    "QuotaExceeded",
    "Raise the quota. During a restore in place the old and the new volumes both count.",
);
pub const NO_NODE_FOR_VOLUME: Reason = Reason::blocked(
    "NoNodeForVolume",
    "Bring back a Ready node in the volume's zone, or restore as a clone.",
);
pub const STAGING_FAILED: Reason = Reason::blocked(
    "StagingFailed",
    "Remove the cause. If the phase is Failed, delete this VolumeRestore and create another.",
);
pub const TOO_MANY_KEPT: Reason = Reason::blocked(
    "TooManyKept",
    "Set keepPrevious to 0s on an earlier restore of this StatefulSet, or wait for its volumes to expire.",
);
pub const STATEFUL_SET_OWNED: Reason = Reason::blocked(
    "StatefulSetOwned",
    "Pause its operator and scale it to zero. Resume the operator once the phase is Restored or Undone.",
);
pub const SCALED_UP: Reason = Reason::blocked(
    "ScaledUp",
    "Pause whatever scales it, and scale it to zero. Or delete the VolumeRestore, which rolls back.",
);
pub const CLAIM_IN_USE: Reason = Reason::blocked(
    "ClaimInUse",
    "Delete the pod, and pause whatever would create it again.",
);
pub const VOLUME_TERMINATING: Reason = Reason::blocked(
    "VolumeTerminating",
    "Restore as a clone. To restore in place, set the volume's reclaim policy to Retain, and delete its claim.",
);
pub const JOURNAL_LOST: Reason = Reason::blocked(
    "JournalLost",
    "Finish by hand, as the restore guide describes, and then delete the VolumeRestore.",
);
pub const VOLUME_LOST: Reason = Reason::blocked(
    "VolumeLost",
    "Finish by hand, as the restore guide describes. Every other volume is retained.",
);
pub const UNDO_EXPIRED: Reason = Reason::blocked(
    "UndoExpired",
    "Set spec.undo back, and restore another run if the data is wrong.",
);
pub const RECORD_UNKNOWN: Reason = Reason::blocked(
    "RecordUnknown",
    "Run the release that wrote the Secret. If it came from a backup, delete it.",
);

pub const SUSPENDED: Reason = Reason::progress("Suspended", "Set spec.suspend to false.");
pub const PROVISIONING: Reason = Reason::progress(
    "Provisioning",
    "Ends when the driver has made the volume. The claim's Events show its errors.",
);
pub const RESTORING: Reason =
    Reason::progress("Restoring", "Ends when Kubernetes has acted on that.");
pub const AWAITING_RECREATION: Reason = Reason::progress(
    "AwaitingVolume",
    "Ends when the StatefulSet has been re-created.",
);
pub const CLAIM_TERMINATING: Reason = Reason::progress(
    "ClaimTerminating",
    "Ends when each finalizer's controller has removed it. If one never will, remove it yourself.",
);
pub const AWAITING_SNAPSHOT: Reason = Reason::progress(
    "AwaitingSnapshot",
    "Ends when the claim's snapshots are ready. Delete one that has failed.",
);
pub const PODS_NOT_READY: Reason = Reason::progress(
    "PodsNotReady",
    "Read the pod's log. If the data is at fault, undo the restore or restore another run.",
);

pub const SUCCESSOR_MISSING: Reason = Reason::warning(
    "SuccessorMissing",
    "Undo the restore to bring the volume back, or delete the PersistentVolume.",
);
pub const KEEP_PREVIOUS_CAPPED: Reason = Reason::warning(
    "KeepPreviousCapped",
    "Lower keepPrevious, or raise the flag backups.max-keep-previous.",
);

pub const AWAITING_MOUNT: Reason = Reason::note(
    "AwaitingMount",
    "Deploy the StatefulSet. Until then the snapshot is not pruned.",
);
