//! Writes a claim's intent to expand, so that an expansion and a snapshot cannot both start.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::interlock::{EXPANSION_FOR_SNAPSHOT, Intent, Obstacle, Stage, cut_of};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Target, View};
use holdkeeper_runtime::{Client, Error, Query, Write};
use jiff::Timestamp;
use serde_json::json;

use crate::step::RequiredIntent;

/// Writes the intent, and then lists the schedules live. Returns the updated claim if no snapshot
/// of it is in progress, and a wait otherwise.
pub async fn set_and_check(
    client: &Client,
    mut claim: Target,
    RequiredIntent { intent, recorded }: RequiredIntent,
) -> Result<Target, Error> {
    let subject = claim.object_ref();
    let wait = |snapshot| {
        EXPANSION_FOR_SNAPSHOT
            .wait(&subject, snapshot)
            .until(intent.until)
    };
    // Check before writing too, or a stale cache would flip the intent at each reconcile.
    if recorded.is_some_and(|recorded| recorded.stage == Stage::Waiting)
        && let Some(snapshot) = snapshot_in_progress(client, &claim).await?
    {
        return Err(wait(snapshot).into());
    }
    if recorded != Some(intent) {
        claim = set(client, claim, Some(intent)).await?;
    }
    let Some(snapshot) = snapshot_in_progress(client, &claim).await? else {
        return Ok(claim);
    };
    let stage = Stage::Waiting;
    set(client, claim, Some(Intent { stage, ..intent })).await?;
    Err(wait(snapshot).into())
}

pub async fn set(client: &Client, claim: Target, intent: Option<Intent>) -> Result<Target, Error> {
    let patch = json!({"metadata": {"annotations": {Intent::ANNOTATION: intent.as_ref().map(VersionedAnnotation::encode)}}});
    let claim: Claim = client.write(Write::patch(claim, patch)).await?.decode()?;
    Ok(claim.target())
}

async fn snapshot_in_progress(client: &Client, claim: &Target) -> Result<Option<Obstacle>, Error> {
    let query = Query::in_namespace(&claim.key.namespace);
    let schedules = client.list::<BackupSchedule>(&query).await?;
    Ok(cut_of(&claim.key, &schedules, Timestamp::now()))
}
