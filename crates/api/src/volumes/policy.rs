//! What a VolumePolicy asks for.

use std::collections::BTreeMap;

use holdkeeper_core::{LABEL_KEY, LABEL_VALUE};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::VolumePolicyDetails;
use crate::{Column, Index, Kind, Quantity, Resource, Scope, Selector, Spec, Status, Text};

/// Grows a workload's claims and keeps their settings in step.
pub type VolumePolicy = Resource<VolumePolicySpec>;

/// Grows the claims of a StatefulSet, or those that a selector picks, and keeps their attributes
/// class, labels and annotations in step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "VolumePolicy",
    plural = "volumepolicies",
    namespaced,
    status = "Status<VolumePolicyDetails>",
    root = "VolumePolicySchema"
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.statefulSetName) != has(self.claimSelector)",
        "message": "give exactly one of statefulSetName and claimSelector",
    },
    {
        "rule": "has(self.statefulSetName) || !has(self.claims) || self.claims.all(c, !has(c.templateName))",
        "message": "templateName needs statefulSetName",
    },
    {
        "rule": "has(self.statefulSetName) || self.templateUpdate != 'Recreate'",
        "message": "templateUpdate: Recreate needs statefulSetName",
    },
]))]
pub struct VolumePolicySpec {
    /// The StatefulSet whose claims are meant, at any ordinal.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub stateful_set_name: Option<Text>,
    /// Picks claims in this namespace by their labels, in place of statefulSetName.
    pub claim_selector: Option<Selector>,
    /// What the claims should be like. An entry with a templateName overrides the one without,
    /// field by field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, has(a.templateName) ? has(b.templateName) && a.templateName == b.templateName : !has(b.templateName)))",
        "message": "each templateName may appear once, and one entry may omit it",
    }]))]
    pub claims: Vec<ClaimRule>,
    /// Recreate brings the StatefulSet's claim templates along, by deleting it and creating it again
    /// while its pods keep running.
    #[serde(default)]
    pub template_update: TemplateUpdate,
    /// IfNeeded evicts one pod at a time, for drivers that grow a file system only when mounting.
    #[serde(default)]
    pub restart_pods: RestartPods,
    /// With Delete, deleting the policy deletes its unused claims. It needs the flag
    /// volumes.claim-deletion.
    #[serde(default)]
    pub claim_deletion_policy: ClaimDeletionPolicy,
    /// Lets a claim grow only after a fresh, good run of a BackupSchedule, which Holdkeeper asks for.
    /// This wait never expires.
    pub backup_before_resize: Option<BackupBeforeResize>,
    /// Starts nothing new. An expansion or a re-creation that is under way still ends.
    #[serde(default)]
    pub suspend: bool,
}

/// The backup that comes before growth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupBeforeResize {
    /// A BackupSchedule in this namespace that selects the claims.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub schedule_name: Text,
}

/// Whether a StatefulSet's claim templates follow its claims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TemplateUpdate {
    /// They stay as they are.
    #[default]
    Never,
    /// The StatefulSet is re-created with new ones.
    Recreate,
}

/// Whether pods may be evicted so that a file system grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestartPods {
    /// They may not.
    #[default]
    Never,
    /// They may, once the file system has waited for a while.
    IfNeeded,
}

/// What becomes of the claims when their policy is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClaimDeletionPolicy {
    /// They stay.
    #[default]
    Retain,
    /// Those that nothing uses are deleted.
    Delete,
}

/// What some claims should be like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRule {
    /// The claim template whose claims are meant. Omitted: every claim of the policy.
    #[schemars(length(max = 63), pattern(OBJECT_NAME))]
    pub template_name: Option<Text>,
    /// The least size, such as 20Gi. A larger claim is left alone.
    #[schemars(transform = size_rules)]
    pub size: Option<Quantity>,
    /// The VolumeAttributesClass, which sets the volume's type, IOPS and throughput.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub volume_attributes_class_name: Option<Text>,
    /// Labels to keep on the claims. One that is removed here is removed there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "label_schema")]
    pub labels: BTreeMap<Text, Text>,
    /// Annotations to keep on the claims. One that is removed here is removed there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "annotation_schema")]
    pub annotations: BTreeMap<Text, Text>,
}

const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

impl VolumePolicySpec {
    /// The finalizer that keeps a deleted policy until its claims have been deleted or released.
    pub const FINALIZER: &str = "volumes.holdkeeper.dev/claim-deletion";

