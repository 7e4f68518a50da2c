//! What a group remembers from one update to the next: its zone, its canaries and its failures.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k8s::Node;
use crate::{Selector, Text, TimeSpan, Uid, Version, View};

const MAX_CANARIES: u8 = 32;

/// The nodes that are updated first, and watched before any other goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CanaryOptions {
    /// The most canaries. Without it 1, or under nodeSelector all that ask, up to 32.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_CANARIES))]
    pub nodes: Option<u8>,
    /// Picks the nodes that may be canaries. Without it, the first requests are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// How long the canaries must stay Ready, with the gates open, after the last has settled.
    pub soak: TimeSpan,
    /// Canaries that pass vouch for the requests that are made up to this long after their grant.
    #[schemars(extend("default" = "24h"))]
    pub valid_for: TimeSpan,
}

impl Default for CanaryOptions {
    fn default() -> Self {
        Self {
            nodes: None,
            node_selector: None,
            soak: TimeSpan::from_secs(3600),
            valid_for: TimeSpan::from_secs(24 * 3600),
        }
    }
}

impl CanaryOptions {
    /// The most canaries in one soak.
    pub fn limit(&self) -> usize {
        let default = self.node_selector.as_ref().map_or(1, |_| MAX_CANARIES);
        self.nodes.unwrap_or(default).into()
    }

    /// Whether `node` may be a canary.
    pub fn picks(&self, node: &Node) -> bool {
        let selector = self.node_selector.as_ref();
        selector.is_none_or(|selector| selector.matches(&node.meta.labels))
    }
}

/// A group's record in the ledger. Its status has a copy, from which a lost ledger is rebuilt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rollout {
    /// When the group's last slot was freed. Gates count only what was measured later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_slot_freed: Option<Timestamp>,
    /// The zone of the node that last got a slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Text>,
    /// The canaries that have yet to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    /// When the last canaries that passed were granted. canary.validFor counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vouched_at: Option<Timestamp>,
    /// The updates that have failed since the group was last resumed; at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// Failures that a resume has cleared, until their updates end. They are not counted again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cleared_failures: Vec<Failure>,
    /// When the group halted. Only a new value of the annotation update.holdkeeper.dev/resume lifts that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub halted_at: Option<Timestamp>,
    /// A digest of the last value of that annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_resume: Option<Text>,
}

/// The canaries that have yet to pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Canary {
    /// Their names.
    #[serde(default)]
    pub nodes: Vec<Text>,
    /// How far each has come.
    #[serde(default)]
    pub updates: Vec<CanaryUpdate>,
    /// When the soak began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soaking_since: Option<Timestamp>,
    /// When it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passes_at: Option<Timestamp>,
}

impl Canary {
    /// These canaries, before their soak.
    pub fn of(updates: Vec<CanaryUpdate>) -> Self {
        Self {
            nodes: updates.iter().map(|update| update.node.clone()).collect(),
            updates,
            ..Self::default()
        }
    }
}

/// The update of one canary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CanaryUpdate {
    /// The Node's name.
    pub node: Text,
    /// Its UID.
    pub uid: Uid,
    /// Identifies the attempt.
    #[schemars(with = "String")]
    pub ticket: Version,
    /// When it was granted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub granted_at: Option<Timestamp>,
    /// The node as it was when it had settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Baseline>,
}

impl CanaryUpdate {
    /// A canary that has just got its slot.
    pub fn new(node: Text, uid: Uid, ticket: Version) -> Self {
        Self {
            node,
            uid,
            ticket,
            granted_at: None,
            settled: None,
        }
    }
}

/// What must not change during a soak.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Baseline {
    /// The node's boot ID.
    #[serde(rename = "bootID")]
    pub boot_id: Text,
    /// When its Ready condition last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Timestamp>,
}

impl Baseline {
    /// The node as it is now.
    pub fn of(node: &Node) -> Self {
        Self {
            boot_id: node.boot_id.clone(),
            ready_since: node.readiness.since(),
        }
    }
}

/// An update that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Failure {
    /// The Node's name.
    pub node: Text,
    /// How it failed.
    pub reason: FailureReason,
    /// When that was recorded.
    pub at: Timestamp,
    /// Identifies the attempt, which is counted once.
    #[schemars(with = "String")]
    pub ticket: Version,
}

impl Failure {
    /// A failure of the attempt with this ticket.
    pub fn new(node: &Node, ticket: Version, reason: FailureReason, at: Timestamp) -> Self {
        Self {
            node: node.name().into(),
            reason,
            at,
            ticket,
        }
    }
}

/// How an update failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum FailureReason {
    /// It took longer than stallAfter.
    UpdateStalled,
    /// The node was fenced.
    NodeFenced,
    /// The requester set the annotation update.holdkeeper.dev/failed.
    UpdateFailed,
    /// The canary was not Ready at some time during its soak.
    CanaryNotReady,
    /// The canary rebooted during its soak.
    CanaryRebooted,
}

impl FailureReason {
    /// What happened, as a phrase that follows the node's name.
    pub fn describe(self) -> &'static str {
        match self {
            Self::UpdateStalled => "stalled in its update",
            Self::NodeFenced => "was fenced",
            Self::UpdateFailed => "failed its update, as its requester reported",
            Self::CanaryNotReady => "was NotReady during its soak",
            Self::CanaryRebooted => "rebooted during its soak",
        }
    }
}
