//! Replacing an entry, which Ceph cannot extend or shorten.

use holdkeeper_api::TimeSpan;
use holdkeeper_api::fencing::{Entry, Phase, Sighting};

use super::world::{A, World, ip};
use crate::ceph::LIFETIME;
use crate::step::{FenceOp, Step};

/// Node a is dead, and an administrator has blocked its address for an hour.
fn blocked_for_an_hour() -> World {
    let mut world = World::new("ceph");
    let hour = TimeSpan::from_secs(3600).after(world.now);
    world.ceph.blocklist.insert(Entry::whole(ip(A)), hour);
    world.die("a");
    world
}

/// Reconciles until a step edits the blocklist, and applies only the first `count` edits.
fn crash_after(world: &mut World, count: usize) {
    for _ in 0..10 {
        for step in world.plan_node("a").steps {
            if let Step::Fence {
                action: FenceOp::Block { edits, .. } | FenceOp::Unblock { edits, .. },
                ..
            } = step
            {
                for edit in edits.into_iter().take(count) {
                    world.edit(edit);
                    assert!(world.ceph.blocks(ip(A)), "unblocked by {edit:?}");
                }
                return;
            }
        }
        world.reconcile("a");
    }
    panic!("the blocklist is never edited");
}

#[test]
fn a_crash_after_any_edit_leaves_no_gap_and_loses_nobodys_entry() {
    for (fencing, releasing) in (0..=4).flat_map(|a| (0..=4).map(move |b| (a, b))) {
        let mut world = blocked_for_an_hour();
        let theirs = world.ceph.clone();
        crash_after(world.request("a"), fencing);
        assert_eq!(world.settle().state(), (Phase::Fenced, "Confirmed"));
        let long = TimeSpan(LIFETIME).after(world.now);
        assert_eq!(world.ceph.blocklist, [(Entry::whole(ip(A)), long)].into());
        assert!(world.ceph.ranges.is_empty());

        crash_after(world.reboot("a"), releasing);
        assert_eq!(world.settle().state().0, Phase::Released);
        assert_eq!(world.ceph, theirs, "{fencing} {releasing}");
    }
}

#[test]
fn someone_elses_range_is_kept_and_not_relied_on_if_it_is_about_to_expire() {
    for (seconds, phase) in [(10, Phase::Fencing), (94_670_856, Phase::Fenced)] {
        let mut world = blocked_for_an_hour();
        let expiry = TimeSpan::from_secs(seconds).after(world.now);
        world.ceph.ranges.insert((ip(A), 32), expiry);
        let theirs = world.ceph.clone();
        assert_eq!(world.request("a").settle().state().0, phase);
        assert_eq!(world.reboot("a").settle().ceph, theirs);
    }
}

#[test]
fn a_single_clients_entry_gets_no_range_and_is_put_back_when_it_expires() {
    let mut world = World::new("ceph");
    let client = Entry {
        address: ip(A),
        nonce: Some(1),
    };
    let sighting = Sighting {
        clients: [client].into(),
        ..Sighting::default()
    };
    let record = world.records.get_mut("a").unwrap();
    record.knowledge.sightings.insert("one".into(), sighting);
    let hour = TimeSpan::from_secs(3600).after(world.now);
    world.ceph.blocklist.insert(client, hour);
    let theirs = world.ceph.clone();
    world.set_internal_ip("b", A).die("a").request("a").settle();
    assert_eq!(world.state(), (Phase::Fencing, "Partial"));
    assert_eq!(world.ceph, theirs);

    world.wait(3600).ceph.blocklist.clear();
    assert_eq!(world.settle().blocked(), [client.to_string()]);
    assert!(world.reboot("a").settle().blocked().is_empty());
}
