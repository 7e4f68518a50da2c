//! A number of nodes, or a share of them.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// How many nodes of a group may be unavailable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Limit {
    /// This many.
    Nodes(NonZeroUsize),
    /// This percentage, rounded down, and at least one node.
    Percent(NonZeroUsize),
}

impl Limit {
    /// The limit for a group of this size.
    pub fn of(self, members: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes.get(),
            Self::Percent(percent) => (members.saturating_mul(percent.get()) / 100).max(1),
        }
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self::Nodes(NonZeroUsize::MIN)
    }
}

impl TryFrom<Value> for Limit {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(Self::Percent),
            None => text.trim().parse().map(Self::Nodes),
        }
        .map_err(|_| "the limit on nodes is neither a positive number nor a percentage")
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nodes(nodes) => nodes.serialize(serializer),
            Self::Percent(percent) => serializer.collect_str(&format_args!("{percent}%")),
        }
    }
}

impl JsonSchema for Limit {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 16,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self >= 1 : self.matches('^ *([1-9][0-9]{0,8}|(100|[1-9][0-9]?) *%) *$')",
                "message": "must be a number of at least 1, or a percentage from 1% to 100%",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_percentage_rounds_down_to_at_least_one_node() {
        for (limit, members, expected) in [
            (json!(2), 10, Some(2)),
            (json!("3"), 1, Some(3)),
            (json!("25%"), 11, Some(2)),
            (json!(" 10 %"), 9, Some(1)),
            (json!(0), 9, None),
            (json!("half"), 9, None),
        ] {
            let parsed = Limit::try_from(limit.clone()).ok();
            assert_eq!(parsed.map(|limit| limit.of(members)), expected, "{limit}");
            assert_eq!(Limit::try_from(json!(parsed)).ok(), parsed, "{limit}");
        }
    }
}
