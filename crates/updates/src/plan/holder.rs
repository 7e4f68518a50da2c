//! A node that holds a slot, from its cordon until its return.

use std::time::Duration;

use holdkeeper_api::updates::deckhouse::{self as d8, ApprovalMode};
use holdkeeper_api::updates::handshake::Handshake;
use holdkeeper_api::updates::{FailureReason, Phase, Progress, Protocol, Setback, UpdateGroupSpec};
use holdkeeper_api::{TimeSpan, Wait};
use jiff::Timestamp;

use super::drain::Drain;
use super::node_info::NodeInfo;
use super::planner::Planner;
use crate::protocol::{self, UpdateRequest, has};
use crate::step::Purpose;
use crate::{marks, reasons};

/// The pause after a first failed drain, unless the drain's timeout is shorter. It doubles.
const FIRST_PAUSE: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// How long after `drain.timeout` a node that is empty in the cache may wait for the live reads to
/// confirm it.
const GRANT_GRACE: TimeSpan = TimeSpan::from_secs(60);
const ABSENCE_TAINTS: [&str; 2] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

impl<'a> Planner<'a> {
    pub(super) fn cordon(&mut self, info: &NodeInfo<'_>, progress: &Progress) -> Result<(), Wait> {
        let mut draining = progress.entering(Phase::Draining, self.now);
        draining.held_since = self.ongoing_hold(info, progress);
        draining.cordoned |= !info.node.unschedulable;
        draining.settle = info.settle_time().unwrap_or_default();
        self.list_pods(info, &mut draining)?;
        if info.update_groups().any(|it| it.spec.canary.is_some()) {
            draining.requested_at = info.requested_at();
        }
        let edit = protocol::start_drain(info.node, progress.protocol);
        let mut edit = self.mark(info, &mut draining, edit).record(&draining);
        edit.unschedulable = Some(true);
        self.write(info, Purpose::Cordon, edit);
        Ok(())
    }

    /// Evicts pods, and grants the node once it is empty. Calls the drain off if it fails or is unwanted.
    pub(super) fn continue_drain(
        &mut self,
        info: &NodeInfo<'a>,
        progress: &Progress,
    ) -> Result<(), Wait> {
        let node = info.node;
        let request = UpdateRequest::of(node, progress.protocol)
            .filter(|request| request.is_recorded_in(progress));
        if request.is_some_and(|request| request.phase == Phase::Granted) {
            // Someone granted it by hand, so the node may be going down.
            return Err(self.grant(info, progress, Purpose::Track));
        }
        let wanted = request.is_some_and(|request| !request.done)
            && info.wants_disruption(progress.protocol);
        if !wanted || !self.active {
            self.call_off(info, progress, None)?;
            return Err(info.wait(&reasons::DRAINING, "the drain is being called off"));
        }
        if let Err(wait) = self.check_disruption(info, progress) {
            self.call_off(info, progress, None)?;
            return Err(wait);
        }
        // The other gates would see this drain's own effects.
        if let Err(wait) = self.check_pod_gates(info, progress)
            && wait.is(&reasons::BLOCKING_POD)
        {
            self.call_off(info, progress, None)?;
            return Err(wait);
        }
        let began = self.await_load_balancers(info, progress)?;

        let rules = self.drain_rules(info, progress.protocol);
        if let Some(time) = self.next_skip(info, rules) {
            self.plan.wake_by(time);
        }
        let timeout = rules.timeout;
        let deadline = timeout.after(began);
        let timed_out = |cause: &Wait| {
            let summary = format!("the drain did not end within {timeout}");
            info.wait_because(&reasons::DRAIN_TIMED_OUT, &summary, cause)
        };
        let failure = match self.drain(info, progress) {
            Drain::Failed(failure) => failure,
            Drain::Empty(notices) => match self.check_grant(info, progress) {
                Ok(()) if self.now >= GRANT_GRACE.after(deadline) => {
                    let cause = "the node was not confirmed to be empty, or the others to be alive";
                    timed_out(&info.wait(&reasons::DRAINING, cause))
                }
                Ok(()) => {
                    if progress.protocol == Protocol::Holdkeeper {
                        self.check_peer_heartbeats(info, progress)?;
                    }
                    self.plan.notices.extend(notices);
                    return Err(self.grant(info, progress, Purpose::Grant));
                }
                Err(wait) if self.now < deadline => return Err(wait.until(deadline)),
                Err(wait) => timed_out(&wait),
            },
            Drain::Pending(wait, actions) if self.now < deadline => {
                self.check_destination_heartbeat(info, progress, &actions)?;
                for action in actions {
                    self.step(info, action);
                }
                return Err(wait.until(deadline));
            }
            Drain::Pending(wait, _) => timed_out(&wait),
        };
        let count = progress.setback.as_ref().map_or(0, |setback| setback.count);
        let pause = timeout
            .0
            .clamp(Duration::from_secs(1), FIRST_PAUSE)
            .saturating_mul(2_u32.saturating_pow(count));
        let wait = failure.until(TimeSpan(pause.min(LONGEST_PAUSE)).after(self.now));
        let setback = Setback {
            count: count.saturating_add(1),
            wait: wait.clone(),
        };
        self.call_off(info, progress, Some(setback))?;
        Err(wait)
    }

