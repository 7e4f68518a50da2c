//! A fence by power, against BMCs and nodes that misbehave as users of similar tools have reported.

use holdkeeper_e2e::{Bmc, BmcFault, Cluster, Object, Requests, Value, eventually, json};

use super::support::*;
use crate::fencing::support::{
    FENCED_TAINT, OUT_OF_SERVICE, fence_of, request_fence, wait_not_fenced, wait_phase, wait_taint,
};

#[test]
fn only_off_confirms_and_on_waits_for_the_detachment() {
    let (cluster, bmc) = (Cluster::start(), Bmc::start());
    let a = powered_node(&cluster, &bmc, "a");
    cluster.set_flags(&[FLAGS[0], FLAGS[1], ("fencing.dry-run", "true")]);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_ready("nodepower/a");
    a.die();
    let fence = request_fence(&cluster, "a");
    wait_message(&cluster, &fence, "would power the machine off");
    assert_eq!(bmc.resets("a"), [""; 0]);

    // A reset that is accepted is not done, and only Off is off.
    bmc.ignore_resets(Some(204));
    cluster.patch(&fence, json!({"spec": {"force": true}}));
    cluster.set_flags(&[FLAGS[0], FLAGS[1], ("fencing.dry-run", "false")]);
    eventually("ForceOff is sent", || !bmc.resets("a").is_empty());
    assert!(a.get().has_taint(FENCED_TAINT));
    for (power, shown) in [
        (json!("PoweringOff"), "PoweringOff"),
        (json!("off"), "Unknown"),
        (json!("On"), "On"),
        (Value::Null, "Unknown"),
    ] {
        bmc.set_power("a", power);
        wait_message(&cluster, &fence, &format!("power state {shown}"));
        assert!(!is_out_of_service(&a));
    }
    wait_not_fenced(&cluster, &holdkeeper, "a", "PowerOffFailed");

    // Time confirms nothing.
    bmc.set_fault(Some(BmcFault::Down));
    wait_not_fenced(&cluster, &holdkeeper, "a", "PowerUnreachable");
    assert!(!is_out_of_service(&a));

    // A refusal is no failure if the machine is off.
    bmc.ignore_resets(Some(409));
    bmc.set_fault(None);
    wait_message(&cluster, &fence, "HTTP 409");
    cluster.csi().hold_detaching();
    bmc.set_power("a", "Off");
    bmc.ignore_resets(None);
    wait_taint(&cluster, "a", OUT_OF_SERVICE);
    assert!(cluster.get(&fence).is("Fenced"));

    wait_message(&cluster, &fence, "until Pod");
    collect_pod(&cluster, "a");
    wait_message(&cluster, &fence, "until VolumeAttachment");
    let explained = cluster.cli(&["explain", "node/a"]).stdout;
    assert!(
        explained.contains("AwaitingDetach") && explained.contains("power Off"),
        "{explained}"
    );
    assert!(
        cluster
            .cli(&["uninstall-check"])
            .stdout
            .contains("may stay off")
    );
    wait_past_next_reset(&bmc);
    assert_eq!(bmc.power("a"), "Off");
    cluster.csi().release_detaching();
    wait_power(&cluster, &fence, "On");
    a.reboot();
    wait_phase(&cluster, &fence, "Released");
    assert!(!is_out_of_service(&a) && !bmc.was_forced_off_after_on("a"));
    holdkeeper.assert_silent();
}

#[test]
fn a_ready_node_is_powered_off_only_when_a_person_asks_twice_and_never_by_itself() {
    let (cluster, bmc, hanging) = (Cluster::start(), Bmc::start(), Bmc::start());
    let a = powered_node(&cluster, &bmc, "a");
    let [b, own] = cluster.add_nodes(["b", "own"]);
    cluster.apply(hanging.add_node(&b.get()));
    cluster.apply(bmc.add_node(&own.get()));
    cluster.set_flags(&[
        ("fencing.power", "if-needed"),
        ("fencing.power-timeout", "12s"),
    ]);
    let own_address = format!(
        "--fencing-own-addresses={}",
        own.get().text("/status/addresses/0/address")
    );
    let holdkeeper = cluster.holdkeeper().args([own_address]).start();
    cluster.wait_ready("nodepower/a");

    // The node recovers before the reset, and the cache does not show it.
    bmc.set_fault(Some(BmcFault::Down));
    a.die();
    let fence = request_fence(&cluster, "a");
    cluster.wait_blocked(&fence, "PowerUnreachable");
    wait_taint(&cluster, "a", FENCED_TAINT);
    holdkeeper.proxy().freeze_watches("nodes");
    a.recover();
    let live_reads = || holdkeeper.proxy().count(Requests::to("get", "nodes"));
    let before = live_reads();
    bmc.set_fault(None);
    eventually("the reset is tried", || live_reads() >= before + 3);
    holdkeeper.proxy().thaw_watches("nodes");
    cluster.wait_blocked(&fence, "NodeReady");
    cluster.delete(&fence);
    cluster.wait_gone(&fence);
    assert!(!a.get().has_taint(FENCED_TAINT));

    let refused = cluster.cli(&["fence", "node", "a", "--power"]);
    assert!(refused.stdout.contains("NodeReady"), "{refused}");
    let refused = cluster.cli(&["fence", "node", "a", "--force"]).failure();
    assert!(refused.contains("pass both"), "{refused}");
    assert_eq!(bmc.resets("a"), [""; 0]);

    // Another node's BMC hangs meanwhile.
    hanging.set_fault(Some(BmcFault::Hang));
    b.die();
    cluster
        .cli(&["fence", "node", "b", "--power", "--timeout=0"])
        .success();
    let fenced = cluster
        .cli(&["fence", "node", "a", "--power", "--force"])
        .success();
    assert!(
        fenced.contains("a is out of service: the machine was powered off"),
        "{fenced}"
    );
    assert_eq!(bmc.resets("a"), ["ForceOff"]);
    wait_message(&cluster, &fence_of(&cluster, "b"), "no complete answer");

    own.die();
    cluster
        .cli(&["fence", "node", "own", "--power", "--timeout=0"])
        .success();
    assert!(holdkeeper.wait_exit().success());
    cluster.wait_blocked(&fence_of(&cluster, "own"), "OwnNode");
    assert_eq!(bmc.resets("own"), [""; 0]);
    cluster.start_holdkeeper();
    wait_taint(&cluster, "own", OUT_OF_SERVICE);
}
