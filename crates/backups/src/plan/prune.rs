//! Which backups go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::backups::velero::DeleteBackupRequest;
use holdkeeper_api::backups::{Backup, BackupKind, BackupSchedule, Progress, Retention, keys};
use holdkeeper_api::{Area, Flags, Mode, TimeSpan, View, Wait};
use holdkeeper_calendar::{self as calendar, Keep, Verdict};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::schedule::Draft;
use super::timetable::Timetable;
use crate::observe::history::History;
use crate::step::Step;
use crate::{flags, reasons};

/// The most deletions that rest on one live read.
const BATCH: usize = 100;
const MAX_DOUBLINGS: u32 = 8;
/// A Backup that expires sooner than this after its slot was not given our TTL.
const FIFTY_YEARS: TimeSpan = TimeSpan::from_secs(50 * 365 * 24 * 3600);

/// A schedule's retention, ready to judge by.
#[derive(Clone, Debug)]
pub struct Policy {
    rules: calendar::Retention,
    failures_kept: usize,
    zone: TimeZone,
    retry: TimeSpan,
}

#[derive(Clone, Debug)]
pub struct Doomed {
    pub backup: Arc<Backup>,
    pub cause: Cause,
    /// How often Velero has been asked before.
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Surplus,
    Expired,
    Failed,
    HalfDeleted,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Surplus => "which no retention rule keeps",
            Self::Expired => "which has reached maxAge",
            Self::Failed => "which failed",
            Self::HalfDeleted => "whose deletion was left unfinished",
        })
    }
}

#[derive(Default)]
pub struct Judgement {
    /// Oldest first.
    pub doomed: Vec<Doomed>,
    waits: Vec<Wait>,
    /// When time alone could change it.
    review: Vec<Timestamp>,
}

