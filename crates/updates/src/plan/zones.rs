//! `topologyKey`: one zone at a time.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::Phase;
use holdkeeper_api::{Key, View, Wait};

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::reasons;

impl Planner<'_> {
    /// Whether no node in another zone holds a slot or, unless this one is too, is unavailable. A node
    /// without the label might be in any zone.
    pub(super) fn check_zone(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        for policy in &info.policies {
            let Some(key) = policy.topology_key() else {
                continue;
            };
            let Some(own) = info.zone(policy) else {
                let message = format!("has no label {key}, which {} goes by", policy.object);
                return Err(info.wait(&reasons::ZONE_MISSING, message));
            };
            let usage = &self.usage[policy.index];
            let held =
                (usage.held_zones.iter()).map(|it| (it, reasons::AWAITING_ZONE, "being updated"));
            let broken = (usage.broken_zones.iter())
                .filter(|_| !info.is_unavailable())
                .map(|it| (it, reasons::ZONE_DOWN, "unavailable"));
            let mut all = held.chain(broken);
            let elsewhere =
                all.find(|((zone, other), ..)| **zone != Some(own) && **other != info.name());
            if let Some(((zone, other), reason, state)) = elsewhere {
                let place = zone.map_or("with no zone".to_owned(), |zone| format!("in {zone}"));
                let message = format!("is in the zone {own}, and {other} {place} is {state}");
                let blocker = Node::KIND.object(&Key::cluster(*other));
                return Err(info.wait(&reason, message).behind(blocker));
            }
        }
        Ok(())
    }

    /// Whether one of the node's groups is at work in another zone, whose nodes then go first.
    pub(super) fn is_outside_current_zone(&self, info: &NodeInfo<'_>) -> bool {
        info.policies.iter().any(|policy| {
            let current = self.rollouts[policy.index].zone.as_deref();
            current.is_some() && current != info.zone(policy)
        })
    }

    /// Forgets the group's zone once no node in it asks for an update or is in one.
    pub(super) fn advance_zone(&mut self, policy: &GroupPolicy<'_>) {
        let is_open = |info: &&NodeInfo<'_>| {
            let request = info.request(self.cluster);
            info.progress().is_some() || request.is_some_and(|it| it.phase == Phase::Waiting)
        };
        let mut members = self.nodes.iter().filter(|info| info.is_in(policy));
        let zone = &mut self.rollouts[policy.index].zone;
        zone.take_if(|zone| {
            !members.any(|info| info.zone(policy) == Some(zone.as_str()) && is_open(&info))
        });
    }
}
