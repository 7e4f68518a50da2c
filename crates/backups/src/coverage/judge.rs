//! The decision, as a pure function of one namespace's objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::{
    Backup, BackupSchedule, BackupView, Output, Progress, VolumeGroupSnapshot, VolumeSnapshot, keys,
};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Kind, View};

use super::exemption::Exemption;
use super::listed::Listed;
use super::recency::{AgeLimit, Recency};
use super::velero::Velero;
use super::verdict::{Finding, Verdict};
use crate::flaw::{Flaw, is_recreated};

/// What one namespace has.
pub struct NamespaceObjects {
    pub schedules: Listed<BackupSchedule>,
    pub snapshots: Listed<VolumeSnapshot>,
    pub groups: Listed<VolumeGroupSnapshot>,
}

/// Judges the claims of one namespace.
pub struct Judge<'a> {
    objects: &'a NamespaceObjects,
    /// By the name of their claim, newest first.
    snapshots: BTreeMap<&'a str, Vec<&'a Arc<Backup>>>,
    groups: BTreeMap<&'a str, &'a Arc<Backup>>,
    velero: Velero,
    recency: Recency<'a>,
}

/// What a claim's snapshots show.
#[derive(Default)]
struct Evidence<'a> {
    last_good: Option<&'a Arc<Backup>>,
    is_recent: bool,
    unread: Option<Kind>,
}

impl<'a> Judge<'a> {
    pub fn new(
        namespace: &str,
        objects: &'a NamespaceObjects,
        velero: &Velero,
        limit: AgeLimit,
    ) -> Self {
        let mut snapshots = BTreeMap::<_, Vec<&Arc<Backup>>>::new();
        for snapshot in objects.snapshots.iter().flatten().map(|it| it.backup()) {
            if let Some(claim) = &snapshot.claim {
                snapshots.entry(claim.as_str()).or_default().push(snapshot);
            }
        }
        for series in snapshots.values_mut() {
            series.sort_by_key(|snapshot| Reverse(snapshot.meta.created));
        }
        let mut members = BTreeMap::<_, usize>::new();
        for snapshot in snapshots.values().flatten().filter(|it| is_good(it)) {
            *members.entry(snapshot.group.as_deref()).or_default() += 1;
        }
        // A group that has lost a member cannot be restored whole.
        let is_whole = |group: &&Arc<VolumeGroupSnapshot>| {
            let size = group.meta().annotations.get(keys::RUN_SIZE);
            members.get(&Some(group.name())).copied() >= size.and_then(|size| size.parse().ok())
        };
        let groups = objects.groups.iter().flatten().filter(is_whole);
        let groups = groups.map(|it| (it.name(), it.backup())).collect();
        Self {
            objects,
            snapshots,
            groups,
            velero: velero.narrowed_to(namespace),
            recency: Recency::new(limit, objects.schedules.as_deref().unwrap_or_default()),
        }
    }

    pub fn judge(&mut self, claim: &Claim) -> Verdict {
        let snapshots = self.evidence(claim);
        let mut unread = None;
        let finding = if let Some(exemption) = Exemption::of(claim) {
            Finding::Exempt(exemption)
        } else if snapshots.is_recent {
            Finding::RecentSnapshot
        } else if self.velero.backups_of(claim).any(|it| it.is_recent) {
            Finding::RecentVeleroBackup
        } else {
            let schedules = self.objects.schedules.as_ref().err().copied();
            unread = snapshots.unread.or(schedules).or(self.velero.unread);
            let schedule = self.schedule_of(claim).cloned();
            schedule.map_or(Finding::NotSelected, Finding::Selected)
        };
        // A snapshot that protects the claim is worth more than a later Backup that may lack its data.
        let by_velero = self.velero.backups_of(claim).next();
        let by_velero = by_velero.filter(|_| !snapshots.is_recent);
        let candidates = by_velero.map(|it| &it.backup).into_iter();
        let candidates = candidates.chain(snapshots.last_good);
        Verdict {
            finding,
            unread,
            last_good: candidates.max_by_key(|backup| backup.started()).cloned(),
        }
    }

    fn evidence(&mut self, claim: &Claim) -> Evidence<'a> {
        let mut evidence = Evidence {
            unread: self.objects.snapshots.as_ref().err().copied(),
            ..Evidence::default()
        };
        let series = self.snapshots.get(claim.name()).into_iter().flatten();
        for &snapshot in series.filter(|it| is_of(claim, it) && is_good(it)) {
            // A member shares its group's fate, and only the group names the schedule.
            let of_run = match &snapshot.group {
                None => Some(snapshot),
                Some(name) => self.groups.get(name.as_str()).copied(),
            };
            match of_run {
                Some(of_run) if is_good(of_run) => {
                    evidence.last_good.get_or_insert(snapshot);
                    evidence.is_recent = self.recency.is_recent(of_run);
                }
                Some(_) => {}
                None => {
                    let groups = self.objects.groups.as_ref().err().copied();
                    evidence.unread = evidence.unread.or(groups);
                }
            }
            if evidence.is_recent {
                break;
            }
        }
        evidence
    }

    fn schedule_of(&self, claim: &Claim) -> Option<&Arc<BackupSchedule>> {
        let mut schedules = self.objects.schedules.iter().flatten();
        let selecting = schedules.find(|schedule| {
            let selection = schedule.spec.output().and_then(Output::claims);
            selection.is_some_and(|selection| selection.selects(claim))
        });
        selecting.or_else(|| self.velero.schedule_of(claim))
    }
}

/// Whether `snapshot` is of this claim, and not of an earlier one with its name.
fn is_of(claim: &Claim, snapshot: &Backup) -> bool {
    if snapshot.meta.annotations.contains(keys::CLAIM_UID) {
        !is_recreated(claim, snapshot)
    } else {
        // A group's members and other programs' snapshots record no UID.
        claim.meta.created <= snapshot.meta.created
    }
}

/// As in the catalog, since the schedule may be gone.
fn is_good(backup: &Backup) -> bool {
    backup.progress == Progress::Good && Flaw::evident_on(backup).is_none()
}
