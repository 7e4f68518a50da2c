//! The Lease, and when a standby may take it. No I/O.

use std::net::SocketAddr;
use std::time::Duration;

use holdkeeper_api::{Flags, Kind, Labels, Meta, Text, View, Wait, WatchScope, truncate};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::lease_waits::TopWaits;

pub(crate) const NAME: &str = "holdkeeper";
/// The annotation in which the holder shows the flags that it runs under.
const FLAGS: &str = "holdkeeper.dev/flags";
const FLAGS_FORMAT: u32 = 1;
/// The annotation in which the holder shows the waits that no status carries.
const WAITS: &str = "holdkeeper.dev/waits";
const WAITS_FORMAT: u32 = 1;
/// The annotation in which the holder shows where it serves `/metrics`.
const LISTEN: &str = "holdkeeper.dev/listen";
/// Flag values are cut to this, so that a long one cannot make the API server refuse a renewal.
const MAX_FLAG_BYTES: usize = 1024;

#[derive(Deserialize)]
struct ShownFlags {
    format: u32,
    flags: Labels,
}

#[derive(Deserialize)]
struct ShownWaits {
    format: u32,
    waits: Vec<Wait>,
    omitted: usize,
}

/// The Lease that the replicas compete for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Lease {
    metadata: Meta,
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Text,
    lease_duration_seconds: u32,
    renew_time: Option<Timestamp>,
    lease_transitions: i32,
}

impl View for Lease {
    const KIND: Kind = Kind::namespaced("coordination.k8s.io", &["v1"], "Lease", "leases");
    const EXTENT: WatchScope = WatchScope::OwnNamed(NAME);

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Lease {
    /// Its name, in the controller's namespace.
    pub const NAME: &str = NAME;

    /// The flags that were set when its holder last renewed it. For display only.
    pub fn flags(&self) -> Option<Labels> {
        let shown: ShownFlags = serde_json::from_str(self.metadata.annotations.get(FLAGS)?).ok()?;
        (shown.format == FLAGS_FORMAT).then_some(shown.flags)
    }

    /// The waits that no resource's status carries, as of the last renewal, and how many more there
    /// were. `None` if they are in an unknown format.
    pub fn waits(&self) -> Option<(Vec<Wait>, usize)> {
        let Some(json) = self.metadata.annotations.get(WAITS) else {
            return Some((Vec::new(), 0));
        };
        let shown: ShownWaits = serde_json::from_str(json).ok()?;
        (shown.format == WAITS_FORMAT).then_some((shown.waits, shown.omitted))
    }

    /// The replica that holds it, even if it has expired. `None` once it has been released.
    pub fn holder(&self) -> Option<&str> {
        Some(self.spec.holder_identity.as_str()).filter(|holder| !holder.is_empty())
    }

    /// The holder's host name, which in a pod is the pod's name.
    pub(crate) fn holder_host(&self) -> Option<&str> {
        Some(self.holder()?.rsplit_once('_')?.0)
    }

    /// Where the holder serves its metrics.
    pub(crate) fn listen_address(&self) -> Option<SocketAddr> {
        self.metadata.annotations.get(LISTEN)?.parse().ok()
    }

    /// When it expires by its holder's clock. For display only: the election trusts no other clock.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.spec.renew_time?.checked_add(self.spec.duration()).ok()
    }
}

impl LeaseSpec {
    fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_duration_seconds.into())
    }
}

/// The fields that make `identity` the holder, for a create or a merge patch.
pub(super) fn claim_manifest(
    seen: Option<&Lease>,
    identity: &str,
    duration: Duration,
    flags: Option<&Flags>,
    TopWaits { waits, omitted }: &TopWaits,
) -> Value {
    let now = MicroTime(Timestamp::now());
    // Rounded up, so that a standby never waits less than `duration`.
    let seconds = duration.as_millis().div_ceil(1000);
    let mut spec = coordination::LeaseSpec {
        holder_identity: Some(identity.to_owned()),
        lease_duration_seconds: Some(seconds.try_into().unwrap_or(i32::MAX)),
        renew_time: Some(now.clone()),
        ..coordination::LeaseSpec::default()
    };
    if seen.and_then(Lease::holder) != Some(identity) {
        spec.acquire_time = Some(now);
        spec.lease_transitions =
            Some(seen.map_or(0, |lease| lease.spec.lease_transitions.saturating_add(1)));
    }
    let mut metadata = json!({"labels": {
        "app.kubernetes.io/name": "holdkeeper",
        Meta::EXCLUDE_FROM_BACKUP: "true",
    }});
    if let Some(flags) = flags {
        let short =
            |(key, text): (&str, &str)| (key.to_owned(), truncate(text.to_owned(), MAX_FLAG_BYTES));
        let shown =
            json!({"format": FLAGS_FORMAT, "flags": flags.set().map(short).collect::<Value>()});
        metadata["annotations"] = json!({FLAGS: shown.to_string()});
    }
    if !waits.is_empty() {
        let shown = json!({"format": WAITS_FORMAT, "waits": waits, "omitted": omitted});
        metadata["annotations"][WAITS] = json!(shown.to_string());
    } else if seen.is_some() {
        metadata["annotations"][WAITS] = Value::Null;
    }
    json!({"metadata": metadata, "spec": spec})
}

