//! PersistentVolumes.

use std::collections::BTreeMap;

use holdkeeper_core::pooled;
use serde::Deserialize;

use super::VolumeId;
use super::secret_ref::SecretRef;
use crate::{Freshness, Index, Kind, Labels, Meta, Name, Shared, Text, View};

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Volume {
    /// The metadata.
    pub meta: Meta,
    /// The StorageClass that it was provisioned from.
    pub class: Option<Name>,
    /// Whether several nodes may use it at once.
    pub shared: bool,
    /// Set if a CSI driver serves it.
    pub csi: Option<CsiSource>,
}

/// A PersistentVolume's `spec.csi`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WireCsi")]
pub struct CsiSource {
    /// The driver, and its ID for the volume.
    pub id: VolumeId,
    /// The RBD image, if the volume is one.
    pub image: Option<Box<str>>,
    /// Of `volumeAttributes`, those that say where in Ceph the volume lives.
    pub attributes: Labels,
    /// The most privileged Secret that the volume names.
    pub secret: Option<Shared<SecretRef>>,
}

/// The attributes that are read. The volumes of a pool have the same, and so share one set.
const ATTRIBUTES: [&str; 4] = ["clusterID", "fsName", "pool", "radosNamespace"];

impl Volume {
    /// The volumes behind an entry of a Node's `volumesInUse`.
    pub const IN_USE_AS: Index<Self> = Index {
        name: "in-use-as",
        keys: |volume| volume.csi.iter().map(|csi| csi.id.key()).collect(),
    };
}

impl View for Volume {
    const KIND: Kind = Kind::cluster("", &["v1"], "PersistentVolume", "persistentvolumes");
    const INDEXES: &'static [Index<Self>] = &[Self::IN_USE_AS];
    const FIRST_LIST: Freshness = Freshness::AsWatched;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    storage_class_name: Option<Name>,
    access_modes: Vec<Text>,
    csi: Option<CsiSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCsi {
    driver: Text,
    volume_handle: Text,
    volume_attributes: Option<BTreeMap<Text, Text>>,
    controller_publish_secret_ref: Option<Shared<SecretRef>>,
    controller_expand_secret_ref: Option<Shared<SecretRef>>,
    node_stage_secret_ref: Option<Shared<SecretRef>>,
}

impl From<WireCsi> for CsiSource {
    fn from(wire: WireCsi) -> Self {
        let mut attributes = wire.volume_attributes.unwrap_or_default();
        let is_static = attributes
            .get("staticVolume")
            .is_some_and(|value| value == "true");
        let image = attributes
            .get("imageName")
            .or(is_static.then_some(&wire.volume_handle));
        let image = image.map(|name| name.as_str().into());
        attributes.retain(|key, _| ATTRIBUTES.contains(&key.as_str()));
        Self {
            id: VolumeId::csi(&wire.driver, &wire.volume_handle),
            image,
            attributes: attributes.into(),
            secret: wire
                .controller_publish_secret_ref
                .or(wire.controller_expand_secret_ref)
                .or(wire.node_stage_secret_ref),
        }
    }
}

impl From<Wire> for Volume {
    fn from(Wire { mut metadata, spec }: Wire) -> Self {
        // Its claim and its attachments hold the same name, so intern it.
        metadata.key.name = pooled(metadata.key.name);
        Self {
            meta: metadata,
            class: spec.storage_class_name,
            shared: spec.access_modes.iter().any(|mode| mode.ends_with("Many")),
            csi: spec.csi,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn image(attributes: &Value) -> Option<Box<str>> {
        let csi =
            json!({"driver": "rbd", "volumeHandle": "handle", "volumeAttributes": attributes});
        serde_json::from_value::<CsiSource>(csi).unwrap().image
    }

    #[test]
    fn only_a_static_volume_has_its_handle_for_an_image() {
        assert_eq!(image(&json!({"imageName": "a"})), Some("a".into()));
        assert_eq!(
            image(&json!({"staticVolume": "true"})),
            Some("handle".into())
        );
        assert_eq!(image(&json!({"pool": "rbd"})), None);
    }
}
