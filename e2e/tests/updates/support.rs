//! The requester's part, and what the scenarios share.

use holdkeeper_e2e::{
    Cluster, Holdkeeper, Node, Object, Process, Requests, Value, eventually, json,
};

pub const GROUP: &str = "nodeupdategroup/db";
pub const LEDGER: &str = "configmap/holdkeeper-updates";

pub fn key(name: &str) -> String {
    format!("update.holdkeeper.dev/{name}")
}

/// Nodes labelled `pool: db`.
pub fn pool<const N: usize>(cluster: &Cluster, names: [&str; N]) -> [Node; N] {
    names.map(|name| cluster.add_node_with(name, json!({"metadata": {"labels": {"pool": "db"}}})))
}

/// The group `db`, which does not settle unless `spec` says so.
pub fn group(spec: Value) -> Value {
    json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "NodeUpdateGroup",
        "metadata": {"name": "db"},
        "spec": json!({"nodeSelector": {"matchLabels": {"pool": "db"}}, "settle": "0"}).with(spec),
    })
}

pub fn request(cluster: &Cluster, node: &Node) {
    cluster.annotate(&node.id(), &key("requested"), "t");
}

pub fn withdraw(cluster: &Cluster, node: &Node) {
    cluster.patch(
        &node.id(),
        json!({"metadata": {"annotations": {key("requested"): null}}}),
    );
}

pub fn is_granted(node: &Value) -> bool {
    node.annotation(&key("granted")).is_some()
}

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

#[track_caller]
pub fn wait_granted(cluster: &Cluster, node: &Node) -> Value {
    cluster.wait_until(&node.id(), "is granted", is_granted)
}

/// Whether the node has no annotation of the handshake.
pub fn is_closed(node: &Value) -> bool {
    !node["metadata"]["annotations"]
        .to_string()
        .contains(&key(""))
}

#[track_caller]
pub fn wait_closed(cluster: &Cluster, node: &Node) -> Value {
    cluster.wait_until(&node.id(), "has no update", is_closed)
}

/// Waits for the grant, reports done, and waits for the end.
#[track_caller]
pub fn complete(cluster: &Cluster, node: &Node) -> Value {
    wait_granted(cluster, node);
    cluster.annotate(&node.id(), &key("done"), "t");
    wait_closed(cluster, node)
}

/// Plays every requester, in whatever order they are granted, until all slots are free.
#[track_caller]
pub fn complete_all(cluster: &Cluster) {
    eventually("every update is over", || {
        let nodes = cluster.list("nodes");
        for node in nodes.iter().filter(|node| is_disrupted(node)) {
            cluster.annotate(&format!("node/{}", node.name()), &key("done"), "t");
        }
        nodes.iter().all(is_closed) && slots(&cluster.system().get(LEDGER)).is_empty()
    });
}

fn is_disrupted(node: &Value) -> bool {
    is_granted(node) && node.annotation(&key("done")).is_none()
}

/// The name of the object in the way, once the group waits for this reason.
#[track_caller]
pub fn wait_blocker(cluster: &Cluster, reason: &str) -> String {
    cluster
        .wait_blocked(GROUP, reason)
        .text("/blocker/name")
        .to_owned()
}

/// Runs `provoke`, and waits until Holdkeeper has listed a resource live and come back to do so again.
#[track_caller]
pub fn wait_second_thoughts(holdkeeper: &Holdkeeper, resource: &str, provoke: impl FnOnce()) {
    let lists = || holdkeeper.proxy().count(Requests::to("list", resource));
    let before = lists();
    provoke();
    eventually(&format!("Holdkeeper keeps listing {resource}"), || {
        lists() >= before + 4
    });
}

#[track_caller]
pub fn wait_says(process: &Process, text: &str) {
    eventually(&format!("the program says {text:?}"), || {
        process
            .stderr()
            .contains(text)
            .then_some(())
            .ok_or_else(|| process.tail(20))
    });
}

pub fn evictions(holdkeeper: &Holdkeeper) -> usize {
    holdkeeper
        .proxy()
        .count(Requests::to("create", "pods").subresource("eviction"))
}

/// The names of the nodes that a ledger lists.
pub fn slots(ledger: &Value) -> Vec<String> {
    let contents: Value = serde_json::from_str(ledger.text("/data/ledger")).unwrap();
    contents["slots"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

/// Requires that at no time more than `limit` nodes are reserved, cordoned or granted.
pub fn keep_budget(cluster: &Cluster, limit: usize) {
    cluster.invariant("the budget holds", &["nodes", "configmaps"], move |state| {
        let mut taken = state.find(LEDGER).map(slots).unwrap_or_default();
        let nodes = state.list("nodes").into_iter();
        taken.extend(
            nodes
                .filter(|node| is_granted(node) || is_cordoned(node))
                .map(|node| node.name().to_owned()),
        );
        taken.sort();
        taken.dedup();
        taken.len() <= limit
    });
}

/// Requires that no pod is on a node between its grant and its requester's report.
pub fn keep_granted_nodes_empty(cluster: &Cluster) {
    cluster.invariant("a granted node is empty", &["nodes", "pods"], |state| {
        let node = |pod: &Value| state.find(&format!("node/{}", pod.text("/spec/nodeName")));
        state.count("pods", |pod| node(pod).is_some_and(is_disrupted)) == 0
    });
}

/// Six nodes, whose zone is the first letter of their name.
pub fn six_in_three_zones(cluster: &Cluster) -> [Node; 6] {
    ["a1", "b1", "c1", "a2", "b2", "c2"].map(|name| {
        let labels = json!({"pool": "db", "zone": name[..1]});
        cluster.add_node_with(name, json!({"metadata": {"labels": labels}}))
    })
}

/// Waits until the node waits for this reason, with `text` in the message.
#[track_caller]
pub fn wait_held(cluster: &Cluster, node: &Node, reason: &str, text: &str) {
    cluster.wait_until(
        GROUP,
        &format!("says {reason} of {}: {text}", node.name()),
        |group| {
            group.waits().iter().any(|wait| {
                wait["subject"]["name"] == node.name()
                    && wait["reason"] == reason
                    && wait.text("/message").contains(text)
            })
        },
    );
}
