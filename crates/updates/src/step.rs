//! The steps that the planner returns and `apply` carries out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::{Mark, Progress};
use holdkeeper_api::{Effect, Key, Target, Text, View};
use serde_json::{Value, json};

use crate::ledger::{Ledger, Rollouts, Slot};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The node as it was seen. For a slot whose node is gone, only its name is set, and for
    /// [`Action::Record`] nothing.
    pub node: Arc<Node>,
    /// The NodeUpdateGroup that reports a refusal; empty if the node is in none.
    pub group: Key,
    pub action: Action,
    /// For a grant, the nodes of this plan's grants from this one on. One live read serves them all.
    pub batch: Vec<Arc<Node>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Reserves a slot within the budget. `None` until the node has a `progress` annotation with a
    /// ticket.
    Reserve(Option<Slot>),
    /// Adds to the ledger a slot that a node already holds, as after the ledger was deleted.
    Restore(Slot),
    /// Removes a slot whose attempt is over.
    Free,
    /// Replaces the groups' records in the ledger.
    Record(Rollouts),
    /// Evicts a pod, provided that the other replicas which count on it are still as they were seen.
    Evict(Arc<Pod>, Vec<SeenPod>),
    /// Evicts one of Holdkeeper's own pods from another node, so that it moves to this one.
    Spread(Arc<Pod>),
    /// Reads the Leases, and records on the Node that only later renewals count.
    CheckHeartbeats,
    /// One conditional write to the Node.
    Write(Purpose, NodePatch),
    /// The write that ends the settling, provided that the awaited pods are still as they were seen.
    EndSettling(Vec<SeenPod>, NodePatch),
}

/// A pod's key, and the pod if it existed.
pub type SeenPod = (Key, Option<Arc<Pod>>);

/// What a write to a Node is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Queue,
    NoteObstacle,
    Adopt,
    Approve,
    Cordon,
    ListPods,
    Grant,
    CallOff,
    Return,
    Track,
    Close,
    Unmark,
}

impl Purpose {
    /// Whether it lets the requester go ahead, which cannot be taken back.
    pub fn is_irrevocable(self) -> bool {
        matches!(self, Self::Approve | Self::Grant)
    }
}

/// Changes to a Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    /// `None` removes an annotation.
    pub annotations: BTreeMap<&'static str, Option<Text>>,
    /// `None` removes a label.
    pub labels: BTreeMap<&'static str, Option<Text>>,
    pub unschedulable: Option<bool>,
}

impl NodePatch {
    pub fn set(mut self, key: &'static str, value: impl Into<Text>) -> Self {
        self.annotations.insert(key, Some(value.into()));
        self
    }

    pub fn remove(mut self, keys: impl IntoIterator<Item = &'static str>) -> Self {
        self.annotations
            .extend(keys.into_iter().map(|key| (key, None)));
        self
    }

    /// The labels or the annotations, whichever `mark` is among.
    pub fn entries_for(&mut self, mark: Mark) -> &mut BTreeMap<&'static str, Option<Text>> {
        if mark.is_label() {
            &mut self.labels
        } else {
            &mut self.annotations
        }
    }

    pub fn record(self, progress: &Progress) -> Self {
        self.set(Progress::ANNOTATION, progress.encode())
    }

    /// The changes as a JSON merge patch.
    pub fn patch(&self) -> Value {
        let mut patch = json!({"metadata": {"annotations": self.annotations}});
        if !self.labels.is_empty() {
            patch["metadata"]["labels"] = json!(self.labels);
        }
        if let Some(unschedulable) = self.unschedulable {
            patch["spec"] = json!({"unschedulable": unschedulable});
        }
        patch
    }
}

impl Step {
    pub fn new(node: Arc<Node>, group: Key, action: Action) -> Self {
        Self {
            node,
            group,
            action,
            batch: Vec::new(),
        }
    }
}

impl holdkeeper_api::Step for Step {
    fn subject(&self) -> Target {
        match &self.action {
            // The pod is the subject, so that one refused eviction holds up no other.
            Action::Evict(pod, _) | Action::Spread(pod) => pod.target(),
            Action::Record(_) => Target {
                kind: Ledger::KIND,
                key: Key::cluster(Ledger::NAME),
                ..self.node.target()
            },
            _ => self.node.target(),
        }
    }

    fn reported_on(&self) -> Option<&Key> {
        Some(&self.group)
    }

    fn effect(&self) -> Effect {
        match self.action {
            Action::Restore(_)
            | Action::Free
            | Action::Record(_)
            | Action::CheckHeartbeats
            | Action::EndSettling(..)
            | Action::Write(
                Purpose::CallOff
                | Purpose::Return
                | Purpose::Track
                | Purpose::Close
                | Purpose::Unmark,
                _,
            ) => Effect::Finish,
            Action::Reserve(_) | Action::Evict(..) | Action::Spread(_) | Action::Write(..) => {
                Effect::Start
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &self.action {
            Action::Reserve(_) => "reserve a slot and start the update",
            Action::Restore(_) => "enter the node's slot in the ledger",
            Action::Free => "free the slot",
            Action::Record(_) => "record the zones, canaries and failures",
            Action::Evict(..) => return write!(f, "evict the pod from {}", self.node.name()),
            Action::Spread(_) => return write!(f, "move the replica to {}", self.node.name()),
            Action::CheckHeartbeats => "begin to wait for heartbeats",
            Action::Write(Purpose::Queue, _) => "queue the request",
            Action::Write(Purpose::NoteObstacle, _) => "note the pod that cannot be evicted",
            Action::Write(Purpose::Adopt, _) => "take over an update that is under way",
            Action::Write(Purpose::Approve, _) => "approve the update",
            Action::Write(Purpose::Cordon, _) => "cordon the node",
            Action::Write(Purpose::ListPods, _) => "list the pods to evict",
            Action::Write(Purpose::Grant, _) => "grant the disruption",
            Action::Write(Purpose::CallOff, _) => "call the attempt off",
            Action::Write(Purpose::Return, _) => "return the node to service",
            Action::Write(Purpose::Track, _) => "record the update's progress",
            Action::Write(Purpose::Unmark, _) => "remove the marks of the soak",
            Action::Write(Purpose::Close, _) | Action::EndSettling(..) => "close the request",
        })
    }
}
