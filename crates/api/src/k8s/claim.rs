//! PersistentVolumeClaims.

use holdkeeper_core::pooled;
use jiff::Timestamp;
use serde::Deserialize;

use crate::{Freshness, Kind, Meta, Name, Quantity, Text, View};

/// Where two fields of the spec are kept among the annotations, since [`Claim`] cannot gain a field.
/// The API server allows no such keys. The usual values are left out, and so take no memory.
const ACCESS_MODES: &str = "/spec/accessModes";
const VOLUME_MODE: &str = "/spec/volumeMode";
const USUAL_ACCESS_MODE: &str = "ReadWriteOnce";
const USUAL_VOLUME_MODE: &str = "Filesystem";

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Claim {
    /// The metadata.
    pub meta: Meta,
    /// Whether it has a volume.
    pub phase: ClaimPhase,
    /// The volume that it is bound to.
    pub volume: Option<Text>,
    /// The StorageClass; the legacy annotation wins over the field, as in Kubernetes.
    pub class: Option<Name>,
    /// The size asked for.
    pub requested: Quantity,
    /// The size that it has; zero while unbound.
    pub capacity: Quantity,
    /// The size that an expansion is or was working towards; zero if there has been none.
    pub allocated: Quantity,
    /// `status.allocatedResourceStatuses.storage`, such as `NodeResizePending`.
    pub resize_status: Option<Name>,
    /// The VolumeAttributesClass asked for.
    pub attributes_class: Option<Name>,
    /// The VolumeAttributesClass in force.
    pub current_attributes_class: Option<Name>,
    /// A change of attributes class that is under way.
    pub modification: Option<Box<ModifyVolume>>,
    /// The conditions that are true.
    pub conditions: Box<[ClaimCondition]>,
    /// What it is filled from; kept only until it is bound.
    pub source: Option<Box<DataSource>>,
}

/// Whether a claim has a volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ClaimPhase {
    /// It is bound to a volume.
    Bound,
    /// Its volume no longer exists.
    Lost,
    /// It is not bound yet.
    #[default]
    #[serde(other)]
    Pending,
}

/// A condition of a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ClaimCondition {
    /// `Resizing`, `FileSystemResizePending` and so on.
    #[serde(rename = "type")]
    pub kind: Text,
    /// The message from the driver or the kubelet.
    pub message: Text,
    /// When it became true.
    #[serde(
        rename = "lastTransitionTime",
        deserialize_with = "holdkeeper_core::deserialize_clamped_time"
    )]
    pub since: Option<Timestamp>,
    status: Text,
}

/// A change of a claim's VolumeAttributesClass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ModifyVolume {
    /// The class that the driver is moving to.
    #[serde(rename = "targetVolumeAttributesClassName")]
    pub target: Text,
    /// `Pending`, `InProgress` or `Infeasible`.
    pub status: Text,
}

/// The object that a claim is filled from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct DataSource {
    /// Its kind, such as `VolumeSnapshot`.
    pub kind: Text,
    /// Its namespace, if that is not the claim's.
    pub namespace: Option<Text>,
    /// Its name.
    pub name: Text,
}

impl Claim {
    /// `spec.accessModes`.
    pub fn access_modes(&self) -> impl Iterator<Item = &str> {
        let joined = self.meta.annotations.get(ACCESS_MODES);
        joined.unwrap_or(USUAL_ACCESS_MODE).split(',')
    }

    /// `spec.volumeMode`: `Filesystem` or `Block`.
    pub fn volume_mode(&self) -> &str {
        let mode = self.meta.annotations.get(VOLUME_MODE);
        mode.unwrap_or(USUAL_VOLUME_MODE)
    }

    /// Whether it is bound, its request exceeds its capacity, and the expansion is not infeasible.
    pub fn is_expanding(&self) -> bool {
        self.phase == ClaimPhase::Bound && self.requested > self.capacity && !self.is_infeasible()
    }

    /// Whether the driver has permanently refused to expand it to the present request.
    pub fn is_infeasible(&self) -> bool {
        // Before Kubernetes 1.31 the states ended in `Failed`.
        let refused = |state: &str| state.ends_with("Infeasible") || state.ends_with("Failed");
        self.resize_status.as_deref().is_some_and(refused)
            && self.requested > self.capacity
            && [Quantity::ZERO, self.requested].contains(&self.allocated)
    }

    /// Whether the volume has grown to the present request, and only its file system has not.
    pub fn awaits_node(&self) -> bool {
        let on_node = match self.resize_status.as_deref() {
            Some(state) => matches!(state, "NodeResizePending" | "NodeResizeInProgress"),
            None => self.condition("FileSystemResizePending").is_some(),
        };
        on_node && (self.allocated == Quantity::ZERO || self.allocated >= self.requested)
    }

    /// The condition of this type, if it is true.
    pub fn condition(&self, kind: &str) -> Option<&ClaimCondition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == kind)
    }
}

impl View for Claim {
    const KIND: Kind = Kind::namespaced(
        "",
        &["v1"],
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
    );
    const FIRST_LIST: Freshness = Freshness::AsWatched;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

type Wire = super::wire::Wire<WireSpec, WireStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    access_modes: Vec<Text>,
    volume_mode: Text,
    volume_name: Option<Text>,
    storage_class_name: Option<Text>,
    volume_attributes_class_name: Option<Text>,
    resources: WireResources,
    data_source: Option<Box<DataSource>>,
    data_source_ref: Option<Box<DataSource>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireResources {
    requests: WireStorage<Quantity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStorage<T: Default> {
    storage: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: ClaimPhase,
    capacity: WireStorage<Quantity>,
    allocated_resources: WireStorage<Quantity>,
    allocated_resource_statuses: WireStorage<Option<Text>>,
    current_volume_attributes_class_name: Option<Text>,
    modify_volume_status: Option<Box<ModifyVolume>>,
    conditions: Vec<ClaimCondition>,
}

impl From<Wire> for Claim {
    fn from(
        Wire {
            mut metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        for (key, value, usual) in [
            (
                ACCESS_MODES,
                &*spec.access_modes.join(","),
                USUAL_ACCESS_MODE,
            ),
            (VOLUME_MODE, &*spec.volume_mode, USUAL_VOLUME_MODE),
        ] {
            if !value.is_empty() && value != usual {
                metadata.annotations = metadata.annotations.iter().chain([(key, value)]).collect();
            }
        }
        let non_empty = |name: Option<Text>| name.filter(|name| !name.is_empty());
        let named = |name| non_empty(name).map(Name::from);
        let legacy_class = metadata
            .annotations
            .get("volume.beta.kubernetes.io/storage-class");
        let conditions = status.conditions.into_iter();
        Self {
            phase: status.phase,
            volume: non_empty(spec.volume_name).map(pooled),
            class: named(legacy_class.map(Text::from).or(spec.storage_class_name)),
            requested: spec.resources.requests.storage,
            capacity: status.capacity.storage,
            allocated: status.allocated_resources.storage,
            resize_status: named(status.allocated_resource_statuses.storage),
            attributes_class: named(spec.volume_attributes_class_name),
            current_attributes_class: named(status.current_volume_attributes_class_name),
            modification: status.modify_volume_status,
            conditions: conditions
                .filter(|condition| condition.status == "True")
                .collect(),
            source: spec
                .data_source_ref
                .or(spec.data_source)
                .filter(|_| status.phase == ClaimPhase::Pending),
            meta: metadata,
        }
    }
}
