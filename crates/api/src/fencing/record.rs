//! A node's storage addresses and systems, recorded in a ConfigMap while the node is healthy, so
//! that it can be fenced after it fails.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Entry, Storage};
use crate::{Index, Key, Kind, Meta, Text, Uid, View, WatchScope, digest, k8s};

const LABEL: (&str, &str) = ("holdkeeper.dev/record", "storage-addresses");
/// The attachment gate's binding selects its parameters by this label.
const GATE_LABEL: &str = "holdkeeper.dev/attachment-gate";
const FORMAT: &str = "1";

/// The ConfigMap with one node's storage addresses, in the controller's namespace.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Wire")]
pub struct AddressRecord {
    meta: Meta,
    /// The node's name.
    pub node: Text,
    /// What was learnt while the node was healthy.
    pub knowledge: Knowledge,
    /// The PersistentVolumes that the attachment gate does not let other nodes attach.
    pub gated: BTreeSet<Text>,
}

/// A node's addresses and storage systems.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Knowledge {
    /// The Node that this is about.
    #[serde(rename = "nodeUID")]
    pub node_uid: Uid,
    /// The addresses that API objects gave. Each source keeps its last good value.
    pub addresses: BTreeMap<Source, BTreeSet<IpAddr>>,
    /// The storage systems that the node uses and that can fence it.
    pub storage: Vec<Storage>,
    /// The node's Ceph clients, by cluster ID.
    pub sightings: BTreeMap<Text, Sighting>,
}

/// An API object that gives addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// The Node's annotation.
    Annotation,
    /// The status of a CSIAddonsNode.
    #[serde(rename = "CSIAddonsNode")]
    AddonsNode,
    /// The Node's InternalIP.
    #[serde(rename = "InternalIP")]
    InternalIp,
}

/// The clients of one node, as one Ceph cluster last listed them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sighting {
    /// The node's RBD watchers and CephFS sessions, when it last had any.
    pub clients: BTreeSet<Entry>,
    /// Watchers of the node's images that are not counted as the node's clients.
    pub excluded: BTreeSet<Exclusion>,
    /// Why the last query to Ceph failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// The address of a watcher that is not counted as the node's, and so is not blocked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Exclusion {
    /// The address.
    pub address: IpAddr,
    /// Why it is not counted.
    pub reason: String,
}

impl Knowledge {
    /// Every address, whatever its source.
    pub fn hosts(&self) -> BTreeSet<IpAddr> {
        let seen = self.sightings.values().flat_map(|seen| &seen.clients);
        let given = self.addresses.values().flatten().copied();
        given.chain(seen.map(|client| client.address)).collect()
    }
}

impl AddressRecord {
    /// The record of a node.
    pub const OF_NODE: Index<Self> = Index {
        name: "node",
        keys: |record| vec![Key::cluster(record.node.clone())],
    };
    /// The records that hold an address.
    pub const WITH_ADDRESS: Index<Self> = Index {
        name: "address",
        keys: |record| {
            let hosts = record.knowledge.hosts();
            hosts.into_iter().map(Key::address).collect()
        },
    };

    /// Where the record of `node` is kept.
    pub fn key_of(namespace: &str, node: &str) -> Key {
        Key::new(namespace, format!("holdkeeper-node-{}", digest(node, 20)))
    }

    /// The record as a manifest, which also serves as a merge patch.
    pub fn manifest(node: &str, knowledge: &Knowledge, gated: &BTreeSet<Text>) -> Value {
        let gate = if gated.is_empty() { "open" } else { "closed" };
        let gated: Vec<_> = gated.iter().map(Text::as_str).collect();
        let data = [
            ("format", FORMAT),
            ("node", node),
            ("knowledge", &json!(knowledge).to_string()),
            ("gated", &gated.join(" ")),
        ];
        k8s::record_manifest(&[LABEL, (GATE_LABEL, gate)], &data)
    }
}

impl View for AddressRecord {
    const KIND: Kind = k8s::CONFIG_MAP;
    const INDEXES: &'static [Index<Self>] = &[Self::OF_NODE, Self::WITH_ADDRESS];
    const EXTENT: WatchScope = WatchScope::OwnLabelled(LABEL.0, LABEL.1);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    data: WireData,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireData {
    format: Text,
    node: Text,
    knowledge: String,
    gated: String,
}

impl TryFrom<Wire> for AddressRecord {
    type Error = String;

    fn try_from(Wire { metadata, data }: Wire) -> Result<Self, String> {
        if data.format != FORMAT {
            return Err(format!("the record's format {:?} is unknown", data.format));
        }
        Ok(Self {
            meta: metadata,
            node: data.node,
            knowledge: serde_json::from_str(&data.knowledge).map_err(|error| error.to_string())?,
            gated: data.gated.split_whitespace().map(Text::from).collect(),
        })
    }
}
