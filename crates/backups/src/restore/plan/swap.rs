//! Carries out a journal, one phase at a time.

use holdkeeper_api::backups::{RestoreMethod, RestorePhase, RestoredClaimState, VolumeRestore};
use holdkeeper_api::interlock::{self, EXPANSION_FOR_SNAPSHOT, RUN_FOR_EXPANSION, Stage};
use holdkeeper_api::k8s::{Claim, ClaimPhase, Pod, StatefulSet};
use holdkeeper_api::{Area, Mode, View, Wait};

use super::planner::Planner;
use super::{claims, keeping, open, preflight, rollback, scale, volumes};
use crate::claim_spec::ClaimSpec;
use crate::restore::journal::{ClaimSwap, Direction, Journal, Phase};
use crate::restore::reasons;
use crate::restore::record::{self, Record};
use crate::restore::rights;
use crate::restore::step::{Action, Check, Step};

pub fn plan<'a>(planner: &mut Planner<'a>, record: &'a Record<Journal>) -> Result<(), Wait> {
    let journal = record
        .body()
        .map_err(|it| it.holding_up(planner.subject()))?;
    planner.poll(journal.since);
    let restore = planner.restore_with(&journal.restore_uid);
    let mut swap = Swap {
        planner,
        record,
        journal,
        restore,
    };
    swap.report();
    if let Some(failure) = swap.cause_for_rollback() {
        swap.enter(Phase::RollingBack { failure });
        return Ok(());
    }
    match &journal.phase {
        Phase::RollingBack { failure } => {
            rollback::plan(planner, record, journal, failure.as_deref())
        }
        Phase::Starting => swap.start(),
        _ if !swap.is_protected()? => Ok(()),
        Phase::Retaining => swap.await_other_work(),
        Phase::Stopping => swap.stop(),
        Phase::Reserving => swap.reserve(),
        Phase::Swapping => swap.replace_claims(),
    }
}

struct Swap<'p, 'a> {
    planner: &'p mut Planner<'a>,
    record: &'a Record<Journal>,
    journal: &'a Journal,
    /// `None` if it has been deleted by force.
    restore: Option<&'a VolumeRestore>,
}

