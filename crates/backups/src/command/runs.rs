//! A schedule's runs for the subcommands, which also serve schedules of Velero Backups.

use anyhow::Context as _;
use holdkeeper_api::Key;
use holdkeeper_api::backups::{BackupKind, keys};
use holdkeeper_runtime::Reader;

use crate::catalog::{Catalog, StoredRun};
use crate::observe::BackupLister;

/// The schedule's runs of snapshots, or if it has none, its Velero Backups.
pub async fn read(schedule: &Key, reader: &Reader) -> anyhow::Result<Catalog> {
    let mut catalog = match Catalog::live(schedule, reader).await {
        Err(error) if error.is_kind_missing() => Catalog::new(&schedule.name, &[], &[]),
        catalog => catalog.context("cannot list the snapshots")?,
    };
    if catalog.runs.is_empty() {
        let label = keys::label_value(&schedule.name);
        let lister = BackupLister(BackupKind::VeleroBackup);
        let request = lister.labelled_live(reader, &schedule.namespace, keys::SCHEDULE, &label);
        let backups = match request.await {
            Err(error) if error.is_kind_missing() || error.code() == Some(403) => Vec::new(),
            backups => backups.context("cannot list the Velero Backups")?,
        };
        catalog
            .runs
            .extend(backups.iter().filter_map(StoredRun::of_velero));
        catalog.runs.sort_by_key(|run| run.slot);
    }
    Ok(catalog)
}
