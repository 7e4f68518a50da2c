//! An expansion waits while a snapshot of its claim is being taken, and any change to a claim's spec
//! while it is being restored.

use std::sync::Arc;

use holdkeeper_api::View;
use holdkeeper_api::interlock::{self, Growth, Restoring};
use holdkeeper_api::volumes::ClaimState;

use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use crate::step::{RequiredIntent, Step};

/// Holds back a change to a claim that a restore is about to replace. The restore's mark is on the
/// claim, so a patch that was planned without seeing it conflicts.
pub fn wait_for_restore(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>) {
    let claim = &*plan.candidate.claim;
    if plan.spec.is_some()
        && let Err(wait) = Restoring::check(&claim.object_ref(), [claim], input.now)
    {
        plan.spec = None;
        plan.requeue_at = wait.deadline;
        plan.add_wait(ClaimState::Pending, wait);
    }
}

/// Holds back an expansion during a snapshot, or else says which intent to write before it.
pub fn wait_for_snapshot(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>) {
    let PlanInput { flags, now, .. } = input;
    let candidate = plan.candidate;
    let Some(change) = plan.spec.as_mut().filter(|it| it.size.is_some()) else {
        return;
    };
    let schedules = input.objects.schedules.iter().map(Arc::as_ref);
    let snapshot = interlock::cut_of(candidate.claim.key(), schedules, now);
    let (state, wait) = match interlock::growth(&candidate.claim, snapshot, flags, now) {
        Ok(Growth::Go) => return,
        Ok(Growth::Announce(intent)) => {
            change.required_intent = Some(RequiredIntent {
                intent,
                recorded: plan.recorded_intent,
            });
            return;
        }
        Ok(Growth::Yield(intent, wait)) => {
            plan.intent = Some(intent);
            plan.requeue_at = Some(intent.until);
            (ClaimState::Pending, wait)
        }
        Err(wait) => (ClaimState::Blocked, wait),
    };
    plan.spec = None;
    plan.add_wait(state, wait);
}

/// Writes or removes the intent of a claim that gets no other write.
pub fn step(plan: &ClaimPlan<'_>) -> Option<Step> {
    let needs_write = plan.intent != plan.recorded_intent && plan.step().is_none();
    needs_write.then(|| Step::SetIntent {
        claim: plan.candidate.claim.target(),
        intent: plan.intent,
    })
}
