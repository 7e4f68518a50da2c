//! The resource NodeUpdateGroup.

use std::ops::Deref;

use holdkeeper_core::LABEL_KEY;
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CanaryOptions, Gate, GateStatus, Limit, MarkOptions, Phase, Rollout};
use crate::k8s::{Node, Pod};
use crate::{Column, Kind, Resource, Scope, Selector, Spec, Status, Text, TimeSpan};

/// A NodeUpdateGroup: a set of nodes with a budget for updates.
pub type UpdateGroup = Resource<UpdateGroupSpec>;

/// Lets the selected nodes ask to be disrupted, and grants each request after a drain, within a budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "NodeUpdateGroup",
    plural = "nodeupdategroups",
    status = "Status<GroupStatus>",
    root = "NodeUpdateGroupSchema"
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)",
    "message": "give exactly one of nodeSelector and allNodes: true",
}]))]
#[non_exhaustive]
pub struct UpdateGroupSpec {
    /// Selects the group's nodes. A node in several groups must satisfy all of them. An empty
    /// selector is refused: use allNodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// Selects every node, in place of nodeSelector.
    pub all_nodes: bool,
    /// How many nodes may be NotReady, cordoned, fenced or granted: a number, or a percentage that
    /// is rounded down to at least 1.
    #[schemars(extend("default" = 1))]
    pub max_unavailable: Limit,
    /// Under Manual, a request waits until an administrator copies its token to the Node's
    /// annotation update.holdkeeper.dev/approved.
    pub approval: Approval,
    /// When nodes may be drained and granted. Without any, always. A window that crosses midnight
    /// belongs to the day on which it opens. Its times follow the zone's wall clock, so one that
    /// lies wholly in the hour that a clock change skips does not open that day.
    #[schemars(length(max = 32))]
    pub windows: Vec<WindowSpec>,
    /// How a node is emptied before the grant.
    #[schemars(extend("default" = {}))]
    pub drain: DrainOptions,
    /// How long an updated node and its evicted StatefulSet pods must be Ready before the next may go.
    pub settle: TimeSpan,
    /// How long an update may take after the grant, or to settle, before it is reported as stalled.
    /// Its slot stays taken.
    pub stall_after: TimeSpan,
    /// Grants nothing more, and calls off drains. Granted nodes finish.
    pub suspend: bool,
    /// Conditions that must all hold before a node is cordoned.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub gates: Vec<Gate>,
    /// The node label that names a zone, such as topology.kubernetes.io/zone. With it, nodes are
    /// updated one zone at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(LABEL_KEY))]
    pub topology_key: Option<Text>,
    /// Keeps nodes with pods of one StatefulSet from being updated together, and evicts a replica
    /// only while the others are Ready.
    pub one_replica_at_a_time: bool,
    /// Updates a few nodes first, and watches them before the others go. One that fails halts the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryOptions>,
    /// Halts the group once this many updates have failed, until a person resumes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub halt_after: Option<u8>,
    /// What a node is marked with while it is updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<MarkOptions>,
}

impl Default for UpdateGroupSpec {
    fn default() -> Self {
        Self {
            node_selector: None,
            all_nodes: false,
            max_unavailable: Limit::default(),
            approval: Approval::default(),
            windows: Vec::new(),
            drain: DrainOptions::default(),
            settle: TimeSpan::from_secs(30),
            stall_after: TimeSpan::from_secs(30 * 60),
            suspend: false,
            gates: Vec::new(),
            topology_key: None,
            one_replica_at_a_time: false,
            canary: None,
            halt_after: None,
            marks: None,
        }
    }
}

impl UpdateGroupSpec {
    /// The annotation on a group whose every new value lifts a halt, and clears the failures so far.
    pub const RESUME: &str = "update.holdkeeper.dev/resume";

    /// Whether failed updates are recorded, and can halt the group.
    pub fn can_halt(&self) -> bool {
        self.halt_after.is_some() || self.canary.is_some()
    }

