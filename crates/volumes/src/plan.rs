//! Plans the steps and the status of one policy. It does no I/O.

mod auto_grow;
mod backup_first;
mod builder;
mod claim_plan;
mod claims;
mod deletion;
mod growth;
mod input;
mod interlock;
mod journal;
mod metadata;
mod preconditions;
mod progress;
mod quota;
mod restart;
mod selection;
mod templates;
mod usage_waits;

use holdkeeper_api::k8s::StatefulSet;
use holdkeeper_api::volumes::Policy;
use holdkeeper_api::{Flags, Plan, View, Wait};
use jiff::Timestamp;

pub use self::auto_grow::sampled_claims;
use self::builder::PlanBuilder;
use self::claim_plan::ClaimPlan;
pub use self::claims::plan_claims;
pub use self::deletion::deletes_claims_now;
pub use self::input::PlanInput;
pub use self::metadata::needs_template_metadata;
pub use self::preconditions::is_safe_to_delete;
pub use self::selection::{creation_order, mounts, selector_matches};
use crate::observed::{EvictionState, Observed};
use crate::reasons;
use crate::step::Step;

pub fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let mut builder = PlanBuilder::default();
    let policy = observed.policy.as_ref().map(|(policy, _)| &**policy);
    if let Some(policy) = policy {
        builder.details = policy.status.details.clone();
    }
    // Re-creations come first: while a StatefulSet is deleted, nothing replaces its pods.
    for observed in &observed.recreations {
        let step = journal::next_step(observed, policy, flags, now, &mut builder);
        builder.plan.steps.extend(step);
    }
    let Some((policy, objects)) = &observed.policy else {
        return builder.plan;
    };
    match objects {
        Ok(objects) => {
            let input = PlanInput {
                policy,
                objects,
                flags,
                now,
            };
            if policy.meta.is_terminating() {
                let steps = deletion::finalize(input, observed.users.as_ref(), &mut builder);
                builder.plan.steps.extend(steps);
            } else {
                plan_changes(input, observed.eviction, &mut builder);
            }
        }
        Err(wait) => {
            let wait = wait.clone().holding_up(policy.object_ref());
            builder.waits.push(wait);
        }
    }
    builder.build(policy)
}

/// Plans for a policy that is not being deleted.
fn plan_changes(input: PlanInput<'_>, eviction: EvictionState, builder: &mut PlanBuilder) {
    let PlanInput {
        policy, objects, ..
    } = input;
    let mut journals = objects.journals.iter();
    let journal = journals
        .find(|journal| policy.spec.stateful_set_name.as_ref() == Some(&journal.stateful_set.name));
    if let Some(journal) = journal {
        builder.waits.push(journal::recreating(journal));
        if objects.set.is_none() {
            return;
        }
    }
    builder
        .waits
        .extend(missing_reference(policy, objects.set.as_deref()));
    builder.waits.extend(implausible_sizes(policy));
    let claims = plan_claims(input);
    if let Some(selector) = &policy.spec.claim_selector {
        let subject = policy.object_ref();
        builder.waits.extend(selector.size_warning(subject.clone()));
        if claims.is_empty() {
            let wait = reasons::NO_CLAIMS.wait(subject, "the selector picks no claim");
            builder.waits.push(wait);
        }
    }
    builder.waits.extend(usage_waits::of_policy(input, &claims));
    builder.add_claims(&claims);

    // Every step that starts something goes into `new_steps`, so that `spec.suspend` holds it back.
    let mut new_steps: Vec<_> = claims.iter().filter_map(ClaimPlan::step).collect();
    new_steps.extend(claims.iter().filter_map(interlock::step));
    new_steps.extend(backup_first::next_step(input, &claims, builder));
    new_steps.extend(metadata::remove_from_uncovered(input));
    new_steps.extend(restart::next_step(input, &claims, eviction, builder));
    if journal.is_none() {
        new_steps.extend(templates::next_step(input, &claims, builder));
    }
    new_steps.extend(deletion::sync_finalizer(input, builder));
    if !policy.spec.suspend {
        builder.plan.steps.extend(new_steps);
    } else if !new_steps.is_empty() {
        let message = "the policy is suspended, and has work to do";
        let wait = reasons::SUSPENDED.wait(policy.object_ref(), message);
        builder.waits.insert(0, wait);
    }
}

/// Warns of a size that lacks its unit, such as `20` or `500m`. No claim would ever grow to it.
fn implausible_sizes(policy: &Policy) -> Option<Wait> {
    let entries = policy.spec.claims.iter();
    let sizes = entries.flat_map(|it| [it.rule.size, it.auto_grow.map(|rule| rule.max_size)]);
    let size = sizes.flatten().find(|size| size.bytes() < 1_000_000)?;
    let message = format!(
        "the size {size} is less than a megabyte: a number without a unit is in bytes, and m is a thousandth"
    );
    Some(reasons::SIZE_IMPLAUSIBLE.wait(policy.object_ref(), message))
}

/// Reports a StatefulSet or claim template that the policy names and that does not exist.
fn missing_reference(policy: &Policy, set: Option<&StatefulSet>) -> Option<Wait> {
    let name = policy.spec.stateful_set_name.as_ref()?;
    let blocker = StatefulSet::KIND.object(&policy.key().sibling(name.clone()));
    let Some(set) = set else {
        let message = format!("the StatefulSet {name} does not exist");
        let wait = reasons::STATEFUL_SET_MISSING.wait(policy.object_ref(), message);
        return Some(wait.behind(blocker));
    };
    let present: Vec<_> = set.templates.iter().map(|it| it.name.as_str()).collect();
    let rules = policy.spec.claims.iter();
    let named = rules.filter_map(|entry| entry.rule.template_name.as_deref());
    let absent: Vec<_> = named.filter(|name| !present.contains(name)).collect();
    let (absent, present) = (absent.join(", "), present.join(", "));
    let message = format!("the StatefulSet {name} has no claim template {absent}");
    let message = match (absent.is_empty(), present.is_empty()) {
        (_, true) => message.trim_end().to_owned(),
        (true, false) => return None,
        (false, false) => format!("{message}, only {present}"),
    };
    let wait = reasons::TEMPLATE_MISSING.wait(policy.object_ref(), message);
    Some(wait.behind(blocker))
}

#[cfg(test)]
mod tests;
