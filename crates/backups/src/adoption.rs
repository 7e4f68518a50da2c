//! Turns a snapshot that snapscheduler or Gemini took into one of a BackupSchedule's.
//!
//! | | Names its schedule in | Has its time in |
//! |---|---|---|
//! | snapscheduler | A label | A label, in UTC and to the minute |
//! | Gemini | An annotation | An annotation, in seconds since the epoch |

use std::fmt;
use std::str::FromStr;

use holdkeeper_api::backups::{Backup, BackupSchedule, ClaimSelection, Progress, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Owner, Text};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::claim_spec::ClaimSpec;
use crate::retention::is_created_by_run;

const SNAPSCHEDULER_SCHEDULE: &str = "snapscheduler.backube/schedule";
const SNAPSCHEDULER_WHEN: &str = "snapscheduler.backube/when";
const GEMINI_GROUP: &str = "gemini.fairwinds.com/group";
const GEMINI_TIMESTAMP: &str = "gemini.fairwinds.com/timestamp";
/// On the snapshot that Gemini takes before a restore, and never prunes.
const GEMINI_RESTORE: &str = "gemini.fairwinds.com/restore";
/// Stands for the UID of a claim that has been deleted since, and so equals no claim's.
const UNKNOWN_UID: &str = "unknown";

/// A SnapshotSchedule of snapscheduler or a SnapshotGroup of Gemini, which may be gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Snapscheduler(Text),
    Gemini(Text),
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        match lower.split_once('/').map(|(a, b)| (a.trim(), b.trim())) {
            Some(("snapscheduler", name)) if !name.is_empty() => {
                Ok(Self::Snapscheduler(name.into()))
            }
            Some(("gemini", name)) if !name.is_empty() => Ok(Self::Gemini(name.into())),
            _ => Err("write snapscheduler/SCHEDULE or gemini/GROUP".to_owned()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapscheduler(name) => write!(f, "snapscheduler/{name}"),
            Self::Gemini(name) => write!(f, "gemini/{name}"),
        }
    }
}

impl Source {
    /// Whether it took `snapshot`, which has not been adopted yet.
    pub fn took(&self, snapshot: &Backup) -> bool {
        let meta = &snapshot.meta;
        match self {
            Self::Snapscheduler(name) => meta.labels.get(SNAPSCHEDULER_SCHEDULE) == Some(name),
            Self::Gemini(name) => meta.annotations.get(GEMINI_GROUP) == Some(name),
        }
    }

    /// Whether it took `snapshot`, which has been adopted.
    pub fn gave_up(&self, snapshot: &Backup) -> bool {
        snapshot.meta.annotations.get(keys::ADOPTED_FROM) == Some(&self.to_string())
    }

    fn slot_of(&self, snapshot: &Backup) -> Option<Timestamp> {
        let meta = &snapshot.meta;
        match self {
            Self::Snapscheduler(_) => {
                let time = DateTime::strptime("%Y%m%d%H%M", meta.labels.get(SNAPSCHEDULER_WHEN)?);
                TimeZone::UTC.to_timestamp(time.ok()?).ok()
            }
            Self::Gemini(_) => {
                let second = meta.annotations.get(GEMINI_TIMESTAMP)?.parse().ok()?;
                Timestamp::from_second(second).ok()
            }
        }
    }
}

pub struct Adopter<'a> {
    pub schedule: &'a BackupSchedule,
    pub selection: &'a ClaimSelection,
    /// Whether every snapshot is to be held.
    pub hold: bool,
}

