//! A critical alert in a real Prometheus, and the gate that it closes.

use std::time::Duration;

use holdkeeper_e2e::lab::prometheus;
use holdkeeper_e2e::{Prometheus, Value, eventually_within, json};

use crate::support::say;

const RULES: &str = "
groups:
- name: story
  rules:
  - {alert: ReplicationBroken, expr: 'last_over_time(replication_broken[5m]) == 1', labels: {severity: critical}}
";
const FIRING: &str = r#"ALERTS{alertstate="firing",severity="critical"}"#;

pub struct Alert(Prometheus);

impl Alert {
    pub const NAME: &str = "ReplicationBroken";

    /// Starts Prometheus, and returns once the alert fires.
    pub fn fire() -> Self {
        let prometheus = prometheus(RULES);
        prometheus.expose("replication_broken 1");
        eventually_within(Duration::from_secs(30), "the alert fires", || {
            !prometheus.query(FIRING).is_empty()
        });
        say("Prometheus has a critical alert");
        Self(prometheus)
    }

    /// An entry for a NodeUpdateGroup's `gates`.
    pub fn gate() -> Value {
        json!({"name": "alerts", "prometheus": {"query": FIRING}})
    }

    /// The value for the flag `prometheus.url`.
    pub fn url(&self) -> String {
        self.0.url()
    }

    pub fn clear(&self) {
        self.0.expose("replication_broken 0");
        say("The alert has cleared");
    }
}
