//! Gathers `Observed` from the cache.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::fencing::{self, Fence};
use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::deckhouse::{Checksums, DISRUPTION_REQUIRED, NodeGroup};
use holdkeeper_api::updates::{Phase, Progress, Protocol, UPDATING_OR_UNAVAILABLE, UpdateGroup};
use holdkeeper_api::{Flags, Key, ObjectRef, Text, View, Wait};
use holdkeeper_runtime::{Cache, Found, Observer, Reader, readable};
use jiff::Timestamp;

use crate::cache_reader::CacheReader;
use crate::flags::{DECKHOUSE, WAIT_FOR_FENCE};
use crate::gates::GateMonitor;
use crate::group_sizes::{GroupSizes, NodeCounts};
use crate::heartbeats::Heartbeats;
use crate::ledger::Ledger;
use crate::observed::{ClusterState, Deckhouse, Observed};
use crate::plan;
use crate::protocol::{UpdateRequest, has};
use crate::workloads::Workloads;

/// Where this process runs, as its environment says.
pub struct PodIdentity {
    pod: Option<Text>,
    pub deckhouse_node: Option<Text>,
}

impl PodIdentity {
    pub fn from_env() -> Self {
        let get = |name| std::env::var(name).ok().map(Text::from);
        Self {
            pod: get("POD_NAME").or_else(|| get("HOSTNAME")),
            deckhouse_node: get("DECKHOUSE_NODE_NAME"),
        }
    }
}

pub fn ledger_key(reader: &Reader) -> Key {
    Key::new(reader.own_namespace(), Ledger::NAME)
}

/// Reads from the cache, and leaves out the nodes and workloads that the plan does not depend on.
pub fn cached(
    observer: &Observer<'_>,
    identity: &PodIdentity,
    group_sizes: &GroupSizes,
    gates: &GateMonitor,
    heartbeats: Option<Result<Arc<Heartbeats>, Wait>>,
) -> Observed {
    let Observer { cache, live, flags } = *observer;
    let (groups, bad_group) = match cache.all().map(Found::split) {
        Ok((groups, undecodable)) => (groups, Ok(undecodable)),
        Err(wait) => (Vec::new(), Err(wait)),
    };
    let all = || readable(cache.all());
    let one = |key: &Key| cache.get(key).ok().flatten();
    let cluster = || {
        let bad_group = bad_group?;
        let ledger = cache.get(&ledger_key(live))?;
        let (nodes, bad_node) = cache
            .find(&UPDATING_OR_UNAVAILABLE, &Key::default())?
            .split();
        let sizes = group_sizes.sizes(&groups, all, one);
        let deckhouse = serves_deckhouse(flags).then(|| Deckhouse {
            groups: node_groups(&sizes)
                .filter_map(|key| Some((key.name.clone(), cache.get(&key).transpose()?)))
                .collect(),
            checksums: cache.get(&Checksums::location()),
            own_node: identity.deckhouse_node.clone(),
        });
        let mut cluster = ClusterState {
            ledger,
            nodes,
            sizes,
            undecodable: bad_group.or(bad_node),
            fenced: if waits_for_fences(flags) {
                fenced(&cache.all()?.complete()?)
            } else {
                BTreeSet::new()
            },
            heartbeats,
            deckhouse,
            own_pod: own_pod(cache, live, identity),
            ..ClusterState::default()
        };
        cluster.add_needed_nodes(&groups, all, one);
        cluster.count_load_balanced(&groups, all);
        let needed = groups.iter().filter(|group| cluster.needs_gates(group));
        cluster.gates = gates.observe(needed.flat_map(|group| &group.spec.gates), flags);
        read_workloads(&groups, &mut cluster, flags, Timestamp::now(), cache);
        Ok(cluster)
    };
    Observed {
        cluster: cluster(),
        groups,
    }
}

