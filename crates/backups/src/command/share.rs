//! `holdkeeper backup share`.

use std::collections::BTreeSet;

use anyhow::{Context as _, bail, ensure};
use holdkeeper_api::backups::{Backup, keys};
use holdkeeper_api::{Key, Text};
use holdkeeper_runtime::{Client, ClusterArgs};
use serde_json::{Value, json};

use super::args::{RunArgs, ScheduleArgs, clean};
use super::print::print_line;
use super::{copy, hold};
use crate::catalog::{Catalog, RunSnapshot, StoredRun, origin};
use crate::content::{Content, CopyMetadata};
use crate::flags;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// The namespace that gets the copies
    #[arg(long, value_parser = |text: &str| flags::namespace(text.trim()), value_name = "NS")]
    to_namespace: Text,
    #[command(flatten)]
    run: RunArgs,
    /// The schedule name that the copies get [default: the same]
    #[arg(long = "as", value_name = "NAME")]
    as_schedule: Option<String>,
}

pub async fn share(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let key = options.schedule.key(&client);
    let name = options
        .as_schedule
        .as_deref()
        .map_or(key.name.clone(), clean);
    let target = Key::new(options.to_namespace.clone(), name);
    ensure!(
        target.namespace != key.namespace,
        "--to-namespace: the snapshots are in {} already",
        key.namespace
    );
    let catalog = Catalog::live(&key, &client).await?;
    let run = catalog.choose(options.run.choice())?;
    check_no_namesake(run, &target, &client).await?;

    let mut contents = Vec::new();
    for snapshot in &run.snapshots {
        contents.push(content_of(snapshot, &client).await?);
    }
    // Held first, since pruning an original destroys the data of its copy.
    for backup in run.backups() {
        hold::annotate_to_hold(backup, &hold_for(backup, &target.namespace), &client).await?;
    }
    for (snapshot, content) in run.snapshots.iter().zip(&contents) {
        let backup = &snapshot.backup;
        let mut metadata = CopyMetadata::new(
            backup,
            &snapshot.claim,
            run.group.as_ref().unwrap_or(backup),
        );
        let label = keys::label_value(&target.name);
        metadata.labels = metadata
            .labels
            .iter()
            .chain([(keys::SCHEDULE, &*label)])
            .collect();
        let copy = target.sibling(backup.name().clone());
        let created = copy::create(&copy, content, &metadata, &client).await;
        let created = created
            .with_context(|| format!("the run of {} is held, but not yet shared", run.slot))?;
        let verb = if created { "created" } else { "found" };
        print_line(&format!("{verb} {copy}, of the claim {}", snapshot.claim))?;
    }
    print_line(&format!(
        "the run of {} is shared as {target}. It is held in {}, since the copies have no data of their own",
        run.slot, key.namespace
    ))
}

/// Refuses a name under which a restore in the target namespace could pick the wrong run.
async fn check_no_namesake(run: &StoredRun, target: &Key, client: &Client) -> anyhow::Result<()> {
    let ours = run.backups().find_map(|backup| origin(backup));
    let there = Catalog::live(target, client).await?;
    let mut backups = there.runs.iter().flat_map(StoredRun::backups);
    if backups.any(|backup| origin(backup) != ours) {
        bail!(
            "the namespace {} has snapshots of another schedule called {}; give the copies another name with --as",
            target.namespace,
            target.name
        );
    }
    Ok(())
}

async fn content_of(snapshot: &RunSnapshot, client: &Client) -> anyhow::Result<Content> {
    let unbound = || format!("the snapshot {} has no content", snapshot.backup.name());
    let key = Key::cluster(snapshot.content.clone().with_context(unbound)?);
    let content = client.get::<Content>(&key).await;
    let content =
        content.context("sharing needs the rights to get and create VolumeSnapshotContents")?;
    content
        .filter(|content| content.is_bound_to(&snapshot.backup))
        .with_context(unbound)
}

/// The annotations that hold `backup` for `namespace`, besides those that it was shared with before.
fn hold_for(backup: &Backup, namespace: &str) -> Value {
    let earlier = backup.meta.annotations.get(keys::SHARED_WITH);
    let earlier = earlier.into_iter().flat_map(|joined| joined.split(','));
    let all: BTreeSet<_> = earlier.chain([namespace]).collect();
    let mut annotations = json!({keys::SHARED_WITH: Vec::from_iter(all).join(",")});
    if !backup.is_held() {
        annotations[keys::HOLD] = json!("shared");
    }
    annotations
}
