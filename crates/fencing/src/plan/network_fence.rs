//! Plans the blocks that go through a NetworkFence: creates it, awaits csi-addons' answer, and asks
//! again when that may help.
//!
//! csi-addons acts at once only on a new generation, and otherwise backs off for up to 1000 s. So
//! we ask again by deleting the NetworkFence, which lifts nothing, and creating it again.

use std::sync::Arc;

use holdkeeper_api::fencing::{AddonsNode, Answer, Block, BlockState, Direction, NetworkFence};
use holdkeeper_api::{Reason, Text, View, Wait, digest};

use super::new_blocks::address_in_use;
use super::planner::{FencePlanner, network_fence_ref};
use crate::network_fence::{ATTEMPT, NewNetworkFence};
use crate::step::FenceOp;
use crate::{flags, reasons};

impl<'a> FencePlanner<'a> {
    pub(super) fn network_fence(&self, name: &Text) -> Result<Option<Arc<NetworkFence>>, Wait> {
        let found = self.state.network_fences.get(name);
        found.cloned().unwrap_or(Ok(None))
    }

    /// Returns whether the block is in force. If `may_write`, creates or replaces its NetworkFence.
    pub(super) fn enforce_network_fence(
        &mut self,
        block: &Block,
        name: &Text,
        may_write: bool,
    ) -> Result<bool, Wait> {
        let mut mismatch = self.stored_mismatch(name, Direction::Fenced).cloned();
        match self.network_fence(name) {
            Err(wait) if mismatch.is_none() => return Err(wait),
            Err(wait) => self.waits.push(wait),
            Ok(None) => self.create_missing(block, name, may_write),
            Ok(Some(object)) if matches_block(&object, block, Direction::Fenced) => {
                if self.is_answered(&object, block) {
                    mismatch = self.verify_block(block, &object);
                    if mismatch.is_none() {
                        return Ok(true);
                    }
                }
                if may_write && self.should_retry(block, &object) && self.may_recreate(block) {
                    self.add_step(FenceOp::DeleteNetworkFence(object.target()));
                }
            }
            Ok(Some(object)) => {
                // Replace it. If we edited it back, its old status would look like a new answer.
                let state = "was changed, and is being replaced";
                self.waits
                    .push(self.wait_for(name, &reasons::AWAITING_BACKEND, state));
                if may_write && !object.meta().is_terminating() {
                    self.add_step(FenceOp::DeleteNetworkFence(object.target()));
                }
            }
        }
        self.report_mismatch(mismatch);
        Ok(false)
    }

    fn create_missing(&mut self, block: &Block, name: &Text, may_write: bool) {
        // A NetworkFence lists all the block's entries, so each of them must be safe to block.
        let entries: Vec<_> = block.entries().collect();
        if self.entries_safe_to_block(block, entries.clone()) == entries && may_write {
            self.create(block, name, Direction::Fenced);
        }
        if self.stored_waits_for(name).next().is_some() {
            let wait = self.wait_for(name, &reasons::AWAITING_BACKEND, "is to be created again");
            self.waits.push(wait);
        }
    }

    /// A wait whose blocker is the NetworkFence `name`, and whose message says its `state`.
    pub(super) fn wait_for(&self, name: &str, reason: &Reason, state: &str) -> Wait {
        let blocker = network_fence_ref(name);
        let wait = reason.wait(self.node_ref(), format!("{blocker} {state}"));
        wait.behind(blocker)
    }

    /// Whether the block's NetworkFence could be created again after a deletion.
    fn may_recreate(&self, block: &Block) -> bool {
        let is_free = |system| {
            let mut entries = block.entries();
            entries.all(|entry| address_in_use(self.state, system, entry.address).is_none())
        };
        (block.state == BlockState::Confirmed || self.may_disrupt())
            && self.state.system(&block.storage).is_some_and(is_free)
    }

