//! `claimDeletionPolicy: Delete`: the policy's finalizer, and the deletion of its unused claims.

use holdkeeper_api::k8s::{Claim, StatefulSet};
use holdkeeper_api::volumes::{
    ClaimDeletionPolicy, Policy, PolicySpec, Synced, VersionedAnnotation,
};
use holdkeeper_api::{Event, Flags, Moment, ObjectRef, View};

use super::builder::PlanBuilder;
use super::input::PlanInput;
use super::selection;
use crate::observed::{CandidateClaim, ClaimUsers};
use crate::step::Step;
use crate::{flags, reasons};

/// How many claims one reconcile may delete, so that the live read of their users stays recent.
const MAX_DELETIONS: usize = 50;
/// How many kept claims get an Event of their own.
const MAX_EVENTS: usize = 32;

/// Whether the policy is being deleted, and its unused claims are to be deleted too.
pub fn deletes_claims_now(policy: &Policy, flags: &Flags) -> bool {
    is_deleting(policy) && flags.get(&flags::CLAIM_DELETION) == Ok(true)
}

/// Adds or removes the finalizer of a policy that is not being deleted, to match its spec.
pub fn sync_finalizer(
    PlanInput { policy, flags, .. }: PlanInput<'_>,
    builder: &mut PlanBuilder,
) -> Option<Step> {
    let has_finalizer = policy.meta.has_finalizer(PolicySpec::FINALIZER);
    if policy.spec.claim_deletion_policy == ClaimDeletionPolicy::Retain {
        return has_finalizer.then(|| Step::RemoveFinalizer {
            policy: policy.clone(),
            events: Vec::new(),
        });
    }
    builder.waits.push(match flags.get(&flags::CLAIM_DELETION) {
        Ok(true) => {
            return (!has_finalizer).then(|| Step::AddFinalizer {
                policy: policy.clone(),
            });
        }
        Ok(false) => reasons::DELETION_DISABLED.wait(
            policy.object_ref(),
            "claimDeletionPolicy is Delete, and volumes.claim-deletion is off",
        ),
        Err(wait) => wait.holding_up(policy.object_ref()),
    });
    None
}

/// Deletes the unused claims of a terminating policy, and then removes its finalizer.
pub fn finalize(
    input: PlanInput<'_>,
    users: Option<&ClaimUsers>,
    builder: &mut PlanBuilder,
) -> Vec<Step> {
    let PlanInput {
        policy,
        objects,
        flags,
        now,
    } = input;
    if !policy.meta.has_finalizer(PolicySpec::FINALIZER) {
        return Vec::new();
    }
    let remove_finalizer = |events| Step::RemoveFinalizer {
        policy: policy.clone(),
        events,
    };
    let grace = flags
        .get(&flags::CLAIM_DELETION)
        .and(flags.get(&flags::DELETION_GRACE));
    let (users, grace) = match (users, grace) {
        (Some(users), Ok(grace)) => (users, grace),
        (_, Err(wait)) if is_deleting(policy) => {
            builder.waits.push(wait.holding_up(policy.object_ref()));
            return Vec::new();
        }
        _ => {
            let cause = if policy.spec.suspend {
                "the policy is suspended"
            } else {
                "volumes.claim-deletion is off"
            };
            let message = format!("every claim is kept, since {cause}");
            let deletes = policy.spec.claim_deletion_policy == ClaimDeletionPolicy::Delete;
            let event = deletes.then(|| Event::warning(&**policy, "ClaimKept", message));
            return vec![remove_finalizer(event.into_iter().collect())];
        }
    };
    // The cached policy may be stale. Go on only if the live one has the same metadata.
    if !users.policies.iter().any(|live| live.meta == policy.meta) {
        return Vec::new();
    }

    let deadline = grace.after(policy.meta.lifecycle.deleted.map_or(now, Moment::time));
    let (mut unused, mut kept) = (Vec::new(), Vec::new());
    for CandidateClaim { claim, .. } in objects.claims.iter().filter(|it| belongs_to(policy, it)) {
        if let Some(user) = user_of(claim, policy, users) {
            let wait = reasons::CLAIM_IN_USE.wait(claim.object_ref(), format!("{user} uses it"));
            builder
                .waits
                .push(wait.behind(user.clone()).until(deadline));
            kept.push((&**claim, user));
        } else {
            let message = "nothing uses it, and its policy is deleted";
            let wait = reasons::DELETING.wait(claim.object_ref(), message);
            builder.waits.push(wait);
            unused.push(Step::DeleteClaim {
                claim: claim.target(),
            });
        }
    }
    if unused.is_empty() {
        if kept.is_empty() || deadline <= now {
            return vec![remove_finalizer(kept_events(policy, &kept))];
        }
        builder.plan.wake_by(deadline);
    }
    unused.truncate(MAX_DELETIONS);
    unused
}

