//! The volumes that a node uses, and the storage systems behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::fencing::{NetworkFenceClass, SecretRef, Storage};
use holdkeeper_api::k8s::{
    Claim, Node, Pod, PodPhase, StorageClass, Volume, VolumeAttachment, VolumeId,
};
use holdkeeper_api::{Key, Labels, Text, Uid, View, Wait};

use crate::lister::Lister;
use crate::reasons;

#[derive(Default)]
pub struct VolumeUsage {
    /// The storage systems in which the node can be fenced.
    pub storage: Vec<Storage>,
    /// The volumes in them, by name.
    pub volumes: BTreeMap<Text, UsedVolume>,
    /// The drivers of all other attached volumes.
    pub other_drivers: BTreeSet<Text>,
    /// The node's pods for which the volume of every claim was found.
    pub covered: BTreeSet<Uid>,
    /// Why the node may use more volumes than these.
    pub unknown: Vec<Wait>,
}

pub struct UsedVolume {
    pub volume: Arc<Volume>,
    pub storage: Storage,
    /// Its attachments, to this node or any other.
    pub attachments: Vec<Arc<VolumeAttachment>>,
    /// Whether a running pod on the node mounts it.
    pub mounted: bool,
}

struct UsageBuilder<'a, L> {
    lister: &'a L,
    node: &'a Key,
    recorded: &'a [&'a Storage],
    usage: VolumeUsage,
}

impl VolumeUsage {
    /// Combines VolumeAttachments, `status.volumesInUse` and pods. Failover deletes the attachments
    /// but leaves `volumesInUse`, and a driver that needs no attaching shows only in pods.
    pub fn gather(
        lister: &impl Lister,
        key: &Key,
        node: Option<&Node>,
        recorded: &[&Storage],
    ) -> Self {
        let mut builder = UsageBuilder {
            lister,
            node: key,
            recorded,
            usage: Self::default(),
        };
        let in_use = node.map_or(&[][..], |node| &node.volumes_in_use);
        let outcomes = [
            builder.add_attached(),
            builder.add_in_use(in_use),
            builder.add_mounted(),
        ];
        let mut usage = builder.usage;
        let failures = outcomes.into_iter().filter_map(Result::err);
        usage.unknown.extend(failures);
        usage.unknown.dedup();
        usage
    }

    /// The volumes that only one node at a time may use.
    pub fn exclusive(&self) -> impl Iterator<Item = (&Text, &UsedVolume)> {
        self.volumes.iter().filter(|(_, used)| !used.volume.shared)
    }
}

impl<L: Lister> UsageBuilder<'_, L> {
    fn add_attached(&mut self) -> Result<(), Wait> {
        for attachment in self.lister.find(&VolumeAttachment::ON_NODE, self.node)? {
            let volume = self.volume(attachment.volume.as_ref())?;
            self.add_attached_volume(&attachment.driver, volume)?;
        }
        Ok(())
    }

    fn add_in_use(&mut self, in_use: &[VolumeId]) -> Result<(), Wait> {
        for id in in_use {
            let volume = self.lister.find(&Volume::IN_USE_AS, &id.key())?.pop();
            self.add_attached_volume(&id.driver, volume)?;
        }
        Ok(())
    }

    fn add_mounted(&mut self) -> Result<(), Wait> {
        let pods = self.lister.find(&Pod::ON_NODE, self.node)?;
        for pod in pods.iter().filter(|pod| !pod.is_finished()) {
            let mut covered = true;
            for key in pod.claim_keys() {
                let claim = self.lister.get::<Claim>(&key)?;
                let name = claim.as_ref().and_then(|claim| claim.volume.as_ref());
                if let Some(volume) = self.volume(name)? {
                    self.add(volume, pod.phase == PodPhase::Running)?;
                } else {
                    covered = false;
                }
            }
            if covered {
                self.usage.covered.insert(pod.meta.uid.clone());
            }
        }
        Ok(())
    }

    fn volume(&self, name: Option<&Text>) -> Result<Option<Arc<Volume>>, Wait> {
        name.map_or(Ok(None), |name| {
            self.lister.get(&Key::cluster(name.clone()))
        })
    }

    fn add_attached_volume(
        &mut self,
        driver: &str,
        volume: Option<Arc<Volume>>,
    ) -> Result<(), Wait> {
        let driver_only = Storage {
            driver: driver.into(),
            cluster_id: Text::default(),
            secret: None,
        };
        if let Some(volume) = volume {
            if !self.add(volume, false)? {
                self.usage.other_drivers.insert(driver_only.driver);
            }
        } else if !self.can_fence(&driver_only)? {
            self.usage.other_drivers.insert(driver_only.driver);
        } else if !self.recorded.iter().any(|known| known.driver == driver) {
            let message = format!("a volume of {driver} is in use, but has no PersistentVolume");
            let wait = reasons::UNKNOWN_VOLUME.wait(Node::KIND.object(self.node), message);
            self.usage.unknown.push(wait);
        } else {
            // The PersistentVolume is gone, so take the driver's clusters from the address record.
            for known in self.recorded.iter().filter(|known| known.driver == driver) {
                self.add_storage(known);
            }
        }
        Ok(())
    }

    /// Adds the volume if its driver can fence, and returns whether it can.
    fn add(&mut self, volume: Arc<Volume>, mounted: bool) -> Result<bool, Wait> {
        let Some(storage) = storage_of(self.lister, &volume) else {
            return Ok(false);
        };
        if !self.can_fence(&storage)? {
            return Ok(false);
        }
        self.add_storage(&storage);
        let key = volume.key().clone();
        let used = UsedVolume {
            attachments: self.lister.find(&VolumeAttachment::OF_VOLUME, &key)?,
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
        Ok(storage.is_ceph() || !classes_of(self.lister, &storage.driver)?.is_empty())
    }
}

/// The NetworkFenceClasses of `driver`.
pub fn classes_of(lister: &impl Lister, driver: &str) -> Result<Vec<Arc<NetworkFenceClass>>, Wait> {
    lister.find_optional(&NetworkFenceClass::OF_DRIVER, &Key::cluster(driver))
}

/// The driver, cluster ID and provisioner's Secret of a CSI volume.
fn storage_of(lister: &impl Lister, volume: &Volume) -> Option<Storage> {
    let csi = volume.csi.as_ref()?;
    let class = volume.class.clone().map(Key::cluster);
    let class = class.and_then(|key| lister.get::<StorageClass>(&key).ok().flatten());
    let class = class.filter(|class| csi.id.driver == class.provisioner);
    let parameters = class.as_ref().map(|class| &class.parameters);
    let cluster_id = csi.attributes.get("clusterID");
    let cluster_id = cluster_id.or_else(|| parameters?.get("clusterID"));
    let annotation = "volume.kubernetes.io/provisioner-deletion-secret";
    let secret = secret_in(&volume.meta.annotations, annotation)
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
