//! The check of each BMC, while its node is healthy.

use holdkeeper_e2e::{Bmc, BmcFault, Cluster, Object, eventually, json};

use super::support::*;
use crate::fencing::support::{assert_check_fails, request_fence};

const POWER: &str = "nodepower/a";
const READY: &str = "holdkeeper_fencing_power_ready";

#[test]
fn a_bmc_must_be_trusted_and_the_nodes_own() {
    let (cluster, bmc) = (Cluster::start(), Bmc::start());
    let a = powered_node(&cluster, &bmc, "a");
    let set = |spec| cluster.patch(POWER, json!({"spec": spec}));
    for url in ["http://127.0.0.1", "https://admin:x@127.0.0.1", "127.0.0.1"] {
        assert!(
            cluster
                .try_patch(POWER, json!({"spec": {"url": url}}))
                .is_err()
        );
    }
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.assert_silent();

    // Nothing is sent while the feature is off, for a fingerprint, or to an untrusted certificate.
    let printed = cluster
        .cli(&["fence", "fingerprint", &bmc.url("a")])
        .success();
    assert_eq!(printed.trim(), bmc.fingerprint());
    set(json!({"certificateSHA256": ["00".repeat(32)]}));
    cluster.set_flags(&FLAGS);
    wait_message(&cluster, POWER, "matches no pin");
    holdkeeper.wait_metric(READY, &[("node", "a")], 0);
    let labels = [("node", "a"), ("reason", "CertificateMismatch")];
    holdkeeper.wait_metric("holdkeeper_fencing_node_unfenceable", &labels, 1);
    assert_check_fails(&cluster, "CertificateMismatch");
    assert!(
        cluster
            .cli(&["status"])
            .stdout
            .contains("CertificateMismatch")
    );
    let changed = set(json!({"certificateSHA256": null}));
    cluster.wait_field(
        POWER,
        "/status/observedGeneration",
        changed["metadata"]["generation"].clone(),
    );
    cluster.wait_blocked(POWER, "CertificateMismatch");
    assert_eq!(bmc.calls().len(), 0);

    set(
        json!({"certificateSHA256": ["00".repeat(32), printed.to_uppercase()], "url": format!(" {}/\n", bmc.url("a"))}),
    );
    cluster.wait_ready(POWER);
    holdkeeper.wait_metric(READY, &[("node", "a")], 1);
    holdkeeper.assert_silent();
    assert_eq!(bmc.calls().len(), 1);
    let checked = cluster.cli(&["fence", "check"]).success();
    assert!(
        checked.contains("a: can be fenced\n  power off through"),
        "{checked}"
    );

    // Either byte order is the same machine. A neighbour's URL is not.
    let uuid =
        json!({"status": {"nodeInfo": {"systemUUID": "00112233-4455-6677-8899-aabbccddeeff"}}});
    cluster.add_node_with("b", uuid);
    cluster.apply(bmc.add_system("b", "33221100-5544-7766-8899-AABBCCDDEEFF"));
    cluster.wait_ready("nodepower/b");
    set(json!({"url": bmc.url("b")}));
    wait_message(&cluster, "nodepower/b", "has the same URL");
    cluster.patch("nodepower/b", json!({"spec": {"url": bmc.url("a")}}));
    wait_message(&cluster, POWER, "the BMC reports the UUID");
    assert_check_fails(&cluster, "WrongMachine");
    a.die();
    let fence = request_fence(&cluster, "a");
    cluster.patch(&fence, json!({"spec": {"force": true, "power": "Always"}}));
    cluster.wait_blocked(&fence, "WrongMachine");
    wait_calls(&bmc, 5);
    assert!(bmc.calls().iter().all(|call| call.reset.is_none()) && !is_out_of_service(&a));
}

#[test]
fn a_bmc_that_misbehaves_gets_a_clear_wait_and_the_password_goes_nowhere_else() {
    let (cluster, bmc, elsewhere) = (Cluster::start(), Bmc::start(), Bmc::start());
    cluster.apply(bmc.add_node(&cluster.add_node("a").get()));
    cluster.set_flags(&[
        FLAGS[0],
        FLAGS[1],
        ("fencing.power-check-interval", "200ms"),
    ]);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_blocked(POWER, "NoCredentials");
    cluster.system().apply(
        Bmc::secret().with(json!({"stringData": {"password": format!("{}\n", Bmc::PASSWORD)}})),
    );
    cluster.wait_ready(POWER);
    // Both are trusted, so only the rules on links and redirects keep the password from the second.
    cluster.patch(
        POWER,
        json!({"spec": {"certificateSHA256": [bmc.fingerprint(), elsewhere.fingerprint()]}}),
    );
    for (fault, cause) in [
        (BmcFault::Hang, "no complete answer within 1s"),
        (BmcFault::Endless, "larger than 262144 bytes"),
        (BmcFault::Echo, "not Redfish"),
        (BmcFault::Redirect(elsewhere.url("a")), "redirects"),
        (BmcFault::ResetAt(elsewhere.url("a")), "another origin"),
    ] {
        bmc.set_fault(Some(fault));
        wait_message(&cluster, POWER, cause);
        cluster.wait_blocked(POWER, "PowerUnreachable");
    }
    bmc.set_fault(None);
    bmc.set_power("a", "Off");
    wait_message(&cluster, POWER, "Off while the node is Ready");
    assert_eq!(elsewhere.calls().len(), 0);

    // A refused password is not tried again by a fence until the Secret changes.
    cluster.set_flags(&[FLAGS[0], FLAGS[1], ("fencing.power-check-interval", "1h")]);
    bmc.set_power("a", "On");
    cluster
        .system()
        .apply(Bmc::secret().with(json!({"stringData": {"password": "wrong"}})));
    cluster.patch(POWER, json!({"spec": {"powerOn": "Manual"}}));
    cluster.wait_blocked(POWER, "PowerDenied");
    holdkeeper.settle();
    let calls = bmc.calls().len();
    let refused = cluster.cli(&["fence", "node", "a", "--force", "--power"]);
    assert!(refused.stdout.contains("PowerDenied"), "{refused}");
    holdkeeper.wait_renewals(3);
    assert_eq!(bmc.calls().len(), calls);
    cluster.system().apply(Bmc::secret());
    eventually("the machine is off", || bmc.power("a") == "Off");

    let shown = json!([
        cluster.get(POWER),
        cluster.events(POWER),
        cluster.list("nodefences"),
        holdkeeper.logs()
    ]);
    assert!(!shown.to_string().contains(Bmc::PASSWORD));
}
