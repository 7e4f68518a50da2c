//! Keeps other work away from claims whose volumes a restore is swapping.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Obstacle, Stage};
use crate::backups::VolumeRestore;
use crate::k8s::Claim;
use crate::volumes::VersionedAnnotation;
use crate::{ObjectRef, Reason, Text, View, Wait};

const AWAITING_RESTORE: Reason = Reason::progress(
    "AwaitingRestore",
    "Ends when the restore has swapped the volumes, or has been deleted.",
);

/// On a claim, and on its StatefulSet: a restore is swapping its volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restoring {
    /// The VolumeRestore's name.
    pub restore: Text,
    /// As for an expansion: `Waiting` lets a recorded run go on, and `Starting` does not.
    pub stage: Stage,
    /// When the mark stops counting. The restore renews it, so a mark that was copied with its object
    /// holds nothing up for long.
    pub until: Timestamp,
}

impl VersionedAnnotation for Restoring {
    const ANNOTATION: &'static str = "backups.holdkeeper.dev/restoring";
}

impl Restoring {
    /// The mark of `restore`.
    pub fn new(restore: Text, stage: Stage, until: Timestamp) -> Self {
        Self {
            restore,
            stage,
            until,
        }
    }

    /// The object's mark, unless it has expired.
    pub fn of(object: &impl View, now: Timestamp) -> Option<Self> {
        Self::read(object.meta())
            .ok()?
            .filter(|mark| now < mark.until)
    }

    /// The wait of a run, an expansion or a re-creation, if one of `objects` is being restored.
    pub fn check<'a, T: View>(
        subject: &ObjectRef,
        objects: impl IntoIterator<Item = &'a T>,
        now: Timestamp,
    ) -> Result<(), Wait> {
        let mut marked = objects.into_iter();
        let Some((mark, marked)) = marked.find_map(|it| Some((Self::of(it, now)?, it))) else {
            return Ok(());
        };
        let Obstacle { object, message } = mark.obstacle(marked);
        let wait = AWAITING_RESTORE.wait(subject.clone(), message);
        Err(wait.behind(object).until(mark.until))
    }

    /// The wait of a recorded run for its snapshot of `claim`, if the restore has not seen that run.
    pub fn check_snapshot(subject: &ObjectRef, claim: &Claim, now: Timestamp) -> Result<(), Wait> {
        let is_starting = Self::of(claim, now).is_some_and(|mark| mark.stage == Stage::Starting);
        Self::check(subject, is_starting.then_some(claim), now)
    }

    /// The wait of a run for a claim that `restore` has deleted, and has yet to create again.
    pub fn wait_for(subject: ObjectRef, restore: &VolumeRestore, claim: &str) -> Wait {
        let wait = AWAITING_RESTORE.wait(subject, format!("the claim {claim} is being replaced"));
        wait.behind(restore.object_ref())
    }

    pub(super) fn obstacle(&self, marked: &impl View) -> Obstacle {
        Obstacle {
            object: VolumeRestore::KIND.object(&marked.key().sibling(self.restore.clone())),
            message: format!("the {} is being restored", marked.object_ref()),
        }
    }
}
