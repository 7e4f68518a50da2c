//! Pods.

use std::collections::BTreeMap;

use holdkeeper_core::selector_matches;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Readiness;
use crate::compat::protobuf;
use crate::{Freshness, Index, Key, Kind, Labels, Meta, Name, Selector, Text, View};

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
const POD_INDEX: &str = "apps.kubernetes.io/pod-index";

/// A Pod. A cluster may have 150,000, so add a field only if its memory is worth it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Pod {
    /// No annotations are kept, nor the labels in `implied`: match by [`Self::is_selected_by`].
    pub meta: Meta,
    /// Which labels were dropped from `meta` because its name implies their values.
    pub implied: ImpliedLabels,
    /// The node that it is bound to.
    pub node: Option<Name>,
    /// The phase.
    pub phase: PodPhase,
    /// The Ready condition.
    pub readiness: Readiness,
    /// Whether it mirrors a static pod, which the API cannot stop.
    pub mirror: bool,
    /// The value of [`Self::has_node_constraints`].
    pub choosy: bool,
    /// The claims that it mounts, including those of ephemeral volumes.
    pub claims: Box<[Text]>,
}

/// The labels that a StatefulSet derives from a pod's name. They are dropped from the view, so that
/// its pods have equal labels and share one allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ImpliedLabels {
    name: bool,
    index: bool,
}

impl ImpliedLabels {
    /// Takes out of a pod's labels those that have the value that its name implies.
    fn take(Meta { key, labels, .. }: &mut Meta) -> Self {
        let has = |label| {
            labels
                .get(label)
                .is_some_and(|value| Some(value) == implied_value(&key.name, label))
        };
        let implied = Self {
            name: has(POD_NAME),
            index: has(POD_INDEX),
        };
        labels.retain(|label| !implied.contains(label));
        implied
    }

    fn contains(self, label: &str) -> bool {
        (self.name && label == POD_NAME) || (self.index && label == POD_INDEX)
    }
}

fn implied_value<'a>(pod: &'a str, label: &str) -> Option<&'a str> {
    match label {
        POD_NAME => Some(pod),
        _ => pod.rsplit_once('-').map(|(_, ordinal)| ordinal),
    }
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PodPhase {
    /// Not yet started.
    #[default]
    Pending,
    /// Started.
    Running,
    /// All containers have exited with success.
    Succeeded,
    /// All containers have exited, and at least one failed.
    Failed,
    /// Anything else.
    #[serde(other)]
    Unknown,
}

impl Pod {
    /// The pods bound to a node.
    pub const ON_NODE: Index<Self> = Index {
        name: "node",
        keys: |pod| pod.node.iter().cloned().map(Key::cluster).collect(),
    };
    /// The pods that mount a claim.
    pub const USING_CLAIM: Index<Self> = Index {
        name: "claim",
        keys: |pod| pod.claim_keys().collect(),
    };

    /// The keys of the claims that the pod mounts.
    pub fn claim_keys(&self) -> impl Iterator<Item = Key> {
        self.claims
            .iter()
            .map(|claim| self.meta.key.sibling(claim.clone()))
    }

    /// Whether its labels meet every term of `selector`.
    pub fn is_selected_by(&self, selector: &Selector) -> bool {
        selector_matches(selector, |label| {
            if self.implied.contains(label) {
                implied_value(self.name(), label)
            } else {
                self.meta.labels.get(label)
            }
        })
    }

    /// Whether it has a node affinity, or a `nodeSelector` on anything but the operating system.
    pub fn has_node_constraints(&self) -> bool {
        self.choosy
    }

    /// Whether its phase is Succeeded or Failed.
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }
}

impl View for Pod {
    const KIND: Kind = Kind::namespaced("", &["v1"], "Pod", "pods");
    const INDEXES: &'static [Index<Self>] = &[Self::ON_NODE, Self::USING_CLAIM];
    const FIRST_LIST: Freshness = Freshness::AsWatched;
    const FROM_PROTOBUF: Option<fn(&[u8]) -> Option<Self>> = Some(protobuf::decode_pod);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = super::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    node_name: Option<Name>,
    node_selector: BTreeMap<Text, Text>,
    affinity: WireAffinity,
    volumes: Vec<WireVolume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireAffinity {
    node_affinity: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireVolume {
    name: Text,
    persistent_volume_claim: Option<WireClaim>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClaim {
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    phase: PodPhase,
    conditions: Readiness,
}

impl From<Wire> for Pod {
    fn from(
        Wire {
            mut metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        let claims =
            spec.volumes
                .into_iter()
                .filter_map(|volume| match volume.persistent_volume_claim {
                    Some(claim) => Some(claim.claim_name),
                    None => volume
                        .ephemeral
                        .map(|_| format!("{}-{}", metadata.key.name, volume.name).into()),
                });
        Self {
            claims: claims.collect(),
            choosy: spec.affinity.node_affinity.is_some()
                || spec
                    .node_selector
                    .keys()
                    .any(|key| key != "kubernetes.io/os"),
            node: spec.node_name,
            phase: status.phase,
            readiness: status.conditions,
            mirror: metadata.annotations.contains("kubernetes.io/config.mirror"),
            implied: ImpliedLabels::take(&mut metadata),
            meta: Meta {
                annotations: Labels::default(),
                ..metadata
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, labels: &Value) -> Pod {
        serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}})).unwrap()
    }

    #[test]
    fn the_pods_of_a_stateful_set_share_their_labels() {
        let [a, b] = ["0", "1"].map(|n| {
            let name = format!("db-{n}");
            pod(&name, &json!({"app": "db", POD_NAME: name, POD_INDEX: n}))
        });
        assert_eq!(a.meta.labels, b.meta.labels);
    }

    #[test]
    fn a_selector_sees_every_label_whether_implied_or_not() {
        let values = ["db-1", "db-2", "1", "2"];
        let label_sets = [
            json!({}),
            json!({POD_NAME: "db-1"}),
            json!({POD_INDEX: "1"}),
            json!({POD_NAME: "db-1", POD_INDEX: "1"}),
            json!({POD_NAME: "db-2", POD_INDEX: "2"}),
        ];
        for (labels, key) in label_sets
            .iter()
            .flat_map(|set| [(set, POD_NAME), (set, POD_INDEX)])
        {
            let whole: Labels = serde_json::from_value(labels.clone()).unwrap();
            let absent = json!({"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]});
            let equal = values.map(|value| json!({"matchLabels": {key: value}}));
            for json in equal.into_iter().chain([absent]) {
                let selector: Selector = serde_json::from_value(json.clone()).unwrap();
                let selected = pod("db-1", labels).is_selected_by(&selector);
                assert_eq!(selected, selector.matches(&whole), "{json} on {labels}");
            }
        }
    }
}
