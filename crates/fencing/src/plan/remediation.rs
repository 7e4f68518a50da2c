//! Decides what to do for each FenceRemediation, and what to tell NodeHealthCheck.
//!
//! `Succeeded: False` makes NodeHealthCheck escalate at once, so work in progress is `Unknown`.

use std::sync::Arc;

use holdkeeper_api::fencing::{
    Fence, FenceRemediation, FenceRemediationSpec, FenceTrigger, Phase, PowerMode,
};
use holdkeeper_api::{ConditionStatus, Flags, Plan, Reason, Report, Text, View, Wait};
use jiff::Timestamp;

use super::fenceability::check_fenceable;
use super::names::derive_name;
use super::timer::{Admission, check_not_rebooting};
use crate::observe::{NodeState, RemediationInput};
use crate::reasons;
use crate::remediation::step::{RemediationOp, RemediationStep};
use crate::step::NewFence;

/// What keeps a NodeFence from beginning until a person acts.
const NO_WAY: [Reason; 7] = [
    reasons::NODE_READY,
    reasons::NO_ADDRESS,
    reasons::NO_BACKEND,
    reasons::NO_CREDENTIALS,
    reasons::NO_POWER_CONTROL,
    reasons::UNSAFE_DRIVER,
    reasons::WRONG_MACHINE,
];
/// What keeps a NodeFence that has begun from its first reset, until a person acts.
const NO_WAY_TO_POWER_OFF: [Reason; 2] = [reasons::NO_POWER_CONTROL, reasons::WRONG_MACHINE];

enum Outcome {
    Working(Wait),
    Succeeded,
    Failed(Wait),
}

struct RemediationPlanner<'a> {
    remediation: &'a Arc<FenceRemediation>,
    state: &'a NodeState,
    steps: Vec<RemediationOp>,
}

pub fn plan_remediations(
    input: &RemediationInput,
    flags: &Flags,
    now: Timestamp,
) -> Plan<RemediationStep> {
    let mut plan = Plan::default();
    let mut admission = Admission::new(
        &input.nodes,
        &input.fences,
        input.undecodable.as_ref(),
        flags,
        now,
    );
    for (remediation, state) in &input.remediations {
        let mut planner = RemediationPlanner {
            remediation,
            state,
            steps: Vec::new(),
        };
        let fence = planner.fence();
        let outcome = match fence {
            Some(fence) => planner.follow(fence),
            None => planner.without_fence(&mut admission, flags, now),
        };
        plan.reports.push(report(remediation, fence, outcome));
        let steps = planner.steps.into_iter();
        plan.steps.extend(steps.map(|action| RemediationStep {
            remediation: remediation.clone(),
            action,
        }));
    }
    admission.wake(&mut plan);
    plan
}

impl<'a> RemediationPlanner<'a> {
    /// The name of the NodeFence that it creates. It is derived, so a crash makes no second one.
    fn own_fence_name(&self) -> Text {
        derive_name(
            &self.state.objects.name,
            &self.remediation.meta.uid.to_string(),
        )
    }

