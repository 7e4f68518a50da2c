//! Builds a CustomResourceDefinition for any [`Spec`], without `derive(CustomResource)`.

use kube::core::schema::{OptionalEnum, OptionalIntOrString, StructuralSchemaRewriter};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::AddNullable;
use serde_json::{Value, json};

use crate::column::COMMON_COLUMNS;
use crate::{Spec, Status};

/// The CustomResourceDefinition of the resource whose spec is `S`.
///
/// For Holdkeeper's own resources, use the `crd` function of their module, such as
/// [`volumes::crd`](crate::volumes::crd).
pub fn definition<S: Spec>() -> Value {
    let kind = S::KIND;
    let spec = schema::<S>();
    let mut status = schema::<Status<S::Details>>();
    // Without a status, kstatus reports a new object as reconciled.
    status["default"] = json!({"observedGeneration": -1});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": kind.to_string(),
            "labels": {"app.kubernetes.io/name": "holdkeeper"},
        },
        "spec": {
            "group": kind.group,
            "scope": kind.scope,
            "names": {
                "kind": kind.name,
                "plural": kind.plural,
                "singular": kind.name.to_lowercase(),
                "shortNames": [S::SHORT_NAME],
                "categories": ["holdkeeper"],
            },
            "versions": [{
                "name": kind.preferred_version(),
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": ([S::COLUMNS, COMMON_COLUMNS].concat()),
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": spec["description"],
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": status},
                }},
            }],
        },
    })
}

/// The structural schema that the API server demands.
fn schema<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(AddNullable::default())
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(OptionalIntOrString)
        .into_generator()
        .into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
