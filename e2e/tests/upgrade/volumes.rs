//! A StatefulSet that the release deleted and had yet to create again.

use holdkeeper_e2e::{Cluster, Object, Requests, Value, eventually, fixtures, json};

use crate::upgrade::records::restore_with;

const REQUEST: &str = "volumes.holdkeeper.dev/request";

/// Runs the StatefulSet `db`, which owns its two claims of 10Gi, and returns it.
fn run_db(cluster: &Cluster) -> Value {
    cluster.add_node("a");
    cluster.apply(fixtures::storage_class());
    let owning = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    cluster
        .apply(fixtures::stateful_set("db", 2, &[("data", "10Gi")]).with(json!({"spec": owning})));
    cluster.wait_ready("sts/db");
    wait_claims_owned(cluster);
    cluster.set_flags(&[("volumes.recreate-settle", "0s")]);
    cluster.get("sts/db")
}

fn wait_claims_owned(cluster: &Cluster) {
    let set = cluster.get("sts/db");
    eventually("db is the only owner of its claims", || {
        cluster.list("pvc").iter().all(|claim| {
            matches!(claim.items("/metadata/ownerReferences"), [owner] if owner["uid"] == set.uid())
        })
    });
}

#[test]
fn a_deleted_stateful_set_is_created_from_its_journal() {
    let cluster = Cluster::start();
    let old = run_db(&cluster);
    let workload = cluster.record(&["pod", "pvc"]);
    cluster.delete_with("sts/db", json!({"propagationPolicy": "Orphan"}));
    cluster.wait_gone("sts/db");
    let values = [
        ("deleted-uid", old.uid()),
        ("deleted-version", old.text("/metadata/resourceVersion")),
        ("deleted-revision", old.text("/status/updateRevision")),
    ];
    restore_with(&cluster, "recreation", &values);
    let restored = cluster.list("pvc");

    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_ready("volumepolicy/db");
    let new = cluster.wait_ready("sts/db");
    wait_claims_owned(&cluster);
    holdkeeper.assert_silent();

    let mut expected = old["spec"].clone();
    expected["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = json!("15Gi");
    assert_eq!(new["spec"], expected);
    assert_eq!(new["metadata"]["labels"], old["metadata"]["labels"]);
    let deletions = Requests::writes().resource("statefulsets").verb("delete");
    assert_eq!(holdkeeper.proxy().count(deletions), 0);
    assert!(workload.deleted().is_empty());
    assert!(cluster.system().names("secrets").is_empty());
    for (claim, before) in cluster.list("pvc").iter().zip(&restored) {
        assert_eq!(claim.text("/status/capacity/storage"), "15Gi");
        assert_eq!(claim.annotation(REQUEST), before.annotation(REQUEST));
        assert_eq!(claim.annotation("volumes.holdkeeper.dev/anchored"), None);
    }

    // Only the release's record says that this label is the policy's to remove.
    assert_eq!(restored[0].label("tier"), Some("gold"));
    let unlabelled = json!({"spec": {"claims": [{"templateName": "data", "size": "15Gi"}]}});
    cluster.patch("volumepolicy/db", unlabelled);
    cluster.wait_until("pvc/data-db-0", "has lost the label", |claim| {
        claim.label("tier").is_none()
    });
}
