//! Annotates snapshots, deletes those that were never cut, and warns of problems with them. This
//! happens with or without `spec.retention`.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupKind, BackupSchedule, Progress, keys};
use holdkeeper_api::{TimeSpan, View, counted, whole_second};

use super::builder::PlanBuilder;
use super::duration_checks;
use super::timetable::Timetable;
use crate::claim_spec::ClaimSpec;
use crate::flaw::Flaw;
use crate::observe::{History, ObservedSchedule};
use crate::reasons;
use crate::retention::deleted_claims::{DeletedClaim, claim_is_gone, gone_since};
use crate::retention::is_created_by_run;
use crate::step::{SnapshotPatch, Step};

/// The most steps in one plan. Their writes trigger another reconcile, which plans the rest.
const MAX_STEPS: usize = 100;
/// How long a snapshot may be terminating before a warning.
const STUCK_AFTER: TimeSpan = TimeSpan::from_secs(600);
/// The snapshot controller keeps it on a claim while any snapshot of that name is unready.
const SOURCE_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

pub fn plan(builder: &mut PlanBuilder<'_>, timetable: &Timetable) {
    let (observed, schedule) = (builder.observed, builder.schedule);
    let Some(Ok(history)) = &observed.history else {
        return;
    };
    // A refused retention prunes nothing, so its `deletedClaims` does not apply.
    let keep_for = schedule.spec.retention.as_ref().and_then(|retention| {
        duration_checks::check_retention(retention, &observed.raw, timetable.interval).ok()?
    });

    warn_of_stuck_deletions(builder, history);
    let deleted = DeletedClaim::all(schedule, history);
    // While a re-created claim has no good backup, its old snapshots lose `claim-gone-since`.
    // Otherwise deleting the new claim would expire them at once.
    let awaits_new_backup = |snapshot: &Backup| {
        let mut awaiting = deleted.iter().filter(|claim| claim.awaits_new_backup);
        awaiting.any(|claim| snapshot.claim.as_ref() == Some(claim.name))
    };

    let mut steps = Vec::new();
    let mut flawed = BTreeMap::<_, Vec<_>>::new();
    for backup in &history.backups {
        if backup.kind == BackupKind::VeleroBackup || backup.progress == Progress::Leaving {
            continue;
        }
        warn_of_blocked_claim_deletion(builder, backup, history);
        steps.extend(label_members(backup, history, observed));
        if is_awaited(backup, schedule) {
            continue;
        }
        if backup.progress == Progress::Running {
            steps.extend(delete_uncut(builder, backup, history));
            continue;
        }
        let mut add_patch = |patch| {
            let snapshot = backup.clone();
            steps.push(Step::PatchSnapshot { snapshot, patch });
        };
        let flaw = Flaw::of(backup, schedule, &history.related);
        // Record the flaw, since the re-created claim that shows it may be deleted too.
        if flaw == Some(Flaw::ClaimReplaced) && Flaw::recorded_on(backup) != flaw {
            add_patch(SnapshotPatch::Flaw(Flaw::ClaimReplaced));
        }
        let is_expiring = claim_is_gone(backup, history) && !awaits_new_backup(backup);
        match (is_expiring, gone_since(backup)) {
            (true, None) if keep_for.is_some() => {
                add_patch(SnapshotPatch::ClaimGone(Some(whole_second(builder.now))));
            }
            (false, Some(_)) => add_patch(SnapshotPatch::ClaimGone(None)),
            _ => {}
        }
        if let Some(flaw) = flaw.filter(|_| backup.progress == Progress::Good) {
            flawed.entry(flaw).or_default().push(backup);
        }
    }
    steps.truncate(MAX_STEPS);
    builder.plan.steps.extend(steps);

    for (flaw, backups) in flawed {
        warn_of_flaw(builder, flaw, &backups);
    }
    for claim in &deleted {
        report_deleted_claim(builder, claim, keep_for);
    }
}

/// Whether a recorded run still waits for `backup`.
pub fn is_awaited(backup: &Backup, schedule: &BackupSchedule) -> bool {
    let runs = schedule.status.details.runs.iter();
    runs.filter(|run| Some(run.slot) == backup.slot())
        .flat_map(|run| &run.parts)
        .any(|part| part.name == *backup.name())
}

/// Deletes an uncut snapshot that no run waits for. The snapshot controller would retry for ever,
/// block the claim's deletion meanwhile, and finally store later data under this slot.
fn delete_uncut(
    builder: &mut PlanBuilder<'_>,
    snapshot: &Arc<Backup>,
    history: &History,
) -> Option<Step> {
    let schedule = builder.schedule;
    if !is_created_by_run(snapshot) || history.is_needed(snapshot) {
        return None;
    }
    let details = &schedule.status.details;
    let open = details.runs.iter().map(|run| run.slot);
    let mut recorded = open.chain(details.last_run.as_ref().map(|run| run.slot));
    let created = snapshot.meta.created.time();
    let deadline = schedule.spec.run_timeout.after(created);
    if builder.now < deadline && !recorded.any(|slot| Some(slot) == snapshot.slot()) {
        builder.plan.wake_by(deadline);
        return None;
    }
    Some(Step::DeleteUncut {
        schedule: schedule.key().clone(),
        snapshot: snapshot.clone(),
    })
}

