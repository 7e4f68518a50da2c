//! The cache, under watches that break and kinds that come and go.

use std::time::{Duration, Instant};

use holdkeeper_e2e::{Cluster, Object, Requests, eventually, fixtures, json};

use crate::runtime::{
    ask_for_label, claim, label, label_policy, see_it_work, snapshot_schedule, wait_for_label,
};

const SNAPSHOTS: &str = "volumesnapshots.snapshot.storage.k8s.io";

#[test]
fn a_deletion_reaches_the_owner_also_when_only_a_relist_shows_it() {
    let cluster = Cluster::start();
    cluster.add_node("a");
    cluster.apply(fixtures::storage_class());
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(
        label_policy("db", "1")
            .with(json!({"spec": {"claimSelector": null, "statefulSetName": "db"}})),
    );
    let converge = || {
        cluster.apply(fixtures::stateful_set("db", 1, &[("data", "1Gi")]));
        cluster.wait_ready("sts/db");
        cluster.wait_ready("volumepolicy/db");
        holdkeeper.settle();
    };

    converge();
    cluster.delete("sts/db");
    cluster.wait_condition("volumepolicy/db", "Stalled", "True");

    converge();
    holdkeeper.proxy().freeze_watches("statefulsets");
    cluster.delete("sts/db");
    cluster.wait_gone("pod/db-0");
    holdkeeper.settle();
    assert!(
        cluster.get("volumepolicy/db").is("Ready"),
        "the deletion should not have been seen yet"
    );
    holdkeeper.proxy().expire_watches("statefulsets");
    cluster.wait_condition("volumepolicy/db", "Stalled", "True");
}

#[test]
fn a_missing_crd_is_looked_for_calmly_and_used_whenever_it_arrives() {
    let cluster = Cluster::start();
    cluster.remove_crd(SNAPSHOTS);
    let started = Instant::now();
    // A tenth of the default, so that 12 s here stand for 120 s.
    let holdkeeper = cluster
        .holdkeeper()
        .args(["--missing-kind-retry", "1200ms"])
        .start();
    let looks = || {
        holdkeeper
            .proxy()
            .count(Requests::all().resource("volumesnapshots"))
    };
    see_it_work(&cluster, "1");
    cluster.apply(snapshot_schedule("first"));
    let stalled = cluster.wait_reason("backupschedule/first", "Ready", "KindMissing");
    assert!(stalled.text("/message").contains(SNAPSHOTS), "{stalled}");

    eventually("it has looked 16 times", || looks() >= 16);
    assert!(
        started.elapsed() > Duration::from_secs(12),
        "it spins: {:?}",
        started.elapsed()
    );
    assert_eq!(
        holdkeeper
            .proxy()
            .count(Requests::to("list", "volumesnapshots")),
        1
    );

    cluster.install_crd(SNAPSHOTS);
    eventually("the first schedule runs", || {
        !cluster.list("volumesnapshot").is_empty()
    });

    cluster.delete("backupschedule/first");
    cluster.remove_crd(SNAPSHOTS);
    holdkeeper.wait_metric(
        "holdkeeper_cache_watches",
        &[("kind", "VolumeSnapshot"), ("state", "missing")],
        1,
    );
    cluster.apply(snapshot_schedule("second"));
    cluster.wait_reason("backupschedule/second", "Ready", "KindMissing");
    cluster.install_crd(SNAPSHOTS);
    eventually("the second schedule runs", || {
        !cluster
            .select("volumesnapshot", "holdkeeper.dev/schedule=second")
            .is_empty()
    });
}

#[test]
fn a_forbidden_kind_stalls_only_what_needs_it() {
    let cluster = Cluster::start();
    let launch = cluster.holdkeeper();
    let forbidden = launch
        .proxy()
        .answer(Requests::all().resource("volumesnapshots"), 403);
    launch.start();
    see_it_work(&cluster, "1");
    cluster.apply(snapshot_schedule("once"));
    cluster.wait_reason("backupschedule/once", "Stalled", "KindForbidden");

    forbidden.lift();
    eventually("the schedule runs", || {
        !cluster.list("volumesnapshot").is_empty()
    });
}

#[test]
fn a_connection_that_hangs_in_a_list_or_a_watch_is_replaced() {
    let cluster = Cluster::start();
    ask_for_label(&cluster, "1");
    let launch = cluster
        .holdkeeper()
        .args(["--request-timeout", "5s", "--watch-timeout", "6s"]);
    let list = launch
        .proxy()
        .hang_mid_body(Requests::to("list", "volumepolicies").times(1));
    let holdkeeper = launch.start();
    wait_for_label(&cluster, "1");
    assert_eq!(list.hits(), 1);

    holdkeeper.proxy().hang_watches("volumepolicies");
    see_it_work(&cluster, "2");
}

