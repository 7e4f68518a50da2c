//! Checks that nodes are alive, since a dead one stays Ready for most of a minute.
//!
//! Before a step that counts on a node, the newest version among the Leases is recorded. The step
//! follows once that node's Lease has a later one. A node with no Lease is judged by Ready alone.

use std::time::Duration;

use holdkeeper_api::updates::{Progress, Protocol};
use holdkeeper_api::{TimeSpan, Version, View, Wait};

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::observed::ClusterState;
use crate::reasons;
use crate::step::Action;

/// The pause between readings of the Leases grows during a check, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The nodes that have a Lease, oldest renewal first.
pub(super) fn by_renewal<'a>(
    nodes: &'a [NodeInfo<'a>],
    cluster: &ClusterState,
) -> Vec<(Version, &'a NodeInfo<'a>)> {
    let Some(Ok(heartbeats)) = &cluster.heartbeats else {
        return Vec::new();
    };
    let renewal = |info: &'a NodeInfo<'a>| Some((*heartbeats.versions.get(info.name())?, info));
    let mut renewals: Vec<_> = nodes.iter().filter_map(renewal).collect();
    renewals.sort_by_key(|(version, _)| *version);
    renewals
}

impl<'a> Planner<'a> {
    /// Whether the nodes that the groups count as available are alive.
    pub(super) fn check_peer_heartbeats(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
    ) -> Result<(), Wait> {
        let limits: Vec<_> = (info.policies.iter())
            .filter_map(|policy| {
                let spare = self.spare_nodes(info, policy, progress.protocol)?;
                let down = self.usage[policy.index].down.clone();
                (spare + 1 < policy.size || policy.topology_key().is_some())
                    .then_some((*policy, spare, down))
            })
            .collect();
        if limits.is_empty() {
            return Ok(());
        }
        self.await_heartbeats(info, progress, "the group's other nodes", |silent| {
            limits.iter().find_map(|(policy, spare, down)| {
                let is_counted = |name| policy.update_group().is_some() && down.contains(name);
                let mut missing = (silent.iter().map(|(_, other)| *other))
                    .filter(|other| other.name() != info.name() && other.is_in(policy))
                    .filter(|other| !is_counted(other.name()));
                // A silent node in another zone is one too many, whatever the budget.
                let is_elsewhere = |other: &&NodeInfo<'_>| other.zone(policy) != info.zone(policy);
                let first = missing.clone().next();
                (missing.clone().nth(*spare).and(first)).or_else(|| {
                    policy
                        .topology_key()
                        .and_then(|_| missing.find(is_elsewhere))
                })
            })
        })
    }

    /// How many more of a group's nodes could be down without blocking this one. `None` means any
    /// number.
    fn spare_nodes(
        &self,
        info: &NodeInfo<'_>,
        policy: &GroupPolicy<'_>,
        protocol: Protocol,
    ) -> Option<usize> {
        if policy.protocol() == Protocol::Deckhouse {
            return (protocol == Protocol::Deckhouse && info.is_ready_and_unfenced()).then_some(0);
        }
        let down = &self.usage[policy.index].down;
        let taken = down.len() + usize::from(!down.contains(info.name()));
        (!info.is_unavailable()).then(|| policy.limit.of(policy.size).saturating_sub(taken))
    }

    /// Whether the node is alive, and with it the nodes named in `hosts`. Applies `stallAfter`.
    pub(super) fn check_heartbeat(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
        hosts: &[&str],
    ) -> Result<(), Wait> {
        let whose = match hosts {
            [] => "the node",
            _ => "the node, and from those that its pods moved to",
        };
        self.await_heartbeats(info, progress, whose, |silent| {
            let mut silent = silent.iter().map(|(_, other)| *other);
            silent.find(|other| other.name() == info.name() || hosts.contains(&other.name()))
        })
        .map_err(|wait| self.or_stalled(info, progress, wait))
    }

    /// Waits until `missing` returns `None`. It is given the nodes that have not renewed their Lease
    /// since the wait began, oldest renewal first.
    pub(super) fn await_heartbeats(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
        whose: &str,
        missing: impl FnOnce(&[(Version, &'a NodeInfo<'a>)]) -> Option<&'a NodeInfo<'a>>,
    ) -> Result<(), Wait> {
        let message = format!("waits for a heartbeat from {whose}");
        let waiting = info.wait(&reasons::AWAITING_HEARTBEAT, message);
        let check = progress.heartbeat_check;
        let current = check.filter(|check| self.now < check.expires);
        if current.is_none() {
            self.step(info, Action::CheckHeartbeats);
        }
        let (check, heartbeats) = match (check, &self.cluster.heartbeats) {
            (Some(check), Some(Ok(heartbeats))) => (check, heartbeats),
            (_, reading) => {
                self.plan.wake_by(TimeSpan(LONGEST_PAUSE).after(self.now));
                return Err(reading.clone().and_then(Result::err).unwrap_or(waiting));
            }
        };
        let version = |node: &NodeInfo<'_>| heartbeats.versions.get(node.name()).copied();
        let silent = (self.by_renewal).partition_point(|(version, _)| *version <= check.after);
        let Some(other) = missing(&self.by_renewal[..silent]) else {
            return current.map(drop).ok_or(waiting);
        };

        let elapsed = Duration::try_from(self.now.duration_since(check.since)).unwrap_or_default();
        let pause = (elapsed / 2)
            .min(LONGEST_PAUSE)
            .max(heartbeats.read_interval());
        self.plan.wake_by(TimeSpan(pause).after(self.now));
        if current.is_some() && version(other) > check.previous {
            return Err(waiting);
        }
        let message = format!("{} is Ready, but does not renew its Lease", other.name());
        let wait = info.wait(&reasons::NODE_SILENT, message);
        Err(wait.behind(other.node.object_ref()))
    }
}
