//! The decision, as a pure function.

pub mod backlog;
mod builder;
mod contents;
mod deselected;
mod duration_checks;
mod holds;
mod interlock;
mod large_runs;
mod manifest;
pub mod names;
mod prune;
mod runs;
mod schedule;
mod selection;
mod snapshots;
mod start;
#[cfg(test)]
mod tests;
mod timetable;
mod velero;
mod warnings;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, keys};
use holdkeeper_api::{Event, EventType, Flags, Plan};
use jiff::Timestamp;

pub use self::large_runs::pause_after;
pub use self::manifest::{deletion_request, snapshot_patch};
pub use self::snapshots::is_awaited;
pub use self::timetable::Timetable;
pub use self::velero::ScheduleState;
use crate::observe::Observed;
use crate::reasons;
use crate::step::Step;

pub fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
    match observed {
        Observed::Nothing => Plan::default(),
        Observed::Schedule(observed) => schedule::plan(observed, flags, now),
        Observed::VeleroSchedule(observed) => velero::plan(observed, flags, now),
        Observed::Unowned(backups) => Plan {
            notices: unowned(backups),
            ..Plan::default()
        },
    }
}

/// One Event for each former schedule, on its newest backup.
fn unowned(backups: &[Arc<Backup>]) -> Vec<Event> {
    let mut by_slot: Vec<_> = backups.iter().collect();
    by_slot.sort_by_key(|backup| backup.slot());
    let newest: BTreeMap<_, _> = by_slot
        .into_iter()
        .map(|backup| (backup.creator(), backup))
        .collect();
    let event = |backup: &Arc<Backup>| Event {
        about: backup.target(),
        tone: EventType::Warning,
        reason: reasons::UNOWNED.name.into(),
        message: format!(
            "no BackupSchedule owns this and the other backups of the former schedule {}, so none of them is pruned. {}",
            backup.meta.labels.get(keys::SCHEDULE).unwrap_or_default(),
            reasons::UNOWNED.remedy,
        ),
    };
    newest.into_values().map(event).collect()
}