#[test]
fn a_watch_that_keeps_ending_at_once_is_reopened_with_backoff() {
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    let (proxy, started) = (holdkeeper.proxy(), Instant::now());
    let ending = proxy.end_at_once(Requests::to("watch", "volumepolicies"));
    proxy.cut_watches("volumepolicies");
    ending.wait_hits(7);
    assert!(started.elapsed() > Duration::from_secs(3), "it spins");

    ending.lift();
    see_it_work(&cluster, "1");
}

#[test]
fn a_kind_that_moves_to_another_api_version_never_counts_as_missing() {
    const GROUPS: &str = "volumegroupsnapshots.groupsnapshot.storage.k8s.io";
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    let (proxy, watches) = (
        holdkeeper.proxy(),
        Requests::to("watch", "volumegroupsnapshots"),
    );
    holdkeeper.settle();
    let is_watched_in_v1beta1 = || {
        let last = proxy.requests(watches.clone()).pop();
        last.is_some_and(|it| it.uri.contains("/v1beta1/") && it.status == Some(200))
    };
    assert!(!is_watched_in_v1beta1());
    let times_missing = || holdkeeper.logs().matches("is not installed").count();
    let before = times_missing();

    let mut crd = cluster.get(&format!("crd/{GROUPS}"));
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["served"] = (version["name"] == "v1beta1").into();
    }
    let versions = json!({"spec": {"versions": crd["spec"]["versions"]}});
    cluster.patch(&format!("crd/{GROUPS}"), versions);
    eventually("the other version is watched", is_watched_in_v1beta1);
    assert_eq!(times_missing(), before, "{}", holdkeeper.logs());
}

#[test]
fn nothing_is_done_on_a_kind_that_has_not_synced() {
    let cluster = Cluster::start();
    ask_for_label(&cluster, "1");
    let launch = cluster.holdkeeper();
    let failing = launch
        .proxy()
        .answer(Requests::to("list", "persistentvolumeclaims"), 500);
    let holdkeeper = launch.spawn();

    cluster.wait_reason("volumepolicy/db", "Ready", "KindSyncing");
    assert_eq!(holdkeeper.http_get("/readyz").0, 503);
    assert_eq!(label(&cluster), "");
    failing.lift();
    wait_for_label(&cluster, "1");
}

#[test]
fn an_undecodable_object_is_skipped_counted_and_reported() {
    let cluster = Cluster::start();
    ask_for_label(&cluster, "1");
    cluster.apply(claim("odd", "other"));
    let launch = cluster.holdkeeper();
    let garble = launch.proxy().rewrite(
        Requests::all().resource("persistentvolumeclaims"),
        |claim| {
            if claim.name() == "odd" {
                claim["spec"]["resources"]["requests"]["storage"] = json!("lots");
            }
        },
    );
    let holdkeeper = launch.start();
    let claims = &[("kind", "PersistentVolumeClaim")];

    wait_for_label(&cluster, "1");
    holdkeeper.wait_metric("holdkeeper_cache_unreadable_objects", claims, 1);
    assert!(
        holdkeeper
            .metrics()
            .count("holdkeeper_cache_decode_errors_total", claims)
            >= 1
    );
    let event = cluster.wait_event("pvc/odd", "ObjectUnreadable");
    assert!(event.text("/note").contains("lots"), "{event}");

    garble.lift();
    cluster.annotate("pvc/odd", "touched", "yes");
    holdkeeper.wait_metric("holdkeeper_cache_unreadable_objects", claims, 0);
}

#[test]
fn a_stale_deletion_spares_a_replacement_of_the_same_name() {
    let cluster = Cluster::start();
    ask_for_label(&cluster, "1");
    cluster.simulate_snapshots();
    cluster.set_flags(&[("backups.min-interval", "1s")]);
    let holdkeeper = cluster.start_holdkeeper();
    let deletions = Requests::to("delete", "volumesnapshots");
    let held = holdkeeper.proxy().hold(deletions.clone().times(1));
    cluster.apply(
        snapshot_schedule("often")
            .with(json!({"spec": {"schedule": "@every 1s", "retention": {"last": 1}}})),
    );
    held.wait_hits(1);

    holdkeeper.proxy().freeze_watches("volumesnapshots");
    let name = holdkeeper.proxy().requests(deletions.clone())[0]
        .name
        .clone();
    let object = format!("volumesnapshot/{name}");
    let spec = cluster.get(&object)["spec"].clone();
    cluster.delete(&object);
    cluster.wait_gone(&object);
    let replacement = cluster.create(json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": name}, "spec": spec}));
    held.lift();

    let status = eventually("the deletion is answered", || {
        holdkeeper.proxy().requests(deletions.clone())[0].status
    });
    assert_eq!(status, 409);
    assert_eq!(cluster.get(&object).uid(), replacement.uid());
}
