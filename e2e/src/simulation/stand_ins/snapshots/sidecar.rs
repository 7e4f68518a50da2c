//! csi-snapshotter: asks the driver to cut and delete each content, again after every error.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::driver::{Answer, Driver};
use super::groups::GROUP_HANDLE;
use super::objects::{
    Family, GROUPS, SNAPSHOTS, edit, is_deleted_with_snapshot, is_ready, remove_finalizers,
    set_error, set_status, source_claim, volume_by_handle,
};
use crate::object::{Object, bytes};
use crate::simulation::mirror::Mirror;
use crate::simulation::{Backend, Failure};

pub(super) fn pass(mirror: &mut Mirror, driver: &mut Driver) {
    for content in mirror.all(GROUPS.content) {
        if is_to_go(&GROUPS, &content) {
            delete_group(mirror, driver, &content);
        } else if is_ready(&content) {
            mark_creation(mirror, &GROUPS, &content, false);
        } else {
            cut_group(mirror, driver, &content);
        }
    }
    for content in mirror.all(SNAPSHOTS.content) {
        if is_to_go(&SNAPSHOTS, &content) {
            delete(mirror, driver, &content);
        } else if is_ready(&content) {
            mark_creation(mirror, &SNAPSHOTS, &content, false);
        } else if content["spec"]["source"]["volumeHandle"].is_string() {
            cut(mirror, driver, &content);
        } else if let Some(handle) = content["spec"]["source"]["snapshotHandle"].as_str() {
            import(mirror, driver, &content, handle);
        }
    }
}

/// A content stays until its snapshot is deleted, and while the driver may be cutting it.
fn is_to_go(family: &Family, content: &Value) -> bool {
    let has = |suffix| content.annotation(&family.key(suffix)).is_some();
    let never_bound = content["spec"][family.reference_field]["uid"].is_null();
    content.is_terminating() && (never_bound || (has("-being-deleted") && !has("-being-created")))
}

/// Returns whether the mark already was as wanted.
fn mark_creation(mirror: &mut Mirror, family: &Family, content: &Value, wanted: bool) -> bool {
    let mark = family.key("-being-created");
    let settled = content.annotation(&mark).is_some() == wanted;
    if !settled {
        let annotations = json!({mark: wanted.then_some("yes")});
        edit(
            mirror,
            content,
            json!({"metadata": {"annotations": annotations}}),
        );
    }
    settled
}

/// The VolumeSnapshot of a content, or its bare name and UID once it is gone.
fn snapshot_of(mirror: &Mirror, content: &Value) -> Arc<Value> {
    let reference = &content["spec"][SNAPSHOTS.reference_field];
    mirror
        .get(
            SNAPSHOTS.kind,
            reference.text("/namespace"),
            reference.text("/name"),
        )
        .filter(|snapshot| snapshot.uid() == reference["uid"])
        .unwrap_or_else(|| Arc::new(json!({"metadata": reference})))
}

/// Calls the driver for a cut, and writes any error. Returns the time of the cut once there is one.
fn ask_for_cut(
    mirror: &mut Mirror,
    driver: &mut Driver,
    family: &Family,
    content: &Value,
    claims: &[&str],
    work: impl FnOnce(&dyn Backend) -> Result<(), Failure> + Send + 'static,
) -> Option<Timestamp> {
    mirror.wants_retry = true;
    // The mark comes first, so that the content outlasts the call.
    if driver.is_cut_due(content) && !mark_creation(mirror, family, content, true) {
        return None;
    }
    let (code, cause) = match driver.cut(content, claims, work) {
        Answer::Done(time) => return Some(time),
        Answer::Pending => return None,
        Answer::Failed(message) => ("Internal", Some(message)),
        Answer::TimedOut => ("DeadlineExceeded", None),
    };
    if mark_creation(mirror, family, content, cause.is_none()) {
        let cause = cause.as_deref().unwrap_or("context deadline exceeded");
        let message = format!("Failed to create snapshot: rpc error: code = {code} desc = {cause}");
        set_error(mirror, content, &message, json!({"readyToUse": false}));
    }
    None
}

fn cut(mirror: &mut Mirror, driver: &mut Driver, content: &Value) {
    let volume = volume_by_handle(mirror, &content["spec"]["source"]["volumeHandle"]);
    // The content of another driver's class is addressed to a sidecar that does not run.
    if volume
        .as_ref()
        .is_some_and(|volume| volume["spec"]["csi"]["driver"] != content["spec"]["driver"])
    {
        return;
    }
    let snapshot = snapshot_of(mirror, content);
    let claim = source_claim(&snapshot);
    let size = volume.as_deref().map(size);
    let handle = format!("snap-{}", snapshot.uid());
    let is_member = content.annotation(GROUP_HANDLE).is_some();
    let work = {
        let handle = handle.clone();
        move |backend: &dyn Backend| {
            // A member was cut with its group.
            if is_member {
                return Ok(());
            }
            let volume = volume.ok_or("the volume does not exist")?;
            backend.create_snapshot(&handle, &volume)
        }
    };
    let is_cut = content["status"]["snapshotHandle"].is_string();
    if is_member && !is_cut {
        return;
    }
    let Some(time) = ask_for_cut(mirror, driver, &SNAPSHOTS, content, &[claim], work) else {
        return;
    };
    let mut status = json!({"readyToUse": driver.is_ready(claim), "error": null});
    if !is_cut {
        status["snapshotHandle"] = handle.into();
        status["creationTime"] = nanoseconds(time);
        status["restoreSize"] = size.into();
    }
    if content["status"].with(&status) == content["status"] {
        mark_creation(mirror, &SNAPSHOTS, content, false);
    } else {
        set_status(mirror, content, status);
    }
}

