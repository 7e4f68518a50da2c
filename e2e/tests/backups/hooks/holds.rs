//! Holds that succeed.

use holdkeeper_e2e::{Object, Value, json};

use super::support::*;

#[test]
fn each_unit_is_held_from_before_its_creates_until_its_cuts() {
    let cluster = cluster();
    let pods: [(_, &[_]); 4] = [
        ("p", &["a", "b"]),
        ("q", &["b"]),
        ("r", &["c"]),
        ("s", &["d"]),
    ];
    let (containers, snapshotter) = add_pods(&cluster, &pods);
    set_hooks(
        &cluster,
        "q",
        json!({BEFORE: shell(&format!("until [ -e gate ]; do sleep 0.05; done; {FREEZE}"))}),
    );
    set_hooks(&cluster, "s", json!({BEFORE: null, AFTER: null}));
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({})).with(json!({"spec": {"snapshots": {"maxConcurrent": 3}}})));
    for claim in ["a", "b", "c"] {
        snapshotter.hold_cuts(claim);
    }
    let holdkeeper = cluster.start_holdkeeper();

    request_run(&cluster, "one");
    wait_frozen(&containers, &["p"]);
    holdkeeper.settle();
    assert!(
        cluster.list(SNAPSHOTS).is_empty(),
        "q shares a claim, and is not held yet"
    );

    std::fs::write(containers.dir().join("gate"), "").unwrap();
    wait_count(&cluster, SNAPSHOTS, 2);
    snapshotter.hold_readiness("a");
    holdkeeper.settle();
    assert_eq!(frozen(&containers.log()), ["p", "q"], "b is not cut yet");
    assert_eq!(marks(&cluster, "one"), ["Pending", "Pending"]);
    let parts = cluster.get(SCHEDULE).items("/status/runs/0/parts").to_vec();
    assert!(
        parts.iter().all(|part| part["state"] != "Cut"),
        "a drain would not wait: {parts:?}"
    );
    holdkeeper.wait_metric("holdkeeper_backup_held_pods", &[], 2);
    let explained = cluster.cli(&["explain", SCHEDULE]).stdout;
    assert!(
        explained.contains("is held for its snapshots"),
        "{explained}"
    );

    // The thaw does not wait for `readyToUse`, and only then is the next replica held.
    snapshotter.hold_readiness("b");
    wait_frozen(&containers, &["r"]);
    wait_count(&cluster, SNAPSHOTS, 3);
    assert_eq!(
        marks(&cluster, "one"),
        ["Application", "Application", "Pending"]
    );
    assert_eq!(containers.log()[4..], ["freeze r"]);

    for claim in ["a", "b", "c"] {
        snapshotter.recover(claim);
    }
    let schedule = wait_result(&cluster, "one", "Succeeded");
    assert_eq!(
        marks(&cluster, "one"),
        ["Application", "Application", "Application", "Crash"]
    );
    assert_eq!(schedule.waits(), [] as [Value; 0]);
    holdkeeper.assert_silent();
    assert_eq!((containers.log().len(), containers.running()), (6, 0));
    assert!(
        holdkeeper
            .metrics()
            .get("holdkeeper_backup_hold_seconds", &[])
            > Some(0.0)
    );

    // A dry run holds no pod, even for a run that has begun.
    cluster.set_flags(&[("backups.dry-run", "true")]);
    request_run(&cluster, "dry");
    cluster.wait_blocked(SCHEDULE, "DryRun");
    let part = json!({"name": "begun", "state": "Planned", "claims": [{"name": "c", "uid": cluster.get("pvc/c").uid()}]});
    let now = holdkeeper_e2e::now();
    let begun = json!({"slot": now, "started": now, "kind": "VolumeSnapshot", "parts": [part]});
    cluster.patch_status(SCHEDULE, json!({"runs": [begun]}));
    wait_words(&cluster, "DryRun", "would run the hooks for begun");
    assert_eq!(containers.log().len(), 6);
}

