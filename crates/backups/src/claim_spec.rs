//! What a snapshot records about its claim, and the claim that is built from a snapshot.

use holdkeeper_api::backups::{Backup, VolumeSnapshot, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::VersionedAnnotation;
use holdkeeper_api::{Labels, Name, Quantity, Text, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The annotation that lets a claim of a `WaitForFirstConsumer` class be provisioned without a pod.
/// The provisioner removes it to ask for another node.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Larger labels are left out, since the cache holds the record of every snapshot.
const MAX_LABEL_BYTES: usize = 1024;

/// What is needed to create a claim like another, which may be gone by then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    /// `None` leaves the choice to the cluster's default.
    #[serde(rename = "storageClassName", skip_serializing_if = "Option::is_none")]
    pub class: Option<Text>,
    pub access_modes: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_mode: Option<Text>,
    #[serde(
        rename = "volumeAttributesClassName",
        skip_serializing_if = "Option::is_none"
    )]
    pub attributes_class: Option<Text>,
    pub size: Quantity,
    /// The claim's own labels. Empty in a record if they were too large.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl VersionedAnnotation for ClaimSpec {
    const ANNOTATION: &'static str = keys::CLAIM_SPEC;
}

/// A claim that is to be filled from a snapshot. Its name is the key that it is created under.
pub struct NewClaim<'a> {
    /// The name of a VolumeSnapshot in the claim's namespace.
    pub snapshot: &'a str,
    /// The snapshot's `restoreSize`. The provisioner refuses a smaller request.
    pub restore_size: Option<Quantity>,
    /// Gives the class, the modes and the least size. Its labels are not used.
    pub spec: &'a ClaimSpec,
    pub labels: &'a Labels,
    /// See [`SELECTED_NODE`].
    pub selected_node: Option<&'a str>,
}

impl ClaimSpec {
    pub fn of(claim: &Claim) -> Self {
        Self {
            class: claim.class.as_ref().map(Name::text),
            access_modes: claim.access_modes().map(Text::from).collect(),
            volume_mode: Some(claim.volume_mode().into()),
            attributes_class: claim.attributes_class.as_ref().map(Name::text),
            // The driver has refused an infeasible request, and would refuse it for a copy too.
            size: if claim.is_infeasible() {
                claim.capacity
            } else {
                claim.capacity.max(claim.requested)
            },
            labels: claim.meta.labels.clone(),
        }
    }

    /// `None` if the snapshot has no record, or one that is damaged or of an unknown version.
    pub fn recorded_on(snapshot: &Backup) -> Option<Self> {
        let spec = Self::read(&snapshot.meta).ok()?;
        spec.filter(|spec| !spec.access_modes.is_empty())
    }

    /// The value for [`keys::CLAIM_SPEC`].
    pub fn record(&self) -> String {
        let mut spec = self.clone();
        let labels = self.labels.iter();
        let bytes: usize = labels.map(|(key, value)| key.len() + value.len()).sum();
        if bytes > MAX_LABEL_BYTES {
            spec.labels = Labels::default();
        }
        spec.encode()
    }
}

impl NewClaim<'_> {
    /// The size that it requests.
    pub fn size(&self) -> Quantity {
        self.spec.size.max(self.restore_size.unwrap_or_default())
    }

    /// The manifest for [`Write::create`](holdkeeper_runtime::Write::create).
    pub fn manifest(&self) -> Value {
        let kind = VolumeSnapshot::KIND;
        let mut manifest = json!({
            "metadata": {"labels": self.labels},
            "spec": {
                "accessModes": self.spec.access_modes,
                "resources": {"requests": {"storage": self.size()}},
                "dataSource": {"apiGroup": kind.group, "kind": kind.name, "name": self.snapshot},
            },
        });
        for (field, value) in [
            ("storageClassName", &self.spec.class),
            ("volumeMode", &self.spec.volume_mode),
            ("volumeAttributesClassName", &self.spec.attributes_class),
        ] {
            if let Some(value) = value {
                manifest["spec"][field] = json!(value);
            }
        }
        if let Some(node) = self.selected_node {
            manifest["metadata"]["annotations"] = json!({SELECTED_NODE: node});
        }
        manifest
    }
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::backups::BackupView;

    use super::*;

    fn spec(labels: &Value) -> ClaimSpec {
        let claim = json!({
            "metadata": {"labels": labels},
            "spec": {
                "storageClassName": "fast", "volumeAttributesClassName": "gold",
                "accessModes": ["ReadWriteOnce", "ReadOnlyMany"], "volumeMode": "Block",
                "resources": {"requests": {"storage": "50Mi"}},
            },
        });
        ClaimSpec::of(&serde_json::from_value(claim).unwrap())
    }

    fn read(record: &str) -> Option<ClaimSpec> {
        let snapshot = json!({"metadata": {"annotations": {keys::CLAIM_SPEC: record}}});
        let snapshot: VolumeSnapshot = serde_json::from_value(snapshot).unwrap();
        ClaimSpec::recorded_on(snapshot.backup())
    }

    #[test]
    fn a_record_is_read_back_unless_it_is_damaged_or_of_another_version() {
        let small = spec(&json!({"app": "db"}));
        let record = small.record();
        assert_eq!(read(&record), Some(small));
        let large = spec(&json!({"app": "x".repeat(MAX_LABEL_BYTES)}));
        assert_eq!(read(&large.record()), Some(spec(&json!({}))));

        let later = record.replace(r#""format":1"#, r#""format":2"#);
        for record in [&later, "", "{}", r#"{"format":1}"#] {
            assert_eq!(read(record), None, "{record}");
        }
    }

    #[test]
    fn a_new_claim_is_no_smaller_than_its_snapshot_and_has_only_the_given_labels() {
        let claim = NewClaim {
            snapshot: "nightly",
            restore_size: "1Gi".parse().ok(),
            spec: &spec(&json!({"app": "db"})),
            labels: &[("scratch", "true")].into_iter().collect(),
            selected_node: Some("a"),
        };
        let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"});
        let expected = json!({
            "metadata": {"labels": {"scratch": "true"}, "annotations": {SELECTED_NODE: "a"}},
            "spec": {
                "storageClassName": "fast", "volumeAttributesClassName": "gold",
                "accessModes": ["ReadWriteOnce", "ReadOnlyMany"], "volumeMode": "Block",
                "resources": {"requests": {"storage": "1Gi"}}, "dataSource": source,
            },
        });
        assert_eq!(claim.manifest(), expected);
    }
}