    /// Sets the NetworkFence to Unfenced, marks the block Lifted on success, and then deletes it.
    pub(super) fn lift_network_fence(&mut self, block: &mut Block, name: &Text) {
        let object = self.network_fence(name);
        if block.state == BlockState::Lifted {
            let object = object.ok().flatten();
            if let Some(object) = object.filter(|object| !object.meta().is_terminating()) {
                self.add_step(FenceOp::DeleteNetworkFence(object.target()));
            }
            return;
        }
        let mut mismatch = self.stored_mismatch(name, Direction::Unfenced).cloned();
        match object {
            Err(wait) => self.waits.push(wait),
            // Deleting a NetworkFence leaves its block in place, so a new one must unfence.
            Ok(None) => self.create(block, name, Direction::Unfenced),
            Ok(Some(object)) if object.meta().is_terminating() => {
                self.is_answered(&object, block);
            }
            Ok(Some(object)) if matches_block(&object, block, Direction::Fenced) => {
                self.add_step(FenceOp::Unfence {
                    target: object.target(),
                    attempt: self.attempt(block, name, Direction::Unfenced),
                });
            }
            Ok(Some(object)) if matches_block(&object, block, Direction::Unfenced) => {
                if self.is_answered(&object, block) {
                    mismatch = self.verify_release(block, &object);
                    if mismatch.is_none() {
                        block.state = BlockState::Lifted;
                        return;
                    }
                }
                if self.should_retry(block, &object) {
                    self.add_step(FenceOp::DeleteNetworkFence(object.target()));
                }
            }
            Ok(Some(object)) => self.add_step(FenceOp::DeleteNetworkFence(object.target())),
        }
        self.report_mismatch(mismatch);
    }

    fn create(&mut self, block: &Block, name: &Text, direction: Direction) {
        self.add_step(FenceOp::CreateNetworkFence(Box::new(NewNetworkFence {
            name: name.clone(),
            node: self.stored.spec.node_name.clone(),
            block: block.clone(),
            direction,
            attempt: self.attempt(block, name, direction),
        })));
    }

    fn sidecars(&self, block: &Block) -> &'a [Arc<AddonsNode>] {
        let system = self.state.system(&block.storage);
        let sidecars = system.and_then(|system| system.sidecars.as_deref().ok());
        sidecars.unwrap_or_default()
    }

    /// The value for [`ATTEMPT`]. It changes when a sidecar comes, goes or changes, and when a
    /// mismatch with the blocklist begins.
    fn attempt(&self, block: &Block, name: &str, direction: Direction) -> Text {
        let sidecars = self.sidecars(block).iter().map(|sidecar| sidecar.meta());
        let mut parts: Vec<_> = sidecars
            .map(|meta| format!("{} {}", meta.uid, meta.version))
            .collect();
        parts.sort();
        let mismatch = self.stored_mismatch(name, direction);
        let since = mismatch.and_then(|mismatch| mismatch.since);
        parts.extend(since.map(|since| since.to_string()));
        digest(&parts.join(" "), 10).into()
    }

    /// Whether to delete `object` in order to ask again. A wait for it must be stored first, as the
    /// record that the backend may have acted. A sidecar must be connected, or csi-addons would not
    /// remove its finalizer.
    fn should_retry(&self, block: &Block, object: &NetworkFence) -> bool {
        let attempt = self.attempt(block, object.name(), object.direction());
        object.meta().annotations.get(ATTEMPT) != Some(&attempt)
            && !object.meta().is_terminating()
            && !self.sidecars(block).is_empty()
            && self.stored_waits_for(object.name()).next().is_some()
    }

    /// Whether csi-addons has done what `object` asks for now. If not, adds a wait.
    fn is_answered(&mut self, object: &NetworkFence, block: &Block) -> bool {
        let name = object.name();
        let wait = match object.answer() {
            Answer::Done if !object.meta().is_terminating() => return true,
            Answer::Failed(cause) => {
                self.wait_for(name, &reasons::BACKEND_FAILED, &format!("failed: {cause}"))
            }
            Answer::None | Answer::Done => self.unanswered_wait(name, block),
        };
        self.waits.push(wait);
        false
    }

    /// The wait for a NetworkFence without an answer. It turns into `Unanswered` after
    /// `fencing.timeout`, because csi-addons writes no status when it cannot reach the driver.
    fn unanswered_wait(&mut self, name: &str, block: &Block) -> Wait {
        let stored = self
            .stored_waits_for(name)
            .find(|wait| wait.is(&reasons::AWAITING_BACKEND) || wait.is(&reasons::UNANSWERED));
        let timeout = flags::duration(self.flags, &flags::TIMEOUT);
        let deadline = timeout.after(stored.and_then(|w| w.since).unwrap_or(self.now));
        if deadline > self.now && !stored.is_some_and(|w| w.is(&reasons::UNANSWERED)) {
            self.plan.wake_by(deadline);
            return self.wait_for(name, &reasons::AWAITING_BACKEND, "is not confirmed");
        }
        let state = match self.sidecars(block) {
            [] => "has got no answer, and no sidecar that can fence is connected",
            _ => "has got no answer",
        };
        self.wait_for(name, &reasons::UNANSWERED, state)
    }
}

fn matches_block(object: &NetworkFence, block: &Block, direction: Direction) -> bool {
    object.direction() == direction && block.entries().all(|entry| object.lists(&entry.cidr()))
}
