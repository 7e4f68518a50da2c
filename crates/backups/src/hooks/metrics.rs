//! The metrics of holds, from a schedule's record.

use holdkeeper_runtime::{Metric, Samples};

use super::record::HoldRecord;

pub const HOLD_SECONDS: Metric<3> = Metric {
    name: "holdkeeper_backup_hold_seconds",
    help: "How long the schedule's latest hold took, from the start of before to the end of after.",
    labels: ["kind", "namespace", "name"],
};
pub const HELD_PODS: Metric<3> = Metric {
    name: "holdkeeper_backup_held_pods",
    help: "Pods that the schedule's hooks hold, or have not been seen to thaw. Present once it has run a hook.",
    labels: ["kind", "namespace", "name"],
};

pub fn sample(record: &HoldRecord, labels: [&str; 3], samples: &mut Samples) {
    if let Some(millis) = record.last_millis {
        samples.add(&HOLD_SECONDS, labels, f64::from(millis) / 1000.0);
    }
    if record.hold.is_some() || record.failure.is_some() || record.last_millis.is_some() {
        let held = record.hold.as_ref().map_or(0, |hold| hold.pods.len());
        samples.count(&HELD_PODS, labels, held);
    }
}
