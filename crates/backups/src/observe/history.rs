//! Gathers a schedule's backups and whatever uses them, from the cache or live.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::velero::{DeleteBackupRequest, Restore, VeleroBackup};
use holdkeeper_api::backups::{
    Backup, BackupKind, BackupSchedule, BackupView, Progress, VolumeRestore,
};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Flags, Reason, Text, View, Wait};
use holdkeeper_runtime::{Cache, Error, Query, Reader};

use super::claim_lists::restore_source;
use super::ownership::{keep_owned, owning_labels};
use super::{BackupLister, ClaimLists, RelatedObjects};
use crate::flags;

const SNAPSHOTS: BackupLister = BackupLister(BackupKind::VolumeSnapshot);

/// Everything that pruning depends on.
#[derive(Debug, Default)]
pub struct History {
    pub backups: Vec<Arc<Backup>>,
    /// The names of the backups that are being restored from.
    pub in_use: BTreeSet<Text>,
    /// The DeleteBackupRequests for these backups, whoever created them.
    pub requests: Vec<Arc<DeleteBackupRequest>>,
    /// How many errors each partial Velero Backup had.
    pub error_counts: BTreeMap<Text, u32>,
    pub related: RelatedObjects,
}

impl History {
    pub fn cached(
        backups: Vec<Arc<Backup>>,
        claims: &[Arc<Claim>],
        cache: &Cache,
        flags: &Flags,
    ) -> Result<Self, Wait> {
        let mut history = Self {
            related: RelatedObjects::cached(&backups, cache)?,
            backups,
            ..Self::default()
        };
        let Some(any) = history.backups.first().cloned() else {
            return Ok(history);
        };
        if any.kind != BackupKind::VeleroBackup {
            match cache.in_namespace(&any.meta.key.namespace) {
                Err(wait) if wait.is(&Reason::KIND_MISSING) => {}
                Err(wait) if wait.is(&Reason::KIND_FORBIDDEN) && restores_are_off(flags) => {}
                restores => history.add_chosen_runs(&restores?.complete()?),
            }
        }
        let sources = claims.iter().filter_map(|claim| restore_source(claim));
        match any.kind {
            BackupKind::VolumeSnapshot => history.in_use.extend(sources.map(|key| key.name)),
            BackupKind::VolumeGroupSnapshot => {
                for source in sources {
                    history.add_group_in_use(SNAPSHOTS.get(cache, &source)?);
                }
            }
            BackupKind::VeleroBackup => {
                history.add_error_counts(cache);
                history
                    .add_restore_sources(&cache.in_namespace(&any.meta.key.namespace)?.complete()?);
                for backup in &history.backups {
                    let requests =
                        cache.find(&DeleteBackupRequest::FOR_BACKUP, &backup.meta.key)?;
                    history.requests.extend(requests.complete()?);
                }
            }
        }
        Ok(history)
    }

