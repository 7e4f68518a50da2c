//! Makes the new volumes from the snapshots. It touches nothing that the pods use.

use std::collections::BTreeMap;

use holdkeeper_api::backups::{RestoreMethod, RestorePhase, RestoredClaimState, VolumeRestore};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{View, Wait, whole_second};
use serde_json::json;

use super::planner::Planner;
use super::{open, placement, preflight};
use crate::claim_spec::{NewClaim, SELECTED_NODE};
use crate::flags;
use crate::restore::new_claims::{self, CREATED_BY, WantedClaim};
use crate::restore::reasons;
use crate::restore::step::{Check, Step};

pub fn plan(planner: &mut Planner, restore: &VolumeRestore) -> Result<(), Wait> {
    let wanted = new_claims::wanted(restore, planner.observed);
    let swaps = restore.status.details.method == Some(RestoreMethod::Swap);
    for (entry, claim) in planner.details.claims.iter_mut().zip(&wanted) {
        entry.state = match claim
            .existing
            .filter(|it| new_claims::is_created_by(restore, it))
        {
            None => RestoredClaimState::Pending,
            Some(_) if !claim.is_bound() => RestoredClaimState::Staging,
            Some(_) if swaps => RestoredClaimState::Staged,
            Some(_) => RestoredClaimState::Restored,
        };
    }
    planner.waits = preflight::check(planner, restore, &wanted);
    let Some(since) = restore.status.details.staging_since else {
        if planner.waits.is_empty() {
            begin(planner, restore, swaps);
        }
        return Ok(());
    };

    let is_done = planner.waits.is_empty()
        && if swaps {
            stage(planner, restore, &wanted)
        } else {
            create(planner, restore, &wanted)
        };
    match (is_done, swaps) {
        (true, true) => open::for_restore(planner, restore, &wanted),
        (true, false) => {
            planner.details.phase = RestorePhase::Restored;
            Ok(())
        }
        (false, _) => {
            let timeout = planner.flags.get(&flags::RESTORE_TIMEOUT)?;
            let deadline = timeout.after(since);
            planner.plan.wake_by(deadline);
            // Volumes that are all there are not thrown away because something else is in the way.
            let is_unreachable = planner
                .waits
                .iter()
                .any(|it| it.is(&reasons::NO_NODE_FOR_VOLUME));
            if wanted.iter().all(WantedClaim::is_bound) && !is_unreachable {
                planner.plan.wake = None;
            } else if planner.now >= deadline {
                let stored = restore.status.standing.waits.first();
                let cause = stored.map(|wait| format!("; {wait}")).unwrap_or_default();
                planner.fail(&format!(
                    "its volumes were not ready within {timeout}{cause}"
                ));
                planner.plan.steps.clear();
                planner.waits.clear();
            }
            Ok(())
        }
    }
}

fn begin(planner: &mut Planner, restore: &VolumeRestore, swaps: bool) {
    if swaps && !planner.ensure_finalizer(restore, true) {
        return;
    }
    let mut details = planner.details.clone();
    details.phase = RestorePhase::Staging;
    details.staging_since = Some(whole_second(planner.now));
    planner.take(Step::record(restore, details, "begin to stage its volumes").starting());
}

