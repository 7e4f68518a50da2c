//! Holdkeeper's own pods: whether a drain may evict them, and spreading them over nodes afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::k8s::Pod;
use holdkeeper_api::updates::Progress;
use holdkeeper_api::{Event, Wait};

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::step::Action;

impl<'a> Planner<'a> {
    /// Whether Holdkeeper would run somewhere, to lift the cordon, after leaving `from`.
    pub(super) fn can_move(&self, own: &Pod, from: &NodeInfo<'_>) -> bool {
        own.node.as_deref() != Some(from.name())
            || (own.meta.controller().is_some()
                && !own.has_node_constraints()
                && self.destinations(from).next().is_some())
    }

    /// Delays the eviction of this process until a node that could run its replacement renews its
    /// Lease.
    pub(super) fn check_destination_heartbeat(
        &mut self,
        from: &NodeInfo<'_>,
        progress: &Progress,
        actions: &[Action],
    ) -> Result<(), Wait> {
        let own = self.cluster.own_pod.as_ref().map(|own| &own.meta.uid);
        let is_own =
            |action: &Action| matches!(action, Action::Evict(pod, _) if Some(&pod.meta.uid) == own);
        if !actions.iter().any(is_own) {
            return Ok(());
        }
        let destinations = self.destinations(from).count();
        self.await_heartbeats(from, progress, "a node for Holdkeeper", |silent| {
            let missing: Vec<_> = (silent.iter().map(|(_, other)| *other))
                .filter(|other| other.could_replace(from))
                .collect();
            (missing.first().copied()).filter(|_| missing.len() == destinations)
        })
    }

    fn destinations(&self, from: &NodeInfo<'_>) -> impl Iterator<Item = &'a NodeInfo<'a>> {
        (self.nodes.iter()).filter(move |other| other.could_replace(from))
    }

    /// Evicts a standby from a node that runs several replicas, now that `settled` can take it.
    ///
    /// The scheduler spreads pods only as it places them. This runs once for each update, so a
    /// scheduler that puts the pod back causes no loop. If no standby may move, a warning says so.
    pub(super) fn spread_replicas(&mut self, settled: &NodeInfo<'_>) -> Result<(), Wait> {
        let Some(own) = self.cluster.own_pod.as_deref() else {
            return Ok(());
        };
        let replicas = self.cluster.workloads.replicas_of(own)?;
        let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in replicas.iter().filter(|pod| !pod.meta.is_terminating()) {
            if let Some(node) = pod.node.as_deref() {
                by_node.entry(node).or_default().push(pod);
            }
        }
        let fewest = by_node.get(settled.name()).map_or(0, Vec::len);
        let fullest = by_node.into_iter().max_by_key(|(_, pods)| pods.len());
        let Some((crowded, pods)) = fullest.filter(|(_, pods)| pods.len() > fewest + 1) else {
            return Ok(());
        };
        let is_steady = |pod: &Arc<Pod>| pod.readiness.ready && !pod.meta.is_terminating();
        let may_move =
            !own.has_node_constraints() && settled.takes_pods() && replicas.iter().all(is_steady);
        match pods.into_iter().find(|pod| pod.meta.uid != own.meta.uid) {
            Some(standby) if may_move => self.step(settled, Action::Spread(standby.clone())),
            _ => {
                let message = format!(
                    "Holdkeeper's replicas share {crowded}; delete a standby once another node has room for it"
                );
                let notice = Event::warning(&**settled.node, "ReplicasNotSpread", message);
                self.plan.notices.push(notice);
            }
        }
        Ok(())
    }
}

impl NodeInfo<'_> {
    fn takes_pods(&self) -> bool {
        let mut taints = self.node.taints.iter();
        self.is_ready_and_unfenced()
            && !self.node.unschedulable
            && taints.all(|taint| taint.effect == "PreferNoSchedule")
    }

    fn could_replace(&self, from: &NodeInfo<'_>) -> bool {
        self.name() != from.name() && self.entry.is_none() && self.takes_pods()
    }
}
