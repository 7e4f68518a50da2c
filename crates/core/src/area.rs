//! The four controllers, and the switches that each of them has.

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
    /// Everything.
    Active,
    /// Report its plan, and finish recorded work.
    DryRun,
    /// The same, because one of its switches has never had a good value.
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

struct Switches {
    name: &'static str,
    enabled: Flag<bool>,
    dry_run: Flag<bool>,
}

macro_rules! switches {
    ($name:literal) => {
        &const {
            Switches {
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
    pub fn name(self) -> &'static str {
        self.switches().name
    }

    /// The flag `<name>.enabled`.
    pub fn enabled(self) -> &'static Flag<bool> {
        &self.switches().enabled
    }

    /// The flag `<name>.dry-run`.
    pub fn dry_run(self) -> &'static Flag<bool> {
        &self.switches().dry_run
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

    fn switches(self) -> &'static Switches {
        match self {
            Self::Volumes => switches!("volumes"),
            Self::Fencing => switches!("fencing"),
            Self::Backups => switches!("backups"),
            Self::Updates => switches!("updates"),
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
