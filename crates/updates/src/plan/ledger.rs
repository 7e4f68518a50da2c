//! Repairs the ledger: frees the slots of ended attempts and deleted Nodes, and restores lost ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::Phase;
use holdkeeper_api::{Key, View};

use super::planner::Planner;
use crate::step::{Action, Step};

impl Planner<'_> {
    pub(super) fn correct_ledger(&mut self) {
        let mut orphans: BTreeMap<_, _> = self.cluster.slots().iter().collect();
        for info in self.nodes {
            orphans.remove(&info.node.key().name);
            match (info.entry, info.progress()) {
                (Some(slot), _) if slot.is_spent(Some(info.node)) => {
                    self.step(info, Action::Free);
                }
                // If the ledger is full, the node's `progress` still counts against the budget.
                (None, Some(progress))
                    if progress.phase != Phase::Waiting && info.weight() <= self.room =>
                {
                    let slot = self.new_slot(info);
                    self.room = self.room.saturating_sub(slot.weight(info.name()));
                    self.step(info, Action::Restore(slot));
                }
                _ => {}
            }
        }
        if self.cluster.undecodable.is_some() {
            // A slot's Node may be the one that cannot be decoded.
            return;
        }
        for (name, slot) in orphans {
            let mut node = Node::default();
            (node.meta.key, node.meta.uid) = (Key::cluster(name.clone()), slot.uid.clone());
            let step = Step::new(Arc::new(node), Key::default(), Action::Free);
            self.plan.steps.push(step);
        }
    }
}