/// Creates the scratch claims. Returns whether all are bound, where their pods can reach them.
fn stage(planner: &mut Planner, restore: &VolumeRestore, wanted: &[WantedClaim]) -> bool {
    if !planner.ensure_finalizer(restore, true) {
        return false;
    }
    if !discard_outgrown(planner, restore, wanted) {
        return false;
    }
    let observed = planner.observed;
    let mut ordinals = BTreeMap::<_, Vec<_>>::new();
    for claim in wanted {
        ordinals.entry(claim.ordinal).or_default().push(claim);
    }
    if wanted.iter().all(WantedClaim::is_bound) {
        for siblings in ordinals.values() {
            planner.wait_on(placement::check_reachable(observed, siblings));
        }
        return planner.waits.is_empty();
    }
    for siblings in ordinals.values() {
        for claim in siblings.iter().filter(|claim| !claim.is_bound()) {
            if claim.existing.is_some() && !claim.awaits_node(observed) {
                planner.waits.push(provisioning(planner, claim));
                continue;
            }
            match (
                placement::select_node(observed, claim, siblings),
                claim.existing,
            ) {
                (Err(wait), _) => planner.waits.push(wait),
                (Ok(node), None) => {
                    planner.take(create_step(restore, claim, node.as_deref()));
                }
                (Ok(node), Some(existing)) => {
                    planner.waits.push(provisioning(planner, claim));
                    let patch = json!({"metadata": {"annotations": {SELECTED_NODE: node}}});
                    planner.take(Step::patch(existing, patch, "select another node").starting());
                }
            }
        }
    }
    false
}

/// Deletes each scratch claim that the live claim has outgrown, and gives staging its time again.
/// Returns whether there is none.
fn discard_outgrown(
    planner: &mut Planner,
    restore: &VolumeRestore,
    wanted: &[WantedClaim],
) -> bool {
    for claim in wanted.iter().filter(|claim| claim.is_bound()) {
        let outgrown = claim
            .existing
            .filter(|it| new_claims::is_smaller(it, claim.spec.size));
        let step = outgrown.map(|it| Step::delete(it, "delete it, to stage a larger volume"));
        planner.plan.steps.extend(step.map(Step::starting));
    }
    if planner.is_idle() {
        return true;
    }
    let mut details = planner.details.clone();
    details.staging_since = Some(whole_second(planner.now));
    let step = Step::record(restore, details, "stage its volumes again");
    planner.plan.steps.insert(0, step.starting());
    false
}

/// Creates the claims under their final names. Returns whether each is bound, or waits for its pod.
fn create(planner: &mut Planner, restore: &VolumeRestore, wanted: &[WantedClaim]) -> bool {
    for claim in wanted {
        if claim.existing.is_none() {
            planner.take(create_step(restore, claim, None));
        } else if !claim.is_bound() && !claim.awaits_node(planner.observed) {
            planner.waits.push(provisioning(planner, claim));
        }
    }
    planner.is_idle() && planner.waits.is_empty()
}

fn create_step(restore: &VolumeRestore, claim: &WantedClaim, node: Option<&str>) -> Step {
    let scratch_labels = new_claims::scratch_labels(restore);
    let is_scratch = claim.name != claim.entry.name;
    let snapshot = &claim.entry.snapshot;
    let new_claim = NewClaim {
        snapshot,
        restore_size: None,
        spec: &claim.spec,
        labels: if is_scratch {
            &scratch_labels
        } else {
            &claim.spec.labels
        },
        selected_node: node,
    };
    let mut manifest = new_claim.manifest();
    manifest["metadata"]["annotations"][CREATED_BY] = json!(restore.meta.uid);
    let key = |name| restore.key().sibling(name);
    let ready = Check::SnapshotReady(key(snapshot.clone()), claim.entry.snapshot_uid.clone());
    let summary = format!("create it from the snapshot {snapshot}");
    Step::create(Claim::KIND, key(claim.name.clone()), manifest, summary)
        .only_if([ready])
        .refused_as(reasons::STAGING_FAILED)
        .starting()
}

fn provisioning(planner: &Planner, claim: &WantedClaim) -> Wait {
    let message = format!(
        "it is being filled from the snapshot {}",
        claim.entry.snapshot
    );
    let wait =
        reasons::PROVISIONING.wait(Claim::KIND.object(&planner.key_of(&claim.name)), message);
    let timeout = planner.flags.get(&flags::RESTORE_TIMEOUT).ok();
    let deadline = timeout.zip(planner.details.staging_since);
    let deadline = deadline.map(|(timeout, since)| timeout.after(since));
    deadline.into_iter().fold(wait, Wait::until)
}
