//! The columns of `kubectl get`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;
use serde::Serialize;

/// A column of `kubectl get`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Column {
    name: &'static str,
    #[serde(rename = "type")]
    shown_as: &'static str,
    #[serde(rename = "jsonPath")]
    path: &'static str,
}

impl Column {
    /// Shows the field at a JSONPath as text.
    pub const fn text(name: &'static str, path: &'static str) -> Self {
        Self {
            name,
            shown_as: "string",
            path,
        }
    }

    /// Shows a whole number.
    pub const fn integer(name: &'static str, path: &'static str) -> Self {
        Self {
            name,
            shown_as: "integer",
            path,
        }
    }

    /// Shows how long ago a time was. kubectl cannot show a future time this way.
    pub const fn age(name: &'static str, path: &'static str) -> Self {
        Self {
            name,
            shown_as: "date",
            path,
        }
    }

    pub(crate) fn definition(&self) -> CustomResourceColumnDefinition {
        CustomResourceColumnDefinition {
            name: self.name.to_owned(),
            type_: self.shown_as.to_owned(),
            json_path: self.path.to_owned(),
            ..CustomResourceColumnDefinition::default()
        }
    }
}

/// The columns that every resource has, after its own.
pub const COMMON_COLUMNS: &[Column] = &[
    Column::text("Ready", r#".status.conditions[?(@.type=="Ready")].status"#),
    Column::text("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#),
    Column::age("Age", ".metadata.creationTimestamp"),
];
