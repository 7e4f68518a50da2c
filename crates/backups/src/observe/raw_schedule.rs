//! A second view of a BackupSchedule, for what the public one drops.

use holdkeeper_api::backups::{BackupSchedule, HookPolicy, Hooks, Verify};
use holdkeeper_api::{Kind, Meta, Text, View};
use serde::Deserialize;

/// A BackupSchedule's durations as unparsed text, and its newer fields. [`BackupSchedule`] parses
/// `6M` and `6m` alike, and cannot gain a field without breaking its callers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RawSchedule {
    metadata: Meta,
    pub spec: RawSpec,
}

impl View for RawSchedule {
    const KIND: Kind = BackupSchedule::KIND;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawSpec {
    pub starting_deadline: Option<Text>,
    pub run_timeout: Option<Text>,
    pub retention: Option<RawRetention>,
    pub snapshots: Option<RawSnapshots>,
    pub verify: Option<Verify>,
    pub hooks: Option<Hooks>,
}

impl RawSpec {
    /// `spec.hooks`, unless it says to run none.
    pub fn active_hooks(&self) -> Option<Hooks> {
        self.hooks.filter(|hooks| hooks.run != HookPolicy::Never)
    }

    pub fn outlives_namespace(&self) -> bool {
        self.snapshots
            .as_ref()
            .is_some_and(|it| it.outlive_namespace)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawSnapshots {
    outlive_namespace: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawRetention {
    pub max_age: Option<Text>,
    pub deleted_claims: Option<Text>,
}
