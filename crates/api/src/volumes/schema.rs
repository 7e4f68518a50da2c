//! The parts of VolumePolicy's schema that attributes cannot express.

use holdkeeper_core::{LABEL_KEY, LABEL_VALUE};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

/// Replaces the size's `pattern` by a CEL rule, so that the error for `10GB` explains the units and
/// does not just quote a regular expression.
pub fn size_rules(schema: &mut Schema) {
    let pattern = schema.remove("pattern");
    let pattern = pattern.as_ref().and_then(Value::as_str).unwrap_or_default();
    let rules = json!([
        {
            "rule": format!("type(self) != string || self.matches(r'{pattern}')"),
            "message": "must be a size such as 10Gi or 10G, with no space before the unit and no B after it; the units are Ki, Mi, Gi, Ti, Pi and k, M, G, T, P, in just that case",
        },
        {
            "rule": "type(self) == string ? self.matches('^[^1-9eE]*[1-9]') : self > 0",
            "message": "must be above zero",
        },
    ]);
    schema.insert("x-kubernetes-validations".to_owned(), rules);
}

pub fn label_schema(_: &mut SchemaGenerator) -> Schema {
    metadata_schema(&json_schema!({
        "type": "string",
        "maxLength": 63,
        "pattern": LABEL_VALUE,
    }))
}

pub fn annotation_schema(_: &mut SchemaGenerator) -> Schema {
    metadata_schema(&json_schema!({"type": "string", "maxLength": 4096}))
}

fn metadata_schema(value: &Schema) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": value,
        "x-kubernetes-validations": [
            {
                "rule": format!("self.all(k, k.matches('{LABEL_KEY}'))"),
                "message": "each key must be a name such as team or example.com/team",
            },
            {
                "rule": "self.all(k, k.startsWith('app.kubernetes.io/') || !k.matches('^([^/]*[.])?(kubernetes[.]io|k8s[.]io|holdkeeper[.]dev)/'))",
                "message": "keys under kubernetes.io, k8s.io and holdkeeper.dev are reserved, except for app.kubernetes.io",
            },
        ],
    })
}
