//! The steps of a drill.

use std::fmt;

use holdkeeper_api::{Effect, Target, Text};
use jiff::Timestamp;
use serde_json::Value;

use super::job::ClaimSets;
use super::record::{Drill, DrillRecord, Outcome};

#[derive(Debug)]
pub enum DrillStep {
    /// Checks the CronJob, and records the drill with the claims that its Job mounts.
    Begin {
        drill: Drill,
        mark: Timestamp,
        claims: ClaimSets,
    },
    /// Creates these claims, by name.
    CreateCopies(Vec<(Text, Value)>),
    SelectNode {
        copy: Target,
        node: Text,
        /// How many nodes it will have had.
        tried: usize,
    },
    CreateJob {
        drill: Drill,
        claims: ClaimSets,
    },
    /// Annotates the run's snapshots, or its group, with the start of the drill that passed.
    MarkVerified(Vec<Target>, Timestamp),
    /// Records the end of the running drill: its outcome, or none if it is called off.
    End(Option<Outcome>),
    /// Deletes the Job unless it is the running drill's, and then these copies.
    CleanUp(Vec<Target>),
    /// Records that nothing is left of the drill that has ended.
    Close,
}

impl DrillStep {
    pub fn effect(&self) -> Effect {
        match self {
            Self::End(_) | Self::CleanUp(_) | Self::Close => Effect::Finish,
            _ => Effect::Start,
        }
    }

    /// What the step makes of the record, if it writes that.
    pub fn recorded(&self, mut record: DrillRecord) -> Option<DrillRecord> {
        match self {
            Self::Begin { drill, mark, .. } => {
                (record.current, record.mark) = (Some(drill.clone()), Some(*mark));
            }
            Self::End(outcome) => {
                record.current.as_mut()?.ended = true;
                let passed = outcome.as_ref().filter(|it| it.failure.is_none());
                record.last_passed = passed.map(|it| it.finished).or(record.last_passed);
                record.last = outcome.clone().or(record.last);
            }
            Self::Close => record.current = None,
            _ => return None,
        }
        Some(record)
    }
}

impl fmt::Display for DrillStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begin { drill, .. } => write!(f, "start a drill of the run of {}", drill.run),
            Self::CreateCopies(copies) => write!(f, "create {} copies for the drill", copies.len()),
            Self::SelectNode { copy, node, .. } => {
                write!(f, "select the node {node} for {}", copy.key.name)
            }
            Self::CreateJob { .. } => f.write_str("create the drill's Job"),
            Self::MarkVerified(..) => f.write_str("mark the drill's run as verified"),
            Self::End(Some(_)) => f.write_str("record the drill's result"),
            Self::End(None) => f.write_str("call off the drill"),
            Self::CleanUp(_) => f.write_str("delete the drill's Job and copies"),
            Self::Close => f.write_str("record that the drill has left nothing"),
        }
    }
}
