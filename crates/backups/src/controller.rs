//! What the controller watches, and which keys each change concerns.

use std::collections::BTreeSet;
use std::time::Duration;

use holdkeeper_api::backups::velero::{self, DeleteBackupRequest, Restore, VeleroBackup};
use holdkeeper_api::backups::{
    Backup, BackupKind, BackupSchedule, BackupScheduleSpec, BackupView, Output, PartState,
    RestoredClaimState, VolumeGroupSnapshot, VolumeGroupSnapshotClass, VolumeRestore,
    VolumeSnapshot, VolumeSnapshotClass, keys, labelled,
};
use holdkeeper_api::k8s::{Claim, Node, Pod, Volume};
use holdkeeper_api::{AnyFlag, Area, Flags, Plan, View, Wait};
use holdkeeper_runtime::{
    Cache, Context, Controller, Error, Found, Lane, Observer, Query, Reader, Samples, Watches,
    readable,
};
use jiff::Timestamp;

use crate::content::Content;
use crate::coverage::needs_backup;
use crate::hooks::{HoldRecord, HoldTasks};
use crate::key::ReconcileKey;
use crate::observe::{
    self, BackupLister, ClaimLists, Observed, RawSchedule, VeleroBackupCrd, ownership,
};
use crate::step::Step;
use crate::{apply, drill, flags, metrics, outlive, plan, schedule_limit};

pub struct Backups {
    claim_lists: ClaimLists,
    holds: HoldTasks,
}

impl Backups {
    pub fn new(holds: HoldTasks) -> Self {
        let claim_lists = ClaimLists::default();
        Self { claim_lists, holds }
    }
}

