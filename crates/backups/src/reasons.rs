//! Every reason for which a schedule waits.

use holdkeeper_api::Reason;

pub const INVALID_SCHEDULE: Reason = Reason::blocked(
    "InvalidSchedule",
    "Correct the expression or the zone; `holdkeeper cron` tries them out.",
);
pub const TOO_FREQUENT: Reason = Reason::blocked(
    "TooFrequent",
    "Run less often, or lower the flag backups.min-interval.",
);
pub const INVALID_SPEC: Reason = Reason::blocked("InvalidSpec", "Correct the field.");
pub const WRONG_NAMESPACE: Reason = Reason::blocked(
    "OutsideVeleroNamespace",
    "Move the schedule to Velero's namespace, or set the flag backups.velero-namespace.",
);
pub const TEMPLATE_TOO_LARGE: Reason = Reason::blocked(
    "TemplateTooLarge",
    "Shorten the template, or split it between several schedules.",
);
pub const CLASS_MISSING: Reason =
    Reason::blocked("SnapshotClassMissing", "Create the class, or name another.");
pub const NO_CLAIMS: Reason =
    Reason::blocked("NoClaims", "Correct the selector, or label the claims.");
pub const TOO_MANY_CLAIMS: Reason = Reason::blocked(
    "TooManyClaims",
    "Split the claims between several schedules.",
);
pub const TOO_MANY_SCHEDULES: Reason = Reason::blocked(
    "TooManySchedules",
    "Delete a schedule of this namespace, or raise the flag backups.max-schedules.",
);
pub const GROUP_NOT_BOUND: Reason = Reason::blocked(
    "GroupNotBound",
    "Bind the claim, or take it out of the selection.",
);
pub const GROUP_NOT_POSSIBLE: Reason = Reason::blocked(
    "GroupNotPossible",
    "Take the claim out of the selection, or name a class of its driver.",
);
pub const EXPRESSIONS_IGNORED: Reason = Reason::blocked(
    "ExpressionsIgnored",
    "Select the group's claims by matchLabels alone.",
);
pub const RETENTION_REFUSED: Reason = Reason::blocked(
    "RetentionRefused",
    "Correct the duration: m is minutes, and six months are 180d.",
);
pub const UNKNOWN_FIELD: Reason = Reason::blocked(
    "UnknownField",
    "Correct or remove the field; `kubectl explain backups.velero.io.spec` lists them.",
);
pub const BACKLOG: Reason = Reason::blocked(
    "Backlog",
    "Check that Velero runs, or delete the unfinished Backups.",
);

pub const CLAIM_NOT_BOUND: Reason = Reason::warning(
    "ClaimNotBound",
    "Bind the claim, or take it out of the selection.",
);
pub const NO_LONGER_SELECTED: Reason = Reason::warning(
    "ClaimNoLongerSelected",
    "Select the claim again. If it needs no backup, annotate it holdkeeper.dev/no-backup; if another schedule has it now, delete this one's snapshots of it.",
);
pub const CANNOT_SNAPSHOT: Reason = Reason::warning(
    "CannotSnapshot",
    "Take the claim out of the selection, or give it a class of its driver.",
);
pub const CLAIM_HELD: Reason = Reason::warning(
    "ClaimHeldBySnapshot",
    "Wait for the snapshot, or delete it.",
);
pub const CUT_LATE: Reason =
    Reason::warning("CutLate", "Delete the snapshot, or leave it to retention.");
pub const CLAIM_REPLACED: Reason = Reason::warning(
    "ClaimReplaced",
    "Check which volume's data it holds, and delete it if that is not needed.",
);
pub const MEMBERS_NOT_READY: Reason = Reason::warning(
    "MembersNotReady",
    "Read the status of its member VolumeSnapshots, or leave it to retention.",
);
pub const NO_COMPLETE_BACKUP: Reason = Reason::warning(
    "NoCompleteBackup",
    "Remove the cause of the errors. The first good backup clears this.",
);
pub const SYNCED_FROM_BUCKET: Reason = Reason::warning(
    "SyncedFromBucket",
    "Set holdkeeper.dev/hold on each: to false to have it pruned, or to anything else to keep it.",
);
pub const AMBIGUOUS_UNIT: Reason = Reason::warning(
    "AmbiguousUnit",
    "Write m for minutes, or days such as 30d for a month.",
);
pub const SEPARATE_SNAPSHOTS: Reason = Reason::warning(
    "SeparateSnapshots",
    "Use groupSnapshot or hooks, or select one claim of each pod.",
);
pub const BACKUP_ERROR: Reason = Reason::warning(
    "SnapshotError",
    "Remove the cause; the snapshot controller retries.",
);
pub const RUN_FAILED: Reason = Reason::warning(
    "RunFailed",
    "Remove the cause. The next successful run clears this.",
);
pub const INVALID_REQUEST: Reason = Reason::warning(
    "InvalidRequest",
    "Use a shorter token, or remove the annotation.",
);
pub const TTL_OVERRIDDEN: Reason = Reason::warning(
    "TTLOverridden",
    "Remove ttl from the template; retention.maxAge does its job.",
);
pub const EXPIRES_EARLY: Reason = Reason::warning(
    "ExpiresEarly",
    "Raise the Backup's status.expiration, or let it go.",
);
pub const DELETION_FAILED: Reason = Reason::warning(
    "DeletionFailed",
    "Remove the cause that Velero names; Holdkeeper asks again.",
);
pub const RETAIN_DISABLED: Reason = Reason::warning(
    "RetainDisabled",
    "Turn the flag backups.retain-contents on, or remove the field.",
);
pub const UNKNOWN_RECORD: Reason = Reason::warning(
    "UnknownRecord",
    "Run the release that wrote the annotation, or remove it.",
);
pub const HISTORY_SHARED: Reason =
    Reason::warning("HistoryShared", "Give each schedule its own historyID.");

pub const RUNNING: Reason = Reason::note(
    "Running",
    "Ends when every backup of the run has succeeded or failed.",
);
pub const EARLIER_RUN: Reason =
    Reason::note("EarlierRunUnfinished", "Ends when the earlier run does.");
pub const DELETED_CLAIM: Reason = Reason::note(
    "DeletedClaim",
    "Delete the snapshots, or have retention.deletedClaims do it.",
);
pub const UNOWNED: Reason = Reason::note(
    "UnownedBackups",
    "Delete them, or label them holdkeeper.dev/history-id with a schedule's historyID.",
);
pub const DELETION_STUCK: Reason = Reason::warning(
    "DeletionStuck",
    "Read the Events of its VolumeSnapshotContent, and the log of the driver's snapshotter.",
);
