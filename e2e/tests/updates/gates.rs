//! Gates: on a real Prometheus, on a resource, and on pods.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

use holdkeeper_e2e::{
    Cluster, Object, Prometheus, Requests, Value, eventually, fixtures, json, now,
};

use crate::updates::support::{
    GROUP, complete, complete_all, evictions, group, is_closed, is_cordoned, is_granted,
    keep_budget, key, pool, request, six_in_three_zones, wait_blocker, wait_closed, wait_granted,
    wait_held, withdraw,
};

const INTERVAL: (&str, &str) = ("updates.gate-interval", "100ms");
const FIRING: &str = r#"ALERTS{alertstate="firing",severity="critical"}"#;
const RULES: &str = "
groups:
- name: scenario
  rules:
  - {alert: DiskFailing, expr: disk_failing == 1, labels: {severity: critical}}
  - {alert: NotYet, expr: vector(1), for: 1h, labels: {severity: critical}}
";

fn querying(query: &str) -> Value {
    let gates = json!([{"name": "alerts", "prometheus": {"query": query}}]);
    group(json!({"gates": gates, "drain": {"unmanagedPods": "Evict"}}))
}

fn reading(resource: Value) -> Value {
    let ceph = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "ceph",
        "field": "data.health", "values": ["HEALTH_OK"], "timeField": "data.lastChecked",
    });
    group(json!({"gates": [{"name": "ceph", "resource": ceph.with(resource)}]}))
}

#[test]
fn a_firing_alert_holds_nodes_back_but_not_a_drain_or_a_repair() {
    let Some(prometheus) = Prometheus::start(RULES) else {
        return;
    };
    prometheus.expose("disk_failing 1");
    let cluster = Cluster::start();
    let [a, b, c] = pool(&cluster, ["a", "b", "c"]);
    cluster.kubelets().hold_terminating("slow");
    cluster.create(fixtures::pod("slow", "a", &[]));
    cluster.set_flags(&[INTERVAL, ("prometheus.url", &prometheus.url())]);
    cluster.apply(querying(FIRING));
    let holdkeeper = cluster.start_holdkeeper();
    prometheus.wait_series(FIRING);
    prometheus.wait_series(r#"ALERTS{alertstate="pending"}"#);

    request(&cluster, &a);
    wait_held(&cluster, &a, "GateClosed", "the query returns DiskFailing");
    let labels = [("group", "db"), ("gate", "alerts")];
    holdkeeper.wait_metric("holdkeeper_update_gate_open", &labels, 0);
    let check = cluster.cli(&["update", "check", "db"]);
    assert!(
        check.status.code() == Some(1) && check.stdout.contains("DiskFailing"),
        "{}",
        check.stdout
    );
    assert!(
        cluster
            .cli(&["explain", "node/a"])
            .stdout
            .contains("DiskFailing")
    );
    assert!(!is_cordoned(&a.get()));

    // The pending alert remains.
    prometheus.expose("disk_failing 0");
    assert_eq!(wait_blocker(&cluster, "Draining"), "slow");
    assert_eq!(
        cluster.cli(&["update", "check", "db"]).success().trim(),
        "alerts  Open"
    );
    prometheus.expose("disk_failing 1");
    cluster.wait_field(GROUP, "/status/gates/0/state", "Closed");
    cluster.kubelets().release("slow");
    complete(&cluster, &a);

    b.die();
    request(&cluster, &b);
    wait_granted(&cluster, &b);
    b.reboot();
    complete(&cluster, &b);

    request(&cluster, &c);
    for (query, cause) in [
        ("ALERTS{", "parse error"),
        ("1", "scalar"),
        ("up[1m]", "range"),
    ] {
        cluster.apply(querying(query));
        wait_held(&cluster, &c, "GateUnknown", cause);
    }
    prometheus.stop();
    cluster.apply(querying("absent(up)"));
    wait_held(&cluster, &c, "GateUnknown", "cannot query Prometheus");
    assert!(!is_cordoned(&c.get()));
    cluster.annotate(&c.id(), &key("skip-gates"), "t");
    complete(&cluster, &c);
}

#[test]
fn an_endless_answer_or_a_missing_url_is_a_wait() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            // The answer must not come before the request.
            let _ = socket.peek(&mut [0]);
            let mut sent = socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while sent.is_ok() {
                sent = socket.write_all(&[b' '; 8192]);
            }
        }
    });
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.apply(querying("ALERTS"));
    cluster.start_holdkeeper();
    request(&cluster, &a);
    wait_held(&cluster, &a, "GateUnknown", "prometheus.url");
    cluster.set_flags(&[("prometheus.url", &url)]);
    wait_held(&cluster, &a, "GateUnknown", "larger than");
    assert!(!is_cordoned(&a.get()));
}

