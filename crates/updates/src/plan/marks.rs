//! When a node gets its marks, and when a canary loses those that it kept.

use holdkeeper_api::updates::{Mark, Progress};
use holdkeeper_api::{TimeSpan, Wait};
use jiff::Timestamp;

use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::observed::is_load_balanced;
use crate::step::{NodePatch, Purpose};
use crate::{marks, reasons};

impl Planner<'_> {
    /// Adds the marks that the node's groups want to the patch that cordons it, and lists in
    /// `progress` those that were absent.
    pub(super) fn mark(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &mut Progress,
        mut edit: NodePatch,
    ) -> NodePatch {
        if let Some(kept) = marks::kept_for_soak(info.node) {
            progress.marks.extend(kept);
            edit = edit.remove([Mark::KEPT_FOR_SOAK]);
        }
        let mut wanted = Vec::new();
        let mut options = info.update_groups().filter_map(|group| group.spec.marks);
        if options.any(|it| it.autoscalers) {
            wanted.extend([Mark::ClusterAutoscaler, Mark::Karpenter]);
        }
        if info.load_balancer_delay().is_some() {
            let serves = is_load_balanced(info.node);
            if !serves || self.load_balanced > 1 {
                self.load_balanced -= usize::from(serves);
                wanted.push(Mark::LoadBalancers);
            }
        }
        wanted.retain(|mark| mark.value_on(info.node).is_none());
        progress.marks.extend(&wanted);
        progress.marks.sort();
        progress.marks.dedup();
        wanted
            .into_iter()
            .fold(edit, |edit, mark| marks::set(mark, edit))
    }

    /// Waits until the load balancers have had their delay. Returns when the drain's timeout starts.
    pub(super) fn await_load_balancers(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
    ) -> Result<Timestamp, Wait> {
        if !progress.marks.contains(&Mark::LoadBalancers) {
            return Ok(progress.since);
        }
        let ends = match progress.evict_after {
            Some(ends) if self.now >= ends => return Ok(ends),
            Some(ends) => ends,
            // The delay starts now that the label is seen, since its write may have been slow.
            None => {
                let ends = info
                    .load_balancer_delay()
                    .unwrap_or_default()
                    .after(self.now);
                self.track(info, progress, |it| it.evict_after = Some(ends));
                ends
            }
        };
        let message = "gives the load balancers time to stop sending it traffic";
        Err((info.wait(&reasons::LEAVING_LOAD_BALANCERS, message)).until(ends))
    }

    /// Removes the marks that a node kept for a soak which is over, however that ended.
    pub(super) fn unmark_after_soak(&mut self) {
        for info in self.nodes {
            if let Some(kept) = marks::kept_for_soak(info.node)
                && !self.is_canary(info)
            {
                let edit = NodePatch::default().remove([Mark::KEPT_FOR_SOAK]);
                self.write(info, Purpose::Unmark, marks::remove(info.node, kept, edit));
            }
        }
    }
}

impl NodeInfo<'_> {
    pub(super) fn check_not_being_removed(&self) -> Result<(), Wait> {
        let mut policies = self.policies.iter();
        let Some(taint) = policies.find_map(|policy| self.removal_taint(policy)) else {
            return Ok(());
        };
        let message = format!("an autoscaler is removing it, as the taint {taint} says");
        Err(self.wait(&reasons::NODE_BEING_REMOVED, message))
    }

    /// The longest delay among the groups that take the node out of the load balancers.
    fn load_balancer_delay(&self) -> Option<TimeSpan> {
        let options = self.update_groups().filter_map(|group| group.spec.marks);
        (options
            .filter(|it| it.load_balancers)
            .map(|it| it.load_balancer_delay))
        .max()
    }
}
