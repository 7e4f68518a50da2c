//! `snapshots.outliveNamespace`: sets each snapshot's content to `Retain`, and back before pruning.

use std::sync::Arc;

use holdkeeper_api::backups::{Backup, Progress, VolumeSnapshot};
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Flags, Key, ObjectRef, View, Wait};
use holdkeeper_runtime::{Cache, Client, Error, Write};
use serde_json::Value;

use crate::content::{Content, CopyMetadata, DeletionPolicy, Retained};
use crate::{flags, reasons};

/// Snapshots, each with the content that is bound to it.
pub type BoundContents = Vec<(Arc<Backup>, Arc<Content>)>;

#[derive(Debug)]
pub struct ContentPatch {
    pub content: Arc<Content>,
    /// Whether it is to outlive its namespace from now on.
    pub retains: bool,
    pub patch: Value,
}

pub fn is_allowed(flags: &Flags) -> bool {
    flags.get(&flags::RETAIN_CONTENTS) == Ok(true)
}

/// The contents of those of `snapshots` that hold data and that a run took of a claim.
pub fn observe(snapshots: &[Arc<Backup>], cache: &Cache) -> Result<BoundContents, Wait> {
    let mut bound = Vec::new();
    for snapshot in snapshots {
        if matches!(snapshot.progress, Progress::Good | Progress::Cut)
            && snapshot.claim.is_some()
            && let Some(key) = content_key(snapshot, cache)
            && let Some(content) = cache.get::<Content>(&key)?
            && content.is_bound_to(snapshot)
            && !content.meta().is_terminating()
        {
            bound.push((snapshot.clone(), content));
        }
    }
    Ok(bound)
}

/// The patch that brings a content in line with the field, if it needs one.
pub fn plan(
    wanted: bool,
    snapshot: &Backup,
    content: &Arc<Content>,
) -> Result<Option<ContentPatch>, Wait> {
    let stored = record_of(content)?;
    let policy = content.spec.deletion_policy;
    let patch = if wanted {
        let claim = snapshot.claim.as_deref().unwrap_or_default();
        let former = stored.as_ref().map_or(policy, |it| it.former_policy);
        let record = Retained {
            former_policy: former,
            snapshot: CopyMetadata::new(snapshot, claim, snapshot),
        };
        let is_done = policy == DeletionPolicy::Retain && stored.as_ref() == Some(&record);
        (!is_done).then(|| record.retain_patch(&snapshot.meta.key.namespace))
    } else {
        stored.map(|record| record.release_patch())
    };
    Ok(patch.map(|patch| ContentPatch {
        content: content.clone(),
        retains: wanted,
        patch,
    }))
}

pub fn flag_is_off(schedule: ObjectRef) -> Wait {
    let message = "snapshots.outliveNamespace has no effect without the flag backups.retain-contents, and pruning leaves any content that was retained earlier";
    reasons::RETAIN_DISABLED.wait(schedule, message)
}

/// Deletes a snapshot, and with it the data that only `outliveNamespace` was retaining.
///
/// If the deletion fails after the content was released, the next reconcile retains it again.
pub async fn prune(snapshot: &Backup, client: &Client, cache: &Cache) -> Result<(), Error> {
    let content = match content_key(snapshot, cache) {
        Some(key) => client.get::<Content>(&key).await?,
        None => None,
    };
    let mut owed = None;
    if let Some(content) = content.filter(|content| content.is_bound_to(snapshot))
        && let Some(record) = record_of(&content)?
    {
        let release = Write::patch(content.target(), record.release_patch());
        let released: Content = client.write(release).await?.decode()?;
        owed = (record.former_policy == DeletionPolicy::Delete).then(|| released.target());
    }
    client.write(Write::delete(snapshot.target())).await?;
    // The snapshot controller's cache may still show `Retain`, and it would then leave the content.
    if let Some(content) = owed {
        match client.write(Write::delete(content).at_any_version()).await {
            Err(error) if !error.is_stale() && !error.is_not_found() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn content_key(snapshot: &Backup, cache: &Cache) -> Option<Key> {
    let view = cache.get::<VolumeSnapshot>(&snapshot.meta.key).ok()??;
    view.content_name().cloned().map(Key::cluster)
}

fn record_of(content: &Content) -> Result<Option<Retained>, Wait> {
    let record = Retained::read(content.meta());
    record.map_err(|cause| reasons::UNKNOWN_RECORD.wait(content.object_ref(), cause.to_string()))
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::backups::keys;
    use serde_json::json;

    use super::*;
    use crate::catalog::Choice;
    use crate::catalog::tests::{annotated, catalog, snapshot, with};

    fn patch_for(wanted: bool, content: &Value) -> Result<Option<Value>, Wait> {
        let catalog = catalog(&[snapshot("a", 1)], &[]);
        let content = serde_json::from_value(content.clone()).unwrap();
        let planned = plan(wanted, &catalog.runs[0].snapshots[0].backup, &content)?;
        Ok(planned.map(|planned| planned.patch))
    }

    #[test]
    fn a_content_is_retained_once_and_gets_its_own_policy_back() {
        for policy in ["Delete", "Retain"] {
            let content = json!({"spec": {"deletionPolicy": policy}});
            assert_eq!(patch_for(false, &content), Ok(None));
            let retained = patch_for(true, &content).unwrap().unwrap();
            assert_eq!(retained["spec"]["deletionPolicy"], "Retain");
            assert_eq!(patch_for(true, &retained), Ok(None));
            let meddled = with(retained.clone(), &["spec", "deletionPolicy"], "Delete");
            assert_eq!(patch_for(true, &meddled), Ok(Some(retained.clone())));
            let released = patch_for(false, &retained).unwrap().unwrap();
            assert_eq!(released["spec"]["deletionPolicy"], policy);
        }
        let later = annotated(json!({}), keys::RETAINED, r#"{"format":2}"#);
        assert!(patch_for(true, &later).is_err() && patch_for(false, &later).is_err());
    }

    #[test]
    fn copies_from_the_records_make_a_complete_run_that_no_schedule_owns() {
        let originals = catalog(&[snapshot("a", 1), snapshot("b", 1)], &[]);
        let copies = originals.runs[0].snapshots.iter().map(|it| {
            let metadata = CopyMetadata::new(&it.backup, &it.claim, &it.backup);
            json!({"metadata": metadata, "status": {"readyToUse": true}})
        });
        let copies = catalog(&copies.collect::<Vec<_>>(), &[]);
        let run = copies.choose(Choice::Latest).unwrap();
        assert_eq!(run.snapshots[1].backup.creator(), None);
    }

    #[test]
    fn a_content_belongs_only_to_the_snapshot_that_it_names() {
        let catalog = catalog(&[snapshot("a", 1)], &[]);
        for (namespace, uid, is_bound) in [
            ("shop", Some("uid-a-1"), true),
            ("shop", Some("earlier"), false),
            ("shop", None, false),
            ("other", Some("uid-a-1"), false),
        ] {
            let named = json!({"namespace": namespace, "name": "a-1", "uid": uid});
            let content = json!({"spec": {"volumeSnapshotRef": named}});
            let content: Content = serde_json::from_value(content).unwrap();
            let snapshot = &catalog.runs[0].snapshots[0].backup;
            assert_eq!(content.is_bound_to(snapshot), is_bound, "{named}");
        }
    }
}
