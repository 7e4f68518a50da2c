//! A duration as a field of a resource.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use holdkeeper_calendar::{DurationError, format_duration, parse_duration};
use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A duration written as in Go (`90s`, `1h30m`), or in days (`7d`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeSpan(pub Duration);

impl TimeSpan {
    /// A span of whole seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// The time this long after `start`, or [`Timestamp::MAX`] if that is out of range.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }
}

impl TryFrom<String> for TimeSpan {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, DurationError> {
        parse_duration(&text).map(Self)
    }
}

impl From<TimeSpan> for String {
    fn from(span: TimeSpan) -> Self {
        span.to_string()
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_duration(self.0))
    }
}

impl JsonSchema for TimeSpan {
    fn schema_name() -> Cow<'static, str> {
        "TimeSpan".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // The digit limits keep every accepted value in the parser's range.
        json_schema!({
            "type": "string",
            "maxLength": 64,
            "x-kubernetes-validations": [{
                "rule": r"self.matches(r'(?i)^\s*(0|(([0-9]{1,4}(\.[0-9]+)?\s*d|[0-9]{1,5}(\.[0-9]+)?\s*h|[0-9]{1,7}(\.[0-9]+)?\s*(ns|us|ms|s|m))\s*){1,6})\s*$')",
                "message": "must be a duration such as 90s, 1h30m or 7d",
            }],
        })
    }
}
