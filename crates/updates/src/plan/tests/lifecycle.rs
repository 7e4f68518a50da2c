//! From the grant to the freed slot, and every way to leave early.

use holdkeeper_api::Flags;
use holdkeeper_api::updates::Phase;
use holdkeeper_api::updates::handshake::{DONE, GRANTED, KEEP_CORDONED, REQUESTED};
use serde_json::{Value, json};

use super::world::{World, cause, object};
use crate::requester::HandshakeState;

/// The node `a` in the middle of its drain.
fn draining(spec: Value) -> World {
    let mut world = World::new(&["a", "b"], spec);
    world
        .add_pod("slow", "a", "ReplicaSet/slow")
        .meta
        .lifecycle
        .edit(|it| it.finalizers = vec!["hold".into()]);
    world.request("a");
    assert_eq!(world.phase("a"), Some(Phase::Draining));
    world
}

#[test]
fn a_drain_that_is_no_longer_wanted_lifts_its_cordon_and_frees_its_slot() {
    let changes: [fn(&mut World); 7] = [
        |world| world.unannotate("a", REQUESTED),
        |world| world.annotate("a", DONE, "t"),
        |world| world.groups.clear(),
        |world| world.label("a", "pool", "other"),
        |world| world.set_group("db", json!({"suspend": true})),
        |world| world.flags = Flags::from([("updates.enabled", "false")]),
        |world| world.flags = Flags::from([("updates.dry-run", "true")]),
    ];
    for (case, change) in changes.into_iter().enumerate() {
        let mut world = draining(json!({}));
        change(&mut world);
        world.workloads.pods.clear();
        world.converge();
        let left = (
            world.granted().len(),
            world.cordoned().len(),
            world.slots().len(),
        );
        assert_eq!(left, (0, 0, 0), "case {case}");
    }
}

#[test]
fn an_uncordon_during_the_drain_grants_nothing() {
    let mut world = draining(json!({}));
    world.change("a", |node| node.unschedulable = false);
    world.workloads.pods.clear();
    assert_eq!(cause(&world.converge(), "a").0, "DrainInterrupted");
    assert!(world.granted().is_empty() && world.slots().is_empty());
}

#[test]
fn a_token_that_changes_before_the_grant_starts_over() {
    let mut world = draining(json!({}));
    world.annotate("a", REQUESTED, "second");
    world.workloads.pods.clear();
    world.converge();
    assert_eq!(world.annotation("a", GRANTED), Some("second"));
}

#[test]
fn a_token_that_changes_after_the_grant_waits_for_the_first() {
    let mut world = World::new(&["a"], json!({}));
    world.request("a");
    world.annotate("a", REQUESTED, "second");
    assert_eq!(cause(&world.after(86_400), "a").0, "TokenChanged");
    assert_eq!(world.annotation("a", GRANTED), Some("t"));
    world.finish("a");
    assert_eq!(
        (world.annotation("a", GRANTED), world.annotation("a", DONE)),
        (Some("second"), None)
    );
}

#[test]
fn a_request_that_is_withdrawn_after_the_grant_does_not_find_the_grant_again() {
    let mut world = World::new(&["a"], json!({"settle": "1m"}));
    world.request("a");
    world.unannotate("a", REQUESTED);
    assert_eq!(
        HandshakeState::of(&world.nodes["a"]),
        HandshakeState::Closing
    );
    world.converge();
    assert_eq!(HandshakeState::of(&world.nodes["a"]), HandshakeState::Free);
    world.request("a");
    assert_eq!((world.granted().len(), world.cordoned().len()), (0, 0));
    world.after(60);
    assert_eq!((world.granted(), world.cordoned()), (vec!["a"], vec!["a"]));
}

#[test]
fn no_timer_frees_a_granted_slot() {
    let mut world = World::new(&["a", "b"], json!({}));
    assert_eq!(world.request("a").wake, "2026-01-05T12:30:00Z".parse().ok());
    world.request("b");
    assert_eq!(cause(&world.after(86_400), "a").0, "UpdateStalled");
    world.set_ready("a", false);
    world.finish("a");
    assert_eq!(cause(&world.after(365 * 86_400), "a").0, "UpdateStalled");
    assert_eq!((world.granted(), world.cordoned()), (vec!["a"], vec!["a"]));
}

