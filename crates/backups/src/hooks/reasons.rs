//! Every reason for which a schedule's hooks wait.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Key, Reason, View, Wait};

pub const FORBIDDEN: Reason = Reason::warning(
    "HooksForbidden",
    "Bind the ClusterRole holdkeeper-hooks in this namespace. The next run clears this.",
);
pub const INVALID: Reason = Reason::warning(
    "InvalidHook",
    "Correct the pod's annotations. The next run clears this.",
);
pub const MISSING: Reason = Reason::warning(
    "HookMissing",
    "Annotate the pod, or set hooks.run to IfAnnotated. The next run clears this.",
);
pub const FAILED: Reason = Reason::warning(
    "HookFailed",
    "Run the command with `kubectl exec` to see its output. The next run clears this.",
);
pub const EXPIRED: Reason = Reason::warning(
    "HoldExpired",
    "Find out what was slow, or raise hooks.maxHold. The next run clears this.",
);
pub const AFTER_FAILED: Reason = Reason::warning(
    "ThawFailed",
    "Check that the pod takes writes, and correct its after command. The next run clears this.",
);
pub const NOT_THAWED: Reason = Reason::blocked(
    "ThawFailed",
    "Ends when the after command has run again. If the pod is frozen, run that yourself with `kubectl exec`.",
);
pub const UNGUARDED: Reason = Reason::warning(
    "HookUnguarded",
    "Run both hooks in one container that has sh and sleep, and keep hooks.maxHold under what liveness probes allow.",
);
pub const NOT_CONSISTENT: Reason = Reason::warning(
    "NotConsistent",
    "Delete the snapshot, or leave it to retention.",
);
pub const AWAITING: Reason = Reason::progress("AwaitingHook", "Ends when the other hold does.");
pub const HOLDING: Reason = Reason::note(
    "Holding",
    "Ends when the snapshots are cut, or after hooks.maxHold.",
);

/// The wait of `schedule` for a pod that `other` holds.
pub fn behind_hold(schedule: &Key, other: &Key) -> Wait {
    let message = format!(
        "the schedule {} holds one of its pods, or a replica of one",
        other.name
    );
    let wait = AWAITING.wait(BackupSchedule::KIND.object(schedule), message);
    wait.behind(BackupSchedule::KIND.object(other))
}
