//! Snapshots that are cut late, from another volume, or never.

use holdkeeper_e2e::{
    Cluster, Object, Snapshotter, Value, eventually, eventually_eq, fixtures, json,
};

use crate::backups::support::*;

const RESULT: &str = "/status/lastRun/result";

/// A cluster with the claim `data`, and the schedule `db` with this spec.
fn start(spec: Value) -> (Cluster, Snapshotter) {
    let cluster = cluster();
    add_claims(&cluster, &["data"]);
    let snapshotter = cluster.simulate_snapshots();
    cluster.apply(schedule(spec));
    (cluster, snapshotter)
}

fn set_timeout(cluster: &Cluster, timeout: &str) {
    cluster.patch(SCHEDULE, json!({"spec": {"runTimeout": timeout}}));
}

/// Adds good snapshots of `data`, as it is now.
fn add_history(cluster: &Cluster, days: &[&str]) {
    let (schedule, claim) = (cluster.get(SCHEDULE), cluster.get("pvc/data"));
    for day in days {
        let snapshot = format!("{SNAPSHOTS}/{day}");
        add_snapshot(cluster, &schedule, day, false);
        cluster.annotate(&snapshot, "holdkeeper.dev/claim-uid", claim.uid());
        let ready = cluster.wait_field(&snapshot, "/status/readyToUse", true);
        wait_past(ready.text("/status/creationTime"), 0);
    }
}

/// Without a default class a snapshot waits, and does not hold its claim yet.
fn set_default_class(cluster: &Cluster, is_default: bool) {
    cluster.annotate(
        &format!("volumesnapshotclass/{}", fixtures::DRIVER),
        "snapshot.storage.kubernetes.io/is-default-class",
        &is_default.to_string(),
    );
}

fn replace_claim(cluster: &Cluster) {
    cluster.delete("pvc/data");
    cluster.wait_gone("pvc/data");
    add_claims(cluster, &["data"]);
}

#[test]
fn failed_runs_do_not_displace_real_backups_when_the_driver_recovers() {
    let (cluster, snapshotter) = start(json!({"retention": {"last": 3}}));
    let real = ["01-01", "01-02", "01-03"];
    add_history(&cluster, &real);
    set_timeout(&cluster, "2s");
    snapshotter.fail_cuts("*", "pool is full");
    let holdkeeper = cluster.start_holdkeeper();
    for token in ["1", "2", "3", "4"] {
        assert_eq!(run_now(&cluster, token).text(RESULT), "Failed");
    }
    // A run's result is written before its snapshot is deleted. A cut in between would be a late one.
    eventually("the last snapshot is given up", || {
        let snapshots = cluster.list(SNAPSHOTS);
        snapshots.iter().filter(|it| !it.is_terminating()).count() == real.len()
    });

    snapshotter.recover("*");
    eventually_eq("only the real ones are left", real.join(" "), || {
        cluster.names(SNAPSHOTS).join(" ")
    });
    holdkeeper.assert_silent();
    wait_words(&cluster, "RunFailed", "pool is full");
}

#[test]
fn a_snapshot_that_was_never_cut_lets_go_of_its_claim_without_retention() {
    let (cluster, snapshotter) = start(json!({"runTimeout": "2s"}));
    snapshotter.fail_cuts("*", "pool is full");
    cluster.start_holdkeeper();
    assert_eq!(run_now(&cluster, "now").text(RESULT), "Failed");
    cluster.delete("pvc/data");
    cluster.wait_gone("pvc/data");
    wait_count(&cluster, SNAPSHOTS, 0);
}

#[test]
fn an_unready_snapshot_that_holds_a_deleted_claim_is_named() {
    let (cluster, snapshotter) = start(json!({}));
    snapshotter.hold_cuts("*");
    cluster.start_holdkeeper();
    let snapshot = start_run(&cluster, SNAPSHOTS, "now");
    cluster.wait_field(&snapshot, "/status/readyToUse", false);
    cluster.delete("pvc/data");
    let wait = cluster.wait_blocked(SCHEDULE, "ClaimHeldBySnapshot");
    assert!(snapshot.ends_with(wait.text("/blocker/name")), "{wait}");

    snapshotter.recover("*");
    cluster.wait_field(SCHEDULE, RESULT, "Succeeded");
    cluster.wait_gone("pvc/data");
}

#[test]
fn a_held_snapshot_that_is_cut_after_its_run_displaces_nothing() {
    let (cluster, snapshotter) = start(json!({"retention": {"last": 1}}));
    add_history(&cluster, &["01-01"]);
    snapshotter.fail_cuts("*", "pool is full");
    let holdkeeper = cluster.start_holdkeeper();
    let late = start_run(&cluster, SNAPSHOTS, "now");
    let held = cluster.annotate(&late, HOLD, "inspection");
    set_timeout(&cluster, "2s");
    cluster.wait_field(SCHEDULE, RESULT, "Failed");
    wait_past(held.text("/metadata/creationTimestamp"), 2);

    snapshotter.recover("*");
    cluster.wait_field(&late, "/status/readyToUse", true);
    holdkeeper.settle();
    assert_eq!(cluster.names(SNAPSHOTS).len(), 2);
    holdkeeper.wait_metric(GOOD_BACKUPS, &[], 1);
    cluster.wait_blocked(SCHEDULE, "CutLate");
}

