//! Metrics. Those that controller-runtime also has carry its names, so its dashboards work.

mod controller;
mod description;
mod samples;
mod state;

use holdkeeper_api::Area;
use prometheus::core::Collector;
use prometheus::{IntCounterVec, Opts, Registry};

use self::controller::Families;
pub(crate) use self::controller::{ControllerMetrics, ReconcileResult};
pub use self::description::{AnyMetric, MetricDescription, describe_shared_metrics};
pub use self::samples::{Metric, Samples};
pub(crate) use self::state::{sample_process, sample_resources};

/// What is counted as it happens. What can be derived from the cache is in [`Samples`].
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

    pub fn of_controller(&self, area: Area, concurrency: usize) -> ControllerMetrics {
        for result in ["done", "failed"] {
            self.steps.with_label_values(&[area.name(), result]);
        }
        self.controllers.of(area.name(), concurrency)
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

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

/// A count as a sample's value.
fn count(number: usize) -> f64 {
    u32::try_from(number).unwrap_or(u32::MAX).into()
}
