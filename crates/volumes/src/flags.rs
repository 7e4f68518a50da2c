//! The `volumes.*` keys of the ConfigMap.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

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
    "A factor such as 4 or 1.5. A claim or template that would grow to more than that many times \
     its size waits with `GrowthTooLarge`.",
);
pub const STALL_AFTER: Flag<TimeSpan> = Flag::new(
    "volumes.stall-after",
    "10m",
    "How long a change to a claim may take before it is reported as stalled.",
);
pub const MAX_CLAIMS: Flag<NonZeroUsize> = Flag::new(
    "volumes.max-claims",
    "5000",
    "A policy that picks more claims starts nothing, and reports `TooManyClaims`.",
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

pub const USAGE_SOURCE: Flag<Option<UsageSource>> = Flag::new(
    "volumes.usage-source",
    "off",
    "Where autoGrow reads usage from: `kubelet` or `prometheus`.",
);
pub const USAGE_INTERVAL: Flag<TimeSpan> = Flag::parsed_by(
    "volumes.usage-interval",
    "1m",
    "How often usage is read.",
    sampling_span,
);
pub const USAGE_MAX_AGE: Flag<TimeSpan> = Flag::parsed_by(
    "volumes.usage-max-age",
    "5m",
    "How long a sample of usage counts. It must be longer than the interval.",
    sampling_span,
);
pub const FORECAST_WINDOW: Flag<TimeSpan> = Flag::parsed_by(
    "volumes.forecast-window",
    "1h",
    "How far back the forecast of usage looks.",
    sampling_span,
);
pub const KUBELET_INSECURE_TLS: Flag<bool> = Flag::new(
    "volumes.kubelet-insecure-tls",
    "false",
    "Accepts any certificate from a kubelet, and not only those of the cluster's CA.",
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
    &USAGE_SOURCE,
    &USAGE_INTERVAL,
    &USAGE_MAX_AGE,
    &FORECAST_WINDOW,
    &KUBELET_INSECURE_TLS,
    &EXPANSION_FOR_SNAPSHOT.flag,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageSource {
    Kubelet,
    Prometheus,
}

impl FlagValue for UsageSource {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "kubelet" => Ok(Self::Kubelet),
            "prometheus" => Ok(Self::Prometheus),
            _ => Err(format!("{text:?} is not off, kubelet or prometheus")),
        }
    }
}

fn sampling_span(text: &str) -> Result<TimeSpan, String> {
    let span = TimeSpan::parse(text)?;
    let is_in_range = (Duration::from_millis(10)..=Duration::from_hours(30 * 24)).contains(&span.0);
    is_in_range
        .then_some(span)
        .ok_or_else(|| format!("{text:?} is not between 10ms and 30d"))
}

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
