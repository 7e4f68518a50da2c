//! Builds the manifest of a StatefulSet's successor, the new StatefulSet of a re-creation. It stays
//! JSON: a typed copy would drop fields that are newer than its types, and so roll the pods.

use holdkeeper_api::k8s::ClaimTemplate;
use holdkeeper_api::volumes::{ManifestSizes, VersionedAnnotation};
use serde_json::{Map, Value, json};

/// The field manager that creates the successor, and is used for nothing else. Its entry in
/// `managedFields` thus means that the former managers have yet to be restored.
pub const CREATOR: &str = "holdkeeper-recreate";

/// The successor's manifest. Only the size and the attributes class of its claim templates differ,
/// so a policy's author cannot change what the pods run.
pub fn successor(live: &Value, templates: &[ClaimTemplate]) -> Value {
    const KEPT: [&str; 7] = [
        "name",
        "generateName",
        "namespace",
        "labels",
        "annotations",
        "ownerReferences",
        "managedFields",
    ];
    let mut manifest = live.as_object().cloned().unwrap_or_default();
    manifest.remove("status");
    let mut manifest = Value::Object(manifest);
    if let Some(metadata) = object_at(&mut manifest, "/metadata") {
        metadata.retain(|key, _| KEPT.contains(&key.as_str()));
    }

    let entries = manifest
        .pointer_mut("/spec/volumeClaimTemplates")
        .and_then(Value::as_array_mut);
    for entry in entries.into_iter().flatten() {
        let Some(template) = templates
            .iter()
            .find(|template| entry["metadata"]["name"] == *template.name)
        else {
            continue;
        };
        if let Some(requests) = object_at(entry, "/spec/resources/requests") {
            requests.insert("storage".to_owned(), json!(template.size));
        }
        if let Some(class) = &template.attributes_class
            && let Some(spec) = object_at(entry, "/spec")
        {
            spec.insert("volumeAttributesClassName".to_owned(), json!(class));
        }
    }
    // Keep the `manifest-sizes` annotation only if a template has yet to reach its size.
    let meta = serde_json::from_value(live["metadata"].clone()).unwrap_or_default();
    if let Ok(Some(ManifestSizes { sizes, .. })) = ManifestSizes::read(&meta)
        && templates
            .iter()
            .all(|it| sizes.get(&it.name).is_none_or(|size| *size <= it.size))
        && let Some(annotations) = object_at(&mut manifest, "/metadata/annotations")
    {
        annotations.remove(ManifestSizes::ANNOTATION);
    }
    manifest
}

/// The successor's `managedFields` with the former managers restored, or `None` if that is done or
/// someone else created it. Managers that have written since keep their fields.
pub fn restored_managers(manifest: &Value, successor: &Value) -> Option<Vec<Value>> {
    let entries = |object: &Value| {
        object["metadata"]["managedFields"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    let mut managers = entries(successor);
    let ours = managers
        .iter()
        .position(|entry| entry["manager"] == CREATOR)?;
    managers.remove(ours);
    for former in entries(manifest) {
        if former["subresource"] == "status" || former["manager"] == CREATOR {
            continue;
        }
        let same = |entry: &&mut Value| {
            ["manager", "operation", "subresource"]
                .iter()
                .all(|key| entry[key] == former[key])
        };
        match managers.iter_mut().find(same) {
            // An apply names all of its fields, and an update only those that it changed.
            Some(entry) if former["operation"] == "Update" => merge_missing(entry, &former),
            Some(_) => {}
            None => managers.push(former),
        }
    }
    // An empty list would mean "leave them as they are".
    if managers.is_empty() {
        managers.push(json!({}));
    }
    Some(managers)
}

/// Adds the keys that `base` lacks, at any depth.
fn merge_missing(base: &mut Value, more: &Value) {
    if let (Value::Object(base), Value::Object(more)) = (base, more) {
        for (key, value) in more {
            merge_missing(base.entry(key).or_insert_with(|| value.clone()), value);
        }
    }
}

fn object_at<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Map<String, Value>> {
    value.pointer_mut(pointer)?.as_object_mut()
}

#[cfg(test)]
mod tests;
