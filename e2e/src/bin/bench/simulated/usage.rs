//! What growth by usage costs, with a stand-in kubelet for every node.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use holdkeeper_e2e::{CONTROLLER_NAMESPACE, KubeletReply, KubeletServer, Object, json};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::store::Store;
use super::{Simulation, generate};
use crate::contender::PATIENCE;
use crate::shape::{REPLICAS, Shape, namespace_of, node_name, pod_name, set_name};
use crate::{note, real};

/// Enough to fill each claim's forecast. They follow one another far sooner than by default.
const ROUNDS: usize = 26;
const DEFAULT_INTERVAL: Duration = Duration::from_mins(1);
/// How many growths are timed.
const GROWTHS: usize = 5;
const GIB: usize = 1 << 30;

pub struct UsageFigures {
    pub shape: Shape,
    /// The most MiB that were resident while sampling, above those before it.
    pub memory: f64,
    /// The share of a core at the default interval, in percent.
    pub cpu: f64,
    pub writes: usize,
    /// The longest time from a deciding sample to the claim's patch.
    pub latency: Duration,
}

#[derive(Default)]
struct Kubelets {
    requests: AtomicUsize,
    /// The claim that is reported as full, and when that was first done.
    full: Mutex<Option<(usize, Option<Instant>)>>,
}

pub fn run(shape: Shape) -> UsageFigures {
    note(&format!("{} stand-in kubelets: starting", shape.nodes));
    let (store, kubelets) = (generate(shape), Arc::new(Kubelets::default()));
    let _servers: Vec<_> = (0..shape.nodes)
        .map(|node| serve(&store, shape, node, &kubelets))
        .collect();
    let rule = json!({"spec": {"claims": [{"size": "10Gi", "autoGrow": {"maxSize": "1Pi"}}]}});
    for set in 0..shape.sets() {
        store.patch("volumepolicies", &policy_key(set), &rule);
    }
    let config_map = format!("{CONTROLLER_NAMESPACE}/holdkeeper");
    let off = json!({"data": {"volumes.usage-source": "off"}});
    store.patch("configmaps", &config_map, &off);
    let simulation = Simulation::start(shape, store);
    simulation.wait("the last policy has a status", || {
        let policy = simulation
            .store
            .get("volumepolicies", &policy_key(shape.sets() - 1));
        policy.is_some_and(|policy| !policy.waits().is_empty())
    });
    let process = &simulation.holdkeeper.contender.process;
    let wait_rounds = |rounds: usize, memory: &mut f64| {
        let (enough, start) = (
            kubelets.requests.load(Ordering::SeqCst) + rounds * shape.nodes,
            Instant::now(),
        );
        while kubelets.requests.load(Ordering::SeqCst) < enough {
            assert!(
                start.elapsed() < PATIENCE,
                "no kubelet is asked\n{}",
                process.tail(20)
            );
            *memory = memory.max(process.resident_memory());
            sleep(Duration::from_millis(20));
        }
    };

    let before = process.resident_memory();
    let mut memory = before;
    let flags = json!({"data": {
        "volumes.usage-source": "kubelet", "volumes.usage-interval": "2s", "volumes.forecast-window": "50s",
    }});
    simulation.patch("configmaps", &config_map, &flags);
    // Meanwhile each policy reports that it has a source.
    wait_rounds(3, &mut memory);
    note("sampling");
    let (cpu, writes) = (process.cpu_time(), simulation.server.writes());
    wait_rounds(ROUNDS, &mut memory);
    let cpu = process.cpu_time().saturating_sub(cpu).as_secs_f64() / real(ROUNDS);
    let writes = simulation.server.writes() - writes;
    let sampled = simulation
        .holdkeeper
        .metrics()
        .values("holdkeeper_volume_full_in_seconds", &[]);
    assert_eq!(
        sampled.len(),
        shape.claims,
        "not every claim has a forecast"
    );

    let claims = (0..GROWTHS).map(|n| n * shape.claims / GROWTHS + n);
    let latency = claims
        .map(|claim| time_growth(&simulation, &kubelets, claim))
        .max();
    UsageFigures {
        shape,
        memory: memory - before,
        cpu: 100.0 * cpu / DEFAULT_INTERVAL.as_secs_f64(),
        writes,
        latency: latency.unwrap_or_default(),
    }
}

fn policy_key(set: usize) -> String {
    format!("{}/{}", namespace_of(set), set_name(set))
}

fn time_growth(simulation: &Simulation, kubelets: &Kubelets, claim: usize) -> Duration {
    let key = format!(
        "{}/data-{}",
        namespace_of(claim / REPLICAS),
        pod_name(claim)
    );
    let size = || {
        simulation
            .store
            .get("persistentvolumeclaims", &key)
            .expect("a claim")["spec"]["resources"]
            .take()
    };
    let (before, start) = (size(), Instant::now());
    *kubelets.full.lock() = Some((claim, None));
    while size() == before {
        assert!(start.elapsed() < PATIENCE, "{key} does not grow");
        sleep(Duration::from_millis(2));
    }
    let sampled = kubelets.full.lock().take().and_then(|(_, sampled)| sampled);
    sampled.expect("it grew for a sample").elapsed()
}

/// Each pod has 3 KB of other statistics, and half of the pods have no claim.
fn serve(store: &Store, shape: Shape, node: usize, kubelets: &Arc<Kubelets>) -> KubeletServer {
    let counters = (0..25).map(|n| (format!("someCounterBytes{n}"), json!(123_456_789_012_u64)));
    let counters: serde_json::Value = counters.collect();
    let others = format!(r#""containers":[{counters}],"cpu":{counters},"memory":{counters}"#);
    let pod = |claim: usize| {
        let (namespace, name) = (namespace_of(claim / REPLICAS), pod_name(claim));
        let pod = store
            .get("pods", &format!("{namespace}/{name}"))
            .expect("a pod");
        let claim_ref = json!({"namespace": namespace, "name": format!("data-{name}")});
        (claim, pod.uid().to_owned(), claim_ref.to_string())
    };
    let pods: Vec<_> = (node..shape.claims).step_by(shape.nodes).map(pod).collect();
    let kubelets = kubelets.clone();
    let host = Ipv4Addr::from_bits(
        Ipv4Addr::new(127, 1, 0, 1).to_bits() + u32::try_from(node).expect("few nodes"),
    );
    let server = KubeletServer::start(host.into(), move |_| {
        let request = kubelets.requests.fetch_add(1, Ordering::SeqCst);
        let entry = |(claim, uid, claim_ref): &(usize, String, String)| {
            let mut used = GIB + request * 1000;
            if let Some((_, sampled)) = kubelets
                .full
                .lock()
                .as_mut()
                .filter(|(full, _)| full == claim)
            {
                sampled.get_or_insert_with(Instant::now);
                used = 9 * GIB;
            }
            let (time, capacity, available) = (Timestamp::now(), 9 * GIB, 9 * GIB - used);
            format!(
                r#"{{"podRef":{{"uid":"{uid}"}},{others},"volume":[{{"time":"{time}","pvcRef":{claim_ref},
                "capacityBytes":{capacity},"usedBytes":{used},"availableBytes":{available},"inodes":655360,"inodesUsed":1000}}]}},
                {{"podRef":{{"uid":"beside-{uid}"}},{others}}}"#
            )
        };
        let pods: Vec<_> = pods.iter().map(entry).collect();
        KubeletReply::Body(format!(r#"{{"pods":[{}]}}"#, pods.join(",")).into())
    });
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": host}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.address.port()}},
    }});
    store
        .patch("nodes", &node_name(node), &status)
        .expect("a node");
    server
}
