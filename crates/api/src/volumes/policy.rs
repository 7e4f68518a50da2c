//! What a VolumePolicy asks for.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auto_grow::AutoGrow;
use super::schema::{OBJECT_NAME, annotation_schema, label_schema, size_rules};
use super::status::PolicyDetails;
use crate::{
    Column, Index, Kind, Quantity, Resource, Scope, Selector, Spec, Status, Text, TimeSpan,
};

/// Grows a workload's claims and keeps their settings in step.
pub type Policy = Resource<PolicySpec>;

/// Grows the claims of a StatefulSet, or those that a selector picks, and keeps their attributes
/// class, labels and annotations in step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "holdkeeper.dev",
    version = "v1alpha1",
    kind = "VolumePolicy",
    plural = "volumepolicies",
    namespaced,
    status = "Status<PolicyDetails>",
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
    {
        "rule": "self.templateUpdate != 'Recreate' || !has(self.claims) || self.claims.all(c, !has(c.autoGrow) || c.autoGrow.together)",
        "message": "autoGrow.together: false needs templateUpdate: Never, since a template has one size",
    },
    {
        "rule": "!has(self.backupBeforeResize) || has(self.backupBeforeResize.timeout) || !has(self.claims) || self.claims.all(c, !has(c.autoGrow))",
        "message": "autoGrow needs backupBeforeResize.timeout, since a full volume may make every backup fail",
    },
]))]
#[non_exhaustive]
pub struct PolicySpec {
    /// The StatefulSet whose claims are meant, at any ordinal. That includes claims that were
    /// retained after a scale-down.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub stateful_set_name: Option<Text>,
    /// Picks claims in this namespace by their labels, in place of statefulSetName.
    pub claim_selector: Option<Selector>,
    /// What the claims should be like. An entry with a templateName overrides the one without,
    /// field by field. A policy with entries covers only the claims that an entry is for. One with
    /// none covers every claim, and asks nothing of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, has(a.templateName) ? has(b.templateName) && a.templateName == b.templateName : !has(b.templateName)))",
        "message": "each templateName may appear once, and one entry may omit it",
    }]))]
    pub claims: Vec<ClaimEntry>,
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
    pub backup_before_resize: Option<BackupFirst>,
    /// Starts nothing new. An expansion or a re-creation that is under way still ends.
    #[serde(default)]
    pub suspend: bool,
}

/// The backup that comes before growth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BackupFirst {
    /// A BackupSchedule in this namespace that selects the claims.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub schedule_name: Text,
    /// How long growth waits for the backup, such as 15m, before it goes ahead without one.
    /// Omitted: for ever. autoGrow requires it.
    pub timeout: Option<TimeSpan>,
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
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.autoGrow) || !has(self.size) || !isQuantity(string(self.size)) || !isQuantity(string(self.autoGrow.maxSize)) || !quantity(string(self.size)).isGreaterThan(quantity(string(self.autoGrow.maxSize)))",
    "message": "size must not be above autoGrow.maxSize",
}]))]
#[non_exhaustive]
pub struct ClaimEntry {
    /// The fields that do not depend on usage.
    #[serde(flatten)]
    pub rule: ClaimRule,
    /// Grows the claims before they fill. It needs the flag volumes.usage-source. It replaces the
    /// autoGrow of the entry without a templateName as a whole.
    pub auto_grow: Option<AutoGrow>,
}

/// What some claims should be like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRule {
    /// The claim template whose claims are meant. Omitted: every claim of the policy.
    #[schemars(length(max = 63), pattern(OBJECT_NAME))]
    pub template_name: Option<Text>,
    /// The least size, such as 20Gi. A larger claim is left alone. Sizes are compared by value, so
    /// 20480Mi equals 20Gi. One below a megabyte, such as 20 or 500m, gets the warning
    /// SizeImplausible.
    #[schemars(transform = size_rules)]
    pub size: Option<Quantity>,
    /// The VolumeAttributesClass, which sets the volume's type, IOPS and throughput. It is sent in
    /// one patch with the size, since some clouds limit how often a volume is modified. Removing
    /// the field leaves the claims as they are.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub volume_attributes_class_name: Option<Text>,
    /// Labels to keep on the claims. One that is removed here is removed there. Under
    /// statefulSetName, a key that still has its claim template's value may be changed, and gets
    /// that value back when it is removed here. A key that someone else set, or that the
    /// StatefulSet selects by, is never changed. Keys under kubernetes.io, k8s.io and
    /// holdkeeper.dev are refused, except under app.kubernetes.io.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "label_schema")]
    pub labels: BTreeMap<Text, Text>,
    /// Annotations to keep on the claims, by the same rules as labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "annotation_schema")]
    pub annotations: BTreeMap<Text, Text>,
}

impl PolicySpec {
    /// The finalizer that keeps a deleted policy until its claims have been deleted or released.
    pub const FINALIZER: &str = "volumes.holdkeeper.dev/claim-deletion";

    /// The policies that name a StatefulSet. Those with a selector are under the empty name.
    pub const FOR_STATEFUL_SET: Index<Policy> = Index {
        name: "statefulSet",
        keys: |policy| {
            let name = policy.spec.stateful_set_name.clone().unwrap_or_default();
            vec![policy.meta.key.sibling(name)]
        },
    };

    /// What the policy asks of a template's claims, or `None` if it does not cover them. A policy
    /// with no entries covers every claim, and asks nothing of it.
    pub fn rule_for(&self, template: Option<&str>) -> Option<ClaimRule> {
        ClaimRule::for_template(self.claims.iter().map(|entry| &entry.rule), template)
    }

    /// How a template's claims grow by their usage, if they do.
    pub fn auto_grow_for(&self, template: Option<&str>) -> Option<AutoGrow> {
        let of = |name| {
            let mut entries = self.claims.iter();
            entries
                .find(|entry| entry.rule.template_name.as_deref() == name)?
                .auto_grow
        };
        of(template).or_else(|| of(None))
    }

    /// Whether any entry has `autoGrow`.
    pub fn has_auto_grow(&self) -> bool {
        self.claims.iter().any(|entry| entry.auto_grow.is_some())
    }
}

impl ClaimRule {
    pub(crate) fn for_template<'a>(
        mut entries: impl Iterator<Item = &'a Self> + Clone,
        template: Option<&str>,
    ) -> Option<Self> {
        let entry = |name| {
            entries
                .clone()
                .find(|rule| rule.template_name.as_deref() == name)
        };
        match (entry(None), entry(template)) {
            (Some(general), Some(own)) => Some(own.merged_over(general)),
            (general, own) => own
                .or(general)
                .cloned()
                .or_else(|| entries.next().is_none().then(Self::default)),
        }
    }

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

impl Spec for PolicySpec {
    const KIND: Kind = Kind::own("VolumePolicy", "volumepolicies", Scope::Namespaced);
    const SHORT_NAME: &'static str = "hkvp";
    const COLUMNS: &'static [Column] = &[
        Column::text("StatefulSet", ".spec.statefulSetName"),
        Column::integer("Claims", ".status.claimCount"),
        Column::integer("Done", ".status.doneCount"),
    ];
    const INDEXES: &'static [Index<Policy>] = &[Self::FOR_STATEFUL_SET];

    type Details = PolicyDetails;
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
