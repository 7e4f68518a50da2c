//! Fences, remediations and taints.

use holdkeeper_api::View;
use holdkeeper_api::fencing::{
    FENCED_TAINT, FINALIZER, Fence, FenceRemediation, FenceRemediationSpec, OWN_TAINT_VALUE,
    PowerState,
};
use holdkeeper_api::k8s::{Node, OUT_OF_SERVICE};

use super::finding::{Fallback, Finding, Findings, patch_command, without_finalizer};
use crate::inspect::cluster_state::ClusterState;

pub fn check(state: &ClusterState, nodes: &[Node], found: &mut Findings) {
    let (fences, stranded) = (&state.fences, &mut found.stranded);
    stranded.extend(fences.iter().filter_map(fence));
    let remediations = state.remediations.iter();
    stranded.extend(remediations.filter_map(|it| remediation(it, fences)));
    stranded.extend(nodes.iter().filter_map(|node| taints(node, fences)));
}

/// A fence in force has no command: its status is the only record of what is blocked, and only the
/// controller checks that the node has rebooted before it lifts that.
pub fn fence(fence: &Fence) -> Option<Finding> {
    let node = &fence.spec.node_name;
    let may_be_off = fence
        .power()
        .is_some_and(|power| power.state != PowerState::On);
    let (problem, cure, fallback) = if fence.fences_node() && may_be_off {
        (
            format!("the machine of the node {node} would stay tainted, and may stay off"),
            "Wait for the phase Released. If the machine is to stay off, set spec.confirmRelease to true.",
            Fallback::Reinstall,
        )
    } else if fence.fences_node() {
        (
            format!("the node {node} would stay cut off from its storage"),
            "Reboot the machine or turn it off, remove any out-of-service taint of yours, set spec.confirmRelease to true, and wait for the phase Released.",
            Fallback::Reinstall,
        )
    } else if fence.meta.has_finalizer(FINALIZER) {
        (
            format!("its finalizer {FINALIZER} would keep it for ever"),
            "Delete the NodeFence while Holdkeeper runs.",
            Fallback::command(
                "It blocks nothing, so remove the finalizer:",
                patch_command(fence, without_finalizer(fence, FINALIZER)),
            ),
        )
    } else {
        return None;
    };
    Some(Finding {
        object: fence.object_ref(),
        problem,
        cure: cure.to_owned(),
        fallback,
    })
}

pub fn remediation(remediation: &FenceRemediation, fences: &[Fence]) -> Option<Finding> {
    const FINALIZER: &str = FenceRemediationSpec::FINALIZER;
    let fallback = if is_fenced(remediation.node_name(), fences) {
        Fallback::Reinstall
    } else {
        Fallback::command(
            "Its node is not fenced, so remove the finalizer:",
            patch_command(remediation, without_finalizer(remediation, FINALIZER)),
        )
    };
    remediation.meta.has_finalizer(FINALIZER).then(|| Finding {
        object: remediation.object_ref(),
        problem: format!("its finalizer {FINALIZER} would keep NodeHealthCheck counting the node as unhealthy"),
        cure: "Delete it while Holdkeeper runs with fencing.medik8s, and let its NodeFence be released.".to_owned(),
        fallback,
    })
}

/// Our taints on a node whose fence was removed by force.
fn taints(node: &Node, fences: &[Fence]) -> Option<Finding> {
    if is_fenced(node.name(), fences) {
        return None;
    }
    let taint = node.taints.iter().find(|taint| {
        taint.key == FENCED_TAINT || (taint.key == OUT_OF_SERVICE && taint.value == OWN_TAINT_VALUE)
    })?;
    Some(Finding {
        object: node.object_ref(),
        problem: format!("it has Holdkeeper's taint {}, and no fence", taint.key),
        cure: format!(
            "Reboot the machine, check that the storage no longer blocks it, and run `kubectl taint node {} {}-`.",
            node.name(),
            taint.key
        ),
        fallback: Fallback::Same,
    })
}

fn is_fenced(node: &str, fences: &[Fence]) -> bool {
    let mut fences = fences.iter();
    fences.any(|fence| fence.fences_node() && fence.spec.node_name == node)
}
