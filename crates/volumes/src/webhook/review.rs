//! Computes the response to an admission request. It does no I/O, and always allows the request.

use std::cmp::Ordering;
use std::sync::Arc;

use holdkeeper_api::k8s::{Claim, ClaimTemplate, StatefulSet};
use holdkeeper_api::volumes::{
    Journal, ManifestSizes, Policy, TemplateUpdate, VersionedAnnotation,
};
use holdkeeper_api::{Quantity, View};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use kube::core::ObjectMeta;
use kube::core::admission::{AdmissionRequest, AdmissionResponse};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::plan::creation_order;

/// The cached objects and flags that the response for one StatefulSet depends on.
#[derive(Default)]
pub struct AdmissionInput {
    /// The policies that name it.
    pub policies: Vec<Arc<Policy>>,
    pub journal: Option<Arc<Journal>>,
    /// The claims in its namespace, if they are all known.
    pub claims: Option<Vec<Arc<Claim>>>,
    /// The flag `volumes.resize`.
    pub resize: bool,
}

/// An object under review, as JSON. Unlike `DynamicObject` it is decoded without a second copy,
/// and cannot fail to decode, so a request with an unexpected object is still allowed.
#[derive(Deserialize, kube::Resource)]
#[resource(inherit = k8s_openapi::api::apps::v1::StatefulSet)]
#[serde(transparent)]
pub struct ReviewedObject {
    /// Always empty. `AdmissionRequest` requires a `Resource`, but does not read its metadata.
    #[serde(skip)]
    metadata: ObjectMeta,
    json: Value,
}

/// A larger patch is dropped, because kube sends each of its bytes as a JSON number, which
/// quadruples it. No valid StatefulSet needs one: annotations are limited to 256 KiB.
const MAX_PATCH_BYTES: usize = 1 << 20;

/// The field managers that apply a whole manifest without server-side apply.
const CLIENT_SIDE_APPLIERS: [&str; 2] = ["helm", "kubectl-client-side-apply"];

#[derive(Default)]
struct Mutation {
    operations: Vec<PatchOperation>,
    warnings: Vec<String>,
}

impl AdmissionInput {
    /// The template as it should be created: from the journal if there is one, or else from the
    /// oldest policy that covers it.
    fn wanted(&self, template: &ClaimTemplate) -> Option<ClaimTemplate> {
        if let Some(journal) = &self.journal {
            let mut templates = journal.recreation.as_ref().ok()?.templates.iter();
            return templates
                .find(|wanted| wanted.name == template.name)
                .cloned();
        }
        let policies = self.policies.iter();
        let (policy, rule) = policies
            .filter_map(|policy| Some((policy, policy.spec.rule_for(Some(&template.name))?)))
            .min_by_key(|(policy, _)| creation_order(policy))?;
        (recreates(policy) && !policy.spec.suspend).then(|| ClaimTemplate {
            name: template.name.clone(),
            size: rule.size.filter(|_| self.resize).unwrap_or(template.size),
            attributes_class: rule.volume_attributes_class_name,
        })
    }

    /// Whether no claim of the template has requested `size`. Once one has, the size must stay
    /// recorded, so that all replicas get it.
    fn is_unrequested(&self, set: &StatefulSet, template: &ClaimTemplate, size: Quantity) -> bool {
        let has_asked = |claim: &Arc<Claim>| {
            let own = set.template_of(claim.name());
            own.is_some_and(|(own, _)| own.name == template.name) && claim.requested >= size
        };
        let claims = self.claims.as_ref();
        self.journal.is_none() && claims.is_some_and(|claims| !claims.iter().any(has_asked))
    }
}

fn recreates(policy: &Policy) -> bool {
    policy.spec.template_update == TemplateUpdate::Recreate && !policy.meta.is_terminating()
}

/// Allows the request, with a patch and warnings if its claim templates need changing.
pub fn respond(
    request: &AdmissionRequest<ReviewedObject>,
    input: &AdmissionInput,
) -> AdmissionResponse {
    let allowed = AdmissionResponse::from(request);
    let Some(mutation) = mutate(request, input).filter(|it| !it.operations.is_empty()) else {
        return allowed;
    };
    match allowed.clone().with_patch(Patch(mutation.operations)) {
        Ok(mut patched) if patched.patch.as_ref().map_or(0, Vec::len) <= MAX_PATCH_BYTES => {
            patched.warnings = Some(mutation.warnings);
            patched
        }
        _ => allowed,
    }
}

fn mutate(request: &AdmissionRequest<ReviewedObject>, input: &AdmissionInput) -> Option<Mutation> {
    if !input.policies.iter().any(|policy| recreates(policy)) {
        return None;
    }
    let object = &request.object.as_ref()?.json;
    let set = StatefulSet::deserialize(object).ok()?;
    // Holdkeeper never re-creates an owned StatefulSet, and its owner expects to be refused.
    if request.kind.kind != StatefulSet::KIND.name || set.meta.controller().is_some() {
        return None;
    }
    let Some(old_object) = &request.old_object else {
        return Some(on_create(&set, input));
    };
    let live = StatefulSet::deserialize(&old_object.json).ok()?;
    let mut manifest_sizes = ManifestSizes::read(&set.meta).ok()?.unwrap_or_default();
    let before = manifest_sizes.clone();
    let mut mutation = on_update(&set, &live, input, &mut manifest_sizes);
    // A rollback of the manifest withdraws a recorded size, unless a claim has requested it.
    for (template, live) in set.templates.iter().zip(&live.templates) {
        let is_rolled_back = match template.size.cmp(&live.size) {
            Ordering::Less => template.size > Quantity::ZERO,
            Ordering::Equal => applies_templates(request, object),
            Ordering::Greater => false,
        };
        if let Some(&size) = manifest_sizes.sizes.get(&template.name)
            && template.name == live.name
            && is_rolled_back
            && input.is_unrequested(&set, template, size)
        {
            manifest_sizes.sizes.remove(&template.name);
            let what = format!("no longer grows to {size}, which an earlier manifest asked for");
            mutation.warn(template, &what);
        }
    }
    if manifest_sizes != before {
        mutation.annotate(object, &manifest_sizes);
    }
    Some(mutation)
}