    pub async fn live(
        schedule: &BackupSchedule,
        claim_lists: &ClaimLists,
        live: &Reader,
        cache: &Cache,
        flags: &Flags,
    ) -> Result<Self, Error> {
        let mut history = Self::default();
        let Some(kind) = schedule.spec.kind() else {
            return Ok(history);
        };
        let namespace = &schedule.key().namespace;
        let query = Query::in_namespace(namespace);
        // Listed before the Backups, so that a Backup under deletion shows a request or is gone.
        if kind == BackupKind::VeleroBackup {
            history.requests = into_arcs(live.list(&query).await?);
        }
        for (label, value) in owning_labels(schedule) {
            let found = BackupLister(kind).labelled_live(live, namespace, label, &value);
            history.backups.extend(found.await?);
        }
        // Listed after the backups, so that a creator that is missing has really been deleted.
        let peers = live_peers(schedule, &history.backups, live).await?;
        keep_owned(&mut history.backups, schedule, &peers);

        // Restores are read last, to shorten the time in which a new one is missed.
        if kind == BackupKind::VeleroBackup {
            history.add_error_counts(cache);
            history.add_restore_sources(&into_arcs(live.list(&query).await?));
            return Ok(history);
        }
        if kind == BackupKind::VolumeGroupSnapshot {
            history.related = RelatedObjects::live_members(namespace, live).await?;
        }
        let names = history.backups.iter().filter_map(|it| it.claim.as_ref());
        let names = names.collect();
        let found = claim_lists.read(namespace, &names, live, cache).await?;
        for source in found.restoring_from {
            if kind == BackupKind::VolumeGroupSnapshot {
                history.add_group_in_use(SNAPSHOTS.get_live(live, &source).await?);
            } else {
                history.in_use.insert(source.name);
            }
        }
        for claim in into_arcs(found.claims) {
            history.related.claims.insert(claim.name().into(), claim);
        }
        match live.list(&query).await {
            Err(error) if error.is_kind_missing() => {}
            Err(error) if error.code() == Some(403) && restores_are_off(flags) => {}
            restores => history.add_chosen_runs(&into_arcs(restores?)),
        }
        Ok(history)
    }

    /// Whether a hold or a restore needs `backup`, or one of its members.
    pub fn is_needed(&self, backup: &Backup) -> bool {
        let mut members = self.related.members_of(backup).iter();
        backup.is_held()
            || self.in_use.contains(backup.name())
            || members.any(|member| member.is_held())
    }

    /// Uses the cache even before a deletion, since the count is final once a Backup has ended.
    fn add_error_counts(&mut self, cache: &Cache) {
        for backup in &self.backups {
            if backup.progress == Progress::Partial
                && let Ok(Some(view)) = cache.get::<VeleroBackup>(&backup.meta.key)
            {
                self.error_counts
                    .insert(backup.name().clone(), view.errors());
            }
        }
    }

    /// Marks the group of a member snapshot that is being restored from.
    fn add_group_in_use(&mut self, snapshot: Option<Arc<Backup>>) {
        self.in_use
            .extend(snapshot.and_then(|snapshot| snapshot.group.clone()));
    }

    fn add_chosen_runs(&mut self, restores: &[Arc<VolumeRestore>]) {
        let unfinished = restores
            .iter()
            .filter(|it| !it.status.details.phase.is_finished());
        for restore in unfinished {
            let used = self.backups.iter().filter(|backup| restore.uses(backup));
            self.in_use.extend(used.map(|backup| backup.name().clone()));
        }
    }

    fn add_restore_sources(&mut self, restores: &[Arc<Restore>]) {
        for restore in restores.iter().filter(|restore| restore.is_unfinished()) {
            let read = self
                .backups
                .iter()
                .filter(|backup| restore.may_read(backup));
            self.in_use.extend(read.map(|backup| backup.name().clone()));
        }
    }
}

/// Roles that were written for the first release allow no list of VolumeRestores. Pruning goes on
/// under them, for as long as no restore can run.
fn restores_are_off(flags: &Flags) -> bool {
    flags.get(&flags::RESTORE) == Ok(false)
}

/// The schedules that might own `backups`. Empty if `schedule` created them all, or if a schedule
/// cannot be decoded, in which case nothing is adopted.
async fn live_peers(
    schedule: &BackupSchedule,
    backups: &[Arc<Backup>],
    live: &Reader,
) -> Result<Vec<Arc<BackupSchedule>>, Error> {
    let is_own = |backup: &Arc<Backup>| backup.creator().as_ref() == Some(&schedule.meta.uid);
    if backups.iter().all(is_own) {
        return Ok(Vec::new());
    }
    let query = Query::in_namespace(&schedule.key().namespace);
    match live.list(&query).await {
        Err(Error::Decode { .. }) => Ok(Vec::new()),
        peers => peers.map(into_arcs),
    }
}

fn into_arcs<T>(objects: Vec<T>) -> Vec<Arc<T>> {
    objects.into_iter().map(Arc::new).collect()
}