/// Adds the holder's address to a [`claim_manifest`].
pub(super) fn show_address(manifest: &mut Value, address: SocketAddr) {
    manifest["metadata"]["annotations"][LISTEN] = json!(address);
}

pub(super) fn release_patch() -> Value {
    json!({"spec": {"holderIdentity": null}})
}

/// Tracks when the Lease expires, on the standby's own clock.
pub(super) struct Expiry {
    spec: Option<LeaseSpec>,
    /// When the spec was first seen in this state.
    since: Instant,
    /// How long after that someone else may still be leading.
    held_for: Duration,
}

impl Expiry {
    pub fn new(now: Instant) -> Self {
        Self {
            spec: None,
            since: now,
            held_for: Duration::ZERO,
        }
    }

    /// Records a live read, and says from when `identity` may take the Lease.
    pub fn free_at(&mut self, lease: Option<&Lease>, identity: &str, now: Instant) -> Instant {
        if self.spec.as_ref() != lease.map(|lease| &lease.spec) {
            self.spec = lease.map(|lease| lease.spec.clone());
            self.since = now;
            // Deleting the Lease does not stop its holder, so the last duration still applies.
            if let Some(lease) = lease {
                let held = lease.holder().is_some_and(|holder| holder != identity);
                self.held_for = if held {
                    lease.spec.duration()
                } else {
                    Duration::ZERO
                };
            }
        }
        self.since + self.held_for
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(holder: &str, renewed: &str) -> Lease {
        let spec =
            json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()
    }

    /// The second from which "me" may take the Lease, after each of these reads.
    fn free_at(reads: &[(u64, Option<Lease>)]) -> Vec<u64> {
        let start = Instant::now();
        let mut expiry = Expiry::new(start);
        let free_at = |(second, lease): &(u64, Option<Lease>)| {
            (expiry.free_at(lease.as_ref(), "me", start + Duration::from_secs(*second)) - start)
                .as_secs()
        };
        reads.iter().map(free_at).collect()
    }

    #[test]
    fn a_huge_flag_does_not_burden_the_renewal() {
        let huge = "x".repeat(500_000);
        let flags = Flags::from([("a", "1"), ("b", huge.as_str())]);
        let claim = claim_manifest(
            None,
            "me",
            Duration::from_secs(15),
            Some(&flags),
            &TopWaits::default(),
        );
        assert!(claim.to_string().len() < 2048);
        let lease: Lease = serde_json::from_value(claim).unwrap();
        assert_eq!(lease.flags().unwrap().get("a"), Some("1"));
    }

    const LONG_AGO: &str = "2001-01-01T00:00:00Z";
    const FAR_AHEAD: &str = "2999-01-01T00:00:00Z";

    #[test]
    fn expiry_runs_on_our_own_clock_from_the_last_change() {
        let reads = [
            (0, Some(lease("other", LONG_AGO))),
            (5, Some(lease("other", LONG_AGO))),
            (7, Some(lease("other", FAR_AHEAD))),
        ];
        assert_eq!(free_at(&reads), [15, 15, 22]);
    }

    #[test]
    fn an_absent_released_or_own_lease_is_free_at_once() {
        assert_eq!(free_at(&[(0, None)]), [0]);
        assert_eq!(free_at(&[(0, Some(lease("me", LONG_AGO)))]), [0]);
        assert_eq!(
            free_at(&[
                (0, Some(lease("other", LONG_AGO))),
                (1, Some(lease("", LONG_AGO)))
            ]),
            [15, 1]
        );
    }

    #[test]
    fn deleting_a_held_lease_does_not_free_it() {
        assert_eq!(
            free_at(&[(0, Some(lease("other", LONG_AGO))), (3, None), (9, None)]),
            [15, 18, 18]
        );
    }
}
