//! The part of an object's metadata that we keep.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::pooled;
use crate::{Key, Kind, Labels, Moment, Shared, Text, Uid};

/// A `resourceVersion`. Within one kind, a later write has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Text", into = "String")]
pub struct Version(u64);

impl From<u64> for Version {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl TryFrom<Text> for Version {
    type Error = std::num::ParseIntError;

    fn try_from(text: Text) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    /// The owner's group and version.
    pub api_version: Text,
    /// The owner's kind.
    pub kind: Text,
    /// The owner's name.
    pub name: Text,
    /// The owner's UID.
    pub uid: Uid,
    /// Whether this owner manages the object.
    pub controller: bool,
}

impl Owner {
    /// Whether the owner is of `kind`, and not of another group's kind with the same name.
    pub fn is(&self, kind: &Kind) -> bool {
        let group = self
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        self.kind == kind.name && group == kind.group
    }
}

/// An object's metadata, without `managedFields` and kubectl's copy of the manifest.
///
/// Equality ignores [`Meta::version`], so that a change to a field that no view holds compares
/// equal and wakes no controller.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Meta {
    /// Namespace and name.
    pub key: Key,
    /// The UID.
    pub uid: Uid,
    /// The `resourceVersion`.
    pub version: Version,
    /// When the object was created.
    pub created: Moment,
    /// All labels.
    pub labels: Labels,
    /// The annotations; a view may keep only some.
    pub annotations: Labels,
    /// The generation, the owners and the state of its deletion.
    pub lifecycle: Shared<Lifecycle>,
}

/// The metadata that is often equal across objects, such as a StatefulSet's pods, and so is stored
/// once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lifecycle {
    /// `metadata.generation`.
    pub generation: i64,
    /// `metadata.deletionTimestamp`.
    pub deleted: Option<Moment>,
    /// The finalizers, in order.
    pub finalizers: Vec<Text>,
    /// The owners.
    pub owners: Vec<Owner>,
}

impl Meta {
    /// The label that, set to `true`, keeps one of Holdkeeper's own records out of Velero's backups.
    /// It never goes on a user's object.
    pub const EXCLUDE_FROM_BACKUP: &str = "velero.io/exclude-from-backup";

    /// Whether Velero restored the object from a backup. If it is one of our records, the work that
    /// it describes is out of date.
    pub fn is_restored(&self) -> bool {
        self.labels.contains("velero.io/restore-name")
    }

    /// The owner that manages the object.
    pub fn controller(&self) -> Option<&Owner> {
        self.lifecycle.owners.iter().find(|owner| owner.controller)
    }

    /// Whether `name` is among the finalizers.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.lifecycle
            .finalizers
            .iter()
            .any(|finalizer| finalizer == name)
    }

    /// Whether deletion has been asked for.
    pub fn is_terminating(&self) -> bool {
        self.lifecycle.deleted.is_some()
    }
}

impl PartialEq for Meta {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            key,
            uid,
            version: _,
            created,
            labels,
            annotations,
            lifecycle,
        } = self;
        (key, uid, created) == (&other.key, &other.uid, &other.created)
            && (labels, annotations) == (&other.labels, &other.annotations)
            && *lifecycle == other.lifecycle
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    namespace: Text,
    name: Text,
    uid: Uid,
    resource_version: Version,
    generation: i64,
    creation_timestamp: Option<Moment>,
    deletion_timestamp: Option<Moment>,
    labels: Labels,
    annotations: Labels,
    finalizers: Vec<Text>,
    owner_references: Vec<Owner>,
}

impl From<Wire> for Meta {
    fn from(mut wire: Wire) -> Self {
        wire.annotations
            .retain(|key| key != "kubectl.kubernetes.io/last-applied-configuration");
        wire.finalizers.shrink_to_fit();
        wire.owner_references.shrink_to_fit();
        Self {
            key: Key::new(pooled(wire.namespace), wire.name),
            uid: wire.uid,
            version: wire.resource_version,
            created: wire.creation_timestamp.unwrap_or_default(),
            labels: wire.labels,
            annotations: wire.annotations,
            lifecycle: Shared::from(Lifecycle {
                generation: wire.generation,
                deleted: wire.deletion_timestamp,
                finalizers: wire.finalizers,
                owners: wire.owner_references,
            }),
        }
    }
}