/// Asks the driver about the snapshot that a pre-provisioned content names.
fn import(mirror: &mut Mirror, driver: &Driver, content: &Value, handle: &str) {
    mirror.wants_retry = true;
    let Some(stored) = driver.find(handle) else {
        let message = format!("Failed to check snapshot content: cannot find snapshot {handle}");
        return set_error(mirror, content, &message, json!({"readyToUse": false}));
    };
    let status = json!({
        "snapshotHandle": handle,
        "creationTime": nanoseconds(stored.cut),
        "restoreSize": stored.size,
        "readyToUse": driver.is_ready(&stored.claim),
        "error": null,
    });
    set_status(mirror, content, status);
}

fn delete(mirror: &mut Mirror, driver: &mut Driver, content: &Value) {
    mirror.wants_retry = true;
    // A member's storage is freed only with its group's.
    if is_deleted_with_snapshot(content)
        && content["status"]["volumeGroupSnapshotHandle"].is_null()
        && let Some(handle) = content["status"]["snapshotHandle"].as_str()
    {
        let claim = driver.find(handle).map(|stored| stored.claim);
        let (claim, handle) = (claim.unwrap_or_default(), handle.to_owned());
        let work = move |backend: &dyn Backend| backend.delete_snapshot(&handle);
        // A failure is written nowhere.
        if !matches!(driver.delete(content, &[&claim], work), Answer::Done(_)) {
            return;
        }
    }
    remove_finalizers(
        mirror,
        content,
        &[SNAPSHOTS.key("content-bound-protection")],
    );
}

fn group_volumes(mirror: &Mirror, content: &Value) -> Vec<Arc<Value>> {
    let handles = content.items("/spec/source/volumeHandles").iter();
    handles
        .filter_map(|handle| volume_by_handle(mirror, handle))
        .collect()
}

fn claims_of(volumes: &[Arc<Value>]) -> Vec<&str> {
    volumes
        .iter()
        .map(|volume| volume.text("/spec/claimRef/name"))
        .collect()
}

fn member_handle(group_content: &Value, volume: &Value) -> String {
    let volume = volume.text("/spec/csi/volumeHandle");
    format!("snap-{}-{volume}", group_content.uid())
}

fn cut_group(mirror: &mut Mirror, driver: &mut Driver, content: &Value) {
    let volumes = group_volumes(mirror, content);
    let complete = volumes.len() == content.items("/spec/source/volumeHandles").len();
    let member = |volume: &Arc<Value>| (member_handle(content, volume), volume.clone());
    let members: Vec<_> = volumes.iter().map(member).collect();
    let work = move |backend: &dyn Backend| {
        if !complete {
            return Err("a volume does not exist".to_owned());
        }
        let mut members = members.iter();
        members.try_for_each(|(handle, volume)| backend.create_snapshot(handle, volume))
    };
    let Some(time) = ask_for_cut(mirror, driver, &GROUPS, content, &claims_of(&volumes), work)
    else {
        return;
    };
    let describe = |volume: &Arc<Value>| {
        json!({
            "volumeHandle": volume.text("/spec/csi/volumeHandle"),
            "snapshotHandle": member_handle(content, volume),
            "creationTime": nanoseconds(time),
            "restoreSize": size(volume),
        })
    };
    let status = json!({
        "volumeGroupSnapshotHandle": format!("group-{}", content.uid()),
        "volumeSnapshotInfoList": volumes.iter().map(describe).collect::<Vec<_>>(),
        "creationTime": format!("{time:.0}"),
        "readyToUse": true,
        "error": null,
    });
    set_status(mirror, content, status);
}

fn delete_group(mirror: &mut Mirror, driver: &mut Driver, content: &Value) {
    mirror.wants_retry = true;
    if is_deleted_with_snapshot(content) && is_ready(content) {
        let volumes = group_volumes(mirror, content);
        let members = content.items("/status/volumeSnapshotInfoList").to_vec();
        let work = move |backend: &dyn Backend| {
            let mut handles = members.iter().map(|member| member.text("/snapshotHandle"));
            handles.try_for_each(|handle| backend.delete_snapshot(handle))
        };
        if !matches!(
            driver.delete(content, &claims_of(&volumes), work),
            Answer::Done(_)
        ) {
            return;
        }
    }
    remove_finalizers(mirror, content, &[GROUPS.key("content-bound-protection")]);
}

fn size(volume: &Value) -> u64 {
    u64::try_from(bytes(volume.text("/spec/capacity/storage"))).expect("a size of 64 bits")
}

fn nanoseconds(time: Timestamp) -> Value {
    i64::try_from(time.as_nanosecond())
        .expect("a time of 64 bits")
        .into()
}
