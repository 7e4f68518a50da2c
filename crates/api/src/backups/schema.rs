//! The parts of a BackupSchedule's schema that its Rust types cannot carry.
//!
//! A rule that was added after the first release exempts an unchanged stored value, so that the
//! schedule can still be edited and its status written. With such a value the controller prunes
//! nothing, and reports why.

use schemars::Schema;
use serde_json::{Value, json};

use crate::TimeSpan;

/// Adds `deletedClaims`, since a new field in [`Retention`](super::Retention) would break its callers.
pub(super) fn complete_retention(schema: &mut Schema) {
    let mut field = schemars::schema_for!(TimeSpan);
    field.remove("$schema");
    field.remove("title");
    field.insert(
        "description".to_owned(),
        "Deletes all snapshots of a claim this long after the claim was found to be deleted or re-created. Omitted: they never age.".into(),
    );
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.insert("deletedClaims".to_owned(), field.to_value());
    }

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

fn add_rule(schema: &mut Schema, rule: Value) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations");
    if let Value::Array(rules) = rules.or_insert(json!([])) {
        rules.push(rule);
    }
}
