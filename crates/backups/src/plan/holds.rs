//! Decides which unit is held next, and what follows from a hold's result.

use holdkeeper_api::backups::{Backup, Hooks, OnHookError, Output, Part, PartState, Progress, Run};
use holdkeeper_api::interlock::{RUN_FOR_EXPANSION, against_snapshot};
use holdkeeper_api::k8s::Pod;
use holdkeeper_api::{Text, TimeSpan, View, Wait, counted};

use super::builder::PlanBuilder;
use super::{interlock, manifest};
use crate::consistency::Consistency;
use crate::flags;
use crate::hooks::{
    Failure, Finding, Hold, HoldRecord, HoldReport, HoldStage, Problem, RunId, TaskState, reasons,
    units,
};
use crate::observe::ObservedSchedule;
use crate::step::{HoldStep, NextUnits, Step, UnitToHold};

/// How many units one reconcile tries, so that one which cannot begin blocks no other.
const MAX_CANDIDATES: usize = 16;
/// The most snapshots that one plan marks. Their writes trigger another reconcile.
const MAX_MARKS: usize = 100;

/// What hooks mean for one part of a run.
pub enum Standing {
    /// Nothing: its backup decides.
    Clear,
    /// Its pod may be held, or its snapshot has yet to be marked.
    Undecided,
    Failed(String),
}

/// `backup` is the schedule's own backup under the part's name, if there is one.
pub fn standing(observed: &ObservedSchedule, part: &Part, backup: Option<&Backup>) -> Standing {
    let record = observed.holds.record.as_ref().ok();
    if record.is_some_and(|record| record.is_holding(&part.name)) {
        return Standing::Undecided;
    }
    let failure = record.and_then(|record| record.failure_of(&part.name));
    let failed = || {
        Standing::Failed(
            failure.map_or("was not cut under its hold".to_owned(), |failure| {
                let Problem { pod, message, .. } = &failure.finding.problem;
                format!("failed in the pod {pod}: {message}")
            }),
        )
    };
    let Some(backup) = backup else {
        let fails = failure.is_some_and(|it| it.on_error != OnHookError::Continue);
        return if fails { failed() } else { Standing::Clear };
    };
    match Consistency::of(backup) {
        _ if backup.progress == Progress::Leaving => Standing::Clear,
        Some(Consistency::Pending) => Standing::Undecided,
        Some(Consistency::Failed) => failed(),
        _ => Standing::Clear,
    }
}

/// Follows the hold on record, and reports on the latest ones. It does so even if `spec.hooks` has
/// been removed meanwhile.
pub fn plan(builder: &mut PlanBuilder<'_>) {
    let (observed, schedule) = (builder.observed, builder.schedule);
    let record = match &observed.holds.record {
        Ok(record) => record,
        Err(unknown) => {
            let message = format!("{unknown}, so no snapshot that needs a hook is taken");
            return builder
                .wait_on(crate::reasons::UNKNOWN_RECORD.wait(schedule.object_ref(), message));
        }
    };
    if let Some(hold) = &record.hold {
        follow(builder, record, hold);
    }
    disqualify_pending(builder, record);

    let failure = record.failure.as_ref().map(|failure| &failure.finding);
    for Finding { run, problem } in failure.into_iter().chain(&record.unguarded) {
        if run.is_current(&builder.details) {
            builder.waits.push(problem.wait(schedule.key()));
        }
    }
}

