//! The state of planning one NodeFence, and the helpers that all its phases share.

use std::sync::Arc;

use holdkeeper_api::fencing::{
    Block, BlockState, Entry, Fence, FenceDetails, FenceTrigger, NetworkFence, Phase, PowerState,
};
use holdkeeper_api::{
    ConditionStatus, Event, Flags, Key, ObjectRef, Plan, Reason, Report, Severity, Text, View,
    Wait, whole_second,
};
use jiff::Timestamp;

use super::new_blocks::address_in_use;
use crate::node_facts::{NodeFacts, Tainted};
use crate::observe::NodeState;
use crate::power::redfish::{Endpoint, Supply};
use crate::power::uuid::SystemUuid;
use crate::step::{FenceOp, RecordedSystem, Step, TaintChange, join};
use crate::{flags, reasons};

/// The condition that is true only while every address is confirmed blocked, for all its clients
/// and in every storage system.
pub const FENCED: &str = "Fenced";
/// The reason of that condition for a node without fenceable volumes.
pub const NO_FENCE_NEEDED: &str = "NoFenceNeeded";
/// The most items in a list in the status.
pub(super) const MAX_LISTED: usize = 32;

/// Plans one NodeFence. The other files in `plan/` add methods for each phase and backend.
pub(super) struct FencePlanner<'a> {
    /// The NodeFence as the cache has it.
    pub stored: &'a Arc<Fence>,
    pub state: &'a NodeState,
    pub flags: &'a Flags,
    pub now: Timestamp,
    pub plan: &'a mut Plan<Step>,
    /// `None` if the Node is deleted, or a new Node has its name.
    pub fenced_node: Option<NodeFacts>,
    /// The status to report: the stored details, and what has been observed since. An intent is not
    /// set here, but written by [`Self::write_intent`].
    pub details: FenceDetails,
    pub waits: Vec<Wait>,
}

pub(super) enum FencedCondition {
    Fenced,
    /// The BMC has confirmed that the machine is off, or was.
    PoweredOff,
    /// The backend cannot be asked about a fence that it once confirmed.
    Unverified,
    /// The blocks are in force, but leave out an address or a storage system.
    Partial,
    /// The most severe wait gives the reason.
    NotFenced,
    NotNeeded,
    Released,
}

impl<'a> FencePlanner<'a> {
    pub fn new(
        stored: &'a Arc<Fence>,
        state: &'a NodeState,
        flags: &'a Flags,
        now: Timestamp,
        plan: &'a mut Plan<Step>,
    ) -> Self {
        let mut details = stored.status.details.clone();
        details.phase = Some(stored.phase());
        let facts = state.objects.facts();
        if details.node_uid.is_none() && stored.phase() == Phase::Pending {
            details.node_uid = facts.as_ref().map(|facts| facts.uid.clone());
        }
        Self {
            fenced_node: facts.filter(|facts| details.node_uid.as_ref() == Some(&facts.uid)),
            details,
            waits: Vec::new(),
            stored,
            state,
            flags,
            now,
            plan,
        }
    }

    /// Sets the phase to Released. The caller has made sure that nothing is blocked.
    pub fn mark_released(&mut self) -> FencedCondition {
        self.details.phase = Some(Phase::Released);
        self.details.released_at = Some(whole_second(self.now));
        FencedCondition::Released
    }

    /// The Node, as the subject of a wait.
    pub fn node_ref(&self) -> ObjectRef {
        self.state.objects.object_ref()
    }

    pub fn taint(&self) -> Tainted {
        self.fenced_node.as_ref().map_or(Tainted::No, |it| it.taint)
    }

    /// Whether a new Node has taken the fenced one's name.
    pub fn is_replaced(&self) -> bool {
        self.fenced_node.is_none() && self.state.objects.node.is_some()
    }

    /// Whether the fence's trigger has ended or `spec.confirmRelease` is set, and the node has no
    /// out-of-service taint from someone else.
    pub fn is_withdrawn(&self) -> bool {
        let cause_is_gone = |facts: &NodeFacts| match self.stored.trigger() {
            FenceTrigger::Taint => true,
            FenceTrigger::Timer => facts.ready || self.flags.get(&flags::AUTO_AFTER) == Ok(None),
            FenceTrigger::Remediation => facts.ready,
            _ => false,
        };
        self.taint() != Tainted::ByOthers
            && (self.stored.spec.confirm_release
                || self.fenced_node.as_ref().is_some_and(cause_is_gone))
    }

