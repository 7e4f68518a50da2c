//! Plans the deletions that a schedule's retention asks for.

use holdkeeper_api::backups::Retention;
use holdkeeper_api::{Area, Mode, View, Wait};
use holdkeeper_calendar::{self as calendar, Keep};

use super::builder::PlanBuilder;
use super::timetable::Timetable;
use super::{duration_checks, warnings};
use crate::retention::{self, RetentionPolicy};
use crate::step::Step;
use crate::{flags, reasons};

/// The most deletions that follow one live read.
const MAX_DELETIONS: usize = 100;

pub fn plan(builder: &mut PlanBuilder<'_>, timetable: &Timetable) {
    let (observed, spec) = (builder.observed, &builder.schedule.spec);
    let (Some(retention), Some(history), false) =
        (&spec.retention, &observed.history, spec.suspend)
    else {
        return;
    };
    if warnings::has_ignored_expressions(builder.schedule) {
        return;
    }
    let (policy, history) = match (parse_policy(builder, retention, timetable), history) {
        (Ok(policy), Ok(history)) => (policy, history),
        (Err(wait), _) => return builder.wait_on(wait),
        (_, Err(wait)) => return builder.wait_on(wait.clone()),
    };
    let evaluation = retention::evaluate(&policy, builder.schedule, history, builder.now);
    builder.waits.extend(evaluation.waits);
    for time in evaluation.requeue_at {
        builder.plan.wake_by(time);
    }

    let batches: Vec<_> = match Area::Backups.mode(builder.flags) {
        // One step for each deletion, so that the status names every backup.
        Mode::DryRun => evaluation.deletions.chunks(1).collect(),
        // A new run's backups come first. Its status write triggers another reconcile.
        _ if matches!(builder.plan.steps.first(), Some(Step::StartRun { .. })) => Vec::new(),
        _ => evaluation.deletions.chunks(MAX_DELETIONS).take(1).collect(),
    };
    for deletions in batches {
        builder.plan.steps.push(Step::Prune {
            schedule: observed.schedule.clone(),
            policy: policy.clone(),
            deletions: deletions.to_vec(),
        });
    }
}

fn parse_policy(
    builder: &PlanBuilder<'_>,
    retention: &Retention,
    timetable: &Timetable,
) -> Result<RetentionPolicy, Wait> {
    let refuse = |cause: String| {
        let message = format!("retention.{cause}, so nothing is pruned");
        reasons::RETENTION_REFUSED.wait(builder.schedule.object_ref(), message)
    };
    let durations = &builder.observed.raw;
    let deleted_claims = duration_checks::check_retention(retention, durations, timetable.interval)
        .map_err(refuse)?;
    // The CRD's schema refuses a count that would fail to convert.
    let keep = |count| Keep::try_from(count).unwrap_or(Keep::Unlimited);
    Ok(RetentionPolicy {
        rules: calendar::Retention {
            last: keep(retention.last),
            hourly: keep(retention.hourly),
            daily: keep(retention.daily),
            weekly: keep(retention.weekly),
            monthly: keep(retention.monthly),
            yearly: keep(retention.yearly),
            max_age: retention.max_age.map(|span| span.0),
        },
        failures_kept: retention.failed.into(),
        deleted_claims,
        keeps_verified: builder.observed.raw.spec.verify.is_some(),
        zone: timetable.zone().clone(),
        retry: builder.flags.get(&flags::DELETE_RETRY)?,
    })
}
