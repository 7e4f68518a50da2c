//! The spec of a BackupSchedule.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::schema::{
    add_hooks, add_outlive_namespace, add_verify, complete_retention, refuse_expressions,
};
use super::selection::{ClaimSelection, WithClasses};
use super::{BackupKind, BackupScheduleDetails, keys, labelled, template};
use crate::{Column, Index, Kind, Resource, Scope, Spec, Status, Text, TimeSpan, View};

/// A BackupSchedule.
pub type BackupSchedule = Resource<BackupScheduleSpec>;

/// Creates volume snapshots or Velero Backups on a schedule, and prunes old ones. Deleting it keeps
/// its backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "BackupSchedule",
    plural = "backupschedules",
    namespaced,
    status = "Status<BackupScheduleDetails>",
    root = "BackupScheduleSchema"
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.snapshots), has(self.groupSnapshot), has(self.velero)].exists_one(given, given)",
    "message": "give exactly one of snapshots, groupSnapshot and velero",
}]))]
#[schemars(transform = add_verify, transform = add_hooks)]
pub struct BackupScheduleSpec {
    /// When to run: five cron fields, an alias such as @daily, or "@every 6h", counted from creation.
    #[schemars(length(min = 1, max = 1024))]
    pub schedule: Text,
    /// The IANA time zone of the schedule and of retention's periods.
    #[serde(default = "default_time_zone")]
    #[schemars(length(max = 64))]
    pub time_zone: Text,
    /// Runs once straight away, without waiting for the first slot, if the schedule has never run.
    #[serde(default)]
    pub run_on_create: bool,
    /// What a due run does while an earlier one is unfinished. Forbid: it waits. Allow: it starts,
    /// unless ten are unfinished.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// How late a slot may still start. Omitted: the latest missed slot runs, however late.
    pub starting_deadline: Option<TimeSpan>,
    /// How long a run may take before it counts as failed. After that it blocks no other run.
    #[serde(default = "default_run_timeout")]
    pub run_timeout: TimeSpan,
    /// Runs no slot and prunes nothing. A run on demand still starts.
    #[serde(default)]
    pub suspend: bool,
    /// Creates a VolumeSnapshot of each selected claim.
    pub snapshots: Option<Snapshots>,
    /// Creates one VolumeGroupSnapshot of the selected claims.
    pub group_snapshot: Option<GroupSnapshot>,
    /// Creates a Velero Backup. Only in Velero's namespace.
    pub velero: Option<VeleroOutput>,
    /// Which backups to keep. A backup stays if any rule wants it, and a count of -1 means
    /// unlimited. Omitted: Holdkeeper deletes only snapshots that were never cut, and Velero's TTL
    /// applies.
    pub retention: Option<Retention>,
    /// Marks the backups, so that a later schedule in this namespace with the same value adopts them.
    #[serde(rename = "historyID")]
    #[schemars(
        length(max = 63),
        regex(pattern = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
    )]
    pub history_id: Option<Text>,
}

/// What a due run does while an earlier one is unfinished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    /// It waits.
    #[default]
    Forbid,
    /// It starts, unless ten are unfinished.
    Allow,
}

/// A VolumeSnapshot of each selected claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = add_outlive_namespace)]
pub struct Snapshots {
    /// Which claims.
    #[serde(
        flatten,
        deserialize_with = "WithClasses::decode",
        serialize_with = "WithClasses::encode"
    )]
    #[schemars(with = "WithClasses")]
    pub claims: ClaimSelection,
    /// The VolumeSnapshotClass. Omitted: the driver's default.
    #[schemars(length(min = 1, max = 253))]
    pub volume_snapshot_class_name: Option<Text>,
    /// How many snapshots may be unready at once, over all unfinished runs. If all of those report
    /// errors, one more may start, so that a failing claim blocks no other.
    #[serde(default = "default_max_concurrent")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_concurrent: u16,
}

/// One VolumeGroupSnapshot of the selected claims.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = refuse_expressions)]
pub struct GroupSnapshot {
    /// Which claims.
    #[serde(flatten)]
    pub claims: ClaimSelection,
    /// The VolumeGroupSnapshotClass. Omitted: the driver's default.
    #[schemars(length(min = 1, max = 253))]
    pub volume_group_snapshot_class_name: Option<Text>,
}

/// A Velero Backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VeleroOutput {
    /// The Backup's spec. It is passed through untouched, except for ttl under retention. It may
    /// hold 5000 values, of which 200 may be objects.
    #[serde(deserialize_with = "template::deserialize")]
    #[schemars(schema_with = "any_object")]
    pub template: Map<String, Value>,
}

impl VeleroOutput {
    /// Which limit the template exceeded, if it did. [`Self::template`] then holds only this
    /// message.
    pub fn excess(&self) -> Option<&str> {
        self.template.get(template::EXCESS)?.as_str()
    }
}

