//! Checks ResourceQuotas against the sum of all expansions. The API server checks claims one by
//! one, which could leave the replicas with different sizes.

use std::sync::Arc;

use holdkeeper_api::volumes::{ClaimState, ResourceQuota};
use holdkeeper_api::{Quantity, View};

use super::claim_plan::ClaimPlan;
use crate::reasons;

/// Blocks every expansion that counts against a limit, if all of them together would exceed it.
pub fn enforce(quotas: &[Arc<ResourceQuota>], claims: &mut [ClaimPlan<'_>]) {
    let mut limits = Vec::new();
    for quota in quotas {
        let resources = quota.room.iter();
        limits.extend(resources.map(|(resource, room)| (quota, resource, *room)));
    }
    // Limits per StorageClass go first, so that what they block does not count against the total.
    limits.sort_by_key(|(_, resource, _)| *resource == ResourceQuota::STORAGE);
    for (quota, resource, room) in limits {
        let needed: Quantity = claims.iter().filter_map(|it| increase(it, resource)).sum();
        if needed <= room {
            continue;
        }
        let message = format!(
            "the ResourceQuota {} is {} short of {resource}: the claims need {needed} more",
            quota.name(),
            needed - room,
        );
        let all = claims.iter_mut();
        for claim in all.filter(|claim| increase(claim, resource).is_some()) {
            let wait =
                reasons::QUOTA_EXCEEDED.wait(claim.candidate.claim.object_ref(), message.clone());
            claim.spec = None;
            claim.add_wait(ClaimState::Blocked, wait.behind(quota.object_ref()));
        }
    }
}

/// What a claim's planned change adds to a limit.
fn increase(plan: &ClaimPlan<'_>, resource: &str) -> Option<Quantity> {
    let claim = &plan.candidate.claim;
    let added = plan.spec.as_ref()?.size? - claim.requested.max(claim.allocated);
    (added > Quantity::ZERO && ResourceQuota::counts(resource, claim.class.as_deref()?))
        .then_some(added)
}
