//! StatefulSets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Claim;
use crate::{Index, Key, Kind, Meta, Quantity, Selector, Text, View};

/// A StatefulSet, without its pod template.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct StatefulSet {
    /// The metadata.
    pub meta: Meta,
    /// The ordinals of the pods that it wants.
    pub ordinals: Range<u32>,
    /// Selects its pods. Its claims carry the `matchLabels`.
    pub selector: Selector,
    /// The claim templates.
    pub templates: Vec<ClaimTemplate>,
    /// The generation that its controller has acted on.
    pub observed_generation: i64,
    /// The revision that new pods get.
    pub update_revision: Text,
    /// Whether its claims are deleted with it.
    pub owns_claims: bool,
}

impl StatefulSet {
    /// The StatefulSets whose claims are called `<stem>-<ordinal>`. Two StatefulSets can have the
    /// same stem: template `a-b` of `c`, and template `a` of `b-c`.
    pub const WITH_CLAIM_STEM: Index<Self> = Index {
        name: "claimStem",
        keys: |set| {
            let stems = set
                .templates
                .iter()
                .map(|template| set.claim_stem(template));
            stems.collect()
        },
    };

    /// Splits the name of a StatefulSet's pod or claim into its stem, which is all before the last
    /// hyphen, and its ordinal.
    pub fn split_ordinal(name: &str) -> Option<(&str, u32)> {
        let (stem, digits) = name.rsplit_once('-')?;
        let canonical = digits == "0" || !digits.starts_with(['0', '+']);
        Some((stem, digits.parse().ok().filter(|_| canonical)?))
    }

    /// The template that a StatefulSet called `set` would need, to give a claim this name.
    pub fn template_name<'a>(set: &str, claim: &'a str) -> Option<&'a str> {
        let (stem, _) = Self::split_ordinal(claim)?;
        stem.strip_suffix(set)?.strip_suffix('-')
    }

    /// The ordinal that would give one of its pods this name.
    pub fn ordinal_of(&self, pod: &str) -> Option<u32> {
        let (stem, ordinal) = Self::split_ordinal(pod)?;
        (stem == self.name()).then_some(ordinal)
    }

    /// The namespace of a template's claims, and their name without the ordinal.
    pub fn claim_stem(&self, template: &ClaimTemplate) -> Key {
        let key = &self.meta.key;
        key.sibling(format!("{}-{}", template.name, key.name))
    }

    /// The template and the ordinal that would give a claim this name.
    pub fn template_of(&self, claim: &str) -> Option<(&ClaimTemplate, u32)> {
        let (_, ordinal) = Self::split_ordinal(claim)?;
        let name = Self::template_name(self.name(), claim)?;
        let template = self.templates.iter().find(|template| template.name == name);
        Some((template?, ordinal))
    }

    /// Whether a claim has the labels that this StatefulSet gives to those it creates.
    pub fn has_labelled(&self, claim: &Claim) -> bool {
        let mut labels = self.selector.match_labels.iter();
        labels.all(|(key, value)| claim.meta.labels.get(key) == Some(value))
    }
}

/// An entry of `volumeClaimTemplates`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimTemplate {
    /// The template's name, with which its claims' names start.
    pub name: Text,
    /// The size that new claims ask for.
    pub size: Quantity,
    /// The VolumeAttributesClass that they ask for.
    pub attributes_class: Option<Text>,
}

impl From<Claim> for ClaimTemplate {
    fn from(claim: Claim) -> Self {
        Self {
            name: claim.meta.key.name,
            size: claim.requested,
            attributes_class: claim.attributes_class.map(Text::from),
        }
    }
}

impl View for StatefulSet {
    const KIND: Kind = Kind::namespaced("apps", &["v1"], "StatefulSet", "statefulsets");
    const INDEXES: &'static [Index<Self>] = &[Self::WITH_CLAIM_STEM];

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = super::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    replicas: Option<u32>,
    ordinals: WireOrdinals,
    selector: Selector,
    volume_claim_templates: Vec<Claim>,
    persistent_volume_claim_retention_policy: WireRetention,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireRetention {
    when_deleted: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireOrdinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    observed_generation: i64,
    update_revision: Text,
}

impl From<Wire> for StatefulSet {
    fn from(
        Wire {
            metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        let start = spec.ordinals.start;
        Self {
            meta: metadata,
            ordinals: start..start.saturating_add(spec.replicas.unwrap_or(1)),
            selector: spec.selector,
            templates: spec
                .volume_claim_templates
                .into_iter()
                .map(ClaimTemplate::from)
                .collect(),
            observed_generation: status.observed_generation,
            update_revision: status.update_revision,
            owns_claims: spec.persistent_volume_claim_retention_policy.when_deleted == "Delete",
        }
    }
}
