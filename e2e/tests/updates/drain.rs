//! Drains against the real Eviction API, and the ways in which they fail.

use holdkeeper_e2e::{Cluster, Node, Object, Requests, Value, eventually, fixtures, json};

use crate::updates::support::{
    GROUP, complete, evictions, group, is_cordoned, is_granted, keep_granted_nodes_empty, key,
    pool, request, wait_blocker, wait_granted, wait_second_thoughts,
};

/// The node `a`, which runs the Deployment `web`.
fn serving(cluster: &Cluster, replicas: u32) -> Node {
    let [a] = pool(cluster, ["a"]);
    cluster.apply(fixtures::deployment("web", replicas));
    cluster.wait_ready("deployment/web");
    a
}

/// Adds a PodDisruptionBudget for `web`, and waits until it has counted the pods.
fn protect(cluster: &Cluster, name: &str, min_available: u32) {
    let budget = fixtures::disruption_budget("web", min_available);
    cluster.apply(budget.with(json!({"metadata": {"name": name}})));
    cluster.wait_until(&format!("pdb/{name}"), "has counted", |budget| {
        budget["status"]["currentHealthy"].as_u64() > Some(0)
    });
}

fn evicting(timeout: &str) -> Value {
    group(json!({"drain": {"unmanagedPods": "Evict", "timeout": timeout}}))
}

#[test]
fn evictions_respect_a_disruption_budget() {
    let cluster = Cluster::start();
    let a = serving(&cluster, 2);
    protect(&cluster, "web", 1);
    keep_granted_nodes_empty(&cluster);
    cluster.invariant("one pod serves", &["pods"], |state| {
        state.count("pods", |pod| pod.is("Ready") && !pod.is_terminating()) >= 1
    });
    cluster.apply(group(json!({})));
    cluster.start_holdkeeper();
    request(&cluster, &a);
    assert!(wait_blocker(&cluster, "AwaitingDisruptionBudget").starts_with("web-"));
    cluster.add_node("b");
    wait_granted(&cluster, &a);
}

#[test]
fn a_pod_that_goes_with_its_namespace_is_no_failed_eviction() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    let other = cluster.add_namespace("leaving");
    other.create(fixtures::pod("web", "a", &[]));
    other.wait_ready("pod/web");
    cluster.apply(evicting("10m"));
    let holdkeeper = cluster.start_holdkeeper();
    let proxy = holdkeeper.proxy();
    let attempts = Requests::to("create", "pods").subresource("eviction");
    let eviction = proxy.hold(attempts.clone());
    request(&cluster, &a);
    eviction.wait_hits(1);
    cluster.delete("namespace/leaving");
    other.wait_gone("pod/web");
    eviction.lift();

    wait_granted(&cluster, &a);
    assert_eq!(proxy.requests(attempts)[0].status, Some(403));
    let errors = "controller_runtime_reconcile_errors_total";
    assert_eq!(holdkeeper.metrics().count(errors, &[]), 0);
}

#[test]
fn a_pod_that_the_cache_has_missed_holds_back_the_grant() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    keep_granted_nodes_empty(&cluster);
    cluster.apply(evicting("10m"));
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.proxy().freeze_watches("pods");
    cluster.create(fixtures::pod("unseen", "a", &[]));
    wait_second_thoughts(&holdkeeper, "pods", || request(&cluster, &a));
    holdkeeper.proxy().thaw_watches("pods");
    wait_granted(&cluster, &a);
}

