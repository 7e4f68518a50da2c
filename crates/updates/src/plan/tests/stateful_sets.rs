//! `oneReplicaAtATime`.

use holdkeeper_api::updates::handshake::REQUESTED;
use serde_json::json;

use super::world::{World, cause};

fn guarded() -> World {
    World::new(
        &["a", "b", "c", "d"],
        json!({"maxUnavailable": 3, "oneReplicaAtATime": true}),
    )
}

#[test]
fn nodes_that_share_a_stateful_set_take_turns_and_others_go_meanwhile() {
    let mut world = guarded();
    world.add_stateful_set("db", &["a", "b"]);
    world.add_stateful_set("single", &["c"]);
    let plan = world.request_all(&["a", "b", "c"]);
    assert_eq!(
        (world.granted(), cause(&plan, "b")),
        (vec!["a", "c"], ("AwaitingReplica", "a"))
    );

    // The slot remembers the set after its pod has moved on.
    world.add_pod("db-0", "d", "StatefulSet/db");
    assert_eq!(cause(&world.converge(), "b"), ("AwaitingReplica", "a"));
    world.finish("a");
    assert_eq!(world.granted(), ["b", "c"]);
}

#[test]
fn an_unready_or_missing_replica_elsewhere_holds_a_ready_node_back() {
    let mut world = guarded();
    world.add_stateful_set("db", &["a", "b"]);
    world.pod("db-1").readiness.ready = false;
    assert_eq!(cause(&world.request("a"), "a"), ("ReplicaNotReady", "db-1"));
    world.workloads.pods.pop();
    assert_eq!(cause(&world.converge(), "a"), ("ReplicaNotReady", "db"));
    assert!(world.slots().is_empty());

    world.set_ready("a", false);
    world.pod("db-0").readiness.ready = false;
    world.converge();
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn two_replicas_on_one_node_are_evicted_one_after_the_other() {
    let mut world = guarded();
    world.add_stateful_set("db", &["a", "a"]);
    assert_eq!(cause(&world.request("a"), "a"), ("ReplicaNotReady", "db"));
    assert_eq!(world.evicted, ["db-0"]);
    world.add_pod("db-0", "b", "StatefulSet/db");
    world.converge();
    assert_eq!((world.evicted.len(), world.granted()), (2, vec!["a"]));
}

#[test]
fn a_replica_that_lands_on_a_reserved_node_makes_it_give_way() {
    let mut world = guarded();
    world.add_stateful_set("db", &["a", "c"]);
    world.request("a");
    world.annotate("b", REQUESTED, "t");
    while world.slots().len() < 2 {
        assert!(world.take(&world.plan()));
    }
    world.add_pod("db-0", "b", "StatefulSet/db");
    assert_eq!(cause(&world.converge(), "b"), ("AwaitingReplica", "a"));
    assert_eq!((world.slots().len(), world.cordoned()), (1, vec!["a"]));
}
