//! A second view of a BackupSchedule, for what the public one drops.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Kind, Meta, Text, View};
use serde::Deserialize;

/// The durations of a BackupSchedule as unparsed text. [`BackupSchedule`] parses `6M` and `6m`
/// alike, and cannot gain the field `deletedClaims` without breaking its callers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RawDurations {
    metadata: Meta,
    pub spec: RawSpec,
}

impl View for RawDurations {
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
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawRetention {
    pub max_age: Option<Text>,
    pub deleted_claims: Option<Text>,
}
