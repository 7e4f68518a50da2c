//! The `volumes.*` keys of the ConfigMap.

use std::fmt;
use std::num::NonZeroUsize;

use holdkeeper_api::interlock::EXPANSION_FOR_SNAPSHOT;
use holdkeeper_api::{AnyFlag, Flag, FlagValue, Quantity, TimeSpan};

pub const RESIZE: Flag<bool> = Flag::new(
    "volumes.resize",
    "true",
    "Grows claims. Off: only metadata and attributes classes are synced.",
);
pub const MAX_GROWTH: Flag<Option<Factor>> = Flag::new(
    "volumes.max-growth",
    "unset",
    "A factor such as 4. A claim or template that would grow by more waits for a person.",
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
    &MAX_GROWTH,
    &CLAIM_DELETION,
    &MAX_CLAIMS,
    &STALL_AFTER,
    &RESTART_GRACE,
    &RECREATE_SETTLE,
    &DELETION_GRACE,
    &EXPANSION_FOR_SNAPSHOT.flag,
];

/// A growth factor above 1: the largest allowed ratio of a new size to the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factor {
    thousandths: i64,
}

impl Factor {
    pub fn allows(self, from: Quantity, to: Quantity) -> bool {
        i128::from(to.bytes()) * 1000 <= i128::from(from.bytes()) * i128::from(self.thousandths)
    }
}

impl FlagValue for Factor {
    fn parse(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix(['x', 'X']).unwrap_or(text);
        let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
        let thousandths = format!("{number}e3")
            .parse::<Quantity>()
            .map(Quantity::bytes);
        match thousandths {
            Ok(thousandths) if is_plain && thousandths > 1000 => Ok(Self { thousandths }),
            _ => Err(format!(
                "{text:?} is not a factor above 1, such as 4 or 1.5"
            )),
        }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = format!("{}.{:03}", self.thousandths / 1000, self.thousandths % 1000);
        f.write_str(number.trim_end_matches('0').trim_end_matches('.'))
    }
}
