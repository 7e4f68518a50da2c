//! The metrics of drills, for schedules that have `spec.verify`.

use holdkeeper_runtime::{Metric, Samples};

use super::record::DrillRecord;

const LABELS: [&str; 3] = ["kind", "namespace", "name"];

pub const LAST_VERIFIED: Metric<3> = Metric {
    name: "holdkeeper_backup_last_verified_timestamp_seconds",
    help: "When a drill of the schedule last passed.",
    labels: LABELS,
};
pub const LAST_RESULT: Metric<3> = Metric {
    name: "holdkeeper_backup_last_verification_succeeded",
    help: "1 if the schedule's latest drill passed, 0 if it failed.",
    labels: LABELS,
};
pub const LAST_DURATION: Metric<3> = Metric {
    name: "holdkeeper_backup_last_verification_seconds",
    help: "How long the schedule's latest drill took, from its start to its result.",
    labels: LABELS,
};
pub const UNVERIFIED_AT: Metric<3> = Metric {
    name: "holdkeeper_backup_unverified_timestamp_seconds",
    help: "When two slots of verify.schedule will have passed since a drill last passed, or else since the schedule's creation.",
    labels: LABELS,
};

pub fn sample(record: &DrillRecord, labels: [&str; 3], samples: &mut Samples) {
    if let Some(time) = record.last_passed {
        samples.time(&LAST_VERIFIED, labels, time);
    }
    if let Some(last) = &record.last {
        samples.add(&LAST_RESULT, labels, last.failure.is_none());
        let took = last.finished.duration_since(last.started);
        samples.add(&LAST_DURATION, labels, took.as_secs_f64());
    }
}