    /// Whether the node is not Ready, or `spec.force` is set.
    pub fn may_disrupt(&self) -> bool {
        self.stored.spec.force || !self.fenced_node.as_ref().is_some_and(|facts| facts.ready)
    }

    /// The wait if the taint would detach volumes whose driver is neither fenced nor safe.
    pub fn unsafe_drivers(&self) -> Option<Wait> {
        let is_waived = self.stored.spec.force || self.is_off();
        self.state.unsafe_drivers(self.flags).filter(|_| !is_waived)
    }

    /// Whether the machine is confirmed off, and has not been let run since.
    pub fn is_off(&self) -> bool {
        self.details
            .power
            .as_ref()
            .is_some_and(|record| record.state == PowerState::Off)
    }

    /// The system of the fence's power record. Its address comes only from the NodePower, since a
    /// NodeFence's author must not choose where the password goes.
    pub fn recorded_system(&self) -> Result<RecordedSystem, Wait> {
        let machine = self.state.power.machine.as_ref().map_err(Wait::clone)?;
        let expected = machine
            .trusted_uuid()
            .map_err(|wait| wait.holding_up(self.node_ref()))?;
        let recorded = self
            .details
            .power
            .as_ref()
            .and_then(|it| SystemUuid::parse(&it.system_uuid));
        let uuid = recorded.filter(|uuid| *uuid == expected && self.fenced_node.is_some());
        let changed = || {
            reasons::WRONG_MACHINE.wait(
                self.node_ref(),
                "the node is no longer the machine that the fence has recorded",
            )
        };
        Ok(RecordedSystem {
            uuid: uuid.ok_or_else(changed)?,
            power: machine.power.object_ref(),
            endpoint: Endpoint::of(&machine.power),
        })
    }

    /// The recorded machine's power state. `None` until the BMC has answered.
    pub fn supply(&self) -> Option<Result<Supply, Wait>> {
        let system = match self.recorded_system() {
            Ok(system) => system,
            Err(wait) => return Some(Err(wait)),
        };
        let reading = self
            .state
            .power
            .readings
            .get(&self.stored.meta.uid)?
            .clone();
        let supply = reading.and_then(|reading| reading.of(system.uuid));
        Some(supply.map_err(|error| error.wait(self.node_ref())))
    }

    /// Whether a step already writes this fence's status. A second one would conflict.
    pub fn has_intent(&self) -> bool {
        let mut intents = self.plan.steps.iter().filter_map(Step::intent);
        intents.any(|(fence, _)| fence.key() == self.stored.key())
    }

    /// Like [`Self::may_disrupt`], but adds a wait if the answer is no.
    pub fn may_start_blocking(&mut self) -> bool {
        let may = self.may_disrupt();
        if !may && !self.waits.iter().any(|wait| wait.is(&reasons::NODE_READY)) {
            let message = "the node is Ready, so nothing more is done to it";
            self.wait(&reasons::NODE_READY, message);
        }
        may
    }

    /// Those of a block's `missing` entries that may be blocked now. A repair is checked like a
    /// first block, because another node may have taken an address since.
    pub fn entries_safe_to_block(&mut self, block: &Block, mut missing: Vec<Entry>) -> Vec<Entry> {
        let message = format!("not blocked in {}: {}", block.storage, join(&missing));
        self.wait(&reasons::AWAITING_BACKEND, &message);
        if block.state == BlockState::Confirmed {
            self.warn("FenceDrifted", &message);
        } else if !self.may_start_blocking() {
            return Vec::new();
        }
        let system = self.state.system(&block.storage);
        missing.retain(|entry| {
            let system = system.filter(|_| entry.nonce.is_none());
            let refusal = system.and_then(|it| address_in_use(self.state, it, entry.address));
            refusal.map(|wait| self.waits.push(wait)).is_none()
        });
        missing
    }

