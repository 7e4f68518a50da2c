//! Reads a schedule's snapshots and groups, from the cache or live.

use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupKind, BackupView, VolumeSnapshot, keys, labelled};
use holdkeeper_api::{Key, Reason, View, Wait};
use holdkeeper_runtime::{Cache, Error, Query, Reader};

use crate::observe::BackupLister;

/// Snapshots, and groups.
type Listed = (Vec<Arc<VolumeSnapshot>>, Vec<Arc<Backup>>);

const GROUPS: BackupLister = BackupLister(BackupKind::VolumeGroupSnapshot);

pub fn cached(schedule: &Key, cache: &Cache) -> Result<Listed, Wait> {
    let (namespace, label) = (&schedule.namespace, keys::label_value(&schedule.name));
    let groups = match GROUPS.labelled(cache, namespace, keys::SCHEDULE, &label) {
        Err(wait) if wait.is(&Reason::KIND_MISSING) => Vec::new(),
        groups => groups?,
    };
    let key = labelled(namespace, keys::SCHEDULE, &label);
    let mut snapshots = cache.find(&VolumeSnapshot::BY_LABEL, &key)?.complete()?;
    for group in &groups {
        let members = cache.find(&VolumeSnapshot::IN_GROUP, &group.meta.key)?;
        snapshots.extend(members.complete()?);
    }
    Ok((snapshots, groups))
}

pub async fn live(schedule: &Key, live: &Reader) -> Result<Listed, Error> {
    let (namespace, label) = (&schedule.namespace, keys::label_value(&schedule.name));
    let groups = GROUPS.labelled_live(live, namespace, keys::SCHEDULE, &label);
    let groups = match groups.await {
        // A user may have no right to groups. Their members then count as having lost theirs.
        Err(error) if error.is_kind_missing() || error.code() == Some(403) => Vec::new(),
        groups => groups?,
    };
    // Members have no label until the controller has seen them.
    let mut query = Query::in_namespace(namespace);
    if groups.is_empty() {
        query = query.labelled(keys::SCHEDULE, &label);
    }
    let may_belong = |snapshot: &VolumeSnapshot| {
        snapshot.backup().group.is_some()
            || snapshot.meta().labels.get(keys::SCHEDULE) == Some(&label)
    };
    let snapshots = live.list_where(&query, may_belong).await?;
    Ok((snapshots.into_iter().map(Arc::new).collect(), groups))
}
