//! Failures, halts and resumes.

use std::sync::Arc;

use holdkeeper_api::updates::FailureReason::{NodeFenced, UpdateFailed, UpdateStalled};
use holdkeeper_api::updates::handshake::{DONE, FAILED};
use holdkeeper_api::updates::{Ledger, Progress};
use serde_json::json;

use super::world::{World, cause};
use crate::step::Action;

fn halting(after: u8) -> World {
    World::new(
        &["a", "b", "c", "d"],
        json!({"maxUnavailable": 2, "haltAfter": after}),
    )
}

#[test]
fn each_kind_of_failure_halts_until_a_new_resume() {
    for reason in [UpdateFailed, NodeFenced, UpdateStalled] {
        let mut world = halting(1);
        world.resume("old");
        world.request("a");
        match reason {
            UpdateFailed => world.annotate("a", FAILED, "t"),
            NodeFenced => world.fenced.extend(["a".into()]),
            _ => drop(world.after(1800)),
        }
        assert_eq!(cause(&world.request("b"), "b"), ("Halted", "db"));
        assert_eq!(world.rollout().failures[0].reason, reason);

        world.fenced.clear();
        world.finish("a");
        world.nodes.remove("a");
        assert_eq!(cause(&world.converge(), "db"), ("Halted", "a"));
        assert!(world.slots().is_empty());
        world.resume("new");
        world.converge();
        assert_eq!(
            (world.granted(), world.rollout().failures),
            (vec!["b"], vec![])
        );
    }
}

#[test]
fn failures_add_up_across_good_updates_and_each_counts_once() {
    let mut world = halting(2);
    world.request_all(&["a", "b", "c"]);
    world.annotate("a", FAILED, "t");
    world.finish("b");
    world.after(1000);
    world.finish("c");
    world.after(1000);
    assert_eq!(
        (world.rollout().failures.len(), world.rollout().halted_at),
        (1, None)
    );

    world.request("d");
    world.annotate("d", FAILED, "t");
    assert_eq!(cause(&world.converge(), "db").0, "Halted");
    // Both are still failing.
    world.resume("1");
    world.converge();
    assert_eq!(
        (world.rollout().failures.len(), world.rollout().halted_at),
        (0, None)
    );
    world.finish("a");
    world.finish("d");
    assert!(world.rollout().cleared_failures.is_empty() && world.having(FAILED).is_empty());
}

#[test]
fn a_failed_node_is_held_until_the_ledger_has_its_failure() {
    let mut world = halting(1);
    world.request("a");
    world.annotate("a", FAILED, "t");
    world.annotate("a", DONE, "t");
    for _ in 0..10 {
        let mut plan = world.plan();
        plan.steps
            .retain(|step| !matches!(step.action, Action::Record(_)));
        world.take(&plan);
    }
    assert_eq!(world.cordoned(), ["a"]);
    world.converge();
    assert!(world.slots().is_empty() && world.rollout().halted_at.is_some());
}

#[test]
fn a_halt_calls_drains_off_and_a_drain_that_times_out_is_no_failure() {
    let mut world = halting(1);
    let pod = world.add_pod("slow", "b", "ReplicaSet/slow");
    (pod.meta.lifecycle).edit(|it| it.finalizers = vec!["hold".into()]);
    world.request("b");
    world.after(600);
    assert!(world.rollout().failures.is_empty());

    let pod = world.add_pod("slower", "c", "ReplicaSet/slow");
    (pod.meta.lifecycle).edit(|it| it.finalizers = vec!["hold".into()]);
    world.request_all(&["a", "c"]);
    assert_eq!(world.cordoned(), ["a", "c"]);
    world.annotate("a", FAILED, "t");
    world.converge();
    assert_eq!(world.cordoned(), ["a"]);
}

#[test]
fn an_update_that_ended_while_no_leader_ran_has_not_stalled() {
    let mut world = halting(1);
    world.request("a");
    world.renew(&["a"]);
    world.annotate("a", DONE, "t");
    world.after(7200);
    world.renew(&["a"]);
    assert!(world.cordoned().is_empty() && world.rollout().failures.is_empty());
}

#[test]
fn a_lost_ledger_is_rebuilt_from_the_status() {
    let mut world = halting(1);
    world.request("a");
    world.annotate("a", FAILED, "t");
    let status = json!(world.finish("a").reports[0].status(world.now));
    Arc::make_mut(&mut world.groups[0]).status = serde_json::from_value(status).unwrap();
    world.ledger = None;
    assert_eq!(cause(&world.request("b"), "b").0, "Halted");
    assert_eq!(world.rollout().failures.len(), 1);
}

#[test]
fn a_group_without_the_new_fields_keeps_the_released_records() {
    let mut world = World::new(&["a"], json!({}));
    world.request("a");
    world.annotate("a", FAILED, "t");
    world.converge();
    let manifest = world.ledger.as_ref().unwrap().manifest();
    let slots = (world.slots().into_iter()).map(|(node, slot)| (node, slot.base));
    assert_eq!(manifest, Ledger::manifest(&slots.collect()));
    let progress = world.annotation("a", Progress::ANNOTATION).unwrap();
    assert!(
        !progress.contains("marks") && !progress.contains("requestedAt"),
        "{progress}"
    );
}
