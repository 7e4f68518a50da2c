//! Holdkeeper's controller that creates and prunes backups on a schedule.
//!
//! ```text
//! slot due ─► claim it in status ─► create its backups ─► follow them ─► record the result ─► prune
//! ```
//!
//! A slot runs once because its claim is conditional on the schedule's `resourceVersion`, and its
//! backups' names follow from the slot. Nothing is deleted unless the same verdict comes out of the
//! cache and of a live read.
//!
//! Velero's Schedules share the timetable, the manifests and the create. They have no room for a
//! claim, so there the Backup comes first, and `lastBackup` follows it.

mod apply;
mod command;
mod controller;
mod descriptor;
mod flags;
mod metrics;
mod observe;
mod plan;
mod quota;
mod reasons;
mod step;

pub use command::Command;
pub use descriptor::BackupsArea;
pub use flags::FLAGS;
use holdkeeper_runtime::Manager;
pub use metrics::METRICS;

/// Adds the controller to the process.
pub fn install(manager: &mut Manager) {
    manager.control(controller::Backups::default());
}
