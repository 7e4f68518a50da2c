//! Plans one NodeFence according to its phase, and takes a Pending one to its first block.

use holdkeeper_api::fencing::{FINALIZER, FenceDetails, Phase};
use holdkeeper_api::{Meta, View};

use super::new_blocks::plan_blocks;
use super::planner::{FencePlanner, FencedCondition};
use crate::node_facts::Tainted;
use crate::reasons;
use crate::step::Step;

impl FencePlanner<'_> {
    /// Adds the fence's steps and its status report to the plan.
    pub fn plan_fence(mut self) {
        let earlier_steps = self.plan.steps.len();
        let condition = match self.stored.phase() {
            Phase::Released => self.plan_released(),
            _ if self.stored.is_restored() => self.refuse_restored(),
            Phase::Pending => self.plan_pending(),
            Phase::Fencing | Phase::Fenced | Phase::AwaitingReboot => self.plan_active(),
            Phase::Releasing => self.plan_releasing(),
        };
        self.keep_unverified_release();
        let meta = &self.stored.meta;
        if self.plan.steps.len() == earlier_steps
            && meta.labels.get(Meta::EXCLUDE_FROM_BACKUP) != Some("true")
            && !meta.is_terminating()
        {
            self.plan
                .steps
                .push(Step::ExcludeFromBackup(self.stored.target()));
        }
        self.report(&condition);
    }

    fn plan_released(&mut self) -> FencedCondition {
        if self.stored.meta.has_finalizer(FINALIZER) {
            let step = Step::RemoveFinalizer(self.stored.clone());
            self.plan.steps.push(step);
        }
        FencedCondition::Released
    }

    fn refuse_restored(&mut self) -> FencedCondition {
        if self.stored.meta.is_terminating() {
            return self.mark_released();
        }
        self.wait(&reasons::RESTORED, "the NodeFence comes from a backup");
        FencedCondition::NotFenced
    }

    fn plan_pending(&mut self) -> FencedCondition {
        let state = self.state;
        if self.stored.meta.is_terminating() || self.is_replaced() || self.is_withdrawn() {
            return self.mark_released();
        }
        if state.objects.node.is_none() && !state.needs_fence() {
            let message = format!("there is no Node {}", state.objects.name);
            self.wait(&reasons::NODE_NOT_FOUND, message);
            return FencedCondition::NotFenced;
        }
        if !self.may_disrupt() {
            let message = "the node is Ready, so it is not fenced";
            self.wait(&reasons::NODE_READY, message);
            return FencedCondition::NotFenced;
        }

        let planned = plan_blocks(state, Some(self.stored));
        let tainted = self.taint() != Tainted::No;
        let coverage = self.coverage(planned.gaps.iter(), false);
        let power = self.needs_power(coverage).then(|| self.new_power_record());
        let (power, refusal) = match power.transpose() {
            Ok(power) => (power, None),
            Err(wait) => (None, Some(wait)),
        };
        if power.is_none() && planned.additions.is_empty() {
            if refusal.is_some() || state.needs_block() {
                let is_refused = refusal.is_some();
                self.waits.extend(
                    refusal
                        .into_iter()
                        .chain(planned.gaps)
                        .chain(planned.remarks),
                );
                if !is_refused {
                    self.note_missing_power(coverage);
                }
                return FencedCondition::NotFenced;
            }
            if let Some(wait) = self.unsafe_drivers().filter(|_| !tainted) {
                self.waits.push(wait);
                self.note_missing_power(coverage);
                return FencedCondition::NotNeeded;
            }
        }
        let boot_id = self.fenced_node.as_ref().map(|facts| facts.boot_id.clone());
        let uses_power = power.is_some();
        let mut details = FenceDetails::default();
        details.node_uid = Some(state.knowledge.node_uid.clone());
        details.boot_id = boot_id.unwrap_or_default();
        details.blocks = planned.additions;
        details.tainted = tainted;
        details.power = power;
        self.enter_fencing(details, &planned.side_effects, "nothing is blocked yet");
        if !uses_power {
            self.waits.extend(planned.gaps);
        }
        FencedCondition::NotFenced
    }
}