fn follow(builder: &mut PlanBuilder<'_>, record: &HoldRecord, hold: &Hold) {
    let (observed, on_error) = (builder.observed, on_error(builder.observed));
    let mut next = HoldRecord {
        hold: None,
        ..record.clone()
    };
    let mut consistent = Vec::new();
    match (&observed.holds.task, hold.stage) {
        (Some(TaskState::Running(obstacle)), _) => return report(builder, hold, obstacle.as_ref()),
        (None, HoldStage::Thawing) => {
            report(builder, hold, None);
            return push(builder, HoldStep::Thaw(hold.clone()));
        }
        (None, HoldStage::Holding) => {
            let first = hold.pods.first().map_or("", |pod| &pod.name);
            let mut lost = HoldReport::new(None).failed(Problem::of_lost_hold(first));
            lost.unthawed.clone_from(&hold.pods);
            record_report(&mut next, hold, &lost, on_error);
        }
        (Some(TaskState::NotStarted), _) => {}
        (Some(TaskState::Held(report)), _) => {
            record_report(&mut next, hold, report, on_error);
            if let (Some(failure), true) = (&mut next.failure, report.after_has_failed) {
                fail_rest_of_run(failure, &builder.details.runs);
            }
            consistent = report.result.clone().unwrap_or_default();
        }
        (Some(TaskState::Thawed(failed)), _) => {
            if let (Some(failure), Some((pod, code))) = (&mut next.failure, failed.first()) {
                let message = &mut failure.finding.problem.message;
                *message = format!(
                    "{message}; the command `after` was repeated in {pod}, and exited with {code}"
                );
            }
        }
    }
    let record = Box::new(next);
    push(builder, HoldStep::Record { record, consistent });
}

fn record_report(record: &mut HoldRecord, hold: &Hold, report: &HoldReport, on_error: OnHookError) {
    let run = || hold.run.clone();
    if let Some(problem) = report.unguarded.clone() {
        record.unguarded = Some(Finding {
            run: run(),
            problem,
        });
    }
    if let Some(duration) = report.held_for {
        record.last_millis = u32::try_from(duration.as_millis()).ok();
    }
    if let Err(problem) = &report.result {
        record.failure = Some(Failure::new(
            run(),
            hold.parts.clone(),
            problem.clone(),
            on_error,
        ));
    }
    if !report.unthawed.is_empty() {
        record.hold = Some(Hold {
            pods: report.unthawed.clone(),
            stage: HoldStage::Thawing,
            ..hold.clone()
        });
    }
}

/// A broken `after` would otherwise leave one replica after another frozen.
fn fail_rest_of_run(failure: &mut Failure, runs: &[Run]) {
    let own = runs
        .iter()
        .filter(|run| RunId::of(run) == failure.finding.run);
    let parts = own.flat_map(|run| &run.parts);
    let planned = parts.filter(|part| part.state == PartState::Planned);
    failure.parts.extend(planned.map(|part| part.name.clone()));
}

fn report(builder: &mut PlanBuilder<'_>, hold: &Hold, obstacle: Option<&Problem>) {
    let first = hold.pods.first().map(|pod| &pod.name);
    let Some(name) = obstacle.map(|problem| &problem.pod).or(first) else {
        return;
    };
    let pod = Pod::KIND.object(&builder.schedule.key().sibling(name.clone()));
    let others = match hold.pods.len() {
        1 => String::new(),
        count => format!(", with {}", counted(count - 1, "other pod", "other pods")),
    };
    builder.waits.push(match (hold.stage, obstacle) {
        (HoldStage::Holding, _) => reasons::HOLDING
            .wait(pod, format!("is held for its snapshots{others}"))
            .until(hold.deadline),
        (HoldStage::Thawing, None) => reasons::NOT_THAWED
            .wait(pod, format!("was not seen to thaw{others}"))
            .until(hold.deadline),
        (HoldStage::Thawing, Some(problem)) => {
            let message = format!(
                "was not seen to thaw{others}, and cannot be thawed: {}",
                problem.message
            );
            reasons::NOT_THAWED.wait(pod, message)
        }
    });
}

/// Marks the snapshots that are still `Pending` after their hold. They can never turn consistent.
fn disqualify_pending(builder: &mut PlanBuilder<'_>, record: &HoldRecord) {
    let observed = builder.observed;
    let pending = observed.backups.iter().flatten().filter(|backup| {
        Consistency::of(backup) == Some(Consistency::Pending)
            && backup.progress != Progress::Leaving
            && !record.is_holding(backup.name())
    });
    for snapshot in pending.take(MAX_MARKS) {
        let failure = record.failure_of(snapshot.name());
        let on_error = failure.map_or(on_error(observed), |failure| failure.on_error);
        let (snapshot, mark) = (snapshot.target(), Consistency::after_failure(on_error));
        push(builder, HoldStep::Disqualify { snapshot, mark });
    }
}

