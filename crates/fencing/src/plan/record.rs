//! Keeps a node's record current while it is healthy, and closes the attachment gate when it fails.

use std::collections::BTreeSet;

use holdkeeper_api::fencing::{AddressRecord, NodeFence};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Notice, Plan, Text, View};

use crate::machine::Machine;
use crate::observe::Scene;
use crate::step::{Save, Step};
use crate::{flags, reasons};

pub(super) fn plan(scene: &Scene, flags: &Flags, plan: &mut Plan<Step>) {
    let profile = &scene.profile;
    // A record in an unknown format is left alone.
    let Ok(stored) = &profile.record else {
        return;
    };
    let Some(node) = &profile.node else {
        // A fence that is not confirmed yet still needs the addresses, and the gate.
        let unconfirmed = |f: &NodeFence| f.is_open() && !opens_gate(f);
        if let Some(stored) = stored
            .as_ref()
            .filter(|_| !scene.unreleased().any(unconfirmed))
        {
            plan.steps.push(Step::DeleteRecord(stored.target()));
        }
        return;
    };
    let problems = scene.known.problems.iter();
    for problem in problems.filter(|problem| problem.is(&reasons::INVALID_ADDRESS)) {
        let notice = Notice::warning(&**node, &problem.reason, &problem.message);
        plan.notices.push(notice);
    }

    let knowledge = if profile.is_healthy() {
        scene.known.knowledge.clone()
    } else {
        profile.recorded()
    };
    let gated = gated(scene, node, stored.as_deref(), flags);
    let is_current = match stored {
        Some(stored) => stored.knowledge == knowledge && stored.gated == gated,
        None => knowledge.storage.is_empty() && knowledge.hosts().is_empty() && gated.is_empty(),
    };
    if !is_current {
        plan.steps.push(Step::Save(Box::new(Save {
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
    scene: &Scene,
    node: &Node,
    stored: Option<&AddressRecord>,
    flags: &Flags,
) -> BTreeSet<Text> {
    let mut gated = stored.map(|s| s.gated.clone()).unwrap_or_default();
    let Ok(enabled) = flags.get(&flags::ATTACHMENT_GATE) else {
        return gated;
    };
    let machine = Machine::of(node);
    let mut fences = scene.profile.fences.iter();
    let settled = fences.any(|fence| {
        let details = &fence.status.details;
        let is_current =
            fence.is_open() || details.released_at.is_none() || is_since_failure(fence, node);
        details.node_uid.as_ref() == Some(&machine.uid) && is_current && opens_gate(fence)
    });
    if !enabled || machine.is_healthy() || settled {
        return BTreeSet::new();
    }
    let volumes = scene.profile.usage.exclusive();
    gated.extend(volumes.map(|(name, _)| name.clone()));
    gated
}

fn opens_gate(fence: &NodeFence) -> bool {
    fence.status.details.fenced_at.is_some() || fence.spec.confirm_release
}

/// Whether `fence` was released during the node's present failure, on someone's word that it is off.
pub(super) fn is_since_failure(fence: &NodeFence, node: &Node) -> bool {
    let released = fence.status.details.released_at;
    !node.is_ready()
        && released.is_some()
        && released >= node.readiness.since()
        && (fence.status.details.boot_id.is_empty() && fence.spec.confirm_release
            || fence.status.details.boot_id == node.boot_id)
}
