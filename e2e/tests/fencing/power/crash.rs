//! The process dies after each write, and after each request to the BMC.

use holdkeeper_e2e::{Bmc, Cluster, Holdkeeper, Node, Object, crash_test, eventually};

use super::support::*;
use crate::fencing::support::{OUT_OF_SERVICE, remains, request_fence, wait_phase, wait_taint};

fn dead_node(cluster: &Cluster, bmc: &Bmc) -> (Node, String, Holdkeeper) {
    let a = powered_node(cluster, bmc, "a");
    cluster.set_flags(&[FLAGS[0], ("fencing.power-timeout", "2s")]);
    a.die();
    (a, request_fence(cluster, "a"), cluster.start_holdkeeper())
}

fn finish(cluster: &Cluster, bmc: &Bmc, a: &Node, fence: &str) {
    assert_eq!(bmc.power("a"), "On");
    a.reboot();
    wait_phase(cluster, fence, "Released");
    assert!(!bmc.was_forced_off_after_on("a"), "{:?}", bmc.resets("a"));
    assert!(
        bmc.calls().iter().all(|call| call.system == "a"),
        "a session was opened"
    );
}

#[test]
fn a_crash_after_any_write_ends_the_same() {
    let story = |cluster: &Cluster| {
        let bmc = Bmc::start();
        let (a, fence, _) = dead_node(cluster, &bmc);
        wait_taint(cluster, "a", OUT_OF_SERVICE);
        assert_eq!(bmc.power("a"), "Off");
        collect_pod(cluster, "a");
        wait_power(cluster, &fence, "On");
        finish(cluster, &bmc, &a, &fence);
    };
    crash_test(story, remains);
}

/// In each state, the first process dies at its first request, the next at its second, and so on.
#[test]
fn a_crash_at_any_request_to_the_bmc_ends_the_same() {
    let (cluster, bmc) = (Cluster::start(), Bmc::start());
    bmc.swallow_nth(1);
    let (a, fence, holdkeeper) = dead_node(&cluster, &bmc);
    let state = || cluster.get(&fence).text("/status/power/state").to_owned();
    let (mut last, mut nth) = (String::new(), 1);
    loop {
        eventually("a request is swallowed", || {
            bmc.has_swallowed() || state() == "On"
        });
        holdkeeper.kill();
        let state = state();
        if is_out_of_service(&a) {
            assert!(state != "Planned" && bmc.resets("a").contains(&"ForceOff".to_owned()));
            collect_pod(&cluster, "a");
        }
        nth = if state == last { nth + 1 } else { 1 };
        assert!(nth < 30, "the fence is stuck in {state}");
        bmc.swallow_nth(if state == "On" { 1000 } else { nth });
        holdkeeper.restart();
        if state == "On" {
            break;
        }
        last = state;
    }
    finish(&cluster, &bmc, &a, &fence);
}
