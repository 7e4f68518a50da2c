//! How far a node's update has come, as recorded on the Node.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mark;
use crate::k8s::Node;
use crate::{Index, Key, Text, TimeSpan, Uid, Version, Wait};

const FORMAT: u32 = 1;

/// The record of one request, from its acceptance until its slot is freed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    format: u32,
    /// The Node's UID, which shows whether the annotation was copied from another Node.
    node: Uid,
    /// Identifies one attempt: the Node's `resourceVersion` just before it began. A slot is
    /// reserved for one ticket, and a Node never has the same ticket twice.
    pub ticket: Version,
    /// Who asked.
    pub protocol: Protocol,
    /// The requester's token; empty for Deckhouse.
    pub token: Text,
    /// How far it has come.
    pub phase: Phase,
    /// When that phase began.
    pub since: Timestamp,
    /// Whether the node's cordon is Holdkeeper's.
    #[serde(default)]
    pub cordoned: bool,
    /// How long to settle if the node's groups have been deleted by then.
    #[serde(default)]
    pub settle: TimeSpan,
    /// Namespace and name of the pod that last kept the node from its slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<(Text, Text)>,
    /// The pods that the drain may evict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evictions: Option<Evictions>,
    /// Namespace and name of each StatefulSet pod that was Ready before its eviction.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<(Text, Text)>,
    /// Set while the node and the awaited pods are all Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steady: Option<Steady>,
    /// Since when another controller's work has kept the drain from starting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Timestamp>,
    /// Why the last drain was called off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// Set while the next step waits for kubelets to renew their Leases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat_check: Option<HeartbeatCheck>,
    /// The marks that Holdkeeper has set, and that were absent before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// When the load balancers have had their delay, and evictions may begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evict_after: Option<Timestamp>,
    /// When the request was made, once `since` no longer tells. Kept only for canaries' sake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<Timestamp>,
}

/// The annotations through which a node asks. FleetLock uses Holdkeeper's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// Those under `update.holdkeeper.dev/`.
    Holdkeeper,
    /// Those under `update.node.deckhouse.io/`.
    Deckhouse,
}

/// How far an update has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// In the queue. Nothing has been done to the node.
    Waiting,
    /// Deckhouse's agent may update the node, but not disrupt it.
    Approved,
    /// Cordoned, and being emptied.
    Draining,
    /// The requester may disrupt the node.
    Granted,
    /// Back in service, and on probation.
    Settling,
}

impl Phase {
    /// The name in status and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "Waiting",
            Self::Approved => "Approved",
            Self::Draining => "Draining",
            Self::Granted => "Granted",
            Self::Settling => "Settling",
        }
    }
}

/// The pods that a drain may evict. A pod that arrives later is recorded in the next round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evictions {
    /// Counts from 1.
    pub round: u32,
    /// A short digest of each pod's UID.
    pub pods: Vec<Text>,
}

/// A period in which the node and the awaited pods have all stayed Ready.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steady {
    /// When Holdkeeper first saw it.
    pub since: Timestamp,
    /// A digest of each Ready condition's `lastTransitionTime`. It changes if one was briefly false
    /// between two reconciles.
    pub mark: Text,
}

/// A wait for kubelets to renew their Leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeartbeatCheck {
    /// The newest version among the Leases as it began. Any later one is a renewal since then.
    pub after: Version,
    /// When it began.
    pub since: Timestamp,
    /// When the renewals seen by this check become too old to count, and another check begins.
    pub expires: Timestamp,
    /// The `after` of the check that this one replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Version>,
}

impl HeartbeatCheck {
    /// A first check.
    pub fn new(after: Version, since: Timestamp, expires: Timestamp) -> Self {
        Self {
            after,
            since,
            expires,
            previous: None,
        }
    }
}

/// A drain that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    /// How many have failed in a row.
    pub count: u32,
    /// The cause. Its deadline is the earliest time for the next attempt.
    pub wait: Wait,
}

