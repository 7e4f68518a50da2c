//! Restores in place that nobody interferes with.

use holdkeeper_e2e::{Object, Value, bytes, eventually, fixtures, json};

use crate::backups::support::{SCHEDULE, SNAPSHOTS, group_schedule};
use crate::restores::support::*;

const RETENTION: &str = "/spec/persistentVolumeClaimRetentionPolicy";

/// velero-io/velero#5141, yunify/qingstor-csi#50 and openshift/openshift-docs#66118.
#[test]
fn a_set_that_deletes_its_claims_is_restored_undone_and_restored_again() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    cluster.storage().destroy_snapshots_with_volumes();
    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    let manifest = set(3).with(json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}));
    let db = Database::on_one_node(&cluster, manifest.clone());
    db.patch("pvc/data-db-0", "metadata: {labels: {tier: gold}}");
    let holdkeeper = cluster.start_holdkeeper();
    db.back_up();
    let before = db.get("pvc/data-db-0")["metadata"].clone();
    let assert_as_it_began = || {
        let set = db.get(SET);
        assert_eq!(set.pointer(RETENTION), Some(&policy));
        assert_eq!(set["spec"]["replicas"], 3);
        assert_eq!(db.names("pvc"), db.claims);
        let claim = db.get("pvc/data-db-0");
        assert_eq!(claim["metadata"]["labels"], before["labels"]);
        assert_eq!(claim.text("/metadata/ownerReferences/0/uid"), set.uid());
        for claim in &db.claims {
            assert_eq!(reclaim_policy(&db.volume(claim)), "Delete");
        }
    };

    db.create(restore("db", json!({})));
    let restored = db.wait_restored();
    assert_as_it_began();
    for (entry, claim) in restored.items("/status/claims").iter().zip(&db.claims) {
        assert_eq!(entry["name"], **claim);
        let snapshot = db.get(&format!("{SNAPSHOTS}/{}", entry.text("/snapshot")));
        assert_eq!(snapshot.label("holdkeeper.dev/claim"), Some(&**claim));
    }
    assert_eq!(restored.items("/status/claims").len(), 3);
    db.wait_ready(RESTORE);
    holdkeeper.wait_metric("holdkeeper_restore_kept_bytes", &[], 3_u32 << 30);
    holdkeeper.assert_silent();

    db.write("newest");
    db.undo();
    assert_as_it_began();
    db.wait_volumes(&[LATER, "newest"]);

    db.create(restore("again", json!({})));
    db.wait_phase("again", "Restored");
    db.assert_runs_on(BACKED_UP);
    assert_as_it_began();
    db.wait_volumes(&[BACKED_UP, LATER, "newest"]);
    assert_eq!(cluster.storage().snapshots(), db.data(&[BACKED_UP]));

    // Whoever applied the set can still change `replicas`, without forcing a conflict.
    let file = manifest.with("spec: {replicas: 4}").to_string();
    let file = cluster.write_file("set.json", &file);
    let apply = ["apply", "--server-side", "--field-manager=e2e"];
    cluster
        .kubectl(&[&apply[..], &["--dry-run=server", "-f", &file]].concat())
        .success();
}

/// backube/volsync#246 and vmware-tanzu/velero-plugin-for-csi#40.
#[test]
fn a_successor_is_as_large_as_its_snapshot_and_as_the_claim_has_become() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    cluster.csi().round_sizes_up("1Gi");
    let small = fixtures::stateful_set("db", 2, &[("data", "50Mi")]);
    let db = Database::on_one_node(&cluster, small);
    cluster.start_holdkeeper();
    db.back_up();
    let grown = "spec: {resources: {requests: {storage: 2Gi}}}";
    db.patch("pvc/data-db-1", grown);
    db.wait_field("pvc/data-db-1", "/status/capacity/storage", "2Gi");

    db.create(restore("db", json!({})));
    db.wait_restored();
    let size = |claim| bytes(db.volume(claim).text("/spec/capacity/storage"));
    assert_eq!(size("data-db-0"), bytes("1Gi"));
    assert_eq!(size("data-db-1"), bytes("2Gi"));
    let request = "/spec/resources/requests/storage";
    assert_eq!(bytes(db.get("pvc/data-db-1").text(request)), bytes("2Gi"));
}

