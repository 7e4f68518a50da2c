//! The snapshot controller's work on a VolumeGroupSnapshot and its members.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::controller::{group_of, is_being_restored};
use super::objects::{
    GROUPS, SNAPSHOTS, add_finalizer, has_finalizer, is_deleted_with_snapshot, is_ready,
    remove_finalizers, set_error, set_status, volume_by_handle, volume_of,
};
use crate::object::Object;
use crate::simulation::mirror::{CLAIM, Mirror};

/// Marks the content of a group's member.
pub(super) const GROUP_HANDLE: &str = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle";

pub(super) fn pass(mirror: &mut Mirror) {
    for group in mirror.all(GROUPS.kind) {
        if group.is_terminating() {
            delete(mirror, &group);
        } else if group["spec"]["source"]["selector"].is_object() {
            advance(mirror, &group);
        }
    }
}

fn advance(mirror: &mut Mirror, group: &Value) {
    let first_volume = |mirror: &Mirror| Ok(volumes(mirror, group)?.remove(0));
    let Some(class) = GROUPS.class_of(mirror, group, first_volume) else {
        return;
    };
    let is_bound = group["status"][GROUPS.bound_field].is_string();
    let protection = GROUPS.key("-bound-protection");
    let Some(content) = GROUPS.content_of(mirror, group) else {
        if !is_bound && let Err(cause) = create_content(mirror, group, &class) {
            let message = format!("failed to create group snapshot content with error {cause}");
            set_error(mirror, group, &message, json!({"readyToUse": false}));
        }
        return;
    };
    if is_bound && !has_finalizer(group, &protection) {
        add_finalizer(mirror, group, &protection);
    } else if !(is_bound && is_ready(group)) {
        let mut complete = true;
        for cut in content.items("/status/volumeSnapshotInfoList") {
            complete &= add_member(mirror, group, &content, cut).is_some();
        }
        // The members exist by now, but nothing looks at whether they are ready.
        if complete {
            set_status(mirror, group, GROUPS.status_from(group, &content));
        }
    }
}

/// The volumes of the selected claims, Terminating ones too. `matchExpressions` is ignored.
fn volumes(mirror: &Mirror, group: &Value) -> Result<Vec<Arc<Value>>, String> {
    let labels = group["spec"]["source"]["selector"]["matchLabels"].as_object();
    let mut claims = mirror.all(CLAIM);
    claims.retain(|claim| {
        let mut labels = labels.into_iter().flatten();
        claim.namespace() == group.namespace()
            && labels.all(|(key, value)| claim.label(key) == value.as_str())
    });
    if claims.is_empty() {
        return Err("label selector for group snapshot not applied to any PVC".to_owned());
    }
    claims
        .iter()
        .map(|claim| volume_of(mirror, claim))
        .collect()
}

/// Unlike for a single snapshot, the claims get no finalizer.
fn create_content(mirror: &mut Mirror, group: &Value, class: &Value) -> Result<(), String> {
    let mut handles = Vec::new();
    for volume in volumes(mirror, group)? {
        let csi = &volume["spec"]["csi"];
        if csi.is_null() {
            return Err(format!(
                "cannot snapshot a non-CSI volume: {}",
                volume.name()
            ));
        }
        if csi["driver"] != class["driver"] {
            return Err(format!(
                "Volume CSI driver mismatch with the class: {}",
                volume.name()
            ));
        }
        handles.push(csi["volumeHandle"].clone());
    }
    mirror.create(&GROUPS.new_content(group, class, json!({"volumeHandles": handles})));
    Ok(())
}

/// Makes the VolumeSnapshot and the content for one volume of a group that is cut. `None` until both are whole.
fn add_member(
    mirror: &mut Mirror,
    group: &Value,
    group_content: &Value,
    cut: &Value,
) -> Option<()> {
    let digest = sha256(&format!("{}{}", group.uid(), cut.text("/volumeHandle")));
    let (name, content_name) = (
        format!("snapshot-{digest}"),
        format!("snapcontent-{digest}"),
    );
    let volume = volume_by_handle(mirror, &cut["volumeHandle"]).unwrap_or_default();
    if mirror
        .get(SNAPSHOTS.kind, group.namespace(), &name)
        .is_none()
    {
        mirror.create(&json!({
            "apiVersion": "snapshot.storage.k8s.io/v1",
            "kind": SNAPSHOTS.kind,
            "metadata": {
                "namespace": group.namespace(),
                "name": name,
                "finalizers": [SNAPSHOTS.key("-in-group-protection")],
                "ownerReferences": [{"apiVersion": group["apiVersion"], "kind": GROUPS.kind, "name": group.name(), "uid": group.uid()}],
            },
            "spec": {"source": {"persistentVolumeClaimName": volume.text("/spec/claimRef/name")}},
        }));
    }
    let member = mirror.get(SNAPSHOTS.kind, group.namespace(), &name)?;

    let handle = &group_content["status"]["volumeGroupSnapshotHandle"];
    if mirror.get(SNAPSHOTS.content, "", &content_name).is_none() {
        let source = json!({"volumeHandle": cut["volumeHandle"]});
        let content = SNAPSHOTS.new_content(&member, &group_content["spec"], source);
        let metadata = json!({"name": content_name, "annotations": {GROUP_HANDLE: handle}});
        let spec = json!({"sourceVolumeMode": volume["spec"]["volumeMode"]});
        mirror.create(&content.with(json!({"metadata": metadata, "spec": spec})));
    }
    let content = mirror.get(SNAPSHOTS.content, "", &content_name)?;

    let status = json!({
        "snapshotHandle": cut["snapshotHandle"],
        "volumeGroupSnapshotHandle": handle,
        "creationTime": cut["creationTime"],
        "restoreSize": cut["restoreSize"],
    });
    let bound = json!({SNAPSHOTS.bound_field: content_name});
    (set_status(mirror, &member, bound) && set_status(mirror, &content, status)).then_some(())
}

fn delete(mirror: &mut Mirror, group: &Value) {
    let mut members = mirror.all(SNAPSHOTS.kind);
    members.retain(|member| {
        member.namespace() == group.namespace() && group_of(member) == Some(group.name())
    });
    if members
        .iter()
        .any(|member| is_being_restored(mirror, member))
    {
        return;
    }
    let content = GROUPS.content_of(mirror, group);
    if let Some(content) = &content
        && !GROUPS.give_up(mirror, content)
    {
        return;
    }
    for member in members.iter().filter(|member| !member.is_terminating()) {
        mirror.delete_now(member);
    }
    if !content.is_some_and(|content| is_deleted_with_snapshot(&content)) {
        remove_finalizers(mirror, group, &[GROUPS.key("-bound-protection")]);
    }
}

fn sha256(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