    /// Checks the slot, the budget and the zone again, since another node may have failed during the drain.
    fn check_grant(&self, info: &NodeInfo<'_>, progress: &Progress) -> Result<(), Wait> {
        if !info.has_slot() {
            return Err(info.wait(&reasons::RESERVING, "its slot is missing from the ledger"));
        }
        match progress.protocol {
            Protocol::Holdkeeper => (self.check_budget(info))
                .and_then(|()| self.check_zone(info))
                .and_then(|()| self.check_remaining_replicas(info)),
            // An approval cannot be taken back, so two nodes over the limit would wait for each other.
            Protocol::Deckhouse => Ok(()),
        }
    }

    /// Grants the node, or with [`Purpose::Track`] records that someone else has.
    fn grant(&mut self, info: &NodeInfo<'_>, progress: &Progress, purpose: Purpose) -> Wait {
        let mut granted = progress.entering(Phase::Granted, self.now);
        granted.setback = None;
        self.write(
            info,
            purpose,
            protocol::grant(info.node, progress).record(&granted),
        );
        info.wait(&reasons::UPDATING, "is being handed to the requester")
    }

    fn call_off(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
        setback: Option<Setback>,
    ) -> Result<(), Wait> {
        let mut next = match progress.protocol {
            // The node goes to the back of the queue. The new ticket cancels its reservation.
            Protocol::Holdkeeper => {
                let mut waiting = progress.entering(Phase::Waiting, self.now);
                waiting.ticket = info.node.meta.version;
                waiting.awaited.clear();
                waiting
            }
            // Deckhouse's agent is in the middle of its update, so the node keeps its slot.
            Protocol::Deckhouse => progress.entering(Phase::Approved, self.now),
        };
        let failure = setback.as_ref().map(|setback| &setback.wait);
        let edit = info.uncordon(
            &mut next,
            protocol::call_off(info.node, progress.protocol, failure),
        )?;
        let edit = marks::remove(info.node, std::mem::take(&mut next.marks), edit);
        next.setback = setback.or(next.setback);
        next.held_since = progress.held_since;
        self.write(info, Purpose::CallOff, edit.record(&next));
        Ok(())
    }

    /// Waits until the requester reports done or withdraws, and then uncordons. There is no timeout.
    pub(super) fn await_requester(
        &mut self,
        info: &NodeInfo<'a>,
        progress: &Progress,
    ) -> Result<(), Wait> {
        let node = info.node;
        let finished = self.is_finished(info, progress);
        if finished && info.has_recovered() {
            self.check_heartbeat(info, progress, &[])?;
            self.check_recorded(info)?;
            let mut settling = progress.entering(Phase::Settling, self.now);
            let edit = info.uncordon(&mut settling, protocol::finish(node, progress))?;
            let labels = settling.marks.extract_if(.., |mark| mark.is_label());
            let edit = marks::remove(node, labels, edit);
            self.write(info, Purpose::Return, edit.record(&settling));
            return Err(info.wait(&reasons::SETTLING, "is returning to service"));
        }
        if progress.cordoned && !node.unschedulable {
            // Someone uncordoned the node. A later cordon is not ours, and we must not lift it.
            self.track(info, progress, |it| it.cordoned = false);
        } else if !finished
            && progress.protocol == Protocol::Deckhouse
            && has(node, d8::DISRUPTION_REQUIRED)
        {
            return self.serve_disruption(info, progress);
        } else {
            self.clear_waits(info, progress, None);
        }

        let requested = Handshake::of(node).requested;
        if !finished
            && progress.protocol == Protocol::Holdkeeper
            && requested != Some(&progress.token)
        {
            let message = format!(
                "a new request waits until the token {:?} is done",
                progress.token
            );
            return Err(info.wait(&reasons::TOKEN_CHANGED, message));
        }
        let wait = match (info.fenced, finished) {
            (true, _) => info.wait(&reasons::FENCED, "is fenced, and keeps its slot"),
            (false, true) => info.wait(&reasons::UPDATING, "has finished, but is not Ready"),
            (false, false) => info.wait(&reasons::UPDATING, "has not reported that it is done"),
        };
        Err(self.or_stalled(info, progress, wait))
    }

