//! What the stories share.

use std::fmt::Display;

use holdkeeper_e2e::lab::{Database, Lab, Machine, Record};
use holdkeeper_e2e::{Object, Value, json, now};

pub const GRANTED: &str = "update.holdkeeper.dev/granted";
pub const REQUESTED: &str = "update.holdkeeper.dev/requested";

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
