//! Guards against unintended sizes: enforces `volumes.max-growth`, and explains a size that comes
//! from the `manifest-sizes` annotation, which an old manifest may have left.

use holdkeeper_api::k8s::{Claim, ClaimTemplate, StatefulSet};
use holdkeeper_api::volumes::{ManifestSizes, Policy, VersionedAnnotation};
use holdkeeper_api::{Flags, ObjectRef, Quantity, View, Wait};

use super::input::PlanInput;
use super::selection;
use crate::{flags, reasons};

/// Refuses growth beyond `volumes.max-growth`.
pub fn check_factor(
    flags: &Flags,
    subject: ObjectRef,
    from: Quantity,
    to: Quantity,
) -> Result<(), Wait> {
    match flags.get(&flags::MAX_GROWTH) {
        Ok(Some(factor)) if !factor.allows(from, to) => {
            let message = format!(
                "{to} is more than {factor} times the present {from}, which volumes.max-growth does not allow"
            );
            Err(reasons::GROWTH_TOO_LARGE.wait(subject, message))
        }
        Ok(_) => Ok(()),
        Err(wait) => Err(wait.holding_up(subject)),
    }
}

/// The [`manifest_note`] of a claim's template, if the claim has yet to reach that size.
pub fn note_for_claim(input: PlanInput<'_>, claim: &Claim) -> Option<String> {
    let set = input.objects.set.as_ref()?;
    let (template, _) = set.template_of(claim.name())?;
    let (size, note) = manifest_note(input.policy, set, template)?;
    (size > claim.capacity).then_some(note)
}

/// A size that only `manifest-sizes` asks for, and a sentence that says so and how to withdraw it.
pub fn manifest_note(
    policy: &Policy,
    set: &StatefulSet,
    template: &ClaimTemplate,
) -> Option<(Quantity, String)> {
    let size = selection::manifest_size(set, template)?;
    let effective = selection::template_rule(policy, set, template)?.size;
    let own = policy.spec.rule_for(Some(&template.name));
    let otherwise = own.and_then(|rule| rule.size).max(Some(template.size));
    let note = format!(
        "{size} comes from a manifest of the StatefulSet, and `kubectl annotate sts/{} -n {} {}-` withdraws it",
        set.name(),
        set.key().namespace,
        ManifestSizes::ANNOTATION
    );
    (effective == Some(size) && effective > otherwise).then_some((size, note))
}
