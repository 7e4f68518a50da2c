//! Holdkeeper beside medik8s. The scenarios play NodeHealthCheck's part as its source does.

use holdkeeper_e2e::{Bmc, Cluster, Object, Value, eventually, fixtures, json};

use super::support::*;
use crate::fencing::support::{FENCED_TAINT, fence_of, mount};

const MEDIK8S: (&str, &str) = ("fencing.medik8s", "true");
const TIMED_OUT: &str = "remediation.medik8s.io/nhc-timed-out";
const EXCLUDE: &str = "remediation.medik8s.io/exclude-from-remediation";

/// Creates a remediation from the template, under the name that several templates of a kind get.
fn remediate(cluster: &Cluster, template: &Value, node: &str) -> String {
    cluster.create(json!({
        "apiVersion": template["apiVersion"],
        "kind": template.text("/kind").strip_suffix("Template"),
        "metadata": {"name": format!("{node}-x"), "annotations": {"remediation.medik8s.io/node-name": node}},
        "spec": template["spec"]["template"]["spec"],
    }));
    format!("fenceremediation/{node}-x")
}

#[track_caller]
fn wait_succeeded(cluster: &Cluster, remediation: &str, status: &str, reason: &str) {
    assert_eq!(
        cluster.wait_reason(remediation, "Succeeded", reason)["status"],
        status
    );
}

#[test]
fn a_remediation_is_a_fence_and_stays_until_the_release() {
    let (cluster, bmc) = (Cluster::start(), Bmc::start());
    let [a, b] = ["a", "b"].map(|name| powered_node(&cluster, &bmc, name));
    let [bare, ..] = cluster.add_nodes(["bare", "d", "e", "f", "g"]);
    mount(&cluster, "bare", "bare", &fixtures::storage_class());
    // fencing.power stays off: the template asks for power itself.
    cluster.set_flags(&[MEDIK8S, FLAGS[1]]);
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(
        "
        apiVersion: holdkeeper.dev/v1alpha1
        kind: FenceRemediationTemplate
        metadata: {name: fence}
        spec: {template: {spec: {power: IfNeeded}}}
    ",
    );
    let template = cluster.wait_ready("fenceremediationtemplate/fence");

    let hopeless = remediate(&cluster, &template, "bare");
    wait_succeeded(&cluster, &hopeless, "False", "NodeReady");
    bare.die();
    wait_succeeded(&cluster, &hopeless, "False", "UnsafeDriver");
    cluster.delete(&hopeless);
    cluster.wait_gone(&hopeless);
    bare.recover();

    a.die();
    let first = remediate(&cluster, &template, "a");
    wait_succeeded(&cluster, &first, "True", "Fenced");
    assert!(is_out_of_service(&a) && bmc.power("a") == "Off");
    let fence = fence_of(&cluster, "a");
    assert_eq!(
        cluster.get(&fence).items("/metadata/ownerReferences").len(),
        0
    );

    b.die();
    let second = remediate(&cluster, &template, "b");
    wait_succeeded(&cluster, &second, "Unknown", "AutoFenceQueued");
    assert!(cluster.get(&second).is("Processing"));

    // Deleting lifts nothing, and the machine is still powered on.
    bmc.set_power("b", "Paused");
    cluster.delete(&first);
    collect_pod(&cluster, "a");
    wait_power(&cluster, &fence, "On");
    assert!(cluster.get(&first).is_terminating() && is_out_of_service(&a));
    assert!(
        cluster
            .cli(&["uninstall-check"])
            .stdout
            .contains("FenceRemediation a-x")
    );
    bmc.ignore_resets(Some(204));
    a.reboot();
    cluster.wait_gone(&first);
    assert_eq!(cluster.get(&fence).text("/status/phase"), "Released");

    // After a timeout no further ForceOff is sent, and nothing is tainted.
    eventually("ForceOff is sent", || !bmc.resets("b").is_empty());
    cluster.annotate(&second, TIMED_OUT, "2026-01-01T00:00:00Z");
    wait_succeeded(&cluster, &second, "False", "RemediationEnded");
    let fence = fence_of(&cluster, "b");
    cluster.wait_field(&fence, "/spec/power", "Never");
    cluster.wait_blocked(&fence, "UnsafeDriver");
    let resets = bmc.resets("b");
    wait_past_next_reset(&bmc);
    assert!(bmc.resets("b") == resets && !is_out_of_service(&b));
    bmc.set_power("b", "On");
    b.recover();
    cluster.wait_field(&fence, "/status/phase", "Released");
    cluster.wait_until(&second, "has no finalizer", |it| {
        it.items("/metadata/finalizers").is_empty()
    });
    assert!(!b.get().has_taint(FENCED_TAINT));
    holdkeeper.assert_silent();
}

#[test]
fn the_exclusion_label_and_anothers_lease_hold_an_automatic_fence_back() {
    let (cluster, bmc) = (Cluster::start(), Bmc::start());
    let a = powered_node(&cluster, &bmc, "a");
    cluster.add_node("b");
    let leases = cluster.add_namespace("medik8s-leases");
    leases.apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "node-a"},
        "spec": {"holderIdentity": "node-maintenance", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())},
    }));
    cluster.patch("node/a", json!({"metadata": {"labels": {EXCLUDE: "true"}}}));
    cluster.set_flags(&[MEDIK8S, FLAGS[0], FLAGS[1], ("fencing.auto-after", "1s")]);
    let holdkeeper = cluster.start_holdkeeper();
    a.die();
    cluster.wait_event("node/a", "ExcludedFromRemediation");
    cluster.patch(
        "node/a",
        json!({"metadata": {"labels": {EXCLUDE: "false"}}}),
    );
    cluster.wait_event("node/a", "NodeLeased");
    holdkeeper.wait_renewals(2);
    assert_eq!(cluster.names("nodefences"), [""; 0]);
    leases.delete("lease/node-a");
    eventually("the machine is off", || bmc.power("a") == "Off");
}