impl Adopter<'_> {
    /// The merge patch that adopts `snapshot`, or why it is left alone. `claim` is the one that has
    /// the name of its source now.
    pub fn patch(
        &self,
        source: &Source,
        snapshot: &Backup,
        claim: Option<&Claim>,
    ) -> Result<Value, &'static str> {
        self.check(snapshot, claim)?;
        let slot = source.slot_of(snapshot).ok_or("its time cannot be read")?;
        let original = claim.filter(|claim| claim.meta.created <= snapshot.meta.created);
        let mut labels = json!({keys::CLAIM: snapshot.claim.as_deref().map(keys::label_value)});
        for (label, value) in self.schedule.backup_labels() {
            labels[label] = json!(value);
        }
        let mut annotations = json!({
            keys::SLOT: slot,
            keys::ADOPTED_FROM: source.to_string(),
            keys::CLAIM_UID: original.map_or(UNKNOWN_UID.to_owned(), |it| it.meta.uid.to_string()),
            keys::CLAIM_SPEC: original.map(|claim| ClaimSpec::of(claim).record()),
        });
        // The other program finds what it may prune by this key.
        match source {
            Source::Snapscheduler(_) => labels[SNAPSCHEDULER_SCHEDULE] = Value::Null,
            Source::Gemini(_) => annotations[GEMINI_GROUP] = Value::Null,
        }
        if !snapshot.is_held() {
            if snapshot.meta.annotations.contains(GEMINI_RESTORE) {
                annotations[keys::HOLD] = "Gemini took it before a restore".into();
            } else if claim.is_none() {
                // No selector can say whether it is this schedule's to expire.
                annotations[keys::HOLD] = "its claim was gone when it was adopted".into();
            } else if self.hold {
                annotations[keys::HOLD] = format!("adopted from {source}").into();
            }
        }
        // With its owner, it would be deleted together with the SnapshotSchedule.
        let metadata =
            json!({"labels": labels, "annotations": annotations, "ownerReferences": null});
        Ok(json!({"metadata": metadata}))
    }

    fn check(&self, snapshot: &Backup, claim: Option<&Claim>) -> Result<(), &'static str> {
        let is_snapshot_schedule = |owner: &Owner| owner.kind == "SnapshotSchedule";
        if snapshot.progress != Progress::Good {
            // The schedule would delete one that is not cut.
            Err("it is not ready, or is being deleted")
        } else if !is_created_by_run(snapshot) {
            Err("it was not taken of a single claim")
        } else if snapshot.creator().is_some() {
            Err("a BackupSchedule created it")
        } else if !(snapshot.meta.lifecycle.owners.iter()).all(is_snapshot_schedule) {
            Err("another object owns it")
        } else if claim.is_some_and(|claim| !self.selection.selects(claim)) {
            Err("the schedule does not select its claim")
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use holdkeeper_api::backups::{BackupView, VolumeSnapshot};
    use serde::Deserialize;

    use super::*;
    use crate::catalog::tests::{annotated, hour, with};
    use crate::flaw::is_recreated;
    use crate::observe::ownership;

    fn taken(metadata: &Value) -> Value {
        let mut snapshot = json!({
            "metadata": {"creationTimestamp": hour(3)},
            "spec": {"source": {"persistentVolumeClaimName": "data"}},
            "status": {"readyToUse": true},
        });
        json_patch::merge(&mut snapshot["metadata"], metadata);
        snapshot
    }

    fn by_snapscheduler() -> Value {
        taken(&json!({
            "labels": {SNAPSCHEDULER_SCHEDULE: "old", SNAPSCHEDULER_WHEN: "202604010200"},
            "ownerReferences": [{"kind": "SnapshotSchedule"}],
        }))
    }

    fn by_gemini() -> Value {
        let time = hour(2).as_second().to_string();
        taken(&json!({"annotations": {GEMINI_GROUP: "old", GEMINI_TIMESTAMP: time}}))
    }

    fn claim(app: &str, created: u8) -> Claim {
        let metadata =
            json!({"uid": "c", "labels": {"app": app}, "creationTimestamp": hour(created)});
        Claim::deserialize(json!({"metadata": metadata})).unwrap()
    }

    fn schedule() -> Arc<BackupSchedule> {
        let snapshots = json!({"claimSelector": {"matchLabels": {"app": "db"}}});
        let spec = json!({"schedule": "@daily", "snapshots": snapshots});
        serde_json::from_value(json!({"metadata": {"name": "db", "uid": "ours"}, "spec": spec}))
            .unwrap()
    }

    fn adopt(
        source: &str,
        mut snapshot: Value,
        claim: Option<&Claim>,
    ) -> Result<Arc<Backup>, &'static str> {
        let decode = |it: &Value| VolumeSnapshot::deserialize(it).unwrap().backup().clone();
        let (source, schedule) = (source.parse::<Source>().unwrap(), schedule());
        let adopter = Adopter {
            schedule: &schedule,
            selection: &schedule.spec.snapshots.as_ref().unwrap().claims,
            hold: false,
        };
        assert!(source.took(&decode(&snapshot)));
        let patch = adopter.patch(&source, &decode(&snapshot), claim)?;
        json_patch::merge(&mut snapshot, &patch);
        let patched = decode(&snapshot);
        assert!(!source.took(&patched) && source.gave_up(&patched));
        Ok(patched)
    }

    #[test]
    fn an_adopted_snapshot_has_one_owner_its_former_time_and_the_right_claim() {
        for (source, snapshot) in [
            ("snapscheduler/old", by_snapscheduler()),
            (" Gemini / old", by_gemini()),
        ] {
            for (claim, is_another) in [(claim("db", 1), false), (claim("db", 4), true)] {
                let adopted = adopt(source, snapshot.clone(), Some(&claim)).unwrap();
                assert!(ownership::owner(&adopted, &[schedule()]).is_some());
                assert!(adopted.meta.lifecycle.owners.is_empty() && !adopted.is_held());
                assert_eq!(adopted.slot(), Some(hour(2)));
                assert_eq!(is_recreated(&claim, &adopted), is_another);
                assert_eq!(ClaimSpec::recorded_on(&adopted).is_none(), is_another);
            }
        }
    }

    #[test]
    fn what_gemini_would_have_kept_or_has_no_claim_is_held() {
        assert!(adopt("gemini/old", by_gemini(), None).unwrap().is_held());
        let snapshot = annotated(by_gemini(), GEMINI_RESTORE, "1");
        assert!(
            adopt("gemini/old", snapshot, Some(&claim("db", 1)))
                .unwrap()
                .is_held()
        );
    }

    #[test]
    fn a_doubtful_snapshot_is_left_alone() {
        let owners = json!([{"kind": "Backup"}]);
        for (path, value, app, cause) in [
            (
                &["status", "readyToUse"][..],
                json!(false),
                "db",
                "not ready",
            ),
            (&["spec", "source"], json!({}), "db", "single claim"),
            (
                &["metadata", "labels", keys::SCHEDULE_UID],
                json!("x"),
                "db",
                "created it",
            ),
            (&["metadata", "ownerReferences"], owners, "db", "owns it"),
            (
                &["metadata", "annotations", GEMINI_TIMESTAMP],
                json!("noon"),
                "db",
                "its time",
            ),
            (
                &["metadata", "name"],
                json!("any"),
                "web",
                "does not select",
            ),
        ] {
            let refusal = adopt(
                "gemini/old",
                with(by_gemini(), path, value),
                Some(&claim(app, 1)),
            );
            assert!(refusal.unwrap_err().contains(cause), "{cause}");
        }
    }
}
