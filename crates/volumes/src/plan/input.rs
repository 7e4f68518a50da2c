//! The input that all parts of the planner share.

use std::sync::Arc;

use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::Policy;
use holdkeeper_api::{Flags, View};
use jiff::Timestamp;

use crate::flags::STALL_AFTER;
use crate::observed::PolicyObjects;
use crate::usage::verdict::Assessment;

#[derive(Clone, Copy)]
pub struct PlanInput<'a> {
    pub policy: &'a Arc<Policy>,
    pub objects: &'a PolicyObjects,
    pub flags: &'a Flags,
    pub now: Timestamp,
}

impl<'a> PlanInput<'a> {
    /// What the samples say of a claim, if it is sampled.
    pub fn assessment(self, claim: &Claim) -> Option<&'a Assessment> {
        self.objects
            .usage
            .as_ref()?
            .as_ref()
            .ok()?
            .get(claim.name())
    }

    /// When work that began at `since` counts as stalled. `None` if the flag has a bad value.
    pub fn stalls_at(self, since: Timestamp) -> Option<Timestamp> {
        Some(self.flags.get(&STALL_AFTER).ok()?.after(since))
    }
}
