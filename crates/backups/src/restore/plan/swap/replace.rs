//! Moves the volumes between the claims, and starts the StatefulSet again.

use holdkeeper_api::k8s::{Claim, ClaimPhase};
use holdkeeper_api::{View, Wait};

use super::state::Swap;
use crate::restore::journal::{ClaimSwap, Phase};
use crate::restore::live::LiveSet;
use crate::restore::plan::{claims, keeping, preflight, rollback, scale, volumes};
use crate::restore::step::{Check, Step};
use crate::restore::{reasons, record};

/// Kubernetes removes this from a claim once no pod uses it.
const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";

impl Swap<'_, '_> {
    /// Every reservation is made before any claim is deleted. A claim that the StatefulSet creates
    /// from then on binds to the restored volume, and not to an empty one.
    pub fn reserve(&mut self) -> Result<(), Wait> {
        self.check_stopped()?;
        let observed = self.planner.observed;
        let mut is_ready = true;
        for swap in &self.journal.claims {
            is_ready &= self.is_swapped(swap) || self.ensure_reserved(swap);
        }
        if is_ready {
            let mut journal = self.journal.entering(Phase::Swapping, self.planner.now);
            for swap in &mut journal.claims {
                if let Some(old) = self.old_claim(swap) {
                    swap.metadata = claims::metadata_of(old);
                }
            }
            let names = journal
                .claims
                .iter()
                .map(|swap| swap.name.clone())
                .collect();
            let unused = Check::Unused(observed.key.namespace.clone(), names);
            let unchanged = self.restore.map(|it| Check::Unchanged(it.target()));
            let step = Step::patch(
                self.record,
                record::patch(&journal),
                "begin to replace the claims",
            );
            self.planner
                .take(step.only_if([unused]).only_if(unchanged).starting());
        }
        Ok(())
    }

    /// Whether the binder knows that the incoming volume is reserved. If not, plans the next step.
    fn ensure_reserved(&mut self, swap: &ClaimSwap) -> bool {
        let (observed, key) = (self.planner.observed, self.planner.key_of(&swap.name));
        let Some(volume) = observed.volume(&swap.incoming) else {
            return false;
        };
        if volume.is_reserved_for(&key.namespace, &key.name) {
            return volume.is_available();
        }
        let holder = volume
            .spec
            .claim_ref
            .as_ref()
            .and_then(|it| observed.claim(&it.name));
        match holder.filter(|claim| volume.claim_uid() == Some(&claim.meta.uid)) {
            Some(scratch) if scratch.meta.uid == swap.incoming.claim.uid => {
                if scratch.meta.is_terminating() {
                    self.planner.wait_on(check_finalizers(scratch));
                } else {
                    self.planner.take(claims::delete(scratch));
                }
            }
            // It is being bound to the claim of the final name.
            Some(_) => {}
            None => self.planner.take(volumes::reserve(volume, &key)),
        }
        false
    }

    pub fn replace_claims(&mut self) -> Result<(), Wait> {
        let observed = self.planner.observed;
        let unswapped = self.journal.claims.iter().filter(|it| !self.is_swapped(it));
        let unswapped: Vec<_> = unswapped.collect();
        if unswapped.is_empty() {
            self.enter(Phase::Starting);
        }
        for swap in unswapped {
            let volume = observed.volume(&swap.incoming);
            let volume = volume.ok_or_else(|| volumes::lost(self.planner, &swap.incoming))?;
            match (observed.claim(&swap.name), self.old_claim(swap)) {
                (None, _) => volumes::bind(self.planner, swap, &swap.incoming, volume),
                (Some(claim), _) if claim.meta.is_terminating() => self.await_deletion(swap, claim),
                (_, Some(old)) => {
                    // If the set's own claim could not take the volume, it would get an empty one.
                    let running = observed.live_set.as_ref().filter(|set| set.replicas() > 0);
                    let is_unfit = |set: &&LiveSet| {
                        set.template_of(&swap.name)
                            .is_some_and(|it| !volume.satisfies(it))
                    };
                    if let Some(set) = running.filter(is_unfit) {
                        return Err(scale::still_running(set));
                    }
                    if self.ensure_reserved(swap) {
                        self.planner.take(claims::delete(old));
                    }
                }
                (Some(claim), None) => {
                    if self.is_stranger(swap, claim) || claim.phase == ClaimPhase::Lost {
                        self.planner.waits.push(preflight::claim_exists(claim));
                    } else {
                        self.ensure_reserved(swap);
                    }
                }
            }
        }
        Ok(())
    }

    /// A pod that started on an old claim just before its deletion would keep it for ever. The pod
    /// that replaces it gets the restored volume.
    fn await_deletion(&mut self, swap: &ClaimSwap, claim: &Claim) {
        self.planner.wait_on(check_finalizers(claim));
        for pod in self.planner.observed.users_of(&swap.name) {
            let membership = self.check_is_member(swap, pod);
            if membership.is_ok() && pod.node.is_some() && !pod.meta.is_terminating() {
                let step = Step::delete(pod, "delete it, since its claim has been replaced");
                self.planner
                    .take(step.only_if([Check::Unchanged(claim.target())]));
            }
            self.planner.wait_on(membership);
        }
    }

    pub fn start(&mut self) -> Result<(), Wait> {
        let (observed, journal) = (self.planner.observed, self.journal);
        // The StatefulSet would replace a claim that has gone meanwhile by an empty one.
        let is_intact = |swap| self.is_swapped(swap) || !self.is_usable(swap);
        if scale::is_down(self.planner, journal) && !journal.claims.iter().all(is_intact) {
            self.enter(Phase::Swapping);
            return Ok(());
        }
        scale::start(self.planner, journal)?;
        if !self.planner.is_idle() {
            return Ok(());
        }
        for swap in &journal.claims {
            let Some(claim) = observed
                .claim(&swap.name)
                .filter(|it| !it.meta.is_terminating())
            else {
                continue;
            };
            let volume = observed.volume(&swap.incoming);
            let volume = volume.filter(|it| it.is_retained() && it.is_bound_to(claim));
            let give_back = volume.map(|volume| volumes::give_back(volume, &swap.incoming));
            // A claim that the StatefulSet created has only the template's labels.
            let tidy = claims::add_labels(claim, &swap.metadata.labels).or(claims::unmark(claim));
            self.planner
                .plan
                .steps
                .extend(give_back.into_iter().chain(tidy));
        }
        if self.planner.is_idle() && keeping::ensure_recorded(self.planner, self.record, journal)? {
            rollback::close(self.planner, self.record, journal);
        }
        Ok(())
    }
}

/// Names a finalizer of someone else's that keeps a deleted claim.
fn check_finalizers(claim: &Claim) -> Result<(), Wait> {
    let mut finalizers = claim.meta.lifecycle.finalizers.iter();
    finalizers
        .find(|it| *it != PVC_PROTECTION)
        .map_or(Ok(()), |finalizer| {
            let message = format!("it has been deleted, and the finalizer {finalizer} keeps it");
            Err(reasons::CLAIM_TERMINATING.wait(claim.object_ref(), message))
        })
}
