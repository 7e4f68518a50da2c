//! The metrics of the process and of our resources that are derived at each scrape.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::{FlagProblem, ObjectRef, Resource, Spec, View, Wait};
use jiff::Timestamp;

use super::{AnyMetric, Metric, MetricDescription, Metrics, Samples};
use crate::FlagSource;
use crate::cache::Availability;
use crate::election::LEASE_NAME;
use crate::flags::reason_of;
use crate::shared::SharedState;

const LEADER: Metric<1> = Metric {
    name: "leader_election_master_status",
    help: "1 on the replica that leads.",
    labels: ["name"],
};
const CACHE_OBJECTS: Metric<1> = Metric {
    name: "holdkeeper_cache_objects",
    help: "Objects in the cache.",
    labels: ["kind"],
};
const CACHE_UNREADABLE: Metric<1> = Metric {
    name: "holdkeeper_cache_unreadable_objects",
    help: "Objects that are skipped because they cannot be decoded.",
    labels: ["kind"],
};
const CACHE_WATCHES: Metric<2> = Metric {
    name: "holdkeeper_cache_watches",
    help: "Watches of a kind, by state: syncing, failing, missing, forbidden or synced.",
    labels: ["kind", "state"],
};
const CACHE_CONTACT: Metric<1> = Metric {
    name: "holdkeeper_cache_last_contact_timestamp_seconds",
    help: "When the API server last answered about a kind.",
    labels: ["kind"],
};
const FLAG_REFUSED: Metric<1> = Metric {
    name: "holdkeeper_flag_refused",
    help: "1 for each flag whose value in the ConfigMap is refused.",
    labels: ["key"],
};
const FLAGS_UNKNOWN: Metric<0> = Metric {
    name: "holdkeeper_flags_unknown",
    help: "Keys in the ConfigMap that are not flags.",
    labels: [],
};
const READY: Metric<3> = Metric {
    name: "holdkeeper_resource_ready",
    help: "1 if the resource's Ready condition is true.",
    labels: ["kind", "namespace", "name"],
};
const WAITS: Metric<5> = Metric {
    name: "holdkeeper_waits",
    help: "Waits listed in a resource's status.",
    labels: ["kind", "namespace", "name", "reason", "severity"],
};
const NEEDS_PERSON: Metric<4> = Metric {
    name: "holdkeeper_needs_person",
    help: "Waits that need a person, as `holdkeeper status` lists them. Only the leader has those of Nodes.",
    labels: ["kind", "namespace", "name", "reason"],
};

const METRICS: &[&dyn AnyMetric] = &[
    &LEADER,
    &CACHE_OBJECTS,
    &CACHE_UNREADABLE,
    &CACHE_WATCHES,
    &CACHE_CONTACT,
    &FLAG_REFUSED,
    &FLAGS_UNKNOWN,
    &READY,
    &WAITS,
    &NEEDS_PERSON,
];

/// The metrics that all controllers share, sorted by name.
pub fn describe_shared_metrics() -> anyhow::Result<Vec<MetricDescription>> {
    let mut all = Metrics::describe()?;
    all.extend(METRICS.iter().map(|metric| metric.describe()));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

pub(crate) fn sample_process(shared: &SharedState, samples: &mut Samples) {
    samples.add(&LEADER, [LEASE_NAME], shared.leadership.is_held());

    // A kind with several watches reports the oldest contact among them.
    let mut contacts = BTreeMap::new();
    for health in shared.cache.health() {
        let kind = health.kind.name;
        samples.count(&CACHE_OBJECTS, [kind], health.objects);
        samples.count(&CACHE_UNREADABLE, [kind], health.unreadable.len());
        samples.add(&CACHE_WATCHES, [kind, state_label(health.availability)], 1);
        let oldest = contacts.entry(kind).or_insert(health.last_contact);
        *oldest = health.last_contact.min(*oldest);
    }
    for (kind, second) in contacts {
        samples.time(
            &CACHE_CONTACT,
            [kind],
            Timestamp::from_second(second).unwrap_or_default(),
        );
    }

    samples.add(&FLAGS_UNKNOWN, [], 0);
    for problem in shared
        .loaded_flags
        .borrow()
        .iter()
        .flat_map(|loaded_flags| &loaded_flags.problems)
    {
        match problem {
            FlagProblem::Refused { key, .. } => samples.add(&FLAG_REFUSED, [key], 1),
            FlagProblem::Unknown { .. } => samples.add(&FLAGS_UNKNOWN, [], 1),
        }
        let (kind, namespace) = (FlagSource::KIND.name, &shared.transport.own_namespace);
        let labels = [kind, namespace, FlagSource::NAME, reason_of(problem)];
        samples.add(&NEEDS_PERSON, labels, 1);
    }
    for wait in shared.lease_waits.waits() {
        sample_needs_person(&wait.subject, &wait, samples);
    }
}

fn sample_needs_person(about: &ObjectRef, wait: &Wait, samples: &mut Samples) {
    if wait.needs_person(Timestamp::now()) {
        let labels = [&*about.kind, &about.namespace, &about.name, &wait.reason];
        samples.add(&NEEDS_PERSON, labels, 1);
    }
}

/// `unreadable` names a resource that cannot be decoded, and so has no status to say that.
pub(crate) fn sample_resources<S: Spec>(
    resources: &[Arc<Resource<S>>],
    unreadable: Option<&Wait>,
    samples: &mut Samples,
) {
    if let Some(unreadable) = unreadable {
        sample_needs_person(&unreadable.subject, unreadable, samples);
    }
    for resource in resources {
        let (kind, key, standing) = (S::KIND.name, &resource.meta.key, &resource.status.standing);
        samples.add(
            &READY,
            [kind, &key.namespace, &key.name],
            standing.is_ready(),
        );
        for wait in &standing.waits {
            sample_needs_person(&resource.object_ref(), wait, samples);
            samples.add(
                &WAITS,
                [
                    kind,
                    &key.namespace,
                    &key.name,
                    &wait.reason,
                    &format!("{:?}", wait.severity),
                ],
                1,
            );
        }
    }
}

fn state_label(availability: Availability) -> &'static str {
    match availability {
        Availability::Syncing => "syncing",
        Availability::Failing => "failing",
        Availability::Missing => "missing",
        Availability::Forbidden => "forbidden",
        Availability::Synced => "synced",
    }
}
