//! The first types for VolumePolicy, which cannot gain a field without breaking callers. They read
//! the same resource as their successors, such as [`PolicySpec`], and ignore the newer fields.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::volumes::schema::OBJECT_NAME;
use crate::volumes::{
    BackupWanted, ClaimDeletionPolicy, ClaimRule, ClaimStatus, Overruled, PolicySpec, Restart,
    RestartPods, TemplateUpdate,
};
use crate::{Column, Index, Kind, Resource, Selector, Spec, Text};

/// Grows a workload's claims and keeps their settings in step.
pub type VolumePolicy = Resource<VolumePolicySpec>;

/// Grows the claims of a StatefulSet, or those that a selector picks, and keeps their attributes
/// class, labels and annotations in step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// The status fields that only a VolumePolicy has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumePolicyDetails {
    /// How many claims the policy covers.
    #[serde(default)]
    pub claim_count: usize,
    /// How many of them need nothing more from Holdkeeper.
    #[serde(default)]
    pub done_count: usize,
    /// How many claims are in each state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub states: BTreeMap<Text, usize>,
    /// The claims, those in trouble first; at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<ClaimStatus>,
    /// The one pod that is being restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarting: Option<Restart>,
    /// Set if the last re-creation ended with other claim templates than it should have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overruled: Option<Overruled>,
    /// Set while growth depends on a backup, under backupBeforeResize.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup_wanted: Option<BackupWanted>,
}

impl VolumePolicySpec {
    /// The finalizer that keeps a deleted policy until its claims have been deleted or released.
    pub const FINALIZER: &str = PolicySpec::FINALIZER;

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
        ClaimRule::for_template(self.claims.iter(), template)
    }
}

impl Spec for VolumePolicySpec {
    const KIND: Kind = PolicySpec::KIND;
    const SHORT_NAME: &'static str = PolicySpec::SHORT_NAME;
    const COLUMNS: &'static [Column] = PolicySpec::COLUMNS;
    const INDEXES: &'static [Index<VolumePolicy>] = &[Self::FOR_STATEFUL_SET];

    type Details = VolumePolicyDetails;
}
