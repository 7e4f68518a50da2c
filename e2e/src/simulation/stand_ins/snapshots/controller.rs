//! The snapshot controller's work on a VolumeSnapshot.

use std::sync::Arc;

use serde_json::{Value, json};

use super::objects::{
    GROUPS, SNAPSHOTS, add_finalizer, edit, has_finalizer, is_deleted_with_snapshot, is_ready,
    remove_finalizers, set_error, set_status, source_claim, volume_of,
};
use crate::object::{Object, quantity};
use crate::simulation::mirror::{CLAIM, Mirror};

const CLAIM_PROTECTION: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

pub(super) fn pass(mirror: &mut Mirror) {
    for snapshot in mirror.all(SNAPSHOTS.kind) {
        if snapshot.is_terminating() {
            delete(mirror, &snapshot);
        } else if snapshot["spec"]["source"]["persistentVolumeClaimName"].is_string() {
            release_claim(mirror, &snapshot);
            advance(mirror, &snapshot);
        } else if let Some(name) = snapshot["spec"]["source"]["volumeSnapshotContentName"].as_str()
        {
            bind(mirror, &snapshot, name);
        }
    }
    for content in mirror.all(SNAPSHOTS.content) {
        if content["spec"][SNAPSHOTS.reference_field]["uid"].is_string()
            && !content.is_terminating()
        {
            add_finalizer(mirror, &content, &SNAPSHOTS.key("content-bound-protection"));
        }
    }
}

/// The name of the group that owns a snapshot.
pub(super) fn group_of(snapshot: &Value) -> Option<&str> {
    let mut owners = snapshot.items("/metadata/ownerReferences").iter();
    owners.find(|owner| owner["kind"] == GROUPS.kind)?["name"].as_str()
}

/// Whether a claim waits to be filled from the snapshot.
pub(super) fn is_being_restored(mirror: &Mirror, snapshot: &Value) -> bool {
    mirror.all(CLAIM).iter().any(|claim| {
        claim.namespace() == snapshot.namespace()
            && claim["status"]["phase"] == "Pending"
            && claim["spec"]["dataSource"]["kind"] == SNAPSHOTS.kind
            && claim["spec"]["dataSource"]["name"] == snapshot.name()
    })
}

fn advance(mirror: &mut Mirror, snapshot: &Value) {
    let class = if group_of(snapshot).is_some() {
        None
    } else {
        let volume = |mirror: &Mirror| volume_of(mirror, &*claim_of(mirror, snapshot)?);
        let Some(class) = SNAPSHOTS.class_of(mirror, snapshot, volume) else {
            return;
        };
        Some(class)
    };
    let source_protection = SNAPSHOTS.key("-as-source-protection");
    if !has_finalizer(snapshot, &source_protection) {
        add_finalizer(mirror, snapshot, &source_protection);
        return;
    }
    let unready = json!({"readyToUse": false});
    let is_bound = snapshot["status"][SNAPSHOTS.bound_field].is_string();
    match (SNAPSHOTS.content_of(mirror, snapshot), class) {
        (Some(content), _) => follow(mirror, snapshot, &content, is_bound),
        (None, _) if is_bound && is_ready(snapshot) => {
            set_error(
                mirror,
                snapshot,
                "VolumeSnapshotContent is missing",
                unready,
            );
        }
        (None, Some(class)) if !is_bound => {
            if let Err(cause) = create_content(mirror, snapshot, &class) {
                let message = format!("Failed to create snapshot content with error {cause}");
                set_error(mirror, snapshot, &message, unready);
            }
        }
        (None, _) => {}
    }
}

/// Binds a pre-provisioned snapshot to the content that it names, if that names it in turn.
fn bind(mirror: &mut Mirror, snapshot: &Value, content: &str) {
    let class = &snapshot["spec"]["volumeSnapshotClassName"];
    if class.is_string() && (SNAPSHOTS.class_of(mirror, snapshot, |_| Err(String::new()))).is_none()
    {
        return;
    }
    let content = match pre_provisioned(mirror, snapshot, content) {
        Ok(content) => content,
        Err(cause) => return set_error(mirror, snapshot, cause, json!({"readyToUse": false})),
    };
    let source_protection = SNAPSHOTS.key("-as-source-protection");
    if !has_finalizer(snapshot, &source_protection) {
        add_finalizer(mirror, snapshot, &source_protection);
    } else if is_bound_to(&content, snapshot) {
        let is_bound = snapshot["status"][SNAPSHOTS.bound_field].is_string();
        follow(mirror, snapshot, &content, is_bound);
    } else {
        let mut spec = json!({SNAPSHOTS.reference_field: {"uid": snapshot.uid()}});
        if class.is_string() {
            spec["volumeSnapshotClassName"] = class.clone();
        }
        edit(mirror, &content, json!({"spec": spec}));
    }
}

