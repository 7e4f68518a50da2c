//! When a fence is lifted, and what is left.

use std::sync::Arc;

use holdkeeper_api::TimeSpan;
use holdkeeper_api::fencing::{Entry, Phase};

use super::world::{A, BACKENDS, RBD, World, ip};
use crate::node_facts::Tainted;
use crate::observe::Observed;

/// Applies each word of `story` to the fenced node a.
fn play(world: &mut World, story: &str) {
    for word in story.split_whitespace() {
        match word {
            "untaint" => _ = world.untaint("a"),
            "recover" => _ = world.recover("a"),
            "reboot" => _ = world.reboot("a"),
            "boot-unready" => _ = world.reboot("a").die("a"),
            "lose-boot-id" => world.node("a").boot_id = "".into(),
            "on-untaint" => _ = world.set("release", "on-untaint"),
            "confirm" => world.fence().spec.confirm_release = true,
            "delete-node" => _ = world.nodes.remove("a"),
            "replace-node" => _ = world.add_node("a", A),
            "delete-fence" => _ = world.delete_fence(),
            _ => panic!("{word}"),
        }
        world.settle();
    }
}

fn check(trigger: fn(&mut World), table: &[(&str, Phase)]) {
    for backend in BACKENDS {
        for (story, phase) in table {
            let mut world = World::new(backend);
            trigger(world.die("a"));
            play(world.settle(), story);
            let released = *phase == Phase::Released;
            assert_eq!(world.state().0, *phase, "{backend}: {story}");
            assert_eq!(world.blocked().is_empty(), released, "{backend}: {story}");
            if !story.contains("-node") {
                assert_eq!(world.has_our_taints("a"), !released, "{backend}: {story}");
            }
            assert!(!released || world.network_fences.is_empty());
        }
    }
}

#[test]
fn a_fence_under_someone_elses_taint_is_released_only_after_it_is_removed() {
    check(
        |world| _ = world.taint("a"),
        &[
            ("reboot", Phase::Fenced),
            ("confirm", Phase::Fenced),
            ("on-untaint recover", Phase::Fenced),
            ("delete-fence", Phase::Fenced),
            ("delete-node", Phase::Fenced),
            ("replace-node reboot", Phase::Fenced),
            ("recover untaint", Phase::AwaitingReboot),
            ("recover untaint lose-boot-id", Phase::AwaitingReboot),
            ("untaint delete-fence", Phase::AwaitingReboot),
            ("untaint reboot", Phase::Released),
            ("reboot untaint", Phase::Released),
            ("untaint confirm", Phase::Released),
            ("on-untaint untaint", Phase::Released),
            ("delete-node confirm", Phase::Released),
        ],
    );
}

#[test]
fn a_fence_under_our_taint_is_released_by_reboot_confirmation_or_on_untaint() {
    check(
        |world| _ = world.request("a"),
        &[
            ("recover", Phase::Fenced),
            ("boot-unready", Phase::Fenced),
            ("on-untaint recover", Phase::Fenced),
            ("delete-fence recover", Phase::Fenced),
            ("delete-node", Phase::Fenced),
            ("untaint", Phase::AwaitingReboot),
            ("reboot", Phase::Released),
            ("confirm", Phase::Released),
            ("on-untaint untaint", Phase::Released),
        ],
    );
}

#[test]
fn our_taints_stay_until_the_backend_has_unfenced() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world.die("a").request("a").settle().backend_is_up = false;
        assert_eq!(world.reboot("a").settle().state().0, Phase::Releasing);
        assert_eq!(world.tainted("a"), Tainted::ByUs);
    }
}

#[test]
fn a_taint_that_returns_during_the_release_brings_the_fence_back() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world
            .set("release", "on-untaint")
            .die("a")
            .taint("a")
            .settle();
        world.untaint("a").reconcile("a").reconcile("a").answer();
        assert!(world.blocked().is_empty());
        assert_eq!(world.taint("a").settle().blocked(), [A]);
        assert_eq!((world.fences.len(), world.state().0), (1, Phase::Fenced));
    }
}

#[test]
fn a_tainted_node_is_blocked_even_if_its_fence_is_deleted_first() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world
            .die("a")
            .taint("a")
            .reconcile("a")
            .reconcile("a")
            .delete_fence();
        assert_eq!(world.settle().blocked(), [A]);
    }
}

#[test]
fn an_address_stays_blocked_until_its_last_fence_goes() {
    for backend in BACKENDS {
        let mut world = World::new(backend);
        world
            .annotate("b", A)
            .attach("logs", "b", RBD, "one")
            .settle();
        world.die("a").die("b").taint("a").taint("b").settle();
        assert_eq!(world.reboot("a").untaint("a").settle().blocked(), [A]);
        assert!(world.reboot("b").untaint("b").settle().blocked().is_empty());
    }
}

#[test]
fn others_entries_are_kept_as_they_were_and_reported() {
    let mut world = World::new("ceph");
    let hour = TimeSpan::from_secs(3600).after(world.now);
    let client = Entry {
        address: ip(A),
        nonce: Some(7),
    };
    world.ceph.blocklist = [(Entry::whole(ip(A)), hour), (client, hour)].into();
    let theirs = world.ceph.blocklist.clone();
    assert_ne!(world.die("a").request("a").settle().ceph.blocklist, theirs);
    assert_eq!(world.reboot("a").settle().ceph.blocklist, theirs);
    let reported = &world.fence().status.details.foreign_entries;
    assert_eq!(*reported, ["10.0.0.11:0/0", "10.0.0.11:0/7"]);
}

#[test]
fn history_keeps_the_latest_released_fences_and_every_open_one() {
    let mut world = World::new("network-fence");
    for _ in 0..3 {
        world.die("a").request("a").settle().reboot("a").settle();
    }
    world.set("history", "1").die("a").request("a").settle();
    let expected = world.fences[2..].to_vec();
    let all = world.fences.iter().cloned().map(Arc::new).collect();
    world.carry_out(world.plan(&Observed::History(all)));
    assert_eq!(world.fences, expected);
}
