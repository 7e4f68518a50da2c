//! Each claim's state, derived from the cache at each scrape.

use holdkeeper_api::volumes::VolumePolicy;
use holdkeeper_api::{Flags, View};
use holdkeeper_runtime::{AnyMetric, Cache, Metric, Samples, readable};
use jiff::Timestamp;

use crate::observe::Reach;
use crate::plan;

const CLAIM_STATE: Metric<4> = Metric {
    name: "holdkeeper_volume_claim_state",
    help: "1 for the state that each claim of a VolumePolicy is in.",
    labels: ["namespace", "policy", "claim", "state"],
};

/// The controller's metrics, for the reference.
pub const METRICS: &[&dyn AnyMetric] = &[&CLAIM_STATE];

pub fn sample(cache: &Cache, flags: &Flags, now: Timestamp, samples: &mut Samples) {
    for policy in readable(cache.all::<VolumePolicy>()) {
        let Ok(reach) = Reach::of(&policy, cache, flags) else {
            continue;
        };
        let key = policy.key();
        for (claim, state) in plan::claim_states(&policy, &reach, flags, now) {
            samples.add(
                &CLAIM_STATE,
                [&key.namespace, &key.name, claim, &state.to_string()],
                1,
            );
        }
    }
}
