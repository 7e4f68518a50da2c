//! Watches and keys. A key names a VolumePolicy, which may be gone while its journal is not.

use std::sync::Arc;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::k8s::{Claim, Node, Pod, StatefulSet, StorageClass};
use holdkeeper_api::volumes::{Journal, Policy, PolicySpec, ResourceQuota};
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Plan, View, Wait};
use holdkeeper_runtime::{
    Cache, Context, Controller, Error, Found, Lane, Observer, Reader, Samples, Watches, readable,
};
use jiff::Timestamp;

use crate::observed::Observed;
use crate::step::Step;
use crate::usage::sampler;
use crate::usage::settings::Settings;
use crate::usage::tracker::Tracker;
use crate::{apply, flags, metrics, observe, observe_usage, plan, reasons};

/// A change to a pod with more claims than this queues all policies of its namespace. Matching
/// each claim against each policy would slow the pod watch, which fencing shares.
const MAX_MATCHED_CLAIMS: usize = 8;

pub struct Volumes {
    tracker: Arc<Tracker>,
    /// For the sampler.
    reader: Reader,
    has_webhook: bool,
}

impl Volumes {
    pub fn new(reader: Reader, has_webhook: bool) -> Self {
        Self {
            tracker: Arc::default(),
            reader,
            has_webhook,
        }
    }
}

impl Controller for Volumes {
    const AREA: Area = Area::Volumes;
    const FLAGS: &'static [&'static dyn AnyFlag] = flags::FLAGS;
    const CONCURRENCY: usize = 8;

    type Spec = PolicySpec;
    type Key = Key;
    type Observed = Observed;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Key>) {
        if let Ok(settings) = Settings::read(flags, self.reader.own_namespace()) {
            watches.follow::<Node>(|_| {});
            watches.spawn("the sampler of usage", |cache, trigger| {
                sampler::run(
                    settings,
                    self.tracker.clone(),
                    self.reader.clone(),
                    cache,
                    trigger,
                )
            });
        }
        watches.on_change(policy_changed);
        watches.on(policies_for_claim);
        watches.on(|set: &StatefulSet, cache| {
            // Another StatefulSet's claims may have the same names.
            let stems = (StatefulSet::WITH_CLAIM_STEM.keys)(set);
            let sharing = stems.iter().flat_map(|stem| policies_for_stem(stem, cache));
            let mut keys = policies_for_set(set.key(), cache);
            keys.extend(sharing.chain(policies_for_set(&set.key().sibling(""), cache)));
            keys
        });
        watches.on(|pod: &Pod, cache| {
            let claims = pod
                .claim_keys()
                .filter_map(|key| cache.get::<Claim>(&key).ok()?);
            let mut keys: Vec<_> = if pod.claims.len() <= MAX_MATCHED_CLAIMS {
                claims
                    .flat_map(|it| policies_for_claim(&it, cache))
                    .collect()
            } else {
                keys_of(cache.in_namespace(&pod.key().namespace))
            };
            if let Some((set, _)) = StatefulSet::split_ordinal(pod.name()) {
                keys.extend(policies_for_set(&pod.key().sibling(set), cache));
            }
            keys
        });
        watches.on(|journal: &Journal, cache| {
            let mut keys = keys_of(cache.in_namespace(&journal.policy.namespace));
            keys.push(journal.policy.clone());
            keys
        });
        watches
            .on(|quota: &ResourceQuota, cache| keys_of(cache.in_namespace(&quota.key().namespace)));
        watches.on(|schedule: &BackupSchedule, cache| {
            let policies = cache.in_namespace::<Policy>(&schedule.key().namespace);
            // A Ready policy waits for no backup run, and is queued when it stops being Ready. A
            // good run ends the warning about a skipped one.
            let unready = readable(policies).into_iter().filter(|policy| {
                let mut waits = policy.status.standing.waits.iter();
                !policy.status.standing.is_ready()
                    || waits.any(|it| it.is(&reasons::BACKUP_SKIPPED))
            });
            unready.map(|policy| policy.key().clone()).collect()
        });
        // StorageClasses change rarely, so queueing every policy is cheap.
        watches.on(|_: &StorageClass, cache| keys_of(cache.all::<Policy>()));
    }

    fn keys(&self, cache: &Cache, _: &Flags) -> Vec<Key> {
        let mut keys = keys_of(cache.all::<Policy>());
        let journals = readable(cache.all::<Journal>());
        keys.extend(journals.iter().map(|journal| journal.policy.clone()));
        // A policy may have been deleted while the controller was off.
        keys.extend(self.tracker.policies());
        keys
    }

    fn lane(&self, key: &Key, cache: &Cache) -> Lane {
        let namespace = key.namespace.clone();
        let journals = observe::journals_in(&namespace, cache);
        if readable(journals).iter().any(|it| it.policy == *key) {
            Lane::Finishing(namespace)
        } else {
            Lane::Namespace(namespace)
        }
    }

    async fn observe(&self, key: &Key, observer: &Observer<'_>) -> Result<Observed, Error> {
        let mut result = observe::observe(key, observer).await?;
        observe_usage::add_usage(&mut result, key, &self.tracker, observer);
        if let Some((_, Ok(objects))) = &mut result.policy {
            objects.has_webhook = self.has_webhook;
        }
        Ok(result)
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        plan::plan(observed, flags, now)
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        apply::apply(step, context).await
    }

    async fn unfinished(&self, live: &Reader) -> Result<Vec<Key>, Error> {
        let journals = live.list::<Journal>(&live.extent_of::<Journal>()).await?;
        Ok(journals.into_iter().map(|journal| journal.policy).collect())
    }

    fn sample(&self, cache: &Cache, flags: &Flags, now: Timestamp, samples: &mut Samples) {
        metrics::sample(cache, &self.tracker, flags, now, samples);
    }
}

