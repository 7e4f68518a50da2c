//! A second view of a BackupSchedule, for what the public one drops.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Kind, Meta, Text, View};
use serde::Deserialize;

/// The durations of a BackupSchedule as unparsed text. [`BackupSchedule`] parses `6M` and `6m`
/// alike, and cannot gain the field `deletedClaims` without breaking its callers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct RawDurations {
    meta: Meta,
    pub starting_deadline: Option<Text>,
    pub run_timeout: Option<Text>,
    pub max_age: Option<Text>,
    pub deleted_claims: Option<Text>,
}

impl RawDurations {
    /// Whether `schedule` has the same UID and generation.
    pub fn is_same_generation(&self, schedule: &BackupSchedule) -> bool {
        self.meta.uid == schedule.meta.uid
            && self.meta.lifecycle.generation == schedule.meta.lifecycle.generation
    }
}

impl View for RawDurations {
    const KIND: Kind = BackupSchedule::KIND;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    starting_deadline: Option<Text>,
    run_timeout: Option<Text>,
    retention: Option<WireRetention>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireRetention {
    max_age: Option<Text>,
    deleted_claims: Option<Text>,
}

impl From<Wire> for RawDurations {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let retention = spec.retention.unwrap_or_default();
        Self {
            meta: metadata,
            starting_deadline: spec.starting_deadline,
            run_timeout: spec.run_timeout,
            max_age: retention.max_age,
            deleted_claims: retention.deleted_claims,
        }
    }
}
