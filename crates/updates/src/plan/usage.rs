//! Which nodes count against each group's budget.

use std::collections::BTreeSet;

use holdkeeper_api::updates::{BadProgress, Phase, Protocol};

use super::node_info::NodeInfo;
use super::policy::GroupPolicy;
use crate::observed::ClusterState;
use crate::protocol::UpdateRequest;

/// One group's nodes, by name.
#[derive(Default)]
pub struct BudgetUsage<'a> {
    /// How many were down before this plan admitted any.
    pub unavailable: usize,
    /// The nodes that hold a slot.
    pub holders: BTreeSet<&'a str>,
    /// The holders, and the nodes that are unavailable for any other cause.
    pub down: BTreeSet<&'a str>,
    /// A node that is NotReady or fenced.
    pub first_not_ready: Option<&'a str>,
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
                if info.is_unavailable() {
                    usage.down.insert(info.name());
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
                all[policy.index].hold(name);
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
