//! Restores and the volumes that they keep, drills, held pods, and snapshots that outlive their namespace.

use std::collections::BTreeMap;

use anyhow::Context as _;
use holdkeeper_api::backups::{
    BackupSchedule, RestorePhase, VolumeRestore, VolumeRestoreSpec, VolumeSnapshot, keys,
};
use holdkeeper_api::k8s::{Claim, StatefulSet, Volume};
use holdkeeper_api::{Key, Kind, Meta, View};
use holdkeeper_backups::{OpenSwap, held_pods};
use holdkeeper_runtime::{Error, Query, Reader};
use serde::Deserialize;
use serde_json::json;

use super::finding::{Fallback, Finding, Findings, patch_command, without_finalizer};
use crate::inspect::cluster_state::ClusterState;

const JOB: Kind = Kind::namespaced("batch", &["v1"], "Job", "jobs");
const NAMESPACE: Kind = Kind::cluster("", &["v1"], "Namespace", "namespaces");
const CONTENT: Kind = Kind::cluster(
    VolumeSnapshot::KIND.group,
    &["v1"],
    "VolumeSnapshotContent",
    "volumesnapshotcontents",
);

/// The StatefulSet of each VolumeRestore that has a journal.
pub type Swaps = BTreeMap<Key, Key>;

pub async fn check(
    reader: &Reader,
    state: &ClusterState,
    found: &mut Findings,
) -> anyhow::Result<()> {
    let swaps = OpenSwap::list(reader).await;
    let swaps = swaps.context("cannot check the journals of restores")?;
    let swaps: Swaps = swaps
        .into_iter()
        .map(|it| (it.restore, it.stateful_set))
        .collect();
    let is_retained = |volume: &Volume| keys::retaining_restore(&volume.meta).is_some();
    let volumes = match reader.list_where(&Query::all(), is_retained).await {
        // Earlier releases asked for no right to list them.
        Err(error) if error.code() == Some(403) && state.restores.is_empty() => Vec::new(),
        volumes => volumes.context("cannot check the volumes")?,
    };
    found
        .stranded
        .extend(restores(&state.restores, &swaps, &volumes));

    found
        .stranded
        .extend(state.schedules.iter().filter_map(hold));

    let has_drilled = |it: &&BackupSchedule| it.meta.annotations.contains(keys::DRILL);
    for schedule in state.schedules.iter().filter(has_drilled) {
        let query = Query::in_namespace(&schedule.key().namespace)
            .labelled(keys::DRILL, &schedule.meta.uid.to_string());
        let context = "cannot check the drills";
        let jobs = list(reader, &JOB, &query).await.context(context)?;
        let claims = list(reader, &Claim::KIND, &query).await.context(context)?;
        found.stranded.extend(drill(schedule, &jobs, &claims));
    }

    match list(reader, &CONTENT, &Query::all()).await {
        Ok(contents) => found.warnings.extend(retained_contents(&contents)),
        Err(error) if error.is_kind_missing() => {}
        Err(error) if error.code() == Some(403) => found.unchecked.push(CONTENT),
        Err(error) => return Err(error).context("cannot check the VolumeSnapshotContents"),
    }
    Ok(())
}

async fn list(reader: &Reader, kind: &Kind, query: &Query) -> Result<Vec<Meta>, Error> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Meta,
    }
    let objects: Vec<Object> = reader.list_as(kind, query).await?;
    Ok(objects.into_iter().map(|it| it.metadata).collect())
}

/// Nothing of a swap that is under way gets a command, since a claim may be deleted or half bound.
pub fn restores(all: &[VolumeRestore], swaps: &Swaps, volumes: &[Volume]) -> Vec<Finding> {
    // The status lags behind the journal, and a journal may have been lost, so either one counts.
    let is_swapping = |key: &Key| {
        let may_have_stopped_pods = |restore: &VolumeRestore| {
            let phase = restore.status.details.phase;
            !phase.is_finished() && !matches!(phase, RestorePhase::Pending | RestorePhase::Staging)
        };
        swaps.contains_key(key)
            || all
                .iter()
                .any(|it| it.key() == key && may_have_stopped_pods(it))
    };
    let open = all
        .iter()
        .filter(|it| it.meta.has_finalizer(VolumeRestoreSpec::FINALIZER));
    let orphans = swaps
        .iter()
        .filter(|(restore, _)| !open.clone().any(|it| it.key() == *restore));
    let volumes = volumes.iter().filter_map(|volume| {
        let restore = keys::retaining_restore(&volume.meta)?;
        Some(retained_volume(volume, &restore, is_swapping(&restore)))
    });
    open.clone()
        .map(|it| restore(it, is_swapping(it.key())))
        .chain(orphans.map(|(restore, set)| orphaned_swap(restore, set)))
        .chain(volumes)
        .collect()
}

