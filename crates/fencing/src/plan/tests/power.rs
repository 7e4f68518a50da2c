//! The fence by power, case by case.

use holdkeeper_api::fencing::{NodePower, Phase, PowerMode, PowerOn, PowerState};
use holdkeeper_api::k8s::Node;
use serde_json::json;

use super::bmc::{OTHER_UUID, UUID};
use super::world::{A, B, BACKENDS, RBD, World, ip, view};
use crate::lister::Lister;
use crate::node_facts::Tainted;
use crate::observe::Observed;
use crate::power::check::verdict::Checked;
use crate::power::redfish::ResetType::{ForceOff, On};
use crate::power::redfish::Supply;

pub const LOCAL: &str = "csi.example.com";

fn node_power(name: &str, host: &str) -> NodePower {
    view(
        json!({"metadata": {"name": name}, "spec": {"url": format!("https://{host}"), "secretName": "bmc"}}),
    )
}

impl World {
    /// Node a has a NodePower, and a volume of `driver`.
    pub fn with_power(backend: &str, mode: &str, driver: &str) -> Self {
        let mut world = Self::empty(backend);
        world
            .set("power", mode)
            .add_node("a", A)
            .add_node("b", B)
            .add_node("c", "10.0.0.13");
        world
            .report_uuid("a", UUID)
            .powers
            .push(node_power("a", "bmc-a"));
        world.attach("db", "a", driver, "one").settle();
        world
    }

    fn report_uuid(&mut self, name: &str, uuid: &str) -> &mut Self {
        let reported: Node =
            view(json!({"metadata": {}, "status": {"nodeInfo": {"systemUUID": uuid}}}));
        let annotations = &mut self.node(name).meta.annotations;
        let kept = annotations
            .iter()
            .filter(|(key, _)| !key.ends_with("systemUUID"));
        *annotations = kept.chain(reported.meta.annotations.iter()).collect();
        self
    }

    pub fn power_state(&self) -> Option<PowerState> {
        Some(self.fences.last()?.power()?.state)
    }

    /// The BMC carries out its last reset.
    pub fn obey(&mut self) -> &mut Self {
        self.bmc.obey();
        self.settle()
    }

    pub fn detach(&mut self) -> &mut Self {
        self.attachments.clear();
        self
    }

    /// One check of node a's BMC.
    fn check_bmc(&mut self) -> &mut Self {
        let state = self.node_state("a");
        let node = self
            .lister()
            .get::<Node>(&self.powers[0].meta.key)
            .unwrap()
            .unwrap();
        let checked = Checked {
            machine: state.power.machine.unwrap(),
            in_service: node.is_ready(),
            node,
            reading: self.bmc.read(),
        };
        self.powers[0].status = view(json!(
            checked.report(&self.flags(), self.now).status(self.now)
        ));
        self
    }
}

fn dead() -> World {
    let mut world = World::with_power("ceph", "if-needed", LOCAL);
    world.die("a").request("a");
    world
}

#[test]
fn the_machine_is_off_before_the_taint_and_until_the_detachment() {
    let mut world = dead();
    world.settle();
    assert_eq!(
        (world.state(), world.tainted("a")),
        ((Phase::Fencing, "PoweringOff"), Tainted::No)
    );
    world.obey();
    assert_eq!(
        (world.state(), world.tainted("a")),
        ((Phase::Fenced, "Confirmed"), Tainted::ByUs)
    );
    assert!(world.wait(600).settle().waits_for("AwaitingDetach"));
    assert_eq!(world.bmc.resets, [ForceOff]);
    world.detach().settle().obey();
    assert_eq!(world.power_state(), Some(PowerState::On));
    world.wait(600).settle().reboot("a").settle();
    assert_eq!(
        (world.state().0, &world.bmc.resets[..]),
        (Phase::Released, &[ForceOff, On][..])
    );
    assert!(!world.has_our_taints("a"));
}

#[test]
fn on_waits_until_a_deposed_leaders_request_has_run_out() {
    let mut world = dead();
    world.settle().detach().obey().wait(20).settle();
    assert_eq!(world.bmc.resets, [ForceOff]);
    assert_eq!(world.wait(1).settle().bmc.resets, [ForceOff, On]);
}

