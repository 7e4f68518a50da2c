//! Runs, expansions, re-creations and drains wait for a restore, and it waits for those that have begun.

use holdkeeper_e2e::tenants::resource;
use holdkeeper_e2e::{Object, eventually, json};

use crate::backups::support::{SCHEDULE, SNAPSHOTS, start_run, wait_past};
use crate::restores::support::*;

const POLICY: &str = "volumepolicy/db";
const REQUEST: &str = "/spec/resources/requests/storage";

#[test]
fn a_run_an_expansion_and_a_drain_wait_for_the_swap() {
    let cluster = cluster();
    cluster.set_flags(&[("volumes.recreate-settle", "0")]);
    let (db, holdkeeper) = backed_up(&cluster, 1);
    cluster.add_node("b");
    let group = json!({"allNodes": true, "settle": "0"});
    db.apply(resource("NodeUpdateGroup", "db", group));
    let set = db.get(SET);
    wait_past(db.get(SCHEDULE).text("/status/lastRun/slot"), 0);
    db.restore_until_stopping();

    db.annotate(SCHEDULE, "holdkeeper.dev/run-requested", "second");
    let policy =
        json!({"statefulSetName": "db", "templateUpdate": "Recreate", "claims": [{"size": "2Gi"}]});
    db.apply(resource("VolumePolicy", "db", policy));
    db.annotate("node/a", "update.holdkeeper.dev/requested", "t");
    for waiter in [SCHEDULE, POLICY, "nodeupdategroup/db"] {
        db.wait_blocked(waiter, "AwaitingRestore");
    }
    holdkeeper.settle();
    assert_eq!(db.names(SNAPSHOTS).len(), 1);
    assert_eq!(db.get("pvc/data-db-0").text(REQUEST), "1Gi");
    assert_eq!(db.get(SET).uid(), set.uid());
    assert_ne!(db.get("node/a")["spec"]["unschedulable"], true);

    cluster.kubelets().release("*");
    db.wait_phase("db", "Restored");
    db.wait_field(SCHEDULE, "/status/lastRun/request", "second");
    assert_eq!(cluster.storage().snapshots(), db.data(&[BACKED_UP; 2]));
    db.wait_field("pvc/data-db-0", "/status/capacity/storage", "2Gi");
    db.wait_until("node/a", "is granted", |node| {
        node.annotation("update.holdkeeper.dev/granted").is_some()
    });
    db.wait_ready(POLICY);
    db.assert_runs_on(BACKED_UP);

    // The set has been re-created since, and the kept volume is smaller than the claim.
    db.undo();
}

#[test]
fn a_restore_stops_no_pod_during_a_run_or_an_expansion() {
    let cluster = cluster();
    let snapshotter = cluster.simulate_snapshots();
    let db = Database::on_one_node(&cluster, set(1));
    let holdkeeper = cluster.start_holdkeeper();
    wait_past(&db.back_up(), 0);
    let before = db.identities();
    let assert_waits = || {
        eventually("the restore waits", || !db.get(RESTORE).waits().is_empty());
        holdkeeper.settle();
        assert_eq!(db.identities(), before);
    };
    db.create(restore("db", json!({"suspend": true})));
    db.wait_scratch("Bound");

    snapshotter.hold_cuts("*");
    start_run(&db, SNAPSHOTS, "second");
    db.patch(RESTORE, "spec: {suspend: false}");
    assert_waits();

    cluster.csi().pause("data-db-0");
    let grown = "spec: {resources: {requests: {storage: 2Gi}}}";
    db.patch("pvc/data-db-0", grown);
    snapshotter.recover("*");
    db.wait_field(SCHEDULE, "/status/lastRun/request", "second");
    assert_waits();

    cluster.csi().resume("data-db-0");
    db.wait_restored();
    // The claim grew after its copy was staged, and must not shrink.
    db.wait_field("pvc/data-db-0", "/status/capacity/storage", "2Gi");
}
