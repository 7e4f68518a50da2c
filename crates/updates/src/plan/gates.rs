//! Applies a group's gates to a node, and reports their states.

use std::sync::Arc;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::handshake::{self, SKIP_GATES};
use holdkeeper_api::updates::{Gate, GateState, GateStatus, Progress, UpdateGroup};
use holdkeeper_api::{View, Wait, whole_second};

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::reasons;

/// Checks the gates that are not about pods. With `allow_pending`, one that only needs another
/// measurement passes.
pub(super) fn check(
    info: &NodeInfo<'_>,
    progress: &Progress,
    allow_pending: bool,
) -> Result<(), Wait> {
    // A node that is NotReady may be the cause of the alert, and its update the cure.
    if !info.node.is_ready() || are_skipped(info.node, progress) {
        return Ok(());
    }
    let verdicts = info.policies.iter().flat_map(|policy| &policy.gates);
    let shut = verdicts.filter(|it| it.wait.is_some() && !(allow_pending && it.is_pending));
    let wait = shut
        .min_by_key(|it| it.is_pending)
        .and_then(|it| it.wait.clone());
    wait.map_or(Ok(()), Err)
}

pub fn are_skipped(node: &Node, progress: &Progress) -> bool {
    handshake::has_token(node, SKIP_GATES, &progress.token)
}

/// Fails if one of the node's `pods` closes the gate.
pub fn check_pods(gate: &Gate, node: &Node, pods: &[Arc<Pod>]) -> Result<(), Wait> {
    let closes = |pod: &&Arc<Pod>| gate.pods.as_ref().is_some_and(|it| it.is_closed_by(pod));
    let Some(pod) = pods.iter().find(closes).map(|pod| pod.object_ref()) else {
        return Ok(());
    };
    let message = format!("the gate {} is closed while {pod} runs there", gate.name);
    Err((reasons::BLOCKING_POD.wait(node.object_ref(), message)).behind(pod))
}

/// The group's gates that are about pods.
pub fn on_pods(group: &UpdateGroup) -> impl Iterator<Item = &Gate> {
    group.spec.gates.iter().filter(|gate| gate.pods.is_some())
}

impl<'a> Planner<'a> {
    pub(super) fn check_pod_gates(
        &mut self,
        info: &NodeInfo<'a>,
        progress: &Progress,
    ) -> Result<(), Wait> {
        if are_skipped(info.node, progress) {
            return Ok(());
        }
        let mut verdict = Ok(());
        for policy in &info.policies {
            for gate in policy.update_group().into_iter().flat_map(on_pods) {
                let own = check_pods(gate, info.node, self.cluster.workloads.pods_on(info.node)?);
                if own.is_err() {
                    self.closed_pod_gates.insert((policy.index, &gate.name));
                }
                verdict = verdict.and(own);
            }
        }
        verdict
    }

    /// `status.gates`. A state keeps its stored time, so the status changes only with a state.
    pub(super) fn gate_statuses(
        &self,
        policy: &GroupPolicy<'_>,
        group: &UpdateGroup,
    ) -> Vec<GateStatus> {
        if !self.cluster.needs_gates(group) {
            return Vec::new();
        }
        let status = |gate: &Gate| {
            let mut closed = self.closed_pod_gates.iter();
            let state = match policy.gates.iter().find(|it| it.gate.name == gate.name) {
                Some(verdict) => verdict.state,
                None if closed.any(|it| *it == (policy.index, &*gate.name)) => GateState::Closed,
                None => GateState::Open,
            };
            let mut stored = group.status.details.gates.iter();
            let unchanged = stored.find(|it| it.name == gate.name && it.state == state);
            let since = unchanged.map_or(whole_second(self.now), |it| it.since);
            GateStatus::new(gate.name.clone(), state, since)
        };
        group.spec.gates.iter().map(status).collect()
    }
}
