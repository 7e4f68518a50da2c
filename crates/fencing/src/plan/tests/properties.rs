//! Invariants that hold for any order of events, and for a crash after any step.

use holdkeeper_api::Text;
use holdkeeper_api::fencing::{BlockState, Entry, Fence, Phase};
use holdkeeper_api::k8s::Node;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::world::{A, B, BACKENDS, World, ip};
use crate::node_facts::Tainted;

#[derive(Clone, Copy, Debug)]
enum Incident {
    Die,
    Recover,
    Reboot,
    Taint,
    Untaint,
    Request,
    Force,
    Confirm,
    DeleteFence,
    DeleteNode,
    /// Node b starts to use node a's address.
    Share,
    Outage,
    /// Another sidecar connects.
    Reconnect,
    Timeout,
    Answer,
    Reconcile,
    /// A reconcile that crashes after its first step.
    Crash,
    Settle,
}

fn incidents() -> impl Strategy<Value = Vec<Incident>> {
    use Incident::*;
    let incident = prop_oneof![
        6 => select(vec![Reconcile, Reconcile, Crash, Answer, Settle]),
        4 => select(vec![Die, Die, Taint, Request, Recover, Reboot, Untaint]),
        1 => select(vec![Force, Confirm, DeleteFence, DeleteNode, Share, Outage, Reconnect, Timeout]),
    ];
    prop::collection::vec(incident, 0..50)
}

fn play(world: &mut World, incident: Incident, checker: &mut SafetyChecker) {
    let before = world.clone();
    let (has_node, has_fence) = (world.nodes.contains_key("a"), !world.fences.is_empty());
    match incident {
        Incident::Die if has_node => _ = world.die("a"),
        Incident::Recover if has_node => _ = world.recover("a"),
        Incident::Reboot if has_node => _ = world.reboot("a"),
        Incident::Taint if has_node => _ = world.taint("a"),
        Incident::Untaint if has_node => _ = world.untaint("a"),
        Incident::Request => _ = world.request("a"),
        Incident::Force if has_fence => world.fence().spec.force = true,
        Incident::Confirm if has_fence => world.fence().spec.confirm_release = true,
        Incident::DeleteFence if has_fence => _ = world.delete_fence(),
        Incident::DeleteNode => _ = world.nodes.remove("a"),
        Incident::Share => checker.shared = true,
        Incident::Outage => world.backend_is_up ^= true,
        Incident::Reconnect => _ = world.connect_sidecar("elsewhere"),
        Incident::Timeout => _ = world.wait(600),
        Incident::Answer => world.answer(),
        Incident::Reconcile => checker.check(&before, world.reconcile("a")),
        Incident::Crash => {
            if let Some(step) = world.plan_node("a").steps.first() {
                world.take(step);
            }
            checker.check(&before, world);
        }
        Incident::Settle => _ = world.settle_watching(|before, after| checker.check(before, after)),
        _ => {}
    }
    if checker.shared {
        world.set_internal_ip("b", A);
    }
}

/// Checks the effect of each reconcile, without using the planner's code.
#[derive(Default)]
struct SafetyChecker {
    shared: bool,
    /// The node's boot ID when its address was first held.
    held_since: Option<Text>,
    release_confirmed: bool,
}

/// Whether Ceph blocks the address, or a NetworkFence asks for that.
fn holds(world: &World, address: &str) -> bool {
    let mut specs = world.network_fences.values().map(|object| &object["spec"]);
    world.blocked().iter().any(|blocked| blocked == address) && world.network_fences.is_empty()
        || specs.any(|s| s["fenceState"] == "Fenced" && s["cidrs"][0] == format!("{address}/32"))
}

