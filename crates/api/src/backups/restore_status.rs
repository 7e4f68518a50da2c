//! The status of a VolumeRestore, which also records the run that it has chosen.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Text, Uid};

/// How far a VolumeRestore has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VolumeRestoreDetails {
    /// What it is doing.
    #[serde(default)]
    pub phase: RestorePhase,
    /// The slot of the run that it has chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<Timestamp>,
    /// How the claims are filled. It is chosen with the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<RestoreMethod>,
    /// The claims that it fills; at most 256.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<RestoredClaim>,
    /// When staging began. The flag backups.restore-timeout counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staging_since: Option<Timestamp>,
    /// When all pods were first seen Ready after the last swap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Timestamp>,
    /// Until when the replaced volumes are kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Timestamp>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failure: String,
}

/// What a restore is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RestorePhase {
    /// It has changed nothing yet.
    #[default]
    Pending,
    /// New volumes are being made from the snapshots. The pods still run.
    Staging,
    /// The StatefulSet is being scaled to zero.
    Stopping,
    /// The claims are being replaced. From here on it only goes forward.
    Swapping,
    /// The StatefulSet is being scaled back.
    Starting,
    /// The claims have the snapshots' data.
    Restored,
    /// The replaced volumes are being brought back.
    Undoing,
    /// The claims have the volumes that they had before.
    Undone,
    /// It has given up.
    Failed,
}

impl RestorePhase {
    /// Whether nothing more happens unless spec.undo changes.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Restored | Self::Undone | Self::Failed)
    }
}

impl fmt::Display for RestorePhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// How a restore fills its claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RestoreMethod {
    /// It creates them from the snapshots.
    Create,
    /// It stages new volumes under scratch claims, and swaps them in.
    Swap,
}

/// One claim of a restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RestoredClaim {
    /// The claim's name.
    pub name: Text,
    /// The VolumeSnapshot that fills it.
    pub snapshot: Text,
    /// That snapshot's UID.
    #[serde(rename = "snapshotUID")]
    pub snapshot_uid: Uid,
    /// How far it has come.
    pub state: RestoredClaimState,
}

impl RestoredClaim {
    /// A claim for which nothing has been done yet.
    pub fn new(name: Text, snapshot: Text, snapshot_uid: Uid) -> Self {
        Self {
            name,
            snapshot,
            snapshot_uid,
            state: RestoredClaimState::Pending,
        }
    }
}

/// How far one claim of a restore has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RestoredClaimState {
    /// It has no new volume yet.
    Pending,
    /// Its new volume is being provisioned.
    Staging,
    /// Its new volume is ready to be swapped in.
    Staged,
    /// It is being replaced.
    Swapping,
    /// It has the snapshot's data.
    Restored,
    /// It has the volume that it had before.
    Undone,
}

impl fmt::Display for RestoredClaimState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
