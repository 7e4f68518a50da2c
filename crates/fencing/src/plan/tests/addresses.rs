//! The address record of a healthy node, and what remains of it when the node fails.

use holdkeeper_api::fencing::Phase;
use serde_json::json;

use super::world::{A, RBD, World, ip, view};
use crate::plan::preview_blocks;

fn unannotated() -> World {
    let mut world = World::empty("network-fence");
    world.add_node("a", "").set_internal_ip("a", "10.1.0.1");
    world.attach("db", "a", RBD, "one").settle();
    world
}

#[test]
fn the_record_follows_a_healthy_node_and_is_frozen_afterwards() {
    let failures: [fn(&mut World); 2] = [|w| _ = w.die("a"), |w| _ = w.taint("a")];
    for fail in failures {
        let mut world = World::new("network-fence");
        world.annotate("a", "10.0.0.21, FD00::21/128").settle();
        fail(&mut world);
        world.annotate("a", "10.0.0.99").settle();
        world.die("a").taint("a").settle();
        assert_eq!(world.blocked(), ["10.0.0.21", "fd00::21"]);
    }
}

#[test]
fn the_record_is_kept_when_its_source_and_the_nodes_volumes_are_gone() {
    let mut world = unannotated();
    world.addons_nodes.push(view(json!({
        "metadata": {"namespace": "ceph", "name": "a-rbd"},
        "spec": {"driver": {"nodeID": "a"}},
        "status": {"networkFenceClientStatus": [{"ClientDetails": [{"cidrs": ["10.0.0.11/32"]}]}]},
    })));
    world.settle().addons_nodes.clear();
    world.settle().die("a").attachments.clear();
    world.node("a").volumes_in_use.clear();
    assert_eq!(world.settle().taint("a").settle().blocked(), [A]);
}

#[test]
fn the_internal_ip_counts_only_under_its_flag() {
    let mut world = unannotated();
    let is_fenceable = |world: &mut World| {
        preview_blocks(&world.settle().node_state("a"))
            .gaps
            .is_empty()
    };
    assert!(!is_fenceable(&mut world));
    assert!(is_fenceable(world.set("use-node-address", "yes")));
    world.set("use-node-address", "no").die("a").taint("a");
    assert_eq!(world.settle().state(), (Phase::Pending, "NoAddress"));
}

#[test]
fn a_dead_node_with_no_address_can_still_be_given_one() {
    let mut world = unannotated();
    world.die("a").taint("a").settle();
    assert_eq!(world.annotate("a", A).settle().blocked(), [A]);
}

#[test]
fn a_bad_annotation_keeps_the_last_good_one_and_makes_the_fence_partial() {
    let mut world = World::new("network-fence");
    world.annotate("a", "10.0.0.0/24").settle();
    assert!(world.noticed("InvalidAddress"));
    world.die("a").taint("a").settle();
    assert_eq!(world.state(), (Phase::Fencing, "Partial"));
    assert_eq!(world.blocked(), [A]);
}

#[test]
fn a_new_node_of_the_same_name_inherits_neither_record_nor_fence() {
    let mut world = World::new("network-fence");
    world.die("a").taint("a").settle();
    world.add_node("a", "10.0.0.31").settle();
    assert_eq!(
        world.records["a"].knowledge.hosts(),
        [ip("10.0.0.31")].into()
    );
    assert!(!world.has_our_taints("a"));
    assert_eq!(world.blocked(), [A]);

    world.set("auto-after", "1m").wait(60).die("a").wait(60);
    assert_eq!(world.settle().blocked(), [A, "10.0.0.31"]);
}

#[test]
fn a_deleted_nodes_record_stays_until_its_fence_is_confirmed() {
    let mut world = World::new("ceph");
    world.backend_is_up = false;
    world.die("a").taint("a").settle().nodes.remove("a");
    assert!(world.settle().records.contains_key("a"));
    world.backend_is_up = true;
    assert_eq!(world.settle().blocked(), [A]);
    assert!(!world.records.contains_key("a"));
}

#[test]
fn a_new_node_of_the_same_name_takes_no_pods_while_it_may_be_blocked() {
    let mut world = World::new("network-fence");
    world.die("a").request("a").settle();
    let is_tainted = |world: &mut World| world.settle().has_our_taints("a");
    assert!(is_tainted(world.add_node("a", A)));
    assert!(is_tainted(world.add_node("a", "")));
    assert!(!is_tainted(world.annotate("a", "10.0.0.31")));
    assert!(is_tainted(world.set_internal_ip("a", A)));

    world.backend_is_up = false;
    world.fence().spec.confirm_release = true;
    assert!(is_tainted(&mut world));
    assert!(is_tainted(world.add_node("a", A)));
    world.backend_is_up = true;
    assert!(!is_tainted(&mut world));
    assert_eq!(world.state().0, Phase::Released);
}
