//! Kubernetes' label selector.

mod values;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use self::values::MAX_VALUES;
use crate::{Labels, ObjectRef, Reason, Text, Wait};

const TOO_LARGE: Reason = Reason::warning(
    "SelectorTooLarge",
    "Give the objects a common label, and select by that.",
);

/// A regular expression for the key of a label or an annotation.
pub const LABEL_KEY: &str =
    "^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
/// A regular expression for a label's value. The limit of 63 characters is not part of it.
pub const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

/// Selects objects by their labels. An object must meet every term.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// The rule applies only where a selector is a field of our own resources.
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    "message": "an empty selector is refused: give matchLabels or matchExpressions",
}]))]
pub struct Selector {
    /// Labels that the object must have, with exactly these values.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(schema_with = "labels_schema")]
    pub match_labels: Labels,
    /// Further terms, with at most 1000 values among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = limit_values)]
    pub match_expressions: Vec<Requirement>,
}

/// One term of a selector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct Requirement {
    /// The label's key.
    #[schemars(pattern(LABEL_KEY))]
    pub key: Text,
    /// How the label relates to the values.
    pub operator: Operator,
    /// The values, for In and NotIn.
    //
    // A list past the limit is decoded into one entry; see `values`.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "values")]
    #[schemars(with = "Vec<Text>", inner(length(max = 63), pattern(LABEL_VALUE)))]
    pub values: Vec<Text>,
}

/// How a label relates to a term's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

/// Refuses keys and values that no label can have. A term with one would select nothing, or under
/// NotIn everything, with no error.
fn labels_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 64,
        "additionalProperties": {"type": "string", "maxLength": 63, "pattern": LABEL_VALUE},
        "x-kubernetes-validations": [{
            "rule": format!("self.all(k, k.matches('{LABEL_KEY}'))"),
            "message": "each key must be a label's name, such as pool or example.com/pool",
        }],
    })
}

/// Adds the rule that limits the number of values. An unchanged stored selector is exempt, so that
/// its object can still be edited.
fn limit_values(schema: &mut Schema) {
    let count = "self.map(t, has(t.values) ? size(t.values) : 0).sum()";
    let rule = serde_json::json!([{
        "rule": format!("{count} <= {MAX_VALUES} || (oldSelf.hasValue() && oldSelf.value() == self)"),
        "optionalOldSelf": true,
        "message": format!("the terms may have at most {MAX_VALUES} values among them"),
    }]);
    schema.insert("x-kubernetes-validations".to_owned(), rule);
}

impl Selector {
    /// A warning for `subject` if the selector exceeds the limit on values, which one that was
    /// stored before the limit existed can.
    pub fn size_warning(&self, subject: ObjectRef) -> Option<Wait> {
        let terms = self.match_expressions.iter();
        let count: usize = terms.map(|term| values::count(&term.values)).sum();
        (count > MAX_VALUES).then(|| {
            let message = format!(
                "its selector has {count} values, and the limit is {MAX_VALUES}; it still applies"
            );
            TOO_LARGE.wait(subject, message)
        })
    }

    /// Whether `labels` meets every term. As in Kubernetes, an empty selector matches everything.
    pub fn matches(&self, labels: &Labels) -> bool {
        selector_matches(self, |key| labels.get(key))
    }

    /// Whether the selector has no terms.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}

/// Like [`Selector::matches`], for an object whose labels are looked up by key with `label`.
pub fn selector_matches<'a>(selector: &Selector, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    let (mut pairs, mut terms) = (
        selector.match_labels.iter(),
        selector.match_expressions.iter(),
    );
    pairs.all(|(key, value)| label(key) == Some(value))
        && terms.all(|term| term.admits(label(&term.key)))
}

impl Requirement {
    fn admits(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| values::contains(&self.values, value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_past_the_limit_keeps_its_meaning_and_its_size() {
        let values: Vec<_> = (0..5000).map(|n| format!("v{}", n * 2)).collect();
        let term = json!({"key": "app", "operator": "In", "values": values});
        let selector: Selector =
            serde_json::from_value(json!({"matchExpressions": [term]})).unwrap();
        for n in 0..10_010 {
            let labels = Labels::from_iter([("app", format!("v{n}"))]);
            assert_eq!(selector.matches(&labels), n % 2 == 0 && n < 10_000, "{n}");
        }
        assert!(!selector.matches(&Labels::from_iter([("app", "")])));

        let held = &selector.match_expressions[0].values;
        let size: usize = held.iter().map(|text| size_of::<Text>() + text.len()).sum();
        assert!(size < term.to_string().len());
        let written = json!(selector);
        assert_eq!(written["matchExpressions"][0]["values"][4999], "v9998");
        let kind = crate::Kind::cluster("", &["v1"], "Node", "nodes");
        let subject = kind.object(&crate::Key::cluster("a"));
        let warning = selector.size_warning(subject).unwrap();
        assert!(warning.message.contains("5000 values"));
    }

    #[test]
    fn terms_match_as_in_kubernetes() {
        let labels = Labels::from_iter([("app", "db"), ("tier", "")]);
        let term = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        for (selector, expected) in [
            (json!({}), true),
            (json!({"matchLabels": {"app": "db", "tier": ""}}), true),
            (json!({"matchLabels": {"app": "db", "zone": ""}}), false),
            (term("app", "In", &["web", "db"]), true),
            (term("zone", "In", &["a"]), false),
            (term("app", "NotIn", &["db"]), false),
            (term("zone", "NotIn", &["a"]), true),
            (term("tier", "Exists", &[]), true),
            (term("tier", "DoesNotExist", &[]), false),
        ] {
            let parsed: Selector = serde_json::from_value(selector.clone()).unwrap();
            assert_eq!(parsed.matches(&labels), expected, "{selector}");
        }
    }
}
