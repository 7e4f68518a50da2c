//! The simulated snapshot controller does what external-snapshotter does.

use holdkeeper_e2e::{Cluster, Object, Snapshotter, Value, eventually_eq, fixtures, json};

const SNAPSHOT: &str = "volumesnapshot/s";
const GROUP: &str = "volumegroupsnapshot/g";
const CONTENTS: &str = "volumesnapshotcontents";
const READY: &str = "/status/readyToUse";
const CLAIM_PROTECTION: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

/// A cluster with bound claims labelled `app: db`.
pub(super) fn start(claims: &[&str]) -> (Cluster, Snapshotter) {
    let cluster = Cluster::bare();
    cluster.apply(fixtures::storage_class());
    for name in claims {
        cluster.apply(
            fixtures::claim(name, "1Gi").with(json!({"metadata": {"labels": {"app": "db"}}})),
        );
        cluster.wait_ready(&format!("pvc/{name}"));
    }
    let snapshotter = cluster.simulate_snapshots();
    (cluster, snapshotter)
}

pub(super) fn snapshot(claim: &str) -> Value {
    json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": "s"},
        "spec": {"source": {"persistentVolumeClaimName": claim}},
    })
}

fn class(name: &str, driver: &str, policy: &str) -> Value {
    json!({
        "apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "metadata": {"name": name},
        "driver": driver, "deletionPolicy": policy,
    })
}

fn of_class(snapshot: Value, class: &str) -> Value {
    snapshot.with(json!({"spec": {"volumeSnapshotClassName": class}}))
}

fn group(selector: Value) -> Value {
    json!({
        "apiVersion": "groupsnapshot.storage.k8s.io/v1beta2", "kind": "VolumeGroupSnapshot", "metadata": {"name": "g"},
        "spec": {"source": {"selector": selector}},
    })
}

pub(super) fn has_finalizer(object: &Value, end: &str) -> bool {
    let mut finalizers = object.items("/metadata/finalizers").iter();
    finalizers.any(|finalizer| finalizer.as_str().unwrap().ends_with(end))
}

#[track_caller]
fn wait_error(cluster: &Cluster, object: &str, words: &str) -> Value {
    cluster.wait_until(object, words, |found| {
        found.text("/status/error/message").contains(words)
    })
}

/// Waits until the controller has taken another snapshot from start to end, so it has had its turn.
pub(super) fn let_it_work(cluster: &Cluster) {
    cluster.apply(fixtures::claim("probe", "1Gi"));
    cluster.create(snapshot("probe").with(json!({"metadata": {"name": "probe"}})));
    cluster.wait_field("volumesnapshot/probe", READY, true);
    cluster.delete("volumesnapshot/probe");
    cluster.wait_gone("volumesnapshot/probe");
}

#[test]
fn a_snapshot_is_bound_then_cut_then_ready_and_holds_its_claim_until_then() {
    let (cluster, snapshotter) = start(&["data"]);
    snapshotter.hold_cuts("data");
    cluster.create(snapshot("data"));
    let bound = cluster.wait_until(SNAPSHOT, "is bound", |found| {
        has_finalizer(found, "/volumesnapshot-bound-protection")
    });
    let content = format!("snapcontent-{}", bound.uid());
    assert_eq!(bound["spec"]["volumeSnapshotClassName"], fixtures::DRIVER);
    assert!(has_finalizer(
        &bound,
        "/volumesnapshot-as-source-protection"
    ));
    assert_eq!(
        bound["status"],
        json!({"boundVolumeSnapshotContentName": content, "readyToUse": false})
    );
    assert_eq!(cluster.names(CONTENTS), [content]);

    snapshotter.hold_readiness("data");
    let cut = cluster.wait_field(SNAPSHOT, "/status/restoreSize", "1Gi");
    assert!(cut["status"]["creationTime"].is_string());
    cluster.delete("pvc/data");
    let_it_work(&cluster);
    assert_eq!(cluster.get(SNAPSHOT)["status"]["readyToUse"], false);
    assert!(has_finalizer(&cluster.get("pvc/data"), CLAIM_PROTECTION));

    snapshotter.recover("data");
    cluster.wait_field(SNAPSHOT, READY, true);
    cluster.wait_gone("pvc/data");
}

#[test]
fn an_error_is_tried_again_until_it_clears() {
    let (cluster, snapshotter) = start(&["data"]);
    snapshotter.fail_cuts("*", "pool is full");
    cluster.create(snapshot("data"));
    let failed = wait_error(&cluster, SNAPSHOT, "pool is full");
    assert!(failed["status"]["creationTime"].is_null());
    snapshotter.fail_cuts("*", "pool is gone");
    wait_error(&cluster, SNAPSHOT, "pool is gone");

    snapshotter.recover("*");
    let ready = cluster.wait_field(SNAPSHOT, READY, true);
    assert!(ready["status"]["error"].is_null(), "{ready}");
}

