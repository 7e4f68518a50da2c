//! The ConfigMap that holds the flags.

mod reload;

use std::sync::Arc;

use holdkeeper_api::{
    AnyFlag, Area, Flag, FlagProblem, Flags, Key, Kind, Labels, Meta, Mode, View, WatchScope, k8s,
};
use serde::Deserialize;
use tracing_subscriber::EnvFilter;

pub(crate) use self::reload::reload;
use crate::logging::parse_filter;
use crate::{Error, Reader, prometheus};

/// The flag `log.level`.
pub const LOG_LEVEL: Flag<EnvFilter> = Flag::parsed_by(
    "log.level",
    "info",
    "A tracing filter, such as `debug` or `info,holdkeeper_fencing=debug`.",
    parse_filter,
);

/// The flags that belong to no area. The manager knows them, so no controller lists them.
pub const SHARED_FLAGS: &[&dyn AnyFlag] = &[&LOG_LEVEL, &prometheus::URL, &prometheus::MATCHERS];

/// The ConfigMap `holdkeeper`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FlagSource {
    metadata: Meta,
    /// The flags as they were written.
    #[serde(default)]
    pub data: Labels,
}

impl FlagSource {
    /// Its name, in the controller's namespace.
    pub const NAME: &str = "holdkeeper";

    /// The flags as the ConfigMap has them now, for a subcommand. All are at their defaults if it
    /// does not exist.
    pub async fn read(reader: &Reader, known: &[&dyn AnyFlag]) -> Result<Flags, Error> {
        let key = Key::new(reader.own_namespace(), Self::NAME);
        let data = reader.get::<Self>(&key).await?.map(|source| source.data);
        Ok(Flags::read(&key.namespace, known, &data.unwrap_or_default()).0)
    }

    /// A message if the area's controller is off or in a dry run, for a command that is about to wait
    /// for it. `None` also if the caller may not read the ConfigMap.
    pub async fn inactivity(reader: &Reader, area: Area) -> Option<String> {
        let switches: [&dyn AnyFlag; 2] = [area.enabled(), area.dry_run()];
        let flags = Self::read(reader, &switches).await.ok()?;
        match area.mode(&flags) {
            Mode::Off => Some(format!("the {area} controller is off ({area}.enabled)")),
            Mode::DryRun => Some(format!(
                "the {area} controller is in a dry run ({area}.dry-run)"
            )),
            // If the value is invalid, the leader may still be using an earlier, valid one.
            Mode::Active | Mode::Waiting(_) => None,
        }
    }
}

impl View for FlagSource {
    const KIND: Kind = k8s::CONFIG_MAP;
    const EXTENT: WatchScope = WatchScope::OwnNamed(Self::NAME);

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// The flags in force, and the entries of the ConfigMap that were not applied.
pub(crate) struct LoadedFlags {
    pub flags: Arc<Flags>,
    pub problems: Vec<FlagProblem>,
}

pub(crate) fn reason_of(problem: &FlagProblem) -> &'static str {
    match problem {
        FlagProblem::Unknown { .. } => "FlagUnknown",
        FlagProblem::Refused { .. } => "FlagRefused",
    }
}
