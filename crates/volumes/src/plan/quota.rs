//! Checks ResourceQuotas against the sum of all expansions. The API server checks claims one by
//! one, which could leave the replicas with different sizes.

use std::sync::Arc;

use holdkeeper_api::volumes::{ClaimState, ResourceQuota};
use holdkeeper_api::{ObjectRef, Quantity, Text, View};

use super::claim_plan::ClaimPlan;
use crate::reasons;
use crate::usage::sample::{bytes_of, size_of_bytes};
use crate::usage::sizing::GIB;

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
    increase_to(plan, plan.spec.as_ref()?.size?, resource)
}

fn increase_to(plan: &ClaimPlan<'_>, size: Quantity, resource: &str) -> Option<Quantity> {
    let claim = &plan.candidate.claim;
    let added = size - claim.requested.max(claim.allocated);
    (added > Quantity::ZERO && ResourceQuota::counts(resource, claim.class.as_deref()?))
        .then_some(added)
}

/// What each limit leaves for growth by usage, once every claim has its desired size.
pub struct Headroom(Vec<Limit>);

struct Limit {
    quota: ObjectRef,
    resource: Text,
    room: Quantity,
}

impl Limit {
    /// What it takes to raise the desired size of `claims` to `size`.
    fn cost(&self, claims: &[&ClaimPlan<'_>], size: Quantity) -> Quantity {
        let cost = |plan: &&ClaimPlan<'_>| {
            let desired = plan.rule.size.unwrap_or_default();
            let [before, after] = [desired, desired.max(size)]
                .map(|size| increase_to(plan, size, &self.resource).unwrap_or_default());
            after - before
        };
        claims.iter().map(cost).sum()
    }
}

impl Headroom {
    pub fn new(quotas: &[Arc<ResourceQuota>], claims: &[ClaimPlan<'_>]) -> Self {
        let limits = quotas.iter().flat_map(|quota| {
            quota.room.iter().map(|(resource, room)| {
                let needs = claims
                    .iter()
                    .filter_map(|it| increase_to(it, it.rule.size?, resource));
                Limit {
                    quota: quota.object_ref(),
                    resource: resource.clone(),
                    room: (*room - needs.sum()).max(Quantity::ZERO),
                }
            })
        });
        Self(limits.collect())
    }

    /// Takes room for `wanted` for all of `claims`, or else for the largest whole Gi that fits.
    /// Returns that size, and the quota and limit that fell short.
    pub fn take(
        &mut self,
        claims: &[&ClaimPlan<'_>],
        wanted: Quantity,
    ) -> (Quantity, Option<(ObjectRef, Text)>) {
        let short = |size| {
            self.0
                .iter()
                .find(|limit| limit.cost(claims, size) > limit.room)
        };
        let shortage = short(wanted).map(|limit| (limit.quota.clone(), limit.resource.clone()));
        let mut size = wanted;
        if shortage.is_some() {
            let (mut fits, mut too_large) = (0, bytes_of(wanted).div_ceil(GIB));
            while too_large - fits > 1 {
                let middle = fits.midpoint(too_large);
                match short(size_of_bytes(middle * GIB)) {
                    Some(_) => too_large = middle,
                    None => fits = middle,
                }
            }
            size = size_of_bytes(fits * GIB);
        }
        for limit in &mut self.0 {
            limit.room = limit.room - limit.cost(claims, size);
        }
        (size, shortage)
    }
}
