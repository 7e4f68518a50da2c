//! A BackupSchedule as a policy sees it.

use holdkeeper_api::backups::{BackupPolicy, BackupSchedule};
use holdkeeper_api::{Kind, Labels, Meta, Owner, View};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::hooks::HoldRecord;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct StoredSchedule {
    meta: Meta,
    /// The spec without `velero`, as [`canonical`] JSON. Empty unless a policy owns the schedule.
    pub spec: Box<str>,
    /// Also while a pod has yet to thaw after its run.
    pub has_unfinished_runs: bool,
}

impl StoredSchedule {
    /// The policy that owns it, which may be gone.
    pub fn owner(&self) -> Option<&Owner> {
        let mut owners = self.meta.lifecycle.owners.iter();
        owners.find(|owner| owner.is(&BackupPolicy::KIND) && owner.name == self.name())
    }
}

impl View for StoredSchedule {
    const KIND: Kind = BackupSchedule::KIND;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// The same text for equal values. It takes a fraction of their memory.
pub fn canonical(mut spec: Value) -> Box<str> {
    spec.sort_all_objects();
    spec.to_string().into()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
struct WireSpec {
    /// Skipped, since no schema limits its size.
    #[serde(default, rename = "velero")]
    _velero: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    runs: Vec<IgnoredAny>,
}

impl From<Wire> for StoredSchedule {
    fn from(wire: Wire) -> Self {
        let may_hold = !HoldRecord::of(&wire.metadata).is_ok_and(|record| record.hold.is_none());
        let mut schedule = Self {
            meta: wire.metadata,
            spec: Box::default(),
            has_unfinished_runs: !wire.status.runs.is_empty() || may_hold,
        };
        // Requests for runs and the records of drills do not concern a policy.
        schedule.meta.annotations = Labels::default();
        if schedule.owner().is_some() {
            schedule.spec = canonical(wire.spec.rest.into());
        }
        schedule
    }
}

#[cfg(test)]
mod tests {
    use holdkeeper_api::backups::keys;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schedule_is_busy_until_its_pods_have_thawed() {
        let time = "2026-04-01T12:00:00Z";
        let hold = json!({"began": time, "deadline": time, "run": {"slot": time}, "parts": [], "pods": [], "stage": "Thawing"});
        for (format, hold, is_busy) in [
            (1, Value::Null, false),
            (1, hold, true),
            (2, Value::Null, true),
        ] {
            let record = json!({"format": format, "schedule": "u", "hold": hold}).to_string();
            let schedule = json!({"metadata": {"uid": "u", "annotations": {keys::HOLDS: record}}});
            let schedule = StoredSchedule::deserialize(schedule).unwrap();
            assert_eq!(schedule.has_unfinished_runs, is_busy, "{record}");
        }
    }
}
