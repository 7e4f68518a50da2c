//! Addresses that the release learnt, and a fence that it began.

use holdkeeper_e2e::{Cluster, Node, Object, Requests, fixtures, json};

use crate::upgrade::records::restore;

const FENCE: &str = "nodefence/a";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// Node a, with an RBD volume. It has no annotation, so only the records know its storage address.
fn ceph_node(cluster: &Cluster) -> Node {
    let [a, _] = cluster.add_nodes(["a", "b"]);
    cluster.apply(fixtures::ceph_storage_class());
    cluster.apply(fixtures::claim("db", "1Gi"));
    cluster.apply(fixtures::pod("db", "a", &["db"]));
    cluster.wait_ready("pod/db");
    a
}

#[test]
fn a_dead_node_is_fenced_at_its_recorded_address() {
    let cluster = Cluster::start();
    ceph_node(&cluster).die();
    restore(&cluster, "address-record");
    cluster.simulate_csi_addons();
    cluster.start_holdkeeper();

    cluster.cli(&["fence", "node", "a"]).success();
    let blocks = cluster.list("networkfences");
    assert_eq!(blocks.len(), 1);
    assert_eq!(blocks[0]["spec"]["cidrs"], json!(["10.0.0.11/32"]));
}

#[test]
fn a_recorded_block_is_confirmed_and_lifted_only_after_a_reboot() {
    let cluster = Cluster::start();
    let a = ceph_node(&cluster);
    a.die();
    restore(&cluster, "address-record");
    restore(&cluster, "fence");
    let asked = cluster.list("networkfences").remove(0);
    let block = format!("networkfence/{}", asked.name());
    let history = cluster.record(&["nodefences", "networkfences"]);

    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    assert!(!a.get().has_taint(OUT_OF_SERVICE), "nothing is confirmed");
    cluster.simulate_csi_addons();
    cluster.wait_field(FENCE, "/status/phase", "Fenced");
    cluster.wait_until(&a.id(), "is tainted", |node| node.has_taint(OUT_OF_SERVICE));

    // The boot ID is the one that the release recorded, so the old writers may still be there.
    a.recover();
    holdkeeper.settle();
    let kept = cluster.get(&block);
    assert_eq!(kept.text("/spec/fenceState"), "Fenced");
    assert_eq!(kept["spec"]["cidrs"], asked["spec"]["cidrs"]);
    assert!(history.deleted().is_empty());

    a.reboot();
    cluster.wait_field(FENCE, "/status/phase", "Released");
    cluster.wait_gone(&block);
    cluster.wait_until(&a.id(), "has no taint", |node| {
        node.items("/spec/taints").is_empty()
    });
    let unfenced = history.changes().iter().any(|change| {
        change.object["spec"]["fenceState"] == "Unfenced"
            && change
                .object
                .text("/status/message")
                .starts_with("unfencing")
    });
    assert!(unfenced, "csi-addons never lifted the block");
    let creations = Requests::writes().resource("networkfences").verb("create");
    assert_eq!(holdkeeper.proxy().count(creations), 0);
    assert!(history.created().is_empty());
}
