//! The writes behind each step of a drill.

use std::collections::BTreeSet;

use holdkeeper_api::backups::{BackupSchedule, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Event, Target, Text, View};
use holdkeeper_runtime::{Client, Context, Error, Write};
use serde_json::json;

use super::job::{ClaimSets, CronJob, Job};
use super::nodes::NODES_TRIED;
use super::observe::blocked;
use super::reasons;
use super::record::{DrillRecord, creator, job_key};
use super::step::DrillStep;
use crate::claim_spec::SELECTED_NODE;

/// A refusal becomes a warning, so that a schedule whose backups work stays Ready.
pub async fn apply(
    schedule: &BackupSchedule,
    step: &DrillStep,
    context: &Context,
) -> Result<(), Error> {
    match carry_out(schedule, step, context).await {
        Err(error) if error.is_refusal() => {
            Err(blocked(schedule, &step.to_string(), &error).into())
        }
        result => result.map_err(Error::stale_if_exists),
    }
}

async fn carry_out(
    schedule: &BackupSchedule,
    step: &DrillStep,
    context: &Context,
) -> Result<(), Error> {
    let client = &context.client;
    let record = DrillRecord::of(schedule).map_err(|_| Error::Stale)?;
    if let Some(mut next) = step.recorded(record.clone()) {
        if let (DrillStep::Begin { claims, .. }, Some(drill)) = (step, &mut next.current)
            && let Some(name) = &drill.cron_job
        {
            drill.mounted = checked_cron_job(schedule, name, claims, client).await?.1;
        }
        let patch = json!({"metadata": {"annotations": {keys::DRILL: next.encode()}}});
        client.write(Write::patch(schedule.target(), patch)).await?;
        if let Some(event) = event_for(schedule, step) {
            context.announce(event);
        }
        return Ok(());
    }

    // After a change of leader, the cache may show a drill that has ended, or lack one that runs.
    let live = client.get::<BackupSchedule>(schedule.key()).await?;
    if live.is_none_or(|live| DrillRecord::of(&live).ok().as_ref() != Some(&record)) {
        return Err(Error::Stale);
    }
    match step {
        DrillStep::CreateCopies(copies) => {
            for (name, manifest) in copies {
                let key = schedule.key().sibling(name.clone());
                client
                    .write(Write::create(Claim::KIND, &key, manifest.clone()))
                    .await?;
            }
        }
        DrillStep::SelectNode { copy, node, tried } => {
            let annotations = json!({SELECTED_NODE: node, NODES_TRIED: tried.to_string()});
            let patch = json!({"metadata": {"annotations": annotations}});
            client.write(Write::patch(copy.clone(), patch)).await?;
        }
        DrillStep::CreateJob { drill, claims } => {
            let name = drill.cron_job.as_ref().ok_or(Error::Stale)?;
            // It may have been edited since the drill began, to mount another backed-up claim.
            let (cron_job, mounted) = checked_cron_job(schedule, name, claims, client).await?;
            let manifest = cron_job.job(schedule, drill, &mounted);
            client
                .write(Write::create(Job::KIND, &job_key(schedule), manifest))
                .await?;
        }
        DrillStep::MarkVerified(backups, time) => {
            for backup in backups {
                let patch = json!({"metadata": {"annotations": {keys::VERIFIED: time}}});
                client
                    .write(Write::patch(backup.clone(), patch).at_any_version())
                    .await?;
            }
        }
        DrillStep::CleanUp(copies) => clean_up(schedule, &record, copies, client).await?,
        DrillStep::Begin { .. } | DrillStep::End(_) | DrillStep::Close => {}
    }
    Ok(())
}

/// The CronJob, and the backed-up claims that it mounts.
async fn checked_cron_job(
    schedule: &BackupSchedule,
    name: &Text,
    claims: &ClaimSets,
    client: &Client,
) -> Result<(CronJob, BTreeSet<Text>), Error> {
    let key = schedule.key().sibling(name.clone());
    let refuse = |cause: &str| {
        let message = format!("verify.cronJobName: the CronJob {name} {cause}");
        let wait = reasons::BLOCKED.wait(schedule.object_ref(), message);
        wait.behind(CronJob::KIND.object(&key))
    };
    let cron_job = client.get::<CronJob>(&key).await?;
    let cron_job = cron_job.ok_or_else(|| refuse("does not exist"))?;
    let mounted = cron_job.check(schedule.name(), claims);
    Ok((cron_job, mounted.map_err(|cause| refuse(&cause))?))
}

/// The Job goes first: a claim is not removed while a pod names it, even one that has finished.
async fn clean_up(
    schedule: &BackupSchedule,
    record: &DrillRecord,
    copies: &[Target],
    client: &Client,
) -> Result<(), Error> {
    // Without a mark, the record was lost.
    let has_job = record
        .current
        .as_ref()
        .is_some_and(|it| it.cron_job.is_some());
    let job = if has_job || record.mark.is_none() {
        match client.get::<Job>(&job_key(schedule)).await {
            // The copies must go even if the namespace has withdrawn the right, or never gave it.
            Err(error) if error.code() == Some(403) => None,
            job => job?,
        }
    } else {
        None
    };
    let job = job.filter(|job| {
        creator(job.meta()) == Some(&schedule.meta.uid)
            && record.running().is_none_or(|drill| !job.is_of(drill))
    });
    for target in job.map(|job| job.target()).iter().chain(copies) {
        match client
            .write(Write::delete(target.clone()).at_any_version())
            .await
        {
            Err(error) if !error.is_stale() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn event_for(schedule: &BackupSchedule, step: &DrillStep) -> Option<Event> {
    Some(match step {
        DrillStep::End(Some(outcome)) if outcome.failure.is_some() => {
            Event::warning(schedule, "DrillFailed", outcome.describe())
        }
        DrillStep::End(Some(outcome)) => Event::normal(schedule, "DrillPassed", outcome.describe()),
        DrillStep::End(None) => {
            let message = "the drill was called off, since verify or a flag has changed";
            Event::normal(schedule, "DrillCalledOff", message)
        }
        _ => return None,
    })
}
