//! Reads usage from the series `kubelet_volume_stats_*` in Prometheus.
//!
//! An instant query would stamp old values with the present time. A range selector returns the
//! times of the scrapes, and only values of one scrape are joined.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Key, Text, View};
use holdkeeper_runtime::prometheus::{Matchers, Point, Prometheus, Url};
use holdkeeper_runtime::{Cache, Reader};
use jiff::Timestamp;

use super::sample::{Clock, Figures, Reading, count};
use super::settings::Timing;
use super::tracker::Question;

const PREFIX: &str = "kubelet_volume_stats_";
/// In the order that [`Figures::new`] takes.
const NAMES: [&str; 5] = [
    "capacity_bytes",
    "used_bytes",
    "available_bytes",
    "inodes",
    "inodes_used",
];
/// Keeps each answer small, since it is held whole.
const CLAIMS_PER_QUERY: usize = 50;
/// These export no such series: kubernetes/kubernetes#133847.
const KUBELETS_WITHOUT_SERIES: [&str; 2] = ["v1.34.0", "v1.34.1"];

type SeriesLabels = BTreeMap<Text, Text>;
/// The points of each of [`NAMES`], from one kubelet through one job.
type Scrapes = [Vec<Point>; 5];

pub struct VolumeSeries {
    prometheus: Prometheus,
    cache: Cache,
    url: Url,
    matchers: Option<Matchers>,
    timing: Timing,
}

impl VolumeSeries {
    pub fn new(
        reader: Reader,
        cache: Cache,
        url: Url,
        matchers: Option<Matchers>,
        timing: Timing,
    ) -> Self {
        Self {
            prometheus: Prometheus::new(reader),
            cache,
            url,
            matchers,
            timing,
        }
    }

    pub fn batches(questions: Vec<Question>) -> BTreeMap<Text, Vec<Question>> {
        let mut questions = questions.into_iter();
        let batches = std::iter::from_fn(|| {
            let batch: Vec<_> = questions.by_ref().take(CLAIMS_PER_QUERY).collect();
            Some((batch.first()?.claim.key().to_string().into(), batch))
        });
        batches.collect()
    }

    /// One reading for each question.
    pub async fn read(&self, questions: &[Question]) -> Result<Vec<Reading>, String> {
        let query = self.query(questions);
        let answer = self
            .prometheus
            .query(&self.url, &query, self.timing.limits());
        let answer = answer.await.map_err(|error| error.to_string())?;
        let mut claims = BTreeMap::<Key, BTreeMap<SeriesLabels, Scrapes>>::new();
        for mut series in answer.series {
            let mut take = |label| series.labels.remove(label).unwrap_or_default();
            let (name, claim) = (
                take("__name__"),
                Key::new(take("namespace"), take("persistentvolumeclaim")),
            );
            if let Some(position) = NAMES
                .iter()
                .position(|it| name.strip_prefix(PREFIX) == Some(it))
            {
                claims
                    .entry(claim)
                    .or_default()
                    .entry(series.labels)
                    .or_default()[position] = series.points;
            }
        }
        let reading = |question: &Question| {
            let all = claims.get(question.claim.key()).into_iter().flatten();
            let own = all.filter(|(labels, _)| is_from_mounting_node(labels, question));
            choose(own.map(|(_, scrapes)| scrapes)).unwrap_or_else(|| self.missing(question))
        };
        Ok(questions.iter().map(reading).collect())
    }

    fn query(&self, questions: &[Question]) -> String {
        // Of the characters in an object's name, only the dot means something in a pattern.
        let any_of = |part: fn(&Key) -> &str| {
            let names: BTreeSet<_> = questions.iter().map(|it| part(it.claim.key())).collect();
            Vec::from_iter(names).join("|").replace('.', "[.]")
        };
        let (namespaces, claims) = (any_of(|key| &key.namespace), any_of(|key| &key.name));
        let matchers = self
            .matchers
            .as_ref()
            .map(|it| format!(",{it}"))
            .unwrap_or_default();
        let (names, range) = (NAMES.join("|"), self.timing.max_age.0.as_millis());
        format!(
            r#"{{__name__=~"{PREFIX}({names})",namespace=~"{namespaces}",persistentvolumeclaim=~"{claims}"{matchers}}}[{range}ms]"#
        )
    }