    /// Whether the group has a [`Rollout`] in the ledger.
    pub fn has_rollout(&self) -> bool {
        self.can_halt() || self.topology_key.is_some() || !self.gates.is_empty()
    }

    /// Whether a gate or `oneReplicaAtATime` depends on the pods of a node.
    pub fn has_pod_rules(&self) -> bool {
        self.one_replica_at_a_time || self.gates.iter().any(|gate| gate.pods.is_some())
    }

    /// Whether `node` is a member.
    pub fn selects(&self, node: &Node) -> bool {
        match &self.node_selector {
            Some(selector) => !selector.is_empty() && selector.matches(&node.meta.labels),
            None => self.all_nodes,
        }
    }
}

/// Who allows a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// Holdkeeper alone.
    #[default]
    Automatic,
    /// An administrator, by copying the token to the annotation update.holdkeeper.dev/approved.
    Manual,
}

/// A period that recurs each week. One that crosses midnight belongs to the day on which it opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WindowSpec {
    /// The days on which it opens, such as sa, Sat or saturday. Without any, daily.
    #[serde(default)]
    #[schemars(length(max = 7), inner(length(max = 16)))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(day, size(day.trim()) >= 2 && ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'].exists(name, name.startsWith(day.trim().lowerAscii())))",
        "message": "must be days of the week, such as Sat or Saturday",
    }]))]
    pub days: Vec<String>,
    /// When it opens, such as 2:00, 22:30:15 or 9am.
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^ *(([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}|(0?[1-9]|1[0-2])(:[0-5][0-9]){0,2} *[aApP][mM]) *$')",
        "message": "must be a time such as 2:00, 22:30 or 9am",
    }]))]
    pub from: String,
    /// When it closes. 24:00 and 23:59:59 both mean the end of the day. The same time as from means
    /// the whole day.
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^ *(([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}|24(:00){1,2}|(0?[1-9]|1[0-2])(:[0-5][0-9]){0,2} *[aApP][mM]) *$')",
        "message": "must be a time such as 4:00, 24:00 or 5pm",
    }]))]
    pub to: String,
    /// An IANA time zone, such as Europe/Berlin. Without one, UTC. A name that is all in one letter
    /// case is checked at apply only for its region; if it is unknown, the group reports
    /// InvalidSpec.
    //
    // The server looks a zone up only as the database spells it, so a name that was typed in one
    // letter case or with spaces is checked for its region here, and in full by the controller.
    #[serde(default)]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "((self == self.lowerAscii() || self == self.upperAscii() || self.contains(' ')) && self.matches('(?i)^ *(utc *|gmt *|(africa|america|antarctica|arctic|asia|atlantic|australia|etc|europe|indian|pacific|us) */.+)$')) || (self != 'Local' && !self.contains(':') && timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0)",
        "message": "must be an IANA time zone such as Europe/Berlin",
    }]))]
    pub time_zone: String,
}

/// How a node is emptied before the grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct DrainOptions {
    /// Whether pods are evicted. The node is cordoned either way.
    pub enabled: bool,
    /// How long a drain may take. After that it is called off, and tried again later.
    #[schemars(extend("default" = "10m"))]
    pub timeout: TimeSpan,
    /// What to do about pods that no controller would replace. Block: the node waits until they are
    /// gone. Evict: they are evicted, and lost.
    pub unmanaged_pods: UnmanagedPods,
    /// Leaves a node uncordoned while its drain could not end. Turn it off for operators that move
    /// a pod once they see the cordon, or an attempt to evict it. The node is then cordoned
    /// regardless, and every pod is tried until the timeout.
    pub preflight: bool,
    /// Stops waiting for a pod, and for its volumes, this long after its grace period has ended. The
    /// pod may still be running, and the Event PodSkipped names it. Without it, or with 0, every
    /// pod is waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_terminating_after: Option<TimeSpan>,
}

