//! Counts failed updates, halts a group, and resumes it.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::handshake::{self, FAILED};
use holdkeeper_api::updates::{Failure, FailureReason, Phase, UpdateGroupSpec};
use holdkeeper_api::{Key, Text, Version, View, Wait, digest, whole_second};

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::reasons;

/// The largest `haltAfter`, so a group with this many has halted.
const MAX_FAILURES: usize = 100;

impl Planner<'_> {
    /// Clears the halt and the recorded failures if `resume` has a new value, or nothing can halt the
    /// group any more.
    pub(super) fn advance_resume(&mut self, policy: &GroupPolicy<'_>) {
        let Some(group) = policy.update_group() else {
            return;
        };
        let rollout = &mut self.rollouts[policy.index];
        let value = group.meta.annotations.get(UpdateGroupSpec::RESUME);
        let resume = value.map(|value| Text::from(digest(value.trim(), 16)));
        let is_new = resume.is_some() && resume != rollout.last_resume;
        if is_new || !group.spec.can_halt() {
            rollout.cleared_failures.append(&mut rollout.failures);
            rollout.halted_at = None;
        }
        if is_new && group.spec.can_halt() {
            rollout.last_resume = resume;
        }
        rollout.cleared_failures.retain(|failure| {
            let info = self.nodes.iter().find(|info| info.name() == failure.node);
            info.and_then(NodeInfo::progress)
                .is_some_and(|it| it.ticket == failure.ticket)
        });
        // `haltAfter` may have been lowered.
        self.halt_at_limit(policy);
    }

    /// Notes the failures that a Node shows. A stall is noted where it is reported.
    pub(super) fn note_reported_failures(&mut self) {
        for info in self.nodes {
            let progress = info.progress();
            // Until its grant nothing was changed on the node.
            let Some(progress) =
                progress.filter(|it| !matches!(it.phase, Phase::Waiting | Phase::Draining))
            else {
                continue;
            };
            if handshake::has_token(info.node, FAILED, &progress.token) {
                self.note_failure(info, progress.ticket, FailureReason::UpdateFailed);
            } else if info.fenced {
                self.note_failure(info, progress.ticket, FailureReason::NodeFenced);
            }
        }
    }

    /// Counts an attempt as failed in each of the node's groups, unless it has been.
    pub(super) fn note_failure(
        &mut self,
        info: &NodeInfo<'_>,
        ticket: Version,
        reason: FailureReason,
    ) {
        for policy in &info.policies {
            if policy.update_group().is_some_and(|it| it.spec.can_halt()) {
                self.add_failure(
                    policy,
                    Failure::new(info.node, ticket, reason, whole_second(self.now)),
                );
            }
        }
    }

    pub(super) fn add_failure(&mut self, policy: &GroupPolicy<'_>, failure: Failure) {
        let rollout = &mut self.rollouts[policy.index];
        let attempt = (&failure.node, failure.ticket);
        let mut known = rollout.failures.iter().chain(&rollout.cleared_failures);
        if known.any(|it| (&it.node, it.ticket) == attempt) {
            return;
        }
        let mut canaries = rollout.canary.iter().flat_map(|it| &it.updates);
        if canaries.any(|it| (&it.node, it.ticket) == attempt) {
            rollout.canary = None;
            rollout.halted_at.get_or_insert(failure.at);
        }
        if rollout.failures.len() < MAX_FAILURES {
            rollout.failures.push(failure);
        }
        self.halt_at_limit(policy);
    }

    fn halt_at_limit(&mut self, policy: &GroupPolicy<'_>) {
        let rollout = &mut self.rollouts[policy.index];
        let limit = policy.update_group().and_then(|it| it.spec.halt_after);
        if limit.is_some_and(|limit| rollout.failures.len() >= limit.max(1).into()) {
            rollout.halted_at.get_or_insert(whole_second(self.now));
        }
    }

    /// The group's own wait, while it is halted.
    pub(super) fn halt(&self, policy: &GroupPolicy<'_>) -> Option<Wait> {
        let rollout = &self.rollouts[policy.index];
        rollout.halted_at?;
        let wait = |message| reasons::HALTED.wait(policy.object.clone(), message);
        let Some((last, earlier)) = rollout.failures.split_last() else {
            return Some(wait("is halted".to_owned()));
        };
        let cause = format!("{} {}", last.node, last.reason.describe());
        let message = match earlier.len() {
            0 => format!("is halted, since {cause}"),
            others => format!(
                "is halted after {} failed updates; last, {cause}",
                others + 1
            ),
        };
        Some(wait(message).behind(Node::KIND.object(&Key::cluster(last.node.clone()))))
    }

    pub(super) fn check_not_halted(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        let Some(halt) = info.policies.iter().find_map(|policy| self.halt(policy)) else {
            return Ok(());
        };
        let message = format!("{} {}", halt.subject, halt.message);
        Err((info.wait(&reasons::HALTED, message)).behind(halt.subject.clone()))
    }
}
