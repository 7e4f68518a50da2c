//! One zone at a time, and the preview of a rollout.

use std::sync::Arc;

use holdkeeper_api::updates::handshake::{DONE, SKIP};
use serde_json::{Value, json};

use super::world::{World, cause};
use crate::plan::preview::NodePreview;

const NODES: [&str; 6] = ["a1", "b1", "c1", "a2", "b2", "c2"];

/// Each node's zone is the first letter of its name.
fn zoned(mut spec: Value) -> World {
    (spec["maxUnavailable"], spec["topologyKey"]) = (2.into(), "zone".into());
    let mut world = World::new(&NODES, spec);
    for node in NODES {
        world.label(node, "zone", &node[..1]);
    }
    world
}

#[test]
fn a_zone_is_finished_before_the_one_with_the_oldest_request_begins() {
    let mut world = zoned(json!({}));
    world.add_node("b3");
    world.label("b3", "zone", "b");
    let plan = world.request_all(&["b1", "c1", "a1", "b2", "a2", "c2", "b3"]);
    assert_eq!(cause(&plan, "c1"), ("AwaitingZone", "b1"));
    assert_eq!(world.rollout().zone.unwrap(), "b");
    for expected in [
        ["b1", "b2"].as_slice(),
        &["b3"],
        &["c1", "c2"],
        &["a1", "a2"],
    ] {
        assert_eq!(world.granted(), expected);
        for node in expected {
            world.annotate(node, DONE, "t");
        }
        world.converge();
    }
    assert_eq!(world.rollout().zone, None);
}

#[test]
fn a_zone_whose_nodes_cannot_start_is_left() {
    let mut world = zoned(json!({}));
    world.add_pod("bare", "a2", "");
    world.request_all(&["a1", "a2", "b1"]);
    world.finish("a1");
    assert_eq!(world.granted(), ["b1"]);
}

#[test]
fn a_node_that_is_down_keeps_other_zones_waiting() {
    let mut world = zoned(json!({}));
    world.set_ready("b2", false);
    assert_eq!(
        cause(&world.request_all(&["a1", "b1"]), "a1").0,
        "AwaitingZone"
    );
    assert_eq!(world.granted(), ["b1"]);
    assert_eq!(cause(&world.finish("b1"), "a1"), ("AwaitingZone", "b2"));
}

#[test]
fn with_nodes_down_in_two_zones_only_those_go_and_one_zone_at_a_time() {
    let mut world = zoned(json!({}));
    world.set_ready("a1", false);
    world.set_ready("b1", false);
    let plan = world.request_all(&["a2", "b1", "a1"]);
    assert_eq!(
        (world.granted(), cause(&plan, "a1")),
        (vec!["b1"], ("AwaitingZone", "b1"))
    );
    assert_eq!(cause(&plan, "a2").0, "AwaitingZone");
}

#[test]
fn a_relabelled_node_keeps_its_zone_and_one_without_a_label_waits() {
    let mut world = zoned(json!({}));
    world.add_node("x");
    world.request("a1");
    world.label("a1", "zone", "b");
    assert_eq!(cause(&world.request("b1"), "b1"), ("AwaitingZone", "a1"));
    assert_eq!(cause(&world.request("x"), "x").0, "ZoneMissing");
    world.request("a2");
    assert_eq!(world.granted(), ["a1", "a2"]);
}

#[test]
fn a_failure_in_another_zone_during_the_drain_delays_the_grant() {
    let mut world = zoned(json!({}));
    let pod = world.add_pod("slow", "a1", "ReplicaSet/slow");
    (pod.meta.lifecycle).edit(|it| it.finalizers = vec!["hold".into()]);
    world.request("a1");
    world.set_ready("b1", false);
    world.workloads.pods.clear();
    assert_eq!(cause(&world.converge(), "a1"), ("AwaitingZone", "b1"));
    assert!(world.granted().is_empty());
}

#[test]
fn a_silent_node_in_another_zone_holds_the_cordon_back_whatever_the_budget() {
    let mut world = zoned(json!({}));
    world.renew(&NODES);
    world.request("a1");
    world.renew(&["a1", "a2", "b1", "b2", "c1"]);
    assert!(world.cordoned().is_empty());
    world.renew(&["c2"]);
    assert_eq!(world.cordoned(), ["a1"]);
}

#[test]
fn the_preview_shows_the_order_that_the_rollout_then_takes() {
    let mut world =
        zoned(json!({"canary": {"soak": "0"}, "oneReplicaAtATime": true, "suspend": true}));
    world.add_stateful_set("db", &["b1", "b2"]);
    world.add_pod("bare", "a2", "");
    world.annotate("a1", SKIP, "true");
    world.request_all(&["c2", "b1", "a1", "b2", "a2", "c1"]);
    let preview = world.preview();
    let names = |nodes: &[NodePreview]| -> Vec<String> {
        nodes.iter().map(|it| it.node.to_string()).collect()
    };
    let rounds: Vec<_> = preview.rounds.iter().map(|round| names(round)).collect();
    assert_eq!(rounds, [["c2"], ["c1"], ["b1"], ["b2"]]);
    assert!(preview.rounds[0][0].canary && !preview.rounds[1][0].canary);
    assert_eq!(preview.rounds[2][0].evicts, ["ns/db-0"]);
    let blocked = preview
        .blocked
        .iter()
        .map(|it| it.wait.as_ref().unwrap().reason.as_str());
    assert_eq!(blocked.collect::<Vec<_>>(), ["Skipped", "UnmanagedPod"]);
    assert_eq!(preview.waits[0].reason, "Suspended");

    Arc::make_mut(&mut world.groups[0]).spec.suspend = false;
    world.converge();
    for round in rounds {
        assert_eq!(world.granted(), round);
        if let Some(evicted) = world.evicted.pop() {
            world.add_pod(&evicted, "a1", "StatefulSet/db");
        }
        world.finish(&round[0]);
    }
}