impl Controller for Backups {
    const AREA: Area = Area::Backups;
    const FLAGS: &'static [&'static dyn AnyFlag] = flags::FLAGS;
    /// Many schedules share a slot, and a reconcile mostly waits for the API server.
    const CONCURRENCY: usize = 64;

    type Spec = BackupScheduleSpec;
    type Key = ReconcileKey;
    type Observed = Observed;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<ReconcileKey>) {
        self.holds.connect(watches.trigger());
        watches.on_change(on_schedule);
        watches.on(|raw: &RawSchedule, _| vec![ReconcileKey::Schedule(raw.key().clone())]);
        if let Ok(limit) = flags.get(&flags::MAX_SCHEDULES) {
            watches
                .on_change(move |old, new, cache| on_schedule_count(old, new, limit.get(), cache));
        }
        watches.on(on_backup::<VolumeSnapshot>);
        watches.on(on_backup::<VolumeGroupSnapshot>);
        watches.on(on_backup::<VeleroBackup>);
        watches.on(on_class::<VolumeSnapshotClass>);
        watches.on(on_class::<VolumeGroupSnapshotClass>);
        watches.on(|_: &VeleroBackupCrd, cache| {
            schedule_keys(cache.all(), |spec| spec.velero.is_some())
        });
        watches.on(on_claim);
        watches.on_change(on_claim_gone);
        watches.on_change(on_unselected_claim);
        // Cached only. A volume's driver never changes, and binding it also changes its claim.
        watches.on(|_: &Volume, _| Vec::new());
        watches.on_change(on_pod);
        watches.on(|pod: &Pod, cache| {
            let claims = pod
                .claim_keys()
                .filter_map(|key| cache.get::<Claim>(&key).ok()?);
            // A file system resize blocks a run only while a pod uses the claim.
            let resizing = claims.filter(|claim| claim.is_expanding() && claim.awaits_node());
            resizing.flat_map(|claim| on_claim(&claim, cache)).collect()
        });
        watches.on(|restore: &Restore, cache| {
            schedule_keys(cache.in_namespace(&restore.key().namespace), |spec| {
                restore.is_unfinished() && spec.velero.is_some() && spec.retention.is_some()
            })
        });
        watches.on(|request: &DeleteBackupRequest, cache| {
            match cache.get::<VeleroBackup>(&request.key().sibling(request.backup())) {
                Ok(Some(backup)) => on_backup(&*backup, cache),
                _ => Vec::new(),
            }
        });
        watches.on_change(on_restore);
        if flags.get(&flags::RESTORE) == Ok(true) {
            // Cached only. A running drill reconciles every few seconds.
            watches.on(|_: &Node, _| Vec::new());
            watches.on(|_: &drill::BindingMode, _| Vec::new());
        }
        if outlive::is_allowed(flags) {
            watches.on(|content: &Content, cache| {
                match cache.get::<VolumeSnapshot>(&content.spec.volume_snapshot_ref.key) {
                    Ok(Some(snapshot)) => on_backup(&*snapshot, cache),
                    _ => Vec::new(),
                }
            });
        }
        if flags.get(&flags::SERVE_VELERO_SCHEDULES) == Ok(true) {
            watches.on(|schedule: &velero::Schedule, _| vec![velero_key(schedule)]);
        }
    }

    fn keys(&self, cache: &Cache, flags: &Flags) -> Vec<ReconcileKey> {
        let served = observe::served_schedules(cache, flags);
        let namespaces: BTreeSet<_> = ownership::scheduled_backups(cache, None)
            .iter()
            .map(|backup| backup.meta.key.namespace.clone())
            .collect();
        let mut keys = schedule_keys(cache.all(), |_| true);
        keys.extend(served.iter().map(|schedule| velero_key(schedule)));
        keys.extend(namespaces.into_iter().map(ReconcileKey::Unowned));
        keys
    }

    fn lane(&self, key: &ReconcileKey, cache: &Cache) -> Lane {
        match key {
            ReconcileKey::Schedule(key) => match cache.get(key) {
                Ok(Some(schedule)) if has_urgent_work(&schedule, cache) => {
                    Lane::Finishing(key.namespace.clone())
                }
                _ => Lane::Namespace(key.namespace.clone()),
            },
            ReconcileKey::VeleroSchedule(key) => Lane::Namespace(key.namespace.clone()),
            ReconcileKey::Unowned(namespace) => Lane::Namespace(namespace.clone()),
        }
    }

    async fn observe(
        &self,
        key: &ReconcileKey,
        observer: &Observer<'_>,
    ) -> Result<Observed, Error> {
        let found = observe::observe(key, &self.holds, observer).await?;
        if let (ReconcileKey::Schedule(key), Observed::Nothing) = (key, &found) {
            self.holds.forget(key);
        }
        Ok(found)
    }

    fn pause_after(observed: &Observed) -> Duration {
        match observed {
            Observed::Schedule(observed) => plan::pause_after(observed),
            _ => Duration::ZERO,
        }
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        plan::plan(observed, flags, now)
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        apply::apply(step, &self.claim_lists, &self.holds, context).await
    }

    async fn unfinished(&self, live: &Reader) -> Result<Vec<ReconcileKey>, Error> {
        let mut schedules = live.list::<BackupSchedule>(&Query::all()).await?;
        schedules.retain(|schedule| has_recorded_work(schedule) || drill::is_open(schedule));
        Ok(schedules.iter().map(schedule_key).collect())
    }

    fn sample(&self, cache: &Cache, flags: &Flags, now: Timestamp, samples: &mut Samples) {
        metrics::sample(cache, flags, now, samples);
    }
}

/// Whether it has backups to create, or pods to thaw.
fn has_recorded_work(schedule: &BackupSchedule) -> bool {
    let mut parts = schedule.being_cut();
    parts.any(|(_, part)| part.state == PartState::Planned)
        || HoldRecord::open_hold(&schedule.meta).is_some()
}

/// As [`has_recorded_work`], but not if only the status lacks a backup that exists. That write can
/// wait until the other schedules of the slot have started.
fn has_urgent_work(schedule: &BackupSchedule, cache: &Cache) -> bool {
    let mut parts = schedule.being_cut();
    parts.any(|(run, part)| {
        let key = schedule.key().sibling(part.name.clone());
        part.state == PartState::Planned
            && !matches!(BackupLister(run.kind).get(cache, &key), Ok(Some(_)))
    }) || HoldRecord::open_hold(&schedule.meta).is_some()
}

