//! `autoGrow`: turns the verdicts on single claims into desired sizes. From there a growth takes
//! the same path as a size that a person has asked for.

use std::collections::BTreeMap;

use holdkeeper_api::k8s::{Claim, ClaimPhase};
use holdkeeper_api::volumes::{AutoGrow, ClaimState, GrowthCause};
use holdkeeper_api::{Quantity, View};

use super::claim_plan::{ClaimPlan, GrowthPlan};
use super::input::PlanInput;
use super::quota::Headroom;
use super::{selection, usage_waits};
use crate::observed::CandidateClaim;
use crate::reasons;
use crate::usage::record::{Grown, Resize};
use crate::usage::sizing;
use crate::usage::verdict::Verdict;

/// The `autoGrow` of a bound claim that the policy may change.
fn rule(input: PlanInput<'_>, candidate: &CandidateClaim) -> Option<AutoGrow> {
    let template = template_of(input, &candidate.claim);
    let rule = input.policy.spec.auto_grow_for(template)?;
    let is_ours = candidate.claim.phase == ClaimPhase::Bound
        && selection::rule(input.policy, candidate).is_some()
        && selection::check_ownership(input, candidate).is_ok();
    is_ours.then_some(rule)
}

/// The claims whose usage matters, with their rules.
pub fn sampled_claims(input: PlanInput<'_>) -> impl Iterator<Item = (&CandidateClaim, AutoGrow)> {
    let claims = input.objects.claims.iter();
    claims.filter_map(move |candidate| Some((candidate, rule(input, candidate)?)))
}

fn template_of<'a>(input: PlanInput<'a>, claim: &Claim) -> Option<&'a str> {
    let (template, _) = input.objects.set.as_ref()?.template_of(claim.name())?;
    Some(&template.name)
}

/// Raises each claim's desired size to the recorded target of its group, and then to a new one.
pub fn raise_sizes(input: PlanInput<'_>, claims: &mut [ClaimPlan<'_>]) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, plan) in claims.iter_mut().enumerate() {
        if let Some(rule) = admit(input, plan) {
            let template = template_of(input, &plan.candidate.claim).filter(|_| rule.together);
            groups.entry(template.ok_or(index)).or_default().push(index);
        }
    }
    for group in groups.values() {
        follow_record(input, claims, group);
    }
    let mut headroom = Headroom::new(&input.objects.quotas, claims);
    for group in groups.values() {
        follow_verdicts(input, claims, group, &mut headroom);
    }
}

/// Starts the growth plan of a claim that may grow by its usage.
fn admit(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>) -> Option<AutoGrow> {
    let rule = rule(input, plan.candidate)?;
    let claim = &*plan.candidate.claim;
    if let Some(wait) = usage_waits::other_autoscaler(claim) {
        plan.waits.push(wait);
        return None;
    }
    match Grown::of(claim) {
        Ok(record) => {
            plan.growth = Some(GrowthPlan::new(rule, record));
            Some(rule)
        }
        Err(error) => {
            let wait = reasons::RECORD_UNKNOWN.wait(claim.object_ref(), error.to_string());
            plan.add_wait(ClaimState::Blocked, wait);
            None
        }
    }
}

/// This is how siblings catch up after a crash, and how a new replica gets its size.
fn follow_record(input: PlanInput<'_>, claims: &mut [ClaimPlan<'_>], group: &[usize]) {
    let target = |&index: &usize| {
        let (claim, growth) = (
            &claims[index].candidate.claim,
            claims[index].growth.as_ref()?,
        );
        growth.record.target(claim, &growth.rule)
    };
    let Some(target) = group.iter().filter_map(target).max() else {
        return;
    };
    for &index in group {
        if let Some(growth) = &mut claims[index].growth {
            growth.recorded_target = Some(target);
        }
        raise(input, &mut claims[index], target);
    }
}

