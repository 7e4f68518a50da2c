//! What a fence blocks, and where.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::Text;
use crate::k8s::secret_ref::SecretRef;

/// A storage system, as one CSI driver reaches it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    /// The CSI driver.
    pub driver: Text,
    /// The driver's name for the cluster, if it has one.
    #[serde(rename = "clusterID", default, skip_serializing_if = "str::is_empty")]
    pub cluster_id: Text,
    /// The Secret with the driver's credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<SecretRef>,
}

impl Storage {
    /// Whether the driver is ceph-csi's for RBD, under any prefix.
    pub fn is_rbd(&self) -> bool {
        self.driver.ends_with("rbd.csi.ceph.com")
    }

    /// Whether the driver is ceph-csi's for CephFS, under any prefix.
    pub fn is_cephfs(&self) -> bool {
        self.driver.ends_with("cephfs.csi.ceph.com")
    }

    /// Whether the driver is one of the two.
    pub fn is_ceph(&self) -> bool {
        self.is_rbd() || self.is_cephfs()
    }

    /// Whether `other` is the same driver and cluster, whatever its credentials.
    pub fn is(&self, other: &Self) -> bool {
        (&self.driver, &self.cluster_id) == (&other.driver, &other.cluster_id)
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cluster_id.as_str() {
            "" => f.write_str(&self.driver),
            cluster => write!(f, "cluster {cluster} of {}", self.driver),
        }
    }
}

/// Some entries in one storage system. Once recorded it never gains or loses one: an addition is
/// another block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    /// Where the entries are blocked.
    pub storage: Storage,
    /// Through which backend.
    pub via: Route,
    /// What is blocked.
    pub entries: Vec<BlockedEntry>,
    /// Planned, Confirmed or Lifted.
    pub state: BlockState,
}

impl Block {
    /// What is blocked.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().map(|blocked| blocked.entry)
    }

    /// The name of its NetworkFence, if that is its backend.
    pub fn network_fence(&self) -> Option<&Text> {
        match &self.via {
            Route::NetworkFence { name, .. } => Some(name),
            Route::Ceph { .. } => None,
        }
    }
}

/// The backend of a block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Route {
    /// A NetworkFence of csi-addons.
    NetworkFence {
        /// Its name.
        name: Text,
        /// Its NetworkFenceClass. If omitted, it names the driver and the Secret.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        class: Option<Text>,
    },
    /// Ceph's own blocklist.
    Ceph {
        /// The cluster's identity. Another cluster's answers are not believed.
        fsid: Text,
    },
}

/// The last thing that the backend confirmed about a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BlockState {
    /// Nothing yet.
    Planned,
    /// It is in force.
    Confirmed,
    /// It is gone.
    Lifted,
}

/// One entry of a block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockedEntry {
    /// What is blocked.
    #[serde(flatten)]
    pub entry: Entry,
    /// Set if someone else had already blocked it, until this time. The release restores that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prior_expiry: Option<Timestamp>,
}
