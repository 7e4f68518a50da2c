//! Keeps the volumes that a swap has replaced, and lets them go after `keepPrevious`.

use holdkeeper_api::k8s::{ClaimPhase, SECRET};
use holdkeeper_api::{Key, View, Wait, whole_second};

use super::planner::Planner;
use super::volumes;
use crate::flags;
use crate::restore::journal::Journal;
use crate::restore::kept::Kept;
use crate::restore::live::LiveVolume;
use crate::restore::reasons;
use crate::restore::record::{self, Record};
use crate::restore::rights;
use crate::restore::step::{Check, Step};

/// Whether the swap's outgoing volumes are on record. If not, plans that.
pub fn ensure_recorded(
    planner: &mut Planner,
    journal_record: &Record<Journal>,
    journal: &Journal,
) -> Result<bool, Wait> {
    let observed = planner.observed;
    let restore = planner.restore_with(&journal.restore_uid);
    let kept = Kept {
        restore_uid: journal.restore_uid.clone(),
        namespace_uid: journal.namespace_uid.clone(),
        direction: journal.direction,
        since: whole_second(journal.since),
        keep: restore.map_or(journal.keep, |it| it.spec.keep_previous),
        volumes: journal
            .claims
            .iter()
            .filter_map(|it| it.outgoing.clone())
            .collect(),
    };
    let summary = "record the volumes that it keeps";
    let step = match observed.kept_by(&journal.restore_uid) {
        Some(stored) if *stored.body()? == kept => {
            if restore.is_some() {
                planner.details.kept_until = kept.until(planner.flags).ok();
            }
            return Ok(true);
        }
        Some(stored) => Step::patch(stored, record::patch(&kept), summary),
        None => {
            let key = Kept::key_for(&observed.own_namespace, &journal.restore_uid);
            let manifest =
                record::manifest(&observed.key, &journal_record.stateful_set.name, &kept);
            Step::create(SECRET, key, manifest, summary)
        }
    };
    planner.take(step.only_if([Check::Unchanged(journal_record.target())]));
    Ok(false)
}

pub fn plan(planner: &mut Planner) {
    let observed = planner.observed;
    // With the flag off the records are not watched, so their absence means nothing.
    if rights::allow(planner.flags, planner.details.method) {
        planner.details.kept_until = None;
    }
    for record in &observed.kept {
        let result = plan_record(planner, record);
        planner.wait_on(result);
    }
}

fn plan_record(planner: &mut Planner, record: &Record<Kept>) -> Result<(), Wait> {
    let (observed, subject) = (planner.observed, planner.subject());
    let kept = record.body().map_err(|it| it.holding_up(subject.clone()))?;
    let until = kept.until(planner.flags)?;
    let restore = planner.restore_with(&kept.restore_uid);
    if let Some(restore) = restore {
        planner.details.kept_until = Some(until);
        let keep = restore.spec.keep_previous;
        if keep != kept.keep {
            let patch = record::patch(&Kept {
                keep,
                ..kept.clone()
            });
            let step = Step::patch(record, patch, format!("keep its volumes for {keep}"));
            planner.take(step.only_if([Check::Unchanged(restore.target())]));
            return Ok(());
        }
        let limit = planner.flags.get(&flags::MAX_KEEP_PREVIOUS)?;
        if keep > limit {
            let message =
                format!("keepPrevious is {keep}, but the volumes are kept for only {limit}");
            planner
                .waits
                .push(reasons::KEEP_PREVIOUS_CAPPED.wait(subject.clone(), message));
        }
    }

    // A volume that was not read is, by the cache, still kept.
    let is_kept = |it: &&_| match observed.volume(it) {
        Some(volume) => volume.is_retained() && volume.is_released(),
        None => !observed.volumes.contains_key(&it.name),
    };
    let remaining: Vec<_> = kept.volumes.iter().filter(is_kept).collect();
    let is_labelled = |it| observed.volume(it).is_some_and(LiveVolume::is_retained);
    if remaining.is_empty() && !kept.volumes.iter().any(is_labelled) {
        planner.take(Step::delete(
            record,
            "delete the record of its kept volumes",
        ));
        return Ok(());
    }
    let awaits_undo = restore.is_some_and(|it| kept.direction.reversed().is_wanted(it.spec.undo));
    if planner.now < until || (awaits_undo && remaining.len() == kept.volumes.len()) {
        if planner.now < until {
            planner.plan.wake_by(until);
        }
        return Ok(());
    }

    // Nothing watches the claims of a deleted restore, and a volume may not have been read yet.
    let is_replaced = (observed.namespace_uid.as_ref()).is_some_and(|it| *it != kept.namespace_uid);
    if !is_replaced {
        planner.poll(until);
    }
    for volume_record in remaining {
        let name = &volume_record.claim.name;
        let successor = observed
            .claim(name)
            .filter(|it| it.phase == ClaimPhase::Bound);
        if successor.is_none() || is_replaced {
            let blocker = LiveVolume::KIND.object(&Key::cluster(volume_record.name.clone()));
            let message = format!(
                "the volume {} is kept past its time, since the claim {name} is gone or not bound",
                volume_record.name
            );
            planner.waits.push(
                reasons::SUCCESSOR_MISSING
                    .wait(subject.clone(), message)
                    .behind(blocker),
            );
        } else if let Some(volume) = observed.volume(volume_record)
            && observed.namespace_uid.is_some()
        {
            let step = volumes::give_back(volume, volume_record)
                .only_if(restore.map(|it| Check::Unchanged(it.target())))
                .only_if([
                    Check::Unchanged(record.target()),
                    Check::SuccessorBound(planner.key_of(name), volume_record.name.clone()),
                ]);
            planner.take(step.starting());
        }
    }
    Ok(())
}