    /// The policies that name a StatefulSet. Those with a selector are under the empty name.
    pub const FOR_STATEFUL_SET: Index<VolumePolicy> = Index {
        name: "statefulSet",
        keys: |policy| {
            let name = policy.spec.stateful_set_name.clone().unwrap_or_default();
            vec![policy.meta.key.sibling(name)]
        },
    };

    /// What the policy asks of a template's claims, or `None` if it does not cover them. A policy
    /// with no entries covers every claim, and asks nothing of it.
    pub fn rule_for(&self, template: Option<&str>) -> Option<ClaimRule> {
        let entry = |name| {
            let mut entries = self.claims.iter();
            entries.find(|rule| rule.template_name.as_deref() == name)
        };
        match (entry(None), entry(template)) {
            (Some(general), Some(own)) => Some(own.merged_over(general)),
            (general, own) => own
                .or(general)
                .cloned()
                .or_else(|| self.claims.is_empty().then(ClaimRule::default)),
        }
    }
}

impl ClaimRule {
    fn merged_over(&self, general: &Self) -> Self {
        let mut merged = general.clone();
        merged.size = self.size.or(general.size);
        if let Some(class) = &self.volume_attributes_class_name {
            merged.volume_attributes_class_name = Some(class.clone());
        }
        merged.labels.extend(self.labels.clone());
        merged.annotations.extend(self.annotations.clone());
        merged
    }
}

/// The CustomResourceDefinition of VolumePolicy.
pub fn crd() -> CustomResourceDefinition {
    crate::crd::build::<VolumePolicySchema>()
}

impl Spec for VolumePolicySpec {
    const KIND: Kind = Kind::own("VolumePolicy", "volumepolicies", Scope::Namespaced);
    const SHORT_NAME: &'static str = "hkvp";
    const COLUMNS: &'static [Column] = &[
        Column::text("StatefulSet", ".spec.statefulSetName"),
        Column::integer("Claims", ".status.claimCount"),
        Column::integer("Done", ".status.doneCount"),
    ];
    const INDEXES: &'static [Index<VolumePolicy>] = &[Self::FOR_STATEFUL_SET];

    type Details = VolumePolicyDetails;
}

/// Whether a label or annotation key belongs to Kubernetes or Holdkeeper, so that no policy may set
/// it.
pub fn is_reserved_key(key: &str) -> bool {
    let Some((prefix, _)) = key.split_once('/') else {
        return false;
    };
    let prefix = prefix.to_ascii_lowercase();
    let within = |domain| {
        let rest = prefix.strip_suffix(domain);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    prefix != "app.kubernetes.io"
        && ["kubernetes.io", "k8s.io", "holdkeeper.dev"]
            .into_iter()
            .any(within)
}

/// Replaces the size's `pattern` by a CEL rule, so that the error for `10GB` explains the units and
/// does not just quote a regular expression.
fn size_rules(schema: &mut Schema) {
    let pattern = schema.remove("pattern");
    let pattern = pattern.as_ref().and_then(Value::as_str).unwrap_or_default();
    let rules = json!([
        {
            "rule": format!("type(self) != string || self.matches(r'{pattern}')"),
            "message": "must be a size such as 10Gi or 10G, with no space before the unit and no B after it; the units are Ki, Mi, Gi, Ti, Pi and k, M, G, T, P, in just that case",
        },
        {
            "rule": "type(self) == string ? self.matches('^[^1-9eE]*[1-9]') : self > 0",
            "message": "must be above zero",
        },
    ]);
    schema.insert("x-kubernetes-validations".to_owned(), rules);
}

fn label_schema(_: &mut SchemaGenerator) -> Schema {
    metadata_schema(&json_schema!({
        "type": "string",
        "maxLength": 63,
        "pattern": LABEL_VALUE,
    }))
}

fn annotation_schema(_: &mut SchemaGenerator) -> Schema {
    metadata_schema(&json_schema!({"type": "string", "maxLength": 4096}))
}

fn metadata_schema(value: &Schema) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": value,
        "x-kubernetes-validations": [
            {
                "rule": format!("self.all(k, k.matches('{LABEL_KEY}'))"),
                "message": "each key must be a name such as team or example.com/team",
            },
            {
                "rule": "self.all(k, k.startsWith('app.kubernetes.io/') || !k.matches('^([^/]*[.])?(kubernetes[.]io|k8s[.]io|holdkeeper[.]dev)/'))",
                "message": "keys under kubernetes.io, k8s.io and holdkeeper.dev are reserved, except for app.kubernetes.io",
            },
        ],
    })
}
