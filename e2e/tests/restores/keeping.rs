//! How long, and how many, replaced volumes are kept.

use holdkeeper_e2e::{Object, eventually, eventually_eq, json};

use crate::restores::support::*;

#[test]
fn kept_volumes_get_their_own_policy_back_at_the_end_and_undo_expires() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let retained = format!("pv/{}", db.volume("data-db-1").name());
    db.patch(&retained, "spec: {persistentVolumeReclaimPolicy: Retain}");
    db.create(restore("db", json!({})));
    db.wait_restored();
    holdkeeper.settle();

    cluster.end_invariants();
    db.patch(RESTORE, "spec: {keepPrevious: 1s}");
    eventually_eq("nothing is kept", 0, || {
        let metrics = holdkeeper.metrics();
        metrics.count("holdkeeper_restore_kept_bytes", &[])
    });
    let destroyed = eventually("a volume is destroyed", || {
        cluster.storage().destroyed().pop()
    });
    assert_eq!(destroyed.data, "later data-db-0");
    let before = db.identities();

    db.patch(RESTORE, "spec: {undo: true}");
    db.wait_blocked(RESTORE, "UndoExpired");
    holdkeeper.assert_silent();
    assert_eq!(db.identities(), before);
    assert_eq!(reclaim_policy(&db.get(&retained)), "Retain");
    assert_eq!(cluster.storage().destroyed().len(), 1);
}

#[test]
fn a_kept_volume_outlasts_its_time_while_it_has_no_successor() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    db.create(restore("db", json!({})));
    db.wait_restored();
    cluster.end_invariants();
    db.scale(0);
    holdkeeper.proxy().freeze_watches("persistentvolumeclaims");
    db.delete("pvc/data-db-0");
    db.wait_volumes(&[LATER]);

    db.patch(RESTORE, "spec: {keepPrevious: 1s}");
    holdkeeper.wait_renewals(8);
    holdkeeper.proxy().thaw_watches("persistentvolumeclaims");
    holdkeeper.settle();
    assert_eq!(cluster.storage().volumes(), db.data(&[LATER]));
    let kept = db.list("pv");
    assert!(kept.iter().all(|pv| reclaim_policy(pv) == "Retain"));
}

#[test]
fn a_fourth_restore_waits_until_one_kept_set_has_gone() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    for name in ["first", "second", "third"] {
        db.write(name);
        db.create(restore(name, json!({})));
        db.wait_phase(name, "Restored");
    }
    db.write(LATER);
    let before = db.identities();
    db.create(restore("db", json!({})));
    db.wait_blocked(RESTORE, "TooManyKept");
    holdkeeper.settle();
    assert_eq!(db.identities(), before);

    cluster.end_invariants();
    db.patch("volumerestore/first", "spec: {keepPrevious: 1s}");
    db.wait_restored();
    db.wait_volumes(&[BACKED_UP, LATER, "second", "third"]);
}
