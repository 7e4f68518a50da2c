//! Plays a group's rollout through without doing anything, for `holdkeeper update plan`.
//!
//! It admits nodes by the planner's own rules, and assumes that every update succeeds, that the nodes
//! of one round end together, and that no pod moves.

use std::sync::Arc;

use holdkeeper_api::updates::{Progress, Protocol, UpdateGroup};
use holdkeeper_api::{Flags, Key, Text, View, Wait};
use holdkeeper_calendar::WindowState;
use jiff::Timestamp;
use serde::Serialize;

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use super::setup::with_planner;
use super::usage::BudgetUsage;
use crate::observed::ClusterState;
use crate::reasons;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// When the next window opens, while all are closed.
    pub window_opens: Option<Timestamp>,
    /// What holds back the whole group.
    pub waits: Vec<Wait>,
    /// The nodes that hold a slot now.
    pub updating: Vec<Text>,
    /// The nodes of each round go together.
    pub rounds: Vec<Vec<NodePreview>>,
    /// The nodes that would not go.
    pub blocked: Vec<NodePreview>,
}

#[derive(Debug, Serialize)]
pub struct NodePreview {
    pub node: Text,
    pub zone: Option<Text>,
    pub canary: bool,
    /// Each pod's namespace and name.
    pub evicts: Vec<String>,
    pub wait: Option<Wait>,
}

/// Previews the group's requests, or with `all` an update of each of its nodes. `cluster` must have
/// every Node, and the workloads of those in the group.
pub fn preview(
    group: &UpdateGroup,
    all: bool,
    groups: &[Arc<UpdateGroup>],
    cluster: &ClusterState,
    flags: &Flags,
    now: Timestamp,
) -> Preview {
    with_planner(groups, cluster, flags, now, |mut planner| {
        planner.advance_rollouts();
        let mut policies = planner.policies.iter();
        let policy = policies.find(|policy| policy.object == group.object_ref());
        policy.map_or_else(Preview::default, |policy| planner.preview(policy, all))
    })
}

impl<'a> Planner<'a> {
    fn preview(mut self, policy: &'a GroupPolicy<'a>, all: bool) -> Preview {
        let mut preview = Preview {
            waits: self.group_waits(policy),
            ..Preview::default()
        };
        if let Ok(WindowState::Closed { opens }) = policy.window {
            preview.window_opens = opens;
        }
        for rollout in &mut self.rollouts {
            rollout.halted_at = None;
        }
        let mut queue = Vec::new();
        for info in self.nodes.iter().filter(|info| info.is_in(policy)) {
            if self.holders.contains_key(info.name()) {
                preview.updating.push(info.name().into());
            } else if all || info.has_open_update() {
                match self.check_alone(info) {
                    Ok(()) => queue.push(info),
                    Err(wait) => preview
                        .blocked
                        .push(self.describe(info, policy, Some(wait))),
                }
            }
        }
        loop {
            self.end_round(&queue);
            let round = self.admit_round(policy, &mut queue);
            if round.is_empty() && !self.pass_canaries() {
                break;
            }
            preview.rounds.extend((!round.is_empty()).then_some(round));
        }
        for info in queue {
            preview
                .blocked
                .push(self.describe(info, policy, self.check_turn(info).err()));
        }
        preview
    }

    fn group_waits(&self, policy: &GroupPolicy<'_>) -> Vec<Wait> {
        let is_suspended = policy.update_group().is_some_and(|it| it.spec.suspend);
        let suspended =
            is_suspended.then(|| reasons::SUSPENDED.wait(policy.object.clone(), "is suspended"));
        let gates = policy.gates.iter().filter(|it| !it.is_pending);
        (policy.errors().cloned())
            .chain(suspended)
            .chain(self.halt(policy))
            .chain(self.soak(policy).filter(|wait| wait.is(&reasons::SOAKING)))
            .chain(gates.filter_map(|verdict| verdict.wait.clone()))
            .collect()
    }

