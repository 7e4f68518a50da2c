//! One run, as its snapshots show it.

use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupView, Progress, VolumeSnapshot, keys};
use holdkeeper_api::{Quantity, Text, Uid};
use jiff::Timestamp;

use crate::claim_spec::ClaimSpec;
use crate::flaw::Flaw;

/// What is left of one run.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub slot: Timestamp,
    /// The token of the request that it answered.
    pub request: Option<Text>,
    /// The VolumeGroupSnapshot that `snapshots` are the members of.
    pub group: Option<Arc<Backup>>,
    /// One for each claim, sorted by the claim's name.
    pub snapshots: Vec<RunSnapshot>,
    /// How many claims it covered. The first release did not record that, so without it the caller
    /// must check that each claim that it needs has a snapshot.
    pub run_size: Option<usize>,
    /// Why it is not complete.
    pub incomplete: Option<String>,
}

/// The snapshot of one claim.
#[derive(Clone, Debug)]
pub struct RunSnapshot {
    pub backup: Arc<Backup>,
    /// The claim's name. A copy has it in [`keys::CLAIM_NAME`], since the label may be shortened.
    pub claim: Text,
    /// A group's members have none.
    pub claim_uid: Option<Uid>,
    pub restore_size: Option<Quantity>,
    /// The name of its VolumeSnapshotContent.
    pub content: Option<Text>,
    /// Why it cannot be restored from, as a verb phrase such as `is not ready`.
    pub problem: Option<String>,
}

impl StoredRun {
    pub(super) fn new(
        slot: Timestamp,
        request: Option<&str>,
        group: Option<&Arc<Backup>>,
        views: &[&VolumeSnapshot],
    ) -> Self {
        let snapshots = views.iter().filter_map(|it| RunSnapshot::new(it, group));
        let mut snapshots: Vec<_> = snapshots.collect();
        // A claim has two while a recovered copy stands beside its terminating original.
        snapshots.sort_by_key(|it| (it.claim.clone(), it.problem.is_some()));
        snapshots.dedup_by(|a, b| a.claim == b.claim);
        let mut run = Self {
            slot,
            request: request.map(Text::from),
            group: group.cloned(),
            snapshots,
            run_size: None,
            incomplete: None,
        };
        let size = |backup: &Arc<Backup>| backup.meta.annotations.get(keys::RUN_SIZE)?.parse().ok();
        run.run_size = run.backups().filter_map(size).max();
        run.incomplete = run.find_problem();
        run
    }

    /// A Velero Backup as a run without snapshots, in which it stands as the group. No catalog has
    /// one unless a subcommand adds it.
    pub fn of_velero(backup: &Arc<Backup>) -> Option<Self> {
        Some(Self {
            slot: backup.slot()?,
            request: backup.meta.annotations.get(keys::REQUEST).map(Text::from),
            group: Some(backup.clone()),
            snapshots: Vec::new(),
            run_size: None,
            incomplete: problem_of(backup).map(|it| format!("the Backup {} {it}", backup.name())),
        })
    }

    fn find_problem(&self) -> Option<String> {
        if let Some(group) = &self.group
            && let Some(problem) = problem_of(group)
        {
            return Some(format!("the group {} {problem}", group.name()));
        }
        for snapshot in &self.snapshots {
            if let Some(problem) = &snapshot.problem {
                return Some(format!("the snapshot of {} {problem}", snapshot.claim));
            }
        }
        match (self.snapshots.len(), self.run_size) {
            (found, Some(size)) if found < size => {
                Some(format!("only {found} of {size} claims have a snapshot"))
            }
            (0, _) => Some("no claim has a snapshot".to_owned()),
            _ => None,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.incomplete.is_none()
    }

    /// What retention deletes, and so what a hold or a verification is written on: the group if
    /// there is one, and otherwise each snapshot.
    pub fn backups(&self) -> impl Iterator<Item = &Arc<Backup>> {
        let singles = self.snapshots.iter().filter(|_| self.group.is_none());
        self.group.iter().chain(singles.map(|it| &it.backup))
    }

    /// The group, if there is one, and every snapshot.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Backup>> {
        let snapshots = self.snapshots.iter().map(|it| &it.backup);
        self.group.iter().chain(snapshots)
    }

    /// How many of its snapshots a hold keeps from pruning. A hold on any part of a group keeps all.
    pub fn held(&self) -> usize {
        match self.objects().filter(|it| it.is_held()).count() {
            1.. if self.group.is_some() => self.snapshots.len().max(1),
            count => count,
        }
    }

    /// The sum of the `restoreSize`s, if each snapshot has one.
    pub fn size(&self) -> Option<Quantity> {
        self.snapshots.iter().map(|it| it.restore_size).sum()
    }

    /// When a drill of it last passed.
    pub fn verified(&self) -> Option<Timestamp> {
        self.backups().map(|it| verified_at(it)).min().flatten()
    }

    /// The latest moment that its data is from.
    pub fn last_cut(&self) -> Timestamp {
        // A copy has the time of its import, if its driver cannot list snapshots.
        let originals = self
            .objects()
            .filter(|it| !it.meta.annotations.contains(keys::ORIGIN));
        let cuts = originals.filter_map(|it| it.began);
        cuts.fold(self.slot, Timestamp::max)
    }
}

impl RunSnapshot {
    /// `None` if nothing says which claim it is of.
    fn new(view: &VolumeSnapshot, group: Option<&Arc<Backup>>) -> Option<Self> {
        let backup = view.backup();
        let (labels, annotations) = (&backup.meta.labels, &backup.meta.annotations);
        let claim = backup.claim.as_deref();
        let claim = claim.or(annotations.get(keys::CLAIM_NAME));
        let of_group = match (&backup.group, group) {
            (Some(_), None) => Some("has lost its group".to_owned()),
            (_, group) => group.and_then(|group| problem_of(group)),
        };
        Some(Self {
            backup: backup.clone(),
            claim: claim.or(labels.get(keys::CLAIM))?.into(),
            claim_uid: annotations.get(keys::CLAIM_UID).map(Uid::from),
            restore_size: view.restore_size(),
            content: view.content_name().cloned(),
            problem: problem_of(backup).or(of_group),
        })
    }

    /// What the snapshot records about its claim. The first release recorded nothing.
    pub fn claim_spec(&self) -> Option<ClaimSpec> {
        ClaimSpec::recorded_on(&self.backup)
    }
}

/// When a drill of the backup's run last passed.
pub fn verified_at(backup: &Backup) -> Option<Timestamp> {
    backup.meta.annotations.get(keys::VERIFIED)?.parse().ok()
}

fn problem_of(backup: &Backup) -> Option<String> {
    match (backup.progress, &backup.error) {
        (Progress::Good, _) => Flaw::evident_on(backup).map(|flaw| flaw.to_string()),
        (Progress::Leaving, _) => Some("is being deleted".to_owned()),
        (_, Some(error)) => Some(format!("is not ready: {error}")),
        (_, None) => Some("is not ready".to_owned()),
    }
}
