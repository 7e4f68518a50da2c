//! Metrics. Those that controller-runtime also has carry its names, so its dashboards work.

mod controller;
mod description;
mod registry;
mod samples;
mod state;

pub(crate) use self::controller::{ControllerMetrics, ReconcileResult};
pub use self::description::{AnyMetric, MetricDescription};
pub(crate) use self::registry::Metrics;
pub use self::samples::{Metric, Samples};
pub use self::state::describe_shared_metrics;
pub(crate) use self::state::{sample_process, sample_resources};
