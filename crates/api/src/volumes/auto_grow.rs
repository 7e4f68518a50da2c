//! `autoGrow`: when a claim grows by its usage, and by how much.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::schema::size_rules;
use crate::{Quantity, TimeSpan};

/// Grows the claims before they fill. It needs the flag volumes.usage-source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AutoGrow {
    /// The size that growth never exceeds, such as 500Gi.
    #[schemars(transform = size_rules)]
    pub max_size: Quantity,
    /// Grows a claim when this share of its bytes is used, as df shows it.
    #[serde(default = "number::<80>")]
    #[schemars(range(min = 1, max = 99))]
    pub used_percent: u8,
    /// Grows a claim when this share of its inodes is used. 0 ignores inodes.
    #[serde(default = "number::<90>")]
    #[schemars(range(min = 0, max = 99))]
    pub inodes_percent: u8,
    /// Also grows a claim that is forecast to be full within this time, such as 6h.
    pub full_within: Option<TimeSpan>,
    /// The least that a growth adds: a percentage, or a size such as 10Gi. The result is rounded up
    /// to a whole Gi.
    #[serde(default)]
    pub step: GrowthStep,
    /// How often a claim may be changed in any 24 hours. Holdkeeper's other changes to its size
    /// and attributes class count too.
    #[serde(default = "number::<4>")]
    #[schemars(range(min = 1, max = 100))]
    pub max_per_day: u8,
    /// Whether the claims of one template keep one size.
    #[serde(default = "yes")]
    pub together: bool,
}

fn number<const N: u8>() -> u8 {
    N
}

fn yes() -> bool {
    true
}

/// The least that one growth adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum GrowthStep {
    /// A share of the present size.
    Percent(u16),
    /// A fixed amount.
    Size(Quantity),
}

impl GrowthStep {
    /// How much it adds to `size`.
    pub fn of(self, size: Quantity) -> Quantity {
        match self {
            Self::Percent(percent) => {
                let bytes = i128::from(size.bytes()) * i128::from(percent) / 100;
                i64::try_from(bytes).unwrap_or(i64::MAX).into()
            }
            Self::Size(step) => step,
        }
    }
}

impl Default for GrowthStep {
    fn default() -> Self {
        Self::Percent(25)
    }
}

impl TryFrom<String> for GrowthStep {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let step = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().map(Self::Percent),
            None => text.parse().ok().map(Self::Size),
        };
        step.ok_or_else(|| format!("{text:?} is neither a percentage nor a size"))
    }
}

impl From<GrowthStep> for String {
    fn from(step: GrowthStep) -> Self {
        match step {
            GrowthStep::Percent(percent) => format!("{percent}%"),
            GrowthStep::Size(size) => size.to_string(),
        }
    }
}

impl JsonSchema for GrowthStep {
    fn schema_name() -> Cow<'static, str> {
        "GrowthStep".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // A number passes the type check only to get the message below.
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": r"type(self) == string && self.matches(r'^\s*([1-9][0-9]{0,2}\s*%|[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP]))\s*$') && self.matches('[1-9]')",
                "message": "must be a whole percentage such as 25%, or a size above zero with its unit, such as 10Gi",
            }],
        })
    }
}

/// Why a claim was grown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum GrowthCause {
    /// Its bytes reached usedPercent.
    Bytes,
    /// Its inodes reached inodesPercent.
    Inodes,
    /// It was forecast to be full within fullWithin.
    Forecast,
    /// Another claim of its template grew.
    Sibling,
}

impl GrowthCause {
    /// A clause that says it, such as "it is running out of inodes".
    pub fn clause(self) -> &'static str {
        match self {
            Self::Bytes => "it is running out of space",
            Self::Inodes => "it is running out of inodes",
            Self::Forecast => "it is forecast to fill soon",
            Self::Sibling => "another claim of its template has to grow",
        }
    }
}

impl fmt::Display for GrowthCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