/// Which good backups to keep, for each claim. A backup stays if any rule wants it, and -1 means
/// unlimited. The newest good one always stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = complete_retention)]
pub struct Retention {
    /// Keeps this many of the latest.
    #[serde(default)]
    #[schemars(range(min = -1, max = 100_000))]
    pub last: i32,
    /// Keeps the newest of each of the latest hours that have one.
    #[serde(default)]
    #[schemars(range(min = -1, max = 100_000))]
    pub hourly: i32,
    /// Keeps the newest of each of the latest days that have one.
    #[serde(default)]
    #[schemars(range(min = -1, max = 100_000))]
    pub daily: i32,
    /// Keeps the newest of each of the latest ISO weeks that have one.
    #[serde(default)]
    #[schemars(range(min = -1, max = 100_000))]
    pub weekly: i32,
    /// Keeps the newest of each of the latest months that have one.
    #[serde(default)]
    #[schemars(range(min = -1, max = 100_000))]
    pub monthly: i32,
    /// Keeps the newest of each of the latest years that have one.
    #[serde(default)]
    #[schemars(range(min = -1, max = 100_000))]
    pub yearly: i32,
    /// Deletes what is this much older than the newest good backup, whatever the rules say. Alone,
    /// it keeps everything younger. Nothing is pruned while it is shorter than the schedule's
    /// interval, or than one period of the shortest rule.
    pub max_age: Option<TimeSpan>,
    /// How many failed backups to keep for inspection. They count towards no other rule. A snapshot
    /// that was never cut is not kept, nor is a backup that is older than every good one kept.
    #[serde(default = "default_failed")]
    #[schemars(range(max = 1000))]
    pub failed: u16,
}

/// What a schedule creates.
#[derive(Clone, Copy, Debug)]
pub enum Output<'a> {
    /// A snapshot of each claim.
    Snapshots(&'a Snapshots),
    /// A group snapshot.
    Group(&'a GroupSnapshot),
    /// A Velero Backup.
    Velero(&'a VeleroOutput),
}

impl<'a> Output<'a> {
    /// The kind of object.
    pub fn kind(self) -> BackupKind {
        match self {
            Self::Snapshots(_) => BackupKind::VolumeSnapshot,
            Self::Group(_) => BackupKind::VolumeGroupSnapshot,
            Self::Velero(_) => BackupKind::VeleroBackup,
        }
    }

    /// Which claims, unless Velero picks them.
    pub fn claims(self) -> Option<&'a ClaimSelection> {
        match self {
            Self::Snapshots(snapshots) => Some(&snapshots.claims),
            Self::Group(group) => Some(&group.claims),
            Self::Velero(_) => None,
        }
    }

    /// The class that is asked for by name.
    pub fn class(self) -> Option<&'a Text> {
        match self {
            Self::Snapshots(snapshots) => snapshots.volume_snapshot_class_name.as_ref(),
            Self::Group(group) => group.volume_group_snapshot_class_name.as_ref(),
            Self::Velero(_) => None,
        }
    }
}

impl BackupScheduleSpec {
    /// The one output. `None` only for a spec that the schema refuses.
    pub fn output(&self) -> Option<Output<'_>> {
        match (&self.snapshots, &self.group_snapshot, &self.velero) {
            (Some(snapshots), None, None) => Some(Output::Snapshots(snapshots)),
            (None, Some(group), None) => Some(Output::Group(group)),
            (None, None, Some(velero)) => Some(Output::Velero(velero)),
            _ => None,
        }
    }

    /// The kind of the one output.
    pub fn kind(&self) -> Option<BackupKind> {
        self.output().map(Output::kind)
    }
}

impl BackupSchedule {
    /// Finds a schedule by any label that it puts on its backups, under a key from [`labelled`].
    pub const BY_LABEL: Index<Self> = Index {
        name: "label",
        keys: |schedule| {
            let labels = schedule.backup_labels();
            labels
                .map(|(label, value)| labelled(&schedule.key().namespace, label, &value))
                .collect()
        },
    };

    /// The labels that tie a backup to this schedule.
    pub fn backup_labels(&self) -> impl Iterator<Item = (&'static str, Text)> + use<> {
        let history = self.spec.history_id.clone();
        [
            (keys::SCHEDULE, keys::label_value(self.name())),
            (keys::SCHEDULE_UID, self.meta.uid.to_string().into()),
        ]
        .into_iter()
        .chain(history.map(|id| (keys::HISTORY_ID, id)))
    }
}

/// The CustomResourceDefinition of BackupSchedule.
pub fn crd() -> CustomResourceDefinition {
    crate::crd::build::<BackupScheduleSchema>()
}

impl Spec for BackupScheduleSpec {
    const KIND: Kind = Kind::own("BackupSchedule", "backupschedules", Scope::Namespaced);
    const SHORT_NAME: &'static str = "hkbs";
    const COLUMNS: &'static [Column] = &[
        Column::text("Schedule", ".spec.schedule"),
        Column::text("Last result", ".status.lastRun.result"),
        Column::age("Last success", ".status.lastSuccess"),
        Column::text("Next run", ".status.nextRun"),
    ];
    const INDEXES: &'static [Index<BackupSchedule>] = &[BackupSchedule::BY_LABEL];

    type Details = BackupScheduleDetails;
}

fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn default_time_zone() -> Text {
    "UTC".into()
}

fn default_run_timeout() -> TimeSpan {
    TimeSpan::from_secs(4 * 3600)
}

fn default_max_concurrent() -> u16 {
    10
}

fn default_failed() -> u16 {
    3
}