/// velero-io/velero#7487.
#[test]
fn claims_that_the_set_made_again_are_named_by_refuse_and_filled_by_replace() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 2);
    cluster.end_invariants();
    db.scale(0);
    for claim in &db.claims {
        db.delete(&format!("pvc/{claim}"));
    }
    db.wait_volumes(&[]);
    db.scale(2);
    db.wait_ready(SET);
    assert_eq!(cluster.storage().volumes(), ["", ""]);
    db.guard();
    let before = db.identities();

    db.create(restore("timid", json!({"existingClaims": null})));
    db.wait_blocked("volumerestore/timid", "ClaimExists");
    for claim in &db.claims {
        wait_told(&db, "volumerestore/timid", claim);
    }
    holdkeeper.settle();
    assert_eq!(db.identities(), before);
    db.delete("volumerestore/timid");
    db.wait_gone("volumerestore/timid");

    db.create(restore("db", json!({})));
    db.wait_restored();
}

/// openshift/console#16447.
#[test]
fn the_snapshots_alone_are_enough() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    cluster.apply(fixtures::storage_class().with("metadata: {name: fast}"));
    let mut manifest = set(2);
    let spec = json!({"storageClassName": "fast", "volumeMode": "Block", "accessModes": ["ReadWriteOncePod"]});
    let template = &mut manifest["spec"]["volumeClaimTemplates"][0];
    *template = template.with(json!({"spec": spec}));
    let db = Database::on_one_node(&cluster, manifest.clone());
    cluster.start_holdkeeper();
    db.back_up();
    cluster.end_invariants();
    for object in [SCHEDULE, SET, "pvc/data-db-0", "pvc/data-db-1"] {
        db.delete(object);
    }
    db.wait_volumes(&[]);
    db.guard();

    db.create(restore("db", json!({"existingClaims": null})));
    db.assert_holds(BACKED_UP);
    let claim = db.get("pvc/data-db-1");
    assert_eq!(claim["spec"].with(&spec), claim["spec"]);
    db.apply(manifest);
    db.wait_restored();
}

#[test]
fn the_first_releases_snapshots_are_restored_and_slots_are_never_mixed() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    let db = Database::on_one_node(&cluster, set(2));
    db.snapshot_as_released("01-01");
    db.write("half a run");
    db.snapshot_as_released("01-02");
    db.delete("volumesnapshot/data-db-1-01-02");
    db.wait_gone("volumesnapshot/data-db-1-01-02");
    db.write(LATER);
    db.guard();

    cluster.start_holdkeeper();
    db.create(restore("db", json!({})));
    db.wait_restored();
}

#[test]
fn a_group_snapshot_is_restored() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    let both = fixtures::stateful_set("db", 2, &[("data", "1Gi"), ("wal", "1Gi")]);
    let db = Database::on_one_node(&cluster, both);
    cluster.start_holdkeeper();
    db.apply(group_schedule(json!({})));
    db.run("first");
    db.write(LATER);
    db.guard();

    db.create(restore("db", json!({})));
    db.wait_restored();
}

#[test]
fn unready_pods_are_reported_and_undo_nothing() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    db.restore_until_stopping();
    cluster.kubelets().hold_unready("db-0");
    cluster.kubelets().release("*");
    eventually("the pod has started on the backup", || {
        let last = cluster.storage().mounts().pop();
        last.is_some_and(|mount| mount.data.starts_with(BACKED_UP))
    });
    holdkeeper.settle();
    let status: &Value = &db.get(RESTORE)["status"];
    assert_ne!(status["waits"], Value::Null, "{status}");
    db.assert_holds(BACKED_UP);

    // A backup on which the database does not start is the usual reason for an undo.
    db.patch(RESTORE, "spec: {undo: true}");
    eventually("the pod has started on the later data", || {
        let last = cluster.storage().mounts().pop();
        last.is_some_and(|mount| mount.data.starts_with(LATER))
    });
    cluster.kubelets().release("db-0");
    db.wait_phase("db", "Undone");
}
