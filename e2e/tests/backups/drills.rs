//! Drills: a schedule's `verify`.

use holdkeeper_e2e::fixtures::{self, ZONE_LABEL};
use holdkeeper_e2e::{
    Cluster, CrashTest, Object, Requests, Value, eventually, eventually_eq, json, now,
};

use crate::backups::catalog::{add_data, runs};
use crate::backups::support::*;

const RECORD: &str = "holdkeeper.dev/drill";
const SUCCEEDED: &str = "holdkeeper_backup_last_verification_succeeded";
const LAST_VERIFIED: &str = "holdkeeper_backup_last_verified_timestamp_seconds";
const CRON_JOB: &str = "cronjob/db-check";

fn set_flags(cluster: &Cluster, dry_run: &str) {
    cluster.set_flags(&[("backups.restore", "true"), ("backups.dry-run", dry_run)]);
}

fn verifying(cron_job: Option<&str>) -> Value {
    json!({"verify": {"schedule": RARELY, "cronJobName": cron_job}, "retention": {"last": 1}})
}

/// Makes it as if the last drill had been years ago, so that exactly one is due.
fn make_drill_due(cluster: &Cluster) {
    cluster.update(SCHEDULE, |schedule| {
        let first = json!({"format": 1, "schedule": schedule.uid()});
        let stored = schedule
            .annotation(RECORD)
            .map(|text| serde_json::from_str(text).unwrap());
        let record = stored.unwrap_or(first).with(json!({"mark": LONG_AGO}));
        schedule["metadata"]["annotations"][RECORD] = record.to_string().into();
    });
}

/// Adds a check that mounts the claim `a`.
fn add_cron_job(cluster: &Cluster, verifies: &str) {
    let pod = fixtures::pod("check", "", &["a"])["spec"]
        .with(json!({"restartPolicy": "Never", "nodeName": null}));
    cluster.apply(json!({
        "apiVersion": "batch/v1", "kind": "CronJob",
        "metadata": {"name": "db-check", "annotations": {"holdkeeper.dev/verifies": verifies}},
        "spec": {
            "schedule": "@yearly", "suspend": true,
            "jobTemplate": {"spec": {"backoffLimit": 0, "template": {"spec": pod}}},
        },
    }));
}

fn allow_jobs(cluster: &Cluster) {
    cluster.apply(
        "
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: holdkeeper-verify}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdkeeper-verify}
        subjects: [{kind: ServiceAccount, name: holdkeeper, namespace: holdkeeper-system}]
        ",
    );
}

/// The claims `a` and `b` of a class that waits for a consumer, in the last of two zones.
fn add_zonal_data(cluster: &Cluster, hint: bool) {
    cluster.csi().keep_to_zones();
    for zone in ["east", "west"] {
        cluster.add_node_with(zone, json!({"metadata": {"labels": {ZONE_LABEL: zone}}}));
    }
    cluster.apply(fixtures::storage_class().with("volumeBindingMode: WaitForFirstConsumer"));
    let selected = |node: Option<&str>| json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node}}});
    for name in ["a", "b"] {
        let claim = fixtures::claim(name, "1Gi").with("metadata: {labels: {app: db}}");
        cluster.apply(claim.with(selected(Some("west"))));
        cluster.storage().write(name, name);
        if !hint {
            cluster.patch(&format!("pvc/{name}"), selected(None));
        }
    }
}

fn another_run(cluster: &Cluster, token: &str) {
    wait_past(cluster.get(SCHEDULE).text("/status/lastRun/slot"), 0);
    run_now(cluster, token);
}

/// Only the two original claims and their volumes are left.
#[track_caller]
fn wait_clean(cluster: &Cluster) {
    eventually_eq(
        "the drill has left nothing",
        json!([["a", "b"], 2, [], []]),
        || {
            let volumes = cluster.storage().volumes().len();
            json!([
                cluster.names("pvc"),
                volumes,
                cluster.names("jobs"),
                cluster.names("pods")
            ])
        },
    );
}