/// The finished backups of one claim, or of a schedule that has one backup for each run.
#[derive(Default)]
struct Series<'a> {
    good: Vec<(Timestamp, &'a Arc<Backup>)>,
    failed: Vec<(Timestamp, &'a Arc<Backup>)>,
}

pub fn plan(draft: &mut Draft<'_>, timetable: &Timetable) {
    let (observed, spec) = (draft.observed, &draft.schedule.spec);
    let (Some(retention), Some(history), false) =
        (&spec.retention, &observed.history, spec.suspend)
    else {
        return;
    };
    let (policy, history) = match (
        Policy::new(retention, timetable.zone(), draft.flags),
        history,
    ) {
        (Ok(policy), Ok(history)) => (policy, history),
        (Err(wait), _) => return draft.hold_up(wait),
        (_, Err(wait)) => return draft.hold_up(wait.clone()),
    };
    let Judgement {
        doomed,
        waits,
        review,
    } = policy.judge(draft.schedule, history, draft.now);
    draft.waits.extend(waits);
    for time in review {
        draft.plan.wake_by(time);
    }

    let batches: Vec<_> = match Area::Backups.mode(draft.flags) {
        // A step for each, so that the status names each.
        Mode::DryRun => doomed.chunks(1).collect(),
        // The new run's backups come first; the claim brings another pass.
        _ if matches!(draft.plan.steps.first(), Some(Step::Claim { .. })) => Vec::new(),
        _ => doomed.chunks(BATCH).take(1).collect(),
    };
    draft
        .plan
        .steps
        .extend(batches.into_iter().map(|doomed| Step::Prune {
            schedule: observed.schedule.clone(),
            policy: policy.clone(),
            doomed: doomed.to_vec(),
        }));
}

impl Policy {
    pub fn new(retention: &Retention, zone: &TimeZone, flags: &Flags) -> Result<Self, Wait> {
        // The schema refuses what does not convert.
        let keep = |count| Keep::try_from(count).unwrap_or(Keep::Unlimited);
        Ok(Self {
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
            zone: zone.clone(),
            retry: flags.get(&flags::DELETE_RETRY)?,
        })
    }

    /// Goes by the stored status, so that nothing is deleted before its run's result is recorded.
    pub fn judge(&self, schedule: &BackupSchedule, history: &History, now: Timestamp) -> Judgement {
        let mut judgement = Judgement::default();
        let mut requests = BTreeMap::<_, Vec<_>>::new();
        for request in &history.requests {
            requests
                .entry(request.backup())
                .or_default()
                .push(&**request);
        }
        let requests_for = |backup: &Backup| {
            requests
                .get(backup.name().as_str())
                .map_or(&[][..], Vec::as_slice)
        };

        let mut by_claim = BTreeMap::<_, Series<'_>>::new();
        let mut condemned = Vec::new();
        for backup in &history.backups {
            let requests = requests_for(backup);
            let Some(slot) = backup
                .slot()
                .filter(|_| is_judged(backup, schedule, requests))
            else {
                continue;
            };
            let series = by_claim.entry(&backup.claim).or_default();
            let gives_up = schedule.spec.run_timeout.after(backup.meta.created.time());
            match backup.progress {
                Progress::Good => series.good.push((slot, backup)),
                Progress::Partial | Progress::Failed => series.failed.push((slot, backup)),
                Progress::Leaving if requests.iter().any(|request| request.attempt().is_some()) => {
                    condemned.push((backup, Cause::HalfDeleted));
                }
                Progress::Leaving => {}
                // Velero refuses to delete a Backup that is running.
                Progress::Running | Progress::Cut if backup.kind == BackupKind::VeleroBackup => {}
                Progress::Running | Progress::Cut if gives_up <= now => {
                    series.failed.push((slot, backup));
                }
                Progress::Running | Progress::Cut => judgement.review.push(gives_up),
            }
        }
        for series in by_claim.into_values() {
            condemned.extend(self.thin(series, now, &mut judgement.waits));
        }

        condemned
            .retain(|(backup, _)| !backup.is_held() && !history.in_use.contains(backup.name()));
        condemned.sort_by_key(|(backup, _)| backup.slot());
        for (backup, cause) in condemned {
            if let Some(attempt) =
                self.next_attempt(backup, requests_for(backup), now, &mut judgement)
            {
                judgement.doomed.push(Doomed {
                    backup: backup.clone(),
                    cause,
                    attempt,
                });
            }
        }
        judgement
    }

    /// What the rules condemn in one series.
    fn thin<'a>(
        &self,
        mut series: Series<'a>,
        now: Timestamp,
        waits: &mut Vec<Wait>,
    ) -> Vec<(&'a Arc<Backup>, Cause)> {
        for list in [&mut series.good, &mut series.failed] {
            list.sort_by_key(|&(slot, backup)| Reverse((slot, backup.meta.created, backup.name())));
        }
        let slots: Vec<_> = series.good.iter().map(|&(slot, _)| slot).collect();
        let verdicts = self.rules.judge(&slots, &self.zone, now);

        let mut condemned = Vec::new();
        let mut volumes = BTreeSet::new();
        let (mut oldest_kept, mut expiring) = (None, None);
        for (&(slot, backup), verdict) in series.good.iter().zip(verdicts) {
            // A claim that was re-created holds other data, so its forerunner keeps a backup too.
            let last_of_its_volume = volumes.insert(backup.meta.annotations.get(keys::CLAIM_UID));
            match verdict {
                Verdict::Surplus if !last_of_its_volume => condemned.push((backup, Cause::Surplus)),
                Verdict::Expired if !last_of_its_volume => condemned.push((backup, Cause::Expired)),
                _ => {
                    oldest_kept = Some(slot);
                    let early = backup
                        .expires
                        .filter(|expires| *expires < FIFTY_YEARS.after(slot));
                    expiring = early.map(|expires| (backup, expires)).or(expiring);
                }
            }
        }
        waits.extend(expiring.map(|(backup, expires)| {
            let message =
                format!("was created without retention, so Velero will delete it at {expires}");
            reasons::EXPIRES_EARLY
                .wait(backup.object_ref(), message)
                .until(expires)
        }));

        for (rank, &(slot, backup)) in series.failed.iter().enumerate() {
            let recent =
                rank < self.failures_kept && oldest_kept.is_none_or(|oldest| slot >= oldest);
            // With no good backup, one that holds some data may be all there is.
            let last_resort = oldest_kept.is_none()
                && matches!(backup.progress, Progress::Cut | Progress::Partial);
            if !recent && !last_resort {
                condemned.push((backup, Cause::Failed));
            }
        }
        condemned
    }

    /// The number of the next request for a deletion, unless it is too early to ask again.
    fn next_attempt(
        &self,
        backup: &Backup,
        requests: &[&DeleteBackupRequest],
        now: Timestamp,
        judgement: &mut Judgement,
    ) -> Option<u32> {
        let ours = requests
            .iter()
            .filter_map(|request| Some((request.attempt()?, request)));
        let Some((attempt, last)) = ours.max_by_key(|(attempt, _)| *attempt) else {
            return Some(0);
        };
        if !last.errors().is_empty() {
            let message = format!("Velero did not delete it: {}", last.errors().join("; "));
            judgement.waits.push(
                reasons::DELETION_FAILED
                    .wait(backup.object_ref(), message)
                    .behind(last.object_ref()),
            );
        }
        let pause = TimeSpan(self.retry.0.saturating_mul(1 << attempt.min(MAX_DOUBLINGS)));
        let again = pause.after(last.meta().created.time());
        if now < again {
            judgement.review.push(again);
            return None;
        }
        Some(attempt.saturating_add(1))
    }
}

/// Whether a backup counts at all. One that does not is neither deleted nor relied on.
fn is_judged(
    backup: &Backup,
    schedule: &BackupSchedule,
    requests: &[&DeleteBackupRequest],
) -> bool {
    let mut runs = schedule.status.details.runs.iter();
    let in_open_run = runs.any(|run| Some(run.slot) == backup.slot());
    let being_deleted =
        backup.meta.is_terminating() || requests.iter().any(|request| !request.is_processed());
    // A restored copy or a group's member can bear our labels, but we did not take it of a claim.
    let taken_by_us = backup.kind != BackupKind::VolumeSnapshot
        || (backup.claim.is_some() && backup.group.is_none());
    taken_by_us && !in_open_run && !being_deleted
}
