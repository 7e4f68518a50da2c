//! NodeUpdateGroup, and what the updates controller reads and records.
//!
//! An update is recorded twice. Its Node carries the [`Progress`], which changes in the same write
//! as the cordon and the grant. The [`Ledger`] lists the slots that are taken, so that two
//! reservations cannot both take the last one.

pub mod deckhouse;
pub mod fleetlock;
pub mod handshake;

mod gate;
mod group;
mod ledger;
mod limit;
mod marks;
mod node_index;
mod progress;
mod rollout;

pub use gate::{Gate, GateState, GateStatus, PodGate, PrometheusGate, ResourceGate};
pub use group::{
    Approval, DrainOptions, GroupDetails, GroupStatus, UnmanagedPods, Update, UpdateGroup,
    UpdateGroupSpec, WindowSpec, crd,
};
pub use ledger::{Ledger, Slot};
pub use limit::Limit;
pub use marks::{Mark, MarkOptions, removal_taint};
pub use node_index::UPDATING_OR_UNAVAILABLE;
pub use progress::{
    BadProgress, Evictions, HeartbeatCheck, Phase, Progress, Protocol, Setback, Steady,
};
pub use rollout::{Baseline, Canary, CanaryOptions, CanaryUpdate, Failure, FailureReason, Rollout};

pub use crate::compat::{ASTIR, DrainSpec, NodeUpdateGroup, NodeUpdateGroupSpec};
