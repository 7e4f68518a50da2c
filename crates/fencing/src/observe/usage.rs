//! The volumes that a node uses, and the storage systems behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::fencing::{NetworkFenceClass, SecretRef, Storage};
use holdkeeper_api::k8s::{
    Claim, Node, Pod, PodPhase, StorageClass, Volume, VolumeAttachment, VolumeId,
};
use holdkeeper_api::{Key, Labels, Reason, Text, Uid, View, Wait};

use crate::lookup::Lookup;
use crate::reasons;

#[derive(Default)]
pub struct Usage {
    /// The systems that can fence the node.
    pub storage: Vec<Storage>,
    /// The volumes in them, by name.
    pub volumes: BTreeMap<Text, Used>,
    /// The drivers of all other attached volumes.
    pub other_drivers: BTreeSet<Text>,
    /// The node's pods whose every claim led to a volume.
    pub traced: BTreeSet<Uid>,
    /// Why there may be more.
    pub unknown: Vec<Wait>,
}

pub struct Used {
    pub volume: Arc<Volume>,
    pub storage: Storage,
    /// To any node.
    pub attachments: Vec<Arc<VolumeAttachment>>,
    /// Whether a running pod on the node mounts it.
    pub mounted: bool,
}

struct Gatherer<'a, L> {
    objects: &'a L,
    node: &'a Key,
    recorded: &'a [&'a Storage],
    usage: Usage,
}

impl Usage {
    /// No one source is enough. Attachments go with failover, `volumesInUse` stays; and a driver
    /// that needs no attaching shows in neither, only in pods.
    pub fn gather(
        objects: &impl Lookup,
        key: &Key,
        node: Option<&Node>,
        recorded: &[&Storage],
    ) -> Self {
        let mut gatherer = Gatherer {
            objects,
            node: key,
            recorded,
            usage: Self::default(),
        };
        let in_use = node.map_or(&[][..], |node| &node.volumes_in_use);
        let outcomes = [
            gatherer.add_attached(),
            gatherer.add_in_use(in_use),
            gatherer.add_mounted(),
        ];
        let mut usage = gatherer.usage;
        let failures = outcomes.into_iter().filter_map(Result::err);
        usage.unknown.extend(failures);
        usage.unknown.dedup();
        usage
    }

    /// The volumes that only one node at a time may use.
    pub fn exclusive(&self) -> impl Iterator<Item = (&Text, &Used)> {
        self.volumes.iter().filter(|(_, used)| !used.volume.shared)
    }
}

