//! The runs of a schedule that still have snapshots, and which of them can be restored.
//!
//! It goes by the snapshots' labels and annotations alone, so the schedule may be gone.

mod load;
mod run;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use holdkeeper_api::backups::{Backup, BackupView, VolumeSnapshot, keys};
use holdkeeper_api::{Key, Text, Wait};
use holdkeeper_runtime::{Cache, Error, Reader};
use jiff::Timestamp;

pub use self::run::{RunSnapshot, StoredRun, verified_at};

/// The runs of one schedule's name in one namespace.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub schedule: Text,
    /// Oldest first.
    pub runs: Vec<StoredRun>,
}

/// Which run is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The latest complete one.
    Latest,
    /// The one of this slot.
    Slot(Timestamp),
    /// The latest complete one whose data is from before this time.
    Before(Timestamp),
}

/// Why no complete run fits a [`Choice`]. It names the schedule, and does not change with time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoRun(pub String);

impl fmt::Display for NoRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoRun {}

/// Tells runs apart. Two can share a slot: requests within one second, or the runs of a schedule
/// and of a namesake in another namespace whose snapshots were shared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RunKey<'a> {
    slot: Timestamp,
    request: Option<&'a str>,
    origin: Option<&'a str>,
}

impl<'a> RunKey<'a> {
    fn of(backup: &'a Backup, label: &str) -> Option<Self> {
        let meta = &backup.meta;
        let is_ours = meta.labels.get(keys::SCHEDULE) == Some(label);
        Some(Self {
            slot: backup.slot().filter(|_| is_ours)?,
            request: meta.annotations.get(keys::REQUEST),
            origin: origin(backup),
        })
    }
}

/// The UID of the schedule that created `backup`, or the snapshot that it is a copy of.
pub fn origin(backup: &Backup) -> Option<&str> {
    let creator = backup.meta.labels.get(keys::SCHEDULE_UID);
    creator.or_else(|| backup.meta.annotations.get(keys::ORIGIN))
}

impl Catalog {
    /// Sorts the snapshots and groups of one namespace into runs, and ignores those of other
    /// schedules. A group's member belongs to its group's run, whatever its own labels.
    pub fn new(schedule: &str, snapshots: &[Arc<VolumeSnapshot>], groups: &[Arc<Backup>]) -> Self {
        let label = keys::label_value(schedule);
        let mut runs = BTreeMap::<_, (Option<&Arc<Backup>>, Vec<&VolumeSnapshot>)>::new();
        let mut by_name = BTreeMap::new();
        for group in groups {
            if let Some(key) = RunKey::of(group, &label) {
                runs.entry(key).or_default().0 = Some(group);
                by_name.insert(group.name(), group);
            }
        }
        for snapshot in snapshots {
            let backup = snapshot.backup();
            let group = backup.group.as_ref().and_then(|name| by_name.get(name));
            if let Some(key) = RunKey::of(group.copied().unwrap_or(backup), &label) {
                runs.entry(key).or_default().1.push(snapshot);
            }
        }
        let runs = runs.into_iter().map(|(key, (group, snapshots))| {
            StoredRun::new(key.slot, key.request, group, &snapshots)
        });
        Self {
            schedule: schedule.into(),
            runs: runs.collect(),
        }
    }

    /// The catalog of `schedule`, which need not exist. The controller must watch VolumeSnapshots
    /// and VolumeGroupSnapshots. A cluster without the latter kind has no groups.
    pub fn cached(schedule: &Key, cache: &Cache) -> Result<Self, Wait> {
        let (snapshots, groups) = load::cached(schedule, cache)?;
        Ok(Self::new(&schedule.name, &snapshots, &groups))
    }

    /// The same from live lists.
    pub async fn live(schedule: &Key, live: &Reader) -> Result<Self, Error> {
        let (snapshots, groups) = load::live(schedule, live).await?;
        Ok(Self::new(&schedule.name, &snapshots, &groups))
    }

    /// The run of a slot, complete or not. Of several, the last that is complete.
    pub fn at(&self, slot: Timestamp) -> Result<&StoredRun, NoRun> {
        let of_slot = self.runs.iter().filter(|run| run.slot == slot);
        of_slot.max_by_key(|run| run.is_complete()).ok_or_else(|| {
            let distance = |run: &&StoredRun| run.slot.duration_since(slot).abs();
            let nearest = self.runs.iter().min_by_key(distance);
            self.no_run(nearest.map(|nearest| {
                format!("no run of the slot {slot}; the nearest is {}", nearest.slot)
            }))
        })
    }

    /// The complete run that fits `choice`.
    pub fn choose(&self, choice: Choice) -> Result<&StoredRun, NoRun> {
        let before = match choice {
            Choice::Latest => None,
            Choice::Before(time) => Some(time),
            Choice::Slot(slot) => {
                let run = self.at(slot)?;
                return match &run.incomplete {
                    None => Ok(run),
                    Some(cause) => {
                        Err(self.no_run(Some(format!("an incomplete run of {slot}: {cause}"))))
                    }
                };
            }
        };
        // A run that started late holds later data than its slot says.
        let fits = |run: &&StoredRun| before.is_none_or(|time| run.last_cut() < time);
        let mut fitting = self.runs.iter().rev().filter(fits);
        let newest = fitting.clone().next();
        fitting.find(|run| run.is_complete()).ok_or_else(|| {
            let when = before.map(|time| format!(" from before {time}"));
            let when = when.unwrap_or_default();
            self.no_run(match newest {
                Some(run) => run.incomplete.as_ref().map(|cause| {
                    format!("no complete run{when}; in that of {}, {cause}", run.slot)
                }),
                None => self.runs.first().map(|oldest| {
                    format!("no run{when}; the oldest was cut at {}", oldest.last_cut())
                }),
            })
        })
    }

    fn no_run(&self, what: Option<String>) -> NoRun {
        let what = what.unwrap_or_else(|| "no snapshots in this namespace".to_owned());
        NoRun(format!("the schedule {} has {what}", self.schedule))
    }
}
