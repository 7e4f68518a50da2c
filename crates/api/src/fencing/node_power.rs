//! The resource NodePower.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Column, Kind, Resource, Scope, Spec, Status, Text, Uid};

/// The BMC of the Node of the same name.
pub type NodePower = Resource<NodePowerSpec>;

/// Names the Redfish system of the Node of the same name, so that a fence can power the machine off
/// and on. Whoever may write it can have a Secret of Holdkeeper's namespace sent to any address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "NodePower",
    plural = "nodepowers",
    status = "Status<NodePowerDetails>",
    root = "NodePowerSchema"
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodePowerSpec {
    /// The system, such as `https://10.0.9.3/redfish/v1/Systems/1`. Without a path, the BMC's only
    /// system.
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = [{
        "rule": r"self.matches(r'^\s*(?i:https)://[^/@?#\s]+(/[^?#\s]*)?\s*$')",
        "message": "must be an https URL with no user, query or fragment",
    }]))]
    pub url: Text,
    /// A Secret in Holdkeeper's namespace with the keys username, password and optionally ca.crt.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub secret_name: Text,
    /// The SHA-256 of the BMC's certificate, as `holdkeeper fence fingerprint` prints it; at most
    /// two. Omitted: the certificate is verified against ca.crt.
    #[serde(
        rename = "certificateSHA256",
        default,
        skip_serializing_if = "Vec::is_empty"
    )]
    #[schemars(
        length(max = 2),
        inner(length(max = 128), pattern(r"^\s*([0-9a-fA-F]{2}[: ]?){32}\s*$"))
    )]
    pub certificate_sha256: Vec<Text>,
    /// The UUID that the BMC reports, if the Node reports another.
    #[serde(
        rename = "systemUUID",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(length(max = 64), pattern(r"^\s*([0-9a-fA-F]{4}-?){8}\s*$"))]
    pub system_uuid: Option<Text>,
    /// Whether a fence powers the machine on again once its volumes have detached.
    #[serde(default)]
    pub power_on: PowerOn,
}

/// Who powers a fenced machine on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum PowerOn {
    /// Holdkeeper does.
    #[default]
    Automatic,
    /// The machine stays off.
    Manual,
}

/// What the last check that passed while the node was Ready has shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NodePowerDetails {
    /// The UUID that the BMC reported.
    #[serde(rename = "systemUUID", default, skip_serializing_if = "str::is_empty")]
    pub system_uuid: Text,
    /// The Node that it was checked against.
    #[serde(rename = "nodeUID", default, skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<Uid>,
    /// The UUID that the Node reported. If that changes, spec.systemUUID is no longer believed.
    #[serde(
        rename = "nodeSystemUUID",
        default,
        skip_serializing_if = "str::is_empty"
    )]
    pub node_system_uuid: Text,
}

/// The CustomResourceDefinition of NodePower.
pub fn node_power_crd() -> CustomResourceDefinition {
    crate::crd::build::<NodePowerSchema>()
}

impl Spec for NodePowerSpec {
    const KIND: Kind = Kind::own("NodePower", "nodepowers", Scope::Cluster);
    const SHORT_NAME: &'static str = "hkpower";
    const COLUMNS: &'static [Column] = &[
        Column::text("URL", ".spec.url"),
        Column::text("PowerOn", ".spec.powerOn"),
    ];

    type Details = NodePowerDetails;
}
