//! What happens on the game day. The script plays the person too, where one is needed.

use std::mem;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use holdkeeper_e2e::lab::Machine;
use holdkeeper_e2e::{Object, Value, bytes, eventually_within, json};

use super::checks::{self, Event};
use super::day::{BUDGET, Day};
use super::replicas::{PRIMARY, STANDBY};
use super::timeline::Kind;
use crate::alert::Alert;
use crate::drill::{Verdict, drill};
use crate::hooks::CONSISTENCY;
use crate::support::{
    GRANTED, GROUP, REQUESTED, SCHEDULE, STEP, boot_id, is_cordoned, is_updated, leader, run, say,
    tables, try_run,
};

const LEASE: &str = "lease/holdkeeper";
const APPROVED: &str = "update.holdkeeper.dev/approved";
/// For a step that waits for several pods or for a boot, and perhaps for a new leader as well.
const LONG_STEP: Duration = Duration::from_mins(4);
/// The group's `drain.timeout`. Four pods may have to start on one emulated CPU, one after another.
const DRAIN: Duration = Duration::from_mins(10);
const NOTHING_SET_ASIDE: Range<Duration> = Duration::ZERO..Duration::ZERO;

/// What the seed decides. Each counts from the start of its act.
#[derive(Debug)]
pub struct Moments {
    backup: Duration,
    kill_in_growth: Duration,
    kill_in_hang: Duration,
    kill_in_reboots: Duration,
    kill_in_restore: Duration,
}

impl Moments {
    pub fn of(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut within = |seconds| Duration::from_secs(random.u64(seconds));
        Self {
            backup: within(0..20),
            kill_in_growth: within(0..45),
            kill_in_hang: within(30..100),
            kill_in_reboots: within(0..150),
            kill_in_restore: within(0..40),
        }
    }
}

pub fn play(day: &Day, moments: &Moments) {
    let victim = day.lab.machine_of(PRIMARY);
    let mut machines = day.lab.machines().iter();
    let survivor = machines.find(|machine| machine.name() != victim.name());
    let survivor = survivor.expect("a second machine");

    killing_leader(day, moments.kill_in_growth, || {
        add_group(day);
        let token = ask_for_reboot(day, survivor);
        day.needs_person(survivor.name(), "awaits approval", || {
            thread::scope(|scope| {
                scope.spawn(|| fill(day));
                thread::sleep(moments.backup);
                back_up(day);
                day.during(Kind::Work, "A drill verifies the backup", || verify(day));
            });
        });
        day.lab.annotate(&survivor.id(), APPROVED, &token);
    });
    day.during(Kind::Work, "The reboot waits at the gate", || {
        wait_at_gate(day, survivor);
        day.look_for_rows(&NOTHING_SET_ASIDE);
    });

    killing_leader(day, moments.kill_in_hang, || hang(day, victim));

    killing_leader(day, moments.kill_in_reboots, || {
        thread::scope(|scope| {
            scope.spawn(|| {
                let token = ask_for_reboot(day, victim);
                day.lab.annotate(&victim.id(), APPROVED, &token);
            });
            follow_reboot(day, survivor);
        });
        follow_reboot(day, victim);
    });
    assert_eq!(day.bmc.resets(survivor.name()), [""; 0]);
    let moved = checks::moved_volumes(&day.events());
    assert!(moved >= 2, "the Nodes show only {moved} volumes moving");
    wait_capacity(day, "4Gi");
    day.look_for_rows(&NOTHING_SET_ASIDE);

    let backed_up = back_up(day);
    let undone = killing_leader(day, moments.kill_in_restore, || {
        restore_and_undo(day, backed_up)
    });
    eventually_within(STEP, "nothing needs a person", || {
        let status = day.lab.cli(&["status"]);
        status.status.success().then_some(()).ok_or(status)
    });
    day.look_for_rows(&undone);
}

/// Plays `act`, and kills the leader `after` its start.
fn killing_leader<T>(day: &Day, after: Duration, act: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(after);
            kill_leader(day);
        });
        act()
    })
}

