//! From a taint or a request to a confirmed fence.

use holdkeeper_api::fencing::{Entry, Phase};
use holdkeeper_api::{ConditionStatus, TimeSpan};
use serde_json::json;

use super::world::{A, BACKENDS, RBD, World, ip, view};
use crate::node_facts::Tainted;
use crate::plan::FENCED;

#[test]
fn a_taint_creates_exactly_one_fence() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world.die("a").settle();
        assert!(world.fences.is_empty());
        world.taint("a").settle();
        assert_eq!(world.state(), (Phase::Fenced, "Confirmed"));
        assert_eq!((world.fences.len(), world.blocked()), (1, vec![A.into()]));
        assert!(world.plan_node("a").steps.is_empty());
    }
}

#[test]
fn a_request_taints_only_once_the_backend_has_confirmed() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world.backend_is_up = false;
        world.die("a").request("a").settle().wait(60).settle();
        assert!(matches!(world.state().1, "Unanswered" | "CephFailed"));
        assert_eq!(world.tainted("a"), Tainted::No);
        world.backend_is_up = true;
        assert_eq!(world.settle().tainted("a"), Tainted::ByUs);
    }
}

#[test]
fn only_success_in_the_requested_direction_confirms() {
    for (result, message, reason) in [
        ("Succeeded", "fencing operation successful", "Confirmed"),
        ("Succeeded", "unfencing operation successful", "Unanswered"),
        (
            "Succeeded",
            "NetworkFence operation succeeded",
            "Unanswered",
        ),
        ("", "fencing operation successful", "Unanswered"),
        ("Failed", "rpc error", "NetworkFenceFailed"),
    ] {
        let mut world = World::new("network-fence");
        world.backend_is_up = false;
        world.die("a").taint("a").settle();
        let object = world.network_fences.values_mut().next().unwrap();
        object["status"] = json!({"result": result, "message": message});
        assert_eq!(world.wait(20).settle().state().1, reason, "{message}");
    }
}

#[test]
fn a_network_fence_that_was_edited_or_deleted_is_made_again() {
    let mut world = World::new("network-fence");
    world.die("a").taint("a").settle();
    let made = world.network_fences.clone();
    world.network_fences.values_mut().next().unwrap()["spec"]["fenceState"] = json!("Unfenced");
    world.answer();
    assert_eq!(world.reconcile("a").state().0, Phase::Fencing);
    assert_eq!(world.settle().network_fences, made);
    world.network_fences.clear();
    assert_eq!(world.settle().network_fences, made);
    assert_eq!(world.blocked(), [A]);
    assert!(world.noticed("FenceDrifted"));
}

#[test]
fn an_entry_that_is_lost_or_short_lived_is_renewed() {
    let mut world = World::new("ceph");
    world.die("a").taint("a").settle();
    let whole = world.ceph.blocklist.clone();
    world.ceph.blocklist.clear();
    assert_eq!(world.settle().ceph.blocklist, whole);
    // ceph-csi removes an entry with three years left, with no regard to a reboot.
    let three_years = TimeSpan::from_secs(94_670_856).after(world.now);
    world
        .ceph
        .blocklist
        .insert(Entry::whole(ip(A)), three_years);
    assert_eq!(world.settle().ceph.blocklist, whole);
}

#[test]
fn ceph_is_asked_again_in_every_phase() {
    let mut world = World::new("ceph");
    let check = |world: &mut World, backend_is_up, phase| {
        world.backend_is_up = backend_is_up;
        assert_eq!(world.settle().state().0, phase);
        let soon = TimeSpan::from_secs(15).after(world.now);
        assert_eq!(world.plan_node("a").wake, Some(soon), "{phase:?}");
    };
    check(world.die("a").taint("a"), false, Phase::Pending);
    check(&mut world, true, Phase::Fenced);
    check(world.untaint("a").reboot("a"), false, Phase::Releasing);
}

#[test]
fn a_changed_fsid_makes_the_fenced_condition_unknown() {
    let mut world = World::new("ceph");
    world.die("a").taint("a").settle().ceph.fsid = "another".into();
    let condition = world.settle().fence().status.standing.condition(FENCED);
    assert_eq!(condition.unwrap().status, ConditionStatus::Unknown);
}

#[test]
fn each_cluster_and_driver_gets_its_own_block() {
    let mut world = World::new("network-fence");
    let class = |name, driver, parameters| {
        let spec = json!({"provisioner": driver, "parameters": parameters});
        view(json!({"metadata": {"name": name}, "spec": spec}))
    };
    world.classes = vec![
        class("second", RBD, json!({"clusterID": "two"})),
        class("array", "san.example.com", json!({})),
    ];
    world.attach("logs", "a", RBD, "two");
    world.attach("files", "a", "cephfs.csi.ceph.com", "one");
    world.attach("lun", "a", "san.example.com", "");
    world.settle().die("a").request("a").settle();

    let specs = world.network_fences.values().map(|object| &object["spec"]);
    let mut routes: Vec<_> = specs
        .map(|spec| match spec["networkFenceClassName"].as_str() {
            Some(class) => format!("class {class}"),
            None => format!("{} {}", spec["driver"], spec["parameters"]["clusterID"]),
        })
        .collect();
    routes.sort();
    let expected = [
        r#""cephfs.csi.ceph.com" "one""#,
        r#""rook-ceph.rbd.csi.ceph.com" "one""#,
        "class array",
        "class second",
    ];
    assert_eq!(routes, expected);
    assert_eq!(world.tainted("a"), Tainted::ByUs);
}

#[test]
fn a_node_without_fenceable_volumes_needs_no_fence() {
    let mut world = World::new("network-fence");
    world.attach("disk", "b", "ebs.csi.aws.com", "").settle();
    world.die("b").taint("b").settle();
    assert!(world.fences.is_empty() && world.noticed("NoFenceNeeded"));
}

#[test]
fn a_volume_that_moved_before_the_fence_is_reported() {
    for moved in [false, true] {
        let mut world = World::new("network-fence");
        if moved {
            world.attachments[0].node = "b".into();
        }
        world.die("a").taint("a").settle();
        assert_eq!(world.waits_for("FailoverFirst"), moved);
        assert_eq!(world.blocked(), [A]);
    }
}

#[test]
fn a_restored_fence_is_not_replayed() {
    let mut world = World::new("network-fence");
    world.die("a").request("a").fence().meta.labels =
        [("velero.io/restore-name", "r")].into_iter().collect();
    assert_eq!(world.settle().state().1, "RestoredFromBackup");
    assert!(world.blocked().is_empty());
    assert_eq!(world.taint("a").settle().blocked(), [A]);
}

#[test]
fn the_gate_is_closed_from_the_failure_to_the_confirmation() {
    let mut world = World::new("network-fence");
    let is_closed = |world: &mut World| world.settle().records["a"].gated.contains("db");
    assert!(!is_closed(world.die("a")));
    assert!(is_closed(world.set("attachment-gate", "on")));
    assert!(!is_closed(world.recover("a")));
    world.backend_is_up = false;
    assert!(is_closed(world.die("a").taint("a")));
    world.backend_is_up = true;
    assert!(!is_closed(&mut world));
    // The released fence says nothing about the next failure.
    assert!(!is_closed(world.reboot("a").untaint("a")));
    assert!(is_closed(world.die("a")));
}
