//! Counts claims by coverage, from the cache.

use std::collections::BTreeMap;

use holdkeeper_api::backups::VolumeSnapshotClass;
use holdkeeper_api::k8s::{Claim, ClaimPhase, Volume};
use holdkeeper_api::{Flags, Key, Reason, View, Wait};
use holdkeeper_runtime::{Cache, Found, Metric, Samples, readable};
use jiff::Timestamp;

use super::judge::{Judge, NamespaceObjects};
use super::listed::Listed;
use super::recency::AgeLimit;
use super::velero::Velero;
use crate::flags;

pub const CLAIMS: Metric<2> = Metric {
    name: "holdkeeper_backup_claims",
    help: "Bound claims, by coverage: Exempt, Protected, Assumed, Unknown, Stale, Unsupported or Unprotected. A count of zero has no series.",
    labels: ["namespace", "coverage"],
};

/// Works on one namespace at a time, so all that it holds for the cluster is a pointer to each claim.
pub fn sample(cache: &Cache, flags: &Flags, now: Timestamp, samples: &mut Samples) {
    let (Ok(max_age), Ok(home)) = (
        flags.get(&flags::COVERAGE_MAX_AGE),
        flags.get(&flags::VELERO_NAMESPACE),
    ) else {
        return;
    };
    let limit = AgeLimit { now, max_age };
    let backups = listed(cache.in_namespace(&home));
    let velero = Velero::new(&backups, &readable(cache.in_namespace(&home)), limit);
    let classes = listed(cache.all::<VolumeSnapshotClass>());

    let claims = readable(cache.all::<Claim>());
    for claims in claims.chunk_by(|a, b| a.key().namespace == b.key().namespace) {
        let namespace = &claims[0].key().namespace;
        let objects = NamespaceObjects {
            schedules: listed(cache.in_namespace(namespace)),
            snapshots: listed(cache.in_namespace(namespace)),
            groups: listed(cache.in_namespace(namespace)),
        };
        let mut judge = Judge::new(namespace, &objects, &velero, limit);
        let mut counts = BTreeMap::<_, usize>::new();
        for claim in claims.iter().filter(|it| it.phase == ClaimPhase::Bound) {
            let mut verdict = judge.judge(claim);
            if verdict.depends_on_driver()
                && let (Ok(classes), Some(name)) = (&classes, &claim.volume)
                && let Ok(Some(volume)) = cache.get::<Volume>(&Key::cluster(name.clone()))
            {
                verdict.check_driver(&volume, classes);
            }
            *counts.entry(verdict.coverage()).or_default() += 1;
        }
        for (coverage, count) in counts {
            samples.count(&CLAIMS, [namespace, &coverage.to_string()], count);
        }
    }
}

fn listed<T: View>(found: Result<Found<T>, Wait>) -> Listed<T> {
    match found {
        Ok(found) => Ok(found.readable()),
        Err(wait) if wait.is(&Reason::KIND_MISSING) => Ok(Vec::new()),
        Err(_) => Err(T::KIND),
    }
}
