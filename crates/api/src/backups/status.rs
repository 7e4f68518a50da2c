//! The status of a BackupSchedule, which is also its record of work in progress.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BackupKind;
use crate::{Text, Uid};

/// What a BackupSchedule has done and is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupScheduleDetails {
    /// The earliest slot that has not been dealt with. It lies in the past while a run is overdue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_run: Option<Timestamp>,
    /// When the latest successful run started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success: Option<Timestamp>,
    /// The latest run that has finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_run: Option<Outcome>,
    /// How many slots have passed without a run, other than while suspended.
    #[serde(default)]
    pub missed_slots: u64,
    /// The unfinished runs, oldest first; at most ten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    /// The latest finished runs on demand, oldest first; at most sixteen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Outcome>,
    /// Since when an expansion has been in a run's way. The wait for it is bounded from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Timestamp>,
    /// No slot up to this time will start any more. It never moves back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Timestamp>,
    /// The schedule, zone and suspension that the mark was set under. A change moves it to now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked_under: Option<String>,
}

/// A run that has been claimed and has not finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The slot, or for a run on demand its start.
    pub slot: Timestamp,
    /// The token of the request that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Text>,
    /// When it was claimed.
    pub started: Timestamp,
    /// What it creates.
    pub kind: BackupKind,
    /// The backups that have yet to succeed or fail.
    pub parts: Vec<Part>,
    /// How many have succeeded.
    #[serde(default)]
    pub succeeded: u32,
    /// How many have failed.
    #[serde(default)]
    pub failed: u32,
    /// Why the first of those failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// One backup of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    /// The object's name.
    pub name: Text,
    /// How far it has come.
    pub state: PartState,
    /// The claims that it covers; none for a Velero Backup.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<ClaimRef>,
}

/// How far one backup of a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PartState {
    /// It is to be created, or has only just been.
    Planned,
    /// It has been seen, and will never be created again.
    Created,
    /// Its moment is fixed, but it cannot be restored from yet.
    Cut,
}

/// A claim as it was when a run started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimRef {
    /// Its name.
    pub name: Text,
    /// Its UID.
    pub uid: Uid,
}

/// A run that has finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// The slot, or for a run on demand its start.
    pub slot: Timestamp,
    /// The token of the request that it answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Text>,
    /// When it was claimed.
    pub started: Timestamp,
    /// When it was seen to have finished.
    pub finished: Timestamp,
    /// Whether every one of its backups can be restored from.
    pub result: RunResult,
    /// The same, for people.
    pub message: String,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RunResult {
    /// Every one of its backups can be restored from.
    Succeeded,
    /// At least one cannot.
    Failed,
}
