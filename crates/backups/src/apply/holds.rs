//! The writes behind each step of a hold, and the start of its tasks.

use holdkeeper_api::backups::{BackupSchedule, keys};
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Meta, Target, View};
use holdkeeper_runtime::{Context, Error, Query, Write};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::create::{check_claims_idle, create, refusal};
use crate::consistency::Consistency;
use crate::hooks::{
    Failure, Hold, HoldJob, HoldRecord, HoldStage, HoldTasks, HookedPod, LivePod, Problem,
    Reservation, TaskState, ThawJob, reasons,
};
use crate::step::{HoldStep, NextUnits, UnitToHold};

/// What became of a unit.
enum Begun {
    /// None of its pods has a hook, so its snapshots were created at once.
    WithoutHold,
    /// Its hold, or its failure, is on record.
    Recorded,
}

pub async fn apply(
    schedule: &BackupSchedule,
    step: &HoldStep,
    tasks: &HoldTasks,
    context: &Context,
) -> Result<(), Error> {
    match step {
        HoldStep::Begin(next) => begin_first(schedule, next, tasks, context).await,
        HoldStep::Record { record, consistent } => {
            for (snapshot, output) in consistent {
                let write = mark(snapshot, Consistency::Application, output.as_deref());
                match context.client.write(write.at_any_version()).await {
                    // It was deleted or replaced, which its run will show.
                    Err(error) if error.is_stale() => {}
                    result => drop(result?),
                }
            }
            write_record(schedule, record, context).await?;
            tasks.forget(schedule.key());
            Ok(())
        }
        // Conditional, since the cache may be behind a former leader's mark.
        HoldStep::Disqualify {
            snapshot,
            mark: value,
        } => context
            .client
            .write(mark(snapshot, *value, None))
            .await
            .map(drop),
        HoldStep::Thaw(hold) => {
            let reservation = tasks.reserve(schedule.key(), hold, usize::MAX)?;
            tokio::spawn(thaw_job(schedule, hold, context).run(reservation));
            Ok(())
        }
    }
}

/// Goes through the units until one is on record. Returns the first wait of one that cannot begin.
async fn begin_first(
    schedule: &BackupSchedule,
    next: &NextUnits,
    tasks: &HoldTasks,
    context: &Context,
) -> Result<(), Error> {
    let (mut remaining, mut outcome) = (next.limit, Ok(()));
    for unit in &next.candidates {
        match begin(schedule, unit, next, tasks, context).await {
            Ok(Begun::WithoutHold) if remaining > unit.backups.len() => {
                remaining -= unit.backups.len();
            }
            Ok(_) => break,
            Err(error @ (Error::Wait(_) | Error::Decode { .. })) => {
                outcome = outcome.and(Err(error));
            }
            Err(error) => return Err(error),
        }
    }
    outcome
}

async fn begin(
    schedule: &BackupSchedule,
    unit: &UnitToHold,
    next: &NextUnits,
    tasks: &HoldTasks,
    context: &Context,
) -> Result<Begun, Error> {
    for backup in unit.backups.iter().filter(|_| next.check_expansions) {
        check_claims_idle(backup, context).await?;
    }
    let mut record = HoldRecord::of(&schedule.meta).map_err(|_| Error::Stale)?;
    let parts = unit.backups.iter().map(|it| it.key.name.clone()).collect();
    let found = running_pods(schedule, unit, context).await?;
    let limits = (next.max_pods, schedule.spec.run_timeout);
    let found = found.and_then(|pods| Ok((HookedPod::all(&pods, next.hooks.run, limits)?, pods)));
    let (hooked, running) = match found {
        Ok(found) => found,
        Err(problem) => {
            record.failure = Some(Failure::new(
                unit.run.clone(),
                parts,
                problem,
                next.hooks.on_error,
            ));
            write_record(schedule, &record, context).await?;
            return Ok(Begun::Recorded);
        }
    };
    if hooked.is_empty() {
        for backup in &unit.backups {
            create(backup, context)
                .await
                .map_err(|error| refusal(backup, error))?;
        }
        return Ok(Begun::WithoutHold);
    }

    for backup in &unit.backups {
        // No pod is held for a snapshot that a quota or a webhook would refuse.
        let tried = context.client.write(backup.create().dry_run()).await;
        tried.map_err(|error| refusal(backup, error))?;
    }
    let job = HoldJob::new(
        hooked,
        &running,
        unit.backups.clone(),
        next.max_hold.0,
        (&context.client, &context.cache),
    );
    let began = Timestamp::now();
    let hold = Hold {
        began,
        deadline: job.longest_duration().after(began),
        run: unit.run.clone(),
        parts,
        pods: job.held_pods(),
        stage: HoldStage::Holding,
    };
    let reservation = tasks.reserve(schedule.key(), &hold, next.max_pods)?;
    check_no_rival(schedule, &hold, tasks, context).await?;
    record.hold = Some(hold.clone());
    write_record(schedule, &record, context).await?;
    // Two leaders may have passed the first check together. Then at least one sees the other here.
    check_no_rival(schedule, &hold, tasks, context)
        .await
        .map_err(|_| Error::Stale)?;
    tokio::spawn(run(job, thaw_job(schedule, &hold, context), reservation));
    Ok(Begun::Recorded)
}

