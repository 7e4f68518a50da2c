//! Scenarios of the backups controller.

mod cases;
mod catalog;
mod commands;
mod coverage;
mod crash;
mod drills;
mod groups;
mod hooks;
mod input;
mod mistakes;
mod outlive;
mod policies;
mod retention;
mod runs;
mod snapshots;
mod stale;
pub mod support;
mod velero_backups;
mod velero_schedules;
