//! Which nodes count against each group's budget.

use std::collections::{BTreeMap, BTreeSet};

use holdkeeper_api::Text;
use holdkeeper_api::updates::{BadProgress, Phase, Protocol};

use super::node_info::NodeInfo;
use super::policy::GroupPolicy;
use crate::observed::ClusterState;
use crate::protocol::UpdateRequest;

/// One group's nodes, by name.
#[derive(Clone, Default)]
pub struct BudgetUsage<'a> {
    /// How many were down before this plan admitted any.
    pub unavailable: usize,
    /// The nodes that hold a slot.
    pub holders: BTreeSet<&'a str>,
    /// The holders, and the nodes that are unavailable for any other cause.
    pub down: BTreeSet<&'a str>,
    /// A node that is NotReady or fenced.
    pub first_not_ready: Option<&'a str>,
    /// Under a `topologyKey`, a holder of each zone that has one. `None` stands for no label.
    pub held_zones: BTreeMap<Option<&'a str>, &'a str>,
    /// Likewise, a node that is unavailable and holds no slot.
    pub broken_zones: BTreeMap<Option<&'a str>, &'a str>,
    /// The canaries that this plan has admitted.
    pub new_canaries: Vec<&'a str>,
}

impl<'a> BudgetUsage<'a> {
    pub(super) fn count(
        policies: &[GroupPolicy<'_>],
        nodes: &[NodeInfo<'a>],
        cluster: &'a ClusterState,
    ) -> Vec<Self> {
        let mut all: Vec<_> = policies.iter().map(|_| Self::default()).collect();
        for info in nodes {
            let holds = may_hold_slot(info);
            for policy in &info.policies {
                let usage = &mut all[policy.index];
                if holds {
                    usage.hold(info.name());
                }
                let is_down = info.is_unavailable() || info.removal_taint(policy).is_some();
                if is_down {
                    usage.down.insert(info.name());
                }
                if policy.topology_key().is_some() && (holds || is_down) {
                    let zones = if holds {
                        &mut usage.held_zones
                    } else {
                        &mut usage.broken_zones
                    };
                    zones.entry(info.zone(policy)).or_insert(info.name());
                }
                if !info.is_ready_and_unfenced() {
                    usage.first_not_ready.get_or_insert(info.name());
                }
            }
        }
        // A slot counts against the groups that it was reserved in, even if the node was relabelled
        // since.
        for (name, slot) in cluster.slots() {
            for policy in policies
                .iter()
                .filter(|policy| slot.groups.contains(&policy.object))
            {
                let usage = &mut all[policy.index];
                usage.hold(name);
                if let Some(zone) = slot.zones.get(&policy.object.name) {
                    usage.held_zones.entry(Some(zone)).or_insert(name);
                }
            }
        }
        for usage in &mut all {
            usage.unavailable = usage.down.len();
        }
        all
    }

    pub fn hold(&mut self, node: &'a str) {
        self.holders.insert(node);
        self.down.insert(node);
    }
}

/// The nodes that hold a slot in any group, with the digests of their slots' StatefulSets.
pub(super) fn holders<'a>(
    nodes: &[NodeInfo<'a>],
    cluster: &'a ClusterState,
) -> BTreeMap<&'a str, Vec<Text>> {
    let holding = nodes.iter().filter(|info| may_hold_slot(info));
    let recorded = (cluster.slots().iter()).map(|(name, slot)| {
        (
            name.as_str(),
            slot.stateful_sets.clone().unwrap_or_default(),
        )
    });
    (holding
        .map(|info| (info.name(), Vec::new()))
        .chain(recorded))
    .collect()
}

/// Whether the ledger or any annotation says that the node holds a slot. Either may have been deleted.
fn may_hold_slot(info: &NodeInfo<'_>) -> bool {
    let is_granted = |protocol| {
        UpdateRequest::of(info.node, protocol)
            .is_some_and(|request| request.phase != Phase::Waiting)
    };
    info.entry.is_some()
        || info.progress == Err(BadProgress::Unknown)
        || info
            .progress()
            .is_some_and(|progress| progress.phase != Phase::Waiting)
        || is_granted(Protocol::Holdkeeper)
        || is_granted(Protocol::Deckhouse)
}
