//! Gathers [`Observed`]. Claims and pods come from the cache, since every write to them is
//! conditional. The journal, the StatefulSet and the volumes are read live while work is left.

use std::sync::Arc;

use holdkeeper_api::backups::{
    RestoreMethod, RestorePhase, VolumeRestore, VolumeRestoreSpec, keys,
};
use holdkeeper_api::k8s::{
    Claim, ClaimPhase, Pod, StatefulSet, StorageClass, Volume, VolumeAttachment,
};
use holdkeeper_api::{Index, Key, Meta, Text, View, Wait, volumes};
use holdkeeper_runtime::{Error, Observer, Query, readable};
use jiff::Timestamp;
use serde::Deserialize;

use super::choice::Sets;
use super::journal::{Journal, Phase};
use super::kept::Kept;
use super::live::{LiveSet, LiveVolume, NAMESPACE};
use super::new_claims::{self, WantedClaim};
use super::observed::Observed;
use super::reasons;
use super::record::Record;
use crate::catalog::Catalog;
use crate::restore::rights;

/// The restores of a StatefulSet.
pub const OF_STATEFUL_SET: Index<VolumeRestore> = Index {
    name: "statefulSet",
    keys: |restore| vec![restore.stateful_set()],
};

pub async fn observe(key: &Key, observer: &Observer<'_>) -> Result<Observed, Error> {
    let known = Observed {
        key: key.clone(),
        own_namespace: observer.live.own_namespace().into(),
        restore: observer.cache.get(key)?,
        ..Observed::default()
    };
    let mut reader = Gatherer {
        observer,
        observed: known,
    };
    match reader.records().await {
        Err(error) if error.code() == Some(403) && reader.observed.restore.is_some() => {
            let message =
                format!("its journal cannot be read, so the StatefulSet may stay stopped: {error}");
            let wait = reasons::RESTORE_DISABLED.wait(VolumeRestore::KIND.object(key), message);
            reader.observed.unreadable = Some(wait);
            return Ok(reader.observed);
        }
        result => result?,
    }
    if let Some(journal) = reader.observed.journal.clone() {
        reader.swap(&journal).await?;
        return Ok(reader.observed);
    }
    match reader.restore().await {
        Err(Error::Wait(wait)) => reader.observed.unreadable = Some(wait),
        result => result?,
    }
    reader.kept_volumes().await?;
    Ok(reader.observed)
}

struct Gatherer<'a> {
    observer: &'a Observer<'a>,
    observed: Observed,
}

