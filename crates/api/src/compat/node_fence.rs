//! The first types for NodeFence, which cannot gain a field or a variant without breaking callers.
//! They read the same resource as their successor, [`FenceSpec`], and ignore the newer fields.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fencing::{Block, Entry, FenceSpec, Phase, TRIGGER};
use crate::{Column, Index, Key, Kind, Resource, Spec, Text, Uid};

/// Cuts a node off from its storage.
pub type NodeFence = Resource<NodeFenceSpec>;

/// Cuts a node off from its storage, so that its volumes can safely be attached elsewhere. Once the
/// fence is confirmed, Holdkeeper sets the out-of-service taint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFenceSpec {
    /// The node to fence.
    #[schemars(length(min = 1, max = 253), extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "cannot be changed"},
        {"rule": "self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')", "message": "must be the name of a Node"},
    ]))]
    pub node_name: Text,
    /// The single hosts to block; at most 16. If omitted, the addresses recorded while the node was
    /// healthy. Removing one does not unblock it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 64)), extend("x-kubernetes-validations" = [{
        "rule": r"self.all(a, a.matches(r'^\s*([0-9]{1,3}(\.[0-9]{1,3}){3}(/32)?|[0-9a-fA-F]*:[0-9a-fA-F:.]+(/128)?)\s*$'))",
        "message": "each must be a single host, such as 10.0.0.7, 10.0.0.7/32 or fd00::7/128",
    }]))]
    pub addresses: Vec<Text>,
    /// Go on although the node is Ready, the fence partial, or a volume's driver not known to be safe.
    #[serde(default)]
    pub force: bool,
    /// An administrator vouches that the machine is off or has rebooted, so the fence may be lifted.
    #[serde(default)]
    pub confirm_release: bool,
}

/// What asked for a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Someone set the out-of-service taint.
    Taint,
    /// Someone created the NodeFence.
    Request,
    /// The node was NotReady for `fencing.auto-after`.
    Timer,
}

impl Trigger {
    /// The value of the label [`TRIGGER`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Taint => "taint",
            Self::Request => "request",
            Self::Timer => "timer",
        }
    }
}

/// What Holdkeeper has recorded of a fence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFenceDetails {
    /// Pending, Fencing, Fenced, AwaitingReboot, Releasing or Released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The Node that the fence is about. A later one of the same name is another machine.
    #[serde(rename = "nodeUID", default, skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<Uid>,
    /// The node's boot ID when the fence began.
    #[serde(rename = "bootID", default, skip_serializing_if = "str::is_empty")]
    pub boot_id: Text,
    /// What is blocked, and where. Each is recorded before the backend is asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
    /// Whether the node has had an out-of-service taint during this fence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
    /// When the fence was first confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "holdkeeper_core::deserialize_clamped_time")]
    pub fenced_at: Option<Timestamp>,
    /// PersistentVolumes that were attached to another node by then; at most 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_over_first: Vec<Text>,
    /// When the fence ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "holdkeeper_core::deserialize_clamped_time")]
    pub released_at: Option<Timestamp>,
    /// Others' blocklist entries for the node's addresses, which the release kept; at most 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub foreign_entries: Vec<Text>,
}

impl Spec for NodeFenceSpec {
    const KIND: Kind = FenceSpec::KIND;
    const SHORT_NAME: &'static str = FenceSpec::SHORT_NAME;
    const COLUMNS: &'static [Column] = FenceSpec::COLUMNS;
    const INDEXES: &'static [Index<NodeFence>] = &[NodeFence::OF_NODE, NodeFence::BLOCKING];

    type Details = NodeFenceDetails;
}

impl NodeFence {
    /// The fences of a node, released ones included.
    pub const OF_NODE: Index<Self> = Index {
        name: "node",
        keys: |fence| vec![Key::cluster(fence.spec.node_name.clone())],
    };
    /// The unreleased fences that have recorded an entry for an address.
    pub const BLOCKING: Index<Self> = Index {
        name: "address",
        keys: |fence| {
            let entries = fence.entries().filter(|_| fence.fences_node());
            entries.map(|entry| Key::address(entry.address)).collect()
        },
    };

    /// How far the fence has come.
    pub fn phase(&self) -> Phase {
        self.status.details.phase.unwrap_or_default()
    }

    /// Whether the node counts as fenced: from the moment that something may be blocked until the
    /// release is complete.
    pub fn fences_node(&self) -> bool {
        !matches!(self.phase(), Phase::Pending | Phase::Released)
    }

    /// Whether the fence is asked for or in force, and its release has not begun.
    pub fn is_open(&self) -> bool {
        !matches!(self.phase(), Phase::Releasing | Phase::Released)
    }

    /// Whether the fence is about the Node with this UID, and not an earlier one of the same name.
    pub fn is_about(&self, node: &Uid) -> bool {
        let recorded = self.status.details.node_uid.as_ref();
        recorded.is_none_or(|uid| uid == node) && !self.is_restored()
    }

    /// Whether Velero restored the fence from a backup, which can happen if it was backed up before
    /// it got [`Meta::EXCLUDE_FROM_BACKUP`](crate::Meta::EXCLUDE_FROM_BACKUP). The failure that it
    /// was created for is over.
    pub fn is_restored(&self) -> bool {
        self.meta.is_restored()
    }

    /// What asked for the fence.
    pub fn trigger(&self) -> Trigger {
        let label = self.meta.labels.get(TRIGGER);
        [Trigger::Taint, Trigger::Timer]
            .into_iter()
            .find(|trigger| label == Some(trigger.name()))
            .unwrap_or(Trigger::Request)
    }

    /// Every entry that the fence has recorded.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.status.details.blocks.iter().flat_map(Block::entries)
    }
}