fn is_deleting(policy: &Policy) -> bool {
    policy.meta.is_terminating()
        && policy.meta.has_finalizer(PolicySpec::FINALIZER)
        && policy.spec.claim_deletion_policy == ClaimDeletionPolicy::Delete
        && !policy.spec.suspend
}

/// Whether the claim is to be deleted with the policy. Once the StatefulSet is gone, only
/// `deletedWith` in the claim's `Synced` annotation shows that.
fn belongs_to(policy: &Policy, candidate: &CandidateClaim) -> bool {
    let Ok(synced) = Synced::read(&candidate.claim.meta) else {
        return false;
    };
    let marked =
        synced.is_some_and(|synced| synced.deleted_with.as_ref() == Some(&policy.meta.uid));
    let covered = selection::rule(policy, candidate).is_some()
        && selection::ownership_ambiguity(policy, candidate).is_none()
        && !selection::is_precreated(policy, candidate);
    covered || (marked && covers_name(policy, &candidate.claim))
}

/// Whether the policy would cover a claim of this name, if its StatefulSet had the template.
fn covers_name(policy: &Policy, claim: &Claim) -> bool {
    let set = policy.spec.stateful_set_name.as_ref();
    let template = set.and_then(|set| StatefulSet::template_name(set, claim.name()));
    template.is_some() && policy.spec.rule_for(template).is_some()
}

/// An object that uses the claim, and so prevents its deletion.
fn user_of(claim: &Claim, policy: &Policy, users: &ClaimUsers) -> Option<ObjectRef> {
    let (key, name) = (claim.key(), claim.name());
    if let Some(pod) = users.pods.iter().find(|pod| pod.claims.contains(&key.name)) {
        return Some(pod.object_ref());
    }
    if let Some(set) = users.sets.iter().find(|it| it.template_of(name).is_some()) {
        return Some(set.object_ref());
    }
    if let Some(journal) = users.journals.iter().find(|journal| journal.covers(key)) {
        return Some(StatefulSet::KIND.object(&journal.stateful_set));
    }
    let selects = |other: &&Policy| {
        let selector = other.spec.claim_selector.as_ref();
        covers_name(other, claim)
            || selection::selector_matches(other, claim)
            || selector.is_some_and(|selector| selector.matches(&claim.meta.labels))
    };
    let is_other = |other: &&Policy| other.key() != policy.key() && !is_deleting(other);
    if let Some(other) = users.policies.iter().filter(is_other).find(selects) {
        return Some(other.object_ref());
    }
    claim.meta.controller().map(|owner| ObjectRef {
        kind: owner.kind.clone(),
        namespace: key.namespace.clone(),
        name: owner.name.clone(),
    })
}

fn kept_events(policy: &Policy, kept: &[(&Claim, ObjectRef)]) -> Vec<Event> {
    let (mut events, mut names) = (Vec::new(), Vec::new());
    for (claim, user) in kept.iter().take(MAX_EVENTS) {
        let message = format!(
            "kept although the VolumePolicy {} is deleted, since {user} uses it",
            policy.name()
        );
        events.push(Event::warning(*claim, "ClaimKept", message));
        names.push(claim.name());
    }
    if !kept.is_empty() {
        let message = format!(
            "claims that are still in use are kept, {} in all: {}",
            kept.len(),
            names.join(", ")
        );
        events.push(Event::warning(policy, "ClaimKept", message));
    }
    events
}