fn follow_verdicts(
    input: PlanInput<'_>,
    claims: &mut [ClaimPlan<'_>],
    group: &[usize],
    headroom: &mut Headroom,
) {
    let largest = |ask: fn(PlanInput<'_>, &ClaimPlan<'_>) -> Option<(Quantity, GrowthCause)>| {
        let asks = group
            .iter()
            .filter_map(|&index| Some((index, ask(input, &claims[index])?)));
        asks.max_by_key(|(_, (size, _))| *size)
    };
    let Some((decider, (wanted, cause))) = largest(frozen_target).or_else(|| largest(new_target))
    else {
        return;
    };
    let members: Vec<_> = group.iter().map(|&index| &claims[index]).collect();
    let claim = &*claims[decider].candidate.claim;
    let (size, shortage) = headroom.take(&members, wanted);
    let figures = input.assessment(claim).and_then(|it| it.figures);
    let is_growth = size > sizing::present_size(claim, figures.as_ref());
    if let Some((quota, resource)) = shortage {
        let lacks = format!(
            "the ResourceQuota {} lacks the {resource} for {wanted}",
            quota.name
        );
        let message = format!("{}, and {lacks}", cause.clause());
        let subject = claim.object_ref();
        if is_growth {
            let wait =
                reasons::QUOTA_SHORT.wait(subject, format!("{message}, so it grows to {size}"));
            claims[decider].waits.push(wait.behind(quota));
        } else {
            // The claim's state stays, so that the template can follow the size that it has.
            let wait = reasons::QUOTA_EXCEEDED.wait(subject, message);
            claims[decider].waits.push(wait.behind(quota));
        }
    }
    if is_growth {
        if let Some(growth) = &mut claims[decider].growth {
            growth.decision = Some((size, cause));
        }
        for &index in group {
            raise(input, &mut claims[index], size);
        }
    }
}

/// The growth that is waiting for a backup. It stands whatever later samples say.
fn frozen_target(input: PlanInput<'_>, plan: &ClaimPlan<'_>) -> Option<(Quantity, GrowthCause)> {
    let claim = &plan.candidate.claim;
    input.policy.spec.backup_before_resize.as_ref()?;
    input.objects.usage.as_ref()?.as_ref().ok()?;
    let wanted = input.policy.status.details.backup_wanted.as_ref()?;
    let target = wanted.targets.iter().find(|it| it.uid == claim.meta.uid)?;
    let size = target.size.min(plan.growth.as_ref()?.rule.max_size);
    (size > claim.requested).then_some((size, target.cause))
}

/// What a claim's verdict asks for, unless the claim has yet to get a size that was chosen earlier.
fn new_target(input: PlanInput<'_>, plan: &ClaimPlan<'_>) -> Option<(Quantity, GrowthCause)> {
    let claim = &plan.candidate.claim;
    let chosen = plan.rule.size.max(plan.growth.as_ref()?.recorded_target);
    match input.assessment(claim)?.verdict {
        Verdict::Grow { to, cause } if chosen <= Some(claim.requested) => Some((to, cause)),
        _ => None,
    }
}

fn raise(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>, size: Quantity) {
    let claim = &plan.candidate.claim;
    let Some(growth) = &mut plan.growth else {
        return;
    };
    let rationed = growth.record.rationed_until(&growth.rule, input.now);
    if let Some(until) = rationed.filter(|_| size > claim.requested) {
        growth.rationed_until = Some(until);
        // The template waits for it, and does not force the size on it.
        plan.state = plan.state.min(ClaimState::Pending);
    } else {
        plan.rule.size = plan.rule.size.max(Some(size));
    }
}

/// Adds the annotation to a change of the claim's spec, and says why the size changes.
pub fn record(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>) {
    let claim = &plan.candidate.claim;
    let (Some(growth), Some(change)) = (&plan.growth, &mut plan.spec) else {
        return;
    };
    let mut record = growth.record.clone();
    record.add_time(input.now);
    match change.size {
        Some(size) if size > claim.requested => {
            let assessment = input.assessment(claim);
            let cause = match (growth.decision, assessment.map(|it| &it.verdict)) {
                (Some((_, cause)), _) | (_, Some(&Verdict::Grow { cause, .. })) => cause,
                _ => GrowthCause::Sibling,
            };
            let cause = (Some(size) > plan.floor).then_some(cause);
            let sample = assessment.and_then(|it| it.figures);
            record.last = Some(Resize {
                from: sizing::present_size(claim, sample.as_ref()).min(size),
                target: size,
                at: input.now,
                cause,
                sample,
                backup_skipped: plan.skips_backup,
            });
            if let Some(cause) = cause {
                change.size_note = Some(cause.clause().to_owned());
            }
        }
        Some(lower) => record.last.iter_mut().for_each(|last| last.target = lower),
        None => {}
    }
    change.grown = Some(record);
}
