//! The Settling phase: the node and its evicted StatefulSet pods must stay Ready before the slot is
//! freed.

use holdkeeper_api::k8s::Pod;
use holdkeeper_api::updates::{Progress, Steady};
use holdkeeper_api::{Key, Text, View, Wait, digest};

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::step::{Action, SeenPod};
use crate::{marks, protocol, reasons};

impl Planner<'_> {
    pub(super) fn settle(&mut self, info: &NodeInfo<'_>, progress: &Progress) -> Result<(), Wait> {
        let mut pods = Vec::new();
        let mark = self
            .readiness_digest(info, progress, &mut pods)
            .map_err(|wait| {
                self.track(info, progress, |it| set_steady(it, None));
                self.or_stalled(info, progress, wait)
            })?;
        let unbroken = progress
            .steady
            .as_ref()
            .filter(|steady| steady.mark == mark);
        let since = unbroken.map_or(self.now, |steady| steady.since);
        let settle = info.settle_time().unwrap_or(progress.settle);
        let ends = settle.after(since);
        if unbroken.is_some() && self.now >= ends {
            // A pod stays Ready for as long as its dead node does, so check those nodes' Leases too.
            let hosts: Vec<_> = (pods.iter())
                .filter_map(|(_, pod)| pod.as_ref().filter(|pod| pod.readiness.ready))
                .filter_map(|pod| pod.node.as_deref())
                .collect();
            self.check_heartbeat(info, progress, &hosts)?;
            self.check_recorded(info)?;
            self.spread_replicas(info)?;
            let mut edit = protocol::close(info.node, progress.protocol, &progress.token);
            if self.is_canary(info) {
                edit = marks::keep_for_soak(&progress.marks, edit);
            }
            self.step(info, Action::EndSettling(pods, edit));
        } else {
            let steady = Some(Steady { since, mark });
            self.track(info, progress, |it| set_steady(it, steady));
        }
        Err(info
            .wait(&reasons::SETTLING, format!("must stay Ready for {settle}"))
            .until(ends))
    }

    /// A digest of when the node and its awaited pods became Ready, or a wait for one that is not. Adds
    /// each awaited pod to `seen`.
    fn readiness_digest(
        &self,
        info: &NodeInfo<'_>,
        progress: &Progress,
        seen: &mut Vec<SeenPod>,
    ) -> Result<Text, Wait> {
        if !info.is_ready_and_unfenced() {
            return Err(info.wait(&reasons::SETTLING, "is NotReady or fenced again"));
        }
        let mut changes = vec![(info.node.meta.uid.clone(), info.node.readiness.since())];
        for (namespace, name) in &progress.awaited {
            let key = Key::new(namespace.clone(), name.clone());
            let pod = self.cluster.workloads.pod(&key)?;
            seen.push((key.clone(), pod.clone()));
            if !self.is_wanted(&key)? {
                continue;
            }
            let Some(pod) = pod.filter(|pod| pod.readiness.ready && !pod.meta.is_terminating())
            else {
                let pod = Pod::KIND.object(&key);
                let message = format!("the evicted {pod} is not Ready");
                return Err(info.wait(&reasons::SETTLING, message).behind(pod));
            };
            changes.push((pod.meta.uid.clone(), pod.readiness.since()));
        }
        let changes = serde_json::to_string(&changes).unwrap_or_default();
        Ok(digest(&changes, 16).into())
    }

    /// Whether a StatefulSet still wants the pod of this name.
    fn is_wanted(&self, pod: &Key) -> Result<bool, Wait> {
        let Some((set, ordinal)) = pod.name.rsplit_once('-') else {
            return Ok(false);
        };
        let set = self.cluster.workloads.stateful_set(&pod.sibling(set))?;
        Ok(set.is_some_and(|set| {
            !set.meta.is_terminating()
                && ordinal
                    .parse()
                    .is_ok_and(|ordinal| set.ordinals.contains(&ordinal))
        }))
    }
}

/// Also clears `heartbeat_check`, since only renewals after the settling time count.
fn set_steady(progress: &mut Progress, steady: Option<Steady>) {
    (progress.steady, progress.heartbeat_check) = (steady, None);
}
