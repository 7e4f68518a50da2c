//! Reads the kubelets' Leases. A dead node stops renewing at once, but stays Ready for about a minute.
//!
//! A large cluster renews hundreds a second, so they are not watched, but listed while a node waits for
//! them. A renewal shows as a newer `resourceVersion`, so no kubelet's clock is read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::{HeartbeatCheck, Progress};
use holdkeeper_api::{Key, Kind, Meta, Reason, Text, TimeSpan, Version, Wait};
use holdkeeper_runtime::{Error, Query, Reader};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use crate::reasons;
use crate::step::NodePatch;

const LEASE: Kind = Kind::namespaced("coordination.k8s.io", &["v1"], "Lease", "leases");
const NAMESPACE: &str = "kube-node-lease";
const LONGEST_LEASE: Duration = Duration::from_mins(10);
const SHORTEST_LEASE: Duration = Duration::from_secs(2);
/// The kubelet's default. Used when there is no Lease, so that a check still lasts longer than the live
/// reads before a grant.
const USUAL_LEASE: Duration = Duration::from_secs(40);
/// Leases are still read for this long after a check expires, so that its wait is reported until the
/// next check begins.
const OVERLAP: TimeSpan = TimeSpan::from_secs(10);

/// One reading of the Leases.
#[derive(Clone, Debug, Default)]
pub struct Heartbeats {
    /// By the node's name.
    pub versions: BTreeMap<Text, Version>,
    /// The largest `leaseDurationSeconds` among them.
    pub lease_duration: Duration,
}

#[derive(Deserialize)]
struct Lease {
    metadata: Meta,
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    lease_duration_seconds: u32,
}

impl Heartbeats {
    pub async fn read(reader: &Reader) -> Result<Self, Wait> {
        let query = Query::in_namespace(NAMESPACE);
        let leases: Vec<Lease> = reader
            .list_as(&LEASE, &query)
            .await
            .map_err(|error| unreadable(&error))?;
        let seconds = leases.iter().map(|it| it.spec.lease_duration_seconds).max();
        let version = |lease: Lease| (lease.metadata.key.name, lease.metadata.version);
        Ok(Self {
            lease_duration: Duration::from_secs(seconds.unwrap_or(0).into()),
            versions: leases.into_iter().map(version).collect(),
        })
    }

    /// Records on `node` that only renewals after this reading count.
    pub fn begin_check(&self, node: &Node, now: Timestamp) -> Option<NodePatch> {
        let mut progress = Progress::of(node).ok()??;
        let duration = if self.versions.is_empty() {
            USUAL_LEASE
        } else {
            self.lease_duration
        };
        // A kubelet renews four times in a Lease's duration, so it may miss one.
        let validity = duration.clamp(SHORTEST_LEASE, LONGEST_LEASE) / 2;
        let newest = self.versions.values().max().copied().unwrap_or_default();
        let mut check = HeartbeatCheck::new(newest, now, TimeSpan(validity).after(now));
        check.previous = progress.heartbeat_check.map(|previous| previous.after);
        progress.heartbeat_check = Some(check);
        Some(NodePatch::default().record(&progress))
    }

    /// The least time between two readings, which grows with their cost.
    pub fn read_interval(&self) -> Duration {
        let leases = u32::try_from(self.versions.len()).unwrap_or(u32::MAX);
        Duration::from_millis(100) + Duration::from_micros(500) * leases
    }
}

/// Whether one of the nodes waits for heartbeats.
pub fn are_awaited(nodes: &[Arc<Node>], now: Timestamp) -> bool {
    let check = |node: &Arc<Node>| Progress::of(node).ok()??.heartbeat_check;
    let mut checks = nodes.iter().filter_map(check);
    checks.any(|check| now < OVERLAP.after(check.expires))
}

/// Reuses the last reading for its `read_interval`. That is safe, since an old reading can only show
/// fewer renewals.
#[derive(Default)]
pub struct HeartbeatCache(Mutex<Option<(Instant, Arc<Heartbeats>)>>);

impl HeartbeatCache {
    /// The Leases, if one of `nodes` waits for them.
    pub async fn get_if_awaited(
        &self,
        nodes: &[Arc<Node>],
        reader: &Reader,
    ) -> Option<Result<Arc<Heartbeats>, Wait>> {
        let last = self.0.lock().take();
        if !are_awaited(nodes, Timestamp::now()) {
            return None;
        }
        let reading = match last.filter(|(time, last)| time.elapsed() < last.read_interval()) {
            Some(last) => Ok(last),
            None => (Heartbeats::read(reader).await).map(|read| (Instant::now(), Arc::new(read))),
        };
        *self.0.lock() = reading.clone().ok();
        Some(reading.map(|(_, heartbeats)| heartbeats))
    }
}

fn unreadable(error: &Error) -> Wait {
    let reason = match error {
        Error::Decode { .. } => Reason::UNREADABLE,
        _ if error.code() == Some(403) => reasons::LEASES_FORBIDDEN,
        _ => Reason::RETRYING,
    };
    let message = format!("cannot tell which kubelets live: {error}");
    reason.wait(LEASE.object(&Key::new(NAMESPACE, "*")), message)
}
