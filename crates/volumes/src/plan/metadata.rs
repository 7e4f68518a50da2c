//! Syncs the claims' labels and annotations. A policy changes only keys that a policy has added or
//! that came from the claim template. Removing a key restores the template's value, if any.

use std::collections::{BTreeMap, BTreeSet};

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{
    ClaimDeletionPolicy, ClaimRule, Policy, Synced, VersionedAnnotation, is_reserved_key,
};
use holdkeeper_api::{Labels, Meta, Text, View, Wait};

use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use super::selection;
use crate::observed::PolicyObjects;
use crate::reasons;
use crate::step::{MetadataChange, Step};

/// The change that a claim's metadata needs, and a wait if someone else has set one of the keys.
pub fn sync(
    input: PlanInput<'_>,
    plan: &ClaimPlan<'_>,
    synced: &Synced,
) -> (Option<MetadataChange>, Option<Wait>) {
    let (policy, claim) = (input.policy, &*plan.candidate.claim);
    let template = template_metadata(input.objects, claim).unwrap_or_default();
    let (labels, annotations) = diffs(claim, &plan.rule, synced, &template);
    let conflicts = [labels.conflicts, annotations.conflicts]
        .concat()
        .join(", ");
    let conflict = (!conflicts.is_empty()).then(|| {
        let message = format!("someone else has set {conflicts} to another value");
        reasons::METADATA_CONFLICT.wait(claim.object_ref(), message)
    });

    let is_deletable = policy.spec.claim_deletion_policy == ClaimDeletionPolicy::Delete
        && !selection::is_precreated(policy, plan.candidate);
    let mut new_synced = Synced {
        policy: Text::default(),
        labels: labels.owned,
        annotations: annotations.owned,
        deleted_with: is_deletable.then(|| policy.meta.uid.clone()),
    };
    let needed = new_synced != Synced::default();
    if needed {
        new_synced.policy = policy.key().name.clone();
    }
    let changed =
        new_synced != *synced || !labels.changes.is_empty() || !annotations.changes.is_empty();
    let change = changed.then(|| MetadataChange {
        labels: labels.changes,
        annotations: annotations.changes,
        synced: needed.then_some(new_synced),
    });
    (change, conflict)
}

/// Removes what the policy set on claims that no policy covers any more.
pub fn remove_from_uncovered(input: PlanInput<'_>) -> Vec<Step> {
    let (policy, objects) = (input.policy, input.objects);
    // The StatefulSet may be missing only briefly, so its claims keep their labels.
    if policy.spec.stateful_set_name.is_some() && objects.set.is_none() {
        return Vec::new();
    }
    let steps = objects.claims.iter().filter_map(|candidate| {
        let mut policies = objects.policies.iter().chain([policy]);
        if policies.any(|policy| selection::rule(policy, candidate).is_some()) {
            return None;
        }
        let claim = &candidate.claim;
        let synced = Synced::read(&claim.meta).ok()??;
        let template = template_metadata(objects, claim).unwrap_or_default();
        let (labels, annotations) = diffs(claim, &ClaimRule::default(), &synced, &template);
        (synced.policy == policy.name()).then(|| Step::UpdateClaim {
            claim: claim.target(),
            spec: None,
            metadata: Some(MetadataChange {
                labels: labels.changes,
                annotations: annotations.changes,
                synced: None,
            }),
        })
    });
    steps.collect()
}

/// Whether the plan depends on the claim templates' metadata, because a key conflicts or is
/// removed.
pub fn needs_template_metadata(policy: &Policy, objects: &PolicyObjects) -> bool {
    let needs_template =
        |diff: Diff| !diff.conflicts.is_empty() || diff.changes.values().any(Option::is_none);
    objects.claims.iter().any(|candidate| {
        let rule = selection::rule(policy, candidate);
        let synced = Synced::read(&candidate.claim.meta).ok().flatten();
        let synced = synced.unwrap_or_default();
        // Keys that another policy has set matter only if this policy now covers the claim.
        let is_ours = synced.policy == policy.name() || rule.is_some();
        let rule = rule.unwrap_or_default();
        let (labels, annotations) = diffs(&candidate.claim, &rule, &synced, &Meta::default());
        is_ours && (needs_template(labels) || needs_template(annotations))
    })
}

/// The metadata of a claim's template, without the labels in the StatefulSet's selector.
fn template_metadata(objects: &PolicyObjects, claim: &Claim) -> Option<Meta> {
    let set = objects.set.as_ref()?;
    let (template, _) = set.template_of(claim.name())?;
    let mut all = objects.template_metadata.iter();
    let mut meta = all.find(|meta| meta.key.name == template.name)?.clone();
    meta.labels
        .retain(|key| !set.selector.match_labels.contains(key));
    Some(meta)
}

/// The differences in a claim's labels, and in its annotations.
fn diffs(claim: &Claim, rule: &ClaimRule, synced: &Synced, template: &Meta) -> (Diff, Diff) {
    let meta = &claim.meta;
    (
        Diff::of(&meta.labels, &rule.labels, &synced.labels, &template.labels),
        Diff::of(
            &meta.annotations,
            &rule.annotations,
            &synced.annotations,
            &template.annotations,
        ),
    )
}

#[derive(Default)]
struct Diff {
    /// The keys to patch. `None` removes one.
    changes: BTreeMap<Text, Option<Text>>,
    /// The keys that the policy manages afterwards.
    owned: BTreeSet<Text>,
    /// The keys that someone else has set to another value.
    conflicts: Vec<Text>,
}

impl Diff {
    fn of(
        present: &Labels,
        wanted: &BTreeMap<Text, Text>,
        owned: &BTreeSet<Text>,
        template: &Labels,
    ) -> Self {
        let mut diff = Self::default();
        for (key, value) in wanted {
            let is_free = present
                .get(key)
                .is_none_or(|current| current != value && template.get(key) == Some(current));
            let ours = !is_reserved_key(key) && (owned.contains(key) || is_free);
            if ours {
                diff.owned.insert(key.clone());
            }
            match present.get(key) {
                Some(current) if current == value => {}
                _ if ours => diff.changes.extend([(key.clone(), Some(value.clone()))]),
                _ => diff.conflicts.push(key.clone()),
            }
        }
        let removed = owned
            .iter()
            .filter(|key| !wanted.contains_key(*key) && !is_reserved_key(key));
        diff.changes
            .extend(removed.map(|key| (key.clone(), template.get(key).map(Text::from))));
        diff
    }
}
