//! The annotations and the label by which other controllers leave an updating node alone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TimeSpan;
use crate::k8s::{DO_NOT_DISRUPT, Node, SCALE_DOWN_DISABLED};

/// The taints of cluster-autoscaler and Karpenter on a node that they are removing.
const REMOVAL_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];

/// What a node is marked with while it is updated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MarkOptions {
    /// Keeps cluster-autoscaler and Karpenter off the node, from its cordon until it has settled, or
    /// for a canary until its soak ends. It sets the annotations
    /// `cluster-autoscaler.kubernetes.io/scale-down-disabled` and `karpenter.sh/do-not-disrupt`.
    pub autoscalers: bool,
    /// Takes the node out of external load balancers, from its cordon until it is Ready again. It
    /// sets the label `node.kubernetes.io/exclude-from-external-load-balancers`.
    pub load_balancers: bool,
    /// How long the load balancers get before the first eviction. It adds to drain.timeout.
    pub load_balancer_delay: TimeSpan,
}

impl Default for MarkOptions {
    fn default() -> Self {
        Self {
            autoscalers: false,
            load_balancers: false,
            load_balancer_delay: TimeSpan::from_secs(30),
        }
    }
}

/// One annotation or label on a Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mark {
    /// cluster-autoscaler's annotation.
    ClusterAutoscaler,
    /// Karpenter's annotation.
    Karpenter,
    /// The label that service controllers read.
    LoadBalancers,
}

impl Mark {
    /// The value of every mark that Holdkeeper sets.
    pub const VALUE: &str = "true";
    /// Lists, as JSON, the marks that a canary keeps through its soak, when it has no `progress`.
    pub const KEPT_FOR_SOAK: &str = "update.holdkeeper.dev/soak-marks";

    /// The key of the annotation or label.
    pub fn key(self) -> &'static str {
        match self {
            Self::ClusterAutoscaler => SCALE_DOWN_DISABLED,
            Self::Karpenter => DO_NOT_DISRUPT,
            Self::LoadBalancers => "node.kubernetes.io/exclude-from-external-load-balancers",
        }
    }

    /// Whether it is a label, and not an annotation.
    pub fn is_label(self) -> bool {
        self == Self::LoadBalancers
    }

    /// Its value on `node`, whoever set it.
    pub fn value_on(self, node: &Node) -> Option<&str> {
        if self.is_label() {
            node.meta.labels.get(self.key())
        } else {
            node.meta.annotations.get(self.key())
        }
    }
}

/// The key of the taint by which an autoscaler says that it is removing `node`.
pub fn removal_taint(node: &Node) -> Option<&'static str> {
    let mut keys = REMOVAL_TAINTS.into_iter();
    keys.find(|key| node.taint(key).is_some())
}
