//! When an answer changes a verdict, and so queues the policy and may change its status.

use std::sync::Arc;

use holdkeeper_api::Key;

use super::*;
use crate::usage::sample::Problem;
use crate::usage::tracker::{Round, Subject, Tracker};

/// Tracks one claim, which a running pod mounts on each of `nodes`.
fn mounted_on(nodes: &[&str]) -> Tracker {
    let Volume { claim, rule, .. } = Volume::new(json!({}));
    let pod =
        |node| json!({"metadata": {}, "spec": {"nodeName": node}, "status": {"phase": "Running"}});
    let pods = nodes.iter().map(|node| from_value(pod(node)).unwrap());
    let subject = Subject {
        claim: Arc::new(claim),
        rule,
        pods: pods.map(Arc::new).collect(),
    };
    let tracker = Tracker::default();
    tracker.track(&Key::default(), vec![subject], &TIMING, at(0));
    tracker
}

/// The new verdict, if the reading changes it.
fn answer(tracker: &Tracker, reading: Reading) -> Option<Verdict> {
    let question = tracker.questions(Round::All).remove(0);
    let has_changed = tracker.answer(&question, reading, &TIMING, at(0));
    let mut assessments = tracker.assessments(&Key::default(), &TIMING, at(0));
    has_changed.then(|| assessments.pop_first().unwrap().1.verdict)
}

fn missing(cause: &str) -> Reading {
    Reading::Missing(cause.into())
}

fn unknown(cause: &str) -> Verdict {
    Verdict::Unknown(Problem::Unknown(cause.into()))
}

#[test]
fn a_shared_claim_keeps_its_first_cause_while_its_nodes_are_asked_in_turn() {
    let tracker = mounted_on(&["a", "b"]);
    assert_eq!(answer(&tracker, missing("a")), Some(unknown("a")));
    for node in ["b", "a", "b"] {
        assert_eq!(answer(&tracker, missing(node)), None, "{node}");
    }
    assert_eq!(tracker.questions(Round::All)[0].attempt, 4);

    let measured = by_node(0, filled("10Gi", 10));
    assert_eq!(answer(&tracker, measured), Some(Verdict::Pending));
    assert_eq!(answer(&tracker, missing("b")), Some(unknown("b")));
}

#[test]
fn a_claim_of_one_pod_has_the_latest_cause() {
    let tracker = mounted_on(&["a"]);
    for cause in ["refused", "timed out"] {
        assert_eq!(answer(&tracker, missing(cause)), Some(unknown(cause)));
    }
}