fn kill_leader(day: &Day) {
    let mut seen = day.lab.system().get(LEASE).revision();
    let killed = eventually_within(STEP, "the leader is killed", || {
        // Only just after a renewal, since ssh would wait long for a machine that hangs.
        let revision = day.lab.system().get(LEASE).revision();
        if mem::replace(&mut seen, revision) == revision {
            return Err("nobody renews the Lease".to_owned());
        }
        let identity = holder(day);
        let (pod, machine) = leader(&day.lab).ok_or("no pod holds the Lease")?;
        let container = pod.text("/status/containerStatuses/0/containerID");
        let container = container.trim_start_matches("containerd://");
        let kill = format!("ctr --namespace k8s.io tasks kill --signal SIGKILL {container}");
        let output = machine.ssh(&kill);
        let has_died = output.status.success();
        has_died.then_some(identity).ok_or(output.stderr)
    });
    day.during(
        Kind::Fault,
        "The leader is killed, and nobody leads",
        || {
            eventually_within(STEP, "there is a new leader", || {
                let holder = holder(day);
                !holder.is_empty() && holder != killed
            });
        },
    );
}

/// The identity in the Lease, which each process picks anew.
fn holder(day: &Day) -> String {
    let lease = day.lab.system().get(LEASE);
    lease.text("/spec/holderIdentity").to_owned()
}

/// Fills both volumes until they have grown to their ceiling, and then raises that.
fn fill(day: &Day) {
    let allow = |max_size: &str| {
        let rule = json!({"maxSize": max_size, "usedPercent": 50, "step": "100%"});
        day.lab.apply(json!({
            "apiVersion": "holdkeeper.dev/v1alpha1",
            "kind": "VolumePolicy",
            "metadata": {"name": "db"},
            "spec": {"statefulSetName": "db", "claims": [{"templateName": "data", "autoGrow": rule}]},
        }));
    };
    // Real writes would be too slow on an emulated CPU.
    let allocate = |size: &str| {
        let file = format!("/data/ballast-{size}");
        for pod in [PRIMARY, STANDBY] {
            let command = ["exec", pod, "--", "fallocate", "-l", size, &file];
            day.lab.kubectl(&command).success();
        }
    };
    day.during(Kind::Work, "Both volumes fill, and grow to 2Gi", || {
        allow("2Gi");
        allocate("600M");
        wait_capacity(day, "2Gi");
    });
    // Over half of 2Gi, and under half of 4Gi.
    allocate("700M");
    day.needs_person("data-db-0", "fills at maxSize", || ());
    allow("16Gi");
    say("maxSize is raised, and nothing waits for the next growth");
}

fn wait_capacity(day: &Day, size: &str) {
    eventually_within(STEP, &format!("both claims have {size}"), || {
        let has_grown = [PRIMARY, STANDBY].into_iter().all(|pod| {
            let claim = day.lab.get(&format!("pvc/data-{pod}"));
            bytes(claim.text("/status/capacity/storage")) == bytes(size)
        });
        let policy = day.lab.get("volumepolicy/db");
        has_grown.then_some(()).ok_or(json!(policy.waits()))
    });
}

/// Returns when the good run was asked for. A run may fail only if its leader has died.
fn back_up(day: &Day) -> Duration {
    loop {
        let (asked, leader) = (day.now(), holder(day));
        let output = day.during(Kind::Work, "A backup freezes both replicas", || {
            try_run(&day.lab, "backup now db --wait")
        });
        if output.status.success() {
            let schedule = day.lab.get(SCHEDULE);
            let slot = schedule.text("/status/lastRun/slot");
            let snapshots = day.lab.list("volumesnapshots");
            let marks: Vec<_> = snapshots
                .iter()
                .filter(|it| it.annotation("holdkeeper.dev/slot") == Some(slot))
                .map(|it| it.annotation(CONSISTENCY))
                .collect();
            assert_eq!(marks, [Some("Application"); 2]);
            return asked;
        }
        assert_ne!(holder(day), leader, "the backup failed: {output}");
        say(output.stderr.trim());
        day.needs_person("db", "has a failed backup", || ());
    }
}

fn verify(day: &Day) {
    let mut mark = day.scheduled;
    let log = drill(&day.lab, &mut mark, Verdict::Passed);
    assert!(log.contains("redo done"), "the check did not run: {log}");
}

fn add_group(day: &Day) {
    day.lab.apply(json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "NodeUpdateGroup",
        "metadata": {"name": "all"},
        "spec": {
            "allNodes": true,
            "maxUnavailable": BUDGET,
            "approval": "Manual",
            "settle": "10s",
            "gates": [Alert::gate()],
        },
    }));
}

