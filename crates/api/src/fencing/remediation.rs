//! The resources through which medik8s' NodeHealthCheck asks for a fence.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PowerMode;
use crate::{Column, Kind, Resource, Scope, Spec, Status, Text, View};

const NODE_NAME: &str = "remediation.medik8s.io/node-name";
const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";

/// NodeHealthCheck's request to fence one node.
pub type FenceRemediation = Resource<FenceRemediationSpec>;
/// What NodeHealthCheck makes a [`FenceRemediation`] from.
pub type FenceRemediationTemplate = Resource<FenceRemediationTemplateSpec>;

/// Asks for a fence of the node that it is named after. NodeHealthCheck creates it from a
/// FenceRemediationTemplate. It needs the flag fencing.medik8s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "FenceRemediation",
    plural = "fenceremediations",
    status = "Status<FenceRemediationDetails>",
    root = "FenceRemediationSchema"
)]
#[non_exhaustive]
pub struct FenceRemediationSpec {
    /// The NodeFence's spec.power. Omitted: the flag fencing.power.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power: Option<PowerMode>,
}

/// What Holdkeeper has recorded of a remediation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FenceRemediationDetails {
    /// The NodeFence that it has created or joined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence_name: Option<Text>,
}

/// Lets a NodeHealthCheck of medik8s use Holdkeeper as a remediator. It needs the flag
/// fencing.medik8s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "FenceRemediationTemplate",
    plural = "fenceremediationtemplates",
    status = "Status<FenceRemediationTemplateDetails>",
    root = "FenceRemediationTemplateSchema"
)]
#[non_exhaustive]
pub struct FenceRemediationTemplateSpec {
    /// What each FenceRemediation is made from.
    pub template: RemediationTemplate,
}

/// What each FenceRemediation is made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RemediationTemplate {
    /// Its spec.
    pub spec: FenceRemediationSpec,
}

/// A template's status has only the common fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FenceRemediationTemplateDetails {}

impl FenceRemediationSpec {
    /// The finalizer that keeps a remediation until its fence is released. NodeHealthCheck counts
    /// the node as unhealthy for that long.
    pub const FINALIZER: &str = "holdkeeper.dev/remediation";
}

impl FenceRemediation {
    /// The node to fence.
    pub fn node_name(&self) -> &str {
        let annotated = self.meta.annotations.get(NODE_NAME).map(str::trim);
        annotated
            .filter(|name| !name.is_empty())
            .unwrap_or(self.name())
    }

    /// Whether NodeHealthCheck has deleted it, or has gone on to the next remediator.
    pub fn is_called_off(&self) -> bool {
        self.meta.is_terminating() || self.meta.annotations.contains(TIMED_OUT)
    }
}

/// The CustomResourceDefinitions of FenceRemediation and its template.
pub fn remediation_crds() -> [CustomResourceDefinition; 2] {
    [
        crate::crd::build::<FenceRemediationSchema>(),
        crate::crd::build::<FenceRemediationTemplateSchema>(),
    ]
}

impl Spec for FenceRemediationSpec {
    const KIND: Kind = Kind::own("FenceRemediation", "fenceremediations", Scope::Cluster);
    const SHORT_NAME: &'static str = "hkfr";
    const COLUMNS: &'static [Column] = &[
        Column::text("Fence", ".status.fenceName"),
        Column::text(
            "Succeeded",
            r#".status.conditions[?(@.type=="Succeeded")].status"#,
        ),
    ];

    type Details = FenceRemediationDetails;
}

impl Spec for FenceRemediationTemplateSpec {
    const KIND: Kind = Kind::own(
        "FenceRemediationTemplate",
        "fenceremediationtemplates",
        Scope::Cluster,
    );
    const SHORT_NAME: &'static str = "hkfrt";
    const COLUMNS: &'static [Column] = &[Column::text("Power", ".spec.template.spec.power")];

    type Details = FenceRemediationTemplateDetails;
}
