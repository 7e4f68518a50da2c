//! Everything that a decision depends on, and how it is gathered.

mod knowledge;
mod node_objects;
mod node_state;
mod read_back;
mod survey;
mod usage;

use std::sync::Arc;

use holdkeeper_api::fencing::{NodeFence, Phase};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Key, View, Wait};
use holdkeeper_runtime::{Cache, readable};

pub use self::knowledge::hosts_of;
pub use self::node_state::{BlockMethod, NodeState, StorageSystem};
pub use self::read_back::BlocklistReader;
pub use self::survey::{ClientSurvey, ClusterClients};
use crate::flags;

pub enum Observed {
    /// There is nothing to decide.
    Nothing,
    /// A node, its record and its fences.
    Node(Box<NodeState>),
    /// The fences of a node that cannot be observed, and why not.
    Unobservable(Vec<Arc<NodeFence>>, Wait),
    /// What Ceph shows of a healthy node.
    Survey(Box<ClientSurvey>),
    /// Other nodes are being surveyed.
    SurveyPostponed,
    /// The input of automatic fencing.
    Timer(TimerInput),
    /// Every NodeFence.
    History(Vec<Arc<NodeFence>>),
}

/// The Nodes and NodeFences from which automatic fences are decided.
pub struct TimerInput {
    pub nodes: Vec<Arc<Node>>,
    pub fences: Vec<Arc<NodeFence>>,
    /// The nodes that are NotReady.
    pub failed: Vec<NodeState>,
    /// Set if a Node or a NodeFence cannot be decoded, which makes the lists incomplete.
    pub undecodable: Option<Wait>,
}

/// Observes for automatic fencing. It reads every Node, but only while `fencing.auto-after` is set.
pub fn timer_input(cache: &Cache, namespace: &str, flags: &Flags) -> Result<Observed, Wait> {
    if !matches!(flags.get(&flags::AUTO_AFTER), Ok(Some(_))) {
        return Ok(Observed::Nothing);
    }
    let (nodes, node_gap) = cache.all::<Node>()?.split();
    let (fences, fence_gap) = cache.all::<NodeFence>()?.split();
    let failed = nodes.iter().filter(|node| !node.is_ready());
    let failed = failed.map(|node| NodeState::from_records(cache, namespace, node.name(), flags));
    Ok(Observed::Timer(TimerInput {
        failed: failed.collect::<Result<_, _>>()?,
        undecodable: node_gap.or(fence_gap),
        fences,
        nodes,
    }))
}

/// Pairs `cause` with the node's unreleased fences, for their status. If there are none, it returns
/// `cause` as the error, which the runtime reports.
pub fn unobservable(cache: &Cache, node: &str, cause: Wait) -> Result<Observed, Wait> {
    let mut fences = readable(cache.find(&NodeFence::OF_NODE, &Key::cluster(node)));
    fences.retain(|fence| fence.phase() != Phase::Released);
    if fences.is_empty() {
        return Err(cause);
    }
    Ok(Observed::Unobservable(fences, cause))
}
