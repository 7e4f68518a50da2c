//! Volumes that are made only for a node, and that belong to a zone.

use holdkeeper_e2e::fixtures::{self, ZONE_LABEL};
use holdkeeper_e2e::{Cluster, CsiCall, GrpcCode, Object, Value, eventually, json};

use crate::restores::support::*;

const ZONES: [&str; 3] = ["a", "b", "c"];

/// One pod in each zone, with the claims `data` and `wal`. Each zone has one node, of its name.
fn spread(cluster: &Cluster) -> Database<'_> {
    cluster.simulate_snapshots();
    cluster.csi().keep_to_zones();
    for zone in ZONES {
        cluster.add_node_with(zone, json!({"metadata": {"labels": {ZONE_LABEL: zone}}}));
    }
    cluster.apply(fixtures::storage_class().with("volumeBindingMode: WaitForFirstConsumer"));
    let apart =
        json!([{"topologyKey": ZONE_LABEL, "labelSelector": {"matchLabels": {"app": "db"}}}]);
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    let set = fixtures::stateful_set("db", 3, &[("data", "1Gi"), ("wal", "1Gi")])
        .with(json!({"spec": {"template": {"spec": {"affinity": affinity}}}}));
    Database::start(cluster, cluster, set)
}

fn affinities(db: &Database) -> Vec<Value> {
    let of = |claim: &String| db.volume(claim)["spec"]["nodeAffinity"].clone();
    db.claims.iter().map(of).collect()
}

/// kubernetes-sigs/vsphere-csi-driver#4198.
#[test]
fn each_ordinal_stays_in_its_zone_although_the_provisioner_gave_its_node_up() {
    let cluster = cluster();
    let db = spread(&cluster);
    cluster.start_holdkeeper();
    db.back_up();
    let before = affinities(&db);

    let csi = cluster.csi();
    csi.fail(CsiCall::CreateVolume, GrpcCode::ResourceExhausted);
    db.create(restore("db", json!({})));
    let scratch = format!("pvc/{}", db.wait_scratch("Pending")[0].name());
    db.wait_event(&scratch, "ProvisioningFailed");
    csi.mend(CsiCall::CreateVolume);
    db.wait_restored();
    assert_eq!(affinities(&db), before);
}

/// velero-io/velero#7890.
#[test]
fn a_set_at_zero_is_restored_once_each_zone_has_a_node() {
    let cluster = cluster();
    let db = spread(&cluster);
    cluster.start_holdkeeper();
    db.back_up();
    let before = affinities(&db);
    db.scale(0);
    eventually("the set has stopped", || {
        db.list("pods").is_empty() && db.list("volumeattachments").is_empty()
    });
    db.delete("node/c");

    db.create(restore("db", json!({})));
    db.wait_blocked(RESTORE, "NoNodeForVolume");
    cluster.add_node_with("d", json!({"metadata": {"labels": {ZONE_LABEL: "c"}}}));
    db.wait_phase("db", "Restored");
    assert_eq!(db.get(SET)["spec"]["replicas"], 0);
    assert_eq!(affinities(&db), before);
    db.scale(3);
    db.assert_runs_on(BACKED_UP);
}
