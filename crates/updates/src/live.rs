//! Gathers `Observed` live, for a step that must not rest on the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::k8s::{Node, Pod, VolumeAttachment};
use holdkeeper_api::updates::deckhouse::Checksums;
use holdkeeper_api::updates::{Progress, UpdateGroup};
use holdkeeper_api::{Key, Reason, Text, View, Wait};
use holdkeeper_runtime::{Context, Error, Query, Reader, Write};
use jiff::Timestamp;

use crate::gates::GateMonitor;
use crate::group_sizes;
use crate::heartbeats::HeartbeatCache;
use crate::observe::{self, PodIdentity, ledger_key};
use crate::observed::{ClusterState, Deckhouse, Observed};
use crate::protocol::WATCH_PROBE;
use crate::step::NodePatch;
use crate::workloads::Workloads;

/// Up to this many Nodes, a list costs no more than a write.
const FEW_NODES: usize = 20;
/// How long the watch may take to deliver a write, before the Nodes are listed after all.
const WATCH_PATIENCE: Duration = Duration::from_secs(2);

/// What is observed besides API objects.
pub struct Sources {
    pub identity: PodIdentity,
    pub heartbeats: HeartbeatCache,
    pub gates: GateMonitor,
}

/// Reads live everything that the budget depends on. Pods and attachments come from the cache, until
/// [`read_pods`] and [`read_attachments`] replace them. `about` is the node of the step.
pub async fn observe(
    context: &Context,
    sources: &Sources,
    about: &Node,
) -> Result<Observed, Error> {
    let Context {
        client,
        cache,
        flags,
        ..
    } = context;
    // Read first. A reservation made after this read changes the ledger's version, so our write
    // conflicts.
    let ledger = client.get(&ledger_key(client)).await?.map(Arc::new);
    let groups: Vec<Arc<UpdateGroup>> = list(client, &Query::all()).await?;
    let nodes = current_nodes(context, about).await?;
    let sizes = group_sizes::count(&groups, &nodes);
    let mut deckhouse = None;
    if observe::serves_deckhouse(flags) {
        let mut groups = BTreeMap::new();
        for key in observe::node_groups(&sizes) {
            let group = get_or_wait(client, &key).await?.transpose();
            groups.extend(group.map(|group| (key.name, group)));
        }
        deckhouse = Some(Deckhouse {
            groups,
            checksums: get_or_wait(client, &Checksums::location()).await?,
            own_node: sources.identity.deckhouse_node.clone(),
        });
    }
    let mut cluster = ClusterState {
        ledger,
        fenced: fences(context).await?,
        heartbeats: sources.heartbeats.get_if_awaited(&nodes, client).await,
        nodes: nodes.clone(),
        sizes,
        deckhouse,
        own_pod: observe::own_pod(cache, client, &sources.identity),
        gates: sources.gates.latest(),
        ..ClusterState::default()
    };
    cluster.count_load_balanced(&groups, || nodes);
    observe::read_workloads(&groups, &mut cluster, flags, Timestamp::now(), cache);
    Ok(Observed {
        groups,
        cluster: Ok(cluster),
    })
}

/// Every Node, with each change that was made before this call.
///
/// A list would make a rollout cost the square of its nodes. So one Node is written to, and once the
/// watch has delivered that write the cache is as current as a list. A watch that lags proves nothing,
/// and then the Nodes are listed.
async fn current_nodes(context: &Context, about: &Node) -> Result<Vec<Arc<Node>>, Error> {
    let Context { client, cache, .. } = context;
    let is_large = cache.all::<Node>()?.readable().len() > FEW_NODES;
    // The annotation is removed with `progress`, so only a Node that has that may get it.
    let has_progress = |node: &Arc<Node>| matches!(Progress::of(node), Ok(Some(_)));
    if is_large && let Some(node) = cache.get::<Node>(about.key())?.filter(has_progress) {
        let position = cache.position::<Node>()?;
        let probe = NodePatch::default().set(WATCH_PROBE, node.meta.version.to_string());
        let reply = client
            .write(Write::patch(node.target(), probe.patch()))
            .await?;
        let delivered = position.reaches(reply.decode::<Node>()?.meta.version);
        if tokio::time::timeout(WATCH_PATIENCE, delivered).await == Ok(true) {
            return Ok(cache.all()?.complete()?);
        }
    }
    list(client, &Query::all()).await
}

