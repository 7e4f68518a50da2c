//! Gathers what a decision depends on.

mod claim_lists;
mod drivers;
mod history;
mod holds;
mod lister;
pub mod ownership;
mod raw_schedule;
mod related;
mod template;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::{
    Backup, BackupKind, BackupSchedule, Output, Part, PartState, Progress, VolumeRestore, keys,
    velero,
};
use holdkeeper_api::k8s::{Claim, Pod};
use holdkeeper_api::{Flags, Key, Meta, Text, View, Wait};
use holdkeeper_runtime::{Cache, Error, Observer, readable};

pub use self::claim_lists::ClaimLists;
pub use self::history::History;
pub use self::holds::ObservedHolds;
pub use self::lister::BackupLister;
pub use self::raw_schedule::RawSchedule;
pub use self::related::RelatedObjects;
pub use self::template::VeleroBackupCrd;
use crate::drill::{self, ObservedDrill};
use crate::hooks::HoldTasks;
use crate::key::ReconcileKey;
use crate::outlive::{self, BoundContents};
use crate::{flags, schedule_limit};

pub enum Observed {
    /// The schedule is gone or undecodable, or is a Velero Schedule that is not served.
    Nothing,
    Schedule(Box<ObservedSchedule>),
    VeleroSchedule(ObservedVeleroSchedule),
    /// The backups of one namespace that no schedule owns.
    Unowned(Vec<Arc<Backup>>),
}

/// A BackupSchedule and the objects that its plan depends on.
pub struct ObservedSchedule {
    pub schedule: Arc<BackupSchedule>,
    pub raw: Arc<RawSchedule>,
    /// The schedules of its namespace, if it has a `historyID` and so may adopt backups.
    pub peers: Vec<Arc<BackupSchedule>>,
    /// How many schedules of its namespace are older.
    pub older_schedules: usize,
    /// What exists under the name of each part of its unfinished runs.
    pub parts: BTreeMap<Text, Result<Option<Arc<Backup>>, Wait>>,
    /// The claims in the namespace, sorted by name. Empty for a Velero output.
    pub claims: Result<Vec<Arc<Claim>>, Wait>,
    /// Set if a claim cannot be decoded. The others are still backed up, but nothing is pruned.
    pub unreadable_claim: Option<Wait>,
    /// The names of the claims that are being expanded and that a pod uses.
    pub expanding_in_use: BTreeSet<Text>,
    /// A pod that mounts several of the claims that are snapshotted one by one.
    pub multi_claim_pod: Option<Arc<Pod>>,
    /// Fails if the snapshot class that it names does not exist.
    pub class: Result<(), Wait>,
    /// The selected claims that cannot be snapshotted, each with the cause.
    pub unsupported: BTreeMap<Text, String>,
    /// The fields of its Velero template that a Backup does not have.
    pub unknown_fields: Vec<String>,
    /// The backups that it owns.
    pub backups: Result<Vec<Arc<Backup>>, Wait>,
    /// `backups` with what pruning needs to know. `None` for a Velero output without retention.
    pub history: Option<Result<History, Wait>>,
    /// How many backups are labelled with its name and have no owner.
    pub unowned: usize,
    /// The unfinished restores of its namespace.
    pub restores: Vec<Arc<VolumeRestore>>,
    /// Set if it has `spec.verify`.
    pub drill: Option<ObservedDrill>,
    /// The contents of its snapshots. Empty without `backups.retain-contents`.
    pub contents: Result<BoundContents, Wait>,
    pub holds: ObservedHolds,
}

impl ObservedSchedule {
    pub fn claim(&self, name: &str) -> Option<&Claim> {
        let claims = self.claims.as_ref().ok()?;
        let position = claims.binary_search_by(|claim| claim.name().cmp(name));
        claims.get(position.ok()?).map(Arc::as_ref)
    }
}

/// A Velero Schedule and its Backups.
pub struct ObservedVeleroSchedule {
    pub schedule: Arc<velero::Schedule>,
    /// The Backups whose `velero.io/schedule-name` names it, whoever created them.
    pub backups: Result<Vec<Arc<Backup>>, Wait>,
}

pub async fn observe(
    key: &ReconcileKey,
    tasks: &HoldTasks,
    observer: &Observer<'_>,
) -> Result<Observed, Error> {
    let Observer { cache, flags, .. } = observer;
    Ok(match key {
        ReconcileKey::Schedule(key) => match cache.get(key) {
            Ok(Some(schedule)) => {
                Observed::Schedule(Box::new(observe_schedule(schedule, tasks, observer).await?))
            }
            _ => Observed::Nothing,
        },
        ReconcileKey::VeleroSchedule(key) => match cache.get(key) {
            Ok(Some(schedule)) if served_namespace(flags).as_ref() == Some(&key.namespace) => {
                Observed::VeleroSchedule(velero_schedule(schedule, cache))
            }
            _ => Observed::Nothing,
        },
        ReconcileKey::Unowned(namespace) => {
            let backups = ownership::scheduled_backups(cache, Some(namespace));
            Observed::Unowned(ownership::unowned(cache, backups))
        }
    })
}

