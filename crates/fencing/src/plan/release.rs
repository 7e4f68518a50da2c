//! When a fence may be lifted, and how: unfence, await confirmation, delete, untaint.

use holdkeeper_api::fencing::{Block, BlockState, FENCED_TAINT, Fence, Phase, PowerState, Route};
use holdkeeper_api::{Event, View, Wait};

use super::new_blocks::is_lifted;
use super::planner::{FencePlanner, FencedCondition};
use crate::flags::{self, Release};
use crate::node_facts::{Tainted, is_own_taint};
use crate::power::redfish::Supply;
use crate::power::timing::Timing;
use crate::reasons;
use crate::step::{TaintChange, join};

impl FencePlanner<'_> {
    /// Records the phase Releasing and returns true if the release is due. Otherwise adds a wait.
    pub(super) fn start_release(&mut self) -> bool {
        let mut blocks = self.details.blocks.iter();
        // Under someone else's taint, the next reconcile would undo the release.
        let deleted = self.stored.meta.is_terminating() && self.taint() != Tainted::ByOthers;
        let unwanted = deleted || self.is_withdrawn();
        let abandoned = unwanted
            && self.details.fenced_at.is_none()
            && blocks.all(|block| self.was_never_applied(block))
            && self.was_never_powered_off();
        if !abandoned && let Err(wait) = self.may_release() {
            self.waits.push(wait);
            if self.stored.meta.is_terminating() {
                let message = "the NodeFence is deleted, which does not lift the fence";
                self.wait(&reasons::DELETION_WAITS, message);
            }
            return false;
        }

        let mut details = self.details.clone();
        details.phase = Some(Phase::Releasing);
        let mut absent = Vec::new();
        for block in &mut details.blocks {
            if let Some(name) = block.network_fence()
                && self.was_never_applied(block)
            {
                absent.push(name.clone());
                block.state = BlockState::Lifted;
            }
        }
        self.write_intent(details, absent);
        true
    }

    /// Whether no ForceOff was sent, or the node is Ready and none can still arrive.
    fn was_never_powered_off(&self) -> bool {
        let is_ready = self.fenced_node.as_ref().is_some_and(|facts| facts.ready);
        self.details.power.as_ref().is_none_or(|record| {
            record.off_at.is_none()
                && (record.requested_at.is_none() || is_ready && !self.may_be_off())
        })
    }

    /// Whether the machine is off or about to be, whatever the Node shows. A Node stays Ready for a
    /// while, and a release then would leave the machine off.
    fn may_be_off(&self) -> bool {
        self.details
            .power
            .as_ref()
            .is_some_and(|record| match record.state {
                PowerState::Planned => record.requested_at.is_some_and(|at| {
                    let has_stayed_on = match self.supply() {
                        Some(Ok(supply)) => supply == Supply::On,
                        // A broken BMC must not keep a node fenced that has booted since.
                        Some(Err(_)) => self.has_rebooted(),
                        None => false,
                    };
                    !has_stayed_on || self.now < Timing::of(self.flags).in_flight().after(at)
                }),
                PowerState::On => false,
                _ => !matches!(self.supply(), Some(Ok(Supply::On) | Err(_))),
            })
    }

    pub(super) fn was_never_applied(&self, block: &Block) -> bool {
        block.state == BlockState::Planned
            && match &block.via {
                Route::NetworkFence { name, .. } => {
                    self.network_fence(name) == Ok(None)
                        && self.stored_waits_for(name).next().is_none()
                }
                Route::Ceph { fsid } => self.is_absent_from_blocklist(block, fsid),
            }
    }

    /// Fails until the node's old writers are known to be gone: by a new boot ID, by
    /// `spec.confirmRelease`, or by the taint's removal under `on-untaint`.
    fn may_release(&self) -> Result<(), Wait> {
        let subject = self.node_ref();
        let rebooted = self.has_rebooted();
        if self.taint() == Tainted::ByOthers {
            let reason = if rebooted || self.stored.spec.confirm_release {
                reasons::TAINT_REMAINS_AFTER_REBOOT
            } else {
                reasons::TAINT_REMAINS
            };
            let message = "the fence stays while the node has someone's out-of-service taint";
            return Err(reason.wait(subject, message));
        }
        if self.stored.spec.confirm_release {
            return Ok(());
        }
        let Some(facts) = &self.fenced_node else {
            let message = "the Node was deleted, and the machine may still be running";
            return Err(reasons::NODE_GONE.wait(subject, message));
        };
        if self.may_be_off() {
            return Err(reasons::AWAITING_REBOOT.wait(subject, "the machine may be off"));
        }
        let untainted = facts.taint == Tainted::No && self.details.tainted;
        if rebooted && (facts.ready || untainted)
            || untainted && self.flags.get(&flags::RELEASE)? == Release::OnUntaint
        {
            return Ok(());
        }
        Err(if rebooted {
            reasons::AWAITING_READY.wait(subject, "the node has rebooted, but is not Ready")
        } else {
            reasons::AWAITING_REBOOT.wait(subject, "the node has not rebooted since it was fenced")
        })
    }

    fn has_rebooted(&self) -> bool {
        let facts = self.fenced_node.as_ref();
        facts.is_some_and(|facts| facts.has_rebooted_since(&self.details.boot_id))
    }

    pub(super) fn plan_releasing(&mut self) -> FencedCondition {
        let rebooted = self.has_rebooted();
        if self.taint() == Tainted::ByOthers && !rebooted && !self.stored.spec.confirm_release {
            return self.return_to_fencing();
        }

        let earlier = (self.plan.steps.len(), self.waits.len());
        let mut blocks = self.details.blocks.clone();
        for block in &mut blocks {
            if let Err(wait) = self.lift(block) {
                self.waits.push(wait);
            }
        }
        self.details.blocks = blocks;
        if self.is_replaced() && !is_lifted(self.stored) {
            self.taint_replacement();
        }
        // Go on only when the lifted blocks are stored, and this fence has no step or wait left.
        let is_idle = |this: &Self| (this.plan.steps.len(), this.waits.len()) == earlier;
        if is_lifted(self.stored) && is_idle(self) {
            self.untaint();
            if is_idle(self) {
                self.announce_release();
                return self.mark_released();
            }
        }
        self.wait(&reasons::RELEASING, "the fence is being lifted");
        FencedCondition::NotFenced
    }

    /// For a node that is tainted again and has not rebooted, and so may still write.
    fn return_to_fencing(&mut self) -> FencedCondition {
        let mut details = self.details.clone();
        for block in &mut details.blocks {
            block.state = BlockState::Planned;
        }
        self.enter_fencing(details, &[], "the node was tainted again");
        FencedCondition::NotFenced
    }

    pub(super) fn lift(&mut self, block: &mut Block) -> Result<(), Wait> {
        if block.state != BlockState::Lifted {
            self.check_unshared(block)?;
        }
        match block.via.clone() {
            Route::NetworkFence { name, .. } => self.lift_network_fence(block, &name),
            Route::Ceph { .. } if block.state == BlockState::Lifted => {}
            Route::Ceph { fsid } => self.lift_blocklist(block, &fsid)?,
        }
        Ok(())
    }

    /// Fails while another open fence blocks one of the entries, since Ceph has one entry for both.
    fn check_unshared(&self, block: &Block) -> Result<(), Wait> {
        for other in self.state.overlapping.iter().filter(|f| f.keeps_blocks()) {
            let mut shared = other.entries();
            if let Some(entry) = shared.find(|held| block.entries().any(|entry| entry == *held)) {
                let message = format!("{} still blocks {entry}", other.object_ref());
                let wait = reasons::ADDRESS_HELD.wait(self.node_ref(), message);
                return Err(wait.behind(other.object_ref()));
            }
        }
        Ok(())
    }

    /// Removes our taints, unless another of the node's fences still needs them.
    fn untaint(&mut self) {
        let node = self.state.objects.node.as_ref();
        let Some(node) = node.filter(|_| self.fenced_node.is_some()) else {
            return self.taint_replacement();
        };
        let needs_them = |other: &Fence| {
            other.fences_node()
                && other.status.details.node_uid == self.details.node_uid
                && (other.is_open() || !is_lifted(other))
        };
        let mut taints = node.taints.iter();
        if taints.any(|taint| taint.key == FENCED_TAINT || is_own_taint(taint))
            && !self.state.unreleased().any(needs_them)
        {
            self.change_taints(TaintChange::Clear);
        }
    }

    fn announce_release(&mut self) {
        let released = Event::normal(&**self.stored, "Released", "the fence is lifted");
        self.plan.notices.push(released);
        if !self.details.foreign_entries.is_empty() {
            let entries = join(&self.details.foreign_entries);
            let message = format!("others' entries stay on Ceph's blocklist: {entries}");
            self.warn("ForeignEntriesKept", &message);
        }
    }
}