/// Replaces the pods of `nodes`, and the other replicas of their StatefulSets, with live reads.
pub async fn read_pods(
    workloads: &mut Workloads,
    nodes: &[Arc<Node>],
    context: &Context,
) -> Result<(), Error> {
    let Context {
        client,
        cache,
        flags,
        ..
    } = context;
    let mut sets = BTreeSet::new();
    for node in nodes {
        // A pod that cannot be decoded holds up its own node, and no other.
        let pods = match pods_on(node, client).await {
            Err(error @ Error::Decode { .. }) => {
                Err(Reason::UNREADABLE.wait(node.object_ref(), error.to_string()))
            }
            pods => Ok(pods?),
        };
        workloads.set_pods(node, pods, flags, cache);
        sets.extend(workloads.stateful_sets_on(node).into_iter().flatten());
    }
    for set in sets {
        let Ok(mut members) = workloads.members_of(&set).cloned() else {
            continue;
        };
        // The list ends at a missing pod, which must therefore stay missing.
        for (key, pod) in members.iter_mut().filter(|(_, pod)| pod.is_some()) {
            *pod = client.get::<Pod>(key).await?.map(Arc::new);
        }
        workloads.set_members(set, members);
    }
    Ok(())
}

/// Replaces the attachments of `nodes` with a live read.
pub async fn read_attachments(
    workloads: &mut Workloads,
    nodes: &[Arc<Node>],
    context: &Context,
) -> Result<(), Error> {
    if nodes.is_empty() {
        return Ok(());
    }
    // The server cannot select attachments by node.
    let is_wanted = |it: &VolumeAttachment| nodes.iter().any(|node| it.node == node.name());
    let all = context.client.list_where(&Query::all(), is_wanted).await?;
    for node in nodes {
        let own = all.iter().filter(|it| it.node == node.name());
        workloads.set_attachments(
            node,
            Ok(own.cloned().map(Arc::new).collect()),
            &context.cache,
        );
    }
    Ok(())
}

pub async fn pods_on(node: &Node, reader: &Reader) -> Result<Vec<Arc<Pod>>, Error> {
    list(
        reader,
        &Query::all().with_field("spec.nodeName", node.name()),
    )
    .await
}

/// The names of the nodes that have a fence which is not released.
pub async fn fences(context: &Context) -> Result<BTreeSet<Text>, Error> {
    if !observe::waits_for_fences(&context.flags) {
        return Ok(BTreeSet::new());
    }
    Ok(observe::fenced(
        &list(&context.client, &Query::all()).await?,
    ))
}

pub async fn list<T: View>(reader: &Reader, query: &Query) -> Result<Vec<Arc<T>>, Error> {
    let objects = reader.list(query).await?;
    Ok(objects.into_iter().map(Arc::new).collect())
}

/// Reads an object live. If it is malformed or forbidden, the inner result is a wait, which blocks only
/// what depends on the object.
async fn get_or_wait<T: View>(
    reader: &Reader,
    key: &Key,
) -> Result<Result<Option<Arc<T>>, Wait>, Error> {
    match reader.get(key).await {
        Ok(object) => Ok(Ok(object.map(Arc::new))),
        Err(error)
            if matches!(error, Error::Decode { .. }) || matches!(error.code(), Some(403 | 404)) =>
        {
            Ok(Err(
                Reason::UNREADABLE.wait(T::KIND.object(key), error.to_string())
            ))
        }
        Err(error) => Err(error),
    }
}
