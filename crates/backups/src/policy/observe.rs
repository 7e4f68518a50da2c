//! Gathers what a policy's plan depends on, from the cache alone.

use std::sync::Arc;

use holdkeeper_api::backups::{BackupKind, BackupPolicy, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Key, Reason, Text, View, Wait};
use holdkeeper_runtime::Cache;

use super::schedule::StoredSchedule;
use super::template::Template;
use crate::namespace::Namespace;
use crate::observe::BackupLister;

pub struct ObservedPolicy {
    pub policy: Arc<BackupPolicy>,
    pub scope: Result<(Template, Vec<ObservedNamespace>), Wait>,
}

/// A namespace that is selected, or has a schedule of the policy's name.
pub struct ObservedNamespace {
    pub name: Text,
    pub demand: Demand,
    pub schedule: Result<Option<Arc<StoredSchedule>>, Wait>,
}

/// Whether a namespace should have the policy's schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// It has a claim for the schedule.
    Claims,
    /// It has none, but may have backups. A schedule that exists stays, to prune them and to warn of
    /// a claim that it no longer selects.
    Backups,
    /// It has neither.
    Nothing,
    NotSelected,
}

pub fn observe(policy: Arc<BackupPolicy>, cache: &Cache) -> ObservedPolicy {
    let scope = Template::of(&policy).and_then(|template| {
        let namespaces = namespaces(&policy, &template, cache)?;
        Ok((template, namespaces))
    });
    ObservedPolicy { policy, scope }
}

fn namespaces(
    policy: &BackupPolicy,
    template: &Template,
    cache: &Cache,
) -> Result<Vec<ObservedNamespace>, Wait> {
    let mut observed = Vec::new();
    let namespaces = cache.all::<Namespace>()?.readable();
    for namespace in namespaces.iter().filter(|it| !it.meta().is_terminating()) {
        let key = Key::new(namespace.name(), policy.name());
        let schedule = match cache.get(&key) {
            Err(wait) if !wait.is(&Reason::UNREADABLE) => return Err(wait),
            schedule => schedule,
        };
        let demand = if policy.spec.selects(&namespace.meta().labels) {
            demand(&key, template, cache)?
        } else if matches!(schedule, Ok(Some(_))) {
            Demand::NotSelected
        } else {
            continue;
        };
        observed.push(ObservedNamespace {
            name: key.namespace,
            demand,
            schedule,
        });
    }
    Ok(observed)
}

fn demand(schedule: &Key, template: &Template, cache: &Cache) -> Result<Demand, Wait> {
    let (claims, unreadable) = cache.in_namespace::<Claim>(&schedule.namespace)?.split();
    if claims.iter().any(|claim| template.selects(claim)) {
        return Ok(Demand::Claims);
    }
    // A group's members have this label too.
    let (lister, label) = (
        BackupLister(BackupKind::VolumeSnapshot),
        keys::label_value(&schedule.name),
    );
    let has_none = match lister.labelled(cache, &schedule.namespace, keys::SCHEDULE, &label) {
        Ok(snapshots) => snapshots.is_empty(),
        Err(wait) => wait.is(&Reason::KIND_MISSING),
    };
    Ok(if has_none && unreadable.is_none() {
        Demand::Nothing
    } else {
        Demand::Backups
    })
}
