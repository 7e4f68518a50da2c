//! Finds the pods and attachments that would stop a drain, before anything is evicted.

use std::sync::Arc;

use holdkeeper_api::interlock::DRAIN_FOR_VOLUME;
use holdkeeper_api::k8s::{DisruptionBudget, Pod, PodPhase};
use holdkeeper_api::updates::{DrainOptions, Progress, Protocol, UnmanagedPods};
use holdkeeper_api::{Key, Meta, View, Wait};

use super::drain::{DrainPods, stays};
use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::reasons;
use crate::step::Purpose;

/// A plan checks no more nodes once it has found this many new blocking pods. Recording them on their
/// Nodes causes the next reconcile, which goes on.
const MAX_OBSTACLES: usize = 32;

impl<'a> Planner<'a> {
    /// Refuses a node whose drain could not end, whose pods hold it back, or whose pods have not been
    /// read.
    ///
    /// An unread node is listed in `unread`. If it `has_budget` it also counts as a holder, so that
    /// the nodes behind it are not listed too. Each node that was read and is blocked exempts one
    /// unread node from that, so a run of blocked nodes is read in rounds that double in size.
    pub(super) fn preflight(
        &mut self,
        info: &NodeInfo<'a>,
        progress: &Progress,
        has_budget: bool,
    ) -> Result<(), Wait> {
        let verdict = (self.check_drainable(info, progress))
            .and_then(|()| self.check_pod_gates(info, progress))
            // Until it is the node's turn, what it waits for says more than a replica that is moving.
            .and_then(|()| {
                if has_budget {
                    self.check_replicas(info)
                } else {
                    Ok(())
                }
            });
        verdict.inspect_err(|wait| {
            if self.cluster.workloads.is_read(info.node) {
                self.extra_reads += 1;
            } else if wait.is(&reasons::RESERVING) && self.obstacles_found < MAX_OBSTACLES {
                self.unread.push(info.node.clone());
                if has_budget && self.extra_reads > 0 {
                    self.extra_reads -= 1;
                } else if has_budget {
                    self.count_as_holder(info);
                }
            }
        })
    }

    /// Looks for a pod or an attachment that would stop the node's drain.
    ///
    /// A blocking pod is recorded in `progress.obstacle` and checked first from then on, so that
    /// blocked nodes do not have all their pods read in every reconcile.
    fn check_drainable(&mut self, info: &NodeInfo<'_>, progress: &Progress) -> Result<(), Wait> {
        let mut rules = self.drain_rules(info, Protocol::Holdkeeper);
        if !rules.enabled || !rules.preflight || progress.protocol != Protocol::Holdkeeper {
            return Ok(());
        }
        // The pods of a StatefulSet that is being re-created have no owner. The interlock reports that.
        if DRAIN_FOR_VOLUME.applies(self.flags, progress.held_since, self.now)
            && self.cluster.workloads.is_being_recreated(info.node)?
        {
            rules.unmanaged_pods = UnmanagedPods::Evict;
        }
        self.check_attachments(info, rules)?;
        if let Some((namespace, name)) = progress.obstacle.clone()
            && let Ok(Some(pod)) = self.cluster.workloads.pod(&Key::new(namespace, name))
            && pod.node.as_deref() == Some(info.name())
        {
            self.check_pods(info, &self.classify(info, &[pod], rules), rules)?;
        }
        if self.obstacles_found >= MAX_OBSTACLES {
            return Err(reasons::not_checked(info.node.object_ref()));
        }
        let verdict = self.check_pods(info, &self.classify_node_pods(info, rules)?, rules);
        if let Some(pod) = verdict.as_ref().err().and_then(|wait| wait.blocker.clone()) {
            self.obstacles_found += 1;
            // A node with no `progress`, or with a slot, already gets a write in this plan. A second
            // would conflict.
            if info.progress().is_some() && !info.has_slot() {
                let mut noted = progress.clone();
                noted.obstacle = Some((pod.namespace, pod.name));
                self.record(info, Purpose::NoteObstacle, &noted);
            }
        }
        verdict
    }

