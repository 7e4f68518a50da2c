//! A run of which the release had created two snapshots out of three.

use holdkeeper_e2e::{Cluster, Object, fixtures, json};

use crate::upgrade::records::restore;

const SCHEDULE: &str = "backupschedule/db";

/// Three bound claims labelled `app: db`.
fn add_claims(cluster: &Cluster) {
    cluster.apply(fixtures::storage_class());
    let labelled = json!({"metadata": {"labels": {"app": "db"}}});
    for name in ["data-0", "data-1", "data-2"] {
        cluster.apply(fixtures::claim(name, "1Gi").with(&labelled));
        cluster.wait_field(&format!("pvc/{name}"), "/status/phase", "Bound");
    }
}

#[test]
fn a_run_gets_only_its_missing_snapshot() {
    let cluster = Cluster::start();
    add_claims(&cluster);
    restore(&cluster, "backup-run");
    let run = cluster.get(SCHEDULE)["status"]["runs"][0].clone();
    let snapshots = cluster.record(&["volumesnapshots"]);

    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    assert!(snapshots.created().is_empty(), "maxConcurrent is 2");
    cluster.simulate_snapshots();
    let schedule = cluster.wait_field(
        SCHEDULE,
        "/status/lastRun/message",
        "3 of 3 backups are ready",
    );
    holdkeeper.assert_silent();

    assert_eq!(schedule["status"]["lastRun"]["slot"], run["slot"]);
    assert_eq!(schedule["status"]["lastRun"]["request"], "before-upgrade");
    assert_eq!(snapshots.created(), [run.text("/parts/2/name")]);
    assert!(snapshots.deleted().is_empty());
    assert!(cluster.get(SCHEDULE).items("/status/runs").is_empty());
    // The release's snapshots count as the schedule's own, which retention and alerts go by.
    let metrics = holdkeeper.metrics();
    assert_eq!(metrics.count("holdkeeper_backup_good_backups", &[]), 3);
}