/// velero-io/velero#1688: a user asked for regular restore tests.
#[test]
fn a_drill_passes_on_good_data_and_fails_on_corrupt_data() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    add_zonal_data(&cluster, true);
    cluster.apply(schedule(verifying(Some("db-check"))));
    make_drill_due(&cluster);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_blocked(SCHEDULE, "RestoreDisabled");
    set_flags(&cluster, "false");
    cluster.wait_blocked(SCHEDULE, "NothingToVerify");

    // Each obstacle is named in turn, and none stops a backup.
    run_now(&cluster, "good");
    wait_words(&cluster, "VerificationBlocked", "holdkeeper-verify");
    allow_jobs(&cluster);
    wait_words(&cluster, "VerificationBlocked", "does not exist");
    assert!(!holdkeeper.proxy().take_denials().is_empty());
    add_cron_job(&cluster, "another");
    wait_words(&cluster, "VerificationBlocked", "does not name db");
    assert!(cluster.get(SCHEDULE).is("Ready"));
    set_flags(&cluster, "true");
    wait_words(&cluster, "DryRun", "would start a drill");
    cluster.annotate(CRON_JOB, "holdkeeper.dev/verifies", "db");
    holdkeeper.settle();
    assert_eq!(cluster.names("pvc"), ["a", "b"]);

    // The Job sees the snapshot's data, and not what was written since.
    cluster.storage().write("a", "corrupt");
    cluster.kubelets().end_jobs(|data| data == ["a"]);
    set_flags(&cluster, "false");
    cluster.wait_condition(SCHEDULE, "Verified", "True");
    holdkeeper.wait_metric(SUCCEEDED, &[], 1);
    wait_clean(&cluster);
    let proven = holdkeeper.metrics().get(LAST_VERIFIED, &[]);
    assert!(proven.is_some());

    another_run(&cluster, "corrupt");
    make_drill_due(&cluster);
    wait_words(&cluster, "VerificationFailed", "BackoffLimitExceeded");
    holdkeeper.wait_metric(SUCCEEDED, &[], 0);
    wait_clean(&cluster);
    assert_eq!(holdkeeper.metrics().get(LAST_VERIFIED, &[]), proven);
    let explained = cluster.cli(&["explain", SCHEDULE]).stdout;
    assert!(explained.contains("BackoffLimitExceeded"), "{explained}");

    holdkeeper.settle();
    holdkeeper.assert_silent();
    let summary = |run: &Value| json!([run["request"], run["verified"].is_string()]);
    let listed = runs(&cluster, cluster.namespace(), "db");
    assert_eq!(
        listed.iter().map(summary).collect::<Value>(),
        json!([["corrupt", false], ["good", true]])
    );
    assert!(
        cluster
            .storage()
            .mounts()
            .iter()
            .all(|mount| mount.claim != "a")
    );
}

#[test]
fn a_drill_without_a_job_finds_the_zone_that_reaches_a_groups_snapshots() {
    let cluster = cluster();
    set_flags(&cluster, "false");
    cluster.simulate_snapshots();
    add_zonal_data(&cluster, false);
    let all_claims = json!({"spec": {"groupSnapshot": {"claimSelector": null, "allClaims": true}}});
    assert!(
        cluster
            .try_apply(group_schedule(verifying(None)).with(all_claims))
            .is_err()
    );
    cluster.apply(group_schedule(verifying(None)));
    make_drill_due(&cluster);
    let holdkeeper = cluster.start_holdkeeper();
    run_now(&cluster, "first");
    cluster.wait_condition(SCHEDULE, "Verified", "True");
    wait_clean(&cluster);
    assert!(
        cluster.list(GROUPS)[0]
            .annotation("holdkeeper.dev/verified")
            .is_some()
    );
    let selections = Requests::to("patch", "persistentvolumeclaims");
    assert!(
        holdkeeper.proxy().count(selections) >= 4,
        "each copy tries both zones"
    );
}

