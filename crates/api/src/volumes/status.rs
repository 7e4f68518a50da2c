//! What a VolumePolicy reports.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auto_grow::GrowthCause;
use crate::{Meta, Quantity, Text, Uid};

/// The status fields that only a VolumePolicy has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PolicyDetails {
    /// How many claims the policy covers.
    #[serde(default)]
    pub claim_count: usize,
    /// How many of them need nothing more from Holdkeeper.
    #[serde(default)]
    pub done_count: usize,
    /// How many claims are in each state.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub states: BTreeMap<Text, usize>,
    /// The claims, those in trouble first; at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<ClaimReport>,
    /// The one pod that is being restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarting: Option<Restart>,
    /// Set if the last re-creation ended with other claim templates than it should have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overruled: Option<Overruled>,
    /// Set while growth depends on a backup, under backupBeforeResize.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup_wanted: Option<PendingBackup>,
}

/// Growth that needs a backup first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PendingBackup {
    /// Which run counts.
    #[serde(flatten)]
    pub wanted: BackupWanted,
    /// The sizes that autoGrow has chosen, which stay as they are meanwhile; at most 64.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<GrowthTarget>,
}

impl PendingBackup {
    /// Combines its fields.
    pub fn new(wanted: BackupWanted, targets: Vec<GrowthTarget>) -> Self {
        Self { wanted, targets }
    }
}

/// A size that autoGrow has chosen for a claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GrowthTarget {
    /// The claim's name.
    pub claim: Text,
    /// Its UID.
    pub uid: Uid,
    /// The size.
    pub size: Quantity,
    /// Why it is to grow.
    pub cause: GrowthCause,
}

impl GrowthTarget {
    /// The target of the claim with this metadata.
    pub fn new(claim: &Meta, size: Quantity, cause: GrowthCause) -> Self {
        Self {
            claim: claim.key.name.clone(),
            uid: claim.uid.clone(),
            size,
            cause,
        }
    }
}

/// Growth that needs a backup first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupWanted {
    /// Only a run that starts after this counts.
    pub since: Timestamp,
    /// A digest of the claims and their sizes. Others need another run.
    pub scope: Text,
}

/// The eviction of a pod, from the decision until its replacement is ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    /// The pod's name.
    pub pod: Text,
    /// Its UID.
    pub uid: Uid,
    /// The claim whose file system is waiting.
    pub claim: Text,
    /// When it was decided.
    pub since: Timestamp,
}

/// A re-creation that someone undid. It is not tried again while both fields hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overruled {
    /// The UID of the StatefulSet that resulted.
    pub uid: Uid,
    /// The policy's generation at the time.
    pub generation: i64,
}

/// One claim of a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimReport {
    /// The fields that do not depend on usage.
    #[serde(flatten)]
    pub status: ClaimStatus,
    /// The size that autoGrow last asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grown_to: Option<Quantity>,
    /// When it asked for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grown_at: Option<Timestamp>,
    /// Why it asked for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grown_for: Option<GrowthCause>,
}

impl From<ClaimStatus> for ClaimReport {
    fn from(status: ClaimStatus) -> Self {
        Self {
            status,
            grown_to: None,
            grown_at: None,
            grown_for: None,
        }
    }
}

/// One claim of a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimStatus {
    /// The claim's name.
    pub name: Text,
    /// How far it has come.
    pub state: ClaimState,
    /// The size that it has.
    pub capacity: Quantity,
    /// The least size that it should have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub desired: Option<Quantity>,
}

/// How far a claim has come. The worst state sorts first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum ClaimState {
    /// The driver has refused the change for good.
    Infeasible,
    /// The change is taking too long.
    Stalled,
    /// The change cannot be asked for.
    Blocked,
    /// The change has yet to be asked for.
    Pending,
    /// The driver has yet to take the change up.
    Requested,
    /// The driver is growing the volume.
    ControllerResizing,
    /// The driver is changing the volume's attributes.
    Modifying,
    /// The volume has grown, and its file system has not.
    NodePending,
    /// The claim has no volume.
    Unbound,
    /// The file system grows when a pod next mounts it.
    AwaitingMount,
    /// The claim is larger than asked for, and otherwise in sync.
    Larger,
    /// The claim is as asked for.
    InSync,
}

impl ClaimState {
    /// Whether the claim needs nothing more from Holdkeeper or its driver.
    pub fn is_done(self) -> bool {
        matches!(self, Self::AwaitingMount | Self::Larger | Self::InSync)
    }
}

impl fmt::Display for ClaimState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
