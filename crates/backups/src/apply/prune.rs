//! Deleting backups.

use holdkeeper_api::backups::velero::DeleteBackupRequest;
use holdkeeper_api::backups::{Backup, BackupKind, BackupSchedule};
use holdkeeper_api::{Event, Key, Reason, View};
use holdkeeper_runtime::{Context, Error, Write};
use jiff::Timestamp;

use crate::observe::{ClaimLists, History, is_same_generation};
use crate::outlive;
use crate::plan::{deletion_request, is_awaited};
use crate::retention::{self, Deletion, RetentionPolicy};

/// Evaluates retention again on live reads, and deletes the backups that both evaluations select.
/// The cache may lack an edit, a hold, a restore, or the deletion of a backup that was to stay.
pub async fn prune(
    planned_for: &BackupSchedule,
    policy: &RetentionPolicy,
    planned: &[Deletion],
    claim_lists: &ClaimLists,
    context: &Context,
) -> Result<(), Error> {
    let live = context
        .client
        .get::<BackupSchedule>(planned_for.key())
        .await?;
    let schedule = live
        .filter(|live| {
            is_same_generation(&live.meta, &planned_for.meta) && !live.meta.is_terminating()
        })
        .ok_or(Error::Stale)?;
    let history = History::live(
        &schedule,
        claim_lists,
        &context.client,
        &context.cache,
        &context.flags,
    )
    .await?;
    let mut deletions =
        retention::evaluate(policy, &schedule, &history, Timestamp::now()).deletions;
    deletions.retain(|live| {
        planned
            .iter()
            .any(|planned| planned.backup.meta.uid == live.backup.meta.uid)
    });
    if deletions.is_empty() {
        return Err(Error::Stale);
    }

    let mut outcome = Ok(());
    for deletion in &deletions {
        let (backup, cause) = (&deletion.backup, deletion.cause);
        match delete(deletion, context).await {
            Ok(()) => context.announce(Event::normal(
                &schedule,
                "Pruning",
                format!("deleting {}, {cause}", backup.name()),
            )),
            Err(error) if error.is_stale() || error.is_already_exists() => {
                outcome = outcome.and(Err(Error::Stale));
            }
            Err(error) if error.is_refusal() => {
                let wait = Reason::REFUSED
                    .wait(backup.object_ref(), format!("cannot be deleted: {error}"));
                outcome = outcome.and(Err(wait.into()));
            }
            Err(error @ Error::Wait(_)) => outcome = outcome.and(Err(error)),
            Err(error) => return Err(error),
        }
    }
    outcome
}

async fn delete(deletion: &Deletion, context: &Context) -> Result<(), Error> {
    let backup = &deletion.backup;
    let write = match backup.kind {
        BackupKind::VeleroBackup => {
            // Deleting the object would leave the data, and Velero would sync it back.
            let (key, manifest) = deletion_request(backup, deletion.attempt);
            Write::create(DeleteBackupRequest::KIND, &key, manifest)
        }
        BackupKind::VolumeSnapshot if outlive::is_allowed(&context.flags) => {
            return outlive::prune(backup, &context.client, &context.cache).await;
        }
        _ => Write::delete(backup.target()),
    };
    context.client.write(write).await.map(drop)
}

/// Deletes an uncut snapshot, unless the live status shows that a run waits for it. The delete is
/// conditional, so it fails if the snapshot has been cut or held meanwhile.
pub async fn delete_uncut(
    schedule: &Key,
    snapshot: &Backup,
    context: &Context,
) -> Result<(), Error> {
    let live = context.client.get::<BackupSchedule>(schedule).await?;
    let schedule = live
        .filter(|live| !is_awaited(snapshot, live))
        .ok_or(Error::Stale)?;
    context
        .client
        .write(Write::delete(snapshot.target()))
        .await?;
    let message = format!("deleting {}, which was never cut", snapshot.name());
    context.announce(Event::normal(&schedule, "Pruning", message));
    Ok(())
}
