//! The labels and annotations on schedules and their backups.

use crate::{Key, Meta, Text, digest};

/// Label on a backup: its schedule's name, as a [`label_value`].
pub const SCHEDULE: &str = "holdkeeper.dev/schedule";
/// Label on a backup: the UID of the BackupSchedule that created it.
pub const SCHEDULE_UID: &str = "holdkeeper.dev/schedule-uid";
/// Label on a backup: its schedule's `historyID`.
pub const HISTORY_ID: &str = "holdkeeper.dev/history-id";
/// Label on a snapshot: its claim's name, as a [`label_value`].
pub const CLAIM: &str = "holdkeeper.dev/claim";
/// Annotation on a snapshot: its claim's UID.
pub const CLAIM_UID: &str = "holdkeeper.dev/claim-uid";
/// Annotation on a backup: its slot, in UTC and RFC 3339.
pub const SLOT: &str = "holdkeeper.dev/slot";
/// Annotation on a backup: the token of the request that it answers.
pub const REQUEST: &str = "holdkeeper.dev/request";
/// Annotation or label on a backup: with any value but `false`, it is never pruned.
pub const HOLD: &str = "holdkeeper.dev/hold";
/// Annotation on a snapshot: when its run counts as failed, in RFC 3339. A snapshot that is taken
/// after that counts as late.
pub const DEADLINE: &str = "holdkeeper.dev/deadline";
/// Annotation on a snapshot: why it does not count as a good backup, even when it is ready.
pub const FLAW: &str = "holdkeeper.dev/flaw";
/// Annotation on a snapshot: since when its claim is known to be gone, in RFC 3339.
pub const CLAIM_GONE_SINCE: &str = "holdkeeper.dev/claim-gone-since";
/// Annotation on a snapshot: a versioned record of its claim's class, modes, size and labels.
pub const CLAIM_SPEC: &str = "holdkeeper.dev/claim-spec";
/// Annotation on a snapshot or a group: how many claims its run covers.
pub const RUN_SIZE: &str = "holdkeeper.dev/run-size";
/// Annotation on a snapshot or a group: when a drill of its run last passed, in RFC 3339.
pub const VERIFIED: &str = "holdkeeper.dev/verified";
/// Annotation on a copy of a snapshot: its claim's whole name, which [`CLAIM`] may shorten.
pub const CLAIM_NAME: &str = "holdkeeper.dev/claim-name";
/// Annotation on a copy of a snapshot: the UID of the BackupSchedule that created the original.
/// Unlike [`SCHEDULE_UID`], it gives no schedule the right to prune the copy.
pub const ORIGIN: &str = "holdkeeper.dev/origin";
/// Annotation on a PersistentVolume that a VolumeRestore has set to `Retain`: the restore's
/// `NAMESPACE/NAME`.
pub const RETAINED_FOR: &str = "backups.holdkeeper.dev/retained-for";
/// Label on a scratch claim, and on such a PersistentVolume: the restore's name, as a [`label_value`].
pub const RESTORE: &str = "holdkeeper.dev/restore";
/// Annotation on a snapshot or a group: the namespaces that have copies of it, joined by commas.
pub const SHARED_WITH: &str = "holdkeeper.dev/shared-with";
/// Label on the VolumeSnapshotContent of a copy: the copy's namespace.
pub const COPIED_TO: &str = "holdkeeper.dev/copied-to";
/// Label on a VolumeSnapshotContent: the namespace that it is to outlive.
pub const OUTLIVES: &str = "holdkeeper.dev/outlives";
/// Annotation on such a content: a versioned record of its former policy and its snapshot's keys.
pub const RETAINED: &str = "holdkeeper.dev/retained";
/// Annotation on a BackupSchedule: a versioned record of its drills. Label on a drill's claims and
/// Job: the schedule's UID.
pub const DRILL: &str = "holdkeeper.dev/drill";
/// Annotation on a snapshot or a group whose schedule runs hooks: `Pending`, `Application`, `Crash`
/// or `Failed`.
pub const CONSISTENCY: &str = "holdkeeper.dev/consistency";
/// Annotation on a snapshot or a group: what a session printed after its release.
pub const HOOK_OUTPUT: &str = "holdkeeper.dev/hook-output";
/// Annotation on a BackupSchedule: a versioned record of the pods that its hooks hold.
pub const HOLDS: &str = "holdkeeper.dev/held-pods";
/// Annotation on a CronJob: the schedules whose drills may run it, joined by commas.
pub const VERIFIES: &str = "holdkeeper.dev/verifies";
/// Annotation on a BackupSchedule: a new token asks for a run.
pub const RUN_REQUESTED: &str = "holdkeeper.dev/run-requested";
/// Label on a BackupSchedule: the name of the BackupPolicy that keeps it, as a [`label_value`].
pub const POLICY: &str = "holdkeeper.dev/policy";
/// Annotation or label on a claim: why it needs no backup. Any value but `false` counts.
pub const NO_BACKUP: &str = "holdkeeper.dev/no-backup";
/// Annotation on a snapshot that another program took: `snapscheduler/NAME` or `gemini/NAME`.
pub const ADOPTED_FROM: &str = "holdkeeper.dev/adopted-from";
/// Annotation on a Velero Backup: the UID of the Velero Schedule that we created it for.
pub const VELERO_SCHEDULE_UID: &str = "holdkeeper.dev/velero-schedule-uid";
/// Annotation on such a Backup: how many slots its Schedule has missed so far.
pub const MISSED_SLOTS: &str = "holdkeeper.dev/missed-slots";
/// Annotation on a DeleteBackupRequest of ours: how many came before it.
pub const ATTEMPT: &str = "holdkeeper.dev/attempt";
/// Velero's label for a Backup's schedule.
pub const VELERO_SCHEDULE: &str = "velero.io/schedule-name";

/// The end of a token in [`RUN_REQUESTED`] whose run's backups are held from their creation.
pub const HOLD_SUFFIX: &str = "+hold";

/// An object's name as a label's value, shortened exactly as Velero does it.
pub fn label_value(name: &str) -> Text {
    match name.get(..57) {
        Some(start) if name.len() > 63 => format!("{start}{}", digest(name, 6)).into(),
        _ => name.into(),
    }
}

/// The VolumeRestore that has set a PersistentVolume to `Retain`, and has yet to put its policy back.
pub fn retaining_restore(volume: &Meta) -> Option<Key> {
    let (namespace, name) = volume.annotations.get(RETAINED_FOR)?.split_once('/')?;
    Some(Key::new(namespace, name))
}
