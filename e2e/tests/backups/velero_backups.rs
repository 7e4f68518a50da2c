//! Velero Backups that are partial, stuck, half deleted, or synced from the bucket.

use holdkeeper_e2e::{Api, Object, Value, eventually_eq, json};

use crate::backups::support::*;

/// Adds a Backup that went through its phases in this cluster.
fn add_ended(velero: &Api, schedule: &Value, day: &str, status: Value) {
    add_backup(velero, schedule, day, "InProgress");
    velero.patch_status(&format!("{BACKUPS}/{day}"), status);
}

/// Adds a Backup as Velero's sync does: in one write, with the status that the bucket has.
fn add_synced(velero: &Api, metadata: &Value, phase: &str) {
    velero.create(json!({
        "apiVersion": "velero.io/v1", "kind": "Backup", "metadata": metadata, "spec": {},
        "status": {"phase": phase, "startTimestamp": LONG_AGO},
    }));
}

#[test]
fn schedules_that_are_due_together_all_start_before_their_progress_is_written() {
    const DUE: usize = 80;
    /// How many of one namespace are reconciled at once, and so may still be starting.
    const WORKERS: usize = 32;
    let cluster = cluster();
    let velero = cluster.velero();
    for n in 0..DUE {
        let schedule = backup_schedule(json!({"runOnCreate": true}));
        velero.create(named(&format!("db-{n}"), schedule));
    }
    let history = cluster.record(&[BACKUPS, "backupschedules"]);
    cluster.start_holdkeeper().settle();

    let changes = history.changes();
    let objects = changes.iter().map(|change| &change.object);
    let is_progress = |it: &Value| it.text("/status/runs/0/parts/0/state") == "Created";
    assert_eq!(objects.clone().filter(|it| is_progress(it)).count(), DUE);
    let before = objects.take_while(|it| !is_progress(it));
    let started = before.filter(|it| it["kind"] == "Backup").count();
    assert!(started >= DUE - WORKERS, "only {started} had started");
}

#[test]
fn the_rules_apply_among_partial_backups_when_none_is_complete() {
    let cluster = cluster();
    let velero = cluster.velero();
    let schedule = velero.apply(backup_schedule(json!({"retention": {"last": 2}})));
    for (day, errors) in (1..).zip([1, 1, 4, 2, 9, 9]) {
        let status = json!({"phase": "PartiallyFailed", "errors": errors});
        add_ended(&velero, &schedule, &format!("01-0{day}"), status);
    }
    cluster.simulate_velero();
    let holdkeeper = cluster.start_holdkeeper();
    let left = || velero.names(BACKUPS).join(" ");
    eventually_eq("the others are gone", "01-02 01-05 01-06", left);
    wait_words(&velero, "NoCompleteBackup", "01-02");
    holdkeeper.assert_silent();
    assert_eq!(left(), "01-02 01-05 01-06");
}

#[test]
fn a_deletion_that_velero_dropped_is_asked_for_again() {
    let cluster = cluster();
    let velero = cluster.velero();
    let schedule = velero.apply(backup_schedule(json!({"retention": {"last": 1}})));
    for day in ["01-01", "01-02"] {
        add_backup(&velero, &schedule, day, "Completed");
    }
    let holdkeeper = cluster.start_holdkeeper();
    let first = wait_count(&velero, DELETIONS, 1).remove(0);
    let request = format!("{DELETIONS}/{}", first.name());
    velero.patch_status(&request, json!({"phase": "InProgress"}));
    velero.patch_status("backups.velero.io/01-01", json!({"phase": "Deleting"}));
    holdkeeper.settle();

    // A restarted Velero never resumes the request, and removes it after a day.
    velero.delete(&request);
    let second = wait_count(&velero, DELETIONS, 1).remove(0);
    assert_eq!(second["spec"], first["spec"]);
    cluster.simulate_velero();
    velero.wait_gone("backups.velero.io/01-01");
}

#[test]
fn a_backup_that_is_synced_back_without_its_hold_is_spared_until_released() {
    const OLDEST: &str = "backups.velero.io/01-01";
    let cluster = cluster();
    let velero = cluster.velero();
    let schedule = velero.apply(backup_schedule(json!({"retention": {"last": 1}})));
    for day in ["01-01", "01-02"] {
        add_backup(&velero, &schedule, day, "Completed");
    }
    velero.annotate(OLDEST, HOLD, "audit");
    let holdkeeper = cluster.start_holdkeeper();
    velero.delete(OLDEST);
    add_synced(&velero, &metadata(&schedule, "01-01", "01-01"), "Completed");
    holdkeeper.settle();
    assert!(velero.names(DELETIONS).is_empty());
    wait_words(&velero, "SyncedFromBucket", "01-01");

    velero.annotate(OLDEST, HOLD, "false");
    assert_eq!(
        wait_count(&velero, DELETIONS, 1)[0]["spec"]["backupName"],
        "01-01"
    );
}

#[test]
fn backups_that_have_been_in_progress_for_years_stop_no_schedule() {
    let cluster = cluster();
    let velero = cluster.velero();
    let schedule = velero.apply(backup_schedule(json!({"runOnCreate": true})));
    for day in 10..20 {
        let day = format!("01-{day}");
        add_synced(&velero, &metadata(&schedule, &day, &day), "InProgress");
    }
    cluster.start_holdkeeper();
    wait_count(&velero, BACKUPS, 11);
}

#[test]
fn anothers_stuck_backup_stops_a_velero_schedule_only_for_a_while() {
    let cluster = cluster();
    let velero = cluster.velero();
    let stuck = json!({"name": "by-hand", "labels": {"velero.io/schedule-name": "db"}});
    add_synced(&velero, &stuck, "InProgress");
    velero.create(velero_schedule(json!({})));
    cluster.start_holdkeeper();
    wait_count(&velero, BACKUPS, 2);
}
