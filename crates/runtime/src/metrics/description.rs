//! What the reference says about a metric.

use prometheus::proto::{self, MetricFamily};
use serde::Serialize;

use super::samples::{Metric, is_counter};

/// A metric's entry in the reference.
#[derive(Clone, Debug, Serialize)]
pub struct MetricDescription {
    pub(super) name: String,
    kind: String,
    labels: Vec<String>,
    help: String,
}

/// A metric with any number of labels.
pub trait AnyMetric: Sync {
    /// Its entry in the reference.
    fn describe(&self) -> MetricDescription;
}

impl<const N: usize> AnyMetric for Metric<N> {
    fn describe(&self) -> MetricDescription {
        let kind = if is_counter(self.name) {
            "counter"
        } else {
            "gauge"
        };
        MetricDescription {
            name: self.name.to_owned(),
            kind: kind.to_owned(),
            labels: self.labels.map(str::to_owned).into(),
            help: self.help.to_owned(),
        }
    }
}

impl From<&MetricFamily> for MetricDescription {
    fn from(family: &MetricFamily) -> Self {
        let series = family.get_metric().iter().take(1);
        Self {
            name: family.name().to_owned(),
            kind: format!("{:?}", family.get_field_type()).to_lowercase(),
            labels: series
                .flat_map(proto::Metric::get_label)
                .map(|label| label.name().to_owned())
                .collect(),
            help: family.help().to_owned(),
        }
    }
}
