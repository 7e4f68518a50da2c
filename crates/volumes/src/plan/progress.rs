//! Derives a claim's state from its status, once its size or attributes class has been requested.

use std::fmt::Write as _;

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{ClaimState, Request};
use holdkeeper_api::{Quantity, Reason, Severity, View, Wait};

use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use super::selection;
use crate::observed::CandidateClaim;
use crate::reasons;

/// The state of a requested change, with the reason and the message of its wait.
type ChangeProgress = (ClaimState, Reason, String);

pub fn report(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>, request: Option<&Request>) {
    let candidate = plan.candidate;
    let claim = &*candidate.claim;
    let request_is_ours = request.is_some_and(|request| request.size == Some(claim.requested));
    let (mut changes, mut warning) = (Vec::new(), None);
    // Someone else's expansion holds up growth by usage, so it is reported like one of ours.
    let holds_up_growth = plan.growth.is_some()
        && claim.requested > claim.capacity
        && !request_is_ours
        && plan.rule.size <= Some(claim.capacity);
    if let Some(desired) = holds_up_growth
        .then_some(claim.requested)
        .or(plan.rule.size)
    {
        changes.extend(expansion(candidate, desired, request_is_ours));
        warning = not_lowered(claim, desired, request_is_ours);
        if claim.capacity > desired {
            plan.state = plan.state.min(ClaimState::Larger);
        }
    }
    if let Some(class) = &plan.rule.volume_attributes_class_name {
        changes.extend(modification(claim, class));
    }

    let began = ["Resizing", "FileSystemResizePending", "ModifyingVolume"]
        .into_iter()
        .filter_map(|kind| claim.condition(kind)?.since)
        .min();
    // Prefer the time in our annotation: resizers reset their condition at each retry.
    let began = request
        .filter(|request| request_is_ours || request.size.is_none())
        .map(|request| request.at)
        .or(began);
    // A file system grows only while mounted, so time without a pod does not count as stalled.
    let began = if claim.awaits_node() {
        let pods = candidate.pods.iter();
        let mounted = pods.map(|pod| pod.meta.created.time()).min();
        began.zip(mounted).map(|(began, at)| began.max(at))
    } else {
        began
    };
    let stalls_at = began.and_then(|began| input.stalls_at(began));
    for (mut state, mut reason, mut message) in changes {
        match stalls_at.filter(|_| reason.severity == Severity::Progress) {
            Some(stalls_at) if stalls_at <= input.now => {
                (state, reason) = (ClaimState::Stalled, reasons::STALLED);
                message = format!("stalled: {message}");
            }
            Some(stalls_at) => plan.requeue_at = Some(stalls_at),
            None => {}
        }
        plan.add_wait(state, reason.wait(claim.object_ref(), message));
    }
    plan.waits.extend(warning);
}

/// Whether the resizer would act on a lower request: its last CSI call has definitely failed, or it
/// has made none for this request. It retries a call that may still be running with the same size.
pub fn accepts_lower_request(claim: &Claim) -> bool {
    let has_started = if claim.allocated == Quantity::ZERO {
        // Without the feature `RecoverVolumeExpansionFailure`, only the conditions show it.
        claim.condition("Resizing").is_some() || claim.awaits_node()
    } else {
        claim.allocated >= claim.requested
    };
    claim.is_infeasible() || has_failed(claim) || !has_started
}

fn has_failed(claim: &Claim) -> bool {
    claim.condition("ControllerResizeError").is_some() && !claim.awaits_node()
}

/// Warns that the volume may yet grow beyond what the policy asks for.
fn not_lowered(claim: &Claim, desired: Quantity, request_is_ours: bool) -> Option<Wait> {
    let may_grow = claim.is_expanding() && !claim.awaits_node();
    // Someone else's larger request matters only if it fails while the claim is below `desired`.
    let matters = request_is_ours || (claim.capacity < desired && has_failed(claim));
    (may_grow && matters && desired < claim.requested).then(|| {
        let message = format!(
            "it may still grow to {} rather than {desired}, since {}",
            claim.requested,
            why_not_lowered(claim, desired, request_is_ours)
        );
        reasons::NOT_LOWERED.wait(claim.object_ref(), message)
    })
}

