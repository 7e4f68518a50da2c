//! Checks a node against its groups' `maxUnavailable`, and against the ledger's capacity.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{self, Protocol};
use holdkeeper_api::{Key, View, Wait};

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::ledger::Slot;
use crate::reasons;

impl<'a> Planner<'a> {
    /// Counts the node against its groups' rules and the ledger's capacity, for the rest of this plan.
    pub(super) fn count_as_holder(&mut self, info: &NodeInfo<'a>) {
        let slot = self.new_slot(info);
        for policy in &info.policies {
            let usage = &mut self.usage[policy.index];
            usage.hold(info.name());
            if let Some(zone) = info.zone(policy) {
                usage.held_zones.entry(Some(zone)).or_insert(info.name());
            }
            if policy.update_group().is_some() && slot.canary_of.contains(&policy.object.name) {
                usage.new_canaries.push(info.name());
            }
        }
        if info.entry.is_none() {
            self.room = self.room.saturating_sub(slot.weight(info.name()));
        }
        let sets = self.holders.entry(info.name()).or_default();
        sets.extend(slot.stateful_sets.into_iter().flatten());
    }

    /// The slot for the node's present attempt.
    pub(super) fn new_slot(&self, info: &NodeInfo<'_>) -> Slot {
        let name = |policy: &GroupPolicy<'_>| policy.object.name.clone();
        let policies = || info.policies.iter().copied();
        Slot {
            base: updates::Slot {
                uid: info.node.meta.uid.clone(),
                ticket: info.progress().map(|it| it.ticket).unwrap_or_default(),
                groups: policies().map(|policy| policy.object.clone()).collect(),
                since: self.now,
            },
            zones: (policies().filter_map(|it| Some((name(it), info.zone(it)?.into())))).collect(),
            stateful_sets: self.stateful_set_digests(info),
            canary_of: (policies()
                .filter(|it| self.needs_canary(info, it))
                .map(name))
            .collect(),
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
            // The holders are among the counted. Searching them for every waiting node would be slow.
            let broken_count = counted.len() - usage.holders.len();
            let is_broken = |it: &&&str| !usage.holders.contains(**it);
            let broken = (broken_count > 0)
                .then(|| others.clone().find(is_broken))
                .flatten();
            let state = if broken.is_some() {
                "unavailable"
            } else {
                "being updated"
            };
            let reason = if broken_count >= limit {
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
