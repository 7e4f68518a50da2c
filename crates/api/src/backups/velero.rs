//! Velero's kinds. None of them has a status subresource.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::backup::backup_view;
use super::kind::velero_kind;
use super::{Backup, BackupKind, BackupView, Progress, keys};
use crate::k8s::Pod;
use crate::{Index, Kind, Meta, Text, View};

backup_view!(
    /// A Backup.
    VeleroBackup,
    WireBackup
);

impl VeleroBackup {
    /// Whether it is unfinished, and may cover `pod`.
    pub fn is_capturing(&self, pod: &Pod) -> bool {
        let backup = self.backup();
        backup.is_unfinished()
            && backup
                .coverage
                .as_ref()
                .is_some_and(|coverage| coverage.includes(pod))
    }
}

/// A Schedule.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// The metadata.
    #[serde(rename = "metadata")]
    pub meta: Meta,
    /// What its author asks for.
    pub spec: ScheduleSpec,
    /// What its scheduler last recorded.
    pub status: ScheduleStatus,
}

/// The spec of a [`Schedule`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleSpec {
    /// The cron expression.
    pub schedule: Text,
    /// The spec of each Backup, kept raw so that new fields survive.
    pub template: Map<String, Value>,
    /// Whether the Schedule creates no Backups.
    pub paused: bool,
    /// Skips the run that is due now, once.
    pub skip_immediately: Option<bool>,
    /// Whether the Schedule owns its Backups.
    pub use_owner_references_in_backup: Option<bool>,
}

/// The status of a [`Schedule`]. It serializes as a merge patch that replaces every field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// `New`, `Enabled` or `FailedValidation`.
    pub phase: Option<Text>,
    /// Why it is not enabled.
    pub validation_errors: Option<Vec<String>>,
    /// When it last ran.
    pub last_backup: Option<Timestamp>,
    /// When `skipImmediately` last took effect.
    pub last_skipped: Option<Timestamp>,
}

impl Schedule {
    /// Finds a Schedule by the value of its Backups' `velero.io/schedule-name`.
    pub const BY_LABEL_VALUE: Index<Self> = Index {
        name: "label-value",
        keys: |schedule| vec![schedule.key().sibling(keys::label_value(schedule.name()))],
    };

    /// The time up to which its slots have been run or skipped: the later of `lastBackup` (or its
    /// creation) and `lastSkipped`.
    pub fn mark(&self) -> Timestamp {
        let last = self.status.last_backup.unwrap_or(self.meta.created.time());
        self.status
            .last_skipped
            .map_or(last, |skipped| skipped.max(last))
    }
}

impl View for Schedule {
    const KIND: Kind = velero_kind("Schedule", "schedules");
    const INDEXES: &'static [Index<Self>] = &[Self::BY_LABEL_VALUE];

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// A Restore.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Restore {
    metadata: Meta,
    spec: WireReference,
    status: WirePhase,
}

impl Restore {
    /// Whether it has yet to succeed or fail.
    pub fn is_unfinished(&self) -> bool {
        progress(&self.status.phase) == Progress::Running
    }

    /// Whether it reads `backup`, or may yet pick it from a schedule.
    pub fn may_read(&self, backup: &Backup) -> bool {
        let WireReference {
            backup_name,
            schedule_name,
        } = &self.spec;
        let picks = backup_name.is_empty()
            && backup.meta.labels.get(keys::VELERO_SCHEDULE) == Some(schedule_name);
        self.is_unfinished() && (backup_name == backup.name() || picks)
    }
}

impl View for Restore {
    const KIND: Kind = velero_kind("Restore", "restores");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// A DeleteBackupRequest.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DeleteBackupRequest {
    metadata: Meta,
    spec: WireReference,
    status: WireOutcome,
}

impl DeleteBackupRequest {
    /// The requests for a Backup.
    pub const FOR_BACKUP: Index<Self> = Index {
        name: "backup",
        keys: |request| vec![request.key().sibling(request.backup())],
    };

    /// The name of the Backup to delete.
    pub fn backup(&self) -> &str {
        &self.spec.backup_name
    }

    /// Whether Velero is done with it, which may mean that it failed.
    pub fn is_processed(&self) -> bool {
        self.status.phase == "Processed"
    }

    /// Why it failed.
    pub fn errors(&self) -> &[Text] {
        self.status.errors.as_deref().unwrap_or_default()
    }

    /// How many of our requests came before it, if it is one of ours.
    pub fn attempt(&self) -> Option<u32> {
        self.metadata.annotations.get(keys::ATTEMPT)?.parse().ok()
    }
}

impl View for DeleteBackupRequest {
    const KIND: Kind = velero_kind("DeleteBackupRequest", "deletebackuprequests");
    const INDEXES: &'static [Index<Self>] = &[Self::FOR_BACKUP];

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// Maps a Velero phase to a [`Progress`]. An unknown phase counts as running.
fn progress(phase: &str) -> Progress {
    match phase {
        "Completed" => Progress::Good,
        "PartiallyFailed" => Progress::Partial,
        "Failed" | "FailedValidation" => Progress::Failed,
        "Deleting" => Progress::Leaving,
        _ => Progress::Running,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireReference {
    backup_name: Text,
    schedule_name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct WirePhase {
    phase: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct WireOutcome {
    phase: Text,
    errors: Option<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireBackup {
    metadata: Meta,
    spec: Value,
    status: WireBackupStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireBackupStatus {
    phase: Text,
    failure_reason: Option<Text>,
    validation_errors: Option<Vec<Text>>,
    #[serde(deserialize_with = "holdkeeper_core::deserialize_clamped_time")]
    start_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "holdkeeper_core::deserialize_clamped_time")]
    expiration: Option<Timestamp>,
    errors: Option<u32>,
}

impl WireBackup {
    fn errors(&self) -> u32 {
        self.status.errors.unwrap_or(0)
    }

    fn into_backup(self, kind: BackupKind) -> Backup {
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let progress = progress(&status.phase);
        let mut causes = vec![status.phase];
        causes.extend(status.failure_reason);
        causes.extend(status.validation_errors.into_iter().flatten());
        Backup {
            kind,
            meta: metadata,
            progress,
            error: matches!(progress, Progress::Partial | Progress::Failed)
                .then(|| causes.join(": ").into()),
            claim: None,
            group: None,
            began: status.start_timestamp,
            expires: status.expiration,
            // If the filters cannot be decoded, it may be capturing any pod, but protects no claim.
            coverage: match progress {
                Progress::Running => Some(serde_json::from_value(spec).unwrap_or_default()),
                Progress::Good => serde_json::from_value(spec).ok(),
                _ => None,
            },
        }
    }
}
