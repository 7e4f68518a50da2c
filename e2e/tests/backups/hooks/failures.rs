//! Hooks that fail. Each case ends with every pod thawed.

use holdkeeper_e2e::{Cluster, Containers, Object, Requests, eventually, json};

use super::support::*;

/// Waits for a run to fail for this reason, with no snapshot that counts.
#[track_caller]
fn assert_fails(
    cluster: &Cluster,
    containers: &Containers,
    token: &str,
    reason: &str,
    words: &str,
) {
    wait_result(cluster, token, "Failed");
    wait_words(cluster, reason, words);
    assert_eq!(frozen(&containers.log()), [] as [&str; 0], "{token}");
    let marks = marks(cluster, token);
    assert!(
        marks.iter().all(|mark| mark == "Failed"),
        "{token}: {marks:?}"
    );
}

#[test]
fn a_mistake_fails_the_run_with_its_cause() {
    let cluster = cluster();
    let (containers, _) = add_pods(&cluster, &[("p", &["a"])]);
    cluster.apply(hooked(json!({"run": "Required"})));
    let holdkeeper = cluster.start_holdkeeper();
    let fails = |token, reason, words| {
        request_run(&cluster, token);
        assert_fails(&cluster, &containers, token, reason, words);
    };

    fails(
        "unbound",
        "HooksForbidden",
        "create rolebinding holdkeeper-hooks --clusterrole=holdkeeper-hooks",
    );
    assert!(!holdkeeper.proxy().take_denials().is_empty());
    allow_hooks(&cluster);

    let container = "hooks.holdkeeper.dev/container";
    set_hooks(&cluster, "p", json!({container: "db"}));
    fails("container", "InvalidHook", "the containers are main, tools");
    set_hooks(
        &cluster,
        "p",
        json!({container: null, BEFORE: null, AFTER: null}),
    );
    fails("missing", "HookMissing", "hooks.run is Required");
    assert!(containers.log().is_empty());

    set_hooks(
        &cluster,
        "p",
        json!({BEFORE: shell("head -c 9000000 /dev/zero")}),
    );
    fails("flood", "HookFailed", "printed more than 8 MiB");

    let failing = shell(&format!("{FREEZE}; exit 3"));
    set_hooks(&cluster, "p", json!({BEFORE: failing, AFTER: shell(THAW)}));
    fails("exit", "HookFailed", "before exited with 3");
    assert!(cluster.list(SNAPSHOTS).is_empty());

    cluster.patch(
        SCHEDULE,
        json!({"spec": {"hooks": {"onError": "Continue"}}}),
    );
    run(&cluster, "continue", "Succeeded");
    assert_eq!(marks(&cluster, "continue"), ["Crash"]);
    wait_words(&cluster, "HookFailed", "before exited with 3");
    cluster.patch(SCHEDULE, json!({"spec": {"hooks": {"onError": "Fail"}}}));

    // The first create is the dry run.
    set_hooks(&cluster, "p", json!({BEFORE: shell(FREEZE)}));
    let creates = Requests::to("create", SNAPSHOTS);
    holdkeeper.proxy().answer(creates.clone().nth(2), 422);
    fails("refused", "HookFailed", "cannot be created");

    set_hooks(
        &cluster,
        "p",
        json!({AFTER: shell(&format!("{THAW}; exit 4"))}),
    );
    fails(
        "after",
        "ThawFailed",
        "`after` was repeated in p, and exited with 4",
    );
    set_hooks(&cluster, "p", json!({AFTER: shell(THAW)}));

    let (lines, refusal) = (
        containers.log().len(),
        holdkeeper.proxy().answer(creates, 422),
    );
    request_run(&cluster, "good");
    cluster.wait_blocked(SCHEDULE, "RequestRefused");
    assert_eq!(
        containers.log().len(),
        lines,
        "held for a create that is refused"
    );
    refusal.lift();
    wait_result(&cluster, "good", "Succeeded");
    containers.remove_shell("p");
    run(&cluster, "bare", "Succeeded");
    assert_eq!(marks(&cluster, "bare"), ["Application"]);
    wait_words(
        &cluster,
        "HookUnguarded",
        "sh or sleep cannot run in the container main",
    );
}

