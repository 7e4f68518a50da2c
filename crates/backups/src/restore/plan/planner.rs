//! The plan and the report for one restore, while they are being built.

use holdkeeper_api::backups::{
    RestorePhase, VolumeRestore, VolumeRestoreDetails, VolumeRestoreSpec,
};
use holdkeeper_api::{Event, Flags, Key, ObjectRef, Plan, Report, Text, Uid, View, Wait};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::restore::observed::Observed;
use crate::restore::reasons;
use crate::restore::step::Step;

const SHORTEST_POLL: SignedDuration = SignedDuration::from_millis(100);
const LONGEST_POLL: SignedDuration = SignedDuration::from_secs(30);

pub struct Planner<'a> {
    pub observed: &'a Observed,
    pub flags: &'a Flags,
    pub now: Timestamp,
    pub plan: Plan<Step>,
    /// The status to report. It starts as the stored one.
    pub details: VolumeRestoreDetails,
    pub waits: Vec<Wait>,
}

impl<'a> Planner<'a> {
    pub fn new(observed: &'a Observed, flags: &'a Flags, now: Timestamp) -> Self {
        let stored = observed
            .restore
            .as_ref()
            .map(|it| it.status.details.clone());
        Self {
            observed,
            flags,
            now,
            plan: Plan::default(),
            details: stored.unwrap_or_default(),
            waits: Vec::new(),
        }
    }

    /// The restore that a record was written for, unless it is gone or has been replaced.
    pub fn restore_with(&self, uid: &Uid) -> Option<&'a VolumeRestore> {
        let restore = self.observed.restore.as_deref();
        restore.filter(|restore| restore.meta.uid == *uid)
    }

    pub fn subject(&self) -> ObjectRef {
        VolumeRestore::KIND.object(&self.observed.key)
    }

    /// The key of another object in the restore's namespace.
    pub fn key_of(&self, name: &Text) -> Key {
        self.observed.key.sibling(name.clone())
    }

    pub fn take(&mut self, step: Step) {
        self.plan.steps.push(step);
    }

    pub fn wait_on(&mut self, result: Result<(), Wait>) {
        if let Err(wait) = result {
            if let Some(deadline) = wait.deadline.filter(|deadline| *deadline > self.now) {
                self.plan.wake_by(deadline);
            }
            self.waits.push(wait);
        }
    }

    /// Whether the plan has no step so far.
    pub fn is_idle(&self) -> bool {
        self.plan.steps.is_empty()
    }

    /// Looks again after half the time that has passed since `since`. The cache does not show a
    /// volume's phase, so no event reports its change.
    pub fn poll(&mut self, since: Timestamp) {
        let pause = (self.now.duration_since(since) / 2).clamp(SHORTEST_POLL, LONGEST_POLL);
        self.plan
            .wake_by(self.now.checked_add(pause).unwrap_or(self.now));
    }

    pub fn fail(&mut self, cause: &str) {
        self.details.phase = RestorePhase::Failed;
        cause.clone_into(&mut self.details.failure);
    }

    /// Adds or removes the finalizer. Returns whether it was as wanted already.
    pub fn ensure_finalizer(&mut self, restore: &VolumeRestore, wanted: bool) -> bool {
        const OURS: &str = VolumeRestoreSpec::FINALIZER;
        if restore.meta.has_finalizer(OURS) == wanted {
            return true;
        }
        let all = restore.meta.lifecycle.finalizers.iter().map(Text::as_str);
        let others = all.filter(|name| *name != OURS);
        let finalizers: Vec<_> = others.chain(wanted.then_some(OURS)).collect();
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.take(if wanted {
            Step::patch(restore, patch, "add its finalizer and begin").starting()
        } else {
            Step::patch(restore, patch, "remove its finalizer")
        });
        false
    }

    pub fn finish(mut self) -> Plan<Step> {
        let Some(restore) = self.observed.restore.as_deref() else {
            return self.report_on_record();
        };
        let phase = self.details.phase;
        if phase == RestorePhase::Failed {
            let wait = reasons::STAGING_FAILED.wait(self.subject(), self.details.failure.clone());
            self.waits.insert(0, wait);
        }
        // Without a wait the resource would be Ready before its time.
        let has_work = !phase.is_finished() || self.observed.journal.is_some();
        if has_work && self.waits.is_empty() {
            let wait = reasons::RESTORING.wait(self.subject(), "its next step is under way");
            self.waits.push(wait);
        }
        let set = &restore.spec.stateful_set_name;
        let (reason, message) = match (phase, self.details.slot) {
            (RestorePhase::Restored, Some(slot)) => (
                "Restored",
                format!("the claims of {set} have the data of {slot}"),
            ),
            _ => (
                "Undone",
                format!("the claims of {set} have their earlier volumes"),
            ),
        };
        if phase != restore.status.details.phase && phase != RestorePhase::Failed {
            let event = Event::normal(restore, &phase.to_string(), format!("its phase is {phase}"));
            self.plan.notices.push(event);
        }
        let report = Report::new(restore, &self.details).when_ready(reason, message);
        self.plan.reports.push(report.with_waits(self.waits));
        self.plan
    }

    /// The waits of a deleted restore are shown on its record, if they need a person.
    fn report_on_record(mut self) -> Plan<Step> {
        let Observed { journal, kept, .. } = self.observed;
        for wait in self
            .waits
            .into_iter()
            .filter(|it| it.severity.needs_person())
        {
            self.plan.reports.extend(match journal {
                Some(journal) => Some(Report::foreign(journal, wait)),
                None => kept.first().map(|kept| Report::foreign(&**kept, wait)),
            });
        }
        self.plan
    }
}
