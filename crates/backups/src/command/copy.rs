//! Creates a pre-provisioned VolumeSnapshot for data that another content owns.

use anyhow::{Context as _, bail, ensure};
use holdkeeper_api::backups::{BackupView, VolumeSnapshot, keys};
use holdkeeper_api::{Key, Text, View, digest};
use holdkeeper_runtime::{Client, Write};
use serde_json::json;

use crate::content::{Content, CopyMetadata, DeletionPolicy};

/// How many contents of deleted copies of one snapshot are passed over.
const MAX_EARLIER_COPIES: usize = 50;

/// Creates the VolumeSnapshot `key` with the data of `source`. Returns false if it was there
/// already. It can be repeated after an interruption.
pub async fn create(
    key: &Key,
    source: &Content,
    metadata: &CopyMetadata,
    client: &Client,
) -> anyhow::Result<bool> {
    if let Some(existing) = client.get::<VolumeSnapshot>(key).await? {
        let annotations = &existing.meta().annotations;
        let agrees = |name| annotations.get(name) == metadata.annotations.get(name);
        ensure!(
            !existing.meta().is_terminating(),
            "the snapshot {key} is being deleted; try again once it is gone"
        );
        let schedule = existing.backup().meta.labels.get(keys::SCHEDULE);
        ensure!(
            agrees(keys::SLOT)
                && agrees(keys::CLAIM_UID)
                && schedule == metadata.labels.get(keys::SCHEDULE),
            "the name {key} is taken by another snapshot"
        );
        return Ok(false);
    }
    let content = create_content(key, source, client).await?;
    let spec = json!({"source": {"volumeSnapshotContentName": content}});
    let manifest = json!({"metadata": metadata, "spec": spec});
    let created = client
        .write(Write::create(VolumeSnapshot::KIND, key, manifest))
        .await;
    created.with_context(|| format!("cannot create the snapshot {key}"))?;
    Ok(true)
}

/// The name of an unbound content for the snapshot `key`.
async fn create_content(key: &Key, source: &Content, client: &Client) -> anyhow::Result<Text> {
    let handle = source.status.snapshot_handle.as_ref();
    let handle =
        handle.with_context(|| format!("the content {} has no snapshot handle", source.name()))?;
    let manifest = json!({
        "metadata": {"labels": {keys::COPIED_TO: key.namespace}},
        "spec": {
            // The data is the source's, so deleting the copy must not delete it.
            "deletionPolicy": DeletionPolicy::Retain,
            "driver": source.spec.driver,
            "source": {"snapshotHandle": handle},
            "sourceVolumeMode": source.spec.source_volume_mode,
            "volumeSnapshotClassName": source.spec.volume_snapshot_class_name,
            "volumeSnapshotRef": {"namespace": key.namespace, "name": key.name},
        },
    });
    let hash = digest(&format!("{key}/{}/{handle}", source.spec.driver), 20);
    for number in 0..MAX_EARLIER_COPIES {
        let name = Key::cluster(format!("holdkeeper-{hash}-{number}"));
        match client.get::<Content>(&name).await? {
            None => {
                let created = client
                    .write(Write::create(Content::KIND, &name, manifest))
                    .await;
                created
                    .with_context(|| format!("cannot create a content for the snapshot {key}"))?;
                return Ok(name.name);
            }
            Some(left)
                if left.spec.volume_snapshot_ref.uid.is_none() && !left.meta().is_terminating() =>
            {
                return Ok(name.name);
            }
            // It was bound to a copy that has been deleted, and can never be bound again.
            Some(_) => {}
        }
    }
    bail!("delete the contents holdkeeper-{hash}-*, which earlier copies of {key} have left")
}
