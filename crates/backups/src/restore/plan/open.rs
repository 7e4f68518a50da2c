//! Opens the journal of a swap. Only here does a volume enter a record.

use holdkeeper_api::backups::VolumeRestore;
use holdkeeper_api::k8s::{Claim, SECRET};
use holdkeeper_api::{Labels, Text, View, Wait};

use super::planner::Planner;
use super::{claims, preflight};
use crate::restore::journal::{ClaimMetadata, ClaimSwap, Direction, Journal, Phase, VolumeRecord};
use crate::restore::kept::Kept;
use crate::restore::live::LiveVolume;
use crate::restore::new_claims::WantedClaim;
use crate::restore::observed::Observed;
use crate::restore::reasons;
use crate::restore::record::{self, Record};
use crate::restore::step::{Check, Step};

/// Opens the swap that brings the staged volumes in.
pub fn for_restore(
    planner: &mut Planner,
    restore: &VolumeRestore,
    staged: &[WantedClaim],
) -> Result<(), Wait> {
    let observed = planner.observed;
    let mut swaps = Vec::new();
    let mut checks = Vec::new();
    for wanted in staged {
        let Some(scratch) = wanted.existing else {
            return Ok(());
        };
        let incoming = bound_volume(observed, scratch)?;
        swaps.push(claim_swap(
            observed,
            &wanted.entry.name,
            incoming,
            &wanted.spec.labels,
        )?);
        checks.push(Check::Admitted(claims::delete(scratch).into()));
    }
    open(planner, restore, Direction::Restore, swaps, checks)
}

/// Opens the swap that brings the kept volumes back.
pub fn for_undo(
    planner: &mut Planner,
    restore: &VolumeRestore,
    record: &Record<Kept>,
    kept: &Kept,
) -> Result<(), Wait> {
    let observed = planner.observed;
    let set = observed.live_set.as_ref();
    let labels = set
        .map(|it| it.view.selector.match_labels.clone())
        .unwrap_or_default();
    let mut swaps = Vec::new();
    for incoming in &kept.volumes {
        if !observed
            .volume(incoming)
            .is_some_and(|it| it.is_retained() && it.is_released())
        {
            let message = format!("the volume {} is no longer kept", incoming.name);
            return Err(reasons::UNDO_EXPIRED.wait(restore.object_ref(), message));
        }
        swaps.push(claim_swap(
            observed,
            &incoming.claim.name,
            incoming.clone(),
            &labels,
        )?);
    }
    if let Some(other) = &observed.other_journal {
        return Err(preflight::conflict(restore, &other.restore));
    }
    let checks = vec![Check::Unchanged(record.target())];
    open(planner, restore, kept.direction.reversed(), swaps, checks)
}

/// The record of the volume that `claim` is bound to.
pub fn bound_volume(observed: &Observed, claim: &Claim) -> Result<VolumeRecord, Wait> {
    let record = observed.volume_of(claim).and_then(|it| it.record(claim));
    record.ok_or_else(|| {
        let message = "its volume does not name it";
        reasons::RESTORING.wait(claim.object_ref(), message)
    })
}

/// `labels` are for a claim that does not exist.
fn claim_swap(
    observed: &Observed,
    name: &Text,
    incoming: VolumeRecord,
    labels: &Labels,
) -> Result<ClaimSwap, Wait> {
    let old = observed.claim(name);
    let without_claim = || ClaimMetadata {
        labels: labels.clone(),
        ..ClaimMetadata::default()
    };
    Ok(ClaimSwap {
        name: name.clone(),
        old_uid: old.map(|claim| claim.meta.uid.clone()),
        metadata: old.map_or_else(without_claim, claims::metadata_of),
        outgoing: old
            .map(|it| outgoing_volume(observed, it))
            .transpose()?
            .flatten(),
        incoming,
    })
}

/// The volume that deleting `claim` would release. `None` for a claim that no volume names.
pub fn outgoing_volume(observed: &Observed, claim: &Claim) -> Result<Option<VolumeRecord>, Wait> {
    match observed.volume_of(claim) {
        Some(volume) if volume.claim_uid() == Some(&claim.meta.uid) => {
            check_not_terminating(volume)?;
            bound_volume(observed, claim).map(Some)
        }
        _ => Ok(None),
    }
}

/// A volume whose deletion has been asked for lasts only as long as its claim, so it cannot be kept.
pub fn check_not_terminating(volume: &LiveVolume) -> Result<(), Wait> {
    if !volume.metadata.is_terminating() {
        return Ok(());
    }
    let message = "it has been deleted, and would go with its claim, so there could be no undo";
    Err(reasons::VOLUME_TERMINATING.wait(volume.object_ref(), message))
}

fn open(
    planner: &mut Planner,
    restore: &VolumeRestore,
    direction: Direction,
    claims: Vec<ClaimSwap>,
    mut checks: Vec<Check>,
) -> Result<(), Wait> {
    let observed = planner.observed;
    if restore.spec.suspend {
        let message = "the volumes are ready, and no pod is stopped while it is suspended";
        return Err(reasons::SUSPENDED.wait(restore.object_ref(), message));
    }
    let Some(namespace_uid) = observed.namespace_uid.clone() else {
        return Ok(());
    };
    if !planner.ensure_finalizer(restore, true) {
        return Ok(());
    }
    // A refusal after the pods have stopped would leave them stopped.
    for swap in &claims {
        let volume = observed.volume(&swap.incoming);
        let create = volume.map(|volume| claims::create(planner, swap, &swap.incoming, volume));
        let steps = create
            .into_iter()
            .chain(observed.claim(&swap.name).map(claims::delete));
        checks
            .extend(steps.map(|it| Check::Admitted(it.refused_as(reasons::STAGING_FAILED).into())));
    }
    checks.push(Check::Unchanged(restore.target()));
    let set = restore.stateful_set();
    let summary = format!(
        "stop the StatefulSet {}, and swap its volumes ({})",
        set.name,
        claims.len()
    );
    let journal = Journal {
        restore_uid: restore.meta.uid.clone(),
        namespace_uid,
        direction,
        phase: Phase::Retaining,
        since: planner.now,
        keep: restore.spec.keep_previous,
        scale: None,
        claims,
    };
    let key = Journal::key_for(&observed.own_namespace, &set);
    let manifest = record::manifest(restore.key(), &set.name, &journal);
    planner.take(
        Step::create(SECRET, key, manifest, summary)
            .only_if(checks)
            .starting(),
    );
    Ok(())
}
