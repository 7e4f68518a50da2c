//! All four controllers at work in one process.

use std::fs::File;
use std::process::Command;

use holdkeeper_e2e::{
    Cluster, Holdkeeper, Object, Requests, eventually, eventually_eq, find_tool, json, skip,
};

use crate::runtime::{lose_a_ceph_node, see_it_work, snapshot_schedule};

/// Gives each controller work, and waits until all of it is done.
fn converge(cluster: &Cluster) -> Holdkeeper {
    cluster.simulate_snapshots();
    cluster.simulate_csi_addons();
    let holdkeeper = cluster.start_holdkeeper();

    see_it_work(cluster, "1");
    cluster.apply(snapshot_schedule("once"));
    cluster.add_node_with("a", json!({"metadata": {"labels": {"pool": "db"}}}));
    cluster.apply("{apiVersion: holdkeeper.dev/v1alpha1, kind: NodeUpdateGroup, metadata: {name: db}, spec: {nodeSelector: {matchLabels: {pool: db}}}}");
    cluster.annotate("node/a", "update.holdkeeper.dev/requested", "t");
    lose_a_ceph_node(cluster);

    cluster.wait_until("node/a", "is granted", |node| {
        node.annotation("update.holdkeeper.dev/granted") == Some("t")
    });
    eventually("the node is fenced", || {
        cluster
            .list("nodefence")
            .iter()
            .any(|fence| fence.text("/status/phase") == "Fenced")
    });
    eventually("the snapshot is ready", || {
        cluster
            .list("volumesnapshot")
            .iter()
            .any(|snapshot| snapshot["status"]["readyToUse"] == true)
    });
    // Kubernetes clears the tainted node on a timer of its own, and that wakes the controllers.
    cluster.wait_gone("pod/writer");
    eventually("the volume is detached", || {
        cluster.list("volumeattachments").is_empty()
    });
    holdkeeper.settle();
    holdkeeper
}

#[test]
fn the_api_server_sees_one_watch_on_nodes() {
    let cluster = Cluster::start();
    let watches = || {
        cluster.api_server_metrics().count(
            "apiserver_longrunning_requests",
            &[("resource", "nodes"), ("verb", "WATCH")],
        )
    };
    let holdkeeper = converge(&cluster);

    let with_holdkeeper = eventually("the watch is open", || {
        let (before, open, after) = (
            watches(),
            holdkeeper.proxy().open_watches("nodes"),
            watches(),
        );
        (open > 0 && before == after).then_some(after)
    });
    assert!(holdkeeper.terminate().success());
    eventually_eq("exactly one watch has gone", with_holdkeeper - 1, watches);
}

#[test]
fn once_converged_it_is_silent_and_a_restart_writes_nothing() {
    let cluster = Cluster::start();
    let holdkeeper = converge(&cluster);
    holdkeeper.assert_silent();

    let reconciles = || {
        holdkeeper
            .metrics()
            .count("controller_runtime_reconcile_total", &[])
    };
    let before = reconciles();
    cluster.annotate("node/a", "example.com/unread", "1");
    cluster.patch_status("node/a", json!({"nodeInfo": {"osImage": "Debian 13"}}));
    holdkeeper.assert_silent();
    assert_eq!(
        reconciles(),
        before,
        "a field that no controller reads woke one"
    );

    let written = holdkeeper.proxy().count(Requests::writes());
    holdkeeper.restart();
    holdkeeper.assert_silent();
    let since = holdkeeper
        .proxy()
        .requests(Requests::writes())
        .split_off(written);
    assert!(since.is_empty(), "{since:#?}");
}

#[test]
fn metrics_have_controller_runtimes_names_and_ours_pass_promtool() {
    let Some(promtool) = find_tool("promtool") else {
        return skip("promtool", "it is not on PATH");
    };
    let cluster = Cluster::start();
    let holdkeeper = converge(&cluster);
    let metrics = holdkeeper.metrics();
    for controller in ["volumes", "fencing", "backups", "updates"] {
        assert!(
            metrics.count(
                "controller_runtime_reconcile_total",
                &[("controller", controller)]
            ) > 0
        );
        assert!(metrics.count("workqueue_adds_total", &[("name", controller)]) > 0);
    }
    assert!(
        metrics.count(
            "rest_client_requests_total",
            &[("code", "200"), ("method", "GET")]
        ) > 0
    );
    assert!(metrics.count("process_resident_memory_bytes", &[]) > 0);

    // promtool objects to some of controller-runtime's names, which are not ours to change.
    let ours: String = metrics
        .text
        .split_inclusive('\n')
        .filter(|line| line.contains("holdkeeper_"))
        .collect();
    let file = File::open(cluster.write_file("metrics.txt", &ours)).unwrap();
    let checked = Command::new(promtool)
        .args(["check", "metrics"])
        .stdin(file)
        .output()
        .unwrap();
    assert!(
        checked.status.success(),
        "{}",
        String::from_utf8_lossy(&checked.stderr)
    );

    let policy = &[("kind", "VolumePolicy"), ("name", "db")];
    assert_eq!(metrics.count("holdkeeper_resource_ready", policy), 1);
    cluster.delete("volumepolicy/db");
    eventually("its series has gone", || {
        holdkeeper
            .metrics()
            .get("holdkeeper_resource_ready", policy)
            .is_none()
    });
}
