//! A run waits while one of its claims is being expanded.

use holdkeeper_api::backups::{ClaimRef, Output, PartState};
use holdkeeper_api::interlock::{Obstacle, RUN_FOR_EXPANSION, against_run};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{View, Wait, whole_second};
use jiff::Timestamp;

use super::draft::Draft;

/// Clears `status.heldSince` once none of the claims is being expanded. It is not cleared earlier,
/// so an expansion that never ends delays only one run.
pub fn reset(draft: &mut Draft<'_>) {
    let (observed, now) = (draft.observed, draft.now);
    let Ok(claims) = &observed.claims else {
        return;
    };
    let selection = draft.schedule.spec.output().and_then(Output::claims);
    let is_ours = |claim: &Claim| {
        let parts = draft.details.runs.iter().flat_map(|run| &run.parts);
        let mut planned = parts
            .filter(|part| part.state == PartState::Planned)
            .flat_map(|part| &part.claims);
        selection.is_some_and(|selection| selection.matches(&claim.meta.labels))
            || planned.any(|planned| planned.name == claim.name())
    };
    let is_growing =
        |claim: &Claim| against_run(claim, observed.mounted.contains(claim.name()), now).is_some();
    if draft.details.held_since.is_some()
        && !claims
            .iter()
            .any(|claim| is_growing(claim) && is_ours(claim))
    {
        draft.details.held_since = None;
    }
}

/// Fails if `against` finds an obstacle on one of `wanted`, until `backups.wait-for-expansion`
/// ends.
pub fn check(
    draft: &mut Draft<'_>,
    wanted: &[ClaimRef],
    against: fn(&Claim, bool, Timestamp) -> Option<Obstacle>,
) -> Result<(), Wait> {
    let (observed, now) = (draft.observed, draft.now);
    let obstacle = wanted.iter().find_map(|wanted| {
        let mounted = observed.mounted.contains(&wanted.name);
        against(observed.claim(&wanted.name)?, mounted, now)
    });
    if obstacle.is_some() && RUN_FOR_EXPANSION.is_on(draft.flags) {
        draft.details.held_since.get_or_insert(whole_second(now));
    }
    let (subject, since) = (draft.schedule.object_ref(), draft.details.held_since);
    let result = RUN_FOR_EXPANSION.check(&subject, obstacle, draft.flags, since, now);
    if let Some(deadline) = result.as_ref().err().and_then(|wait| wait.deadline) {
        draft.plan.wake_by(deadline);
    }
    result
}

/// Whether a snapshot's claims are still to be read live before it is created.
pub fn applies(draft: &Draft<'_>) -> bool {
    RUN_FOR_EXPANSION.applies(draft.flags, draft.details.held_since, draft.now)
}
