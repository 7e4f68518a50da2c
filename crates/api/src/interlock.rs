//! What one controller must not start while another is at work. Every planner calls this module, so
//! the whole order of precedence is in one place.
//!
//! | This waits | For | Flag with its bound |
//! |---|---|---|
//! | An expansion | A run that is recorded, until its snapshot is cut | [`EXPANSION_FOR_SNAPSHOT`] |
//! | A run | An expansion that is under way or announced | [`RUN_FOR_EXPANSION`] |
//! | A restore | Expansions, snapshots and re-creations that have begun | The two above |
//! | A new run, expansion or re-creation | A restore that has marked the claims as [`Restoring`] | None |
//! | A drain | Such a restore | [`DRAIN_FOR_RESTORE`] |
//! | A drain | Snapshots and Velero Backups | [`DRAIN_FOR_BACKUP`] |
//! | A drain | Expansions and re-creations | [`DRAIN_FOR_VOLUME`] |
//! | An automatic fence | A reboot under a grant | [`FENCE_FOR_REBOOT`] |
//!
//! Each row waits only for work that has begun or that is in a row above it, so no two wait for
//! each other.
//!
//! Caches may be stale, so each side records its intent and then reads the other's live. A run's
//! intent is its entry in the schedule's status, a drain's its slot, and an expansion's an
//! [`Intent`]. If a run and an expansion see each other, the expansion yields.

mod drain;
mod expansion;
mod restore;
#[cfg(test)]
mod simulation;

use jiff::Timestamp;

pub use self::drain::Surroundings;
pub use self::expansion::{Growth, Intent, Stage, against_run, against_snapshot, cut_of, growth};
pub use self::restore::Restoring;
use crate::k8s::Node;
use crate::updates::Progress;
use crate::{Flag, FlagValue, Flags, ObjectRef, Reason, TimeSpan, View, Wait};

/// An expansion waits while its claim's snapshot is being taken. The default is short, since the
/// disk may be full.
pub const EXPANSION_FOR_SNAPSHOT: Interlock = Interlock::new(
    "volumes.wait-for-snapshot",
    "5m",
    "How long an expansion waits while its claim's snapshot is being cut, or `off`.",
    Reason::progress(
        "AwaitingSnapshot",
        "Ends when the snapshot is cut, or after volumes.wait-for-snapshot.",
    ),
);
/// A run waits while one of its claims is being expanded.
pub const RUN_FOR_EXPANSION: Interlock = Interlock::new(
    "backups.wait-for-expansion",
    "30m",
    "How long a run waits while one of its claims is being expanded, or `off`.",
    Reason::progress(
        "AwaitingExpansion",
        "Ends when the claim has grown, or after backups.wait-for-expansion.",
    ),
);
/// A drain waits for the snapshots and Velero Backups of the node's pods.
pub const DRAIN_FOR_BACKUP: Interlock = Interlock::new(
    "updates.wait-for-backup",
    "30m",
    "How long a drain waits for a snapshot or a Velero Backup of the node's pods, or `off`.",
    Reason::progress(
        "AwaitingBackup",
        "Ends when the backup has captured its data, or after updates.wait-for-backup.",
    ),
);
/// A drain waits for expansions and re-creations that concern the node's pods.
pub const DRAIN_FOR_VOLUME: Interlock = Interlock::new(
    "updates.wait-for-volumes",
    "30m",
    "How long a drain waits for an expansion or a StatefulSet's re-creation on the node, or `off`.",
    Reason::progress(
        "AwaitingVolume",
        "Ends when that work does, or after updates.wait-for-volumes.",
    ),
);
/// A drain waits while a restore swaps the volumes of the node's pods.
pub const DRAIN_FOR_RESTORE: Interlock = Interlock::new(
    "updates.wait-for-restore",
    "30m",
    "How long a drain waits while a restore swaps the volumes of the node's pods, or `off`.",
    Reason::progress(
        "AwaitingRestore",
        "Ends when the restore has swapped the volumes, or after updates.wait-for-restore.",
    ),
);
/// An automatic fence waits for a node that is rebooting under a grant.
pub const FENCE_FOR_REBOOT: Interlock = Interlock::new(
    "fencing.wait-for-reboot",
    "15m",
    "How long a node may be down under an update's grant before it is fenced automatically, or `off`.",
    Reason::note(
        "AwaitingReboot",
        "Ends when the node is back, or after fencing.wait-for-reboot. A NodeFence does not wait.",
    ),
);

