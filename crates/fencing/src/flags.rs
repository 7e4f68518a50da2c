//! The `fencing.*` keys of the ConfigMap.

use std::time::Duration;

use holdkeeper_api::fencing::{PowerMode, medik8s};
use holdkeeper_api::interlock::FENCE_FOR_REBOOT;
use holdkeeper_api::{AnyFlag, Flag, FlagValue, Flags, Text, TimeSpan};

/// The flags of the fencing controller, besides `enabled` and `dry-run`.
pub const FLAGS: &[&dyn AnyFlag] = &[
    &BACKEND,
    &RELEASE,
    &USE_NODE_ADDRESS,
    &AUTO_AFTER,
    &MAX_CONCURRENT,
    &HOLD_OFF_PERCENT,
    &FENCE_FOR_REBOOT.flag,
    &SAFE_DRIVERS,
    &ATTACHMENT_GATE,
    &HISTORY,
    &TIMEOUT,
    &VERIFY_INTERVAL,
    &SURVEY_INTERVAL,
    &POWER,
    &POWER_TIMEOUT,
    &POWER_CHECK_INTERVAL,
    &medik8s::ENABLED,
    &medik8s::LEASE_NAMESPACE,
];

pub const BACKEND: Flag<Backend> = Flag::new(
    "fencing.backend",
    "auto",
    "`network-fence` or `ceph`; `auto` takes the first where its CRD exists.",
);
pub const RELEASE: Flag<Release> = Flag::new(
    "fencing.release",
    "after-reboot",
    "When a fence is lifted: `after-reboot` or `on-untaint`.",
);
pub const USE_NODE_ADDRESS: Flag<bool> = Flag::new(
    "fencing.use-node-address",
    "false",
    "Accepts a Node's InternalIP as a storage address.",
);
pub const AUTO_AFTER: Flag<Option<TimeSpan>> = Flag::new(
    "fencing.auto-after",
    "unset",
    "Fences a node that has been NotReady this long.",
);
pub const MAX_CONCURRENT: Flag<u32> = Flag::new(
    "fencing.max-concurrent",
    "1",
    "The most automatic fences that may be unreleased at once.",
);
pub const HOLD_OFF_PERCENT: Flag<u32> = Flag::parsed_by(
    "fencing.hold-off-percent",
    "50",
    "No automatic fence starts while several nodes, and at least this share of all, have failed.",
    percent,
);
pub const SAFE_DRIVERS: Flag<Vec<Text>> = Flag::new(
    "fencing.safe-drivers",
    "",
    "CSI drivers that need no fence before Holdkeeper sets the taint.",
);
pub const ATTACHMENT_GATE: Flag<bool> = Flag::new(
    "fencing.attachment-gate",
    "false",
    "Lists a failed node's volumes for the attachment gate, until its fence is confirmed.",
);
pub const HISTORY: Flag<u32> = Flag::new(
    "fencing.history",
    "20",
    "How many released NodeFences are kept.",
);
pub const TIMEOUT: Flag<TimeSpan> = Flag::parsed_by(
    "fencing.timeout",
    "20s",
    "How long csi-addons, or each Ceph command, may take to answer before the node is reported as \
     not fenced.",
    interval,
);
pub const VERIFY_INTERVAL: Flag<TimeSpan> = Flag::parsed_by(
    "fencing.verify-interval",
    "15s",
    "How often a fence is read back from Ceph, where Holdkeeper has a key.",
    interval,
);
pub const SURVEY_INTERVAL: Flag<TimeSpan> = Flag::parsed_by(
    "fencing.survey-interval",
    "5m",
    "With the direct backend: how often Ceph is asked for a healthy node's clients. It is also \
     asked when the node's volumes change.",
    interval,
);
pub const POWER: Flag<PowerMode> = Flag::new(
    "fencing.power",
    "never",
    "When a fence powers the machine off through its NodePower: `never`, `if-needed` or `always`. Unless `never`, BMCs are checked.",
);
pub const POWER_TIMEOUT: Flag<TimeSpan> = Flag::parsed_by(
    "fencing.power-timeout",
    "2m",
    "How long a machine may take to power off or on before that is reported as failed.",
    interval,
);
pub const POWER_CHECK_INTERVAL: Flag<TimeSpan> = Flag::parsed_by(
    "fencing.power-check-interval",
    "1h",
    "How often each BMC is read, to check that a fence could use it.",
    interval,
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Auto,
    NetworkFence,
    Ceph,
}

impl FlagValue for Backend {
    fn parse(text: &str) -> Result<Self, String> {
        match normalize(text).as_str() {
            "auto" => Ok(Self::Auto),
            "networkfence" => Ok(Self::NetworkFence),
            "ceph" => Ok(Self::Ceph),
            _ => Err(format!("{text:?} is not auto, network-fence or ceph")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    AfterReboot,
    OnUntaint,
}

impl FlagValue for Release {
    fn parse(text: &str) -> Result<Self, String> {
        match normalize(text).as_str() {
            "afterreboot" => Ok(Self::AfterReboot),
            "onuntaint" => Ok(Self::OnUntaint),
            _ => Err(format!("{text:?} is neither after-reboot nor on-untaint")),
        }
    }
}

/// A duration flag's value, or its default if that is invalid: a typo must not delay a fence.
pub fn duration(flags: &Flags, flag: &Flag<TimeSpan>) -> TimeSpan {
    let set = flags.get(flag);
    set.or_else(|_| Flags::default().get(flag))
        .unwrap_or_default()
}

/// `fencing.power`. An invalid value powers nothing off.
pub fn power_mode(flags: &Flags) -> PowerMode {
    flags.get(&POWER).unwrap_or(PowerMode::Never)
}

/// Whether NodePowers are watched and checked.
pub fn uses_power(flags: &Flags) -> bool {
    power_mode(flags) != PowerMode::Never
}

/// Lower case and without separators, so that `NetworkFence` matches `network-fence`.
fn normalize(text: &str) -> String {
    text.to_ascii_lowercase().replace(['-', '_', ' '], "")
}

fn percent(text: &str) -> Result<u32, String> {
    let number = text.trim_end_matches('%').trim().parse().ok();
    number
        .filter(|number| (1..=100).contains(number))
        .ok_or_else(|| format!("{text:?} is not a percentage from 1 to 100"))
}

fn interval(text: &str) -> Result<TimeSpan, String> {
    let span = TimeSpan::parse(text)?;
    if span.0 < Duration::from_millis(100) {
        return Err(format!("{text:?} is shorter than 100ms"));
    }
    Ok(span)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_a_good_value() {
        for flag in FLAGS {
            assert_eq!(flag.check(flag.default()), Ok(()), "{}", flag.key());
        }
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(Backend::parse("NetworkFence"), Ok(Backend::NetworkFence));
        assert_eq!(Release::parse("ON_UNTAINT"), Ok(Release::OnUntaint));
        assert_eq!(percent("30 %"), Ok(30));
        assert!(percent("0").is_err() && interval("0").is_err());
        let mistyped = Flags::from([("fencing.timeout", "soon")]);
        assert_eq!(duration(&mistyped, &TIMEOUT), TimeSpan::from_secs(20));
    }
}
