//! The index of the few nodes that the updates planner must read in full. The others are only
//! counted.

use super::removal_taint;
use crate::k8s::{Node, OUT_OF_SERVICE};
use crate::{Index, Key};

/// Every annotation that asks for an update or records one starts with one of these.
const PREFIXES: [&str; 2] = ["update.holdkeeper.dev/", "update.node.deckhouse.io/"];

/// The nodes that are NotReady, cordoned, terminating, out of service, being removed by an
/// autoscaler, or have an update annotation. All are under the default key.
pub const UPDATING_OR_UNAVAILABLE: Index<Node> = Index {
    name: "updating-or-unavailable",
    keys: |node| Vec::from_iter((!is_available_and_idle(node)).then(Key::default)),
};

fn is_available_and_idle(node: &Node) -> bool {
    let of_update = |(key, _): (&str, _)| PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    node.is_ready()
        && !node.unschedulable
        && !node.meta.is_terminating()
        && node.taint(OUT_OF_SERVICE).is_none()
        && removal_taint(node).is_none()
        && !node.meta.annotations.iter().any(of_update)
}
