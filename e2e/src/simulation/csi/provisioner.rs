//! external-provisioner 6.2: makes a volume for each claim, empty or from a snapshot.

mod source;

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value, json};

use self::source::Source;
use super::code::RpcError;
use super::reclaimer::{FINALIZER, PROVISIONED_BY};
use super::{CsiCall, GrpcCode, Settings};
use crate::fixtures::ZONE_LABEL;
use crate::object::{Object, bytes, now, quantity};
use crate::simulation::Backend;
use crate::simulation::mirror::{CLAIM, CLASS, Mirror, NODE, POD, VOLUME};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

#[derive(Default)]
pub(super) struct Memory {
    /// The snapshots that have the provisioner's finalizer.
    protected: HashSet<Source>,
    /// Each claim's UID with each failure that it has an Event for.
    reported: HashSet<(String, String)>,
    /// Volumes that no node was selected for take the zones in turn.
    turn: usize,
}

/// Why a claim got no volume.
enum Refusal {
    /// It is tried again as it is.
    Retry(String),
    /// The selected node is given up, so that the scheduler picks another.
    Reschedule(String),
}

pub(super) fn pass(mirror: &mut Mirror, settings: &Settings) {
    let memory = &mut *settings.provisioner.borrow_mut();
    for claim in mirror.all(CLAIM) {
        if claim["status"]["phase"] == "Bound" || settings.is_paused(&claim) {
            continue;
        }
        match provision(mirror, settings, memory, &claim) {
            Ok(()) => {}
            Err(Refusal::Retry(cause)) => {
                report(mirror, memory, &claim, &cause);
                mirror.wants_retry = true;
            }
            Err(Refusal::Reschedule(cause)) => {
                report(mirror, memory, &claim, &cause);
                let version = &claim["metadata"]["resourceVersion"];
                let metadata =
                    json!({"resourceVersion": version, "annotations": {SELECTED_NODE: null}});
                mirror.patch(&claim, &json!({"metadata": metadata}));
            }
        }
    }
    // A claim that was deleted before it got its volume leaves the finalizer behind.
    let protected = &mut memory.protected;
    protected.retain(|source| source.is_awaited(mirror) || !source.protect(mirror, false));
    for pod in mirror.all(POD) {
        let unbound = pod
            .condition("PodScheduled")
            .is_some_and(|condition| condition.text("/message").contains("PersistentVolumeClaim"));
        if unbound && let Some((_, volume)) = mirror.mounts(&pod).unwrap_or_default().first() {
            mirror.nudge(format!("schedule {}", pod.uid()), volume);
        }
    }
}

fn provision(
    mirror: &mut Mirror,
    settings: &Settings,
    memory: &mut Memory,
    claim: &Value,
) -> Result<(), Refusal> {
    // The volume controller sets this annotation when it wants a volume made.
    let Some(driver) = claim.annotation("volume.kubernetes.io/storage-provisioner") else {
        return Ok(());
    };
    let class = claim
        .annotation("volume.beta.kubernetes.io/storage-class")
        .unwrap_or(claim.text("/spec/storageClassName"));
    let Some(class) = mirror.get(CLASS, "", class) else {
        return Ok(());
    };
    let node = claim.annotation(SELECTED_NODE).filter(|n| !n.is_empty());
    if claim.is_terminating()
        || !claim.text("/spec/volumeName").is_empty()
        || mirror.get(VOLUME, "", &volume_name(claim)).is_some()
        || (class["volumeBindingMode"] == "WaitForFirstConsumer" && node.is_none())
    {
        return Ok(());
    }

    let source = Source::of(claim);
    let mut handle = None;
    if let Some(source) = &source {
        handle = Some(
            source
                .handle(mirror, claim, driver)
                .map_err(Refusal::Retry)?,
        );
        if !source.protect(mirror, true) {
            return Ok(());
        }
        memory.protected.insert(source.clone());
    }
    let refusal = |error: RpcError| {
        let may_work_elsewhere = error.code == GrpcCode::ResourceExhausted && settings.zonal;
        if may_work_elsewhere && node.is_some() {
            Refusal::Reschedule(error.to_string())
        } else {
            Refusal::Retry(error.to_string())
        }
    };
    settings.answer(CsiCall::CreateVolume).map_err(refusal)?;

    let mut volume = new_volume(settings, claim, &class, driver);
    if settings.zonal {
        let snapshot = handle.as_deref().and_then(|h| settings.ledger.snapshot(h));
        let home = snapshot.map(|snapshot| snapshot.zone);
        let zone = match node {
            Some(node) => zone_of(mirror, node)?,
            None => home.clone().unwrap_or_else(|| next_zone(mirror, memory)),
        };
        if home.is_some_and(|home| home != zone) {
            let message = format!("the snapshot cannot be reached from the zone {zone}");
            return Err(refusal(RpcError::new(GrpcCode::ResourceExhausted, message)));
        }
        let within = json!({"key": ZONE_LABEL, "operator": "In", "values": [zone]});
        volume["spec"]["nodeAffinity"] =
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [within]}]}});
    }
    let created = settings.ledger.create_volume(&volume, handle.as_deref());
    mirror.check(created.clone());
    created.map_err(|failure| refusal(RpcError::new(GrpcCode::Internal, failure)))?;
    if source.is_none_or(|source| source.protect(mirror, false)) {
        mirror.create(&volume);
    }
    Ok(())
}

