//! Keeps Argo CD from pruning a StatefulSet's pods and claims during a re-creation.
//!
//! Under label tracking, Argo CD prunes any object that has the application's label, has no owner
//! and is not in git. It counts a StatefulSet as the owner of its claims only while that exists. So
//! pods, and claims that [`super::anchor`] leaves alone, get their Namespace as an owner until the
//! journal is closed.

use holdkeeper_api::k8s::{Claim, Pod, StatefulSet};
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Event, Kind, Text, View};
use holdkeeper_runtime::{Client, Context, Error};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::owners::OwnedObject;
use crate::step::ParsedJournal;

/// On a pod or claim: Holdkeeper has made its Namespace an owner, until a re-creation ends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PruneGuard {
    stateful_set: Text,
}

impl VersionedAnnotation for PruneGuard {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/prune-guard";
}

/// Adds the Namespace as an owner of the pods and claims. A refusal is only a warning, since
/// `OwnerReferencesPermissionEnforcement` forbids this on some clusters, and most workloads are not
/// pruned.
pub async fn add(
    context: &Context,
    journal: &ParsedJournal,
    set: &StatefulSet,
) -> Result<(), Error> {
    for kind in [Claim::KIND, Pod::KIND] {
        match add_to_kind(&context.client, journal, set, kind).await {
            Err(error) if error.is_refusal() => {
                let message = format!(
                    "its {kind} have no owner while it is re-created, so Argo CD may prune them: {error}"
                );
                context.announce(Event::warning(set, "PruneGuardRefused", message));
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn add_to_kind(
    client: &Client,
    journal: &ParsedJournal,
    set: &StatefulSet,
    kind: Kind,
) -> Result<(), Error> {
    let namespace_uid = &journal.recreation.namespace_uid;
    for mut object in OwnedObject::list(client, kind, journal).await? {
        let is_member = object.is_owned_by(&set.meta.uid)
            || (kind == Claim::KIND && set.template_of(&object.meta.key.name).is_some());
        if is_member && !object.is_owned_by(namespace_uid) {
            object.add_namespace(namespace_uid);
            let stateful_set = set.key().name.clone();
            object
                .write(client, Some(PruneGuard { stateful_set }))
                .await?;
        }
    }
    Ok(())
}

pub async fn remove(client: &Client, journal: &ParsedJournal) -> Result<(), Error> {
    let namespace_uid = json!(journal.recreation.namespace_uid);
    for kind in [Claim::KIND, Pod::KIND] {
        for mut object in OwnedObject::list(client, kind, journal).await? {
            let record = PruneGuard::read(&object.meta).ok().flatten();
            if record.is_some_and(|record| record.stateful_set == journal.secret.stateful_set.name)
            {
                object.owners.retain(|owner| owner["uid"] != namespace_uid);
                object.write::<PruneGuard>(client, None).await?;
            }
        }
    }
    Ok(())
}
