//! What a large cluster costs.

use std::sync::atomic::Ordering;

use holdkeeper_api::updates::handshake::{GRANTED, REQUESTED};
use holdkeeper_api::{Flags, Plan, Text, View};
use serde_json::{Value, json};

use super::world::{World, cause, wait_of};
use crate::ledger::{Ledger, Slot};
use crate::step::{Action, Step};

/// Nodes that all ask for an update, with names of this length.
fn requesting(nodes: usize, name_length: usize, spec: Value) -> World {
    let mut world = World::new(&[], spec);
    for number in 0..nodes {
        let name = format!("{number:0>name_length$}");
        world.add_node(&name);
        world.annotate(&name, REQUESTED, "t");
    }
    world
}

fn new_slots(plan: &Plan<Step>) -> impl Iterator<Item = (Text, Slot)> {
    plan.steps.iter().filter_map(|step| match &step.action {
        Action::Reserve(Some(slot)) | Action::Restore(slot) => {
            Some((step.node.name().into(), slot.clone()))
        }
        _ => None,
    })
}

/// For how many nodes one reconcile reads all pods.
fn searches(world: &World) -> usize {
    world.workloads.searches.store(0, Ordering::Relaxed);
    world.plan();
    world.workloads.searches.load(Ordering::Relaxed)
}

#[test]
fn five_thousand_requests_keep_the_ledger_and_the_status_small() {
    let mut world = requesting(5000, 253, json!({"maxUnavailable": "100%"}));
    for group in 0..4 {
        world.set_group(&format!("{group:0>253}"), json!({"maxUnavailable": "100%"}));
    }
    world.take(&world.plan());
    let plan = world.plan();
    let ledger = Ledger {
        slots: new_slots(&plan).collect(),
        ..Ledger::default()
    };
    let bytes = ledger.manifest()["data"]["ledger"].as_str().unwrap().len();
    assert!(
        (Ledger::CAPACITY / 2..Ledger::CAPACITY).contains(&bytes),
        "{bytes}"
    );
    assert_eq!(cause(&plan, &world.names()[4999]).0, "LedgerFull");
    let status = json!(plan.reports[0].status(world.now));
    assert_eq!(status["waiting"], 5000);
    assert!(status.to_string().len() < 64 * 1024);
}

#[test]
fn the_ledger_takes_512_slots_even_if_more_nodes_were_granted_by_hand() {
    let mut world = requesting(600, 3, json!({}));
    for node in world.names() {
        world.annotate(&node, GRANTED, "t");
    }
    world.take(&world.plan());
    assert_eq!(new_slots(&world.plan()).count(), 512);
}

#[test]
fn a_reconcile_searches_only_the_nodes_that_could_start() {
    assert_eq!(searches(&requesting(5000, 4, json!({}))), 32);
    assert_eq!(
        searches(&requesting(5000, 4, json!({"maxUnavailable": "100%"}))),
        512
    );
}

#[test]
fn blocked_nodes_are_searched_once_and_hold_up_no_other() {
    let mut world = requesting(200, 3, json!({}));
    for node in &world.names()[..199] {
        world.add_pod(node, node, "");
    }
    assert_eq!(searches(&world), 32);
    assert_eq!(cause(&world.converge(), "000"), ("UnmanagedPod", "000"));
    assert_eq!((world.granted(), searches(&world)), (vec!["199"], 0));
}

#[test]
fn a_node_behind_hundreds_of_blocked_ones_gets_its_turn_and_each_says_what_blocks_it() {
    let reasons = [
        "UnmanagedPod",
        "PodCannotBeEvicted",
        "VolumeAttachmentStuck",
    ];
    let mut world = requesting(302, 3, json!({}));
    let names = world.names();
    let blocked = || names[..300].iter().zip(reasons.into_iter().cycle());
    for (node, reason) in blocked() {
        match reason {
            "UnmanagedPod" => {
                world.add_pod(node, node, "");
            }
            "PodCannotBeEvicted" => {
                world.add_pod(node, node, "ReplicaSet/web");
                world.add_budget(node, node, 1);
            }
            _ => {
                world.attach(node).node = node.as_str().into();
                world.workloads.lost_volumes.insert(node.clone());
            }
        }
    }
    let plan = world.converge();
    assert_eq!(world.granted(), ["300"]);
    assert_eq!(cause(&plan, "301"), ("BudgetFull", "300"));

    world.workloads.pods.retain(|pod| pod.name() != "298");
    world.finish("300");
    assert_eq!(world.granted(), ["298"]);
    world.finish("298");
    assert_eq!(world.granted(), ["301"]);

    // While the budget is free, every blocked node is reached, and reports its own obstacle.
    let plan = world.finish("301");
    for (node, reason) in blocked().filter(|(node, _)| node.as_str() != "298") {
        assert_eq!(cause(&plan, node), (reason, node.as_str()));
    }
}

#[test]
fn each_group_with_room_adds_only_its_next_node_to_the_search() {
    let mut world = requesting(500, 3, json!({"maxUnavailable": "100%"}));
    for (number, node) in world.names().iter().enumerate() {
        let rack = (number / 50).to_string();
        world.label(node, "rack", &rack);
        world.set_group(
            &rack,
            json!({"nodeSelector": {"matchLabels": {"rack": rack}}}),
        );
    }
    assert_eq!(searches(&world), 32 + 9);
}

#[test]
fn a_group_past_the_limit_starts_nothing_and_finishes_what_it_granted() {
    let mut world = World::new(&["a", "b"], json!({"maxUnavailable": 2}));
    world.flags = Flags::from([("updates.max-nodes", "2")]);
    world.request("a");
    world.add_node("c");
    assert_eq!(cause(&world.request("b"), "b").0, "TooManyNodes");
    assert_eq!(world.granted(), ["a"]);

    let plan = world.finish("a");
    assert_eq!(cause(&plan, "db").0, "TooManyNodes");
    assert!(world.cordoned().is_empty() && world.slots().is_empty());

    world.nodes.remove("c");
    world.converge();
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn a_drain_goes_on_when_its_group_outgrows_the_limit() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.flags = Flags::from([("updates.max-nodes", "2")]);
    let slow = world.add_pod("slow", "a", "ReplicaSet/slow");
    slow.meta
        .lifecycle
        .edit(|it| it.finalizers = vec!["hold".into()]);
    world.request("a");
    world.add_node("c");
    world.converge();
    assert_eq!((world.cordoned(), world.granted()), (vec!["a"], vec![]));

    world.workloads.pods.clear();
    world.converge();
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn a_reserved_slot_stands_when_its_group_outgrows_the_limit() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.flags = Flags::from([("updates.max-nodes", "2")]);
    world.annotate("a", REQUESTED, "t");
    while world.slots().is_empty() {
        assert!(world.take(&world.plan()));
    }
    assert!(world.cordoned().is_empty());

    world.add_node("c");
    world.converge();
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn the_limit_is_the_largest_cluster_that_kubernetes_supports() {
    let plan = requesting(5001, 4, json!({})).plan();
    let wait = wait_of(&plan, "db");
    assert_eq!(
        wait.message,
        "the group has 5001 nodes, and the limit is 5000"
    );
    assert_eq!(new_slots(&plan).count(), 0);
}
