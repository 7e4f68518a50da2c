//! The first types for NodeUpdateGroup, which cannot gain a field without breaking callers. They
//! read the same resource as their successors, [`UpdateGroupSpec`] and
//! [`DrainOptions`](crate::updates::DrainOptions), and ignore the newer fields.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::k8s::Node;
use crate::updates::{Approval, GroupDetails, Limit, UnmanagedPods, UpdateGroupSpec, WindowSpec};
use crate::{Column, Kind, Resource, Selector, Spec, TimeSpan};

/// A set of nodes with a budget for updates.
pub type NodeUpdateGroup = Resource<NodeUpdateGroupSpec>;

/// Lets the selected nodes ask to be disrupted, and grants each request after a drain, within a budget.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)",
    "message": "give exactly one of nodeSelector and allNodes: true",
}]))]
pub struct NodeUpdateGroupSpec {
    /// Selects the group's nodes. A node in several groups must satisfy all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// Selects every node, in place of nodeSelector.
    pub all_nodes: bool,
    /// How many nodes may be NotReady, cordoned, fenced or granted: a number, or a percentage that
    /// is rounded down to at least 1.
    #[schemars(extend("default" = 1))]
    pub max_unavailable: Limit,
    /// Whether each request needs an administrator's approval.
    pub approval: Approval,
    /// When nodes may be drained and granted. Without any, always.
    #[schemars(length(max = 32))]
    pub windows: Vec<WindowSpec>,
    /// How a node is emptied before the grant.
    #[schemars(extend("default" = {}))]
    pub drain: DrainSpec,
    /// How long an updated node and its evicted StatefulSet pods must be Ready before the next may go.
    pub settle: TimeSpan,
    /// How long an update may take after the grant, or to settle, before it is reported as stalled.
    /// Its slot stays taken.
    pub stall_after: TimeSpan,
    /// Grants nothing more, and calls off drains. Granted nodes finish.
    pub suspend: bool,
}

impl Default for NodeUpdateGroupSpec {
    fn default() -> Self {
        Self {
            node_selector: None,
            all_nodes: false,
            max_unavailable: Limit::default(),
            approval: Approval::default(),
            windows: Vec::new(),
            drain: DrainSpec::default(),
            settle: TimeSpan::from_secs(30),
            stall_after: TimeSpan::from_secs(30 * 60),
            suspend: false,
        }
    }
}

impl NodeUpdateGroupSpec {
    /// Whether `node` is a member.
    pub fn selects(&self, node: &Node) -> bool {
        match &self.node_selector {
            Some(selector) => !selector.is_empty() && selector.matches(&node.meta.labels),
            None => self.all_nodes,
        }
    }
}

/// How a node is emptied before the grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DrainSpec {
    /// Whether pods are evicted. The node is cordoned either way.
    pub enabled: bool,
    /// How long a drain may take. After that it is called off, and tried again later.
    #[schemars(extend("default" = "10m"))]
    pub timeout: TimeSpan,
    /// What to do about pods that no controller would replace.
    pub unmanaged_pods: UnmanagedPods,
    /// Leaves a node uncordoned while one of its pods can never be evicted. Turn it off for
    /// operators that move such a pod once they see the cordon.
    pub preflight: bool,
}

impl Default for DrainSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            timeout: TimeSpan::from_secs(10 * 60),
            unmanaged_pods: UnmanagedPods::default(),
            preflight: true,
        }
    }
}

impl Spec for NodeUpdateGroupSpec {
    const KIND: Kind = UpdateGroupSpec::KIND;
    const SHORT_NAME: &'static str = UpdateGroupSpec::SHORT_NAME;
    const COLUMNS: &'static [Column] = UpdateGroupSpec::COLUMNS;

    type Details = GroupDetails;
}
