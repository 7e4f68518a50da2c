//! `holdkeeper backup now`.

use std::time::Duration;

use anyhow::{Context as _, bail};
use holdkeeper_api::backups::{BackupSchedule, RequestState, RunResult, keys};
use holdkeeper_api::{Area, FlagValue, Key, TimeSpan, View};
use holdkeeper_runtime::{Client, ClusterArgs, FlagSource, Write};
use jiff::Timestamp;
use serde_json::json;

use super::args::ScheduleArgs;
use super::print::print_line;
use super::runs;

/// How often the annotation patch is tried. It conflicts with the controller's status writes.
const ATTEMPTS: usize = 20;
const POLL: Duration = Duration::from_millis(500);
/// How often a command without `--wait` looks whether the run has started.
const START_POLLS: usize = 4;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// Holds the run's backups from their creation, so that no later run prunes them
    #[arg(long)]
    hold: bool,
    /// Waits for the run, and exits non-zero unless it succeeds
    #[arg(long)]
    wait: bool,
    /// Gives up waiting after this long; the run goes on
    #[arg(long, requires = "wait", value_parser = TimeSpan::parse, value_name = "DURATION")]
    timeout: Option<TimeSpan>,
}

pub async fn request(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let key = options.schedule.key(&client);
    let token = request_run(&client, &key, options.hold).await?;
    print_line(&format!("asked {key} for a run, with the token {token}"))?;
    if let Some(cause) = FlagSource::inactivity(&client, Area::Backups).await {
        let message = format!("the request stands, but no run starts: {cause}");
        anyhow::ensure!(!options.wait, message);
        return print_line(&message);
    }
    if !options.wait {
        return print_start(&client, &key, &token).await;
    }
    match options.timeout {
        Some(limit) => tokio::time::timeout(limit.0, wait_for_run(&client, &key, &token))
            .await
            .ok()
            .with_context(|| {
                format!("the run has not finished within {limit}; the request stands")
            })?,
        None => wait_for_run(&client, &key, &token).await,
    }
}

/// Requests a run and returns its token. A request that is already waiting is reused, unless it
/// lacks a hold that is wanted. It is never overwritten, since its author waits for that token.
async fn request_run(client: &Client, key: &Key, hold: bool) -> anyhow::Result<String> {
    let (suffix, mut obstacle) = (if hold { keys::HOLD_SUFFIX } else { "" }, "");
    for _ in 0..ATTEMPTS {
        let schedule = read(client, key).await?;
        if let Some(token) = schedule.waiting_request() {
            if token.ends_with(suffix) {
                return Ok(token.to_owned());
            }
            obstacle = "has an earlier request without a hold, whose run has not started";
            tokio::time::sleep(POLL).await;
            continue;
        }
        obstacle = "keeps changing";
        let token = format!("{}{suffix}", Timestamp::now());
        let patch = json!({"metadata": {"annotations": {keys::RUN_REQUESTED: token}}});
        match client.write(Write::patch(schedule.target(), patch)).await {
            Ok(_) => return Ok(token),
            Err(error) if error.is_stale() => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("the BackupSchedule {key} {obstacle}; try again")
}

async fn wait_for_run(client: &Client, key: &Key, token: &str) -> anyhow::Result<()> {
    let mut printed = Vec::new();
    loop {
        let schedule = read(client, key).await?;
        match schedule.request(token) {
            None => bail!("the request was replaced before its run started"),
            Some(RequestState::Finished(outcome)) => match outcome.result {
                RunResult::Succeeded => {
                    print_backups(client, key, token).await?;
                    return print_line(&format!("succeeded: {}", outcome.message));
                }
                RunResult::Failed => {
                    print_backups(client, key, token).await?;
                    bail!("the run failed: {}", outcome.message)
                }
            },
            Some(RequestState::Waiting | RequestState::Running(_)) => {}
        }
        let object = schedule.object_ref();
        let waits = schedule.status.standing.waits;
        for wait in waits.iter().filter(|wait| !printed.contains(*wait)) {
            print_line(&format!("{}: {}", wait.reason, wait.shown_under(&object)))?;
        }
        printed = waits;
        tokio::time::sleep(POLL).await;
    }
}

/// Prints the run's slot and backups, if it starts within a moment.
async fn print_start(client: &Client, key: &Key, token: &str) -> anyhow::Result<()> {
    for _ in 0..START_POLLS {
        match read(client, key).await?.request(token) {
            Some(RequestState::Running(run)) => {
                print_line(&format!("started the run of {}", run.slot))?;
                for part in &run.parts {
                    print_line(&format!("  {} {}", run.kind.api().name, part.name))?;
                }
                return Ok(());
            }
            Some(RequestState::Finished(outcome)) => {
                print_backups(client, key, token).await?;
                return print_line(&outcome.message);
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
    print_line("the run has not started yet; --wait shows why")
}

/// Prints what a finished run has made. A user who may not list that still gets the result.
async fn print_backups(client: &Client, key: &Key, token: &str) -> anyhow::Result<()> {
    let catalog = match runs::read(key, client).await {
        Ok(catalog) => catalog,
        Err(error) => return print_line(&format!("{error:#}")),
    };
    for run in catalog
        .runs
        .iter()
        .filter(|run| run.request.as_deref() == Some(token))
    {
        let held = if run.held() > 0 {
            ", which is held"
        } else {
            ""
        };
        print_line(&format!("made the run of {}{held}", run.slot))?;
        for backup in run.objects() {
            print_line(&format!("  {} {}", backup.kind.api().name, backup.name()))?;
        }
    }
    Ok(())
}

async fn read(client: &Client, key: &Key) -> anyhow::Result<BackupSchedule> {
    client.get(key).await?.with_context(|| {
        format!(
            "there is no BackupSchedule {} in the namespace {}",
            key.name, key.namespace
        )
    })
}