    /// What holds the node back whatever the other nodes do.
    fn check_alone(&mut self, info: &NodeInfo<'a>) -> Result<(), Wait> {
        let token = info.request(self.cluster).map_or("TOKEN", |it| it.token);
        let progress = Progress::new(info.node, Protocol::Holdkeeper, token, self.now);
        // The preview says once what holds back the whole group.
        match self.check_disruption(info, &progress) {
            Err(wait) if wait.is(&reasons::SKIPPED) || wait.is(&reasons::AWAITING_APPROVAL) => {
                return Err(wait);
            }
            _ => {}
        }
        info.check_not_being_removed()?;
        let rules = self.drain_rules(info, Protocol::Holdkeeper);
        if rules.enabled {
            self.check_attachments(info, rules)?;
            self.check_pods(info, &self.classify_node_pods(info, rules)?, rules)?;
        }
        self.check_pod_gates(info, &progress)?;
        // Replicas that an update under way has taken down will be back.
        if self.holders.is_empty() {
            self.check_replicas_elsewhere(info)?;
        }
        Ok(())
    }

    fn check_turn(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        (self.check_canary(info))
            .and_then(|()| self.check_zone(info))
            .and_then(|()| self.check_budget(info))
            .and_then(|()| self.check_no_holder_shares_a_set(info))
    }

    fn admit_round(
        &mut self,
        policy: &GroupPolicy<'_>,
        queue: &mut Vec<&'a NodeInfo<'a>>,
    ) -> Vec<NodePreview> {
        let since = |info: &NodeInfo<'_>| info.progress().map_or(self.now, |it| it.since);
        queue.sort_by_cached_key(|info| self.rank(info, since(info)));
        let mut round = Vec::new();
        queue.retain(|info| {
            let goes = round.len() < policy.limit.of(policy.size) && self.check_turn(info).is_ok();
            if goes {
                round.push(self.describe(info, policy, None));
                self.count_as_holder(info);
                for policy in &info.policies {
                    self.rollouts[policy.index].zone = info.zone(policy).map(Text::from);
                }
            }
            !goes
        });
        round
    }

    /// Frees every slot, and takes the nodes that held one for healthy.
    fn end_round(&mut self, queue: &[&NodeInfo<'_>]) {
        for policy in self.policies {
            let old = std::mem::take(&mut self.usage[policy.index]);
            let mut usage = BudgetUsage {
                down: &old.down - &old.holders,
                new_canaries: old.new_canaries,
                ..BudgetUsage::default()
            };
            for name in usage
                .down
                .iter()
                .filter(|_| policy.topology_key().is_some())
            {
                let position = self.nodes.binary_search_by(|info| info.name().cmp(name));
                let zone = position.ok().and_then(|at| self.nodes[at].zone(policy));
                usage.broken_zones.insert(zone, name);
            }
            self.usage[policy.index] = usage;
            let zone = &mut self.rollouts[policy.index].zone;
            zone.take_if(|zone| {
                queue
                    .iter()
                    .all(|info| info.zone(policy) != Some(zone.as_str()))
            });
        }
        self.holders.clear();
    }

    /// Lets the canaries vouch for every request. Returns whether there were any.
    fn pass_canaries(&mut self) -> bool {
        let mut any = false;
        for (usage, rollout) in self.usage.iter_mut().zip(&mut self.rollouts) {
            if rollout.canary.take().is_some() || !usage.new_canaries.is_empty() {
                usage.new_canaries.clear();
                rollout.vouched_at = Some(self.now);
                any = true;
            }
        }
        any
    }

    fn describe(
        &self,
        info: &NodeInfo<'_>,
        policy: &GroupPolicy<'_>,
        wait: Option<Wait>,
    ) -> NodePreview {
        let rules = self.drain_rules(info, Protocol::Holdkeeper);
        let pods = self.classify_node_pods(info, rules).unwrap_or_default();
        NodePreview {
            node: info.name().into(),
            zone: info.zone(policy).map(Text::from),
            canary: wait.is_none() && self.needs_canary(info, policy),
            evicts: pods
                .to_evict()
                .map(|pod| pod.key())
                .map(Key::to_string)
                .collect(),
            wait,
        }
    }
}