#[test]
fn a_late_cut_or_a_hanging_before_fails_at_max_hold_and_prunes_nothing() {
    let cluster = cluster();
    let (containers, snapshotter) = add_pods(&cluster, &[("p", &["a"])]);
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({})).with(json!({"spec": {"retention": {"last": 1}}})));
    let holdkeeper = cluster.start_holdkeeper();
    run(&cluster, "good", "Succeeded");

    cluster.patch(SCHEDULE, json!({"spec": {"hooks": {"maxHold": "8s"}}}));
    snapshotter.hold_cuts("*");
    // Keeps the uncut snapshot from being deleted, as if its cut had come a moment later.
    let deletions = holdkeeper
        .proxy()
        .answer(Requests::to("delete", SNAPSHOTS), 503);
    request_run(&cluster, "late");
    assert_fails(
        &cluster,
        &containers,
        "late",
        "HoldExpired",
        "still not cut",
    );
    snapshotter.recover("*");
    cluster.wait_blocked(SCHEDULE, "NotConsistent");
    deletions.lift();
    holdkeeper.settle();
    assert_eq!(
        [marks(&cluster, "good"), marks(&cluster, "late")],
        [["Application"], ["Failed"]]
    );
    holdkeeper.wait_metric(GOOD_BACKUPS, &[], 1);
    let list = cluster.cli(&["backup", "list", "db"]).success();
    assert!(
        list.contains("Incomplete") && list.contains("while its pod was held"),
        "{list}"
    );

    set_hooks(
        &cluster,
        "p",
        json!({BEFORE: shell(&format!("{FREEZE}; exec sleep 600"))}),
    );
    request_run(&cluster, "hang");
    assert_fails(
        &cluster,
        &containers,
        "hang",
        "HoldExpired",
        "before did not hold the pod within 8s",
    );
    eventually("no command is left", || containers.running() == 0);

    set_hooks(&cluster, "p", json!({BEFORE: shell(FREEZE)}));
    cluster.patch(SCHEDULE, json!({"spec": {"hooks": {"maxHold": "1m"}}}));
    run(&cluster, "next", "Succeeded");
}

#[test]
fn one_failing_pod_thaws_the_whole_run_and_creates_nothing() {
    let cluster = cluster();
    let (containers, _) = add_pods(&cluster, &[("p", &["a"]), ("q", &["b"]), ("r", &["c"])]);
    let last = "until [ $(grep -c freeze log) = 2 ]; do sleep 0.05; done; exit 1";
    set_hooks(&cluster, "r", json!({BEFORE: shell(last)}));
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({"scope": "Run"})));
    cluster.start_holdkeeper();

    request_run(&cluster, "one");
    assert_fails(
        &cluster,
        &containers,
        "one",
        "HookFailed",
        "before exited with 1",
    );
    assert_eq!(containers.log().len(), 5);
    assert!(cluster.list(SNAPSHOTS).is_empty());

    // One by one, the other pods are backed up.
    set_hooks(&cluster, "p", json!({BEFORE: shell("exit 1")}));
    set_hooks(&cluster, "r", json!({BEFORE: shell("exit 2")}));
    cluster.patch(SCHEDULE, json!({"spec": {"hooks": {"scope": "Pod"}}}));
    let schedule = run(&cluster, "two", "Failed");
    assert!(
        schedule
            .text("/status/lastRun/message")
            .starts_with("2 of 3")
    );
    assert_eq!(marks(&cluster, "two"), ["Application"]);

    // An `after` that fails in one replica would fail in the next.
    set_hooks(
        &cluster,
        "p",
        json!({BEFORE: shell("true"), AFTER: shell("exit 1")}),
    );
    let lines = containers.log().len();
    run(&cluster, "three", "Failed");
    assert_eq!(containers.log().len(), lines);

    // A pod without a hook gains nothing from the hold of others.
    for pod in ["p", "r"] {
        set_hooks(&cluster, pod, json!({BEFORE: null, AFTER: null}));
    }
    cluster.patch(SCHEDULE, json!({"spec": {"hooks": {"scope": "Run"}}}));
    run(&cluster, "four", "Succeeded");
    assert_eq!(marks(&cluster, "four"), ["Crash", "Application", "Crash"]);
}

#[test]
fn a_lost_stream_or_container_fails_the_hold_and_after_runs_again() {
    let cluster = cluster();
    let (containers, snapshotter) = add_pods(&cluster, &[("p", &["a"])]);
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({"maxHold": "10m"})));
    snapshotter.hold_cuts("*");
    let holdkeeper = cluster.start_holdkeeper();

    // The guard dies with its container, and the freeze does not.
    request_run(&cluster, "restart");
    wait_count(&cluster, SNAPSHOTS, 1);
    containers.restart("p");
    assert_fails(
        &cluster,
        &containers,
        "restart",
        "HookFailed",
        "lost its guard",
    );
    assert_eq!(containers.log(), ["freeze p", "thaw p"]);

    request_run(&cluster, "stream");
    eventually("it is being cut", || {
        marks(&cluster, "stream") == ["Pending"]
    });
    containers.drop_streams();
    snapshotter.recover("*");
    cluster.wait_blocked(SCHEDULE, "ThawFailed");
    wait_frozen(&containers, &[]);
    // Saves waiting for the deadline, by which the guard is known to be gone.
    containers.restart("p");
    assert_fails(
        &cluster,
        &containers,
        "stream",
        "HookFailed",
        "without a status",
    );
    assert_eq!(containers.log()[2..], ["freeze p", "thaw p", "thaw p"]);

    snapshotter.hold_cuts("*");
    request_run(&cluster, "deleted");
    eventually("it is being cut", || {
        marks(&cluster, "deleted") == ["Pending"]
    });
    cluster.delete(SCHEDULE);
    holdkeeper.settle();
    containers.restart("p");
    wait_frozen(&containers, &[]);
}
