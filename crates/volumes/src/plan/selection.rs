//! Which policy a claim belongs to.

use std::sync::Arc;

use holdkeeper_api::k8s::{Claim, ClaimTemplate, Pod, StatefulSet};
use holdkeeper_api::volumes::{
    ClaimRule, ManifestSizes, Policy, Synced, TemplateUpdate, VersionedAnnotation,
};
use holdkeeper_api::{Quantity, View, Wait};

use super::input::PlanInput;
use super::journal;
use crate::observed::CandidateClaim;
use crate::reasons;

/// Whether a policy's `claimSelector` matches a claim. Labels that a policy has set are ignored, or
/// syncing one could move the claim back and forth between policies.
pub fn selector_matches(policy: &Policy, claim: &Claim) -> bool {
    let Some(selector) = &policy.spec.claim_selector else {
        return false;
    };
    let mut labels = claim.meta.labels.clone();
    if let Ok(Some(synced)) = Synced::read(&claim.meta) {
        labels.retain(|key| !synced.labels.contains(key));
    }
    !selector.is_empty() && selector.matches(&labels)
}

/// What a policy asks of a claim, or `None` if it does not cover it.
pub fn rule(policy: &Policy, candidate: &CandidateClaim) -> Option<ClaimRule> {
    let claim = &candidate.claim;
    if policy.spec.stateful_set_name.is_none() {
        return policy
            .spec
            .rule_for(None)
            .filter(|_| selector_matches(policy, claim));
    }
    let set = named_set(policy, candidate).filter(|set| has_labelled_or_mounts(set, claim))?;
    let (template, _) = set.template_of(claim.name())?;
    template_rule(policy, set, template)
}

/// What a policy asks of a template's claims. Under `Recreate` the size is the largest of the
/// policy's, the template's and the one in `manifest-sizes`. The last applies even if no entry of
/// the policy covers the template.
pub fn template_rule(
    policy: &Policy,
    set: &StatefulSet,
    template: &ClaimTemplate,
) -> Option<ClaimRule> {
    let rule = policy.spec.rule_for(Some(&template.name));
    if policy.spec.template_update == TemplateUpdate::Never {
        return rule;
    }
    let manifest_size = manifest_size(set, template);
    let mut rule = rule.or(manifest_size.map(|_| ClaimRule::default()))?;
    rule.size = rule.size.max(manifest_size).max(Some(template.size));
    Some(rule)
}

/// The template's size in the StatefulSet's `manifest-sizes` annotation.
pub fn manifest_size(set: &StatefulSet, template: &ClaimTemplate) -> Option<Quantity> {
    let manifest = ManifestSizes::read(&set.meta).ok()??;
    manifest.sizes.get(&template.name).copied()
}

/// Fails if the policy must not change a claim that it covers.
pub fn check_ownership(input: PlanInput<'_>, candidate: &CandidateClaim) -> Result<(), Wait> {
    let (policy, claim) = (input.policy, &candidate.claim);
    // While a StatefulSet is deleted for a re-creation, its claims' policy cannot be determined.
    let mut journals = input.objects.journals.iter();
    if candidate.sets.is_empty()
        && let Some(journal) = journals.find(|journal| journal.covers(claim.key()))
    {
        return Err(journal::recreating(journal).holding_up(claim.object_ref()));
    }
    if let Some(wait) = ownership_ambiguity(policy, candidate) {
        return Err(wait);
    }
    for older in older_policies(input) {
        if rule(older, candidate).is_some() && ownership_ambiguity(older, candidate).is_none() {
            let message = format!("the older VolumePolicy {} covers it too", older.name());
            let wait = reasons::POLICY_CONFLICT.wait(claim.object_ref(), message);
            return Err(wait.behind(older.object_ref()));
        }
    }
    Ok(())
}

/// The policies that are older than the one being planned, oldest first.
pub fn older_policies(input: PlanInput<'_>) -> impl Iterator<Item = &Arc<Policy>> {
    let policies = input.objects.policies.iter();
    policies.take_while(move |other| creation_order(other) < creation_order(input.policy))
}

/// Sorts policies oldest first. Creation times are whole seconds, so names break ties.
pub fn creation_order(policy: &Policy) -> impl Ord + use<> {
    (policy.meta.created.time(), policy.key().name.clone())
}

/// Whether the claim's ordinal is one for which a StatefulSet runs a pod.
pub fn is_in_ordinal_range(candidate: &CandidateClaim) -> bool {
    let CandidateClaim { claim, sets, .. } = candidate;
    sets.iter().any(|set| mounts(set, claim.name()))
}

/// Why a claim with the right name may be another workload's.
pub fn ownership_ambiguity(policy: &Policy, candidate: &CandidateClaim) -> Option<Wait> {
    let (set, claim) = (named_set(policy, candidate)?, &candidate.claim);
    let mut others = candidate.sets.iter().filter(|it| it.key() != set.key());
    if let Some(other) = others.find(|other| has_labelled_or_mounts(other, claim)) {
        let name = other.name();
        let message = format!("the StatefulSet {name} has a claim of this name too");
        let wait = reasons::CLAIM_AMBIGUOUS.wait(claim.object_ref(), message);
        return Some(wait.behind(other.object_ref()));
    }
    (!set.has_labelled(claim) && !uses_unlabelled(set, candidate)).then(|| {
        let message = format!(
            "it lacks the labels that the StatefulSet {} gives its claims, and may be another workload's",
            set.name()
        );
        reasons::CLAIM_UNLABELLED.wait(claim.object_ref(), message)
    })
}

/// Whether the policy's StatefulSet uses a claim that it did not create: the claim lacks the
/// selector's labels, or has them only because a policy added them.
pub fn is_precreated(policy: &Policy, candidate: &CandidateClaim) -> bool {
    let synced = Synced::read(&candidate.claim.meta).ok().flatten();
    let added = synced.map(|synced| synced.labels).unwrap_or_default();
    named_set(policy, candidate).is_some_and(|set| {
        let mut labels = set.selector.match_labels.iter();
        !set.has_labelled(&candidate.claim) || labels.any(|(key, _)| added.contains(key))
    })
}

/// Whether a claim without the selector's labels is still the StatefulSet's: it has the ordinal,
/// and neither the claim's labels nor its pods belong to another workload. It may have no pod.
fn uses_unlabelled(set: &StatefulSet, CandidateClaim { claim, pods, .. }: &CandidateClaim) -> bool {
    let mut labels = set.selector.match_labels.iter();
    let is_own =
        |pod: &Arc<Pod>| set.ordinal_of(pod.name()).is_some() && pod.is_selected_by(&set.selector);
    mounts(set, claim.name())
        && labels.all(|(key, value)| claim.meta.labels.get(key).is_none_or(|it| it == value))
        && (pods.is_empty() || pods.iter().any(is_own))
}

fn named_set<'a>(policy: &Policy, candidate: &'a CandidateClaim) -> Option<&'a StatefulSet> {
    let name = policy.spec.stateful_set_name.as_deref()?;
    let set = candidate.sets.iter().find(|set| set.name() == name)?;
    Some(set)
}

fn has_labelled_or_mounts(set: &StatefulSet, claim: &Claim) -> bool {
    set.has_labelled(claim) || mounts(set, claim.name())
}

pub fn mounts(set: &StatefulSet, claim: &str) -> bool {
    set.template_of(claim)
        .is_some_and(|(_, ordinal)| set.ordinals.contains(&ordinal))
}
