//! `holdkeeper backup recover`.

use anyhow::{Context as _, anyhow, ensure};
use holdkeeper_api::backups::keys;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{View, counted};
use holdkeeper_runtime::{ApiError, Client, ClusterArgs, Query};

use super::args::clean;
use super::copy;
use super::print::print_line;
use crate::content::{Content, DeletionPolicy, Retained};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Recovers only the snapshots of this schedule
    schedule: Option<String>,
    /// The namespace that lost them, which must exist again [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
}

pub async fn recover(options: &Options, cluster: &ClusterArgs) -> anyhow::Result<()> {
    let client = cluster.connect().await?;
    let namespace = options.namespace.as_deref();
    let namespace = clean(namespace.unwrap_or(client.default_namespace()));
    let label = options
        .schedule
        .as_deref()
        .map(|name| keys::label_value(&clean(name)));
    let query = Query::all().labelled(keys::OUTLIVES, &namespace);
    let contents = client.list::<Content>(&query).await;
    let contents = contents
        .context("recovering needs the rights to list, get and create VolumeSnapshotContents")?;

    let (mut created, mut present, mut failed) = (0, 0, 0);
    for content in &contents {
        if content.spec.volume_snapshot_ref.key.namespace != namespace {
            continue;
        }
        let outcome = match Retained::read(content.meta()) {
            Ok(None) => continue,
            Ok(Some(record)) => {
                let schedule = record.snapshot.labels.get(keys::SCHEDULE);
                if label.is_some() && label.as_deref() != schedule {
                    continue;
                }
                recover_one(content, &record, &client).await
            }
            Err(cause) => Err(anyhow!("{cause}")),
        };
        match outcome {
            Ok(true) => created += 1,
            Ok(false) => present += 1,
            // It would refuse all the others too.
            Err(error) if error.downcast_ref().is_some_and(is_namespace_gone) => {
                return Err(error.context(format!("create the namespace {namespace} again first")));
            }
            Err(error) => {
                failed += 1;
                print_line(&format!(
                    "cannot recover the content {}: {error:#}",
                    content.name()
                ))?;
            }
        }
    }
    ensure!(
        created + present + failed > 0,
        "no VolumeSnapshotContent was kept for {}the namespace {namespace}; only snapshots.outliveNamespace keeps them",
        label.map_or_else(String::new, |label| format!("the schedule {label} in ")),
    );
    let [recovered, lost] = [created, failed].map(|it| counted(it, "snapshot", "snapshots"));
    let present = counted(present, "was", "were");
    print_line(&format!("recovered {recovered}; {present} there already"))?;
    ensure!(failed == 0, "{lost} could not be recovered");
    Ok(())
}

async fn recover_one(
    content: &Content,
    record: &Retained,
    client: &Client,
) -> anyhow::Result<bool> {
    ensure!(
        content.spec.deletion_policy == DeletionPolicy::Retain && !content.meta().is_terminating(),
        "it is being deleted, or its deletionPolicy is no longer Retain"
    );
    let key = &content.spec.volume_snapshot_ref.key;
    let created = copy::create(key, content, &record.snapshot, client).await?;
    if created {
        let claim = record.snapshot.annotations.get(keys::CLAIM_NAME);
        print_line(&format!(
            "created {key}, of the claim {}",
            claim.unwrap_or_default()
        ))?;
    }
    Ok(created)
}

fn is_namespace_gone(error: &holdkeeper_runtime::Error) -> bool {
    error.is_not_found() || error.api().is_some_and(ApiError::is_namespace_terminating)
}
