//! The controller's metrics, including the one that Deckhouse's own approver would export.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::deckhouse::{self as d8, ApprovalMode, Checksums, NodeGroup};
use holdkeeper_api::updates::{GateState, Progress, UpdateGroup};
use holdkeeper_api::{Flags, Key, View};
use holdkeeper_runtime::{AnyMetric, Cache, Metric, Samples, readable};

use crate::observe::serves_deckhouse;
use crate::protocol::{has, is_up_to_date};

const GROUP_NODES: Metric<2> = Metric {
    name: "holdkeeper_update_group_nodes",
    help: "Nodes of a NodeUpdateGroup, by state: `all`, `unavailable`, or `waiting` for a slot.",
    labels: ["group", "state"],
};
const GROUP_LIMIT: Metric<1> = Metric {
    name: "holdkeeper_update_group_max_unavailable",
    help: "How many nodes of a NodeUpdateGroup may be unavailable.",
    labels: ["group"],
};
const GATE_OPEN: Metric<2> = Metric {
    name: "holdkeeper_update_gate_open",
    help: "1 if a gate is open, 0 if it is closed or unknown. Present while a node waits or soaks.",
    labels: ["group", "gate"],
};
const GROUP_HALTED: Metric<1> = Metric {
    name: "holdkeeper_update_group_halted",
    help: "1 while failed updates have halted a NodeUpdateGroup.",
    labels: ["group"],
};
const PHASE_START: Metric<2> = Metric {
    name: "holdkeeper_update_phase_start_timestamp_seconds",
    help: "When a node's update entered its present phase.",
    labels: ["node", "phase"],
};
const NODE_STATUS: Metric<3> = Metric {
    name: "node_group_node_status",
    help: "1 for the update status of a node in a Deckhouse NodeGroup, 0 for every other status.",
    labels: ["node", "node_group", "status"],
};

/// The controller's metrics, for the reference.
pub const METRICS: &[&dyn AnyMetric] = &[
    &GROUP_NODES,
    &GROUP_LIMIT,
    &GATE_OPEN,
    &GROUP_HALTED,
    &PHASE_START,
    &NODE_STATUS,
];

pub fn sample(cache: &Cache, flags: &Flags, samples: &mut Samples) {
    for group in readable(cache.all::<UpdateGroup>()) {
        let details = &group.status.details;
        let counts = [
            ("all", details.nodes),
            ("unavailable", details.unavailable),
            ("waiting", details.waiting),
        ];
        for (state, count) in counts {
            samples.count(&GROUP_NODES, [group.name(), state], count.unwrap_or(0));
        }
        samples.count(
            &GROUP_LIMIT,
            [group.name()],
            details.max_unavailable.unwrap_or(0),
        );
        let is_halted = details.rollout.halted_at.is_some();
        samples.add(&GROUP_HALTED, [group.name()], is_halted);
        for gate in &details.gates {
            let is_open = gate.state == GateState::Open;
            samples.add(&GATE_OPEN, [group.name(), &gate.name], is_open);
        }
    }
    let deckhouse = serves_deckhouse(flags);
    let checksums = cache
        .get::<Checksums>(&Checksums::location())
        .ok()
        .flatten();
    for node in readable(cache.all::<Node>()) {
        if let Ok(Some(progress)) = Progress::of(&node) {
            samples.time(
                &PHASE_START,
                [node.name(), progress.phase.name()],
                progress.since,
            );
        }
        if let Some(name) = d8::group_of(&node).filter(|_| deckhouse)
            && let Ok(Some(group)) = cache.get::<NodeGroup>(&Key::cluster(name))
            && let Some(checksums) = &checksums
        {
            let statuses = statuses(&node, group.spec.disruptions.approval_mode, checksums);
            let current = statuses.iter().position(|(_, applies)| *applies);
            for (position, (status, _)) in statuses.into_iter().enumerate() {
                samples.add(
                    &NODE_STATUS,
                    [node.name(), name, status],
                    Some(position) == current,
                );
            }
        }
    }
}

/// Deckhouse's statuses. The first that applies is the node's.
fn statuses(node: &Node, mode: ApprovalMode, checksums: &Checksums) -> [(&'static str, bool); 11] {
    let approved = has(node, d8::APPROVED);
    let required = approved && has(node, d8::DISRUPTION_REQUIRED);
    let checksum = node.meta.annotations.get(d8::CHECKSUM).unwrap_or_default();
    [
        ("WaitingForApproval", has(node, d8::WAITING)),
        ("DrainingForDisruption", required && has(node, d8::DRAINING)),
        ("Draining", has(node, d8::DRAINING)),
        ("Drained", has(node, d8::DRAINED)),
        (
            "WaitingForDisruptionApproval",
            required && mode == ApprovalMode::Automatic,
        ),
        (
            "WaitingForManualDisruptionApproval",
            required && mode == ApprovalMode::Manual,
        ),
        (
            "DisruptionApproved",
            approved && has(node, d8::DISRUPTION_APPROVED),
        ),
        ("Approved", approved),
        ("UpdateFailedNoConfigChecksum", checksum.is_empty()),
        ("ToBeUpdated", !is_up_to_date(node, checksums)),
        ("UpToDate", true),
    ]
}
