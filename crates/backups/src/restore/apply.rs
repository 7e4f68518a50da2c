//! Makes a step's live checks, and then its write.

use holdkeeper_api::backups::{BackupView, Progress, VolumeSnapshot};
use holdkeeper_api::k8s::{Claim, ClaimPhase, Pod};
use holdkeeper_api::{Meta, Target};
use holdkeeper_runtime::{Client, Error, Query, Write};
use serde::Deserialize;

use super::reasons;
use super::step::{Action, Check, SCALER, Step};

pub async fn apply(step: &Step, client: &Client) -> Result<(), Error> {
    for check in &step.checks {
        if !holds(check, client).await? {
            return Err(Error::Stale);
        }
    }
    let result = client.write(write_of(step)).await;
    result.map(drop).map_err(|error| explain(step, error))
}

fn write_of(step: &Step) -> Write {
    let subject = step.subject.clone();
    match &step.action {
        Action::Create(manifest) => Write::create(subject.kind, &subject.key, manifest.clone()),
        Action::Patch(patch) => Write::patch(subject, patch.clone()),
        Action::Scale(patch) => Write::patch(subject, patch.clone()).managed_by(SCALER),
        Action::Delete => Write::delete(subject),
        Action::Status(status) => Write::status(&status.0, &status.1),
    }
}

async fn holds(check: &Check, client: &Client) -> Result<bool, Error> {
    Ok(match check {
        Check::Unchanged(target) => {
            let object = client.get_as::<Object>(&target.kind, &target.key).await?;
            object.is_some_and(|object| Target::new(target.kind, &object.metadata) == *target)
        }
        Check::SnapshotReady(key, uid) => {
            let snapshot = client.get::<VolumeSnapshot>(key).await?;
            snapshot.is_some_and(|it| {
                it.backup().meta.uid == *uid && it.backup().progress == Progress::Good
            })
        }
        Check::ClaimGone(key, uid) => {
            let claim = client.get::<Claim>(key).await?;
            claim.is_none_or(|claim| claim.meta.uid != *uid)
        }
        Check::SuccessorBound(key, volume) => client.get::<Claim>(key).await?.is_some_and(|it| {
            it.phase == ClaimPhase::Bound
                && !it.meta.is_terminating()
                && it.volume.as_ref() != Some(volume)
        }),
        Check::Unused(namespace, claims) => {
            let uses = |pod: &Pod| pod.claims.iter().any(|claim| claims.contains(claim));
            let query = Query::in_namespace(namespace);
            client.list_where(&query, uses).await?.is_empty()
        }
        Check::Admitted(step) => {
            match client
                .write(write_of(step).at_any_version().dry_run())
                .await
            {
                // Both errors come after admission has passed. The claim that is replaced still exists.
                Err(error) if error.is_already_exists() || error.is_quota_exceeded() => {}
                Err(error) => return Err(explain(step, error)),
                Ok(_) => {}
            }
            true
        }
    })
}

#[derive(Deserialize)]
struct Object {
    metadata: Meta,
}

/// Turns a refusal into the wait that names its remedy.
fn explain(step: &Step, error: Error) -> Error {
    let reason = if error.is_quota_exceeded() {
        Some(reasons::QUOTA_EXCEEDED)
    } else {
        step.if_refused.filter(|_| error.is_refusal())
    };
    match reason {
        Some(reason) => {
            let message = format!("cannot {step}: {error}");
            reason.wait(step.subject.object_ref(), message).into()
        }
        None => error.stale_if_exists(),
    }
}
