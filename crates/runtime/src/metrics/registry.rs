//! The counters and histograms that are updated as things happen.

use prometheus::{IntCounterVec, Opts, Registry};

use super::controller::{ControllerMetrics, Families, register};
use super::description::MetricDescription;
use super::samples::Samples;

/// The process's registry. Metrics that can be derived from the cache are [`Samples`] instead.
pub(crate) struct Metrics {
    pub requests: IntCounterVec,
    pub decode_errors: IntCounterVec,
    pub steps: IntCounterVec,
    registry: Registry,
    controllers: Families,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        let counter = |name, help, labels| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        Ok(Self {
            requests: counter(
                "rest_client_requests_total",
                "Requests to the API server.",
                &["code", "method", "host"],
            )?,
            decode_errors: counter(
                "holdkeeper_cache_decode_errors_total",
                "Times that an object was skipped because it could not be decoded.",
                &["kind"],
            )?,
            steps: counter(
                "holdkeeper_steps_total",
                "Steps that a controller tried, by result: done or failed.",
                &["controller", "result"],
            )?,
            controllers: Families::new(&registry)?,
            registry,
        })
    }

    pub fn of_controller(&self, name: &str, concurrency: usize) -> ControllerMetrics {
        for result in ["done", "failed"] {
            self.steps.with_label_values(&[name, result]);
        }
        self.controllers.of(name, concurrency)
    }

    /// Describes every metric in the registry.
    pub fn describe() -> prometheus::Result<Vec<MetricDescription>> {
        let metrics = Self::new()?;
        // A registry leaves out a family that has no series.
        metrics.of_controller("", 1);
        metrics.requests.get_metric_with_label_values(&[""; 3])?;
        metrics.decode_errors.get_metric_with_label_values(&[""])?;
        Ok(metrics.registry.gather().iter().map(Into::into).collect())
    }

    /// Prometheus' text format, in parts.
    pub fn encode(
        &self,
        samples: Samples,
    ) -> impl Iterator<Item = prometheus::Result<String>> + use<> {
        let counted = prometheus::TextEncoder::new().encode_to_string(&self.registry.gather());
        std::iter::once(counted).chain(samples.encode())
    }
}
