//! Which pods a drain evicts, and when it has finished.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::k8s::{Pod, StatefulSet};
use holdkeeper_api::updates::deckhouse::{DRAINED, DRAINING};
use holdkeeper_api::updates::{DrainOptions, Evictions, Progress, Protocol};
use holdkeeper_api::{Event, Kind, ObjectRef, Text, View, Wait, digest};
use jiff::Timestamp;

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::protocol::has;
use crate::reasons;
use crate::step::{Action, NodePatch, Purpose};
use crate::workloads::is_replica_of;

const DAEMON_SET: Kind = Kind::namespaced("apps", &["v1"], "DaemonSet", "daemonsets");
/// How many rounds of evictions a drain makes. A pod may be scheduled just as the node is cordoned, but
/// pods that keep arriving ignore the cordon.
const MAX_ROUNDS: u32 = 3;

pub(super) enum Drain {
    /// No pod or volume is left to wait for. The notices name the pods that were spared or skipped.
    Empty(Vec<Event>),
    Pending(Wait, Vec<Action>),
    Failed(Wait),
}

/// A node's pods, by what a drain does with them.
#[derive(Default)]
pub(super) struct DrainPods {
    leaving: Vec<Arc<Pod>>,
    /// Holdkeeper's own, which are evicted last.
    last: Vec<Arc<Pod>>,
    /// Holdkeeper's own, which stay because no other node could run them.
    spared: Vec<Arc<Pod>>,
    staying: Vec<Arc<Pod>>,
    /// Terminating for longer than `drain.skipTerminatingAfter`.
    skipped: Vec<Arc<Pod>>,
}

impl DrainPods {
    pub(super) fn to_evict(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.leaving.iter().chain(&self.last)
    }

    fn notices(&self, info: &NodeInfo<'_>) -> Vec<Event> {
        let node = &**info.node;
        let spared = self.spared.first().map(|pod| {
            let name = pod.object_ref();
            let message = format!("{name} stays, because Holdkeeper may fit on no other node");
            Event::normal(node, "OwnPodSpared", message)
        });
        let skipped = self.skipped.iter().map(|pod| {
            let name = pod.object_ref();
            let message = format!("{name} is still terminating, and is no longer waited for");
            Event::warning(node, "PodSkipped", message)
        });
        spared.into_iter().chain(skipped).collect()
    }
}

