//! VolumeAttachments.

use holdkeeper_core::pooled;
use serde::Deserialize;

use crate::{Freshness, Index, Key, Kind, Meta, Name, Text, View};

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct VolumeAttachment {
    /// The metadata.
    pub meta: Meta,
    /// The driver's name.
    pub driver: Name,
    /// The node.
    pub node: Name,
    /// The PersistentVolume; none for an inline volume.
    pub volume: Option<Text>,
    /// Whether the driver has confirmed the attachment.
    pub attached: bool,
}

impl VolumeAttachment {
    /// The attachments to a node.
    pub const ON_NODE: Index<Self> = Index {
        name: "node",
        keys: |attachment| vec![Key::cluster(attachment.node.clone())],
    };
    /// The attachments of a PersistentVolume.
    pub const OF_VOLUME: Index<Self> = Index {
        name: "volume",
        keys: |attachment| {
            attachment
                .volume
                .iter()
                .cloned()
                .map(Key::cluster)
                .collect()
        },
    };
}

impl View for VolumeAttachment {
    const KIND: Kind = Kind::cluster(
        "storage.k8s.io",
        &["v1"],
        "VolumeAttachment",
        "volumeattachments",
    );
    const INDEXES: &'static [Index<Self>] = &[Self::ON_NODE, Self::OF_VOLUME];
    const FIRST_LIST: Freshness = Freshness::AsWatched;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = super::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    attacher: Name,
    node_name: Name,
    source: WireSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSource {
    persistent_volume_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    attached: bool,
}

impl From<Wire> for VolumeAttachment {
    fn from(wire: Wire) -> Self {
        Self {
            meta: wire.metadata,
            driver: wire.spec.attacher,
            node: wire.spec.node_name,
            volume: wire.spec.source.persistent_volume_name.map(pooled),
            attached: wire.status.attached,
        }
    }
}
