//! The input that all parts of the planner share.

use std::sync::Arc;

use holdkeeper_api::Flags;
use holdkeeper_api::volumes::VolumePolicy;
use jiff::Timestamp;

use crate::observed::PolicyObjects;

#[derive(Clone, Copy)]
pub struct PlanInput<'a> {
    pub policy: &'a Arc<VolumePolicy>,
    pub objects: &'a PolicyObjects,
    pub flags: &'a Flags,
    pub now: Timestamp,
}
