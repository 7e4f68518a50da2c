//! Watches and keys. A key names a VolumeRestore, which may be gone while its records are not.

use std::time::Duration;

use holdkeeper_api::backups::{
    BackupView, RestoreMethod, RestorePhase, VolumeGroupSnapshot, VolumeRestore, VolumeRestoreSpec,
    VolumeSnapshot, keys,
};
use holdkeeper_api::k8s::{Claim, Node, Pod, StatefulSet, StorageClass, Volume, VolumeAttachment};
use holdkeeper_api::volumes::ResourceQuota;
use holdkeeper_api::{AnyFlag, Area, Flags, Index, Key, Mode, Plan, View};
use holdkeeper_runtime::{
    Cache, Context, Controller, Error, Lane, Observer, Query, Reader, Samples, Watches, readable,
};
use jiff::Timestamp;

use super::journal::Journal;
use super::kept::Kept;
use super::observe::{self, OF_STATEFUL_SET};
use super::observed::Observed;
use super::record::Record;
use super::step::Step;
use super::{apply, metrics, new_claims, plan, rights};

/// A reconcile reads every claim of its restore, and every claim causes some. A pause that grows
/// with their number keeps the total work linear.
const PAUSE_PER_CLAIM: Duration = Duration::from_millis(4);

/// The restores that have yet to stage their volumes, under their namespace's name and under the
/// default key.
const UNSTAGED: Index<VolumeRestore> = Index {
    name: "unstaged",
    keys: |restore| match restore.status.details.phase {
        RestorePhase::Pending | RestorePhase::Staging => {
            vec![
                Key::cluster(restore.key().namespace.clone()),
                Key::default(),
            ]
        }
        _ => Vec::new(),
    },
};

pub struct Restores;

impl Controller for Restores {
    const AREA: Area = Area::Backups;
    const NAME: &'static str = "restores";
    const FLAGS: &'static [&'static dyn AnyFlag] = &[];
    const CONCURRENCY: usize = 4;
    const REQUIRES_CRD: bool = false;

    type Spec = VolumeRestoreSpec;
    type Key = Key;
    type Observed = Observed;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Key>) {
        // These need no further right, and let a swap end after its flag has been turned off.
        watches.on_change(restore_changed);
        watches.on(claim_changed);
        watches.on(pod_changed);
        watches.on(|volume: &Volume, _| Vec::from_iter(keys::retaining_restore(&volume.meta)));
        if rights::allow(flags, None) {
            watch_for_staging(watches);
        }
        if rights::allow(flags, Some(RestoreMethod::Swap)) {
            watch_for_swaps(watches);
        } else if Self::AREA.mode(flags) == Mode::Off {
            // A controller that is off watches only because `unfinished` has found something.
            watches.on(|journal: &Record<Journal>, _| vec![journal.restore.clone()]);
        }
    }

    fn keys(&self, cache: &Cache, _: &Flags) -> Vec<Key> {
        let restores = readable(cache.all::<VolumeRestore>());
        let journals = readable(cache.all::<Record<Journal>>());
        let kept = readable(cache.all::<Record<Kept>>());
        let restores = restores.iter().map(|it| it.key().clone());
        restores
            .chain(journals.iter().map(|it| it.restore.clone()))
            .chain(kept.iter().map(|it| it.restore.clone()))
            .collect()
    }

    fn lane(&self, key: &Key, cache: &Cache) -> Lane {
        let namespace = key.namespace.clone();
        if readable(cache.find(&Record::<Journal>::OF_RESTORE, key)).is_empty() {
            Lane::Namespace(namespace)
        } else {
            Lane::Finishing(namespace)
        }
    }

    async fn observe(&self, key: &Key, observer: &Observer<'_>) -> Result<Observed, Error> {
        observe::observe(key, observer).await
    }

    fn pause_after(observed: &Observed) -> Duration {
        let is_busy = observed.journal.is_some()
            || !observed.snapshots.is_empty()
            || observed.restore.as_deref().is_some_and(follows_pods);
        let claims = if is_busy { observed.claims.len() } else { 0 };
        PAUSE_PER_CLAIM.saturating_mul(u32::try_from(claims).unwrap_or(u32::MAX))
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        plan::plan(observed, flags, now)
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        apply::apply(step, &context.client).await
    }

    /// Every swap has a restore with a finalizer, unless someone removed that by force.
    async fn unfinished(&self, live: &Reader) -> Result<Vec<Key>, Error> {
        let is_unfinished = |restore: &VolumeRestore| {
            restore.meta.has_finalizer(VolumeRestoreSpec::FINALIZER)
                && (restore.meta.is_terminating() || restore.status.details.phase.is_finished())
        };
        let restores = live.list_where(&Query::all(), is_unfinished).await?;
        let extent = live.extent_of::<Record<Journal>>();
        let journals = match live.list::<Record<Journal>>(&extent).await {
            Err(error) if error.code() == Some(403) => Vec::new(),
            journals => journals?,
        };
        let restores = restores.into_iter().map(|restore| restore.meta.key);
        Ok(restores
            .chain(journals.into_iter().map(|it| it.restore))
            .collect())
    }

    fn sample(&self, cache: &Cache, _: &Flags, _: Timestamp, samples: &mut Samples) {
        metrics::sample(cache, samples);
    }
}

