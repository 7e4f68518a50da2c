//! Reads and writes the annotations of each protocol: Holdkeeper's and Deckhouse's.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::deckhouse::{self as d8, Checksums};
use holdkeeper_api::updates::handshake::{self as own, Handshake};
use holdkeeper_api::updates::{Phase, Progress, Protocol};
use holdkeeper_api::{Wait, truncate};

use crate::marks;
use crate::step::NodePatch;

/// Changed on a node in the queue or in its drain, so that the watch shows when the cache is current.
pub const WATCH_PROBE: &str = "update.holdkeeper.dev/watch-probe";

const MAX_DRAIN_FAILED_BYTES: usize = 1024;

/// What a node's annotations ask for, whatever Holdkeeper has recorded.
#[derive(Clone, Copy, Debug)]
pub struct UpdateRequest<'a> {
    pub protocol: Protocol,
    pub token: &'a str,
    /// The phase that the requester believes it is in: Waiting, Approved or Granted.
    pub phase: Phase,
    /// Whether the requester has said that it is finished.
    pub done: bool,
}

impl<'a> UpdateRequest<'a> {
    pub fn of(node: &'a Node, protocol: Protocol) -> Option<Self> {
        let (token, phase, done) = match protocol {
            Protocol::Holdkeeper => {
                let handshake = Handshake::of(node);
                let token = handshake.requested?;
                let granted = handshake.granted == Some(token);
                let phase = if granted {
                    Phase::Granted
                } else {
                    Phase::Waiting
                };
                (token, phase, handshake.done == Some(token))
            }
            Protocol::Deckhouse => {
                let phase = match (has(node, d8::APPROVED), has(node, d8::DISRUPTION_APPROVED)) {
                    (true, true) => Phase::Granted,
                    (true, false) => Phase::Approved,
                    (false, _) => has(node, d8::WAITING).then_some(Phase::Waiting)?,
                };
                ("", phase, false)
            }
        };
        Some(Self {
            protocol,
            token,
            phase,
            done,
        })
    }

    pub fn is_recorded_in(&self, progress: &Progress) -> bool {
        (self.protocol, self.token) == (progress.protocol, &progress.token)
    }
}

pub fn has(node: &Node, annotation: &str) -> bool {
    node.meta.annotations.contains(annotation)
}

/// Whether the node reports the checksum that its NodeGroup should have.
pub fn is_up_to_date(node: &Node, checksums: &Checksums) -> bool {
    let wanted = d8::group_of(node).and_then(|group| checksums.data.get(group));
    let reported = node.meta.annotations.get(d8::CHECKSUM).unwrap_or_default();
    !reported.is_empty() && wanted == Some(&STANDARD.encode(reported))
}

/// Whether one of Deckhouse's drain annotations stands for an update, and not for a person's drain.
fn is_for_update(node: &Node, key: &str) -> bool {
    matches!(node.meta.annotations.get(key), Some("" | d8::BASHIBLE))
}

/// Whether Deckhouse's own controller cordoned the node, for an update that we take over.
pub fn inherits_cordon(node: &Node, protocol: Protocol) -> bool {
    protocol == Protocol::Deckhouse
        && node.unschedulable
        && (is_for_update(node, d8::DRAINING) || is_for_update(node, d8::DRAINED))
}

/// Removes the annotations of an update's drain, and keeps those of a person's.
fn clear_drain(node: &Node) -> NodePatch {
    let keys = [d8::DRAINING, d8::DRAINED].into_iter();
    let ours = keys.filter(|key| is_for_update(node, key));
    NodePatch::default().remove(ours.chain([d8::DRAIN_FAILED]))
}

pub fn approve() -> NodePatch {
    NodePatch::default()
        .set(d8::APPROVED, "")
        .remove([d8::WAITING])
}

