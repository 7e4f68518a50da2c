//! What the stories share.

use std::fmt::Display;
use std::ops::Range;
use std::time::{Duration, Instant};

use holdkeeper_e2e::lab::{Database, Lab, Machine, Record};
use holdkeeper_e2e::{Bmc, Object, Output, Value, eventually_within, json, now};

pub const GRANTED: &str = "update.holdkeeper.dev/granted";
pub const REQUESTED: &str = "update.holdkeeper.dev/requested";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub const GROUP: &str = "nodeupdategroup/all";
pub const SCHEDULE: &str = "backupschedule/db";
/// The chart's values that allow restores in place.
pub const RESTORES: [&str; 2] = [
    "flags.backups.restore=true",
    "flags.backups.restore-in-place=true",
];
/// A step that stops or starts one pod and takes longer than this is stuck.
pub const STEP: Duration = Duration::from_mins(3);

/// Prints a step of the story, with the time.
pub fn say(step: impl Display) {
    println!("  {} {step}", now());
}

/// Starts a cluster and installs Holdkeeper with these values of the chart.
pub fn installed(nodes: u8, values: &[&str]) -> Lab {
    say(format!("Starting {nodes} machines"));
    let lab = Lab::start(nodes);
    say("All are Ready; installing the chart");
    lab.install(values);
    say("Holdkeeper is ready");
    lab
}

/// A patch for a kubelet's configuration. At the defaults, it takes over a minute for a sample of a
/// volume's usage, and up to one to see a resize.
pub fn prompt_kubelet() -> Value {
    json!({"volumeStatsAggPeriod": "5s", "syncFrequency": "10s"})
}

/// Gives each machine a BMC and a NodePower, and waits until Holdkeeper has checked them.
pub fn add_bmc(lab: &Lab) -> Bmc {
    let bmc = lab.start_bmc();
    lab.system().apply(Bmc::secret());
    for machine in lab.machines() {
        let power = lab.apply(bmc.add_system(machine.name(), &machine.uuid()));
        eventually_within(STEP, "the BMC passes its check", || {
            let power = lab.get(&format!("nodepower/{}", power.name()));
            power.is("Ready").then_some(()).ok_or(json!(power.waits()))
        });
    }
    say("Each BMC has passed its check");
    bmc
}

/// The pod that holds the Lease, and its machine.
pub fn leader(lab: &Lab) -> Option<(Value, &Machine)> {
    let lease = lab.system().find("lease/holdkeeper")?;
    let holder = lease.text("/spec/holderIdentity");
    let mut pods = lab.system().list("pods").into_iter();
    let pod = pods.find(|pod| holder.starts_with(pod.name()))?;
    let mut machines = lab.machines().iter();
    let machine = machines.find(|machine| machine.name() == pod.text("/spec/nodeName"))?;
    Some((pod, machine))
}

/// Runs `holdkeeper`, and shows its output as it comes. Fails unless it succeeds within [`STEP`].
#[track_caller]
pub fn run(lab: &Lab, command: &str) {
    try_run(lab, command).success();
}

/// [`run`], for a command that may fail.
#[track_caller]
pub fn try_run(lab: &Lab, command: &str) -> Output {
    say(format!("$ holdkeeper {command}"));
    let process = lab.spawn_cli(&command.split(' ').collect::<Vec<_>>());
    let mut shown = 0;
    eventually_within(STEP, "the command ends", || {
        let has_ended = process.exit_status().is_some();
        let output = process.stdout();
        let whole_lines = output.rfind('\n').map_or(0, |end| end + 1);
        for line in output[shown..whole_lines].lines() {
            say(format!("  {line}"));
        }
        shown = whole_lines;
        has_ended.then_some(()).ok_or_else(|| process.stderr())
    });
    process.wait()
}

/// Adds the schedule `db`, which runs only when asked.
pub fn add_schedule(lab: &Lab) {
    lab.apply(
        "
        apiVersion: holdkeeper.dev/v1alpha1
        kind: BackupSchedule
        metadata: {name: db}
        spec:
          schedule: '@every 24h'
          snapshots: {claimSelector: {matchLabels: {app: db}}}
          retention: {last: 3}
        ",
    );
    lab.wait_ready(SCHEDULE);
}

/// Adds the policy `db`, with this rule for the claims of `data`. Their template follows.
pub fn add_policy(lab: &Lab, rule: &Value) {
    let claims = [rule.with(json!({"templateName": "data"}))];
    lab.apply(json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "VolumePolicy",
        "metadata": {"name": "db"},
        "spec": {"statefulSetName": "db", "templateUpdate": "Recreate", "claims": claims},
    }));
}

/// A sidecar that may freeze the volumes of the container `server`.
pub fn freezer(server: &Value) -> Value {
    server.with(json!({
        "name": "freeze",
        "command": ["/bin/sh", "-c", "trap exit INT; sleep infinity & wait"],
        "env": [{"name": "PATH", "value": "/usr/sbin:/usr/bin"}],
        "readinessProbe": null,
        "securityContext": {"runAsUser": 0, "capabilities": {"add": ["SYS_ADMIN"]}},
    }))
}

/// Returns the time within which the snapshot was cut.
pub fn back_up(lab: &Lab) -> Range<Instant> {
    let asked = Instant::now();
    run(lab, "backup now db --wait");
    asked..Instant::now()
}

/// Asserts that the database holds every row that it has acknowledged.
#[track_caller]
pub fn assert_nothing_lost(record: &Record, database: &Database) {
    let lost = record.compare(database).lost.len();
    say(format!(
        "{} rows acknowledged, {lost} lost; the longest pause was {:.1} s",
        record.acknowledged(),
        record.longest_pause().as_secs_f64()
    ));
    assert_eq!(lost, 0, "acknowledged rows are missing");
}

/// Asserts that the database is as it was at one moment within `backup`.
#[track_caller]
pub fn assert_as_of(backup: &Range<Instant>, record: &Record, database: &Database) {
    let rows = record.compare(database);
    let first_lost = rows.lost.first().expect("later rows are not in the backup");
    let last_stored = rows.stored.last().expect("the backup has rows");
    assert!(
        first_lost.acknowledged > Some(backup.start),
        "a row from before the backup is missing"
    );
    assert!(
        last_stored.began < backup.end,
        "a row from after the backup is there"
    );
    assert!(last_stored.began < first_lost.began, "the rows have a gap");
    say(format!(
        "It has all {} rows from before the snapshot, and none of the {} from after it",
        rows.stored.len(),
        rows.lost.len()
    ));
}

pub fn tables(database: &Database) -> Vec<String> {
    let query = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' ORDER BY 1";
    database.query(query).iter().map(|row| row.get(0)).collect()
}

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

pub fn boot_id(node: &Value) -> String {
    node.text("/status/nodeInfo/bootID").to_owned()
}

/// Whether a Node has rebooted since it was `before`, and has settled.
pub fn is_updated(lab: &Lab, before: &Value) -> bool {
    let node = lab.get(&format!("node/{}", before.name()));
    boot_id(&node) != boot_id(before)
        && node.is("Ready")
        && !is_cordoned(&node)
        && node.annotation(REQUESTED).is_none()
}

/// Cordons the other nodes, so that the next pod goes to this one.
pub fn prefer(lab: &Lab, chosen: &Machine) {
    for machine in lab.machines() {
        let others = machine.name() != chosen.name();
        lab.patch(&machine.id(), json!({"spec": {"unschedulable": others}}));
    }
}
