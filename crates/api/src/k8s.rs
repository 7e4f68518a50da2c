//! Slim views of the Kubernetes kinds that more than one controller reads.
//!
//! Each is decoded from a private `Wire` struct that names only the fields we read, so the rest of
//! the JSON is skipped without being allocated.

mod attachment;
mod budget;
mod claim;
mod node;
mod pod;
mod stateful_set;
mod storage_class;
mod volume;
mod volume_id;

pub use attachment::VolumeAttachment;
pub use budget::DisruptionBudget;
pub use claim::{Claim, ClaimCondition, ClaimPhase, DataSource, ModifyVolume};
pub use node::{Node, NodeAddress, OUT_OF_SERVICE, Taint};
pub use pod::{ImpliedLabels, Pod, PodPhase};
pub use stateful_set::{ClaimTemplate, StatefulSet};
pub use storage_class::StorageClass;
pub use volume::{CsiSource, Volume};
pub use volume_id::VolumeId;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Kind, Moment, Text};

/// The ConfigMap kind, which is read by name or through a narrowed view.
pub const CONFIG_MAP: Kind = Kind::namespaced("", &["v1"], "ConfigMap", "configmaps");
/// The Secret kind, which is read by name or through a narrowed view.
pub const SECRET: Kind = Kind::namespaced("", &["v1"], "Secret", "secrets");

/// The Ready condition of a node or a pod. Absent and Unknown count as not ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Vec<WireCondition>")]
pub struct Readiness {
    /// Whether the condition is true.
    pub ready: bool,
    since: Option<Moment>,
}

impl Readiness {
    /// A condition that last changed at `since`.
    pub fn new(ready: bool, since: Timestamp) -> Self {
        Self {
            ready,
            since: Some(since.into()),
        }
    }

    /// When it last changed, by the clock of whoever changed it.
    pub fn since(self) -> Option<Timestamp> {
        self.since.map(Moment::time)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    r#type: Text,
    status: Text,
    last_transition_time: Option<Moment>,
}

impl From<Vec<WireCondition>> for Readiness {
    fn from(conditions: Vec<WireCondition>) -> Self {
        let ready = conditions
            .into_iter()
            .find(|condition| condition.r#type == "Ready");
        ready.map_or_else(Self::default, |ready| Self {
            ready: ready.status == "True",
            since: ready.last_transition_time,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The goal for the largest cluster rests on these. Run `make bench` before raising one.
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
