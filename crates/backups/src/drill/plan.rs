//! Decides the next steps of a schedule's drills.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::backups::{BackupSchedule, Output, Verify};
use holdkeeper_api::k8s::{Claim, ClaimPhase};
use holdkeeper_api::{
    Area, ConditionStatus, Flags, Labels, Mode, Reason, Report, Text, TimeSpan, View, Wait,
    truncate, whole_second,
};
use jiff::Timestamp;

use super::job::ClaimSets;
use super::nodes::NODES_TRIED;
use super::observe::ObservedDrill;
use super::reasons;
use super::record::{Drill, DrillRecord, Outcome, adopt, creator};
use super::step::DrillStep;
use crate::catalog::{Choice, RunSnapshot, StoredRun, verified_at};
use crate::claim_spec::{ClaimSpec, NewClaim};
use crate::flags;
use crate::plan::Timetable;

/// The most writes of one kind in a plan. They trigger another reconcile, which plans the rest.
const MAX_WRITES: usize = 100;
const MAX_FAILURE_BYTES: usize = 512;
/// How long a copy may be terminating before a person is needed.
const STUCK_AFTER: TimeSpan = TimeSpan::from_secs(600);
/// Jobs are not watched. One is read again after a tenth of the drill's age, within these bounds.
const JOB_POLL_SECONDS: (u64, u64) = (1, 15);

pub struct DrillInput<'a> {
    pub schedule: &'a BackupSchedule,
    /// `spec.verify`, with what was observed for it.
    pub verify: Option<(&'a Verify, &'a ObservedDrill)>,
    /// The namespace's claims, sorted by name.
    pub claims: &'a [Arc<Claim>],
    /// False if the schedule itself is refused.
    pub may_start: bool,
    pub flags: &'a Flags,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct DrillPlan {
    pub steps: Vec<DrillStep>,
    pub waits: Vec<Wait>,
    pub wake: Option<Timestamp>,
    /// The latest result, while `verify` is set.
    last: Option<Outcome>,
}

impl DrillPlan {
    /// Adds the condition `Verified`, once a drill has had a result.
    pub fn add_condition(&self, report: Report) -> Report {
        let Some(last) = &self.last else {
            return report;
        };
        let (status, reason) = match last.failure {
            None => (ConditionStatus::True, "VerificationPassed"),
            Some(_) => (ConditionStatus::False, reasons::FAILED.name),
        };
        report.with_condition("Verified", status, reason, last.describe())
    }
}

pub fn plan(input: &DrillInput<'_>) -> DrillPlan {
    let mut planner = Planner {
        input,
        plan: DrillPlan::default(),
    };
    match DrillRecord::of(input.schedule) {
        Ok(record) => planner.run(&record),
        Err(unknown) => planner.wait(crate::reasons::UNKNOWN_RECORD, unknown.to_string()),
    }
    planner.plan
}

struct Planner<'a> {
    input: &'a DrillInput<'a>,
    plan: DrillPlan,
}

/// How a running drill stands.
enum Verdict {
    /// It waits for what this says.
    Open(String),
    Passed,
    Failed(String),
}

impl<'a> Planner<'a> {
    fn run(&mut self, record: &DrillRecord) {
        let input = self.input;
        self.plan.last = input.verify.and(record.last.clone());
        if let Some(failed) = self.plan.last.clone().filter(|it| it.failure.is_some()) {
            self.wait(reasons::FAILED, failed.describe());
        }
        let usable = input.verify.and_then(|(verify, observed)| {
            let timetable = self.check_spec(verify, record);
            let timetable = timetable.map_err(|wait| self.plan.waits.push(wait)).ok()?;
            Some((verify, observed, timetable))
        });
        let is_active = Area::Backups.mode(input.flags) == Mode::Active;
        match (record.running(), usable) {
            (Some(drill), Some((verify, observed, _))) if is_active => {
                self.advance(drill, verify, observed);
            }
            // It could not go on, and would be reported as a failure of the backup.
            (Some(_), _) => self.plan.steps.push(DrillStep::End(None)),
            (None, usable) => {
                if self.clean_up(record)
                    && let Some((verify, observed, timetable)) = usable
                {
                    self.begin(verify, observed, &timetable);
                }
            }
        }
    }

    fn check_spec(&self, verify: &Verify, record: &DrillRecord) -> Result<Timetable, Wait> {
        let DrillInput {
            schedule, flags, ..
        } = self.input;
        let invalid = |cause: &str| reasons::INVALID.wait(schedule.object_ref(), cause);
        if flags.get(&flags::RESTORE) != Ok(true) {
            let message = "verify: no drill runs without the flag backups.restore";
            return Err(reasons::DISABLED.wait(schedule.object_ref(), message));
        }
        if verify.timeout < TimeSpan::from_secs(1) {
            return Err(invalid("verify.timeout: must be at least 1s"));
        }
        let created = schedule.meta.created.time();
        let (zone, mark) = (&schedule.spec.time_zone, record.mark.unwrap_or(created));
        Timetable::parse(
            schedule.object_ref(),
            &verify.schedule,
            zone,
            created,
            mark,
            flags,
        )
        .map_err(|wait| invalid(&format!("verify: {}", wait.message)))
    }

