//! Installing, upgrading and removing, with the real helm and kustomize.
//!
//! Simulated pods run no container, so the binary runs beside them, with their arguments and rights.

use std::process::Command;

use holdkeeper_e2e::{
    CONTROLLER_NAMESPACE, Cluster, Object, Process, Value, eventually, eventually_eq,
    holdkeeper_binary, json, tool, workspace,
};

use crate::install::deployed::{run_as_deployed, two_nodes};
use crate::install::support::{CHART, OPTIONS, read, release_file, sample};

const POLICY_CRD: &str = "crd/volumepolicies.holdkeeper.dev";
const WEBHOOK: &str = "mutatingwebhookconfiguration/holdkeeper";

#[track_caller]
fn helm(cluster: &Cluster, args: &[&str]) {
    let namespace = ["--namespace", CONTROLLER_NAMESPACE];
    cluster.helm(&[args, &namespace].concat()).success();
}

#[track_caller]
fn wait_spread(cluster: &Cluster) {
    let system = cluster.system();
    system.wait_ready("deployment/holdkeeper");
    let nodes = || {
        let pods = system.select("pods", "app.kubernetes.io/component=controller");
        let ready = pods.iter().filter(|pod| pod.is("Ready"));
        let mut nodes: Vec<_> = ready.map(|p| p.text("/spec/nodeName").to_owned()).collect();
        nodes.sort();
        nodes
    };
    eventually_eq("one replica runs on each node", ["a", "b"], nodes);
    system.wait_field("pdb/holdkeeper", "/status/disruptionsAllowed", 1);
}

/// A copy of the chart whose CRDs have another short name.
fn older_chart(cluster: &Cluster) -> String {
    let copy = cluster.dir().join("older");
    Process::run(
        Command::new("cp")
            .arg("-R")
            .arg(workspace().join(CHART))
            .arg(&copy),
    )
    .success();
    let crds = read(&format!("{CHART}/generated/crds.yaml"));
    cluster.write_file("older/generated/crds.yaml", &crds.replace("hkvp", "hkold"));
    copy.to_string_lossy().into_owned()
}

#[test]
fn helm_installs_upgrades_and_uninstalls_it() {
    let cluster = two_nodes();
    let system = cluster.system();
    cluster.patch(
        &format!("namespace/{CONTROLLER_NAMESPACE}"),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );

    helm(
        &cluster,
        &["install", "holdkeeper", &older_chart(&cluster), "--wait"],
    );
    wait_spread(&cluster);
    cluster.wait_field(POLICY_CRD, "/spec/names/shortNames/0", "hkold");
    let holdkeeper = run_as_deployed(&cluster, &holdkeeper_binary());
    cluster.apply(sample("updates"));
    let group = cluster.wait_ready("nodeupdategroup/db");
    assert!(holdkeeper.terminate().success());

    let upgrade = [&["upgrade", "holdkeeper", CHART, "--wait"][..], &OPTIONS].concat();
    helm(&cluster, &upgrade);
    wait_spread(&cluster);
    cluster.wait_field(POLICY_CRD, "/spec/names/shortNames/0", "hkvp");
    cluster.get("validatingadmissionpolicybinding/holdkeeper-attachment-gate");
    let holdkeeper = run_as_deployed(&cluster, &holdkeeper_binary());
    let bundle = || cluster.get(WEBHOOK)["webhooks"][0]["clientConfig"]["caBundle"].clone();
    eventually("the webhook has a certificate", || bundle().is_string());
    assert!(holdkeeper.terminate().success());

    // What Holdkeeper wrote neither conflicts with an upgrade nor is lost in it.
    let written = bundle();
    helm(&cluster, &upgrade);
    assert_eq!(bundle(), written);

    helm(&cluster, &["uninstall", "holdkeeper"]);
    system.wait_gone("deployment/holdkeeper");
    cluster.wait_gone(WEBHOOK);
    cluster.wait_gone("clusterrole/holdkeeper");
    assert_eq!(cluster.get("nodeupdategroup/db").uid(), group.uid());

    // A new installation is the cure for a fence that holds up the deletion of its CRD.
    let fence = sample("fencing").with("metadata: {finalizers: [holdkeeper.dev/fence]}");
    let fence = format!("nodefence/{}", cluster.apply(fence).name());
    cluster.delete("crd/nodefences.holdkeeper.dev");
    cluster.wait_until(&fence, "is being deleted", Object::is_terminating);
    helm(&cluster, &["install", "holdkeeper", CHART]);
    assert_eq!(cluster.get("nodeupdategroup/db").uid(), group.uid());
    run_as_deployed(&cluster, &holdkeeper_binary());
    cluster.wait_gone("crd/nodefences.holdkeeper.dev");
}

#[track_caller]
fn assert_never_pruned(cluster: &Cluster, object: &str) {
    let object = cluster.get(object);
    let marks = [
        "argocd.argoproj.io/sync-options",
        "kustomize.toolkit.fluxcd.io/prune",
    ];
    assert_eq!(
        marks.map(|key| object.annotation(key)),
        [Some("Delete=false,Prune=false"), Some("disabled")]
    );
}

#[test]
fn the_kustomize_base_applies() {
    let cluster = two_nodes();
    let file = release_file(".yaml").unwrap_or_else(|| {
        let mut kustomize = cluster.command(tool("kustomize"));
        let built = Process::run(kustomize.args(["build", "config/base"])).success();
        cluster.write_file("base.yaml", &built)
    });
    cluster
        .kubectl(&[
            "apply",
            "--server-side",
            "--warnings-as-errors",
            "-f",
            &file,
        ])
        .success();
    wait_spread(&cluster);
    assert_never_pruned(&cluster, "crd/nodefences.holdkeeper.dev");
    assert_never_pruned(&cluster, "namespace/holdkeeper-system");

    let holdkeeper = run_as_deployed(&cluster, &holdkeeper_binary());
    cluster.apply(sample("updates"));
    cluster.wait_ready("nodeupdategroup/db");
    holdkeeper.assert_silent();
}

#[test]
fn the_replicas_are_spread_again_after_a_node_has_been_updated() {
    let cluster = two_nodes();
    helm(&cluster, &["install", "holdkeeper", CHART]);
    assert_never_pruned(&cluster, "crd/nodefences.holdkeeper.dev");
    wait_spread(&cluster);
    let pods = || cluster.system().list("pods");
    let leader = pods()
        .into_iter()
        .find(|pod| pod["spec"]["nodeName"] == "b");
    let launch = cluster.holdkeeper_as("holdkeeper");
    launch.env("POD_NAME", leader.unwrap().name()).start();
    cluster.apply(
        "
        apiVersion: holdkeeper.dev/v1alpha1
        kind: NodeUpdateGroup
        metadata: {name: all}
        spec: {allNodes: true, settle: 1s}
        ",
    );

    cluster.annotate("node/a", "update.holdkeeper.dev/requested", "t");
    cluster.wait_event("node/a", "UpdateGranted");
    eventually("both replicas run on b", || {
        let on_b = |pod: &&Value| pod["spec"]["nodeName"] == "b" && pod.is("Ready");
        pods().iter().filter(on_b).count() == 2
    });
    cluster.annotate("node/a", "update.holdkeeper.dev/done", "t");
    wait_spread(&cluster);
    cluster.wait_event("node/a", "ReplicaMoved");
}
