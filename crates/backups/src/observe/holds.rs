//! What a schedule's holds depend on.

use holdkeeper_api::backups::{BackupSchedule, PartState};
use holdkeeper_api::k8s::Pod;
use holdkeeper_api::volumes::UnknownFormat;
use holdkeeper_api::{View, Wait};
use holdkeeper_runtime::Cache;

use super::raw_schedule::RawSpec;
use crate::hooks::{HoldRecord, HoldTasks, Mounts, TaskState};

pub struct ObservedHolds {
    pub record: Result<HoldRecord, UnknownFormat>,
    /// This process's task for the hold on record.
    pub task: Option<TaskState>,
    /// The pods of the claims that have no snapshot yet. Empty without hooks.
    pub mounts: Result<Mounts, Wait>,
}

pub fn observe(
    schedule: &BackupSchedule,
    spec: &RawSpec,
    tasks: &HoldTasks,
    cache: &Cache,
) -> ObservedHolds {
    let record = HoldRecord::of(&schedule.meta);
    let hold = record.as_ref().ok().and_then(|record| record.hold.as_ref());
    ObservedHolds {
        task: hold.and_then(|hold| tasks.state_of(schedule.key(), hold)),
        mounts: match (spec.active_hooks(), hold) {
            (Some(_), None) => mounts(schedule, cache),
            _ => Ok(Mounts::new()),
        },
        record,
    }
}

fn mounts(schedule: &BackupSchedule, cache: &Cache) -> Result<Mounts, Wait> {
    let parts = schedule.being_cut().map(|(_, part)| part);
    let planned = parts.filter(|part| part.state == PartState::Planned);
    let mut mounts = Mounts::new();
    for claim in planned.flat_map(|part| &part.claims) {
        let key = schedule.key().sibling(claim.name.clone());
        let pods = cache.find(&Pod::USING_CLAIM, &key)?.complete()?;
        let unfinished = pods.iter().filter(|pod| !pod.is_finished());
        mounts.insert(key.name, unfinished.map(|pod| pod.name().into()).collect());
    }
    Ok(mounts)
}