#[test]
fn a_failed_snapshot_can_be_deleted_but_one_that_timed_out_waits_for_the_driver() {
    let (cluster, snapshotter) = start(&["data"]);
    snapshotter.fail_cuts("data", "pool is full");
    cluster.create(snapshot("data"));
    wait_error(&cluster, SNAPSHOT, "pool is full");
    cluster.delete(SNAPSHOT);
    cluster.wait_gone(SNAPSHOT);
    assert!(!has_finalizer(&cluster.get("pvc/data"), CLAIM_PROTECTION));

    snapshotter.time_out_cuts("data");
    cluster.create(snapshot("data"));
    wait_error(&cluster, SNAPSHOT, "DeadlineExceeded");
    cluster.delete(SNAPSHOT);
    let_it_work(&cluster);
    assert!(cluster.get(SNAPSHOT).is_terminating());
    snapshotter.recover("data");
    cluster.wait_gone(SNAPSHOT);
    assert!(cluster.names(CONTENTS).is_empty());
}

#[test]
fn without_a_default_class_there_is_only_an_error_and_the_claim_is_looked_up_late() {
    let (cluster, _) = start(&["data"]);
    cluster.delete(&format!("volumesnapshotclass/{}", fixtures::DRIVER));
    cluster.apply(class("plain", fixtures::DRIVER, "Delete"));
    // Classes come in order, so the deletion has been seen once this class has been used.
    cluster
        .create(of_class(snapshot("data"), "plain").with(json!({"metadata": {"name": "first"}})));
    cluster.wait_field("volumesnapshot/first", READY, true);
    // Otherwise the next snapshot, being unready, would keep the first one's finalizer in place.
    cluster.wait_until("pvc/data", "is let go", |claim| {
        !has_finalizer(claim, CLAIM_PROTECTION)
    });
    cluster.create(snapshot("data"));
    let failed = wait_error(&cluster, SNAPSHOT, "cannot find default snapshot class");
    assert!(failed["status"]["readyToUse"].is_null());
    assert!(failed.items("/metadata/finalizers").is_empty());

    cluster.delete("pvc/data");
    cluster.wait_gone("pvc/data");
    cluster.apply(fixtures::claim("data", "2Gi"));
    cluster.annotate(
        "volumesnapshotclass/plain",
        "snapshot.storage.kubernetes.io/is-default-class",
        "true",
    );
    cluster.wait_field(SNAPSHOT, "/status/restoreSize", "2Gi");
}

#[test]
fn a_class_of_another_driver_gets_no_answer() {
    let (cluster, _) = start(&["data"]);
    cluster.apply(class("other", "other.example.com", "Delete"));
    cluster.create(of_class(snapshot("data"), "other"));
    cluster.wait_field(SNAPSHOT, READY, false);
    let_it_work(&cluster);
    let status = &cluster.get(SNAPSHOT)["status"];
    assert!(
        status["error"].is_null() && status["readyToUse"] == false,
        "{status}"
    );
}

#[test]
fn a_claim_that_is_not_on_csi_is_held_all_the_same() {
    let (cluster, _) = start(&[]);
    cluster.apply(json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "nfs"},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": "nfs",
            "nfs": {"server": "nfs.example.invalid", "path": "/"},
        },
    }));
    cluster.apply(fixtures::claim("nfs", "1Gi").with(json!({"spec": {"storageClassName": "nfs"}})));
    cluster.create(of_class(snapshot("nfs"), fixtures::DRIVER));
    wait_error(&cluster, SNAPSHOT, "cannot find CSI");
    assert!(has_finalizer(&cluster.get("pvc/nfs"), CLAIM_PROTECTION));
}

#[test]
fn a_deleted_snapshot_looks_good_until_the_driver_has_deleted_it() {
    let (cluster, snapshotter) = start(&["data"]);
    cluster.create(snapshot("data"));
    let ready = cluster.wait_field(SNAPSHOT, READY, true);
    snapshotter.hold_deletions("data");
    cluster.delete(SNAPSHOT);
    let_it_work(&cluster);
    snapshotter.fail_deletions("data");
    let_it_work(&cluster);
    assert_eq!(cluster.get(SNAPSHOT)["status"], ready["status"]);

    snapshotter.recover("data");
    cluster.wait_gone(SNAPSHOT);
    assert!(cluster.names(CONTENTS).is_empty());
}

#[test]
fn a_retained_content_outlives_its_snapshot() {
    let (cluster, _) = start(&["data"]);
    cluster.apply(class("keep", fixtures::DRIVER, "Retain"));
    cluster.create(of_class(snapshot("data"), "keep"));
    cluster.wait_field(SNAPSHOT, READY, true);
    cluster.delete(SNAPSHOT);
    cluster.wait_gone(SNAPSHOT);
    assert!(!cluster.list(CONTENTS)[0].is_terminating());
}