    /// Whether the requester has finished with the node, or has withdrawn.
    fn is_finished(&self, info: &NodeInfo<'_>, progress: &Progress) -> bool {
        let node = info.node;
        match progress.protocol {
            Protocol::Holdkeeper => {
                let handshake = Handshake::of(node);
                handshake.done == Some(&progress.token) || handshake.requested.is_none()
            }
            Protocol::Deckhouse => {
                let deckhouse = self.cluster.deckhouse.as_ref();
                let checksums =
                    deckhouse.and_then(|deckhouse| deckhouse.checksums.as_ref().ok()?.as_deref());
                !has(node, d8::APPROVED)
                    || checksums.is_some_and(|checksums| protocol::is_up_to_date(node, checksums))
            }
        }
    }

    /// Answers Deckhouse's `disruption-required` with a drain and `disruption-approved`.
    fn serve_disruption(&mut self, info: &NodeInfo<'a>, progress: &Progress) -> Result<(), Wait> {
        if has(info.node, d8::DISRUPTION_APPROVED) {
            return Err(self.grant(info, progress, Purpose::Track));
        }
        if info.is_manual() {
            let message = format!("needs the annotation {}", d8::DISRUPTION_APPROVED);
            return Err(info.wait(&reasons::AWAITING_APPROVAL, message));
        }
        self.check_disruption(info, progress)
            .and_then(|()| self.check_backoff(progress))
            .and_then(|()| self.check_grant(info, progress))
            .and_then(|()| self.check_pod_gates(info, progress))
            .inspect_err(|_| {
                let hold = self.ongoing_hold(info, progress);
                self.clear_waits(info, progress, hold);
            })?;
        self.check_interlocks(info, progress)?;
        if !self.drain_rules(info, Protocol::Deckhouse).enabled {
            return Err(self.grant(info, progress, Purpose::Grant));
        }
        self.cordon(info, progress)?;
        Err(info.wait(&reasons::DRAINING, "is being cordoned"))
    }

    /// Clears `heartbeat_check`, and sets `held_since` to `hold`.
    fn clear_waits(&mut self, info: &NodeInfo<'_>, progress: &Progress, hold: Option<Timestamp>) {
        self.track(info, progress, |it| {
            (it.held_since, it.heartbeat_check) = (hold, None);
        });
    }

    /// Returns `wait`, or `UpdateStalled` once the phase has lasted for `stallAfter`. The slot is kept.
    pub(super) fn or_stalled(
        &mut self,
        info: &NodeInfo<'_>,
        progress: &Progress,
        wait: Wait,
    ) -> Wait {
        let stall_after = info.update_groups().map(|it| it.spec.stall_after).min();
        let stall_after = stall_after.unwrap_or(UpdateGroupSpec::default().stall_after);
        let stalls = stall_after.after(progress.since);
        if self.now < stalls {
            self.plan.wake_by(stalls);
            return wait;
        }
        // A heartbeat is awaited for seconds, which may begin late if no leader ran for a while.
        if !wait.is(&reasons::AWAITING_HEARTBEAT) {
            self.note_failure(info, progress.ticket, FailureReason::UpdateStalled);
        }
        info.wait_because(&reasons::STALLED, &format!("after {stall_after}"), &wait)
    }
}

impl NodeInfo<'_> {
    /// Whether it is Ready, not fenced, and without the not-ready and unreachable taints, which are
    /// removed some seconds after it turns Ready.
    fn has_recovered(&self) -> bool {
        self.is_ready_and_unfenced()
            && ABSENCE_TAINTS
                .iter()
                .all(|key| self.node.taint(key).is_none())
    }

    /// The longest `settle` of the node's NodeUpdateGroups, if it has any.
    pub(super) fn settle_time(&self) -> Option<TimeSpan> {
        self.update_groups().map(|it| it.spec.settle).max()
    }

    fn is_manual(&self) -> bool {
        let mut groups = self
            .policies
            .iter()
            .filter_map(|policy| policy.node_group());
        groups.any(|group| group.spec.disruptions.approval_mode == ApprovalMode::Manual)
    }

    fn wants_disruption(&self, protocol: Protocol) -> bool {
        protocol == Protocol::Holdkeeper
            || (has(self.node, d8::APPROVED)
                && has(self.node, d8::DISRUPTION_REQUIRED)
                && !self.is_manual())
    }
}
