//! The `Controller` implementation: the kinds that fencing watches, and the keys that they queue.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use holdkeeper_api::fencing::{
    AddonsNode, AddressRecord, BlockState, Fence, FenceSpec, NetworkFence, NetworkFenceClass,
    NodePower, Phase,
};
use holdkeeper_api::k8s::{Claim, Node, Pod, StorageClass, Volume, VolumeAttachment};
use holdkeeper_api::{AnyFlag, Area, Flags, Index, Key, Plan, Text, View, whole_second};
use holdkeeper_runtime::{
    Cache, Context, Controller, Error, Observer, Poller, Query, Reader, Samples, Watches, readable,
};
use jiff::Timestamp;
use tokio::sync::Semaphore;

use crate::ceph::{CephConnector, CredentialCache};
use crate::observe::{self, BlocklistReader, BmcSource, ClientSurvey, NodeState, Observed};
use crate::power::redfish::Redfish;
use crate::step::Step;
use crate::{apply, flags, metrics, plan};

/// How many surveys may run at once. They wait on Ceph, and must leave most workers to fences.
const CONCURRENT_SURVEYS: usize = 4;

pub struct Fencing {
    own_addresses: BTreeSet<IpAddr>,
    credentials: CredentialCache,
    read_back: BlocklistReader,
    surveys: Semaphore,
    redfish: Arc<Redfish>,
    bmcs: Poller<BmcSource, WorkKey>,
    started: Timestamp,
    /// Holdkeeper's namespace. Set by the first reconcile, so only the leader has per-node metrics.
    namespace: OnceLock<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkKey {
    /// A node's NodeFences and its address record.
    Node(Text),
    /// A survey: asking Ceph which clients a healthy node has, for its address record.
    Survey(Text),
    /// Automatic fences. One key decides them all, so that `fencing.max-concurrent` holds.
    Timer,
    /// Deleting old released NodeFences.
    History,
}

impl fmt::Display for WorkKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(name) => write!(f, "node/{name}"),
            Self::Survey(name) => write!(f, "survey/{name}"),
            Self::Timer => f.write_str("timer"),
            Self::History => f.write_str("history"),
        }
    }
}

impl Fencing {
    pub fn new(own_addresses: BTreeSet<IpAddr>, redfish: Arc<Redfish>, live: Reader) -> Self {
        Self {
            bmcs: Poller::new(BmcSource {
                redfish: redfish.clone(),
                live,
            }),
            redfish,
            started: whole_second(Timestamp::now()),
            own_addresses,
            credentials: CredentialCache::default(),
            read_back: BlocklistReader::default(),
            surveys: Semaphore::new(CONCURRENT_SURVEYS),
            namespace: OnceLock::new(),
        }
    }
}

