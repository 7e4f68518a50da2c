//! VolumeSnapshotContents, and the record on one that is to outlive its namespace.

use holdkeeper_api::backups::{Backup, VolumeSnapshot, keys};
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Key, Kind, Labels, Meta, Text, Uid, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::origin;
use crate::flaw::Flaw;

/// A VolumeSnapshotContent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Content {
    metadata: Meta,
    pub spec: ContentSpec,
    pub status: ContentStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContentSpec {
    pub deletion_policy: DeletionPolicy,
    pub driver: Text,
    pub source_volume_mode: Option<Text>,
    pub volume_snapshot_class_name: Option<Text>,
    pub volume_snapshot_ref: SnapshotRef,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SnapshotRef {
    #[serde(flatten)]
    pub key: Key,
    /// A pre-provisioned content has none until it is bound.
    pub uid: Option<Uid>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContentStatus {
    pub snapshot_handle: Option<Text>,
}

/// Whether the storage's snapshot is deleted with the VolumeSnapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeletionPolicy {
    Delete,
    #[default]
    Retain,
}

/// The value of [`keys::RETAINED`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retained {
    /// What the content had before, and gets back before its snapshot is pruned.
    pub former_policy: DeletionPolicy,
    pub snapshot: CopyMetadata,
}

/// The labels and annotations that put a copy of a snapshot in its run. They lack the schedule's
/// UID and `historyID`, so no schedule prunes the copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyMetadata {
    pub labels: Labels,
    pub annotations: Labels,
}

impl View for Content {
    const KIND: Kind = Kind::cluster(
        VolumeSnapshot::KIND.group,
        &["v1"],
        "VolumeSnapshotContent",
        "volumesnapshotcontents",
    );

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Content {
    /// Whether the content names `snapshot`. A snapshot's own status proves nothing, since whoever
    /// may write it could name another tenant's content.
    pub fn is_bound_to(&self, snapshot: &Backup) -> bool {
        let SnapshotRef { key, uid } = &self.spec.volume_snapshot_ref;
        *key == snapshot.meta.key && uid.as_ref() == Some(&snapshot.meta.uid)
    }
}

impl VersionedAnnotation for Retained {
    const ANNOTATION: &'static str = keys::RETAINED;
}

impl Retained {
    /// The patch that makes a content outlive its snapshot in `namespace`.
    pub fn retain_patch(&self, namespace: &str) -> Value {
        let record = self.encode();
        patch(DeletionPolicy::Retain, Some(namespace), Some(&record))
    }

    /// The patch that undoes it.
    pub fn release_patch(&self) -> Value {
        patch(self.former_policy, None, None)
    }
}

fn patch(policy: DeletionPolicy, namespace: Option<&str>, record: Option<&str>) -> Value {
    json!({
        "metadata": {
            "labels": {keys::OUTLIVES: namespace},
            "annotations": {keys::RETAINED: record},
        },
        "spec": {"deletionPolicy": policy},
    })
}

impl CopyMetadata {
    /// `of_run` has the keys of the run: it is the snapshot's group, or else the snapshot.
    pub fn new(snapshot: &Backup, claim: &str, of_run: &Backup) -> Self {
        fn annotation<'a>(from: &'a Backup, key: &'a str) -> (&'a str, Option<&'a str>) {
            (key, from.meta.annotations.get(key))
        }
        // A failed hold shows in the consistency, which is copied too.
        let flaw = Flaw::evident_on(snapshot).filter(|flaw| *flaw != Flaw::NotConsistent);
        let flaw = flaw.map(|flaw| flaw.reason().name);
        let annotations = [
            annotation(of_run, keys::SLOT),
            annotation(of_run, keys::REQUEST),
            annotation(of_run, keys::RUN_SIZE),
            annotation(of_run, keys::CONSISTENCY),
            annotation(of_run, keys::HOOK_OUTPUT),
            annotation(snapshot, keys::CLAIM_UID),
            annotation(snapshot, keys::CLAIM_SPEC),
            (keys::CLAIM_NAME, Some(claim)),
            (keys::ORIGIN, origin(of_run)),
            (keys::FLAW, flaw),
        ];
        let claim_label = keys::label_value(claim);
        let labels = [
            (keys::SCHEDULE, of_run.meta.labels.get(keys::SCHEDULE)),
            (keys::CLAIM, Some(&*claim_label)),
        ];
        let present = |pairs: &[(&str, Option<&str>)]| {
            let pairs = pairs.iter();
            pairs
                .filter_map(|&(key, value)| Some((key, value?)))
                .collect()
        };
        Self {
            labels: present(&labels),
            annotations: present(&annotations),
        }
    }
}
