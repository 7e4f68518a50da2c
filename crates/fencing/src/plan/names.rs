//! The names of the NodeFences and NetworkFences that Holdkeeper creates.

use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Text, View, digest};

/// The name for the node's next NodeFence. It depends only on the Node and its existing `fences`,
/// so a repeated request creates no duplicate.
pub fn next_name<'a>(node: &Node, fences: impl Iterator<Item = &'a Fence>) -> Text {
    let mut uids: Vec<_> = fences.map(|fence| fence.meta.uid.to_string()).collect();
    uids.sort();
    let seed = format!("{} {}", node.meta.uid, uids.join(" "));
    derive_name(node.name(), &seed)
}

/// At most 52 characters of `stem`, and a digest of `seed`.
pub fn derive_name(stem: &str, seed: &str) -> Text {
    let stem = stem.get(..52).unwrap_or(stem).trim_end_matches(['.', '-']);
    format!("{stem}-{}", digest(seed, 10)).into()
}