impl Controller for Fencing {
    const AREA: Area = Area::Fencing;
    const FLAGS: &'static [&'static dyn AnyFlag] = flags::FLAGS;
    const CONCURRENCY: usize = 32;

    type Spec = FenceSpec;
    type Key = WorkKey;
    type Observed = Observed;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<WorkKey>) {
        watches.on_poll(&self.bmcs);
        if flags::uses_power(flags) {
            watches.on(|power: &NodePower, cache| {
                let node = cache.get::<Node>(power.key()).ok().flatten();
                let timer = node.filter(|node| !node.is_ready()).map(|_| WorkKey::Timer);
                timer
                    .into_iter()
                    .chain([WorkKey::Node(power.name().into())])
                    .collect()
            });
        }
        watches.on_change(node_changed);
        watches.on(|fence: &Fence, cache| {
            let hosts = fence.entries().map(|entry| Key::address(entry.address));
            let mut keys = nodes_fencing(cache, hosts);
            let node = WorkKey::Node(fence.spec.node_name.clone());
            keys.extend([node, WorkKey::Timer, WorkKey::History]);
            keys
        });
        watches.on_change(record_changed);
        watches.on(|fence: &NetworkFence, _| {
            let node = fence.meta().annotations.get(NetworkFence::NODE);
            node.into_iter().map(|n| WorkKey::Node(n.into())).collect()
        });
        watches.on(addons_node_changed);
        watches.on(|attachment: &VolumeAttachment, _| {
            let node = attachment.node.text();
            vec![WorkKey::Node(node.clone()), WorkKey::Survey(node)]
        });
        watches.on(|volume: &Volume, cache| {
            let attachments = cached_by(cache, &VolumeAttachment::OF_VOLUME, volume.key());
            attachments.map(|a| WorkKey::Node(a.node.text())).collect()
        });
        watches.on_change(|old: Option<&Pod>, new, _| {
            let placement = |pod: Option<&Pod>| {
                let pod = pod.filter(|pod| !pod.claims.is_empty())?;
                Some((pod.node.as_ref()?.text(), pod.phase))
            };
            let placements = [placement(old), placement(new)];
            let moved = placements[0] != placements[1];
            let nodes = placements.into_iter().flatten().filter(|_| moved);
            let keys = |(node, _): (Text, _)| [WorkKey::Node(node.clone()), WorkKey::Survey(node)];
            nodes.flat_map(keys).collect()
        });
        watches.on_change(|old: Option<&Claim>, new, cache| {
            // Ignore all but a change of volume, so that a mass resize does not delay a fence.
            let rebound = old.map(|claim| &claim.volume) != new.map(|claim| &claim.volume);
            let Some(claim) = new.or(old).filter(|_| rebound) else {
                return Vec::new();
            };
            let pods = cached_by(cache, &Pod::USING_CLAIM, claim.key());
            let nodes = pods.filter_map(|pod| pod.node.clone());
            nodes.map(|node| WorkKey::Node(node.text())).collect()
        });
        // Classes are few and seldom change, so queueing every node is affordable.
        watches.on(|_: &StorageClass, cache| every_node(cache).map(WorkKey::Node).collect());
        watches.on(|_: &NetworkFenceClass, cache| every_node(cache).map(WorkKey::Node).collect());
    }

    fn keys(&self, cache: &Cache, _: &Flags) -> Vec<WorkKey> {
        // After a change of leader, fences go before the records of thousands of healthy nodes.
        let fences = cached::<Fence>(cache).map(|fence| fence.spec.node_name.clone());
        let failed = cached::<Node>(cache).filter(|node| !node.is_ready());
        let urgent = fences.chain(failed.map(|node| node.name().into()));
        let recorded = cached::<AddressRecord>(cache).map(|record| record.node.clone());
        let nodes = urgent.chain(every_node(cache)).chain(recorded);
        let surveys = every_node(cache).map(WorkKey::Survey);
        let keys = nodes
            .map(WorkKey::Node)
            .chain([WorkKey::Timer, WorkKey::History]);
        keys.chain(surveys).collect()
    }

    async fn observe(&self, key: &WorkKey, observer: &Observer<'_>) -> Result<Observed, Error> {
        let Observer { cache, live, flags } = *observer;
        let namespace = self.namespace.get_or_init(|| live.own_namespace().into());
        let ceph = CephConnector::new(&self.credentials, live, flags);
        Ok(match key {
            WorkKey::Node(name) => {
                let mut state = match NodeState::gather(cache, namespace, name, flags) {
                    Ok(state) => state,
                    Err(cause) => return Ok(observe::unobservable(cache, name, cause)?),
                };
                state.own_addresses.clone_from(&self.own_addresses);
                state.power.process_started = self.started;
                if !flags::uses_power(flags) && state.has_power_fence() {
                    state.find_machine_live(cache, live).await;
                }
                state.poll_power(&self.bmcs, key, flags);
                state.find_holdout(cache, live).await?;
                state.query_ceph(ceph).await;
                self.read_back.read_all(&mut state, ceph).await;
                Observed::Node(Box::new(state))
            }
            WorkKey::Survey(name) => {
                let state = NodeState::gather(cache, namespace, name, flags)?;
                if !ClientSurvey::is_due(&state) {
                    return Ok(Observed::Nothing);
                }
                let Ok(_permit) = self.surveys.try_acquire() else {
                    return Ok(Observed::SurveyPostponed);
                };
                let survey = ClientSurvey::take(state, cache, ceph).await?;
                Observed::Survey(Box::new(survey))
            }
            WorkKey::Timer => observe::timer_input(observer).await?,
            WorkKey::History => Observed::History(cache.all::<Fence>()?.readable()),
        })
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        plan::plan(observed, flags, now)
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        let ceph = CephConnector::new(&self.credentials, &context.client, &context.flags);
        apply::apply(step, ceph, &self.redfish, context).await
    }

    async fn unfinished(&self, live: &Reader) -> Result<Vec<WorkKey>, Error> {
        let mut fences = live.list::<Fence>(&Query::all()).await?;
        fences.retain(|fence| {
            let mut states = fence.status.details.blocks.iter().map(|block| block.state);
            match fence.phase() {
                Phase::Fencing => states.any(|state| state == BlockState::Planned),
                Phase::Releasing => states.all(|state| state == BlockState::Lifted),
                _ => false,
            }
        });
        let nodes = fences.into_iter().map(|fence| fence.spec.node_name);
        Ok(nodes.map(WorkKey::Node).collect())
    }

    fn sample(&self, cache: &Cache, flags: &Flags, _: Timestamp, samples: &mut Samples) {
        metrics::sample_fences(cached(cache), samples);
        if let Some(namespace) = self.namespace.get() {
            let state = |name: Text| NodeState::from_records(cache, namespace, &name, flags).ok();
            metrics::sample_nodes(every_node(cache).filter_map(state), flags, samples);
        }
    }
}

