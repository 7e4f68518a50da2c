//! `holdkeeper uninstall-check`: what only a running Holdkeeper would undo or finish.
//!
//! It also works once the controller or some of the CRDs are gone. It then gives a command for each
//! cure that is safe without the controller, and none for a fence or a swap of volumes.

mod backups;
mod fencing;
mod finding;
mod report;
#[cfg(test)]
mod tests;
mod updates;
mod volumes;

use anyhow::{Context as _, bail};
use holdkeeper_api::k8s::Node;
use holdkeeper_runtime::{Query, Reader};

use self::finding::Findings;
use self::report::{Check, Controller};
use super::cluster_state::{ClusterState, LeaseState};

/// Fails if anything that an uninstall might strand cannot be read.
pub async fn read(reader: &Reader) -> anyhow::Result<Check> {
    let state = ClusterState::read_remaining(reader, reader.default_namespace()).await?;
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

    let mut found = Findings::default();
    fencing::check(&state, &nodes, &mut found);
    found
        .stranded
        .extend(nodes.iter().filter_map(updates::update));
    volumes::check(reader, &state, &mut found).await?;
    backups::check(reader, &state, &mut found).await?;

    if state.lacks_every_kind() && found.stranded.is_empty() && found.warnings.is_empty() {
        bail!(
            "the cluster has no CRD of Holdkeeper's, and nothing that it has stranded; choose another cluster with --context"
        );
    }
    let controller = match state.leadership {
        LeaseState::Held(_) => Controller::Running,
        LeaseState::Vacant => Controller::Stopped,
        LeaseState::Unknown => Controller::Unknown,
    };
    Ok(Check::new(found, controller, reader.own_namespace()))
}
