//! Whether a StatefulSet can be deleted, with orphan propagation, without harm to its pods.

use std::sync::Arc;

use holdkeeper_api::k8s::{Pod, StatefulSet};
use holdkeeper_api::{Flags, View, Wait};
use jiff::Timestamp;

use crate::{flags, reasons};

pub fn is_safe_to_delete(
    set: &StatefulSet,
    pods: &[Arc<Pod>],
    flags: &Flags,
    now: Timestamp,
) -> bool {
    check_deletable(set, pods).is_ok() && check_settled(set, pods, flags, now).is_ok()
}

/// Fails if the StatefulSet has a controller or a finalizer, or is rolling out.
pub fn check_deletable(set: &StatefulSet, pods: &[Arc<Pod>]) -> Result<(), Wait> {
    if let Some(owner) = set.meta.controller() {
        let message = format!(
            "the {} {} manages it, so its claim templates are left alone",
            owner.kind, owner.name
        );
        return Err(reasons::STATEFUL_SET_OWNED.wait(set.object_ref(), message));
    }
    if let Some(finalizer) = set.meta.lifecycle.finalizers.first() {
        let message = format!("deleting it would set off the finalizer {finalizer}");
        return Err(reasons::STATEFUL_SET_HAS_FINALIZER.wait(set.object_ref(), message));
    }
    let wait = |cause: &str| {
        let message = format!("its claim templates wait, since {cause}");
        reasons::ROLLOUT.wait(set.object_ref(), message)
    };
    if set.meta.is_terminating() || set.observed_generation < set.meta.lifecycle.generation {
        return Err(wait("its controller has yet to act on its last change"));
    }
    // Check the pods, not the status, which can hide a rollout under `OnDelete` or a partition.
    let mut present = 0;
    for (pod, ordinal) in members(set, pods) {
        let owner = pod.meta.controller();
        let problem = if !set.ordinals.contains(&ordinal) || pod.meta.is_terminating() {
            "is on its way out"
        } else if owner.is_none_or(|owner| owner.uid != set.meta.uid) {
            "has not been adopted"
        } else if pod.meta.labels.get("controller-revision-hash") != Some(&set.update_revision) {
            "runs an older revision"
        } else {
            present += 1;
            continue;
        };
        return Err(wait(&format!("the pod {} {problem}", pod.name())).behind(pod.object_ref()));
    }
    if present < set.ordinals.len() {
        return Err(wait("some of its pods do not exist yet"));
    }
    Ok(())
}

/// The pods that a StatefulSet has or would adopt, with their ordinals.
pub fn members<'a>(
    set: &'a StatefulSet,
    pods: &'a [Arc<Pod>],
) -> impl Iterator<Item = (&'a Pod, u32)> {
    let selected = pods.iter().filter(|pod| pod.is_selected_by(&set.selector));
    selected.filter_map(|pod| Some((&**pod, set.ordinal_of(pod.name())?)))
}

/// Waits until the StatefulSet and its pods are `volumes.recreate-settle` old. The garbage
/// collector does not orphan a pod that it first sees after its owner is gone, but deletes it.
pub fn check_settled(
    set: &StatefulSet,
    pods: &[Arc<Pod>],
    flags: &Flags,
    now: Timestamp,
) -> Result<(), Wait> {
    let subject = || set.object_ref();
    let settle = flags
        .get(&flags::RECREATE_SETTLE)
        .map_err(|wait| wait.holding_up(subject()))?;
    let creation_times = members(set, pods).map(|(pod, _)| pod.meta.created.time());
    let settled = settle.after(creation_times.fold(set.meta.created.time(), Ord::max));
    if now < settled {
        let message = "it or one of its pods is too new for a re-creation";
        return Err(reasons::SETTLING.wait(subject(), message).until(settled));
    }
    Ok(())
}
