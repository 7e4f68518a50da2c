//! Plans the change to each claim: its size, attributes class, labels and annotations.

use holdkeeper_api::k8s::{Claim, ClaimPhase, StorageClass};
use holdkeeper_api::volumes::{ClaimState, Request, Synced, VersionedAnnotation};
use holdkeeper_api::{Key, Quantity, View, Wait};

use super::claim_plan::ClaimPlan;
use super::input::PlanInput;
use super::{
    auto_grow, backup_first, growth, interlock, metadata, progress, quota, selection, usage_waits,
};
use crate::step::SpecChange;
use crate::{flags, reasons};

/// Plans each claim that the policy covers.
pub fn plan_claims(input: PlanInput<'_>) -> Vec<ClaimPlan<'_>> {
    let covered = input.objects.claims.iter().filter_map(|candidate| {
        Some(ClaimPlan::new(
            candidate,
            selection::rule(input.policy, candidate)?,
        ))
    });
    let mut claims: Vec<_> = covered.collect();
    auto_grow::raise_sizes(input, &mut claims);
    for plan in &mut claims {
        if let Err(wait) = plan_claim(input, plan) {
            plan.add_wait(ClaimState::Blocked, wait);
        }
    }
    quota::enforce(&input.objects.quotas, &mut claims);
    for claim in &mut claims {
        claim.needs_resize = claim.spec.as_ref().is_some_and(|it| it.size.is_some());
    }
    // Before `wait_for_snapshot`, or the claim's intent would block the backup that it waits for.
    backup_first::wait_for_backup(input, &mut claims);
    for claim in &mut claims {
        interlock::wait_for_restore(input, claim);
        interlock::wait_for_snapshot(input, claim);
        if let Some(note) = growth::note_for_claim(input, &claim.candidate.claim) {
            claim.add_size_note(note);
        }
        auto_grow::record(input, claim);
        usage_waits::report(input, claim);
        if let Some(step) = claim.step() {
            let subject = claim.candidate.claim.object_ref();
            let wait = reasons::UPDATE_PENDING.wait(subject, format!("has yet to {step}"));
            claim.waits.push(wait);
            if claim.spec.is_some() {
                claim.state = claim.state.min(ClaimState::Pending);
            }
        }
    }
    claims
}

/// Plans one claim's changes, or reports on those already requested. An error blocks the claim.
fn plan_claim(input: PlanInput<'_>, plan: &mut ClaimPlan<'_>) -> Result<(), Wait> {
    let claim = &*plan.candidate.claim;
    selection::check_ownership(input, plan.candidate)?;
    let request = read_annotation::<Request>(claim)?;
    plan.recorded_intent = read_annotation(claim)?;
    (plan.metadata, plan.metadata_wait) = match read_annotation::<Synced>(claim) {
        Ok(synced) => metadata::sync(input, plan, &synced.unwrap_or_default()),
        Err(wait) => (None, Some(wait)),
    };

    // The storage request, if it is still the one that Holdkeeper wrote.
    let our_request = request.as_ref().and_then(|request| request.size);
    let our_request = our_request.filter(|size| *size == claim.requested);
    let mut size = next_size(claim, plan.rule.size, our_request.is_some());
    let attributes_class = plan.rule.volume_attributes_class_name.clone();
    let attributes_class =
        attributes_class.filter(|class| claim.attributes_class.as_deref() != Some(class));
    if claim.phase != ClaimPhase::Bound {
        plan.state = plan.state.min(ClaimState::Unbound);
        if plan.rule.size.is_some() || plan.rule.volume_attributes_class_name.is_some() {
            let wait = reasons::UNBOUND.wait(claim.object_ref(), "it has no volume");
            plan.waits.push(wait);
        }
        return Ok(());
    }
    if let Some(wanted) = size {
        match check_flags(input, claim, wanted) {
            Ok(()) if wanted > claim.requested => check_class(input, claim)?,
            Ok(()) => {}
            Err(wait) => {
                size = None;
                plan.add_wait(ClaimState::Blocked, wait);
            }
        }
    }
    if size.is_some() || attributes_class.is_some() {
        let annotation = Request {
            size: size.or(our_request),
            at: input.now,
        };
        plan.spec = Some(SpecChange {
            size,
            attributes_class,
            annotation,
            grown: None,
            required_intent: None,
            size_note: None,
        });
    } else {
        progress::report(input, plan, request.as_ref());
    }
    Ok(())
}

fn read_annotation<R: VersionedAnnotation>(claim: &Claim) -> Result<Option<R>, Wait> {
    R::read(&claim.meta)
        .map_err(|error| reasons::RECORD_UNKNOWN.wait(claim.object_ref(), error.to_string()))
}

/// The new storage request, if it should change.
fn next_size(claim: &Claim, desired: Option<Quantity>, request_is_ours: bool) -> Option<Quantity> {
    // Kubernetes accepts a lower request only while it is above the capacity.
    let desired = desired.filter(|desired| *desired > claim.capacity)?;
    let should_lower =
        desired < claim.requested && request_is_ours && progress::accepts_lower_request(claim);
    (desired > claim.requested || should_lower).then_some(desired)
}

fn check_flags(input: PlanInput<'_>, claim: &Claim, size: Quantity) -> Result<(), Wait> {
    match input.flags.get(&flags::RESIZE) {
        Ok(true) if size > claim.requested => {
            growth::check_factor(input.flags, claim.object_ref(), claim.capacity, size)
        }
        Ok(true) => Ok(()),
        Ok(false) => Err(reasons::RESIZE_DISABLED.wait(
            claim.object_ref(),
            format!("it needs {size}, and volumes.resize is off"),
        )),
        Err(wait) => Err(wait.holding_up(claim.object_ref())),
    }
}

fn check_class(input: PlanInput<'_>, claim: &Claim) -> Result<(), Wait> {
    let wait = |message| reasons::CLASS_NOT_EXPANDABLE.wait(claim.object_ref(), message);
    let Some(name) = &claim.class else {
        let message = "it has no StorageClass, so it cannot be expanded";
        return Err(wait(message.to_owned()));
    };
    let problem = match input.objects.classes.get(&**name) {
        Some(class) if class.allow_volume_expansion => return Ok(()),
        Some(_) => "does not allow expansion",
        None => "does not exist",
    };
    let class = StorageClass::KIND.object(&Key::cluster(name.clone()));
    Err(wait(format!("its StorageClass {name} {problem}")).behind(class))
}
