//! Deckhouse's NodeGroups, checksums and annotations.

use serde::Deserialize;

use super::{Limit, WindowSpec};
use crate::k8s::{Node, SECRET};
use crate::{Key, Kind, Labels, Meta, Text, View, WatchScope};

/// The label that names a node's NodeGroup.
pub const GROUP: &str = "node.deckhouse.io/group";
/// The checksum of the configuration that a node has applied.
pub const CHECKSUM: &str = "node.deckhouse.io/configuration-checksum";
/// Annotation: the node's agent asks for approval to update.
pub const WAITING: &str = "update.node.deckhouse.io/waiting-for-approval";
/// Annotation: the update is approved, and counts against the budget.
pub const APPROVED: &str = "update.node.deckhouse.io/approved";
/// Annotation: the agent asks for approval to disrupt the node's pods.
pub const DISRUPTION_REQUIRED: &str = "update.node.deckhouse.io/disruption-required";
/// Annotation: the disruption is approved.
pub const DISRUPTION_APPROVED: &str = "update.node.deckhouse.io/disruption-approved";
/// A drain is under way. The value is its source.
pub const DRAINING: &str = "update.node.deckhouse.io/draining";
/// A drain has finished. The value is its source.
pub const DRAINED: &str = "update.node.deckhouse.io/drained";
/// Why the last drain failed.
pub const DRAIN_FAILED: &str = "update.node.deckhouse.io/drain-failed";
/// The source of a drain that serves an update.
pub const BASHIBLE: &str = "bashible";

/// The name of a node's NodeGroup.
pub fn group_of(node: &Node) -> Option<&str> {
    node.meta.labels.get(GROUP)
}

/// A Deckhouse NodeGroup.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeGroup {
    /// The metadata.
    #[serde(rename = "metadata")]
    pub meta: Meta,
    /// The part of the spec that concerns updates.
    pub spec: NodeGroupSpec,
    /// The counts that Deckhouse keeps.
    pub status: NodeGroupStatus,
}

/// The part of a NodeGroup's spec that concerns updates.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeGroupSpec {
    /// `CloudEphemeral`, `Static` and so on.
    pub node_type: Text,
    /// The budget.
    pub update: UpdateSpec,
    /// How long a drain may take.
    pub node_drain_timeout_second: Option<u64>,
    /// How disruptions are approved.
    pub disruptions: Disruptions,
}

/// A NodeGroup's budget.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateSpec {
    /// How many nodes may be approved at once.
    pub max_concurrent: Limit,
}

/// How a NodeGroup's disruptions are approved.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruptions {
    /// By whom.
    pub approval_mode: ApprovalMode,
    /// The settings of the Automatic mode.
    pub automatic: Automatic,
}

/// Who approves a disruption.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ApprovalMode {
    /// The controller.
    #[default]
    Automatic,
    /// A person.
    Manual,
    /// No approval is given: Deckhouse replaces the machine.
    RollingUpdate,
}

/// The settings of the Automatic mode.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Automatic {
    /// Whether to drain first; by default, yes.
    pub drain_before_approval: Option<bool>,
    /// When disruptions may start, in UTC.
    pub windows: Vec<WindowSpec>,
}

/// The counts that Deckhouse keeps of a group's nodes.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeGroupStatus {
    /// How many it should have.
    pub desired: u32,
    /// How many are Ready.
    pub ready: u32,
    /// How many it has.
    pub nodes: u32,
}

impl View for NodeGroup {
    const KIND: Kind = Kind::cluster("deckhouse.io", &["v1"], "NodeGroup", "nodegroups");

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// The Secret with the checksum that each NodeGroup's nodes should reach.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Checksums {
    /// The metadata.
    #[serde(rename = "metadata")]
    pub meta: Meta,
    /// By group, in base64.
    pub data: Labels,
}

impl Checksums {
    const NAMESPACE: &str = "d8-cloud-instance-manager";
    const NAME: &str = "configuration-checksums";

    /// Where the Secret is.
    pub fn location() -> Key {
        Key::new(Self::NAMESPACE, Self::NAME)
    }
}

impl View for Checksums {
    const KIND: Kind = SECRET;
    const EXTENT: WatchScope = WatchScope::Named(Self::NAMESPACE, Self::NAME);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
