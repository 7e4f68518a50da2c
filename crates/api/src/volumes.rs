//! VolumePolicy, and the records that the volumes controller keeps on other objects.

mod journal;
mod policy;
mod quota;
mod records;
mod status;

pub use journal::{Journal, Recreation, RecreationPhase};
pub use policy::{
    BackupBeforeResize, ClaimDeletionPolicy, ClaimRule, RestartPods, TemplateUpdate, VolumePolicy,
    VolumePolicySpec, crd, is_reserved_key,
};
pub use quota::ResourceQuota;
pub use records::{Anchored, ManifestSizes, Request, Synced, UnknownFormat, VersionedAnnotation};
pub use status::{BackupWanted, ClaimState, ClaimStatus, Overruled, Restart, VolumePolicyDetails};

pub use crate::compat::Record;
