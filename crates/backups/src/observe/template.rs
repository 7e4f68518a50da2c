//! Checks a Velero template against the schema that the cluster serves.

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::{Key, Kind, Meta, View, WatchScope};
use holdkeeper_runtime::Cache;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as crd;
use serde::Deserialize;
use serde_json::{Map, Value};

const NAME: &str = "backups.velero.io";

/// The CustomResourceDefinition of Velero's Backup.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct VeleroBackupCrd {
    metadata: Meta,
    spec: crd::CustomResourceDefinitionSpec,
}

impl View for VeleroBackupCrd {
    const KIND: Kind = Kind::cluster(
        "apiextensions.k8s.io",
        &["v1"],
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );
    const EXTENT: WatchScope = WatchScope::Named("", NAME);

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// The paths of the template's fields that the API server drops from a Backup.
pub fn unknown_fields(schedule: &BackupSchedule, cache: &Cache) -> Vec<String> {
    let mut unknown = Vec::new();
    if let Some(velero) = &schedule.spec.velero
        && velero.excess().is_none()
        && let Ok(Some(definition)) = cache.get::<VeleroBackupCrd>(&Key::cluster(NAME))
        && let Some(schema) = definition.schema_of_spec()
    {
        check_fields(schema, &velero.template, "", &mut unknown);
    }
    unknown
}

impl VeleroBackupCrd {
    fn schema_of_spec(&self) -> Option<&crd::JSONSchemaProps> {
        let mut versions = self.spec.versions.iter();
        let used = versions.find(|version| version.name == VeleroBackup::KIND.preferred_version());
        let root = used?.schema.as_ref()?.open_api_v3_schema.as_ref()?;
        root.properties.as_ref()?.get("spec")
    }
}

fn check_fields(
    schema: &crd::JSONSchemaProps,
    fields: &Map<String, Value>,
    prefix: &str,
    unknown: &mut Vec<String>,
) {
    let keeps_any_field = schema.x_kubernetes_preserve_unknown_fields == Some(true)
        || schema.additional_properties.is_some();
    for (name, value) in fields {
        let path = format!("{prefix}{name}");
        match schema.properties.as_ref().and_then(|known| known.get(name)) {
            Some(schema) => check_value(schema, value, &path, unknown),
            None if keeps_any_field => {}
            None => unknown.push(path),
        }
    }
}

fn check_value(
    schema: &crd::JSONSchemaProps,
    value: &Value,
    path: &str,
    unknown: &mut Vec<String>,
) {
    match (value, &schema.items) {
        (Value::Object(fields), _) => check_fields(schema, fields, &format!("{path}."), unknown),
        (Value::Array(items), Some(crd::JSONSchemaPropsOrArray::Schema(schema))) => {
            for (index, item) in items.iter().enumerate() {
                check_value(schema, item, &format!("{path}[{index}]"), unknown);
            }
        }
        _ => {}
    }
}
