//! StatefulSets and PersistentVolumes with the fields that only a restore needs. They are read live
//! and never cached.

use holdkeeper_api::backups::{ClaimRef, keys};
use holdkeeper_api::k8s::{Claim, ClaimPhase, Node, StatefulSet, Volume};
use holdkeeper_api::{Kind, Meta, Quantity, Text, Uid, View};
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, VolumeNodeAffinity};
use serde::Deserialize;
use serde_json::Value;

use super::journal::VolumeRecord;

pub const RETAIN: &str = "Retain";
pub const NAMESPACE: Kind = Kind::cluster("", &["v1"], "Namespace", "namespaces");

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct LiveSet {
    pub view: StatefulSet,
    pub templates: Vec<Claim>,
    /// Whether it has `whenScaled: Delete`.
    pub deletes_scaled_claims: bool,
    /// Its `managedFields`.
    pub managers: Vec<Value>,
}

impl TryFrom<Value> for LiveSet {
    type Error = serde_json::Error;

    fn try_from(set: Value) -> Result<Self, Self::Error> {
        let (metadata, spec) = (&set["metadata"], &set["spec"]);
        let retention = &spec["persistentVolumeClaimRetentionPolicy"];
        Ok(Self {
            view: StatefulSet::deserialize(&set)?,
            templates: Option::deserialize(&spec["volumeClaimTemplates"])?.unwrap_or_default(),
            deletes_scaled_claims: retention["whenScaled"] == "Delete",
            managers: Option::deserialize(&metadata["managedFields"])?.unwrap_or_default(),
        })
    }
}

impl LiveSet {
    pub fn replicas(&self) -> usize {
        self.view.ordinals.len()
    }

    /// The template that would give a claim this name.
    pub fn template_of(&self, claim: &str) -> Option<&Claim> {
        let name = StatefulSet::template_name(self.view.name(), claim)?;
        self.templates.iter().find(|it| it.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct LiveVolume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    #[serde(default)]
    status: VolumeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub storage_class_name: Text,
    pub access_modes: Vec<Text>,
    pub volume_mode: Option<Text>,
    pub volume_attributes_class_name: Option<Text>,
    pub persistent_volume_reclaim_policy: String,
    pub claim_ref: Option<VolumeClaimRef>,
    capacity: Capacity,
    node_affinity: VolumeNodeAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VolumeClaimRef {
    pub namespace: Text,
    pub name: Text,
    /// `None` while the volume is only reserved for the name.
    pub uid: Option<Uid>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Capacity {
    storage: Quantity,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct VolumeStatus {
    phase: Text,
}

impl View for LiveVolume {
    const KIND: Kind = Volume::KIND;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl LiveVolume {
    /// Whether each names the other. A claim's `volumeName` alone proves nothing, since its author
    /// chooses it.
    pub fn is_bound_to(&self, claim: &Claim) -> bool {
        claim.phase == ClaimPhase::Bound
            && claim.volume.as_deref() == Some(self.name())
            && self.is_held_by(&claim.meta.uid)
    }

    /// Whether it is Bound, to the claim with this UID.
    pub fn is_held_by(&self, claim: &Uid) -> bool {
        self.status.phase == "Bound" && self.claim_uid() == Some(claim)
    }

    /// Whether it is Bound, to a claim of this name.
    pub fn is_held_by_name(&self, namespace: &str, claim: &str) -> bool {
        let holder = self.spec.claim_ref.as_ref();
        self.status.phase == "Bound"
            && holder.is_some_and(|it| it.namespace == namespace && it.name == claim)
    }

    pub fn claim_uid(&self) -> Option<&Uid> {
        self.spec.claim_ref.as_ref()?.uid.as_ref()
    }

    /// Whether the next claim of this name would bind to it.
    pub fn is_reserved_for(&self, namespace: &str, claim: &str) -> bool {
        let reserved = self.spec.claim_ref.as_ref();
        reserved.is_some_and(|it| it.uid.is_none() && it.namespace == namespace && it.name == claim)
    }

    /// Whether Kubernetes' binder has seen that no claim holds it.
    pub fn is_available(&self) -> bool {
        self.status.phase == "Available"
    }

    /// Whether its claim has been deleted.
    pub fn is_released(&self) -> bool {
        self.status.phase == "Released" && self.claim_uid().is_some()
    }

    /// Whether a restore has set it to `Retain`, and has yet to give its policy back.
    pub fn is_retained(&self) -> bool {
        self.spec.persistent_volume_reclaim_policy == RETAIN
            && self.metadata.labels.contains(keys::RESTORE)
    }

    /// Its record, if it is bound to `claim`.
    pub fn record(&self, claim: &Claim) -> Option<VolumeRecord> {
        let capacity = self.spec.capacity.storage;
        self.is_bound_to(claim).then(|| VolumeRecord {
            name: self.name().into(),
            uid: self.metadata.uid.clone(),
            reclaim_policy: self.spec.persistent_volume_reclaim_policy.clone(),
            capacity,
            claim: ClaimRef {
                name: claim.name().into(),
                uid: claim.meta.uid.clone(),
            },
            request: claim.requested.min(capacity),
        })
    }

    /// Whether the binder would give it to a claim like this one that does not name it.
    pub fn satisfies(&self, claim: &Claim) -> bool {
        let spec = &self.spec;
        claim.requested <= spec.capacity.storage
            && claim.attributes_class.as_deref() == spec.volume_attributes_class_name.as_deref()
            && claim.volume_mode() == spec.volume_mode.as_deref().unwrap_or("Filesystem")
            && claim
                .access_modes()
                .all(|mode| spec.access_modes.iter().any(|it| it == mode))
    }

    /// Whether `node` meets its `nodeAffinity`.
    pub fn fits(&self, node: &Node) -> bool {
        let Some(required) = &self.spec.node_affinity.required else {
            return true;
        };
        required.node_selector_terms.iter().any(|term| {
            let mut labels = term.match_expressions.iter().flatten();
            let mut fields = term.match_fields.iter().flatten();
            labels.all(|it| admits(it, node.meta.labels.get(&it.key)))
                // The only field that a term may name is metadata.name.
                && fields.all(|it| admits(it, Some(node.name())))
        })
    }
}

fn admits(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let is_listed = values.iter().any(|listed| Some(listed.as_str()) == value);
    let number = |text: &str| text.parse::<i64>().ok();
    let numbers = value
        .and_then(number)
        .zip(values.first().and_then(|it| number(it)));
    match requirement.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