impl Default for DrainOptions {
    fn default() -> Self {
        Self {
            enabled: true,
            timeout: TimeSpan::from_secs(10 * 60),
            unmanaged_pods: UnmanagedPods::default(),
            preflight: true,
            skip_terminating_after: None,
        }
    }
}

impl DrainOptions {
    /// Combines the options of two groups that a node is in, taking the safer value of each.
    #[must_use]
    pub fn combine(self, other: Self) -> Self {
        match (self.enabled, other.enabled) {
            (_, false) => self,
            (false, true) => other,
            (true, true) => Self {
                enabled: true,
                timeout: self.timeout.min(other.timeout),
                unmanaged_pods: match self.unmanaged_pods {
                    UnmanagedPods::Block => UnmanagedPods::Block,
                    UnmanagedPods::Evict => other.unmanaged_pods,
                },
                preflight: self.preflight || other.preflight,
                skip_terminating_after: (self.skip_after().zip(other.skip_after()))
                    .map(|(own, other)| own.max(other)),
            },
        }
    }

    /// When a drain stops waiting for `pod`, if ever.
    pub fn skips_at(&self, pod: &Pod) -> Option<Timestamp> {
        Some(self.skip_after()?.after(pod.meta.lifecycle.deleted?.time()))
    }

    /// `skipTerminatingAfter`, or `None` if it is zero, which turns skipping off as in kubectl.
    fn skip_after(&self) -> Option<TimeSpan> {
        self.skip_terminating_after.filter(|span| !span.0.is_zero())
    }
}

/// What to do about pods that no controller would replace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnmanagedPods {
    /// The node waits until they are gone.
    #[default]
    Block,
    /// They are evicted, and lost.
    Evict,
}

/// The status of a NodeUpdateGroup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GroupStatus {
    /// The counts and the windows.
    #[serde(flatten)]
    pub counts: GroupDetails,
    /// What each gate last measured. Empty unless a node waits or soaks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateStatus>,
    /// A copy of the group's record in the ledger.
    #[serde(flatten)]
    pub rollout: Rollout,
}

impl Deref for GroupStatus {
    type Target = GroupDetails;

    fn deref(&self) -> &GroupDetails {
        &self.counts
    }
}

/// The counts and the windows in the status of a NodeUpdateGroup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = add_done)]
pub struct GroupDetails {
    /// How many nodes the group has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<usize>,
    /// maxUnavailable, as a number of nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<usize>,
    /// How many nodes count against it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<usize>,
    /// How many nodes wait for a slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<usize>,
    /// The nodes that hold a slot; at most 32 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub updating: Vec<Update>,
    /// When the next window opens, while all are closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_opens: Option<Timestamp>,
    /// When the open window closes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_closes: Option<Timestamp>,
}

/// Adds `done` to the schema, since a new field in [`GroupDetails`] would break its callers.
fn add_done(schema: &mut Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        let description = "How many nodes neither ask for an update nor are in one.";
        let field = json!({"type": "integer", "minimum": 0, "description": description});
        properties.insert("done".to_owned(), field);
    }
}

/// A node that holds a slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Update {
    /// The node's name.
    pub node: Text,
    /// How far its update has come.
    pub phase: Phase,
    /// When that phase began.
    pub since: Timestamp,
}

/// The CustomResourceDefinition of NodeUpdateGroup.
pub fn crd() -> CustomResourceDefinition {
    crate::crd::build::<NodeUpdateGroupSchema>()
}

impl Spec for UpdateGroupSpec {
    const KIND: Kind = Kind::own("NodeUpdateGroup", "nodeupdategroups", Scope::Cluster);
    const SHORT_NAME: &'static str = "hkug";
    const COLUMNS: &'static [Column] = &[
        Column::integer("Nodes", ".status.nodes"),
        Column::integer("Unavailable", ".status.unavailable"),
        Column::integer("Max", ".status.maxUnavailable"),
        Column::integer("Waiting", ".status.waiting"),
        Column::integer("Done", ".status.done"),
    ];

    type Details = GroupStatus;
}
