//! The phases that can still be rolled back: the volumes are retained, and the pods stopped.

use std::collections::BTreeMap;

use holdkeeper_api::backups::RestoreMethod;
use holdkeeper_api::interlock::{self, EXPANSION_FOR_SNAPSHOT, RUN_FOR_EXPANSION, Stage};
use holdkeeper_api::k8s::{Pod, StatefulSet};
use holdkeeper_api::{Area, Mode, View, Wait};

use super::state::Swap;
use crate::claim_spec::ClaimSpec;
use crate::restore::journal::{ClaimSwap, Direction, Phase};
use crate::restore::new_claims::is_smaller;
use crate::restore::plan::planner::Planner;
use crate::restore::plan::{claims, open, preflight, scale, volumes};
use crate::restore::step::{Check, Step};
use crate::restore::{reasons, rights};

/// The snapshot controller keeps this on a claim until all its snapshots are ready.
const SNAPSHOT_SOURCE: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

impl Swap<'_, '_> {
    /// The phase [`Phase::RollingBack`], if the swap must enter it.
    pub fn cause_for_rollback(&self) -> Option<Phase> {
        let (planner, journal) = (&*self.planner, self.journal);
        let failed = |cause: &str| {
            Some(Phase::RollingBack {
                failure: Some(cause.to_owned()),
            })
        };
        match journal.phase {
            Phase::RollingBack { .. } | Phase::Starting => return None,
            // No claim can be created there any more, and a reservation would serve its next tenant.
            _ if planner.observed.namespace_uid.as_ref() != Some(&journal.namespace_uid) => {
                return failed("its namespace was deleted");
            }
            Phase::Swapping => return None,
            Phase::Retaining | Phase::Stopping | Phase::Reserving => {}
        }
        if let Some(swap) = journal.claims.iter().find(|swap| !self.is_usable(swap)) {
            return failed(&volumes::lost(planner, &swap.incoming).message);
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
            let scratch = planner.observed.claim(&swap.incoming.claim.name);
            let pair = scratch.zip(self.old_claim(swap));
            pair.is_some_and(|(scratch, old)| is_smaller(scratch, ClaimSpec::of(old).size))
        };
        let is_too_small = (journal.direction, &journal.phase)
            == (Direction::Restore, &Phase::Retaining)
            && journal.claims.iter().any(is_outgrown);
        (!is_wanted || !is_allowed || is_too_small).then_some(Phase::RollingBack { failure: None })
    }

    /// Whether every volume is recorded and retained, and every claim marked. If not, plans that.
    /// It is checked in each phase, since others may write to them at any time.
    pub fn is_protected(&mut self) -> Result<bool, Wait> {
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
                .filter(|it| !it.meta.is_terminating() && !self.is_stranger(swap, it));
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
    pub fn await_other_work(&mut self) -> Result<(), Wait> {
        let Planner {
            observed,
            flags,
            now,
            ..
        } = *self.planner;
        let (subject, since) = (self.planner.subject(), Some(self.journal.since));
        self.check_no_run()?;
        if observed.is_recreating {
            let wait =
                reasons::AWAITING_RECREATION.wait(subject, "its StatefulSet is being re-created");
            return Err(wait.behind(StatefulSet::KIND.object(&self.record.stateful_set)));
        }
        for swap in &self.journal.claims {
            self.check_replaceable(swap)?;
            let is_mounted = observed.users_of(&swap.name).next().is_some();
            let claim = observed.claim(&swap.name);
            let expansion = claim.and_then(|it| interlock::against_snapshot(it, is_mounted, now));
            RUN_FOR_EXPANSION.check(&subject, expansion, flags, since, now)?;
        }
        self.record_scale();
        Ok(())
    }

    /// Fails if the claim should not be deleted, or would not go once the StatefulSet's pods have.
    fn check_replaceable(&self, swap: &ClaimSwap) -> Result<(), Wait> {
        let observed = self.planner.observed;
        if let Some(claim) = observed.claim(&swap.name) {
            if self.is_stranger(swap, claim) {
                return Err(preflight::claim_exists(claim));
            }
            observed
                .volume_of(claim)
                .map_or(Ok(()), open::check_not_terminating)?;
        }
        for name in [&swap.name, &swap.incoming.claim.name] {
            if let Some(claim) = observed
                .claim(name)
                .filter(|it| it.meta.has_finalizer(SNAPSHOT_SOURCE))
            {
                let message = "it cannot be replaced while a snapshot of it is not ready";
                return Err(reasons::AWAITING_SNAPSHOT.wait(claim.object_ref(), message));
            }
        }
        let mut users = observed
            .users_of(&swap.name)
            .chain(observed.users_of(&swap.incoming.claim.name));
        users.try_for_each(|pod| self.check_is_member(swap, pod))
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

    pub fn stop(&mut self) -> Result<(), Wait> {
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
        self.delete_unready_pods();
        self.check_stopped()?;
        self.enter(Phase::Reserving);
        Ok(())
    }

    /// Under `OrderedReady`, Kubernetes removes no pod while two are unready. A damaged database
    /// often crashes on every replica, and an eviction would be refused by its disruption budget.
    fn delete_unready_pods(&mut self) {
        let observed = self.planner.observed;
        let Some(set) = observed.live_set.as_ref().filter(|it| it.replicas() == 0) else {
            return;
        };
        let is_stuck = |pod: &&Pod| {
            let is_owned = pod
                .meta
                .controller()
                .is_some_and(|it| it.uid == set.view.meta.uid);
            is_owned && !pod.readiness.ready && !pod.meta.is_terminating()
        };
        let pods = self
            .journal
            .claims
            .iter()
            .flat_map(|it| observed.users_of(&it.name));
        let pods: BTreeMap<_, _> = pods.filter(is_stuck).map(|it| (it.name(), it)).collect();
        for pod in pods.into_values() {
            let step = Step::delete(
                pod,
                "delete it, since it is unready and the StatefulSet is at zero",
            );
            self.planner.take(
                step.only_if([Check::Unchanged(set.view.target())])
                    .starting(),
            );
        }
    }

    pub fn check_stopped(&self) -> Result<(), Wait> {
        let observed = self.planner.observed;
        if let Some(set) = observed.live_set.as_ref().filter(|it| it.replicas() > 0) {
            return Err(scale::still_running(set));
        }
        let swaps = self.journal.claims.iter();
        swaps
            .clone()
            .try_for_each(|swap| self.check_replaceable(swap))?;
        // The last, since Kubernetes ends them from the highest ordinal down.
        let pods = swaps.flat_map(|swap| observed.users_of(&swap.name));
        if let Some(pod) = pods.max_by_key(|pod| StatefulSet::split_ordinal(pod.name())) {
            let message = format!("it waits for the pod {} to end", pod.name());
            let wait = reasons::RESTORING.wait(self.planner.subject(), message);
            return Err(wait.behind(pod.object_ref()));
        }
        if let Some(volume) = self
            .journal
            .volumes()
            .find(|it| observed.attached.contains(&it.name))
        {
            let message = format!("it waits for the volume {} to detach", volume.name);
            return Err(reasons::RESTORING.wait(self.planner.subject(), message));
        }
        Ok(())
    }
}
