//! The simulated provisioner does what external-provisioner does, and the data follows.

use holdkeeper_e2e::fixtures::{self, ZONE_LABEL, claim_from};
use holdkeeper_e2e::{Cluster, CsiCall, GrpcCode, Object, Value, eventually, json};

use super::snapshots::{has_finalizer, let_it_work, snapshot, start};

const SNAPSHOT: &str = "volumesnapshot/s";
const PROTECTION: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn take_snapshot(cluster: &Cluster) {
    cluster.storage().write("data", "rows");
    cluster.create(snapshot("data"));
    cluster.wait_field(SNAPSHOT, "/status/readyToUse", true);
}

#[track_caller]
fn wait_refused(cluster: &Cluster, claim: &str, words: &str) {
    eventually(&format!("{claim} is refused with {words:?}"), || {
        let mut events = cluster.events(&format!("pvc/{claim}")).into_iter();
        events.any(|event| event.text("/note").contains(words))
    });
    let claim = cluster.get(&format!("pvc/{claim}"));
    assert_eq!(claim["status"]["phase"], "Pending");
}

fn volume_of(cluster: &Cluster, claim: &str) -> Value {
    let claim = cluster.wait_ready(&format!("pvc/{claim}"));
    cluster.get(&format!("pv/{}", claim.text("/spec/volumeName")))
}

#[test]
fn a_claim_that_does_not_fit_its_snapshot_stays_pending() {
    let (cluster, snapshotter) = start(&[]);
    cluster.csi().round_sizes_up("1Gi");
    cluster.apply(fixtures::claim("data", "50Mi"));
    cluster.storage().write("data", "rows");
    cluster.apply(claim_from("copy", "1Gi", "s"));
    wait_refused(&cluster, "copy", "cannot read snapshot");
    snapshotter.hold_readiness("data");
    cluster.create(snapshot("data"));
    wait_refused(&cluster, "copy", "not Ready");
    snapshotter.recover("data");
    assert_eq!(cluster.storage().read("copy"), "rows");

    cluster.apply(fixtures::ceph_storage_class().with("metadata: {name: ceph}"));
    cluster.apply(claim_from("small", "50Mi", "s"));
    cluster.apply(claim_from("block", "1Gi", "s").with("spec: {volumeMode: Block}"));
    cluster.apply(claim_from("ceph", "1Gi", "s").with("spec: {storageClassName: ceph}"));
    wait_refused(&cluster, "small", "less than the size 1073741824");
    wait_refused(&cluster, "block", "another volume mode");
    wait_refused(&cluster, "ceph", "another CSI driver");
}

#[test]
fn a_snapshot_is_protected_only_once_provisioning_has_begun() {
    let (cluster, _) = start(&["data"]);
    take_snapshot(&cluster);
    let csi = cluster.csi();
    csi.pause("late");
    cluster.apply(claim_from("late", "1Gi", "s"));
    csi.fail(CsiCall::CreateVolume, GrpcCode::DeadlineExceeded);
    cluster.apply(claim_from("early", "1Gi", "s"));
    wait_refused(&cluster, "early", "DeadlineExceeded");
    assert!(has_finalizer(&cluster.get(SNAPSHOT), PROTECTION));

    cluster.delete(SNAPSHOT);
    csi.mend(CsiCall::CreateVolume);
    assert_eq!(cluster.storage().read("early"), "rows");
    // The claim and the snapshot now wait for each other.
    csi.resume("late");
    wait_refused(&cluster, "late", "is being deleted");
    let_it_work(&cluster);
    assert_eq!(cluster.storage().snapshots(), ["rows"]);
    cluster.delete("pvc/late");
    cluster.wait_gone(SNAPSHOT);
}

#[test]
fn a_volume_is_made_in_the_zone_of_the_selected_node() {
    let cluster = Cluster::bare();
    cluster.simulate_snapshots();
    cluster.csi().keep_to_zones();
    for zone in ["a", "b"] {
        cluster.add_node_with(zone, json!({"metadata": {"labels": {ZONE_LABEL: zone}}}));
    }
    cluster.apply(fixtures::storage_class().with("volumeBindingMode: WaitForFirstConsumer"));
    cluster.apply(fixtures::claim("data", "1Gi"));
    cluster.annotate("pvc/data", SELECTED_NODE, "b");
    take_snapshot(&cluster);

    cluster.apply(claim_from("copy", "1Gi", "s"));
    for (node, words) in [("gone", "not found"), ("a", "cannot be reached")] {
        cluster.annotate("pvc/copy", SELECTED_NODE, node);
        wait_refused(&cluster, "copy", words);
        cluster.wait_until("pvc/copy", "has no selected node", |claim| {
            claim.annotation(SELECTED_NODE).is_none()
        });
    }
    cluster.annotate("pvc/copy", SELECTED_NODE, "b");
    let terms = "/spec/nodeAffinity/required/nodeSelectorTerms";
    assert_eq!(
        volume_of(&cluster, "copy").items(terms)[0]["matchExpressions"],
        json!([{"key": ZONE_LABEL, "operator": "In", "values": ["b"]}])
    );
}

#[test]
fn a_released_volume_is_destroyed_only_under_delete() {
    let (cluster, _) = start(&["data", "kept"]);
    let storage = cluster.storage();
    storage.destroy_snapshots_with_volumes();
    take_snapshot(&cluster);
    storage.write("kept", "old rows");
    let [data, kept] = ["data", "kept"].map(|c| format!("pv/{}", volume_of(&cluster, c).name()));
    cluster.patch(&kept, "spec: {persistentVolumeReclaimPolicy: Retain}");
    cluster.delete("pvc/kept");
    cluster.wait_field(&kept, "/status/phase", "Released");
    cluster.delete("pvc/data");
    cluster.wait_gone(&data);
    assert_eq!(storage.volumes(), ["old rows"]);
    assert!(storage.snapshots().is_empty());

    cluster.patch(&kept, "spec: {persistentVolumeReclaimPolicy: Delete}");
    cluster.wait_gone(&kept);
    let destroyed = storage.destroyed().into_iter().map(|volume| volume.data);
    assert_eq!(destroyed.collect::<Vec<_>>(), ["rows", "old rows"]);
}

#[test]
fn a_job_ends_as_its_data_deserves() {
    let (cluster, _) = start(&["good", "bad"]);
    cluster.add_node("a");
    cluster.storage().write("good", "rows");
    cluster.kubelets().end_jobs(|data| data == ["rows"]);
    let jobs = [
        ("passes", "good", "Never", "Complete"),
        ("fails", "bad", "Never", "Failed"),
        ("restarts", "bad", "OnFailure", "Failed"),
    ];
    for (name, claim, policy, _) in jobs {
        let pod = fixtures::pod(name, "a", &[claim])["spec"].with(json!({"restartPolicy": policy}));
        cluster.create(json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
            "spec": {"backoffLimit": 0, "template": {"spec": pod}},
        }));
    }
    for (name, _, _, end) in jobs {
        cluster.wait_condition(&format!("job/{name}"), end, "True");
    }
    let mut found = cluster.storage().mounts();
    found.retain(|mount| mount.pod.starts_with("passes-"));
    assert_eq!((&*found[0].claim, &*found[0].data), ("good", "rows"));
}