#[test]
fn a_group_takes_veleros_hooks_and_a_session_and_no_output_leaks() {
    let cluster = cluster();
    let pods: [(_, &[_]); 4] = [
        ("dump", &["a"]),
        ("pair", &["b"]),
        ("session", &["c"]),
        ("split", &["d"]),
    ];
    let (containers, snapshotter) = add_pods(&cluster, &pods);
    let noisy = |script: &str| shell(&format!("echo hunter2; echo hunter2 >&2; {script}"));
    let velero = |before: &str, after: Option<&str>| {
        let (pre, post) = (
            "pre.hook.backup.velero.io/command",
            "post.hook.backup.velero.io/command",
        );
        json!({BEFORE: null, AFTER: null, pre: noisy(before), post: after.map(noisy)})
    };
    set_hooks(&cluster, "dump", velero("echo dump >>log", None));
    set_hooks(&cluster, "pair", velero(FREEZE, Some(THAW)));
    let elsewhere = json!({"post.hook.backup.velero.io/container": "tools"});
    set_hooks(
        &cluster,
        "split",
        velero(FREEZE, Some(THAW)).with(elsewhere),
    );
    let session = noisy(&format!(
        "{FREEZE}; echo 'holdkeeper: ready'; read -r _; {THAW}; echo LABEL"
    ));
    set_hooks(
        &cluster,
        "session",
        json!({BEFORE: null, AFTER: null, SESSION: session}),
    );
    allow_hooks(&cluster);
    cluster.apply(group_schedule(json!({"hooks": {"run": "Required"}})));
    snapshotter.hold_cuts("*");
    let holdkeeper = cluster.start_holdkeeper();

    request_run(&cluster, "one");
    wait_count(&cluster, GROUPS, 1);
    assert_eq!(containers.log()[0], "dump");
    assert_eq!(frozen(&containers.log()), ["pair", "session", "split"]);
    snapshotter.recover("*");
    let schedule = wait_result(&cluster, "one", "Succeeded");
    assert!(frozen(&containers.log()).is_empty());
    let group = &cluster.list(GROUPS)[0];
    assert_eq!(group.annotation(CONSISTENCY), Some("Application"));
    assert_eq!(
        group.annotation("holdkeeper.dev/hook-output"),
        Some("LABEL\n")
    );
    let warning = wait_words(&cluster, "HookUnguarded", "different containers");
    assert_eq!(warning["subject"]["name"], "split");

    holdkeeper.settle();
    let seen = json!([schedule, group, cluster.list("events"), holdkeeper.logs()]);
    assert!(!seen.to_string().contains("hunter2"));
    let refused = cluster
        .velero()
        .try_apply(backup_schedule(json!({"hooks": {"run": "Required"}})));
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("cannot stand beside velero")
    );
}

#[test]
fn two_schedules_take_turns_at_a_pod_and_sigterm_releases_it() {
    let cluster = cluster();
    let (containers, snapshotter) = add_pods(&cluster, &[("p", &["a"])]);
    // Only a release, or the timer after ten minutes, thaws it.
    containers.keep_stdin_open();
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({"maxHold": "10m"})));
    cluster.apply(named("other", hooked(json!({"maxHold": "10m"}))));
    snapshotter.hold_cuts("*");
    let holdkeeper = cluster.start_holdkeeper();
    let ask_other = |token| {
        cluster.annotate(
            "backupschedule/other",
            "holdkeeper.dev/run-requested",
            token,
        )
    };

    request_run(&cluster, "one");
    wait_count(&cluster, SNAPSHOTS, 1);
    ask_other("two");
    let wait = cluster.wait_blocked("backupschedule/other", "AwaitingHook");
    assert_eq!(wait["blocker"]["name"], "db");
    snapshotter.recover("*");
    cluster.wait_field(
        "backupschedule/other",
        "/status/lastRun/result",
        "Succeeded",
    );
    assert_eq!(
        containers.log(),
        ["freeze p", "thaw p", "freeze p", "thaw p"]
    );
    wait_result(&cluster, "one", "Succeeded");

    snapshotter.hold_cuts("*");
    request_run(&cluster, "three");
    wait_count(&cluster, SNAPSHOTS, 3);
    assert!(holdkeeper.terminate().success());
    assert!(frozen(&containers.log()).is_empty());

    let check = cluster.cli(&["uninstall-check"]).stdout;
    assert!(check.contains("might stay frozen: p"), "{check}");

    // The next leader knows of that hold only from its record.
    holdkeeper.restart();
    ask_other("four");
    cluster.wait_blocked(SCHEDULE, "ThawFailed");
    cluster.wait_blocked("backupschedule/other", "AwaitingHook");
    assert_eq!(containers.log().len(), 6);
}
