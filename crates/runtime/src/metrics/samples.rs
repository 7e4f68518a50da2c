//! Metrics that are derived afresh at each scrape.

use std::collections::BTreeMap;
use std::ops::Range;

use holdkeeper_api::Text;
use prometheus::{TextEncoder, proto};

/// Series are encoded in batches, since the encoder's structs take several times the text's memory.
const SERIES_AT_ONCE: usize = 500;
/// `HELP` and `TYPE`.
const HEADER_LINES: usize = 2;
/// Ends each label's value. UTF-8 never has this byte.
const END: u8 = 0xff;

/// A metric with `N` labels. A name that ends in `_total` makes it a counter, any other a gauge.
#[derive(Clone, Copy, Debug)]
pub struct Metric<const N: usize> {
    /// The name, which starts with `holdkeeper_` unless it stands in for another program's.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// The names of its labels.
    pub labels: [&'static str; N],
}

pub(super) fn is_counter(name: &str) -> bool {
    name.ends_with("_total")
}

/// A count as a sample's value.
pub(super) fn count(number: usize) -> f64 {
    u32::try_from(number).unwrap_or(u32::MAX).into()
}

/// The series of one scrape.
#[derive(Default)]
pub struct Samples {
    families: BTreeMap<&'static str, Family>,
    streams: Vec<Box<dyn Iterator<Item = prometheus::Result<String>> + Send>>,
}

struct Family {
    help: &'static str,
    labels: Vec<&'static str>,
    /// The label values of all series, end to end.
    values: Vec<u8>,
    series: Vec<Series>,
}

struct Series {
    /// Its part of [`Family::values`].
    labels: Range<usize>,
    value: f64,
}

impl Samples {
    /// Adds `value` to the series with these label values, which starts at zero.
    pub fn add<const N: usize>(
        &mut self,
        metric: &Metric<N>,
        labels: [&str; N],
        value: impl Into<f64>,
    ) {
        let family = self.families.entry(metric.name);
        let family = family.or_insert_with(|| Family::new(metric));
        family.push(labels, value.into());
    }

    /// Adds all of a metric's series, which must be distinct. The iterator runs while the scrape is
    /// sent, so even a series for each claim takes little memory.
    pub fn stream<const N: usize>(
        &mut self,
        metric: &'static Metric<N>,
        mut series: impl Iterator<Item = ([Text; N], f64)> + Send + 'static,
    ) {
        let parts = (0_usize..).map_while(move |number| {
            let mut family = Family::new(metric);
            for (labels, value) in series.by_ref().take(SERIES_AT_ONCE) {
                family.push(labels.each_ref().map(Text::as_str), value);
            }
            (!family.series.is_empty()).then(|| text_of(family.part(metric.name, 0), number))
        });
        self.streams.push(Box::new(parts));
    }

    /// Adds a number of things.
    pub fn count<const N: usize>(&mut self, metric: &Metric<N>, labels: [&str; N], number: usize) {
        self.add(metric, labels, count(number));
    }

    /// Adds a time, in seconds since the epoch.
    pub fn time<const N: usize>(
        &mut self,
        metric: &Metric<N>,
        labels: [&str; N],
        time: jiff::Timestamp,
    ) {
        self.add(metric, labels, time.as_duration().as_secs_f64());
    }

    /// The series in Prometheus' text format, in parts. A registry would hold each several times over.
    pub(super) fn encode(self) -> impl Iterator<Item = prometheus::Result<String>> {
        let added = self.families.into_iter().flat_map(|(name, mut family)| {
            family.add_up();
            let starts = (0..family.series.len()).step_by(SERIES_AT_ONCE).enumerate();
            starts.map(move |(number, start)| text_of(family.part(name, start), number))
        });
        added.chain(self.streams.into_iter().flatten())
    }
}

/// Only a family's first part keeps the header.
fn text_of(part: proto::MetricFamily, number: usize) -> prometheus::Result<String> {
    let text = TextEncoder::new().encode_to_string(&[part])?;
    let repeated = if number == 0 { 0 } else { HEADER_LINES };
    Ok(text.split_inclusive('\n').skip(repeated).collect())
}

impl Family {
    fn new<const N: usize>(metric: &Metric<N>) -> Self {
        Self {
            help: metric.help,
            labels: metric.labels.into(),
            values: Vec::new(),
            series: Vec::new(),
        }
    }

    fn push<const N: usize>(&mut self, labels: [&str; N], value: f64) {
        let start = self.values.len();
        for label in labels {
            self.values.extend(label.bytes().chain([END]));
        }
        let labels = start..self.values.len();
        self.series.push(Series { labels, value });
    }

    /// Sorts the series, and sums those that have the same labels.
    fn add_up(&mut self) {
        let labels = |series: &Series| &self.values[series.labels.clone()];
        self.series.sort_unstable_by_key(labels);
        self.series.dedup_by(|repeat, first| {
            let same = labels(repeat) == labels(first);
            if same {
                first.value += repeat.value;
            }
            same
        });
    }

    fn part(&self, name: &str, start: usize) -> proto::MetricFamily {
        let part = self.series.iter().skip(start).take(SERIES_AT_ONCE);
        let series = part.map(|&Series { ref labels, value }| {
            let values = self.values[labels.clone()].split(|byte| *byte == END);
            let mut pairs: Vec<_> = self.labels.iter().zip(values).map(label).collect();
            pairs.sort();
            let mut series = proto::Metric::from_label(pairs);
            if is_counter(name) {
                let mut counter = proto::Counter::default();
                counter.set_value(value.max(0.0));
                series.set_counter(counter);
            } else {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(value);
                series.set_gauge(gauge);
            }
            series
        });
        let mut family = proto::MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(self.help.to_owned());
        family.set_field_type(if is_counter(name) {
            proto::MetricType::COUNTER
        } else {
            proto::MetricType::GAUGE
        });
        family.set_metric(series.collect());
        family
    }
}

fn label((name, value): (&&str, &[u8])) -> proto::LabelPair {
    let mut pair = proto::LabelPair::default();
    pair.set_name((*name).to_owned());
    pair.set_value(String::from_utf8_lossy(value).into_owned());
    pair
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_family_has_one_header_and_all_its_series() {
        const LEVEL: Metric<1> = Metric {
            name: "level",
            help: "Help.",
            labels: ["n"],
        };
        let series = (0..1234).map(|number| ([Text::from(number.to_string())], 1.0));
        let (mut added, mut streamed) = (Samples::default(), Samples::default());
        for ([number], value) in series.clone() {
            added.add(&LEVEL, [&number], value);
        }
        streamed.stream(&LEVEL, series);
        for samples in [added, streamed] {
            let text: String = samples.encode().map(Result::unwrap).collect();
            assert_eq!(
                (text.matches('#').count(), text.matches("level{").count()),
                (2, 1234)
            );
        }
    }

    #[test]
    fn series_add_up_and_their_labels_are_escaped() {
        let metric = |name| Metric {
            name,
            help: "Help.",
            labels: ["z", "a"],
        };
        let mut samples = Samples::default();
        for name in ["level", "things_total", "things_total"] {
            samples.add(&metric(name), ["\"\n", "b"], 1);
        }
        let text: String = samples.encode().map(Result::unwrap).collect();
        let expected = [
            "# HELP level Help.",
            "# TYPE level gauge",
            r#"level{a="b",z="\"\n"} 1"#,
            "# HELP things_total Help.",
            "# TYPE things_total counter",
            r#"things_total{a="b",z="\"\n"} 2"#,
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}
