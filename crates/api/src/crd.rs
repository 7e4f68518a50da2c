//! Completes the CustomResourceDefinitions that `derive(CustomResource)` generates.
//!
//! The derive's root types, such as `VolumePolicySchema`, serve only for the schema and are not
//! exported. Objects are read as [`Resource`](crate::Resource), whose metadata takes less memory.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps,
};
use kube::core::object::HasSpec;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;

use crate::column::COMMON_COLUMNS;
use crate::{Column, Spec};

/// The CRD of `Root`, with the label, names, columns and status default that all of ours have.
pub fn build<Root: CustomResourceExt + HasSpec<Spec: Spec>>() -> CustomResourceDefinition {
    let mut crd = Root::crd();
    crd.labels_mut()
        .insert("app.kubernetes.io/name".into(), "holdkeeper".into());
    crd.spec.names.categories = Some(vec!["holdkeeper".into()]);
    crd.spec.names.short_names = Some(vec![Root::Spec::SHORT_NAME.into()]);
    for version in &mut crd.spec.versions {
        let columns = Root::Spec::COLUMNS.iter().chain(COMMON_COLUMNS);
        version.additional_printer_columns = Some(columns.map(Column::definition).collect());
        let validation = version.schema.as_mut();
        if let Some(root) = validation.and_then(|it| it.open_api_v3_schema.as_mut()) {
            complete_schema(root);
        }
    }
    crd
}

fn complete_schema(root: &mut JSONSchemaProps) {
    let properties = root.properties.get_or_insert_default();
    // The derive's own title and description name the Rust types.
    root.title = None;
    root.description = properties
        .get("spec")
        .and_then(|spec| spec.description.clone());
    if let Some(status) = properties.get_mut("status") {
        // Without a status, kstatus reports a new object as reconciled.
        status.default = Some(JSON(json!({"observedGeneration": -1})));
        // The API server does not apply a default to a null that the schema allows.
        status.nullable = None;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{backups, definition, fencing, updates, volumes};

    /// Each value by its path. k8s-openapi holds `minimum` and `maximum` as floats, so those two
    /// are converted.
    fn leaves(path: &str, value: &Value) -> Vec<String> {
        match value {
            Value::Object(fields) if !fields.is_empty() => fields
                .iter()
                .flat_map(|(name, value)| leaves(&format!("{path}/{name}"), value))
                .collect(),
            Value::Array(items) if !items.is_empty() => (items.iter().enumerate())
                .flat_map(|(index, value)| leaves(&format!("{path}/{index}"), value))
                .collect(),
            Value::Number(bound) if path.ends_with("/minimum") || path.ends_with("/maximum") => {
                vec![format!("{path}: {}", bound.as_f64().unwrap())]
            }
            _ => vec![format!("{path}: {value}")],
        }
    }

    #[track_caller]
    fn assert_crds_equal(derived: &Value, expected: &Value) {
        let (derived, expected) = (leaves("", derived), leaves("", expected));
        let added: Vec<_> = derived.iter().filter(|it| !expected.contains(it)).collect();
        let lost: Vec<_> = expected.iter().filter(|it| !derived.contains(it)).collect();
        assert!(
            added.is_empty() && lost.is_empty(),
            "added {added:#?}, lost {lost:#?}"
        );
    }

    #[test]
    fn the_derived_crds_equal_those_of_the_released_function() {
        let derived = json!([
            volumes::crd(),
            fencing::crd(),
            backups::crd(),
            updates::crd()
        ]);
        assert_crds_equal(
            &derived,
            &json!([
                definition::<volumes::PolicySpec>(),
                definition::<fencing::FenceSpec>(),
                definition::<backups::BackupScheduleSpec>(),
                definition::<updates::UpdateGroupSpec>(),
            ]),
        );
    }

    #[test]
    fn the_derived_crds_equal_the_committed_manifest() {
        let yaml = include_str!("../../../config/crds/holdkeeper.yaml");
        let documents = yaml
            .split("---\n")
            .filter(|text| text.contains("apiVersion:"));
        let committed = documents.map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
        let derived = json!([
            volumes::crd(),
            fencing::crd(),
            fencing::node_power_crd(),
            fencing::remediation_crds()[0],
            fencing::remediation_crds()[1],
            backups::crd(),
            backups::restore_crd(),
            backups::policy_crd(),
            updates::crd()
        ]);
        assert_crds_equal(&derived, &committed.collect());
    }
}
