//! What a stale cache must not bring about.

use holdkeeper_e2e::{Object, Requests, eventually, json};

use crate::backups::support::{SLOT, SNAPSHOTS};
use crate::restores::support::*;

#[test]
fn no_claim_is_deleted_under_pods_that_the_cache_lacks() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let proxy = holdkeeper.proxy();
    cluster.csi().hold_detaching();
    db.restore_until_stopping();
    cluster.kubelets().release("*");
    eventually("the pods are gone", || db.list("pods").is_empty());
    holdkeeper.settle();

    let frozen = ["statefulsets", "pods"];
    for kind in frozen {
        proxy.freeze_watches(kind);
    }
    db.scale(2);
    db.wait_exists("pod/db-1");
    cluster.csi().release_detaching();
    db.assert_runs_on(LATER);
    holdkeeper.wait_renewals(5);
    for claim in &db.claims {
        let deletions = Requests::writes().verb("delete").named(claim);
        assert_eq!(proxy.count(deletions), 0);
    }
    for kind in frozen {
        proxy.thaw_watches(kind);
    }
    db.wait_blocked(RESTORE, "ScaledUp");
}

#[test]
fn no_claim_is_made_from_a_snapshot_that_only_the_cache_has() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    holdkeeper.settle();
    holdkeeper.proxy().freeze_watches(SNAPSHOTS);
    let snapshot = db.list(SNAPSHOTS).remove(0);
    db.delete(&format!("{SNAPSHOTS}/{}", snapshot.name()));
    db.wait_gone(&format!("{SNAPSHOTS}/{}", snapshot.name()));
    let before = db.identities();

    let from = json!({"from": {"slot": snapshot.annotation(SLOT)}});
    db.create(restore("db", from));
    db.wait_until(RESTORE, "has a wait", |it| !it.waits().is_empty());
    holdkeeper.wait_renewals(5);
    for claim in db.list("pvc") {
        assert_ne!(claim.text("/spec/dataSource/name"), snapshot.name());
    }
    holdkeeper.proxy().thaw_watches(SNAPSHOTS);
    db.wait_blocked(RESTORE, "SnapshotMissing");
    assert_eq!(db.identities(), before);
}

#[test]
fn a_swap_loses_nothing_while_the_cache_shows_older_volumes_and_claims() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let proxy = holdkeeper.proxy();
    db.create(restore("db", json!({"suspend": true})));
    db.wait_scratch("Bound");
    holdkeeper.settle();

    // Each kind stands still in turn, while the restore goes as far as it can.
    let kinds = ["persistentvolumes", "persistentvolumeclaims"];
    let mut turns = kinds.into_iter().cycle();
    let mut stumble_to = |phase: &str, change: &str| {
        let mut frozen = turns.next().unwrap();
        proxy.freeze_watches(frozen);
        db.patch(RESTORE, change);
        eventually(&format!("the restore is {phase}"), || {
            holdkeeper.wait_renewals(4);
            let next = turns.next().unwrap();
            proxy.freeze_watches(next);
            proxy.thaw_watches(std::mem::replace(&mut frozen, next));
            db.get(RESTORE)["status"]["phase"] == phase
        });
        proxy.thaw_watches(frozen);
    };
    stumble_to("Restored", "spec: {suspend: false}");
    db.assert_runs_on(BACKED_UP);
    stumble_to("Undone", "spec: {undo: true}");
    db.assert_runs_on(LATER);
    db.wait_volumes(&[BACKED_UP, LATER]);
}
