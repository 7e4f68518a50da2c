//! A node that the release was draining or had granted, and another that waits for its slot.

use holdkeeper_e2e::{Cluster, Node, Object, Value, eventually_eq, fixtures, json};

use crate::upgrade::records::restore;

const GRANTED: &str = "update.holdkeeper.dev/granted";
const LEDGER: &str = "configmap/holdkeeper-updates";

/// The nodes a and b. The pod `db-0` is on `host`, and a PodDisruptionBudget forbids its eviction.
fn pool(cluster: &Cluster, host: &str) -> [Node; 2] {
    let nodes = cluster.add_nodes(["a", "b"]);
    let preference = json!({"weight": 100, "preference": {"matchExpressions": [
        {"key": "kubernetes.io/hostname", "operator": "In", "values": [host]},
    ]}});
    let affinity =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}});
    let placed = json!({"spec": {"template": {"spec": {"affinity": affinity}}}});
    cluster.apply(fixtures::stateful_set("db", 1, &[]).with(placed));
    cluster.wait_ready("sts/db");
    assert_eq!(cluster.get("pod/db-0").text("/spec/nodeName"), host);
    cluster.apply(fixtures::disruption_budget("db", 1));
    cluster.wait_field("pdb/db", "/status/currentHealthy", 1);
    nodes
}

fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

fn slots(cluster: &Cluster) -> Value {
    let ledger = cluster.system().get(LEDGER);
    serde_json::from_str::<Value>(ledger.text("/data/ledger")).unwrap()["slots"].take()
}

/// Waits for the grant, reports done, and waits until the node is back in service.
fn complete(cluster: &Cluster, node: &Node) {
    cluster.wait_until(&node.id(), "is granted", |node| {
        node.annotation(GRANTED) == Some("t")
    });
    cluster.annotate(&node.id(), "update.holdkeeper.dev/done", "t");
    let node = cluster.wait_until(&node.id(), "has no update", |node| {
        let annotations = node["metadata"]["annotations"].to_string();
        !annotations.contains("update.holdkeeper.dev/")
    });
    assert!(!is_cordoned(&node), "the cordon was Holdkeeper's");
}

/// Restores `records`, and finishes the update of node a and then that of node b.
fn finish(cluster: &Cluster, [a, b]: [Node; 2], records: &str) {
    restore(cluster, records);
    let (node, reserved) = (a.get(), slots(cluster));
    cluster.invariant("one node is cordoned at most", &["nodes"], |state| {
        state.count("nodes", is_cordoned) <= 1
    });

    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    assert_eq!(slots(cluster), reserved);
    assert_eq!(
        a.get()["metadata"]["annotations"],
        node["metadata"]["annotations"]
    );
    assert!(is_cordoned(&a.get()));

    cluster.delete("pdb/db");
    cluster.wait_until(&a.id(), "is granted", |node| {
        node.annotation(GRANTED).is_some()
    });
    assert_eq!(slots(cluster), reserved, "the attempt is still the same");
    let pods = cluster.list("pods");
    assert!(pods.iter().all(|pod| pod["spec"]["nodeName"] != "a"));
    complete(cluster, &a);
    complete(cluster, &b);
    eventually_eq("no slot is taken", json!({}), || slots(cluster));
    cluster.wait_ready("nodeupdategroup/db");
}

#[test]
fn a_drain_goes_on_in_the_same_slot() {
    let cluster = Cluster::start();
    finish(&cluster, pool(&cluster, "a"), "update-draining");
}

#[test]
fn a_granted_node_keeps_its_slot_until_it_is_done() {
    let cluster = Cluster::start();
    finish(&cluster, pool(&cluster, "b"), "update-granted");
}
