//! The controller's keys in the ConfigMap.

use std::num::NonZeroUsize;

use holdkeeper_api::interlock::{DRAIN_FOR_BACKUP, DRAIN_FOR_RESTORE, DRAIN_FOR_VOLUME};
use holdkeeper_api::{AnyFlag, Flag};

pub(crate) const DECKHOUSE: Flag<bool> = Flag::new(
    "updates.deckhouse",
    "false",
    "Serves Deckhouse's NodeGroups and annotations.",
);

pub(crate) const WAIT_FOR_FENCE: Flag<bool> = Flag::new(
    "updates.wait-for-fence",
    "true",
    "Counts a node with an unreleased NodeFence as unavailable, and keeps it cordoned.",
);

pub(crate) const MAX_NODES: Flag<NonZeroUsize> = Flag::new(
    "updates.max-nodes",
    "5000",
    "A group with more nodes starts no update.",
);

/// The controller's flags, besides `enabled` and `dry-run`.
pub const FLAGS: &[&dyn AnyFlag] = &[
    &DECKHOUSE,
    &MAX_NODES,
    &DRAIN_FOR_BACKUP.flag,
    &DRAIN_FOR_VOLUME.flag,
    &DRAIN_FOR_RESTORE.flag,
    &WAIT_FOR_FENCE,
];
