//! Who goes when.

use holdkeeper_api::k8s::{OUT_OF_SERVICE, Taint};
use holdkeeper_api::updates::handshake::{APPROVED, GRANTED, REQUESTED};
use holdkeeper_api::updates::{Phase, Progress};
use holdkeeper_api::{Reason, View};
use serde_json::json;

use super::world::{World, cause, events, object, wait_of};
use crate::ledger::Ledger;

#[test]
fn a_node_waits_for_one_that_is_unavailable_for_any_cause() {
    let causes: [fn(&mut World); 5] = [
        |world| world.set_ready("c", false),
        |world| world.change("c", |node| node.unschedulable = true),
        |world| {
            world.change("c", |node| {
                node.meta
                    .lifecycle
                    .edit(|it| it.deleted = Some(jiff::Timestamp::UNIX_EPOCH.into()));
            });
        },
        |world| world.fenced.extend(["c".into()]),
        |world| {
            world.change("c", |node| {
                node.taints = vec![Taint {
                    key: OUT_OF_SERVICE.into(),
                    ..Taint::default()
                }];
            });
        },
    ];
    for make_unavailable in causes {
        let mut world = World::new(&["a", "c"], json!({}));
        make_unavailable(&mut world);
        assert_eq!(cause(&world.request("a"), "a"), ("BudgetFull", "c"));
        assert_eq!(world.phase("a"), Some(Phase::Waiting));

        world.fenced.clear();
        world.add_node("c");
        world.converge();
        assert_eq!(world.granted(), ["a"]);
    }
}

#[test]
fn an_unavailable_node_goes_first_and_then_the_oldest_request() {
    let mut world = World::new(
        &["a", "b", "c"],
        json!({"suspend": true, "maxUnavailable": 2}),
    );
    for node in ["b", "a", "c"] {
        assert_eq!(cause(&world.request(node), node), ("Suspended", "db"));
        world.after(1);
    }
    world.set_ready("c", false);
    world.set_group("db", json!({"maxUnavailable": 2}));
    world.converge();
    assert_eq!(world.granted(), ["b", "c"]);
}

#[test]
fn unavailable_nodes_alone_never_hold_more_slots_than_the_limit() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.set_ready("a", false);
    world.set_ready("b", false);
    world.request("a");
    assert_eq!(cause(&world.request("b"), "b"), ("BudgetFull", "a"));
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn a_node_in_two_groups_needs_room_in_both() {
    let mut world = World::new(&["a", "b", "c"], json!({"maxUnavailable": "100%"}));
    world.set_group(
        "rack",
        json!({"nodeSelector": {"matchLabels": {"rack": "1"}}}),
    );
    world.label("a", "rack", "1");
    world.label("b", "rack", "1");
    for node in ["a", "b", "c"] {
        world.request(node);
    }
    assert_eq!(world.granted(), ["a", "c"]);
}

#[test]
fn relabelling_a_holder_frees_nothing() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.request("a");
    world.label("a", "pool", "other");
    assert_eq!(cause(&world.request("b"), "b"), ("BudgetFull", "a"));
    world.finish("a");
    assert_eq!((world.granted(), world.cordoned()), (vec!["b"], vec!["b"]));
}

#[test]
fn a_lost_ledger_is_rebuilt_from_the_nodes() {
    let mut world = World::new(&["a", "b"], json!({"settle": "1m"}));
    world.request("a");
    world.finish("a");
    world.ledger = None;
    assert_eq!(cause(&world.request("b"), "b"), ("BudgetFull", "a"));
    assert!(world.slots().keys().eq(["a"]));
}

