//! `fencing.auto-after`.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::fencing::Phase;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Key, Reason, TimeSpan, View};

use super::world::{RBD, World};
use crate::observe::{Observed, TimerInput};

/// Nodes n1, n2 and so on, each with a volume, under a timer of a minute.
fn fleet(size: usize) -> World {
    let mut world = World::empty("ceph");
    for number in 1..=size {
        let name = format!("n{number}");
        world.add_node(&name, &format!("10.0.0.{number}"));
        world.attach(&name, &name, RBD, "one");
    }
    world.set("auto-after", "1m").wait(3600).settle();
    world
}

#[test]
fn a_node_is_fenced_when_its_time_is_up_and_not_before() {
    let mut world = fleet(3);
    let due = TimeSpan::from_secs(60).after(world.die("n1").now);
    assert_eq!(world.wait(59).plan_timer().wake, Some(due));
    assert!(world.settle().fences.is_empty());
    assert_eq!(world.wait(1).settle().blocked(), ["10.0.0.1"]);
}

#[test]
fn a_node_that_recovers_in_the_middle_of_a_reconcile_is_not_fenced() {
    let mut world = fleet(3);
    let nodes = world
        .die("n1")
        .nodes
        .values()
        .cloned()
        .map(Arc::new)
        .collect();
    // As it looks if the kubelet's clock is a minute behind ours.
    world.recover("n1").wait(60);
    let plan = world.plan(&Observed::Timer(TimerInput {
        nodes,
        fences: Vec::new(),
        leases: BTreeMap::new(),
        failed: vec![world.node_state("n1")],
        undecodable: None,
    }));
    assert!(plan.steps.is_empty());
}

#[test]
fn fences_keep_to_the_cap_and_hold_off_when_many_nodes_fail() {
    for (nodes, failed, cap, fenced) in [
        (1, 1, "1", 0),
        (2, 1, "1", 1),
        (2, 2, "9", 0),
        (4, 2, "9", 0),
        (5, 2, "9", 2),
        (7, 3, "2", 2),
        (7, 3, "0", 0),
    ] {
        let mut world = fleet(nodes);
        for number in 1..=failed {
            world.die(&format!("n{number}"));
        }
        world.set("max-concurrent", cap).wait(60).settle();
        assert_eq!(world.blocked().len(), fenced, "{failed} of {nodes}");
        let warned = world.noticed("AutoFenceHeldOff") || world.noticed("AutoFenceQueued");
        assert_eq!(warned, fenced < failed, "{failed} of {nodes}");
    }
}

#[test]
fn the_queue_moves_on_in_order_of_failure() {
    let mut world = fleet(5);
    assert_eq!(
        world.die("n2").die("n1").wait(60).settle().blocked(),
        ["10.0.0.2"]
    );
    assert_eq!(world.reboot("n2").settle().blocked(), ["10.0.0.1"]);
}

#[test]
fn the_last_node_to_return_from_an_outage_gets_the_full_time() {
    let mut world = fleet(3);
    world.die("n1").die("n2").die("n3").wait(600).settle();
    world.recover("n1").recover("n2").wait(30).settle();
    assert!(world.fences.is_empty());
    assert_eq!(world.wait(30).settle().blocked(), ["10.0.0.3"]);
}

#[test]
fn a_fence_that_has_blocked_nothing_is_released_when_its_trigger_ends() {
    let ends: [fn(&mut World); 2] = [|w| _ = w.recover("n1"), |w| _ = w.set("auto-after", "")];
    for end in ends {
        let mut world = fleet(3);
        world.backend_is_up = false;
        end(world.die("n1").wait(60).settle());
        world.backend_is_up = true;
        assert_eq!(world.settle().state().0, Phase::Released);
        assert!(world.blocked().is_empty());
    }
}

#[test]
fn after_confirm_release_a_node_is_not_fenced_again_until_its_next_failure() {
    let mut world = fleet(3);
    world
        .die("n1")
        .wait(60)
        .settle()
        .fence()
        .spec
        .confirm_release = true;
    assert!(world.settle().wait(600).settle().blocked().is_empty());
    world.reboot("n1").settle().die("n1").wait(60);
    assert_eq!(world.settle().blocked(), ["10.0.0.1"]);
}

#[test]
fn an_undecodable_node_stops_automatic_fences_and_is_named_in_the_wait() {
    let mut world = fleet(3);
    world.die("n1").wait(60);
    let unreadable = Node::KIND.object(&Key::cluster("n4"));
    let plan = world.plan(&Observed::Timer(TimerInput {
        nodes: world.nodes.values().cloned().map(Arc::new).collect(),
        fences: Vec::new(),
        leases: BTreeMap::new(),
        failed: vec![world.node_state("n1")],
        undecodable: Some(Reason::UNREADABLE.wait(unreadable.clone(), "")),
    }));
    assert!(plan.steps.is_empty());
    let wait = &plan.reports[0].waits[0];
    assert_eq!(wait.subject.name, "n1");
    assert_eq!(wait.blocker, Some(unreadable));
}
