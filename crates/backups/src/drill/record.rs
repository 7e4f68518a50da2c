//! The record of a schedule's drills, and how their claims and Job are named and recognised.

use std::collections::BTreeSet;

use holdkeeper_api::backups::{BackupSchedule, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::volumes::{UnknownFormat, VersionedAnnotation};
use holdkeeper_api::{Key, Meta, Text, Uid, View, digest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::plan::names::{HASH_DIGITS, LABEL_LIMIT, NAME_LIMIT, join_truncated};

/// On a BackupSchedule. It is no part of the status, whose released type cannot gain a field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrillRecord {
    /// The schedule that it was written on. A copy of the manifest inherits no drill.
    pub schedule: Uid,
    /// No slot of `verify.schedule` up to this time will start.
    pub mark: Option<Timestamp>,
    /// The drill that may still have claims or a Job.
    pub current: Option<Drill>,
    pub last: Option<Outcome>,
    /// When the latest drill that passed ended.
    pub last_passed: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drill {
    pub started: Timestamp,
    /// The slot of the run that it copies.
    pub run: Timestamp,
    pub cron_job: Option<Text>,
    /// The claims whose copies the Job mounts. The scheduler picks the node for those.
    pub mounted: BTreeSet<Text>,
    /// It has a result or was called off, and only its claims and Job are left to delete.
    pub ended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub started: Timestamp,
    pub finished: Timestamp,
    pub run: Timestamp,
    /// `None` if it passed.
    pub failure: Option<String>,
}

impl VersionedAnnotation for DrillRecord {
    const ANNOTATION: &'static str = keys::DRILL;
}

impl DrillRecord {
    /// The schedule's record, which is empty before its first drill.
    pub fn of(schedule: &BackupSchedule) -> Result<Self, UnknownFormat> {
        let uid = &schedule.meta.uid;
        let own = Self::read(&schedule.meta)?.filter(|record| record.schedule == *uid);
        Ok(own.unwrap_or_else(|| Self {
            schedule: uid.clone(),
            ..Self::default()
        }))
    }

    /// The drill that has no result yet.
    pub fn running(&self) -> Option<&Drill> {
        self.current.as_ref().filter(|drill| !drill.ended)
    }
}

impl Drill {
    /// The name of this drill's copy of a claim. It ends in the hash, so that no StatefulSet takes it
    /// for one of its claims.
    pub fn copy_name(&self, schedule: &BackupSchedule, claim: &str) -> Text {
        let identity = format!("{}/{}/{claim}", schedule.meta.uid, self.started);
        let suffix = format!("drill{}", digest(&identity, HASH_DIGITS));
        join_truncated(claim, &suffix, NAME_LIMIT)
    }
}

impl Outcome {
    pub fn describe(&self) -> String {
        let run = self.run;
        match &self.failure {
            None => format!("the drill of the run of {run} passed"),
            Some(cause) => format!("the drill of the run of {run} failed: {cause}"),
        }
    }
}

/// Every drill of a schedule uses the same name, so its Job is found even without the record.
pub fn job_key(schedule: &BackupSchedule) -> Key {
    let hash = digest(&schedule.meta.uid.to_string(), HASH_DIGITS);
    let name = join_truncated(schedule.name(), &format!("drill{hash}"), LABEL_LIMIT);
    schedule.key().sibling(name)
}

/// Labels an object as a drill's, and has it deleted with its schedule.
pub fn adopt(manifest: &mut Value, schedule: &BackupSchedule) {
    let kind = BackupSchedule::KIND;
    manifest["metadata"]["labels"][keys::DRILL] = json!(schedule.meta.uid);
    manifest["metadata"]["labels"][Meta::EXCLUDE_FROM_BACKUP] = json!("true");
    manifest["metadata"]["ownerReferences"] = json!([{
        "apiVersion": kind.api_version(kind.preferred_version()),
        "kind": kind.name,
        "name": schedule.name(),
        "uid": schedule.meta.uid,
        "controller": true,
    }]);
}

/// The UID of the schedule whose drill created the object. It takes both the label and the owner,
/// so that neither a copied label nor an owner that someone added gets an object deleted.
pub fn creator(object: &Meta) -> Option<&Uid> {
    let owner = object
        .controller()
        .filter(|it| it.is(&BackupSchedule::KIND))?;
    let label = object.labels.get(keys::DRILL).map(Uid::from);
    (label.as_ref() == Some(&owner.uid)).then_some(&owner.uid)
}

/// Whether a claim is a scratch claim of any schedule's drill.
pub fn is_copy(claim: &Claim) -> bool {
    creator(&claim.meta).is_some()
}

/// Whether a drill of the schedule may still have claims or a Job.
pub fn is_open(schedule: &BackupSchedule) -> bool {
    DrillRecord::of(schedule).is_ok_and(|record| record.current.is_some())
}
