//! How medik8s' operators keep out of one another's way: a Lease for each node, and a label.

use jiff::Timestamp;
use serde::Deserialize;

use crate::k8s::Node;
use crate::{Flag, Flags, Key, Kind, Meta, Moment, Reason, Text, TimeSpan, View, Wait};

/// Turns on everything about medik8s.
pub const ENABLED: Flag<bool> = Flag::new(
    "fencing.medik8s",
    "false",
    "Serves FenceRemediations, takes a node's medik8s Lease during its update, and honours others' Leases and the exclusion label.",
);
/// Where the nodes' Leases are.
pub const LEASE_NAMESPACE: Flag<Text> = Flag::parsed_by(
    "fencing.medik8s-lease-namespace",
    "medik8s-leases",
    "The namespace of medik8s' node Leases.",
    parse_namespace,
);
/// Holdkeeper's `holderIdentity`.
pub const HOLDER: &str = "holdkeeper";

const EXCLUDE: &str = "remediation.medik8s.io/exclude-from-remediation";
const NODE_LEASED: Reason = Reason::progress(
    "NodeLeased",
    "Ends when the holder gives the node's Lease up, or lets it run out.",
);
const EXCLUDED: Reason = Reason::warning(
    "ExcludedFromRemediation",
    "Remove the label, or run `holdkeeper fence node` with the node's name if it is dead.",
);

/// Whether [`ENABLED`] is on.
pub fn is_enabled(flags: &Flags) -> bool {
    flags.get(&ENABLED) == Ok(true)
}

/// Fails if the node's label keeps it from being fenced automatically.
pub fn check_not_excluded(node: &Node, flags: &Flags) -> Result<(), Wait> {
    if is_enabled(flags) && node.meta.labels.get(EXCLUDE) == Some("true") {
        let message = format!("is not fenced automatically, since it has the label {EXCLUDE}");
        return Err(EXCLUDED.wait(node.object_ref(), message));
    }
    Ok(())
}

/// The Lease that whoever disrupts a node holds. It is read live, and never watched.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeLease {
    metadata: Meta,
    spec: LeaseSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Text,
    renew_time: Option<Moment>,
    lease_duration_seconds: u32,
}

impl NodeLease {
    /// Where the Lease of `node` is.
    pub fn key_of(node: &str, flags: &Flags) -> Result<Key, Wait> {
        Ok(Key::new(
            flags.get(&LEASE_NAMESPACE)?,
            format!("node-{node}"),
        ))
    }

    /// Whether Holdkeeper took it last.
    pub fn is_ours(&self) -> bool {
        self.spec.holder_identity == HOLDER
    }

    /// When it runs out, if it is valid now. For medik8s, one renewed in the future is not.
    pub fn valid_until(&self, now: Timestamp) -> Option<Timestamp> {
        let renewed = self.spec.renew_time?.time();
        let until = TimeSpan::from_secs(self.spec.lease_duration_seconds.into()).after(renewed);
        (renewed <= now && now < until).then_some(until)
    }

    /// Fails while someone else holds it.
    pub fn check_free(&self, node: &Node, now: Timestamp) -> Result<(), Wait> {
        let holder = &self.spec.holder_identity;
        if self.is_ours() || holder.is_empty() || self.valid_until(now).is_none() {
            return Ok(());
        }
        let wait = NODE_LEASED.wait(
            node.object_ref(),
            format!("{holder} holds the node's Lease"),
        );
        Err(wait.behind(self.object_ref()))
    }
}

impl View for NodeLease {
    const KIND: Kind = Kind::namespaced("coordination.k8s.io", &["v1"], "Lease", "leases");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

fn parse_namespace(text: &str) -> Result<Text, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if (1..=63).contains(&text.len()) && text.bytes().all(is_allowed) {
        Ok(text.to_ascii_lowercase().into())
    } else {
        Err(format!("{text:?} is not the name of a namespace"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_another_holders_valid_lease_is_in_the_way() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (holder, now, is_free) in [
            ("NodeHealthCheck-workers", 100, false),
            ("NodeHealthCheck-workers", 159, false),
            ("NodeHealthCheck-workers", 160, true),
            ("NodeHealthCheck-workers", 99, true),
            (HOLDER, 120, true),
            ("", 120, true),
        ] {
            let spec =
                json!({"holderIdentity": holder, "renewTime": at(100), "leaseDurationSeconds": 60});
            let lease: NodeLease = serde_json::from_value(json!({"spec": spec})).unwrap();
            let outcome = lease.check_free(&Node::default(), at(now));
            assert_eq!(outcome.is_ok(), is_free, "{holder} at {now}");
        }
    }
}
