//! Patches a claim.

use holdkeeper_api::Target;
use holdkeeper_api::interlock::Intent;
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{Request, Synced, VersionedAnnotation};
use holdkeeper_runtime::{Client, Error, Write};
use serde_json::{Value, json};

use super::intent;
use crate::reasons;
use crate::step::{MetadataChange, SpecChange};
use crate::usage::record::Grown;

/// Makes both changes in one write. If that is refused, tries each alone and returns the refusal.
pub async fn update(
    client: &Client,
    claim: &Target,
    spec: Option<&SpecChange>,
    metadata: Option<&MetadataChange>,
) -> Result<(), Error> {
    let write = |spec, metadata| check_and_patch(client, claim, spec, metadata);
    let refused = |error: &Error| matches!(error, Error::Wait(_)) || error.is_refusal();
    match write(spec, metadata).await {
        Err(error) if refused(&error) && spec.is_some() && metadata.is_some() => {
            if write(spec, None).await.is_err_and(|error| refused(&error)) {
                write(None, metadata).await?;
            }
            Err(error)
        }
        outcome => outcome,
    }
}

async fn check_and_patch(
    client: &Client,
    claim: &Target,
    spec: Option<&SpecChange>,
    metadata: Option<&MetadataChange>,
) -> Result<(), Error> {
    let write = |claim| Write::patch(claim, merge_patch(spec, metadata));
    let mut claim = claim.clone();
    // Dry run first: if the API server dropped the change but kept our annotation, each write would
    // trigger another.
    if let Some(change) = spec {
        let dry_run = write(claim.clone()).dry_run();
        let result: Claim = client.write(dry_run).await?.decode()?;
        if change.size.is_some_and(|size| result.requested < size)
            || (change.attributes_class.is_some()
                && result.attributes_class.as_deref() != change.attributes_class.as_deref())
        {
            let message = format!("cannot {change}: the API server drops the change");
            return Err(reasons::CHANGE_DROPPED
                .wait(claim.object_ref(), message)
                .into());
        }
        // After the dry run, so that the intent of a refused change blocks no backup.
        if let Some(required_intent) = change.required_intent {
            claim = intent::set_and_check(client, claim, required_intent).await?;
        }
    }
    client.write(write(claim)).await.map(drop)
}

fn merge_patch(spec: Option<&SpecChange>, metadata: Option<&MetadataChange>) -> Value {
    let mut patch = json!({});
    if let Some(change) = metadata {
        patch["metadata"] = json!({"labels": change.labels, "annotations": change.annotations});
        patch["metadata"]["annotations"][Synced::ANNOTATION] =
            json!(change.synced.as_ref().map(VersionedAnnotation::encode));
    }
    if let Some(change) = spec {
        patch["metadata"]["annotations"][Request::ANNOTATION] = json!(change.annotation.encode());
        patch["metadata"]["annotations"][Intent::ANNOTATION] = Value::Null;
        if let Some(grown) = &change.grown {
            patch["metadata"]["annotations"][Grown::ANNOTATION] = json!(grown.encode());
        }
        if let Some(size) = change.size {
            patch["spec"]["resources"]["requests"]["storage"] = json!(size);
        }
        if let Some(class) = &change.attributes_class {
            patch["spec"]["volumeAttributesClassName"] = json!(class);
        }
    }
    patch
}