fn zone_of(mirror: &Mirror, node: &str) -> Result<String, Refusal> {
    let found = mirror.get(NODE, "", node);
    let found = found.ok_or_else(|| Refusal::Reschedule(format!("node {node} is not found")))?;
    let zone = found.label(ZONE_LABEL).map(str::to_owned);
    zone.ok_or_else(|| Refusal::Retry(format!("node {node} has no topology label")))
}

fn next_zone(mirror: &Mirror, memory: &mut Memory) -> String {
    let nodes = mirror.all(NODE);
    let zones: BTreeSet<_> = nodes.iter().filter_map(|n| n.label(ZONE_LABEL)).collect();
    memory.turn += 1;
    let zone = zones.iter().copied().cycle().nth(memory.turn);
    zone.unwrap_or_default().to_owned()
}

fn volume_name(claim: &Value) -> String {
    format!("pvc-{}", claim.uid())
}

fn new_volume(settings: &Settings, claim: &Value, class: &Value, driver: &str) -> Value {
    let parameters = &class["parameters"];
    let mut attributes: Map<_, _> = parameters.as_object().cloned().unwrap_or_default();
    attributes.retain(|key, _| !key.starts_with("csi.storage.k8s.io/"));
    if driver.ends_with("rbd.csi.ceph.com") {
        attributes
            .entry("imageName")
            .or_insert(format!("csi-vol-{}", claim.uid()).into());
    }
    let secret = |part: &str| {
        parameters[format!("csi.storage.k8s.io/provisioner-secret-{part}")]
            .as_str()
            .unwrap_or("")
    };
    let spec = &claim["spec"];
    let requested = spec.text("/resources/requests/storage");
    let size = settings.granularity.map_or_else(
        || requested.to_owned(),
        |unit| quantity(bytes(requested).next_multiple_of(unit)),
    );
    json!({
        "apiVersion": "v1",
        "kind": VOLUME,
        "metadata": {
            "name": volume_name(claim),
            "finalizers": [FINALIZER],
            "annotations": {
                PROVISIONED_BY: driver,
                "volume.kubernetes.io/provisioner-deletion-secret-name": secret("name"),
                "volume.kubernetes.io/provisioner-deletion-secret-namespace": secret("namespace"),
            },
        },
        "spec": {
            "accessModes": spec["accessModes"],
            "capacity": {"storage": size},
            "claimRef": reference(claim),
            "csi": {"driver": driver, "volumeHandle": format!("vol-{}", claim.uid()), "volumeAttributes": attributes},
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "storageClassName": class.name(),
            "volumeAttributesClassName": spec["volumeAttributesClassName"],
            "volumeMode": spec["volumeMode"],
        },
    })
}

fn reference(claim: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": CLAIM, "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()})
}

/// An Event is all that shows a failure.
fn report(mirror: &mut Mirror, memory: &mut Memory, claim: &Value, cause: &str) {
    let key = (claim.uid().to_owned(), cause.to_owned());
    if memory.reported.insert(key) {
        mirror.create(&json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": claim.namespace(), "generateName": "provisioner."},
            "involvedObject": reference(claim),
            "type": "Warning",
            "reason": "ProvisioningFailed",
            "message": format!("failed to provision volume: {cause}"),
            "lastTimestamp": now(),
        }));
    }
}