/// Whether the request applies a manifest that has claim templates. Other updates, such as
/// `kubectl rollout restart`, only repeat the live templates.
fn applies_templates(request: &AdmissionRequest<ReviewedObject>, object: &Value) -> bool {
    let options = request.options.as_ref();
    let manager = options.and_then(|options| options.0["fieldManager"].as_str());
    let manager = manager.unwrap_or_default();
    let entries = object["metadata"]["managedFields"].as_array();
    entries.into_iter().flatten().any(|entry| {
        entry["manager"] == manager
            && (entry["operation"] == "Apply" || CLIENT_SIDE_APPLIERS.contains(&manager))
            && entry["fieldsV1"]["f:spec"]["f:volumeClaimTemplates"].is_object()
    })
}

/// Gives a new StatefulSet the wanted size and attributes class. If a GitOps tool creates it in the
/// middle of a re-creation, it thus gets the new templates too.
fn on_create(set: &StatefulSet, input: &AdmissionInput) -> Mutation {
    let mut mutation = Mutation::default();
    for (index, template) in set.templates.iter().enumerate() {
        let Some(wanted) = input.wanted(template) else {
            continue;
        };
        // Without a size the manifest is invalid, and the API server should say so.
        if wanted.size > template.size && template.size > Quantity::ZERO {
            mutation.set_size(index, wanted.size);
            let what = format!(
                "gets {} in place of {}, under its VolumePolicy",
                wanted.size, template.size
            );
            mutation.warn(template, &what);
        }
        if let Some(class) = &wanted.attributes_class
            && wanted.attributes_class != template.attributes_class
        {
            mutation.set_class(index, Some(class));
            let what = format!("gets the VolumeAttributesClass {class}, under its VolumePolicy");
            mutation.warn(template, &what);
        }
    }
    mutation
}

/// Resets the claim templates to their live values, since they are immutable. A larger size is
/// recorded in `manifest_sizes`, for the controller to act on.
fn on_update(
    set: &StatefulSet,
    live: &StatefulSet,
    input: &AdmissionInput,
    manifest_sizes: &mut ManifestSizes,
) -> Mutation {
    let mut mutation = Mutation::default();
    for (index, (template, live)) in set.templates.iter().zip(&live.templates).enumerate() {
        if template.name != live.name || template.size <= Quantity::ZERO {
            continue;
        }
        if template.size > live.size {
            mutation.set_size(index, live.size);
            manifest_sizes
                .sizes
                .insert(template.name.clone(), template.size);
        } else if template.size < live.size {
            mutation.set_size(index, live.size);
            let (kept, asked) = (live.size, template.size);
            let what = format!("stays at {kept}: a volume cannot shrink to {asked}");
            mutation.warn(template, &what);
        }
        let policy_sets_class = input.policies.iter().any(|policy| {
            let rule = policy.spec.rule_for(Some(&template.name));
            rule.is_some_and(|rule| rule.volume_attributes_class_name.is_some())
        });
        if policy_sets_class && template.attributes_class != live.attributes_class {
            mutation.set_class(index, live.attributes_class.as_deref());
            let what = "keeps its volumeAttributesClassName, which a VolumePolicy sets";
            mutation.warn(template, what);
        }
    }
    mutation
}

impl Mutation {
    fn set_size(&mut self, index: usize, size: Quantity) {
        let path = template_path(index, &["resources", "requests", "storage"]);
        self.add(path, json!(size));
    }

    fn set_class(&mut self, index: usize, class: Option<&str>) {
        let path = template_path(index, &["volumeAttributesClassName"]);
        self.add(path, json!(class));
    }

    /// Writes the `manifest-sizes` annotation, or removes it if no size is left.
    fn annotate(&mut self, object: &Value, manifest_sizes: &ManifestSizes) {
        let mut path = PointerBuf::from_tokens(["metadata", "annotations"]);
        if !object["metadata"]["annotations"].is_object() {
            self.add(path.clone(), json!({}));
        }
        path.push_back(ManifestSizes::ANNOTATION);
        if manifest_sizes.sizes.is_empty() {
            let remove = PatchOperation::Remove(RemoveOperation { path });
            self.operations.push(remove);
        } else {
            self.add(path, json!(manifest_sizes.encode()));
        }
    }

    fn add(&mut self, path: PointerBuf, value: Value) {
        let add = PatchOperation::Add(AddOperation { path, value });
        self.operations.push(add);
    }

    fn warn(&mut self, template: &ClaimTemplate, what: &str) {
        let warning = format!("Holdkeeper: the claim template {} {what}", template.name);
        self.warnings.push(warning);
    }
}

/// The JSON pointer to a field in the spec of a claim template.
fn template_path(index: usize, field: &[&str]) -> PointerBuf {
    let spec = ["spec", "volumeClaimTemplates", &index.to_string(), "spec"];
    PointerBuf::from_tokens(spec.iter().chain(field).copied())
}

#[cfg(test)]
mod tests;
