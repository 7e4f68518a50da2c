//! Which of an image's watchers are taken for the node's own.

use std::sync::Arc;

use holdkeeper_api::fencing::Entry;

use super::world::{RBD, World, ip};
use crate::observe::{ClientSurvey, ClusterClients, Observed};

type Surveys = &'static [&'static [u32]];

/// Surveys node a once for each list of watchers, given by their addresses' last numbers, and
/// returns those of its record. The node reports 10.0.0.11, and node b 10.0.0.12.
fn record_after(surveys: Surveys) -> Vec<String> {
    let mut world = World::empty("ceph");
    world.add_node("a", "").set_internal_ip("a", "10.0.0.11");
    world.add_node("b", "").set_internal_ip("b", "10.0.0.12");
    world.attach("db", "a", RBD, "one").settle();
    for numbers in surveys {
        let watchers = numbers.iter().map(|number| Entry {
            address: ip(&format!("10.0.0.{number}")),
            nonce: Some(*number),
        });
        let mut state = world.node_state("a");
        for watcher in watchers.clone() {
            state
                .add_users_of(&world.lister(), watcher.address)
                .unwrap();
        }
        let found = ClusterClients {
            watchers: vec![(Arc::new(world.attachments[0].clone()), watchers.collect())],
            ..ClusterClients::default()
        };
        let clusters = [("one".into(), found)].into();
        world.carry_out(world.plan(&Observed::Survey(Box::new(ClientSurvey {
            state,
            clusters,
        }))));
    }
    let hosts = world.records["a"].knowledge.hosts().into_iter();
    hosts
        .map(|host| host.to_string().replace("10.0.0.", ""))
        .collect()
}

#[test]
fn a_watcher_is_recorded_only_if_it_can_be_no_one_elses() {
    let table: [(&str, Surveys, &[&str]); 11] = [
        ("the only watcher", &[&[50]], &["50"]),
        ("a neighbour's", &[&[12]], &[]),
        ("beside a neighbour's", &[&[50, 12]], &["50"]),
        ("two strangers", &[&[50, 60]], &[]),
        ("one of which leaves", &[&[50, 60], &[50]], &["50"]),
        ("the node's own beside a stranger", &[&[11, 60]], &["11"]),
        ("a stranger who comes later", &[&[50], &[50, 60]], &["50"]),
        ("a stranger who came first", &[&[60], &[11, 60]], &["11"]),
        (
            "a stranger who is left",
            &[&[11, 60], &[60], &[60]],
            &["11"],
        ),
        ("a watch that lapses", &[&[50], &[]], &["50"]),
        ("a new address", &[&[50], &[51]], &["51"]),
    ];
    for (what, surveys, expected) in table {
        assert_eq!(record_after(surveys), expected, "{what}");
    }
}

#[test]
fn only_a_healthy_node_is_surveyed() {
    let is_due = |world: &mut World| ClientSurvey::is_due(&world.node_state("a"));
    assert!(is_due(&mut World::new("ceph")));
    assert!(!is_due(World::new("ceph").die("a")));
    assert!(!is_due(World::new("ceph").taint("a")));
    let mut world = World::new("ceph");
    world.die("a").taint("a").settle();
    assert!(!is_due(world.recover("a").untaint("a")));
}
