//! Deleting a restore rolls it back until the swap has begun. After that it only goes forward.

use holdkeeper_e2e::{Fault, Object, eventually, json};

use crate::restores::support::*;

#[test]
fn a_suspended_restore_only_stages_and_its_deletion_leaves_nothing() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let before = db.identities();
    db.create(restore("db", json!({"suspend": true})));
    for scratch in db.wait_scratch("Bound") {
        assert_eq!(scratch.label("app"), None, "a policy would select it");
    }
    holdkeeper.assert_silent();
    db.wait_volumes(&[BACKED_UP, LATER]);

    db.delete(RESTORE);
    db.wait_gone(RESTORE);
    db.wait_volumes(&[LATER]);
    assert_eq!(db.identities(), before);
    assert!(cluster.system().names("secrets").is_empty());
}

#[test]
fn a_deletion_while_the_pods_stop_starts_them_again_on_their_volumes() {
    let cluster = cluster();
    let (db, _) = backed_up(&cluster, 2);
    let policy = "spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}";
    let before = db.patch(SET, policy)["spec"].clone();
    db.restore_until_stopping();
    db.delete(RESTORE);
    db.wait_field(SET, "/spec/replicas", 2);
    cluster.kubelets().release("*");

    db.wait_gone(RESTORE);
    db.assert_runs_on(LATER);
    db.wait_volumes(&[LATER]);
    assert_eq!(db.get(SET)["spec"], before);
    for claim in &db.claims {
        assert_eq!(reclaim_policy(&db.volume(claim)), "Delete");
    }
    eventually("the journal is gone", || {
        cluster.system().names("secrets").is_empty()
    });
}

#[test]
fn a_deletion_during_the_swap_goes_forward() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let refusals = db.restore_until_swapping(&holdkeeper);
    db.delete(RESTORE);
    refusals.iter().for_each(Fault::lift);
    db.assert_runs_on(BACKED_UP);
    db.wait_gone(RESTORE);
    holdkeeper.assert_silent();
    db.wait_volumes(&[BACKED_UP, LATER]);
}

#[test]
fn a_swap_goes_forward_without_its_resource_and_with_the_controller_off() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let refusals = db.restore_until_swapping(&holdkeeper);
    holdkeeper.kill();
    cluster.set_flags(&[
        ("backups.enabled", "false"),
        ("backups.restore", "false"),
        ("backups.restore-in-place", "false"),
    ]);
    db.patch(RESTORE, "metadata: {finalizers: null}");
    db.delete(RESTORE);
    db.wait_gone(RESTORE);
    refusals.iter().for_each(Fault::lift);

    holdkeeper.restart();
    db.assert_runs_on(BACKED_UP);
    holdkeeper.settle();
    db.wait_volumes(&[BACKED_UP, LATER]);
}