impl<'a> Swap<'_, 'a> {
    fn report(&mut self) {
        if self.restore.is_none() {
            return;
        }
        let journal = self.journal;
        let done: Vec<_> = journal
            .claims
            .iter()
            .map(|it| self.is_swapped(it))
            .collect();
        let details = &mut self.planner.details;
        details.phase = match (journal.direction, &journal.phase) {
            (Direction::Undo, _) => RestorePhase::Undoing,
            (_, Phase::Swapping) => RestorePhase::Swapping,
            (_, Phase::Starting) => RestorePhase::Starting,
            _ => RestorePhase::Stopping,
        };
        details.ready_at = None;
        if matches!(journal.phase, Phase::Swapping | Phase::Starting) {
            for (swap, is_done) in journal.claims.iter().zip(done) {
                for entry in details.claims.iter_mut().filter(|it| it.name == swap.name) {
                    entry.state = match (
                        is_done || journal.phase == Phase::Starting,
                        journal.direction,
                    ) {
                        (false, _) => RestoredClaimState::Swapping,
                        (true, Direction::Undo) => RestoredClaimState::Undone,
                        (true, _) => RestoredClaimState::Restored,
                    };
                }
            }
        }
    }

    /// `Some` if the swap must be rolled back, with the cause if that is a failure.
    #[expect(
        clippy::option_option,
        reason = "the inner one is Phase::RollingBack's"
    )]
    fn cause_for_rollback(&self) -> Option<Option<String>> {
        let (planner, journal) = (&*self.planner, self.journal);
        match journal.phase {
            Phase::RollingBack { .. } | Phase::Starting => return None,
            // No claim can be created there any more, and a reservation would serve its next tenant.
            _ if planner.observed.namespace_uid.as_ref() != Some(&journal.namespace_uid) => {
                return Some(Some("its namespace was deleted".to_owned()));
            }
            Phase::Swapping => return None,
            Phase::Retaining | Phase::Stopping | Phase::Reserving => {}
        }
        if let Some(swap) = journal.claims.iter().find(|swap| !self.is_usable(swap)) {
            return Some(Some(volumes::lost(planner, &swap.incoming).message.clone()));
        }
        let is_wanted = self.restore.is_some_and(|it| {
            !it.meta.is_terminating()
                && !it.spec.suspend
                && journal.direction.is_wanted(it.spec.undo)
        });
        // Rather than leave the StatefulSet stopped until the controller may go on.
        let is_allowed = Area::Backups.mode(planner.flags) == Mode::Active
            && rights::allow(planner.flags, Some(RestoreMethod::Swap));
        // A claim that has grown since it was staged is staged again, before its pod stops.
        let is_outgrown = |swap: &ClaimSwap| {
            let old = self.old_claim(swap);
            old.is_some_and(|claim| ClaimSpec::of(claim).size > swap.incoming.capacity)
        };
        let is_too_small = (journal.direction, &journal.phase)
            == (Direction::Restore, &Phase::Retaining)
            && journal.claims.iter().any(is_outgrown);
        (!is_wanted || !is_allowed || is_too_small).then_some(None)
    }

    /// Whether the incoming volume is safe from being reclaimed, or can still be made so.
    fn is_usable(&self, swap: &ClaimSwap) -> bool {
        let volume = self.planner.observed.volume(&swap.incoming);
        // Once it has been Released under `Delete`, its deletion may be under way.
        volume.is_some_and(|it| {
            it.is_retained()
                || (self.journal.direction == Direction::Restore
                    && it.is_held_by(&swap.incoming.claim.uid))
        })
    }

    /// Whether every volume is recorded and retained, and every claim marked. If not, plans that.
    /// It is checked in each phase, since others may write to them at any time.
    fn is_protected(&mut self) -> Result<bool, Wait> {
        let observed = self.planner.observed;
        let mut journal = self.journal.clone();
        for swap in &mut journal.claims {
            // An old claim that was Pending may have been bound since.
            if let Some(old) = self.old_claim(swap).filter(|_| swap.outgoing.is_none()) {
                swap.outgoing = open::outgoing_volume(observed, old)?;
            }
        }
        if journal != *self.journal {
            self.write(&journal, "record a volume that has been bound");
            return Ok(false);
        }
        let stage = self
            .check_no_run()
            .map_or(Stage::Waiting, |()| Stage::Starting);
        for swap in &self.journal.claims {
            if !self.is_usable(swap) {
                return Err(volumes::lost(self.planner, &swap.incoming));
            }
            let records = swap.outgoing.iter().chain([&swap.incoming]);
            let exposed = records
                .filter_map(|it| observed.volume(it))
                .filter(|it| !it.is_retained());
            let retain = exposed.map(|volume| volumes::retain(&observed.key, volume));
            let claim = observed
                .claim(&swap.name)
                .filter(|it| !it.meta.is_terminating() && !is_stranger(swap, it));
            let mark = claim.and_then(|claim| claims::mark(self.planner, claim, stage));
            self.planner.plan.steps.extend(retain.chain(mark));
        }
        // An operator's set is never re-created, and Holdkeeper does not write to it.
        let set = observed.live_set.as_ref().map(|set| &set.view);
        let set = set.filter(|set| set.meta.controller().is_none());
        let mark = set.and_then(|set| claims::mark(self.planner, set, Stage::Starting));
        self.planner.plan.steps.extend(mark);
        Ok(self.planner.is_idle())
    }

    /// The marks keep new work away. This waits for what had begun, and for whatever would keep
    /// the claims from being deleted once the pods have stopped.
    fn await_other_work(&mut self) -> Result<(), Wait> {
        let Planner {
            observed,
            flags,
            now,
            ..
        } = *self.planner;
        let (subject, since) = (self.planner.subject(), Some(self.journal.since));
        let set = &self.record.stateful_set;
        self.check_no_run()?;
        if observed.is_recreating {
            let wait =
                reasons::AWAITING_RECREATION.wait(subject, "its StatefulSet is being re-created");
            return Err(wait.behind(StatefulSet::KIND.object(set)));
        }
        for swap in &self.journal.claims {
            self.check_not_replaced(swap)?;
            let mut users = self.users(swap);
            if let Some(pod) = users.find(|pod| !scale::is_member(&set.name, pod.name())) {
                return Err(in_use(self.planner, swap, pod));
            }
            let is_mounted = observed.users_of(&swap.name).next().is_some();
            let claim = observed.claim(&swap.name);
            let expansion = claim.and_then(|it| interlock::against_snapshot(it, is_mounted, now));
            RUN_FOR_EXPANSION.check(&subject, expansion, flags, since, now)?;
        }
        self.record_scale();
        Ok(())
    }

    /// Fails while a recorded run has yet to cut a snapshot of one of the claims.
    fn check_no_run(&self) -> Result<(), Wait> {
        let Planner {
            observed,
            flags,
            now,
            ..
        } = *self.planner;
        let mut claims = self
            .journal
            .claims
            .iter()
            .map(|it| self.planner.key_of(&it.name));
        let cut = claims.find_map(|claim| interlock::cut_of(&claim, &observed.schedules, now));
        let since = Some(self.journal.since);
        EXPANSION_FOR_SNAPSHOT.check(&self.planner.subject(), cut, flags, since, now)
    }

    fn record_scale(&mut self) {
        let mut journal = self.journal.entering(Phase::Stopping, self.planner.now);
        journal.scale = self
            .planner
            .observed
            .live_set
            .as_ref()
            .and_then(scale::record);
        self.write(&journal, "record the StatefulSet's replicas");
    }

    fn stop(&mut self) -> Result<(), Wait> {
        let running = self
            .planner
            .observed
            .live_set
            .as_ref()
            .filter(|it| it.replicas() > 0);
        if let Some((set, scale)) = running.zip(self.journal.scale.as_ref()) {
            let meta = &set.view.meta;
            let changes = meta.lifecycle.generation - scale.generation;
            match changes {
                _ if meta.uid != scale.uid => {}
                0 => self.planner.take(scale::stop(set)),
                // Our patch would have made this generation, so someone else's came first.
                1 => self.record_scale(),
                _ => {}
            }
            if !self.planner.is_idle() {
                return Ok(());
            }
        }
        self.check_stopped()?;
        self.enter(Phase::Reserving);
        Ok(())
    }

    fn check_stopped(&self) -> Result<(), Wait> {
        let observed = self.planner.observed;
        if let Some(set) = observed.live_set.as_ref().filter(|it| it.replicas() > 0) {
            return Err(scale::still_running(set));
        }
        for swap in &self.journal.claims {
            self.check_not_replaced(swap)?;
            match self.users(swap).next() {
                Some(pod) if scale::is_member(&self.record.stateful_set.name, pod.name()) => {
                    let wait = reasons::RESTORING
                        .wait(self.planner.subject(), "it waits for the pods to end");
                    return Err(wait.behind(self.stateful_set()));
                }
                Some(pod) => return Err(in_use(self.planner, swap, pod)),
                None => {}
            }
        }
        if self
            .journal
            .volumes()
            .any(|it| observed.attached.contains(&it.name))
        {
            let message = "it waits for the volumes to detach";
            return Err(reasons::RESTORING.wait(self.planner.subject(), message));
        }
        Ok(())
    }

    /// Every reservation is made before any claim is deleted. A claim that the StatefulSet creates
    /// from then on binds to the restored volume, and not to an empty one.
    fn reserve(&mut self) -> Result<(), Wait> {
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
                if !scratch.meta.is_terminating() {
                    self.planner.take(claims::delete(scratch));
                }
            }
            // It is being bound to the claim of the final name.
            Some(_) => {}
            None => self.planner.take(volumes::reserve(volume, &key)),
        }
        false
    }

    fn replace_claims(&mut self) -> Result<(), Wait> {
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
                (Some(claim), _) if claim.meta.is_terminating() => self.evict_users(swap),
                (_, Some(old)) => {
                    if self.ensure_reserved(swap) {
                        self.planner.take(claims::delete(old));
                    }
                }
                (Some(claim), None) => {
                    if is_stranger(swap, claim) || claim.phase == ClaimPhase::Lost {
                        self.planner.waits.push(preflight::claim_exists(claim));
                    } else {
                        self.ensure_reserved(swap);
                    }
                }
            }
        }
        Ok(())
    }

    /// A pod that started on an old claim just before its deletion would keep it for ever. Its
    /// successor gets the restored volume.
    fn evict_users(&mut self, swap: &ClaimSwap) {
        for pod in self.planner.observed.users_of(&swap.name) {
            if !scale::is_member(&self.record.stateful_set.name, pod.name()) {
                self.planner.waits.push(in_use(self.planner, swap, pod));
            } else if pod.node.is_some() && !pod.meta.is_terminating() {
                let claim = self.planner.observed.claim(&swap.name);
                let unchanged = claim.map(|claim| Check::Unchanged(claim.target()));
                let step = Step::new(
                    pod.target(),
                    Action::Evict,
                    "evict it from a replaced claim",
                );
                self.planner.take(step.only_if(unchanged));
            }
        }
    }

    fn start(&mut self) -> Result<(), Wait> {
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
            rollback::close(
                self.planner,
                self.record,
                journal,
                journal.direction.result(),
            );
        }
        Ok(())
    }

    fn is_swapped(&self, swap: &ClaimSwap) -> bool {
        let observed = self.planner.observed;
        let claim = observed
            .claim(&swap.name)
            .filter(|it| !it.meta.is_terminating());
        let pair = claim.zip(observed.volume(&swap.incoming));
        pair.is_some_and(|(claim, volume)| volume.is_bound_to(claim))
    }

    /// The claim that is to be deleted. A Pending one that binds to the reserved volume can stay.
    fn old_claim(&self, swap: &ClaimSwap) -> Option<&'a Claim> {
        self.planner.observed.claim(&swap.name).filter(|claim| {
            Some(&claim.meta.uid) == swap.old_uid.as_ref()
                && claim.volume.as_ref() != Some(&swap.incoming.name)
        })
    }

    fn check_not_replaced(&self, swap: &ClaimSwap) -> Result<(), Wait> {
        let claim = self.planner.observed.claim(&swap.name);
        let claim = claim.filter(|claim| is_stranger(swap, claim));
        claim.map_or(Ok(()), |claim| Err(preflight::claim_exists(claim)))
    }

    /// The pods that name the claim, or the scratch claim of its new volume.
    fn users(&self, swap: &'a ClaimSwap) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let observed = self.planner.observed;
        observed
            .users_of(&swap.name)
            .chain(observed.users_of(&swap.incoming.claim.name))
    }

    fn stateful_set(&self) -> holdkeeper_api::ObjectRef {
        StatefulSet::KIND.object(&self.record.stateful_set)
    }

    fn enter(&mut self, phase: Phase) {
        let summary = format!("enter the phase {phase:?}");
        self.write(&self.journal.entering(phase, self.planner.now), &summary);
    }

    fn write(&mut self, journal: &Journal, summary: &str) {
        self.planner
            .take(Step::patch(self.record, record::patch(journal), summary));
    }
}

/// Whether the claim came after the journal, and will never have the incoming volume.
fn is_stranger(swap: &ClaimSwap, claim: &Claim) -> bool {
    Some(&claim.meta.uid) != swap.old_uid.as_ref()
        && match &claim.volume {
            Some(volume) => *volume != swap.incoming.name,
            None => claim.requested > swap.incoming.capacity,
        }
}

fn in_use(planner: &Planner, swap: &ClaimSwap, pod: &Pod) -> Wait {
    let subject = Claim::KIND.object(&planner.key_of(&swap.name));
    let message = format!(
        "the pod {} uses it or its copy, and is not the StatefulSet's",
        pod.name()
    );
    reasons::CLAIM_IN_USE
        .wait(subject, message)
        .behind(pod.object_ref())
}
