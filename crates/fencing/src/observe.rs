//! Everything that a decision depends on, and how it is gathered.

mod knowledge;
mod node_objects;
mod node_state;
mod power;
mod read_back;
mod survey;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::fencing::medik8s::{self, NodeLease};
use holdkeeper_api::fencing::{Fence, FenceRemediation, Phase, PowerMode};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Key, Reason, Text, View, Wait};
use holdkeeper_runtime::{Cache, Error, Observer, readable};

pub use self::knowledge::hosts_of;
pub use self::node_state::{BlockMethod, NodeState, StorageSystem};
pub use self::power::BmcSource;
pub use self::read_back::BlocklistReader;
pub use self::survey::{ClientSurvey, ClusterClients};
use crate::flags;

pub enum Observed {
    /// There is nothing to decide.
    Nothing,
    /// A node, its record and its fences.
    Node(Box<NodeState>),
    /// The fences of a node that cannot be observed, and why not.
    Unobservable(Vec<Arc<Fence>>, Wait),
    /// What Ceph shows of a healthy node.
    Survey(Box<ClientSurvey>),
    /// Other nodes are being surveyed.
    SurveyPostponed,
    /// The input of automatic fencing.
    Timer(TimerInput),
    /// Every NodeFence.
    History(Vec<Arc<Fence>>),
}

/// The Nodes and NodeFences from which automatic fences are decided.
pub struct TimerInput {
    pub nodes: Vec<Arc<Node>>,
    pub fences: Vec<Arc<Fence>>,
    /// The nodes that are NotReady.
    pub failed: Vec<NodeState>,
    /// Set if a Node or a NodeFence cannot be decoded, which makes the lists incomplete.
    pub undecodable: Option<Wait>,
    /// Under `fencing.medik8s`: the Leases of the failed nodes that have no fence, by node.
    pub leases: BTreeMap<Text, Result<NodeLease, Wait>>,
}

/// The FenceRemediations, and what their admission depends on.
pub struct RemediationInput {
    /// Each with the state of its node, the oldest first.
    pub remediations: Vec<(Arc<FenceRemediation>, NodeState)>,
    pub nodes: Vec<Arc<Node>>,
    pub fences: Vec<Arc<Fence>>,
    pub undecodable: Option<Wait>,
}

/// Observes for automatic fencing. It reads every Node, but only while `fencing.auto-after` is set.
pub async fn timer_input(observer: &Observer<'_>) -> Result<Observed, Wait> {
    let Observer { cache, live, flags } = *observer;
    let namespace = live.own_namespace();
    if !matches!(flags.get(&flags::AUTO_AFTER), Ok(Some(_))) {
        return Ok(Observed::Nothing);
    }
    let (nodes, node_gap) = cache.all::<Node>()?.split();
    let (fences, fence_gap) = cache.all::<Fence>()?.split();
    let failed = nodes.iter().filter(|node| !node.is_ready());
    let failed = failed.map(|node| NodeState::from_records(cache, namespace, node.name(), flags));
    let failed: Vec<NodeState> = failed.collect::<Result<_, _>>()?;
    let mut leases = BTreeMap::new();
    for state in &failed {
        let is_fenced = state.objects.own_fences().any(Fence::is_open);
        if medik8s::is_enabled(flags) && state.needs_fence() && !is_fenced {
            let lease = live
                .get(&NodeLease::key_of(&state.objects.name, flags)?)
                .await;
            let lease = lease.map(Option::unwrap_or_default).map_err(|error| {
                let message =
                    format!("is not fenced, since its medik8s Lease cannot be read: {error}");
                Reason::REFUSED.wait(state.objects.object_ref(), message)
            });
            leases.insert(state.objects.name.clone(), lease);
        }
    }
    Ok(Observed::Timer(TimerInput {
        failed,
        leases,
        undecodable: node_gap.or(fence_gap),
        fences,
        nodes,
    }))
}

pub async fn remediation_input(observer: &Observer<'_>) -> Result<RemediationInput, Error> {
    let Observer { cache, live, flags } = *observer;
    let (nodes, node_gap) = cache.all::<Node>()?.split();
    let (fences, fence_gap) = cache.all::<Fence>()?.split();
    let mut all = cache.all::<FenceRemediation>()?.readable();
    all.sort_by_key(|remediation| remediation.meta.created);
    let mut remediations = Vec::new();
    for remediation in all {
        let mut state =
            NodeState::from_records(cache, live.own_namespace(), remediation.node_name(), flags)?;
        let asks_for_power = remediation
            .spec
            .power
            .is_some_and(|mode| mode != PowerMode::Never);
        if asks_for_power
            && !flags::uses_power(flags)
            && remediation.status.details.fence_name.is_none()
        {
            state.find_machine_live(cache, live).await;
        }
        remediations.push((remediation, state));
    }
    Ok(RemediationInput {
        remediations,
        nodes,
        fences,
        undecodable: node_gap.or(fence_gap),
    })
}

/// Pairs `cause` with the node's unreleased fences, for their status. If there are none, it returns
/// `cause` as the error, which the runtime reports.
pub fn unobservable(cache: &Cache, node: &str, cause: Wait) -> Result<Observed, Wait> {
    let mut fences = readable(cache.find(&Fence::OF_NODE, &Key::cluster(node)));
    fences.retain(|fence| fence.phase() != Phase::Released);
    if fences.is_empty() {
        return Err(cause);
    }
    Ok(Observed::Unobservable(fences, cause))
}
