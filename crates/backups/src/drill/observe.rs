//! Gathers what a drill depends on, besides its schedule and the namespace's claims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupSchedule};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Text, View, Wait};
use holdkeeper_runtime::{Cache, Error, Observer};

use super::job::Job;
use super::record::{Drill, DrillRecord, job_key};
use super::{nodes, reasons};
use crate::catalog::Catalog;

pub struct ObservedDrill {
    /// The finished runs that the schedule owns.
    pub catalog: Result<Catalog, Wait>,
    /// What exists under the name of the running drill's Job, if it has one.
    pub job: Result<Option<Job>, Wait>,
    /// The nodes to try, by the name of each copy that needs one.
    pub candidates: BTreeMap<Text, Vec<Text>>,
}

/// It cannot fail, since no trouble with a drill may stop the schedule's backups.
pub async fn observe(
    schedule: &BackupSchedule,
    owned: Result<&Vec<Arc<Backup>>, &Wait>,
    observer: &Observer<'_>,
) -> ObservedDrill {
    let mut found = ObservedDrill {
        catalog: owned
            .map_err(Wait::clone)
            .and_then(|it| own_runs(schedule, it, observer.cache)),
        job: Ok(None),
        candidates: BTreeMap::new(),
    };
    let record = DrillRecord::of(schedule).unwrap_or_default();
    let Some(drill) = record.running() else {
        return found;
    };
    if let Ok(catalog) = &found.catalog {
        found.candidates = candidates(schedule, drill, catalog, observer.cache);
    }
    if drill.cron_job.is_some() {
        let job = observer.live.get(&job_key(schedule)).await;
        found.job = job.map_err(|error| blocked(schedule, "read the drill's Job", &error));
    }
    found
}

/// The wait for a request of a drill that failed.
pub fn blocked(schedule: &BackupSchedule, action: &str, error: &Error) -> Wait {
    let lacks_role = error
        .api()
        .is_some_and(|api| api.code == 403 && api.message.contains("API group \"batch\""));
    let message = if lacks_role {
        format!(
            "cannot {action} without a RoleBinding in this namespace from the ClusterRole holdkeeper-verify to Holdkeeper's ServiceAccount"
        )
    } else {
        format!("cannot {action}: {error}")
    };
    reasons::BLOCKED.wait(schedule.object_ref(), message)
}

fn own_runs(
    schedule: &BackupSchedule,
    owned: &[Arc<Backup>],
    cache: &Cache,
) -> Result<Catalog, Wait> {
    let names: BTreeSet<_> = owned.iter().map(|backup| backup.name()).collect();
    let open = &schedule.status.details.runs;
    let mut catalog = Catalog::cached(schedule.key(), cache)?;
    catalog.runs.retain(|run| {
        run.backups().any(|backup| names.contains(backup.name()))
            && !open.iter().any(|open| open.slot == run.slot)
    });
    Ok(catalog)
}

fn candidates(
    schedule: &BackupSchedule,
    drill: &Drill,
    catalog: &Catalog,
    cache: &Cache,
) -> BTreeMap<Text, Vec<Text>> {
    let (mut candidates, mut others) = (BTreeMap::new(), None);
    let snapshots = catalog
        .at(drill.run)
        .into_iter()
        .flat_map(|run| &run.snapshots);
    for snapshot in snapshots.filter(|it| !drill.mounted.contains(&it.claim)) {
        let name = drill.copy_name(schedule, &snapshot.claim);
        if let Ok(Some(copy)) = cache.get::<Claim>(&schedule.key().sibling(name.clone()))
            && nodes::awaits_node(&copy, cache)
        {
            let others = others.get_or_insert_with(|| nodes::across_zones(cache));
            let source = schedule.key().sibling(snapshot.claim.clone());
            candidates.insert(name, nodes::candidates(&source, others, cache));
        }
    }
    candidates
}