impl Planner<'_> {
    /// The drain options of the node's groups, combined by [`DrainOptions::combine`].
    pub(super) fn drain_rules(&self, info: &NodeInfo<'_>, protocol: Protocol) -> DrainOptions {
        let all = info
            .policies_for(protocol)
            .filter_map(|policy| policy.drain(info.node, self.cluster));
        all.reduce(DrainOptions::combine).unwrap_or_default()
    }

    /// Starts a round of evictions: records the pods to evict, and those to await while settling.
    pub(super) fn list_pods(
        &self,
        info: &NodeInfo<'_>,
        progress: &mut Progress,
    ) -> Result<(), Wait> {
        let pods = self.classify_node_pods(info, self.drain_rules(info, progress.protocol))?;
        let round = progress
            .evictions
            .as_ref()
            .map_or(0, |evictions| evictions.round);
        progress.evictions = Some(Evictions {
            round: round.saturating_add(1),
            pods: pods.to_evict().map(|pod| short_uid(pod)).collect(),
        });
        note_awaited(info, &pods, progress);
        Ok(())
    }

    pub(super) fn drain(&self, info: &NodeInfo<'_>, progress: &Progress) -> Drain {
        let interrupted = |message| Drain::Failed(info.wait(&reasons::DRAIN_INTERRUPTED, message));
        if !info.node.unschedulable {
            return interrupted("someone uncordoned the node during its drain");
        }
        // Deckhouse's own drainer replaces `draining` with `drained`, even if it has timed out.
        let is_marked = has(info.node, DRAINING) || has(info.node, DRAINED);
        if progress.protocol == Protocol::Deckhouse && !is_marked {
            return interrupted("someone removed the draining annotation");
        }
        self.plan_evictions(info, progress)
            .unwrap_or_else(|wait| Drain::Pending(wait, Vec::new()))
    }

    fn plan_evictions(&self, info: &NodeInfo<'_>, progress: &Progress) -> Result<Drain, Wait> {
        let rules = self.drain_rules(info, progress.protocol);
        if !rules.enabled {
            return Ok(Drain::Empty(Vec::new()));
        }
        let pods = self.classify_node_pods(info, rules)?;
        // Evict nothing if the drain could not finish.
        self.check_pods(info, &pods, rules)?;
        self.check_attachments(info, rules)?;
        if let Some(drain) = self.next_round(info, progress, &pods)? {
            return Ok(drain);
        }

        let due = if pods.leaving.is_empty() {
            &pods.last
        } else {
            &pods.leaving
        };
        let (mut held, mut evictions) = (None, Vec::new());
        let (mut unready, mut sets) = (None, BTreeSet::new());
        for pod in due.iter().filter(|pod| !pod.meta.is_terminating()) {
            let mut others = Vec::new();
            if let Some(set) = info.guarded_set(pod) {
                match self.ready_replicas_beside(info, &set, pod) {
                    Ok(replicas) if sets.insert(set.clone()) => others = replicas,
                    Ok(_) => continue,
                    Err(wait) => {
                        unready = unready.or(Some(wait));
                        continue;
                    }
                }
            }
            let budgets = self.cluster.workloads.budgets_of(pod)?;
            let exhausted = budgets
                .iter()
                .find(|budget| pod.readiness.ready && budget.disruptions_allowed <= 0);
            held = held.or(exhausted.map(|budget| (pod, budget.object_ref())));
            // Some operators move a pod only when they see an attempt to evict it.
            if exhausted.is_none() || !rules.preflight {
                evictions.push(Action::Evict(pod.clone(), others));
            }
        }
        if let Some(wait) = unready {
            return Ok(Drain::Pending(wait, evictions));
        }
        let (reason, message, pod) = match (held, due.first()) {
            (Some((pod, budget)), _) => {
                let message = format!("{budget} does not let {} go yet", pod.object_ref());
                (reasons::DISRUPTION_BUDGET, message, pod)
            }
            (None, Some(pod)) => {
                let message = format!("{} is still on the node", pod.object_ref());
                (reasons::DRAINING, message, pod)
            }
            (None, None) => {
                self.check_detached(info, &pods)?;
                return Ok(Drain::Empty(pods.notices(info)));
            }
        };
        let wait = info.wait(&reason, message).behind(pod.object_ref());
        Ok(Drain::Pending(wait, evictions))
    }

    /// When the drain next stops waiting for a pod.
    pub(super) fn next_skip(&self, info: &NodeInfo<'_>, rules: DrainOptions) -> Option<Timestamp> {
        rules.skip_terminating_after?;
        let pods = self.classify_node_pods(info, rules).ok()?;
        pods.to_evict().filter_map(|pod| rules.skips_at(pod)).min()
    }

    /// Records a pod that arrived or became Ready since the round began. That must precede its
    /// eviction.
    fn next_round(
        &self,
        info: &NodeInfo<'_>,
        progress: &Progress,
        pods: &DrainPods,
    ) -> Result<Option<Drain>, Wait> {
        let (round, listed) = match &progress.evictions {
            Some(evictions) => (evictions.round, evictions.pods.as_slice()),
            None => (0, [].as_slice()),
        };
        let mut running = pods.to_evict().filter(|pod| !pod.meta.is_terminating());
        let Some(arrival) = running.find(|pod| !listed.contains(&short_uid(pod))) else {
            // A listed pod may have become Ready since.
            let mut next = progress.clone();
            note_awaited(info, pods, &mut next);
            let wait = || info.wait(&reasons::DRAINING, "a pod became Ready during the drain");
            return Ok((next.awaited != progress.awaited).then(|| record_pods(&next, wait())));
        };
        if round >= MAX_ROUNDS {
            let owner = arrival.meta.controller().map_or_else(
                || arrival.object_ref(),
                |owner| ObjectRef {
                    kind: owner.kind.clone(),
                    name: owner.name.clone(),
                    ..arrival.object_ref()
                },
            );
            let message = format!("{owner} keeps putting pods on the cordoned node");
            return Ok(Some(Drain::Failed(
                info.wait(&reasons::POD_RETURNS, message).behind(owner),
            )));
        }
        let mut next = progress.clone();
        self.list_pods(info, &mut next)?;
        let message = format!("{} arrived during the drain", arrival.object_ref());
        let wait = info
            .wait(&reasons::DRAINING, message)
            .behind(arrival.object_ref());
        Ok(Some(record_pods(&next, wait)))
    }

    pub(super) fn classify_node_pods(
        &self,
        info: &NodeInfo<'_>,
        rules: DrainOptions,
    ) -> Result<DrainPods, Wait> {
        if !rules.enabled {
            return Ok(DrainPods::default());
        }
        Ok(self.classify(info, self.cluster.workloads.pods_on(info.node)?, rules))
    }

    pub(super) fn classify(
        &self,
        info: &NodeInfo<'_>,
        all: &[Arc<Pod>],
        rules: DrainOptions,
    ) -> DrainPods {
        let mut pods = DrainPods::default();
        for pod in all {
            let own = self
                .cluster
                .own_pod
                .as_deref()
                .filter(|own| is_replica_of(pod, own));
            let list = match own {
                _ if stays(pod) || has_ended(pod, info.progress()) => &mut pods.staying,
                _ if rules.skips_at(pod).is_some_and(|time| time <= self.now) => &mut pods.skipped,
                None => &mut pods.leaving,
                Some(own) if self.can_move(own, info) => &mut pods.last,
                Some(_) => &mut pods.spared,
            };
            list.push(pod.clone());
        }
        pods
    }

    /// Waits for every volume but those of the pods that stay.
    fn check_detached(&self, info: &NodeInfo<'_>, pods: &DrainPods) -> Result<(), Wait> {
        let kept = self.kept_volumes(pods)?;
        for (attachment, _) in self.cluster.workloads.attachments_on(info.node)? {
            if let Some(volume) = &attachment.volume
                && !kept.contains(volume)
            {
                let message = format!("the volume {volume} is still attached");
                let wait = info.wait(&reasons::DETACHING, message);
                return Err(wait.behind(attachment.object_ref()));
            }
        }
        Ok(())
    }

    /// The volumes of the pods that stay.
    pub(super) fn kept_volumes(&self, pods: &DrainPods) -> Result<BTreeSet<Text>, Wait> {
        let remaining = pods.staying.iter().chain(&pods.spared);
        let running = remaining.filter(|pod| !pod.is_finished());
        let mut kept = BTreeSet::new();
        for claim in running
            .chain(&pods.skipped)
            .flat_map(|pod| pod.claim_keys())
        {
            kept.extend(self.cluster.workloads.volume_of(&claim)?);
        }
        Ok(kept)
    }
}