fn on_schedule(
    old: Option<&BackupSchedule>,
    new: Option<&BackupSchedule>,
    cache: &Cache,
) -> Vec<ReconcileKey> {
    let owner_identity = |schedule: &BackupSchedule| {
        (
            schedule.meta.uid.clone(),
            schedule.spec.history_id.clone(),
            schedule.spec.kind(),
        )
    };
    let mut keys = Vec::new();
    for schedule in old.into_iter().chain(new) {
        keys.push(schedule_key(schedule));
        if old.map(owner_identity) != new.map(owner_identity) {
            let namespace = &schedule.key().namespace;
            keys.push(ReconcileKey::Unowned(namespace.clone()));
            if let Some(id) = &schedule.spec.history_id {
                keys.extend(schedules_with_label(cache, namespace, keys::HISTORY_ID, id));
            }
        }
    }
    keys
}

/// Creating or deleting a schedule may move another across `backups.max-schedules`.
fn on_schedule_count(
    old: Option<&BackupSchedule>,
    new: Option<&BackupSchedule>,
    limit: usize,
    cache: &Cache,
) -> Vec<ReconcileKey> {
    let [before, after] = [old, new].map(|schedule| schedule.map(|schedule| &schedule.meta.uid));
    let Some(schedule) = new.or(old).filter(|_| before != after) else {
        return Vec::new();
    };
    let keys = schedule_limit::with_outdated_wait(&schedule.key().namespace, limit, cache);
    keys.into_iter().map(ReconcileKey::Schedule).collect()
}

fn on_backup<T: BackupView>(view: &T, cache: &Cache) -> Vec<ReconcileKey> {
    let Backup {
        meta, kind, group, ..
    } = &**view.backup();
    let namespace = &meta.key.namespace;
    let by_label = |label| {
        let value = meta.labels.get(label);
        value.map_or_else(Vec::new, |value| {
            schedules_with_label(cache, namespace, label, value)
        })
    };
    let mut keys = by_label(keys::SCHEDULE_UID);
    if keys.is_empty() && meta.labels.contains(keys::SCHEDULE_UID) {
        keys.push(ReconcileKey::Unowned(namespace.clone()));
    }
    keys.extend(by_label(keys::SCHEDULE));
    keys.extend(by_label(keys::HISTORY_ID));
    if let (BackupKind::VeleroBackup, Some(value)) = (kind, meta.labels.get(keys::VELERO_SCHEDULE))
    {
        let served = cache.find(&velero::Schedule::BY_LABEL_VALUE, &meta.key.sibling(value));
        keys.extend(readable(served).iter().map(|schedule| velero_key(schedule)));
    }
    if let (BackupKind::VolumeSnapshot, Some(group)) = (kind, group)
        && let Ok(Some(group)) = cache.get::<VolumeGroupSnapshot>(&meta.key.sibling(group.clone()))
    {
        keys.extend(on_backup(&*group, cache));
    }
    keys
}

/// Scans every schedule. Classes rarely change, so this needs no index.
fn on_class<T: View>(class: &T, cache: &Cache) -> Vec<ReconcileKey> {
    schedule_keys(cache.all(), |spec| {
        let named = spec.output().and_then(Output::class);
        named.map_or(spec.snapshots.is_some(), |name| name == class.name())
    })
}

/// Pruning spares the run that an unfinished restore has chosen, and runs wait for its swap.
fn on_restore(
    old: Option<&VolumeRestore>,
    new: Option<&VolumeRestore>,
    cache: &Cache,
) -> Vec<ReconcileKey> {
    let chosen = |restore: Option<&VolumeRestore>| {
        let details = &restore?.status.details;
        let mut claims = details.claims.iter();
        let is_swapping = claims.any(|claim| claim.state == RestoredClaimState::Swapping);
        (!details.phase.is_finished()).then_some((details.slot?, is_swapping))
    };
    // By namespace, since the run may have been adopted by a schedule of another name.
    let changed = new.or(old).filter(|_| chosen(old) != chosen(new));
    changed.map_or_else(Vec::new, |restore| {
        let schedules = cache.in_namespace(&restore.key().namespace);
        schedule_keys(schedules, |_| true)
    })
}

