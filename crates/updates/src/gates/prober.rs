//! Measures one probe, within limits on time and size.

use std::time::Duration;

use holdkeeper_api::k8s::SECRET;
use holdkeeper_api::updates::ResourceGate;
use holdkeeper_runtime::outbound::Limits;
use holdkeeper_runtime::prometheus::{Prometheus, Url};
use holdkeeper_runtime::{Error, Reader};
use serde_json::Value;

use super::measurement::{Measurement, Outcome, Probe};
use super::{alerts, resource};

/// The longest that one measurement takes.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for some thousands of alerts.
const MAX_ANSWER_BYTES: usize = 2 * 1024 * 1024;

pub struct Prober {
    reader: Reader,
    prometheus: Prometheus,
}

impl Prober {
    pub fn new(reader: Reader) -> Self {
        Self {
            prometheus: Prometheus::new(reader.clone()),
            reader,
        }
    }

    /// `url` is that of the flag `prometheus.url`.
    pub async fn measure(&self, probe: &Probe, url: Option<&Url>) -> Measurement {
        let measure = async {
            match (probe, url) {
                (Probe::Query(query), Some(url)) => {
                    let limits = Limits::new(TIMEOUT, MAX_ANSWER_BYTES);
                    alerts::outcome(self.prometheus.query(url, query, limits).await).into()
                }
                (Probe::Query(_), None) => {
                    Outcome::Broken("the flag prometheus.url has no valid value".to_owned()).into()
                }
                (Probe::Resource(gate), _) => match self.read(gate).await {
                    Ok(object) => resource::measure(gate, &object),
                    Err(outcome) => outcome.into(),
                },
            }
        };
        let late = |_| Outcome::Unknown(format!("no answer came within {TIMEOUT:?}")).into();
        (tokio::time::timeout(TIMEOUT, measure).await).unwrap_or_else(late)
    }

    async fn read(&self, gate: &ResourceGate) -> Result<Value, Outcome> {
        let (api_version, name) = (gate.api_version.trim(), gate.kind.trim());
        let (key, object) = (gate.key(), gate.object_ref());
        let failed = |error: Error| match error.code() {
            Some(403) => Outcome::Broken(format!(
                "reading {object} is forbidden; allow `get` in a ClusterRole with the label \
                 holdkeeper.dev/aggregate-to-gates: \"true\""
            )),
            _ => Outcome::Unknown(format!("cannot read {object}: {error}")),
        };
        let kind = self
            .reader
            .discover(api_version, name)
            .await
            .map_err(failed)?;
        let kind = kind.ok_or_else(|| {
            Outcome::Broken(format!("the cluster serves no {name} in {api_version}"))
        })?;
        // The schema refuses this too, but Holdkeeper may read some Secrets, and a wait shows the value.
        if (kind.group(), kind.plural()) == (SECRET.group, SECRET.plural) {
            return Err(Outcome::Broken("a gate cannot read a Secret".to_owned()));
        }
        if kind.is_namespaced() && key.namespace.is_empty() {
            return Err(Outcome::Broken(format!(
                "a {name} needs resource.namespace"
            )));
        }
        let found = self
            .reader
            .get_discovered(&kind, &key)
            .await
            .map_err(failed)?;
        found.ok_or_else(|| Outcome::Unknown(format!("{object} does not exist")))
    }
}
