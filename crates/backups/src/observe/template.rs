//! Checks a Velero template against the schema that the cluster serves.

use std::collections::BTreeMap;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::{Key, Kind, Meta, Text, View, WatchScope};
use holdkeeper_runtime::Cache;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

const NAME: &str = "backups.velero.io";

/// The CustomResourceDefinition of Velero's Backup.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct VeleroBackupCrd {
    metadata: Meta,
    spec: CrdSpec,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct CrdSpec {
    versions: Vec<CrdVersion>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct CrdVersion {
    name: Text,
    schema: CrdValidation,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct CrdValidation {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    properties: BTreeMap<Text, Schema>,
    items: Option<Box<Schema>>,
    additional_properties: Option<IgnoredAny>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
}

/// The paths of the template's fields that the API server drops from a Backup.
pub fn unknown_fields(schedule: &BackupSchedule, cache: &Cache) -> Vec<String> {
    let mut unknown = Vec::new();
    if let Some(velero) = &schedule.spec.velero
        && velero.excess().is_none()
        && let Ok(Some(definition)) = cache.get::<VeleroBackupCrd>(&Key::cluster(NAME))
        && let Some(schema) = definition.schema_of_spec()
    {
        schema.check_fields(&velero.template, "", &mut unknown);
    }
    unknown
}

impl VeleroBackupCrd {
    fn schema_of_spec(&self) -> Option<&Schema> {
        let mut versions = self.spec.versions.iter();
        let used = versions.find(|version| version.name == VeleroBackup::KIND.preferred_version());
        used?.schema.root.properties.get("spec")
    }
}

impl Schema {
    fn check_fields(&self, fields: &Map<String, Value>, prefix: &str, unknown: &mut Vec<String>) {
        for (name, value) in fields {
            let path = format!("{prefix}{name}");
            match self.properties.get(name.as_str()) {
                Some(schema) => schema.check(value, &path, unknown),
                None if self.preserves_unknown_fields || self.additional_properties.is_some() => {}
                None => unknown.push(path),
            }
        }
    }

    fn check(&self, value: &Value, path: &str, unknown: &mut Vec<String>) {
        match (value, &self.items) {
            (Value::Object(fields), _) => self.check_fields(fields, &format!("{path}."), unknown),
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter().enumerate() {
                    schema.check(item, &format!("{path}[{index}]"), unknown);
                }
            }
            _ => {}
        }
    }
}
