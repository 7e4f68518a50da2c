//! Canaries: who becomes one, their soak, and which requests they vouch for.
//!
//! ```text
//! reserved ─► granted ─► settled ─► all have settled: the soak ─► passed
//! ```

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::handshake::{self, Handshake};
use holdkeeper_api::updates::{
    Baseline, Canary, CanaryOptions, CanaryUpdate, Failure, FailureReason, Phase, Protocol,
};
use holdkeeper_api::{Key, View, Wait, whole_second};

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::reasons;

impl<'a> Planner<'a> {
    /// Follows the group's canaries one stage on.
    pub(super) fn advance_canaries(&mut self, policy: &GroupPolicy<'_>) {
        let rollout = &mut self.rollouts[policy.index];
        let Some(options) = options_of(policy) else {
            (rollout.canary, rollout.vouched_at) = (None, None);
            return;
        };
        let Some(before) = rollout.canary.clone() else {
            return;
        };
        let mut updates = Vec::new();
        for update in &before.updates {
            // One that is deleted or has left the group proves nothing, so another takes its place.
            let mut members = self.nodes.iter().filter(|info| info.is_in(policy));
            let Some(info) = members.find(|info| info.node.meta.uid == update.uid) else {
                continue;
            };
            match self.advance_canary(info, update.clone()) {
                Ok(update) => updates.extend(update),
                Err(reason) => {
                    let at = whole_second(self.now);
                    self.add_failure(policy, Failure::new(info.node, update.ticket, reason, at));
                    // Even if that attempt was counted before.
                    let rollout = &mut self.rollouts[policy.index];
                    rollout.canary = None;
                    rollout.halted_at.get_or_insert(at);
                    return;
                }
            }
        }
        let mut canary = Canary::of(updates);
        let is_complete =
            canary.updates.len() >= options.limit() || self.next_canary(policy, &canary).is_none();
        let is_shut = (policy.gates.iter()).any(|it| it.wait.is_some() && !it.is_pending);
        if is_complete && !is_shut && canary.updates.iter().all(|it| it.settled.is_some()) {
            let since = before.soaking_since.unwrap_or(self.now);
            canary.soaking_since = Some(since);
            canary.passes_at = Some(options.soak.after(since));
        }
        let rollout = &mut self.rollouts[policy.index];
        match canary.passes_at {
            Some(ends) if self.now < ends => self.plan.wake_by(ends),
            Some(_) if policy.gates.iter().all(|it| it.wait.is_none()) => {
                let granted = canary.updates.drain(..).filter_map(|it| it.granted_at);
                rollout.vouched_at = rollout.vouched_at.max(granted.min());
            }
            _ => {}
        }
        rollout.canary = (!canary.updates.is_empty()).then_some(canary);
    }

    /// `None` if its attempt was called off or withdrawn.
    fn advance_canary(
        &self,
        info: &NodeInfo<'_>,
        mut update: CanaryUpdate,
    ) -> Result<Option<CanaryUpdate>, FailureReason> {
        if let Some(progress) = info.progress().filter(|it| it.ticket == update.ticket) {
            if matches!(progress.phase, Phase::Waiting | Phase::Draining) {
                return Ok(Some(update));
            }
            update
                .granted_at
                .get_or_insert(progress.since.min(self.now));
            let handshake = Handshake::of(info.node);
            let is_withdrawn = progress.protocol == Protocol::Holdkeeper
                && handshake.requested.is_none()
                && handshake.done != Some(&progress.token);
            return Ok((!is_withdrawn).then_some(update));
        }
        if update.granted_at.is_none() {
            return Ok(None);
        }
        let present = Baseline::of(info.node);
        let settled = update.settled.get_or_insert_with(|| present.clone());
        if info.fenced {
            Err(FailureReason::NodeFenced)
        } else if settled.boot_id != present.boot_id {
            Err(FailureReason::CanaryRebooted)
        } else if !info.node.is_ready() || settled.ready_since != present.ready_since {
            Err(FailureReason::CanaryNotReady)
        } else {
            Ok(Some(update))
        }
    }