/// One bounded wait of one controller for another.
pub struct Interlock {
    /// Sets the bound, or turns the wait off.
    pub flag: Flag<Option<TimeSpan>>,
    reason: Reason,
}

/// Another controller's work that is in the way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    object: ObjectRef,
    message: String,
}

impl Interlock {
    const fn new(
        key: &'static str,
        default: &'static str,
        help: &'static str,
        reason: Reason,
    ) -> Self {
        Self {
            flag: Flag::parsed_by(key, default, help, parse_bound),
            reason,
        }
    }

    /// Whether the flag leaves the wait on. An invalid value counts as on.
    pub fn is_on(&self, flags: &Flags) -> bool {
        flags.get(&self.flag) != Ok(None)
    }

    /// Whether the wait is on and its bound has not passed. `since` is when the wait began, if it
    /// has.
    pub fn applies(&self, flags: &Flags, since: Option<Timestamp>, now: Timestamp) -> bool {
        match flags.get(&self.flag) {
            Ok(bound) => bound.is_some_and(|bound| now < bound.after(since.unwrap_or(now))),
            Err(_) => true,
        }
    }

    /// Returns a wait of `subject` for `obstacle`, if there is one and the bound has not passed
    /// since `since`.
    ///
    /// The wait has no deadline until its start is recorded, or each reconcile would rewrite the
    /// status.
    pub fn check(
        &self,
        subject: &ObjectRef,
        obstacle: Option<Obstacle>,
        flags: &Flags,
        since: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<(), Wait> {
        let Some(obstacle) = obstacle.filter(|_| self.applies(flags, since, now)) else {
            return Ok(());
        };
        let bound = flags
            .get(&self.flag)
            .map_err(|wait| wait.holding_up(subject.clone()))?;
        let deadline = bound.zip(since).map(|(bound, since)| bound.after(since));
        Err(deadline
            .into_iter()
            .fold(self.wait(subject, obstacle), Wait::until))
    }

    /// Creates the wait of `subject` for `obstacle`, without checking the bound.
    pub fn wait(&self, subject: &ObjectRef, Obstacle { object, message }: Obstacle) -> Wait {
        self.reason.wait(subject.clone(), message).behind(object)
    }
}

/// An object or kind that cannot be read counts as an obstacle, since it may hide work in progress.
impl From<Wait> for Obstacle {
    fn from(wait: Wait) -> Self {
        Self {
            object: wait.subject.clone(),
            message: format!("cannot tell what is under way: {}", wait.message),
        }
    }
}

/// Whether a NotReady node may be fenced automatically.
pub fn automatic_fence(node: &Node, flags: &Flags, now: Timestamp) -> Result<(), Wait> {
    let Some(granted) = Progress::granted_since(node) else {
        return Ok(());
    };
    // Count from when the node went down, if that is later: a requester may work for a long time
    // between the grant and the reboot.
    let since = node
        .readiness
        .since()
        .map_or(granted, |down| down.max(granted));
    let subject = node.object_ref();
    let obstacle = Obstacle {
        object: subject.clone(),
        message: "it is down under an update's grant".to_owned(),
    };
    FENCE_FOR_REBOOT.check(&subject, Some(obstacle), flags, Some(since), now)
}

/// Parses a duration. Zero, `off`, `false` and the like give `None`.
fn parse_bound(text: &str) -> Result<Option<TimeSpan>, String> {
    if bool::parse(text) == Ok(false) {
        return Ok(None);
    }
    Ok(Option::<TimeSpan>::parse(text)?.filter(|bound| !bound.0.is_zero()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    #[test]
    fn a_wait_ends_at_its_bound_and_never_begins_when_off() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let node = Node::KIND.object(&Key::cluster("a"));
        let check = |value, now| {
            let obstacle = Obstacle {
                object: node.clone(),
                message: String::new(),
            };
            let flags = Flags::from([("updates.wait-for-backup", value)]);
            let verdict =
                DRAIN_FOR_BACKUP.check(&node, Some(obstacle), &flags, Some(at(100)), at(now));
            verdict
                .err()
                .map(|wait| (wait.reason.to_string(), wait.deadline))
        };
        assert_eq!(
            check("1m", 159),
            Some(("AwaitingBackup".into(), Some(at(160))))
        );
        assert_eq!(check("1m", 160), None);
        for off in ["off", "No", "FALSE", "0", "0s", ""] {
            assert_eq!(check(off, 0), None, "{off}");
        }
        assert_eq!(check("soon", 9999), Some(("FlagRefused".into(), None)));
    }
}
