//! The writes behind each step.

mod prune;
mod request;
mod velero;

use holdkeeper_api::interlock::{RUN_FOR_EXPANSION, Restoring, against_snapshot};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Reason, View};
use holdkeeper_runtime::{Context, Error, Write};
use jiff::Timestamp;

use self::request::{create, is_forbidden_or_invalid};
use crate::drill;
use crate::observe::{ClaimLists, is_mounted};
use crate::outlive::ContentPatch;
use crate::plan::snapshot_patch;
use crate::step::{CreateBatch, NewBackup, Step};

pub async fn apply(step: &Step, claim_lists: &ClaimLists, context: &Context) -> Result<(), Error> {
    match step {
        Step::StartRun {
            schedule,
            details,
            first_batch,
        } => {
            context
                .client
                .write(Write::status(schedule, details))
                .await?;
            create_batch(first_batch, context).await
        }
        Step::Create { batch, .. } => create_batch(batch, context).await,
        Step::Prune {
            schedule,
            policy,
            deletions,
        } => prune::prune(schedule, policy, deletions, claim_lists, context).await,
        Step::DeleteUncut { schedule, snapshot } => {
            prune::delete_uncut(schedule, snapshot, context).await
        }
        Step::PatchSnapshot { snapshot, patch } => {
            // Unconditional, since the snapshot controller updates the object but not these keys.
            let write =
                Write::patch(snapshot.target(), snapshot_patch(snapshot, patch)).at_any_version();
            context.client.write(write).await.map(drop)
        }
        Step::PatchContent(ContentPatch { content, patch, .. }) => {
            let write = Write::patch(content.target(), patch.clone());
            context.client.write(write).await.map(drop)
        }
        Step::Drill { schedule, step } => drill::apply(schedule, step, context).await,
        Step::RunVeleroSchedule {
            schedule,
            slot,
            backup,
            check_overlap,
        } => velero::run(schedule, *slot, backup, *check_overlap, context).await,
        Step::PatchVeleroSchedule {
            schedule,
            status,
            skipped,
        } => velero::patch_status(schedule.clone(), status, *skipped, context).await,
    }
}

/// Creates a batch. Goes on after an error that concerns one backup, and returns the first such.
async fn create_batch(batch: &CreateBatch, context: &Context) -> Result<(), Error> {
    let (mut remaining, mut outcome) = (batch.limit, Ok(()));
    for backup in &batch.candidates {
        if remaining == 0 {
            break;
        }
        if batch.check_expansions {
            match check_claims_idle(backup, context).await {
                Ok(()) => {}
                Err(error @ (Error::Wait(_) | Error::Decode { .. })) => {
                    outcome = outcome.and(Err(error));
                    continue;
                }
                Err(error) => return Err(error),
            }
        }
        match create(backup, context).await {
            Ok(()) => remaining -= 1,
            // A later reconcile checks who created it, once it is in the cache.
            Err(error) if error.is_already_exists() => {
                remaining -= 1;
                outcome = outcome.and(Err(Error::Stale));
            }
            Err(error) if is_forbidden_or_invalid(&error) => {
                let subject = backup.kind.api().object(&backup.key);
                let wait = Reason::REFUSED.wait(subject, format!("cannot be created: {error}"));
                outcome = outcome.and(Err(wait.into()));
                // A ResourceQuota covers the namespace, so it would refuse the others too.
                if error.is_quota_exceeded() {
                    break;
                }
            }
            // The object may have been created despite the error, so it counts.
            Err(error) if matches!(error.code(), Some(500..)) => {
                remaining -= 1;
                outcome = outcome.and(Err(error));
            }
            Err(error) => return Err(error),
        }
    }
    outcome
}

/// Reads the backup's claims live, and fails if one is being expanded or restored. The run is in
/// the status by now, so such work that starts after this read waits for the run.
async fn check_claims_idle(backup: &NewBackup, context: &Context) -> Result<(), Error> {
    for name in &backup.claims {
        let key = backup.key.sibling(name.clone());
        let Some(claim) = context.client.get::<Claim>(&key).await? else {
            continue;
        };
        let (subject, now) = (backup.kind.api().object(&backup.key), Timestamp::now());
        Restoring::check_snapshot(&subject, &claim, now)?;
        if let Some(obstacle) = against_snapshot(&claim, is_mounted(&key, &context.cache), now) {
            return Err(RUN_FOR_EXPANSION.wait(&subject, obstacle).into());
        }
    }
    Ok(())
}
