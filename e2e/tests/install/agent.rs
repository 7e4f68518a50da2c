//! The agent's DaemonSet, and the policy that keeps each agent to its own Node.

use holdkeeper_e2e::{
    Cluster, Object, Output, Process, Value, eventually, holdkeeper_binary, json,
};

use crate::install::support::{render, texts};

const REQUESTED: &str = "update.holdkeeper.dev/requested";

/// Installs the agent in the scenario's namespace, and returns its pod on the node a.
fn install(cluster: &Cluster) -> Value {
    for name in ["a", "b"] {
        let metadata =
            json!({"labels": {"kubernetes.io/os": "linux"}, "annotations": {"note": "kept"}});
        cluster.add_node_with(name, json!({"metadata": metadata}));
    }
    let namespace = format!("--set=agent.namespace={}", cluster.namespace());
    let harmless = "--set=agent.rebootCommand={true}";
    for object in render(&["--set=agent.enabled=true", &namespace, harmless]) {
        if object.name() == "holdkeeper-agent" {
            cluster.apply(object);
        }
    }
    eventually("the agent's pod is on the node a", || {
        let mut pods = cluster.list("pods").into_iter();
        pods.find(|pod| pod["spec"]["nodeName"] == "a")
    })
}

/// The administrator's kubeconfig, with the token that the pod would get.
fn kubeconfig_of(cluster: &Cluster, pod: &Value) -> String {
    let bound = ["--bound-object-kind=Pod", "--bound-object-name", pod.name()];
    let create = ["create", "token", pod.text("/spec/serviceAccountName")];
    let token = cluster.kubectl(&[create, bound].concat()).success();
    let view = cluster.kubectl(&["config", "view", "--raw", "--output=json"]);
    let mut config: Value = serde_json::from_str(&view.success()).unwrap();
    config["users"][0]["user"] = json!({"token": token.trim()});
    cluster.write_file("agent.kubeconfig", &config.to_string())
}

#[test]
fn an_agent_may_only_ask_for_its_own_node() {
    let cluster = Cluster::start();
    let pod = install(&cluster);
    let kubeconfig = kubeconfig_of(&cluster, &pod);
    let patch = |node: &str, patch: Value| -> Output {
        let target = ["patch", "node", node, "--kubeconfig", &kubeconfig];
        let how = ["--dry-run=server", "--type=merge", "-p", &patch.to_string()];
        cluster.kubectl(&[&target[..], &how].concat())
    };
    let annotation = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});

    eventually("the policy is in force", || {
        let refusal = patch("b", annotation(REQUESTED, "x".into())).stderr;
        refusal.contains("only the Node that it runs on")
    });
    patch("a", annotation("update.holdkeeper.dev/done", "x".into())).success();
    patch("a", annotation("update.holdkeeper.dev/failed", "x".into())).success();
    for change in [
        annotation("update.holdkeeper.dev/skip-gates", "x".into()),
        annotation("update.holdkeeper.dev/approved", "x".into()),
        annotation("update.holdkeeper.dev/granted", "x".into()),
        annotation("note", Value::Null),
        json!({"metadata": {"labels": {"pool": "db"}}}),
        json!({"spec": {"unschedulable": true}}),
    ] {
        let refusal = patch("a", change.clone()).failure();
        assert!(
            refusal.contains("only the annotations"),
            "{change}: {refusal}"
        );
    }

    let count = annotation("update.holdkeeper.dev/futile-reboots", "1".into());
    patch("a", count).success();

    // No controller runs, so nothing is granted and the reboot command never runs.
    cluster.write_file("reboot-required", "");
    let folder = format!("={}/", cluster.dir().display());
    let args = texts(&pod, "/spec/containers/0/args").into_iter();
    let _agent = Process::spawn(
        cluster
            .command(holdkeeper_binary())
            .args(args.map(|arg| arg.replace("=/sentinel/", &folder)))
            .env("KUBECONFIG", &kubeconfig)
            .env("NODE_NAME", "a"),
    );
    cluster.wait_until("node/a", "is asked for", |node| {
        node.annotation(REQUESTED).is_some()
    });
}

#[test]
fn a_node_that_cannot_be_entered_is_not_taken_for_a_sentinels_answer() {
    let mut command = std::process::Command::new(holdkeeper_binary());
    let output = Process::run(command.args(["on-host", "--root=/nonexistent", "--", "true"]));
    assert_eq!(output.status.code(), Some(127));
    assert!(output.stderr.contains("cannot run true in /nonexistent"));
}
