//! The record of the volumes that a restore's last swap replaced. It outlives the restore.

use holdkeeper_api::{Flags, Key, TimeSpan, Uid, Wait, digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::journal::{Direction, VolumeRecord};
use super::record::Body;
use crate::flags;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    pub restore_uid: Uid,
    /// A claim in a later namespace of the same name is no successor.
    pub namespace_uid: Uid,
    /// The swap that replaced them.
    pub direction: Direction,
    /// When it did.
    pub since: Timestamp,
    /// The restore's `keepPrevious`, in case it is deleted.
    pub keep: TimeSpan,
    pub volumes: Vec<VolumeRecord>,
}

impl Body for Kept {
    const NAME: &'static str = "kept";
}

impl Kept {
    pub fn key_for(controller_namespace: &str, restore: &Uid) -> Key {
        let digest = digest(&restore.to_string(), 24);
        Key::new(controller_namespace, format!("holdkeeper-kept-{digest}"))
    }

    /// When the volumes get their reclaim policies back.
    pub fn until(&self, flags: &Flags) -> Result<Timestamp, Wait> {
        let limit = flags.get(&flags::MAX_KEEP_PREVIOUS)?;
        Ok(self.keep.min(limit).after(self.since))
    }
}
