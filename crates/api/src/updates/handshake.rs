//! The Node annotations with which any program can request an update.

use crate::k8s::Node;

/// The requester wants to disrupt the node. The value is a token of its choosing.
pub const REQUESTED: &str = "update.holdkeeper.dev/requested";
/// An administrator allows the request with this token.
pub const APPROVED: &str = "update.holdkeeper.dev/approved";
/// The node is cordoned and drained for the request with this token.
pub const GRANTED: &str = "update.holdkeeper.dev/granted";
/// The requester has finished with this token.
pub const DONE: &str = "update.holdkeeper.dev/done";
/// The requester reports that the update with this token has failed. The node stays granted.
pub const FAILED: &str = "update.holdkeeper.dev/failed";
/// An administrator lets the request with this token pass every gate.
pub const SKIP_GATES: &str = "update.holdkeeper.dev/skip-gates";
/// While present, Holdkeeper leaves its cordon for an administrator to lift.
pub const KEEP_CORDONED: &str = "update.holdkeeper.dev/keep-cordoned";
/// An administrator keeps the node out of updates, unless the value is `false`.
pub const SKIP: &str = "update.holdkeeper.dev/skip";
/// How many times in a row the agent has rebooted and still found its sentinel asking for a reboot.
pub const FUTILE_REBOOTS: &str = "update.holdkeeper.dev/futile-reboots";

/// At this count the agent stops asking.
pub const MAX_FUTILE_REBOOTS: u32 = 3;

/// The longest token that is served, in bytes.
pub const MAX_TOKEN_BYTES: usize = 128;

/// The four annotations of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handshake<'a> {
    /// The value of [`REQUESTED`].
    pub requested: Option<&'a str>,
    /// The value of [`APPROVED`].
    pub approved: Option<&'a str>,
    /// The value of [`GRANTED`].
    pub granted: Option<&'a str>,
    /// The value of [`DONE`].
    pub done: Option<&'a str>,
}

impl<'a> Handshake<'a> {
    /// Reads a node's annotations.
    pub fn of(node: &'a Node) -> Self {
        let get = |key| node.meta.annotations.get(key);
        Self {
            requested: get(REQUESTED),
            approved: get(APPROVED),
            granted: get(GRANTED),
            done: get(DONE),
        }
    }
}

/// Whether a request with this token can be served.
pub fn is_valid_token(token: &str) -> bool {
    !token.trim().is_empty() && token.len() <= MAX_TOKEN_BYTES
}

/// Whether `node` has [`SKIP`].
pub fn is_skipped(node: &Node) -> bool {
    let value = node.meta.annotations.get(SKIP);
    value.is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// Whether the annotation `key` of `node` has this token.
pub fn has_token(node: &Node, key: &str, token: &str) -> bool {
    let value = node.meta.annotations.get(key);
    value.is_some_and(|value| value.trim() == token.trim())
}

/// The value of [`FUTILE_REBOOTS`], or zero.
pub fn futile_reboots(node: &Node) -> u32 {
    let value = node.meta.annotations.get(FUTILE_REBOOTS);
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}
