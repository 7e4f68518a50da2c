//! Holdkeeper's controller that creates and prunes backups on a schedule.
//!
//! ```text
//! slot due ─► record a run in status ─► create its backups ─► record their result ─► prune
//! ```
//!
//! A slot is a time at which a schedule fires. It runs once, because the status write that records
//! its run is conditional on `resourceVersion`, and the names of its backups derive from the slot.
//! A run has one part for each backup that it creates. A snapshot is cut, as CSI says, once the
//! storage has captured its point in time, which may be long before it is ready.
//! A backup is pruned only if retention selects it both from the cache and from a live read.
//!
//! Velero's Schedules have no status field for a run. For them the Backup is created first, and
//! `status.lastBackup` is written afterwards.

mod adoption;
mod apply;
mod catalog;
mod claim_spec;
mod command;
mod consistency;
mod content;
mod controller;
mod coverage;
mod descriptor;
mod drill;
mod flags;
mod flaw;
mod hooks;
mod key;
mod metrics;
mod namespace;
mod new_backup;
mod observe;
mod outlive;
mod plan;
mod policy;
mod reasons;
mod restore;
mod retention;
mod schedule_limit;
mod step;

pub use command::{Command, describe_coverage};
pub use descriptor::BackupsArea;
pub use flags::FLAGS;
use holdkeeper_runtime::Manager;
pub use hooks::held_pods;
pub use metrics::METRICS;
pub use restore::OpenSwap;

/// Adds the controller to the process.
pub fn install(manager: &mut Manager) {
    let holds = hooks::HoldTasks::default();
    manager.control(controller::Backups::new(holds.clone()));
    manager.serve("the release of held pods", |service| async move {
        service.stopping().await;
        holds.stop().await;
        Ok(())
    });
    manager.control(restore::Restores);
    manager.control(policy::Policies);
}