impl Gatherer<'_> {
    async fn records(&mut self) -> Result<(), Error> {
        let Observer { cache, live, .. } = *self.observer;
        let key = &self.observed.key;
        self.observed.kept = readable(cache.find(&Record::OF_RESTORE, key));
        let cached = readable(cache.find(&Record::<Journal>::OF_RESTORE, key));
        // A restore has its finalizer before its journal, which the cache may not show yet.
        let finalized = self
            .observed
            .restore
            .as_ref()
            .filter(|restore| restore.meta.has_finalizer(VolumeRestoreSpec::FINALIZER));
        let sets = cached.iter().map(|journal| journal.stateful_set.clone());
        let mut sets: Vec<_> = sets.chain(finalized.map(|it| it.stateful_set())).collect();
        sets.dedup();
        for set in sets {
            let name = Journal::key_for(live.own_namespace(), &set);
            let journal = live.get::<Record<Journal>>(&name).await?;
            self.observed.journal = journal.filter(|journal| journal.restore == *key);
            if self.observed.journal.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn swap(&mut self, record: &Record<Journal>) -> Result<(), Error> {
        let Observer { cache, live, .. } = *self.observer;
        let Ok(journal) = record.body() else {
            return Ok(());
        };
        let set = &record.stateful_set;
        for claim in &journal.claims {
            self.claim(&claim.name)?;
            self.claim(&claim.incoming.claim.name)?;
        }
        self.observed.live_set = self.set(set).await?;
        self.namespace().await?;

        let label = keys::label_value(&record.restore.name);
        let query = Query::all().labelled(keys::RESTORE, &label);
        let labelled = live.list::<LiveVolume>(&query).await?.into_iter();
        self.observed.volumes = labelled.map(|it| (it.name().into(), Some(it))).collect();
        self.volumes_of_claims().await?;
        for volume in journal.volumes() {
            self.volume(&volume.name).await?;
            let key = Key::cluster(volume.name.clone());
            if !readable(cache.find(&VolumeAttachment::OF_VOLUME, &key)).is_empty() {
                self.observed.attached.insert(volume.name.clone());
            }
        }

        match journal.phase {
            Phase::Retaining => {
                let recreation = volumes::Journal::key_for(live.own_namespace(), set);
                let recreation = live.get::<volumes::Journal>(&recreation).await?;
                self.observed.is_recreating = recreation.is_some();
                self.observed.schedules = live.list(&Query::in_namespace(&set.namespace)).await?;
            }
            Phase::Starting => {
                let kept = Kept::key_for(live.own_namespace(), &journal.restore_uid);
                self.observed.kept = Vec::from_iter(live.get(&kept).await?.map(Arc::new));
            }
            _ => {}
        }
        Ok(())
    }

    async fn restore(&mut self) -> Result<(), Error> {
        let Observer { cache, flags, .. } = *self.observer;
        let Some(restore) = self.observed.restore.clone() else {
            return Ok(());
        };
        let (details, set) = (&restore.status.details, restore.stateful_set());
        for entry in &details.claims {
            self.claim(&entry.name)?;
            self.claim(&new_claims::name_for(&restore, &entry.name))?;
        }
        if restore.meta.is_terminating() || !rights::allow(flags, details.method) {
            return Ok(());
        }
        self.observed.cached_set = cache.get(&set)?;
        if details.method == Some(RestoreMethod::Swap) {
            let journals = cache.find(&Record::<Journal>::OF_STATEFUL_SET, &set)?;
            let mut journals = journals.complete()?.into_iter();
            self.observed.other_journal = journals.find(|it| it.restore != restore.meta.key);
            self.observed.kept_of_set = cache.find(&Record::OF_STATEFUL_SET, &set)?.complete()?;
        }
        match details.phase {
            RestorePhase::Pending if details.slot.is_none() => self.runs(&restore),
            RestorePhase::Pending | RestorePhase::Staging => self.staging(&restore).await,
            _ => Ok(()),
        }
    }

    fn runs(&mut self, restore: &VolumeRestore) -> Result<(), Error> {
        let cache = self.observer.cache;
        let (key, spec) = (restore.key(), &restore.spec);
        let catalog = Catalog::cached(&key.sibling(spec.from.schedule_name.clone()), cache)?;
        let claims = cache.in_namespace::<Claim>(&key.namespace)?.complete()?;
        let names = claims.iter().map(|claim| claim.name());
        let own =
            names.filter(|it| StatefulSet::template_name(&spec.stateful_set_name, it).is_some());
        let sets = Sets {
            sets: cache.in_namespace(&key.namespace)?.complete()?,
            claims: own.map(Text::from).collect(),
        };
        self.observed.runs = Some((catalog, sets));
        Ok(())
    }

    async fn staging(&mut self, restore: &VolumeRestore) -> Result<(), Error> {
        let Observer { cache, live, .. } = *self.observer;
        let (key, details) = (restore.key(), &restore.status.details);
        let set = restore.stateful_set();
        let mut rivals = cache.find(&OF_STATEFUL_SET, &set)?.complete()?;
        rivals.retain(|other| {
            let phase = other.status.details.phase;
            other.key() != key && phase != RestorePhase::Pending && !phase.is_finished()
        });
        self.observed.rivals = rivals;
        self.observed.quotas = cache.in_namespace(&key.namespace)?.complete()?;
        self.observed.live_set = self.set(&set).await?;
        if *restore.spec.source_name() != set.name {
            let source = key.sibling(restore.spec.source_name().clone());
            self.observed.live_source = self.set(&source).await?;
        }
        for entry in &details.claims {
            let snapshot = cache.get(&key.sibling(entry.snapshot.clone()))?;
            let snapshot = snapshot.map(|it| (entry.snapshot.clone(), it));
            self.observed.snapshots.extend(snapshot);
            if let Some(source) = new_claims::source_of(restore, &entry.name) {
                self.claim(&source)?;
            }
        }
        let wanted = new_claims::wanted(restore, &self.observed);
        let mut classes: Vec<_> = wanted.iter().filter_map(WantedClaim::class).collect();
        classes.sort();
        classes.dedup();
        for name in classes {
            let key = Key::cluster(name.clone());
            let class = live.get_as(&StorageClass::KIND, &key).await?;
            self.observed.classes.extend(class.map(|it| (name, it)));
        }
        if details.method == Some(RestoreMethod::Swap) {
            self.namespace().await?;
            if details.phase == RestorePhase::Staging && !self.awaits_driver(restore) {
                self.observed.nodes = cache.all()?.readable();
                self.volumes_of_claims().await?;
            }
        }
        Ok(())
    }

    /// Whether only the driver has work to do, so that reading the volumes would be wasted.
    fn awaits_driver(&self, restore: &VolumeRestore) -> bool {
        let wanted = new_claims::wanted(restore, &self.observed);
        let is_placed = |it: &WantedClaim| it.existing.is_some() && !it.awaits_node(&self.observed);
        wanted.iter().all(is_placed) && !wanted.iter().all(WantedClaim::is_bound)
    }

    /// Reads the kept volumes only if they are to be swapped in or released, or one is gone.
    async fn kept_volumes(&mut self) -> Result<(), Error> {
        let Observer { cache, flags, .. } = *self.observer;
        for record in self.observed.kept.clone() {
            let Ok(kept) = record.body() else {
                continue;
            };
            let is_expired = kept.until(flags).is_ok_and(|it| it <= Timestamp::now());
            let is_wanted = self.observed.restore.as_ref().is_some_and(|restore| {
                restore.meta.uid == kept.restore_uid
                    && kept.direction.reversed().is_wanted(restore.spec.undo)
            });
            for volume in &kept.volumes {
                self.claim(&volume.claim.name)?;
                let successor = self.observed.claim(&volume.claim.name);
                let has_successor = successor.is_some_and(|it| it.phase == ClaimPhase::Bound);
                let cached = cache.get::<Volume>(&Key::cluster(volume.name.clone()))?;
                let is_ours = cached.is_some_and(|it| it.meta.labels.contains(keys::RESTORE));
                if is_wanted || !is_ours || (is_expired && has_successor) {
                    self.volume(&volume.name).await?;
                }
            }
            if is_wanted {
                self.observed.live_set = self.set(&record.stateful_set).await?;
                self.volumes_of_claims().await?;
            }
        }
        if !self.observed.kept.is_empty() && !self.observed.volumes.is_empty() {
            self.namespace().await?;
        }
        Ok(())
    }

    fn claim(&mut self, name: &Text) -> Result<(), Wait> {
        let (cache, key) = (self.observer.cache, self.observed.key.sibling(name.clone()));
        let claim = cache.get(&key)?.map(|claim| (name.clone(), claim));
        self.observed.claims.extend(claim);
        let users = cache.find(&Pod::USING_CLAIM, &key)?.complete()?;
        self.observed.users.insert(name.clone(), users);
        Ok(())
    }

    async fn volumes_of_claims(&mut self) -> Result<(), Error> {
        let claims = self.observed.claims.values();
        let names: Vec<_> = claims.filter_map(|claim| claim.volume.clone()).collect();
        for name in &names {
            self.volume(name).await?;
        }
        Ok(())
    }

    async fn volume(&mut self, name: &Text) -> Result<(), Error> {
        // A claim's author may write anything into its volumeName.
        if !self.observed.volumes.contains_key(name) && !name.contains('/') {
            let volume = self.observer.live.get(&Key::cluster(name.clone())).await?;
            self.observed.volumes.insert(name.clone(), volume);
        }
        Ok(())
    }

    async fn set(&self, key: &Key) -> Result<Option<LiveSet>, Error> {
        self.observer.live.get_as(&StatefulSet::KIND, key).await
    }

    async fn namespace(&mut self) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Meta,
        }
        let key = Key::cluster(self.observed.key.namespace.clone());
        let namespace = self
            .observer
            .live
            .get_as::<Namespace>(&NAMESPACE, &key)
            .await?;
        let meta = namespace.map(|it| it.metadata);
        self.observed.namespace_uid = meta.filter(|it| !it.is_terminating()).map(|it| it.uid);
        Ok(())
    }
}