    /// The stored waits whose blocker is this NetworkFence. They remain while it is being replaced.
    pub fn stored_waits_for(&self, name: &str) -> impl Iterator<Item = &'a Wait> + use<'a> {
        let blocker = Some(network_fence_ref(name));
        let waits = self.stored.status.standing.waits.iter();
        waits.filter(move |wait| wait.blocker == blocker)
    }

    /// Plans a write of `details` to the status, provided that no `absent` NetworkFence exists.
    pub fn write_intent(&mut self, details: FenceDetails, absent: Vec<Text>) {
        let details = Box::new(details);
        self.add_step(FenceOp::WriteIntent { details, absent });
    }

    /// Plans a write of `details` with the phase Fencing, and an Event for each side effect. A
    /// later reconcile makes the blocks.
    pub fn enter_fencing(&mut self, mut details: FenceDetails, effects: &[Wait], message: &str) {
        details.phase = Some(Phase::Fencing);
        self.write_intent(details, Vec::new());
        for effect in effects {
            self.warn(&effect.reason, &effect.message);
        }
        self.wait(&reasons::AWAITING_BACKEND, message);
    }

    pub fn add_step(&mut self, action: FenceOp) {
        self.plan.steps.push(Step::Fence {
            fence: self.stored.clone(),
            seen: self.state.objects.facts(),
            action,
        });
    }

    /// Plans a change of taints on the Node that has the fence's node name now.
    pub fn change_taints(&mut self, change: TaintChange) {
        let is_out_of_service = change == TaintChange::OutOfService;
        let off = (is_out_of_service && self.is_off()).then(|| self.recorded_system());
        let off = match off.transpose() {
            Ok(off) => off,
            Err(wait) => return self.waits.push(wait),
        };
        let checks_pods = is_out_of_service && !self.stored.spec.force && off.is_none();
        let objects = &self.state.objects;
        let step = objects.node.clone().map(|node| Step::Taint {
            fence: self.stored.key().clone(),
            node,
            change,
            covered: checks_pods.then(|| objects.usage.covered.clone()),
            off,
        });
        self.plan.steps.extend(step);
    }

    pub fn wait(&mut self, reason: &Reason, message: impl Into<String>) {
        self.waits.push(reason.wait(self.node_ref(), message));
    }

    /// Plans a Warning Event on the NodeFence.
    pub fn warn(&mut self, reason: &str, message: &str) {
        let event = Event::warning(&**self.stored, reason, message);
        self.plan.notices.push(event);
    }

    /// Adds the status report to the plan.
    pub fn report(mut self, condition: &FencedCondition) {
        use ConditionStatus::{False, True, Unknown};
        use FencedCondition::{
            Fenced, NotFenced, NotNeeded, Partial, PoweredOff, Released, Unverified,
        };
        self.waits.sort_by_key(|wait| wait.severity);
        let worst = self.waits.first().filter(|w| w.severity != Severity::Note);
        let (worst, cause) = worst.map_or(("Pending", ""), |w| (&*w.reason, &*w.message));
        let (status, reason, message) = match condition {
            Fenced => (True, "Confirmed", "every address is blocked".into()),
            PoweredOff => (True, "Confirmed", "the machine was powered off".into()),
            Unverified => (Unknown, worst, format!("cannot verify the fence: {cause}")),
            Partial => (False, "Partial", format!("the fence is partial: {cause}")),
            NotFenced => (False, worst, format!("the node is not fenced: {cause}")),
            NotNeeded => (False, NO_FENCE_NEEDED, "there is nothing to block".into()),
            Released => (False, "Released", "nothing is blocked".into()),
        };
        let phase = self.details.phase.unwrap_or_default();
        let mut report = Report::new(self.stored, &self.details)
            .when_ready(phase.name(), &message)
            .with_condition(FENCED, status, reason, message);
        if self.details.fenced_at.is_some() {
            let (status, reason, message) = match self.details.failed_over_first.as_slice() {
                [] => (False, "FenceFirst", "no volume was seen elsewhere before"),
                _ => (True, "FailoverFirst", "see status.failedOverFirst"),
            };
            report = report.with_condition("FailoverFirst", status, reason, message);
        }
        self.plan.reports.push(report.with_waits(self.waits));
    }
}

pub(super) fn network_fence_ref(name: &str) -> ObjectRef {
    NetworkFence::KIND.object(&Key::cluster(name))
}
