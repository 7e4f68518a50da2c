//! Operators, autoscalers and retention at work during a restore.

use holdkeeper_e2e::{Fault, Object, eventually_eq, fixtures, json};

use crate::backups::support::{SCHEDULE, SNAPSHOTS};
use crate::restores::support::*;

/// FairwindsOps/gemini#226.
#[test]
fn a_scale_up_before_the_swap_is_reported_and_not_fought() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let claims = db.record(&["pvc"]);
    db.restore_until_stopping();
    let path = db.path(SET) + "?fieldManager=argocd-controller";
    let scaled = json!({"spec": {"replicas": 2}});
    db.request("PATCH", &path, &scaled).unwrap();
    cluster.kubelets().release("*");

    let wait = db.wait_blocked(RESTORE, "ScaledUp");
    assert_says(wait.text("/message"), &["argocd-controller"]);
    db.assert_runs_on(LATER);
    holdkeeper.settle();
    assert_eq!(db.get(SET)["spec"]["replicas"], 2);
    let mut changes = claims.changes().into_iter().map(|change| change.object);
    assert!(!changes.any(|claim| claim.name().starts_with("data-db-") && claim.is_terminating()));

    db.scale(0);
    db.wait_restored();
}

/// FairwindsOps/gemini#226.
#[test]
fn a_scale_up_during_the_swap_starts_every_pod_on_restored_data() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 3);
    let refusals = db.restore_until_swapping(&holdkeeper);
    db.scale(3);
    db.assert_runs_on(BACKED_UP);
    refusals.iter().for_each(Fault::lift);
    db.wait_restored();
    db.wait_volumes(&[BACKED_UP, LATER]);
    db.undo();
}

#[test]
fn a_strangers_claim_under_the_final_name_is_reported_and_never_deleted() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    let refusals = db.restore_until_swapping(&holdkeeper);
    // Too large for the reserved volume.
    cluster.csi().pause("data-db-0");
    let stranger = db.create(fixtures::claim("data-db-0", "5Gi"));
    refusals.iter().for_each(Fault::lift);
    db.wait_blocked(RESTORE, "ClaimExists");
    holdkeeper.settle();
    let found = db.get("pvc/data-db-0");
    assert!(found.uid() == stranger.uid() && !found.is_terminating());
    assert!(db.list("pods").is_empty());

    db.delete("pvc/data-db-0");
    db.wait_restored();
}

#[test]
fn a_set_with_an_owner_is_stopped_and_started_only_by_a_person() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    let operator = db.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}}");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": operator.uid(), "controller": true});
    db.patch(SET, json!({"metadata": {"ownerReferences": [owner]}}));
    let before = db.identities();

    db.create(restore("db", json!({})));
    db.wait_blocked(RESTORE, "StatefulSetOwned");
    holdkeeper.settle();
    assert_eq!(db.identities(), before);

    db.scale(0);
    db.wait_phase("db", "Restored");
    assert_eq!(db.get(SET)["spec"]["replicas"], 0);
    db.scale(1);
    db.assert_runs_on(BACKED_UP);
}

/// backube/snapscheduler#667 and kubernetes-csi/external-snapshotter#747.
#[test]
fn retention_spares_the_chosen_run_until_it_is_restored() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    db.patch(SCHEDULE, "spec: {retention: {last: 1}}");
    let chosen = db.names(SNAPSHOTS);
    let run_and_prune = |token| {
        db.run(token);
        holdkeeper.settle();
        for name in &chosen {
            assert!(!db.get(&format!("{SNAPSHOTS}/{name}")).is_terminating());
        }
    };

    // No claim names the snapshots yet.
    limit_storage(&db, "2Gi");
    db.create(restore("db", json!({})));
    db.wait_blocked(RESTORE, "QuotaExceeded");
    run_and_prune("second");

    // The provisioner has not put its finalizer on them yet.
    cluster.csi().pause("*");
    db.delete("resourcequota/storage");
    db.wait_scratch("Pending");
    run_and_prune("third");

    cluster.csi().resume("*");
    db.wait_restored();
    eventually_eq("only the last run is left", db.data(&[LATER]), || {
        cluster.storage().snapshots()
    });
}
