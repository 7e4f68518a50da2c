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
    /// No selector covers no pod, and an empty one covers the whole namespace.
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

    /// Whether an eviction of `pod` draws on this budget.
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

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
    fn from(
        Wire {
            metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        Self {
            meta: metadata,
            selector: spec.selector,
            disruptions_allowed: status.disruptions_allowed,
            desired_healthy: status.desired_healthy,
            expected_pods: status.expected_pods,
        }
    }
}
