//! Canaries.

use holdkeeper_api::updates::FailureReason::{CanaryNotReady, CanaryRebooted};
use holdkeeper_api::updates::handshake::{FAILED, REQUESTED};
use serde_json::{Value, json};

use super::world::{World, cause};
use crate::gates::Outcome;

fn with_canary(canary: &Value) -> World {
    World::new(
        &["a", "b", "c", "d"],
        json!({"maxUnavailable": 2, "canary": canary}),
    )
}

#[test]
fn the_first_request_soaks_without_a_slot_and_then_vouches_for_a_day() {
    let mut world = with_canary(&json!({}));
    assert_eq!(
        cause(&world.request_all(&["a", "b", "c"]), "b"),
        ("AwaitingCanary", "a")
    );
    assert_eq!(cause(&world.finish("a"), "b").0, "Soaking");
    world.after(3599);
    assert!(world.slots().is_empty());
    world.after(1);
    assert_eq!(world.granted(), ["b", "c"]);
    world.finish("b");
    world.finish("c");

    world.after(22 * 3600);
    world.request("d");
    assert_eq!((world.granted(), world.rollout().canary), (vec!["d"], None));
    world.finish("d");
    world.after(2 * 3600);
    assert_eq!(
        cause(&world.request_all(&["c", "a"]), "a"),
        ("AwaitingCanary", "c")
    );
}

#[test]
fn requests_that_outlast_a_window_need_no_new_canary() {
    let windows = json!([{"days": ["Mon"], "from": "12:00", "to": "12:30"}]);
    let spec = json!({"maxUnavailable": 2, "canary": {"validFor": "1h"}, "windows": windows});
    let mut world = World::new(&["a", "b", "c"], spec);
    world.request_all(&["a", "b", "c"]);
    world.finish("a");
    assert_eq!(cause(&world.after(3600), "b").0, "WindowClosed");
    world.at("2026-01-12T12:00:00Z");
    assert_eq!(world.granted(), ["b", "c"]);
}

#[test]
fn a_request_keeps_its_time_when_its_drain_is_called_off() {
    let mut world = with_canary(&json!({"soak": "1m", "validFor": "2m"}));
    let pod = world.add_pod("slow", "b", "ReplicaSet/slow");
    (pod.meta.lifecycle).edit(|it| it.finalizers = vec!["hold".into()]);
    world.request_all(&["a", "b"]);
    world.finish("a");
    world.after(60);
    world.after(600);
    world.workloads.pods.clear();
    world.after(60);
    assert_eq!((world.granted(), world.rollout().canary), (vec!["b"], None));
}

#[test]
fn the_soak_begins_when_the_last_picked_node_has_settled() {
    let mut world = with_canary(&json!({"nodeSelector": {"matchLabels": {"canary": "yes"}}}));
    world.label("c", "canary", "yes");
    world.label("d", "canary", "yes");
    assert_eq!(cause(&world.request("a"), "a"), ("AwaitingCanary", "db"));
    world.request("c");
    world.finish("c");
    world.after(3000);
    world.request("d");
    assert_eq!(cause(&world.after(1000), "a"), ("AwaitingCanary", "d"));
    world.finish("d");
    assert_eq!(cause(&world.after(3599), "a").0, "Soaking");
    world.after(1);
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn a_canary_that_fails_its_soak_halts_the_group() {
    type Harm = fn(&mut World);
    let flap: Harm = |world| {
        world.set_ready("a", false);
        world.set_ready("a", true);
    };
    let harms: [(Harm, _); 3] = [
        (|world| world.set_ready("a", false), CanaryNotReady),
        (flap, CanaryNotReady),
        (
            |world| world.change("a", |node| node.boot_id = "new".into()),
            CanaryRebooted,
        ),
    ];
    for (harm, reason) in harms {
        let mut world = with_canary(&json!({}));
        world.request_all(&["a", "b", "c"]);
        world.finish("a");
        world.after(10);
        harm(&mut world);
        assert_eq!(cause(&world.converge(), "b").0, "Halted");
        assert_eq!(world.rollout().failures[0].reason, reason);
        world.set_ready("a", true);
        assert_eq!(cause(&world.after(7200), "b").0, "Halted");
        world.resume("1");
        assert_eq!(cause(&world.converge(), "c"), ("AwaitingCanary", "b"));
    }
}

#[test]
fn one_failed_canary_halts_whatever_halt_after_says() {
    let mut world = World::new(&["a", "b"], json!({"canary": {}, "haltAfter": 5}));
    world.request_all(&["a", "b"]);
    world.annotate("a", FAILED, "t");
    assert_eq!(cause(&world.finish("a"), "b").0, "Halted");
}

#[test]
fn a_canary_that_is_deleted_or_withdrawn_is_replaced() {
    let mut world = with_canary(&json!({}));
    world.request_all(&["a", "b", "c", "d"]);
    world.finish("a");
    world.add_node("a");
    assert_eq!(cause(&world.converge(), "c"), ("AwaitingCanary", "b"));
    world.unannotate("b", REQUESTED);
    assert_eq!(cause(&world.converge(), "d"), ("AwaitingCanary", "c"));
    assert_eq!(world.rollout().halted_at, None);
}

#[test]
fn a_gate_that_closes_starts_the_soak_again() {
    let gates = json!([{"name": "g", "prometheus": {"query": "ALERTS"}}]);
    let mut world = World::new(&["a", "b"], json!({"canary": {}, "gates": gates}));
    world.request_all(&["a", "b"]);
    world.measure(Outcome::Open);
    world.finish("a");
    world.after(3000);
    assert_eq!(
        cause(&world.measure(Outcome::Unknown("down".into())), "b").0,
        "GateUnknown"
    );
    world.measure(Outcome::Open);
    assert_eq!(cause(&world.after(3599), "b").0, "Soaking");
    world.after(1);
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn a_node_that_is_down_does_not_wait_for_a_canary() {
    let mut world = with_canary(&json!({"nodeSelector": {"matchLabels": {"canary": "yes"}}}));
    world.set_ready("b", false);
    assert_eq!(cause(&world.request("a"), "a").0, "AwaitingCanary");
    world.request("b");
    assert_eq!(world.slots().len(), 1);
    assert_eq!(world.rollout().canary, None);
}
