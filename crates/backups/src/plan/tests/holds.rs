//! What the record of a hold, and a snapshot's consistency, mean for a run.

use holdkeeper_api::backups::{Progress, keys};
use holdkeeper_api::volumes::VersionedAnnotation;
use serde_json::{Value, json};

use super::world::{NOON, World, backup};
use super::{at, decode};
use crate::hooks::{HoldRecord, TaskState};
use crate::step::Step;

/// A schedule whose run has just been recorded, with a part for each claim.
fn running(hooks: &Value, claims: usize) -> World {
    let mut world = World::new(json!({"runOnCreate": true, "hooks": hooks})).with_claims(claims);
    world.reconcile();
    assert!(world.created.is_empty(), "a snapshot came before its hook");
    world
}

fn part(world: &World, index: usize) -> String {
    world.status().runs[0].parts[index].name.to_string()
}

fn set_record(world: &mut World, mut record: Value) {
    record["schedule"] = "ours".into();
    let text = decode::<HoldRecord>(record).encode();
    world.schedule.meta.annotations = [(keys::HOLDS, &*text)].into_iter().collect();
}

fn add_snapshot(world: &mut World, consistency: &str) {
    let annotations = json!({keys::SLOT: NOON, keys::CONSISTENCY: consistency});
    let metadata = json!({"labels": {keys::SCHEDULE_UID: "ours"}, "annotations": annotations});
    let (kind, manifest) = (world.status().runs[0].kind, json!({"metadata": metadata}));
    let snapshot = backup(kind, &part(world, 0), &manifest, at(NOON), Progress::Good);
    world.backups.push(snapshot.into());
}

/// The plan's steps, and the states of the parts in its status or else the run's result.
fn outcome(world: &World) -> (Vec<String>, String) {
    let plan = world.plan();
    let details = plan.reports[0].status(world.now).details;
    let parts = details["runs"][0]["parts"].as_array().into_iter().flatten();
    let states = parts
        .map(|part| &part["state"])
        .chain([&details["lastRun"]["result"]]);
    let states: Vec<_> = states.filter_map(Value::as_str).collect();
    let verb = |step: &Step| step.to_string().split(" db-").next().unwrap().to_owned();
    (plan.steps.iter().map(verb).collect(), states.join(" "))
}

#[test]
fn a_ready_snapshot_counts_only_by_its_mark() {
    for (consistency, steps, expected) in [
        ("Application", &[][..], "Succeeded"),
        ("Crash", &[], "Succeeded"),
        ("Failed", &[], "Failed"),
        ("FromALaterRelease", &[], "Failed"),
        ("Pending", &["mark"], "Created"),
    ] {
        let mut world = running(&json!({"run": "Required"}), 1);
        add_snapshot(&mut world, consistency);
        let (planned, states) = outcome(&world);
        assert_eq!(planned, steps, "{consistency}");
        assert_eq!(states, expected, "{consistency}");
    }
}

#[test]
fn a_hold_on_record_keeps_its_part_uncut_and_the_next_unit_waiting() {
    for (stage, task, steps) in [
        ("Holding", Some(TaskState::Running(None)), &[][..]),
        ("Holding", None, &["record the result of its hold"]),
        ("Thawing", None, &["run after once more"]),
    ] {
        let mut world = running(&json!({"run": "Required"}), 2);
        add_snapshot(&mut world, "Pending");
        let hold = json!({
            "began": NOON, "deadline": NOON, "run": {"slot": NOON},
            "parts": [part(&world, 0)], "pods": [{"name": "p"}], "stage": stage,
        });
        set_record(&mut world, json!({"hold": hold}));
        world.hold_task = task;
        let (planned, states) = outcome(&world);
        assert_eq!(planned, steps, "{stage}");
        assert_eq!(states, "Created Planned", "{stage}");
    }
}

#[test]
fn a_failure_reaches_the_status_before_the_next_unit_begins() {
    let failed = |on_error| {
        let mut world = running(&json!({"run": "Required"}), 2);
        let problem = json!({"cause": "Failed", "pod": "p", "message": ""});
        let finding = json!({"run": {"slot": NOON}, "problem": problem});
        let failure = json!({"finding": finding, "parts": [part(&world, 0)], "onError": on_error});
        set_record(&mut world, json!({"failure": failure}));
        world
    };
    assert_eq!(outcome(&failed("Continue")).0, ["create"]);
    let mut world = failed("Fail");
    assert_eq!(outcome(&world), (vec![], "Planned".to_owned()));
    world.reconcile();
    assert_eq!(outcome(&world).0, ["run the hooks for"]);
}

#[test]
fn a_record_in_an_unknown_format_is_not_acted_on() {
    let mut world = running(&json!({"run": "Required"}), 1);
    world.schedule.meta.annotations = [(keys::HOLDS, r#"{"format": 2}"#)].into_iter().collect();
    assert_eq!(outcome(&world), (vec![], "Planned".to_owned()));
    assert!(world.settle().wait("UnknownRecord").is_some());
}
