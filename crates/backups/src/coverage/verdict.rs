//! How well one claim is backed up, and why.

use std::fmt;
use std::sync::Arc;

use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::backups::{Backup, BackupSchedule, RunResult, VolumeSnapshotClass};
use holdkeeper_api::k8s::Volume;
use holdkeeper_api::{Kind, Text, View};
use serde::Serialize;

use super::exemption::Exemption;

/// The first that applies to a claim is its coverage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Coverage {
    Exempt,
    Protected,
    Assumed,
    /// A kind that might have shown a backup cannot be read.
    Unknown,
    Stale,
    Unsupported,
    Unprotected,
}

impl Coverage {
    /// Whether nobody has to act.
    pub fn is_enough(self) -> bool {
        matches!(self, Self::Exempt | Self::Protected | Self::Assumed)
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug)]
pub enum Finding {
    Exempt(Exemption),
    RecentSnapshot,
    RecentVeleroBackup,
    /// It has no recent backup, although this schedule selects it.
    Selected(Arc<BackupSchedule>),
    NotCsi,
    /// This driver has no VolumeSnapshotClass.
    NoClass(Text),
    NotSelected,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub finding: Finding,
    /// A kind that cannot be read, and might have led to a better finding.
    pub unread: Option<Kind>,
    /// The newest good snapshot or Velero Backup, however old.
    pub last_good: Option<Arc<Backup>>,
}

impl Verdict {
    pub fn coverage(&self) -> Coverage {
        match self.finding {
            Finding::Exempt(_) => Coverage::Exempt,
            Finding::RecentSnapshot => Coverage::Protected,
            Finding::RecentVeleroBackup => Coverage::Assumed,
            _ if self.unread.is_some() => Coverage::Unknown,
            Finding::Selected(_) => Coverage::Stale,
            Finding::NotCsi | Finding::NoClass(_) => Coverage::Unsupported,
            Finding::NotSelected => Coverage::Unprotected,
        }
    }

    /// Whether [`Self::check_driver`] is called for. Volumes are read only for such claims.
    pub fn depends_on_driver(&self) -> bool {
        self.coverage() == Coverage::Unprotected
    }

    /// Tells an unprotected claim that no schedule could snapshot from one that a schedule could.
    pub fn check_driver(&mut self, volume: &Volume, classes: &[Arc<VolumeSnapshotClass>]) {
        let Some(csi) = &volume.csi else {
            self.finding = Finding::NotCsi;
            return;
        };
        let driver: &str = &csi.id.driver;
        if !classes.iter().any(|class| class.driver() == driver) {
            self.finding = Finding::NoClass(driver.into());
        }
    }

    /// Why the claim has its coverage. `None` if that says it all.
    pub fn note(&self) -> Option<String> {
        let found = match &self.finding {
            Finding::RecentSnapshot => return None,
            Finding::Exempt(exemption) => exemption.to_string(),
            Finding::RecentVeleroBackup => "its volume's data is not checked".to_owned(),
            Finding::Selected(schedule) => format!(
                "the schedule {} selects it, but {}",
                schedule.name(),
                trouble_of(schedule)
            ),
            Finding::NotCsi => "no CSI driver serves its volume".to_owned(),
            Finding::NoClass(driver) => format!("its driver {driver} has no VolumeSnapshotClass"),
            Finding::NotSelected => "no schedule selects it".to_owned(),
        };
        Some(match self.unread {
            None => found,
            // Tenants can rarely read Velero's Backups, and all else that was found still holds.
            Some(kind) if kind == VeleroBackup::KIND => format!("{found}; cannot read {kind}"),
            Some(kind) => format!("cannot read {kind}"),
        })
    }
}

fn trouble_of(schedule: &BackupSchedule) -> &'static str {
    let last = schedule.status.details.last_run.as_ref();
    match last.map(|run| run.result) {
        _ if schedule.spec.suspend => "is suspended",
        None => "has yet to run",
        Some(RunResult::Failed) => "its last run failed",
        Some(RunResult::Succeeded) => "has no recent backup of it",
    }
}
