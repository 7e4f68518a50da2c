//! PodDisruptionBudgets.

use serde::Deserialize;

use super::Pod;
use crate::{Kind, Meta, Selector, View};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct DisruptionBudget {
    /// The metadata.
    pub meta: Meta,
    /// `spec.selector`. `None` matches no pod, and an empty selector matches the whole namespace.
    pub selector: Option<Selector>,
    /// How many evictions it allows now.
    pub disruptions_allowed: i32,
    /// How many of its pods must stay healthy.
    pub desired_healthy: i32,
    /// How many pods it counts.
    pub expected_pods: i32,
}

impl DisruptionBudget {
    /// Whether it would allow no eviction even if all its pods were healthy.
    pub fn is_impossible(&self) -> bool {
        self.disruptions_allowed <= 0
            && self.expected_pods > 0
            && self.desired_healthy >= self.expected_pods
    }

    /// Whether this budget applies to `pod`.
    pub fn covers(&self, pod: &Pod) -> bool {
        self.meta.key.namespace == pod.meta.key.namespace
            && self
                .selector
                .as_ref()
                .is_some_and(|selector| pod.is_selected_by(selector))
    }
}

impl View for DisruptionBudget {
    const KIND: Kind = Kind::namespaced(
        "policy",
        &["v1"],
        "PodDisruptionBudget",
        "poddisruptionbudgets",
    );

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = super::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    disruptions_allowed: i32,
    desired_healthy: i32,
    expected_pods: i32,
}

impl From<Wire> for DisruptionBudget {
    fn from(wire: Wire) -> Self {
        Self {
            meta: wire.metadata,
            selector: wire.spec.selector,
            disruptions_allowed: wire.status.disruptions_allowed,
            desired_healthy: wire.status.desired_healthy,
            expected_pods: wire.status.expected_pods,
        }
    }
}
