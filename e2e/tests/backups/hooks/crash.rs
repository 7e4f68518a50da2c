//! Holdkeeper dies in the middle of a hold.

use std::cell::RefCell;
use std::time::Duration;

use holdkeeper_e2e::{Cluster, Containers, CrashTest, Object, Requests, eventually, json};

use super::support::*;

#[test]
fn the_pod_thaws_by_itself_after_a_death_at_any_write() {
    let cluster = cluster();
    let (containers, snapshotter) = add_pods(&cluster, &[("p", &["a"])]);
    containers.keep_stdin_open();
    snapshotter.slow_cuts("*", Duration::from_millis(200));
    allow_hooks(&cluster);
    let holdkeeper = cluster.start_holdkeeper();

    let mut deaths_while_frozen = 0;
    for write in 1.. {
        let fault = holdkeeper.kill_after(Requests::writes().nth(write));
        cluster
            .create(hooked(json!({"maxHold": "3s"})).with(json!({"spec": {"runOnCreate": true}})));
        eventually("Holdkeeper dies, or the run ends", || {
            !holdkeeper.is_running() || !cluster.get(SCHEDULE)["status"]["lastRun"].is_null()
        });
        deaths_while_frozen += frozen(&containers.log()).len();
        eventually("the guard has ended", || containers.running() == 0);
        assert!(frozen(&containers.log()).is_empty(), "after write {write}");
        if fault.hits() == 0 {
            break;
        }
        cluster.delete(SCHEDULE);
        holdkeeper.restart();
    }
    assert!(deaths_while_frozen > 0);
}

#[test]
fn a_new_leader_fails_the_hold_once_its_guard_has_ended() {
    let cluster = cluster();
    let (containers, snapshotter) = add_pods(&cluster, &[("p", &["a"])]);
    containers.keep_stdin_open();
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({"maxHold": "10s"})));
    snapshotter.hold_cuts("*");
    let holdkeeper = cluster.start_holdkeeper();

    request_run(&cluster, "one");
    wait_count(&cluster, SNAPSHOTS, 1);
    holdkeeper.restart();
    snapshotter.recover("*");
    wait_result(&cluster, "one", "Failed");
    // An earlier end would let the next hold begin, and the old guard would thaw it.
    assert_eq!(containers.running(), 0);
    assert_eq!(containers.log(), ["freeze p", "thaw p", "thaw p"]);
    assert_eq!(marks(&cluster, "one"), ["Failed"]);
    wait_words(&cluster, "HookFailed", "Holdkeeper stopped");
}

/// Whether a requested run succeeds. Restarting a pod that awaits its thaw saves the wait for its guard.
fn run_past_deadlines(cluster: &Cluster, containers: &Containers, token: &str) -> bool {
    request_run(cluster, token);
    let mut has_restarted = false;
    eventually("the run ends", || {
        let schedule = cluster.get(SCHEDULE);
        let thawing = schedule
            .waits()
            .iter()
            .find(|wait| wait["reason"] == "ThawFailed");
        if let Some(wait) = thawing.filter(|_| !has_restarted) {
            containers.restart(wait.text("/subject/name"));
            has_restarted = true;
        }
        let last = &schedule["status"]["lastRun"];
        (last["request"] == token).then(|| last["result"] == "Succeeded")
    })
}

#[test]
fn every_pod_ends_thawed_and_a_later_run_is_consistent() {
    let current = RefCell::new(None);
    let test = CrashTest {
        cluster,
        ..CrashTest::default()
    };
    test.run(
        |cluster| {
            let (containers, _) = add_pods(cluster, &[("p", &["a", "b"]), ("q", &["c"])]);
            allow_hooks(cluster);
            cluster.apply(hooked(json!({"maxHold": "10m"})));
            cluster.start_holdkeeper();
            let succeeds = |token: &&str| run_past_deadlines(cluster, &containers, token);
            let token = ["one", "two"].into_iter().find(succeeds);
            assert_eq!(
                marks(cluster, token.expect("a run succeeds")),
                ["Application"; 3]
            );
            let log = containers.log();
            assert!(
                (0..log.len()).all(|end| frozen(&log[..end]).len() <= 1),
                "{log:?}"
            );
            current.replace(Some(containers));
        },
        |cluster| {
            let log = current.borrow().as_ref().unwrap().log();
            let snapshots = cluster.list(SNAPSHOTS);
            let pending = snapshots
                .iter()
                .filter(|it| it.annotation(CONSISTENCY) == Some("Pending"));
            json!([
                frozen(&log),
                pending.count(),
                cluster.get(SCHEDULE)["status"]["runs"]
            ])
        },
    );
}
