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
pub const BACKLOG: Reason = Reason::blocked(
    "Backlog",
    "Check that Velero runs, or delete the unfinished Backups.",
);

pub const CLAIM_NOT_BOUND: Reason = Reason::warning(
    "ClaimNotBound",
    "Bind the claim, or take it out of the selection.",
);
pub const SEPARATE_SNAPSHOTS: Reason = Reason::warning(
    "SeparateSnapshots",
    "Use groupSnapshot, or select one claim of each pod.",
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
pub const HISTORY_SHARED: Reason =
    Reason::warning("HistoryShared", "Give each schedule its own historyID.");

pub const RUNNING: Reason = Reason::note(
    "Running",
    "Ends when every backup of the run has succeeded or failed.",
);
pub const EARLIER_RUN: Reason =
    Reason::note("EarlierRunUnfinished", "Ends when the earlier run does.");
pub const UNOWNED: Reason = Reason::note(
    "UnownedBackups",
    "Delete them, or label them holdkeeper.dev/history-id with a schedule's historyID.",
);
