//! What is measured for a gate, and what one measurement says.

use holdkeeper_api::Text;
use holdkeeper_api::updates::{Gate, ResourceGate};
use jiff::Timestamp;

/// What is measured. Gates that have the same probe share its requests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Probe {
    Query(Text),
    Resource(Box<ResourceGate>),
}

impl Probe {
    /// `None` for a gate on pods.
    pub fn of(gate: &Gate) -> Option<Self> {
        let query = (gate.prometheus.as_ref()).map(|it| Self::Query(it.query.clone()));
        query.or_else(|| Some(Self::Resource(Box::new(gate.resource.clone()?))))
    }
}

/// The answer to one probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measurement {
    pub outcome: Outcome,
    /// The value of `timeField`.
    pub taken_at: Option<Timestamp>,
}

/// Each text is a clause that says why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Open,
    Closed(String),
    /// There is no answer now, but there may be one later.
    Unknown(String),
    /// There will be no answer until the gate, a flag or a right changes.
    Broken(String),
}

impl From<Outcome> for Measurement {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            taken_at: None,
        }
    }
}