async fn observe_schedule(
    schedule: Arc<BackupSchedule>,
    tasks: &HoldTasks,
    observer: &Observer<'_>,
) -> Result<ObservedSchedule, Error> {
    let cache = observer.cache;
    let namespace = &schedule.key().namespace;
    // The two views may differ in generation. The update to the older one queues the key again.
    let raw = cache.get::<RawSchedule>(schedule.key())?;
    let raw = raw
        .filter(|raw| is_same_generation(raw.meta(), &schedule.meta))
        .ok_or(Error::Stale)?;
    let output = schedule.spec.output();
    // A schedule whose output has become Velero may still have a drill's copies to delete.
    let (claims, unreadable_claim) =
        if output.and_then(Output::claims).is_some() || drill::is_open(&schedule) {
            claims(&schedule, observer).await?
        } else {
            (Ok(Vec::new()), None)
        };
    let readable_claims = claims.as_deref().unwrap_or_default();
    let peers = ownership::peers(&schedule, cache);
    let backups = ownership::owned(&schedule, &peers, cache);
    let may_delete = schedule.spec.retention.is_some() || schedule.spec.velero.is_none();
    let history = may_delete.then(|| {
        // An undecodable claim may be restoring from any snapshot, so none may be deleted.
        unreadable_claim.clone().map_or(Ok(()), Err)?;
        let claims = claims.as_ref().map_err(Wait::clone)?;
        History::cached(backups.clone()?, claims, cache, observer.flags)
    });
    let drill = match raw.spec.verify {
        Some(_) => Some(drill::observe(&schedule, backups.as_ref(), observer).await),
        None => None,
    };
    let contents = match &backups {
        Ok(backups) if outlive::is_allowed(observer.flags) => outlive::observe(backups, cache),
        _ => Ok(Vec::new()),
    };
    let mut restores = readable(cache.in_namespace::<VolumeRestore>(namespace));
    restores.retain(|restore| !restore.status.details.phase.is_finished());
    let same_name = output.and_then(|output| {
        let name = keys::label_value(schedule.name());
        BackupLister(output.kind())
            .labelled(cache, namespace, keys::SCHEDULE, &name)
            .ok()
    });
    Ok(ObservedSchedule {
        older_schedules: schedule_limit::older_schedules(&schedule, cache),
        parts: parts(&schedule, observer).await?,
        multi_claim_pod: multi_claim_pod(&schedule, readable_claims, cache),
        class: output.map_or(Ok(()), |output| {
            drivers::class_driver(output, cache).map(drop)
        }),
        unsupported: output
            .map(|output| drivers::unsupported(output, readable_claims, cache))
            .unwrap_or_default(),
        unknown_fields: template::unknown_fields(&schedule, cache),
        holds: holds::observe(&schedule, &raw.spec, tasks, cache),
        raw,
        restores,
        drill,
        contents,
        expanding_in_use: readable_claims
            .iter()
            .filter(|claim| claim.is_expanding() && is_mounted(claim.key(), cache))
            .map(|claim| claim.name().into())
            .collect(),
        unowned: ownership::unowned(cache, same_name.unwrap_or_default()).len(),
        claims,
        unreadable_claim,
        peers,
        backups,
        history,
        schedule,
    })
}

/// Whether both describe the same object with the same spec.
pub fn is_same_generation(a: &Meta, b: &Meta) -> bool {
    a.uid == b.uid && a.lifecycle.generation == b.lifecycle.generation
}

/// The namespace's claims, and a wait if one of them cannot be decoded.
async fn claims(
    schedule: &BackupSchedule,
    observer: &Observer<'_>,
) -> Result<(Result<Vec<Arc<Claim>>, Wait>, Option<Wait>), Error> {
    let found = observer
        .cache
        .in_namespace::<Claim>(&schedule.key().namespace);
    let (mut claims, unreadable) = match found {
        Ok(found) => found.split(),
        Err(wait) => return Ok((Err(wait), None)),
    };
    // A previous leader may have planned a part for a claim that this cache lacks, so read it live.
    let runs = &schedule.status.details.runs;
    let parts = runs.iter().flat_map(|run| &run.parts);
    for part in parts.filter(|part| part.state != PartState::Cut && unreadable.is_none()) {
        let [wanted] = part.claims.as_slice() else {
            continue;
        };
        let position = claims.binary_search_by(|claim| claim.name().cmp(&wanted.name));
        let cached = position.ok().and_then(|position| claims.get(position));
        if cached.is_some_and(|claim| claim.meta.uid == wanted.uid) {
            continue;
        }
        let key = schedule.key().sibling(wanted.name.clone());
        if let Some(live) = observer.live.get(&key).await? {
            let replaced = position.map_or_else(|gap| gap..gap, |taken| taken..taken + 1);
            claims.splice(replaced, [Arc::new(live)]);
        }
    }
    Ok((Ok(claims), unreadable))
}

