//! The planned changes and the state of one claim.

use holdkeeper_api::interlock::Intent;
use holdkeeper_api::volumes::{AutoGrow, ClaimRule, ClaimState, GrowthCause};
use holdkeeper_api::{Quantity, View, Wait};
use jiff::Timestamp;

use crate::observed::CandidateClaim;
use crate::step::{MetadataChange, SpecChange, Step};
use crate::usage::record::Grown;

/// The plan for one claim that the policy covers.
pub struct ClaimPlan<'a> {
    pub candidate: &'a CandidateClaim,
    /// Its size includes growth by usage.
    pub rule: ClaimRule,
    /// The size that people have asked for.
    pub floor: Option<Quantity>,
    /// Set if it may grow by its usage.
    pub growth: Option<GrowthPlan>,
    /// The state of its size and attributes class. Labels and annotations do not affect it.
    pub state: ClaimState,
    pub waits: Vec<Wait>,
    /// Why some of its labels or annotations cannot be synced.
    pub metadata_wait: Option<Wait>,
    pub requeue_at: Option<Timestamp>,
    pub spec: Option<SpecChange>,
    pub metadata: Option<MetadataChange>,
    /// Whether its size is to change, once any wait for a backup or a snapshot ends.
    pub needs_resize: bool,
    /// Whether it grows although the wait for a backup has timed out.
    pub skips_backup: bool,
    /// The intent annotation that the claim has now.
    pub recorded_intent: Option<Intent>,
    /// The intent annotation that it should have while it waits for a snapshot.
    pub intent: Option<Intent>,
}

/// The part of a claim's plan that is about `autoGrow`.
pub struct GrowthPlan {
    pub rule: AutoGrow,
    pub record: Grown,
    /// The largest target that is recorded on it, or on a claim that it grows together with.
    pub recorded_target: Option<Quantity>,
    /// The new target, if this claim's usage has set it.
    pub decision: Option<(Quantity, GrowthCause)>,
    /// Set if it should follow another claim, and has used up its `maxPerDay`.
    pub rationed_until: Option<Timestamp>,
}

impl GrowthPlan {
    pub fn new(rule: AutoGrow, record: Grown) -> Self {
        Self {
            rule,
            record,
            recorded_target: None,
            decision: None,
            rationed_until: None,
        }
    }
}

impl<'a> ClaimPlan<'a> {
    /// A plan that changes nothing.
    pub fn new(candidate: &'a CandidateClaim, rule: ClaimRule) -> Self {
        Self {
            candidate,
            floor: rule.size,
            growth: None,
            rule,
            state: ClaimState::InSync,
            waits: Vec::new(),
            metadata_wait: None,
            requeue_at: None,
            spec: None,
            metadata: None,
            needs_resize: false,
            skips_backup: false,
            recorded_intent: None,
            intent: None,
        }
    }

    /// Adds a wait, and sets the claim's state unless it is already worse.
    pub fn add_wait(&mut self, state: ClaimState, wait: Wait) {
        self.state = self.state.min(state);
        self.waits.push(wait);
    }

    /// The state to report, which includes metadata.
    pub fn overall_state(&self) -> ClaimState {
        self.state.min(match (&self.metadata_wait, &self.metadata) {
            (Some(_), _) => ClaimState::Blocked,
            (None, Some(_)) => ClaimState::Pending,
            (None, None) => ClaimState::InSync,
        })
    }

    /// Adds a note on where the size comes from to each wait, and to the step, whose text appears in the wait if the
    /// API server refuses it.
    pub fn add_size_note(&mut self, note: String) {
        let waits = std::mem::take(&mut self.waits).into_iter();
        self.waits = waits.map(|wait| wait.adding(&note)).collect();
        if let Some(change) = self.spec.as_mut().filter(|change| change.size.is_some()) {
            change.size_note = Some(note);
        }
    }

    pub fn step(&self) -> Option<Step> {
        (self.spec.is_some() || self.metadata.is_some()).then(|| Step::UpdateClaim {
            claim: self.candidate.claim.target(),
            spec: self.spec.clone(),
            metadata: self.metadata.clone(),
        })
    }
}
