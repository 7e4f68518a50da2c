//! Finding, holding and sharing runs, and sparing those that a restore needs.

use holdkeeper_e2e::{Api, Cluster, Object, Value, eventually, eventually_eq, fixtures, json};

use crate::backups::support::*;

/// The runs that `backup list` shows, newest first.
pub fn runs(cluster: &Cluster, namespace: &str, schedule: &str) -> Vec<Value> {
    let list = ["backup", "list", schedule, "-n", namespace, "-o", "json"];
    let list: Value = serde_json::from_str(&cluster.cli(&list).success()).unwrap();
    list.items("/runs").to_vec()
}

/// Waits for a schedule's one run to be complete, and returns what a claim from each snapshot holds.
fn restored_data(cluster: &Cluster, api: &Api, schedule: &str) -> Vec<String> {
    let run = eventually("the only run is complete", || {
        let [run] = <[Value; 1]>::try_from(runs(cluster, api.namespace(), schedule)).ok()?;
        (run["result"] == "Complete").then_some(run)
    });
    let restore = |snapshot: &Value| {
        let claim = snapshot.text("/claim");
        api.apply(fixtures::claim_from(claim, "1Gi", snapshot.text("/name")));
        cluster.storage().within(api.namespace()).read(claim)
    };
    run.items("/snapshots").iter().map(restore).collect()
}

/// Adds the claims `a` and `b`, which hold their own names.
pub fn add_data(cluster: &Cluster) {
    add_claims(cluster, &["a", "b"]);
    for claim in ["a", "b"] {
        cluster.storage().write(claim, claim);
    }
}

fn backup_now(cluster: &Cluster, more: &[&str]) -> String {
    if let Some(slot) = cluster.get(SCHEDULE)["status"]["lastRun"]["slot"].as_str() {
        wait_past(slot, 0);
    }
    let now = [&["backup", "now", "db", "--wait"], more].concat();
    cluster.cli(&now).success()
}

#[test]
fn a_held_run_outlasts_later_ones_until_it_is_released() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    add_data(&cluster);
    let missing = cluster.cli(&["backup", "list", "db"]).failure();
    assert!(missing.contains("no BackupSchedule db"), "{missing}");
    cluster.apply(schedule(json!({"retention": {"last": 1}})));
    let holdkeeper = cluster.start_holdkeeper();

    let printed = backup_now(&cluster, &["--hold"]);
    let first = cluster.names(SNAPSHOTS);
    assert!(
        first.len() == 2 && first.iter().all(|name| printed.contains(name)),
        "{printed}"
    );
    backup_now(&cluster, &[]);
    cluster
        .cli(&["backup", "hold", " DB ", "--reason", "before the upgrade"])
        .success();
    backup_now(&cluster, &[]);
    holdkeeper.settle();
    let listed = runs(&cluster, cluster.namespace(), "db");
    let summary = |run: &Value| json!([run["result"], run["size"], run["holds"]]);
    assert_eq!(
        listed.iter().map(summary).collect::<Value>(),
        json!([
            ["Complete", "2Gi", []],
            ["Complete", "2Gi", ["before the upgrade"]],
            ["Complete", "2Gi", ["true"]]
        ])
    );

    let wrong = cluster
        .cli(&["backup", "unhold", "db", "--slot", "2015-01-01"])
        .failure();
    let oldest = listed[2].text("/slot");
    assert!(
        wrong.contains(&format!("the nearest is {oldest}")),
        "{wrong}"
    );
    let typed = oldest.replace('T', " ").replace('Z', "");
    cluster
        .cli(&["backup", "unhold", "db", "--slot", &typed])
        .success();
    let left = wait_count(&cluster, SNAPSHOTS, 4);
    assert!(left.iter().all(|it| it.annotation(SLOT) != Some(oldest)));

    cluster.delete(SCHEDULE);
    let table = cluster.cli(&["backup", "list", "db"]).success();
    assert!(
        table.lines().count() == 3 && table.contains("before the upgrade"),
        "{table}"
    );

    let velero = cluster.velero();
    let of_backups = velero.apply(backup_schedule(json!({})));
    add_backup(&velero, &of_backups, "01-01", "Completed");
    add_backup(&velero, &of_backups, "01-02", "Failed");
    cluster
        .cli(&["backup", "hold", "db", "-n", "velero"])
        .success();
    let summary = |run: &Value| json!([run["backup"], run["result"], run["held"]]);
    assert_eq!(
        runs(&cluster, "velero", "db")
            .iter()
            .map(summary)
            .collect::<Value>(),
        json!([["01-02", "Incomplete", false], ["01-01", "Complete", true]])
    );
}

