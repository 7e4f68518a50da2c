//! What a drain waits for. Nothing waits for a drain.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    DRAIN_FOR_BACKUP, DRAIN_FOR_RESTORE, DRAIN_FOR_VOLUME, Obstacle, Restoring, against_run, cut_of,
};
use crate::backups::velero::VeleroBackup;
use crate::backups::{BackupSchedule, BackupView};
use crate::k8s::{Claim, Pod, StatefulSet};
use crate::volumes::Journal;
use crate::{Flags, ObjectRef, TimeSpan, View, Wait};

/// A Velero Backup that has run for this long no longer delays a drain. Velero times out a Backup's
/// operations after four hours by default.
const ABANDONED_AFTER: TimeSpan = TimeSpan::from_secs(24 * 3600);

type ListResult<T> = Result<Vec<Arc<T>>, Wait>;

/// A node's pods, and the other controllers' work that may concern them. An error says why
/// something cannot be read.
#[derive(Clone, Debug)]
pub struct Surroundings {
    /// The pods on the node that have not ended.
    pub pods: Vec<Arc<Pod>>,
    /// The claims that they mount.
    pub claims: ListResult<Claim>,
    /// The schedules in those claims' namespaces.
    pub schedules: ListResult<BackupSchedule>,
    /// Velero's Backups, or at least the unfinished ones.
    pub backups: ListResult<VeleroBackup>,
    /// The journals of the StatefulSets that are being re-created.
    pub journals: ListResult<Journal>,
}

impl Default for Surroundings {
    fn default() -> Self {
        Self {
            pods: Vec::new(),
            claims: Ok(Vec::new()),
            schedules: Ok(Vec::new()),
            backups: Ok(Vec::new()),
            journals: Ok(Vec::new()),
        }
    }
}

impl Surroundings {
    /// Whether the drain of `node`, which has waited from `since`, may start.
    pub fn check(
        &self,
        node: &ObjectRef,
        flags: &Flags,
        since: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<(), Wait> {
        let backup = self
            .snapshot(now)
            .or_else(|| self.velero_backup(flags, now));
        DRAIN_FOR_BACKUP.check(node, backup, flags, since, now)?;
        let volume = self.recreation().or_else(|| self.expansion(now));
        DRAIN_FOR_VOLUME.check(node, volume, flags, since, now)?;
        DRAIN_FOR_RESTORE.check(node, self.restore(now), flags, since, now)
    }

    /// The re-creation of the StatefulSet of one of the pods.
    pub fn recreation(&self) -> Option<Obstacle> {
        find_obstacle(&self.journals, |journal| {
            let set = &journal.stateful_set;
            // Match by name, since the pods have no owner during the re-creation.
            let is_member = |pod: &Arc<Pod>| {
                let name = StatefulSet::split_ordinal(pod.name()).map(|(name, _)| name);
                pod.key().namespace == set.namespace && name == Some(&set.name)
            };
            self.pods.iter().any(is_member).then(|| Obstacle {
                object: StatefulSet::KIND.object(set),
                message: format!("the StatefulSet {set} is being re-created"),
            })
        })
    }

    fn snapshot(&self, now: Timestamp) -> Option<Obstacle> {
        let mut claims = self.pods.iter().flat_map(|pod| pod.claim_keys());
        claims.find_map(|claim| {
            find_obstacle(&self.schedules, |schedule| cut_of(&claim, [schedule], now))
        })
    }

    fn velero_backup(&self, flags: &Flags, now: Timestamp) -> Option<Obstacle> {
        // If `updates.wait-for-backup` is over a day, Backups are expected to take that long.
        let bound = flags.get(&DRAIN_FOR_BACKUP.flag).ok().flatten();
        let lifetime = bound.unwrap_or_default().max(ABANDONED_AFTER);
        find_obstacle(&self.backups, |backup| {
            let began = backup.backup().began;
            if now >= lifetime.after(began.unwrap_or(backup.meta().created.time())) {
                return None;
            }
            let pod = self.pods.iter().find(|pod| backup.is_capturing(pod))?;
            Some(Obstacle {
                object: backup.object_ref(),
                message: format!(
                    "the Velero Backup {} covers the pod {}, and is running",
                    backup.name(),
                    pod.key()
                ),
            })
        })
    }

    fn restore(&self, now: Timestamp) -> Option<Obstacle> {
        find_obstacle(&self.claims, |claim| {
            Some(Restoring::of(claim, now)?.obstacle(claim))
        })
    }

    fn expansion(&self, now: Timestamp) -> Option<Obstacle> {
        find_obstacle(&self.claims, |claim| against_run(claim, true, now))
    }
}

fn find_obstacle<T>(
    listed: &ListResult<T>,
    obstacle: impl Fn(&T) -> Option<Obstacle>,
) -> Option<Obstacle> {
    match listed {
        Ok(objects) => objects.iter().find_map(|object| obstacle(object)),
        Err(wait) => Some(wait.clone().into()),
    }
}
