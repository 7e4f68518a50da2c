//! What a NodeFence asks for and records about a machine's power.

use holdkeeper_core::deserialize_clamped_time;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FlagValue, Text};

/// When a fence powers the machine off through its NodePower. In a spec, it takes the place of the
/// flag fencing.power. A Ready node is powered off only under Always together with force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum PowerMode {
    /// It only blocks storage.
    #[default]
    Never,
    /// When the storage block cannot be whole.
    IfNeeded,
    /// Beside the storage block.
    Always,
}

impl FlagValue for PowerMode {
    fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase().replace(['-', '_', ' '], "") {
            "never" | "off" => Ok(Self::Never),
            "ifneeded" => Ok(Self::IfNeeded),
            "always" => Ok(Self::Always),
            _ => Err(format!("{text:?} is not never, if-needed or always")),
        }
    }
}

/// How far a fence by power has come.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum PowerState {
    /// The machine is to be powered off. Only in this state is ForceOff sent.
    #[default]
    Planned,
    /// The BMC has reported Off twice in a row.
    Off,
    /// The volumes have detached, and the machine may run again.
    PoweringOn,
    /// The BMC has reported On.
    On,
}

/// A fence's record of the machine's power.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PowerRecord {
    /// Planned, Off, PoweringOn or On.
    pub state: PowerState,
    /// The NodePower's URL when the power-off was planned.
    pub url: Text,
    /// The machine's UUID. A system that reports another is neither reset nor believed.
    #[serde(rename = "systemUUID")]
    pub system_uuid: Text,
    /// When the state was entered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "deserialize_clamped_time")]
    pub since: Option<Timestamp>,
    /// When a reset was last about to be sent in this state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "deserialize_clamped_time")]
    pub requested_at: Option<Timestamp>,
    /// The HTTP status with which the BMC refused that reset, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_with: Option<i32>,
    /// When Off was confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "deserialize_clamped_time")]
    pub off_at: Option<Timestamp>,
    /// Whether another fence powered the machine off within the hour before. It then stays off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

impl PowerRecord {
    /// The record once it has entered `state`, in which no reset has been sent yet.
    pub fn entering(&self, state: PowerState, now: Timestamp) -> Self {
        Self {
            state,
            since: Some(now),
            requested_at: None,
            refused_with: None,
            ..self.clone()
        }
    }
}
