//! The whole ledger, as only this controller reads it.
//!
//! The released [`updates::Ledger`] and [`updates::Slot`] cannot gain fields. They read the same
//! ConfigMap, and ignore what is added here. A ledger that uses none of it has the released form.

use std::collections::BTreeMap;
use std::ops::Deref;

use holdkeeper_api::updates::{self, Canary, CanaryUpdate, Rollout, UpdateGroup};
use holdkeeper_api::{Kind, Meta, Text, View, WatchScope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FORMAT: u32 = 1;

/// By the name of their NodeUpdateGroup.
pub type Rollouts = BTreeMap<Text, Rollout>;

/// The slots that are taken, and each group's record. Every change is conditional on its version.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Wire")]
pub struct Ledger {
    pub meta: Meta,
    /// By node name.
    pub slots: BTreeMap<Text, Slot>,
    pub rollouts: Rollouts,
}

/// A reservation, with what the zone and replica rules need to know of its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    #[serde(flatten)]
    pub base: updates::Slot,
    /// The node's zone in each group that has a `topologyKey`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: BTreeMap<Text, Text>,
    /// Under `oneReplicaAtATime`, a short digest of each StatefulSet that had a pod on the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stateful_sets: Option<Vec<Text>>,
    /// The groups whose canary the node becomes by this reservation. Their records store that.
    #[serde(skip)]
    pub canary_of: Vec<Text>,
}

impl Deref for Slot {
    type Target = updates::Slot;

    fn deref(&self) -> &updates::Slot {
        &self.base
    }
}

impl Slot {
    /// An upper bound on the bytes that the slot takes.
    pub fn weight(&self, node: &str) -> usize {
        let zones = (self.zones.iter()).map(|(group, zone)| 24 + group.len() + zone.len());
        let sets = self.stateful_sets.iter().flatten().map(|set| 8 + set.len());
        updates::Ledger::weight(node, &self.groups) + zones.chain(sets).sum::<usize>()
    }
}

impl Ledger {
    pub const NAME: &str = updates::Ledger::NAME;
    pub const CAPACITY: usize = updates::Ledger::CAPACITY;

    /// How much of [`Self::CAPACITY`] the slots leave.
    pub fn room(&self) -> usize {
        let weights = self.slots.iter().map(|(node, slot)| slot.weight(node));
        Self::CAPACITY.saturating_sub(weights.sum())
    }

    /// Whether an update or a soak is under way.
    pub fn has_work(&self) -> bool {
        !self.slots.is_empty() || self.rollouts.values().any(|it| it.canary.is_some())
    }

    /// Adds a new slot, and records its zone and whether it is a canary's.
    pub fn reserve(&mut self, node: Text, mut slot: Slot) {
        for (group, zone) in &slot.zones {
            self.rollouts.entry(group.clone()).or_default().zone = Some(zone.clone());
        }
        for group in std::mem::take(&mut slot.canary_of) {
            let canary = &mut self.rollouts.entry(group).or_default().canary;
            let mut updates = canary.take().unwrap_or_default().updates;
            updates.push(CanaryUpdate::new(
                node.clone(),
                slot.uid.clone(),
                slot.ticket,
            ));
            *canary = Some(Canary::of(updates));
        }
        self.slots.insert(node, slot);
    }

    /// Removes a slot, and records the time in its groups.
    pub fn free(&mut self, node: &str, now: Timestamp) {
        let groups = self
            .slots
            .remove(node)
            .into_iter()
            .flat_map(|it| it.base.groups);
        for group in groups.filter(|group| group.kind == UpdateGroup::KIND.name) {
            if let Some(rollout) = self.rollouts.get_mut(&group.name) {
                rollout.last_slot_freed = rollout.last_slot_freed.max(Some(now));
            }
        }
    }

    /// The fields of a ConfigMap that holds this ledger.
    pub fn manifest(&self) -> Value {
        let mut contents = json!({"format": FORMAT, "slots": self.slots});
        if !self.rollouts.is_empty() {
            contents["rollouts"] = json!(self.rollouts);
        }
        let mut manifest = updates::Ledger::manifest(&BTreeMap::new());
        manifest["data"]["ledger"] = contents.to_string().into();
        manifest
    }
}

impl View for Ledger {
    const KIND: Kind = updates::Ledger::KIND;
    const EXTENT: WatchScope = updates::Ledger::EXTENT;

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

#[derive(Default, Deserialize)]
struct Contents {
    format: u32,
    slots: BTreeMap<Text, Slot>,
    #[serde(default)]
    rollouts: Rollouts,
}

impl TryFrom<Wire> for Ledger {
    type Error = &'static str;

    fn try_from(Wire { metadata, data }: Wire) -> Result<Self, Self::Error> {
        let contents = match data.get("ledger").map(|json| serde_json::from_str(json)) {
            None => Contents::default(),
            Some(Ok(contents @ Contents { format: FORMAT, .. })) => contents,
            Some(_) => return Err("the ledger is damaged, or from a later release"),
        };
        Ok(Self {
            meta: metadata,
            slots: contents.slots,
            rollouts: contents.rollouts,
        })
    }
}
