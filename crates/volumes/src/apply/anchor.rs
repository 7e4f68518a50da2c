//! Keeps the garbage collector from deleting claims that their StatefulSet owns (`whenDeleted:
//! Delete`).
//!
//! Orphaning can miss a dependent, which is then deleted because its owner is gone. So during a
//! re-creation such claims are anchored: they get their Namespace as a second owner. Setting
//! `whenDeleted: Retain` would work too, but a GitOps tool would revert it.

use holdkeeper_api::View;
use holdkeeper_api::k8s::{Claim, StatefulSet};
use holdkeeper_api::volumes::{Anchored, VersionedAnnotation};
use holdkeeper_runtime::{Client, Error};
use serde_json::json;

use super::owners::OwnedObject;
use crate::plan::mounts;
use crate::step::ParsedJournal;

/// Anchors each claim that the StatefulSet owns, or that its controller is about to make it own.
pub async fn add(client: &Client, journal: &ParsedJournal, set: &StatefulSet) -> Result<(), Error> {
    let namespace_uid = &journal.recreation.namespace_uid;
    for mut claim in OwnedObject::list(client, Claim::KIND, journal).await? {
        let at_risk = claim.is_owned_by(&set.meta.uid)
            || (set.owns_claims && mounts(set, &claim.meta.key.name));
        let marked = claim.meta.annotations.contains(Anchored::ANNOTATION);
        let anchored = claim.is_owned_by(namespace_uid);
        if !at_risk || (marked && anchored) {
            continue;
        }
        if !anchored {
            claim.add_namespace(namespace_uid);
        }
        let record = Anchored {
            stateful_set: set.key().name.clone(),
            permanently: anchored,
        };
        claim.write(client, Some(record)).await?;
    }
    Ok(())
}

/// Removes the Namespace from the claims' owners, and adds the StatefulSet that has the name now.
/// The StatefulSet controller would not do that for claims without a pod.
pub async fn remove(client: &Client, journal: &ParsedJournal) -> Result<(), Error> {
    let (key, recreation) = (&journal.secret.stateful_set, &journal.recreation);
    for mut claim in OwnedObject::list(client, Claim::KIND, journal).await? {
        let record = Anchored::read(&claim.meta).ok().flatten();
        let Some(record) = record.filter(|record| record.stateful_set == key.name) else {
            continue;
        };
        claim.owners.retain(|owner| {
            owner["uid"] != json!(recreation.old_uid)
                && (record.permanently || owner["uid"] != json!(recreation.namespace_uid))
        });
        // Read again for each claim: a reference to a deleted owner would get the claim deleted.
        let successor = client.get::<StatefulSet>(key).await?.filter(|set| {
            set.owns_claims
                && !set.meta.is_terminating()
                && set.template_of(&claim.meta.key.name).is_some()
        });
        if let Some(successor) = successor
            && !claim.owners.iter().any(|owner| {
                owner["controller"] == true || owner["uid"] == json!(successor.meta.uid)
            })
        {
            claim.owners.push(json!({
                "apiVersion": "apps/v1",
                "kind": StatefulSet::KIND.name,
                "name": key.name,
                "uid": successor.meta.uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }));
        }
        claim.write::<Anchored>(client, None).await?;
    }
    Ok(())
}
