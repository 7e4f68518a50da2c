//! Warns of claims that a schedule used to back up, and no longer selects. Its runs go on succeeding
//! without them.

use std::collections::BTreeSet;

use holdkeeper_api::View;
use holdkeeper_api::backups::{Output, Progress};

use super::builder::PlanBuilder;
use crate::coverage::needs_backup;
use crate::reasons;

pub fn warn(builder: &mut PlanBuilder<'_>) {
    let (observed, schedule) = (builder.observed, builder.schedule);
    let selection = schedule.spec.output().and_then(Output::claims);
    let (Some(selection), Some(Ok(history))) = (selection, &observed.history) else {
        return;
    };
    // By name, since re-creating a claim is one way to lose its labels.
    let members = history.related.members.values().flatten();
    let backups = history.backups.iter().chain(members);
    let backed_up: BTreeSet<_> = backups
        .filter(|backup| backup.progress != Progress::Leaving)
        .filter_map(|backup| backup.claim.as_deref())
        .collect();
    for claim in backed_up.iter().filter_map(|name| observed.claim(name)) {
        if !selection.selects(claim) && needs_backup(claim) {
            let message = format!(
                "the schedule {} used to back it up, and no longer selects it",
                schedule.name()
            );
            let wait = reasons::NO_LONGER_SELECTED.wait(claim.object_ref(), message);
            builder.waits.push(wait);
        }
    }
}
