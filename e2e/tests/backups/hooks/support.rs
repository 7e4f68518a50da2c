//! Pods whose hooks log `freeze POD` and `thaw POD`.

use std::collections::BTreeSet;

use holdkeeper_e2e::{Cluster, Containers, Object, Snapshotter, Value, eventually, fixtures, json};

pub use crate::backups::support::*;

pub const BEFORE: &str = "hooks.holdkeeper.dev/before";
pub const AFTER: &str = "hooks.holdkeeper.dev/after";
pub const SESSION: &str = "hooks.holdkeeper.dev/session";
pub const CONSISTENCY: &str = "holdkeeper.dev/consistency";
pub const FREEZE: &str = "echo freeze $POD >>log";
pub const THAW: &str = "echo thaw $POD >>log";

/// A command as an annotation's value. Under this path it runs even in a pod that lacks `sh`.
pub fn shell(script: &str) -> String {
    json!(["/bin/sh", "-c", script]).to_string()
}

/// Adds running pods with the usual hooks, each with the claims in its second entry.
pub fn add_pods(cluster: &Cluster, pods: &[(&str, &[&str])]) -> (Containers, Snapshotter) {
    cluster.add_node("a");
    let claims: BTreeSet<_> = pods.iter().flat_map(|(_, claims)| *claims).collect();
    add_claims(cluster, &Vec::from_iter(claims));
    let hooks = json!({"metadata": {"annotations": {BEFORE: shell(FREEZE), AFTER: shell(THAW)}}});
    for (name, claims) in pods {
        let mut pod = fixtures::pod(name, "a", claims).with(&hooks);
        let main = pod["spec"]["containers"][0].clone();
        pod["spec"]["containers"] = json!([main, main.with(json!({"name": "tools"}))]);
        cluster.create(pod);
    }
    for (name, _) in pods {
        cluster.wait_ready(&format!("pod/{name}"));
    }
    (cluster.simulate_containers(), cluster.simulate_snapshots())
}

pub fn allow_hooks(cluster: &Cluster) {
    cluster.bind_to_holdkeeper("holdkeeper-hooks");
}

/// The schedule `db` with these hooks, which are run if a pod has some.
pub fn hooked(hooks: Value) -> Value {
    schedule(json!({"hooks": json!({"run": "IfAnnotated"}).with(hooks)}))
}

/// Merges annotations into a pod's.
pub fn set_hooks(cluster: &Cluster, pod: &str, annotations: Value) {
    cluster.patch(
        &format!("pod/{pod}"),
        json!({"metadata": {"annotations": annotations}}),
    );
}

/// The pods whose last line in `log` is a freeze.
pub fn frozen(log: &[String]) -> Vec<String> {
    let mut frozen = BTreeSet::new();
    for line in log {
        match line.split_once(' ') {
            Some(("freeze", pod)) => frozen.insert(pod.to_owned()),
            Some(("thaw", pod)) => frozen.remove(pod),
            _ => false,
        };
    }
    Vec::from_iter(frozen)
}

#[track_caller]
pub fn wait_frozen(containers: &Containers, pods: &[&str]) {
    eventually(&format!("exactly {pods:?} are frozen"), || {
        frozen(&containers.log()) == pods
    });
}

/// The backups of one kind that answer a request.
pub fn backups_of(cluster: &Cluster, kind: &str, token: &str) -> Vec<Value> {
    let mut backups = cluster.list(kind);
    backups.retain(|it| it.annotation("holdkeeper.dev/request") == Some(token));
    backups
}

/// The consistency of each snapshot that answers a request.
pub fn marks(cluster: &Cluster, token: &str) -> Vec<String> {
    let snapshots = backups_of(cluster, SNAPSHOTS, token);
    let mark = |it: &Value| it.annotation(CONSISTENCY).unwrap_or_default().to_owned();
    snapshots.iter().map(mark).collect()
}

pub fn request_run(cluster: &Cluster, token: &str) {
    cluster.annotate(SCHEDULE, "holdkeeper.dev/run-requested", token);
}

/// Waits for the end of a requested run, and asserts its result.
#[track_caller]
pub fn wait_result(cluster: &Cluster, token: &str, result: &str) -> Value {
    let schedule = cluster.wait_field(SCHEDULE, "/status/lastRun/request", token);
    let last = &schedule["status"]["lastRun"];
    assert_eq!(last["result"], result, "{last}");
    schedule
}

#[track_caller]
pub fn run(cluster: &Cluster, token: &str, result: &str) -> Value {
    request_run(cluster, token);
    wait_result(cluster, token, result)
}