/// The backup under the name of each part in `status.runs`.
async fn parts(
    schedule: &BackupSchedule,
    observer: &Observer<'_>,
) -> Result<BTreeMap<Text, Result<Option<Arc<Backup>>, Wait>>, Error> {
    let mut parts = BTreeMap::new();
    for run in &schedule.status.details.runs {
        for part in &run.parts {
            let key = schedule.key().sibling(part.name.clone());
            let mut found = BackupLister(run.kind).get(observer.cache, &key);
            // The status says that it was created, so either it was deleted or the cache is stale.
            if part.state != PartState::Planned && matches!(found, Ok(None)) {
                found = Ok(BackupLister(run.kind).get_live(observer.live, &key).await?);
            }
            if let Ok(Some(group)) = &found
                && (group.kind, group.progress) == (BackupKind::VolumeGroupSnapshot, Progress::Good)
            {
                found = check_group_members(group, part, observer).await?.map(Some);
            }
            parts.insert(part.name.clone(), found);
        }
    }
    Ok(parts)
}

/// Returns a ready group as `Progress::Cut` while a member is unready. The group's own `readyToUse`
/// ignores its members.
async fn check_group_members(
    group: &Arc<Backup>,
    part: &Part,
    observer: &Observer<'_>,
) -> Result<Result<Arc<Backup>, Wait>, Error> {
    let mut related = match RelatedObjects::cached(std::slice::from_ref(group), observer.cache) {
        Ok(related) => related,
        Err(wait) => return Ok(Err(wait)),
    };
    let unready = |related: &RelatedObjects| {
        let mut members = related.members_of(group).iter();
        members
            .find(|member| member.progress != Progress::Good)
            .cloned()
    };
    // The members exist before the group is ready, but their watch may be behind.
    if unready(&related).is_none() && related.members_of(group).len() < part.claims.len() {
        related = RelatedObjects::live_members(&group.meta.key.namespace, observer.live).await?;
    }
    Ok(Ok(match unready(&related) {
        Some(member) => Arc::new(Backup {
            progress: Progress::Cut,
            error: member.error.clone(),
            ..Backup::clone(group)
        }),
        None => group.clone(),
    }))
}

/// Whether a pod that has not finished uses the claim.
pub fn is_mounted(claim: &Key, cache: &Cache) -> bool {
    let pods = readable(cache.find(&Pod::USING_CLAIM, claim));
    pods.iter().any(|pod| !pod.is_finished())
}

fn multi_claim_pod(
    schedule: &BackupSchedule,
    claims: &[Arc<Claim>],
    cache: &Cache,
) -> Option<Arc<Pod>> {
    let selection = &schedule.spec.snapshots.as_ref()?.claims;
    let mut seen = BTreeSet::new();
    for claim in claims.iter().filter(|claim| selection.selects(claim)) {
        for pod in readable(cache.find(&Pod::USING_CLAIM, claim.key())) {
            if !seen.insert(pod.key().clone()) {
                return Some(pod);
            }
        }
    }
    None
}

pub fn velero_schedule(schedule: Arc<velero::Schedule>, cache: &Cache) -> ObservedVeleroSchedule {
    let Key { namespace, name } = schedule.key();
    let label = keys::label_value(name);
    let lister = BackupLister(BackupKind::VeleroBackup);
    let backups = lister.labelled(cache, namespace, keys::VELERO_SCHEDULE, &label);
    ObservedVeleroSchedule { schedule, backups }
}

/// The Velero Schedules that this controller runs, under `backups.serve-velero-schedules`.
pub fn served_schedules(cache: &Cache, flags: &Flags) -> Vec<Arc<velero::Schedule>> {
    served_namespace(flags).map_or_else(Vec::new, |namespace| {
        readable(cache.in_namespace(&namespace))
    })
}

fn served_namespace(flags: &Flags) -> Option<Text> {
    let serving = flags.get(&flags::SERVE_VELERO_SCHEDULES).ok()?;
    flags.get(&flags::VELERO_NAMESPACE).ok().filter(|_| serving)
}