fn watch_for_staging(watches: &mut Watches<Key>) {
    watches.on(|set: &StatefulSet, cache| find(&OF_STATEFUL_SET, set.key(), cache));
    watches.on(backup_changed::<VolumeSnapshot>);
    watches.on(backup_changed::<VolumeGroupSnapshot>);
    watches.on(|quota: &ResourceQuota, cache| {
        let namespace = Key::cluster(quota.key().namespace.clone());
        find(&UNSTAGED, &namespace, cache)
    });
    watches.on(|_: &StorageClass, cache| find(&UNSTAGED, &Key::default(), cache));
}

fn watch_for_swaps(watches: &mut Watches<Key>) {
    watches.on(|journal: &Record<Journal>, cache| {
        let mut keys = find(&OF_STATEFUL_SET, &journal.stateful_set, cache);
        keys.push(journal.restore.clone());
        keys
    });
    watches.on(|kept: &Record<Kept>, cache| {
        let mut keys = find(&OF_STATEFUL_SET, &kept.stateful_set, cache);
        keys.push(kept.restore.clone());
        keys
    });
    watches.on(|attachment: &VolumeAttachment, cache| {
        let name = attachment.volume.clone().map(Key::cluster);
        let volume = name.and_then(|name| cache.get::<Volume>(&name).ok()?);
        Vec::from_iter(volume.and_then(|it| keys::retaining_restore(&it.meta)))
    });
    watches.on_change(|old: Option<&Node>, new, cache| {
        let placement = |node: &Node| (node.is_ready(), node.meta.labels.clone());
        if old.map(placement) == new.map(placement) {
            return Vec::new();
        }
        find(&UNSTAGED, &Key::default(), cache)
    });
}

/// Queues a restore, and the others of its StatefulSet if it may no longer be in their way.
fn restore_changed(
    old: Option<&VolumeRestore>,
    new: Option<&VolumeRestore>,
    cache: &Cache,
) -> Vec<Key> {
    let is_rival = |restore: &VolumeRestore| {
        let phase = restore.status.details.phase;
        phase != RestorePhase::Pending && !phase.is_finished()
    };
    let mut keys = Vec::from_iter(new.or(old).map(|restore| restore.key().clone()));
    if let Some(old) = old.filter(|old| is_rival(old) && !new.is_some_and(is_rival)) {
        keys.extend(find(&OF_STATEFUL_SET, &old.stateful_set(), cache));
    }
    keys
}

fn claim_changed(claim: &Claim, cache: &Cache) -> Vec<Key> {
    let sets = new_claims::possible_sets(claim.name()).map(|set| claim.key().sibling(set));
    sets.flat_map(|set| find(&OF_STATEFUL_SET, &set, cache))
        .collect()
}

fn pod_changed(pod: &Pod, cache: &Cache) -> Vec<Key> {
    let Some((set, _)) = StatefulSet::split_ordinal(pod.name()) else {
        return Vec::new();
    };
    let restores = readable(cache.find(&OF_STATEFUL_SET, &pod.key().sibling(set)));
    let unsettled = restores.iter().filter(|restore| follows_pods(restore));
    unsettled.map(|restore| restore.key().clone()).collect()
}

/// Whether it is a restore in place whose pods have yet to be Ready on their new volumes.
fn follows_pods(restore: &VolumeRestore) -> bool {
    let details = &restore.status.details;
    details.method == Some(RestoreMethod::Swap) && details.ready_at.is_none()
}

fn backup_changed<T: BackupView>(backup: &T, cache: &Cache) -> Vec<Key> {
    let schedule = backup.meta().labels.get(keys::SCHEDULE);
    let namespace = Key::cluster(backup.key().namespace.clone());
    let restores = readable(cache.find(&UNSTAGED, &namespace));
    // A group's member has no label at first.
    let concerned = restores.iter().filter(|restore| {
        schedule.is_none_or(|name| keys::label_value(&restore.spec.from.schedule_name) == name)
    });
    concerned.map(|restore| restore.key().clone()).collect()
}

fn find(index: &Index<VolumeRestore>, key: &Key, cache: &Cache) -> Vec<Key> {
    let restores = readable(cache.find(index, key));
    restores.iter().map(|it| it.key().clone()).collect()
}
