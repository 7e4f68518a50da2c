//! A node loses the API server, and goes on writing to Ceph through the kernel's RBD client.

use std::time::Instant;

use holdkeeper_e2e::lab::{Database, Lab, Machine, Writer, postgres};
use holdkeeper_e2e::{Object, eventually, json};

use crate::support::{assert_nothing_lost, boot_id, installed, leader, prefer, say};

/// Goes past the page cache to the device's first sector, which ext4 does not use.
const RAW_WRITE: &str = "dd if=/dev/zero of=/dev/rbd0 bs=512 count=1 oflag=direct";
/// After routing, so that it holds for the node's pods too. A reboot ends it.
const CUT_OFF: &str = "iptables -t mangle -A POSTROUTING -p tcp --dport 6443 -j DROP";

pub fn play() {
    let lab = installed(2, &["flags.fencing.use-node-address=true"]);
    let ceph = lab.add_ceph("rbd");
    lab.simulate_ceph_csi(ceph.clone());
    // On the leader's node, so that the standby has to take over before it can fence.
    let (_, victim) = eventually("a replica leads", || leader(&lab));
    let address = victim.address().to_string();
    prefer(&lab, victim);
    lab.apply(postgres("db", 1, "rbd"));
    let database = Database::in_pod(&lab, "db-0");
    let old = Writer::start(&database.pinned(), "orders");
    assert_eq!(lab.machine_of("db-0").name(), victim.name());
    uncordon_all(&lab);
    eventually("the node can be fenced", || {
        let check = lab.cli(&["fence", "check", victim.name()]);
        let ready = check.status.success() && check.stdout.contains(&format!("block {address} "));
        ready.then_some(()).ok_or(check)
    });
    say(format!(
        "PostgreSQL writes to Ceph from {}, beside Holdkeeper's leader",
        victim.name()
    ));

    victim.ssh(CUT_OFF).success();
    let cut_off = lab.wait_until(&victim.id(), "is not Ready", |node| !node.is("Ready"));
    old.wait_writing();
    victim.ssh(RAW_WRITE).success();
    say("The node is cut off and NotReady, and still writes");

    lab.cli(&["fence", "node", victim.name()]).success();
    let fenced = Instant::now();
    say("It is fenced");
    assert!(!ceph.blocked(&address).is_empty());
    assert_refused(victim);
    let new = Writer::start(&database, "later");
    assert_ne!(lab.machine_of("db-0").name(), victim.name());
    say(format!(
        "The pod takes writes on {}",
        lab.machine_of("db-0").name()
    ));

    assert_refused(victim);
    let old = old.stop();
    let tried = old.count(|attempt| attempt.began > fenced);
    assert!(tried > 0, "the old writer did not try again");
    assert_eq!(old.acknowledged_since(fenced), 0, "the fenced node wrote");
    say(format!(
        "None of {tried} writes to the old pod succeeded after the fence"
    ));

    let fence = format!("nodefence/{}", lab.names("nodefences").remove(0));
    assert_eq!(lab.get(&fence).text("/status/phase"), "Fenced");
    victim.power_cycle();
    lab.wait_field(&fence, "/status/phase", "Released");
    assert_ne!(boot_id(&lab.get(&victim.id())), boot_id(&cut_off));
    assert_eq!(ceph.blocked(&address), [""; 0]);
    lab.wait_schedulable(victim);
    say("A power cycle has released it");

    prefer(&lab, victim);
    lab.kubectl(&["delete", "pod/db-0"]).success();
    new.wait_writing();
    assert_eq!(lab.machine_of("db-0").name(), victim.name());
    say("The pod takes writes on it again");
    assert_nothing_lost(&old, &database);
    assert_nothing_lost(&new.stop(), &database);
}

fn uncordon_all(lab: &Lab) {
    for machine in lab.machines() {
        lab.patch(&machine.id(), json!({"spec": {"unschedulable": false}}));
    }
}

/// PostgreSQL stops at its first failed write, so this asks the kernel's client itself.
#[track_caller]
fn assert_refused(machine: &Machine) {
    let error = machine.ssh(RAW_WRITE).failure();
    assert!(error.contains("error writing '/dev/rbd0'"), "{error}");
}
