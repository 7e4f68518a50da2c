//! A Pod in protobuf. The tags are those of Kubernetes' `core/v1/generated.proto`.
//!
//! It fills the same `Wire` structs as JSON does, field by field, so a field that is added to them
//! does not compile until it is read here too.

use std::collections::BTreeMap;

use prost::Message;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde::de::value::{Error, StrDeserializer};

use super::{PodPhase, Wire, WireAffinity, WireClaim, WireSpec, WireStatus, WireVolume};
use crate::k8s::WireCondition;
use crate::meta::protobuf::{ObjectMeta, Time, Unreadable};

pub fn decode(bytes: &[u8]) -> Option<super::Pod> {
    let pod = Pod::decode(bytes).ok()?;
    let wire = Wire {
        metadata: pod.metadata.read().ok()?,
        spec: pod.spec.read(),
        status: pod.status.read().ok()?,
    };
    Some(wire.into())
}

#[derive(Message)]
struct Pod {
    #[prost(message, required, tag = 1)]
    metadata: ObjectMeta,
    #[prost(message, required, tag = 2)]
    spec: PodSpec,
    #[prost(message, required, tag = 3)]
    status: PodStatus,
}

#[derive(Message)]
struct PodSpec {
    #[prost(message, repeated, tag = 1)]
    volumes: Vec<Volume>,
    #[prost(btree_map = "string, string", tag = 7)]
    node_selector: BTreeMap<String, String>,
    #[prost(string, tag = 10)]
    node_name: String,
    #[prost(message, required, tag = 18)]
    affinity: Affinity,
}

#[derive(Message)]
struct Affinity {
    #[prost(message, optional, tag = 1)]
    node_affinity: Option<()>,
}

#[derive(Message)]
struct Volume {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, required, tag = 2)]
    source: VolumeSource,
}

#[derive(Message)]
struct VolumeSource {
    #[prost(message, optional, tag = 10)]
    persistent_volume_claim: Option<ClaimSource>,
    #[prost(message, optional, tag = 29)]
    ephemeral: Option<()>,
}

#[derive(Message)]
struct ClaimSource {
    #[prost(string, tag = 1)]
    claim_name: String,
}

#[derive(Message)]
struct PodStatus {
    #[prost(string, tag = 1)]
    phase: String,
    #[prost(message, repeated, tag = 2)]
    conditions: Vec<PodCondition>,
}

#[derive(Message)]
struct PodCondition {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 2)]
    status: String,
    #[prost(message, required, tag = 4)]
    last_transition_time: Time,
}

impl PodSpec {
    fn read(self) -> WireSpec {
        let selector = self.node_selector.into_iter();
        WireSpec {
            node_name: given(&self.node_name).map(Into::into),
            node_selector: selector.map(|(k, v)| (k.into(), v.into())).collect(),
            affinity: WireAffinity {
                node_affinity: self.affinity.node_affinity.map(|()| IgnoredAny),
            },
            volumes: self.volumes.into_iter().map(Volume::read).collect(),
        }
    }
}

impl Volume {
    fn read(self) -> WireVolume {
        WireVolume {
            name: self.name.into(),
            persistent_volume_claim: self.source.persistent_volume_claim.map(|claim| WireClaim {
                claim_name: claim.claim_name.into(),
            }),
            ephemeral: self.source.ephemeral.map(|()| IgnoredAny),
        }
    }
}

impl PodStatus {
    fn read(self) -> Result<WireStatus, Unreadable> {
        let phase = given(&self.phase).map(StrDeserializer::<Error>::new);
        let phase = phase.map(PodPhase::deserialize).transpose();
        let conditions = self.conditions.into_iter().map(PodCondition::read);
        Ok(WireStatus {
            phase: phase.map_err(|_| Unreadable)?.unwrap_or_default(),
            conditions: conditions.collect::<Result<Vec<_>, _>>()?.into(),
        })
    }
}

impl PodCondition {
    fn read(self) -> Result<WireCondition, Unreadable> {
        Ok(WireCondition {
            r#type: self.kind.into(),
            status: self.status.into(),
            last_transition_time: self.last_transition_time.read()?,
        })
    }
}

/// Protobuf has an empty string where JSON has no field.
fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
