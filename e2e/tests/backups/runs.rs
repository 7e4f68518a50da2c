//! Runs of each of the three outputs.

use holdkeeper_e2e::{Object, Requests, Value, eventually_eq, fixtures, json, workspace};

use crate::backups::support::*;

fn sample(name: &str) -> String {
    std::fs::read_to_string(workspace().join("config/samples").join(name)).unwrap()
}

#[test]
fn the_samples_run_once_on_creation_beside_an_invalid_schedule() {
    let cluster = cluster();
    add_claims(&cluster, &["data-0", "data-1"]);
    cluster.simulate_snapshots();
    cluster.simulate_velero();
    let holdkeeper = cluster.start_holdkeeper();

    cluster.apply(schedule(json!({"schedule": "0 0 2 * * *"})));
    let wait = cluster.wait_blocked(SCHEDULE, "InvalidSchedule");
    assert!(wait.text("/message").contains("six fields"), "{wait}");

    cluster.apply(sample("backups.yaml"));
    cluster.apply(sample("backups-velero.yaml"));
    let nightly = cluster.wait_field(
        "backupschedule/db-nightly",
        "/status/lastRun/result",
        "Succeeded",
    );
    cluster.velero().wait_field(
        "backupschedule/shop-nightly",
        "/status/lastRun/result",
        "Succeeded",
    );
    holdkeeper.assert_silent();

    let snapshots = cluster.select("volumesnapshots", "holdkeeper.dev/schedule=db-nightly");
    let claims: Vec<_> = snapshots
        .iter()
        .map(|snapshot| snapshot.text("/spec/source/persistentVolumeClaimName"))
        .collect();
    assert_eq!(claims, ["data-0", "data-1"]);
    assert_eq!(
        snapshots[0].annotation(SLOT),
        Some(nightly.text("/metadata/creationTimestamp"))
    );
    assert_eq!(snapshots[0].label("holdkeeper.dev/claim"), Some("data-0"));
    assert_eq!(
        cluster
            .velero()
            .select("backups.velero.io", "velero.io/schedule-name=shop-nightly")
            .len(),
        1
    );

    let table = cluster.kubectl(&["get", "hkbs", "db-nightly"]).success();
    for shown in ["LAST SUCCESS", "Succeeded", nightly.text("/status/nextRun")] {
        assert!(table.contains(shown), "{table}");
    }
}

#[test]
fn a_slot_takes_one_write_before_its_snapshot_and_metrics_survive_a_restart() {
    let cluster = cluster();
    add_claims(&cluster, &["data"]);
    cluster.simulate_snapshots();
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(schedule(json!({})));
    cluster.wait_ready(SCHEDULE);
    holdkeeper.settle();

    let work = Requests::all().except_election().except_watches();
    let before = holdkeeper.proxy().count(work.clone());
    make_due(&cluster);
    let status =
        cluster.wait_field(SCHEDULE, "/status/lastRun/result", "Succeeded")["status"].clone();
    let requests = holdkeeper.proxy().requests(work).split_off(before);
    let first: Vec<_> = requests
        .iter()
        .take(3)
        .map(|request| (request.verb, request.resource.as_str()))
        .collect();
    assert_eq!(
        first,
        [
            ("update", "backupschedules"),
            ("get", "persistentvolumeclaims"),
            ("create", SNAPSHOTS)
        ]
    );

    let seconds = |time: &Value| {
        let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
        time.as_duration().as_secs_f64()
    };
    let leap_year: u16 = status.text("/lastRun/slot")[..4].parse().unwrap();
    holdkeeper.restart();
    let metrics = holdkeeper.metrics();
    for (name, expected) in [
        (
            "last_success_timestamp_seconds",
            seconds(&status["lastSuccess"]),
        ),
        ("last_run_succeeded", 1.0),
        ("next_run_timestamp_seconds", seconds(&status["nextRun"])),
        ("overdue_seconds", 0.0),
        ("missed_slots_total", f64::from((leap_year - 2016) / 4)),
        ("good_backups", 1.0),
    ] {
        let labels = [("kind", "BackupSchedule"), ("name", "db")];
        assert_eq!(
            metrics.get(&format!("holdkeeper_backup_{name}"), &labels),
            Some(expected),
            "{name}"
        );
    }
}

#[test]
fn a_group_snapshot_ends_the_warning_about_a_pods_separate_snapshots() {
    let cluster = cluster();
    cluster.add_node("a");
    add_claims(&cluster, &["data", "log"]);
    cluster.simulate_snapshots();
    cluster.start_holdkeeper();
    cluster.apply(schedule(json!({})));
    cluster.wait_ready(SCHEDULE);
    cluster.apply(fixtures::pod("db", "a", &["data", "log"]));
    cluster.wait_blocked(SCHEDULE, "SeparateSnapshots");

    cluster.apply(group_schedule(json!({})));
    let schedule = run_now(&cluster, "now");
    assert_eq!(schedule.text("/status/lastRun/result"), "Succeeded");
    assert!(schedule.waits().is_empty(), "{schedule}");
    let groups = cluster.select(GROUPS, "holdkeeper.dev/schedule=db");
    assert_eq!(groups.len(), 1);
    assert_eq!(
        groups[0]["spec"]["source"],
        json!({"selector": {"matchLabels": {"app": "db"}}})
    );
    let owners: Vec<_> = cluster
        .list(SNAPSHOTS)
        .iter()
        .map(|member| member.text("/metadata/ownerReferences/0/name").to_owned())
        .collect();
    assert_eq!(owners, [groups[0].name(); 2]);
}