#[test]
fn a_granted_node_finishes_without_its_group_or_an_active_controller() {
    let mut world = World::new(&["a"], json!({"settle": "1m"}));
    world.request("a");
    world.groups.clear();
    world.flags = Flags::from([("updates.enabled", "false")]);
    world.finish("a");
    assert_eq!((world.cordoned().len(), world.slots().len()), (0, 1));
    world.after(60);
    assert_eq!((world.phase("a"), world.slots().len()), (None, 0));
}

#[test]
fn only_our_own_cordon_is_lifted() {
    let mut world = World::new(
        &["before", "kept", "later", "ours"],
        json!({"maxUnavailable": 4}),
    );
    world.change("before", |node| node.unschedulable = true);
    world.annotate("kept", KEEP_CORDONED, "");
    for node in world.names() {
        world.request(&node);
    }
    for unschedulable in [false, true] {
        world.change("later", |node| node.unschedulable = unschedulable);
        world.converge();
    }
    for node in world.names() {
        world.finish(&node);
    }
    assert_eq!(world.cordoned(), ["before", "kept", "later"]);
    assert!(world.slots().is_empty());
}

#[test]
fn a_fenced_node_is_never_uncordoned() {
    let mut world = draining(json!({"maxUnavailable": 2}));
    world.request("b");
    world.fenced.extend(world.names());
    world.unannotate("a", REQUESTED);
    let plan = world.finish("b");
    assert_eq!(
        [cause(&plan, "a").0, cause(&plan, "b").0],
        ["NodeFenced"; 2]
    );
    assert_eq!(world.cordoned(), ["a", "b"]);
    world.fenced.clear();
    world.converge();
    assert!(world.cordoned().is_empty());
}

#[test]
fn a_node_that_fails_during_a_drain_holds_back_the_grant() {
    let mut world = draining(json!({}));
    world.set_ready("b", false);
    world.workloads.pods.clear();
    assert_eq!(cause(&world.converge(), "a"), ("BudgetFull", "b"));
    assert_eq!(cause(&world.after(600), "a"), ("DrainTimedOut", "b"));
    assert!(world.granted().is_empty() && world.cordoned().is_empty());
}

#[test]
fn a_flap_restarts_the_settling_even_if_nobody_saw_it() {
    let mut world = World::new(&["a", "b"], json!({"settle": "20s"}));
    world.request("a");
    world.request("b");
    world.finish("a");
    world.after(10);
    world.set_ready("a", false);
    world.set_ready("a", true);
    world.converge();
    world.after(19);
    assert_eq!(world.granted(), ["a"]);
    world.after(1);
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn settling_awaits_the_stateful_pods_that_were_ready_and_are_still_wanted() {
    let mut world = World::new(&["a", "b"], json!({"settle": "20s"}));
    let set = |replicas| {
        vec![object(
            json!({"metadata": {"namespace": "ns", "name": "db"}, "spec": {"replicas": replicas}}),
        )]
    };
    world.add_pod("db-0", "a", "StatefulSet/db").readiness.ready = false;
    world.add_pod("db-1", "a", "StatefulSet/db");
    world.add_pod("db-2", "a", "StatefulSet/db");
    world.workloads.sets = set(3);
    world.request("a");
    assert_eq!(cause(&world.finish("a"), "a"), ("Settling", "db-1"));
    world.add_pod("db-1", "b", "StatefulSet/db");
    assert_eq!(cause(&world.after(1800), "a"), ("UpdateStalled", "db-2"));
    world.workloads.sets = set(2);
    world.converge();
    world.after(19);
    assert_eq!(world.phase("a"), Some(Phase::Settling));
    world.after(1);
    assert_eq!(world.phase("a"), None);
}