    /// Fails on a pod that may not be evicted or, with `drain.preflight`, one whose eviction cannot
    /// succeed.
    pub(super) fn check_pods(
        &self,
        info: &NodeInfo<'_>,
        pods: &DrainPods,
        rules: DrainOptions,
    ) -> Result<(), Wait> {
        for pod in pods.to_evict() {
            let verdict = self.check_pod(info, pod, rules);
            verdict.map_err(|wait| wait.behind(pod.object_ref()))?;
        }
        Ok(())
    }

    fn check_pod(&self, info: &NodeInfo<'_>, pod: &Pod, rules: DrainOptions) -> Result<(), Wait> {
        let name = pod.object_ref();
        if pod.meta.is_terminating() {
            if !rules.preflight || !self.outlasts_drain(&pod.meta, rules) {
                return Ok(());
            }
            let message = format!("{name} has been terminating for over {}", rules.timeout);
            let wait = info.wait(&reasons::POD_STUCK, message);
            return Err(rules.skips_at(pod).into_iter().fold(wait, Wait::until));
        }
        if pod.meta.controller().is_none() && rules.unmanaged_pods == UnmanagedPods::Block {
            let message = format!("{name} has no controller to replace it");
            return Err(info.wait(&reasons::UNMANAGED_POD, message));
        }
        if !rules.preflight {
            return Ok(());
        }
        match self.cluster.workloads.budgets_of(pod)?.as_slice() {
            [budget] if pod.readiness.ready && budget.is_impossible() => {
                let message = format!("{} never lets {name} go", budget.object_ref());
                Err(info.wait(&reasons::IMPOSSIBLE_BUDGET, message))
            }
            budgets @ [_, _, ..] if pod.phase != PodPhase::Pending => {
                let names: Vec<_> = budgets.iter().map(|budget| budget.name()).collect();
                let message = format!(
                    "{name} cannot be evicted while it has several PodDisruptionBudgets: {}",
                    names.join(", ")
                );
                Err(info.wait(&reasons::OVERLAPPING_BUDGETS, message))
            }
            _ => Ok(()),
        }
    }

    /// With `drain.preflight`, fails on an attachment that will not detach.
    pub(super) fn check_attachments(
        &self,
        info: &NodeInfo<'_>,
        rules: DrainOptions,
    ) -> Result<(), Wait> {
        if !rules.preflight {
            return Ok(());
        }
        for (attachment, is_volume_gone) in self.cluster.workloads.attachments_on(info.node)? {
            let Some(volume) = &attachment.volume else {
                continue;
            };
            // The attacher cannot detach a volume without its PersistentVolume.
            let cause = if *is_volume_gone {
                "its PersistentVolume is gone".to_owned()
            } else if self.outlasts_drain(&attachment.meta, rules) {
                format!("it has been detaching for over {}", rules.timeout)
            } else {
                continue;
            };
            let kept = self.kept_volumes(&self.classify_node_pods(info, rules)?)?;
            if !kept.contains(volume) {
                let message = format!("the volume {volume} stays attached: {cause}");
                let wait = info.wait(&reasons::ATTACHMENT_STUCK, message);
                return Err(wait.behind(attachment.object_ref()));
            }
        }
        Ok(())
    }

    /// Whether an object's deletion has already taken as long as a drain may.
    fn outlasts_drain(&self, meta: &Meta, rules: DrainOptions) -> bool {
        let deleted = meta.lifecycle.deleted;
        deleted.is_some_and(|deleted| self.now >= rules.timeout.after(deleted.time()))
    }
}

/// Whether a pod with these budgets could be refused eviction, under any rules.
pub fn may_obstruct(pod: &Pod, budgets: &[Arc<DisruptionBudget>]) -> bool {
    !stays(pod)
        && !pod.is_finished()
        && (pod.meta.controller().is_none()
            || budgets.len() > 1
            || budgets.iter().any(|budget| budget.is_impossible()))
}