impl SafetyChecker {
    fn check(&mut self, before: &World, after: &World) {
        let node = before.nodes.get("a");
        let any = |check: fn(&Fence) -> bool| before.fences.iter().any(check);
        self.release_confirmed |= any(|fence| fence.spec.confirm_release);
        assert!(!holds(after, B) && !after.has_our_taints("b"));

        if holds(after, A) && !holds(before, A) {
            assert!(!self.shared, "a live node's address was blocked");
            let ready = node.is_some_and(Node::is_ready);
            let repair = any(|fence| {
                let mut blocks = fence.status.details.blocks.iter();
                fence.is_open() && blocks.any(|block| block.state == BlockState::Confirmed)
            });
            assert!(
                !ready || repair || any(|f| f.spec.force),
                "a Ready node was blocked"
            );
            let on_record = |f: &Fence| f.entries().any(|e| e == Entry::whole(ip(A)));
            assert!(any(on_record), "a block was not recorded first");
        }
        if self.held_since.is_none() && after.fences.iter().any(Fence::fences_node) {
            self.held_since = Some(node.map(|node| node.boot_id.clone()).unwrap_or_default());
        }
        let releases = after.fences.iter().zip(&before.fences);
        let mut releases = releases.filter(|(now, was)| was.is_open() && !now.is_open());
        if releases.any(|(_, was)| was.status.details.fenced_at.is_some()) {
            assert!(node.is_none() || before.tainted("a") != Tainted::ByOthers);
        }
        if holds(before, A) && !holds(after, A) && !any(|fence| fence.phase() == Phase::Fencing) {
            let rebooted = node.is_none_or(|n| self.held_since.as_ref() != Some(&n.boot_id));
            assert!(
                rebooted || self.release_confirmed,
                "a fence was lifted with no reboot"
            );
        }
        if !after.fences.iter().any(Fence::fences_node) {
            assert!(!holds(after, A), "a block has lost its NodeFence");
            self.held_since = None;
        }
        match node.map(|_| (before.tainted("a"), after.tainted("a"))) {
            Some((Tainted::No, Tainted::ByUs)) => {
                assert_eq!(before.blocked(), [A], "the taint came before the fence");
            }
            Some((Tainted::ByOthers, now)) => assert_eq!(now, Tainted::ByOthers),
            _ => {}
        }
    }
}

/// Whether a wait that is on record now calls for a person, and says what to do.
fn needs_person(world: &mut World) -> bool {
    world.node_waits.clear();
    world.settle();
    let fences = world.fences.iter();
    let waits = fences.flat_map(|fence| &fence.status.standing.waits);
    let mut waits = waits.chain(&world.node_waits);
    waits.any(|wait| wait.needs_person(world.now) && !wait.remedy.is_empty())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 256,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_is_safe_and_leaves_nothing_behind(
        backend in select(&BACKENDS[..]),
        timer in select(&["", "5m"][..]),
        reads_back in any::<bool>(),
        incidents in incidents(),
    ) {
        let (mut world, mut checker) = (World::new(backend), SafetyChecker::default());
        world.set("auto-after", timer).reads_back = reads_back;
        for incident in incidents {
            play(&mut world, incident, &mut checker);
        }

        let mut neglected = world.clone();
        neglected.settle().wait(7200).settle().wait(7200).settle();
        let is_open = neglected.fences.iter().any(|fence| fence.phase() != Phase::Released)
            || neglected.nodes.get("a").is_some_and(|node| !node.is_ready());
        prop_assert!(!is_open || needs_person(&mut neglected), "silent: {:#?}", neglected.fences);

        world.backend_is_up = true;
        play(&mut world, Incident::Settle, &mut checker);
        let is_dead = world.nodes.get("a").is_some_and(|node| !node.is_ready());
        if is_dead && world.tainted("a") == Tainted::ByOthers && !checker.shared {
            prop_assert_eq!(world.blocked(), [A], "a dead and tainted node is not fenced");
        }

        for fence in &mut world.fences {
            fence.spec.confirm_release = true;
        }
        for incident in [Incident::Untaint, Incident::Reboot, Incident::Settle] {
            play(&mut world, incident, &mut checker);
        }
        prop_assert!(world.blocked().is_empty() && world.network_fences.is_empty());
        prop_assert!(world.fences.iter().all(|fence| fence.phase() == Phase::Released));
        prop_assert!(!world.nodes.contains_key("a") || !world.has_our_taints("a"));
        prop_assert!(!needs_person(&mut world), "{:#?} {:#?}", world.node_waits, world.fences);
    }
}
