//! A journal beside the objects that it names.

use std::collections::BTreeMap;

use holdkeeper_api::backups::{RestorePhase, RestoredClaimState, VolumeRestore};
use holdkeeper_api::k8s::{Claim, Pod};
use holdkeeper_api::{View, Wait};

use crate::restore::journal::{ClaimSwap, Direction, Journal, Phase};
use crate::restore::plan::planner::Planner;
use crate::restore::plan::scale;
use crate::restore::reasons;
use crate::restore::record::{self, Record};
use crate::restore::step::Step;

pub struct Swap<'p, 'a> {
    pub planner: &'p mut Planner<'a>,
    pub record: &'a Record<Journal>,
    pub journal: &'a Journal,
    /// `None` if it has been deleted by force.
    pub restore: Option<&'a VolumeRestore>,
}

impl<'a> Swap<'_, 'a> {
    pub fn report(&mut self) {
        if self.restore.is_none() {
            return;
        }
        let journal = self.journal;
        let state_of = |swap| match journal.direction {
            _ if journal.phase != Phase::Starting && !self.is_swapped(swap) => {
                RestoredClaimState::Swapping
            }
            Direction::Undo => RestoredClaimState::Undone,
            Direction::Restore | Direction::Redo => RestoredClaimState::Restored,
        };
        let swaps = journal.claims.iter();
        let states: BTreeMap<_, _> = swaps.map(|it| (&it.name, state_of(it))).collect();
        let details = &mut self.planner.details;
        details.phase = match (journal.direction, &journal.phase) {
            // Another leader may be closing the journal, on the strength of this phase.
            _ if journal.outcome() == Some(details.phase) => details.phase,
            (Direction::Undo, _) => RestorePhase::Undoing,
            (_, Phase::Swapping) => RestorePhase::Swapping,
            (_, Phase::Starting) => RestorePhase::Starting,
            _ => RestorePhase::Stopping,
        };
        details.ready_at = None;
        if matches!(journal.phase, Phase::Swapping | Phase::Starting) {
            for entry in &mut details.claims {
                entry.state = states.get(&entry.name).copied().unwrap_or(entry.state);
            }
        }
    }

    /// Whether the incoming volume is safe from being reclaimed, or can still be made so.
    pub fn is_usable(&self, swap: &ClaimSwap) -> bool {
        let volume = self.planner.observed.volume(&swap.incoming);
        // Once it has been Released under `Delete`, its deletion may be under way.
        volume.is_some_and(|it| {
            let is_staged = self.journal.direction == Direction::Restore
                && it.is_held_by(&swap.incoming.claim.uid);
            // It may have had its policy back before the swap returned from `Starting`.
            let is_in_place = self.journal.phase == Phase::Swapping
                && it.is_held_by_name(&self.record.restore.namespace, &swap.name);
            it.is_retained() || is_staged || is_in_place
        })
    }

    pub fn is_swapped(&self, swap: &ClaimSwap) -> bool {
        let observed = self.planner.observed;
        let claim = observed
            .claim(&swap.name)
            .filter(|it| !it.meta.is_terminating());
        let pair = claim.zip(observed.volume(&swap.incoming));
        pair.is_some_and(|(claim, volume)| volume.is_bound_to(claim))
    }

    /// The claim that is to be deleted. A Pending one that binds to the reserved volume can stay.
    pub fn old_claim(&self, swap: &ClaimSwap) -> Option<&'a Claim> {
        self.planner.observed.claim(&swap.name).filter(|claim| {
            Some(&claim.meta.uid) == swap.old_uid.as_ref()
                && claim.volume.as_ref() != Some(&swap.incoming.name)
        })
    }

    /// Whether the claim came after the journal, and will never have the incoming volume.
    pub fn is_stranger(&self, swap: &ClaimSwap, claim: &Claim) -> bool {
        let incoming = self.planner.observed.volume(&swap.incoming);
        Some(&claim.meta.uid) != swap.old_uid.as_ref()
            && match &claim.volume {
                Some(volume) => *volume != swap.incoming.name,
                None => incoming.is_some_and(|volume| !volume.satisfies(claim)),
            }
    }

    /// Fails for a pod that the StatefulSet will not take away.
    pub fn check_is_member(&self, swap: &ClaimSwap, pod: &Pod) -> Result<(), Wait> {
        if scale::is_member(&self.record.stateful_set.name, pod.name()) {
            return Ok(());
        }
        let subject = Claim::KIND.object(&self.planner.key_of(&swap.name));
        let message = format!(
            "the pod {} uses it or its copy, and is not the StatefulSet's",
            pod.name()
        );
        Err(reasons::CLAIM_IN_USE
            .wait(subject, message)
            .behind(pod.object_ref()))
    }

    pub fn enter(&mut self, phase: Phase) {
        let summary = format!("enter the phase {phase:?}");
        self.write(&self.journal.entering(phase, self.planner.now), &summary);
    }

    pub fn write(&mut self, journal: &Journal, summary: &str) {
        self.planner
            .take(Step::patch(self.record, record::patch(journal), summary));
    }
}
