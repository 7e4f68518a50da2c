//! `holdkeeper uninstall-check`: what only a running Holdkeeper would undo or finish.

use anyhow::{Context as _, bail};
use holdkeeper_api::backups::{VolumeRestore, VolumeRestoreSpec, keys};
use holdkeeper_api::fencing::{self, Fence, FenceRemediation, FenceRemediationSpec, PowerState};
use holdkeeper_api::k8s::{Node, OUT_OF_SERVICE, StatefulSet, Volume};
use holdkeeper_api::updates::{BadProgress, Mark, Phase, Progress};
use holdkeeper_api::volumes::{Journal, Policy, PolicySpec};
use holdkeeper_api::{ObjectRef, View};
use holdkeeper_runtime::{Query, Reader};
use serde::Serialize;

use super::cluster_state::ClusterState;
use super::screen::{DIMMED, HEADING, PLAIN, Screen, Show};

#[derive(Serialize)]
pub struct Check {
    stranded: Vec<Stranded>,
}

#[derive(Serialize)]
struct Stranded {
    object: ObjectRef,
    problem: String,
    cure: String,
}

/// Fails if anything cannot be read, since that might be what an uninstall would strand.
pub async fn read(reader: &Reader) -> anyhow::Result<Check> {
    let state = ClusterState::read(reader, reader.default_namespace()).await?;
    if let Some(kind) = state.hidden.first() {
        bail!("cannot check without the right to list {kind} in the whole cluster");
    }
    if let Some((object, cause)) = state.unreadable.first() {
        bail!("cannot check {object}, which cannot be decoded: {cause}");
    }
    let nodes: Vec<Node> = reader
        .list(&Query::all())
        .await
        .context("cannot check the nodes")?;
    let journals = reader.list::<Journal>(&reader.extent_of::<Journal>()).await;
    let journals = journals.context("cannot check the journals")?;
    let is_retained = |volume: &Volume| keys::retaining_restore(&volume.meta).is_some();
    let volumes = match reader.list_where(&Query::all(), is_retained).await {
        // Earlier releases asked for no right to list them.
        Err(error) if error.code() == Some(403) && state.restores.is_empty() => Vec::new(),
        volumes => volumes.context("cannot check the volumes")?,
    };

    let mut stranded = Vec::new();
    stranded.extend(state.fences.iter().filter_map(fence));
    stranded.extend(state.remediations.iter().filter_map(remediation));
    stranded.extend(journals.iter().map(journal));
    stranded.extend(nodes.iter().filter_map(|node| taints(node, &state.fences)));
    stranded.extend(nodes.iter().filter_map(update));
    stranded.extend(state.policies.iter().filter_map(policy));
    stranded.extend(state.restores.iter().filter_map(restore));
    stranded.extend(volumes.iter().filter_map(retained_volume));
    Ok(Check { stranded })
}

fn fence(fence: &Fence) -> Option<Stranded> {
    let may_be_off = fence
        .power()
        .is_some_and(|power| power.state != PowerState::On);
    let (problem, cure) = if fence.fences_node() && may_be_off {
        (
            format!(
                "the machine of the node {} would stay tainted, and may stay off",
                fence.spec.node_name
            ),
            "Wait for the phase Released. If the machine is to stay off, set spec.confirmRelease to true.",
        )
    } else if fence.fences_node() {
        (
            format!(
                "the node {} would stay cut off from its storage",
                fence.spec.node_name
            ),
            "Reboot the machine or turn it off, remove any out-of-service taint of yours, set spec.confirmRelease to true, and wait for the phase Released.",
        )
    } else if fence.meta.has_finalizer(fencing::FINALIZER) {
        (
            format!(
                "its finalizer {} would keep it for ever",
                fencing::FINALIZER
            ),
            "Delete the NodeFence while Holdkeeper runs.",
        )
    } else {
        return None;
    };
    Some(Stranded {
        object: fence.object_ref(),
        problem,
        cure: cure.to_owned(),
    })
}

fn remediation(remediation: &FenceRemediation) -> Option<Stranded> {
    const FINALIZER: &str = FenceRemediationSpec::FINALIZER;
    remediation.meta.has_finalizer(FINALIZER).then(|| Stranded {
        object: remediation.object_ref(),
        problem: format!("its finalizer {FINALIZER} would keep NodeHealthCheck counting the node as unhealthy"),
        cure: "Delete it while Holdkeeper runs with fencing.medik8s, and let its NodeFence be released.".to_owned(),
    })
}

