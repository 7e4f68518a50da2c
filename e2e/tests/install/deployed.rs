//! Stands in for the Deployment's pods, which run no container on simulated nodes.

use std::path::Path;

use holdkeeper_e2e::{Cluster, Holdkeeper, Object, json};

use crate::install::support::texts;

pub fn two_nodes() -> Cluster {
    let cluster = Cluster::bare();
    for name in ["a", "b"] {
        let labels = json!({"kubernetes.io/os": "linux", "kubernetes.io/hostname": name});
        cluster.add_node_with(name, json!({"metadata": {"labels": labels}}));
    }
    cluster
}

/// Starts the binary as the Deployment would, but on loopback, and tries its probes.
pub fn run_as_deployed(cluster: &Cluster, binary: &Path) -> Holdkeeper {
    let deployment = cluster.system().get("deployment/holdkeeper");
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let args = texts(container, "/args");
    assert_eq!(args[0], "run");
    let on_loopback = |arg: &&str| match arg.split_once("listen=") {
        Some((prefix, _)) => format!("{prefix}listen=127.0.0.1:0"),
        // The harness finds the port in the text of the log.
        None => arg.replace("--log-format=json", "--log-format=text"),
    };
    let holdkeeper = cluster
        .holdkeeper_as(pod.text("/serviceAccountName"))
        .program(binary)
        .args(args[1..].iter().map(on_loopback))
        .start();
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = container[probe].text("/httpGet/path");
        assert_eq!(holdkeeper.http_get(path).0, 200, "{probe}");
    }
    holdkeeper
}
