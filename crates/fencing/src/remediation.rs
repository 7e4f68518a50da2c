//! The controller that serves medik8s' NodeHealthCheck. It turns each FenceRemediation into a
//! NodeFence, as `plan/remediation.rs` decides.

pub mod controller;
pub mod step;
pub mod template;