pub fn start_drain(node: &Node, protocol: Protocol) -> NodePatch {
    match protocol {
        Protocol::Deckhouse if !has(node, d8::DRAINING) => NodePatch::default()
            .set(d8::DRAINING, d8::BASHIBLE)
            .remove([d8::DRAINED]),
        Protocol::Deckhouse | Protocol::Holdkeeper => NodePatch::default(),
    }
}

pub fn call_off(node: &Node, protocol: Protocol, failure: Option<&Wait>) -> NodePatch {
    match (protocol, failure) {
        (Protocol::Holdkeeper, _) => NodePatch::default(),
        (Protocol::Deckhouse, None) => clear_drain(node),
        (Protocol::Deckhouse, Some(failure)) => clear_drain(node).set(
            d8::DRAIN_FAILED,
            truncate(failure.message.clone(), MAX_DRAIN_FAILED_BYTES),
        ),
    }
}

pub fn grant(node: &Node, progress: &Progress) -> NodePatch {
    if progress.protocol == Protocol::Holdkeeper {
        return NodePatch::default().set(own::GRANTED, progress.token.clone());
    }
    let edit = match progress.phase {
        Phase::Draining => clear_drain(node).set(d8::DRAINED, d8::BASHIBLE),
        _ => NodePatch::default(),
    };
    edit.set(d8::DISRUPTION_APPROVED, "")
        .remove([d8::DISRUPTION_REQUIRED])
}

/// Ends the grant, as the node returns to service.
pub fn finish(node: &Node, progress: &Progress) -> NodePatch {
    match progress.protocol {
        Protocol::Holdkeeper if Handshake::of(node).done == Some(&progress.token) => {
            NodePatch::default()
        }
        // The request was withdrawn. Remove the grant, or the same token would find it again on an
        // uncordoned node.
        Protocol::Holdkeeper => NodePatch::default().remove([own::GRANTED]),
        Protocol::Deckhouse => clear_drain(node).remove([
            d8::APPROVED,
            d8::WAITING,
            d8::DISRUPTION_REQUIRED,
            d8::DISRUPTION_APPROVED,
        ]),
    }
}

/// Removes `progress`, and the marks that it lists.
fn forget(node: &Node) -> NodePatch {
    let probe = has(node, WATCH_PROBE).then_some(WATCH_PROBE);
    let edit = NodePatch::default().remove(probe.into_iter().chain([Progress::ANNOTATION]));
    marks::remove(node, marks::in_progress(node), edit)
}

/// Removes a request's annotations and marks, and keeps those that belong to the next request.
pub fn close(node: &Node, protocol: Protocol, token: &str) -> NodePatch {
    let edit = forget(node);
    if protocol == Protocol::Deckhouse {
        // Its requests have no token, so these would count for the next.
        let keys = [own::FAILED, own::SKIP_GATES].into_iter();
        return edit.remove(keys.filter(|key| own::has_token(node, key, token)));
    }
    let Handshake {
        requested,
        approved,
        done,
        ..
    } = Handshake::of(node);
    let next = requested.filter(|&requested| requested != token || done != Some(token));
    let others = [
        (own::REQUESTED, requested),
        (own::APPROVED, approved),
        (own::DONE, done),
    ];
    let spent = others.into_iter().filter(|(_, value)| *value != next);
    let is_for_next = |key: &&str| next.is_some_and(|next| own::has_token(node, key, next));
    let optional = [own::FAILED, own::SKIP_GATES].into_iter();
    edit.remove([own::GRANTED])
        .remove(optional.filter(|key| has(node, key) && !is_for_next(key)))
        .remove(spent.map(|(key, _)| key))
}

/// Removes the approvals, grants and marks that a new Node has copied from another.
pub fn remove_inherited(node: &Node) -> NodePatch {
    forget(node).remove([
        own::SKIP_GATES,
        own::APPROVED,
        own::GRANTED,
        d8::APPROVED,
        d8::DISRUPTION_APPROVED,
    ])
}
