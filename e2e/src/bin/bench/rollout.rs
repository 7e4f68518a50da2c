//! What a NodeUpdateGroup costs while it is idle, and while all of its nodes are updated.
//!
//! The nodes have no pods. Those would cost the same on each node, and so hide a cost that grows with
//! the cluster.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use holdkeeper_e2e::tenants::Cost;
use holdkeeper_e2e::{CONTROLLER_NAMESPACE, Object, Rig, Value, eventually_within, json};

use crate::contender::Holdkeeper;
use crate::note;
use crate::samples::{self, GRANTED, REQUESTED, Sample};
use crate::shape::{Shape, node_name};
use crate::simulated::server::Server;
use crate::simulated::store::{Filter, Store};
use crate::table::Table;

const DONE: &str = "update.holdkeeper.dev/done";
const BUDGET: &str = "20%";
/// Kubelets take 10 s, and an update waits for them four times.
const RENEWAL: Duration = Duration::from_millis(500);
/// Thirty times the gates' interval.
const IDLE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(100);

struct Rollout {
    nodes: usize,
    holdkeeper: Holdkeeper,
    store: Arc<Store>,
    server: Server,
    /// Stands where Prometheus would, and only counts connections.
    prometheus: TcpListener,
}

pub fn measure(shape: Shape, table: &mut Table) {
    let mut samples = samples::create(Rig::start().api(), shape);
    samples.retain(|sample| sample.plural == "nodes");
    let [(small, _), (large, requests)] = [shape.nodes / 10, shape.nodes].map(|nodes| {
        samples[0].copies = nodes;
        let rollout = Rollout::start(&samples[0]);
        let requests = rollout.requests_while_idle();
        (rollout.run(), requests)
    });
    let (many, few) = (shape.nodes, shape.nodes / 10);
    table.heading("Simulated: node updates");
    table.add_silence(
        &format!("Requests of an idle group with gates, in {IDLE:?}"),
        requests,
    );
    let figure = format!("Rolling {many} nodes against {few}, {BUDGET} at a time");
    table.add_costs(&figure, &small, &large);
}

impl Rollout {
    fn start(node: &Sample) -> Self {
        let prometheus = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        prometheus
            .set_nonblocking(true)
            .expect("set a socket's mode");
        let address = prometheus.local_addr().expect("a listener has an address");
        let store = Arc::new(Store::default());
        store.generate(node);
        let flags = json!({
            "volumes.enabled": "false",
            "fencing.enabled": "false",
            "backups.enabled": "false",
            "updates.gate-interval": "100ms",
            "prometheus.url": format!("http://{address}"),
        });
        let metadata = json!({"namespace": CONTROLLER_NAMESPACE, "name": "holdkeeper"});
        store.put("configmaps", json!({"metadata": metadata, "data": flags}));
        let resource =
            json!({"apiVersion": "v1", "kind": "Node", "name": node_name(0), "condition": "Ready"});
        let gates = json!([
            {"name": "alerts", "prometheus": {"query": "ALERTS"}},
            {"name": "node", "resource": resource},
        ]);
        let spec =
            json!({"allNodes": true, "maxUnavailable": BUDGET, "settle": "0", "gates": gates});
        let metadata = json!({"name": "all", "generation": 1});
        store.put(
            "nodeupdategroups",
            json!({"metadata": metadata, "spec": spec}),
        );

        let server = Server::start(store.clone());
        let holdkeeper = server.start_holdkeeper();
        let rollout = Self {
            nodes: node.copies,
            holdkeeper,
            store,
            server,
            prometheus,
        };
        rollout.wait_converged();
        rollout
    }

    fn requests_while_idle(&self) -> usize {
        let before = self.server.requests();
        sleep(IDLE);
        let connections = self.prometheus.incoming().take_while(Result::is_ok).count();
        self.server.requests() - before + connections
    }

    /// Has every node ask at once, and plays their kubelets and requesters until all are done.
    fn run(&self) -> Cost {
        let ungated = json!({"metadata": {"generation": 2}, "spec": {"gates": null}});
        self.store.patch("nodeupdategroups", "all", &ungated);
        self.wait_converged();
        self.renew_leases();

        let process = &self.holdkeeper.contender;
        let (started, cpu, bytes) = (Instant::now(), process.cpu_time(), self.server.bytes());
        let mut events = self.store.watch("nodes", Filter::default());
        let mut open: BTreeSet<_> = (0..self.nodes).map(node_name).collect();
        for node in &open {
            self.annotate(node, REQUESTED);
        }
        let mut renewed = Instant::now();
        while !open.is_empty() {
            let left = open.len();
            assert!(
                started.elapsed() < PATIENCE,
                "{left} nodes are left\n{}",
                process.process.tail(20)
            );
            if renewed.elapsed() > RENEWAL {
                self.renew_leases();
                renewed = Instant::now();
            }
            let Some(event) = events.next().now_or_never().flatten() else {
                // Often enough to see each thread before it ends.
                process.cpu_time();
                sleep(Duration::from_millis(10));
                continue;
            };
            let event: Value = serde_json::from_slice(&event).expect("an event is JSON");
            let node = &event["object"];
            if node.annotation(REQUESTED).is_none() {
                open.remove(node.name());
            } else if node.annotation(GRANTED).is_some() && node.annotation(DONE).is_none() {
                self.annotate(node.name(), DONE);
            }
        }
        process.wait_quiet();
        note(&format!(
            "{} nodes were updated in {:.0?}",
            self.nodes,
            started.elapsed()
        ));
        let unserved = self.server.unserved();
        assert!(unserved.is_empty(), "the simulation lacks {unserved:?}");
        Cost {
            cpu: process.cpu_time().saturating_sub(cpu),
            bytes: self.server.bytes() - bytes,
        }
    }

    fn annotate(&self, node: &str, key: &str) {
        let patch = json!({"metadata": {"annotations": {key: "bench"}}});
        assert!(
            self.store.patch("nodes", node, &patch).is_some(),
            "there is no {node}"
        );
    }

    fn renew_leases(&self) {
        for name in (0..self.nodes).map(node_name) {
            let metadata = json!({"namespace": "kube-node-lease", "name": name, "uid": name});
            let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40});
            self.store
                .put("leases", json!({"metadata": metadata, "spec": spec}));
        }
    }

    fn wait_converged(&self) {
        let process = &self.holdkeeper.contender;
        eventually_within(Duration::from_secs(20), "the group has a status", || {
            let group = self
                .store
                .get("nodeupdategroups", "all")
                .unwrap_or_default();
            let is_current =
                group["status"]["observedGeneration"] == group["metadata"]["generation"];
            is_current
                .then_some(())
                .ok_or_else(|| process.process.tail(20))
        });
        process.wait_quiet();
    }
}