fn on_claim(claim: &Claim, cache: &Cache) -> Vec<ReconcileKey> {
    let namespace = &claim.key().namespace;
    let mut keys = schedule_keys(cache.in_namespace(namespace), |spec| {
        let selection = spec.output().and_then(Output::claims);
        // A restore keeps its source snapshot from being pruned, whatever the claim's labels.
        selection.is_some_and(|selection| claim.source.is_some() || selection.selects(claim))
    });
    if let Some(uid) = drill::creator(&claim.meta) {
        keys.extend(schedules_with_label(
            cache,
            namespace,
            keys::SCHEDULE_UID,
            &uid.to_string(),
        ));
    }
    keys
}

/// Ignores selectors, since a schedule may have snapshots of a claim that it no longer selects.
fn on_claim_gone(old: Option<&Claim>, new: Option<&Claim>, cache: &Cache) -> Vec<ReconcileKey> {
    let gone = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid));
    gone.map_or_else(Vec::new, |claim| snapshot_schedules(claim, cache))
}

/// A claim that a schedule does not select may still start or end its `ClaimNoLongerSelected`.
fn on_unselected_claim(
    old: Option<&Claim>,
    new: Option<&Claim>,
    cache: &Cache,
) -> Vec<ReconcileKey> {
    let is_changed = old.is_some_and(needs_backup) != new.is_some_and(needs_backup);
    let changed = new.or(old).filter(|_| is_changed);
    changed.map_or_else(Vec::new, |claim| {
        let mut schedules = readable(cache.in_namespace::<BackupSchedule>(&claim.key().namespace));
        schedules.retain(|schedule| schedule.status.details.last_run.is_some());
        schedules.iter().map(|it| schedule_key(it)).collect()
    })
}

/// A pod with several claims may cause the warning `SeparateSnapshots`.
fn on_pod(old: Option<&Pod>, new: Option<&Pod>, cache: &Cache) -> Vec<ReconcileKey> {
    let changed = old.map(|pod| &pod.claims) != new.map(|pod| &pod.claims);
    let mut pods = old.into_iter().chain(new);
    let pod = pods.find(|pod| changed && pod.claims.len() > 1);
    pod.map_or_else(Vec::new, |pod| snapshot_schedules(pod, cache))
}

/// The schedules with `spec.snapshots` in the namespace of `object`.
fn snapshot_schedules(object: &impl View, cache: &Cache) -> Vec<ReconcileKey> {
    let schedules = cache.in_namespace(&object.key().namespace);
    schedule_keys(schedules, |spec| spec.snapshots.is_some())
}

/// The schedules that put this label on their backups.
fn schedules_with_label(
    cache: &Cache,
    namespace: &str,
    label: &str,
    value: &str,
) -> Vec<ReconcileKey> {
    let key = labelled(namespace, label, value);
    schedule_keys(cache.find(&BackupSchedule::BY_LABEL, &key), |_| true)
}

fn schedule_keys(
    found: Result<Found<BackupSchedule>, Wait>,
    filter: impl Fn(&BackupScheduleSpec) -> bool,
) -> Vec<ReconcileKey> {
    let mut schedules = readable(found);
    schedules.retain(|schedule| filter(&schedule.spec));
    schedules.iter().map(|it| schedule_key(it)).collect()
}

fn schedule_key(schedule: &BackupSchedule) -> ReconcileKey {
    ReconcileKey::Schedule(schedule.key().clone())
}

fn velero_key(schedule: &velero::Schedule) -> ReconcileKey {
    ReconcileKey::VeleroSchedule(schedule.key().clone())
}
