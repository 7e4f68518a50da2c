//! Collects the steps, waits and status that the parts of the planner produce.

use holdkeeper_api::volumes::{ClaimReport, ClaimStatus, Policy, PolicyDetails};
use holdkeeper_api::{Plan, Report, View, Wait, counted, whole_second};

use super::claim_plan::ClaimPlan;
use crate::step::Step;

/// Limits `status.claims`, to keep the status small.
const MAX_LISTED_CLAIMS: usize = 64;

#[derive(Default)]
pub struct PlanBuilder {
    pub plan: Plan<Step>,
    pub waits: Vec<Wait>,
    /// The status to write, apart from conditions and waits. It starts as a copy of the stored one.
    pub details: PolicyDetails,
}

impl PlanBuilder {
    /// Adds the claims' waits and states, the worst first.
    pub fn add_claims(&mut self, claims: &[ClaimPlan<'_>]) {
        let mut sorted: Vec<_> = claims.iter().collect();
        sorted.sort_by_key(|claim| claim.overall_state());
        let details = &mut self.details;
        (details.claim_count, details.done_count) = (claims.len(), 0);
        details.states.clear();
        details.claims.clear();
        for claim in sorted {
            let state = claim.overall_state();
            let waits = claim.waits.iter().chain(&claim.metadata_wait);
            self.waits.extend(waits.cloned());
            if let Some(at) = claim.requeue_at {
                self.plan.wake_by(at);
            }
            *details.states.entry(state.to_string().into()).or_default() += 1;
            details.done_count += usize::from(state.is_done());
            if details.claims.len() < MAX_LISTED_CLAIMS {
                let mut report = ClaimReport::from(ClaimStatus {
                    name: claim.candidate.claim.key().name.clone(),
                    state,
                    capacity: claim.candidate.claim.capacity,
                    desired: claim.rule.size,
                });
                if let Some(last) = claim.growth.as_ref().and_then(|it| it.record.growth()) {
                    report.grown_to = Some(last.target);
                    report.grown_at = Some(whole_second(last.at));
                    report.grown_for = last.cause;
                }
                details.claims.push(report);
            }
        }
    }

    /// Returns the plan, with the policy's status report.
    pub fn build(mut self, policy: &Policy) -> Plan<Step> {
        let claims = counted(self.details.claim_count, "claim is", "claims are");
        let message = format!("{claims} in sync");
        let report = Report::new(policy, &self.details).when_ready("InSync", message);
        self.plan.reports.push(report.with_waits(self.waits));
        self.plan
    }
}