fn why_not_lowered(claim: &Claim, desired: Quantity, request_is_ours: bool) -> String {
    let capacity = claim.capacity;
    if !request_is_ours {
        "Holdkeeper lowers only a request of its own".to_owned()
    } else if desired <= capacity {
        format!("Kubernetes lowers a request only to more than the capacity of {capacity}")
    } else if accepts_lower_request(claim) {
        "the lower request is held up".to_owned()
    } else {
        "the driver has begun".to_owned()
    }
}

fn expansion(
    candidate: &CandidateClaim,
    desired: Quantity,
    request_is_ours: bool,
) -> Option<ChangeProgress> {
    let claim = &*candidate.claim;
    let (requested, capacity) = (claim.requested, claim.capacity);
    let errors = ["ControllerResizeError", "NodeResizeError"];
    let with_resize_error = |message| with_error(message, claim, &errors);
    if claim.is_infeasible() && (request_is_ours || capacity < desired) {
        let advice = if desired >= requested {
            String::new()
        } else {
            format!(", and {}", why_not_lowered(claim, desired, request_is_ours))
        };
        let message =
            with_resize_error(format!("the driver cannot grow it to {requested}{advice}"));
        return Some((ClaimState::Infeasible, reasons::INFEASIBLE, message));
    }
    if capacity >= desired || requested < desired {
        return None;
    }
    let progress = |state, reason, what: &str| {
        let message = with_resize_error(format!("{what} from {capacity} to {requested}"));
        Some((state, reason, message))
    };
    if !claim.awaits_node() {
        let begun = claim.condition("Resizing").is_some()
            || claim.resize_status.as_deref() == Some("ControllerResizeInProgress");
        if begun {
            let what = "the driver is growing the volume";
            progress(ClaimState::ControllerResizing, reasons::RESIZING, what)
        } else {
            let what = "the driver has yet to grow the volume";
            progress(ClaimState::Requested, reasons::RESIZING, what)
        }
    } else if candidate.pods.is_empty() && !selection::is_in_ordinal_range(candidate) {
        let what = "the next mount grows the file system";
        progress(ClaimState::AwaitingMount, reasons::AWAITING_MOUNT, what)
    } else {
        let what = "the file system has yet to grow";
        progress(ClaimState::NodePending, reasons::FILE_SYSTEM_PENDING, what)
    }
}

fn modification(claim: &Claim, wanted: &str) -> Option<ChangeProgress> {
    let status = claim.modification.as_ref();
    let status = status.map(|status| (status.status.as_str(), status.target.as_str()));
    let is_current = claim.current_attributes_class.as_deref() == Some(wanted);
    let (state, verb) = match status {
        // The resizer may finish another class first, even if the claim is back at its current one.
        Some(("InProgress", target)) if target != wanted => {
            let message = format!(
                "the driver is still applying the VolumeAttributesClass {target}, and {wanted} comes next"
            );
            let message = with_error(message, claim, &["ModifyVolumeError"]);
            return Some((ClaimState::Modifying, reasons::MODIFYING, message));
        }
        Some(("InProgress", _)) => (ClaimState::Modifying, "is applying"),
        _ if is_current => return None,
        // For a missing class the target is empty, or left from the last attempt.
        Some(("Pending", _)) => (ClaimState::Blocked, "is waiting for"),
        Some(("Infeasible", target)) if target == wanted => (ClaimState::Infeasible, "refuses"),
        _ => (ClaimState::Requested, "has yet to apply"),
    };
    let reason = match state {
        ClaimState::Blocked => reasons::ATTRIBUTES_PENDING,
        ClaimState::Infeasible => reasons::ATTRIBUTES_INFEASIBLE,
        _ => reasons::MODIFYING,
    };
    let message = format!("the driver {verb} the VolumeAttributesClass {wanted}");
    let message = with_error(message, claim, &["ModifyVolumeError"]);
    Some((state, reason, message))
}

/// Appends the driver's message from each of these conditions.
fn with_error(mut message: String, claim: &Claim, kinds: &[&str]) -> String {
    let conditions = kinds.iter().filter_map(|kind| claim.condition(kind));
    for condition in conditions.filter(|condition| !condition.message.is_empty()) {
        let _ = write!(message, ": {}", condition.message);
    }
    message
}