/// Labels a group's members, which the snapshot controller creates without labels.
fn label_members<'a>(
    group: &'a Arc<Backup>,
    history: &'a History,
    observed: &'a ObservedSchedule,
) -> impl Iterator<Item = Step> + 'a {
    let claim_spec = |member: &Backup| {
        let claim = observed.claim(member.claim.as_ref()?)?;
        // A later claim of that name is not the one that was snapshotted.
        (claim.meta.created <= member.meta.created).then(|| ClaimSpec::of(claim))
    };
    let members = history.related.members_of(group).iter();
    members
        .filter(|member| member.progress != Progress::Leaving && member.slot().is_none())
        .filter(|_| group.slot().is_some() && group.meta.labels.contains(keys::SCHEDULE))
        .map(move |member| Step::PatchSnapshot {
            snapshot: member.clone(),
            patch: SnapshotPatch::MemberOf(group.clone(), claim_spec(member)),
        })
}

fn warn_of_blocked_claim_deletion(
    builder: &mut PlanBuilder<'_>,
    snapshot: &Backup,
    history: &History,
) {
    if snapshot.is_unfinished()
        && let Some(claim) = history.related.claim_of(snapshot)
        && claim.meta.is_terminating()
        && claim.meta.has_finalizer(SOURCE_FINALIZER)
    {
        let message = format!(
            "its deletion waits for the unready snapshot {}",
            snapshot.name()
        );
        let wait = reasons::CLAIM_HELD.wait(claim.object_ref(), message);
        builder.waits.push(wait.behind(snapshot.object_ref()));
    }
}

/// Warns of snapshots that stay terminating, as they do until the driver has deleted their data.
fn warn_of_stuck_deletions(builder: &mut PlanBuilder<'_>, history: &History) {
    let mut stuck = Vec::new();
    for snapshot in &history.backups {
        let deleted = snapshot.meta.lifecycle.deleted;
        let Some(deleted) = deleted.filter(|_| snapshot.kind != BackupKind::VeleroBackup) else {
            continue;
        };
        let overdue = STUCK_AFTER.after(deleted.time());
        if builder.now < overdue {
            builder.plan.wake_by(overdue);
        } else {
            stuck.push(snapshot);
        }
    }
    if let Some(oldest) = stuck.iter().min_by_key(|it| it.meta.lifecycle.deleted) {
        let others = match stuck.len() {
            1 => String::new(),
            count => format!(", like {}", counted(count - 1, "other", "others")),
        };
        let message = format!("has been terminating for over {STUCK_AFTER}{others}");
        let wait = reasons::DELETION_STUCK.wait(oldest.object_ref(), message);
        builder.waits.push(wait);
    }
}

fn warn_of_flaw(builder: &mut PlanBuilder<'_>, flaw: Flaw, backups: &[&Arc<Backup>]) {
    if let Some(newest) = backups.iter().max_by_key(|backup| backup.slot()) {
        let others = match backups.len() {
            1 => String::new(),
            count => format!(", like {}", counted(count - 1, "older one", "older ones")),
        };
        let message = format!("{flaw}{others}, and does not count as good");
        let wait = flaw.reason().wait(newest.object_ref(), message);
        builder.waits.push(wait);
    }
}

fn report_deleted_claim(
    builder: &mut PlanBuilder<'_>,
    claim: &DeletedClaim<'_>,
    keep_for: Option<TimeSpan>,
) {
    let Some(newest) = claim.snapshots.iter().max_by_key(|it| it.slot()) else {
        return;
    };
    let (name, count) = (claim.name, claim.snapshots.len());
    let expiry = match keep_for {
        None => "the last of them never ages".to_owned(),
        Some(_) if claim.awaits_new_backup => {
            "they age once the new claim has a good backup".to_owned()
        }
        Some(span) => format!("they are kept for {span}"),
    };
    let snapshots = counted(count, "snapshot", "snapshots");
    // As after a restore in place, which re-creates each claim.
    let message = if builder.observed.claim(name).is_some() {
        format!("the claim {name} was re-created, and the earlier one has {snapshots}; {expiry}")
    } else {
        format!("the deleted claim {name} has {snapshots}; {expiry}")
    };
    let wait = reasons::DELETED_CLAIM
        .wait(builder.schedule.object_ref(), message)
        .behind(newest.object_ref());
    let expiries = keep_for.iter().flat_map(|span| claim.expiries(*span));
    let last = expiries.map(|(time, _)| time).max();
    builder.waits.push(match last {
        Some(last) => wait.until(last),
        None => wait,
    });
}
