//! The writes of a re-creation. Each can be repeated.

use std::sync::Arc;

use holdkeeper_api::k8s::{ClaimTemplate, Pod, SECRET, StatefulSet};
use holdkeeper_api::volumes::{Journal, Recreation, RecreationPhase, VersionedAnnotation};
use holdkeeper_api::{Key, Kind, Meta, Reason, Target, Uid, View};
use holdkeeper_runtime::{Client, Context, Error, Query, Write};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{anchor, manifest, prune_guard};
use crate::step::ParsedJournal;
use crate::{plan, reasons};

const NAMESPACE: Kind = Kind::cluster("", &["v1"], "Namespace", "namespaces");
/// The key of the manifest in the Secret.
const MANIFEST: &str = "statefulset.json";

/// Creates the journal, after dry runs have shown that the deletion and the creation are allowed.
pub async fn open(
    client: &Client,
    policy: &str,
    set: &StatefulSet,
    templates: &[ClaimTemplate],
) -> Result<(), Error> {
    let key = set.key();
    let (_, manifest) = dry_run_recreation(client, &set.target(), templates).await?;
    let recreation = Recreation {
        phase: RecreationPhase::Prepared,
        old_uid: set.meta.uid.clone(),
        namespace_uid: namespace_uid(client, key).await?.ok_or(Error::Stale)?,
        revision: set.update_revision.clone(),
        templates: templates.to_vec(),
    };
    let labels = [Journal::LABEL, (Meta::EXCLUDE_FROM_BACKUP, "true")];
    let annotations = [
        (Journal::NAMESPACE, key.namespace.as_str()),
        (Journal::STATEFUL_SET, key.name.as_str()),
        (Journal::POLICY, policy),
        (Recreation::ANNOTATION, &recreation.encode()),
    ];
    let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    let secret = Secret {
        metadata: ObjectMeta {
            labels: Some(labels.map(owned).into()),
            annotations: Some(annotations.map(owned).into()),
            ..ObjectMeta::default()
        },
        data: Some([(MANIFEST.into(), ByteString(manifest.to_string().into()))].into()),
        ..Secret::default()
    };
    let key = Journal::key_for(client.own_namespace(), key);
    let create = Write::create(SECRET, &key, json!(secret));
    let outcome = client.write(create).await;
    outcome.map(drop).map_err(Error::stale_if_exists)
}

/// Deletes exactly the version of the StatefulSet that the journal holds.
pub async fn delete(
    context: &Context,
    journal: &ParsedJournal,
    target: &Target,
) -> Result<(), Error> {
    let client = &context.client;
    let (set, manifest) = dry_run_recreation(client, target, &journal.recreation.templates).await?;
    anchor::add(client, journal, &set).await?;
    prune_guard::add(context, journal, &set).await?;
    // Read the pods live: one may have been replaced without a change to the StatefulSet.
    let pods = live_pods(client, &set).await?;
    if !plan::is_safe_to_delete(&set, &pods, &context.flags, Timestamp::now()) {
        return Err(Error::Stale);
    }
    let recreation = Recreation {
        phase: RecreationPhase::Deleting {
            version: target.version,
        },
        revision: set.update_revision,
        ..journal.recreation.clone()
    };
    let mut patch = recreation_patch(&recreation);
    patch["data"] = json!({MANIFEST: ByteString(manifest.to_string().into())});
    let save = Write::patch(journal.secret.target(), patch);
    client.write(save).await?;
    client.write(Write::orphan(target.clone())).await.map(drop)
}

/// Creates the successor. If its namespace has gone, drops the journal and returns `None`.
pub async fn create(
    client: &Client,
    journal: &ParsedJournal,
) -> Result<Option<StatefulSet>, Error> {
    let key = &journal.secret.stateful_set;
    if namespace_uid(client, key).await?.as_ref() != Some(&journal.recreation.namespace_uid) {
        client.write(Write::delete(journal.secret.target())).await?;
        return Ok(None);
    }
    let create = create_request(key, saved_manifest(client, journal).await?);
    let reply = client.write(create).await.map_err(Error::stale_if_exists)?;
    reply.decode().map(Some)
}

/// Restores the successor's `managedFields`, and enters the phase `Created`. The API server makes
/// the creator the manager of every field, which would make the next server-side apply conflict.
pub async fn confirm(client: &Client, journal: &ParsedJournal) -> Result<(), Error> {
    let manifest = saved_manifest(client, journal).await?;
    let (set, raw) = read(client, &journal.secret.stateful_set).await?;
    if set.meta.uid == journal.recreation.old_uid {
        return Err(Error::Stale);
    }
    if let Some(managers) = manifest::restored_managers(&manifest, &raw) {
        let patch = json!({"metadata": {"managedFields": managers}});
        client.write(Write::patch(set.target(), patch)).await?;
    }
    set_phase(client, journal, RecreationPhase::Created).await
}

/// Removes the Namespace from the owners of claims and pods, and deletes the journal.
pub async fn close(client: &Client, journal: &ParsedJournal) -> Result<(), Error> {
    anchor::remove(client, journal).await?;
    prune_guard::remove(client, journal).await?;
    client.write(Write::delete(journal.secret.target())).await?;
    Ok(())
}