fn restore(restore: &VolumeRestore, is_swapping: bool) -> Finding {
    const FINALIZER: &str = VolumeRestoreSpec::FINALIZER;
    let (consequence, fallback) = if is_swapping {
        let set = &restore.spec.stateful_set_name;
        (
            format!("the StatefulSet {set} might stay stopped"),
            Fallback::Reinstall,
        )
    } else {
        let advice = format!(
            "No pod is stopped for it. Remove the finalizer, and afterwards any scratch claims, which have the label {}={}:",
            keys::RESTORE,
            keys::label_value(restore.name())
        );
        let command = patch_command(restore, without_finalizer(restore, FINALIZER));
        (
            format!("its finalizer {FINALIZER} would keep it for ever"),
            Fallback::command(advice, command),
        )
    };
    let phase = restore.status.details.phase;
    Finding {
        object: restore.object_ref(),
        problem: format!("its phase is {phase}, and {consequence}"),
        cure: "Let it finish, or delete it while Holdkeeper runs.".to_owned(),
        fallback,
    }
}

/// A swap whose VolumeRestore lost its finalizer by force.
fn orphaned_swap(restore: &Key, set: &Key) -> Finding {
    Finding {
        object: StatefulSet::KIND.object(set),
        problem: format!(
            "the VolumeRestore {restore} has begun to swap its volumes, and it might stay stopped"
        ),
        cure: "Let Holdkeeper end the swap, with the flag backups.restore-in-place on.".to_owned(),
        fallback: Fallback::Reinstall,
    }
}

fn retained_volume(volume: &Volume, restore: &Key, is_swapping: bool) -> Finding {
    let (cure, fallback) = if is_swapping {
        ("Let that restore finish.".to_owned(), Fallback::Reinstall)
    } else {
        let patch = json!({"metadata": {
            "labels": {keys::RESTORE: null},
            "annotations": {keys::RETAINED_FOR: null},
        }});
        (
            format!(
                "Set that restore's keepPrevious to 0s while Holdkeeper runs, which frees the volume. If the restore is gone, or to keep the volume, remove its label {} and its annotation {}. It then stays until you set its reclaim policy to Delete.",
                keys::RESTORE,
                keys::RETAINED_FOR
            ),
            Fallback::command(
                "Take it over, which ends the undo. It stays until you set its reclaim policy to Delete:",
                patch_command(volume, patch),
            ),
        )
    };
    Finding {
        object: volume.object_ref(),
        problem: format!("the VolumeRestore {restore} keeps it, and it would never be reclaimed"),
        cure,
        fallback,
    }
}

/// The command names each object, since a selector would also delete a claim with a copied label.
pub fn drill(schedule: &BackupSchedule, jobs: &[Meta], claims: &[Meta]) -> Option<Finding> {
    let is_owned = |meta: &Meta| {
        let owner = meta.controller();
        owner.is_some_and(|owner| owner.uid == schedule.meta.uid)
    };
    let jobs = jobs.iter().map(|meta| ("job", meta));
    let objects: Vec<_> = jobs
        .chain(claims.iter().map(|meta| ("pvc", meta)))
        .filter(|(_, meta)| is_owned(meta) && !meta.is_terminating())
        .map(|(kind, meta)| format!("{kind}/{}", meta.key.name))
        .collect();
    let namespace = &schedule.key().namespace;
    (!objects.is_empty()).then(|| Finding {
        object: schedule.object_ref(),
        problem: "a drill is under way, and its copies of the claims would stay".to_owned(),
        cure: "Let the drill end, or remove spec.verify while Holdkeeper runs.".to_owned(),
        fallback: Fallback::command(
            "Delete what the drill has created:",
            format!("kubectl delete -n {namespace} {}", objects.join(" ")),
        ),
    })
}

fn hold(schedule: &BackupSchedule) -> Option<Finding> {
    let pods = held_pods(schedule);
    let (namespace, names) = (&schedule.key().namespace, pods.join(" "));
    (!pods.is_empty()).then(|| Finding {
        object: schedule.object_ref(),
        problem: format!("its hooks hold pods that might stay frozen: {names}"),
        cure: "Let the hold end.".to_owned(),
        fallback: Fallback::command(
            "If one of them takes no writes, run its after command. This shows the commands:",
            format!("kubectl describe pod -n {namespace} {names}"),
        ),
    })
}

/// They get no command that changes them, since a content may hold the only copy of lost data.
fn retained_contents(contents: &[Meta]) -> Vec<Finding> {
    let mut counts = BTreeMap::<&str, usize>::new();
    let namespaces = contents
        .iter()
        .filter_map(|it| it.labels.get(keys::OUTLIVES));
    for namespace in namespaces {
        *counts.entry(namespace).or_default() += 1;
    }
    let warning = |(namespace, count): (&str, usize)| Finding {
        object: NAMESPACE.object(&Key::cluster(namespace)),
        problem: format!(
            "outliveNamespace has set {count} of its VolumeSnapshotContents to Retain, so deleting their snapshots frees no storage"
        ),
        cure: "To undo that, set snapshots.outliveNamespace to false while Holdkeeper runs."
            .to_owned(),
        fallback: Fallback::command(
            "To free one, set its deletionPolicy to Delete and delete it. This lists them:",
            format!(
                "kubectl get {} -l {}={namespace}",
                CONTENT.plural,
                keys::OUTLIVES
            ),
        ),
    };
    counts.into_iter().map(warning).collect()
}