#[test]
fn a_pod_that_is_ready_behind_a_stale_cache_is_awaited_after_its_eviction() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.kubelets().hold_unready("db-0");
    cluster.apply(fixtures::stateful_set("db", 1, &[]));
    cluster.wait_field("pod/db-0", "/spec/nodeName", "a");
    cluster.apply(group(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.proxy().freeze_watches("pods");
    cluster.kubelets().release("db-0");
    cluster.wait_ready("pod/db-0");

    request(&cluster, &a);
    eventually("it has had second thoughts, or evicted", || {
        holdkeeper.proxy().count(Requests::to("get", "pods")) >= 4 || evictions(&holdkeeper) > 0
    });
    assert_eq!(evictions(&holdkeeper), 0);
    holdkeeper.proxy().thaw_watches("pods");
    let granted = wait_granted(&cluster, &a);
    let progress = granted.annotation(&key("progress")).unwrap();
    assert!(progress.contains("db-0"), "{progress}");
}

#[test]
fn a_drain_that_times_out_names_the_pod_and_lets_the_next_node_go() {
    let cluster = Cluster::start();
    let [a, b] = pool(&cluster, ["a", "b"]);
    keep_granted_nodes_empty(&cluster);
    let pod = fixtures::pod("stuck", "a", &[]);
    cluster.create(pod.with(json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    cluster.apply(evicting("10m"));
    cluster.start_holdkeeper();
    request(&cluster, &a);
    cluster.wait_until("pod/stuck", "is evicted", Object::is_terminating);
    request(&cluster, &b);
    cluster.apply(evicting("1s"));
    // The status names it only for the pause, which is as short as the timeout.
    let event = cluster.wait_event(GROUP, "DrainTimedOut");
    assert!(event.text("/note").contains("/stuck"), "{event}");
    wait_granted(&cluster, &b);
    assert!(!is_cordoned(&a.get()));

    cluster.apply(evicting("10m"));
    cluster.patch("pod/stuck", json!({"metadata": {"finalizers": null}}));
    complete(&cluster, &b);
    wait_granted(&cluster, &a);
}

#[test]
fn our_own_pod_is_spared_on_the_only_node() {
    let cluster = Cluster::start();
    let a = serving(&cluster, 1);
    let system = cluster.system();
    system.create(fixtures::pod("holdkeeper", "a", &[]));
    cluster.apply(evicting("10m"));
    cluster.holdkeeper().env("POD_NAME", "holdkeeper").start();
    request(&cluster, &a);
    assert!(!is_cordoned(&complete(&cluster, &a)));
    cluster.wait_event(&a.id(), "OwnPodSpared");
    assert!(!system.get("pod/holdkeeper").is_terminating());
}

#[test]
fn an_uncordon_calls_the_drain_off() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.kubelets().hold_terminating("slow");
    cluster.create(fixtures::pod("slow", "a", &[]));
    cluster.apply(evicting("10m"));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    cluster.wait_until("pod/slow", "is evicted", Object::is_terminating);

    cluster.patch(&a.id(), json!({"spec": {"unschedulable": false}}));
    cluster.apply(fixtures::deployment("web", 1));
    cluster.kubelets().release("slow");
    cluster.wait_blocked(GROUP, "DrainInterrupted");
    cluster.wait_ready("deployment/web");
    holdkeeper.settle();
    assert!(!is_granted(&a.get()));
    let late = Requests::to("create", "pods").named(&cluster.names("pods").pop().unwrap());
    assert_eq!(holdkeeper.proxy().count(late), 0);
}

#[test]
fn an_uncordon_that_the_cache_has_missed_stops_the_evictions() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.create(fixtures::pod("web", "a", &[]));
    cluster.wait_ready("pod/web");
    cluster.apply(evicting("10m"));
    let holdkeeper = cluster.start_holdkeeper();
    let proxy = holdkeeper.proxy();
    let failing = proxy.answer(Requests::to("create", "pods").subresource("eviction"), 500);
    request(&cluster, &a);
    failing.wait_hits(2);

    proxy.freeze_watches("nodes");
    cluster.patch(&a.id(), json!({"spec": {"unschedulable": false}}));
    let reads = || proxy.count(Requests::to("get", "nodes"));
    let wait_retries = || {
        let (read, sent) = (reads(), evictions(&holdkeeper));
        eventually("it has read the node again, or evicted", || {
            reads() >= read + 2 || evictions(&holdkeeper) > sent + 1
        });
    };
    // An eviction whose read came before the uncordon may still be on its way.
    wait_retries();
    let sent = evictions(&holdkeeper);
    wait_retries();
    assert_eq!(evictions(&holdkeeper), sent, "evicted after the uncordon");
    proxy.thaw_watches("nodes");
    cluster.wait_blocked(GROUP, "DrainInterrupted");
}

#[test]
fn two_disruption_budgets_on_one_pod_are_both_named() {
    let cluster = Cluster::start();
    let a = serving(&cluster, 1);
    protect(&cluster, "first", 0);
    protect(&cluster, "second", 0);
    cluster.apply(group(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    let wait = cluster.wait_blocked(GROUP, "OverlappingDisruptionBudgets");
    assert!(wait.text("/message").ends_with("first, second"), "{wait}");
    holdkeeper.assert_silent();
    assert_eq!(evictions(&holdkeeper), 0);
    cluster.delete("pdb/second");
    wait_granted(&cluster, &a);
}

#[test]
fn a_pod_that_can_never_be_evicted_stalls_only_its_own_node() {
    let cluster = Cluster::start();
    let a = serving(&cluster, 1);
    protect(&cluster, "web", 1);
    let [b, c] = pool(&cluster, ["b", "c"]);
    cluster.invariant("a stays uncordoned", &["nodes"], |state| {
        !state.find("node/a").is_some_and(is_cordoned)
    });
    cluster.apply(group(json!({})));
    cluster.start_holdkeeper();
    request(&cluster, &a);
    cluster.wait_reason(GROUP, "Stalled", "PodCannotBeEvicted");
    for node in [b, c] {
        request(&cluster, &node);
        complete(&cluster, &node);
    }
}

#[test]
fn a_pod_that_ignores_the_cordon_is_reported_with_its_owner() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    // As with any grace period, each pod's replacement comes before it has gone.
    cluster.kubelets().hold_terminating("*");
    let pinned = json!({"spec": {"template": {"spec": {"nodeName": "a"}}}});
    cluster.apply(fixtures::deployment("pinned", 1).with(pinned));
    cluster.wait_ready("deployment/pinned");
    cluster.apply(group(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    assert_eq!(
        [wait_blocker(&cluster, "PodKeepsReturning")],
        *cluster.names("replicasets")
    );
    holdkeeper.settle();
    let pods = cluster.list("pods");
    assert_eq!(pods.iter().filter(|pod| pod.is_terminating()).count(), 3);
    assert!(!is_granted(&a.get()) && !is_cordoned(&a.get()));
}

#[test]
fn the_grant_waits_for_volumes_to_detach_except_a_daemons() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.apply(fixtures::storage_class());
    cluster.apply(fixtures::stateful_set("db", 1, &[("data", "1Gi")]));
    cluster.wait_ready("sts/db");
    let data = cluster.names("volumeattachments").remove(0);
    let hold = |finalizers: Value| {
        cluster.patch(
            &format!("volumeattachment/{data}"),
            json!({"metadata": {"finalizers": finalizers}}),
        );
    };
    hold(json!(["example.com/hold"]));
    cluster.apply(fixtures::claim("logs", "1Gi"));
    let volumes = &fixtures::pod("daemon", "a", &["logs"])["spec"]["volumes"];
    cluster.apply(fixtures::deployment("daemon", 1).with(json!({
        "kind": "DaemonSet",
        "spec": {"replicas": null, "template": {"spec": {"volumes": volumes}}},
    })));
    cluster.wait_field("daemonset/daemon", "/status/numberReady", 1);

    cluster.apply(group(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    assert_eq!(wait_blocker(&cluster, "Detaching"), data);
    holdkeeper.settle();
    assert!(!is_granted(&a.get()));
    hold(Value::Null);
    wait_granted(&cluster, &a);
    assert_eq!(cluster.names("volumeattachments").len(), 1);
}

#[test]
fn an_attachment_whose_volume_is_gone_is_named_before_any_eviction() {
    let cluster = Cluster::start();
    let a = serving(&cluster, 1);
    cluster.create(
        "
        apiVersion: storage.k8s.io/v1
        kind: VolumeAttachment
        metadata: {name: orphan, finalizers: [example.com/hold]}
        spec: {attacher: example.com, nodeName: a, source: {persistentVolumeName: gone}}
        ",
    );
    cluster.delete("volumeattachment/orphan");
    cluster.apply(group(json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    assert_eq!(wait_blocker(&cluster, "VolumeAttachmentStuck"), "orphan");
    holdkeeper.assert_silent();
    assert!(evictions(&holdkeeper) == 0 && !is_cordoned(&a.get()));
    cluster.patch("volumeattachment/orphan", "metadata: {finalizers: null}");
    wait_granted(&cluster, &a);
}

#[test]
fn without_the_preflight_an_operator_sees_attempts_to_evict_its_pod() {
    let cluster = Cluster::start();
    let a = serving(&cluster, 1);
    protect(&cluster, "web", 1);
    cluster.apply(group(json!({"drain": {"preflight": false}})));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    eventually("it tries again", || evictions(&holdkeeper) >= 2);
    assert!(is_cordoned(&a.get()) && !is_granted(&a.get()));
    cluster.delete("pdb/web");
    wait_granted(&cluster, &a);
}

#[test]
fn a_drain_can_be_skipped_and_so_can_a_pod_that_will_not_go() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    let pod = fixtures::pod("stuck", "a", &[]);
    cluster.create(pod.with(json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    cluster.apply(evicting("10m"));
    cluster.start_holdkeeper();
    request(&cluster, &a);
    cluster.wait_until("pod/stuck", "is evicted", Object::is_terminating);
    cluster.patch(GROUP, "spec: {drain: {skipTerminatingAfter: 1s}}");
    wait_granted(&cluster, &a);
    cluster.wait_event(&a.id(), "PodSkipped");
    complete(&cluster, &a);

    cluster.apply(fixtures::deployment("web", 2));
    cluster.wait_ready("deployment/web");
    protect(&cluster, "web", 1);
    request(&cluster, &a);
    cluster.wait_blocked(GROUP, "AwaitingDisruptionBudget");
    cluster.annotate(&a.id(), &key("skip"), "true");
    cluster.wait_blocked(GROUP, "Skipped");
    cluster.wait_until(&a.id(), "is uncordoned", |node| !is_cordoned(node));
}
