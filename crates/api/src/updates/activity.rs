//! Tells the few nodes that a decision about updates looks at from the many that it only counts.

use crate::k8s::{Node, OUT_OF_SERVICE};
use crate::{Index, Key};

/// Every annotation that asks for an update or records one starts with one of these.
const PREFIXES: [&str; 2] = ["update.holdkeeper.dev/", "update.node.deckhouse.io/"];

/// The nodes that are out of service or show a trace of an update, under the default key.
pub const UPDATING_OR_UNAVAILABLE: Index<Node> = Index {
    name: "updating-or-unavailable",
    keys: |node| Vec::from_iter((!is_at_rest(node)).then(Key::default)),
};

fn is_at_rest(node: &Node) -> bool {
    let of_update = |(key, _): (&str, _)| PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    node.is_ready()
        && !node.unschedulable
        && !node.meta.is_terminating()
        && node.taint(OUT_OF_SERVICE).is_none()
        && !node.meta.annotations.iter().any(of_update)
}