#[test]
fn a_resource_counts_only_if_it_may_be_read_and_was_measured_after_the_last_update() {
    let cluster = Cluster::start();
    let [a, b] = pool(&cluster, ["a", "b"]);
    let report = |health: &str, time: &str| {
        let data = json!({"health": health, "lastChecked": time});
        cluster.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ceph"}, "data": data}));
    };
    let here = json!({"namespace": cluster.namespace()});
    report("HEALTH_WARN", &now());
    cluster.set_flags(&[INTERVAL]);
    cluster.apply(reading(here.clone()));
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.assert_silent();
    assert!(cluster.get(GROUP).items("/status/gates").is_empty());

    request(&cluster, &a);
    wait_held(
        &cluster,
        &a,
        "GateUnknown",
        "holdkeeper.dev/aggregate-to-gates",
    );
    cluster.apply(
        "
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: read-ceph, labels: {holdkeeper.dev/aggregate-to-gates: 'true'}}
        rules: [{apiGroups: [''], resources: [configmaps], resourceNames: [ceph, absent], verbs: [get]}]
        ",
    );
    wait_held(&cluster, &a, "GateClosed", "HEALTH_WARN");
    assert_eq!(holdkeeper.proxy().take_denials().len(), 1);
    for (change, cause) in [
        (
            json!({"kind": "CephCluster", "apiVersion": "ceph.rook.io/v1"}),
            "serves no CephCluster",
        ),
        (json!({"name": "absent"}), "does not exist"),
        (json!({"namespace": null}), "needs resource.namespace"),
        (
            json!({"kind": " configmap", "field": "data.state"}),
            "data.state is missing",
        ),
    ] {
        cluster.apply(reading(here.with(change)));
        wait_held(&cluster, &a, "GateUnknown", cause);
    }
    cluster.apply(reading(here));
    report("HEALTH_OK", "2020-01-01T00:00:00Z");
    wait_held(&cluster, &a, "GateStale", "over 5m ago");

    // The operator writes once more, and is then evicted.
    report("HEALTH_OK", &now());
    wait_granted(&cluster, &a);
    request(&cluster, &b);
    complete(&cluster, &a);
    wait_held(&cluster, &b, "GateStale", "since the group's last update");
    let reads = || {
        holdkeeper
            .proxy()
            .count(Requests::to("get", "configmaps").named("ceph"))
    };
    let before = reads();
    eventually("the gate is read again", || reads() > before + 3);
    assert!(!is_cordoned(&b.get()));
    eventually("a later measurement lets the node go", || {
        report("HEALTH_OK", &now());
        is_granted(&b.get())
    });
    complete(&cluster, &b);
    cluster.wait_until(GROUP, "has no gates", |it| {
        it.items("/status/gates").is_empty()
    });
    holdkeeper.wait_renewals(2);
    holdkeeper.assert_silent();
}

#[test]
fn a_gate_that_cannot_work_is_refused_at_apply() {
    let cluster = Cluster::start();
    let query = json!({"name": "g", "prometheus": {"query": "up"}});
    let pods = json!({"pods": {"selector": {"matchLabels": {"a": "b"}}}});
    let with_gates = |gates: Value| group(json!({"gates": gates}));
    for (manifest, cause) in [
        (reading(json!({"kind": "Secret"})), "cannot read a Secret"),
        (reading(json!({"kind": " secrets"})), "cannot read a Secret"),
        (reading(json!({"apiVersion": "../api/v1"})), "apiVersion"),
        (
            reading(json!({"condition": "Ready"})),
            "exactly one of condition and field",
        ),
        (reading(json!({"values": null})), "field needs values"),
        (
            with_gates(json!([{"name": "g"}])),
            "exactly one of prometheus",
        ),
        (
            with_gates(json!([query.with(pods)])),
            "exactly one of prometheus",
        ),
        (
            with_gates(json!([{"name": "g", "pods": {"selector": {}}}])),
            "empty selector",
        ),
        (with_gates(json!([query, query])), "uplicate"),
        (group(json!({"haltAfter": 0})), "haltAfter"),
        (group(json!({"topologyKey": "a b"})), "topologyKey"),
    ] {
        let refusal = cluster.try_create(manifest).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_blocking_pod_holds_only_its_own_node_even_if_the_cache_misses_it() {
    let cluster = Cluster::start();
    let nodes = six_in_three_zones(&cluster);
    let [first, others @ ..] = &nodes;
    keep_budget(&cluster, 2);
    cluster.create(fixtures::pod("job", first.name(), &[]));
    let pods =
        json!({"selector": {"matchLabels": {"app": "job"}}, "namespaces": [cluster.namespace()]});
    let gates = json!([{"name": "batch", "pods": pods}]);
    cluster.apply(group(
        json!({"maxUnavailable": 2, "gates": gates, "drain": {"unmanagedPods": "Evict"}}),
    ));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, first);
    assert_eq!(wait_blocker(&cluster, "BlockingPod"), "job");
    assert!(
        cluster
            .cli(&["update", "check", "db"])
            .stdout
            .contains("a1 runs")
    );
    for node in others {
        request(&cluster, node);
    }
    eventually("the other five have finished", || {
        for node in others.iter().filter(|node| is_granted(&node.get())) {
            complete(&cluster, node);
        }
        others.iter().all(|node| is_closed(&node.get()))
    });
    assert!(!is_cordoned(&first.get()));

    withdraw(&cluster, first);
    wait_closed(&cluster, first);
    let label = |app: &str| cluster.patch("pod/job", json!({"metadata": {"labels": {"app": app}}}));
    label("idle");
    holdkeeper.settle();
    holdkeeper.proxy().freeze_watches("pods");
    label("job");
    request(&cluster, first);
    cluster.wait_until(&first.id(), "is cordoned", is_cordoned);
    wait_held(&cluster, first, "BlockingPod", "batch");
    holdkeeper.proxy().thaw_watches("pods");
    cluster.wait_until(&first.id(), "is uncordoned", |node| !is_cordoned(node));
    assert_eq!(evictions(&holdkeeper), 0);
    cluster.delete("pod/job");
    complete_all(&cluster);
}
