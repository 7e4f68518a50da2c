//! Keeps a machine off until its volumes have detached, and then lifts its blocks and powers it on.

use holdkeeper_api::fencing::{BlockState, Phase, PowerOn, PowerRecord, PowerState};
use holdkeeper_api::interlock::FENCE_FOR_REBOOT;
use holdkeeper_api::{TimeSpan, whole_second};

use super::planner::{FencePlanner, FencedCondition};
use crate::node_facts::Tainted;
use crate::power::redfish::ResetType;
use crate::reasons;

/// How long a boot may take before it needs a person, if `fencing.wait-for-reboot` is off.
const DEFAULT_BOOT: TimeSpan = TimeSpan::from_secs(15 * 60);

impl FencePlanner<'_> {
    /// The state Off. It records PoweringOn once nothing needs the machine off.
    pub(super) fn plan_staying_off(&mut self) {
        let record = self.details.power.clone();
        let Some(record) = record.filter(|_| self.fenced_node.is_some()) else {
            return;
        };
        self.drop_reboot_wait();
        if !self.details.tainted {
            return;
        }
        if self.stored.power() != Some(&record) {
            return self.wait(
                &reasons::AWAITING_DETACH,
                "the machine has just been confirmed off",
            );
        }
        if let Some(holdout) = &self.state.power.holdout {
            let wait = reasons::AWAITING_DETACH.wait(
                self.node_ref(),
                format!("the machine stays off until {holdout} is gone"),
            );
            self.plan.wake_by(self.timing().in_flight().after(self.now));
            return self.waits.push(wait.behind(holdout.clone()));
        }
        let earliest = self
            .timing()
            .in_flight()
            .after(record.off_at.unwrap_or(self.now));
        if self.now < earliest {
            self.plan.wake_by(earliest);
        } else if !self.has_intent() {
            let mut details = self.details.clone();
            details.power = Some(record.entering(PowerState::PoweringOn, whole_second(self.now)));
            self.write_intent(details, Vec::new());
        }
        self.wait(
            &reasons::POWERING_ON,
            "the machine stays off until no ForceOff can be under way",
        );
    }

    /// The states PoweringOn and On. A machine that was off has no old writers, and may need its
    /// storage to boot.
    pub(super) fn plan_powering_on(&mut self, record: &PowerRecord) -> FencedCondition {
        if !self.start_release() {
            let mut blocks = self.details.blocks.clone();
            for block in &mut blocks {
                if !self.was_never_applied(block)
                    && let Err(wait) = self.lift(block)
                {
                    self.waits.push(wait);
                }
            }
            self.details.blocks = blocks;
            if self.fenced_node.is_some() {
                self.power_on(record);
            } else {
                self.taint_replacement();
            }
        }
        let is_untainted = self.fenced_node.is_some() && self.taint() == Tainted::No;
        self.details.phase = Some(if is_untainted {
            Phase::AwaitingReboot
        } else {
            Phase::Fenced
        });
        self.report_failovers();
        FencedCondition::PoweredOff
    }

    fn power_on(&mut self, record: &PowerRecord) {
        let since = record.since.unwrap_or(self.now);
        if record.state == PowerState::On {
            let bound = self.flags.get(&FENCE_FOR_REBOOT.flag).ok().flatten();
            let deadline = bound.unwrap_or(DEFAULT_BOOT).after(since);
            if self
                .waits
                .iter()
                .any(|wait| wait.is(&reasons::AWAITING_REBOOT))
            {
                self.drop_reboot_wait();
                let wait = reasons::AWAITING_BOOT.wait(
                    self.node_ref(),
                    "the machine is on, and the node is not back yet",
                );
                self.waits.push(wait.until(deadline));
            }
            return;
        }
        self.drop_reboot_wait();
        let machine = self.state.power.machine.as_ref();
        if record.repeated {
            return self.wait(
                &reasons::LEFT_OFF,
                "the machine was fenced twice within an hour, so it stays off",
            );
        }
        if machine.is_ok_and(|machine| machine.power.spec.power_on != PowerOn::Automatic) {
            return self.wait(
                &reasons::LEFT_OFF,
                "the machine stays off, since its NodePower has powerOn: Manual",
            );
        }
        // A backend that does not lift its block must not keep the machine off for ever.
        let is_blocked = self
            .details
            .blocks
            .iter()
            .any(|block| block.state == BlockState::Confirmed);
        let may_send = !is_blocked || self.now >= self.timing().timeout.after(since);
        self.pursue(
            record,
            ResetType::On,
            may_send,
            [reasons::POWERING_ON, reasons::POWER_ON_FAILED],
        );
    }
}
