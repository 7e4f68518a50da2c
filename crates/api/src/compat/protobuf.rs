//! The decoder behind `Pod::FROM_PROTOBUF`.
//!
//! The messages hold the fields that the Pod view reads, and serialize as the API server's JSON.
//! The tags are those of `core/v1/generated.proto` and `meta/v1/generated.proto` in Kubernetes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prost::Message;
use serde::de::DeserializeOwned;
use serde::ser::Error;
use serde::{Serialize, Serializer};

/// Decodes a Pod from protobuf into JSON, and from that into the view `T`.
pub fn decode_pod<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let json = serde_json::to_value(Pod::decode(bytes).ok()?).ok()?;
    serde_json::from_value(json).ok()
}

#[derive(Message, Serialize)]
struct Pod {
    #[prost(message, required, tag = 1)]
    metadata: ObjectMeta,
    #[prost(message, required, tag = 2)]
    spec: PodSpec,
    #[prost(message, required, tag = 3)]
    status: PodStatus,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectMeta {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 3)]
    namespace: String,
    #[prost(string, tag = 5)]
    uid: String,
    #[prost(string, tag = 6)]
    resource_version: String,
    #[prost(int64, tag = 7)]
    generation: i64,
    #[prost(message, required, tag = 8)]
    creation_timestamp: Time,
    #[prost(message, required, tag = 9)]
    deletion_timestamp: Time,
    #[prost(btree_map = "string, string", tag = 11)]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 12)]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 13)]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = 14)]
    finalizers: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 3)]
    name: String,
    #[prost(string, tag = 4)]
    uid: String,
    #[prost(string, tag = 5)]
    api_version: String,
    #[prost(bool, tag = 6)]
    controller: bool,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    #[prost(message, repeated, tag = 1)]
    volumes: Vec<Volume>,
    #[prost(btree_map = "string, string", tag = 7)]
    node_selector: BTreeMap<String, String>,
    #[prost(string, tag = 10)]
    #[serde(skip_serializing_if = "String::is_empty")]
    node_name: String,
    #[prost(message, required, tag = 18)]
    affinity: Affinity,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    #[prost(message, optional, tag = 1)]
    node_affinity: Option<Ignored>,
}

#[derive(Message, Serialize)]
struct Volume {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, required, tag = 2)]
    #[serde(flatten)]
    source: VolumeSource,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct VolumeSource {
    #[prost(message, optional, tag = 10)]
    persistent_volume_claim: Option<ClaimSource>,
    #[prost(message, optional, tag = 29)]
    ephemeral: Option<Ignored>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    #[prost(string, tag = 1)]
    claim_name: String,
}

#[derive(Message, Serialize)]
struct PodStatus {
    #[prost(string, tag = 1)]
    #[serde(skip_serializing_if = "String::is_empty")]
    phase: String,
    #[prost(message, repeated, tag = 2)]
    conditions: Vec<PodCondition>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodCondition {
    #[prost(string, tag = 1)]
    #[serde(rename = "type")]
    kind: String,
    #[prost(string, tag = 2)]
    status: String,
    #[prost(message, required, tag = 4)]
    last_transition_time: Time,
}

/// A message of which only the presence matters. It serializes as `{}`, where `()` would be `null`.
#[derive(Message, Serialize)]
struct Ignored {}

/// Empty where JSON has `null`.
#[derive(Message)]
struct Time {
    #[prost(int64, optional, tag = 1)]
    seconds: Option<i64>,
}

/// A time after [`Timestamp::MAX`] is clamped, as it is when read from JSON.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let clamped =
            |seconds: i64| Timestamp::from_second(seconds.min(Timestamp::MAX.as_second()));
        let time = self.seconds.map(clamped).transpose();
        time.map_err(S::Error::custom)?.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{View, k8s};

    #[test]
    fn empty_strings_empty_messages_and_times_mean_what_they_do_in_json() {
        let mut pod = Pod::default();
        pod.metadata.name = "db-0".into();
        pod.metadata.resource_version = "7".into();
        pod.metadata.creation_timestamp.seconds = Some(0);
        pod.spec.affinity.node_affinity = Some(Ignored {});
        pod.spec.volumes.push(Volume {
            name: "scratch".into(),
            source: VolumeSource {
                persistent_volume_claim: None,
                ephemeral: Some(Ignored {}),
            },
        });
        pod.status.conditions.push(PodCondition {
            kind: "Ready".into(),
            status: "True".into(),
            last_transition_time: Time {
                seconds: Some(i64::MAX),
            },
        });
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "9999-12-31T23:59:59Z"});
        let expected = serde_json::from_value(json!({
            "metadata": {"name": "db-0", "creationTimestamp": "1970-01-01T00:00:00Z"},
            "spec": {"affinity": {"nodeAffinity": {}}, "volumes": [{"name": "scratch", "ephemeral": {}}]},
            "status": {"conditions": [ready]},
        }));

        let decode = k8s::Pod::FROM_PROTOBUF.unwrap();
        let decoded = decode(&pod.encode_to_vec()).unwrap();
        assert_eq!(decoded, expected.unwrap());
        assert_eq!(decoded.meta.version, 7.into());
        assert_eq!(decode(&[0xff]), None);
    }
}