impl<L: Lookup> Gatherer<'_, L> {
    fn add_attached(&mut self) -> Result<(), Wait> {
        for attachment in self.objects.find(&VolumeAttachment::ON_NODE, self.node)? {
            let volume = self.volume(attachment.volume.as_ref())?;
            self.add_attached_volume(&attachment.driver, volume)?;
        }
        Ok(())
    }

    fn add_in_use(&mut self, in_use: &[VolumeId]) -> Result<(), Wait> {
        for id in in_use {
            let volume = self.objects.find(&Volume::IN_USE_AS, &id.key())?.pop();
            self.add_attached_volume(&id.driver, volume)?;
        }
        Ok(())
    }

    fn add_mounted(&mut self) -> Result<(), Wait> {
        let pods = self.objects.find(&Pod::ON_NODE, self.node)?;
        for pod in pods.iter().filter(|pod| !pod.is_finished()) {
            let mut traced = true;
            for key in pod.claim_keys() {
                let claim = self.objects.get::<Claim>(&key)?;
                let name = claim.as_ref().and_then(|claim| claim.volume.as_ref());
                if let Some(volume) = self.volume(name)? {
                    self.add(volume, pod.phase == PodPhase::Running)?;
                } else {
                    traced = false;
                }
            }
            if traced {
                self.usage.traced.insert(pod.meta.uid.clone());
            }
        }
        Ok(())
    }

    fn volume(&self, name: Option<&Text>) -> Result<Option<Arc<Volume>>, Wait> {
        name.map_or(Ok(None), |name| {
            self.objects.get(&Key::cluster(name.clone()))
        })
    }

    fn add_attached_volume(
        &mut self,
        driver: &str,
        volume: Option<Arc<Volume>>,
    ) -> Result<(), Wait> {
        let bare = Storage {
            driver: driver.into(),
            cluster_id: Text::default(),
            secret: None,
        };
        if let Some(volume) = volume {
            if !self.add(volume, false)? {
                self.usage.other_drivers.insert(bare.driver);
            }
        } else if !self.can_fence(&bare)? {
            self.usage.other_drivers.insert(bare.driver);
        } else if !self.recorded.iter().any(|known| known.driver == driver) {
            let message = format!("a volume of {driver} is in use, but has no PersistentVolume");
            let wait = reasons::UNKNOWN_VOLUME.wait(Node::KIND.object(self.node), message);
            self.usage.unknown.push(wait);
        } else {
            // The record is all that still knows this volume's cluster.
            for known in self.recorded.iter().filter(|known| known.driver == driver) {
                self.add_storage(known);
            }
        }
        Ok(())
    }

    /// Returns whether the volume's driver can fence.
    fn add(&mut self, volume: Arc<Volume>, mounted: bool) -> Result<bool, Wait> {
        let Some(storage) = storage_of(self.objects, &volume) else {
            return Ok(false);
        };
        if !self.can_fence(&storage)? {
            return Ok(false);
        }
        self.add_storage(&storage);
        let key = volume.key().clone();
        let used = Used {
            attachments: self.objects.find(&VolumeAttachment::OF_VOLUME, &key)?,
            volume,
            storage,
            mounted,
        };
        self.usage.volumes.entry(key.name).or_insert(used).mounted |= mounted;
        Ok(true)
    }

    fn add_storage(&mut self, storage: &Storage) {
        match self.usage.storage.iter_mut().find(|s| s.is(storage)) {
            Some(known) if known.secret.is_none() => known.secret.clone_from(&storage.secret),
            Some(_) => {}
            None => self.usage.storage.push(storage.clone()),
        }
    }

    fn can_fence(&self, storage: &Storage) -> Result<bool, Wait> {
        Ok(storage.is_ceph() || !classes_of(self.objects, &storage.driver)?.is_empty())
    }
}

/// A cluster without the CRD has no classes.
pub fn classes_of(
    objects: &impl Lookup,
    driver: &str,
) -> Result<Vec<Arc<NetworkFenceClass>>, Wait> {
    match objects.find(&NetworkFenceClass::OF_DRIVER, &Key::cluster(driver)) {
        Err(wait) if wait.is(&Reason::KIND_MISSING) => Ok(Vec::new()),
        found => found,
    }
}

fn storage_of(objects: &impl Lookup, volume: &Volume) -> Option<Storage> {
    let csi = volume.csi.as_ref()?;
    let class = volume.class.clone().map(Key::cluster);
    let class = class.and_then(|key| objects.get::<StorageClass>(&key).ok().flatten());
    let class = class.filter(|class| csi.id.driver == class.provisioner);
    let parameters = class.as_ref().map(|class| &class.parameters);
    let cluster_id = csi.attributes.get("clusterID");
    let cluster_id = cluster_id.or_else(|| parameters?.get("clusterID"));
    let annotations = &volume.meta.annotations;
    let secret = secret_in(
        annotations,
        "volume.kubernetes.io/provisioner-deletion-secret",
    )
    .or_else(|| secret_in(parameters?, "csi.storage.k8s.io/provisioner-secret"))
    .or_else(|| csi.secret.as_deref().cloned());
    Some(Storage {
        driver: csi.id.driver.text(),
        cluster_id: cluster_id.unwrap_or_default().into(),
        secret,
    })
}

fn secret_in(map: &Labels, prefix: &str) -> Option<SecretRef> {
    let part = |suffix| {
        let value = map.get(&format!("{prefix}-{suffix}"))?;
        // A StorageClass may hold a template, which only the provisioner can fill in.
        (!value.is_empty() && !value.contains("${")).then(|| value.into())
    };
    Some(SecretRef {
        namespace: part("namespace")?,
        name: part("name")?,
    })
}
