//! The ConfigMap in which update slots are reserved. A slot is one node's place in its groups'
//! budgets.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BadProgress, Progress};
use crate::k8s::{CONFIG_MAP, Node, record_manifest};
use crate::{Kind, Meta, ObjectRef, Text, Uid, Version, View, WatchScope};

const FORMAT: u32 = 1;

/// The slots that are taken, in all groups. Every change is conditional on its version.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Wire")]
pub struct Ledger {
    /// The ConfigMap's metadata.
    pub meta: Meta,
    /// By node name.
    pub slots: BTreeMap<Text, Slot>,
}

/// A reservation for one attempt to update one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    /// The Node's UID.
    pub uid: Uid,
    /// The attempt: see [`Progress::ticket`].
    pub ticket: Version,
    /// The groups that the node was in. It counts against them even if it leaves.
    pub groups: Vec<ObjectRef>,
    /// When it was reserved.
    pub since: Timestamp,
}

impl Slot {
    /// Whether the slot can be freed: the Node of that name is gone or replaced, or no longer has
    /// this ticket. `node` must have been read after the ledger, since an older copy may not have
    /// the ticket yet.
    pub fn is_spent(&self, node: Option<&Node>) -> bool {
        match node
            .filter(|node| node.meta.uid == self.uid)
            .map(Progress::of)
        {
            Some(Ok(Some(progress))) => progress.ticket != self.ticket,
            Some(Err(BadProgress::Unknown)) => false,
            Some(Ok(None) | Err(BadProgress::Inherited)) | None => true,
        }
    }
}

impl Ledger {
    /// The ConfigMap's name, in the controller's namespace.
    pub const NAME: &str = "holdkeeper-updates";
    /// The most bytes that all slots may take, by [`Self::weight`]. It keeps the ConfigMap far
    /// below etcd's size limit.
    pub const CAPACITY: usize = 256 * 1024;

    /// An upper bound on the bytes that a slot takes. It is at least 512, which limits the ledger
    /// to 512 slots.
    pub fn weight<'a>(node: &str, groups: impl IntoIterator<Item = &'a ObjectRef>) -> usize {
        let groups = groups.into_iter().map(|group| 64 + group.name.len());
        (192 + node.len() + groups.sum::<usize>()).max(512)
    }

    /// How much of [`Self::CAPACITY`] is left.
    pub fn room(&self) -> usize {
        let slots = self.slots.iter();
        let weights = slots.map(|(node, slot)| Self::weight(node, &slot.groups));
        Self::CAPACITY.saturating_sub(weights.sum())
    }

    /// The fields of a ConfigMap that holds these slots.
    pub fn manifest(slots: &BTreeMap<Text, Slot>) -> Value {
        let ledger = json!({"format": FORMAT, "slots": slots}).to_string();
        let labels = [("app.kubernetes.io/managed-by", "holdkeeper")];
        record_manifest(&labels, &[("ledger", &ledger)])
    }
}

impl View for Ledger {
    const KIND: Kind = CONFIG_MAP;
    const EXTENT: WatchScope = WatchScope::OwnNamed(Self::NAME);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Meta,
    #[serde(default)]
    data: BTreeMap<Text, String>,
}

#[derive(Deserialize)]
struct WireLedger {
    format: u32,
    slots: BTreeMap<Text, Slot>,
}

impl TryFrom<Wire> for Ledger {
    type Error = &'static str;

    fn try_from(Wire { metadata, data }: Wire) -> Result<Self, Self::Error> {
        let slots = match data.get("ledger").map(|json| serde_json::from_str(json)) {
            None => BTreeMap::new(),
            Some(Ok(WireLedger { format, slots })) if format == FORMAT => slots,
            Some(_) => return Err("the ledger is damaged, or from a later release"),
        };
        Ok(Self {
            meta: metadata,
            slots,
        })
    }
}
