//! The probation between a node's return and the freeing of its slot.

use holdkeeper_api::k8s::Pod;
use holdkeeper_api::updates::{Progress, Steady};
use holdkeeper_api::{Key, Text, View, Wait, digest};

use super::{Member, Planner};
use crate::step::{Edit, Move};
use crate::{protocol, reasons};

impl Planner<'_> {
    pub(super) fn settle(&mut self, member: &Member<'_>, progress: &Progress) -> Result<(), Wait> {
        let mark = match self.readiness_mark(member, progress) {
            Ok(mark) => mark,
            Err(wait) => {
                self.track(member, progress, None);
                return Err(self.or_stalled(member, progress, wait));
            }
        };
        let unbroken = progress
            .steady
            .as_ref()
            .filter(|steady| steady.mark == mark);
        let since = unbroken.map_or(self.now, |steady| steady.since);
        let settle = member.settle().unwrap_or(progress.settle);
        let ends = settle.after(since);
        if self.now >= ends {
            let edit = protocol::close(member.node, progress.protocol, &progress.token);
            self.write(member, Move::Close, edit);
        } else {
            self.track(member, progress, Some(Steady { since, mark }));
        }
        Err(member
            .wait(&reasons::SETTLING, format!("must stay Ready for {settle}"))
            .until(ends))
    }

    fn track(&mut self, member: &Member<'_>, progress: &Progress, steady: Option<Steady>) {
        if progress.steady != steady {
            let mut next = progress.clone();
            next.steady = steady;
            self.write(member, Move::Track, Edit::default().record(&next));
        }
    }

    /// Sums up when the node and its pods became Ready, or names one that is not.
    fn readiness_mark(&self, member: &Member<'_>, progress: &Progress) -> Result<Text, Wait> {
        if !member.is_up() {
            return Err(member.wait(&reasons::SETTLING, "is NotReady or fenced again"));
        }
        let mut changes = vec![(member.node.meta.uid.clone(), member.node.readiness.since())];
        for (namespace, name) in &progress.awaited {
            let key = Key::new(namespace.clone(), name.clone());
            if !self.is_wanted(&key)? {
                continue;
            }
            let pod = self.fleet.workloads.pod(&key)?;
            let Some(pod) = pod.filter(|pod| pod.readiness.ready && !pod.meta.is_terminating())
            else {
                let pod = Pod::KIND.object(&key);
                return Err(member
                    .wait(
                        &reasons::SETTLING,
                        format!("the evicted {pod} is not Ready"),
                    )
                    .behind(pod));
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
        let set = self.fleet.workloads.stateful_set(&pod.sibling(set))?;
        Ok(set.is_some_and(|set| {
            !set.meta.is_terminating()
                && ordinal
                    .parse()
                    .is_ok_and(|ordinal| set.ordinals.contains(&ordinal))
        }))
    }
}
