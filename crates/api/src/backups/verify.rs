//! A BackupSchedule's `spec.verify`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Text, TimeSpan};

/// Rehearses a restore: copies the latest complete run into scratch claims, checks them, and deletes
/// them. Needs the flag backups.restore.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verify {
    /// When to run a drill, in the same syntax and time zone as spec.schedule.
    #[schemars(length(min = 1, max = 1024))]
    pub schedule: Text,
    /// A suspended CronJob whose Job checks the copies, which it mounts in place of the backed-up
    /// claims. It must name this schedule in its annotation holdkeeper.dev/verifies. Omitted: a
    /// drill passes once the copies are bound.
    #[schemars(length(max = 52), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub cron_job_name: Option<Text>,
    /// The StorageClass of the copies. Omitted: that of each original. A class with reclaimPolicy
    /// Retain leaves the copies' volumes behind.
    #[schemars(length(min = 1, max = 253))]
    pub storage_class_name: Option<Text>,
    /// How long a drill may take before it counts as failed.
    #[serde(default = "an_hour")]
    pub timeout: TimeSpan,
}

fn an_hour() -> TimeSpan {
    TimeSpan::from_secs(3600)
}
