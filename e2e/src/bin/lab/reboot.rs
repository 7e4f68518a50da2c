//! The chart's agent reboots every node for real, under a PodDisruptionBudget.

use std::collections::BTreeSet;

use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use holdkeeper_e2e::{Object, Value, eventually, fixtures};

use crate::support::{GRANTED, assert_nothing_lost, installed, is_cordoned, is_updated, say};

pub fn play() {
    // On two nodes, every pod has to move to the other one, Holdkeeper's own too.
    let lab = installed(2, &["agent.enabled=true", "agent.extraArgs={--poll=5s}"]);
    lab.apply(postgres("db", 2, fixtures::CLASS));
    lab.apply(fixtures::disruption_budget("db", 1));
    let databases = ["db-0", "db-1"].map(|pod| Database::in_pod(&lab, pod));
    let writers = databases
        .each_ref()
        .map(|database| Writer::start(database, "orders"));
    say("Two PostgreSQL servers take writes");

    state_invariants(&lab);
    let before = lab.list("nodes");
    lab.apply(
        "
        apiVersion: holdkeeper.dev/v1alpha1
        kind: NodeUpdateGroup
        metadata: {name: all}
        spec: {allNodes: true}
        ",
    );
    for machine in lab.machines() {
        machine.ssh("touch /var/run/reboot-required").success();
    }
    say("Every node needs a reboot");

    let mut waiting: Vec<_> = before.iter().collect();
    while !waiting.is_empty() {
        let next = eventually("another node has rebooted and settled", || {
            waiting.iter().position(|before| is_updated(&lab, before))
        });
        say(format!(
            "{} has rebooted and settled",
            waiting.remove(next).name()
        ));
    }
    eventually("Holdkeeper's replicas are on both nodes", || {
        let pods = lab.system().list("pods");
        let ready = pods
            .iter()
            .filter(|pod| pod.is("Ready") && !pod.is_terminating());
        ready
            .map(|pod| pod.text("/spec/nodeName"))
            .collect::<BTreeSet<_>>()
            .len()
            == 2
    });
    say("Holdkeeper has a replica on each node");

    for machine in lab.machines() {
        let boots = machine.ssh("journalctl --list-boots --quiet").success();
        assert_eq!(boots.lines().count(), 2, "{boots}");
    }
    for (writer, database) in writers.into_iter().zip(&databases) {
        writer.wait_writing();
        assert_nothing_lost(&writer.stop(), database);
    }
    lab.end_invariants();
}

fn state_invariants(lab: &Lab) {
    let is_database = |pod: &Value| pod.label("app") == Some("db");
    lab.invariant("at most one node is out", &["nodes"], |state| {
        state.count("nodes", |node| is_cordoned(node) || !node.is("Ready")) <= 1
    });
    lab.invariant("one database always serves", &["pods"], move |state| {
        state.count("pods", |pod| {
            is_database(pod) && pod.is("Ready") && !pod.is_terminating()
        }) >= 1
    });
    let kinds = ["nodes", "pods", "volumeattachments"];
    lab.invariant(
        "a granted node has no database and no volume",
        &kinds,
        move |state| {
            let granted = |node: &&Value| is_cordoned(node) && node.annotation(GRANTED).is_some();
            state.list("nodes").into_iter().filter(granted).all(|node| {
                let is_here = |object: &Value| object["spec"]["nodeName"] == node.name();
                state.count("pods", |pod| is_database(pod) && is_here(pod)) == 0
                    && state.count("volumeattachments", is_here) == 0
            })
        },
    );
}
