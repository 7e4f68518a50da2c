//! `holdkeeper backup adopt`.

use std::collections::BTreeMap;

use anyhow::{Context as _, ensure};
use holdkeeper_api::backups::{BackupSchedule, BackupView, VolumeSnapshot};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{View, counted};
use holdkeeper_runtime::{ClusterArgs, Query, Write};

use super::args::ScheduleArgs;
use super::print::print_line;
use crate::adoption::{Adopter, Source};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// Whose snapshots to adopt: snapscheduler/SCHEDULE or gemini/GROUP. It need not exist any more
    #[arg(long, value_name = "PROGRAM/NAME")]
    from: Source,
    /// Holds each snapshot, so that retention does not prune it
    #[arg(long)]
    hold: bool,
    /// Says what would be adopted, and changes nothing
    #[arg(long)]
    dry_run: bool,
}

/// Each snapshot is adopted by one patch, so the command can be repeated after an interruption.
pub async fn adopt(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let (key, source) = (options.schedule.key(&client), &options.from);
    let schedule = client.get::<BackupSchedule>(&key).await?;
    let schedule = schedule.with_context(|| format!("create the BackupSchedule {key} first"))?;
    let output = schedule.spec.snapshots.as_ref();
    let output =
        output.with_context(|| format!("{key} has no spec.snapshots, so it adopts none"))?;
    let adopter = Adopter {
        schedule: &schedule,
        selection: &output.claims,
        hold: options.hold,
    };

    let query = Query::in_namespace(&key.namespace);
    let snapshots = client.list::<VolumeSnapshot>(&query).await;
    let mut snapshots = snapshots.context("cannot list the snapshots")?;
    let before = snapshots
        .iter()
        .filter(|it| source.gave_up(it.backup()))
        .count();
    snapshots.retain(|it| source.took(it.backup()));
    ensure!(
        before + snapshots.len() > 0,
        "the namespace {} has no snapshot of {source}",
        key.namespace
    );
    let claims = client.list::<Claim>(&query).await;
    let claims = claims.context("cannot list the claims")?;
    let claims: BTreeMap<_, _> = claims.iter().map(|claim| (claim.name(), claim)).collect();

    let verb = if options.dry_run {
        "would adopt"
    } else {
        "adopted"
    };
    let mut count = 0;
    for view in &snapshots {
        let (snapshot, name) = (view.backup(), view.name());
        let claim = snapshot
            .claim
            .as_deref()
            .and_then(|it| claims.get(it).copied());
        match adopter.patch(source, snapshot, claim) {
            Ok(patch) => {
                let write = Write::patch(snapshot.target(), patch);
                let write = if options.dry_run {
                    write.dry_run()
                } else {
                    write
                };
                let written = client.write(write).await;
                written.with_context(|| format!("cannot adopt {name}"))?;
                print_line(&format!("{verb} {name}"))?;
                count += 1;
            }
            Err(cause) => print_line(&format!("left {name} alone: {cause}"))?,
        }
    }
    let [left, before] = [snapshots.len() - count, before].map(|it| counted(it, "was", "were"));
    let taken = counted(count, "snapshot", "snapshots");
    print_line(&format!(
        "{key} {verb} {taken}; {left} left alone, and {before} adopted before"
    ))
}
