//! What checking BMCs costs, and how soon the taint follows Off.

use std::time::Instant;

use holdkeeper_e2e::{Bmc, Cluster, Object, eventually, eventually_within, json, now};

use crate::contender::PATIENCE;
use crate::note;
use crate::samples::node_conditions;

/// How often every BMC is read before the memory is measured.
const ROUNDS: usize = 3;
const FENCES: usize = 5;

pub struct Figures {
    pub bmcs: usize,
    /// Peak resident MiB without and with the checks.
    pub memory: [f64; 2],
    /// The most seconds from Off to the taint.
    pub taint_delay: f64,
}

pub fn run(bmcs: usize) -> Figures {
    note(&format!("power: creating {bmcs} Nodes and NodePowers"));
    let (cluster, bmc) = (Cluster::start(), Bmc::start());
    cluster.system().apply(Bmc::secret());
    for number in 0..bmcs {
        let info = json!({"bootID": "1", "systemUUID": format!("{:032x}", number + 1)});
        let node = cluster.create(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": format!("node-{number}")},
            "status": {"conditions": node_conditions(true, &now()), "nodeInfo": info},
        }));
        cluster.create(bmc.add_node(&node));
    }
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    let without = holdkeeper.process().peak_memory();
    holdkeeper.terminate();

    note("power: checking");
    cluster.set_flags(&[
        ("fencing.power", "always"),
        ("fencing.power-check-interval", "10s"),
    ]);
    let holdkeeper = cluster.start_holdkeeper();
    eventually_within(PATIENCE, "every BMC is checked", || {
        bmc.calls().len() >= ROUNDS * bmcs
    });
    assert!(
        cluster
            .list("nodepowers")
            .iter()
            .all(|power| power.is("Ready"))
    );
    let with = holdkeeper.process().peak_memory();

    note("power: fencing");
    bmc.ignore_resets(Some(204));
    let delays =
        (0..FENCES.min(bmcs)).map(|number| fence(&cluster, &bmc, &format!("node-{number}")));
    Figures {
        bmcs,
        memory: [without, with],
        taint_delay: delays.fold(0.0, f64::max),
    }
}

/// The seconds from the machine's going off to its taint, while the other BMCs are being checked.
fn fence(cluster: &Cluster, bmc: &Bmc, name: &str) -> f64 {
    let node = format!("node/{name}");
    cluster.patch_status(&node, json!({"conditions": node_conditions(false, &now())}));
    cluster
        .cli(&["fence", "node", name, "--timeout=0"])
        .success();
    eventually("ForceOff is sent", || !bmc.resets(name).is_empty());
    bmc.set_power(name, "Off");
    let off = Instant::now();
    cluster.wait_until(&node, "is tainted", |node| {
        node.has_taint("node.kubernetes.io/out-of-service")
    });
    off.elapsed().as_secs_f64()
}
