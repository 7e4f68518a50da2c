//! What holds of a fence by power for any order of events, crashes and stale plans.

use holdkeeper_api::fencing::{Fence, Phase, PowerMode};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::bmc::{OTHER_UUID, UUID};
use super::power::LOCAL;
use super::world::{BACKENDS, RBD, World};
use crate::node_facts::Tainted;
use crate::power::redfish::{ResetType, Supply};
use crate::step::Step;

#[derive(Clone, Copy, Debug)]
enum Incident {
    Die,
    Recover,
    Reboot,
    Request,
    Force,
    AskPower,
    DeleteFence,
    Detach,
    Obey,
    Stick,
    BmcOutage,
    BackendOutage,
    SwapAddress,
    Wait,
    Reconcile,
    /// A reconcile that crashes after its first step.
    Crash,
    /// A deposed leader goes on with the last reset that was planned.
    Replay,
    Settle,
}

fn incidents() -> impl Strategy<Value = Vec<Incident>> {
    use Incident::*;
    let incident = prop_oneof![
        6 => select(vec![Reconcile, Crash, Settle, Settle, Obey, Wait]),
        3 => select(vec![Die, Die, Request, Detach, Replay]),
        2 => select(vec![Recover, Reboot, Force, AskPower, DeleteFence, Stick, BmcOutage, BackendOutage, SwapAddress]),
    ];
    prop::collection::vec(incident, 0..60)
}

fn play(world: &mut World, incident: Incident, last_reset: &mut Option<Step>) {
    let before = world.clone();
    let (runs, has_fence) = (world.bmc.supply != Supply::Off, !world.fences.is_empty());
    let planned = world.plan_node("a").steps;
    match incident {
        Incident::Die => _ = world.die("a"),
        Incident::Recover if runs => _ = world.recover("a"),
        Incident::Reboot if runs => _ = world.reboot("a"),
        Incident::Request => _ = world.request("a"),
        Incident::Force if has_fence => world.fence().spec.force = true,
        Incident::AskPower if has_fence => world.fence().spec.power = Some(PowerMode::Always),
        Incident::DeleteFence if has_fence => _ = world.delete_fence(),
        Incident::Detach if world.tainted("a") != Tainted::No => _ = world.detach(),
        Incident::Obey => world.bmc.obey(),
        Incident::Stick if runs => world.bmc.supply = Supply::PoweringOff,
        Incident::BmcOutage => world.bmc.is_reachable ^= true,
        Incident::BackendOutage => world.backend_is_up ^= true,
        Incident::SwapAddress => {
            world.bmc.uuid = if world.bmc.uuid == UUID {
                OTHER_UUID
            } else {
                UUID
            }
        }
        Incident::Wait => _ = world.wait(30),
        Incident::Reconcile => check(&before, world.reconcile("a")),
        Incident::Crash | Incident::Replay => {
            let replayed = last_reset.as_ref().filter(|_| world.bmc.uuid == UUID);
            let is_crash = matches!(incident, Incident::Crash);
            if let Some(step) = if is_crash { planned.first() } else { replayed } {
                world.take(step);
            }
            check(&before, world);
        }
        Incident::Settle => _ = world.settle_watching(check),
        _ => {}
    }
    if let Some(reset) = planned
        .into_iter()
        .find(|step| matches!(step, Step::Reset(_)))
    {
        *last_reset = Some(reset);
    }
}

/// Judges one reconcile by its effects, without the planner's code.
fn check(before: &World, after: &World) {
    let open = || before.fences.iter().filter(|fence| fence.fences_node());
    let is_forced = |fence: &Fence| fence.spec.force && fence.spec.power == Some(PowerMode::Always);
    assert!(
        after
            .fences
            .iter()
            .filter(|it| it.fences_node() && it.power().is_some())
            .count()
            <= 1
    );
    for reset in &after.bmc.resets[before.bmc.resets.len()..] {
        assert_eq!(before.bmc.uuid, UUID, "the wrong machine was reset");
        let record = open()
            .find_map(Fence::power)
            .expect("a reset was not recorded first");
        match reset {
            ResetType::ForceOff => {
                assert!(
                    !before.nodes["a"].is_ready() || open().any(is_forced),
                    "a Ready node was powered off"
                );
                assert_eq!(
                    format!("{:?}", record.state),
                    "Planned",
                    "ForceOff came after On"
                );
            }
            ResetType::On => assert!(
                before.attachments.is_empty() && record.off_at.is_some(),
                "On came too early"
            ),
        }
    }
    if (before.tainted("a"), after.tainted("a")) == (Tainted::No, Tainted::ByUs) {
        let is_off = before.bmc.supply == Supply::Off;
        // A person who forces the fence of a Ready node without power gets what the release gave.
        let is_vouched = open().any(|fence| fence.spec.force && fence.power().is_none());
        assert!(
            is_off || !before.blocked().is_empty() || is_vouched,
            "the taint came before the fence"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 192,
        rng_seed: RngSeed::Fixed(22),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_is_safe_with_power_and_ends_released(
        backend in select(&BACKENDS[..]),
        mode in select(&["if-needed", "always"][..]),
        driver in select(&[LOCAL, RBD][..]),
        incidents in incidents(),
    ) {
        let (mut world, mut last_reset) = (World::with_power(backend, mode, driver), None);
        world.die("a").request("a");
        for incident in incidents {
            play(&mut world, incident, &mut last_reset);
        }

        (world.backend_is_up, world.bmc.is_reachable, world.bmc.uuid) = (true, true, UUID);
        world.bmc.obey();
        for fence in &mut world.fences {
            fence.spec.confirm_release = true;
        }
        world.bmc.supply = Supply::On;
        world.wait(30).reboot("a").settle_watching(check);
        prop_assert!(world.fences.iter().all(|fence| fence.phase() == Phase::Released), "{:#?}", world.fences);
        prop_assert!(world.blocked().is_empty() && !world.has_our_taints("a"));
    }
}