/// The successor's manifest, as this version of the journal has it.
async fn saved_manifest(client: &Client, journal: &ParsedJournal) -> Result<Value, Error> {
    let (key, version) = (journal.secret.key(), journal.secret.meta.version);
    let secret = client.get_as::<Secret>(&SECRET, key).await?;
    let secret = secret.filter(|secret| json!(secret.metadata.resource_version) == json!(version));
    let data = secret.ok_or(Error::Stale)?.data.unwrap_or_default();
    let bytes = data.get(MANIFEST);
    let manifest = bytes.and_then(|bytes| serde_json::from_slice(&bytes.0).ok());
    manifest.filter(Value::is_object).ok_or_else(|| {
        let message = format!("the journal's {MANIFEST} is damaged");
        let wait = Reason::UNREADABLE.wait(journal.secret.object_ref(), message);
        wait.into()
    })
}

/// Tries the deletion and the creation as dry runs. Returns the StatefulSet and its successor.
async fn dry_run_recreation(
    client: &Client,
    target: &Target,
    templates: &[ClaimTemplate],
) -> Result<(StatefulSet, Value), Error> {
    let (set, raw) = read(client, &target.key).await?;
    if set.target() != *target {
        return Err(Error::Stale);
    }
    let manifest = manifest::successor(&raw, templates);
    let delete = Write::orphan(target.clone()).dry_run();
    client.write(delete).await?;
    let create = create_request(&target.key, manifest.clone()).dry_run();
    match client.write(create).await {
        // Both errors come after admission has passed. The quota still counts the old StatefulSet.
        Err(error) if error.is_already_exists() || error.is_quota_exceeded() => {}
        Err(error) => return Err(error),
        Ok(_) => return Err(Error::Stale),
    }
    check_pod_template(client, target, &manifest).await?;
    Ok((set, manifest))
}

/// Fails if admission would change the new StatefulSet's pod template, which would roll the pods.
/// Only a dry run under an unused name returns the result. If that is refused, the check is
/// skipped.
async fn check_pod_template(
    client: &Client,
    target: &Target,
    manifest: &Value,
) -> Result<(), Error> {
    const UNUSED_NAME: &str = "holdkeeper-rehearsal";
    let create = create_request(&target.key.sibling(UNUSED_NAME), manifest.clone()).dry_run();
    let admitted: Value = match client.write(create).await {
        Err(error) if matches!(error.code(), Some(400 | 403 | 409 | 422)) => return Ok(()),
        outcome => outcome?.decode()?,
    };
    let pod_template = |set: &Value| {
        set["spec"]["template"]
            .to_string()
            .replace(UNUSED_NAME, &target.key.name)
    };
    if pod_template(&admitted) == pod_template(manifest) {
        return Ok(());
    }
    let message = "admission would change its pod template on creation, and so restart its pods";
    Err(reasons::POD_TEMPLATE_MUTATED
        .wait(target.object_ref(), message)
        .into())
}

fn create_request(key: &Key, mut manifest: Value) -> Write {
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    Write::create(StatefulSet::KIND, key, manifest).managed_by(manifest::CREATOR)
}

async fn read(client: &Client, key: &Key) -> Result<(StatefulSet, Value), Error> {
    let raw = client.get_as::<Value>(&StatefulSet::KIND, key).await?;
    let raw = raw.ok_or(Error::Stale)?;
    let set = StatefulSet::deserialize(&raw).map_err(|error| Error::Decode {
        kind: StatefulSet::KIND.name,
        cause: error.to_string(),
    })?;
    Ok((set, raw))
}

async fn live_pods(client: &Client, set: &StatefulSet) -> Result<Vec<Arc<Pod>>, Error> {
    let mut query = Query::in_namespace(&set.key().namespace);
    for (key, value) in set.selector.match_labels.iter() {
        query = query.labelled(key, value);
    }
    let pods = client.list::<Pod>(&query).await?;
    Ok(pods.into_iter().map(Arc::new).collect())
}

/// The UID of an object's Namespace, unless that is deleted or terminating.
async fn namespace_uid(client: &Client, of: &Key) -> Result<Option<Uid>, Error> {
    #[derive(Deserialize)]
    struct Namespace {
        metadata: Meta,
    }
    let key = Key::cluster(of.namespace.clone());
    let namespace = client.get_as::<Namespace>(&NAMESPACE, &key).await?;
    let meta = namespace.map(|namespace| namespace.metadata);
    Ok(meta.filter(|meta| !meta.is_terminating()).map(|it| it.uid))
}

pub async fn set_phase(
    client: &Client,
    journal: &ParsedJournal,
    phase: RecreationPhase,
) -> Result<(), Error> {
    let patch = recreation_patch(&Recreation {
        phase,
        ..journal.recreation.clone()
    });
    let write = Write::patch(journal.secret.target(), patch);
    client.write(write).await.map(drop)
}

fn recreation_patch(recreation: &Recreation) -> Value {
    json!({"metadata": {"annotations": {Recreation::ANNOTATION: recreation.encode()}}})
}