    fn missing(&self, question: &Question) -> Reading {
        let mut cause = format!(
            "Prometheus has no recent {PREFIX}used_bytes for it from a node that mounts it"
        );
        let mut names = question.pods.iter().filter_map(|pod| pod.node.as_deref());
        let node = names.find_map(|name| self.cache.get::<Node>(&Key::cluster(name)).ok()?);
        let version = node.as_deref().and_then(Node::kubelet_version);
        let version = version.and_then(|version| version.split(['-', '+']).next());
        if let Some(version) = version.filter(|it| KUBELETS_WITHOUT_SERIES.contains(it)) {
            let _ = write!(
                cause,
                "; its kubelet is {version}, which exports none, and v1.34.2 does"
            );
        }
        Reading::Missing(cause.into())
    }
}

/// Not every set-up adds the label `node`.
fn is_from_mounting_node(labels: &SeriesLabels, question: &Question) -> bool {
    labels.get("node").is_none_or(|node| {
        let mut pods = question.pods.iter();
        pods.any(|pod| pod.node.as_deref() == Some(node.as_str()))
    })
}

/// Picks among several series of one claim. Those that ended before the newest began are from
/// before a move. Of the others the least full counts, since one may be another cluster's.
fn choose<'a>(all: impl Iterator<Item = &'a Scrapes> + Clone) -> Option<Reading> {
    let newest_began = all.clone().filter_map(|it| times(it).min()).max()?;
    let current = all.filter_map(|scrapes| {
        let last = times(scrapes).max().filter(|last| *last >= newest_began)?;
        Some(reading_at(scrapes, last))
    });
    let fullness = |reading: &Reading| match reading {
        Reading::Measured(_, figures) => figures.bytes_ratio(),
        _ => f64::INFINITY,
    };
    current.min_by(|a, b| fullness(a).total_cmp(&fullness(b)))
}

fn times(scrapes: &Scrapes) -> impl Iterator<Item = Timestamp> {
    scrapes.iter().flatten().map(|point| point.time)
}

fn reading_at(scrapes: &Scrapes, time: Timestamp) -> Reading {
    let values = scrapes.each_ref().map(|points| {
        let last = points.last().filter(|point| point.time == time);
        last.and_then(|point| count(point.value))
    });
    match Figures::new(values) {
        Ok(figures) => Reading::Measured(Clock::Scrape(time), figures),
        Err(missing) => {
            let cause = format!(
                "Prometheus' last scrape has no valid {PREFIX}{} for it",
                NAMES[missing]
            );
            Reading::Invalid(cause.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn scrapes(times: &[u32], used: &str) -> Scrapes {
        ["100", used, "10", "NaN", "NaN"].map(|value| {
            let points = times.iter().map(|time| from_value(json!([time, value])));
            points.collect::<Result<_, _>>().unwrap()
        })
    }

    fn used(all: &[Scrapes]) -> Option<u64> {
        match choose(all.iter()) {
            Some(Reading::Measured(_, figures)) => Some(figures.used_bytes),
            _ => None,
        }
    }

    #[test]
    fn of_several_series_the_current_and_least_full_counts() {
        assert_eq!(
            used(&[scrapes(&[1, 2], "5"), scrapes(&[3], "90")]),
            Some(90)
        );
        assert_eq!(
            used(&[scrapes(&[1, 3], "5"), scrapes(&[2, 4], "90")]),
            Some(5)
        );
    }

    #[test]
    fn only_numbers_of_one_scrape_are_joined() {
        for value in ["NaN", "+Inf", "-1"] {
            assert_eq!(used(&[scrapes(&[1], value)]), None);
        }
        let mut lagging = scrapes(&[1, 2], "90");
        lagging[2].pop();
        assert_eq!(used(&[lagging]), None);
    }
}