#[test]
fn a_drill_is_left_out_of_runs_keeps_its_own_and_always_cleans_up() {
    let cluster = cluster();
    set_flags(&cluster, "false");
    cluster.simulate_snapshots();
    cluster.add_node("node");
    add_data(&cluster);
    add_cron_job(&cluster, "db");
    allow_jobs(&cluster);
    let all_claims = json!({"spec": {"snapshots": {"claimSelector": null, "allClaims": true}}});
    cluster.apply(schedule(verifying(Some("db-check"))).with(all_claims));
    let holdkeeper = cluster.start_holdkeeper();
    run_now(&cluster, "first");
    let start_drill = || {
        make_drill_due(&cluster);
        wait_words(&cluster, "Verifying", "has not finished");
    };

    start_drill();
    another_run(&cluster, "second");
    let polls = || holdkeeper.proxy().count(Requests::to("get", "jobs"));
    let before = polls();
    eventually("it has been reconciled again", || polls() > before + 1);
    assert_eq!(cluster.names(SNAPSHOTS).len(), 4);
    cluster.patch(SCHEDULE, json!({"spec": {"verify": {"timeout": "1s"}}}));
    wait_words(&cluster, "VerificationFailed", "after 1s, the Job");
    wait_clean(&cluster);
    wait_count(&cluster, SNAPSHOTS, 2);

    cluster.patch(SCHEDULE, json!({"spec": {"verify": {"timeout": "1h"}}}));
    start_drill();
    cluster.patch(
        SCHEDULE,
        json!({"metadata": {"annotations": {RECORD: null}}}),
    );
    wait_clean(&cluster);

    start_drill();
    cluster.set_flags(&[("backups.restore", "true"), ("backups.enabled", "false")]);
    wait_clean(&cluster);
    cluster.set_flags(&[("backups.restore", "true"), ("backups.enabled", "true")]);
    start_drill();
    holdkeeper.kill();
    cluster.delete(SCHEDULE);
    wait_clean(&cluster);
}

#[test]
fn the_copy_of_a_drill_that_the_cache_lacks_is_not_taken_for_a_stray() {
    let cluster = cluster();
    set_flags(&cluster, "false");
    let uid = cluster.apply(schedule(verifying(None))).uid().to_owned();
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_blocked(SCHEDULE, "NoClaims");
    holdkeeper.proxy().freeze_watches("backupschedules");

    // As a former leader would have.
    let drill = json!({"started": now(), "run": LONG_AGO, "mounted": [], "ended": false});
    let record = json!({"format": 1, "schedule": uid, "mark": now(), "current": drill});
    cluster.annotate(SCHEDULE, RECORD, &record.to_string());
    let owner = json!({"apiVersion": "holdkeeper.dev/v1alpha1", "kind": "BackupSchedule", "name": "db", "uid": uid, "controller": true});
    let metadata = json!({"metadata": {"labels": {RECORD: uid}, "ownerReferences": [owner]}});
    cluster.create(fixtures::claim("copy", "1Gi").with(metadata));
    eventually("the clean-up is tried twice", || {
        holdkeeper.metrics().count("holdkeeper_steps_total", &[]) > 1
    });
    assert_eq!(
        holdkeeper
            .proxy()
            .count(Requests::to("delete", "persistentvolumeclaims")),
        0
    );
}

#[test]
fn a_drill_ends_the_same_after_a_crash_and_runs_its_job_once() {
    CrashTest::default().run(
        |cluster| {
            set_flags(cluster, "false");
            cluster.simulate_snapshots();
            cluster.add_node("node");
            add_data(cluster);
            add_cron_job(cluster, "db");
            allow_jobs(cluster);
            cluster.kubelets().end_jobs(|data| data == ["a"]);
            cluster.invariant("the originals stay", &["pvc"], |state| {
                state.find("pvc/a").is_some() && state.find("pvc/b").is_some()
            });
            cluster.apply(schedule(
                verifying(Some("db-check")).with("runOnCreate: true"),
            ));
            make_drill_due(cluster);
            cluster.start_holdkeeper();
            cluster.wait_condition(SCHEDULE, "Verified", "True");
            wait_clean(cluster);
        },
        |cluster| {
            let snapshots = cluster.list(SNAPSHOTS);
            let verified = snapshots
                .iter()
                .map(|it| it.annotation("holdkeeper.dev/verified").is_some());
            json!({
                "verified": verified.collect::<Vec<_>>(),
                "jobs": cluster.storage().mounts().len(),
                "copies": cluster.storage().destroyed().len(),
                "waits": cluster.get(SCHEDULE)["status"]["waits"],
            })
        },
    );
}