#[test]
fn a_record_of_an_unknown_format_holds_its_slot_and_is_left_alone() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.request("a");
    let later = world
        .annotation("a", Progress::ANNOTATION)
        .unwrap()
        .replace(r#""format":1"#, r#""format":2"#);
    world.annotate("a", Progress::ANNOTATION, &later);
    assert_eq!(cause(&world.finish("a"), "a").0, "UnknownRecord");
    world.request("b");
    assert_eq!((world.cordoned(), world.slots().len()), (vec!["a"], 1));

    let ledger = json!({"metadata": {}, "data": {"ledger": r#"{"format": 2, "slots": {}}"#}});
    assert!(serde_json::from_value::<Ledger>(ledger).is_err());
}

#[test]
fn a_deleted_holder_frees_its_slot_and_its_namesake_inherits_nothing() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.request("a");
    world.request("b");
    let former = world.nodes.remove("a").unwrap();
    world.converge();
    assert_eq!(world.granted(), ["b"]);

    world.add_node("a");
    world.change("a", |node| {
        node.meta.annotations = former.meta.annotations.clone();
    });
    assert_eq!(cause(&world.converge(), "a"), ("BudgetFull", "b"));
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn a_grant_made_by_hand_counts_and_is_seen_through() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.annotate("b", GRANTED, "t");
    world.annotate("b", REQUESTED, "t");
    assert_eq!(cause(&world.request("a"), "a"), ("BudgetFull", "b"));
    world.finish("b");
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn manual_approval_counts_only_for_its_token() {
    let mut world = World::new(&["a", "b"], json!({"approval": "Manual"}));
    world.annotate("a", APPROVED, "earlier");
    assert_eq!(cause(&world.request("a"), "a").0, "AwaitingApproval");
    world.annotate("b", APPROVED, "t");
    world.request("b");
    assert_eq!(world.granted(), ["b"]);
    world.finish("b");
    assert_eq!(world.nodes["b"].meta.annotations.iter().count(), 0);
}

#[test]
fn an_overnight_window_belongs_to_the_day_on_which_it_opens() {
    let mut world = World::new(
        &["a"],
        json!({"windows": [{"days": ["friday"], "from": "21:00", "to": "5:00"}]}),
    );
    world.at("2026-01-09T01:00:00Z");
    let plan = world.request("a");
    let opens = "2026-01-09T21:00:00Z".parse().ok();
    assert_eq!(cause(&plan, "a").0, "WindowClosed");
    assert_eq!((plan.wake, wait_of(&plan, "a").deadline), (opens, opens));
    world.at("2026-01-10T01:00:00Z");
    assert_eq!(world.granted(), ["a"]);
}

#[test]
fn a_window_follows_its_zone_across_a_clock_change() {
    let window =
        json!({"days": ["Sun"], "from": "4:00", "to": "5:00", "timeZone": "Europe/Berlin"});
    let mut world = World::new(&["a"], json!({"windows": [window]}));
    world.at("2026-03-28T12:00:00Z");
    assert_eq!(world.request("a").wake, "2026-03-29T02:00:00Z".parse().ok());
}

#[test]
fn a_group_with_an_unknown_zone_stalls_only_its_own_nodes() {
    let mut world = World::new(
        &["a", "b"],
        json!({"windows": [{"from": "0:00", "to": "0:00", "timeZone": "europe/berln"}]}),
    );
    world.set_group(
        "web",
        json!({"nodeSelector": {"matchLabels": {"pool": "web"}}}),
    );
    world.label("b", "pool", "web");
    assert_eq!(cause(&world.request("a"), "a"), ("InvalidSpec", "db"));
    world.request("b");
    assert_eq!(world.granted(), ["b"]);
}

#[test]
fn a_request_that_cannot_be_served_changes_nothing() {
    let mut world = World::new(&["a", "b"], json!({}));
    world.label("a", "pool", "other");
    world.annotate("a", REQUESTED, "t");
    world.annotate("b", REQUESTED, &"x".repeat(129));
    let plan = world.plan();
    assert_eq!(plan.steps, []);
    assert_eq!(events(&plan, "a"), ["NoUpdateGroup"]);
    assert_eq!(cause(&plan, "b").0, "InvalidToken");
}

#[test]
fn a_fence_counts_until_it_is_released() {
    let phases = [
        "Pending",
        "Fencing",
        "Fenced",
        "AwaitingReboot",
        "Releasing",
        "Released",
    ];
    let fences = phases.map(|phase| {
        object(json!({"metadata": {}, "spec": {"nodeName": phase}, "status": {"phase": phase}}))
    });
    let counted = crate::observe::fenced(&fences);
    assert_eq!(
        phases.map(|phase| counted.contains(phase)),
        [true, true, true, true, true, false]
    );
}

#[test]
fn while_an_object_is_unreadable_nothing_starts_and_granted_nodes_finish() {
    let mut world = World::new(&["a", "b", "c", "d"], json!({"maxUnavailable": 4}));
    world
        .add_pod("slow", "b", "ReplicaSet/slow")
        .meta
        .lifecycle
        .edit(|it| it.finalizers = vec!["hold".into()]);
    for node in ["a", "b", "c"] {
        world.request(node);
    }
    let unreadable = world.nodes.remove("c").unwrap();
    world.undecodable = Some(Reason::UNREADABLE.wait(unreadable.object_ref(), "malformed"));
    world.workloads.pods.clear();
    world.request("d");
    let plan = world.finish("a");
    assert_eq!(
        [cause(&plan, "b"), cause(&plan, "d")],
        [("ObjectUnreadable", "c"); 2]
    );
    assert!(world.granted().is_empty() && world.cordoned().is_empty());
    assert!(world.slots().keys().eq(["c"]));
}

#[test]
fn a_full_budget_needs_a_person_only_if_no_update_will_free_it() {
    for (limit, is_needed) in [(1, true), (2, false)] {
        let mut world = World::new(&["a", "b", "c"], json!({"maxUnavailable": limit}));
        world.change("c", |node| node.unschedulable = true);
        world.request("a");
        let plan = world.request("b");
        assert_eq!(cause(&plan, "b"), ("BudgetFull", "c"));
        assert_eq!(wait_of(&plan, "b").needs_person(world.now), is_needed);
    }
}
