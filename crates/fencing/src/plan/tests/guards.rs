//! What is never blocked, and when the taint is withheld.

use holdkeeper_api::fencing::{Entry, Phase, Sighting};

use super::world::{A, B, BACKENDS, World, ip};
use crate::node_facts::Tainted;

type Change = fn(&mut World);

#[test]
fn a_ready_node_waits_for_force() {
    let triggers: [Change; 2] = [|w| _ = w.taint("a"), |w| _ = w.request("a")];
    for (backend, trigger) in BACKENDS.into_iter().flat_map(|b| triggers.map(|t| (b, t))) {
        let mut world = World::new(backend);
        trigger(&mut world);
        assert_eq!(world.settle().state(), (Phase::Pending, "NodeReady"));
        assert!(world.blocked().is_empty() && !world.has_our_taints("a"));
        world.fence().spec.force = true;
        assert_eq!(world.settle().state(), (Phase::Fenced, "Confirmed"));
    }
}

#[test]
fn a_node_that_returns_before_the_backend_is_asked_is_not_blocked() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world.die("a").request("a").reconcile("a");
        assert_eq!(world.fence().phase(), Phase::Fencing);
        assert!(world.recover("a").settle().blocked().is_empty());
    }
}

#[test]
fn an_address_that_another_uses_is_never_blocked_whole() {
    let users: [(&str, Change); 6] = [
        ("an annotation", |w| _ = w.annotate("b", A)),
        ("an InternalIP", |w| _ = w.set_internal_ip("b", A)),
        ("a record", |w| {
            _ = w.annotate("b", A).settle().annotate("b", "");
        }),
        ("a NotReady node", |w| _ = w.annotate("b", A).die("b")),
        ("Holdkeeper", |w| _ = w.own_addresses.insert(ip(A))),
        ("a monitor", |w| {
            _ = w.ceph.daemons.insert(ip(A), "mon.a".into());
        }),
    ];
    for (backend, (user, change)) in BACKENDS.into_iter().flat_map(|b| users.map(|u| (b, u))) {
        let mut world = World::new(backend);
        change(&mut world);
        world.die("a").request("a").fence().spec.force = true;
        let state = world.settle().state();
        assert_eq!(state, (Phase::Pending, "AddressInUse"), "{user}");
        assert!(world.blocked().is_empty(), "{user}");
        assert_eq!(world.tainted("a"), Tainted::No, "{user}");
    }
}

#[test]
fn a_healthy_nodes_address_in_the_spec_is_refused() {
    let mut world = World::new("network-fence");
    world.die("a").request("a").fence().spec.addresses = vec![A.into(), B.into()];
    assert_eq!(world.settle().state(), (Phase::Fencing, "Partial"));
    assert_eq!(world.blocked(), [A]);
}

#[test]
fn a_daemon_on_the_dead_node_itself_is_only_a_warning() {
    let mut world = World::new("ceph");
    world.ceph.daemons.insert(ip(A), "osd.1".into());
    world.set_internal_ip("a", A).die("a").taint("a").settle();
    assert_eq!(world.blocked(), [A]);
    assert!(world.noticed("CephDaemonOnNode"));
}

#[test]
fn at_a_shared_address_one_client_is_blocked_and_the_taint_needs_force() {
    let mut world = World::new("ceph");
    let client = |nonce| Entry {
        address: ip(A),
        nonce: Some(nonce),
    };
    for (node, nonces) in [("a", vec![1, 2]), ("b", vec![2])] {
        let sighting = Sighting {
            clients: nonces.into_iter().map(client).collect(),
            ..Sighting::default()
        };
        let record = world.records.get_mut(node).unwrap();
        record.knowledge.sightings.insert("one".into(), sighting);
    }
    world.die("a").request("a").settle();
    assert_eq!(world.blocked(), [client(1).to_string()]);
    assert_eq!(world.state(), (Phase::Fencing, "Partial"));
    assert_eq!(world.tainted("a"), Tainted::No);

    world.fence().spec.force = true;
    assert_eq!(world.settle().state(), (Phase::Fenced, "Partial"));
    assert_eq!(world.tainted("a"), Tainted::ByUs);
}

#[test]
fn a_repair_spares_an_address_that_has_passed_to_another_node() {
    let mut world = World::new("ceph");
    world.die("a").taint("a").settle().add_node("c", A);
    world.ceph.blocklist.clear();
    assert_eq!(world.settle().state(), (Phase::Fencing, "AddressInUse"));
    assert!(world.blocked().is_empty());
}

#[test]
fn the_taint_waits_for_every_other_driver_to_be_called_safe() {
    let waivers: [Change; 2] = [
        |w| _ = w.set("safe-drivers", "nfs.csi.k8s.io, EBS.csi.aws.com"),
        |w| w.fence().spec.force = true,
    ];
    // Node a has an RBD volume besides; node b has nothing to block.
    for (node, waive) in ["a", "b"].into_iter().flat_map(|n| waivers.map(|w| (n, w))) {
        let mut world = World::new("network-fence");
        world.attach("disk", node, "ebs.csi.aws.com", "");
        world.set("safe-drivers", "nfs.csi.k8s.io");
        world.die(node).request(node).settle();
        assert!(world.waits_for("UnsafeDriver"));
        assert_eq!(world.tainted(node), Tainted::No);
        waive(&mut world);
        assert_eq!(world.settle().tainted(node), Tainted::ByUs);
    }
}

#[test]
fn a_volume_of_an_unknown_cluster_withholds_the_taint() {
    let mut world = World::new("network-fence");
    world.attach("files", "a", "cephfs.csi.ceph.com", "two");
    world.volumes.pop();
    world.die("a").request("a").settle();
    assert!(world.waits_for("UnknownVolume"));
    assert_eq!(world.tainted("a"), Tainted::No);
}