/// Queues a policy, and the others in its namespace if its metadata or `status.restarting` has
/// changed. A new generation may move claims to them, and they may be waiting for the restart.
fn policy_changed(old: Option<&Policy>, new: Option<&Policy>, cache: &Cache) -> Vec<Key> {
    let Some(policy) = new.or(old) else {
        return Vec::new();
    };
    let mut keys = vec![policy.key().clone()];
    let [before, after] = [old, new]
        .map(|policy| policy.map(|policy| (&policy.meta, &policy.status.details.restarting)));
    if before != after {
        keys.extend(keys_of(cache.in_namespace(&policy.key().namespace)));
    }
    keys
}

/// The policies that may cover a claim, or have done so.
fn policies_for_claim(claim: &Claim, cache: &Cache) -> Vec<Key> {
    let no_set = claim.key().sibling("");
    let by_selector = cache.find(&PolicySpec::FOR_STATEFUL_SET, &no_set);
    let mut keys: Vec<_> = readable(by_selector)
        .into_iter()
        .filter(|policy| plan::selector_matches(policy, claim))
        .map(|policy| policy.key().clone())
        .collect();
    keys.extend((Claim::SYNCED_BY.keys)(claim));
    if let Some((stem, _)) = StatefulSet::split_ordinal(claim.name()) {
        keys.extend(policies_for_stem(&claim.key().sibling(stem), cache));
    }
    keys
}

/// The policies of the StatefulSets whose claims are named `<stem>-<ordinal>`.
fn policies_for_stem(stem: &Key, cache: &Cache) -> Vec<Key> {
    readable(cache.find(&StatefulSet::WITH_CLAIM_STEM, stem))
        .into_iter()
        .flat_map(|set| policies_for_set(set.key(), cache))
        .collect()
}

/// The policies that name a StatefulSet, or whose journal does. The empty name stands for policies
/// with a `claimSelector`.
fn policies_for_set(set: &Key, cache: &Cache) -> Vec<Key> {
    let mut keys = keys_of(cache.find(&PolicySpec::FOR_STATEFUL_SET, set));
    let journals = readable(observe::journals_in(&set.namespace, cache));
    let own = journals.iter().filter(|it| it.stateful_set == *set);
    keys.extend(own.map(|journal| journal.policy.clone()));
    keys
}

fn keys_of(policies: Result<Found<Policy>, Wait>) -> Vec<Key> {
    readable(policies)
        .into_iter()
        .map(|policy| policy.key().clone())
        .collect()
}
