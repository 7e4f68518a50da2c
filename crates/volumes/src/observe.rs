//! Gathers [`Observed`] from the cache and from live reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::k8s::{Claim, Pod, StatefulSet, StorageClass};
use holdkeeper_api::volumes::{Journal, Policy, PolicySpec, TemplateUpdate};
use holdkeeper_api::{Flags, Key, Text, View, Wait};
use holdkeeper_runtime::{Cache, Error, Found, Observer, Query, Reader, readable};
use serde::Deserialize;

use crate::observed::{
    CandidateClaim, ClaimUsers, EvictionState, Observed, ObservedRecreation, PodManagement,
    PolicyObjects,
};
use crate::plan::{creation_order, deletes_claims_now, needs_template_metadata, selector_matches};
use crate::{flags, reasons};

/// Observes one policy. It reads live only during a re-creation, a restart or a deletion, and when
/// a label or annotation conflicts or is removed, so a converged policy makes no request.
pub async fn observe(key: &Key, observer: &Observer<'_>) -> Result<Observed, Error> {
    let Observer { cache, live, flags } = *observer;
    let mut result = Observed::default();
    let journals = journals_in(&key.namespace, cache).and_then(Found::complete);
    for journal in journals.unwrap_or_default() {
        if journal.policy == *key {
            let recreation = read_recreation(&journal, observer).await?;
            result.recreations.extend(recreation);
        }
    }
    let policy = match cache.get::<Policy>(key) {
        Ok(Some(policy)) => policy,
        Err(wait) if result.recreations.is_empty() => return Err(wait.into()),
        _ => return Ok(result),
    };
    if let Some(restart) = &policy.status.details.restarting {
        let key = key.sibling(restart.pod.clone());
        let pod = live.get::<Pod>(&key).await?;
        if pod.is_none_or(|pod| pod.meta.uid != restart.uid || pod.meta.is_terminating()) {
            result.eviction = EvictionState::Done(read_pod_management(&key, live).await?);
        }
    }
    if deletes_claims_now(&policy, flags) {
        result.users = Some(read_claim_users(&key.namespace, live).await?);
    }
    let mut objects = policy_objects(&policy, cache, flags);
    if let Ok(objects) = &mut objects
        && let Some(set) = &objects.set
        && needs_template_metadata(&policy, objects)
    {
        let spec = UncachedSpec::read(set.key(), live).await?;
        let templates = spec.ok_or(Error::Stale)?.volume_claim_templates.into_iter();
        objects.template_metadata = templates.map(|template| template.meta).collect();
    }
    result.policy = Some((policy, objects));
    Ok(result)
}

async fn read_pod_management(pod: &Key, live: &Reader) -> Result<PodManagement, Error> {
    let Some((set, _)) = StatefulSet::split_ordinal(&pod.name) else {
        return Ok(PodManagement::Parallel);
    };
    let spec = UncachedSpec::read(&pod.sibling(set), live).await?;
    Ok(spec.map_or(PodManagement::Parallel, |spec| spec.pod_management_policy))
}

/// The fields of a StatefulSet that are needed too seldom to be cached.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UncachedSpec {
    pod_management_policy: PodManagement,
    #[serde(default)]
    volume_claim_templates: Vec<Claim>,
}

impl UncachedSpec {
    async fn read(set: &Key, live: &Reader) -> Result<Option<Self>, Error> {
        #[derive(Deserialize)]
        struct Object {
            spec: UncachedSpec,
        }
        let set = live.get_as::<Object>(&StatefulSet::KIND, set).await?;
        Ok(set.map(|set| set.spec))
    }
}

async fn read_recreation(
    cached: &Journal,
    observer: &Observer<'_>,
) -> Result<Option<ObservedRecreation>, Error> {
    let journal = observer.live.get::<Journal>(cached.key()).await?;
    let Some(journal) = journal.filter(|journal| journal.meta.uid == cached.meta.uid) else {
        return Ok(None);
    };
    Ok(Some(ObservedRecreation {
        set: observer.live.get(&journal.stateful_set).await?,
        pods: pods_of(&journal.stateful_set, observer.cache),
        journal,
    }))
}

async fn read_claim_users(namespace: &str, live: &Reader) -> Result<ClaimUsers, Error> {
    let here = Query::in_namespace(namespace);
    // During a re-creation, at times only the journal or only the StatefulSet exists. Listing
    // StatefulSets before and after the journals sees at least one of them.
    let mut sets = live.list(&here).await?;
    let journals = live.list(&live.extent_of::<Journal>()).await?;
    sets.extend(live.list::<StatefulSet>(&here).await?);
    Ok(ClaimUsers {
        sets,
        journals,
        policies: live.list(&here).await?,
        pods: live.list(&here).await?,
    })
}

