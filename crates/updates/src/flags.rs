//! The controller's keys in the ConfigMap.

use std::num::NonZeroUsize;
use std::time::Duration;

use holdkeeper_api::interlock::{DRAIN_FOR_BACKUP, DRAIN_FOR_RESTORE, DRAIN_FOR_VOLUME};
use holdkeeper_api::{AnyFlag, Flag, FlagValue, TimeSpan};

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

pub(crate) const GATE_INTERVAL: Flag<TimeSpan> = Flag::parsed_by(
    "updates.gate-interval",
    "15s",
    "How often a group's gates are measured, while one of its nodes waits or soaks.",
    parse_period,
);

pub(crate) const GATE_MAX_AGE: Flag<TimeSpan> = Flag::parsed_by(
    "updates.gate-max-age",
    "5m",
    "How old the time in a gate's `timeField` may be.",
    parse_period,
);

fn parse_period(text: &str) -> Result<TimeSpan, String> {
    let period = TimeSpan::parse(text)?;
    let fits = (Duration::from_millis(100)..=Duration::from_hours(24)).contains(&period.0);
    fits.then_some(period)
        .ok_or_else(|| format!("{text:?} is not between 100ms and 24h"))
}

/// The controller's flags, besides `enabled` and `dry-run`.
pub const FLAGS: &[&dyn AnyFlag] = &[
    &DECKHOUSE,
    &MAX_NODES,
    &GATE_INTERVAL,
    &GATE_MAX_AGE,
    &DRAIN_FOR_BACKUP.flag,
    &DRAIN_FOR_VOLUME.flag,
    &DRAIN_FOR_RESTORE.flag,
    &WAIT_FOR_FENCE,
];
