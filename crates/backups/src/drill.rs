//! Drills, which rehearse a restore under a schedule's `spec.verify`.
//!
//! ```text
//! slot due ─► record the drill ─► create copies and the Job ─► record the result ─► delete them
//! ```
//!
//! A drill is a stage of its schedule's reconcile, so its waits show in the schedule's status, and it
//! never runs beside that schedule's pruning. Its steps come last, and so hold back no backup.

mod apply;
mod job;
pub mod metrics;
mod nodes;
mod observe;
mod plan;
mod reasons;
mod record;
mod step;
#[cfg(test)]
mod tests;

pub use self::apply::apply;
pub use self::nodes::BindingMode;
pub use self::observe::{ObservedDrill, observe};
pub use self::plan::{DrillInput, DrillPlan, plan};
pub use self::record::{DrillRecord, creator, is_copy, is_open};
pub use self::step::DrillStep;
