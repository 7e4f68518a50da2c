//! A BackupSchedule's `spec.hooks`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TimeSpan;

/// Runs the commands that pods name in their annotations, before and after their snapshots are cut.
/// The namespace must bind the ClusterRole holdkeeper-hooks.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hooks {
    /// Never: no hook runs. IfAnnotated: the hooks of the pods that have some. Required: the same,
    /// and a running pod without hooks is an error.
    #[serde(default)]
    pub run: HookPolicy,
    /// How long a pod may be held before it thaws by itself. At least 1s, and capped by the flag
    /// backups.max-hold.
    #[serde(default = "a_minute")]
    pub max_hold: TimeSpan,
    /// Pod: pods are held one after another, unless they share a claim. Run: all at once, as for
    /// every group snapshot.
    #[serde(default)]
    pub scope: HookScope,
    /// What follows a failed hook. Fail: the run fails. Continue: it keeps a crash-consistent
    /// snapshot.
    #[serde(default)]
    pub on_error: OnHookError,
}

/// Whether hooks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum HookPolicy {
    /// None does.
    #[default]
    Never,
    /// Those of the pods that have some.
    IfAnnotated,
    /// Every running pod must have some.
    Required,
}

/// Which pods are held together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum HookScope {
    /// Those that share a claim.
    #[default]
    Pod,
    /// All of the run's.
    Run,
}

/// What follows a failed hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnHookError {
    /// The run fails.
    #[default]
    Fail,
    /// The run keeps a crash-consistent snapshot.
    Continue,
}

fn a_minute() -> TimeSpan {
    TimeSpan::from_secs(60)
}