/// Why a Node's [`Progress`] annotation cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadProgress {
    /// It is damaged, or from a later release. The node may hold a slot.
    Unknown,
    /// It was copied from another Node, such as an earlier one of the same name.
    Inherited,
}

impl Progress {
    /// The Node annotation that holds the record, as JSON.
    pub const ANNOTATION: &str = "update.holdkeeper.dev/progress";

    /// The nodes in a phase, under its name.
    pub const IN_PHASE: Index<Node> = Index {
        name: "update-phase",
        keys: |node| {
            let progress = Self::of(node).ok().flatten();
            Vec::from_iter(progress.map(|progress| Key::cluster(progress.phase.name())))
        },
    };
    /// The nodes whose drain waits for another controller, under the default key.
    pub const HELD: Index<Node> = Index {
        name: "update-held",
        keys: |node| {
            let since = Self::of(node)
                .ok()
                .flatten()
                .and_then(|progress| progress.held_since);
            Vec::from_iter(since.map(|_| Key::default()))
        },
    };
    /// The nodes that have a [`HeartbeatCheck`], under the default key.
    pub const CHECKING_HEARTBEATS: Index<Node> = Index {
        name: "update-heartbeats",
        keys: |node| {
            let progress = Self::of(node).ok().flatten();
            let check = progress.and_then(|progress| progress.heartbeat_check);
            Vec::from_iter(check.map(|_| Key::default()))
        },
    };
    /// The nodes that are settling and await a pod of a StatefulSet.
    pub const AWAITING_SET: Index<Node> = Index {
        name: "update-awaits",
        keys: |node| match Self::of(node) {
            Ok(Some(progress)) if progress.phase == Phase::Settling => {
                let set = |(namespace, pod): &(Text, Text)| {
                    Some(Key::new(namespace.clone(), pod.rsplit_once('-')?.0))
                };
                progress.awaited.iter().filter_map(set).collect()
            }
            _ => Vec::new(),
        },
    };

    /// A request that joins the queue. It must be written on condition of the node's version.
    pub fn new(node: &Node, protocol: Protocol, token: &str, now: Timestamp) -> Self {
        Self {
            format: FORMAT,
            node: node.meta.uid.clone(),
            ticket: node.meta.version,
            protocol,
            token: token.into(),
            phase: Phase::Waiting,
            since: now,
            cordoned: false,
            settle: TimeSpan::default(),
            obstacle: None,
            evictions: None,
            awaited: Vec::new(),
            steady: None,
            held_since: None,
            setback: None,
            heartbeat_check: None,
            marks: Vec::new(),
            evict_after: None,
            requested_at: None,
        }
    }

    /// The record on `node`, if it has one.
    pub fn of(node: &Node) -> Result<Option<Self>, BadProgress> {
        let Some(json) = node.meta.annotations.get(Self::ANNOTATION) else {
            return Ok(None);
        };
        match serde_json::from_str::<Self>(json) {
            Ok(progress) if progress.format != FORMAT => Err(BadProgress::Unknown),
            Ok(progress) if progress.node != node.meta.uid => Err(BadProgress::Inherited),
            Ok(progress) => Ok(Some(progress)),
            Err(_) => Err(BadProgress::Unknown),
        }
    }

    /// When `node` was granted, while its requester may still be disrupting it.
    pub fn granted_since(node: &Node) -> Option<Timestamp> {
        let progress = Self::of(node).ok()??;
        (progress.phase == Phase::Granted).then_some(progress.since)
    }

    /// The same record at the start of another phase.
    pub fn entering(&self, phase: Phase, now: Timestamp) -> Self {
        Self {
            phase,
            since: now,
            obstacle: None,
            evictions: None,
            steady: None,
            held_since: None,
            heartbeat_check: None,
            evict_after: None,
            ..self.clone()
        }
    }

    /// The annotation's value.
    pub fn encode(&self) -> String {
        // A plain struct, which always serializes.
        serde_json::to_string(self).unwrap_or_default()
    }
}