fn record_pods(progress: &Progress, wait: Wait) -> Drain {
    let write = Action::Write(Purpose::ListPods, NodePatch::default().record(progress));
    Drain::Pending(wait, vec![write])
}

fn note_awaited(info: &NodeInfo<'_>, pods: &DrainPods, progress: &mut Progress) {
    // Only a node in a NodeUpdateGroup waits for its evicted pods.
    if info.settle_time().is_some() {
        let ready = pods.to_evict().filter(|pod| is_awaited_after_eviction(pod));
        let names = ready.map(|pod| (pod.key().namespace.clone(), pod.key().name.clone()));
        progress.awaited.extend(names);
        progress.awaited.sort();
        progress.awaited.dedup();
    }
}

/// Whether every drain leaves the pod in place.
pub(super) fn stays(pod: &Pod) -> bool {
    pod.mirror || is_controlled_by(pod, &DAEMON_SET)
}

/// Whether a pod has ended and needs no waiting for.
///
/// An evicted pod turns Succeeded or Failed first, and goes once its kubelet has cleaned up. One that
/// had ended by itself is deleted at once, so only a finalizer keeps it Terminating.
fn has_ended(pod: &Pod, progress: Option<&Progress>) -> bool {
    let is_listed = || {
        let evictions = progress.and_then(|progress| progress.evictions.as_ref());
        evictions.is_some_and(|evictions| evictions.pods.contains(&short_uid(pod)))
    };
    let has_finalizers = !pod.meta.lifecycle.finalizers.is_empty();
    pod.is_finished() && (!pod.meta.is_terminating() || (has_finalizers && !is_listed()))
}

pub fn is_awaited_after_eviction(pod: &Pod) -> bool {
    pod.readiness.ready && is_controlled_by(pod, &StatefulSet::KIND)
}

fn is_controlled_by(pod: &Pod, kind: &Kind) -> bool {
    pod.meta.controller().is_some_and(|owner| owner.is(kind))
}

fn short_uid(pod: &Pod) -> Text {
    digest(&pod.meta.uid.to_string(), 8).into()
}
