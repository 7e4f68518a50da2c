//! Creates backups.

use holdkeeper_api::Reason;
use holdkeeper_api::interlock::{RUN_FOR_EXPANSION, Restoring, against_snapshot};
use holdkeeper_api::k8s::Claim;
use holdkeeper_runtime::{Context, Error};
use jiff::Timestamp;

use crate::new_backup::NewBackup;
use crate::observe::is_mounted;
use crate::step::CreateBatch;

pub async fn create(backup: &NewBackup, context: &Context) -> Result<(), Error> {
    context.client.write(backup.create()).await.map(drop)
}

/// Turns the refusal of a create into a wait of the backup, so that other backups go on.
pub fn refusal(backup: &NewBackup, error: Error) -> Error {
    if !error.is_refusal() {
        return error.stale_if_exists();
    }
    let subject = backup.kind.api().object(&backup.key);
    Reason::REFUSED
        .wait(subject, format!("cannot be created: {error}"))
        .into()
}

/// Creates a batch. Goes on after an error that concerns one backup, and returns the first such.
pub async fn create_batch(batch: &CreateBatch, context: &Context) -> Result<(), Error> {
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
            Err(error) if error.is_refusal() => {
                // A ResourceQuota covers the namespace, so it would refuse the others too.
                let is_quota = error.is_quota_exceeded();
                outcome = outcome.and(Err(refusal(backup, error)));
                if is_quota {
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
pub async fn check_claims_idle(backup: &NewBackup, context: &Context) -> Result<(), Error> {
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
