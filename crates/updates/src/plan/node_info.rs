//! A Node together with its `progress` annotation, its slot and its groups.

use std::sync::Arc;

use holdkeeper_api::k8s::{Node, OUT_OF_SERVICE};
use holdkeeper_api::updates::handshake::KEEP_CORDONED;
use holdkeeper_api::updates::{
    BadProgress, Ledger, Phase, Progress, Protocol, UpdateGroup, removal_taint,
};
use holdkeeper_api::{Reason, Text, View, Wait};
use jiff::Timestamp;

use super::policy::GroupPolicy;
use crate::ledger::Slot;
use crate::observed::ClusterState;
use crate::protocol::{self, UpdateRequest};
use crate::reasons;
use crate::step::NodePatch;

pub struct NodeInfo<'a> {
    pub node: &'a Arc<Node>,
    pub progress: Result<Option<Progress>, BadProgress>,
    /// The ledger's slot under the node's name. It may belong to an earlier attempt.
    pub entry: Option<&'a Slot>,
    pub policies: Vec<&'a GroupPolicy<'a>>,
    pub fenced: bool,
}

impl<'a> NodeInfo<'a> {
    pub fn new(
        node: &'a Arc<Node>,
        cluster: &'a ClusterState,
        policies: &'a [GroupPolicy<'a>],
    ) -> Self {
        Self {
            node,
            progress: Progress::of(node),
            entry: cluster.slots().get(node.name()),
            policies: policies
                .iter()
                .filter(|policy| policy.contains(node))
                .collect(),
            fenced: cluster.fenced.contains(node.name()) || node.taint(OUT_OF_SERVICE).is_some(),
        }
    }

    pub fn name(&self) -> &'a str {
        self.node.name()
    }

    /// The `progress` annotation, if it is present and usable.
    pub fn progress(&self) -> Option<&Progress> {
        self.progress.as_ref().ok()?.as_ref()
    }

    /// The groups that set the rules for a protocol's requests. The budgets of all groups apply.
    pub fn policies_for(&self, protocol: Protocol) -> impl Iterator<Item = &'a GroupPolicy<'a>> {
        self.policies
            .iter()
            .copied()
            .filter(move |policy| policy.protocol() == protocol)
    }

    pub fn update_groups(&self) -> impl Iterator<Item = &'a UpdateGroup> {
        (self.policies.iter()).filter_map(|policy| policy.update_group())
    }

    /// Whether a group serves the node's requests in this protocol.
    pub fn is_served(&self, protocol: Protocol) -> bool {
        self.policies_for(protocol).next().is_some()
    }

    /// Whether `entry` was reserved for the node's present ticket.
    pub fn has_slot(&self) -> bool {
        let attempt = self
            .progress()
            .map(|progress| (&self.node.meta.uid, progress.ticket));
        self.entry
            .is_some_and(|slot| Some((&slot.uid, slot.ticket)) == attempt)
    }

    pub fn is_ready_and_unfenced(&self) -> bool {
        self.node.is_ready() && !self.fenced
    }

    /// Whether the node is out of service for another cause than our cordon.
    pub fn is_unavailable(&self) -> bool {
        let ours = self.progress().is_some_and(|progress| progress.cordoned);
        !self.is_ready_and_unfenced()
            || self.node.meta.is_terminating()
            || (self.node.unschedulable && !ours)
    }

    /// The one request to serve: a node is updated for one requester at a time.
    pub fn request(&self, cluster: &ClusterState) -> Option<UpdateRequest<'a>> {
        cluster
            .protocols()
            .filter_map(|protocol| UpdateRequest::of(self.node, protocol))
            .min_by_key(|request| {
                (
                    !self.is_served(request.protocol),
                    request.phase == Phase::Waiting,
                )
            })
    }

    pub fn wait(&self, reason: &Reason, message: impl Into<String>) -> Wait {
        reason.wait(self.node.object_ref(), message)
    }

    /// A wait whose message is `summary` and then that of `cause`, and which has the same blocker.
    pub fn wait_because(&self, reason: &Reason, summary: &str, cause: &Wait) -> Wait {
        let wait = self.wait(reason, format!("{summary}: {}", cause.message));
        cause.blocker.iter().cloned().fold(wait, Wait::behind)
    }

    /// The node's zone in a group that has a `topologyKey`. A slot keeps the zone that it was reserved in.
    pub fn zone(&self, policy: &GroupPolicy<'_>) -> Option<&'a str> {
        let key = policy.topology_key()?;
        let slot = self.entry.filter(|_| self.has_slot());
        let recorded = slot.and_then(|slot| slot.zones.get(&policy.object.name));
        let label = || self.node.meta.labels.get(key).filter(|it| !it.is_empty());
        recorded.map(Text::as_str).or_else(label)
    }

    pub fn is_in(&self, policy: &GroupPolicy<'_>) -> bool {
        self.policies.iter().any(|own| own.index == policy.index)
    }

    /// When its request was made, if that is recorded.
    pub fn requested_at(&self) -> Option<Timestamp> {
        self.progress()
            .map(|it| it.requested_at.unwrap_or(it.since))
    }

    /// The taint of an autoscaler that is removing the node, if the group minds that.
    pub fn removal_taint(&self, policy: &GroupPolicy<'_>) -> Option<&'static str> {
        let marks = policy.update_group()?.spec.marks?;
        removal_taint(self.node).filter(|_| marks.autoscalers)
    }

    /// The least that a slot for the node takes of the ledger's capacity.
    pub fn weight(&self) -> usize {
        Ledger::weight(
            self.name(),
            self.policies.iter().map(|policy| &policy.object),
        )
    }

    /// Adds an uncordon to `edit` if the cordon is ours, and clears `progress.cordoned`.
    pub fn uncordon(
        &self,
        progress: &mut Progress,
        mut edit: NodePatch,
    ) -> Result<NodePatch, Wait> {
        if progress.cordoned && self.node.unschedulable && !protocol::has(self.node, KEEP_CORDONED)
        {
            if self.fenced {
                return Err(self.wait(&reasons::FENCED, "stays cordoned while it is fenced"));
            }
            edit.unschedulable = Some(false);
        }
        progress.cordoned = false;
        Ok(edit)
    }
}
