//! The controller of BackupPolicies, under the flag `backups.policies`.
//!
//! ```text
//! policy, namespaces, claims ─► create, put back or delete one BackupSchedule in each namespace
//! ```
//!
//! The schedules are ordinary ones, and do all the rest. A policy touches a schedule only if that
//! names the policy's UID as its owner. The garbage collector deletes them with the policy.

mod controller;
mod observe;
mod plan;
mod reasons;
mod schedule;
mod step;
mod template;
#[cfg(test)]
mod tests;

pub use self::controller::Policies;