/// Fills `cluster.workloads` for the nodes that are being updated, and for the next in the queue.
///
/// Which nodes are next depends on what blocks those ahead of them. So this asks the planner which
/// nodes it lacks, reads those, and asks again. Each round reads a new node, so the loop ends.
pub fn read_workloads(
    groups: &[Arc<UpdateGroup>],
    cluster: &mut ClusterState,
    flags: &Flags,
    now: Timestamp,
    cache: &impl CacheReader,
) {
    let workloads = &mut cluster.workloads;
    workloads.read_journals(cache);
    workloads.reads_members = groups.iter().any(|it| it.spec.one_replica_at_a_time);
    let mut may_end_settling = false;
    for node in &cluster.nodes {
        let Ok(Some(progress)) = Progress::of(node) else {
            continue;
        };
        let may_drain = match progress.phase {
            Phase::Waiting => {
                (cluster.ledger.as_ref()).is_some_and(|it| it.slots.contains_key(node.name()))
            }
            Phase::Approved | Phase::Granted => has(node, DISRUPTION_REQUIRED),
            Phase::Draining => true,
            Phase::Settling => false,
        };
        if may_drain || progress.held_since.is_some() {
            workloads.read_node(node, flags, cache);
        }
        // The preflight checks these first, and lists the node's pods only if they no longer block.
        if let Some((namespace, name)) = progress.obstacle {
            workloads.read_attachments(node, cache);
            workloads.read_pod(Key::new(namespace, name), cache);
        }
        let blocker = progress.setback.and_then(|it| it.wait.blocker.clone());
        if let Some(pod) = blocker.filter(|blocker| blocker.kind == Pod::KIND.name) {
            workloads.read_pod(pod.key(), cache);
        }
        if progress.phase == Phase::Settling {
            may_end_settling |= progress.heartbeat_check.is_some();
            for (namespace, name) in progress.awaited {
                workloads.read_pod(Key::new(namespace, name), cache);
            }
            for set in (Progress::AWAITING_SET.keys)(node) {
                workloads.read_stateful_set(&set, cache);
            }
        }
    }
    // Replicas are spread only as settling ends, and their namespace may hold an agent for each node.
    if may_end_settling && let Some(own) = &cluster.own_pod {
        workloads.read_replicas(own, cache);
    }
    // Only a node that waits for a slot can be missing. Without one, the planner need not run here.
    let has_pod_rules = groups.iter().any(|group| group.spec.has_pod_rules());
    let protocols = cluster.protocols();
    let protocols: Vec<_> =
        (protocols.filter(|it| has_pod_rules || *it == Protocol::Holdkeeper)).collect();
    let may_be_missing = |node: &Node, workloads: &Workloads| {
        let mut requests = (protocols.iter()).filter_map(|it| UpdateRequest::of(node, *it));
        requests.any(|it| it.phase == Phase::Waiting) && !workloads.is_read(node)
    };
    while (cluster.nodes.iter()).any(|node| may_be_missing(node, &cluster.workloads)) {
        let unread = plan::unread_nodes(groups, cluster, flags, now);
        if unread.is_empty() {
            return;
        }
        for node in unread {
            cluster.workloads.read_node(&node, flags, cache);
        }
    }
}

pub fn waits_for_fences(flags: &Flags) -> bool {
    flags.get(&WAIT_FOR_FENCE) != Ok(false)
}

pub fn serves_deckhouse(flags: &Flags) -> bool {
    flags.get(&DECKHOUSE).unwrap_or(false)
}

/// The nodes with a NodeFence that is not released. A pending one counts, since its creator believes
/// that the node is dead.
pub fn fenced(fences: &[Arc<Fence>]) -> BTreeSet<Text> {
    let unreleased = fences
        .iter()
        .filter(|fence| fence.phase() != fencing::Phase::Released);
    unreleased
        .map(|fence| fence.spec.node_name.clone())
        .collect()
}

/// The NodeGroups that nodes name.
pub fn node_groups(sizes: &NodeCounts) -> impl Iterator<Item = Key> {
    let named = sizes
        .keys()
        .filter(|group| group.kind == NodeGroup::KIND.name);
    named.map(ObjectRef::key)
}

pub fn own_pod(cache: &Cache, reader: &Reader, identity: &PodIdentity) -> Option<Arc<Pod>> {
    let key = Key::new(reader.own_namespace(), identity.pod.clone()?);
    cache.get(&key).ok()?
}