/// Returns the token of the agent's request.
fn ask_for_reboot(day: &Day, machine: &Machine) -> String {
    eventually_within(STEP, "the machine answers", || {
        let output = machine.ssh("touch /var/run/reboot-required");
        output.status.success().then_some(()).ok_or(output)
    });
    let token = eventually_within(STEP, "the agent asks for a reboot", || {
        let node = day.lab.get(&machine.id());
        node.annotation(REQUESTED).map(str::to_owned)
    });
    say(format!("{} asks for a reboot", machine.name()));
    token
}

/// Waits until the alert is all that holds the node back.
fn wait_at_gate(day: &Day, machine: &Machine) {
    eventually_within(STEP, "the node waits for the gate", || {
        let node = day.lab.get(&machine.id());
        assert!(!is_cordoned(&node), "the gate is closed");
        let group = day.lab.get(GROUP);
        let mut waits = group.waits().iter();
        waits.clone().all(|it| it["reason"] != "AwaitingApproval")
            && waits.any(|it| it.text("/message").contains(Alert::NAME))
    });
}

/// The gate opens as the machine hangs. So only the budget holds the other node's reboot back, at
/// first while this one is still Ready.
fn hang(day: &Day, machine: &Machine) {
    let (name, boot_id) = (machine.name(), boot_id(&day.lab.get(&machine.id())));
    let what = format!("{name} hangs with the primary; the gate opens");
    day.during(Kind::Fault, what, || {
        machine.hang();
        day.note(Event::Hung {
            boot_id: boot_id.clone(),
        });
        day.alert.clear();
        eventually_within(LONG_STEP, "the machine is powered off", || {
            let fences = json!(day.lab.list("nodefences"));
            (day.bmc.power(name) == "Off").then_some(()).ok_or(fences)
        });
        day.note(Event::PoweredOff { boot_id });
    });
    let what = format!("{name} is fenced by power, boots and is released");
    day.during(Kind::Work, what, || {
        eventually_within(LONG_STEP, "the fence is released", || {
            let fences = day.lab.list("nodefences");
            matches!(&fences[..], [fence] if fence["status"]["phase"] == "Released")
        });
    });
}

fn follow_reboot(day: &Day, machine: &Machine) {
    let (name, before) = (machine.name(), day.lab.get(&machine.id()));
    let reach = |patience: Duration, what: &str, is_reached: &dyn Fn(&Value) -> bool| {
        eventually_within(patience, &format!("{name} {what}"), || {
            let is_reached = is_reached(&day.lab.get(&machine.id()));
            let waits = json!(day.lab.get(GROUP).waits());
            is_reached.then_some(()).ok_or(waits)
        });
    };
    reach(LONG_STEP, "is cordoned", &is_cordoned);
    day.during(Kind::Work, format!("{name} is drained"), || {
        reach(DRAIN, "is granted", &|node| {
            node.annotation(GRANTED).is_some()
        });
    });
    day.during(Kind::Work, format!("{name} reboots and settles"), || {
        reach(LONG_STEP, "has settled", &|_| is_updated(&day.lab, &before));
    });
}

/// The restore sets aside the rows since the backup. The undo brings those back, and sets aside the
/// ones that were written to the restored volumes. Returns the time of those.
fn restore_and_undo(day: &Day, backed_up: Duration) -> Range<Duration> {
    let assert_tables = |expected: &[&str]| {
        assert_eq!(tables(&day.primary), expected);
        assert_eq!(tables(&day.standby), expected);
    };
    day.primary.query("DROP TABLE IF EXISTS accounts");
    let restored = day.during(Kind::Work, "A table is dropped, and restored", || {
        swap(day, "restore db --from db --replace --yes --wait")
    });
    day.look_for_rows(&(backed_up..restored));
    assert_tables(&["accounts", "orders"]);

    let name = day.lab.names("volumerestores").remove(0);
    let undone = day.during(Kind::Work, "The restore is undone", || {
        swap(day, &format!("restore --undo {name} --wait"))
    });
    day.look_for_rows(&(restored..undone));
    assert_tables(&["orders"]);
    restored..undone
}

/// Runs a command that replaces the volumes. Returns a time after the last write to the old ones,
/// and before the first to the new.
fn swap(day: &Day, command: &str) -> Duration {
    let pod = format!("pod/{PRIMARY}");
    let old = day.lab.get(&pod);
    thread::scope(|scope| {
        let stopped = scope.spawn(|| {
            eventually_within(STEP, "the primary has stopped", || {
                day.lab.find(&pod).is_none_or(|it| it.uid() != old.uid())
            });
            day.now()
        });
        run(&day.lab, command);
        stopped.join().expect("the primary has stopped")
    })
}
