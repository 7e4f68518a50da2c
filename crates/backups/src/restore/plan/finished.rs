//! A restore that has finished or is being deleted: its undo, its pods, and what it leaves behind.

use holdkeeper_api::backups::{RestoreMethod, RestorePhase, RestoredClaimState, VolumeRestore};
use holdkeeper_api::k8s::ClaimPhase;
use holdkeeper_api::{View, Wait, whole_second};

use super::planner::Planner;
use super::{claims, open};
use crate::restore::new_claims::{is_created_by, name_for};
use crate::restore::reasons;
use crate::restore::rights;
use crate::restore::step::Step;

pub fn plan(planner: &mut Planner, restore: &VolumeRestore) -> Result<(), Wait> {
    let details = &restore.status.details;
    let wants_swap = match details.phase {
        RestorePhase::Restored => restore.spec.undo,
        RestorePhase::Undone => !restore.spec.undo,
        _ => false,
    };
    let undone = wants_swap.then(|| undo(planner, restore));
    // The finalizer stays for an undo that can go ahead.
    if undone != Some(Ok(())) {
        clean_up(planner, restore);
    }
    match details.method {
        _ if details.phase == RestorePhase::Failed => {}
        Some(RestoreMethod::Create) => follow_created_claims(planner, restore),
        _ if undone.is_none() => await_pods(planner, restore),
        _ => {}
    }
    undone.unwrap_or(Ok(()))
}

/// Deletes the scratch claims, and then removes the finalizer.
pub fn clean_up(planner: &mut Planner, restore: &VolumeRestore) {
    let (observed, details) = (planner.observed, &restore.status.details);
    let entries = details
        .claims
        .iter()
        .filter(|_| details.method == Some(RestoreMethod::Swap));
    let scratch = entries.filter_map(|entry| observed.claim(&name_for(restore, &entry.name)));
    for claim in scratch.filter(|it| is_created_by(restore, it) && !it.meta.is_terminating()) {
        planner.take(Step::delete(claim, "delete the scratch claim"));
    }
    if planner.is_idle() {
        planner.ensure_finalizer(restore, false);
    }
}

fn undo(planner: &mut Planner, restore: &VolumeRestore) -> Result<(), Wait> {
    let details = &restore.status.details;
    let expired = |message| reasons::UNDO_EXPIRED.wait(restore.object_ref(), message);
    if details.method != Some(RestoreMethod::Swap) {
        return Err(expired(
            "it replaced no volume, so there is none to bring back",
        ));
    }
    rights::check(restore.key(), planner.flags, details.method)?;
    let record = planner.observed.kept_by(&restore.meta.uid);
    let record = record.ok_or_else(|| expired("it keeps no volumes, or no longer"))?;
    let kept = record.body()?;
    if kept.direction.result() != details.phase || kept.volumes.is_empty() {
        let message = "it waits for the record of its kept volumes";
        return Err(reasons::RESTORING.wait(restore.object_ref(), message));
    }
    open::for_undo(planner, restore, record, kept)?;
    planner.waits.push(reasons::RESTORING.wait(
        restore.object_ref(),
        "its kept volumes are next to be swapped in",
    ));
    Ok(())
}

/// Gives a clone's claims the labels of its StatefulSet, once that exists.
fn follow_created_claims(planner: &mut Planner, restore: &VolumeRestore) {
    let observed = planner.observed;
    for (index, entry) in restore.status.details.claims.iter().enumerate() {
        let claim = observed.claim(&entry.name);
        let Some(claim) =
            claim.filter(|it| is_created_by(restore, it) && !it.meta.is_terminating())
        else {
            continue;
        };
        if let Some(set) = &observed.cached_set {
            let step = claims::add_labels(claim, &set.selector.match_labels);
            planner.plan.steps.extend(step.map(Step::starting));
        }
        if claim.phase == ClaimPhase::Pending {
            let message = "its class makes the volume only when a pod uses it";
            planner
                .waits
                .push(reasons::AWAITING_MOUNT.wait(claim.object_ref(), message));
        } else if let Some(entry) = planner.details.claims.get_mut(index) {
            entry.state = RestoredClaimState::Restored;
        }
    }
}

/// Reports the pods until all have been Ready once. They never cause an undo.
fn await_pods(planner: &mut Planner, restore: &VolumeRestore) {
    let (observed, details) = (planner.observed, &restore.status.details);
    let was_swapped = |state| {
        matches!(
            state,
            RestoredClaimState::Restored | RestoredClaimState::Undone
        )
    };
    if details.ready_at.is_some() {
        return;
    }
    let swapped = details
        .claims
        .iter()
        .filter(|entry| was_swapped(entry.state));
    let unready = observed.cached_set.as_ref().and_then(|set| {
        let ordinal = swapped.clone().find_map(|entry| {
            let (_, ordinal) = set.template_of(&entry.name)?;
            let mut pods = observed.users_of(&entry.name);
            let is_ready = pods.any(|pod| pod.readiness.ready && !pod.meta.is_terminating());
            (set.ordinals.contains(&ordinal) && !is_ready).then_some(ordinal)
        })?;
        Some((set, ordinal))
    });
    match unready {
        Some((set, ordinal)) => {
            let message = format!("the pod {}-{ordinal} is not Ready yet", set.name());
            planner
                .waits
                .push(reasons::PODS_NOT_READY.wait(set.object_ref(), message));
        }
        None => planner.details.ready_at = Some(whole_second(planner.now)),
    }
}