#[test]
fn neither_time_nor_force_nor_any_state_but_off_confirms() {
    for supply in [
        Supply::On,
        Supply::PoweringOff,
        Supply::Paused,
        Supply::Unknown,
    ] {
        let mut world = dead();
        world.fence().spec.force = true;
        world.bmc.supply = supply;
        world.settle().wait(7200).settle();
        assert_eq!(
            (world.state().1, world.tainted("a")),
            ("PowerOffFailed", Tainted::No)
        );
        assert_eq!(world.bmc.resets, [ForceOff; 2]);
    }
}

#[test]
fn a_ready_node_is_powered_off_only_by_force_and_always_in_the_spec() {
    for (force, power, expected) in [
        (false, Some(PowerMode::Always), 0),
        (true, None, 0),
        (true, Some(PowerMode::IfNeeded), 0),
        (true, Some(PowerMode::Always), 1),
    ] {
        let mut world = World::with_power("ceph", "always", LOCAL);
        let spec = &mut world.request("a").fence().spec;
        (spec.force, spec.power) = (force, power);
        assert_eq!(
            world.settle().bmc.resets.len(),
            expected,
            "{force} {power:?}"
        );
    }
}

#[test]
fn a_node_that_returns_before_the_reset_is_not_touched() {
    for reboots in [false, true] {
        let mut world = World::with_power("ceph", "if-needed", LOCAL);
        world.set("auto-after", "1m").die("a").wait(61);
        world.carry_out(world.plan_timer());
        assert_eq!(
            world.reconcile("a").power_state(),
            Some(PowerState::Planned)
        );
        if reboots {
            world.reboot("a")
        } else {
            world.recover("a")
        }
        .settle();
        assert_eq!(
            (world.state().0, world.bmc.resets.len()),
            (Phase::Released, 0)
        );
        assert!(!world.has_our_taints("a"));
    }
}

#[test]
fn a_machine_that_cannot_be_told_from_another_is_neither_reset_nor_believed() {
    let mistakes: [fn(&mut World); 5] = [
        |world| world.bmc.uuid = OTHER_UUID,
        |world| world.bmc.uuid = "",
        |world| world.powers.push(node_power("b", "BMC-A:443/")),
        |world| _ = world.report_uuid("b", UUID),
        |world| _ = world.report_uuid("a", "00000000-0000-0000-0000-000000000000"),
    ];
    for (mistake, supply) in mistakes
        .into_iter()
        .flat_map(|it| [(it, Supply::On), (it, Supply::Off)])
    {
        let mut world = dead();
        mistake(&mut world);
        world.bmc.supply = supply;
        world.fence().spec.force = true;
        world.settle();
        assert_eq!(
            (world.state().1, world.tainted("a"), world.bmc.resets.len()),
            ("WrongMachine", Tainted::No, 0)
        );
    }
}

#[test]
fn off_beside_a_ready_node_is_believed_only_as_a_recent_power_failure() {
    for (was_verified, lasts, expected) in [
        (false, 0, Tainted::No),
        (true, 0, Tainted::ByUs),
        (true, 121, Tainted::No),
    ] {
        let mut world = World::with_power("ceph", "if-needed", LOCAL);
        if was_verified {
            assert!(world.check_bmc().powers[0].status.standing.is_ready());
        }
        world.bmc.supply = Supply::Off;
        world.check_bmc().wait(lasts).check_bmc();
        world.die("a").check_bmc().request("a").settle();
        assert_eq!(world.tainted("a"), expected, "{was_verified} {lasts}");
    }
}

#[test]
fn if_needed_leaves_a_whole_block_alone_and_steps_in_for_a_failing_backend() {
    for backend in BACKENDS {
        for is_up in [true, false] {
            let mut world = World::with_power(backend, "if-needed", RBD);
            world.backend_is_up = is_up;
            world
                .die("a")
                .request("a")
                .settle()
                .wait(30)
                .settle()
                .obey();
            assert_eq!(
                (world.tainted("a"), world.bmc.resets.is_empty()),
                (Tainted::ByUs, is_up)
            );
        }
    }
}

#[test]
fn always_needs_off_beside_the_block_and_lifts_the_block_before_on() {
    for backend in BACKENDS {
        let mut world = World::with_power(backend, "always", RBD);
        world.die("a").request("a").settle();
        assert_eq!(
            (world.blocked(), world.tainted("a")),
            (vec![A.to_owned()], Tainted::No)
        );
        world.obey().detach().wait(30).settle_watching(|_, after| {
            assert!(!after.bmc.resets.contains(&On) || after.blocked().is_empty());
        });
        assert_eq!(world.bmc.resets, [ForceOff, On]);
        assert_eq!(world.obey().reboot("a").settle().state().0, Phase::Released);
    }
}

