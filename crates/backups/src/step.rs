//! The steps that a plan can hold.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupSchedule, BackupScheduleDetails, Hooks, velero};
use holdkeeper_api::{Effect, Key, Target, Text, TimeSpan, View};
use jiff::Timestamp;

use crate::claim_spec::ClaimSpec;
use crate::consistency::Consistency;
use crate::drill::DrillStep;
use crate::flaw::Flaw;
use crate::hooks::{Hold, HoldRecord, RunId};
use crate::new_backup::NewBackup;
use crate::outlive::ContentPatch;
use crate::retention::{Deletion, RetentionPolicy};

#[derive(Debug)]
pub enum Step {
    /// Writes a new run, the last in `details`, to the status, and then creates `first_batch`. If
    /// that took two reconciles, schedules that share a slot would all write before any creates.
    StartRun {
        schedule: Arc<BackupSchedule>,
        details: Box<BackupScheduleDetails>,
        first_batch: CreateBatch,
    },
    /// Creates backups of recorded runs.
    Create {
        schedule: Target,
        batch: CreateBatch,
    },
    /// Deletes those of `deletions` that retention also selects from a live read.
    Prune {
        schedule: Arc<BackupSchedule>,
        policy: RetentionPolicy,
        deletions: Vec<Deletion>,
    },
    /// Deletes a snapshot that is still uncut after its run has stopped waiting for it.
    DeleteUncut {
        schedule: Key,
        snapshot: Arc<Backup>,
    },
    /// Patches a VolumeSnapshot's labels or annotations.
    PatchSnapshot {
        snapshot: Arc<Backup>,
        patch: SnapshotPatch,
    },
    /// Retains a snapshot's content, or gives it its former policy back.
    PatchContent(ContentPatch),
    Drill {
        schedule: Arc<BackupSchedule>,
        step: DrillStep,
    },
    Hold {
        schedule: Arc<BackupSchedule>,
        step: HoldStep,
    },
    /// Creates the Backup for a slot of a Velero Schedule. If its name is taken, sets
    /// `status.lastBackup` to the slot.
    RunVeleroSchedule {
        schedule: Arc<velero::Schedule>,
        slot: Timestamp,
        backup: NewBackup,
        /// Whether to list unfinished Backups live first, because the cache may lack one.
        check_overlap: bool,
    },
    /// Writes a Velero Schedule's status, and with `skipped` resets `skipImmediately`.
    PatchVeleroSchedule {
        schedule: Target,
        status: velero::ScheduleStatus,
        skipped: bool,
    },
}

/// A step of a schedule that runs hooks.
#[derive(Debug)]
pub enum HoldStep {
    /// Reads the pods of each unit in turn, and starts a hold for the first that has a hook.
    Begin(NextUnits),
    /// Marks some snapshots as consistent, each with a session's output, and then writes the record.
    Record {
        record: Box<HoldRecord>,
        consistent: Vec<(Target, Option<String>)>,
    },
    /// Marks a snapshot whose hold has failed.
    Disqualify { snapshot: Target, mark: Consistency },
    /// Starts the task that runs `after` once more.
    Thaw(Hold),
}

#[derive(Debug)]
pub struct NextUnits {
    pub candidates: Vec<UnitToHold>,
    /// How many more snapshots may be unready. A unit is never split to stay within it.
    pub limit: usize,
    pub hooks: Hooks,
    /// `hooks.maxHold`, within its flag.
    pub max_hold: TimeSpan,
    pub max_pods: usize,
    /// See [`CreateBatch::check_expansions`].
    pub check_expansions: bool,
}

#[derive(Debug)]
pub struct UnitToHold {
    pub run: RunId,
    pub backups: Vec<NewBackup>,
    /// The unfinished pods that mount their claims.
    pub pods: BTreeSet<Text>,
}

/// A change to a VolumeSnapshot's labels or annotations.
#[derive(Debug)]
pub enum SnapshotPatch {
    Flaw(Flaw),
    /// When its claim was found to be gone. `None` removes the annotation.
    ClaimGone(Option<Timestamp>),
    /// The group that it is a member of, and the spec of its claim.
    MemberOf(Arc<Backup>, Option<ClaimSpec>),
}

/// Backups to create, at most `limit` of them. A refused create does not count towards `limit`.
#[derive(Debug, Default)]
pub struct CreateBatch {
    pub candidates: Vec<NewBackup>,
    pub limit: usize,
    /// Whether each candidate's claims are read live first, to skip it during an expansion.
    pub check_expansions: bool,
}

