//! A whole fence against a real Redfish server.

use holdkeeper_e2e::{Bmc, Cluster, Object, Sushy, fixtures, json};

use super::support::*;
use crate::fencing::support::{fence_of, mount, wait_phase};

#[test]
fn sushy_is_checked_powered_off_and_powered_on() {
    let cluster = Cluster::start();
    let a = cluster.add_node("a");
    let Some(sushy) = Sushy::start(a.get().text("/status/nodeInfo/systemUUID")) else {
        return;
    };
    mount(&cluster, "a", "a", &fixtures::storage_class());
    let secret = Bmc::secret().with(json!({"stringData": {"ca.crt": sushy.authority()}}));
    cluster
        .system()
        .apply(secret.with(json!({"stringData": {"password": "wrong"}})));
    cluster.apply(json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "NodePower",
        "metadata": {"name": "a"},
        "spec": {"url": sushy.url(), "secretName": "bmc"},
    }));
    // A reset is repeated after 13 s. Sooner would restart sushy's delay of up to 11 s.
    cluster.set_flags(&[
        FLAGS[0],
        ("fencing.power-timeout", "24s"),
        ("fencing.power-check-interval", "2s"),
    ]);
    cluster.start_holdkeeper();
    cluster.wait_blocked("nodepower/a", "PowerDenied");
    cluster.system().apply(secret);
    cluster.wait_ready("nodepower/a");

    a.die();
    cluster.cli(&["fence", "node", "a"]).success();
    let fence = fence_of(&cluster, "a");
    assert!(is_out_of_service(&a));
    assert_eq!(cluster.get(&fence).text("/status/power/state"), "Off");
    collect_pod(&cluster, "a");
    wait_power(&cluster, &fence, "On");
    a.reboot();
    wait_phase(&cluster, &fence, "Released");
    let logs = sushy.logs();
    assert_eq!(logs.matches("POST /redfish").count(), 2, "{logs}");
}
