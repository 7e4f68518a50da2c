//! Keeps the expansion and the snapshot of one claim from running at the same time.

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
    /// Whether the expansion is waiting or starting.
    pub stage: Stage,
    /// When the expansion stops waiting, and the intent stops counting.
    pub until: Timestamp,
}

/// How far an [`Intent`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It waits for a recorded run. That run goes on, but no new one begins, so the expansion is
    /// next.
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
    /// Request the new size now: the wait is off, or its bound has passed.
    Go,
    /// Record the intent, read the schedules live, and request the new size unless [`cut_of`] finds
    /// a run.
    Announce(Intent),
    /// Record the intent, and wait for the snapshot.
    Yield(Intent, Wait),
}

/// Decides whether `claim` may start to grow. `cut` is the result of [`cut_of`] for it.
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
    // Ignore an intent that expired more than one bound ago: it was left by a policy that has since
    // been suspended or deleted.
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
            // Only a recorded intent gives a deadline. One computed from `now` would change the
            // status on every reconcile.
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

/// The schedule with a recorded run that has not taken its snapshot of `claim` yet.
pub fn cut_of<'a>(
    claim: &Key,
    schedules: impl IntoIterator<Item = &'a BackupSchedule>,
    now: Timestamp,
) -> Option<Obstacle> {
    let mut in_namespace = schedules
        .into_iter()
        .filter(|schedule| schedule.key().namespace == claim.namespace);
    let schedule = in_namespace.find(|schedule| {
        schedule.being_cut().any(|(run, part)| {
            // Ignore an overdue run: if the backups controller is off, nothing ends it.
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

/// The claim's intent. An undecodable one counts as none, since the volumes controller does not
/// expand such a claim.
fn intent(claim: &Claim) -> Option<Intent> {
    Intent::read(&claim.meta).ok()?
}
