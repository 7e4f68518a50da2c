//! Plans the blocks of the direct backend, which edits Ceph's blocklist itself.
//!
//! Ceph never changes the expiry of an existing entry. So an entry is renewed by removing and
//! adding it, while a temporary range of that one address keeps the address blocked.

use std::collections::BTreeSet;
use std::time::Duration;

use holdkeeper_api::fencing::{Block, BlockState, BlockedEntry, Entry};
use holdkeeper_api::{Text, TimeSpan, Wait};
use jiff::Timestamp;

use super::planner::{FencePlanner, MAX_LISTED};
use crate::ceph::{BlocklistEdit, CephState, LIFETIME, RANGE_LIFETIME};
use crate::reasons;
use crate::step::FenceOp;

/// An entry with less time left is renewed, well before ceph-csi would treat it as its own.
pub(super) const RENEW_BELOW: TimeSpan = TimeSpan::from_secs(4 * 365 * 24 * 3600);
/// The tolerance for expiry times, which come from Ceph's clock.
const CLOCK_SLACK: TimeSpan = TimeSpan::from_secs(24 * 3600);
/// How old a temporary range that a crash left behind may be, and still be recognised as ours.
const MAX_RANGE_AGE: Duration = Duration::from_hours(365 * 24);
/// Someone else's range is used in place of a temporary one if it lasts at least this long.
const REPLACEMENT_TIME: TimeSpan = TimeSpan::from_secs(60);

impl<'a> FencePlanner<'a> {
    /// The blocklist of the block's cluster. Fails if Ceph's fsid is not the recorded `fsid`.
    fn blocklist(&self, block: &Block, fsid: &str) -> Result<Blocklist<'a>, Wait> {
        let system = self.state.system(&block.storage);
        let now = self.now;
        let message = match system.and_then(|system| system.ceph.as_ref()) {
            Some(Ok(ceph)) if ceph.fsid == fsid => return Ok(Blocklist { ceph, now }),
            Some(Err(wait)) => return Err(wait.clone()),
            Some(Ok(ceph)) => format!("{} has the fsid {}, not {fsid}", block.storage, ceph.fsid),
            None => format!("{} was not asked", block.storage),
        };
        Err(reasons::CEPH_FAILED.wait(self.node_ref(), message))
    }

    /// Whether Ceph was read, and has no entry or range that we added for `block`.
    pub(super) fn is_absent_from_blocklist(&self, block: &Block, fsid: &str) -> bool {
        let blocklist = self.blocklist(block, fsid);
        blocklist.is_ok_and(|blocklist| !block.entries.iter().any(|e| blocklist.holds(e)))
    }

    /// Returns whether the block is in force. If `may_write`, plans the edits that it lacks.
    pub(super) fn enforce_blocklist(
        &mut self,
        block: &mut Block,
        fsid: &str,
        may_write: bool,
    ) -> Result<bool, Wait> {
        let blocklist = self.blocklist(block, fsid)?;
        for blocked in &mut block.entries {
            blocked.prior_expiry = blocklist.prior_expiry(blocked, block.state);
        }
        let (lasting, missing): (Vec<_>, Vec<_>) =
            block.entries().partition(|entry| blocklist.lasts(*entry));
        let in_force = missing.is_empty();
        let lasting = lasting.into_iter();
        let mut edits: Vec<_> = lasting.filter_map(|e| blocklist.remove_range(e)).collect();
        if !in_force {
            let entries = self.entries_safe_to_block(block, missing).into_iter();
            edits.extend(entries.flat_map(|entry| blocklist.set(entry, LIFETIME)));
        }
        if may_write && !edits.is_empty() {
            let storage = block.storage.clone();
            self.add_step(FenceOp::Block { storage, edits });
        }
        Ok(in_force)
    }

    /// Plans the removal of the block's entries, and marks it Lifted once they are gone.
    pub(super) fn lift_blocklist(&mut self, block: &mut Block, fsid: &str) -> Result<(), Wait> {
        let blocklist = self.blocklist(block, fsid)?;
        let entries = block.entries.iter();
        let held: Vec<_> = entries.filter(|e| blocklist.holds(e)).collect();
        if held.is_empty() {
            block.state = BlockState::Lifted;
            self.note_foreign_entries(block, blocklist.ceph);
            return Ok(());
        }
        let message = format!("still blocked in {}", block.storage);
        self.wait(&reasons::AWAITING_BACKEND, message);
        let edits: Vec<_> = held.into_iter().flat_map(|e| blocklist.lift(e)).collect();
        if !edits.is_empty() {
            let storage = block.storage.clone();
            self.add_step(FenceOp::Unblock { storage, edits });
        }
        Ok(())
    }

    /// Lists in the status the entries of others that still cover the block's addresses.
    pub(super) fn note_foreign_entries(&mut self, block: &Block, ceph: &CephState) {
        let kept = block.entries().flat_map(|e| ceph.entries_for(e.address));
        let mut kept: BTreeSet<Text> = kept.map(Text::from).collect();
        kept.extend(self.details.foreign_entries.drain(..));
        self.details.foreign_entries = kept.into_iter().take(MAX_LISTED).collect();
    }
}

