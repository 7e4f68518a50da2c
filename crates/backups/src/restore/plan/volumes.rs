//! The steps that change a PersistentVolume. Each is conditional on the version that was read live.

use holdkeeper_api::backups::keys;
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Key, View, Wait};
use serde_json::{Value, json};

use super::claims;
use super::planner::Planner;
use crate::restore::journal::{ClaimSwap, VolumeRecord};
use crate::restore::live::{LiveVolume, RETAIN};
use crate::restore::reasons;
use crate::restore::step::{Check, Step};

/// Makes the volume outlive its claim.
pub fn retain(restore: &Key, volume: &LiveVolume) -> Step {
    let patch = json!({
        "metadata": {
            "labels": {keys::RESTORE: keys::label_value(&restore.name)},
            "annotations": {keys::RETAINED_FOR: restore.to_string()},
        },
        "spec": {"persistentVolumeReclaimPolicy": RETAIN},
    });
    Step::patch(volume, patch, "set its reclaim policy to Retain")
}

/// Gives the volume its reclaim policy back. If its claim is gone, Kubernetes may then destroy it.
pub fn give_back(volume: &LiveVolume, record: &VolumeRecord) -> Step {
    let policy = &record.reclaim_policy;
    let patch = json!({
        "metadata": {"labels": {keys::RESTORE: null}, "annotations": {keys::RETAINED_FOR: null}},
        "spec": {"persistentVolumeReclaimPolicy": policy},
    });
    Step::patch(
        volume,
        patch,
        format!("set its reclaim policy back to {policy}"),
    )
}

/// Reserves the volume for the next claim of this name, once the claim that holds it is gone. A claim
/// that loses its volume becomes Lost for good.
pub fn reserve(volume: &LiveVolume, claim: &Key) -> Step {
    let holder = volume.spec.claim_ref.as_ref().and_then(|it| {
        let key = Key::new(it.namespace.clone(), it.name.clone());
        Some(Check::ClaimGone(key, it.uid.clone()?))
    });
    let summary = format!("reserve it for the claim {}", claim.name);
    Step::patch(volume, claim_ref(claim, &Value::Null), summary).only_if(holder)
}

/// Points the volume at its deleted claim again, so that no other can bind to it.
pub fn unreserve(volume: &LiveVolume, record: &VolumeRecord, restore: &Key) -> Step {
    let claim = restore.sibling(record.claim.name.clone());
    let patch = claim_ref(&claim, &json!(record.claim.uid));
    Step::patch(volume, patch, "withdraw its reservation")
}

fn claim_ref(claim: &Key, uid: &Value) -> Value {
    json!({"spec": {"claimRef": {
        "apiVersion": "v1",
        "kind": Claim::KIND.name,
        "namespace": claim.namespace,
        "name": claim.name,
        "uid": uid,
        "resourceVersion": null,
    }}})
}

/// Takes the next step towards a claim of `swap`'s name on `volume`, for a name that has no claim.
pub fn bind(planner: &mut Planner, swap: &ClaimSwap, record: &VolumeRecord, volume: &LiveVolume) {
    let key = planner.key_of(&swap.name);
    planner.take(if volume.is_reserved_for(&key.namespace, &key.name) {
        claims::create(planner, swap, record, volume)
    } else {
        reserve(volume, &key)
    });
}

pub fn lost(planner: &Planner, record: &VolumeRecord) -> Wait {
    let message = format!(
        "the volume {} has been deleted, or taken from the restore",
        record.name
    );
    let wait = reasons::VOLUME_LOST.wait(planner.subject(), message);
    wait.behind(LiveVolume::KIND.object(&Key::cluster(record.name.clone())))
}
