//! How soon a tainted node is fenced while every claim is being resized.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use holdkeeper_e2e::{Api, Object, eventually_within, json, now};
use jiff::Timestamp;

use super::audit::{Call, Sender};
use super::{Bench, in_parallel, milliseconds};
use crate::contender::PATIENCE;
use crate::samples::node_conditions;
use crate::shape::{namespace_of, node_address, node_name, set_name};
use crate::{percentile, real};

const BETWEEN_TAINTS: Duration = Duration::from_millis(100);
/// How long round trips are still timed after the last taint.
const LAST_FENCE: Duration = Duration::from_secs(1);

/// The 99th percentiles over the fenced nodes.
pub struct Fences {
    /// Milliseconds from the taint to the NetworkFence.
    pub latency: f64,
    /// The same, in mean round trips of the writes that a client made meanwhile.
    pub in_round_trips: f64,
    /// The same, in mean times that the server spent inside its handlers of writes meanwhile.
    pub in_handler_times: f64,
    /// How many nodes were tainted while claims were still being patched.
    pub under_load: usize,
}

/// When a write began and ended.
type Span = (Timestamp, Timestamp);

impl Bench {
    pub(super) fn fences(&mut self) -> Fences {
        let (api, shape) = (&self.api, self.shape);
        in_parallel(shape.casualties(), |node| {
            let conditions = node_conditions(false, &now());
            api.patch_status(
                &format!("node/{}", node_name(node)),
                json!({"conditions": conditions}),
            );
        });
        self.settle();

        let start = Timestamp::now();
        let api = &self.api;
        let done = AtomicBool::new(false);
        let round_trips = thread::scope(|scope| {
            let probe = scope.spawn(|| probe(api, &done));
            scope.spawn(|| in_parallel(shape.sets(), |set| resize(api, set, "30Gi")));
            for node in 0..shape.casualties() {
                sleep(BETWEEN_TAINTS);
                api.update(&format!("node/{}", node_name(node)), |node| {
                    let taint = json!({"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"});
                    node["spec"]["taints"] = json!([taint]);
                });
            }
            sleep(LAST_FENCE);
            done.store(true, Ordering::Relaxed);
            probe.join().expect("the probe ends")
        });
        let resized = eventually_within(PATIENCE, "every claim is patched", || {
            let calls = self.audit.since(start);
            calls
                .filter(|call| call.is(Sender::Holdkeeper, "patch", "persistentvolumeclaims"))
                .nth(shape.claims - 1)
                .map(|call| call.answered)
        });
        self.settle();

        let fences = self.api.list("networkfences");
        let writes: Vec<&Call> = self.audit.since(start).filter(|c| c.is_write()).collect();
        let answered = |sender, verb, resource, name: &str| {
            let mut calls = writes.iter();
            let call = calls.find(|call| call.is(sender, verb, resource) && call.name == name);
            call.expect("the audit log has every write").answered
        };
        let handled: Vec<Span> = writes.iter().map(|c| (c.received, c.answered)).collect();
        let (mut delays, mut under_load) = (Vec::new(), 0);
        for node in 0..shape.casualties() {
            let cidr = json!(format!("{}/32", node_address(node)));
            let mut fences = fences.iter();
            let fence = fences.find(|fence| fence.items("/spec/cidrs").contains(&cidr));
            let fence = fence.unwrap_or_else(|| panic!("no NetworkFence blocks {cidr}"));
            let tainted = answered(Sender::Bench, "update", "nodes", &node_name(node));
            let blocked = answered(Sender::Holdkeeper, "create", "networkfences", fence.name());
            delays.push((tainted, blocked));
            under_load += usize::from(tainted < resized);
        }
        let p99 =
            |of: &dyn Fn(Span) -> f64| percentile(delays.iter().copied().map(of).collect(), 99);
        Fences {
            latency: p99(&length),
            in_round_trips: p99(&|delay| length(delay) / mean_during(delay, &round_trips)),
            in_handler_times: p99(&|delay| length(delay) / mean_during(delay, &handled)),
            under_load,
        }
    }
}

/// Times the cheapest write there is, over and over on one open connection.
fn probe(api: &Api, done: &AtomicBool) -> Vec<Span> {
    let api = api.within("default");
    api.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe"}}));
    let rounds = (0_u64..).take_while(|_| !done.load(Ordering::Relaxed));
    let write = |round: u64| {
        let sent = Timestamp::now();
        api.patch(
            "configmap/probe",
            json!({"data": {"round": round.to_string()}}),
        );
        (sent, Timestamp::now())
    };
    rounds.map(write).collect()
}

fn length((start, end): Span) -> f64 {
    milliseconds(start, end)
}

/// The mean length of the `writes` that overlap a delay.
fn mean_during((start, end): Span, writes: &[Span]) -> f64 {
    let overlapping = writes
        .iter()
        .filter(|write| write.1 >= start && write.0 <= end);
    let lengths: Vec<_> = overlapping.copied().map(length).collect();
    assert!(!lengths.is_empty(), "no write was timed at {start}");
    lengths.iter().sum::<f64>() / real(lengths.len())
}

/// Asks a StatefulSet's policy for a new size.
pub fn resize(api: &Api, set: usize, size: &str) {
    api.within(&namespace_of(set)).patch(
        &format!("volumepolicy/{}", set_name(set)),
        json!({"spec": {"claims": [{"size": size}]}}),
    );
}
