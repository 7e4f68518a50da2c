//! Compares an answer of csi-addons with Ceph's blocklist.
//!
//! A mismatch is the wait for a success that the blocklist contradicts. It is kept until Ceph shows
//! otherwise, so that a failed fence does not count as confirmed when Ceph stops answering.

use holdkeeper_api::fencing::{Block, BlockState, Direction, NetworkFence, Phase, Storage};
use holdkeeper_api::{Reason, View, Wait};

use super::blocklist::RENEW_BELOW;
use super::planner::FencePlanner;
use crate::ceph::{CephError, CephState};
use crate::step::join;
use crate::{flags, reasons};

/// The caveat that is added to messages about CephFS.
pub const CEPHFS_NEEDS: &str = "CephFS needs ceph-csi 3.13 or later: earlier releases may only evict the node's clients, or never lift their block";

impl<'a> FencePlanner<'a> {
    pub(super) fn stored_mismatch(&self, name: &str, direction: Direction) -> Option<&'a Wait> {
        let reason = mismatch_reason(direction);
        self.stored_waits_for(name).find(|wait| wait.is(&reason))
    }

    /// Reports `mismatch`, if there is one, and schedules the next read-back.
    pub(super) fn report_mismatch(&mut self, mismatch: Option<Wait>) {
        if let Some(mismatch) = mismatch {
            self.waits.push(mismatch);
            let interval = flags::duration(self.flags, &flags::VERIFY_INTERVAL);
            self.plan.wake_by(interval.after(self.now));
        }
    }

    /// The mismatch for a block that csi-addons reports as done. If Ceph cannot be read, the
    /// stored one.
    pub(super) fn verify_block(&mut self, block: &Block, object: &NetworkFence) -> Option<Wait> {
        let storage = &block.storage;
        let earlier = self.stored_mismatch(object.name(), object.direction());
        let ceph = match self.read_back(storage) {
            Some(Ok(ceph)) => ceph,
            Some(Err(error)) if earlier.is_none() => {
                let reason = if storage.is_cephfs() {
                    reasons::UNVERIFIED_CEPHFS
                } else {
                    reasons::UNVERIFIED
                };
                self.wait(&reason, unverified("block", storage, error));
                return None;
            }
            _ => return earlier.cloned(),
        };
        let missing = block.entries().filter(|entry| !ceph.blocks(entry.address));
        let missing = join(missing);
        if missing.is_empty() {
            return None;
        }
        let finding = format!("Ceph does not block {missing}");
        if block.state == BlockState::Confirmed {
            self.warn("FenceDrifted", &finding);
        }
        Some(self.mismatch(storage, object, &finding))
    }

    /// The mismatch for a release that csi-addons reports as done. If Ceph cannot be read, the
    /// stored one.
    pub(super) fn verify_release(&mut self, block: &Block, object: &NetworkFence) -> Option<Wait> {
        let storage = &block.storage;
        let earlier = self.stored_mismatch(object.name(), object.direction());
        let ceph = match self.read_back(storage) {
            Some(Ok(ceph)) => ceph,
            Some(Err(error)) if earlier.is_none() && storage.is_cephfs() => {
                let message = unverified("release", storage, error);
                self.wait(&reasons::RELEASE_UNVERIFIED, message);
                return None;
            }
            _ => return earlier.cloned(),
        };
        // ceph-csi blocks for five years, so an entry that ends much sooner is someone else's.
        let earliest = RENEW_BELOW.after(self.stored.meta.created.time());
        let entries = block.entries();
        let commands = join(entries.flat_map(|entry| ceph.removals(entry.address, earliest)));
        if commands.is_empty() {
            self.note_foreign_entries(block, ceph);
            return None;
        }
        let finding = format!("the node stays blocked until someone runs {commands}");
        Some(self.mismatch(storage, object, &finding))
    }

    /// Copies `ReleaseUnverified` from the status, since a lifted block is not read back again.
    pub(super) fn keep_unverified_release(&mut self) {
        if matches!(self.stored.phase(), Phase::Releasing | Phase::Released) {
            let waits = self.stored.status.standing.waits.iter();
            for wait in waits.filter(|wait| wait.is(&reasons::RELEASE_UNVERIFIED)) {
                self.wait(&reasons::RELEASE_UNVERIFIED_NOTE, wait.message.clone());
            }
        }
    }

    fn mismatch(&self, storage: &Storage, object: &NetworkFence, finding: &str) -> Wait {
        let state = format!(
            "reports success in {storage}, but {finding}{}",
            caveat(storage)
        );
        self.wait_for(object.name(), &mismatch_reason(object.direction()), &state)
    }

    fn read_back(&self, storage: &Storage) -> Option<&'a Result<CephState, CephError>> {
        self.state.system(storage)?.read_back.as_ref()
    }
}

fn mismatch_reason(direction: Direction) -> Reason {
    match direction {
        Direction::Fenced => reasons::NOT_ON_BLOCKLIST,
        Direction::Unfenced => reasons::STILL_ON_BLOCKLIST,
    }
}

fn unverified(what: &str, storage: &Storage, error: &CephError) -> String {
    let caveat = caveat(storage);
    format!("the {what} in {storage} cannot be read back: {error}{caveat}")
}

fn caveat(storage: &Storage) -> String {
    if storage.is_cephfs() {
        format!(". {CEPHFS_NEEDS}")
    } else {
        String::new()
    }
}
