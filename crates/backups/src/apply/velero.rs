//! The writes for a Velero Schedule.

use holdkeeper_api::backups::velero::{Schedule, ScheduleStatus};
use holdkeeper_api::backups::{BackupKind, keys};
use holdkeeper_api::{Event, Target, View};
use holdkeeper_runtime::{Context, Error, Write};
use jiff::Timestamp;
use serde_json::json;

use super::create::create;
use crate::new_backup::NewBackup;
use crate::observe::BackupLister;
use crate::plan::backlog;

pub async fn run(
    planned_for: &Schedule,
    slot: Timestamp,
    backup: &NewBackup,
    check_overlap: bool,
    context: &Context,
) -> Result<(), Error> {
    // No conditional write precedes the create, so read the Schedule live: it may have been paused,
    // or its `lastBackup` may have moved.
    let live = context.client.get::<Schedule>(planned_for.key()).await?;
    let schedule = live
        .filter(|live| live == planned_for)
        .ok_or(Error::Stale)?;
    if check_overlap {
        let (namespace, label) = (&backup.key.namespace, keys::label_value(schedule.name()));
        let earlier = BackupLister(BackupKind::VeleroBackup)
            .labelled_live(&context.client, namespace, keys::VELERO_SCHEDULE, &label)
            .await?;
        if backlog::check_overlap(&earlier, &context.flags, Timestamp::now()).is_err() {
            return Err(Error::Stale);
        }
    }
    match create(backup, context).await {
        // The name is fixed by the slot, so the slot is done, whoever created that Backup.
        Err(error) if error.is_already_exists() => {
            report_name_taken(&schedule, backup, context).await?;
            let status = ScheduleStatus {
                last_backup: Some(slot),
                ..schedule.status.clone()
            };
            patch_status(schedule.target(), &status, false, context).await
        }
        outcome => outcome,
    }
}

/// Records an Event if the existing Backup was not created for this Schedule.
async fn report_name_taken(
    schedule: &Schedule,
    backup: &NewBackup,
    context: &Context,
) -> Result<(), Error> {
    let existing = BackupLister(backup.kind)
        .get_live(&context.client, &backup.key)
        .await?;
    let uid = schedule.meta.uid.to_string();
    if existing.is_some_and(|existing| {
        existing.meta.annotations.get(keys::VELERO_SCHEDULE_UID) != Some(&uid)
    }) {
        let message = format!(
            "the slot is passed over, since a Backup {} exists that this Schedule did not create",
            backup.key.name
        );
        context.announce(Event::warning(schedule, "NameTaken", message));
    }
    Ok(())
}

pub async fn patch_status(
    schedule: Target,
    status: &ScheduleStatus,
    skipped: bool,
    context: &Context,
) -> Result<(), Error> {
    let mut patch = json!({"status": status});
    if skipped {
        patch["spec"] = json!({"skipImmediately": false});
    }
    context
        .client
        .write(Write::patch(schedule, patch))
        .await
        .map(drop)
}
