//! The Secret from which a StatefulSet is created again after Holdkeeper has deleted it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{UnknownFormat, VersionedAnnotation};
use crate::k8s::{ClaimTemplate, SECRET, StatefulSet};
use crate::{Index, Key, Kind, Meta, Text, Uid, Version, View, WatchScope, digest};

/// The record of one StatefulSet's re-creation.
///
/// It is a Secret in the controller's namespace, because anyone who can write a journal can make
/// Holdkeeper create a workload. The view leaves out the manifest, which may hold credentials.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Journal {
    /// The Secret's metadata.
    pub meta: Meta,
    /// The StatefulSet.
    pub stateful_set: Key,
    /// The VolumePolicy that asked, which may be gone.
    pub policy: Key,
    /// What is being done, and how far it has come.
    pub recreation: Result<Recreation, UnknownFormat>,
}

/// The part of a journal whose format may change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recreation {
    /// How far it has come.
    pub phase: RecreationPhase,
    /// The StatefulSet that is replaced.
    pub old_uid: Uid,
    /// Its namespace. A later one of the same name may be another tenant's.
    pub namespace_uid: Uid,
    /// The revision that its pods run.
    pub revision: Text,
    /// Every claim template, as it should become.
    pub templates: Vec<ClaimTemplate>,
}

/// How far a re-creation has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name")]
pub enum RecreationPhase {
    /// No delete request of ours can take effect. If the StatefulSet disappears now, someone else
    /// deleted it, and it is not created again.
    Prepared,
    /// A deletion may have been sent.
    Deleting {
        /// The `resourceVersion` that the delete request has as its precondition.
        version: Version,
    },
    /// The new StatefulSet has been seen. If it disappears now, it is not created again.
    Created,
}

impl VersionedAnnotation for Recreation {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/recreation";
}

impl Journal {
    /// The label that every journal has, and its value.
    pub const LABEL: (&str, &str) = ("volumes.holdkeeper.dev/record", "journal");
    /// The annotation with the StatefulSet's namespace.
    pub const NAMESPACE: &str = "volumes.holdkeeper.dev/namespace";
    /// The annotation with the StatefulSet's name.
    pub const STATEFUL_SET: &str = "volumes.holdkeeper.dev/stateful-set";
    /// The annotation with the policy's name.
    pub const POLICY: &str = "volumes.holdkeeper.dev/policy";

    /// The journals of the StatefulSets in a namespace, under [`Key::cluster`] of its name.
    pub const FOR_NAMESPACE: Index<Self> = Index {
        name: "namespace",
        keys: |journal| vec![Key::cluster(journal.stateful_set.namespace.clone())],
    };

    /// Where a StatefulSet's journal is kept. It can have only one.
    pub fn key_for(controller_namespace: &str, stateful_set: &Key) -> Key {
        let name = format!(
            "holdkeeper-journal-{}",
            digest(&stateful_set.to_string(), 24)
        );
        Key::new(controller_namespace, name)
    }

    /// When the re-creation began.
    pub fn started(&self) -> Timestamp {
        self.meta.created.time()
    }

    /// Whether a claim may be the StatefulSet's, at any ordinal.
    pub fn covers(&self, claim: &Key) -> bool {
        let template = StatefulSet::template_name(&self.stateful_set.name, &claim.name);
        claim.namespace == self.stateful_set.namespace
            && template.is_some_and(|name| match &self.recreation {
                Ok(recreation) => recreation
                    .templates
                    .iter()
                    .any(|template| template.name == name),
                Err(_) => true,
            })
    }
}

impl View for Journal {
    const KIND: Kind = SECRET;
    const INDEXES: &'static [Index<Self>] = &[Self::FOR_NAMESPACE];
    const EXTENT: WatchScope = WatchScope::OwnLabelled(Self::LABEL.0, Self::LABEL.1);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Meta,
}

impl From<Wire> for Journal {
    fn from(Wire { metadata: meta }: Wire) -> Self {
        let annotation = |key| meta.annotations.get(key).unwrap_or_default();
        let recreation = Recreation::read(&meta);
        Self {
            stateful_set: Key::new(annotation(Self::NAMESPACE), annotation(Self::STATEFUL_SET)),
            policy: Key::new(annotation(Self::NAMESPACE), annotation(Self::POLICY)),
            recreation: recreation
                .and_then(|found| found.ok_or(UnknownFormat(Recreation::ANNOTATION))),
            meta,
        }
    }
}
