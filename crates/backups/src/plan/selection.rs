//! Which claims a run covers.

use holdkeeper_api::backups::{ClaimRef, Output};
use holdkeeper_api::k8s::ClaimPhase;
use holdkeeper_api::{View, Wait};

use super::builder::PlanBuilder;
use super::interlock;
use crate::coverage::is_scratch;
use crate::reasons;

/// The most claims in all unfinished runs together, which keeps a status under half a megabyte.
pub const MAX_CLAIMS: usize = 1000;

#[derive(Default)]
pub struct SelectedClaims {
    pub claims: Vec<ClaimRef>,
    /// Why each of the other selected claims cannot be snapshotted. They fail the run, because
    /// `backupBeforeResize` takes a successful run as a backup of every selected claim.
    pub failures: Vec<String>,
}

/// The claims that a run would cover now. Fails if no run can start.
pub fn select(builder: &mut PlanBuilder<'_>, output: Output<'_>) -> Result<SelectedClaims, Wait> {
    let (observed, subject) = (builder.observed, builder.schedule.object_ref());
    observed.backups.as_ref().map_err(Wait::clone)?;
    observed.class.clone()?;
    let mut selected = SelectedClaims::default();
    let Some(selection) = output.claims() else {
        return Ok(selected);
    };
    if let Some(wait) = &observed.unreadable_claim {
        builder.wait_on(wait.clone());
    }
    let is_group = matches!(output, Output::Group(_));
    let claims = observed.claims.as_ref().map_err(Wait::clone)?.iter();
    let claims = claims.filter(|claim| selection.selects(claim));
    interlock::check_not_restoring(builder, claims.clone().map(|claim| &**claim))?;
    for claim in claims {
        let name = claim.name();
        // A group takes every claim that its selector matches, whatever is recorded here.
        if !is_group && is_scratch(claim) {
            continue;
        }
        if claim.phase != ClaimPhase::Bound {
            if is_group {
                let message =
                    format!("the claim {name} is not bound, which would fail the whole group");
                return Err(reasons::GROUP_NOT_BOUND.wait(claim.object_ref(), message));
            }
            let message = "has no volume, so runs leave it out";
            let wait = reasons::CLAIM_NOT_BOUND.wait(claim.object_ref(), message);
            builder.waits.push(wait);
        } else if claim.meta.is_terminating() {
            // The snapshot controller takes no new snapshot of a claim that is being deleted.
        } else if let Some(cause) = observed.unsupported.get(name) {
            let message = format!("the claim {name} cannot be snapshotted: {cause}");
            if is_group {
                return Err(reasons::GROUP_NOT_POSSIBLE.wait(claim.object_ref(), message));
            }
            let wait = reasons::CANNOT_SNAPSHOT.wait(claim.object_ref(), &message);
            builder.waits.push(wait);
            selected.failures.push(message);
        } else {
            selected.claims.push(ClaimRef {
                name: name.into(),
                uid: claim.meta.uid.clone(),
            });
        }
    }
    match (selected.claims.len(), selected.failures.first()) {
        (0, None) => Err(reasons::NO_CLAIMS.wait(subject, "no bound claim is selected")),
        (0, Some(failure)) => Err(reasons::NO_CLAIMS.wait(
            subject,
            format!("no selected claim is left, since {failure}"),
        )),
        (1..=MAX_CLAIMS, _) => Ok(selected),
        (count, _) => Err(reasons::TOO_MANY_CLAIMS.wait(
            subject,
            format!("{count} claims are selected, and the limit is {MAX_CLAIMS}"),
        )),
    }
}
