//! What the storage system holds. A short text stands for the data of each volume and snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Backend, Failure};
use crate::api::Api;
use crate::cluster::Cluster;
use crate::object::{Object, bytes};

const HANDLE: &str = "/spec/csi/volumeHandle";
const ZONE: &str = "/spec/nodeAffinity/required/nodeSelectorTerms/0/matchExpressions/0/values/0";

/// A volume that the driver has deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destroyed {
    /// The name of its PersistentVolume.
    pub volume: String,
    /// The claim that it last belonged to.
    pub claim: String,
    /// What it held.
    pub data: String,
}

/// A volume as a pod found it when it started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The pod's name.
    pub pod: String,
    /// The claim's name.
    pub claim: String,
    /// What the volume held. A new volume holds the empty text.
    pub data: String,
}

#[derive(Clone)]
pub(super) struct StoredSnapshot {
    pub(super) claim: String,
    pub(super) size: u128,
    pub(super) cut: Timestamp,
    /// Empty unless the driver keeps to zones.
    pub(super) zone: String,
    volume_handle: String,
    data: String,
}

#[derive(Default)]
struct Entries {
    /// Each volume's data, by its handle.
    volumes: BTreeMap<String, String>,
    snapshots: BTreeMap<String, StoredSnapshot>,
    destroyed: Vec<Destroyed>,
    /// With the pod's UID.
    mounts: Vec<(String, Mount)>,
    snapshots_need_volume: bool,
}

/// Passes each call on to a backend, and records what it did.
pub(super) struct Ledger {
    backend: Arc<dyn Backend>,
    entries: Mutex<Entries>,
}

impl Ledger {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        let entries = Mutex::default();
        Self { backend, entries }
    }

    pub(super) fn snapshot(&self, handle: &str) -> Option<StoredSnapshot> {
        self.entries.lock().snapshots.get(handle).cloned()
    }

    pub(super) fn data(&self, volume: &Value) -> Option<String> {
        let entries = self.entries.lock();
        entries.volumes.get(volume.text(HANDLE)).cloned()
    }

    pub(super) fn note_mount(&self, pod: &Value, claim: &Value, volume: &Value) {
        let mount = Mount {
            pod: pod.name().to_owned(),
            claim: claim.name().to_owned(),
            data: self.data(volume).unwrap_or_default(),
        };
        let entry = (pod.uid().to_owned(), mount);
        let mounts = &mut self.entries.lock().mounts;
        if !mounts.contains(&entry) {
            mounts.push(entry);
        }
    }
}

impl Backend for Ledger {
    fn create_volume(&self, volume: &Value, snapshot: Option<&str>) -> Result<(), Failure> {
        let data = match snapshot {
            Some(handle) => self.snapshot(handle).ok_or("no such snapshot")?.data,
            None => String::new(),
        };
        self.backend.create_volume(volume, snapshot)?;
        let volumes = &mut self.entries.lock().volumes;
        volumes.entry(volume.text(HANDLE).into()).or_insert(data);
        Ok(())
    }

    fn delete_volume(&self, volume: &Value) -> Result<(), Failure> {
        self.backend.delete_volume(volume)?;
        let (handle, mut entries) = (volume.text(HANDLE), self.entries.lock());
        if let Some(data) = entries.volumes.remove(handle) {
            entries.destroyed.push(Destroyed {
                volume: volume.name().to_owned(),
                claim: volume.text("/spec/claimRef/name").to_owned(),
                data,
            });
        }
        if entries.snapshots_need_volume {
            let snapshots = &mut entries.snapshots;
            snapshots.retain(|_, snapshot| snapshot.volume_handle != handle);
        }
        Ok(())
    }

    fn attach(&self, volume: &Value, node: &str) -> Result<(), Failure> {
        self.backend.attach(volume, node)
    }

    fn detach(&self, volume: &Value, node: &str) -> Result<(), Failure> {
        self.backend.detach(volume, node)
    }

    fn expand(&self, volume: &Value, bytes: u128) -> Result<(), Failure> {
        self.backend.expand(volume, bytes)
    }

    fn create_snapshot(&self, handle: &str, volume: &Value) -> Result<(), Failure> {
        self.backend.create_snapshot(handle, volume)?;
        let snapshot = StoredSnapshot {
            claim: volume.text("/spec/claimRef/name").to_owned(),
            size: bytes(volume.text("/spec/capacity/storage")),
            cut: Timestamp::now(),
            zone: volume.text(ZONE).to_owned(),
            volume_handle: volume.text(HANDLE).to_owned(),
            data: self.data(volume).unwrap_or_default(),
        };
        let snapshots = &mut self.entries.lock().snapshots;
        snapshots.entry(handle.to_owned()).or_insert(snapshot);
        Ok(())
    }

    fn delete_snapshot(&self, handle: &str) -> Result<(), Failure> {
        self.backend.delete_snapshot(handle)?;
        self.entries.lock().snapshots.remove(handle);
        Ok(())
    }
}

/// Reads and writes the texts that stand for data.
#[derive(Clone)]
pub struct StorageSystem {
    api: Api,
    ledger: Arc<Ledger>,
}

impl Cluster {
    /// The storage behind the simulated driver. Claims are named within the scenario's namespace.
    pub fn storage(&self) -> StorageSystem {
        StorageSystem {
            api: Api::clone(self),
            ledger: self.csi().ledger(),
        }
    }
}

impl StorageSystem {
    /// The same storage, with claims named within another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            api: self.api.within(namespace),
            ledger: self.ledger.clone(),
        }
    }

    /// Replaces the data of a claim, once that is bound.
    #[track_caller]
    pub fn write(&self, claim: &str, data: &str) {
        let handle = self.volume_of(claim).text(HANDLE).to_owned();
        let volumes = &mut self.ledger.entries.lock().volumes;
        let stored = volumes.get_mut(&handle);
        data.clone_into(stored.expect("the claim's volume exists in the storage system"));
    }

    /// The data of a claim, once that is bound.
    #[track_caller]
    pub fn read(&self, claim: &str) -> String {
        let data = self.ledger.data(&self.volume_of(claim));
        data.expect("the claim's volume exists in the storage system")
    }

    /// The data of every volume that exists, sorted.
    pub fn volumes(&self) -> Vec<String> {
        sorted(self.ledger.entries.lock().volumes.values())
    }

    /// The data of every snapshot that exists, sorted.
    pub fn snapshots(&self) -> Vec<String> {
        let snapshots = &self.ledger.entries.lock().snapshots;
        sorted(snapshots.values().map(|snapshot| &snapshot.data))
    }

    /// Every volume that has been deleted, in order.
    pub fn destroyed(&self) -> Vec<Destroyed> {
        self.ledger.entries.lock().destroyed.clone()
    }

    /// What each pod of any namespace has started on, in order.
    pub fn mounts(&self) -> Vec<Mount> {
        let mounts = &self.ledger.entries.lock().mounts;
        mounts.iter().map(|(_, mount)| mount.clone()).collect()
    }

    /// Makes the deletion of a volume destroy its snapshots too, which their objects do not show.
    pub fn destroy_snapshots_with_volumes(&self) {
        self.ledger.entries.lock().snapshots_need_volume = true;
    }

    #[track_caller]
    fn volume_of(&self, claim: &str) -> Value {
        let claim = self.api.wait_ready(&format!("pvc/{claim}"));
        let volume = claim.text("/spec/volumeName");
        self.api.get(&format!("pv/{volume}"))
    }
}

fn sorted<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut texts: Vec<_> = texts.cloned().collect();
    texts.sort();
    texts
}
