//! VolumePolicy, and the records that the volumes controller keeps on other objects.

pub(crate) mod schema;

mod auto_grow;
mod journal;
mod policy;
mod quota;
mod records;
mod status;

pub use auto_grow::{AutoGrow, GrowthCause, GrowthStep};
pub use journal::{Journal, Recreation, RecreationPhase};
pub use policy::{
    BackupFirst, ClaimDeletionPolicy, ClaimEntry, ClaimRule, Policy, PolicySpec, RestartPods,
    TemplateUpdate, crd, is_reserved_key,
};
pub use quota::ResourceQuota;
pub use records::{Anchored, ManifestSizes, Request, Synced, UnknownFormat, VersionedAnnotation};
pub use status::{
    BackupWanted, ClaimReport, ClaimState, ClaimStatus, GrowthTarget, Overruled, PendingBackup,
    PolicyDetails, Restart,
};

pub use crate::compat::{
    BackupBeforeResize, Record, VolumePolicy, VolumePolicyDetails, VolumePolicySpec,
};