    /// A node that has asked, and could join `canary`.
    fn next_canary(&self, policy: &GroupPolicy<'_>, canary: &Canary) -> Option<&'a NodeInfo<'a>> {
        let options = options_of(policy)?;
        self.nodes.iter().find(|info| {
            (info.request(self.cluster)).is_some_and(|it| it.phase == Phase::Waiting)
                && info.is_in(policy)
                && options.picks(info.node)
                && !handshake::is_skipped(info.node)
                && !canary.nodes.iter().any(|node| node == info.name())
                && self.needs_canary(info, policy)
        })
    }

    /// Whether the group has canaries, and none that has passed vouches for the node's request. A
    /// node that is NotReady needs none: it may be what keeps a gate closed, or the budget full.
    pub(super) fn needs_canary(&self, info: &NodeInfo<'_>, policy: &GroupPolicy<'_>) -> bool {
        let may_wait = info.node.is_ready() || self.is_canary(info);
        options_of(policy)
            .filter(|_| may_wait)
            .is_some_and(|options| {
                let vouched_at = self.rollouts[policy.index].vouched_at;
                let requested_at = info.requested_at().unwrap_or(self.now);
                vouched_at.is_none_or(|at| requested_at > options.valid_for.after(at))
            })
    }

    /// Whether the node is a canary that has yet to pass.
    pub(super) fn is_canary(&self, info: &NodeInfo<'_>) -> bool {
        let canaries =
            (info.policies.iter()).filter_map(|it| self.rollouts[it.index].canary.as_ref());
        canaries
            .flat_map(|it| &it.updates)
            .any(|it| it.uid == info.node.meta.uid)
    }

    /// Whether the node's request is vouched for, or the node is a canary or may become one.
    pub(super) fn check_canary(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        let none = Canary::default();
        for policy in info
            .policies
            .iter()
            .filter(|it| self.needs_canary(info, it))
        {
            let canary = self.rollouts[policy.index].canary.as_ref().unwrap_or(&none);
            let admitted = &self.usage[policy.index].new_canaries;
            let is_listed = canary.nodes.iter().any(|node| node == info.name());
            let may_join = options_of(policy).is_some_and(|options| {
                options.picks(info.node) && canary.nodes.len() + admitted.len() < options.limit()
            });
            let ticket = info.progress().map(|it| it.ticket);
            let is_own = |it: &CanaryUpdate| it.node == info.name() && Some(it.ticket) == ticket;
            if canary.updates.iter().any(is_own) || (may_join && !is_listed && !info.has_slot()) {
                continue;
            }
            if let Some(wait) = self.soak(policy).filter(|_| admitted.is_empty()) {
                return Err(wait);
            }
            let mut updating = canary.updates.iter().filter(|it| it.settled.is_none());
            let other = (updating.next().map(|it| it.node.as_str()))
                .or(admitted.first().copied())
                .or_else(|| self.next_canary(policy, canary).map(NodeInfo::name));
            return Err(match other {
                Some(other) => info
                    .wait(
                        &reasons::AWAITING_CANARY,
                        format!("the canary {other} goes first"),
                    )
                    .behind(Node::KIND.object(&Key::cluster(other))),
                None => info
                    .wait(
                        &reasons::NO_CANARY,
                        "no node that may be a canary has asked for an update",
                    )
                    .behind(policy.object.clone()),
            });
        }
        Ok(())
    }

    /// The group's own wait, once its canaries have settled: for the soak, or for a gate.
    pub(super) fn soak(&self, policy: &GroupPolicy<'_>) -> Option<Wait> {
        let canary = self.rollouts[policy.index].canary.as_ref()?;
        if canary.updates.iter().any(|it| it.settled.is_none()) {
            return None;
        }
        let names = canary.nodes.join(", ");
        if let Some(ends) = canary.passes_at.filter(|ends| self.now < *ends) {
            let message = format!(
                "the canary {names} must stay Ready for {}",
                options_of(policy)?.soak
            );
            return Some((reasons::SOAKING.wait(policy.object.clone(), message)).until(ends));
        }
        let shut = policy.gates.iter().filter(|it| it.wait.is_some());
        let wait = shut.min_by_key(|it| it.is_pending)?.wait.clone()?;
        Some(wait.adding(&format!("that holds up the soak of {names}")))
    }
}

fn options_of<'a>(policy: &GroupPolicy<'a>) -> Option<&'a CanaryOptions> {
    policy.update_group()?.spec.canary.as_ref()
}
