//! Which BackupSchedule owns a backup, and so may prune it.

use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupKind, BackupSchedule, keys, labelled};
use holdkeeper_api::{Text, View, Wait};
use holdkeeper_runtime::{Cache, Found};

use super::BackupLister;

/// The labels by which a schedule can own a backup.
const OWNING_LABELS: [&str; 2] = [keys::SCHEDULE_UID, keys::HISTORY_ID];

/// The schedule that created `backup`, or once that is gone, the oldest with its `historyID`.
pub fn owner<'a>(
    backup: &Backup,
    schedules: &'a [Arc<BackupSchedule>],
) -> Option<&'a Arc<BackupSchedule>> {
    let (creator, slot) = (backup.creator()?, backup.slot()?);
    let mut eligible = schedules.iter().filter(|schedule| {
        schedule.key().namespace == backup.meta.key.namespace
            && schedule.spec.kind() == Some(backup.kind)
    });
    let adopters = eligible.clone().filter(|schedule| {
        // A Backup later than the schedule may be synced from another cluster that shares the
        // bucket.
        let may_adopt =
            backup.kind != BackupKind::VeleroBackup || slot <= schedule.meta.created.time();
        let id = schedule.spec.history_id.as_deref();
        may_adopt && id.is_some() && id == backup.meta.labels.get(keys::HISTORY_ID)
    });
    eligible
        .find(|schedule| schedule.meta.uid == creator)
        .or_else(|| adopters.min_by_key(|schedule| (schedule.meta.created, schedule.name())))
}

/// The schedules that could be the [`owner`] of `backup`.
fn candidates(backup: &Backup, cache: &Cache) -> Result<Vec<Arc<BackupSchedule>>, Wait> {
    let mut candidates = Vec::new();
    for label in OWNING_LABELS {
        if let Some(value) = backup.meta.labels.get(label) {
            let key = labelled(&backup.meta.key.namespace, label, value);
            candidates.extend(cache.find(&BackupSchedule::BY_LABEL, &key)?.complete()?);
        }
    }
    Ok(candidates)
}

/// The schedules that decide whether `schedule` adopts a backup. Empty if it has no `historyID` or
/// one cannot be decoded, in which case it adopts nothing.
pub fn peers(schedule: &Arc<BackupSchedule>, cache: &Cache) -> Vec<Arc<BackupSchedule>> {
    if schedule.spec.history_id.is_none() {
        return Vec::new();
    }
    let all = cache.in_namespace(&schedule.key().namespace);
    all.and_then(Found::complete).unwrap_or_default()
}

pub fn owned(
    schedule: &BackupSchedule,
    peers: &[Arc<BackupSchedule>],
    cache: &Cache,
) -> Result<Vec<Arc<Backup>>, Wait> {
    let mut backups = Vec::new();
    if let Some(kind) = schedule.spec.kind() {
        for (label, value) in owning_labels(schedule) {
            let namespace = &schedule.key().namespace;
            backups.extend(BackupLister(kind).labelled(cache, namespace, label, &value)?);
        }
    }
    keep_owned(&mut backups, schedule, peers);
    Ok(backups)
}

pub fn owning_labels(
    schedule: &BackupSchedule,
) -> impl Iterator<Item = (&'static str, Text)> + use<> {
    schedule
        .backup_labels()
        .filter(|(label, _)| OWNING_LABELS.contains(label))
}

pub fn keep_owned(
    backups: &mut Vec<Arc<Backup>>,
    schedule: &BackupSchedule,
    peers: &[Arc<BackupSchedule>],
) {
    let uid = &schedule.meta.uid;
    backups.retain(|backup| {
        backup.creator().as_ref() == Some(uid)
            || owner(backup, peers).is_some_and(|owner| owner.meta.uid == *uid)
    });
    backups.sort_by(|a, b| a.name().cmp(b.name()));
    backups.dedup_by(|a, b| a.name() == b.name());
}

/// The backups that some BackupSchedule created, in one namespace or in all.
pub fn scheduled_backups(cache: &Cache, namespace: Option<&str>) -> Vec<Arc<Backup>> {
    let all = BackupKind::ALL
        .into_iter()
        .flat_map(|kind| BackupLister(kind).all(cache, namespace));
    all.filter(|backup| backup.meta.labels.contains(keys::SCHEDULE_UID))
        .collect()
}

/// Those of `backups` that a BackupSchedule created and none owns.
pub fn unowned(cache: &Cache, mut backups: Vec<Arc<Backup>>) -> Vec<Arc<Backup>> {
    backups.retain(|backup| {
        let candidates = candidates(backup, cache);
        backup.creator().is_some()
            && candidates.is_ok_and(|candidates| owner(backup, &candidates).is_none())
    });
    backups
}
