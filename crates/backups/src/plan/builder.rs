//! The plan and status of one BackupSchedule, while the planner's stages add to them.

use holdkeeper_api::backups::{BackupSchedule, BackupScheduleDetails};
use holdkeeper_api::{Flags, Plan, View, Wait};
use jiff::Timestamp;

use crate::observe::ObservedSchedule;
use crate::step::Step;

pub struct PlanBuilder<'a> {
    pub observed: &'a ObservedSchedule,
    pub schedule: &'a BackupSchedule,
    pub flags: &'a Flags,
    pub now: Timestamp,
    /// The status to report.
    pub details: BackupScheduleDetails,
    pub waits: Vec<Wait>,
    pub plan: Plan<Step>,
}

impl PlanBuilder<'_> {
    /// Adds `wait` once, with the schedule as its subject. Its former subject becomes the blocker.
    pub fn wait_on(&mut self, wait: Wait) {
        let wait = wait.holding_up(self.schedule.object_ref());
        if !self.waits.contains(&wait) {
            self.waits.push(wait);
        }
    }
}
