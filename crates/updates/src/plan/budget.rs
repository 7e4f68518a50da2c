//! Checks a node against its groups' `maxUnavailable`, and against the ledger's capacity.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::Protocol;
use holdkeeper_api::{Key, View, Wait};

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::reasons;

impl<'a> Planner<'a> {
    /// Counts the node against its groups' budgets and the ledger's capacity, for the rest of this plan.
    pub(super) fn count_as_holder(&mut self, info: &NodeInfo<'a>) {
        for policy in &info.policies {
            self.usage[policy.index].hold(info.name());
        }
        if info.entry.is_none() {
            self.room -= info.weight();
        }
    }

    /// Whether the ledger can take the node's slot.
    pub(super) fn check_room(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        if info.has_slot() || info.weight() <= self.room {
            return Ok(());
        }
        Err(info.wait(
            &reasons::LEDGER_FULL,
            "the ledger holds as many slots as it can",
        ))
    }

    /// Whether every group of the node has room for it. Its own slot is not held against it.
    pub(super) fn check_budget(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        let name = info.name();
        for policy in &info.policies {
            let usage = &self.usage[policy.index];
            let limit = policy.limit.of(policy.size);
            // Deckhouse counts only approved nodes, and a node that is down already adds nothing.
            let counted = if policy.protocol() == Protocol::Deckhouse || info.is_unavailable() {
                &usage.holders
            } else {
                &usage.down
            };
            if counted.len() - usize::from(counted.contains(name)) < limit {
                continue;
            }
            // Prefer to name a node without a slot, since it may need repair. A slot holder finishes by
            // itself.
            let mut others = counted.iter().filter(|other| **other != name);
            let mut broken_nodes = others.clone().filter(|it| !usage.holders.contains(*it));
            let broken = broken_nodes.clone().next();
            let state = if broken.is_some() {
                "unavailable"
            } else {
                "being updated"
            };
            let reason = if broken_nodes.nth(limit.saturating_sub(1)).is_some() {
                reasons::BUDGET_USED_UP
            } else {
                reasons::BUDGET_FULL
            };
            let other = broken
                .or_else(|| others.next())
                .copied()
                .unwrap_or_default();
            let message = format!(
                "{} allows {limit} at a time, and {other} is {state}",
                policy.object
            );
            let wait = info.wait(&reason, message);
            return Err(wait.behind(Node::KIND.object(&Key::cluster(other))));
        }
        Ok(())
    }
}
