//! The waits and invalid flags that need a person.

use holdkeeper_api::k8s::CONFIG_MAP;
use holdkeeper_api::{FlagProblem, Key, ObjectRef, Reason, Severity, Text, View, Wait};
use holdkeeper_runtime::{FlagSource, Lease};
use serde::Serialize;

use crate::inspect::cluster_state::{ClusterState, LeaseState};

const NO_LEADER: Reason = Reason::blocked(
    "NoLeader",
    "Check Holdkeeper's pods, or pass --controller-namespace if it runs elsewhere.",
);
const FLAG_UNKNOWN: Reason = Reason::warning("FlagUnknown", "Correct or remove the key.");

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub reason: Text,
    pub object: ObjectRef,
    pub message: String,
    pub remedy: Text,
}

/// The most severe first, and those with one reason together.
pub fn problems(state: &ClusterState, namespace: &str, flags: &[FlagProblem]) -> Vec<Problem> {
    let config_map = CONFIG_MAP.object(&Key::new(namespace, FlagSource::NAME));
    let refused = flags.iter().map(|problem| {
        let reason = match problem {
            FlagProblem::Unknown { .. } => FLAG_UNKNOWN,
            FlagProblem::Refused { .. } => Reason::FLAG_REFUSED,
        };
        reason.wait(config_map.clone(), problem.to_string())
    });
    let unreadable = state.unreadable.iter();
    let unreadable =
        unreadable.map(|(object, cause)| Reason::UNREADABLE.wait(object.clone(), cause));
    let recorded = state.waits().map(|(_, wait)| wait.clone());

    let waits = refused.chain(unreadable).chain(recorded);
    let mut problems: Vec<_> = waits
        .filter(|wait| wait.needs_person(state.now))
        .map(Problem::from)
        .collect();
    problems.sort();
    problems.dedup();
    // First, because everything else may be out of date.
    if matches!(state.leadership, LeaseState::Vacant) {
        let lease = Lease::KIND.object(&Key::new(namespace, Lease::NAME));
        problems.insert(0, NO_LEADER.wait(lease, "no replica holds it").into());
    }
    problems
}

impl From<Wait> for Problem {
    fn from(wait: Wait) -> Self {
        Self {
            severity: wait.severity,
            reason: wait.reason.clone(),
            object: wait.subject.clone(),
            message: wait.message.clone(),
            remedy: wait.remedy.clone(),
        }
    }
}
