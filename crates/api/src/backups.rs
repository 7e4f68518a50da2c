//! BackupSchedule, BackupPolicy and VolumeRestore, and views of the backups that they work with.

pub mod keys;
pub mod velero;

mod backup;
mod coverage;
mod hooks;
mod kind;
mod policy;
mod restore;
mod restore_status;
mod runs;
mod schedule;
mod schema;
mod selection;
mod snapshot;
mod status;
mod template;
mod verify;

pub use backup::{Backup, BackupView, Progress, labelled};
pub use coverage::Coverage;
pub use hooks::{HookPolicy, HookScope, Hooks, OnHookError};
pub use kind::BackupKind;
pub use policy::{BackupPolicy, BackupPolicyDetails, BackupPolicySpec, policy_crd};
pub use restore::{ExistingClaims, RestoreSource, VolumeRestore, VolumeRestoreSpec, restore_crd};
pub use restore_status::{
    RestoreMethod, RestorePhase, RestoredClaim, RestoredClaimState, VolumeRestoreDetails,
};
pub use runs::RequestState;
pub use schedule::{
    BackupSchedule, BackupScheduleSpec, ConcurrencyPolicy, GroupSnapshot, Output, Retention,
    Snapshots, VeleroOutput, crd,
};
pub use selection::ClaimSelection;
pub use snapshot::{
    VolumeGroupSnapshot, VolumeGroupSnapshotClass, VolumeSnapshot, VolumeSnapshotClass,
};
pub use status::{BackupScheduleDetails, ClaimRef, Outcome, Part, PartState, Run, RunResult};
pub use verify::Verify;
