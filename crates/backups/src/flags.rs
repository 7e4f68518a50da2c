//! The controller's keys in the ConfigMap.

use std::num::NonZeroUsize;

use holdkeeper_api::interlock::RUN_FOR_EXPANSION;
use holdkeeper_api::{AnyFlag, Flag, FlagValue, Text, TimeSpan};

pub const MIN_INTERVAL: Flag<TimeSpan> = Flag::parsed_by(
    "backups.min-interval",
    "1m",
    "A schedule that fires more often is refused. At least 1s.",
    at_least_a_second,
);
pub const MAX_SCHEDULES: Flag<NonZeroUsize> = Flag::new(
    "backups.max-schedules",
    "1000",
    "The most BackupSchedules that run in one namespace. The newest are refused, so that new ones \
     stop no existing backup.",
);
pub const VELERO_NAMESPACE: Flag<Text> = Flag::parsed_by(
    "backups.velero-namespace",
    "velero",
    "The only namespace whose schedules may create Velero Backups.",
    namespace,
);
pub const SERVE_VELERO_SCHEDULES: Flag<bool> = Flag::new(
    "backups.serve-velero-schedules",
    "false",
    "Serves velero.io Schedules in place of Velero's own controller.",
);
pub const DELETE_RETRY: Flag<TimeSpan> = Flag::parsed_by(
    "backups.delete-retry",
    "1m",
    "The pause before a deletion that Velero failed is asked for again. It doubles, up to 256 times.",
    at_least_a_second,
);
pub const WAIT_FOR_VELERO: Flag<TimeSpan> = Flag::parsed_by(
    "backups.wait-for-velero",
    "4h",
    "How long a run of a velero.io Schedule waits for an unfinished Backup of that Schedule.",
    at_least_a_second,
);
pub const COVERAGE_MAX_AGE: Flag<TimeSpan> = Flag::parsed_by(
    "backups.coverage-max-age",
    "25h",
    "How long a backup protects its claim, unless two intervals of its schedule are longer.",
    at_least_a_second,
);
pub const POLICIES: Flag<bool> = Flag::new(
    "backups.policies",
    "false",
    "Serves BackupPolicies, which create and delete BackupSchedules.",
);
pub const RESTORE: Flag<bool> = Flag::new(
    "backups.restore",
    "false",
    "Allows restores and drills, which create and delete claims.",
);
pub const RESTORE_IN_PLACE: Flag<bool> = Flag::new(
    "backups.restore-in-place",
    "false",
    "Allows a restore to stop a StatefulSet and replace its volumes. Needs backups.restore.",
);
pub const RESTORE_TIMEOUT: Flag<TimeSpan> = Flag::parsed_by(
    "backups.restore-timeout",
    "1h",
    "How long a restore may take to stage its volumes.",
    at_least_a_second,
);
pub const MAX_KEEP_PREVIOUS: Flag<TimeSpan> = Flag::parsed_by(
    "backups.max-keep-previous",
    "30d",
    "The longest that a restore keeps the volumes that it replaced, whatever its keepPrevious.",
    at_least_a_second,
);
pub const RETAIN_CONTENTS: Flag<bool> = Flag::new(
    "backups.retain-contents",
    "false",
    "Allows snapshots.outliveNamespace, which patches VolumeSnapshotContents.",
);
pub const MAX_HOLD: Flag<TimeSpan> = Flag::parsed_by(
    "backups.max-hold",
    "10m",
    "The longest that hooks hold a pod, whatever a schedule's hooks.maxHold.",
    at_least_a_second,
);
pub const MAX_HOOKS: Flag<NonZeroUsize> = Flag::new(
    "backups.max-hooks",
    "50",
    "The most pods that hooks hold at once. A namespace gets a second hold only within half of that.",
);

/// The controller's flags, besides `backups.enabled` and `backups.dry-run`.
pub const FLAGS: &[&dyn AnyFlag] = &[
    &MIN_INTERVAL,
    &MAX_SCHEDULES,
    &VELERO_NAMESPACE,
    &SERVE_VELERO_SCHEDULES,
    &DELETE_RETRY,
    &WAIT_FOR_VELERO,
    &COVERAGE_MAX_AGE,
    &POLICIES,
    &RESTORE,
    &RESTORE_IN_PLACE,
    &RESTORE_TIMEOUT,
    &MAX_KEEP_PREVIOUS,
    &RETAIN_CONTENTS,
    &MAX_HOLD,
    &MAX_HOOKS,
    &RUN_FOR_EXPANSION.flag,
];

/// Parses a duration of at least 1s. People write 0 for "no limit", but it would mean "at once".
pub fn at_least_a_second(text: &str) -> Result<TimeSpan, String> {
    match TimeSpan::parse(text)? {
        span if span < TimeSpan::from_secs(1) => Err(format!("{text:?} is less than 1s")),
        span => Ok(span),
    }
}

pub fn namespace(text: &str) -> Result<Text, String> {
    let valid = (1..=63).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && text.trim_matches('-') == text;
    if valid {
        Ok(text.to_ascii_lowercase().into())
    } else {
        Err(format!("{text:?} is not the name of a namespace"))
    }
}
