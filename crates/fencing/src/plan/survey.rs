//! Decides which of the clients that Ceph shows are the node's own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use holdkeeper_api::fencing::{Entry, Exclusion, Sighting};
use holdkeeper_api::{Event, Flags, Plan, Text, TimeSpan};
use jiff::Timestamp;

use crate::flags;
use crate::observe::{ClientSurvey, ClusterClients, NodeState};
use crate::step::{RecordWrite, Step};

pub(super) fn plan(survey: &ClientSurvey, flags: &Flags, now: Timestamp) -> Plan<Step> {
    let mut plan = Plan::default();
    let objects = &survey.state.objects;
    // The node's own reconcile creates the record, which queues this survey again.
    let (Some(node), Ok(Some(stored))) = (&objects.node, &objects.record) else {
        return plan;
    };
    let mut knowledge = objects.recorded();
    knowledge.sightings.extend(sightings(survey));
    for (storage, error) in survey.clusters.values().filter_map(|c| c.failure.as_ref()) {
        let wait = error.wait(objects.object_ref(), storage);
        let message = format!("the node could not be fenced: {}", wait.message);
        let notice = Event::warning(&**node, &wait.reason, message);
        plan.notices.push(notice);
    }

    // Ask again sooner if a client is missing, since it may be about to connect.
    let incomplete = survey.clusters.values().any(|found| {
        let mut images = found.watchers.iter();
        found.failure.is_some()
            || images.any(|(_, watchers)| watchers.is_empty())
            || found.watchers.is_empty() && found.sessions.is_empty()
    });
    let interval = flags::duration(flags, &flags::SURVEY_INTERVAL);
    plan.wake_by(interval.after(now));
    if incomplete {
        plan.wake_by(flags::duration(flags, &flags::VERIFY_INTERVAL).after(now));
    }
    if knowledge != stored.knowledge {
        let watched = survey.clusters.values().flat_map(|found| &found.watchers);
        plan.steps.push(Step::SaveRecord(Box::new(RecordWrite {
            node: node.clone(),
            stored: Some(stored.clone()),
            knowledge,
            gated: stored.gated.clone(),
            attachments: watched.map(|(attachment, _)| attachment.clone()).collect(),
        })));
    }
    plan
}

/// Retries within `fencing.verify-interval`, with jitter taken from the current time.
pub(super) fn postpone(flags: &Flags, now: Timestamp) -> Plan<Step> {
    let interval = flags::duration(flags, &flags::VERIFY_INTERVAL).0;
    let hundredths = now.subsec_microsecond().unsigned_abs() % 100 + 1;
    Plan {
        wake: Some(TimeSpan(interval / 100 * hundredths).after(now)),
        ..Plan::default()
    }
}

/// The node's clients in each cluster, as they are to be recorded.
pub fn sightings(survey: &ClientSurvey) -> BTreeMap<Text, Sighting> {
    let recorded = &survey.state.knowledge.sightings;
    let for_cluster = |(cluster, found): (&Text, &ClusterClients)| {
        let earlier = recorded.get(cluster).cloned().unwrap_or_default();
        (cluster.clone(), sighting(&survey.state, found, &earlier))
    };
    survey.clusters.iter().map(for_cluster).collect()
}

fn sighting(state: &NodeState, found: &ClusterClients, earlier: &Sighting) -> Sighting {
    // Addresses that are known to be the node's from a source other than watchers.
    let mut known: BTreeSet<IpAddr> = found.sessions.iter().map(|c| c.address).collect();
    known.extend(state.knowledge.addresses.values().flatten());
    known.extend(state.objects.node.iter().flat_map(|node| node.hosts()));

    let mut sighting = Sighting {
        clients: found.sessions.clone(),
        ..Sighting::default()
    };
    for (_, watchers) in &found.watchers {
        for watcher in watchers {
            match exclusion_reason(state, &known, earlier, watchers, watcher) {
                None => drop(sighting.clients.insert(*watcher)),
                Some(reason) => drop(sighting.excluded.insert(Exclusion {
                    address: watcher.address,
                    reason,
                })),
            }
        }
    }
    if let Some((storage, error)) = &found.failure {
        sighting.problem = Some(format!("{storage}: {error}"));
    }
    // If Ceph showed no client or failed, keep the earlier ones, except at another node's address.
    if sighting.clients.is_empty() || found.failure.is_some() {
        let kept =
            |c: &&Entry| known.contains(&c.address) || !state.other_users.contains_key(&c.address);
        sighting.clients.extend(earlier.clients.iter().filter(kept));
    }
    sighting
}

/// Why `watcher`, one of an image's `watchers`, may belong to someone else, if it may.
fn exclusion_reason(
    state: &NodeState,
    known: &BTreeSet<IpAddr>,
    earlier: &Sighting,
    watchers: &BTreeSet<Entry>,
    watcher: &Entry,
) -> Option<String> {
    let address = watcher.address;
    if let Some(other_user) = state.other_users.get(&address) {
        // At a shared address, a watcher is the node's only if it is the image's only one there.
        let alone = watchers.iter().filter(|w| w.address == address).count() == 1;
        let own = known.contains(&address) && alone && !state.others_clients.contains(watcher);
        return (!own).then(|| format!("it watches the node's image, but {other_user} uses it"));
    }
    let competes = |other: &Entry| {
        other.address != address
            && (known.contains(&other.address) || !state.other_users.contains_key(&other.address))
    };
    let has_known_watcher = watchers.iter().any(|other| known.contains(&other.address));
    let seen_before = earlier.clients.iter().any(|c| c.address == address) && !has_known_watcher;
    // An excluded address stays excluded. A dying node's watch expires before the node is NotReady,
    // which would leave the other watcher as the only one.
    let was_excluded =
        !earlier.clients.is_empty() && earlier.excluded.iter().any(|e| e.address == address);
    let own =
        known.contains(&address) || seen_before || !was_excluded && !watchers.iter().any(competes);
    (!own).then(|| "it is one of several that watch the node's image".to_owned())
}
