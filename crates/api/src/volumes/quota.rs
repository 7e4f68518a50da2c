//! ResourceQuotas.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Kind, Meta, Quantity, Text, View};

/// A ResourceQuota, with only its limits on claims and StatefulSets.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct ResourceQuota {
    /// The metadata.
    pub meta: Meta,
    /// What is left of each limit; negative if it is exceeded. Empty for a quota with scopes: we do
    /// not evaluate those, and leave the check to the API server.
    pub room: BTreeMap<Text, Quantity>,
}

impl ResourceQuota {
    /// The limit on the size of all claims.
    pub const STORAGE: &str = "requests.storage";
    /// The limit on the number of claims.
    pub const CLAIMS: &str = "persistentvolumeclaims";
    /// The limit on the number of StatefulSets.
    pub const STATEFUL_SETS: &str = "count/statefulsets.apps";

    /// Whether the limit called `resource` counts the size of a claim of `class`.
    pub fn counts(resource: &str, class: &str) -> bool {
        resource == Self::STORAGE
            || resource.strip_suffix(".storageclass.storage.k8s.io/requests.storage") == Some(class)
    }

    /// Whether the limit called `resource` counts a claim of `class` as one.
    pub fn counts_claims(resource: &str, class: &str) -> bool {
        let scope = resource.strip_suffix(Self::CLAIMS);
        matches!(scope, Some("" | "count/"))
            || scope.and_then(|it| it.strip_suffix(".storageclass.storage.k8s.io/")) == Some(class)
    }
}

impl View for ResourceQuota {
    const KIND: Kind = Kind::namespaced("", &["v1"], "ResourceQuota", "resourcequotas");

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = crate::k8s::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    scopes: Vec<IgnoredAny>,
    scope_selector: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    hard: BTreeMap<Text, Quantity>,
    used: BTreeMap<Text, Quantity>,
}

impl From<Wire> for ResourceQuota {
    fn from(wire: Wire) -> Self {
        let unscoped = wire.spec.scopes.is_empty() && wire.spec.scope_selector.is_none();
        let WireStatus { hard, used } = wire.status;
        let mut room = hard;
        room.retain(|name, _| {
            let is_on_claims = name.ends_with(Self::STORAGE) || name.ends_with(Self::CLAIMS);
            unscoped && (is_on_claims || name == Self::STATEFUL_SETS)
        });
        for (name, room) in &mut room {
            *room = *room - used.get(name).copied().unwrap_or_default();
        }
        Self {
            meta: wire.metadata,
            room,
        }
    }
}
