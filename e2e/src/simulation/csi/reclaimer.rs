//! external-provisioner's other half: deletes each volume that is Released under the policy `Delete`.

use serde_json::{Value, json};

use super::{CsiCall, Settings, attacher};
use crate::object::Object;
use crate::simulation::Backend;
use crate::simulation::mirror::{Mirror, VOLUME};

pub(super) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Keeps a PersistentVolume of the policy `Delete` until its storage is freed.
pub(super) const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

pub(super) fn pass(mirror: &mut Mirror, settings: &Settings) {
    for volume in mirror.all(VOLUME) {
        if volume.annotation(PROVISIONED_BY).is_none() {
            continue;
        }
        if volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete" {
            protect(mirror, &volume, false);
        } else if volume["status"]["phase"] == "Released" {
            reclaim(mirror, settings, &volume);
        } else if volume["status"]["phase"] == "Bound" && !volume.is_terminating() {
            protect(mirror, &volume, true);
        }
    }
}

/// Like the real one, it acts on its copy of the volume, and does not read it again.
fn reclaim(mirror: &mut Mirror, settings: &Settings, volume: &Value) {
    if (volume.is_terminating() && !is_protected(volume))
        || attacher::has_attachment(mirror, volume)
    {
        return;
    }
    if settings.answer(CsiCall::DeleteVolume).is_err()
        || !mirror.check(settings.ledger.delete_volume(volume))
    {
        return;
    }
    // The deletion brings on another pass, which removes the finalizer.
    if volume.is_terminating() {
        protect(mirror, volume, false);
    } else {
        mirror.delete_now(volume);
    }
}

fn is_protected(volume: &Value) -> bool {
    let mut finalizers = volume.items("/metadata/finalizers").iter();
    finalizers.any(|finalizer| finalizer == FINALIZER)
}

fn protect(mirror: &mut Mirror, volume: &Value, wanted: bool) {
    if is_protected(volume) != wanted {
        let mut finalizers = volume.items("/metadata/finalizers").to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        finalizers.extend(wanted.then(|| FINALIZER.into()));
        let version = &volume["metadata"]["resourceVersion"];
        let metadata = json!({"resourceVersion": version, "finalizers": finalizers});
        mirror.patch(volume, &json!({"metadata": metadata}));
    }
}