impl holdkeeper_api::Step for Step {
    fn subject(&self) -> Target {
        match self {
            Self::Hold {
                step: HoldStep::Disqualify { snapshot, .. },
                ..
            } => snapshot.clone(),
            Self::StartRun { schedule, .. }
            | Self::Drill { schedule, .. }
            | Self::Hold { schedule, .. } => schedule.target(),
            Self::PatchContent(patch) => patch.content.target(),
            Self::Create { schedule, .. } | Self::PatchVeleroSchedule { schedule, .. } => {
                schedule.clone()
            }
            // Not the schedule, or a create refused by a ResourceQuota would hold back the
            // deletions that free the quota.
            Self::Prune {
                schedule,
                deletions,
                ..
            } => deletions
                .first()
                .map_or_else(|| schedule.target(), |first| first.backup.target()),
            Self::DeleteUncut { snapshot, .. } | Self::PatchSnapshot { snapshot, .. } => {
                snapshot.target()
            }
            Self::RunVeleroSchedule { schedule, .. } => schedule.target(),
        }
    }

    fn effect(&self) -> Effect {
        match self {
            // Even for a run that has begun, a controller that is off holds no further pod.
            Self::Hold {
                step: HoldStep::Begin(_),
                ..
            } => Effect::Start,
            Self::Create { .. } | Self::Hold { .. } => Effect::Finish,
            Self::Drill { step, .. } => step.effect(),
            _ => Effect::Start,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartRun { details, .. } => match details.runs.last() {
                // Omits the slot, which for a requested run changes with each reconcile of a dry
                // run.
                Some(run) if run.request.is_some() => write!(f, "start the requested run"),
                Some(run) => write!(f, "start the run of {}", run.slot),
                None => write!(f, "start a run"),
            },
            Self::Create { batch, .. } => match batch.candidates.as_slice() {
                [only] => write!(f, "create {}", only.key.name),
                all => write!(f, "create {} backups", all.len().min(batch.limit)),
            },
            Self::Prune { deletions, .. } => match deletions.as_slice() {
                [only] => write!(f, "delete {}, {}", only.backup.name(), only.cause),
                _ => write!(f, "delete {} backups", deletions.len()),
            },
            Self::DeleteUncut { snapshot, .. } => {
                write!(f, "delete {}, which was never cut", snapshot.name())
            }
            Self::PatchSnapshot { snapshot, patch } => {
                let name = snapshot.name();
                match patch {
                    SnapshotPatch::Flaw(flaw) => write!(f, "record that {name} {flaw}"),
                    SnapshotPatch::ClaimGone(Some(_)) => {
                        write!(f, "record that the claim of {name} is gone")
                    }
                    SnapshotPatch::ClaimGone(None) => {
                        write!(f, "record that the claim of {name} exists")
                    }
                    SnapshotPatch::MemberOf(group, _) => {
                        write!(f, "label {name} as a member of {}", group.name())
                    }
                }
            }
            Self::PatchContent(ContentPatch {
                content, retains, ..
            }) => {
                let snapshot = &content.spec.volume_snapshot_ref.key.name;
                let verb = if *retains { "retain" } else { "stop retaining" };
                write!(f, "{verb} the content of {snapshot}")
            }
            Self::Drill { step, .. } => step.fmt(f),
            Self::Hold { step, .. } => step.fmt(f),
            Self::RunVeleroSchedule { backup, .. } => {
                write!(f, "create the Backup {}", backup.key.name)
            }
            Self::PatchVeleroSchedule { skipped: true, .. } => write!(f, "skip what is due"),
            Self::PatchVeleroSchedule { status, .. } => write!(
                f,
                "record the phase {} and the last Backup",
                status.phase.as_deref().unwrap_or_default()
            ),
        }
    }
}

impl fmt::Display for HoldStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begin(next) => {
                let first = next
                    .candidates
                    .first()
                    .and_then(|unit| unit.backups.first());
                let name = first.map_or("a snapshot", |backup| &backup.key.name);
                write!(f, "run the hooks for {name}, and create it")
            }
            Self::Record { .. } => write!(f, "record the result of its hold"),
            Self::Disqualify { snapshot, mark } => {
                write!(f, "mark {} as {}", snapshot.key.name, mark.as_str())
            }
            Self::Thaw(_) => write!(f, "run after once more"),
        }
    }
}