#[test]
fn turning_the_flag_on_leaves_a_complete_fence_as_it_is() {
    let mut world = World::with_power("ceph", "never", RBD);
    world
        .die("a")
        .request("a")
        .settle()
        .set("power", "always")
        .settle();
    assert_eq!(
        (world.state(), world.power_state()),
        ((Phase::Fenced, "Confirmed"), None)
    );
}

#[test]
fn manual_and_a_second_fence_within_the_hour_leave_the_machine_off() {
    let mut world = dead();
    world.powers[0].spec.power_on = PowerOn::Manual;
    world.settle().obey().detach().wait(30).settle();
    assert!(world.waits_for("AwaitingReboot") && world.bmc.resets == [ForceOff]);

    for (pause, resets) in [(600, 3), (3600, 4)] {
        let mut world = dead();
        world
            .settle()
            .obey()
            .detach()
            .wait(30)
            .settle()
            .obey()
            .reboot("a")
            .settle();
        world
            .wait(pause)
            .die("a")
            .request("a")
            .settle()
            .obey()
            .wait(30)
            .settle();
        assert_eq!(world.bmc.resets.len(), resets);
    }
}

#[test]
fn a_machine_that_runs_again_before_the_detachment_is_powered_off_again() {
    let mut world = dead();
    world.settle().obey().bmc.supply = Supply::On;
    assert_eq!(world.settle().state().0, Phase::Fencing);
    assert_eq!(world.bmc.resets, [ForceOff; 2]);
}

#[test]
fn the_leader_steps_down_instead_of_powering_its_own_node_off() {
    let mut world = dead();
    world.set_internal_ip("a", A).own_addresses.insert(ip(A));
    assert!(world.settle().waits_for("OwnNode") && world.bmc.resets.is_empty());
    assert!(world.bmc.step_downs > 0);
}

#[test]
fn a_removed_taint_is_set_again_only_once_the_machine_is_off() {
    let mut world = World::with_power("ceph", "if-needed", RBD);
    world.die("a").request("a").settle().untaint("a").settle();
    assert_eq!(world.state().0, Phase::AwaitingReboot);
    world.fence().spec.power = Some(PowerMode::Always);
    assert_eq!(world.settle().tainted("a"), Tainted::No);
    assert_eq!(world.obey().tainted("a"), Tainted::ByUs);
    assert_eq!(world.untaint("a").settle().tainted("a"), Tainted::ByUs);
    world.detach().wait(30).settle();
    assert_eq!(world.bmc.resets, [ForceOff, On]);
    assert_eq!(world.untaint("a").settle().tainted("a"), Tainted::No);
}

/// A fence that is deleted after its ForceOff was accepted, while the Node still shows Ready.
fn deleted_after_force_off() -> World {
    let mut world = dead();
    world.settle().recover("a").delete_fence().wait(30);
    world
}

#[test]
fn an_accepted_force_off_keeps_the_fence_until_the_machine_is_seen_on() {
    assert!(deleted_after_force_off().settle().fences.is_empty());

    let mut slow = deleted_after_force_off();
    slow.bmc.supply = Supply::PoweringOff;
    assert_eq!(slow.settle().power_state(), Some(PowerState::Planned));
    slow.obey().die("a").settle().detach().wait(30).settle();
    assert_eq!(slow.bmc.resets, [ForceOff, On]);

    let mut new_leader = deleted_after_force_off();
    let mut unread = new_leader.node_state("a");
    unread.power.readings.clear();
    new_leader.carry_out(new_leader.plan(&Observed::Node(Box::new(unread))));
    assert_eq!(new_leader.state().0, Phase::Fencing);

    let mut broken = deleted_after_force_off();
    broken.bmc.is_reachable = false;
    assert_eq!(broken.settle().power_state(), Some(PowerState::Planned));
    assert!(broken.reboot("a").settle().fences.is_empty());
}

#[test]
fn with_a_dead_bmc_the_gate_opens_only_once_power_is_called_off() {
    let mut world = World::with_power("ceph", "always", RBD);
    world.set("attachment-gate", "true").bmc.is_reachable = false;
    world.die("a").request("a").settle().wait(121);
    assert!(world.taint("a").settle().waits_for("PowerOffFailed"));
    assert!(!world.records["a"].gated.is_empty());
    world.fence().spec.power = Some(PowerMode::Never);
    assert!(world.settle().records["a"].gated.is_empty());
}
