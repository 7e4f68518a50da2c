//! Keeping the garbage collector off claims that their StatefulSet owns (`whenDeleted: Delete`).
//!
//! Orphaning can miss a dependent, which is then deleted for want of an owner. So such claims get
//! their Namespace as a second owner for the duration. Switching the StatefulSet to `Retain` would
//! do the same, but a GitOps tool would switch it back.

use holdkeeper_api::k8s::{Claim, StatefulSet};
use holdkeeper_api::volumes::{Anchored, Record};
use holdkeeper_api::{Meta, Target, Uid, View};
use holdkeeper_runtime::{Client, Error, Query, Write};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::step::OpenJournal;

/// A claim, with its owners as they are written.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Owned {
    meta: Meta,
    owners: Vec<Value>,
}

impl TryFrom<Value> for Owned {
    type Error = serde_json::Error;

    fn try_from(claim: Value) -> Result<Self, Self::Error> {
        let metadata = &claim["metadata"];
        Ok(Self {
            meta: Meta::deserialize(metadata)?,
            owners: metadata["ownerReferences"]
                .as_array()
                .cloned()
                .unwrap_or_default(),
        })
    }
}

/// Anchors each claim that the StatefulSet owns, or that its controller is about to make it own.
pub async fn hold(client: &Client, journal: &OpenJournal, set: &StatefulSet) -> Result<(), Error> {
    let namespace_uid = &journal.recreation.namespace_uid;
    for mut claim in claims(client, journal).await? {
        let owned_by = |uid: &Uid| {
            claim
                .meta
                .lifecycle
                .owners
                .iter()
                .any(|owner| owner.uid == *uid)
        };
        let ordinal = set
            .template_of(&claim.meta.key.name)
            .map(|(_, ordinal)| ordinal);
        let at_risk = owned_by(&set.meta.uid)
            || (set.owns_claims && ordinal.is_some_and(|ordinal| set.ordinals.contains(&ordinal)));
        let (marked, anchored) = (
            claim.meta.annotations.contains(Anchored::ANNOTATION),
            owned_by(namespace_uid),
        );
        if !at_risk || (marked && anchored) {
            continue;
        }
        if !anchored {
            let name = &set.key().namespace;
            claim.owners.push(json!({"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": namespace_uid}));
        }
        let record = Anchored {
            stateful_set: set.key().name.clone(),
            permanently: anchored,
        };
        write(client, &claim, Some(record)).await?;
    }
    Ok(())
}

/// Takes the anchors off, and hands the claims to whichever StatefulSet has the name now. Its own
/// controller would overlook those that have no pod.
pub async fn release(client: &Client, journal: &OpenJournal) -> Result<(), Error> {
    let (key, recreation) = (&journal.record.stateful_set, &journal.recreation);
    for mut claim in claims(client, journal).await? {
        let record = Anchored::read(&claim.meta).ok().flatten();
        let Some(record) = record.filter(|record| record.stateful_set == key.name) else {
            continue;
        };
        claim.owners.retain(|owner| {
            owner["uid"] != json!(recreation.old_uid)
                && (record.permanently || owner["uid"] != json!(recreation.namespace_uid))
        });
        // Read for each claim: naming an owner that has gone would have the claim deleted.
        let heir = client.get::<StatefulSet>(key).await?.filter(|set| {
            set.owns_claims
                && !set.meta.is_terminating()
                && set.template_of(&claim.meta.key.name).is_some()
        });
        if let Some(heir) = heir
            && !claim
                .owners
                .iter()
                .any(|owner| owner["controller"] == true || owner["uid"] == json!(heir.meta.uid))
        {
            claim.owners.push(json!({
                "apiVersion": "apps/v1",
                "kind": StatefulSet::KIND.name,
                "name": key.name,
                "uid": heir.meta.uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }));
        }
        write(client, &claim, None).await?;
    }
    Ok(())
}

async fn claims(client: &Client, journal: &OpenJournal) -> Result<Vec<Owned>, Error> {
    let query = Query::in_namespace(&journal.record.stateful_set.namespace);
    client.list_as(&Claim::KIND, &query).await
}

async fn write(client: &Client, claim: &Owned, record: Option<Anchored>) -> Result<(), Error> {
    let annotations = json!({Anchored::ANNOTATION: record.as_ref().map(Record::encode)});
    let patch = json!({"metadata": {"ownerReferences": claim.owners, "annotations": annotations}});
    client
        .write(Write::patch(Target::new(Claim::KIND, &claim.meta), patch))
        .await
        .map(drop)
}
