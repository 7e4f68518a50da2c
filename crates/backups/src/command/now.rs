//! `holdkeeper backup now`.

use std::io::Write as _;
use std::time::Duration;

use anyhow::{Context as _, bail};
use holdkeeper_api::backups::{BackupSchedule, RequestState, RunResult, keys};
use holdkeeper_api::{Area, FlagValue, Key, TimeSpan, View};
use holdkeeper_runtime::{Client, ClusterArgs, FlagSource, Write};
use jiff::Timestamp;
use serde_json::json;

/// How often the annotation patch is tried. It conflicts with the controller's status writes.
const ATTEMPTS: usize = 20;
const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The BackupSchedule's name
    schedule: String,
    /// The schedule's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Waits for the run, and exits non-zero unless it succeeds
    #[arg(long)]
    wait: bool,
    /// Gives up waiting after this long; the run goes on
    #[arg(long, requires = "wait", value_parser = TimeSpan::parse, value_name = "DURATION")]
    timeout: Option<TimeSpan>,
}

pub async fn request(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let namespace = options
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let key = Key::new(namespace.trim(), options.schedule.trim());
    let token = request_run(&client, &key).await?;
    print_line(&format!("asked {key} for a run, with the token {token}"))?;
    if let Some(cause) = FlagSource::inactivity(&client, Area::Backups).await {
        let message = format!("the request stands, but no run starts: {cause}");
        anyhow::ensure!(!options.wait, message);
        print_line(&message)?;
    }
    if !options.wait {
        return Ok(());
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

/// Requests a run and returns its token. A request that is already waiting is reused.
async fn request_run(client: &Client, key: &Key) -> anyhow::Result<String> {
    for _ in 0..ATTEMPTS {
        let schedule = read(client, key).await?;
        if let Some(token) = schedule.waiting_request() {
            return Ok(token.to_owned());
        }
        let token = Timestamp::now().to_string();
        let patch = json!({"metadata": {"annotations": {keys::RUN_REQUESTED: token}}});
        match client.write(Write::patch(schedule.target(), patch)).await {
            Ok(_) => return Ok(token),
            Err(error) if error.is_stale() => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("the BackupSchedule {key} keeps changing; try again")
}

async fn wait_for_run(client: &Client, key: &Key, token: &str) -> anyhow::Result<()> {
    let mut printed = Vec::new();
    loop {
        let schedule = read(client, key).await?;
        match schedule.request(token) {
            None => bail!("the request was replaced before its run started"),
            Some(RequestState::Finished(outcome)) => match outcome.result {
                RunResult::Succeeded => {
                    return print_line(&format!("succeeded: {}", outcome.message));
                }
                RunResult::Failed => bail!("the run failed: {}", outcome.message),
            },
            Some(RequestState::Waiting | RequestState::Running(_)) => {}
        }
        let waits = schedule.status.standing.waits;
        for wait in waits.iter().filter(|wait| !printed.contains(*wait)) {
            print_line(&format!("{}: {}", wait.reason, wait.message))?;
        }
        printed = waits;
        tokio::time::sleep(POLL).await;
    }
}

async fn read(client: &Client, key: &Key) -> anyhow::Result<BackupSchedule> {
    client.get(key).await?.with_context(|| {
        format!(
            "there is no BackupSchedule {} in the namespace {}",
            key.name, key.namespace
        )
    })
}

fn print_line(line: &str) -> anyhow::Result<()> {
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        line.replace(char::is_control, " ")
    )?)
}