#[derive(Clone, Copy)]
struct Blocklist<'a> {
    ceph: &'a CephState,
    now: Timestamp,
}

impl Blocklist<'_> {
    fn expiry(self, entry: Entry) -> Option<Timestamp> {
        self.ceph.blocklist.get(&entry).copied()
    }

    /// Whether `entry` exists and needs no renewal. A single client's entry is never renewed, since
    /// no range can block just that client meanwhile. It is added again once it has expired.
    fn lasts(self, entry: Entry) -> bool {
        let is_long = |expiry| expiry > RENEW_BELOW.after(self.now);
        let expiry = self.expiry(entry);
        expiry.is_some_and(|expiry| is_long(expiry) || entry.nonce.is_some())
    }

    /// When someone else's entry would expire, had we not replaced it.
    fn prior_expiry(self, blocked: &BlockedEntry, state: BlockState) -> Option<Timestamp> {
        match self.expiry(blocked.entry) {
            // Its owner has removed it, so there is nothing to restore.
            None if !self.has_own_range(blocked.entry) => None,
            // Someone added it after the block was recorded.
            Some(expiry) if state == BlockState::Planned && !self.lasts(blocked.entry) => {
                Some(expiry)
            }
            _ => blocked.prior_expiry,
        }
    }

    /// Whether the entry or a temporary range for it is on the blocklist because of us.
    fn holds(self, blocked: &BlockedEntry) -> bool {
        let prior = blocked.prior_expiry;
        let is_own = |expiry| prior.is_none_or(|prior| expiry > CLOCK_SLACK.after(prior));
        self.expiry(blocked.entry).is_some_and(is_own) || self.has_own_range(blocked.entry)
    }

    /// Whether our temporary range exists. Ranges have no owner, so its lifetime identifies it.
    fn has_own_range(self, entry: Entry) -> bool {
        let earliest = TimeSpan(RANGE_LIFETIME.saturating_sub(MAX_RANGE_AGE)).after(self.now);
        let latest = CLOCK_SLACK.after(TimeSpan(RANGE_LIFETIME).after(self.now));
        let expiry = self.ceph.host_range(entry.address);
        entry.nonce.is_none() && expiry.is_some_and(|at| (earliest..latest).contains(&at))
    }

    fn remove_range(self, entry: Entry) -> Option<BlocklistEdit> {
        self.has_own_range(entry)
            .then_some(BlocklistEdit::RemoveRange(entry))
    }

    /// The edits that make `entry` last for `lifetime`. There are none while someone else's range
    /// is about to expire: it cannot be extended, and might end in the middle of the replacement.
    fn set(self, entry: Entry, lifetime: Duration) -> Vec<BlocklistEdit> {
        let remove = BlocklistEdit::Remove(entry);
        let add = BlocklistEdit::Add(entry, lifetime);
        let add_range = BlocklistEdit::AddRange(entry);
        let mut edits = match (self.expiry(entry), self.ceph.host_range(entry.address)) {
            (None, _) => vec![add],
            _ if entry.nonce.is_some() => vec![remove, add],
            (_, None) => vec![add_range, remove, add, BlocklistEdit::RemoveRange(entry)],
            (_, Some(expiry)) if expiry < REPLACEMENT_TIME.after(self.now) => Vec::new(),
            // Another of the node's fences may have removed the range earlier in this reconcile.
            _ if self.has_own_range(entry) => vec![add_range, remove, add],
            _ => vec![remove, add],
        };
        edits.extend(self.remove_range(entry));
        edits
    }

    /// The edits that remove our entry. If it replaced someone else's, that expiry is restored.
    fn lift(self, blocked: &BlockedEntry) -> Vec<BlocklistEdit> {
        let left = |expiry: Timestamp| Duration::try_from(expiry.duration_since(self.now)).ok();
        if let Some(left) = blocked.prior_expiry.and_then(left) {
            return self.set(blocked.entry, left);
        }
        let remove = [BlocklistEdit::Remove(blocked.entry)].into_iter();
        remove.chain(self.remove_range(blocked.entry)).collect()
    }
}