    /// Deletes what drills have left. Returns whether nothing is left.
    fn clean_up(&mut self, record: &DrillRecord) -> bool {
        let claims = self.input.claims.iter().filter(|it| self.is_ours(it));
        let (leaving, left): (Vec<_>, Vec<_>) = claims.partition(|it| it.meta.is_terminating());
        let is_open = record.current.is_some();
        if is_open || !left.is_empty() {
            let copies = left.iter().take(MAX_WRITES).map(|copy| copy.target());
            self.plan.steps.push(DrillStep::CleanUp(copies.collect()));
        }
        if is_open && left.len() <= MAX_WRITES {
            self.plan.steps.push(DrillStep::Close);
        }
        let deleted = leaving
            .iter()
            .filter_map(|it| Some((it.meta.lifecycle.deleted?, it)));
        if let Some((since, copy)) = deleted.min_by_key(|(since, _)| *since) {
            let message = "the copies of the last drill are being deleted";
            let wait = reasons::CLEANING.wait(self.input.schedule.object_ref(), message);
            let wait = wait.behind(copy.object_ref());
            self.plan
                .waits
                .push(wait.until(STUCK_AFTER.after(since.time())));
        }
        !is_open && left.is_empty() && leaving.is_empty()
    }

    fn begin(&mut self, verify: &Verify, observed: &ObservedDrill, timetable: &Timetable) {
        let DrillInput { schedule, now, .. } = *self.input;
        if schedule.spec.suspend || !self.input.may_start {
            return;
        }
        self.plan.wake = timetable.next_after(now);
        // The schedule's own waits say why the snapshots cannot be read.
        let (Some(due), Ok(catalog)) = (timetable.due(now), &observed.catalog) else {
            return;
        };
        let Ok(run) = catalog.choose(Choice::Latest) else {
            return self.wait(reasons::NO_RUN, "a drill is due, but no run is complete");
        };
        let drill = Drill {
            started: whole_second(now),
            run: run.slot,
            cron_job: verify.cron_job_name.clone(),
            mounted: BTreeSet::new(),
            ended: false,
        };
        let (mark, claims) = (due.slot, self.claim_sets(run));
        self.plan.steps.push(DrillStep::Begin {
            drill,
            mark,
            claims,
        });
    }

    fn advance(&mut self, drill: &Drill, verify: &Verify, observed: &ObservedDrill) {
        let DrillInput { schedule, now, .. } = *self.input;
        let run = observed.catalog.as_ref().map(|it| it.at(drill.run));
        let verdict = match &run {
            Ok(Ok(run)) => self.judge(drill, run, observed),
            Ok(Err(_)) => Verdict::Failed("its snapshots were deleted".to_owned()),
            Err(wait) => Verdict::Open(wait.message.clone()),
        };
        let deadline = verify.timeout.after(drill.started);
        let failure = match verdict {
            Verdict::Open(cause) if now < deadline => {
                let message = format!("a drill of the run of {} is under way", drill.run);
                let wait = reasons::RUNNING.wait(schedule.object_ref(), message);
                self.plan.waits.push(wait.adding(&cause).until(deadline));
                let (least, most) = JOB_POLL_SECONDS;
                let age = now.as_second().abs_diff(drill.started.as_second());
                let poll = TimeSpan::from_secs((age / 10).clamp(least, most)).after(now);
                self.plan.wake = Some(poll.min(deadline));
                return;
            }
            Verdict::Open(cause) => {
                let mut stored = schedule.status.standing.waits.iter();
                let blocked = stored.find(|wait| wait.is(&reasons::BLOCKED));
                let cause = blocked.map_or(&cause, |wait| &wait.message);
                Some(format!("after {}, {cause}", verify.timeout))
            }
            Verdict::Failed(cause) => Some(cause),
            Verdict::Passed => None,
        };
        self.plan.steps.clear();
        if let (None, Ok(Ok(run))) = (&failure, run) {
            let unmarked = run
                .backups()
                .filter(|it| verified_at(it) != Some(drill.started));
            let unmarked: Vec<_> = unmarked.take(MAX_WRITES).map(|it| it.target()).collect();
            if !unmarked.is_empty() {
                return self
                    .plan
                    .steps
                    .push(DrillStep::MarkVerified(unmarked, drill.started));
            }
        }
        self.plan.steps.push(DrillStep::End(Some(Outcome {
            started: drill.started,
            finished: whole_second(now),
            run: drill.run,
            failure: failure.map(|cause| truncate(cause, MAX_FAILURE_BYTES)),
        })));
    }

