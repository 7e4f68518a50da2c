//! `oneReplicaAtATime`: no StatefulSet loses two replicas to updates at once.

use holdkeeper_api::k8s::{Node, Pod, StatefulSet};
use holdkeeper_api::updates::Protocol;
use holdkeeper_api::{Key, Text, View, Wait, digest};

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::reasons;
use crate::step::SeenPod;
use crate::workloads::stateful_set_of;

impl Planner<'_> {
    /// For the node's slot: its StatefulSets, with those whose pods it has evicted.
    pub(super) fn stateful_set_digests(&self, info: &NodeInfo<'_>) -> Option<Vec<Text>> {
        if !info.guards_replicas() {
            return None;
        }
        let mut sets = (self.cluster.workloads.stateful_sets_on(info.node)).unwrap_or_default();
        let evicted = info.progress().into_iter().flat_map(|it| &it.awaited);
        sets.extend(evicted.filter_map(|(namespace, pod)| {
            Some(Key::new(
                namespace.clone(),
                StatefulSet::split_ordinal(pod)?.0,
            ))
        }));
        Some(sets.iter().map(short_name).collect())
    }

    /// Before the cordon: no slot holder shares a StatefulSet with the node, and the replicas on other
    /// nodes are Ready.
    pub(super) fn check_replicas(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        self.check_no_holder_shares_a_set(info)?;
        self.check_replicas_elsewhere(info)?;
        let slot = info.entry.filter(|_| info.has_slot());
        let recorded = slot.map(|slot| slot.stateful_sets.as_deref().unwrap_or_default());
        let present = self.stateful_set_digests(info).unwrap_or_default();
        if recorded.is_some_and(|recorded| present.iter().any(|set| !recorded.contains(set))) {
            let message = "needs a new slot, since it has a pod of another StatefulSet now";
            return Err(info.wait(&reasons::RESERVING, message));
        }
        Ok(())
    }

    pub(super) fn check_no_holder_shares_a_set(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        if !info.guards_replicas() {
            return Ok(());
        }
        let workloads = &self.cluster.workloads;
        for set in workloads.stateful_sets_on(info.node)? {
            let short = short_name(&set);
            let recorded = (self.holders.iter()).filter(|(_, sets)| sets.contains(&short));
            let pods = workloads.members_of(&set)?.iter();
            let hosts = pods.filter_map(|(_, pod)| pod.as_ref()?.node.as_deref());
            let mut others = (recorded.map(|(node, _)| *node))
                .chain(hosts.filter(|host| self.holders.contains_key(*host)));
            if let Some(other) = others.find(|other| *other != info.name()) {
                let message =
                    format!("shares the StatefulSet {set} with {other}, which is being updated");
                let wait = info.wait(&reasons::AWAITING_REPLICA, message);
                return Err(wait.behind(Node::KIND.object(&Key::cluster(other))));
            }
        }
        Ok(())
    }

    /// A node that is NotReady passes, since its own replicas are down already.
    pub(super) fn check_replicas_elsewhere(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        if !info.guards_replicas() || !info.node.is_ready() {
            return Ok(());
        }
        let workloads = &self.cluster.workloads;
        for set in workloads.stateful_sets_on(info.node)? {
            let is_elsewhere = |(_, pod): &&SeenPod| {
                (pod.as_ref()).is_none_or(|pod| pod.node.as_deref() != Some(info.name()))
            };
            check_ready(
                info,
                &set,
                workloads.members_of(&set)?.iter().filter(is_elsewhere),
            )?;
        }
        Ok(())
    }

    /// Before the grant of a node whose pods are not evicted, and so go down with it.
    pub(super) fn check_remaining_replicas(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        if self.drain_rules(info, Protocol::Holdkeeper).enabled {
            return Ok(());
        }
        self.check_replicas_elsewhere(info)
    }

    /// The other replicas of `pod`, if all are Ready.
    pub(super) fn ready_replicas_beside(
        &self,
        info: &NodeInfo<'_>,
        set: &Key,
        pod: &Pod,
    ) -> Result<Vec<SeenPod>, Wait> {
        let members = self.cluster.workloads.members_of(set)?.iter();
        let others = members.filter(|(key, _)| key != pod.key());
        check_ready(info, set, others.clone())?;
        Ok(others.cloned().collect())
    }
}

impl NodeInfo<'_> {
    fn guards_replicas(&self) -> bool {
        self.update_groups().any(|it| it.spec.one_replica_at_a_time)
    }

    /// The StatefulSet that would lose a Ready replica if `pod` were evicted, if the rule applies.
    pub(super) fn guarded_set(&self, pod: &Pod) -> Option<Key> {
        stateful_set_of(pod).filter(|_| pod.readiness.ready && self.guards_replicas())
    }
}

fn check_ready<'a>(
    info: &NodeInfo<'_>,
    set: &Key,
    mut replicas: impl Iterator<Item = &'a SeenPod>,
) -> Result<(), Wait> {
    let is_ready = |pod: &Pod| pod.readiness.ready && !pod.meta.is_terminating();
    let Some((key, pod)) = replicas.find(|(_, pod)| !pod.as_deref().is_some_and(is_ready)) else {
        return Ok(());
    };
    let message = format!(
        "has a pod of the StatefulSet {set}, whose replica {} is not Ready",
        key.name
    );
    let wait = info.wait(&reasons::REPLICA_NOT_READY, message);
    let blocker = pod.as_ref().map(|pod| pod.object_ref());
    Err(wait.behind(blocker.unwrap_or_else(|| StatefulSet::KIND.object(set))))
}

/// Keeps the ledger small. Two sets with one digest would only make their nodes take turns.
fn short_name(set: &Key) -> Text {
    digest(&set.to_string(), 8).into()
}