/// Gathers the cached objects that the plan for a policy depends on.
pub fn policy_objects(
    policy: &Policy,
    cache: &Cache,
    flags: &Flags,
) -> Result<PolicyObjects, Wait> {
    let key = policy.key();
    let set = match &policy.spec.stateful_set_name {
        Some(name) => cache.get::<StatefulSet>(&key.sibling(name.clone()))?,
        None => None,
    };
    let claims = candidate_claims(policy, set.as_deref(), cache, flags)?;
    let claims: Vec<_> = claims
        .into_iter()
        .map(|claim| candidate(claim, policy, set.as_ref(), cache))
        .collect::<Result<_, _>>()?;

    let sets = claims.iter().flat_map(|it| &it.sets).chain(&set);
    let mut set_keys: Vec<_> = sets.map(|set| set.key().clone()).collect();
    // Policies with a `claimSelector` are indexed under the empty name.
    set_keys.push(key.sibling(""));
    set_keys.sort();
    set_keys.dedup();
    let mut policies = Vec::new();
    for set_key in &set_keys {
        let found = cache.find(&PolicySpec::FOR_STATEFUL_SET, set_key)?;
        policies.extend(found.complete()?);
    }
    policies.sort_by_key(|policy| creation_order(policy));

    let mut classes = BTreeMap::new();
    for name in claims.iter().filter_map(|it| it.claim.class.as_deref()) {
        if !classes.contains_key(name) {
            let class = cache.get::<StorageClass>(&Key::cluster(name))?;
            classes.extend(class.map(|class| (Text::from(name), class)));
        }
    }
    let journals = journals_in(&key.namespace, cache).and_then(Found::complete);
    let pods = match &set {
        Some(set) if policy.spec.template_update == TemplateUpdate::Recreate => {
            pods_of(set.key(), cache)
        }
        _ => Ok(Vec::new()),
    };
    let backup = policy.spec.backup_before_resize.as_ref();
    Ok(PolicyObjects {
        incomplete: journals.as_ref().err().or(pods.as_ref().err()).cloned(),
        journals: journals.unwrap_or_default(),
        pods: pods.unwrap_or_default(),
        set,
        template_metadata: Vec::new(),
        claims,
        policies,
        classes,
        schedules: readable(cache.in_namespace(&key.namespace)),
        backup_schedule: backup.map(|it| schedule(&key.sibling(it.schedule_name.clone()), cache)),
        usage: None,
        has_webhook: false,
        quotas: cache.in_namespace(&key.namespace)?.readable(),
    })
}

/// Finds a claim's StatefulSets and pods. `named` is the policy's StatefulSet as this reconcile
/// first read it.
fn candidate(
    claim: Arc<Claim>,
    policy: &Policy,
    named: Option<&Arc<StatefulSet>>,
    cache: &Cache,
) -> Result<CandidateClaim, Wait> {
    let mut sets = match StatefulSet::split_ordinal(claim.name()) {
        Some((stem, _)) => cache
            .find(&StatefulSet::WITH_CLAIM_STEM, &claim.key().sibling(stem))?
            .complete()?,
        None => Vec::new(),
    };
    // Use `named`, not a second reading. If the StatefulSet has left the cache in between, the
    // claim would seem uncovered, and lose its synced labels and its `deletedWith` mark.
    sets.retain(|set| Some(set.name()) != policy.spec.stateful_set_name.as_deref());
    let named = named.filter(|set| set.template_of(claim.name()).is_some());
    sets.extend(named.cloned());

    let mut pods = cache.find(&Pod::USING_CLAIM, claim.key())?.readable();
    pods.retain(|pod| !pod.is_finished());
    Ok(CandidateClaim { claim, sets, pods })
}

/// The claims that the policy selects or has set metadata on, sorted by name. Undecodable claims are
/// skipped, so that they block no others; the cache reports them.
fn candidate_claims(
    policy: &Policy,
    set: Option<&StatefulSet>,
    cache: &Cache,
    flags: &Flags,
) -> Result<Vec<Arc<Claim>>, Wait> {
    let namespace = &policy.key().namespace;
    let mut claims: Vec<Arc<Claim>> = Vec::new();
    if let Some(set) = set {
        for template in &set.templates {
            let prefix = format!("{}-", set.claim_stem(template).name);
            claims.extend(cache.with_prefix::<Claim>(namespace, &prefix)?.readable());
        }
        claims.retain(|claim| set.template_of(claim.name()).is_some());
    } else if policy.spec.claim_selector.is_some() {
        claims = cache.in_namespace::<Claim>(namespace)?.readable();
        claims.retain(|claim| selector_matches(policy, claim));
    }
    claims.retain(|claim| !claim.meta.is_terminating());
    check_count(policy, claims.len(), flags)?;
    // Added after the check, or narrowing a policy would not bring it within the limit.
    let synced = cache.find(&Claim::SYNCED_BY, policy.key())?.readable();
    claims.extend(synced.into_iter().filter(|it| !it.meta.is_terminating()));
    claims.sort_by(|a, b| a.key().cmp(b.key()));
    claims.dedup_by(|a, b| a.key() == b.key());
    Ok(claims)
}

/// Enforces `volumes.max-claims`, because each change to a claim reconciles all of its policy's
/// claims. A deletion or restart in progress is exempt, so that it can finish.
fn check_count(policy: &Policy, count: usize, flags: &Flags) -> Result<(), Wait> {
    if policy.meta.is_terminating() || policy.status.details.restarting.is_some() {
        return Ok(());
    }
    let limit = flags.get(&flags::MAX_CLAIMS)?;
    if count <= limit.get() {
        return Ok(());
    }
    let message = format!("the policy picks {count} claims, and the limit is {limit}");
    Err(reasons::TOO_MANY_CLAIMS.wait(policy.object_ref(), message))
}

fn schedule(key: &Key, cache: &Cache) -> Result<Arc<BackupSchedule>, Wait> {
    cache.get(key)?.ok_or_else(|| {
        let message = format!("the BackupSchedule {} does not exist", key.name);
        reasons::SCHEDULE_MISSING.wait(BackupSchedule::KIND.object(key), message)
    })
}

pub fn journals_in(namespace: &str, cache: &Cache) -> Result<Found<Journal>, Wait> {
    cache.find(&Journal::FOR_NAMESPACE, &Key::cluster(namespace))
}

/// The pods whose names start like those of a StatefulSet's.
fn pods_of(set: &Key, cache: &Cache) -> Result<Vec<Arc<Pod>>, Wait> {
    cache
        .with_prefix(&set.namespace, &format!("{}-", set.name))?
        .complete()
}
