//! A node that runs PostgreSQL hangs, on storage that has no fence. Nobody helps.

use std::time::Duration;

use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use holdkeeper_e2e::{Object, eventually, eventually_within, fixtures};
use jiff::Timestamp;

use crate::support::{
    OUT_OF_SERVICE, add_bmc, assert_nothing_lost, boot_id, installed, prefer, say,
};

/// For a step that takes seconds, so that a story that is stuck fails early.
const SOON: Duration = Duration::from_secs(150);

pub fn play() {
    let lab = installed(
        2,
        &[
            "flags.fencing.power=if-needed",
            "flags.fencing.auto-after=10s",
        ],
    );
    lab.apply(postgres("db", 1, fixtures::CLASS));
    let bmc = add_bmc(&lab);
    let database = Database::in_pod(&lab, "db-0");
    let writer = Writer::start(&database, "orders");
    let victim = lab.machine_of("db-0");
    let check = lab.cli(&["fence", "check", victim.name()]).success();
    assert!(check.contains("power off through"), "{check}");
    eventually("some rows are acknowledged", || {
        writer.record().acknowledged() >= 30
    });
    let first_boot = boot_id(&lab.get(&victim.id()));

    require_off_before_taint(&lab);
    victim.hang();
    say(format!(
        "{} hangs while PostgreSQL takes writes there",
        victim.name()
    ));
    let fence = eventually_within(SOON, "a NodeFence is created", || {
        lab.names("nodefences").pop()
    });
    let fence = format!("nodefence/{fence}");
    say("It is NotReady, and has a NodeFence");
    let reach = |what: &str, pointer: &str, expected: &str| {
        eventually_within(SOON, what, || {
            let fence = lab.get(&fence);
            (fence.text(pointer) == expected)
                .then_some(())
                .ok_or(fence["status"].clone())
        });
        say(what);
    };
    reach("It is powered off and fenced", "/status/phase", "Fenced");
    assert_eq!(bmc.resets(victim.name())[0], "ForceOff");
    reach(
        "Its volume has detached, and it is powered on",
        "/status/power/state",
        "On",
    );
    writer.wait_writing();
    let survivor = lab.machine_of("db-0");
    assert_ne!(survivor.name(), victim.name());
    say(format!("The pod takes writes on {}", survivor.name()));

    lab.wait_field(&fence, "/status/phase", "Released");
    lab.wait_schedulable(victim);
    assert_ne!(boot_id(&lab.get(&victim.id())), first_boot);
    assert!(!bmc.was_forced_off_after_on(victim.name()) && bmc.resets(survivor.name()).is_empty());
    say("The node has booted, and is released");

    prefer(&lab, victim);
    lab.kubectl(&["delete", "pod/db-0"]).success();
    writer.wait_writing();
    assert_eq!(lab.machine_of("db-0").name(), victim.name());
    say("The pod takes writes on it again");
    assert_nothing_lost(&writer.stop(), &database);
}

/// Compares the times that Holdkeeper has recorded, since the watches of two kinds are not ordered
/// with respect to each other. A fence that never reaches Off fails the story by itself.
fn require_off_before_taint(lab: &Lab) {
    let time = |text: &str| text.parse::<Timestamp>().ok();
    let kinds = ["nodes", "nodefences"];
    lab.invariant("the taint never precedes Off", &kinds, move |state| {
        state.list("nodefences").into_iter().all(|fence| {
            let off_at = time(fence.text("/status/power/offAt"));
            let nodes = state.list("nodes").into_iter();
            nodes
                .filter(|node| node.name() == fence.text("/spec/nodeName"))
                .flat_map(|node| node.items("/spec/taints"))
                .filter(|taint| taint.text("/key") == OUT_OF_SERVICE)
                .all(|taint| time(taint.text("/timeAdded")) >= off_at)
        })
    });
}
