//! A round of reboots waits for a firing alert. Then the update breaks the canary, and the database's
//! node is spared.

use std::time::Duration;

use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use holdkeeper_e2e::{Object, Value, eventually_within, fixtures, json};

use crate::alert::Alert;
use crate::support::{GRANTED, GROUP, assert_nothing_lost, boot_id, installed, is_cordoned, say};

const CANARY: &str = "node-1";
const OTHER: &str = "node-2";
const HOSTNAME: &str = "kubernetes.io/hostname";
pub fn play() {
    let alert = Alert::fire();

    // One replica, on the node that stays up, saves the time of a change of leader.
    let lab = installed(
        2,
        &[
            "agent.enabled=true",
            "agent.extraArgs={--poll=3s}",
            "replicas=1",
            &format!(r"nodeSelector.kubernetes\.io/hostname={OTHER}"),
            &format!("flags.prometheus.url={}", alert.url()),
            "flags.updates.gate-interval=3s",
        ],
    );
    let pinned = json!({"spec": {"template": {"spec": {"nodeSelector": {HOSTNAME: OTHER}}}}});
    lab.apply(postgres("db", 1, fixtures::CLASS).with(pinned));
    lab.apply(group());
    lab.invariant("only the canary is cordoned", &["nodes"], |state| {
        state.count("nodes", |node| node.name() != CANARY && is_cordoned(node)) == 0
    });
    let canary = &lab.machines()[0];
    let before = lab.get(&canary.id());
    for machine in lab.machines() {
        machine.ssh("touch /var/run/reboot-required").success();
    }
    say("Both nodes need a reboot");

    wait_for(
        &lab,
        90,
        "both nodes wait, and the alert is named",
        |group| {
            let names_alert = |wait: &Value| wait.text("/message").contains(Alert::NAME);
            group["status"]["waiting"] == 2 && group.waits().iter().any(names_alert)
        },
    );
    let database = Database::in_pod(&lab, "db-0");
    let writer = Writer::start(&database, "orders");
    say(format!("PostgreSQL takes writes on {OTHER}"));
    let check = lab.cli(&["update", "check", "all"]);
    assert!(
        !check.status.success() && check.stdout.contains(Alert::NAME),
        "{}{}",
        check.stdout,
        check.stderr
    );
    assert!(!is_cordoned(&lab.get(&canary.id())));

    alert.clear();
    wait_for(&lab, 90, "the canary is granted", |_| {
        lab.get(&canary.id()).annotation(GRANTED).is_some()
    });
    wait_for(&lab, 480, "the canary has rebooted, and soaks", |group| {
        assert!(
            !is_halted(group),
            "the group halted early: {}",
            group["status"]
        );
        has_wait(group, "Soaking")
    });
    assert_ne!(boot_id(&lab.get(&canary.id())), boot_id(&before));

    canary.ssh("systemctl stop kubelet").success();
    say("The canary's kubelet has died");
    let halted = wait_for(&lab, 120, "the group is halted", is_halted);
    assert_eq!(halted.text("/status/failures/0/node"), CANARY);
    assert_eq!(halted.text("/status/failures/0/reason"), "CanaryNotReady");

    // The dead node used up the budget. From here on, only the halt holds the other node back.
    canary.ssh("systemctl start kubelet").success();
    wait_for(
        &lab,
        90,
        "the canary is back, and the other node still waits",
        |group| {
            let is_held =
                |wait: &Value| wait["reason"] == "Halted" && wait["subject"]["name"] == OTHER;
            group["status"]["unavailable"] == 0 && group.waits().iter().any(is_held)
        },
    );
    writer.wait_writing();
    assert_nothing_lost(&writer.stop(), &database);
    lab.end_invariants();
}

fn group() -> Value {
    json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "NodeUpdateGroup",
        "metadata": {"name": "all"},
        "spec": {
            "allNodes": true,
            "settle": "10s",
            "gates": [Alert::gate()],
            "canary": {"nodeSelector": {"matchLabels": {HOSTNAME: CANARY}}, "soak": "30m"},
        },
    })
}

/// Waits for a state of the group, and prints its waits whenever they change.
fn wait_for(lab: &Lab, seconds: u64, what: &str, is_reached: impl Fn(&Value) -> bool) -> Value {
    let mut shown = String::new();
    let group = eventually_within(Duration::from_secs(seconds), what, || {
        let group = lab.get(GROUP);
        let describe =
            |wait: &Value| format!("{} {}", wait.text("/subject/name"), wait.text("/reason"));
        let waits = group
            .waits()
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(", ");
        if waits != shown {
            say(format!("  waits: {waits}"));
            shown = waits;
        }
        is_reached(&group).then_some(group)
    });
    say(format!("Now {what}"));
    group
}

fn has_wait(group: &Value, reason: &str) -> bool {
    group.waits().iter().any(|wait| wait["reason"] == reason)
}

fn is_halted(group: &Value) -> bool {
    !group.text("/status/haltedAt").is_empty()
}