#[test]
fn a_shared_run_is_restored_elsewhere_and_keeps_its_data() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    add_data(&cluster);
    cluster.apply(group_schedule(json!({"retention": {"last": 1}})));
    let holdkeeper = cluster.start_holdkeeper();
    backup_now(&cluster, &[]);
    holdkeeper.settle();
    let slot = cluster
        .get(SCHEDULE)
        .text("/status/lastRun/slot")
        .to_owned();

    let staging = cluster.add_namespace("staging");
    let namesake = staging.apply(schedule(json!({})));
    add_snapshot(&staging, &namesake, "01-01", false);
    staging.annotate("volumesnapshot/01-01", HOLD, "true");
    let share = [
        "backup",
        "share",
        "db",
        "--to-namespace",
        "Staging",
        "--as",
        "prod",
    ];
    assert!(cluster.cli(&share[..5]).failure().contains("--as"));
    assert!(cluster.cli(&share).success().contains("created"));
    assert!(!cluster.cli(&share).success().contains("created"));

    // Neither a later run nor the deletion of a copy takes the data.
    cluster.storage().write("a", "later");
    backup_now(&cluster, &[]);
    let copy = staging
        .select(SNAPSHOTS, "holdkeeper.dev/schedule=prod")
        .remove(0);
    assert!(copy.annotation("holdkeeper.dev/claim-spec").is_some());
    let copy = format!("{SNAPSHOTS}/{}", copy.name());
    staging.wait_field(&copy, "/status/readyToUse", true);
    staging.delete(&copy);
    staging.wait_gone(&copy);
    cluster
        .cli(
            &share[..]
                .iter()
                .copied()
                .chain(["--slot", &slot])
                .collect::<Vec<_>>(),
        )
        .success();
    assert_eq!(restored_data(&cluster, &staging, "prod"), ["a", "b"]);

    let unhold = ["backup", "unhold", "db", "--slot", &slot, "--force"];
    assert!(
        cluster
            .cli(&unhold[..5])
            .failure()
            .contains("shared with staging")
    );
    holdkeeper.settle();
    assert_eq!(cluster.names(GROUPS).len(), 2);
    cluster.cli(&unhold).success();
    eventually_eq("the shared run is pruned", ["b", "later"], || {
        cluster.storage().snapshots()
    });
}

/// backube/snapscheduler#667: retention deleted a snapshot that was being restored.
#[test]
fn pruning_spares_the_run_of_an_unfinished_restore_even_if_the_cache_lacks_it() {
    const RESTORE: &str = "volumerestore/back";
    let cluster = cluster();
    let schedule = cluster.apply(schedule(json!({"retention": {"last": 1}})));
    add_snapshot(&cluster, &schedule, "01-01", true);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_blocked(SCHEDULE, "NoClaims");
    holdkeeper.proxy().freeze_watches("volumerestores");
    cluster.create(json!({
        "apiVersion": "holdkeeper.dev/v1alpha1", "kind": "VolumeRestore", "metadata": {"name": "back"},
        "spec": {"statefulSetName": "db", "from": {"scheduleName": "db"}},
    }));
    cluster.patch_status(
        RESTORE,
        json!({"phase": "Pending", "slot": "2015-01-01T02:00:00Z"}),
    );
    for day in ["01-02", "01-03"] {
        add_snapshot(&cluster, &schedule, day, true);
    }
    cluster.wait_gone("volumesnapshot/01-02");
    assert_eq!(cluster.names(SNAPSHOTS), ["01-01", "01-03"]);

    holdkeeper.proxy().thaw_watches("volumerestores");
    holdkeeper.settle();
    holdkeeper.assert_silent();
    assert_eq!(cluster.names(SNAPSHOTS), ["01-01", "01-03"]);
    cluster.delete(RESTORE);
    cluster.wait_gone("volumesnapshot/01-01");
}
