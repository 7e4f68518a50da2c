//! Edits the `ownerReferences` of claims and pods.

use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Kind, Meta, Target, Uid};
use holdkeeper_runtime::{Client, Error, Query, Write};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::step::ParsedJournal;

/// An object with its `ownerReferences` as JSON, so that a patch keeps every field of them.
pub struct OwnedObject {
    kind: Kind,
    pub meta: Meta,
    pub owners: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(try_from = "Wire")]
struct Metadata(Meta, Vec<Value>);

#[derive(Deserialize)]
struct Wire {
    metadata: Value,
}

impl TryFrom<Wire> for Metadata {
    type Error = serde_json::Error;

    fn try_from(Wire { metadata }: Wire) -> Result<Self, Self::Error> {
        let owners = metadata["ownerReferences"].as_array().cloned();
        Ok(Self(
            Meta::deserialize(metadata)?,
            owners.unwrap_or_default(),
        ))
    }
}

impl OwnedObject {
    /// The objects of one kind in the namespace of a journal's StatefulSet, read live.
    pub async fn list(
        client: &Client,
        kind: Kind,
        journal: &ParsedJournal,
    ) -> Result<Vec<Self>, Error> {
        let query = Query::in_namespace(&journal.secret.stateful_set.namespace);
        let objects = client.list_as::<Metadata>(&kind, &query).await?.into_iter();
        let owned = objects.map(|Metadata(meta, owners)| Self { kind, meta, owners });
        Ok(owned.collect())
    }

    pub fn is_owned_by(&self, uid: &Uid) -> bool {
        let mut owners = self.meta.lifecycle.owners.iter();
        owners.any(|owner| owner.uid == *uid)
    }

    pub fn add_namespace(&mut self, uid: &Uid) {
        let name = &self.meta.key.namespace;
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": uid});
        self.owners.push(owner);
    }

    /// Patches the owners and the annotation `R` in one conditional write. `None` removes the
    /// annotation.
    pub async fn write<R: VersionedAnnotation>(
        &self,
        client: &Client,
        record: Option<R>,
    ) -> Result<(), Error> {
        let annotations = json!({R::ANNOTATION: record.as_ref().map(VersionedAnnotation::encode)});
        let patch =
            json!({"metadata": {"ownerReferences": self.owners, "annotations": annotations}});
        let target = Target::new(self.kind, &self.meta);
        client.write(Write::patch(target, patch)).await.map(drop)
    }
}
