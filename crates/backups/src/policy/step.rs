//! The steps that a policy's plan can hold, and their writes.

use std::fmt;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::{Key, Meta, Target, View};
use holdkeeper_runtime::{ApiError, Client, Error, Write};
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Step {
    Create {
        key: Key,
        manifest: Value,
    },
    Update {
        schedule: Target,
        patch: Value,
    },
    /// Conditional on the version, so it fails if a run has started meanwhile.
    Delete(Target),
}

impl Step {
    pub async fn apply(&self, client: &Client) -> Result<(), Error> {
        let write = match self {
            Self::Create { key, manifest } => {
                Write::create(BackupSchedule::KIND, key, manifest.clone())
            }
            Self::Update { schedule, patch } => Write::patch(schedule.clone(), patch.clone()),
            Self::Delete(schedule) => Write::delete(schedule.clone()),
        };
        match client.write(write).await {
            Ok(_) => Ok(()),
            Err(error) if error.api().is_some_and(ApiError::is_namespace_terminating) => {
                Err(Error::Stale)
            }
            Err(error) => Err(error.stale_if_exists()),
        }
    }
}

impl holdkeeper_api::Step for Step {
    /// The schedule, so that a namespace that refuses its own holds up no other.
    fn subject(&self) -> Target {
        match self {
            Self::Create { key, .. } => {
                let meta = Meta {
                    key: key.clone(),
                    ..Meta::default()
                };
                Target::new(BackupSchedule::KIND, &meta)
            }
            Self::Update { schedule, .. } | Self::Delete(schedule) => schedule.clone(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create { .. } => "create the schedule",
            Self::Update { .. } => "make the schedule follow the template",
            Self::Delete(_) => "delete the schedule, and keep its backups",
        })
    }
}
