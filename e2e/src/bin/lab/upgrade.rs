//! The last release begins an update, a backup and an expansion. The chart is upgraded, and this
//! version finishes all three.

use std::time::Instant;

use holdkeeper_e2e::lab::{Database, Lab, Machine, Writer, postgres};
use holdkeeper_e2e::{Object, Value, bytes, eventually_within, fixtures, json};

use crate::support::{
    GRANTED, GROUP, REQUESTED, RESTORES, SCHEDULE, STEP, add_policy, add_schedule, assert_as_of,
    assert_nothing_lost, boot_id, is_cordoned, leader, run, say,
};

const POLICY: &str = "volumepolicy/db";
const TOKEN: &str = "kernel";

pub fn play() {
    say("Starting 2 machines");
    let lab = Lab::start(2);
    say("Both are Ready; installing the release's chart");
    // The snapshot is held for as long as the upgrade takes, which may be over the default bound.
    lab.install_released(&["flags.volumes.wait-for-snapshot=30m"]);
    lab.apply(postgres("db", 1, fixtures::CLASS));
    let database = Database::in_pod(&lab, "db-0");
    let writer = Writer::start(&database, "orders");
    say("PostgreSQL takes writes");
    let busy = lab.machine_of("db-0");
    let spare = lab.machines().iter().find(|it| it.name() != busy.name());
    let spare = spare.expect("a second machine");

    add_schedule(&lab);
    let asked = Instant::now();
    lab.annotate(SCHEDULE, "holdkeeper.dev/run-requested", "first");
    lab.wait_field(SCHEDULE, "/status/lastRun/result", "Succeeded");
    let backup = asked..Instant::now();
    begin_work(&lab, spare, busy);
    assert_eq!(leading_image(&lab), "localhost/holdkeeper:released");
    let (granted, snapshots) = (lab.get(&spare.id()), lab.names("volumesnapshots"));
    lab.invariant("at most one node is cordoned", &["nodes"], |state| {
        state.count("nodes", is_cordoned) <= 1
    });

    say("Upgrading the chart");
    lab.upgrade(&RESTORES);
    eventually_within(STEP, "this version leads", || {
        leading_image(&lab) == "localhost/holdkeeper:lab"
    });
    // A new token, so that the wait is this version's own reading of the release's ledger.
    lab.annotate(&busy.id(), REQUESTED, "again");
    eventually_within(STEP, "the new request has been seen", || {
        let node = lab.get(&busy.id());
        let progress = node.annotation("update.holdkeeper.dev/progress");
        progress.is_some_and(|it| it.contains("again"))
    });
    lab.wait_blocked(GROUP, "BudgetFull");
    lab.wait_blocked(POLICY, "AwaitingSnapshot");
    say("This version leads, and waits for the same slot and snapshot");
    let withdrawn = json!({"metadata": {"annotations": {REQUESTED: null}}});
    lab.patch(&busy.id(), withdrawn);

    finish_backup_and_expansion(&lab);
    assert_eq!(lab.names("volumesnapshots"), snapshots);
    finish_update(&lab, spare, &granted);
    let record = writer.stop();
    assert_eq!(record.failed(), 0, "the writer was interrupted");
    assert_nothing_lost(&record, &database);

    let second = lab.get(SCHEDULE).text("/status/lastRun/slot").to_owned();
    let options = "--replace --yes --wait";
    run(
        &lab,
        &format!("restore db --from db --before {second} {options}"),
    );
    assert_as_of(&backup, &record, &database);
    lab.wait_ready(POLICY);
    let status = lab.cli(&["status"]).success();
    assert!(status.starts_with("Nothing needs a person"), "{status}");
    lab.end_invariants();
}

/// Leaves `spare` granted, `busy` waiting for its slot, a snapshot uncut and an expansion behind it.
fn begin_work(lab: &Lab, spare: &Machine, busy: &Machine) {
    lab.apply(
        "
        apiVersion: holdkeeper.dev/v1alpha1
        kind: NodeUpdateGroup
        metadata: {name: all}
        spec: {allNodes: true, settle: 10s}
        ",
    );
    lab.annotate(&spare.id(), REQUESTED, TOKEN);
    eventually_within(STEP, "the release grants the node", || {
        lab.get(&spare.id()).annotation(GRANTED) == Some(TOKEN)
    });
    lab.annotate(&busy.id(), REQUESTED, TOKEN);
    lab.wait_blocked(GROUP, "BudgetFull");

    lab.snapshotter().hold_cuts("*");
    lab.annotate(SCHEDULE, "holdkeeper.dev/run-requested", "second");
    eventually_within(STEP, "the second snapshot exists", || {
        lab.names("volumesnapshots").len() == 2
    });
    add_policy(lab, &json!({"size": "2Gi"}));
    lab.wait_blocked(POLICY, "AwaitingSnapshot");
    say("The release has granted a node, begun a backup, and put an expansion behind that");
}

fn finish_backup_and_expansion(lab: &Lab) {
    lab.snapshotter().recover("*");
    let schedule = lab.wait_field(SCHEDULE, "/status/lastRun/request", "second");
    assert_eq!(schedule.text("/status/lastRun/result"), "Succeeded");
    lab.wait_ready(POLICY);
    let template = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    let (claim, set) = (lab.get("pvc/data-db-0"), lab.get("sts/db"));
    for size in [claim.text("/status/capacity/storage"), set.text(template)] {
        assert_eq!(bytes(size), bytes("2Gi"));
    }
    say("The backup has succeeded, and the claim and its template have grown");
}

fn finish_update(lab: &Lab, machine: &Machine, granted: &Value) {
    let node = lab.get(&machine.id());
    assert!(is_cordoned(&node) && node.annotation(GRANTED) == Some(TOKEN));
    machine.ssh("sync").success();
    machine.power_cycle();
    eventually_within(STEP, "the node has booted", || {
        boot_id(&lab.get(&machine.id())) != boot_id(granted)
    });
    lab.annotate(&machine.id(), "update.holdkeeper.dev/done", TOKEN);
    eventually_within(STEP, "the node is back in service", || {
        let node = lab.get(&machine.id());
        !is_cordoned(&node) && node.annotation(GRANTED).is_none()
    });
    say(format!("{} has rebooted and is uncordoned", machine.name()));
}

fn leading_image(lab: &Lab) -> String {
    let (pod, _) = eventually_within(STEP, "a replica leads", || leader(lab));
    pod.text("/spec/containers/0/image").to_owned()
}
