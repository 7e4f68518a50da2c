//! The record of a swap that is under way. Its name derives from the StatefulSet, so a StatefulSet
//! has one swap at a time.

use holdkeeper_api::backups::{ClaimRef, RestorePhase};
use holdkeeper_api::{Key, Labels, Quantity, Text, TimeSpan, Uid, digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::Body;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub restore_uid: Uid,
    /// A later namespace of the same name may be another tenant's.
    pub namespace_uid: Uid,
    pub direction: Direction,
    pub phase: Phase,
    /// When the phase began.
    pub since: Timestamp,
    /// The restore's `keepPrevious`, in case it is deleted.
    pub keep: TimeSpan,
    /// `None` if Holdkeeper does not stop the StatefulSet, and so does not start it.
    pub scale: Option<Scale>,
    pub claims: Vec<ClaimSwap>,
}

/// Which volumes a swap brings in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    /// The staged ones.
    Restore,
    /// Those that the restore replaced.
    Undo,
    /// Those that the undo replaced.
    Redo,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name")]
pub enum Phase {
    /// The volumes are set to `Retain`, and the claims are marked.
    Retaining,
    /// The StatefulSet is scaled to zero.
    Stopping,
    /// Each incoming volume is reserved for its claim's name.
    Reserving,
    /// The claims are deleted and created again. There is no rollback from here on.
    Swapping,
    /// The StatefulSet is scaled back, and the outgoing volumes are kept.
    Starting,
    /// Everything is put back.
    RollingBack {
        /// `None` if the swap is no longer wanted, or not now.
        failure: Option<String>,
    },
}

/// The StatefulSet as it was before it was stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scale {
    pub uid: Uid,
    /// The patch that stops it makes the next generation.
    pub generation: i64,
    pub replicas: usize,
    /// Whether it had `whenScaled: Delete`.
    pub deletes_scaled_claims: bool,
    /// The `managedFields` entries for those two fields.
    pub managers: Vec<Value>,
}

/// The swap of one claim's volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSwap {
    pub name: Text,
    /// The UID of the claim that is replaced; `None` if there was none.
    pub old_uid: Option<Uid>,
    /// What its successor takes over.
    pub metadata: ClaimMetadata,
    /// `None` if the old claim was not bound.
    pub outgoing: Option<VolumeRecord>,
    pub incoming: VolumeRecord,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimMetadata {
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Vec<Value>,
}

/// A PersistentVolume as it was before Holdkeeper changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeRecord {
    pub name: Text,
    pub uid: Uid,
    pub reclaim_policy: String,
    pub capacity: Quantity,
    /// The claim that it was bound to.
    pub claim: ClaimRef,
    /// That claim's request, unless it was above the capacity.
    pub request: Quantity,
}

impl Body for Journal {
    const NAME: &'static str = "journal";
}

impl Journal {
    pub fn key_for(controller_namespace: &str, stateful_set: &Key) -> Key {
        let digest = digest(&stateful_set.to_string(), 24);
        Key::new(controller_namespace, format!("holdkeeper-restore-{digest}"))
    }

    pub fn volumes(&self) -> impl Iterator<Item = &VolumeRecord> {
        let claims = self.claims.iter();
        claims.flat_map(|claim| claim.outgoing.iter().chain([&claim.incoming]))
    }

    /// The restore's phase once the journal is closed, if it is in its last phase.
    pub fn outcome(&self) -> Option<RestorePhase> {
        match (&self.phase, self.direction) {
            (Phase::Starting, direction) => Some(direction.result()),
            (Phase::RollingBack { failure: Some(_) }, Direction::Restore) => {
                Some(RestorePhase::Failed)
            }
            (Phase::RollingBack { .. }, direction) => Some(direction.origin()),
            _ => None,
        }
    }

    /// The journal in its next phase.
    pub fn entering(&self, phase: Phase, now: Timestamp) -> Self {
        Self {
            phase,
            since: now,
            ..self.clone()
        }
    }
}

impl Direction {
    /// The restore's phase once the swap has finished.
    pub fn result(self) -> RestorePhase {
        match self {
            Self::Restore | Self::Redo => RestorePhase::Restored,
            Self::Undo => RestorePhase::Undone,
        }
    }

    /// The restore's phase before the swap, and after its rollback.
    pub fn origin(self) -> RestorePhase {
        match self {
            Self::Restore => RestorePhase::Pending,
            Self::Undo => RestorePhase::Restored,
            Self::Redo => RestorePhase::Undone,
        }
    }

    /// The swap that reverses this one.
    pub fn reversed(self) -> Self {
        match self {
            Self::Restore | Self::Redo => Self::Undo,
            Self::Undo => Self::Redo,
        }
    }

    /// Whether a restore with this `spec.undo` asks for the swap.
    pub fn is_wanted(self, undo: bool) -> bool {
        undo == (self == Self::Undo)
    }
}
