//! Each claim's state, derived from the cache at each scrape.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdkeeper_api::volumes::Policy;
use holdkeeper_api::{Flags, Key, Text, View};
use holdkeeper_runtime::{AnyMetric, Cache, Metric, Samples, readable};
use jiff::Timestamp;

use crate::observe::policy_objects;
use crate::plan::{PlanInput, plan_claims};
use crate::usage::settings::Settings;
use crate::usage::tracker::{Assessments, Tracker};
use crate::usage_metrics;

const CLAIM_STATE: Metric<4> = Metric {
    name: "holdkeeper_volume_claim_state",
    help: "1 for the state that each claim of a VolumePolicy is in.",
    labels: ["namespace", "policy", "claim", "state"],
};

/// How long a scrape may spend on one namespace. Its remaining policies are then left out, so that
/// one large namespace cannot make the scrape time out.
const TIME_PER_NAMESPACE: Duration = Duration::from_secs(2);

/// The controller's metrics, for `docs/reference/`.
pub const METRICS: &[&dyn AnyMetric] = &[
    &CLAIM_STATE,
    &usage_metrics::USED_RATIO,
    &usage_metrics::FULL_IN,
    &usage_metrics::MAX_SIZE_IN,
    &usage_metrics::MAX_SIZE,
    &usage_metrics::SAMPLED_AT,
];

pub fn sample(
    cache: &Cache,
    tracker: &Arc<Tracker>,
    flags: &Flags,
    now: Timestamp,
    samples: &mut Samples,
) {
    let timing = Settings::read(flags, "")
        .ok()
        .map(|settings| settings.timing);
    if let Some(timing) = timing {
        usage_metrics::sample(tracker, timing, now, samples);
    }
    let tracker = tracker.clone();
    let policies = readable(cache.all::<Policy>()).into_iter();
    let (cache, flags) = (cache.clone(), flags.clone());
    let mut spent = BTreeMap::<Text, Duration>::new();
    let series = policies.flat_map(move |policy| {
        let spent = spent.entry(policy.key().namespace.clone()).or_default();
        if *spent > TIME_PER_NAMESPACE {
            return Vec::new();
        }
        let start = Instant::now();
        let usage = timing.map(|timing| tracker.assessments(policy.key(), &timing, now));
        let series = series_of(&policy, usage, &cache, &flags, now);
        *spent += start.elapsed();
        series
    });
    samples.stream(&CLAIM_STATE, series);
}

fn series_of(
    policy: &Arc<Policy>,
    usage: Option<Assessments>,
    cache: &Cache,
    flags: &Flags,
    now: Timestamp,
) -> Vec<([Text; 4], f64)> {
    let Ok(mut objects) = policy_objects(policy, cache, flags) else {
        return Vec::new();
    };
    objects.usage = usage.map(Ok);
    let Key { namespace, name } = policy.key();
    let input = PlanInput {
        policy,
        objects: &objects,
        flags,
        now,
    };
    let states = plan_claims(input).into_iter().map(|plan| {
        let claim = plan.candidate.claim.key().name.clone();
        let state = Text::from(plan.overall_state().to_string());
        ([namespace.clone(), name.clone(), claim, state], 1.0)
    });
    states.collect()
}
