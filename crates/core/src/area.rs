//! The four controllers, and the `enabled` and `dry-run` flags of each.

use std::fmt;

use crate::{Effect, Flag, Flags, Wait};

/// One of the four controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area {
    /// Grows and syncs claims.
    Volumes,
    /// Fences dead nodes.
    Fencing,
    /// Runs backup schedules.
    Backups,
    /// Approves node updates.
    Updates,
}

/// What a controller may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Take every step.
    Active,
    /// Report its plan, and finish recorded work.
    DryRun,
    /// Like `DryRun`, because its `enabled` or `dry-run` flag has never had a valid value.
    Waiting(Wait),
    /// Only finish recorded work.
    Off,
}

impl Mode {
    /// Whether a step with this effect may be taken.
    pub fn allows(&self, effect: Effect) -> bool {
        *self == Self::Active || effect == Effect::Finish
    }
}

struct AreaFlags {
    name: &'static str,
    enabled: Flag<bool>,
    dry_run: Flag<bool>,
}

macro_rules! area_flags {
    ($name:literal) => {
        &const {
            AreaFlags {
                name: $name,
                enabled: Flag::new(
                    concat!($name, ".enabled"),
                    "true",
                    concat!("Runs the ", $name, " controller."),
                ),
                dry_run: Flag::new(
                    concat!($name, ".dry-run"),
                    "false",
                    "Reports the plan in status and Events, and changes nothing else.",
                ),
            }
        }
    };
}

impl Area {
    /// The name in flags, logs and metrics.
    pub const fn name(self) -> &'static str {
        self.area_flags().name
    }

    /// The flag `<name>.enabled`.
    pub fn enabled(self) -> &'static Flag<bool> {
        &self.area_flags().enabled
    }

    /// The flag `<name>.dry-run`.
    pub fn dry_run(self) -> &'static Flag<bool> {
        &self.area_flags().dry_run
    }

    /// What the flags let this controller do.
    pub fn mode(self, flags: &Flags) -> Mode {
        match (flags.get(self.enabled()), flags.get(self.dry_run())) {
            (Ok(false), _) => Mode::Off,
            (Err(wait), _) | (_, Err(wait)) => Mode::Waiting(wait),
            (Ok(true), Ok(true)) => Mode::DryRun,
            (Ok(true), Ok(false)) => Mode::Active,
        }
    }

    const fn area_flags(self) -> &'static AreaFlags {
        match self {
            Self::Volumes => area_flags!("volumes"),
            Self::Fencing => area_flags!("fencing"),
            Self::Backups => area_flags!("backups"),
            Self::Updates => area_flags!("updates"),
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
