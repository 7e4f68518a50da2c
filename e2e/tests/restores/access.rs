//! The rights that each flag brings, and what a tenant can reach.

use holdkeeper_e2e::{Cluster, Object, Requests, Value, fixtures, json};

use crate::install::access::alone_with;
use crate::restores::support::*;

const RESTORES: &str = "--set=flags.backups.restore=true";
const IN_PLACE: &str = "--set=flags.backups.restore-in-place=true";

fn backed_up_alone(cluster: &Cluster) -> Database<'_> {
    cluster.simulate_snapshots();
    let db = Database::on_one_node(cluster, set(1));
    db.back_up();
    db
}

/// Whether it may create and delete claims, and patch volumes and StatefulSets.
fn rights(cluster: &Cluster) -> [bool; 4] {
    let user = "--as=system:serviceaccount:holdkeeper-system:narrow";
    let wanted = [
        ("create", "pvc"),
        ("delete", "pvc"),
        ("patch", "pv"),
        ("patch", "sts"),
    ];
    wanted.map(|(verb, kind)| {
        let answer = cluster.kubectl(&["auth", "can-i", verb, kind, user]);
        answer.status.success()
    })
}

#[test]
fn without_the_flags_there_is_no_right_and_no_restore() {
    alone_with("backups", &[], |cluster| {
        assert_eq!(rights(cluster), [false; 4]);
        let db = backed_up_alone(cluster);
        db.create(clone());
        let wait = db.wait_blocked("volumerestore/copy", "RestoreDisabled");
        assert_says(&wait.to_string(), &["backups.restore"]);
        db.delete("volumerestore/copy");
        db.wait_gone("volumerestore/copy");
    });
}

#[test]
fn the_first_flag_allows_only_clones() {
    alone_with("backups", &[RESTORES], |cluster| {
        assert_eq!(rights(cluster), [true, true, false, false]);
        let db = backed_up_alone(cluster);
        db.create(clone());
        db.apply(fixtures::stateful_set("copy", 1, &[("data", "1Gi")]).with("spec: {replicas: 0}"));
        db.wait_field("pvc/data-copy-0", "/metadata/labels/app", "copy");
        db.wait_phase("copy", "Restored");
        db.create(restore("db", json!({})));
        let wait = db.wait_blocked(RESTORE, "RestoreDisabled");
        assert_says(&wait.to_string(), &["backups.restore-in-place"]);
    });
}

#[test]
fn both_flags_bring_every_right_that_a_restore_needs() {
    alone_with("backups", &[RESTORES, IN_PLACE], |cluster| {
        let db = backed_up_alone(cluster);
        db.create(restore("db", json!({})));
        db.wait_restored();
        db.undo();
        cluster.end_invariants();
        db.patch(RESTORE, "spec: {keepPrevious: 1s}");
        db.wait_volumes(&[LATER]);
        db.delete(RESTORE);
        db.wait_gone(RESTORE);
    });
}

#[test]
fn forged_labels_status_and_volume_names_reach_no_other_namespace() {
    let cluster = cluster();
    let (victim, holdkeeper) = backed_up(&cluster, 1);
    let kept = victim.volume("data-db-0");
    victim.create(restore("db", json!({})));
    let done = victim.wait_restored();
    let bound = victim.volume("data-db-0");
    // The tenant's claims have the same names, and its pod starts on an empty volume.
    cluster.end_invariants();
    let other = cluster.add_namespace(&format!("{}-tenant", cluster.namespace()));
    let tenant = Database::start(&cluster, &other, set(1));
    tenant.write("tenant");
    tenant.snapshot_as_released("01-01");
    holdkeeper.settle();
    let volumes = || [&kept, &bound].map(|pv| cluster.get(&format!("pv/{}", pv.name())));
    let (before, identities) = (volumes(), victim.identities());
    let give_up = || {
        holdkeeper.wait_renewals(5);
        tenant.patch(RESTORE, "spec: {undo: true, keepPrevious: 1s}");
        holdkeeper.wait_renewals(5);
        tenant.delete(RESTORE);
        tenant.wait_gone(RESTORE);
    };
    let point_at = |claim: &str, volume: &Value| {
        let id = format!("pvc/{claim}");
        tenant.patch(&id, json!({"spec": {"volumeName": volume.name()}}));
        tenant.patch_status(
            &id,
            json!({"phase": "Bound", "capacity": {"storage": "1Gi"}}),
        );
    };
    cluster.csi().pause("*");

    // A scratch claim that names the victim's kept volume.
    tenant.create(restore("db", json!({})));
    point_at(tenant.wait_scratch("Pending")[0].name(), &kept);
    give_up();

    // The victim's name, labels and status, on a restore that has done nothing.
    holdkeeper.kill();
    let copied = json!({"labels": done["metadata"]["labels"], "annotations": done["metadata"]["annotations"], "finalizers": done["metadata"]["finalizers"]});
    tenant.create(restore("db", json!({})).with(json!({"metadata": copied})));
    tenant.patch_status(RESTORE, &done["status"]);
    holdkeeper.restart();
    give_up();

    // A claim of the set that names the victim's volume.
    tenant.scale(0);
    tenant.delete("pvc/data-db-0");
    tenant.wait_gone("pvc/data-db-0");
    let labels = json!({"metadata": {"labels": {"app": "db", SCRATCH: done.uid()}}});
    tenant.create(fixtures::claim("data-db-0", "1Gi").with(labels));
    point_at("data-db-0", &bound);
    cluster.csi().resume("*");
    tenant.create(restore("db", json!({})));
    give_up();

    holdkeeper.settle();
    assert_eq!(volumes(), before);
    assert_eq!(victim.identities(), identities);
    victim.undo();
    let journals = Requests::writes().resource("secrets");
    let journals = journals.within(tenant.namespace());
    assert_eq!(holdkeeper.proxy().count(journals), 0);
}
