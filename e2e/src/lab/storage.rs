//! The storage behind the lab's volumes: sparse files that QEMU plugs in as SCSI disks, and Ceph images.
//! The nodes' half is in `e2e/csi-node`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::Machine;
use super::monitor::Monitor;
use crate::ceph::CephCluster;
use crate::object::{Object, bytes};
use crate::process::Process;
use crate::simulation::{Backend, Failure};

/// The driver whose volumes are QEMU's disks.
pub(super) const DISK_DRIVER: &str = "disks.lab";

pub(super) struct Storage {
    dir: PathBuf,
    /// By the Node's name.
    monitors: HashMap<String, Monitor>,
    ceph: OnceLock<Arc<CephCluster>>,
}

enum Volume<'a> {
    Disk(Disk<'a>),
    /// The Ceph image `pool/name`.
    Image(&'a CephCluster, String),
}

struct Disk<'a> {
    /// The volume's handle, by which the node finds the device.
    id: &'a str,
    /// QEMU's name for the open file, which may have 31 characters.
    block_node: &'a str,
    file: PathBuf,
}

impl Storage {
    pub(super) fn new(dir: &Path, machines: &[Machine]) -> Self {
        let monitor = |machine: &Machine| (machine.name().to_owned(), machine.monitor());
        Self {
            dir: dir.to_owned(),
            monitors: machines.iter().map(monitor).collect(),
            ceph: OnceLock::new(),
        }
    }

    pub(super) fn connect(&self, ceph: Arc<CephCluster>) {
        assert!(self.ceph.set(ceph).is_ok(), "the lab has a Ceph already");
    }

    fn volume<'a>(&'a self, volume: &'a Value) -> Result<Volume<'a>, Failure> {
        let csi = &volume["spec"]["csi"];
        if csi["driver"] == DISK_DRIVER {
            let id = csi.text("/volumeHandle");
            return Ok(Volume::Disk(Disk {
                id,
                block_node: id.get(..31).unwrap_or(id),
                file: self.dir.join(id),
            }));
        }
        let attributes = &csi["volumeAttributes"];
        match (self.ceph.get(), attributes["imageName"].as_str()) {
            (Some(ceph), Some(image)) => {
                let pool = attributes.text("/pool");
                Ok(Volume::Image(ceph, format!("{pool}/{image}")))
            }
            _ => Err(format!("the lab does not serve {}", csi["driver"])),
        }
    }

    fn disk<'a>(&'a self, volume: &'a Value) -> Result<Disk<'a>, Failure> {
        match self.volume(volume)? {
            Volume::Disk(disk) => Ok(disk),
            Volume::Image(..) => Err("the lab neither grows nor snapshots Ceph images".into()),
        }
    }

    fn snapshot_file(&self, handle: &str) -> PathBuf {
        self.dir.join(handle)
    }

    fn monitor(&self, node: &str) -> Result<&Monitor, Failure> {
        let monitor = self.monitors.get(node);
        monitor.ok_or_else(|| format!("{node} is none of the lab's machines"))
    }

    /// The machine that has a disk's file open. QEMU's lock on the file refuses a second one.
    fn holder(&self, disk: &Disk) -> Result<Option<&Monitor>, Failure> {
        for monitor in self.monitors.values() {
            if disk.is_open(monitor)? {
                return Ok(Some(monitor));
            }
        }
        Ok(None)
    }
}

impl Disk<'_> {
    fn is_open(&self, monitor: &Monitor) -> Result<bool, Failure> {
        monitor.lists("query-named-block-nodes", "node-name", self.block_node)
    }

    fn is_plugged(&self, monitor: &Monitor) -> Result<bool, Failure> {
        monitor.lists("query-block", "qdev", self.id)
    }

    fn set_size(&self, size: u128) -> Result<(), Failure> {
        let size = u64::try_from(size).map_err(|error| error.to_string())?;
        let file = File::options().create(true).append(true).open(&self.file);
        file.and_then(|file| file.set_len(size))
            .map_err(|error| error.to_string())
    }
}

