//! Carries out a journal, one phase at a time.

mod prepare;
mod replace;
mod state;

use holdkeeper_api::{View, Wait};

use self::state::Swap;
use super::planner::Planner;
use super::rollback;
use crate::restore::journal::{Journal, Phase};
use crate::restore::record::Record;
use crate::restore::step::{Check, Step};

pub fn plan<'a>(planner: &mut Planner<'a>, record: &'a Record<Journal>) -> Result<(), Wait> {
    let journal = record
        .body()
        .map_err(|it| it.holding_up(planner.subject()))?;
    planner.poll(journal.since);
    let restore = planner.restore_with(&journal.restore_uid);
    // A former leader's request can create a journal for a swap that has been done since.
    let done = restore.filter(|it| it.status.details.phase == journal.direction.result());
    if let Some(restore) = done.filter(|_| journal.phase == Phase::Retaining) {
        let step = Step::delete(record, "drop the journal of a finished swap");
        planner.take(step.only_if([Check::Unchanged(restore.target())]));
        return Ok(());
    }
    let mut swap = Swap {
        planner,
        record,
        journal,
        restore,
    };
    swap.report();
    if let Some(rollback) = swap.cause_for_rollback() {
        swap.enter(rollback);
        return Ok(());
    }
    match &journal.phase {
        Phase::RollingBack { failure } => {
            rollback::plan(planner, record, journal, failure.as_deref())
        }
        Phase::Starting => swap.start(),
        _ if !swap.is_protected()? => Ok(()),
        Phase::Retaining => swap.await_other_work(),
        Phase::Stopping => swap.stop(),
        Phase::Reserving => swap.reserve(),
        Phase::Swapping => swap.replace_claims(),
    }
}
