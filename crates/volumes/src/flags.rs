//! The `volumes.*` keys of the ConfigMap.

use std::num::NonZeroUsize;

use holdkeeper_api::interlock::EXPANSION_FOR_SNAPSHOT;
use holdkeeper_api::{AnyFlag, Flag, TimeSpan};

pub const RESIZE: Flag<bool> = Flag::new(
    "volumes.resize",
    "true",
    "Grows claims. Off: only metadata and attributes classes are synced.",
);
pub const STALL_AFTER: Flag<TimeSpan> = Flag::new(
    "volumes.stall-after",
    "10m",
    "How long a change to a claim may take before it is reported as stalled.",
);
pub const MAX_CLAIMS: Flag<NonZeroUsize> = Flag::new(
    "volumes.max-claims",
    "5000",
    "A policy that picks more claims starts nothing.",
);

pub const CLAIM_DELETION: Flag<bool> = Flag::new(
    "volumes.claim-deletion",
    "false",
    "Allows claimDeletionPolicy: Delete.",
);
pub const DELETION_GRACE: Flag<TimeSpan> = Flag::new(
    "volumes.deletion-grace",
    "1m",
    "How long after a policy's deletion a claim may still be in use before it is kept.",
);
pub const RESTART_GRACE: Flag<TimeSpan> = Flag::new(
    "volumes.restart-grace",
    "5m",
    "How long a file system gets to grow before restartPods: IfNeeded evicts its pod.",
);
pub const RECREATE_SETTLE: Flag<TimeSpan> = Flag::new(
    "volumes.recreate-settle",
    "10s",
    "How old a StatefulSet and its pods must be before it is re-created.",
);

/// The controller's flags, besides `enabled` and `dry-run`.
pub const FLAGS: &[&dyn AnyFlag] = &[
    &RESIZE,
    &CLAIM_DELETION,
    &MAX_CLAIMS,
    &STALL_AFTER,
    &RESTART_GRACE,
    &RECREATE_SETTLE,
    &DELETION_GRACE,
    &EXPANSION_FOR_SNAPSHOT.flag,
];
