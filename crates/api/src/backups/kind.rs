//! The three kinds of backup, and their API groups.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Kind;

pub const SNAPSHOT_API: &str = "snapshot.storage.k8s.io";
pub const GROUP_SNAPSHOT_API: &str = "groupsnapshot.storage.k8s.io";
pub const GROUP_SNAPSHOT_VERSIONS: &[&str] = &["v1", "v1beta2", "v1beta1"];

pub const fn velero_kind(name: &'static str, plural: &'static str) -> Kind {
    Kind::namespaced("velero.io", &["v1"], name, plural)
}

/// The kind of object that a run creates.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum BackupKind {
    /// A snapshot of one claim.
    VolumeSnapshot,
    /// A snapshot of several claims at one moment.
    VolumeGroupSnapshot,
    /// A Velero Backup.
    VeleroBackup,
}

impl BackupKind {
    /// All three.
    pub const ALL: [Self; 3] = [
        Self::VolumeSnapshot,
        Self::VolumeGroupSnapshot,
        Self::VeleroBackup,
    ];

    /// The kind as the API server knows it.
    pub const fn api(self) -> Kind {
        match self {
            Self::VolumeSnapshot => {
                Kind::namespaced(SNAPSHOT_API, &["v1"], "VolumeSnapshot", "volumesnapshots")
            }
            Self::VolumeGroupSnapshot => Kind::namespaced(
                GROUP_SNAPSHOT_API,
                GROUP_SNAPSHOT_VERSIONS,
                "VolumeGroupSnapshot",
                "volumegroupsnapshots",
            ),
            Self::VeleroBackup => velero_kind("Backup", "backups"),
        }
    }
}