async fn run(job: HoldJob, mut thaw: ThawJob, mut reservation: Reservation) {
    reservation.start();
    let report = job.run(reservation.stopping()).await;
    // If the record or its schedule has gone, no reconcile will start the thaw.
    if !report.unthawed.is_empty() && thaw.is_on_record() != Some(true) {
        thaw.hold.pods = report.unthawed;
        return thaw.run(reservation).await;
    }
    reservation.finish(TaskState::Held(report.into()));
}

fn thaw_job(schedule: &BackupSchedule, hold: &Hold, context: &Context) -> ThawJob {
    ThawJob {
        schedule: schedule.key().clone(),
        hold: hold.clone(),
        client: context.client.clone(),
        cache: context.cache.clone(),
    }
}

/// The inner error is one that fails the unit, where the outer is retried.
async fn running_pods(
    schedule: &BackupSchedule,
    unit: &UnitToHold,
    context: &Context,
) -> Result<Result<Vec<LivePod>, Problem>, Error> {
    let mut running = Vec::new();
    for name in &unit.pods {
        let key = schedule.key().sibling(name.clone());
        match context.client.get::<LivePod>(&key).await {
            Err(error) if error.code() == Some(403) => {
                return Ok(Err(Problem::of_request(&key, &error, &context.client)));
            }
            pod => running.extend(pod?.filter(LivePod::is_running)),
        }
    }
    Ok(Ok(running))
}

/// Fails if another schedule has a conflicting hold on record, as it may from an earlier leader.
async fn check_no_rival(
    schedule: &BackupSchedule,
    hold: &Hold,
    tasks: &HoldTasks,
    context: &Context,
) -> Result<(), Error> {
    /// Decodes whatever the spec holds.
    #[derive(Deserialize)]
    struct AnySchedule {
        metadata: Meta,
    }
    let query = Query::in_namespace(&schedule.key().namespace);
    let all: Vec<AnySchedule> = context
        .client
        .list_as(&BackupSchedule::KIND, &query)
        .await?;
    let conflicts = |other: Hold| other.conflicts_with(hold);
    for AnySchedule { metadata } in all {
        if metadata.key != *schedule.key()
            && HoldRecord::open_hold(&metadata).is_some_and(conflicts)
        {
            tasks.wake_later(schedule.key());
            return Err(reasons::behind_hold(schedule.key(), &metadata.key).into());
        }
    }
    Ok(())
}

async fn write_record(
    schedule: &BackupSchedule,
    record: &HoldRecord,
    context: &Context,
) -> Result<(), Error> {
    let patch = json!({"metadata": {"annotations": {keys::HOLDS: record.encode()}}});
    let write = Write::patch(schedule.target(), patch);
    context.client.write(write).await.map(drop)
}

fn mark(snapshot: &Target, consistency: Consistency, output: Option<&str>) -> Write {
    let annotations = json!({keys::CONSISTENCY: consistency.as_str(), keys::HOOK_OUTPUT: output});
    Write::patch(
        snapshot.clone(),
        json!({"metadata": {"annotations": annotations}}),
    )
}
