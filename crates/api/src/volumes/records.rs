//! The annotations in which the volumes controller records a change, in the same write as the
//! change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::k8s::Claim;
use crate::{Index, Meta, Quantity, Text, Uid};

const FORMAT: u32 = 1;

/// A record that is damaged, or that a later release wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {0} is in a format that this release does not know")]
pub struct UnknownFormat(pub(super) &'static str);

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

/// A value that is kept as versioned JSON in one annotation.
pub trait VersionedAnnotation: Serialize + DeserializeOwned {
    /// The annotation's key.
    const ANNOTATION: &'static str;

    /// The record on an object, if it has one.
    fn read(meta: &Meta) -> Result<Option<Self>, UnknownFormat> {
        let decode = |text| match serde_json::from_str(text) {
            Ok(Versioned {
                format: FORMAT,
                record,
            }) => Ok(record),
            _ => Err(UnknownFormat(Self::ANNOTATION)),
        };
        let text = meta.annotations.get(Self::ANNOTATION);
        text.map(decode).transpose()
    }

    /// The annotation's value.
    fn encode(&self) -> String {
        let versioned = Versioned {
            format: FORMAT,
            record: self,
        };
        // Records are plain structs, which always serialize.
        serde_json::to_string(&versioned).unwrap_or_default()
    }
}

/// On a claim: the last change that Holdkeeper made to its spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The size, if Holdkeeper chose it. No other request is ever lowered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Quantity>,
    /// When the change was asked for.
    pub at: Timestamp,
}

impl VersionedAnnotation for Request {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/request";
}

/// On a claim: the keys that a policy has set, and so may change or withdraw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Synced {
    /// The policy's name.
    pub policy: Text,
    /// The keys of its labels.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<Text>,
    /// The keys of its annotations.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub annotations: BTreeSet<Text>,
    /// The policy's UID, if it has `claimDeletionPolicy: Delete`. It identifies the policy's claims
    /// once the StatefulSet is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_with: Option<Uid>,
}

impl VersionedAnnotation for Synced {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/synced";
}

impl Claim {
    /// The claims on which a VolumePolicy has set something.
    pub const SYNCED_BY: Index<Self> = Index {
        name: "policy",
        keys: |claim| match Synced::read(&claim.meta) {
            Ok(Some(synced)) => vec![claim.meta.key.sibling(synced.policy)],
            _ => Vec::new(),
        },
    };
}

/// On a claim that its StatefulSet owned when a re-creation began: the Namespace is a second owner
/// until the re-creation ends. That keeps the garbage collector from deleting the claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Anchored {
    /// The StatefulSet's name.
    pub stateful_set: Text,
    /// Whether the Namespace was an owner already, and so stays one.
    pub permanently: bool,
}

impl VersionedAnnotation for Anchored {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/anchored";
}

/// On a StatefulSet: the sizes that its manifest asked for, and that the webhook replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ManifestSizes {
    /// By claim template.
    pub sizes: BTreeMap<Text, Quantity>,
}

impl VersionedAnnotation for ManifestSizes {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/manifest-sizes";
}
