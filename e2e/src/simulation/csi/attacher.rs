//! external-attacher: carries out each VolumeAttachment.
//!
//! Its finalizer keeps a deleted attachment, and the PersistentVolume, until the volume is detached.

use std::time::Duration;

use serde_json::{Value, json};

use super::{CsiDriver, Settings};
use crate::object::Object;
use crate::simulation::Backend;
use crate::simulation::mirror::{ATTACHMENT, Mirror, VOLUME};

const FINALIZER_PREFIX: &str = "external-attacher/";
const VOLUME_NAME: &str = "/spec/source/persistentVolumeName";
const DETACHING: Duration = Duration::from_millis(200);

impl CsiDriver {
    /// Makes each deleted VolumeAttachment stay Terminating, and attached.
    pub fn hold_detaching(&self) {
        self.0.change(|world| world.csi.detaching_held = true);
    }

    /// Ends [`Self::hold_detaching`].
    pub fn release_detaching(&self) {
        self.0.change(|world| world.csi.detaching_held = false);
    }
}

pub(super) fn pass(mirror: &mut Mirror, settings: &Settings) {
    for attachment in mirror.all(ATTACHMENT) {
        if !attachment.is_terminating() {
            attach(mirror, settings, &attachment);
        } else if !settings.detaching_held {
            detach(mirror, settings, &attachment);
        }
    }
    for volume in mirror.all(VOLUME) {
        if volume.is_terminating() && !has_attachment(mirror, &volume) {
            release(mirror, &volume);
        }
    }
}

pub(super) fn has_attachment(mirror: &Mirror, volume: &Value) -> bool {
    mirror
        .all(ATTACHMENT)
        .iter()
        .any(|attachment| attachment.text(VOLUME_NAME) == volume.name())
}

fn attach(mirror: &mut Mirror, settings: &Settings, attachment: &Value) {
    let Some(volume) = mirror.get(VOLUME, "", attachment.text(VOLUME_NAME)) else {
        return;
    };
    if attachment["status"]["attached"] == true || volume.is_terminating() {
        return;
    }
    let driver = attachment
        .text("/spec/attacher")
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    // Each write brings on another pass.
    if let Some(bare) = [&volume, attachment].into_iter().find(|o| !is_protected(o)) {
        let mut finalizers = bare.items("/metadata/finalizers").to_vec();
        finalizers.push(format!("{FINALIZER_PREFIX}{driver}").into());
        return set_finalizers(mirror, bare, &finalizers);
    }
    let node = attachment.text("/spec/nodeName");
    if mirror.check(settings.ledger.attach(&volume, node)) {
        mirror.patch_status(attachment, json!({"attached": true}));
    }
}

fn detach(mirror: &mut Mirror, settings: &Settings, attachment: &Value) {
    if !is_protected(attachment)
        || !mirror.has_lasted(format!("detach {}", attachment.uid()), DETACHING)
    {
        return;
    }
    let node = attachment.text("/spec/nodeName");
    let detached = mirror
        .get(VOLUME, "", attachment.text(VOLUME_NAME))
        .map_or(Ok(()), |volume| settings.ledger.detach(&volume, node));
    if mirror.check(detached) {
        release(mirror, attachment);
    }
}

fn is_ours(finalizer: &Value) -> bool {
    finalizer
        .as_str()
        .is_some_and(|name| name.starts_with(FINALIZER_PREFIX))
}

fn is_protected(object: &Value) -> bool {
    object.items("/metadata/finalizers").iter().any(is_ours)
}

fn release(mirror: &mut Mirror, object: &Value) {
    if is_protected(object) {
        let mut finalizers = object.items("/metadata/finalizers").to_vec();
        finalizers.retain(|finalizer| !is_ours(finalizer));
        set_finalizers(mirror, object, &finalizers);
    }
}

fn set_finalizers(mirror: &mut Mirror, object: &Value, finalizers: &[Value]) {
    let version = &object["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
    mirror.patch(object, &patch);
}
