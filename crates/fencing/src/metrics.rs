//! The metrics of fencing.

use std::sync::Arc;

use holdkeeper_api::fencing::{Fence, NodePower, Phase};
use holdkeeper_api::{ConditionStatus, Flags, View};
use holdkeeper_runtime::{AnyMetric, Metric, Samples};

use crate::observe::NodeState;
use crate::plan::{self, FENCED, NO_FENCE_NEEDED};

const FENCES: Metric<1> = Metric {
    name: "holdkeeper_fencing_fences",
    help: "NodeFences, by phase.",
    labels: ["phase"],
};
const NOT_FENCED: Metric<3> = Metric {
    name: "holdkeeper_fencing_not_fenced",
    help: "1 for each NodeFence that is asked for and not confirmed whole.",
    labels: ["node", "name", "reason"],
};
const UNFENCEABLE: Metric<0> = Metric {
    name: "holdkeeper_fencing_unfenceable_nodes",
    help: "Nodes that would need a fence, and could not be fenced whole.",
    labels: [],
};
const UNFENCEABLE_NODE: Metric<2> = Metric {
    name: "holdkeeper_fencing_node_unfenceable",
    help: "1 for each such node, with the first cause.",
    labels: ["node", "reason"],
};
const POWER_READY: Metric<1> = Metric {
    name: "holdkeeper_fencing_power_ready",
    help: "For each NodePower: 1 if the last check of its BMC passed, else 0.",
    labels: ["node"],
};

/// The controller's metrics, for the reference.
pub const METRICS: &[&dyn AnyMetric] = &[
    &FENCES,
    &NOT_FENCED,
    &UNFENCEABLE,
    &UNFENCEABLE_NODE,
    &POWER_READY,
];

pub fn sample_fences(fences: impl Iterator<Item = Arc<Fence>>, samples: &mut Samples) {
    samples.add(&FENCES, [Phase::Fenced.name()], 0);
    for fence in fences {
        samples.add(&FENCES, [fence.phase().name()], 1);
        let standing = &fence.status.standing;
        let Some(condition) = standing.condition(FENCED).filter(|_| fence.is_open()) else {
            continue;
        };
        if condition.status != ConditionStatus::True && condition.reason != NO_FENCE_NEEDED {
            // If the backend refused a step, only the Stalled condition has that reason.
            let reason = &standing.condition("Stalled").unwrap_or(condition).reason;
            let labels = [&fence.spec.node_name, fence.name(), reason];
            samples.add(&NOT_FENCED, labels, 1);
        }
    }
}

pub fn sample_nodes(states: impl Iterator<Item = NodeState>, flags: &Flags, samples: &mut Samples) {
    samples.add(&UNFENCEABLE, [], 0);
    for state in states {
        if let Some(gap) = plan::preview(&state, flags).gaps.first() {
            samples.add(&UNFENCEABLE, [], 1);
            samples.add(&UNFENCEABLE_NODE, [&state.objects.name, &gap.reason], 1);
        }
    }
}

pub fn sample_powers(powers: &[Arc<NodePower>], samples: &mut Samples) {
    for power in powers {
        samples.add(
            &POWER_READY,
            [power.name()],
            i32::from(power.status.standing.is_ready()),
        );
    }
}
