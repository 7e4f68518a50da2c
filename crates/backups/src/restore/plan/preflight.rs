//! What must hold before a claim is created from a snapshot.

use holdkeeper_api::backups::{BackupView, Progress, RestoreMethod, VolumeRestore, VolumeSnapshot};
use holdkeeper_api::k8s::{Claim, StorageClass};
use holdkeeper_api::volumes::ResourceQuota;
use holdkeeper_api::{Key, Quantity, View, Wait};

use super::planner::Planner;
use crate::restore::choice::check_covered;
use crate::restore::kept::Kept;
use crate::restore::new_claims::{WantedClaim, is_created_by};
use crate::restore::observed::Observed;
use crate::restore::reasons;

/// Kept volumes are Released, so no quota counts them.
const MAX_KEPT_SETS: usize = 3;

/// Every reason not to go on.
pub fn check(planner: &Planner, restore: &VolumeRestore, wanted: &[WantedClaim]) -> Vec<Wait> {
    let observed = planner.observed;
    let mut waits = Vec::from_iter(check_alone(observed, restore).err());
    if restore.status.details.method == Some(RestoreMethod::Swap) {
        waits.extend(check_kept(planner, restore).err());
        let set = observed.live_set.as_ref();
        let claims = &restore.status.details.claims;
        waits.extend(set.and_then(|set| check_covered(restore, &set.view, claims).err()));
    }
    for claim in wanted {
        waits.extend(check_claim(observed, restore, claim).err());
    }
    waits.dedup();
    let absent: Vec<_> = wanted.iter().filter(|it| it.existing.is_none()).collect();
    let quotas = observed.quotas.iter();
    waits.extend(quotas.filter_map(|quota| check_quota(restore, quota, &absent).err()));
    waits
}

/// Fails while another restore of the StatefulSet swaps, or began to stage earlier.
fn check_alone(observed: &Observed, restore: &VolumeRestore) -> Result<(), Wait> {
    let rank = |it: &VolumeRestore| {
        let since = it.status.details.staging_since;
        (since.is_none(), since, it.meta.created, it.key().clone())
    };
    let earlier = observed.rivals.iter().find(|it| rank(it) < rank(restore));
    let swapping = observed.other_journal.as_ref().map(|it| &it.restore);
    match swapping.or(earlier.map(|it| it.key())) {
        Some(other) => Err(conflict(restore, other)),
        None => Ok(()),
    }
}

pub fn conflict(restore: &VolumeRestore, other: &Key) -> Wait {
    let message = format!(
        "the VolumeRestore {} is restoring the StatefulSet {}",
        other.name, restore.spec.stateful_set_name
    );
    let wait = reasons::RESTORE_CONFLICT.wait(restore.object_ref(), message);
    wait.behind(VolumeRestore::KIND.object(other))
}

fn check_kept(planner: &Planner, restore: &VolumeRestore) -> Result<(), Wait> {
    let namespace = planner.observed.namespace_uid.as_ref();
    let is_ours = |kept: &Kept| Some(&kept.namespace_uid) == namespace;
    let records = planner.observed.kept_of_set.iter();
    let records: Vec<_> = records.filter(|it| it.body().is_ok_and(is_ours)).collect();
    if records.len() < MAX_KEPT_SETS {
        return Ok(());
    }
    let keepers = records.iter().map(|record| {
        match record.body().and_then(|kept| kept.until(planner.flags)) {
            Ok(until) => format!("{} (until {until:.0})", record.restore.name),
            Err(_) => record.restore.name.to_string(),
        }
    });
    let message = format!(
        "a StatefulSet may have {MAX_KEPT_SETS} sets of kept volumes, and these restores have them: {}",
        keepers.collect::<Vec<_>>().join(", ")
    );
    Err(reasons::TOO_MANY_KEPT.wait(restore.object_ref(), message))
}

fn check_claim(
    observed: &Observed,
    restore: &VolumeRestore,
    wanted: &WantedClaim,
) -> Result<(), Wait> {
    let key = |name| restore.key().sibling(name);
    if let Some(claim) = wanted.existing.filter(|it| !is_created_by(restore, it)) {
        return Err(claim_exists(claim));
    }
    if wanted.is_bound() {
        return Ok(());
    }
    let name = &wanted.entry.snapshot;
    let snapshot = observed.snapshots.get(name).map(|it| it.backup());
    let problem = match snapshot.filter(|it| it.meta.uid == wanted.entry.snapshot_uid) {
        Some(snapshot) if snapshot.progress == Progress::Good => None,
        Some(snapshot) if snapshot.progress != Progress::Leaving => Some("is no longer ready"),
        // The provisioner keeps a deleted snapshot until a copy that has begun is done.
        Some(_) if wanted.existing.is_some() => None,
        _ => Some("has been deleted"),
    };
    if let Some(problem) = problem {
        let subject = Claim::KIND.object(&key(wanted.entry.name.clone()));
        let wait =
            reasons::SNAPSHOT_MISSING.wait(subject, format!("its snapshot {name} {problem}"));
        return Err(wait.behind(VolumeSnapshot::KIND.object(&key(name.clone()))));
    }
    match wanted
        .class()
        .filter(|it| !observed.classes.contains_key(it))
    {
        None => Ok(()),
        Some(class) => {
            let message = format!("the StorageClass {class} does not exist");
            let wait = reasons::CLASS_MISSING.wait(restore.object_ref(), message);
            Err(wait.behind(StorageClass::KIND.object(&Key::cluster(class))))
        }
    }
}

pub fn claim_exists(claim: &Claim) -> Wait {
    let message = "someone else created it, and Holdkeeper does not delete it";
    reasons::CLAIM_EXISTS.wait(claim.object_ref(), message)
}

/// Checks all claims together, so that a restore does not fill the quota and then stop halfway.
fn check_quota(
    restore: &VolumeRestore,
    quota: &ResourceQuota,
    absent: &[&WantedClaim],
) -> Result<(), Wait> {
    for (resource, room) in &quota.room {
        let share = |claim: &&WantedClaim| {
            let class = claim.spec.class.as_deref().unwrap_or_default();
            let size = ResourceQuota::counts(resource, class).then_some(claim.spec.size);
            size.or(ResourceQuota::counts_claims(resource, class).then_some(Quantity::from(1)))
        };
        let needed: Quantity = absent.iter().filter_map(share).sum();
        if needed > Quantity::ZERO && needed > *room {
            let message = format!(
                "the ResourceQuota {} is {} short of {resource}: the new claims need {needed}",
                quota.name(),
                needed - *room
            );
            let wait = reasons::QUOTA_EXCEEDED.wait(restore.object_ref(), message);
            return Err(wait.behind(quota.object_ref()));
        }
    }
    Ok(())
}
