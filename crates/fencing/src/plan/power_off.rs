//! Decides whether a fence needs the machine off, and takes it from Planned to Off.
//!
//! ```text
//! Planned ─ Off twice in a row ─► Off ─ tainted and detached ─► PoweringOn ─ On ─► On
//!    ▲                             │
//!    └──── seen running again ─────┘
//! ```
//!
//! Each reset follows a write of `requestedAt` that is conditional on the NodeFence's version, and
//! is abandoned within one request's deadline of that write. So `ForceOff` is sent only while the
//! stored state is Planned, and PoweringOn begins only when none can be under way.

use holdkeeper_api::fencing::{FENCED_TAINT, Fence, PowerMode, PowerRecord, PowerState};
use holdkeeper_api::{Event, Reason, Severity, View, Wait, whole_second};

use super::planner::FencePlanner;
use crate::power::redfish::{ResetType, Supply};
use crate::power::timing::{AFTER_DENIAL, REBOOT_LOOP, Timing};
use crate::reasons;
use crate::step::{Reset, Step};

/// Whether blocks alone would make the taint safe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Whole,
    /// They will, if the backend confirms.
    Unconfirmed,
    /// A driver is unsafe, a block is partial, or a backend fails.
    Lacking,
}

impl FencePlanner<'_> {
    fn power_mode(&self) -> PowerMode {
        self.stored
            .spec
            .power
            .unwrap_or(self.state.power.default_mode)
    }

    /// Whether the node is not Ready, or the NodeFence itself has both `force` and `power: Always`.
    fn may_cut_power(&self) -> bool {
        let spec = &self.stored.spec;
        let is_forced = spec.force && spec.power == Some(PowerMode::Always);
        self.fenced_node
            .as_ref()
            .is_some_and(|facts| !facts.ready || is_forced)
    }

    /// `waits` are the gaps in the blocks, and what their backends have answered.
    pub(super) fn coverage<'w>(
        &self,
        mut waits: impl Iterator<Item = &'w Wait>,
        is_in_force: bool,
    ) -> Coverage {
        let is_failure =
            |wait: &Wait| wait.severity == Severity::Blocked && !wait.is(&reasons::NODE_READY);
        // A step that failed shows only in the stored status.
        let mut stored = self
            .stored
            .status
            .standing
            .waits
            .iter()
            .filter(|_| !is_in_force);
        let was_refused =
            stored.any(|wait| wait.is(&reasons::CEPH_FAILED) || wait.is(&Reason::REFUSED));
        if self.state.unsafe_drivers(self.flags).is_some() || was_refused || waits.any(is_failure) {
            Coverage::Lacking
        } else if is_in_force {
            Coverage::Whole
        } else {
            Coverage::Unconfirmed
        }
    }

    /// Whether the fence counts only once the machine is off. `force` does not change that.
    pub(super) fn needs_power(&self, coverage: Coverage) -> bool {
        let (asked, mode) = (self.stored.spec.power, self.power_mode());
        if self.details.power.is_some() {
            return asked != Some(PowerMode::Never)
                && (mode == PowerMode::Always || coverage != Coverage::Whole);
        }
        // Turning the flag on powers off no node whose fence is complete.
        let is_complete = self.details.fenced_at.is_some() && self.details.tainted;
        let by_mode = mode == PowerMode::Always
            || mode == PowerMode::IfNeeded && coverage == Coverage::Lacking;
        let is_possible = self.state.power.machine.is_ok();
        self.may_cut_power()
            && (asked == Some(PowerMode::Always) || by_mode && is_possible && !is_complete)
    }

    /// Says that power would have helped, if the node had a NodePower.
    pub(super) fn note_missing_power(&mut self, coverage: Coverage) {
        let would_help = self.power_mode() != PowerMode::Never && coverage == Coverage::Lacking;
        let is_complete = self.details.fenced_at.is_some() && self.details.tainted;
        if would_help && !is_complete && !self.stored.spec.force {
            self.waits
                .extend(self.state.power.machine.as_ref().err().cloned());
        }
    }

    /// The record with which a power-off begins, or why it cannot.
    pub(super) fn new_power_record(&mut self) -> Result<PowerRecord, Wait> {
        let machine = self.state.power.machine.as_ref().map_err(Wait::clone)?;
        // The cause may be another object, whose change does not queue this node.
        self.plan.wake_by(self.timing().in_flight().after(self.now));
        let uuid = machine
            .trusted_uuid()
            .map_err(|wait| wait.holding_up(self.node_ref()))?;
        // With two records, one fence could send ForceOff after the other's On.
        let intents = self.plan.steps.iter().filter_map(Step::intent);
        let planned = intents.filter_map(|(fence, details)| details.power.as_ref().map(|_| fence));
        let holders = self
            .state
            .unreleased()
            .filter(|other| other.power().is_some());
        if let Some(other) = holders.chain(planned).next() {
            let wait = reasons::POWERING_OFF.wait(
                self.node_ref(),
                "another NodeFence controls the machine's power",
            );
            return Err(wait.behind(other.object_ref()));
        }
        let was_off_lately = |other: &Fence| {
            let off_at = other.power().and_then(|record| record.off_at);
            off_at.is_some_and(|at| self.now < REBOOT_LOOP.after(at))
        };
        let mut record =
            PowerRecord::default().entering(PowerState::Planned, whole_second(self.now));
        record.url = machine.power.spec.url.trim().into();
        record.system_uuid = uuid.to_string().into();
        record.repeated = self
            .state
            .objects
            .fences
            .iter()
            .any(|other| was_off_lately(other));
        Ok(record)
    }

    /// Moves the record on to what the BMC has shown.
    pub(super) fn note_power_reading(&mut self) {
        let (Some(record), Some(Ok(supply))) = (&self.details.power, self.supply()) else {
            return;
        };
        let now = whole_second(self.now);
        let is_detached = self.details.tainted && self.state.power.holdout.is_none();
        let (record, reason) = match (record.state, supply) {
            (PowerState::Planned, Supply::Off) => {
                // The node may have rebooted meanwhile. Only a boot after this one releases it.
                if let Some(facts) = &self.fenced_node {
                    self.details.boot_id = facts.boot_id.clone();
                }
                let mut record = record.entering(PowerState::Off, now);
                record.off_at = Some(now);
                (record, "PoweredOff")
            }
            (PowerState::Off, Supply::On | Supply::PoweringOn) if !is_detached => {
                (record.entering(PowerState::Planned, now), "PoweredOnEarly")
            }
            (PowerState::PoweringOn, Supply::On) => {
                (record.entering(PowerState::On, now), "PoweredOn")
            }
            _ => return,
        };
        let message = format!("the BMC reports the power state {supply:?}");
        self.plan
            .notices
            .push(Event::normal(&**self.stored, reason, message));
        self.details.power = Some(record);
    }

    /// Plans the next step towards Off, or adds the wait that keeps it back.
    pub(super) fn plan_power_off(&mut self) {
        if let Err(wait) = self.try_power_off() {
            self.waits.push(wait);
        }
    }

    fn try_power_off(&mut self) -> Result<(), Wait> {
        let subject = self.node_ref();
        if !self.may_cut_power() {
            // A Node that is gone or replaced has a wait of its own.
            let ready = reasons::NODE_READY_FOR_POWER
                .wait(subject, "the node is Ready, so it is not powered off");
            return self.fenced_node.as_ref().map_or(Ok(()), |_| Err(ready));
        }
        if self.stored.meta.is_terminating()
            || self.is_withdrawn()
            || self.power_mode() == PowerMode::Never
        {
            let message = "the power-off is no longer asked for, and is not confirmed";
            return Err(reasons::POWER_OFF_FAILED.wait(subject, message));
        }
        self.drop_reboot_wait();
        let Some(record) = self.details.power.clone() else {
            let mut details = self.details.clone();
            details.power = Some(self.new_power_record()?);
            if !self.has_intent() {
                self.enter_fencing(details, &[], "the machine is about to be powered off");
            }
            return Ok(());
        };
        self.check_not_own_node()?;
        let node = self.state.objects.node.as_ref();
        let is_kept_empty = node.is_some_and(|node| node.taint(FENCED_TAINT).is_some());
        let reasons = [reasons::POWERING_OFF, reasons::POWER_OFF_FAILED];
        self.pursue(&record, ResetType::ForceOff, is_kept_empty, reasons);
        Ok(())
    }

    /// A leader that powered its own machine off would never confirm it. It steps down once the wait
    /// is stored. A process that starts later does not, so a single replica is not restarted for ever.
    fn check_not_own_node(&mut self) -> Result<(), Wait> {
        let mut hosts = self.state.objects.node.iter().flat_map(|node| node.hosts());
        if !hosts.any(|host| self.state.own_addresses.contains(&host)) {
            return Ok(());
        }
        let stored = self
            .stored
            .status
            .standing
            .waits
            .iter()
            .find(|wait| wait.is(&reasons::OWN_NODE));
        if stored.is_some_and(|wait| wait.since >= Some(self.state.power.process_started)) {
            self.plan.steps.push(Step::Resign(self.stored.target()));
        }
        Err(reasons::OWN_NODE.wait(self.node_ref(), "Holdkeeper's leader runs on the node"))
    }

    /// Plans `reset` if it is due, and reports on it by the reasons for before and after the timeout.
    pub(super) fn pursue(
        &mut self,
        record: &PowerRecord,
        reset: ResetType,
        may_send: bool,
        [under_way, overdue]: [Reason; 2],
    ) {
        let is_denied = matches!(record.refused_with, Some(401 | 403));
        let pause = if is_denied {
            AFTER_DENIAL
        } else {
            self.timing().in_flight()
        };
        let is_due = record
            .requested_at
            .is_none_or(|at| self.now >= pause.after(at));
        let answer = record
            .refused_with
            .map(|code| format!(", and it answered {reset:?} with HTTP {code}"));
        let message = match self.supply() {
            None => "the BMC has not answered yet".to_owned(),
            Some(Ok(supply)) => {
                let is_stored = self.stored.power() == Some(record) && !self.has_intent();
                if may_send
                    && is_due
                    && is_stored
                    && let Ok(system) = self.recorded_system()
                {
                    let (fence, seen) = (self.stored.clone(), self.state.objects.facts());
                    self.plan.steps.push(Step::Reset(Box::new(Reset {
                        fence,
                        seen,
                        system,
                        kind: reset,
                    })));
                }
                format!(
                    "the BMC reports the power state {supply:?}{}",
                    answer.unwrap_or_default()
                )
            }
            Some(Err(wait)) => {
                self.waits.push(wait);
                "the machine's power state is unknown".to_owned()
            }
        };
        let deadline = self
            .timing()
            .timeout
            .after(record.since.unwrap_or(self.now));
        if is_denied {
            self.wait(&reasons::POWER_DENIED, message);
        } else if self.now < deadline {
            self.plan.wake_by(deadline);
            self.waits
                .push(under_way.wait(self.node_ref(), message).until(deadline));
        } else {
            self.wait(&overdue, message);
        }
    }

    pub(super) fn timing(&self) -> Timing {
        Timing::of(self.flags)
    }

    /// Takes back the wait that asks a person to reboot the node.
    pub(super) fn drop_reboot_wait(&mut self) {
        self.waits
            .retain(|wait| !wait.is(&reasons::AWAITING_REBOOT));
    }
}
