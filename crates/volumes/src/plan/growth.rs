//! Guards against unintended sizes: enforces `volumes.max-growth`, and explains a size that comes
//! from the `manifest-sizes` annotation, which an old manifest may have left.

use holdkeeper_api::k8s::{Claim, ClaimTemplate, StatefulSet};
use holdkeeper_api::volumes::{ManifestSizes, VersionedAnnotation};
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

/// If a claim has yet to reach a size that only `manifest-sizes` asks for, a sentence that says so
/// and how to withdraw the size.
pub fn origin_for_claim(input: PlanInput<'_>, claim: &Claim) -> Option<String> {
    let set = input.objects.set.as_ref()?;
    let (template, _) = set.template_of(claim.name())?;
    let size = size_from_manifest(input, set, template).filter(|size| *size > claim.capacity)?;
    Some(describe(set, size))
}

/// The same for a StatefulSet's templates.
pub fn origin_for_set(input: PlanInput<'_>, set: &StatefulSet) -> Option<String> {
    let mut templates = set.templates.iter();
    let size = templates.find_map(|template| size_from_manifest(input, set, template))?;
    Some(describe(set, size))
}

fn size_from_manifest(
    PlanInput { policy, .. }: PlanInput<'_>,
    set: &StatefulSet,
    template: &ClaimTemplate,
) -> Option<Quantity> {
    let manifest_size = *ManifestSizes::read(&set.meta)
        .ok()??
        .sizes
        .get(&template.name)?;
    let effective = selection::template_rule(policy, set, template)?.size;
    let own = policy.spec.rule_for(Some(&template.name));
    let otherwise = own.and_then(|rule| rule.size).max(Some(template.size));
    (effective == Some(manifest_size) && effective > otherwise).then_some(manifest_size)
}

fn describe(set: &StatefulSet, size: Quantity) -> String {
    format!(
        "{size} comes from a manifest of the StatefulSet, and `kubectl annotate sts/{} -n {} {}-` withdraws it",
        set.name(),
        set.key().namespace,
        ManifestSizes::ANNOTATION
    )
}
