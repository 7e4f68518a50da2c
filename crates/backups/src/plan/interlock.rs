//! A run waits while one of its claims is being expanded or restored.

use holdkeeper_api::backups::{ClaimRef, Output, PartState, RestoredClaimState};
use holdkeeper_api::interlock::{Obstacle, RUN_FOR_EXPANSION, Restoring, against_run};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Text, View, Wait, whole_second};
use jiff::Timestamp;

use super::builder::PlanBuilder;

/// Clears `status.heldSince` once none of the claims is being expanded. It is not cleared earlier,
/// so an expansion that never ends delays only one run.
pub fn clear_held_since(builder: &mut PlanBuilder<'_>) {
    let (observed, now) = (builder.observed, builder.now);
    let Ok(claims) = &observed.claims else {
        return;
    };
    let selection = builder.schedule.spec.output().and_then(Output::claims);
    let is_covered = |claim: &Claim| {
        let parts = builder.details.runs.iter().flat_map(|run| &run.parts);
        let mut planned = parts
            .filter(|part| part.state == PartState::Planned)
            .flat_map(|part| &part.claims);
        selection.is_some_and(|selection| selection.selects(claim))
            || planned.any(|planned| planned.name == claim.name())
    };
    let blocks_run = |claim: &Claim| {
        against_run(claim, observed.expanding_in_use.contains(claim.name()), now).is_some()
    };
    if builder.details.held_since.is_some()
        && !claims
            .iter()
            .any(|claim| blocks_run(claim) && is_covered(claim))
    {
        builder.details.held_since = None;
    }
}

/// Fails while `find_obstacle` reports an expansion of one of `wanted`, for at most
/// `backups.wait-for-expansion`.
pub fn check(
    builder: &mut PlanBuilder<'_>,
    wanted: &[ClaimRef],
    find_obstacle: fn(&Claim, bool, Timestamp) -> Option<Obstacle>,
) -> Result<(), Wait> {
    let (observed, now) = (builder.observed, builder.now);
    let obstacle = wanted.iter().find_map(|wanted| {
        let mounted = observed.expanding_in_use.contains(&wanted.name);
        find_obstacle(observed.claim(&wanted.name)?, mounted, now)
    });
    if obstacle.is_some() && RUN_FOR_EXPANSION.is_on(builder.flags) {
        builder.details.held_since.get_or_insert(whole_second(now));
    }
    let (subject, since) = (builder.schedule.object_ref(), builder.details.held_since);
    let result = RUN_FOR_EXPANSION.check(&subject, obstacle, builder.flags, since, now);
    if let Some(deadline) = result.as_ref().err().and_then(|wait| wait.deadline) {
        builder.plan.wake_by(deadline);
    }
    result
}

/// Fails while a restore swaps the volume of a selected claim. The restore waits for a run that is
/// recorded, so only a new one checks this.
pub fn check_not_restoring<'a>(
    builder: &PlanBuilder<'_>,
    selected: impl Iterator<Item = &'a Claim>,
) -> Result<(), Wait> {
    let subject = builder.schedule.object_ref();
    Restoring::check(&subject, selected, builder.now)?;
    // Between its deletion and its creation there is no claim to carry the mark.
    let backups = builder.observed.backups.as_deref().unwrap_or_default();
    let was_backed_up = |claim: &Text| backups.iter().any(|it| it.claim.as_ref() == Some(claim));
    for restore in &builder.observed.restores {
        let claims = restore.status.details.claims.iter();
        let mut swapping = claims.filter(|claim| claim.state == RestoredClaimState::Swapping);
        if let Some(claim) = swapping.find(|claim| was_backed_up(&claim.name)) {
            return Err(Restoring::wait_for(subject, restore, &claim.name));
        }
    }
    Ok(())
}
