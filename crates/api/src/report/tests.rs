use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::*;
use crate::{Column, Key, Reason, Scope};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
struct Sample {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Details {
    #[serde(default)]
    count: u32,
}

impl Spec for Sample {
    const KIND: Kind = Kind::own("Sample", "samples", Scope::Cluster);
    const SHORT_NAME: &'static str = "hks";
    const COLUMNS: &'static [Column] = &[];
    type Details = Details;
}

const STUCK: Reason = Reason::blocked("Stuck", "Push it.");
const MOVING: Reason = Reason::progress("Moving", "");
const ODD: Reason = Reason::warning("Odd", "");

fn report(stored: impl Serialize, waits: impl IntoIterator<Item = Wait>) -> Report {
    let object = json!({"metadata": {"name": "a", "generation": 3}, "spec": {}, "status": stored});
    let resource: Resource<Sample> = serde_json::from_value(object).unwrap();
    Report::new(&resource, &Details { count: 1 }).with_waits(waits)
}

fn wait(reason: Reason, name: &str) -> Wait {
    reason.wait(Sample::KIND.object(&Key::cluster(name)), "why")
}

fn at(second: i64) -> Timestamp {
    Timestamp::new(second, 5).unwrap()
}

#[test]
fn the_worst_wait_decides_the_conditions() {
    for (reasons, expected) in [
        (vec![], "Ready=True/Reconciled"),
        (vec![ODD], "Ready=True/Reconciled"),
        (
            vec![ODD, MOVING],
            "Ready=False/Moving Reconciling=True/Moving",
        ),
        (vec![MOVING, STUCK], "Ready=False/Stuck Stalled=True/Stuck"),
    ] {
        let status = report(
            json!({}),
            reasons.into_iter().map(|reason| wait(reason, "b")),
        )
        .status(at(0));
        let conditions = status.standing.conditions.iter();
        let shown: Vec<_> = conditions
            .map(|c| format!("{}={:?}/{}", c.kind, c.status, c.reason))
            .collect();
        assert_eq!(shown.join(" "), expected);
        assert_eq!(status.standing.observed_generation, Some(3));
    }
}

#[test]
fn unchanged_waits_give_the_stored_status() {
    let waits = [wait(MOVING, "b").until(at(500))];
    let first = report(json!({}), waits.clone());
    assert!(first.is_new(&waits[0]));

    let later = report(first.status(at(10)), waits.clone());
    assert_eq!(&later.status(at(99)), later.stored());
    assert!(!later.is_new(&waits[0]));
}

#[test]
fn a_long_list_is_bounded_and_keeps_the_worst() {
    let many = (0..1000).map(|n| wait(MOVING, &n.to_string()));
    let standing = report(json!({}), many.chain([wait(STUCK, "last")]))
        .status(at(0))
        .standing;
    assert_eq!(
        (standing.waits.len(), standing.omitted_waits),
        (32, Some(969))
    );
    assert_eq!(standing.conditions[0].message, "Sample last: why");
}

#[test]
fn a_long_list_keeps_what_needs_a_person() {
    let many = (0..40).map(|n| wait(MOVING, &n.to_string()));
    let report = report(json!({}), many.chain([wait(ODD, "last")]));
    let standing = report.status(at(0)).standing;
    assert!(standing.waits[31].is(&ODD) && !standing.is_ready());
}
