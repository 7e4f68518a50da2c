//! The input that all parts of the planner share.

use std::sync::Arc;

use holdkeeper_api::Flags;
use holdkeeper_api::volumes::VolumePolicy;
use jiff::Timestamp;

use crate::flags::STALL_AFTER;
use crate::observed::PolicyObjects;

#[derive(Clone, Copy)]
pub struct PlanInput<'a> {
    pub policy: &'a Arc<VolumePolicy>,
    pub objects: &'a PolicyObjects,
    pub flags: &'a Flags,
    pub now: Timestamp,
}

impl PlanInput<'_> {
    /// When work that began at `since` counts as stalled. `None` if the flag has a bad value.
    pub fn stalls_at(self, since: Timestamp) -> Option<Timestamp> {
        Some(self.flags.get(&STALL_AFTER).ok()?.after(since))
    }
}
