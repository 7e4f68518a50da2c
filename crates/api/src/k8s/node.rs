//! Nodes.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::address::{STORAGE_ADDRESSES, parse_host, parse_hosts};
use super::{Readiness, VolumeId};
use crate::{Index, Key, Kind, Meta, Text, View};

/// The taint that makes Kubernetes detach a node's volumes and delete its pods by force.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// The annotation that keeps cluster-autoscaler from removing a node.
pub(crate) const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// The annotation that keeps Karpenter from disrupting a node.
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// Where `spec.podCIDRs` is kept among the annotations, since [`Node`] cannot gain a field. The API
/// server allows no such key.
const POD_CIDRS: &str = "/spec/podCIDRs";
/// Likewise.
const KUBELET_PORT: &str = "/status/kubeletPort";
const KUBELET_VERSION: &str = "/status/kubeletVersion";
const SYSTEM_UUID: &str = "/status/nodeInfo/systemUUID";

/// A Node. The view leaves out heartbeat times, so a heartbeat wakes no controller.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    /// Of the annotations, only Holdkeeper's, Deckhouse's and the autoscalers' marks are kept.
    pub meta: Meta,
    /// Whether the node is cordoned.
    pub unschedulable: bool,
    /// All taints, whole, so that the list can be written back.
    pub taints: Vec<Taint>,
    /// The Ready condition.
    pub readiness: Readiness,
    /// Changes at every boot; empty until the kubelet has reported.
    pub boot_id: Text,
    /// The contents of `/etc/machine-id`.
    pub machine_id: Text,
    /// The addresses that the kubelet reports.
    pub addresses: Vec<NodeAddress>,
    /// The mounted volumes. Stale on a dead node.
    pub volumes_in_use: Vec<VolumeId>,
}

/// A taint of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    /// The key.
    pub key: Text,
    /// The value, often empty.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub value: Text,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: Text,
    /// When it was added, if its author said.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "holdkeeper_core::deserialize_clamped_time"
    )]
    pub time_added: Option<Timestamp>,
}

/// An address of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct NodeAddress {
    /// `InternalIP`, `ExternalIP`, `Hostname` and so on.
    #[serde(rename = "type")]
    pub kind: Text,
    /// The address or name.
    pub address: Text,
}

impl Node {
    /// The nodes that have an address in their status or in `holdkeeper.dev/storage-addresses`.
    pub const WITH_ADDRESS: Index<Self> = Index {
        name: "address",
        keys: |node| {
            let annotation = node.meta.annotations.get(STORAGE_ADDRESSES);
            let annotated = annotation.and_then(|text| parse_hosts(text).ok());
            let hosts = node.hosts().chain(annotated.into_iter().flatten());
            hosts.map(Key::address).collect()
        },
    };

    /// The IP addresses that the kubelet reports.
    pub fn hosts(&self) -> impl Iterator<Item = IpAddr> {
        let addresses = self.addresses.iter();
        addresses.filter_map(|address| parse_host(&address.address).ok())
    }

    /// The ranges that its pods get their addresses from, in CIDR notation.
    pub fn pod_cidrs(&self) -> impl Iterator<Item = &str> {
        let joined = self.meta.annotations.get(POD_CIDRS);
        joined.into_iter().flat_map(|joined| joined.split(','))
    }

    /// The port that its kubelet serves on.
    pub fn kubelet_port(&self) -> Option<u16> {
        self.meta.annotations.get(KUBELET_PORT)?.parse().ok()
    }

    /// Its kubelet's version, such as `v1.34.2`.
    pub fn kubelet_version(&self) -> Option<&str> {
        self.meta.annotations.get(KUBELET_VERSION)
    }

    /// The machine's SMBIOS UUID, as the kubelet reports it. It may be empty.
    pub fn system_uuid(&self) -> &str {
        self.meta.annotations.get(SYSTEM_UUID).unwrap_or_default()
    }

    /// Whether the Ready condition is true.
    pub fn is_ready(&self) -> bool {
        self.readiness.ready
    }

    /// The first taint with this key, whatever its effect.
    pub fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == key)
    }
}

impl View for Node {
    const KIND: Kind = Kind::cluster("", &["v1"], "Node", "nodes");
    const INDEXES: &'static [Index<Self>] = &[Self::WITH_ADDRESS];

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = super::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    conditions: Readiness,
    node_info: WireInfo,
    addresses: Vec<NodeAddress>,
    volumes_in_use: Vec<VolumeId>,
    daemon_endpoints: WireEndpoints,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEndpoints {
    kubelet_endpoint: WireEndpoint,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireEndpoint {
    #[serde(rename = "Port")]
    port: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireInfo {
    #[serde(rename = "kubeletVersion")]
    kubelet_version: String,
    #[serde(rename = "bootID")]
    boot_id: Text,
    #[serde(rename = "machineID")]
    machine_id: Text,
    #[serde(rename = "systemUUID")]
    system_uuid: String,
}

impl From<Wire> for Node {
    fn from(
        Wire {
            mut metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        metadata.annotations.retain(|key| {
            key.contains("holdkeeper.dev/")
                || key.contains("deckhouse.io/")
                || [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT].contains(&key)
        });
        let port = status.daemon_endpoints.kubelet_endpoint.port;
        let extras = [
            (POD_CIDRS, spec.pod_cidrs.join(",")),
            (
                KUBELET_PORT,
                if port > 0 {
                    port.to_string()
                } else {
                    String::new()
                },
            ),
            (KUBELET_VERSION, status.node_info.kubelet_version),
            (SYSTEM_UUID, status.node_info.system_uuid),
        ];
        let extras = extras.iter().filter(|(_, value)| !value.is_empty());
        let extras = extras.map(|(key, value)| (*key, value.as_str()));
        metadata.annotations = metadata.annotations.iter().chain(extras).collect();
        Self {
            meta: metadata,
            unschedulable: spec.unschedulable,
            taints: spec.taints,
            readiness: status.conditions,
            boot_id: status.node_info.boot_id,
            machine_id: status.node_info.machine_id,
            addresses: status.addresses,
            volumes_in_use: status.volumes_in_use,
        }
    }
}