#[test]
fn a_snapshot_that_is_cut_late_while_holdkeeper_is_away_fails_its_run() {
    let (cluster, snapshotter) = start(json!({"retention": {"last": 1}}));
    add_history(&cluster, &["01-01"]);
    snapshotter.fail_cuts("*", "pool is full");
    let holdkeeper = cluster.start_holdkeeper();
    let late = start_run(&cluster, SNAPSHOTS, "now");
    holdkeeper.kill();
    set_timeout(&cluster, "2s");
    wait_past(cluster.get(&late).text("/metadata/creationTimestamp"), 2);
    snapshotter.recover("*");
    cluster.wait_field(&late, "/status/readyToUse", true);

    holdkeeper.restart();
    let schedule = cluster.wait_field(SCHEDULE, "/status/lastRun/request", "now");
    assert_eq!(schedule.text(RESULT), "Failed");
    // The verdict outlasts the timeout that it was reached under.
    set_timeout(&cluster, "4h");
    cluster.wait_blocked(SCHEDULE, "CutLate");
    holdkeeper.assert_silent();
    assert_eq!(cluster.names(SNAPSHOTS).len(), 2);
}

#[test]
fn a_waiting_snapshot_is_deleted_when_its_claim_goes() {
    let (cluster, _) = start(json!({"retention": {"last": 1}}));
    add_history(&cluster, &["01-01"]);
    set_default_class(&cluster, false);
    let holdkeeper = cluster.start_holdkeeper();
    let waiting = start_run(&cluster, SNAPSHOTS, "now");
    replace_claim(&cluster);
    cluster.wait_gone(&waiting);
    wait_words(&cluster, "RunFailed", "the claim is gone");

    set_default_class(&cluster, true);
    assert_eq!(run_now(&cluster, "again").text(RESULT), "Succeeded");
    holdkeeper.assert_silent();
    assert!(cluster.find("volumesnapshot/01-01").is_some());
}

#[test]
fn a_snapshot_of_a_claims_successor_does_not_stand_for_the_old_volume() {
    let (cluster, _) = start(json!({"retention": {"last": 1}}));
    add_history(&cluster, &["01-01"]);
    set_default_class(&cluster, false);
    let holdkeeper = cluster.start_holdkeeper();
    let waiting = start_run(&cluster, SNAPSHOTS, "now");
    holdkeeper.kill();
    replace_claim(&cluster);
    set_default_class(&cluster, true);
    cluster.wait_field(&waiting, "/status/readyToUse", true);

    holdkeeper.restart();
    let schedule = cluster.wait_field(SCHEDULE, "/status/lastRun/request", "now");
    assert_eq!(schedule.text(RESULT), "Failed");
    // The verdict outlasts the claim that gave it away.
    cluster.delete("pvc/data");
    cluster.wait_blocked(SCHEDULE, "NoClaims");
    cluster.wait_blocked(SCHEDULE, "ClaimReplaced");
    holdkeeper.assert_silent();
    assert!(cluster.find("volumesnapshot/01-01").is_some());
}

#[test]
fn a_claim_that_cannot_be_snapshotted_is_named_at_once_and_holds_up_no_other() {
    let (cluster, _) = start(json!({}));
    let csi = json!({"csi": {"driver": "other.example.com", "volumeHandle": "1"}});
    let nfs = json!({"nfs": {"server": "nfs.example.invalid", "path": "/"}});
    for (name, source) in [("nfs", nfs), ("other", csi)] {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": name});
        cluster.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec.with(source),
        }));
        let more =
            json!({"metadata": {"labels": {"app": "db"}}, "spec": {"storageClassName": name}});
        cluster.apply(fixtures::claim(name, "1Gi").with(more));
        cluster.wait_field(&format!("pvc/{name}"), "/status/phase", "Bound");
    }
    cluster.start_holdkeeper();

    for (runs, class, cause) in [
        (1, Value::Null, "no single default VolumeSnapshotClass"),
        (2, fixtures::DRIVER.into(), "is for the driver"),
    ] {
        let spec = json!({"snapshots": {"volumeSnapshotClassName": class}});
        cluster.patch(SCHEDULE, json!({"spec": spec}));
        let schedule = run_now(&cluster, &runs.to_string());
        let message = schedule.text("/status/lastRun/message");
        assert!(message.starts_with("2 of 3 backups failed"), "{message}");
        assert_eq!(cluster.names(SNAPSHOTS).len(), runs);
        wait_words(&cluster, "CannotSnapshot", "no CSI driver");
        wait_words(&cluster, "CannotSnapshot", cause);
    }

    let group = json!({"snapshots": null, "groupSnapshot": {"allClaims": true}});
    cluster.patch(SCHEDULE, json!({"spec": group}));
    wait_words(&cluster, "GroupNotPossible", "nfs");
}

#[test]
fn a_deleted_claims_snapshots_are_named_and_age_only_when_asked_to() {
    let (cluster, _) = start(json!({"retention": {"last": 5}}));
    add_history(&cluster, &["01-01", "01-02", "01-03"]);
    cluster.annotate("volumesnapshot/01-01", HOLD, "audit");
    add_claims(&cluster, &["other"]);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_ready(SCHEDULE);
    cluster.delete("pvc/data");
    let note = wait_words(&cluster, "DeletedClaim", "3 snapshots");
    assert_eq!(note["severity"], "Note");

    let keep_for = |span| json!({"spec": {"retention": {"deletedClaims": span}}});
    // The snapshots are years old, but the time counts from when the claim was missed.
    cluster.patch(SCHEDULE, keep_for("1h"));
    cluster.wait_until(SCHEDULE, "says when they go", |schedule| {
        schedule
            .waits()
            .iter()
            .any(|wait| wait["deadline"].is_string())
    });
    holdkeeper.assert_silent();
    assert_eq!(cluster.names(SNAPSHOTS).len(), 3);

    cluster.patch(SCHEDULE, keep_for("3s"));
    assert_eq!(wait_count(&cluster, SNAPSHOTS, 1)[0].name(), "01-01");
}
