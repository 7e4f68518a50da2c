//! The decision for one BackupPolicy, as a pure function.

use holdkeeper_api::backups::{BackupPolicy, BackupPolicyDetails};
use holdkeeper_api::{Flags, Key, Plan, Report, View, Wait, counted};
use jiff::Timestamp;

use super::observe::{Demand, ObservedNamespace, ObservedPolicy};
use super::reasons;
use super::step::Step;
use super::template::Template;
use crate::plan::Timetable;

/// What one namespace needs.
enum Decision {
    Nothing,
    UpToDate,
    Take(Step),
    /// An earlier schedule is on its way out.
    AwaitDeletion,
    Wait(Wait),
}

pub fn plan(observed: &ObservedPolicy, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let policy = &*observed.policy;
    if policy.meta.is_terminating() {
        return Plan::default();
    }
    let (template, namespaces) = match &observed.scope {
        Ok(scope) => scope,
        Err(wait) => return Report::held(policy, wait.clone()).into(),
    };
    // The API server cannot check an expression, and a bad one would stop every namespace's backups.
    let (spec, subject) = (&template.parsed, policy.object_ref());
    if let Err(wait) = Timetable::parse(subject, &spec.schedule, &spec.time_zone, now, now, flags) {
        return Report::held(policy, wait.adding("no schedule is changed")).into();
    }

    let (mut plan, mut details) = (Plan::default(), BackupPolicyDetails::default());
    let (mut waits, mut leaving) = (Vec::new(), 0);
    for namespace in namespaces {
        details.namespaces += usize::from(namespace.demand != Demand::NotSelected);
        match decide(policy, template, namespace) {
            Decision::Nothing => {}
            Decision::UpToDate => details.schedules += 1,
            Decision::Take(step) => plan.steps.push(step),
            Decision::AwaitDeletion => leaving += 1,
            Decision::Wait(wait) => waits.push(wait.holding_up(policy.object_ref())),
        }
    }
    let pending = plan.steps.len() + leaving;
    if pending > 0 {
        let schedules = counted(pending, "schedule has", "schedules have");
        let message = format!("{schedules} yet to be created, changed or deleted");
        waits.push(reasons::PENDING.wait(policy.object_ref(), message));
    }
    let report = Report::new(policy, &details).with_waits(waits);
    plan.reports.push(if details.schedules == 0 {
        report.when_ready("NoSchedules", "no selected namespace has a claim for it")
    } else {
        report.when_ready(
            "Scheduled",
            "each namespace with a claim for it has its schedule",
        )
    });
    plan
}

fn decide(policy: &BackupPolicy, template: &Template, namespace: &ObservedNamespace) -> Decision {
    let is_needed = namespace.demand == Demand::Claims;
    let schedule = match &namespace.schedule {
        Ok(Some(schedule)) => schedule,
        _ if !is_needed => return Decision::Nothing,
        Err(wait) => return Decision::Wait(wait.clone()),
        Ok(None) => {
            return Decision::Take(Step::Create {
                key: Key::new(namespace.name.clone(), policy.name()),
                manifest: template.manifest(),
            });
        }
    };
    // Not by its label, which anyone can copy: the template's retention would prune their backups.
    let owner = schedule.owner();
    let is_ours = owner.is_some_and(|owner| owner.uid == policy.meta.uid);
    if !is_ours || schedule.meta().is_terminating() {
        return if !is_needed {
            Decision::Nothing
        } else if owner.is_some() || schedule.meta().is_terminating() {
            Decision::AwaitDeletion
        } else {
            let message = format!("someone else made the BackupSchedule {}", schedule.key());
            Decision::Wait(reasons::NAME_TAKEN.wait(schedule.object_ref(), message))
        };
    }
    match namespace.demand {
        Demand::Claims | Demand::Backups => match template.patch(schedule) {
            None => Decision::UpToDate,
            Some(patch) => Decision::Take(Step::Update {
                schedule: schedule.target(),
                patch,
            }),
        },
        // Nothing would finish the run, or delete a snapshot of it that is never cut.
        Demand::Nothing | Demand::NotSelected if schedule.has_unfinished_runs => {
            let message = format!("{} is deleted once its run has ended", schedule.key());
            Decision::Wait(reasons::AWAITING_RUN.wait(schedule.object_ref(), message))
        }
        Demand::Nothing | Demand::NotSelected => Decision::Take(Step::Delete(schedule.target())),
    }
}
