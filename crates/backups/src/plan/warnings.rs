//! The waits that report a problem with a BackupSchedule but stop no run.

use std::sync::Arc;

use holdkeeper_api::backups::{BackupSchedule, HookPolicy, Output, RunResult};
use holdkeeper_api::{View, counted};

use super::builder::PlanBuilder;
use super::{deselected, duration_checks, manifest};
use crate::reasons;

pub fn warn(builder: &mut PlanBuilder<'_>) {
    warn_of_spec(builder);
    deselected::warn(builder);
    let (observed, schedule, waits) = (builder.observed, builder.schedule, &mut builder.waits);
    let (subject, spec) = (|| schedule.object_ref(), &schedule.spec);
    if let Some(last) = &builder.details.last_run
        && last.result == RunResult::Failed
    {
        let message = format!("the run of {} failed: {}", last.slot, last.message);
        waits.push(reasons::RUN_FAILED.wait(subject(), message));
    }
    // Whether a pod has hooks shows only in a run.
    let has_held = observed
        .holds
        .record
        .as_ref()
        .is_ok_and(|it| it.last_millis.is_some());
    let hooks = observed.raw.spec.active_hooks();
    let is_held = hooks.is_some_and(|hooks| has_held || hooks.run == HookPolicy::Required);
    if let Some(pod) = observed.multi_claim_pod.as_ref().filter(|_| !is_held) {
        let message = format!(
            "the claims of the pod {} are snapshotted separately, so they will not agree on a moment",
            pod.name()
        );
        let wait = reasons::SEPARATE_SNAPSHOTS.wait(subject(), message);
        waits.push(wait.behind(pod.object_ref()));
    }
    let ttl = spec
        .velero
        .as_ref()
        .and_then(|velero| velero.template.get("ttl"));
    if spec.retention.is_some() && ttl.is_some_and(|ttl| ttl != manifest::ENDLESS_TTL) {
        let message = "velero.template.ttl is replaced by a hundred years, so that Velero deletes nothing that retention keeps";
        waits.push(reasons::TTL_OVERRIDDEN.wait(subject(), message));
    }
    let shares_history = |peer: &&Arc<BackupSchedule>| {
        peer.meta.uid != schedule.meta.uid
            && (&peer.spec.history_id, peer.spec.kind()) == (&spec.history_id, spec.kind())
    };
    if let Some(other) = observed.peers.iter().find(shares_history) {
        let message = format!(
            "{} has the same historyID; each keeps its own backups, and the older adopts a predecessor's",
            other.name()
        );
        let wait = reasons::HISTORY_SHARED.wait(subject(), message);
        waits.push(wait.behind(other.object_ref()));
    }
    if observed.unowned > 0 {
        let backups = counted(observed.unowned, "backup comes", "backups come");
        let message =
            format!("{backups} from another schedule of this name, and will not be pruned");
        waits.push(reasons::UNOWNED.wait(subject(), message));
    }
}

/// Warns of fields that are valid but probably do not do what their author meant.
fn warn_of_spec(builder: &mut PlanBuilder<'_>) {
    let (observed, schedule, waits) = (builder.observed, builder.schedule, &mut builder.waits);
    let subject = || schedule.object_ref();
    waits.extend(duration_checks::check_expression(
        subject(),
        &schedule.spec.schedule,
    ));
    for (field, text) in [
        ("startingDeadline", &observed.raw.spec.starting_deadline),
        ("runTimeout", &observed.raw.spec.run_timeout),
    ] {
        if let Some(text) = text {
            waits.extend(duration_checks::check_duration(subject(), field, text));
        }
    }
    let selection = schedule.spec.output().and_then(Output::claims);
    let selector = selection.and_then(|selection| selection.claim_selector.as_ref());
    waits.extend(selector.and_then(|selector| selector.size_warning(subject())));
    if has_ignored_expressions(schedule) {
        let message = "groupSnapshot.claimSelector: the snapshot controller ignores matchExpressions, so groups may hold other claims too, and nothing is pruned";
        waits.push(reasons::EXPRESSIONS_IGNORED.wait(subject(), message));
    }
    if !observed.unknown_fields.is_empty() {
        let message = format!(
            "velero.template: Backups are made without these fields, which Velero does not have: {}",
            observed.unknown_fields.join(", ")
        );
        waits.push(reasons::UNKNOWN_FIELD.wait(subject(), message));
    }
}

/// Whether a group's selector has `matchExpressions`. The CRD refuses them now, but an older object
/// may have them.
pub fn has_ignored_expressions(schedule: &BackupSchedule) -> bool {
    let group = schedule.spec.group_snapshot.as_ref();
    let selector = group.and_then(|group| group.claims.claim_selector.as_ref());
    selector.is_some_and(|selector| !selector.match_expressions.is_empty())
}