#[test]
fn a_content_outlives_its_namespace_once_retained_and_can_be_bound_again() {
    let (cluster, _) = start(&[]);
    let doomed = cluster.add_namespace("doomed");
    doomed.apply(fixtures::claim("data", "1Gi"));
    cluster.storage().within("doomed").write("data", "rows");
    doomed.create(snapshot("data"));
    doomed.wait_field(SNAPSHOT, READY, true);
    let old = cluster.list(CONTENTS).remove(0);
    let old_id = format!("{CONTENTS}/{}", old.name());
    cluster.patch(&old_id, "spec: {deletionPolicy: Retain}");
    doomed.create(snapshot("data").with("metadata: {name: later}"));
    doomed.wait_field("volumesnapshot/later", READY, true);
    cluster.delete("namespace/doomed");
    cluster.wait_gone("namespace/doomed");
    assert_eq!(cluster.storage().snapshots(), ["rows"]);

    let import = |name: &str, handle: &str| {
        let reference = json!({"namespace": cluster.namespace(), "name": name});
        cluster.create(json!({
            "apiVersion": old["apiVersion"], "kind": old["kind"], "metadata": {"name": name},
            "spec": {"driver": fixtures::DRIVER, "deletionPolicy": "Retain", "source": {"snapshotHandle": handle}, "volumeSnapshotRef": reference},
        }));
    };
    let ask = |name: &str, content: &str| {
        let source =
            json!({"persistentVolumeClaimName": null, "volumeSnapshotContentName": content});
        let patch = json!({"metadata": {"name": name}, "spec": {"source": source}});
        cluster.create(snapshot("").with(patch));
    };
    ask("s", "s");
    wait_error(&cluster, SNAPSHOT, "is missing");
    import("s", old.text("/status/snapshotHandle"));
    let ready = cluster.wait_field(SNAPSHOT, READY, true);
    assert_eq!(ready["status"]["restoreSize"], "1Gi");
    ask("second", "s");
    wait_error(&cluster, "volumesnapshot/second", "a different snapshot");
    ask("dynamic", old.name());
    wait_error(&cluster, "volumesnapshot/dynamic", "dynamically");
    import("unknown", "no-such-handle");
    ask("unknown", "unknown");
    wait_error(&cluster, "volumesnapshot/unknown", "cannot find snapshot");

    cluster.delete(&old_id);
    cluster.wait_gone(&old_id);
    cluster.apply(fixtures::claim_from("copy", "1Gi", "s"));
    assert_eq!(cluster.storage().read("copy"), "rows");
    cluster.patch("volumesnapshotcontent/s", "spec: {deletionPolicy: Delete}");
    cluster.wait_until(SNAPSHOT, "is protected", |found| {
        has_finalizer(found, "/volumesnapshot-bound-protection")
    });
    cluster.delete(SNAPSHOT);
    cluster.wait_gone(SNAPSHOT);
    assert!(cluster.storage().snapshots().is_empty());
}

#[test]
fn a_group_is_ready_before_its_members_and_takes_them_with_it() {
    let (cluster, snapshotter) = start(&["data", "log"]);
    snapshotter.fail_cuts("log", "pool is full");
    cluster.create(group(json!({"matchLabels": {"app": "db"}})));
    wait_error(&cluster, GROUP, "pool is full");
    assert!(cluster.names("volumesnapshots").is_empty());

    snapshotter.hold_readiness("log");
    let group = cluster.wait_field(GROUP, READY, true);
    assert_eq!(
        group["spec"]["volumeGroupSnapshotClassName"],
        fixtures::DRIVER
    );
    let member = |claim: &str| {
        let mut members = cluster.list("volumesnapshots").into_iter();
        members
            .find(|member| {
                member["spec"] == json!({"source": {"persistentVolumeClaimName": claim}})
            })
            .unwrap()
    };
    let data = format!("volumesnapshot/{}", member("data").name());
    let ready = cluster.wait_field(&data, READY, true);
    assert_eq!(ready.name().len(), "snapshot-".len() + 64);
    assert_eq!(ready.text("/metadata/ownerReferences/0/uid"), group.uid());
    assert_eq!(ready["status"]["volumeGroupSnapshotName"], "g");
    assert!(ready["metadata"]["labels"].is_null());
    assert!(has_finalizer(&ready, "/volumesnapshot-in-group-protection"));

    cluster.delete(&data);
    let_it_work(&cluster);
    assert!(cluster.get(&data).is_terminating());
    assert_eq!(member("log")["status"]["readyToUse"], false);

    cluster.delete(GROUP);
    eventually_eq("nothing is left", [0; 4], || {
        [
            "volumesnapshots",
            CONTENTS,
            "volumegroupsnapshots",
            "volumegroupsnapshotcontents",
        ]
        .map(|kind| cluster.names(kind).len())
    });
}

#[test]
fn a_group_ignores_match_expressions() {
    let (cluster, _) = start(&["data", "log"]);
    let nothing = json!([{"key": "app", "operator": "In", "values": ["web"]}]);
    cluster.create(group(json!({"matchExpressions": nothing})));
    cluster.wait_field(GROUP, READY, true);
    assert_eq!(cluster.names("volumesnapshots").len(), 2);
}