impl Backend for Storage {
    fn create_volume(&self, volume: &Value, source: Option<&str>) -> Result<(), Failure> {
        let size = bytes(volume.text("/spec/capacity/storage"));
        if let Some(snapshot) = source {
            copy(&self.snapshot_file(snapshot), &self.disk(volume)?.file)?;
        }
        match self.volume(volume)? {
            Volume::Disk(disk) => return disk.set_size(size),
            // The features are ceph-csi's default. Without exclusive-lock, nothing else stops a second writer.
            Volume::Image(ceph, image) if !has_image(ceph, &image) => {
                ceph.run(&format!(
                    "rbd create --size={size}B --image-feature=layering {image}"
                ));
            }
            Volume::Image(..) => {}
        }
        Ok(())
    }

    fn delete_volume(&self, volume: &Value) -> Result<(), Failure> {
        match self.volume(volume)? {
            Volume::Disk(disk) => return remove(&disk.file),
            // Unlike a removal, this succeeds while a client still watches the image.
            Volume::Image(ceph, image) if has_image(ceph, &image) => {
                ceph.run(&format!("rbd trash move {image}"));
            }
            Volume::Image(..) => {}
        }
        Ok(())
    }

    fn attach(&self, volume: &Value, node: &str) -> Result<(), Failure> {
        let Volume::Disk(disk) = self.volume(volume)? else {
            return Ok(());
        };
        let monitor = self.monitor(node)?;
        if !disk.is_open(monitor)? {
            let file =
                json!({"driver": "file", "node-name": disk.block_node, "filename": disk.file});
            monitor.call("blockdev-add", file)?;
        }
        if !disk.is_plugged(monitor)? {
            let device = json!({"driver": "scsi-hd", "id": disk.id, "device_id": disk.id, "drive": disk.block_node});
            monitor.call("device_add", device)?;
        }
        Ok(())
    }

    fn detach(&self, volume: &Value, node: &str) -> Result<(), Failure> {
        let Volume::Disk(disk) = self.volume(volume)? else {
            return Ok(());
        };
        let monitor = self.monitor(node)?;
        if disk.is_plugged(monitor)? {
            monitor.call("device_del", json!({"id": disk.id}))?;
        }
        if disk.is_open(monitor)? {
            // This fails until the device has gone, and is then tried again.
            monitor.call("blockdev-del", json!({"node-name": disk.block_node}))?;
        }
        Ok(())
    }

    fn expand(&self, volume: &Value, bytes: u128) -> Result<(), Failure> {
        let disk = self.disk(volume)?;
        match self.holder(&disk)? {
            Some(monitor) => monitor
                .call(
                    "block_resize",
                    json!({"node-name": disk.block_node, "size": bytes}),
                )
                .map(drop),
            None => disk.set_size(bytes),
        }
    }

    fn create_snapshot(&self, snapshot: &str, volume: &Value) -> Result<(), Failure> {
        let (disk, file) = (self.disk(volume)?, self.snapshot_file(snapshot));
        if file.exists() {
            return Ok(());
        }
        let Some(monitor) = self.holder(&disk)? else {
            return copy(&disk.file, &file);
        };
        // The machine stands still, so the copy is of one moment. What it has not flushed is left out.
        monitor.call("stop", json!({}))?;
        let copied = copy(&disk.file, &file);
        monitor.call("cont", json!({}))?;
        copied
    }

    fn delete_snapshot(&self, snapshot: &str) -> Result<(), Failure> {
        remove(&self.snapshot_file(snapshot))
    }
}

fn has_image(ceph: &CephCluster, image: &str) -> bool {
    let (pool, name) = image.split_once('/').unwrap_or_default();
    ceph.run(&format!("rbd list {pool}"))
        .lines()
        .any(|line| line == name)
}

/// `to` appears whole, or not at all.
fn copy(from: &Path, to: &Path) -> Result<(), Failure> {
    let partial = to.with_extension("partial");
    let output = Process::run(
        Command::new("cp")
            .arg("--sparse=always")
            .args([from, &partial]),
    );
    if !output.status.success() {
        return Err(output.stderr);
    }
    fs::rename(partial, to).map_err(|error| error.to_string())
}

fn remove(file: &Path) -> Result<(), Failure> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
        _ => Ok(()),
    }
}
