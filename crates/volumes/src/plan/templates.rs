//! `templateUpdate: Recreate`: whether a re-creation may begin.

use holdkeeper_api::interlock::Restoring;
use holdkeeper_api::k8s::{ClaimTemplate, StatefulSet};
use holdkeeper_api::volumes::{
    ClaimState, ManifestSizes, ResourceQuota, TemplateUpdate, VersionedAnnotation,
};
use holdkeeper_api::{Area, Mode, Quantity, Reason, View, Wait};

use super::builder::PlanBuilder;
use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use super::{growth, preconditions, selection};
use crate::step::Step;
use crate::{flags, reasons};

pub fn next_step(
    input: PlanInput<'_>,
    claims: &[ClaimPlan<'_>],
    builder: &mut PlanBuilder,
) -> Option<Step> {
    let policy = input.policy;
    let set = input.objects.set.as_ref()?;
    let generation = policy.meta.lifecycle.generation;
    let overruled = &mut builder.details.overruled;
    overruled.take_if(|overruled| overruled.generation != generation);
    if policy.spec.template_update == TemplateUpdate::Never {
        return None;
    }
    if let Err(error) = ManifestSizes::read(&set.meta) {
        let wait = reasons::RECORD_UNKNOWN.wait(set.object_ref(), error.to_string());
        builder.waits.push(wait);
        return None;
    }
    let desired = |template| desired_template(input, set, template, claims);
    let templates: Vec<_> = set.templates.iter().map(desired).collect();
    if templates == set.templates {
        builder.details.overruled = None;
        return None;
    }
    if let Err(mut wait) = check(input, set, &templates, claims, builder) {
        if let Some(deadline) = wait.deadline {
            builder.plan.wake_by(deadline);
        }
        // In a dry run the claims never grow, so this wait never ends. Report what would follow.
        if Area::Volumes.mode(input.flags) == Mode::DryRun {
            let message = "would then be deleted and re-created around its pods, with the new claim templates";
            let wait = Reason::DRY_RUN.wait(set.object_ref(), message);
            builder.waits.push(wait);
        }
        let mut current = set.templates.iter();
        if let Some((_, note)) = current.find_map(|it| growth::manifest_note(policy, set, it)) {
            wait = wait.adding(&note);
        }
        builder.waits.push(wait);
        return None;
    }
    let wait = reasons::RECREATING.wait(set.object_ref(), "its claim templates have yet to follow");
    builder.waits.push(wait);
    Some(Step::OpenJournal {
        policy: policy.key().name.clone(),
        set: set.clone(),
        templates,
    })
}

/// What a template should become. Only the oldest policy that covers it may change it, or two
/// policies could undo each other's re-creations.
fn desired_template(
    input: PlanInput<'_>,
    set: &StatefulSet,
    template: &ClaimTemplate,
    claims: &[ClaimPlan<'_>],
) -> ClaimTemplate {
    let mut desired = template.clone();
    let has_older_policy = selection::older_policies(input).any(|older| {
        older.spec.stateful_set_name == input.policy.spec.stateful_set_name
            && selection::template_rule(older, set, template).is_some()
    });
    if !has_older_policy && let Some(rule) = selection::template_rule(input.policy, set, template) {
        if input.flags.get(&flags::RESIZE) == Ok(true) {
            let grown = claims.iter().filter_map(|claim| {
                let target = claim.growth.as_ref()?.recorded_target?;
                let (own, _) = set.template_of(claim.candidate.claim.name())?;
                (own == template).then_some(target)
            });
            desired.size = rule.size.max(grown.max()).unwrap_or(desired.size);
        }
        desired.attributes_class = rule
            .volume_attributes_class_name
            .or(desired.attributes_class);
    }
    desired
}

fn check(
    input: PlanInput<'_>,
    set: &StatefulSet,
    templates: &[ClaimTemplate],
    claims: &[ClaimPlan<'_>],
    builder: &PlanBuilder,
) -> Result<(), Wait> {
    let (objects, flags) = (input.objects, input.flags);
    let subject = || set.object_ref();
    // `status.overruled` with another UID is ignored but kept, since the cache may be stale.
    let overruled = builder.details.overruled.as_ref();
    if overruled.is_some_and(|overruled| overruled.uid == set.meta.uid) {
        let message = "it came back from its re-creation without the new claim templates";
        return Err(reasons::OVERRULED.wait(subject(), message));
    }
    if let Some(wait) = &objects.incomplete {
        return Err(wait.clone().holding_up(subject()));
    }
    // The mark is on the version that would be deleted, so a stale cache cannot hide it.
    Restoring::check(&subject(), [set], input.now)?;
    preconditions::check_deletable(set, &objects.pods)?;
    // The claims must finish first: the size may prove infeasible, and a template is never lowered.
    let unfinished = claims.iter().any(|claim| {
        let template = set.template_of(claim.candidate.claim.name());
        template.is_some_and(|(template, _)| !templates.contains(template))
            && !(claim.state.is_done() || claim.state == ClaimState::Unbound)
    });
    if unfinished || builder.details.restarting.is_some() {
        let message = "its claim templates wait for its claims";
        return Err(reasons::TEMPLATE_AWAITS_CLAIMS.wait(subject(), message));
    }
    // Apply `volumes.max-growth` here too: without a bound claim, nothing else has checked it.
    for (old, new) in set.templates.iter().zip(templates) {
        let claims = claims.iter().map(|claim| &claim.candidate.claim);
        let own = claims.filter(|claim| {
            set.template_of(claim.name())
                .is_some_and(|(it, _)| it == old)
        });
        let reached = own.map(|claim| claim.requested).fold(old.size, Ord::max);
        if new.size > reached {
            growth::check_factor(flags, subject(), reached, new.size)?;
        }
    }
    for quota in &objects.quotas {
        let room = quota.room.get(ResourceQuota::STATEFUL_SETS);
        if room.is_some_and(|room| *room < Quantity::ZERO) {
            let name = quota.name();
            let message = format!("the ResourceQuota {name} would not admit it again");
            let wait = reasons::QUOTA_EXCEEDED.wait(subject(), message);
            return Err(wait.behind(quota.object_ref()));
        }
    }
    preconditions::check_settled(set, &objects.pods, flags, input.now)
}
