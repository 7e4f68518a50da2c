//! The medik8s Lease, which keeps NodeHealthCheck from remediating a planned reboot.

use holdkeeper_e2e::{Cluster, Object, fixtures, json};

use crate::updates::support::*;

const LEASE: &str = "lease/node-a";

#[test]
fn an_update_waits_for_the_lease_and_holds_it_until_the_node_has_settled() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.apply(fixtures::stateful_set("db", 1, &[]));
    cluster.wait_ready("sts/db");
    cluster.kubelets().hold_terminating("db-0");
    let leases = cluster.add_namespace("medik8s-leases");
    leases.apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "node-a"},
        "spec": {"holderIdentity": "NodeHealthCheck-all", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())},
    }));
    cluster.set_flags(&[
        ("fencing.medik8s", "true"),
        ("fencing.wait-for-reboot", "7m"),
    ]);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(group(json!({})));
    request(&cluster, &a);
    assert_eq!(wait_blocker(&cluster, "NodeLeased"), "node-a");
    assert!(!is_cordoned(&a.get()));

    leases.delete(LEASE);
    cluster.wait_until(&a.id(), "is cordoned", is_cordoned);
    let lease = leases.get(LEASE);
    assert_eq!(lease.text("/spec/holderIdentity"), "holdkeeper");
    assert_eq!(lease.text("/metadata/ownerReferences/0/uid"), a.get().uid());

    // A drain that goes on renews it.
    leases.patch(LEASE, json!({"spec": {"leaseDurationSeconds": 1}}));
    holdkeeper.restart();
    leases.wait_field(LEASE, "/spec/leaseDurationSeconds", 120);

    cluster.kubelets().release("db-0");
    wait_granted(&cluster, &a);
    assert_eq!(leases.get(LEASE)["spec"]["leaseDurationSeconds"], 420);
    complete(&cluster, &a);
    leases.wait_gone(LEASE);
    holdkeeper.assert_silent();
}
