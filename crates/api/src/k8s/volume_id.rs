//! The names under which a Node reports its volumes.

use serde::Deserialize;

use crate::{Key, Name};

const CSI: &str = "kubernetes.io/csi/";

/// An entry of a Node's `volumesInUse`, such as `kubernetes.io/csi/<driver>^<handle>`.
///
/// Entries are long, and are only compared, so 128 bits of a SHA-256 digest are kept in place of
/// the text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct VolumeId {
    /// The CSI driver, or the name of an in-tree plugin.
    pub driver: Name,
    digest: [u8; 16],
}

impl VolumeId {
    pub(super) fn csi(driver: &str, handle: &str) -> Self {
        Self::new(driver, &format!("{CSI}{driver}^{handle}"))
    }

    /// Its key in [`Volume::IN_USE_AS`](super::Volume::IN_USE_AS).
    pub fn key(&self) -> Key {
        Key::cluster(format!("{:032x}", u128::from_be_bytes(self.digest)))
    }

    fn new(driver: &str, entry: &str) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, entry.as_bytes());
        Self {
            driver: driver.into(),
            digest: digest.as_ref().first_chunk().copied().unwrap_or_default(),
        }
    }
}

impl From<String> for VolumeId {
    fn from(entry: String) -> Self {
        Self::new(driver_of(&entry), &entry)
    }
}

fn driver_of(entry: &str) -> &str {
    let end = match entry.strip_prefix(CSI) {
        Some(rest) => return rest.split_once('^').map_or(rest, |(driver, _)| driver),
        None => entry.match_indices('/').nth(1),
    };
    end.and_then(|(end, _)| entry.get(..end)).unwrap_or(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(entry: &str) -> VolumeId {
        entry.to_owned().into()
    }

    #[test]
    fn an_entry_stands_for_one_volume_of_one_driver() {
        let entry = id("kubernetes.io/csi/rbd^a");
        assert_eq!(entry, VolumeId::csi("rbd", "a"));
        for other in [VolumeId::csi("rbd", "b"), VolumeId::csi("nfs", "a")] {
            assert_ne!(entry.key(), other.key());
        }
    }

    #[test]
    fn an_entry_names_its_driver_or_its_plugin() {
        assert_eq!(id("kubernetes.io/csi/rbd^a/b^c").driver, "rbd");
        assert_eq!(id("kubernetes.io/iscsi/a/b").driver, "kubernetes.io/iscsi");
        assert_eq!(id("odd").driver, "odd");
    }
}