#[test]
fn a_velero_template_passes_through_and_retention_replaces_its_ttl() {
    let cluster = cluster();
    let velero = cluster.velero();
    cluster.simulate_velero();
    cluster.start_holdkeeper();
    let template =
        json!({"includedNamespaces": ["shop"], "snapshotMoveData": true, "ttl": "48h0m0s"});
    velero.apply(backup_schedule(json!({"velero": {"template": template}})));
    run_now(&velero, "plain");
    velero.patch(SCHEDULE, json!({"spec": {"retention": {"last": 5}}}));
    velero.wait_blocked(SCHEDULE, "TTLOverridden");
    run_now(&velero, "retained");

    let mut backups = velero.select(BACKUPS, "velero.io/schedule-name=db");
    backups.sort_by_key(Object::revision);
    let specs: Vec<_> = backups.iter().map(|backup| &backup["spec"]).collect();
    assert_eq!(
        specs,
        [&template, &template.with(json!({"ttl": "876000h0m0s"}))]
    );
}

#[test]
fn a_snapshot_that_stays_in_error_fails_its_run_and_holds_up_no_other_claim() {
    let cluster = cluster();
    add_claims(&cluster, &["data-0", "data-1"]);
    cluster.start_holdkeeper();
    cluster.apply(schedule(
        json!({"runOnCreate": true, "snapshots": {"maxConcurrent": 1}}),
    ));
    let first = format!(
        "{SNAPSHOTS}/{}",
        wait_count(&cluster, SNAPSHOTS, 1)[0].name()
    );
    cluster.patch_status(
        &first,
        json!({"readyToUse": false, "error": {"message": "pool is full"}}),
    );
    cluster.wait_blocked(SCHEDULE, "SnapshotError");
    make_ready(
        &cluster,
        SNAPSHOTS,
        wait_count(&cluster, SNAPSHOTS, 2)[1].name(),
    );
    cluster.wait_field(SCHEDULE, "/status/runs/0/succeeded", 1);

    cluster.patch(SCHEDULE, json!({"spec": {"runTimeout": "1s"}}));
    let event = cluster.wait_event(SCHEDULE, "RunFailed");
    for words in ["1 of 2 backups failed", "claim data-0", "pool is full"] {
        assert!(event.text("/note").contains(words), "{event}");
    }
}

#[test]
fn the_longest_names_give_valid_and_distinct_snapshots() {
    let cluster = cluster();
    let claims = ["0", "1"].map(|end| format!("{}.{end}", "c".repeat(251)));
    add_claims(&cluster, &claims);
    cluster.start_holdkeeper();
    cluster.apply(named(
        &format!("{}.{}", "s".repeat(36), "s".repeat(216)),
        schedule(json!({"runOnCreate": true})),
    ));
    let snapshots = wait_count(&cluster, SNAPSHOTS, 2);
    assert_ne!(
        snapshots[0].label("holdkeeper.dev/claim"),
        snapshots[1].label("holdkeeper.dev/claim")
    );
}

#[test]
fn a_controller_that_is_switched_off_finishes_its_run_and_starts_no_other() {
    let cluster = cluster();
    add_claims(&cluster, &["data-0", "data-1"]);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(schedule(json!({"runOnCreate": true, "concurrencyPolicy": "Allow", "snapshots": {"maxConcurrent": 1}})));
    wait_count(&cluster, SNAPSHOTS, 1);
    holdkeeper.kill();

    cluster.set_flags(&[("backups.enabled", "false")]);
    make_due(&cluster);
    cluster.simulate_snapshots();
    holdkeeper.restart();
    eventually_eq("both claims have a snapshot", 2, || {
        cluster.names(SNAPSHOTS).len()
    });
    holdkeeper.settle();
    assert_eq!(cluster.names(SNAPSHOTS).len(), 2);
    assert_eq!(cluster.get(SCHEDULE).text("/status/mark"), LONG_AGO);
}

#[test]
fn an_expired_wait_for_an_expansion_does_not_extend_the_starting_deadline() {
    let cluster = cluster();
    add_claims(&cluster, &["data"]);
    cluster.apply(schedule(json!({"startingDeadline": "1m"})));
    cluster.patch_status(SCHEDULE, json!({"mark": LONG_AGO, "heldSince": LONG_AGO}));

    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_until(SCHEDULE, "has dealt with its slots", |schedule| {
        schedule.text("/status/mark") != LONG_AGO
    });
    holdkeeper.settle();
    assert_eq!(cluster.names(SNAPSHOTS), [""; 0]);
}
