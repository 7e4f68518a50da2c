//! Puts back what a swap has changed, and closes its journal.

use holdkeeper_api::k8s::{Claim, Pod};
use holdkeeper_api::{Event, View, Wait};

use super::planner::Planner;
use super::{claims, scale, volumes};
use crate::restore::journal::{ClaimSwap, Direction, Journal};
use crate::restore::reasons;
use crate::restore::record::Record;
use crate::restore::step::{Check, Step};

pub fn plan(
    planner: &mut Planner,
    record: &Record<Journal>,
    journal: &Journal,
    failure: Option<&str>,
) -> Result<(), Wait> {
    let observed = planner.observed;
    let is_our_namespace = observed.namespace_uid.as_ref() == Some(&journal.namespace_uid);
    for swap in &journal.claims {
        withdraw_incoming(planner, journal, swap, is_our_namespace);
    }
    if planner.is_idle() && is_our_namespace {
        for swap in &journal.claims {
            put_claim_back(planner, swap)?;
        }
        if planner.is_idle() {
            scale::start(planner, journal)?;
        }
    }
    if !planner.is_idle() {
        return Ok(());
    }
    for swap in &journal.claims {
        release_outgoing(planner, swap, is_our_namespace);
    }
    if !planner.is_idle() {
        return Ok(());
    }
    if journal.direction == Direction::Restore
        && planner.restore_with(&journal.restore_uid).is_some()
    {
        planner.details.staging_since = None;
        if let Some(failure) = failure {
            planner.fail(failure);
        }
    }
    close(planner, record, journal);
    Ok(())
}

/// Reports the journal's outcome, and deletes it once a live read shows that in the status. Without
/// that order, a restore that lost its journal could begin again, or stay in a phase of the swap.
pub fn close(planner: &mut Planner, record: &Record<Journal>, journal: &Journal) {
    let restore = planner.restore_with(&journal.restore_uid);
    if let Some(phase) = restore.and(journal.outcome()) {
        planner.details.phase = phase;
    }
    if restore.is_none_or(|it| it.status.details == planner.details) {
        let unchanged = restore.map(|it| Check::Unchanged(it.target()));
        planner.take(Step::delete(record, "close the journal").only_if(unchanged));
    }
}

/// A staged volume gets its policy back, so it goes with its scratch claim. A kept one stays kept.
fn withdraw_incoming(
    planner: &mut Planner,
    journal: &Journal,
    swap: &ClaimSwap,
    is_our_namespace: bool,
) {
    let (observed, record) = (planner.observed, &swap.incoming);
    let scratch = observed.claim(&record.claim.name);
    let scratch = scratch.filter(|it| it.meta.uid == record.claim.uid && !it.meta.is_terminating());
    if let Some(scratch) = scratch.filter(|_| planner.restore_with(&journal.restore_uid).is_none())
    {
        planner.take(Step::delete(scratch, "delete the scratch claim"));
    }
    let Some(volume) = observed.volume(record).filter(|it| it.is_retained()) else {
        return;
    };
    let claim = observed.claim(&swap.name).filter(|_| is_our_namespace);
    let is_in_use = claim.is_some_and(|claim| volume.is_bound_to(claim));
    let is_unused_copy =
        journal.direction == Direction::Restore && volume.claim_uid() == Some(&record.claim.uid);
    if volume.is_reserved_for(&observed.key.namespace, &swap.name) {
        planner.take(volumes::unreserve(volume, record, &observed.key));
    } else if is_in_use || is_unused_copy {
        planner.take(volumes::give_back(volume, record));
    }
}

/// Brings back an old claim that someone has deleted, or the StatefulSet would start on an empty one.
fn put_claim_back(planner: &mut Planner, swap: &ClaimSwap) -> Result<(), Wait> {
    let observed = planner.observed;
    let Some((record, volume)) = swap
        .outgoing
        .as_ref()
        .and_then(|it| Some((it, observed.volume(it)?)))
    else {
        return Ok(());
    };
    let is_unsettled = |claim: &Claim| {
        let is_leaving = is_doomed(claim)
            && observed
                .users_of(&swap.name)
                .all(|it| it.meta.is_terminating());
        let is_binding = claim.volume.as_ref() == Some(&record.name) && volume.is_available();
        is_leaving
            || is_binding
            || (volume.is_held_by(&claim.meta.uid) && !volume.is_bound_to(claim))
    };
    match observed.claim(&swap.name) {
        None if volume.is_retained() => volumes::bind(planner, swap, record, volume),
        // The cache still shows a claim that has been deleted.
        Some(claim)
            if is_unsettled(claim)
                || (volume.is_released() && volume.claim_uid() == Some(&claim.meta.uid)) =>
        {
            return Err(reasons::RESTORING.wait(claim.object_ref(), "it is being put back"));
        }
        _ => {}
    }
    Ok(())
}

/// An old volume gets its policy back only while a claim that will stay holds it.
fn release_outgoing(planner: &mut Planner, swap: &ClaimSwap, is_our_namespace: bool) {
    let observed = planner.observed;
    let claim = observed
        .claim(&swap.name)
        .filter(|it| is_our_namespace && !is_doomed(it));
    planner.plan.steps.extend(claim.and_then(claims::unmark));
    let Some((record, volume)) = swap
        .outgoing
        .as_ref()
        .and_then(|it| Some((it, observed.volume(it)?)))
    else {
        return;
    };
    if volume.is_reserved_for(&observed.key.namespace, &swap.name) {
        planner.take(volumes::unreserve(volume, record, &observed.key));
    } else if !volume.is_retained() {
    } else if claim.is_some_and(|claim| volume.is_bound_to(claim)) {
        planner.take(volumes::give_back(volume, record));
    } else {
        let message = format!(
            "its claim {} was deleted during a restore, so its reclaim policy stays Retain",
            planner.key_of(&swap.name)
        );
        planner
            .plan
            .notices
            .push(Event::warning(volume, "LeftRetained", message));
    }
}

/// Whether it is being deleted, or will be when its pod has gone under `whenScaled: Delete`.
fn is_doomed(claim: &Claim) -> bool {
    claim.meta.is_terminating()
        || claim
            .meta
            .lifecycle
            .owners
            .iter()
            .any(|it| it.is(&Pod::KIND))
}
