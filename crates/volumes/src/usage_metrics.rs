//! The usage of each claim that has `autoGrow`. Only the leader has these series.

use std::sync::Arc;

use holdkeeper_api::{Key, Text, View};
use holdkeeper_runtime::{Metric, Samples};
use jiff::Timestamp;

use crate::usage::sample::{Figures, bytes_of, float};
use crate::usage::settings::Timing;
use crate::usage::tracker::Tracker;
use crate::usage::verdict::Case;

const LABELS: [&str; 3] = ["namespace", "policy", "claim"];

pub const USED_RATIO: Metric<4> = Metric {
    name: "holdkeeper_volume_used_ratio",
    help: "The share of a claim's bytes or inodes that is used. Absent while that is unknown.",
    labels: ["namespace", "policy", "claim", "resource"],
};
pub const FULL_IN: Metric<3> = Metric {
    name: "holdkeeper_volume_full_in_seconds",
    help: "The forecast time until a claim is full at its present size. Absent unless its use is rising.",
    labels: LABELS,
};
pub const MAX_SIZE_IN: Metric<3> = Metric {
    name: "holdkeeper_volume_max_size_in_seconds",
    help: "The forecast time until a claim is full at its maxSize. Absent unless its use is rising.",
    labels: LABELS,
};
pub const MAX_SIZE: Metric<3> = Metric {
    name: "holdkeeper_volume_max_size_bytes",
    help: "A claim's autoGrow.maxSize.",
    labels: LABELS,
};
pub const SAMPLED_AT: Metric<3> = Metric {
    name: "holdkeeper_volume_usage_timestamp_seconds",
    help: "When a claim's latest sample was taken.",
    labels: LABELS,
};

type Derive = fn(Case<'_>) -> Option<f64>;

pub fn sample(tracker: &Arc<Tracker>, timing: Timing, now: Timestamp, samples: &mut Samples) {
    let series = |derive: Derive| {
        let tracker = tracker.clone();
        tracker.policies().into_iter().flat_map(move |policy| {
            let Key { namespace, name } = &policy;
            tracker.map(&policy, &timing, now, |case| {
                let claim = case.claim.key().name.clone();
                Some(([namespace.clone(), name.clone(), claim], derive(case)?))
            })
        })
    };
    let ratios = |resource, derive| {
        series(derive).map(move |([namespace, policy, claim], ratio)| {
            (
                [namespace, policy, claim, Text::new_static(resource)],
                ratio,
            )
        })
    };
    let bytes = ratios("bytes", |case| Some(figures(case)?.bytes_ratio()));
    let inodes = ratios("inodes", |case| figures(case)?.inodes_ratio());
    samples.stream(&USED_RATIO, bytes.chain(inodes));
    samples.stream(&FULL_IN, series(|case| case.full_in(&figures(case)?)));
    samples.stream(
        &MAX_SIZE_IN,
        series(|case| case.max_size_in(&figures(case)?)),
    );
    samples.stream(
        &MAX_SIZE,
        series(|case| Some(float(bytes_of(case.rule.max_size)))),
    );
    let sampled_at: Derive = |case| Some(case.history.sampled_at()?.as_duration().as_secs_f64());
    samples.stream(&SAMPLED_AT, series(sampled_at));
}

fn figures(case: Case<'_>) -> Option<Figures> {
    let [latest, _] = case.samples();
    Some(latest?.figures)
}
