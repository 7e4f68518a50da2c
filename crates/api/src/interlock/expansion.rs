//! Expansions and snapshots, which both may find the other in the way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{EXPANSION_FOR_SNAPSHOT, Obstacle};
use crate::backups::BackupSchedule;
use crate::k8s::Claim;
use crate::volumes::VersionedAnnotation;
use crate::{Flags, Key, View, Wait};

/// On a claim: Holdkeeper wants to expand it. The write that asks for the new size removes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// Whether it is about to.
    pub stage: Stage,
    /// When the expansion stops waiting, and the intent stops counting.
    pub until: Timestamp,
}

/// How far an [`Intent`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It has yielded. Recorded runs go on, and no new one begins, so the expansion is next.
    Waiting,
    /// It starts unless a live read shows a run. No snapshot may be created.
    Starting,
}

impl VersionedAnnotation for Intent {
    const ANNOTATION: &'static str = "volumes.holdkeeper.dev/intent";
}

/// What to do about a claim that should grow.
#[derive(Clone, Debug, PartialEq)]
pub enum Growth {
    /// Ask for the size: the wait is off, or has run out.
    Go,
    /// Record this, read the schedules live, and ask for the size unless [`cut_of`] finds a run.
    Announce(Intent),
    /// Record this, and wait.
    Yield(Intent, Wait),
}

/// Decides whether `claim` may start to grow, given what is being cut of it.
pub fn growth(
    claim: &Claim,
    cut: Option<Obstacle>,
    flags: &Flags,
    now: Timestamp,
) -> Result<Growth, Wait> {
    let bound = flags.get(&EXPANSION_FOR_SNAPSHOT.flag);
    let Some(bound) = bound.map_err(|wait| wait.holding_up(claim.object_ref()))? else {
        return Ok(Growth::Go);
    };
    // One that ran out long ago was left by a policy that has since been suspended or deleted.
    let recorded = intent(claim).filter(|intent| now < bound.after(intent.until));
    let latest = bound.after(now);
    let until = recorded.map_or(latest, |intent| intent.until.min(latest));
    Ok(match cut {
        _ if until <= now => Growth::Go,
        None => Growth::Announce(Intent {
            stage: Stage::Starting,
            until,
        }),
        Some(cut) => {
            let wait = EXPANSION_FOR_SNAPSHOT.wait(&claim.object_ref(), cut);
            // Only the recorded one, since any other moves with the clock.
            let deadline = recorded.iter().map(|intent| intent.until);
            Growth::Yield(
                Intent {
                    stage: Stage::Waiting,
                    until,
                },
                deadline.fold(wait, Wait::until),
            )
        }
    })
}

/// The run that has yet to capture the data of `claim`.
pub fn cut_of<'a>(
    claim: &Key,
    schedules: impl IntoIterator<Item = &'a BackupSchedule>,
    now: Timestamp,
) -> Option<Obstacle> {
    let mut neighbours = schedules
        .into_iter()
        .filter(|schedule| schedule.key().namespace == claim.namespace);
    let schedule = neighbours.find(|schedule| {
        schedule.being_cut().any(|(run, part)| {
            // A controller that is off leaves its runs as they were.
            now < schedule.deadline_of(run)
                && part.claims.iter().any(|other| other.name == claim.name)
        })
    })?;
    Some(Obstacle {
        object: schedule.object_ref(),
        message: format!("a snapshot of the claim {claim} is being cut"),
    })
}

/// What keeps a run that covers `claim` from being recorded. `mounted` says whether a pod uses it.
pub fn against_run(claim: &Claim, mounted: bool, now: Timestamp) -> Option<Obstacle> {
    expansion(claim, mounted).or_else(|| announced(claim, now).map(|_| about_to_grow(claim)))
}

/// What keeps a recorded run from creating its snapshot of `claim`.
pub fn against_snapshot(claim: &Claim, mounted: bool, now: Timestamp) -> Option<Obstacle> {
    let starting = announced(claim, now) == Some(Stage::Starting);
    expansion(claim, mounted).or_else(|| starting.then(|| about_to_grow(claim)))
}

fn expansion(claim: &Claim, mounted: bool) -> Option<Obstacle> {
    // Without a pod, nothing is working on the file system.
    (claim.is_expanding() && (mounted || !claim.awaits_node())).then(|| Obstacle {
        object: claim.object_ref(),
        message: format!("the claim {} is being expanded", claim.key()),
    })
}

fn about_to_grow(claim: &Claim) -> Obstacle {
    Obstacle {
        object: claim.object_ref(),
        message: format!("the claim {} is about to be expanded", claim.key()),
    }
}

fn announced(claim: &Claim, now: Timestamp) -> Option<Stage> {
    intent(claim)
        .filter(|intent| now < intent.until)
        .map(|intent| intent.stage)
}

/// The volumes controller expands no claim whose intent it cannot read.
fn intent(claim: &Claim) -> Option<Intent> {
    Intent::read(&claim.meta).ok()?
}
