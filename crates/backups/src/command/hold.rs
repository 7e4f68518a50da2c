//! `holdkeeper backup hold` and `holdkeeper backup unhold`.

use anyhow::{Context as _, bail, ensure};
use holdkeeper_api::Meta;
use holdkeeper_api::backups::{Backup, BackupKind, Progress, keys};
use holdkeeper_runtime::{Client, ClusterArgs, Write};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::args::{RunArgs, ScheduleArgs};
use super::print::print_line;
use super::{runs, time};
use crate::catalog::{Choice, StoredRun};

/// The cache holds the annotations of every snapshot.
const MAX_REASON_BYTES: usize = 256;

#[derive(clap::Args)]
#[group(skip)]
pub struct HoldOptions {
    #[command(flatten)]
    schedule: ScheduleArgs,
    #[command(flatten)]
    run: RunArgs,
    /// Why it is held, which `backup list` shows
    #[arg(long, value_parser = parse_reason, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct UnholdOptions {
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// The run's slot; in UTC unless it has an offset
    #[arg(long, value_parser = time::parse, value_name = "TIME")]
    slot: Timestamp,
    /// Releases a run that was shared, although pruning it destroys the data of its copies
    #[arg(long)]
    force: bool,
}

fn parse_reason(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text.is_empty() || text.eq_ignore_ascii_case("false") {
        Err(format!("{text:?} is no reason for a hold"))
    } else if text.len() > MAX_REASON_BYTES {
        Err(format!("it is longer than {MAX_REASON_BYTES} bytes"))
    } else {
        Ok(text.to_owned())
    }
}

pub async fn hold(options: &HoldOptions, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let key = options.schedule.key(&client);
    let catalog = runs::read(&key, &client).await?;
    let run = match options.run.choice() {
        // What is left of an incomplete run may be worth keeping too.
        Choice::Slot(slot) => catalog.at(slot)?,
        choice => catalog.choose(choice)?,
    };
    let (reason, mut held) = (options.reason.as_deref(), 0);
    for backup in run.backups().filter(|it| it.progress != Progress::Leaving) {
        if reason.is_some() || !backup.is_held() {
            let annotations = json!({keys::HOLD: reason.unwrap_or("true")});
            annotate_to_hold(backup, &annotations, &client).await?;
        }
        held += 1;
    }
    ensure!(held > 0, "the run of {} is being deleted", run.slot);
    print_line(&format!("the run of {} of {key} is held", run.slot))?;
    match &run.incomplete {
        Some(cause) => print_line(&format!("it is incomplete: {cause}")),
        None => Ok(()),
    }
}

/// Fails if the hold came too late. Otherwise no later deletion passes its precondition.
pub async fn annotate_to_hold(
    backup: &Backup,
    annotations: &Value,
    client: &Client,
) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
    }
    let patch = json!({"metadata": {"annotations": annotations}});
    let write = Write::patch(backup.target(), patch).at_any_version();
    let reply = client.write(write).await.and_then(|reply| reply.decode());
    let Stored { metadata } = reply.with_context(|| format!("cannot hold {}", backup.name()))?;
    ensure!(
        !metadata.is_terminating(),
        "cannot hold {}, which is being deleted",
        backup.name()
    );
    Ok(())
}

pub async fn unhold(options: &UnholdOptions, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let key = options.schedule.key(&client);
    let catalog = runs::read(&key, &client).await?;
    let slot = catalog.at(options.slot)?.slot;
    let of_slot = catalog.runs.iter().filter(|run| run.slot == slot);
    let mut held: Vec<_> = of_slot.flat_map(StoredRun::objects).collect();
    held.retain(|backup| backup.is_held());
    let mut shared = held
        .iter()
        .filter_map(|it| it.meta.annotations.get(keys::SHARED_WITH));
    if let Some(namespaces) = shared.next().filter(|_| !options.force) {
        bail!(
            "the run of {slot} was shared with {namespaces}, and pruning it would destroy the data of those copies; add --force once they are not needed"
        );
    }
    for backup in &held {
        // Without any value, a Backup that Velero synced from the bucket would never be pruned.
        let value = (backup.kind == BackupKind::VeleroBackup).then_some("false");
        let patch = json!({"metadata": {
            "labels": {keys::HOLD: null},
            "annotations": {keys::HOLD: value, keys::SHARED_WITH: null},
        }});
        // A share since the list must not lose its hold unasked.
        let released = client.write(Write::patch(backup.target(), patch)).await;
        released.with_context(|| format!("cannot release {}; try again", backup.name()))?;
    }
    print_line(&if held.is_empty() {
        format!("the run of {slot} of {key} was not held")
    } else {
        format!("the run of {slot} of {key} is no longer held, so retention may prune it now")
    })
}
