//! The phases Fencing, Fenced and AwaitingReboot: keeps the recorded blocks in force, and sets the
//! out-of-service taint once they are confirmed.

use std::collections::BTreeSet;

use holdkeeper_api::fencing::{Block, BlockState, Entry, FENCED_TAINT, Phase, PowerState, Route};
use holdkeeper_api::{Event, whole_second};

use super::new_blocks::{BlockPlan, plan_blocks};
use super::planner::{FencePlanner, FencedCondition, MAX_LISTED};
use crate::node_facts::Tainted;
use crate::reasons;
use crate::step::{TaintChange, join};

/// Whether the backend shows a block to be in force now, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Enforcement {
    InForce,
    /// It was confirmed, and the backend cannot be asked now.
    Unverified,
    NotInForce,
}

impl FencePlanner<'_> {
    pub(super) fn plan_active(&mut self) -> FencedCondition {
        self.details.tainted |= self.taint() != Tainted::No;
        self.note_power_reading();
        if let Some(record) = self
            .details
            .power
            .clone()
            .filter(|it| it.state >= PowerState::PoweringOn)
        {
            return self.plan_powering_on(&record);
        }
        let releasing = self.start_release();

        let mut planned = if self.is_replaced() || self.is_off() {
            BlockPlan::default()
        } else {
            plan_blocks(self.state, Some(self.stored))
        };
        let earlier_waits = self.waits.len();
        let mut enforcement = Enforcement::InForce;
        let mut blocks = self.details.blocks.clone();
        for block in &mut blocks {
            enforcement = enforcement.max(self.enforce_block(block, !releasing));
        }
        self.details.blocks = blocks;
        let is_complete = planned.gaps.is_empty();
        if !releasing && !planned.additions.is_empty() {
            if self.may_start_blocking() {
                let mut details = self.details.clone();
                details.blocks.append(&mut planned.additions);
                self.enter_fencing(
                    details,
                    &planned.side_effects,
                    "more is about to be blocked",
                );
            }
            enforcement = Enforcement::NotInForce;
        }

        let problems = planned
            .gaps
            .iter()
            .chain(self.waits.iter().skip(earlier_waits));
        let coverage = self.coverage(problems, enforcement == Enforcement::InForce && is_complete);
        let awaits_off = !self.is_off() && self.needs_power(coverage);
        if self.is_off() {
            enforcement = Enforcement::InForce;
        } else if awaits_off {
            enforcement = Enforcement::NotInForce;
            planned.gaps.clear();
        } else if self.has_only_unconfirmed_power() {
            enforcement = Enforcement::NotInForce;
            self.waits.extend(self.unsafe_drivers());
        }

        let forced = self.stored.spec.force;
        let accepted = enforcement == Enforcement::InForce && (is_complete || forced);
        for gap in planned.gaps {
            if forced {
                self.wait(&reasons::PARTIAL, gap.message.clone());
            } else {
                self.waits.push(gap);
            }
        }
        self.waits.extend(planned.remarks);
        self.update_phase(accepted, enforcement);
        self.report_failovers();
        self.report_conflicts();
        if !releasing {
            self.taint_node(accepted);
            if self.is_off() {
                self.plan_staying_off();
            } else if awaits_off {
                self.plan_power_off();
            } else {
                self.note_missing_power(coverage);
            }
        }
        match enforcement {
            _ if self.is_off() => FencedCondition::PoweredOff,
            Enforcement::NotInForce => FencedCondition::NotFenced,
            Enforcement::Unverified => FencedCondition::Unverified,
            Enforcement::InForce if !is_complete => FencedCondition::Partial,
            Enforcement::InForce if self.details.blocks.is_empty() => FencedCondition::NotNeeded,
            Enforcement::InForce => FencedCondition::Fenced,
        }
    }

    /// Whether the fence began with power alone, which was then called off, and the node needs more.
    fn has_only_unconfirmed_power(&self) -> bool {
        self.details.power.is_some()
            && self.details.blocks.is_empty()
            && (self.state.needs_block() || self.unsafe_drivers().is_some())
    }

    /// Checks a block with its backend and, if `may_write`, plans whatever it lacks.
    fn enforce_block(&mut self, block: &mut Block, may_write: bool) -> Enforcement {
        let outcome = match block.via.clone() {
            Route::NetworkFence { name, .. } => self.enforce_network_fence(block, &name, may_write),
            Route::Ceph { fsid } => self.enforce_blocklist(block, &fsid, may_write),
        };
        match outcome {
            Ok(true) => {
                block.state = BlockState::Confirmed;
                Enforcement::InForce
            }
            Ok(false) => Enforcement::NotInForce,
            Err(wait) => {
                self.waits.push(wait);
                if block.state == BlockState::Confirmed {
                    Enforcement::Unverified
                } else {
                    Enforcement::NotInForce
                }
            }
        }
    }

    /// Updates the phase. The first time that the fence is `accepted` (in force, and complete or
    /// forced), it also notes the time, and the volumes that are already attached elsewhere.
    fn update_phase(&mut self, accepted: bool, enforcement: Enforcement) {
        if accepted && self.details.fenced_at.is_none() {
            self.details.fenced_at = Some(whole_second(self.now));
            let node = &self.state.objects.name;
            let moved = self.state.objects.usage.exclusive();
            let moved = moved.filter(|(_, used)| used.attachments.iter().any(|a| a.node != *node));
            let names = moved.map(|(name, _)| name.clone()).take(MAX_LISTED);
            self.details.failed_over_first = names.collect();
        }
        let (fenced_at, tainted) = (self.details.fenced_at, self.details.tainted);
        let is_untainted = tainted && self.fenced_node.is_some() && self.taint() == Tainted::No;
        let phase = if fenced_at.is_none() || enforcement == Enforcement::NotInForce {
            Phase::Fencing
        } else if is_untainted && !self.is_off() {
            Phase::AwaitingReboot
        } else {
            Phase::Fenced
        };
        self.details.phase = Some(phase);
        if fenced_at.is_some() && !self.details.blocks.is_empty() && !self.is_off() {
            let entries = self.details.blocks.iter().flat_map(Block::entries);
            let entries: BTreeSet<_> = entries.collect();
            let message = format!("the backend has confirmed the block of {}", join(entries));
            let notice = Event::normal(&**self.stored, "Fenced", message);
            self.plan.notices.extend(accepted.then_some(notice));
        }
    }

    pub(super) fn report_failovers(&mut self) {
        if !self.details.failed_over_first.is_empty() {
            let volumes = join(&self.details.failed_over_first);
            let message = format!("attached elsewhere before the fence was confirmed: {volumes}");
            self.wait(&reasons::FAILOVER_FIRST, message);
        }
    }

    fn report_conflicts(&mut self) {
        for (address, other_user) in &self.state.other_users {
            if self.stored.entries().any(|e| e == Entry::whole(*address)) {
                let message = format!("{other_user} uses {address}, which this fence blocks");
                let wait = reasons::CONFLICT.wait(self.node_ref(), message);
                self.waits.push(wait.behind(other_user.clone()));
            }
        }
    }

    fn taint_node(&mut self, accepted: bool) {
        let node = self.state.objects.node.as_ref();
        let Some(node) = node.filter(|_| self.fenced_node.is_some()) else {
            return self.taint_replacement();
        };
        let lacks_taint = node.taint(FENCED_TAINT).is_none();
        let mut change = lacks_taint.then_some(TaintChange::KeepPodsOff);
        // A taint that someone has removed is set again only while the machine is off. It stays off
        // until its pods are gone, and only the taint removes them.
        let is_due = !self.details.tainted || self.is_off() && self.taint() == Tainted::No;
        if accepted && is_due && self.may_start_blocking() {
            if let Some(wait) = self.unsafe_drivers() {
                self.waits.push(wait);
            } else {
                self.wait(&reasons::TAINTING, "the taint is not set yet");
                // Taint only after Fenced is stored, which also opens the attachment gate.
                if self.stored.phase() == Phase::Fenced
                    && self.stored.power() == self.details.power.as_ref()
                {
                    change = Some(TaintChange::OutOfService);
                }
            }
        }
        if let Some(change) = change {
            self.change_taints(change);
        }
    }
}
