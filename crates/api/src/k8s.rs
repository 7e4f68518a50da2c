//! Slim views of the Kubernetes kinds that more than one controller reads.
//!
//! Each is decoded from a private `Wire` struct that names only the fields we read, so the rest of
//! the JSON is skipped without being allocated.

pub(crate) mod address;
pub(crate) mod secret_ref;
pub(crate) mod wire;

mod attachment;
mod budget;
mod claim;
mod config_map;
mod node;
mod pod;
mod readiness;
mod stateful_set;
mod storage_class;
mod volume;
mod volume_id;

pub use attachment::VolumeAttachment;
pub use budget::DisruptionBudget;
pub use claim::{Claim, ClaimCondition, ClaimPhase, DataSource, ModifyVolume};
pub(crate) use config_map::record_manifest;
pub(crate) use node::{DO_NOT_DISRUPT, SCALE_DOWN_DISABLED};
pub use node::{Node, NodeAddress, OUT_OF_SERVICE, Taint};
pub use pod::{ImpliedLabels, Pod, PodPhase};
pub use readiness::Readiness;
pub use stateful_set::{ClaimTemplate, StatefulSet};
pub use storage_class::StorageClass;
pub use volume::{CsiSource, Volume};
pub use volume_id::VolumeId;

use crate::Kind;

/// The ConfigMap kind, which is read by name or through a narrowed view.
pub const CONFIG_MAP: Kind = Kind::namespaced("", &["v1"], "ConfigMap", "configmaps");
/// The Secret kind, which is read by name or through a narrowed view.
pub const SECRET: Kind = Kind::namespaced("", &["v1"], "Secret", "secrets");

#[cfg(test)]
mod tests {
    use super::*;

    /// The memory goal for 5,000 nodes depends on these sizes. Run `make bench` before raising one.
    #[test]
    #[cfg(target_pointer_width = "64")]
    fn the_views_of_the_most_numerous_kinds_stay_small() {
        let sizes = [
            size_of::<Pod>(),
            size_of::<Claim>(),
            size_of::<Volume>(),
            size_of::<VolumeAttachment>(),
        ];
        assert_eq!(sizes, [144, 248, 176, 152]);
    }
}
