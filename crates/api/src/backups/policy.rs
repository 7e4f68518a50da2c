//! The resource BackupPolicy.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::BackupScheduleSpec;
use super::schema::{add_field, add_rule};
use crate::{Column, Kind, Labels, Resource, Scope, Selector, Spec, Status};

/// Keeps a BackupSchedule in each selected namespace.
pub type BackupPolicy = Resource<BackupPolicySpec>;

/// Keeps a BackupSchedule of the same name in each selected namespace that has a claim for it.
/// Deleting it deletes those schedules, and keeps their backups. Needs the flag backups.policies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "BackupPolicy",
    plural = "backuppolicies",
    status = "Status<BackupPolicyDetails>",
    root = "BackupPolicySchema"
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.namespaceSelector) != (has(self.allNamespaces) && self.allNamespaces)",
    "message": "give either namespaceSelector or allNamespaces: true",
}]))]
#[non_exhaustive]
pub struct BackupPolicySpec {
    /// Selects namespaces by their labels.
    pub namespace_selector: Option<Selector>,
    /// Selects every namespace, in place of namespaceSelector.
    #[serde(default)]
    pub all_namespaces: bool,
    /// The spec of each BackupSchedule, without velero. If historyID is omitted, it is policy-NAME.
    //
    // JSON, so that each field that a schedule gains is passed on.
    #[schemars(schema_with = "template_schema")]
    pub template: Map<String, Value>,
}

impl BackupPolicySpec {
    /// Whether a namespace with these labels is selected.
    pub fn selects(&self, labels: &Labels) -> bool {
        let selector = self.namespace_selector.as_ref();
        selector.map_or(self.all_namespaces, |selector| selector.matches(labels))
    }
}

/// How far a BackupPolicy reaches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BackupPolicyDetails {
    /// How many namespaces are selected, with or without claims.
    #[serde(default)]
    pub namespaces: usize,
    /// How many of them have a schedule that follows the template.
    #[serde(default)]
    pub schedules: usize,
}

/// The CustomResourceDefinition of BackupPolicy.
pub fn policy_crd() -> CustomResourceDefinition {
    crate::crd::build::<BackupPolicySchema>()
}

impl Spec for BackupPolicySpec {
    const KIND: Kind = Kind::own("BackupPolicy", "backuppolicies", Scope::Cluster);
    const SHORT_NAME: &'static str = "hkbp";
    const COLUMNS: &'static [Column] = &[
        Column::text("Schedule", ".spec.template.schedule"),
        Column::integer("Namespaces", ".status.namespaces"),
        Column::integer("Schedules", ".status.schedules"),
    ];

    type Details = BackupPolicyDetails;
}

/// A schedule's schema. `velero` is refused rather than removed, since the schedule's rules name it.
fn template_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = BackupScheduleSpec::json_schema(generator);
    let velero = json!({
        "type": "object",
        "description": "Refused in a policy.",
        "x-kubernetes-preserve-unknown-fields": true,
    });
    add_field(&mut schema, "velero", velero);
    let rule = json!({
        "rule": "!has(self.velero)",
        "message": "velero: a policy makes snapshots only; one BackupSchedule in Velero's namespace can cover many namespaces",
    });
    add_rule(&mut schema, rule);
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_has_every_field_and_rule_of_a_schedule() {
        let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";
        let (schedule, policy) = (json!(crate::backups::crd()), json!(policy_crd()));
        let mut schedule = schedule.pointer(spec).unwrap().clone();
        let mut template = policy.pointer(spec).unwrap()["properties"]["template"].clone();
        let rules = template["x-kubernetes-validations"].as_array_mut().unwrap();
        assert_eq!(rules.pop().unwrap()["rule"], "!has(self.velero)");
        for schema in [&mut schedule, &mut template] {
            schema["description"].take();
            schema["properties"]["velero"].take();
        }
        assert_eq!(template, schedule);
    }
}
