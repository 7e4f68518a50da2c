//! The marks for autoscalers and load balancers.

use holdkeeper_api::Flags;
use holdkeeper_api::k8s::Taint;
use holdkeeper_api::updates::Mark::{self, ClusterAutoscaler, Karpenter, LoadBalancers};
use holdkeeper_api::updates::handshake::{REQUESTED, SKIP};
use serde_json::{Value, json};

use super::world::{World, cause};

const ALL: [Mark; 3] = [ClusterAutoscaler, Karpenter, LoadBalancers];

fn marking(mut spec: Value) -> World {
    spec["marks"] = json!({"autoscalers": true, "loadBalancers": true});
    World::new(&["a", "b"], spec)
}

fn marks(world: &World, node: &str) -> Vec<Mark> {
    (ALL.into_iter()
        .filter(|mark| mark.value_on(&world.nodes[node]).is_some()))
    .collect()
}

#[test]
fn evictions_follow_the_delay_and_each_mark_goes_in_its_turn() {
    let mut world = marking(json!({"settle": "1m", "drain": {"timeout": "20s"}}));
    world.add_pod("web", "a", "ReplicaSet/web");
    assert_eq!(cause(&world.request("a"), "a").0, "LeavingLoadBalancers");
    world.after(29);
    assert_eq!((marks(&world, "a"), world.evicted.len()), (ALL.into(), 0));
    world.after(1);
    assert_eq!(world.granted(), ["a"]);
    world.finish("a");
    assert_eq!(marks(&world, "a"), [ClusterAutoscaler, Karpenter]);
    world.after(60);
    assert!(marks(&world, "a").is_empty() && world.slots().is_empty());
}

#[test]
fn the_marks_go_on_every_way_out_whoever_set_the_cordon() {
    let ways: [fn(&mut World); 5] = [
        |world| world.unannotate("a", REQUESTED),
        |world| world.annotate("a", SKIP, "true"),
        |world| world.groups.clear(),
        |world| world.flags = Flags::from([("updates.enabled", "false")]),
        |world| world.label("a", "pool", "other"),
    ];
    for (way, cordoned) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        for granted in [false, true] {
            let mut world = marking(json!({}));
            world.change("a", |node| node.unschedulable = cordoned);
            world.request("a");
            world.after(if granted { 30 } else { 0 });
            assert_eq!(marks(&world, "a"), ALL);
            way(&mut world);
            if granted {
                world.finish("a");
            }
            world.converge();
            assert_eq!(
                (marks(&world, "a"), world.nodes["a"].unschedulable),
                (vec![], cordoned)
            );
        }
    }
}

#[test]
fn a_mark_that_was_there_before_or_has_another_value_now_stays() {
    let mut world = marking(json!({}));
    world.annotate("a", Karpenter.key(), "true");
    world.request("a");
    world.after(30);
    world.label("a", LoadBalancers.key(), "karpenter");
    world.finish("a");
    assert_eq!(marks(&world, "a"), [Karpenter, LoadBalancers]);
}

#[test]
fn the_last_ready_node_stays_in_the_load_balancers() {
    let mut world = marking(json!({"maxUnavailable": 2}));
    world.request_all(&["a", "b"]);
    assert_eq!(marks(&world, "a"), ALL);
    assert_eq!(marks(&world, "b"), [ClusterAutoscaler, Karpenter]);
}

#[test]
fn a_canary_keeps_the_autoscalers_marks_until_its_soak_ends_in_any_way() {
    let ways: [fn(&mut World); 3] = [
        |world| drop(world.after(3600)),
        |world| world.set_ready("a", false),
        |world| world.groups.clear(),
    ];
    for way in ways {
        let mut world = marking(json!({"canary": {}}));
        world.request("a");
        world.after(30);
        world.finish("a");
        assert_eq!(
            (marks(&world, "a"), world.slots().len()),
            (vec![ClusterAutoscaler, Karpenter], 0)
        );
        way(&mut world);
        world.converge();
        assert!(world.nodes["a"].meta.annotations.is_empty());
    }
}

#[test]
fn a_node_that_an_autoscaler_is_removing_gets_no_slot_and_is_unavailable() {
    let taint = |world: &mut World| {
        let taint = Taint {
            key: "karpenter.sh/disrupted".into(),
            ..Taint::default()
        };
        world.change("a", |node| node.taints.push(taint));
    };
    let mut world = marking(json!({}));
    taint(&mut world);
    assert_eq!(cause(&world.request("b"), "b"), ("BudgetFull", "a"));
    assert_eq!(cause(&world.request("a"), "a").0, "NodeBeingRemoved");

    let mut world = World::new(&["a"], json!({}));
    taint(&mut world);
    world.request("a");
    assert_eq!(world.granted(), ["a"]);
}
