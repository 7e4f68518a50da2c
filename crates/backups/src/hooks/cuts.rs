//! Creates the snapshots of a hold, and waits for their cuts.

use std::sync::Arc;

use holdkeeper_api::backups::{BackupView, Progress, VolumeGroupSnapshot, VolumeSnapshot};
use holdkeeper_api::{Meta, Target, View};
use holdkeeper_runtime::{Cache, Client};
use serde::Deserialize;
use tokio::sync::Notify;

use crate::new_backup::NewBackup;

#[derive(Deserialize)]
struct Created {
    metadata: Meta,
}

/// A snapshot that exists already is an error, since it may have been cut before the hold.
pub async fn create(backup: &NewBackup, client: &Client) -> Result<Target, String> {
    let reply = client.write(backup.create()).await;
    match reply.and_then(|reply| reply.decode::<Created>()) {
        Ok(created) => Ok(Target::new(backup.kind.api(), &created.metadata)),
        Err(error) => Err(format!("{} cannot be created: {error}", backup.key.name)),
    }
}

/// Fails if the snapshot is deleted first.
pub async fn await_cut(snapshot: &Target, cache: &Cache) -> Result<(), String> {
    if snapshot.kind == VolumeGroupSnapshot::KIND {
        await_cut_of::<VolumeGroupSnapshot>(snapshot, cache).await
    } else {
        await_cut_of::<VolumeSnapshot>(snapshot, cache).await
    }
}

async fn await_cut_of<T: BackupView>(snapshot: &Target, cache: &Cache) -> Result<(), String> {
    let changed = Arc::new(Notify::new());
    let notifier = changed.clone();
    let _subscription = cache.subscribe::<T>(move |_| notifier.notify_one());
    loop {
        // The cache has had it since the reply to its creation.
        let progress = cache.get::<T>(&snapshot.key).map(|found| {
            let same = found.filter(|view| view.meta().uid == snapshot.uid);
            same.map_or(Progress::Leaving, |view| view.backup().progress)
        });
        match progress {
            Ok(Progress::Cut | Progress::Good) => return Ok(()),
            Ok(Progress::Leaving) => return Err(format!("{} was deleted", snapshot.key.name)),
            _ => changed.notified().await,
        }
    }
}
