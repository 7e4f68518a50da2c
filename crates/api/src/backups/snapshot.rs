//! The kinds of the CSI snapshot controller.

use serde::Deserialize;

use super::backup::backup_view;
use super::kind::{GROUP_SNAPSHOT_API, GROUP_SNAPSHOT_VERSIONS, SNAPSHOT_API};
use super::{Backup, BackupKind, Progress};
use crate::{Kind, Meta, Quantity, Text, View};

backup_view!(
    /// A VolumeSnapshot.
    VolumeSnapshot,
    Wire,
    restore_size: Option<Quantity>,
    content_name: Option<Text>
);

impl VolumeSnapshot {
    /// The least size of a claim that is filled from it. Not every driver reports one.
    pub fn restore_size(&self) -> Option<Quantity> {
        self.restore_size
    }

    /// The name of the VolumeSnapshotContent that it is bound to.
    pub fn content_name(&self) -> Option<&Text> {
        self.content_name.as_ref()
    }
}

backup_view!(
    /// A VolumeGroupSnapshot, in whichever version is served.
    VolumeGroupSnapshot,
    Wire
);

/// A VolumeSnapshotClass.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct VolumeSnapshotClass {
    metadata: Meta,
    #[serde(default)]
    driver: Text,
}

impl VolumeSnapshotClass {
    /// The CSI driver whose volumes it is for.
    pub fn driver(&self) -> &Text {
        &self.driver
    }

    /// Whether a snapshot of that driver's volumes gets this class if it names none.
    pub fn is_default(&self) -> bool {
        let annotations = &self.metadata.annotations;
        annotations.get("snapshot.storage.kubernetes.io/is-default-class") == Some("true")
    }
}

impl View for VolumeSnapshotClass {
    const KIND: Kind = Kind::cluster(
        SNAPSHOT_API,
        &["v1"],
        "VolumeSnapshotClass",
        "volumesnapshotclasses",
    );

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// A VolumeGroupSnapshotClass.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct VolumeGroupSnapshotClass {
    metadata: Meta,
    #[serde(default)]
    driver: Text,
}

impl VolumeGroupSnapshotClass {
    /// The CSI driver whose volumes it is for.
    pub fn driver(&self) -> &Text {
        &self.driver
    }
}

impl View for VolumeGroupSnapshotClass {
    const KIND: Kind = Kind::cluster(
        GROUP_SNAPSHOT_API,
        GROUP_SNAPSHOT_VERSIONS,
        "VolumeGroupSnapshotClass",
        "volumegroupsnapshotclasses",
    );

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

type Wire = crate::k8s::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    source: WireSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSource {
    persistent_volume_claim_name: Option<Text>,
    volume_group_snapshot_content_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    ready_to_use: Option<bool>,
    creation_time: Option<Text>,
    error: Option<WireError>,
    volume_group_snapshot_name: Option<Text>,
    restore_size: Option<Quantity>,
    bound_volume_snapshot_content_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireError {
    message: Text,
}

impl Wire {
    fn errors(&self) -> u32 {
        self.status.error.is_some().into()
    }

    fn restore_size(&self) -> Option<Quantity> {
        let size = self.status.restore_size;
        size.filter(|size| *size > Quantity::ZERO)
    }

    fn content_name(&self) -> Option<Text> {
        self.status.bound_volume_snapshot_content_name.clone()
    }

    fn into_backup(self, kind: BackupKind) -> Backup {
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let mut owners = metadata.lifecycle.owners.iter();
        let owning_group = owners.find(|owner| owner.is(&VolumeGroupSnapshot::KIND));
        Backup {
            kind,
            progress: match (status.ready_to_use, &status.creation_time) {
                (Some(true), _) => Progress::Good,
                (_, Some(_)) => Progress::Cut,
                // An imported group has its data before it has a status, and must not be cancelled.
                _ if spec.source.volume_group_snapshot_content_name.is_some() => Progress::Cut,
                (_, None) => Progress::Running,
            },
            error: status.error.map(|error| error.message),
            claim: spec.source.persistent_volume_claim_name,
            group: status
                .volume_group_snapshot_name
                .or_else(|| owning_group.map(|group| group.name.clone())),
            began: status.creation_time.and_then(|time| time.parse().ok()),
            expires: None,
            coverage: None,
            meta: metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_imported_group_is_cut_from_the_start() {
        for (source, progress) in [
            (json!({"selector": {}}), Progress::Running),
            (
                json!({"volumeGroupSnapshotContentName": "kept"}),
                Progress::Cut,
            ),
        ] {
            let wire: Wire = serde_json::from_value(json!({"spec": {"source": source}})).unwrap();
            let group = wire.into_backup(BackupKind::VolumeGroupSnapshot);
            assert_eq!(group.progress, progress);
        }
    }
}
