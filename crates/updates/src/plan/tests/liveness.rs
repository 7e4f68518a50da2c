//! Nodes that are Ready, and may be dead.

use holdkeeper_api::updates::Phase;
use holdkeeper_api::updates::deckhouse as d8;
use serde_json::{Value, json};

use super::world::{World, cause, object};
use crate::step::Action;

const ALL: [&str; 3] = ["a", "b", "c"];

/// Three nodes with Leases.
fn leased(spec: Value) -> World {
    let mut world = World::new(&ALL, spec);
    world.renew(&ALL);
    world
}

fn grant(world: &mut World, node: &str) {
    world.request(node);
    world.renew(&ALL);
    world.renew(&ALL);
    assert_eq!(world.granted(), [node]);
}

#[test]
fn a_node_returns_only_after_a_renewal_that_follows_done() {
    let mut world = leased(json!({}));
    grant(&mut world, "a");
    world.request("b");
    world.renew(&ALL);
    assert_eq!(cause(&world.finish("a"), "a"), ("AwaitingHeartbeat", ""));
    world.renew(&["b", "c"]);
    assert_eq!(cause(&world.after(20), "a"), ("NodeSilent", "a"));
    world.after(1800);
    assert_eq!(cause(&world.after(1), "a"), ("UpdateStalled", "a"));
    assert_eq!(world.phase("a"), Some(Phase::Granted));
    assert_eq!(world.cordoned(), ["a"]);

    world.renew(&["a"]);
    assert_eq!(world.phase("a"), Some(Phase::Settling));
}

#[test]
fn a_node_returns_only_once_its_not_ready_taint_has_gone() {
    let mut world = World::new(&["a"], json!({}));
    world.request("a");
    let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
    world.change("a", |node| {
        node.taints = vec![serde_json::from_value(taint).unwrap()];
    });
    assert_eq!(cause(&world.finish("a"), "a").0, "Updating");
    world.change("a", |node| node.taints.clear());
    world.converge();
    assert_eq!(world.phase("a"), None);
}

#[test]
fn settling_ends_only_after_later_renewals_by_the_node_and_its_pods_hosts() {
    for last in ["a", "b"] {
        let mut world = leased(json!({"settle": "30s"}));
        let set = json!({"metadata": {"namespace": "ns", "name": "db"}, "spec": {"replicas": 1}});
        world.workloads.sets = vec![object(set)];
        world.add_pod("db-0", "a", "StatefulSet/db");
        grant(&mut world, "a");
        world.add_pod("db-0", "b", "StatefulSet/db");
        world.finish("a");
        world.renew(&ALL);
        world.after(29);
        world.renew(&ALL);
        world.after(1);
        let others: Vec<_> = ALL.into_iter().filter(|node| *node != last).collect();
        assert_eq!(cause(&world.renew(&others), "a").0, "AwaitingHeartbeat");
        world.renew(&[last]);
        assert_eq!((world.phase("a"), world.slots().len()), (None, 0));
    }
}

#[test]
fn a_renewal_that_nobody_saw_in_time_proves_nothing() {
    let mut world = leased(json!({}));
    grant(&mut world, "a");
    world.finish("a");
    world.now += std::time::Duration::from_secs(20);
    world.renew_unseen(&ALL);
    // The new check's write would make a return conflict, so the plan itself must be free of one.
    let actions = world.plan().steps.into_iter().map(|step| step.action);
    assert_eq!(actions.collect::<Vec<_>>(), [Action::CheckHeartbeats]);
    assert_eq!(cause(&world.converge(), "a").0, "AwaitingHeartbeat");
    assert_eq!(world.phase("a"), Some(Phase::Granted));
}

#[test]
fn a_silent_node_holds_back_anothers_cordon_and_grant() {
    let mut world = leased(json!({}));
    world.request("a");
    world.renew(&["a", "b"]);
    assert_eq!(cause(&world.after(20), "a"), ("NodeSilent", "c"));
    assert!(world.cordoned().is_empty());

    world.renew(&ALL);
    world.renew(&["a", "c"]);
    assert_eq!(cause(&world.after(20), "a"), ("NodeSilent", "b"));
    assert_eq!((world.cordoned(), world.granted()), (vec!["a"], vec![]));
    assert_eq!(cause(&world.after(660), "a").0, "DrainTimedOut");
}

#[test]
fn a_silent_node_takes_one_place_in_the_budget() {
    let mut world = leased(json!({"maxUnavailable": 2}));
    world.request("a");
    world.renew(&["b"]);
    world.renew(&["b"]);
    assert_eq!(world.granted(), ["a"]);
    world.request("b");
    assert_eq!(cause(&world.after(20), "b"), ("NodeSilent", "c"));
}

#[test]
fn a_budget_that_no_failure_could_fill_waits_for_no_heartbeat() {
    let mut world = leased(json!({"maxUnavailable": "100%"}));
    world.request("a");
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn deckhouse_approves_no_ready_node_beside_a_silent_one() {
    let mut world = leased(json!({}));
    world.groups.clear();
    world.set_node_group(
        "worker",
        &json!({"update": {"maxConcurrent": 3}}),
        &json!({}),
    );
    world.annotate("a", d8::WAITING, "");
    world.converge();
    world.renew(&["a", "b"]);
    assert!(world.having(d8::APPROVED).is_empty());
    world.renew(&["c"]);
    assert_eq!(world.having(d8::APPROVED), ["a"]);
}

#[test]
fn slow_reconciles_end_in_a_grant_although_no_node_has_a_lease() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.annotate("a", holdkeeper_api::updates::handshake::REQUESTED, "t");
    for _ in 0..20 {
        world.take(&world.plan());
        world.now += std::time::Duration::from_secs(3);
    }
    assert_eq!(world.granted(), ["a"]);
}