fn journal(journal: &Journal) -> Stranded {
    let set = &journal.stateful_set;
    Stranded {
        object: StatefulSet::KIND.object(set),
        problem: "it is being re-created, and its journal may hold the only copy".to_owned(),
        cure: format!(
            "Wait for its VolumePolicy to be Ready, or run `holdkeeper journal restore {} -n {}`.",
            set.name, set.namespace
        ),
    }
}

/// Our taints on a node whose fence was removed by force.
fn taints(node: &Node, fences: &[Fence]) -> Option<Stranded> {
    if fences
        .iter()
        .any(|fence| fence.fences_node() && fence.spec.node_name == node.name())
    {
        return None;
    }
    let taint = node.taints.iter().find(|taint| {
        taint.key == fencing::FENCED_TAINT
            || (taint.key == OUT_OF_SERVICE && taint.value == fencing::OWN_TAINT_VALUE)
    })?;
    Some(Stranded {
        object: node.object_ref(),
        problem: format!("it has Holdkeeper's taint {}, and no fence", taint.key),
        cure: format!(
            "Check that the storage no longer blocks it, and run `kubectl taint node {} {}-`.",
            node.name(),
            taint.key
        ),
    })
}

fn update(node: &Node) -> Option<Stranded> {
    let (problem, cure) = match Progress::of(node) {
        _ if node.meta.annotations.contains(Mark::KEPT_FOR_SOAK) => (
            "it soaks as a canary, and its marks for autoscalers would stay".to_owned(),
            "Let the soak end, or remove canary from its group.",
        ),
        Ok(None) | Err(BadProgress::Inherited) => return None,
        Ok(Some(progress)) if progress.phase == Phase::Waiting => return None,
        Ok(Some(progress)) => (
            format!(
                "its update is {}{}",
                progress.phase.name(),
                if progress.cordoned {
                    ", and its cordon would stay"
                } else {
                    ""
                }
            ),
            "Set suspend on its group, and let the update finish.",
        ),
        Err(BadProgress::Unknown) => (
            format!(
                "its annotation {} is damaged, or from a later release",
                Progress::ANNOTATION
            ),
            "Run this check with the release that wrote it.",
        ),
    };
    Some(Stranded {
        object: node.object_ref(),
        problem,
        cure: cure.to_owned(),
    })
}

fn policy(policy: &Policy) -> Option<Stranded> {
    policy
        .meta
        .has_finalizer(PolicySpec::FINALIZER)
        .then(|| Stranded {
            object: policy.object_ref(),
            problem: format!(
                "its finalizer {} would keep it, and its namespace, for ever",
                PolicySpec::FINALIZER
            ),
            cure: "Set spec.claimDeletionPolicy to Retain while Holdkeeper runs.".to_owned(),
        })
}

fn restore(restore: &VolumeRestore) -> Option<Stranded> {
    restore
        .meta
        .has_finalizer(VolumeRestoreSpec::FINALIZER)
        .then(|| Stranded {
            object: restore.object_ref(),
            problem: format!(
                "its phase is {}, and the StatefulSet {} might stay stopped",
                restore.status.details.phase, restore.spec.stateful_set_name
            ),
            cure: "Let it finish, or delete it while Holdkeeper runs.".to_owned(),
        })
}

fn retained_volume(volume: &Volume) -> Option<Stranded> {
    let restore = keys::retaining_restore(&volume.meta)?;
    Some(Stranded {
        object: volume.object_ref(),
        problem: format!("the VolumeRestore {restore} keeps it, and it would never be reclaimed"),
        cure: format!(
            "Set that restore's keepPrevious to 0s while Holdkeeper runs. If it is gone, set the volume's reclaim policy to Delete, or remove the annotation {} to keep it.",
            keys::RETAINED_FOR
        ),
    })
}

impl Check {
    pub fn is_clean(&self) -> bool {
        self.stranded.is_empty()
    }
}

impl Show for Check {
    fn show(&self, screen: &mut Screen) {
        if self.is_clean() {
            return screen.line(0, HEADING, "An uninstall would strand nothing.");
        }
        screen.line(0, HEADING, "An uninstall would strand");
        for Stranded {
            object,
            problem,
            cure,
        } in &self.stranded
        {
            screen.line(1, PLAIN, format!("{object}: {problem}"));
            screen.line(2, DIMMED, cure);
        }
    }
}
