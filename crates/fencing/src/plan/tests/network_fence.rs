//! When an answer of csi-addons counts, and when it is asked again.

use holdkeeper_api::TimeSpan;
use holdkeeper_api::fencing::{Entry, Phase};

use super::world::{A, World, ip};
use crate::node_facts::Tainted;
use crate::plan::preview_blocks;

fn reading_back() -> World {
    let mut world = World::new("network-fence");
    world.reads_back = true;
    world
}

#[test]
fn a_mismatch_with_the_blocklist_stays_while_ceph_cannot_be_read() {
    let mut world = reading_back();
    world.driver_is_faulty = true;
    world.die("a").request("a").settle().reads_back = false;
    world.connect_sidecar("b").settle();
    assert_eq!(world.state(), (Phase::Fencing, "NotOnBlocklist"));
    assert_eq!(world.tainted("a"), Tainted::No);

    (world.reads_back, world.driver_is_faulty) = (true, false);
    world.connect_sidecar("b").settle();
    assert_eq!(world.tainted("a"), Tainted::ByUs);

    world.driver_is_faulty = true;
    world.reboot("a").settle().reads_back = false;
    assert_eq!(
        world.settle().state(),
        (Phase::Releasing, "StillOnBlocklist")
    );
}

#[test]
fn a_lost_block_is_asked_for_again_each_time() {
    let mut world = reading_back();
    world.die("a").request("a").settle().recover("a");
    for _ in 0..2 {
        world.wait(60).ceph.blocklist.clear();
        assert_eq!(world.settle().blocked(), [A]);
    }
}

#[test]
fn someone_elses_short_entry_holds_up_no_release() {
    let mut world = reading_back();
    world.die("a").request("a").settle().driver_is_faulty = true;
    let hour = TimeSpan::from_secs(3600).after(world.now);
    world.ceph.blocklist.insert(Entry::whole(ip(A)), hour);
    assert_eq!(world.reboot("a").settle().state().0, Phase::Released);
    assert_eq!(world.fence().status.details.foreign_entries.len(), 1);
}

#[test]
fn a_request_that_could_not_be_made_again_is_not_deleted() {
    let changes: [fn(&mut World); 2] = [|w| _ = w.recover("a"), |w| _ = w.set_internal_ip("b", A)];
    for change in changes {
        let mut world = World::new("network-fence");
        world.backend_is_up = false;
        let asked = world.die("a").request("a").settle().network_fences.clone();
        change(&mut world);
        assert_eq!(world.connect_sidecar("b").settle().network_fences, asked);
    }
}

#[test]
fn a_fence_that_is_withdrawn_while_it_is_asked_for_again_is_still_unfenced() {
    let mut world = World::new("network-fence");
    world.backend_is_up = false;
    world.die("a").request("a").settle();
    // The driver has blocked the address, and its answer was lost.
    let day = TimeSpan::from_secs(86_400).after(world.now);
    world.ceph.blocklist.insert(Entry::whole(ip(A)), day);
    assert!(
        world
            .connect_sidecar("b")
            .reconcile("a")
            .network_fences
            .is_empty()
    );
    world.fence().spec.confirm_release = true;
    world.backend_is_up = true;
    assert!(world.settle().blocked().is_empty());
}

#[test]
fn a_sidecar_on_the_node_is_a_warning_and_one_on_a_dead_node_does_not_count() {
    let mut world = World::new("network-fence");
    let planned = preview_blocks(&world.connect_sidecar("a").node_state("a"));
    assert!(planned.gaps.is_empty());
    assert_eq!(planned.remarks[0].reason, "SidecarOnNode");
    let planned = preview_blocks(&world.connect_sidecar("b").die("b").node_state("a"));
    assert_eq!(planned.gaps[0].reason, "NoSidecar");
}
