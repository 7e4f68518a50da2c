//! What the scenarios about power start from.

use std::time::{Duration, Instant};

use holdkeeper_e2e::{Bmc, Cluster, Node, Object, Value, eventually, fixtures, json};

use crate::fencing::support::{OUT_OF_SERVICE, mount};

/// Turns power fencing on. With this timeout a request to a BMC may take a second.
pub const FLAGS: [(&str, &str); 2] = [
    ("fencing.power", "if-needed"),
    ("fencing.power-timeout", "4s"),
];

/// A Node with a NodePower, and the pod and claim of the same name on a driver that has no fence.
pub fn powered_node(cluster: &Cluster, bmc: &Bmc, name: &str) -> Node {
    let node = cluster.add_node(name);
    cluster.system().apply(Bmc::secret());
    cluster.apply(bmc.add_node(&node.get()));
    mount(cluster, name, name, &fixtures::storage_class());
    node
}

/// Deletes a pod as the pod garbage collector would, without its delay of up to 20 s.
pub fn collect_pod(cluster: &Cluster, name: &str) {
    let path = cluster.path(&format!("pod/{name}"));
    let deleted = cluster.request("DELETE", &path, &json!({"gracePeriodSeconds": 0}));
    assert!(!deleted.is_err_and(|refusal| refusal.code != 404));
}

pub fn is_out_of_service(node: &Node) -> bool {
    node.get().has_taint(OUT_OF_SERVICE)
}

pub fn wait_power(cluster: &Cluster, fence: &str, state: &str) -> Value {
    cluster.wait_field(fence, "/status/power/state", state)
}

/// Waits until one of the object's waits has `text` in its message.
#[track_caller]
pub fn wait_message(cluster: &Cluster, object: &str, text: &str) {
    cluster.wait_until(object, text, |object| {
        object
            .waits()
            .iter()
            .any(|wait| wait.text("/message").contains(text))
    });
}

/// Waits for so many more requests, by which time earlier answers have been acted on.
pub fn wait_calls(bmc: &Bmc, more: usize) {
    let count = bmc.calls().len() + more;
    eventually("the BMC is asked again", || bmc.calls().len() >= count);
}

/// Waits until the BMC is still being read after the three seconds that separate resets under
/// [`FLAGS`]. A reset that was to come has come by then.
pub fn wait_past_next_reset(bmc: &Bmc) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(4) {
        wait_calls(bmc, 1);
    }
}
