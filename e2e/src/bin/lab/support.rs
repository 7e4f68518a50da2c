//! What the stories share.

use std::fmt::Display;
use std::ops::Range;
use std::time::{Duration, Instant};

use holdkeeper_e2e::lab::{Database, Lab, Machine, Record};
use holdkeeper_e2e::{Object, Value, eventually_within, json, now};

pub const GRANTED: &str = "update.holdkeeper.dev/granted";
pub const REQUESTED: &str = "update.holdkeeper.dev/requested";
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

/// Runs `holdkeeper`, and shows its output as it comes. Fails unless it succeeds within [`STEP`].
#[track_caller]
pub fn run(lab: &Lab, command: &str) {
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
    process.wait().success();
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
    lab.wait_ready("backupschedule/db");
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

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

pub fn boot_id(node: &Value) -> String {
    node.text("/status/nodeInfo/bootID").to_owned()
}

/// Cordons the other nodes, so that the next pod goes to this one.
pub fn prefer(lab: &Lab, chosen: &Machine) {
    for machine in lab.machines() {
        let others = machine.name() != chosen.name();
        lab.patch(&machine.id(), json!({"spec": {"unschedulable": others}}));
    }
}