    /// Also plans what the drill still lacks.
    fn judge(&mut self, drill: &Drill, run: &StoredRun, observed: &ObservedDrill) -> Verdict {
        if let Some(cause) = &run.incomplete {
            return Verdict::Failed(cause.clone());
        }
        let (mut missing, mut unbound) = (Vec::new(), None);
        for snapshot in &run.snapshots {
            let name = drill.copy_name(self.input.schedule, &snapshot.claim);
            let failed = |cause| Verdict::Failed(format!("the copy of {} {cause}", snapshot.claim));
            match self.claim(&name) {
                Some(copy) if !self.is_ours(copy) => return failed("has its name taken"),
                Some(copy) if copy.meta.is_terminating() => return failed("was deleted"),
                Some(copy) if copy.phase == ClaimPhase::Bound => continue,
                Some(copy) => self.select_node(copy, observed),
                None if missing.len() == MAX_WRITES => {}
                None => match self.copy_manifest(snapshot) {
                    Some(manifest) => missing.push((name, manifest)),
                    None => {
                        return failed("cannot be made, since that claim and its spec are gone");
                    }
                },
            }
            unbound.get_or_insert_with(|| format!("the copy of {} is not bound", snapshot.claim));
        }
        let all_exist = missing.is_empty();
        if !all_exist {
            self.plan.steps.push(DrillStep::CreateCopies(missing));
        }
        // The Job does not wait for the copies to bind, since they may be waiting for its pod.
        let job = match drill.cron_job {
            Some(_) if all_exist => self.judge_job(drill, run, observed),
            _ => Verdict::Passed,
        };
        match (job, unbound) {
            (Verdict::Failed(cause), _) => Verdict::Failed(cause),
            (_, Some(cause)) => Verdict::Open(cause),
            (job, None) => job,
        }
    }

    fn judge_job(&mut self, drill: &Drill, run: &StoredRun, observed: &ObservedDrill) -> Verdict {
        match &observed.job {
            Err(wait) => self.plan.waits.push(wait.clone()),
            Ok(None) => self.plan.steps.push(DrillStep::CreateJob {
                drill: drill.clone(),
                claims: self.claim_sets(run),
            }),
            Ok(Some(job)) if creator(job.meta()) != Some(&self.input.schedule.meta.uid) => {
                return Verdict::Failed(format!("the name of its Job, {}, is taken", job.name()));
            }
            Ok(Some(job)) if !job.is_of(drill) => {
                self.plan.steps.push(DrillStep::CleanUp(Vec::new()));
            }
            Ok(Some(job)) => match job.result() {
                Some(Ok(())) => return Verdict::Passed,
                Some(Err(cause)) => return Verdict::Failed(format!("its Job ended with {cause}")),
                None => return Verdict::Open(format!("the Job {} has not finished", job.name())),
            },
        }
        Verdict::Open("its Job has not been created".to_owned())
    }

    /// Selects the next node for a copy that needs one. With none left, the drill times out.
    fn select_node(&mut self, copy: &Claim, observed: &ObservedDrill) {
        let tried = copy.meta.annotations.get(NODES_TRIED);
        let tried: usize = tried.and_then(|count| count.parse().ok()).unwrap_or(0);
        let candidates = observed.candidates.get(copy.name());
        if let Some(node) = candidates.and_then(|nodes| nodes.get(tried))
            && self.plan.steps.len() < MAX_WRITES
        {
            self.plan.steps.push(DrillStep::SelectNode {
                copy: copy.target(),
                node: node.clone(),
                tried: tried + 1,
            });
        }
    }

    fn copy_manifest(&self, snapshot: &RunSnapshot) -> Option<serde_json::Value> {
        let live = || self.claim(&snapshot.claim).map(ClaimSpec::of);
        let mut spec = snapshot.claim_spec().or_else(live)?;
        let class = self
            .input
            .verify
            .and_then(|(it, _)| it.storage_class_name.clone());
        spec.class = class.or(spec.class);
        let copy = NewClaim {
            snapshot: snapshot.backup.name(),
            restore_size: snapshot.restore_size,
            spec: &spec,
            // With the workload's labels, its policies and schedules would select the copy.
            labels: &Labels::default(),
            selected_node: None,
        };
        let mut manifest = copy.manifest();
        adopt(&mut manifest, self.input.schedule);
        Some(manifest)
    }

    fn claim_sets(&self, run: &StoredRun) -> ClaimSets {
        let selection = self.input.schedule.spec.output().and_then(Output::claims);
        let is_selected = |claim: &&Arc<Claim>| selection.is_some_and(|it| it.selects(claim));
        let selected = self.input.claims.iter().filter(is_selected);
        ClaimSets {
            backed_up: run.snapshots.iter().map(|it| it.claim.clone()).collect(),
            selected: selected.map(|claim| Text::new(claim.name())).collect(),
        }
    }

    fn is_ours(&self, claim: &Claim) -> bool {
        creator(&claim.meta) == Some(&self.input.schedule.meta.uid)
    }

    fn wait(&mut self, reason: Reason, message: impl Into<String>) {
        let wait = reason.wait(self.input.schedule.object_ref(), message);
        self.plan.waits.push(wait);
    }

    fn claim(&self, name: &str) -> Option<&'a Claim> {
        let claims = self.input.claims;
        let position = claims.binary_search_by(|claim| claim.name().cmp(name));
        claims.get(position.ok()?).map(Arc::as_ref)
    }
}
