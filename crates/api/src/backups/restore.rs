//! What a VolumeRestore asks for.

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Backup, VolumeRestoreDetails, keys};
use crate::{Column, Key, Kind, Resource, Scope, Spec, Status, Text, TimeSpan};

const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

/// Fills a StatefulSet's claims from one run of a BackupSchedule.
pub type VolumeRestore = Resource<VolumeRestoreSpec>;

/// Fills a StatefulSet's claims from the snapshots of one run of a BackupSchedule, in place or as a
/// clone. Only undo, keepPrevious and suspend can be changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "VolumeRestore",
    plural = "volumerestores",
    namespaced,
    status = "Status<VolumeRestoreDetails>",
    root = "VolumeRestoreSchema"
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.statefulSetName == oldSelf.statefulSetName && self.from == oldSelf.from && self.existingClaims == oldSelf.existingClaims && (has(self.templateNames) ? has(oldSelf.templateNames) && self.templateNames == oldSelf.templateNames : !has(oldSelf.templateNames))",
    "message": "only undo, keepPrevious and suspend can be changed; create another VolumeRestore",
}]))]
#[non_exhaustive]
pub struct VolumeRestoreSpec {
    /// The StatefulSet whose claims are filled. For a clone it need not exist.
    #[schemars(length(max = 63), pattern(OBJECT_NAME))]
    pub stateful_set_name: Text,
    /// The run to restore.
    pub from: RestoreSource,
    /// The claim templates whose claims are filled. Omitted: all, and each needs snapshots.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 63), pattern(OBJECT_NAME)))]
    pub template_names: Vec<Text>,
    /// Replace stops the StatefulSet and swaps the volumes of claims that exist. It needs the flag
    /// backups.restore-in-place.
    #[serde(default)]
    pub existing_claims: ExistingClaims,
    /// How long the replaced volumes are kept, and so how long undo is possible. At most the flag
    /// backups.max-keep-previous.
    #[serde(default = "a_week")]
    #[schemars(transform = refuse_months)]
    pub keep_previous: TimeSpan,
    /// Brings the replaced volumes back, and keeps the restored ones in turn. Setting it to false
    /// again swaps them once more. Before any claim has been replaced, it cancels the restore.
    #[serde(default)]
    pub undo: bool,
    /// Stages the new volumes, but stops no pod.
    #[serde(default)]
    pub suspend: bool,
}

/// One run of a BackupSchedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestoreSource {
    /// The BackupSchedule. Its snapshots are found by their label, so it may be gone.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub schedule_name: Text,
    /// The run's slot, as `holdkeeper backup list` shows it. Omitted: the latest complete run,
    /// chosen once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<Timestamp>,
    /// The StatefulSet whose claims were backed up. Omitted: the one whose claims are filled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(OBJECT_NAME))]
    pub stateful_set_name: Option<Text>,
}

/// What a restore does about claims that exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ExistingClaims {
    /// It names them, and waits.
    #[default]
    Refuse,
    /// It gives them new volumes.
    Replace,
}

impl VolumeRestoreSpec {
    /// The finalizer that keeps a deleted restore until its swap has ended and its scratch claims
    /// are gone.
    pub const FINALIZER: &str = "backups.holdkeeper.dev/restore";

    /// The name of the StatefulSet whose claims were backed up.
    pub fn source_name(&self) -> &Text {
        let source = self.from.stateful_set_name.as_ref();
        source.unwrap_or(&self.stateful_set_name)
    }
}

impl VolumeRestore {
    /// The StatefulSet whose claims are filled.
    pub fn stateful_set(&self) -> Key {
        self.meta.key.sibling(self.spec.stateful_set_name.clone())
    }

    /// Whether `backup` belongs to the run that it has chosen and may still have to copy.
    pub fn uses(&self, backup: &Backup) -> bool {
        let details = &self.status.details;
        let schedule = keys::label_value(&self.spec.from.schedule_name);
        !details.phase.is_finished()
            && backup.meta.key.namespace == self.meta.key.namespace
            && backup.meta.labels.get(keys::SCHEDULE) == Some(&schedule)
            && details.slot.is_some_and(|slot| backup.slot() == Some(slot))
    }
}

/// The CustomResourceDefinition of VolumeRestore.
pub fn restore_crd() -> CustomResourceDefinition {
    crate::crd::build::<VolumeRestoreSchema>()
}

impl Spec for VolumeRestoreSpec {
    const KIND: Kind = Kind::own("VolumeRestore", "volumerestores", Scope::Namespaced);
    const SHORT_NAME: &'static str = "hkvr";
    const COLUMNS: &'static [Column] = &[
        Column::text("StatefulSet", ".spec.statefulSetName"),
        Column::text("Slot", ".status.slot"),
        Column::text("Phase", ".status.phase"),
    ];

    type Details = VolumeRestoreDetails;
}

fn a_week() -> TimeSpan {
    TimeSpan::from_secs(7 * 24 * 3600)
}

/// `1M` parses as a minute. Someone who meant a month would lose the replaced volumes at once.
fn refuse_months(schema: &mut Schema) {
    let rules = schema.get_mut("x-kubernetes-validations");
    if let Some(rules) = rules.and_then(Value::as_array_mut) {
        rules.push(json!({
            "rule": "!self.matches('M($|[^sS])')",
            "message": "M is ambiguous: write m for minutes, or days such as 30d for a month",
        }));
    }
}
