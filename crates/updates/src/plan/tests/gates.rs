//! Gates.

use std::time::Duration;

use holdkeeper_api::k8s::PodPhase;
use holdkeeper_api::updates::Phase;
use holdkeeper_api::updates::handshake::{REQUESTED, SKIP_GATES};
use holdkeeper_api::{Plan, View};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::world::{World, cause, wait_of};
use crate::gates::{Measurement, Outcome};
use crate::step::Step;

fn with_gate(mut gate: Value) -> World {
    gate["name"] = "g".into();
    World::new(&["a", "b"], json!({"gates": [gate]}))
}

fn with_query() -> World {
    with_gate(json!({"prometheus": {"query": "ALERTS"}}))
}

fn closed() -> Outcome {
    Outcome::Closed("the query returns Disk".into())
}

fn states(world: &World, plan: &Plan<Step>) -> Value {
    json!(plan.reports[0].status(world.now))["gates"][0]["state"].clone()
}

fn hold_pod(world: &mut World, node: &str) {
    let pod = world.add_pod("slow", node, "ReplicaSet/slow");
    (pod.meta.lifecycle).edit(|it| it.finalizers = vec!["hold".into()]);
}

#[test]
fn only_an_open_measurement_lets_a_node_go_and_no_timer_does() {
    let mut world = with_query();
    assert_eq!(states(&world, &world.plan()), Value::Null);
    assert_eq!(cause(&world.request("a"), "a").0, "GateStale");
    for (outcome, reason, state) in [
        (closed(), "GateClosed", "Closed"),
        (Outcome::Unknown("refused".into()), "GateUnknown", "Unknown"),
        (Outcome::Broken("no URL".into()), "GateUnknown", "Unknown"),
    ] {
        let plan = world.measure(outcome);
        assert_eq!(
            (cause(&plan, "a").0, states(&world, &plan)),
            (reason, state.into())
        );
    }
    world.after(100_000);
    assert!(world.slots().is_empty());
    world.measure(Outcome::Open);
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn an_open_measurement_expires() {
    let mut world = with_query();
    world.measure(Outcome::Open);
    world.after(3 * 3600);
    assert_eq!(cause(&world.request("a"), "a").0, "GateStale");
}

#[test]
fn a_measurement_counts_only_if_it_began_after_the_last_update() {
    let mut world = with_query();
    world.request_all(&["a", "b"]);
    world.measure(Outcome::Open);
    world.measure(Outcome::Open);
    assert_eq!(cause(&world.finish("a"), "b").0, "GateStale");
    assert!(world.slots().is_empty());
    world.measure(Outcome::Open);
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn open_for_starts_again_after_a_closed_measurement_and_after_an_update() {
    let mut world = with_gate(json!({"prometheus": {"query": "ALERTS"}, "openFor": "2m"}));
    let measure_after = |world: &mut World, seconds| {
        world.after(seconds);
        world.measure(Outcome::Open)
    };
    world.request_all(&["a", "b"]);
    measure_after(&mut world, 0);
    world.measure(closed());
    measure_after(&mut world, 100);
    let plan = measure_after(&mut world, 100);
    assert!(
        wait_of(&plan, "a")
            .message
            .contains("open for less than 2m")
    );
    world.after(100);
    assert!(world.slots().is_empty());
    measure_after(&mut world, 0);
    assert_eq!(world.granted(), ["a"]);

    world.finish("a");
    assert_eq!(cause(&measure_after(&mut world, 100), "b").0, "GateClosed");
    measure_after(&mut world, 20);
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn a_time_field_must_be_young_later_than_the_last_update_and_seen_to_change() {
    let resource = json!({
        "apiVersion": "ceph.rook.io/v1", "kind": "CephCluster", "name": "ceph",
        "field": "health", "values": ["OK"], "timeField": "lastChecked",
    });
    let mut world = with_gate(json!({"resource": resource}));
    let taken = |at: Timestamp| Measurement {
        outcome: Outcome::Open,
        taken_at: Some(at),
    };
    let (start, minute) = (world.now, Duration::from_mins(1));
    world.request_all(&["a", "b"]);
    assert_eq!(
        cause(&world.measure(taken(start - 6 * minute)), "a"),
        ("GateStale", "ceph")
    );
    // The writer's clock is ahead.
    world.measure(taken(start + 2 * minute));
    world.finish("a");
    for frozen in [start + 2 * minute, start + 2 * minute, start] {
        assert_eq!(cause(&world.measure(taken(frozen)), "b").0, "GateStale");
    }
    world.measure(Outcome::Unknown("no answer".into()));
    assert_eq!(
        cause(&world.measure(taken(start + 2 * minute)), "b").0,
        "GateStale"
    );
    world.measure(taken(start + 3 * minute));
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn a_gate_that_closes_before_the_cordon_frees_the_slot() {
    let mut world = with_query();
    world.measure(Outcome::Open);
    world.annotate("a", REQUESTED, "t");
    while world.slots().is_empty() {
        assert!(world.take(&world.plan()));
    }
    assert_eq!(cause(&world.measure(closed()), "a").0, "GateClosed");
    assert!(world.slots().is_empty() && world.cordoned().is_empty());
}

#[test]
fn a_gate_that_closes_during_the_drain_does_not_stop_it() {
    let mut world = with_query();
    hold_pod(&mut world, "a");
    world.request("a");
    world.measure(Outcome::Open);
    world.measure(closed());
    assert_eq!(world.phase("a"), Some(Phase::Draining));
    world.workloads.pods.clear();
    world.converge();
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn a_node_that_is_not_ready_or_has_skip_gates_passes() {
    let mut world = with_query();
    world.measure(closed());
    world.set_ready("a", false);
    world.request("a");
    assert_eq!(world.granted(), ["a"]);
    world.set_ready("a", true);
    world.finish("a");

    world.annotate("b", SKIP_GATES, "other");
    assert_eq!(cause(&world.request("b"), "b").0, "GateClosed");
    world.annotate("b", SKIP_GATES, "t");
    world.converge();
    assert_eq!(world.granted(), ["b"]);
    world.finish("b");
    assert!(world.having(SKIP_GATES).is_empty());
}

#[test]
fn a_blocking_pod_holds_back_only_its_node_and_only_while_it_runs() {
    let selector = json!({"matchLabels": {"app": "job"}});
    let mut world = with_gate(json!({"pods": {"selector": selector, "namespaces": ["ns"]}}));
    world.add_pod("job", "a", "Job/job");
    world.set_ready("a", false);
    assert_eq!(cause(&world.request("a"), "a"), ("BlockingPod", "job"));
    world.set_ready("a", true);
    let plan = world.request("b");
    assert_eq!(
        (world.granted(), states(&world, &plan)),
        (vec!["b"], "Closed".into())
    );
    world.finish("b");
    world.pod("job").phase = PodPhase::Succeeded;
    world.converge();
    assert_eq!(world.granted(), ["a"]);

    let mut world = with_gate(json!({"pods": {"selector": selector, "namespaces": ["ci"]}}));
    world.add_pod("job", "a", "Job/job");
    world.request("a");
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn a_blocking_pod_that_arrives_with_the_cordon_calls_the_drain_off() {
    let mut world = with_gate(json!({"pods": {"selector": {"matchLabels": {"app": "job"}}}}));
    hold_pod(&mut world, "a");
    world.request("a");
    world.add_pod("job", "a", "Job/job");
    assert_eq!(cause(&world.converge(), "a"), ("BlockingPod", "job"));
    assert!(world.cordoned().is_empty() && world.slots().is_empty());
    assert!(world.workloads.pods.iter().any(|pod| pod.name() == "job"));
}
