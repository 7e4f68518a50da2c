//! Builds each NodeUpdateGroup's status from its nodes' waits. Waits of other nodes become Events.

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{
    GroupDetails, GroupStatus, Phase, Protocol, Setback, Update, UpdateGroup,
};
use holdkeeper_api::{ConditionStatus, Plan, Report, View, Wait};
use holdkeeper_calendar::WindowState;

use super::node_info::NodeInfo;
use super::planner::Planner;
use super::policy::GroupPolicy;
use crate::flags::DECKHOUSE;
use crate::protocol::UpdateRequest;
use crate::reasons;
use crate::step::Step;

const UPDATED: &str = "Updated";
const MAX_LISTED: usize = 32;
/// The most waits that are reported on Nodes, since thousands may wait for one cause.
const MAX_FOREIGN: usize = 64;

impl Planner<'_> {
    pub(super) fn report(mut self) -> Plan<Step> {
        let mut waits = vec![Vec::new(); self.policies.len()];
        let mut unreported = Vec::new();
        for (info, wait) in &self.waits {
            for policy in info.policies_for(Protocol::Holdkeeper) {
                waits[policy.index].push((*info, wait));
            }
            if !info.is_served(Protocol::Holdkeeper) {
                unreported.push((&**info.node, wait.clone()));
                unreported.extend(self.retry(info, wait).map(|retry| (&**info.node, retry)));
            }
        }
        unreported.sort_by_key(|(_, wait)| (!wait.needs_person(self.now), wait.severity));
        let foreign = unreported.into_iter().take(MAX_FOREIGN);
        let foreign = foreign.map(|(node, wait)| Report::foreign(node, wait));
        let mut foreign: Vec<_> = foreign.collect();

        for (policy, waits) in self.policies.iter().zip(waits) {
            if let Ok(
                WindowState::Open { closes: Some(edge) }
                | WindowState::Closed { opens: Some(edge) },
            ) = policy.window
            {
                self.plan.wake_by(edge);
            }
            if let Some(group) = policy.update_group() {
                self.plan
                    .reports
                    .push(self.group_report(policy, group, &waits));
            } else if let Some(group) = policy.node_group() {
                let errors = policy.errors();
                foreign.extend(errors.map(|wait| Report::foreign(group, wait.clone())));
            }
        }
        if let Err(wait) = self.flags.get(&DECKHOUSE) {
            let asks = |node: &&Node| UpdateRequest::of(node, Protocol::Deckhouse).is_some();
            let all = self.nodes.iter().map(|info| &**info.node);
            let nodes = all.filter(asks).take(MAX_FOREIGN);
            foreign.extend(nodes.map(|node| Report::foreign(node, wait.clone())));
        }
        self.plan.reports.extend(foreign);
        self.plan
    }

    fn group_report(
        &self,
        policy: &GroupPolicy<'_>,
        group: &UpdateGroup,
        waits: &[(&NodeInfo<'_>, &Wait)],
    ) -> Report {
        let usage = &self.usage[policy.index];
        let updating: Vec<_> = waits.iter().filter_map(|(info, _)| info.update()).collect();
        let (window_opens, window_closes) = match policy.window {
            Ok(WindowState::Closed { opens }) => (opens, None),
            Ok(WindowState::Open { closes }) => (None, closes),
            Err(_) => (None, None),
        };
        let mut details = GroupStatus::default();
        details.gates = self.gate_statuses(policy, group);
        details.rollout = policy.rollout.clone();
        details.counts = GroupDetails {
            nodes: Some(policy.size),
            max_unavailable: Some(policy.limit.of(policy.size)),
            unavailable: Some(usage.unavailable),
            waiting: Some(waits.len() - updating.len()),
            updating: updating.into_iter().take(MAX_LISTED).collect(),
            window_opens,
            window_closes,
        };
        let (reason, message) = match (group.spec.suspend, waits.is_empty()) {
            (true, _) => ("Suspended", "no update starts"),
            (false, true) => ("Idle", "no node asks for an update"),
            (false, false) => ("Waiting", "requests wait for a window or an approval"),
        };
        let selector = group.spec.node_selector.as_ref();
        let undecodable = self.cluster.undecodable.clone();
        let retries = (waits.iter()).filter_map(|(info, wait)| self.retry(info, wait));
        self.with_done(Report::new(group, &details), policy)
            .with_waits(undecodable.map(|wait| wait.holding_up(group.object_ref())))
            .with_waits(policy.errors().cloned())
            .with_waits(self.halt(policy))
            .with_waits(self.soak(policy))
            .with_waits(selector.and_then(|it| it.size_warning(group.object_ref())))
            .with_waits(waits.iter().map(|(_, wait)| (*wait).clone()))
            .with_waits(retries)
            .when_ready(reason, message)
    }

    /// Reports the last failed drain during its retry, which would otherwise hide it most of the time.
    fn retry(&self, info: &NodeInfo<'_>, wait: &Wait) -> Option<Wait> {
        let setback @ Setback { count, wait: last } = info.progress()?.setback.as_ref()?;
        let retry = self.past_failure(setback).unwrap_or_else(|| {
            let summary = format!("drain {count} failed");
            info.wait_because(&reasons::DRAIN_RETRIED, &summary, last)
        });
        (wait.reason != last.reason && wait.reason != retry.reason).then_some(retry)
    }

    /// Adds the count `done`, and the condition `Updated` for `kubectl wait`.
    fn with_done(&self, report: Report, policy: &GroupPolicy<'_>) -> Report {
        let open = (self.nodes.iter()).filter(|info| info.is_in(policy) && info.has_open_update());
        let done = policy.size.saturating_sub(open.count());
        let (status, reason) = match (done == policy.size, &self.cluster.undecodable) {
            (false, _) => (ConditionStatus::False, "UpdatesOpen"),
            (true, Some(_)) => (ConditionStatus::Unknown, "NodeUnreadable"),
            (true, None) => (ConditionStatus::True, "AllDone"),
        };
        let message = format!("{done} of {} nodes are done", policy.size);
        report
            .with_derived_field("done", &done.into())
            .with_condition(UPDATED, status, reason, message)
    }
}

impl NodeInfo<'_> {
    fn update(&self) -> Option<Update> {
        let progress = self
            .progress()
            .filter(|progress| progress.phase != Phase::Waiting)?;
        Some(Update {
            node: self.name().into(),
            phase: progress.phase,
            since: progress.since,
        })
    }

    pub(super) fn has_open_update(&self) -> bool {
        !matches!(self.progress, Ok(None))
            || UpdateRequest::of(self.node, Protocol::Holdkeeper).is_some()
    }
}
