//! The queue of requests, and the checks before a node gets a slot and is cordoned.

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::handshake::{self, Handshake};
use holdkeeper_api::updates::{Approval, BadProgress, Phase, Progress, Protocol, Setback};
use holdkeeper_api::{Key, View, Wait};
use holdkeeper_calendar::WindowState;
use jiff::Timestamp;

use super::gates;
use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::protocol;
use crate::reasons;
use crate::step::{Action, Purpose};

/// This many nodes at the head of the queue have their pods checked before it is their turn.
const LOOKAHEAD: usize = 32;

/// A node in the queue.
pub(super) struct QueueEntry<'a> {
    info: &'a NodeInfo<'a>,
    /// Its `progress` annotation, or the one that it is about to get.
    progress: Progress,
}

impl<'a> Planner<'a> {
    /// Plans a node's next step, or returns its queue entry if it has not started.
    pub(super) fn plan_node(&mut self, info: &'a NodeInfo<'a>) -> Option<QueueEntry<'a>> {
        let queued = match &info.progress {
            Err(BadProgress::Inherited) => {
                self.write(info, Purpose::Close, protocol::remove_inherited(info.node));
                Ok(None)
            }
            Err(BadProgress::Unknown) => {
                let annotation = Progress::ANNOTATION;
                let message = format!("{annotation} is damaged, or from a later release");
                Err(info.wait(&reasons::UNKNOWN_RECORD, message))
            }
            Ok(Some(progress)) => match progress.phase {
                Phase::Waiting => self.sync_request(info, Some(progress)),
                Phase::Draining => self.continue_drain(info, progress).map(|()| None),
                Phase::Settling => self.settle(info, progress).map(|()| None),
                Phase::Approved | Phase::Granted => {
                    self.await_requester(info, progress).map(|()| None)
                }
            },
            Ok(None) => self.sync_request(info, None),
        };
        let progress = queued.map_err(|wait| self.wait(info, wait)).ok()??;
        Some(QueueEntry { info, progress })
    }

    /// Makes the `progress` of a node that has not started match its request. Returns that `progress`
    /// if the node belongs in the queue.
    fn sync_request(
        &mut self,
        info: &NodeInfo<'_>,
        recorded: Option<&Progress>,
    ) -> Result<Option<Progress>, Wait> {
        let node = info.node;
        let request = info.request(self.cluster);
        if let Some(undecodable) = &self.cluster.undecodable {
            return request.map_or(Ok(None), |_| Err(undecodable.clone()));
        }
        if let Some(progress) = recorded
            && !request.is_some_and(|it| it.is_recorded_in(progress) && info.is_served(it.protocol))
        {
            let edit = protocol::close(node, progress.protocol, &progress.token);
            self.write(info, Purpose::Close, edit);
            return Ok(None);
        }
        let Some(request) = request else {
            return check_reboot_loop(info).map(|()| None);
        };
        if !info.is_served(request.protocol) {
            let kind = match request.protocol {
                Protocol::Holdkeeper => "NodeUpdateGroup",
                Protocol::Deckhouse => "NodeGroup",
            };
            let message = format!("asks for an update, but is in no {kind}");
            return Err(info.wait(&reasons::NO_GROUP, message));
        }
        if request.protocol == Protocol::Holdkeeper && !handshake::is_valid_token(request.token) {
            let message = "the requested token is empty or too long";
            return Err(info.wait(&reasons::BAD_TOKEN, message));
        }
        let new = || Progress::new(node, request.protocol, request.token, self.now);
        let progress = recorded.cloned().unwrap_or_else(new);
        if request.phase != Phase::Waiting {
            let mut adopted = progress.entering(request.phase, self.now);
            adopted.cordoned = protocol::inherits_cordon(node, request.protocol);
            self.record(info, Purpose::Adopt, &adopted);
            return Ok(None);
        }
        if request.done {
            let edit = protocol::close(node, request.protocol, request.token);
            self.write(info, Purpose::Close, edit);
            return Ok(None);
        }
        if recorded.is_none() {
            self.record(info, Purpose::Queue, &progress);
        }
        Ok(Some(progress))
    }

    /// Reserves slots in order, and starts the nodes that have one.
    pub(super) fn admit(&mut self, mut queue: Vec<QueueEntry<'a>>) {
        queue.sort_by_cached_key(|entry| self.rank(entry.info, entry.progress.since));
        for (position, QueueEntry { info, progress }) in queue.into_iter().enumerate() {
            let mut verdict = self.check_admission(info, &progress, position < LOOKAHEAD);
            if info.has_slot() {
                if verdict.is_ok() && !self.active {
                    let message = "the updates controller starts nothing";
                    verdict = Err(info.wait(&reasons::INACTIVE, message));
                }
                // The node keeps its slot during this wait, so no other overtakes it, and other
                // controllers see that a drain is coming.
                if verdict.is_ok()
                    && let Err(wait) = self.check_start(info, &progress)
                {
                    self.wait(info, wait);
                    continue;
                }
                verdict = verdict.and_then(|()| self.start(info, &progress));
                if verdict.is_err() {
                    // A new ticket cancels the reservation. The node keeps its queue position.
                    let mut requeued = progress;
                    requeued.ticket = info.node.meta.version;
                    requeued.held_since = self.ongoing_hold(info, &requeued);
                    requeued.heartbeat_check = None;
                    self.record(info, Purpose::CallOff, &requeued);
                }
            } else if verdict.is_ok() {
                self.count_as_holder(info);
                // An old slot under the node's name must be freed first.
                if info.entry.is_none() {
                    let slot = info.progress().map(|_| self.new_slot(info));
                    self.step(info, Action::Reserve(slot));
                }
            } else {
                // If the backup or expansion has ended, clear `held_since`, so that the next one gets
                // the full timeout.
                let hold = self.ongoing_hold(info, &progress);
                self.track(info, &progress, |it| it.held_since = hold);
            }
            let next = || info.wait(&reasons::RESERVING, "is next");
            self.wait(info, verdict.err().unwrap_or_else(next));
        }
    }

    /// The node's place in the queue, lowest first, if it has waited from `since`.
    pub(super) fn rank(&self, info: &NodeInfo<'a>, since: Timestamp) -> impl Ord + use<'a> {
        (
            !info.has_slot(),
            !info.is_unavailable(),
            self.is_outside_current_zone(info),
            since,
            info.name(),
        )
    }

    /// Everything that must hold before a node gets a slot, and again before anything is done to it.
    fn check_admission(
        &mut self,
        info: &NodeInfo<'a>,
        progress: &Progress,
        look_ahead: bool,
    ) -> Result<(), Wait> {
        let mut policies_for = info.policies_for(progress.protocol);
        if !info.has_slot()
            && let Some(wait) = policies_for.find_map(|policy| policy.oversize.clone())
        {
            return Err(wait);
        }
        match progress.protocol {
            Protocol::Holdkeeper => {
                if let Err(wait) = self.check_disruption(info, progress) {
                    // Report obstacles while the window is closed, so that they can be cleared before
                    // it opens.
                    if look_ahead && wait.is(&reasons::WINDOW_CLOSED) {
                        self.preflight(info, progress, false)?;
                    }
                    return Err(wait);
                }
            }
            Protocol::Deckhouse => self.check_node_group(info)?,
        }
        self.check_backoff(progress)?;
        info.check_not_being_removed()?;
        let turn = (self.check_canary(info))
            .and_then(|()| self.check_zone(info))
            .and_then(|()| self.check_budget(info))
            .and_then(|()| self.check_room(info))
            .and_then(|()| gates::check(info, progress, info.has_slot()));
        if look_ahead || turn.is_ok() {
            self.preflight(info, progress, turn.is_ok())?;
        }
        turn
    }

    /// What a node that has a slot still waits for: a new measurement, other controllers, and
    /// heartbeats.
    fn check_start(&mut self, info: &NodeInfo<'_>, progress: &Progress) -> Result<(), Wait> {
        gates::check(info, progress, false)?;
        if progress.protocol == Protocol::Holdkeeper {
            self.check_interlocks(info, progress)?;
        }
        self.check_peer_heartbeats(info, progress)
    }

    fn start(&mut self, info: &NodeInfo<'_>, progress: &Progress) -> Result<(), Wait> {
        match progress.protocol {
            Protocol::Holdkeeper => self.cordon(info, progress),
            Protocol::Deckhouse => {
                let approved = progress.entering(Phase::Approved, self.now);
                self.write(
                    info,
                    Purpose::Approve,
                    protocol::approve().record(&approved),
                );
                Ok(())
            }
        }
    }

    /// Waits for the backups and expansions of the node's pods. Records in `held_since` when that
    /// began.
    pub(super) fn check_interlocks(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
    ) -> Result<(), Wait> {
        let surroundings = self.cluster.workloads.surroundings(info.node)?;
        let node = info.node.object_ref();
        let verdict = surroundings.check(&node, self.flags, progress.held_since, self.now);
        if verdict.is_err() && progress.held_since.is_none() {
            let now = self.now;
            self.track(info, progress, |it| it.held_since = Some(now));
        }
        verdict
    }

    /// Returns `held_since`, unless the backup or expansion is known to have ended. It is carried into
    /// the next attempt, or a window that is shorter than the interlock's timeout would never grant.
    pub(super) fn ongoing_hold(
        &self,
        info: &NodeInfo<'_>,
        progress: &Progress,
    ) -> Option<Timestamp> {
        progress.held_since.filter(|_| {
            let surroundings = self.cluster.workloads.surroundings(info.node);
            let node = info.node.object_ref();
            (surroundings.and_then(|it| it.check(&node, self.flags, None, self.now))).is_err()
        })
    }

    pub(super) fn check_backoff(&self, progress: &Progress) -> Result<(), Wait> {
        match &progress.setback {
            Some(setback) if setback.wait.deadline > Some(self.now) => {
                Err(self.past_failure(setback).unwrap_or(setback.wait.clone()))
            }
            _ => Ok(()),
        }
    }

    /// What to report of a failed drain once the pod that was in its way has gone.
    pub(super) fn past_failure(&self, Setback { count, wait }: &Setback) -> Option<Wait> {
        let pod = (wait.blocker.as_ref()).filter(|blocker| blocker.kind == Pod::KIND.name)?;
        matches!(self.cluster.workloads.pod(&pod.key()), Ok(None)).then(|| {
            let message = format!("drain {count} failed because of {pod}, which has gone since");
            let past = reasons::DRAIN_FAILED.wait(wait.subject.clone(), message);
            let retry = wait.deadline.filter(|time| *time > self.now);
            retry.into_iter().fold(past, Wait::until)
        })
    }

    /// Whether the node's groups allow a disruption now, leaving aside their budgets.
    pub(super) fn check_disruption(
        &self,
        info: &NodeInfo<'_>,
        progress: &Progress,
    ) -> Result<(), Wait> {
        self.check_groups(info, progress.protocol)?;
        let approved = Handshake::of(info.node).approved == Some(&progress.token);
        for policy in info.policies_for(progress.protocol) {
            let approval = policy.update_group().map(|group| group.spec.approval);
            if !approved && approval == Some(Approval::Manual) {
                let message = format!(
                    "needs the annotation {} with the value {:?}",
                    handshake::APPROVED,
                    progress.token
                );
                return Err(info
                    .wait(&reasons::AWAITING_APPROVAL, message)
                    .behind(policy.object.clone()));
            }
            if let Ok(WindowState::Closed { opens }) = policy.window {
                let message = format!("{} has no open window", policy.object);
                let wait = info
                    .wait(&reasons::WINDOW_CLOSED, message)
                    .behind(policy.object.clone());
                return Err(opens.into_iter().fold(wait, Wait::until));
            }
        }
        Ok(())
    }

    fn check_groups(&self, info: &NodeInfo<'_>, protocol: Protocol) -> Result<(), Wait> {
        if let Some(undecodable) = &self.cluster.undecodable {
            return Err(undecodable.clone());
        }
        if !info.is_served(protocol) {
            return Err(info.wait(&reasons::NO_GROUP, "is no longer in a group"));
        }
        if handshake::is_skipped(info.node) {
            let message = format!("has the annotation {}", handshake::SKIP);
            return Err(info.wait(&reasons::SKIPPED, message));
        }
        for policy in info.policies_for(protocol) {
            policy.window.clone()?;
        }
        if let Some(group) = info.update_groups().find(|group| group.spec.suspend) {
            let group = group.object_ref();
            let message = format!("{group} is suspended");
            return Err(info.wait(&reasons::SUSPENDED, message).behind(group));
        }
        self.check_not_halted(info)
    }

    /// Deckhouse's conditions for `approved`. They hold back only a node that is Ready.
    fn check_node_group(&self, info: &NodeInfo<'_>) -> Result<(), Wait> {
        self.check_groups(info, Protocol::Deckhouse)?;
        for policy in info
            .policies_for(Protocol::Deckhouse)
            .filter(|_| info.is_ready_and_unfenced())
        {
            let not_ready = |message: String| info.wait(&reasons::GROUP_NOT_READY, message);
            if let Some(other) = self.usage[policy.index].first_not_ready {
                let blocker = Node::KIND.object(&Key::cluster(other));
                return Err(not_ready(format!("{other} is not Ready")).behind(blocker));
            }
            if policy.node_group().is_some_and(|group| {
                group.spec.node_type == "CloudEphemeral"
                    && group.status.desired > group.status.ready
            }) {
                let message = format!("{} has fewer Ready nodes than it wants", policy.object);
                return Err(not_ready(message).behind(policy.object.clone()));
            }
        }
        Ok(())
    }
}

/// Reports that the agent has stopped asking for reboots. It cannot write Events or metrics itself.
fn check_reboot_loop(info: &NodeInfo<'_>) -> Result<(), Wait> {
    let futile = handshake::futile_reboots(info.node);
    if futile < handshake::MAX_FUTILE_REBOOTS {
        return Ok(());
    }
    let message = format!(
        "its agent asks for no more reboots, since {futile} in a row did not clear the sentinel"
    );
    Err(info.wait(&reasons::REBOOT_LOOP, message))
}
