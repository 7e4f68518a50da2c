//! Released items that have a successor. They keep working, and are exported at their released
//! paths. New code should not use them.

pub mod protobuf;

mod definition;
mod node_fence;
mod update_group;
mod volume_policy;

pub use definition::definition;
pub use node_fence::{NodeFence, NodeFenceDetails, NodeFenceSpec, Trigger};
pub use update_group::{DrainSpec, NodeUpdateGroup, NodeUpdateGroupSpec};
pub use volume_policy::{BackupBeforeResize, VolumePolicy, VolumePolicyDetails, VolumePolicySpec};

pub use crate::updates::UPDATING_OR_UNAVAILABLE as ASTIR;
pub use crate::volumes::VersionedAnnotation as Record;
pub use crate::{
    CommonStatus as Standing, Event as Notice, EventType as Tone, WatchScope as Extent,
};