fn pre_provisioned(
    mirror: &Mirror,
    snapshot: &Value,
    name: &str,
) -> Result<Arc<Value>, &'static str> {
    let content = mirror.get(SNAPSHOTS.content, "", name);
    let content = content.ok_or("VolumeSnapshotContent is missing")?;
    if !content["spec"]["source"]["snapshotHandle"].is_string() {
        return Err("VolumeSnapshotContent is dynamically provisioned");
    }
    let reference = &content["spec"][SNAPSHOTS.reference_field];
    if reference["name"] != snapshot.name()
        || reference["namespace"] != snapshot.namespace()
        || !["", snapshot.uid()].contains(&reference.text("/uid"))
    {
        return Err("VolumeSnapshotContent is bound to a different snapshot");
    }
    Ok(content)
}

fn is_bound_to(content: &Value, snapshot: &Value) -> bool {
    content["spec"][SNAPSHOTS.reference_field]["uid"] == snapshot.uid()
}

/// The claim that has the source's name now, whichever had it when the snapshot was asked for.
fn claim_of(mirror: &Mirror, snapshot: &Value) -> Result<Arc<Value>, String> {
    let name = source_claim(snapshot);
    mirror
        .get(CLAIM, snapshot.namespace(), name)
        .ok_or_else(|| format!("failed to retrieve PVC {name}"))
}

fn create_content(mirror: &mut Mirror, snapshot: &Value, class: &Value) -> Result<(), String> {
    let claim = claim_of(mirror, snapshot)?;
    if claim.is_terminating() && !has_finalizer(&claim, CLAIM_PROTECTION) {
        return Err("cannot add finalizer on claim because it is being deleted".to_owned());
    }
    // Before any look at the volume, so even a claim that can never be snapshotted is held.
    if !add_finalizer(mirror, &claim, CLAIM_PROTECTION) {
        return Ok(());
    }
    let volume = volume_of(mirror, &claim)?;
    let handle = volume["spec"]["csi"]["volumeHandle"]
        .as_str()
        .ok_or_else(|| {
            format!(
                "cannot find CSI PersistentVolumeSource for volume {}",
                volume.name()
            )
        })?;
    let content = SNAPSHOTS.new_content(snapshot, class, json!({"volumeHandle": handle}));
    let mode = &volume["spec"]["volumeMode"];
    mirror.create(&content.with(json!({"spec": {"sourceVolumeMode": mode}})));
    Ok(())
}

fn follow(mirror: &mut Mirror, snapshot: &Value, content: &Value, is_bound: bool) {
    let protection = SNAPSHOTS.key("-bound-protection");
    if is_bound && is_deleted_with_snapshot(content) && !has_finalizer(snapshot, &protection) {
        add_finalizer(mirror, snapshot, &protection);
    } else if !(is_bound && is_ready(snapshot)) {
        let mut status = SNAPSHOTS.status_from(snapshot, content);
        status["restoreSize"] = content["status"]["restoreSize"]
            .as_u64()
            .map(|size| quantity(size.into()))
            .into();
        if let Some(group) = group_of(snapshot) {
            status["volumeGroupSnapshotName"] = group.into();
        }
        set_status(mirror, snapshot, status);
    }
}

/// Frees the claim, unless a snapshot of that name is unready. A deleted one does not count itself.
/// Returns whether nothing is left to write.
fn release_claim(mirror: &mut Mirror, snapshot: &Value) -> bool {
    let claim = claim_of(mirror, snapshot).ok();
    let Some(claim) = claim.filter(|claim| has_finalizer(claim, CLAIM_PROTECTION)) else {
        return true;
    };
    let in_use = mirror.all(SNAPSHOTS.kind).iter().any(|other| {
        other.namespace() == claim.namespace()
            && source_claim(other) == claim.name()
            && !is_ready(other)
            && !(snapshot.is_terminating() && other.uid() == snapshot.uid())
    });
    in_use || remove_finalizers(mirror, &claim, &[CLAIM_PROTECTION.to_owned()])
}

fn delete(mirror: &mut Mirror, snapshot: &Value) {
    let content = SNAPSHOTS.content_of(mirror, snapshot);
    let content = content.filter(|content| is_bound_to(content, snapshot));
    let group =
        group_of(snapshot).and_then(|name| mirror.get(GROUPS.kind, snapshot.namespace(), name));
    if group.is_some() || (content.is_some() && is_being_restored(mirror, snapshot)) {
        return;
    }
    let mut finalizers = vec![
        SNAPSHOTS.key("-as-source-protection"),
        SNAPSHOTS.key("-in-group-protection"),
    ];
    if let Some(content) = &content
        && !SNAPSHOTS.give_up(mirror, content)
    {
        return;
    }
    if !content.is_some_and(|content| is_deleted_with_snapshot(&content)) {
        finalizers.push(SNAPSHOTS.key("-bound-protection"));
    }
    if release_claim(mirror, snapshot) {
        remove_finalizers(mirror, snapshot, &finalizers);
    }
}
