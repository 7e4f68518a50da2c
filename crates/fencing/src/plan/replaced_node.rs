//! Handles a new Node that registers under a fenced Node's name. It has none of the old taints, but
//! is usually the same machine, and still blocked.

use holdkeeper_api::fencing::{Entry, FENCED_TAINT, Fence};

use super::new_blocks::is_lifted;
use super::planner::FencePlanner;
use crate::observe::NodeState;
use crate::reasons;
use crate::step::TaintChange;

impl FencePlanner<'_> {
    /// Taints the new Node while a fence may block it, and removes the taint afterwards.
    pub(super) fn taint_replacement(&mut self) {
        let Some(node) = &self.state.objects.node else {
            return;
        };
        let is_tainted = node.taint(FENCED_TAINT).is_some();
        if may_block_node(self.state, self.stored) {
            let message = "a new Node has the fenced one's name and may still be blocked, so pods are kept off it";
            self.wait(&reasons::REGISTERED_AGAIN, message);
            if !is_tainted {
                self.change_taints(TaintChange::KeepPodsOff);
            }
            return;
        }
        let needs_taint = |other: &Fence| {
            other.fences_node() && other.is_about(&node.meta.uid)
                || may_block_node(self.state, other)
        };
        if is_tainted && !self.state.unreleased().any(needs_taint) {
            self.change_taints(TaintChange::Clear);
        }
    }
}

/// Whether `fence` blocks an address of the present Node, or that Node's addresses are unknown.
fn may_block_node(state: &NodeState, fence: &Fence) -> bool {
    let known = state.knowledge.hosts();
    let reported = state.objects.node.iter().flat_map(|node| node.hosts());
    let hosts: Vec<_> = reported.chain(known.clone()).map(Entry::whole).collect();
    let is_hit = |entry: Entry| entry.nonce.is_none() && known.is_empty() || hosts.contains(&entry);
    !is_lifted(fence) && fence.entries().any(is_hit)
}
