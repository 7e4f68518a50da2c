//! `holdkeeper update plan`.

use std::process::ExitCode;
use std::sync::Arc;

use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::{
    Claim, DisruptionBudget, Node, Pod, StatefulSet, Volume, VolumeAttachment,
};
use holdkeeper_api::updates::{Protocol, UpdateGroup};
use holdkeeper_api::{Flags, View};
use holdkeeper_runtime::{Client, OutputArgs};
use jiff::Timestamp;

use super::group::{GateArgs, GroupArg, print_lines, read_flags};
use super::snapshot::Snapshot;
use crate::cache_reader::CacheReader;
use crate::observed::ClusterState;
use crate::plan::preview::{NodePreview, Preview, preview};
use crate::protocol::UpdateRequest;
use crate::{group_sizes, observe};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    group: GroupArg,
    /// Plans for all of the group's nodes. That is the default while none asks for an update
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    gates: GateArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(client: &Client, options: &Options) -> anyhow::Result<ExitCode> {
    let group = options.group.read(client).await?;
    let flags = read_flags(client).await?;
    let (groups, mut cluster) = read(&group, &flags, client).await?;
    cluster.gates = Arc::new(options.gates.measure(&group, &flags, client).await?);
    let asks = |node: &Arc<Node>| {
        group.spec.selects(node) && UpdateRequest::of(node, Protocol::Holdkeeper).is_some()
    };
    let all = options.all || !cluster.nodes.iter().any(asks);
    let preview = preview(&group, all, &groups, &cluster, &flags, Timestamp::now());
    if options.output.is_json() {
        OutputArgs::print_json(&preview)?;
    } else {
        print_lines(describe(&group, all, &preview))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn read(
    group: &UpdateGroup,
    flags: &Flags,
    client: &Client,
) -> anyhow::Result<(Vec<Arc<UpdateGroup>>, ClusterState)> {
    let ledger = client
        .get(&observe::ledger_key(client))
        .await?
        .map(Arc::new);
    let mut snapshot = Snapshot::default();
    snapshot.list::<UpdateGroup>(client).await?;
    snapshot.list::<Node>(client).await?;
    snapshot.list::<Pod>(client).await?;
    snapshot.list::<DisruptionBudget>(client).await?;
    snapshot.list::<StatefulSet>(client).await?;
    snapshot.list::<Claim>(client).await?;
    snapshot.list::<VolumeAttachment>(client).await?;
    snapshot.list::<Volume>(client).await?;
    if observe::waits_for_fences(flags) {
        snapshot.list::<Fence>(client).await?;
    }
    let (groups, nodes) = (snapshot.all::<UpdateGroup>()?, snapshot.all::<Node>()?);
    let mut cluster = ClusterState {
        ledger,
        sizes: group_sizes::count(&groups, &nodes),
        fenced: observe::fenced(&snapshot.all()?),
        ..ClusterState::default()
    };
    cluster.workloads.reads_members = groups.iter().any(|it| it.spec.one_replica_at_a_time);
    for node in nodes.iter().filter(|node| group.spec.selects(node)) {
        cluster.workloads.read_node(node, flags, &snapshot);
    }
    cluster.nodes = nodes;
    Ok((groups, cluster))
}

fn describe(group: &UpdateGroup, all: bool, preview: &Preview) -> Vec<String> {
    let whose = if all {
        "if all of its nodes asked"
    } else {
        "for the nodes that ask"
    };
    let mut lines = vec![format!("The rollout of {}, {whose}.", group.object_ref())];
    lines.extend((preview.window_opens).map(|at| format!("The next window opens at {at}.")));
    let waits = preview.waits.iter();
    lines.extend(waits.map(|wait| format!("Held back now ({}): {wait}.", wait.reason)));
    if !preview.updating.is_empty() {
        lines.push(format!("Being updated: {}.", preview.updating.join(", ")));
    }
    for (number, round) in (1..).zip(&preview.rounds) {
        lines.extend([String::new(), format!("Round {number}")]);
        lines.extend(round.iter().flat_map(describe_node));
    }
    if !preview.blocked.is_empty() {
        lines.extend([String::new(), "Blocked".to_owned()]);
        lines.extend(preview.blocked.iter().flat_map(describe_node));
    }
    lines
}

fn describe_node(node: &NodePreview) -> Vec<String> {
    let zone = node.zone.as_ref().map(|zone| format!(", in {zone}"));
    let canary = if node.canary { ", as a canary" } else { "" };
    let mut lines = vec![format!(
        "  {}{}{canary}",
        node.node,
        zone.unwrap_or_default()
    )];
    if let Some(wait) = &node.wait {
        lines.push(format!(
            "    {}: {}. {}",
            wait.reason, wait.message, wait.remedy
        ));
    }
    lines.extend(node.evicts.iter().map(|pod| format!("    evicts {pod}")));
    lines
}
