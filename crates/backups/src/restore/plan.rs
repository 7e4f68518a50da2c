//! Decides what a restore does next. A pure function.
//!
//! A plan holds only steps that do not depend on one another, since the runtime goes on after one
//! fails. The next reconcile sees their result.

mod claims;
mod finished;
mod keeping;
mod open;
mod placement;
mod planner;
mod preflight;
mod rollback;
mod scale;
mod staging;
mod swap;
mod volumes;

use holdkeeper_api::backups::{RestoreMethod, RestorePhase, VolumeRestore};
use holdkeeper_api::{Flags, Plan, View, Wait};
use jiff::Timestamp;

use self::planner::Planner;
use super::choice::choose;
use super::observed::Observed;
use super::reasons;
use super::step::Step;
use crate::restore::rights;

pub fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let mut planner = Planner::new(observed, flags, now);
    if let Some(journal) = &observed.journal {
        let result = swap::plan(&mut planner, journal);
        planner.wait_on(result);
    } else {
        if let Some(restore) = &observed.restore {
            let result = plan_without_journal(&mut planner, restore);
            planner.wait_on(result);
        }
        keeping::plan(&mut planner);
        claims::remove_stray_marks(&mut planner);
    }
    planner.finish()
}

fn plan_without_journal(planner: &mut Planner, restore: &VolumeRestore) -> Result<(), Wait> {
    let details = &restore.status.details;
    if let Some(wait) = &planner.observed.unreadable {
        return Err(wait.clone().holding_up(restore.object_ref()));
    }
    if restore.meta.is_terminating() {
        finished::clean_up(planner, restore);
        return Ok(());
    }
    if details.phase.is_finished() {
        return finished::plan(planner, restore);
    }
    if !matches!(details.phase, RestorePhase::Pending | RestorePhase::Staging) {
        let message = "its journal was deleted during the swap, so the StatefulSet may be stopped";
        return Err(reasons::JOURNAL_LOST.wait(restore.object_ref(), message));
    }
    let is_irreversible =
        details.phase == RestorePhase::Staging && details.method == Some(RestoreMethod::Create);
    if restore.spec.undo && !is_irreversible {
        planner.details.phase = RestorePhase::Undone;
        return Ok(());
    }
    if restore.meta.is_restored() {
        let message = "Velero brought it back from a backup, so it is not carried out again";
        return Err(reasons::FROM_A_BACKUP.wait(restore.object_ref(), message));
    }
    rights::check(restore.key(), planner.flags, details.method)?;
    if details.slot.is_none() {
        record_choice(planner, restore)
    } else {
        staging::plan(planner, restore)
    }
}

/// The choice is recorded before the snapshots are used, so that pruning spares them.
fn record_choice(planner: &mut Planner, restore: &VolumeRestore) -> Result<(), Wait> {
    let Some((catalog, sets)) = &planner.observed.runs else {
        return Ok(());
    };
    let chosen = choose(restore, None, catalog, sets)?;
    let (set, slot, count) = (
        &restore.spec.stateful_set_name,
        chosen.slot,
        chosen.claims.len(),
    );
    let summary = match chosen.method {
        RestoreMethod::Swap => format!(
            "restore the run of {slot}: stage new volumes ({count}), stop the StatefulSet {set}, swap them in and start it"
        ),
        _ => format!(
            "restore the run of {slot}: create the claims ({count}) of the StatefulSet {set}"
        ),
    };
    let mut details = planner.details.clone();
    details.slot = Some(slot);
    details.method = Some(chosen.method);
    details.claims = chosen.claims;
    planner.take(Step::record(restore, details, summary).starting());
    Ok(())
}

#[cfg(test)]
mod tests;
