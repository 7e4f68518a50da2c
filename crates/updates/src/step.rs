//! The steps that the planner returns and `apply` carries out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::{Progress, Slot};
use holdkeeper_api::{Effect, Key, Target, Text, View};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The node as it was seen. For a slot whose node is gone, only its name is set.
    pub node: Arc<Node>,
    /// The NodeUpdateGroup that reports a refusal; empty if the node is in none.
    pub group: Key,
    pub action: Action,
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
    Evict(Arc<Pod>),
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

    pub fn record(self, progress: &Progress) -> Self {
        self.set(Progress::ANNOTATION, progress.encode())
    }

    /// The changes as a JSON merge patch.
    pub fn patch(&self) -> Value {
        let mut patch = json!({"metadata": {"annotations": self.annotations}});
        if let Some(unschedulable) = self.unschedulable {
            patch["spec"] = json!({"unschedulable": unschedulable});
        }
        patch
    }
}

impl holdkeeper_api::Step for Step {
    fn subject(&self) -> Target {
        match &self.action {
            // The pod is the subject, so that one refused eviction holds up no other.
            Action::Evict(pod) | Action::Spread(pod) => pod.target(),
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
            | Action::CheckHeartbeats
            | Action::EndSettling(..)
            | Action::Write(
                Purpose::CallOff | Purpose::Return | Purpose::Track | Purpose::Close,
                _,
            ) => Effect::Finish,
            Action::Reserve(_) | Action::Evict(_) | Action::Spread(_) | Action::Write(..) => {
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
            Action::Evict(_) => return write!(f, "evict the pod from {}", self.node.name()),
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
            Action::Write(Purpose::Close, _) | Action::EndSettling(..) => "close the request",
        })
    }
}
