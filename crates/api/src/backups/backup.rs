//! What the three kinds of backup have in common.

use std::sync::Arc;

use jiff::Timestamp;

use super::{BackupKind, Coverage, keys};
use crate::{Index, Key, Meta, ObjectRef, Target, Text, Uid, View};

/// How far a backup has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has not started, or is still capturing its data.
    Running,
    /// A snapshot that has been taken (it has a `creationTime`), but is not `readyToUse` yet.
    Cut,
    /// It can be restored from.
    Good,
    /// A Velero Backup that is PartiallyFailed.
    Partial,
    /// A Velero Backup that is Failed or FailedValidation.
    Failed,
    /// It is being deleted.
    Leaving,
}

/// A VolumeSnapshot, VolumeGroupSnapshot or Velero Backup, whoever created it.
#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    /// Which of the three it is.
    pub kind: BackupKind,
    /// The metadata.
    pub meta: Meta,
    /// How far it has come.
    pub progress: Progress,
    /// The error that its controller reports. A snapshot with an error may still succeed.
    pub error: Option<Text>,
    /// The claim that a VolumeSnapshot was taken of, from its immutable source.
    pub claim: Option<Text>,
    /// The VolumeGroupSnapshot that a VolumeSnapshot is a member of.
    pub group: Option<Text>,
    /// When a snapshot was cut, or Velero began a Backup. One that was synced from a bucket is older
    /// than its object.
    pub began: Option<Timestamp>,
    /// When Velero will delete it.
    pub expires: Option<Timestamp>,
    /// What a Velero Backup covers; kept only while it is unfinished or good.
    pub coverage: Option<Box<Coverage>>,
}

impl Backup {
    /// The object's name.
    pub fn name(&self) -> &Text {
        &self.meta.key.name
    }

    /// The object's identity and version, for a step or a conditional write.
    pub fn target(&self) -> Target {
        Target::new(self.kind.api(), &self.meta)
    }

    /// Refers to the object from a wait.
    pub fn object_ref(&self) -> ObjectRef {
        self.kind.api().object(&self.meta.key)
    }

    /// The scheduled time that it was created for, from [`keys::SLOT`].
    pub fn slot(&self) -> Option<Timestamp> {
        self.meta.annotations.get(keys::SLOT)?.parse().ok()
    }

    /// When it was started: its slot, or else [`Self::began`], or else when its object was created.
    pub fn started(&self) -> Timestamp {
        self.slot()
            .or(self.began)
            .unwrap_or(self.meta.created.time())
    }

    /// The BackupSchedule that created it, which may be gone or in another cluster.
    pub fn creator(&self) -> Option<Uid> {
        self.meta.labels.get(keys::SCHEDULE_UID).map(Uid::from)
    }

    /// Whether it has yet to succeed or fail.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.progress, Progress::Running | Progress::Cut)
    }

    /// Whether [`keys::HOLD`] exempts it from pruning.
    pub fn is_held(&self) -> bool {
        [&self.meta.annotations, &self.meta.labels]
            .into_iter()
            .filter_map(|map| map.get(keys::HOLD))
            .any(|value| !value.trim().eq_ignore_ascii_case("false"))
    }

    fn index_keys(&self) -> Vec<Key> {
        let indexed = [
            keys::SCHEDULE,
            keys::SCHEDULE_UID,
            keys::HISTORY_ID,
            keys::VELERO_SCHEDULE,
        ];
        let namespace = &self.meta.key.namespace;
        indexed
            .into_iter()
            .filter_map(|label| Some(labelled(namespace, label, self.meta.labels.get(label)?)))
            .collect()
    }
}

/// The view of one kind of backup.
pub trait BackupView: View {
    /// Finds backups by a label that names their schedule, under a key from [`labelled`].
    const BY_LABEL: Index<Self> = Index {
        name: "label",
        keys: |view| view.backup().index_keys(),
    };

    /// The backups that are still capturing their data, under the default key.
    const RUNNING: Index<Self> = Index {
        name: "running",
        keys: |view| {
            Vec::from_iter((view.backup().progress == Progress::Running).then(Key::default))
        },
    };

    /// The members of a group, under the group's key.
    const IN_GROUP: Index<Self> = Index {
        name: "group",
        keys: |view| {
            let group = view.backup().group.clone();
            Vec::from_iter(group.map(|group| view.key().sibling(group)))
        },
    };

    /// The backup.
    fn backup(&self) -> &Arc<Backup>;

    /// How many errors its controller reports.
    fn errors(&self) -> u32 {
        0
    }
}

/// The index key for a label and its value, within one namespace.
pub fn labelled(namespace: &str, label: &str, value: &str) -> Key {
    Key::new(namespace, format!("{label}={value}"))
}

/// Declares the view of one kind of backup, decoded through `$wire`. Each `$field` is one that only
/// this kind has, and is filled by the method of `$wire` with that name.
macro_rules! backup_view {
    ($(#[$doc:meta])* $view:ident, $wire:ty $(, $field:ident: $type:ty)*) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $view {
            backup: std::sync::Arc<$crate::backups::Backup>,
            errors: u32,
            $($field: $type,)*
        }

        impl<'de> serde::Deserialize<'de> for $view {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let wire = <$wire>::deserialize(from)?;
                let errors = wire.errors();
                $(let $field = wire.$field();)*
                let mut backup = wire.into_backup(BackupKind::$view);
                if backup.meta.is_terminating() {
                    backup.progress = Progress::Leaving;
                }
                Ok(Self { backup: backup.into(), errors $(, $field)* })
            }
        }

        impl View for $view {
            const KIND: Kind = BackupKind::$view.api();
            const INDEXES: &'static [$crate::Index<Self>] = &[
                <Self as $crate::backups::BackupView>::BY_LABEL,
                <Self as $crate::backups::BackupView>::RUNNING,
                <Self as $crate::backups::BackupView>::IN_GROUP,
            ];

            fn meta(&self) -> &Meta {
                &self.backup.meta
            }
        }

        impl $crate::backups::BackupView for $view {
            fn backup(&self) -> &std::sync::Arc<Backup> {
                &self.backup
            }

            fn errors(&self) -> u32 {
                self.errors
            }
        }
    };
}
pub(super) use backup_view;
