//! What stops a restore before it has stopped a pod.

use holdkeeper_e2e::{CsiCall, GrpcCode, Object, eventually, fixtures, json};

use crate::backups::support::{SLOT, SNAPSHOTS};
use crate::restores::support::*;

#[test]
fn a_missing_run_or_snapshot_is_named() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let before = db.identities();
    let refuse = |spec, reason| {
        db.create(restore("db", spec));
        let wait = db.wait_blocked(RESTORE, reason);
        holdkeeper.settle();
        assert_eq!(db.names("pvc"), db.claims);
        db.delete(RESTORE);
        db.wait_gone(RESTORE);
        wait.to_string()
    };
    let wait = refuse(json!({"from": {"scheduleName": "typo"}}), "NoCompleteRun");
    assert_says(&wait, &["typo"]);

    let snapshot = db.select(SNAPSHOTS, "holdkeeper.dev/claim=data-db-1");
    let id = format!("{SNAPSHOTS}/{}", snapshot[0].name());
    db.delete(&id);
    db.wait_gone(&id);
    holdkeeper.settle();
    refuse(json!({}), "NoCompleteRun");
    let slot = json!({"from": {"slot": snapshot[0].annotation(SLOT)}});
    assert_says(&refuse(slot, "SnapshotMissing"), &["data-db-1"]);
    assert_eq!(db.identities(), before);
}

#[test]
fn an_ordinal_that_is_newer_than_the_run_is_named() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    cluster.end_invariants();
    db.scale(2);
    db.wait_ready(SET);
    let before = db.identities();
    db.create(restore("db", json!({})));
    let wait = db.wait_blocked(RESTORE, "SnapshotMissing");
    assert_says(&wait.to_string(), &["data-db-1"]);
    holdkeeper.settle();
    assert_eq!(db.identities(), before);
}

#[test]
fn a_class_that_is_gone_and_a_full_quota_are_waited_out() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let before = db.identities();
    db.delete("storageclass/standard");
    holdkeeper.settle();
    db.create(restore("db", json!({})));
    wait_told(&db, RESTORE, "StorageClass");

    // There is room for one copy of the two.
    limit_storage(&db, "3Gi");
    db.apply(fixtures::storage_class());
    db.wait_blocked(RESTORE, "QuotaExceeded");
    holdkeeper.settle();
    assert_eq!(db.names("pvc"), db.claims);
    assert_eq!(db.identities(), before);

    limit_storage(&db, "4Gi");
    db.wait_restored();
}

/// FairwindsOps/gemini#68.
#[test]
fn claims_that_admission_refuses_stop_no_pod() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let before = db.identities();
    let namespace = db.namespace();
    db.apply(format!(
        "
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {{name: no-claims}}
        spec:
          matchConstraints:
            namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
            resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims]}}]
          validations: [{{expression: 'false', message: ask the storage team}}]
        ---
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: {{name: no-claims}}
        spec: {{policyName: no-claims, validationActions: [Deny]}}
        "
    ));
    eventually("the policy is in force", || {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims?dryRun=All");
        let probe = fixtures::claim("probe", "1Gi");
        db.request("POST", &path, &probe).is_err()
    });

    db.create(restore("db", json!({})));
    let wait = wait_told(&db, RESTORE, "ask the storage team");
    assert_eq!(wait["reason"], "StagingFailed");
    holdkeeper.wait_renewals(3);
    assert_eq!(db.identities(), before);
}

#[test]
fn staging_that_outlasts_its_timeout_fails_and_leaves_nothing() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    let before = db.identities();
    let csi = cluster.csi();
    csi.fail(CsiCall::CreateVolume, GrpcCode::Internal);
    db.create(restore("db", json!({})));
    db.wait_scratch("Pending");
    db.wait_phase("db", "Staging");

    cluster.set_flags(&[("backups.restore-timeout", "1s")]);
    db.wait_phase("db", "Failed");
    db.wait_blocked(RESTORE, "StagingFailed");
    eventually("the scratch claims are gone", || {
        db.names("pvc") == db.claims
    });
    csi.mend(CsiCall::CreateVolume);
    holdkeeper.assert_silent();
    assert_eq!(db.get(RESTORE)["status"]["phase"], "Failed");
    assert_eq!(db.identities(), before);
    assert!(cluster.system().names("secrets").is_empty());
    db.wait_volumes(&[LATER]);
}

#[test]
fn a_second_restore_of_the_set_waits_for_the_first() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    db.restore_until_stopping();
    // Its name sorts first.
    db.create(restore("another", json!({})));
    let wait = db.wait_blocked("volumerestore/another", "RestoreConflict");
    assert_says(&wait.to_string(), &["VolumeRestore"]);
    holdkeeper.settle();
    assert!(db.names("pvc").len() <= 2, "{:?}", db.names("pvc"));

    db.delete("volumerestore/another");
    db.wait_gone("volumerestore/another");
    assert_eq!(db.get(SET)["spec"]["replicas"], 0);
    cluster.kubelets().release("*");
    db.wait_restored();
}

#[test]
fn a_dry_run_changes_nothing() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    cluster.set_flags(&[("backups.dry-run", "true")]);
    holdkeeper.settle();
    let history = db.record(&["pvc", "pv", "sts", "secrets"]);
    let before = history.changes().len();

    db.create(restore("db", json!({})));
    let plan = db.wait_blocked(RESTORE, "DryRun");
    assert_says(plan.text("/message"), &["would"]);
    holdkeeper.assert_silent();
    assert_eq!(history.changes().len(), before);

    cluster.set_flags(&[("backups.dry-run", "false")]);
    db.wait_restored();
}

#[test]
fn only_undo_keep_previous_and_suspend_can_change() {
    let cluster = cluster();
    cluster.create(restore("db", json!({})));
    for change in [
        "spec: {statefulSetName: other}",
        "spec: {from: {scheduleName: other}}",
        "spec: {from: {slot: '2015-01-01T02:00:00Z'}}",
        "spec: {existingClaims: Refuse}",
        "spec: {keepPrevious: a week}",
    ] {
        assert!(cluster.try_patch(RESTORE, change).is_err(), "{change}");
    }
    let changed = "spec: {undo: true, keepPrevious: 1d, suspend: true}";
    assert_eq!(cluster.patch(RESTORE, changed)["spec"]["undo"], true);
    assert_eq!(cluster.list("hkvr")[0].name(), "db");
}