/// Plans the next hold for the parts that have no backup, if `limit` leaves room. Returns those that
/// are to be created without one.
pub fn take_over<'a>(
    builder: &mut PlanBuilder<'_>,
    output: Output<'_>,
    mut missing: Vec<(&'a Run, &'a Part)>,
    limit: usize,
) -> Vec<(&'a Run, &'a Part)> {
    let observed = builder.observed;
    let (record, hooks) = match (&observed.holds.record, observed.raw.spec.active_hooks()) {
        (Ok(record), hooks) => (record, hooks),
        (Err(_), Some(_)) => return Vec::new(),
        (Err(_), None) => return missing,
    };
    missing.retain(|(_, part)| !record.is_holding(&part.name));
    let Some(hooks) = hooks else {
        return missing;
    };
    // The next failure would replace this one, so the stored status must first show its effect.
    let lacks_backup = |name: &Text| matches!(observed.parts.get(name), Some(Ok(None)));
    let mut failed = record.failure.iter().flat_map(|failure| &failure.parts);
    if record.hold.is_none()
        && !failed.any(lacks_backup)
        && limit > 0
        && let Err(wait) = begin_next(builder, output, hooks, &missing, limit)
    {
        builder.wait_on(wait);
    }
    missing.retain(|(_, part)| record.failure_of(&part.name).is_some());
    missing
}

fn begin_next(
    builder: &mut PlanBuilder<'_>,
    output: Output<'_>,
    hooks: Hooks,
    missing: &[(&Run, &Part)],
    limit: usize,
) -> Result<(), Wait> {
    let observed = builder.observed;
    let mut candidates = Vec::new();
    for of_one_run in missing.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let (runs, parts): (Vec<&Run>, Vec<&Part>) = of_one_run.iter().copied().unzip();
        let mounts = observed.holds.mounts.as_ref().map_err(Wait::clone)?;
        for (unit, run) in units(&parts, mounts, hooks.scope).into_iter().zip(runs) {
            let mut parts = unit.parts.iter();
            match parts
                .try_for_each(|part| interlock::check(builder, &part.claims, against_snapshot))
            {
                Err(wait) => builder.wait_on(wait),
                Ok(()) if candidates.len() < MAX_CANDIDATES => {
                    let backup = |part: &&Part| manifest::part(observed, output, run, part);
                    candidates.push(UnitToHold {
                        run: RunId::of(run),
                        backups: unit.parts.iter().map(backup).collect(),
                        pods: unit.pods,
                    });
                }
                Ok(()) => {}
            }
        }
    }
    if candidates.is_empty() {
        return Ok(());
    }
    let max_hold = hooks.max_hold.min(builder.flags.get(&flags::MAX_HOLD)?);
    let next = NextUnits {
        candidates,
        limit,
        hooks,
        // The guard's timer counts whole seconds.
        max_hold: TimeSpan::from_secs(max_hold.0.as_secs().max(1)),
        max_pods: builder.flags.get(&flags::MAX_HOOKS)?.get(),
        check_expansions: RUN_FOR_EXPANSION.applies(
            builder.flags,
            builder.details.held_since,
            builder.now,
        ),
    };
    push(builder, HoldStep::Begin(next));
    Ok(())
}

fn on_error(observed: &ObservedSchedule) -> OnHookError {
    let hooks = observed.raw.spec.hooks;
    hooks.map_or(OnHookError::Fail, |hooks| hooks.on_error)
}

fn push(builder: &mut PlanBuilder<'_>, step: HoldStep) {
    let schedule = builder.observed.schedule.clone();
    builder.plan.steps.push(Step::Hold { schedule, step });
}
