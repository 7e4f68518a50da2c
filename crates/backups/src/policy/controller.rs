//! Watches and keys. A key names a BackupPolicy.

use std::time::Duration;

use holdkeeper_api::backups::{BackupPolicy, BackupPolicySpec, VolumeSnapshot, keys};
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Plan, View};
use holdkeeper_runtime::{Cache, Context, Controller, Error, Observer, Watches, readable};
use jiff::Timestamp;

use super::observe::{self, ObservedPolicy};
use super::plan;
use super::schedule::StoredSchedule;
use super::step::Step;
use crate::flags;
use crate::namespace::Namespace;

/// A reconcile reads every selected namespace, and each of them causes some. A pause that grows with
/// their number keeps the total work linear.
const PAUSE_PER_NAMESPACE: Duration = Duration::from_millis(1);

pub struct Policies;

impl Controller for Policies {
    const AREA: Area = Area::Backups;
    const NAME: &'static str = "backup-policies";
    const FLAGS: &'static [&'static dyn AnyFlag] = &[];
    const CONCURRENCY: usize = 4;
    const REQUIRES_CRD: bool = false;

    type Spec = BackupPolicySpec;
    type Key = Key;
    type Observed = Option<ObservedPolicy>;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<Key>) {
        if flags.get(&flags::POLICIES) != Ok(true) {
            return;
        }
        watches.on(|policy: &BackupPolicy, _| vec![policy.key().clone()]);
        watches.on(|_: &Namespace, cache| policies(cache, |_| true));
        watches.on(|schedule: &StoredSchedule, cache| {
            policies(cache, |policy| policy.name() == schedule.name())
        });
        watches.on_change(claim_changed);
        watches.on_change(snapshot_deleted);
    }

    fn keys(&self, cache: &Cache, _: &Flags) -> Vec<Key> {
        policies(cache, |_| true)
    }

    async fn observe(&self, key: &Key, observer: &Observer<'_>) -> Result<Self::Observed, Error> {
        let policy = observer.cache.get(key).ok().flatten();
        Ok(policy.map(|policy| observe::observe(policy, observer.cache)))
    }

    fn pause_after(observed: &Self::Observed) -> Duration {
        let scope = observed.as_ref().and_then(|it| it.scope.as_ref().ok());
        let namespaces = scope.map_or(0, |(_, namespaces)| namespaces.len());
        PAUSE_PER_NAMESPACE.saturating_mul(u32::try_from(namespaces).unwrap_or(u32::MAX))
    }

    fn plan(observed: &Self::Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        let observed = observed.as_ref();
        observed.map_or_else(Plan::default, |observed| plan::plan(observed, flags, now))
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        step.apply(&context.client).await
    }
}

fn claim_changed(old: Option<&Claim>, new: Option<&Claim>, cache: &Cache) -> Vec<Key> {
    let selected_by = |claim: &Claim| {
        let meta = &claim.meta;
        let state = (claim.phase, meta.lifecycle.clone());
        (meta.labels.clone(), claim.class.clone(), state)
    };
    if let Some(claim) = new.or(old)
        && old.map(selected_by) != new.map(selected_by)
        && let Ok(Some(namespace)) = cache.get::<Namespace>(&Key::cluster(&*claim.key().namespace))
    {
        policies(cache, |it| it.spec.selects(&namespace.meta().labels))
    } else {
        Vec::new()
    }
}

/// A schedule without claims goes with its last backup.
fn snapshot_deleted(
    old: Option<&VolumeSnapshot>,
    new: Option<&VolumeSnapshot>,
    cache: &Cache,
) -> Vec<Key> {
    let deleted = old.filter(|_| new.is_none());
    let label = deleted.and_then(|it| it.meta().labels.get(keys::SCHEDULE));
    label.map_or_else(Vec::new, |label| {
        policies(cache, |policy| keys::label_value(policy.name()) == label)
    })
}

/// Scans every policy. Only administrators write them, so there are few.
fn policies(cache: &Cache, filter: impl Fn(&BackupPolicy) -> bool) -> Vec<Key> {
    let mut policies = readable(cache.all::<BackupPolicy>());
    policies.retain(|policy| filter(policy));
    policies.iter().map(|it| it.key().clone()).collect()
}
