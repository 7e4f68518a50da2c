//! The Ready condition.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{Moment, Text};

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

    /// Its `lastTransitionTime`, which comes from the writer's clock and not from ours.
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
