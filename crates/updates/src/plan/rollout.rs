//! Brings each group's record up to date, and has it written to the ledger.
//!
//! The rest of a plan goes by the new record, so a failure halts its group before it is written.

use std::sync::Arc;

use holdkeeper_api::updates::Rollout;
use holdkeeper_api::{Key, Wait};

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::ledger::Rollouts;
use crate::reasons;
use crate::step::{Action, Step};

impl Planner<'_> {
    pub(super) fn advance_rollouts(&mut self) {
        for policy in self.policies {
            self.advance_resume(policy);
        }
        self.note_reported_failures();
        for policy in self.policies {
            self.advance_zone(policy);
            self.advance_canaries(policy);
        }
    }

    /// Adds a step that writes the records if they have changed. It comes first, so that the live
    /// check before a grant sees a new halt.
    pub(super) fn record_rollouts(&mut self) {
        if self.cluster.undecodable.is_some() {
            // The record of a group that cannot be decoded must not be dropped.
            return;
        }
        let none = Rollouts::new();
        let stored = self
            .cluster
            .ledger
            .as_ref()
            .map_or(&none, |it| &it.rollouts);
        let mut wanted = Rollouts::new();
        for (policy, rollout) in self.policies.iter().zip(&self.rollouts) {
            let name = &policy.object.name;
            // A dry run starts no record, unless an update is under way.
            let is_due =
                self.active || stored.contains_key(name) || !self.cluster.slots().is_empty();
            if is_due
                && policy
                    .update_group()
                    .is_some_and(|it| it.spec.has_rollout())
            {
                wanted.insert(name.clone(), rollout.clone());
            }
        }
        if wanted != *stored {
            let changed = wanted
                .iter()
                .find(|(name, new)| stored.get(*name) != Some(new));
            let group = changed.map(|(name, _)| Key::cluster(name.clone()));
            let step = Step::new(
                Arc::default(),
                group.unwrap_or_default(),
                Action::Record(wanted),
            );
            self.plan.steps.insert(0, step);
        }
    }

    /// Keeps a node from moving on until the ledger has its failure, or its progress as a canary. Once
    /// its annotations are gone, neither could be told.
    pub(super) fn check_recorded(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        let about_node = |rollout: &Rollout| {
            let failures = rollout.failures.iter().filter(|it| it.node == info.name());
            let mut canaries = rollout.canary.iter().flat_map(|it| &it.updates);
            let canary = canaries.find(|it| it.node == info.name());
            (failures.count(), canary.map(|it| it.granted_at.is_some()))
        };
        let mut policies = info.policies.iter();
        if policies.all(|it| about_node(&it.rollout) == about_node(&self.rollouts[it.index])) {
            return Ok(());
        }
        Err(info.wait(
            &reasons::RESERVING,
            "waits until the ledger has the outcome of its update",
        ))
    }
}
