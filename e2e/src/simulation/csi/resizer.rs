//! external-resizer 2.2.1. It grows volumes, and leaves their file systems to the kubelets.
//!
//! ```text
//! ControllerResizeInProgress ─► NodeResizePending ─► NodeResizeInProgress ─► done
//!        │        ▲                     ▲                     │
//!        ▼        │ another request     └─ NodeResizeInfeasible ◄┘
//! ControllerResizeInfeasible
//! ```

use serde_json::{Value, json};

use super::claim::{
    self, ALLOCATED, CAPACITY, REQUEST, RESIZE_CONDITIONS, RESIZE_STATE, condition, conditions,
};
use super::code::RpcError;
use super::queue::{Outcome, Queue};
use super::{CsiCall, Expansion, GrpcCode, Settings, modifier};
use crate::object::{Object, bytes};
use crate::simulation::Backend;
use crate::simulation::mirror::{CLAIM, Mirror, VOLUME};

const VOLUME_SIZE: &str = "/spec/capacity/storage";

/// What the resizer loses when it restarts.
#[derive(Default)]
pub(super) struct Memory {
    expansions: Queue,
    modifications: Queue,
}

pub(super) fn pass(mirror: &mut Mirror, settings: &Settings) {
    let Memory {
        expansions,
        modifications,
    } = &mut *settings.resizer.borrow_mut();
    for claim in mirror.all(CLAIM) {
        let volume = mirror.get(VOLUME, "", claim.text("/spec/volumeName"));
        let Some(volume) = volume.filter(|volume| volume["spec"]["csi"].is_object()) else {
            continue;
        };
        if claim["status"]["phase"] != "Bound" || settings.is_paused(&claim) {
            expansions.forget(&claim);
            modifications.forget(&claim);
            continue;
        }
        if modifier::has_work(&claim) {
            modifications.sync(mirror, &claim, &[modifier::WANTED], |mirror, may_turn| {
                modifier::modify(mirror, settings, &claim, &volume, may_turn)
            });
        }
        if let Some(claim) = mirror.get(CLAIM, claim.namespace(), claim.name())
            && claim.text(REQUEST) != claim.text(CAPACITY)
            && bytes(claim.text(REQUEST)) > bytes(claim.text(CAPACITY))
        {
            let watched = [REQUEST, RESIZE_STATE, CAPACITY];
            expansions.sync(mirror, &claim, &watched, |mirror, may_turn| {
                match target(&claim, &volume, may_turn) {
                    Some(size) => expand(mirror, settings, &claim, &volume, size)
                        .unwrap_or(Outcome::Interrupted),
                    None => Outcome::Done,
                }
            });
        }
    }
}

/// The size to ask the driver for; `None` while it is the kubelet's turn.
///
/// An expansion that may have begun is finished first, whatever the claim has asked for since.
fn target<'a>(claim: &'a Value, volume: &Value, may_turn: bool) -> Option<&'a str> {
    let request = claim.text(REQUEST);
    let begun = Some(claim.text(ALLOCATED)).filter(|size| !size.is_empty());
    let begun = begun.unwrap_or(request);
    let has = |size| bytes(volume.text(VOLUME_SIZE)) >= bytes(size);
    match claim.text(RESIZE_STATE) {
        "NodeResizePending" | "NodeResizeInProgress" => {
            (!has(request) && !has(begun)).then_some(begun)
        }
        "NodeResizeInfeasible" => Some(begun),
        "ControllerResizeInProgress" if !may_turn => Some(begun),
        _ if has(request) => Some(begun),
        _ => Some(request),
    }
}

/// Records the target, calls the driver and records its answer. `None` if a write was refused.
fn expand(
    mirror: &mut Mirror,
    settings: &Settings,
    claim: &Value,
    volume: &Value,
    size: &str,
) -> Option<Outcome> {
    let resizing = [condition("Resizing", "")];
    let status = if bytes(claim.text(ALLOCATED)) == bytes(size) {
        // A retry renews the condition's time, and keeps the state and any error.
        json!({"conditions": conditions(claim, &[], &resizing)})
    } else {
        json!({
            "allocatedResources": {"storage": size},
            "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"},
            "conditions": conditions(claim, &RESIZE_CONDITIONS, &resizing),
        })
    };
    let claim = claim::write(mirror, claim, status)?;

    if let Err(error) = call_driver(mirror, settings, volume, bytes(size)) {
        let failed = [claim::resize_error("ControllerResizeError", &error)];
        if error.code.refuses_size() {
            let status = claim::resizing(&claim, "ControllerResizeInfeasible", &failed);
            return claim::write(mirror, &claim, status).map(|_| Outcome::Infeasible);
        }
        if error.code.is_final() {
            let status = json!({"conditions": conditions(&claim, &[], &failed)});
            claim::write(mirror, &claim, status)?;
        }
        return Some(Outcome::Failed(error.code));
    }

    // A kubelet acts once the volume is larger than the claim, and the state is `NodeResizePending`.
    if bytes(volume.text(VOLUME_SIZE)) < bytes(size)
        && !mirror.patch(volume, &json!({"spec": {"capacity": {"storage": size}}}))
    {
        return None;
    }
    let status = match settings.expansion {
        Expansion::ControllerOnly => claim::resized(&claim, size),
        Expansion::Online | Expansion::OnMount => {
            let pending = condition("FileSystemResizePending", "the node has yet to act");
            claim::resizing(&claim, "NodeResizePending", &[pending])
        }
    };
    claim::write(mirror, &claim, status).map(|_| Outcome::Done)
}

fn call_driver(
    mirror: &mut Mirror,
    settings: &Settings,
    volume: &Value,
    size: u128,
) -> Result<(), RpcError> {
    settings.answer(CsiCall::ControllerExpandVolume)?;
    if settings.max_size.is_some_and(|max| size > max) {
        let message = "the size is beyond the driver's limit";
        return Err(RpcError::new(GrpcCode::OutOfRange, message));
    }
    let result = settings.ledger.expand(volume, size);
    mirror.check(result.clone());
    result.map_err(|failure| RpcError::new(GrpcCode::Internal, failure))
}
