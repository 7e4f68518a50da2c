//! The real binary against generated lists and watches, for a cluster that no local control plane holds.

pub mod server;
pub mod store;
pub mod usage;

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use holdkeeper_e2e::{Object, Rig, Value, eventually_within, json};

use self::server::Server;
use self::store::Store;
use crate::contender::{Holdkeeper, PATIENCE};
use crate::samples::{self, GRANTED, REQUESTED};
use crate::shape::{REPLICAS, Shape, namespace_of, node_name, pod_name};
use crate::{note, real};

/// How many events of each sort are timed.
const EVENTS: usize = 100;
/// Long enough that no two events share a pass.
const BETWEEN_EVENTS: Duration = Duration::from_millis(25);
/// One node in this many asks for an update that nobody approves.
const WAITING: usize = 10;

pub struct Figures {
    pub shape: Shape,
    /// The peak in MiB over the whole run.
    pub memory: f64,
    /// Changes that wake a controller, and the microseconds of CPU time that one takes.
    pub costs: [(&'static str, f64); 4],
    /// The size in bytes and the resource of the largest object of Holdkeeper's own.
    pub largest_write: (usize, String),
}

struct Simulation {
    shape: Shape,
    store: Arc<Store>,
    holdkeeper: Holdkeeper,
    server: Server,
}

pub fn run(shape: Shape) -> Figures {
    note(&format!("{} simulated nodes: starting", shape.nodes));
    let simulation = Simulation::start(shape, generate(shape));
    simulation.converge();
    let costs = simulation.costs();
    simulation.relist();
    simulation.update_a_node();
    simulation.holdkeeper.metrics();
    simulation.note("scraped");

    let unserved = simulation.server.unserved();
    assert!(unserved.is_empty(), "the simulation lacks {unserved:?}");
    Figures {
        shape,
        memory: simulation.holdkeeper.contender.peak_memory(),
        costs,
        largest_write: simulation.store.largest_write(),
    }
}

impl Simulation {
    fn start(shape: Shape, store: Store) -> Self {
        let store = Arc::new(store);
        let server = Server::start(store.clone());
        let holdkeeper = server.start_holdkeeper();
        let simulation = Self {
            shape,
            store,
            holdkeeper,
            server,
        };
        simulation.note("ready");
        simulation
    }

    fn converge(&self) {
        self.wait("every policy has a status, and every node a record", || {
            self.store.written("volumepolicies") >= self.shape.sets()
                && self.store.written("configmaps") > self.shape.nodes
        });
        self.note("converged");
    }

    fn costs(&self) -> [(&'static str, f64); 4] {
        let in_set = |name: &str, n: usize| {
            let claim = n * self.shape.claims / EVENTS;
            let namespace = namespace_of(claim / REPLICAS);
            format!("{namespace}/{name}{}", pod_name(claim))
        };
        let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
        let label = |n: usize| json!({"metadata": {"labels": {"bench": n.to_string()}}});
        let pod = |n| (in_set("", n), unready.clone());
        let claim = |n| (in_set("data-", n), label(n));
        let node = |n| (node_name(n % self.shape.nodes), label(n));
        let cordon = |n| {
            (
                node_name(n / 2 % self.shape.nodes),
                json!({"spec": {"unschedulable": n % 2 == 0}}),
            )
        };
        [
            ("a pod turns unready", self.cost("pods", pod)),
            (
                "a claim is labelled",
                self.cost("persistentvolumeclaims", claim),
            ),
            ("a node is labelled", self.cost("nodes", node)),
            (
                "a node is cordoned or uncordoned",
                self.cost("nodes", cordon),
            ),
        ]
    }

    /// `change` gives the key and the patch of each event.
    fn cost(&self, plural: &str, change: impl Fn(usize) -> (String, Value)) -> f64 {
        let process = &self.holdkeeper.contender;
        let before = process.cpu_time();
        for (key, patch) in (0..EVENTS).map(change) {
            self.patch(plural, &key, &patch);
            sleep(BETWEEN_EVENTS);
        }
        process.wait_quiet();
        process.cpu_time().saturating_sub(before).as_secs_f64() * 1e6 / real(EVENTS)
    }

    fn relist(&self) {
        let watched = self.store.expire_watches();
        self.wait("everything is listed again", || {
            self.store.watches() >= watched
        });
        self.note("relisted");
    }

    /// A grant reads the most. The nodes that wait meanwhile fill the group's status.
    fn update_a_node(&self) {
        let manual = json!({"spec": {"approval": "Manual"}});
        self.patch("nodeupdategroups", "all", &manual);
        self.holdkeeper.contender.wait_quiet();
        let request = json!({"metadata": {"annotations": {REQUESTED: "bench"}}});
        for node in (0..self.shape.nodes).step_by(WAITING) {
            self.patch("nodes", &node_name(node), &request);
        }
        let approval =
            json!({"metadata": {"annotations": {"update.holdkeeper.dev/approved": "bench"}}});
        let spare = samples::spare_node(self.shape).with(request).with(approval);
        self.store.put("nodes", spare);
        self.wait("the update is granted", || {
            let node = self.store.get("nodes", "spare");
            node.is_some_and(|node| node.annotation(GRANTED).is_some())
        });
        self.note("granted");
    }

    fn patch(&self, plural: &str, key: &str, patch: &Value) {
        let patched = self.store.patch(plural, key, patch);
        assert!(patched.is_some(), "there is no {key} among the {plural}");
    }

    fn wait(&self, what: &str, done: impl Fn() -> bool) {
        let contender = &self.holdkeeper.contender;
        eventually_within(PATIENCE, what, || {
            done()
                .then_some(())
                .ok_or_else(|| contender.process.tail(20))
        });
        contender.wait_quiet();
    }

    fn note(&self, stage: &str) {
        let peak = self.holdkeeper.contender.peak_memory();
        note(&format!("{stage} at {peak:.1} MiB"));
    }
}

/// Has a real API server fill in the samples, so that the copies are as large as real objects.
fn generate(shape: Shape) -> Store {
    let rig = Rig::start();
    let store = Store::default();
    for sample in samples::create(rig.api(), shape) {
        store.generate(&sample);
    }
    for (plural, object) in samples::create_singletons(rig.api()) {
        store.put(plural, object);
    }
    // The spare node takes the largest group one past the default limit.
    let flags = samples::flags("updates.max-nodes", &(shape.nodes + 1).to_string());
    store.put("configmaps", flags);
    store
}
