//! What a policy reports about growth by usage.

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{GrowthCause, TemplateUpdate};
use holdkeeper_api::{Reason, View, Wait, whole_second};
use jiff::Timestamp;

use super::claim_plan::{ClaimPlan, GrowthPlan};
use super::input::PlanInput;
use crate::reasons;
use crate::usage::sample::Problem;
use crate::usage::verdict::Verdict;

/// The reasons that only samples can confirm or end.
const FROM_SAMPLES: [Reason; 7] = [
    reasons::AT_MAX_SIZE,
    reasons::NEAR_MAX_SIZE,
    reasons::USAGE_UNKNOWN,
    reasons::USAGE_NOT_PER_CLAIM,
    reasons::GROWTH_RATIONED,
    reasons::GROWTH_INEFFECTIVE,
    reasons::AWAITING_SAMPLE,
];

pub fn other_autoscaler(claim: &Claim) -> Option<Wait> {
    let mut keys = claim.meta.annotations.iter().map(|(key, _)| key);
    let key = keys.find(|key| {
        *key == "resize.topolvm.io/storage_limit"
            || key.starts_with("volume.autoscaler.kubernetes.io/")
    })?;
    let message = format!("it has the annotation {key}, so autoGrow leaves it to another tool");
    Some(reasons::OTHER_AUTOSCALER.wait(claim.object_ref(), message))
}

/// Adds the waits of a claim that has `autoGrow`. None of them changes its state: a template must
/// still follow a claim that is at its ceiling.
pub fn report(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>) {
    let Some(growth) = &plan.growth else {
        return;
    };
    let claim = &*plan.candidate.claim;
    let verdict = input.assessment(claim).map(|it| &it.verdict);
    let is_mounted = plan.candidate.pods.iter().any(|pod| pod.node.is_some());
    if let Some(until) = growth.rationed_until {
        plan.waits.push(rationed(claim, growth, until));
        plan.requeue_at = Some(plan.requeue_at.map_or(until, |at| at.min(until)));
    } else if is_mounted && verdict == Some(&Verdict::Pending) {
        // A new leader keeps them until it has samples, so that no alert flickers.
        let stored = input.policy.status.standing.waits.iter();
        let own = stored.filter(|wait| wait.subject == claim.object_ref());
        plan.waits.extend(
            own.filter(|wait| FROM_SAMPLES.iter().any(|it| wait.is(it)))
                .cloned(),
        );
    } else if is_mounted && plan.spec.is_none() {
        plan.waits
            .extend(verdict.and_then(|verdict| of_verdict(claim, growth, verdict)));
    }
    plan.waits.extend(backup_skipped(input, claim, growth));
}

fn of_verdict(claim: &Claim, growth: &GrowthPlan, verdict: &Verdict) -> Option<Wait> {
    let max_size = growth.rule.max_size;
    let (reason, message) = match verdict {
        Verdict::Pending | Verdict::Enough | Verdict::Grow { .. } => return None,
        // The expansion has a wait of its own.
        Verdict::Resizing if claim.requested > claim.capacity => return None,
        Verdict::Rationed { until } => return Some(rationed(claim, growth, *until)),
        Verdict::Resizing | Verdict::AwaitingSample => (
            reasons::AWAITING_SAMPLE,
            "it has grown, and no sample shows that yet".to_owned(),
        ),
        Verdict::StuckCondition(kind) => (
            reasons::RESIZE_CONDITION_STUCK,
            format!("it has its size, and cannot grow again while it has the condition {kind}"),
        ),
        Verdict::Unknown(Problem::Unknown(cause)) => (
            reasons::USAGE_UNKNOWN,
            format!("its usage is unknown: {cause}"),
        ),
        Verdict::Unknown(Problem::NotPerClaim) => (
            reasons::USAGE_NOT_PER_CLAIM,
            "the reported file system is much larger than the claim, so others share it".to_owned(),
        ),
        Verdict::Ineffective(GrowthCause::Inodes) => (
            reasons::GROWTH_INEFFECTIVE,
            "it has grown, and its file system has gained no inodes".to_owned(),
        ),
        Verdict::Ineffective(_) => (
            reasons::GROWTH_INEFFECTIVE,
            "it has grown, and its file system has not gained half of that".to_owned(),
        ),
        Verdict::NearMaxSize if claim.requested >= max_size => (
            reasons::NEAR_MAX_SIZE,
            format!("it has reached its maxSize of {max_size}, and cannot grow again"),
        ),
        Verdict::NearMaxSize => (
            reasons::NEAR_MAX_SIZE,
            format!("it is forecast to fill its maxSize of {max_size} in about a week or less"),
        ),
        Verdict::AtMaxSize(cause) => (
            reasons::AT_MAX_SIZE,
            format!("{}, and its maxSize is {max_size}", cause.clause()),
        ),
    };
    Some(reason.wait(claim.object_ref(), message))
}

fn rationed(claim: &Claim, growth: &GrowthPlan, until: Timestamp) -> Wait {
    let limit = growth.rule.max_per_day;
    let message = format!("it has to grow, and has used its maxPerDay of {limit} changes");
    let wait = reasons::GROWTH_RATIONED.wait(claim.object_ref(), message);
    wait.until(whole_second(until))
}

/// Lasts until the schedule has a good run that started after the growth.
fn backup_skipped(input: PlanInput<'_>, claim: &Claim, growth: &GrowthPlan) -> Option<Wait> {
    let last = growth.record.last.filter(|last| last.backup_skipped)?;
    let schedule = input.objects.backup_schedule.as_ref()?.as_ref().ok();
    let succeeded = schedule.and_then(|schedule| schedule.status.details.last_success);
    (succeeded < Some(last.at)).then(|| {
        let message = format!(
            "it grew to {} without a backup, and has had none since",
            last.target
        );
        reasons::BACKUP_SKIPPED.wait(claim.object_ref(), message)
    })
}

/// The waits of the policy as a whole.
pub fn of_policy(input: PlanInput<'_>, claims: &[ClaimPlan<'_>]) -> impl Iterator<Item = Wait> {
    let no_source = input
        .objects
        .usage
        .as_ref()
        .and_then(|usage| usage.as_ref().err());
    let no_source = no_source.map(|wait| wait.clone().holding_up(input.policy.object_ref()));
    no_source.into_iter().chain(manifest_behind(input, claims))
}

/// Holdkeeper cannot see the manifest, so a `size` in the policy stands for it.
fn manifest_behind(input: PlanInput<'_>, claims: &[ClaimPlan<'_>]) -> Option<Wait> {
    let spec = &input.policy.spec;
    let set = input.objects.set.as_ref()?;
    if input.objects.has_webhook || spec.template_update != TemplateUpdate::Recreate {
        return None;
    }
    let template = claims.iter().find_map(|plan| {
        let (template, _) = set.template_of(plan.candidate.claim.name())?;
        let grew = plan.growth.as_ref()?.recorded_target? == template.size;
        let asked = spec.rule_for(Some(&template.name))?.size;
        (grew && asked < Some(template.size)).then_some(template)
    })?;
    let message = format!(
        "its claim template {} has grown to {}, so a manifest with the old size is refused",
        template.name, template.size
    );
    Some(reasons::MANIFEST_BEHIND.wait(set.object_ref(), message))
}
