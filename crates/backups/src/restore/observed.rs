//! Everything that the plan for one restore depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::{BackupSchedule, VolumeRestore, VolumeSnapshot};
use holdkeeper_api::k8s::{Claim, Node, Pod, StatefulSet};
use holdkeeper_api::volumes::ResourceQuota;
use holdkeeper_api::{Key, Text, Uid, Wait};
use k8s_openapi::api::storage::v1::StorageClass;

use super::choice::Sets;
use super::journal::{Journal, VolumeRecord};
use super::kept::Kept;
use super::live::{LiveSet, LiveVolume};
use super::record::Record;
use crate::catalog::Catalog;

/// Only what the restore's phase needs is filled in. Maps are by name.
#[derive(Default)]
pub struct Observed {
    pub key: Key,
    /// Where the records are kept.
    pub own_namespace: Text,
    pub restore: Option<Arc<VolumeRestore>>,
    /// Why something that a restore without a journal needs cannot be read.
    pub unreadable: Option<Wait>,

    /// The journal that names this key, read live.
    pub journal: Option<Record<Journal>>,
    /// The journal of another restore of the StatefulSet.
    pub other_journal: Option<Arc<Record<Journal>>>,
    /// The StatefulSet's other restores that have begun to stage and have not finished.
    pub rivals: Vec<Arc<VolumeRestore>>,
    /// The records that name this key. An earlier restore may have had the same name.
    pub kept: Vec<Arc<Record<Kept>>>,
    pub kept_of_set: Vec<Arc<Record<Kept>>>,

    /// Read until a run has been chosen.
    pub runs: Option<(Catalog, Sets)>,
    pub snapshots: BTreeMap<Text, Arc<VolumeSnapshot>>,
    pub classes: BTreeMap<Text, StorageClass>,
    pub quotas: Vec<Arc<ResourceQuota>>,
    pub nodes: Vec<Arc<Node>>,

    /// Read while work is left to do.
    pub live_set: Option<LiveSet>,
    /// The StatefulSet that a clone is made of.
    pub live_source: Option<LiveSet>,
    pub cached_set: Option<Arc<StatefulSet>>,
    pub claims: BTreeMap<Text, Arc<Claim>>,
    /// The pods that name each claim.
    pub users: BTreeMap<Text, Vec<Arc<Pod>>>,
    /// Read live. `None` for one that was looked for and does not exist.
    pub volumes: BTreeMap<Text, Option<LiveVolume>>,
    /// The volumes that have a VolumeAttachment.
    pub attached: BTreeSet<Text>,
    /// `None` if the namespace is being deleted, or was not read.
    pub namespace_uid: Option<Uid>,

    /// The namespace's schedules, read live before the StatefulSet is stopped.
    pub schedules: Vec<BackupSchedule>,
    /// Whether the volumes controller is re-creating the StatefulSet, read at the same time.
    pub is_recreating: bool,
}

impl Observed {
    pub fn claim(&self, name: &str) -> Option<&Claim> {
        self.claims.get(name).map(Arc::as_ref)
    }

    pub fn users_of(&self, claim: &str) -> impl Iterator<Item = &Pod> {
        self.users.get(claim).into_iter().flatten().map(Arc::as_ref)
    }

    /// The volume that `claim` names.
    pub fn volume_of(&self, claim: &Claim) -> Option<&LiveVolume> {
        self.volumes.get(claim.volume.as_ref()?)?.as_ref()
    }

    /// The recorded volume, unless it has been deleted or replaced.
    pub fn volume(&self, record: &VolumeRecord) -> Option<&LiveVolume> {
        let volume = self.volumes.get(&record.name)?.as_ref()?;
        let meta = &volume.metadata;
        (meta.uid == record.uid && !meta.is_terminating()).then_some(volume)
    }

    /// The record of the volumes that the restore with this UID has replaced.
    pub fn kept_by(&self, restore: &Uid) -> Option<&Record<Kept>> {
        let key = Kept::key_for(&self.own_namespace, restore);
        let mut records = self.kept.iter().map(Arc::as_ref);
        records.find(|record| record.meta.key == key)
    }
}
