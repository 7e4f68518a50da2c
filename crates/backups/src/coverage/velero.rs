//! Which claims the Backups and the BackupSchedules in Velero's namespace cover.

use std::cmp::Reverse;
use std::sync::Arc;

use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::backups::{Backup, BackupSchedule, BackupView, Coverage as Filter, Progress};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Kind, Meta};
use jiff::Timestamp;
use serde::Deserialize;

use super::listed::Listed;
use super::recency::{AgeLimit, Recency};
use crate::retention::is_synced;

#[derive(Clone)]
pub struct Completed {
    pub backup: Arc<Backup>,
    pub is_recent: bool,
}

pub struct Velero {
    /// Newest first.
    backups: Vec<Completed>,
    schedules: Vec<(Arc<BackupSchedule>, Arc<Filter>)>,
    pub unread: Option<Kind>,
}

impl Velero {
    /// Takes the objects of Velero's namespace. Elsewhere, a tenant could write `Completed` itself.
    pub fn new(
        backups: &Listed<VeleroBackup>,
        schedules: &[Arc<BackupSchedule>],
        limit: AgeLimit,
    ) -> Self {
        let mut good: Vec<_> = backups.iter().flatten().map(|it| it.backup()).collect();
        // One that was synced from the bucket may be of another cluster.
        good.retain(|backup| backup.progress == Progress::Good && !is_synced(backup));
        good.sort_by_key(|backup| Reverse(began(backup)));

        let (mut recency, mut kept) = (Recency::new(limit, schedules), Vec::<Completed>::new());
        for backup in good {
            let is_recent = recency.is_recent(backup);
            // A schedule's Backups share one filter, so each claim is compared with only a few.
            let is_superseded = kept.iter().any(|newer| {
                newer.backup.coverage == backup.coverage && (newer.is_recent || !is_recent)
            });
            if !is_superseded {
                let backup = backup.clone();
                kept.push(Completed { backup, is_recent });
            }
        }
        let with_filter = |schedule: &Arc<BackupSchedule>| {
            let velero = schedule.spec.velero.as_ref();
            let template = &velero.filter(|it| it.excess().is_none())?.template;
            let filter = Filter::deserialize(template).ok()?;
            Some((schedule.clone(), Arc::new(filter)))
        };
        Self {
            backups: kept,
            schedules: schedules.iter().filter_map(with_filter).collect(),
            unread: backups.as_ref().err().copied(),
        }
    }

    /// Keeps what covers `namespace`.
    pub fn narrowed_to(&self, namespace: &str) -> Self {
        let backups = self.backups.iter().filter(|it| {
            let filter = it.backup.coverage.as_ref();
            filter.is_some_and(|filter| filter.surely_includes_namespace(namespace))
        });
        let schedules = self.schedules.iter();
        let schedules = schedules.filter(|(_, filter)| filter.surely_includes_namespace(namespace));
        Self {
            backups: backups.cloned().collect(),
            schedules: schedules.cloned().collect(),
            unread: self.unread,
        }
    }

    /// The Backups that cover the claim's labels and began while it existed, newest first.
    pub fn backups_of<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Completed> {
        self.backups.iter().filter(|it| {
            let filter = it.backup.coverage.as_deref();
            claim.meta.created.time() <= began(&it.backup)
                && filter.is_some_and(|filter| includes(filter, claim))
        })
    }

    /// A schedule whose template covers the claim's labels.
    pub fn schedule_of(&self, claim: &Claim) -> Option<&Arc<BackupSchedule>> {
        let mut schedules = self.schedules.iter();
        let (schedule, _) = schedules.find(|(_, filter)| includes(filter, claim))?;
        Some(schedule)
    }
}

fn includes(filter: &Filter, claim: &Claim) -> bool {
    let labels = &claim.meta.labels;
    labels.get(Meta::EXCLUDE_FROM_BACKUP) != Some("true") && filter.includes_labels(labels)
}

fn began(backup: &Backup) -> Timestamp {
    backup.began.unwrap_or(backup.meta.created.time())
}