/// The node's own key, the keys of nodes whose fences involve its addresses, and perhaps the timer
/// and its survey.
fn node_changed(old: Option<&Node>, new: Option<&Node>, cache: &Cache) -> Vec<WorkKey> {
    let Some(name) = new.or(old).map(|node| &node.meta.key.name) else {
        return Vec::new();
    };
    let mut keys = vec![WorkKey::Node(name.clone())];
    let nodes = || old.into_iter().chain(new);
    let records = cached_by(cache, &AddressRecord::OF_NODE, &Key::cluster(name.clone()));
    let hosts = records.flat_map(|record| (AddressRecord::WITH_ADDRESS.keys)(&record));
    let hosts = hosts.chain(nodes().flat_map(Node::WITH_ADDRESS.keys));
    keys.extend(nodes_fencing(cache, hosts));
    if old.is_none() || new.is_none() || nodes().any(|node| !node.is_ready()) {
        keys.push(WorkKey::Timer);
    }
    let survey_inputs = |n: &Node| (n.volumes_in_use.clone(), n.readiness, n.taints.len());
    if old.map(survey_inputs) != new.map(survey_inputs) {
        keys.push(WorkKey::Survey(name.clone()));
    }
    keys
}

fn addons_node_changed(addons_node: &AddonsNode, cache: &Cache) -> Vec<WorkKey> {
    let mut keys = vec![WorkKey::Node(addons_node.node.clone())];
    // A NetworkFence may be waiting for this sidecar.
    if !(AddonsNode::FENCING_FOR.keys)(addons_node).is_empty() {
        let fences = cached::<Fence>(cache).filter(|fence| fence.fences_node());
        keys.extend(fences.map(|fence| WorkKey::Node(fence.spec.node_name.clone())));
    }
    keys
}

fn record_changed(
    old: Option<&AddressRecord>,
    new: Option<&AddressRecord>,
    cache: &Cache,
) -> Vec<WorkKey> {
    let records = || old.into_iter().chain(new);
    let mut keys = nodes_fencing(cache, records().flat_map(AddressRecord::WITH_ADDRESS.keys));
    keys.extend(records().map(|record| WorkKey::Node(record.node.clone())));
    if old.map(|old| &old.knowledge.storage) != new.map(|new| &new.knowledge.storage) {
        keys.extend(new.map(|record| WorkKey::Survey(record.node.clone())));
    }
    keys
}

/// The keys of the nodes whose fences block one of `hosts`, or whose open fences may have to.
fn nodes_fencing(cache: &Cache, hosts: impl Iterator<Item = Key>) -> Vec<WorkKey> {
    let mut nodes = BTreeSet::new();
    for host in hosts {
        let holders = cached_by(cache, &Fence::BLOCKING, &host);
        nodes.extend(holders.map(|fence| fence.spec.node_name.clone()));
        let users = cached_by(cache, &AddressRecord::WITH_ADDRESS, &host).map(|r| r.node.clone());
        nodes.extend(users.filter(|node| {
            cached_by(cache, &Fence::OF_NODE, &Key::cluster(node.clone())).any(|f| f.is_open())
        }));
    }
    nodes.into_iter().map(WorkKey::Node).collect()
}

fn cached_by<T: View>(
    cache: &Cache,
    index: &Index<T>,
    key: &Key,
) -> impl Iterator<Item = Arc<T>> + use<T> {
    readable(cache.find(index, key)).into_iter()
}

fn cached<T: View>(cache: &Cache) -> impl Iterator<Item = Arc<T>> + use<T> {
    readable(cache.all()).into_iter()
}

fn every_node(cache: &Cache) -> impl Iterator<Item = Text> + use<> {
    cached::<Node>(cache).map(|node| node.meta.key.name.clone())
}
