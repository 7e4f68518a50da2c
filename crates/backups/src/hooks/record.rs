//! The record of a schedule's holds.

use holdkeeper_api::backups::{BackupSchedule, BackupScheduleDetails, OnHookError, Run, keys};
use holdkeeper_api::volumes::{UnknownFormat, VersionedAnnotation};
use holdkeeper_api::{Meta, Text, Uid};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::problem::Problem;

/// On a BackupSchedule. It is no part of the status, whose released type cannot gain a field.
///
/// Whoever may edit the schedule can write it, so it has no command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldRecord {
    /// The schedule that it was written on. A copy of the manifest inherits no hold.
    pub schedule: Uid,
    /// A schedule has one hold at a time.
    pub hold: Option<Hold>,
    /// The latest hold that failed, or could not begin.
    pub failure: Option<Failure>,
    /// The latest pod that was not sure to thaw by itself.
    pub unguarded: Option<Finding>,
    /// How long the latest hold took, in milliseconds.
    pub last_millis: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Also its identity.
    pub began: Timestamp,
    /// By then every guard has ended, and can no longer thaw a later hold.
    pub deadline: Timestamp,
    pub run: RunId,
    /// The names of its snapshots.
    pub parts: Vec<Text>,
    pub pods: Vec<HeldPod>,
    pub stage: HoldStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldStage {
    Holding,
    /// It has failed, and its pods are those that were not seen to thaw.
    Thawing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldPod {
    pub name: Text,
    /// The UID of its controller, unless its hook holds nothing.
    pub workload: Option<Uid>,
    /// The ID of the container in which its guard may be running.
    pub container: Option<Text>,
}

/// Tells the runs of one schedule apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunId {
    slot: Timestamp,
    request: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub run: RunId,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub finding: Finding,
    pub parts: Vec<Text>,
    pub on_error: OnHookError,
}

impl VersionedAnnotation for HoldRecord {
    const ANNOTATION: &'static str = keys::HOLDS;
}

impl HoldRecord {
    /// The record of the schedule with this metadata, which is empty before its first hold.
    pub fn of(schedule: &Meta) -> Result<Self, UnknownFormat> {
        let own = Self::read(schedule)?.filter(|record| record.schedule == schedule.uid);
        Ok(own.unwrap_or_else(|| Self {
            schedule: schedule.uid.clone(),
            ..Self::default()
        }))
    }

    /// The schedule's hold, if it has one in a known format.
    pub fn open_hold(schedule: &Meta) -> Option<Hold> {
        Self::of(schedule).ok()?.hold
    }

    pub fn is_holding(&self, part: &Text) -> bool {
        self.hold.iter().any(|hold| hold.parts.contains(part))
    }

    pub fn failure_of(&self, part: &Text) -> Option<&Failure> {
        self.failure.as_ref().filter(|it| it.parts.contains(part))
    }
}

/// The names of the pods that a BackupSchedule's hooks hold, or have not been seen to thaw.
pub fn held_pods(schedule: &BackupSchedule) -> Vec<Text> {
    let pods = HoldRecord::open_hold(&schedule.meta)
        .into_iter()
        .flat_map(|hold| hold.pods);
    pods.map(|pod| pod.name).collect()
}

impl Hold {
    /// Whether they have a pod in common, or would hold two replicas of one workload.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.pods.iter().any(|own| {
            let mut others = other.pods.iter();
            others.any(|it| {
                it.name == own.name || (own.workload.is_some() && it.workload == own.workload)
            })
        })
    }

    /// How many of its pods count towards `backups.max-hooks`. A dump holds nothing.
    pub fn size(&self) -> usize {
        let held = self.pods.iter().filter(|pod| pod.container.is_some());
        held.filter(|_| self.stage == HoldStage::Holding).count()
    }
}

impl RunId {
    pub fn of(run: &Run) -> Self {
        Self {
            slot: run.slot,
            request: run.request.clone(),
        }
    }

    /// Whether the run is unfinished, or the last that has finished.
    pub fn is_current(&self, details: &BackupScheduleDetails) -> bool {
        let open = details.runs.iter().map(|run| (run.slot, &run.request));
        let last = details.last_run.iter().map(|run| (run.slot, &run.request));
        open.chain(last).any(|id| id == (self.slot, &self.request))
    }
}

impl Failure {
    /// Either the schedule or the hook may ask to continue.
    pub fn new(run: RunId, parts: Vec<Text>, problem: Problem, on_error: OnHookError) -> Self {
        Self {
            on_error: if problem.is_tolerated {
                OnHookError::Continue
            } else {
                on_error
            },
            finding: Finding { run, problem },
            parts,
        }
    }
}
