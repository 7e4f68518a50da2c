//! Gates: conditions outside the group that must hold before a node is disrupted.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k8s::{Pod, PodPhase};
use crate::{Key, ObjectRef, Selector, Text, TimeSpan, View};

/// A condition that must hold before a node is cordoned. One that cannot be measured holds nodes back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.prometheus), has(self.pods), has(self.resource)].exists_one(given, given)",
    "message": "give exactly one of prometheus, pods and resource",
}, {
    "rule": "!has(self.pods) || !has(self.openFor)",
    "message": "openFor does not apply to pods",
}]))]
#[non_exhaustive]
pub struct Gate {
    /// Names the gate in waits, the status and metrics.
    #[schemars(
        length(max = 63),
        pattern("^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
    )]
    pub name: Text,
    /// Closed while a query returns any series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusGate>,
    /// Closed for a node that runs a selected pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodGate>,
    /// Open while an object has a condition or a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourceGate>,
    /// How long the gate must have been open, counted from the group's last update at the earliest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_for: Option<TimeSpan>,
}

/// A query to the Prometheus that the flag prometheus.url names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PrometheusGate {
    /// An instant query in PromQL.
    #[schemars(length(max = 4096), pattern(r"\S"))]
    pub query: Text,
}

/// The pods that keep their node from being updated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PodGate {
    /// Selects them. Only Pending and Running pods count.
    pub selector: Selector,
    /// Where they count. Without any, everywhere, and whoever can label a pod can hold its node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 64),
        inner(length(max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))
    )]
    pub namespaces: Vec<Text>,
}

impl PodGate {
    /// Whether `pod` closes the gate for its node.
    pub fn is_closed_by(&self, pod: &Pod) -> bool {
        matches!(pod.phase, PodPhase::Pending | PodPhase::Running)
            && (self.namespaces.is_empty() || self.namespaces.contains(&pod.key().namespace))
            && pod.is_selected_by(&self.selector)
    }
}

/// One object, and what it must report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.condition) != has(self.field)",
    "message": "give exactly one of condition and field",
}, {
    "rule": "has(self.field) == (has(self.values) && size(self.values) > 0)",
    "message": "field needs values, and condition takes none",
}, {
    "rule": "self.apiVersion.contains('/') || !(self.kind.trim().lowerAscii() in ['secret', 'secrets'])",
    "message": "a gate cannot read a Secret",
}]))]
#[non_exhaustive]
pub struct ResourceGate {
    /// As in the object's manifest, such as ceph.rook.io/v1.
    #[schemars(
        length(max = 320),
        pattern("^ *([A-Za-z0-9][-A-Za-z0-9.]*/)?[A-Za-z0-9]+ *$")
    )]
    pub api_version: Text,
    /// As in the object's manifest. Holdkeeper needs the right to get it.
    #[schemars(length(min = 1, max = 63))]
    pub kind: Text,
    /// The object's namespace, if it has one.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    #[schemars(length(max = 63))]
    pub namespace: Text,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: Text,
    /// The type of a condition that must be True, for the object's present generation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 316))]
    pub condition: Option<Text>,
    /// The path of a field, such as status.ceph.health.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub field: Option<Text>,
    /// The values of that field that open the gate, in any letter case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 256)))]
    pub values: Vec<Text>,
    /// The path of a field that says when the value was measured, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub time_field: Option<Text>,
}

impl ResourceGate {
    /// The object's key.
    pub fn key(&self) -> Key {
        Key::new(self.namespace.trim(), self.name.trim())
    }

    /// Refers to the object from a wait.
    pub fn object_ref(&self) -> ObjectRef {
        let Key { namespace, name } = self.key();
        ObjectRef {
            kind: self.kind.trim().into(),
            namespace,
            name,
        }
    }
}

/// What a gate last measured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GateStatus {
    /// The gate's name.
    pub name: Text,
    /// Its state. A gate on pods is Closed while it holds back some node.
    pub state: GateState,
    /// When the state last changed.
    pub since: Timestamp,
}

impl GateStatus {
    /// A gate that has been in `state` from `since`.
    pub fn new(name: Text, state: GateState, since: Timestamp) -> Self {
        Self { name, state, since }
    }
}

/// Whether a gate lets nodes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum GateState {
    /// Its condition holds.
    Open,
    /// It does not.
    Closed,
    /// It cannot be measured, which holds nodes back too.
    Unknown,
}
