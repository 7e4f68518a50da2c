//! Views of the kinds of csi-addons.

use serde::{Deserialize, Serialize};

use crate::k8s::secret_ref::SecretRef;
use crate::{Index, Key, Kind, Labels, Meta, Text, View};

const GROUP: &str = "csiaddons.openshift.io";
const VERSIONS: &[&str] = &["v1alpha1"];
/// With `name` and `namespace`, the parameters by which a class names its Secret.
const SECRET_PARAMETER: &str = "csiaddons.openshift.io/networkfence-secret-";

/// Asks a CSI driver to block or unblock some addresses.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NetworkFence {
    metadata: Meta,
    spec: FenceSpec,
    status: FenceStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FenceSpec {
    fence_state: Direction,
    cidrs: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct FenceStatus {
    result: Text,
    message: String,
}

/// A NetworkFence's `spec.fenceState`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    /// Block.
    #[default]
    Fenced,
    /// Unblock.
    Unfenced,
}

/// The result that csi-addons reports for a NetworkFence's present `spec.fenceState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer<'a> {
    /// There is no result, or only one for the previous `fenceState`.
    None,
    /// It is done.
    Done,
    /// It failed, for this cause.
    Failed(&'a str),
}

impl NetworkFence {
    /// The annotation that names the node of a NetworkFence that Holdkeeper made.
    pub const NODE: &str = "holdkeeper.dev/node";

    /// Its `spec.fenceState`.
    pub fn direction(&self) -> Direction {
        self.spec.fence_state
    }

    /// Whether it lists `cidr`.
    pub fn lists(&self, cidr: &str) -> bool {
        self.spec.cidrs.iter().any(|listed| listed == cidr)
    }

    /// The result for the present `fenceState`. The status has no `observedGeneration` and is not
    /// cleared when the spec changes, so only its message tells which operation succeeded.
    pub fn answer(&self) -> Answer<'_> {
        let expected = match self.direction() {
            Direction::Fenced => "fencing operation successful",
            Direction::Unfenced => "unfencing operation successful",
        };
        match self.status.result.as_str() {
            "Succeeded" if self.status.message == expected => Answer::Done,
            "Failed" => Answer::Failed(&self.status.message),
            _ => Answer::None,
        }
    }
}

impl View for NetworkFence {
    const KIND: Kind = Kind::cluster(GROUP, VERSIONS, "NetworkFence", "networkfences");

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// Says that a driver can fence, and holds its parameters.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NetworkFenceClass {
    metadata: Meta,
    spec: ClassSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ClassSpec {
    provisioner: Text,
    parameters: Labels,
}

impl NetworkFenceClass {
    /// The classes of a driver.
    pub const OF_DRIVER: Index<Self> = Index {
        name: "driver",
        keys: |class| vec![Key::cluster(class.spec.provisioner.clone())],
    };

    /// The cluster that it fences in, if it names one.
    pub fn cluster_id(&self) -> Option<&str> {
        self.spec.parameters.get("clusterID")
    }

    /// The Secret that csi-addons gives the driver, if the class names one.
    pub fn secret(&self) -> Option<SecretRef> {
        let part = |suffix| {
            let key = format!("{SECRET_PARAMETER}{suffix}");
            let value = self.spec.parameters.get(&key);
            value.filter(|value| !value.is_empty()).map(Text::from)
        };
        Some(SecretRef {
            namespace: part("namespace")?,
            name: part("name")?,
        })
    }

    /// The parameters that csi-addons passes on to the driver.
    pub fn driver_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let parameters = self.spec.parameters.iter();
        parameters.filter(|(key, _)| !key.starts_with(SECRET_PARAMETER))
    }
}

impl View for NetworkFenceClass {
    const KIND: Kind = Kind::cluster(GROUP, VERSIONS, "NetworkFenceClass", "networkfenceclasses");
    const INDEXES: &'static [Index<Self>] = &[Self::OF_DRIVER];

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// A CSIAddonsNode: one driver's plugin on one node.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct AddonsNode {
    meta: Meta,
    /// The driver, while csi-addons can fence through this plugin.
    fences_for: Option<Text>,
    /// The driver's name for the node.
    pub node: Text,
    /// The addresses under which the storage system knows the node.
    pub cidrs: Vec<Text>,
}

impl AddonsNode {
    /// The plugins on a node.
    pub const ON_NODE: Index<Self> = Index {
        name: "node",
        keys: |plugin| vec![Key::cluster(plugin.node.clone())],
    };
    /// The plugins of a driver that are connected to csi-addons, and can fence.
    pub const FENCING_FOR: Index<Self> = Index {
        name: "fencing",
        keys: |plugin| {
            plugin
                .fences_for
                .iter()
                .cloned()
                .map(Key::cluster)
                .collect()
        },
    };
}

impl View for AddonsNode {
    const KIND: Kind = Kind::namespaced(GROUP, VERSIONS, "CSIAddonsNode", "csiaddonsnodes");
    const INDEXES: &'static [Index<Self>] = &[Self::ON_NODE, Self::FENCING_FOR];

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = crate::k8s::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    driver: WireDriver,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireDriver {
    name: Text,
    #[serde(rename = "nodeID")]
    node_id: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    state: Text,
    capabilities: Option<Vec<Text>>,
    network_fence_client_status: Vec<WireClients>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClients {
    // The CRD spells this field with a capital.
    #[serde(rename = "ClientDetails")]
    details: Option<Vec<WireClient>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClient {
    cidrs: Option<Vec<Text>>,
}

impl From<Wire> for AddonsNode {
    fn from(wire: Wire) -> Self {
        // csi-addons 0.8 lists no capabilities.
        let capable = wire
            .status
            .capabilities
            .is_none_or(|listed| listed.iter().any(|it| it.contains("NETWORK_FENCE")));
        let connected = wire.status.state == "Connected" && !wire.metadata.is_terminating();
        let classes = wire.status.network_fence_client_status.into_iter();
        let clients = classes.filter_map(|class| class.details).flatten();
        Self {
            meta: wire.metadata,
            fences_for: (connected && capable).then_some(wire.spec.driver.name),
            node: wire.spec.driver.node_id,
            cidrs: clients
                .filter_map(|client| client.cidrs)
                .flatten()
                .collect(),
        }
    }
}
