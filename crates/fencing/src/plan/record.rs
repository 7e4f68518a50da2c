//! Keeps a node's address record current while it is healthy. When it fails, lists its volumes
//! there, so that the attachment gate (an admission policy) refuses to attach them elsewhere.

use std::collections::BTreeSet;

use holdkeeper_api::fencing::{AddressRecord, Fence};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Event, Flags, Plan, Text, View};

use crate::node_facts::NodeFacts;
use crate::observe::NodeState;
use crate::step::{RecordWrite, Step};
use crate::{flags, reasons};

pub(super) fn plan(state: &NodeState, flags: &Flags, plan: &mut Plan<Step>) {
    let objects = &state.objects;
    // A record that cannot be read, as in an unknown format, is not overwritten.
    let Ok(stored) = &objects.record else {
        return;
    };
    let Some(node) = &objects.node else {
        // The Node is deleted. An unconfirmed fence still needs the addresses and the gate.
        let unconfirmed = |f: &Fence| f.is_open() && !opens_gate(f);
        if let Some(stored) = stored
            && !state.unreleased().any(unconfirmed)
        {
            plan.steps.push(Step::DeleteRecord(stored.target()));
        }
        return;
    };
    let problems = state.address_problems.iter();
    for problem in problems.filter(|problem| problem.is(&reasons::INVALID_ADDRESS)) {
        let notice = Event::warning(&**node, &problem.reason, &problem.message);
        plan.notices.push(notice);
    }

    let knowledge = if objects.is_healthy() {
        state.knowledge.clone()
    } else {
        objects.recorded()
    };
    let gated = gated(state, node, stored.as_deref(), flags);
    let is_current = match stored {
        Some(stored) => stored.knowledge == knowledge && stored.gated == gated,
        None => knowledge.storage.is_empty() && knowledge.hosts().is_empty() && gated.is_empty(),
    };
    if !is_current {
        plan.steps.push(Step::SaveRecord(Box::new(RecordWrite {
            node: node.clone(),
            stored: stored.clone(),
            knowledge,
            gated,
            attachments: Vec::new(),
        })));
    }
}

/// The volumes that must not be attached elsewhere yet.
fn gated(
    state: &NodeState,
    node: &Node,
    stored: Option<&AddressRecord>,
    flags: &Flags,
) -> BTreeSet<Text> {
    let mut gated = stored.map(|s| s.gated.clone()).unwrap_or_default();
    let Ok(enabled) = flags.get(&flags::ATTACHMENT_GATE) else {
        return gated;
    };
    let facts = NodeFacts::of(node);
    let mut fences = state.objects.fences.iter();
    let settled = fences.any(|fence| {
        let details = &fence.status.details;
        let is_current = fence.is_open()
            || details.released_at.is_none()
            || was_released_since_failure(fence, node);
        details.node_uid.as_ref() == Some(&facts.uid) && is_current && opens_gate(fence)
    });
    if !enabled || facts.is_healthy() || settled {
        return BTreeSet::new();
    }
    let volumes = state.objects.usage.exclusive();
    gated.extend(volumes.map(|(name, _)| name.clone()));
    gated
}

fn opens_gate(fence: &Fence) -> bool {
    fence.status.details.fenced_at.is_some() || fence.spec.confirm_release
}

/// Whether `fence` was released during the node's current failure. Someone has then said that the
/// machine is off.
pub(super) fn was_released_since_failure(fence: &Fence, node: &Node) -> bool {
    let released = fence.status.details.released_at;
    !node.is_ready()
        && released.is_some()
        && released >= node.readiness.since()
        && (fence.status.details.boot_id.is_empty() && fence.spec.confirm_release
            || fence.status.details.boot_id == node.boot_id)
}
