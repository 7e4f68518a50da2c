//! The parts of a BackupSchedule's schema that its Rust types cannot carry.
//!
//! A rule that was added after the first release exempts an unchanged stored value, so that the
//! schedule can still be edited and its status written. With such a value the controller prunes
//! nothing, and reports why.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{Hooks, Verify};
use crate::TimeSpan;

/// Adds `deletedClaims`, since a new field in [`Retention`](super::Retention) would break its callers.
pub(super) fn complete_retention(schema: &mut Schema) {
    let mut field = schema_of::<TimeSpan>();
    field.insert(
        "description".to_owned(),
        "Deletes all snapshots of a claim this long after the claim was found to be deleted or re-created. Omitted: they never age.".into(),
    );
    add_field(schema, "deletedClaims", field.to_value());

    add_rule(
        schema,
        json!({
            "rule": "has(self.maxAge) || has(self.deletedClaims) || [self.last, self.hourly, self.daily, self.weekly, self.monthly, self.yearly].exists(count, count != 0)",
            "message": "an empty retention is refused: give last, hourly, daily, weekly, monthly, yearly, maxAge or deletedClaims",
        }),
    );
    for field in ["maxAge", "deletedClaims"] {
        let unchanged = format!(
            "oldSelf.hasValue() && has(oldSelf.value().{field}) && oldSelf.value().{field} == self.{field}"
        );
        add_rule(
            schema,
            json!({
                "rule": format!("!has(self.{field}) || !self.{field}.matches('M([^sS]|$)') || ({unchanged})"),
                "optionalOldSelf": true,
                "message": format!("{field}: M could mean minutes or months; write 6m for six minutes, or 180d for six months"),
            }),
        );
    }
}

/// Adds `verify` to the spec.
pub(super) fn add_verify(schema: &mut Schema) {
    add_field(schema, "verify", schema_of::<Verify>().to_value());
    add_rule(
        schema,
        json!({
            "rule": "!has(self.verify) || has(self.snapshots) || (has(self.groupSnapshot) && has(self.groupSnapshot.claimSelector))",
            "message": "verify needs snapshots, or a groupSnapshot with a claimSelector; a group of all claims would include the drill's copies",
        }),
    );
}

/// Adds `hooks` to the spec.
pub(super) fn add_hooks(schema: &mut Schema) {
    add_field(schema, "hooks", schema_of::<Hooks>().to_value());
    add_rule(
        schema,
        json!({
            "rule": "!has(self.hooks) || !has(self.velero)",
            "message": "hooks cannot stand beside velero, which runs the pods' hooks itself",
        }),
    );
}

/// Adds `outliveNamespace` to `snapshots`.
pub(super) fn add_outlive_namespace(schema: &mut Schema) {
    let description = "Keeps the snapshots' data if they are deleted other than by retention, as with their namespace. `holdkeeper backup recover` brings them back. Needs the flag backups.retain-contents.";
    let field = json!({"type": "boolean", "description": description});
    add_field(schema, "outliveNamespace", field);
}

/// Refuses `matchExpressions` for a group snapshot. The snapshot controller would ignore them, and
/// include claims that the user did not select.
pub(super) fn refuse_expressions(schema: &mut Schema) {
    let has_terms = |group: &str| {
        let terms = format!("{group}.claimSelector.matchExpressions");
        format!("(has({group}.claimSelector) && has({terms}) && size({terms}) > 0)")
    };
    let (new, old) = (has_terms("self"), has_terms("oldSelf.value()"));
    add_rule(
        schema,
        json!({
            "rule": format!("!{new} || (oldSelf.hasValue() && {old})"),
            "optionalOldSelf": true,
            "message": "claimSelector.matchExpressions: the snapshot controller ignores them for a group; use matchLabels",
        }),
    );
}

fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::default().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
}

pub(super) fn add_field(schema: &mut Schema, name: &str, field: Value) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.insert(name.to_owned(), field);
    }
}

pub(super) fn add_rule(schema: &mut Schema, rule: Value) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations");
    if let Value::Array(rules) = rules.or_insert(json!([])) {
        rules.push(rule);
    }
}