    /// The NodeFence that it has recorded or created, or else the node's open one.
    fn fence(&self) -> Option<&'a Fence> {
        let named = |name: &str| {
            self.state
                .objects
                .fences
                .iter()
                .map(Arc::as_ref)
                .find(|fence| fence.name() == name)
        };
        if let Some(recorded) = &self.remediation.status.details.fence_name {
            return named(recorded);
        }
        let open = self
            .state
            .objects
            .own_fences()
            .find(|fence| fence.is_open());
        named(&self.own_fence_name()).or(open.filter(|_| !self.remediation.is_called_off()))
    }

    fn wait(&self, reason: &Reason, message: impl Into<String>) -> Wait {
        reason.wait(self.remediation.object_ref(), message)
    }

    /// Plans the finalizer's addition or removal. Returns whether it is as wanted already.
    fn set_finalizer(&mut self, is_wanted: bool) -> bool {
        let meta = &self.remediation.meta;
        let has = meta.has_finalizer(FenceRemediationSpec::FINALIZER);
        match (has, is_wanted) {
            (false, true) if !meta.is_terminating() => self.steps.push(RemediationOp::AddFinalizer),
            (true, false) => self.steps.push(RemediationOp::RemoveFinalizer),
            _ => {}
        }
        has == is_wanted
    }

    fn follow(&mut self, fence: &Fence) -> Outcome {
        // A person takes a NodeFence over by changing its trigger, as `fence node --power` does.
        let is_own =
            fence.name() == self.own_fence_name() && fence.trigger() == FenceTrigger::Remediation;
        let is_called_off = self.remediation.is_called_off();
        let details = &fence.status.details;
        // Someone else's NodeFence that has not begun may wait for ever.
        let is_over =
            fence.phase() == Phase::Released || is_called_off && !is_own && !fence.fences_node();
        self.set_finalizer(!is_over);
        if is_called_off && is_own && fence.is_open() && !fence.meta.is_terminating() {
            let was_reset = fence
                .power()
                .is_some_and(|it| it.requested_at.or(it.off_at).is_some());
            if details.blocks.is_empty() && details.fenced_at.is_none() && !was_reset {
                self.steps.push(RemediationOp::DeleteFence(fence.target()));
            } else if fence.spec.power != Some(PowerMode::Never) {
                self.steps.push(RemediationOp::ForbidPower(fence.target()));
            }
        }
        if details.fenced_at.is_some() && details.tainted {
            return Outcome::Succeeded;
        }
        if is_called_off || is_over {
            return self.ended();
        }
        let dead_ends: &[Reason] = if !fence.fences_node() || details.fenced_at.is_some() {
            &NO_WAY
        } else if fence.power().is_none_or(|it| it.requested_at.is_none()) {
            &NO_WAY_TO_POWER_OFF
        } else {
            &[]
        };
        let mut waits = fence.status.standing.waits.iter();
        match waits.find(|wait| dead_ends.iter().any(|reason| wait.is(reason))) {
            Some(wait) => Outcome::Failed(wait.clone()),
            None => Outcome::Working(
                self.wait(&reasons::FENCING, "the node is being fenced")
                    .behind(fence.object_ref()),
            ),
        }
    }

    fn ended(&self) -> Outcome {
        Outcome::Failed(self.wait(
            &reasons::REMEDIATION_ENDED,
            "it was called off, or its NodeFence ended, before the node was fenced",
        ))
    }

    fn without_fence(
        &mut self,
        admission: &mut Admission,
        flags: &Flags,
        now: Timestamp,
    ) -> Outcome {
        let status = &self.remediation.status;
        if self.remediation.is_called_off() || status.details.fence_name.is_some() {
            self.set_finalizer(false);
            let stored = status.standing.condition("Succeeded");
            let has_succeeded = stored.is_some_and(|it| it.status == ConditionStatus::True);
            return if has_succeeded {
                Outcome::Succeeded
            } else {
                self.ended()
            };
        }
        let Some(node) = &self.state.objects.node else {
            let message = format!("there is no Node {}", self.state.objects.name);
            return Outcome::Failed(self.wait(&reasons::NO_NODE_TO_REMEDIATE, message));
        };
        if node.is_ready() {
            return Outcome::Failed(self.wait(
                &reasons::READY_NOT_REMEDIATED,
                "the node is Ready, so it is not fenced",
            ));
        }
        let power = self.remediation.spec.power;
        if let Err(wait) = check_fenceable(self.state, power, flags) {
            return Outcome::Failed(wait);
        }
        let starting = self.wait(&reasons::FENCING, "the NodeFence is about to be created");
        if !self.set_finalizer(true) {
            return Outcome::Working(starting);
        }
        let admitted = check_not_rebooting(node, flags, now)
            .and_then(|()| admission.admit(node, "is not fenced"));
        match admitted {
            Ok(cap) => {
                let (node, name) = (node.clone(), self.own_fence_name());
                let trigger = FenceTrigger::Remediation;
                self.steps.push(RemediationOp::CreateFence(NewFence {
                    node,
                    name,
                    trigger,
                    cap: Some(cap),
                    power,
                }));
                Outcome::Working(starting)
            }
            Err(wait) => {
                admission.recheck_at(wait.deadline);
                Outcome::Working(wait)
            }
        }
    }
}

fn report(remediation: &FenceRemediation, fence: Option<&Fence>, outcome: Outcome) -> Report {
    use ConditionStatus::{False, True, Unknown};
    const DONE: (&str, &str) = ("Fenced", "the node was fenced and tainted");
    let mut details = remediation.status.details.clone();
    if let Some(fence) = fence {
        details.fence_name = Some(fence.name().into());
    }
    let (processing, succeeded, wait) = match outcome {
        Outcome::Working(wait) => (True, Unknown, Some(wait)),
        Outcome::Succeeded => (False, True, None),
        Outcome::Failed(wait) => (False, False, Some(wait)),
    };
    let (reason, message) = wait
        .as_ref()
        .map_or(DONE, |wait| (&wait.reason, &wait.message));
    Report::new(remediation, &details)
        .when_ready(DONE.0, DONE.1)
        .with_condition("Processing", processing, reason, message)
        .with_condition("Succeeded", succeeded, reason, message)
        .with_waits(wait)
}
