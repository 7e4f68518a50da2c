//! The readiness probe and the metrics of a running process.

use std::sync::Arc;

use holdkeeper_api::Kind;

use crate::cache::Availability;
use crate::controller::AnyRunner;
use crate::metrics::{Samples, sample_process};
use crate::shared::SharedState;

/// Answers probes and scrapes.
#[derive(Clone)]
pub struct Monitor {
    pub(crate) shared: SharedState,
    pub(crate) runners: Arc<[Arc<dyn AnyRunner>]>,
}

impl Monitor {
    /// Whether the cache has synced. A standby is ready too, or a rolling update would never end.
    pub fn is_ready(&self) -> bool {
        let is_ready = |kind: &Kind, availability| match availability {
            Availability::Syncing => false,
            // Another project's broken CRD must not block our rollout.
            Availability::Failing => kind.is_foreign(),
            Availability::Missing | Availability::Forbidden | Availability::Synced => true,
        };
        self.shared.flags().is_some()
            && self.runners.iter().all(|runner| runner.is_configured())
            && self
                .shared
                .cache
                .health()
                .iter()
                .all(|health| is_ready(&health.kind, health.availability))
    }

    /// All metrics, in Prometheus' text format. Each part is encoded when it is asked for, since the
    /// whole may be tens of megabytes.
    pub fn metrics(&self) -> impl Iterator<Item = anyhow::Result<String>> + Send + use<> {
        let mut samples = Samples::default();
        sample_process(&self.shared, &mut samples);
        for runner in self.runners.iter() {
            runner.sample(&mut samples);
        }
        self.shared.metrics().encode(samples).map(|part| Ok(part?))
    }
}
