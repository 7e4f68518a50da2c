//! The `Controller` implementation: its watches, and which of their events cause a reconcile.

use std::fmt;
use std::sync::Arc;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::{
    Claim, DisruptionBudget, Node, Pod, StatefulSet, Volume, VolumeAttachment,
};
use holdkeeper_api::updates::deckhouse::{Checksums, NodeGroup};
use holdkeeper_api::updates::{Ledger, Phase, Progress, UpdateGroup, UpdateGroupSpec};
use holdkeeper_api::volumes::Journal;
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Mode, Plan, View};
use holdkeeper_runtime::{
    Cache, Change, Context, Controller, Error, Observer, Reader, Samples, Watches, readable,
};
use jiff::Timestamp;

use crate::cache_reader::CacheReader as _;
use crate::group_sizes::GroupSizes;
use crate::heartbeats::HeartbeatCache;
use crate::observe::{self, PodIdentity};
use crate::observed::Observed;
use crate::plan::{self, preflight};
use crate::step::Step;
use crate::surroundings::InterlockSources;
use crate::{FLAGS, apply, metrics};

pub struct Updates {
    pub identity: PodIdentity,
    pub group_sizes: GroupSizes,
    pub heartbeats: HeartbeatCache,
}

/// The only key: groups may overlap, so every request competes with every other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AllNodes;

impl fmt::Display for AllNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nodes")
    }
}

impl Controller for Updates {
    const AREA: Area = Area::Updates;
    const FLAGS: &'static [&'static dyn AnyFlag] = FLAGS;
    const CONCURRENCY: usize = 1;

    type Spec = UpdateGroupSpec;
    type Key = AllNodes;
    type Observed = Observed;
    type Step = Step;

    fn watch(&self, flags: &Flags, watches: &mut Watches<AllNodes>) {
        let group_sizes = self.group_sizes.clone();
        watches.follow(move |change| group_sizes.on_change(change));
        // Node events were missed while the controller was off, so count again.
        self.group_sizes.on_change(&Change::Everything);

        reconcile_if(watches, |_: &UpdateGroup, _| true);
        reconcile_if(watches, |_: &Ledger, _| true);
        reconcile_if(watches, |_: &Fence, _| true);
        watches.on_change(|old: Option<&Node>, new, _| {
            keys(old.zip(new).is_none_or(|(old, new)| node_changed(old, new)))
        });
        watches.on_change(|old: Option<&Pod>, new, cache| {
            let was_obstacle = old.is_some_and(|old| may_have_blocked_admission(old, cache));
            let mut pods = old.into_iter().chain(new);
            keys(was_obstacle || pods.any(|pod| is_awaited_pod(pod, cache)))
        });
        watches.on_change(|old, new, cache| keys(budget_matters(old, new, cache)));
        reconcile_if(watches, attachment_matters);
        watches.on_change(|old: Option<&Volume>, new, cache| {
            let added_or_deleted = old.xor(new);
            keys(added_or_deleted.is_some_and(|volume| volume_matters(volume, cache)))
        });
        reconcile_if(watches, |set: &StatefulSet, cache| {
            is_awaited(set.key(), cache)
        });
        reconcile_if(watches, |claim: &Claim, cache| {
            let pods = readable(cache.find(&Pod::USING_CLAIM, claim.key()));
            pods.iter().any(|pod| is_on_draining_node(pod, cache))
        });
        watch_other_controllers(&InterlockSources::under(flags), watches);
        if observe::serves_deckhouse(flags) {
            reconcile_if(watches, |_: &NodeGroup, _| true);
            reconcile_if(watches, |_: &Checksums, _| true);
        }
    }

    fn keys(&self, _: &Cache, _: &Flags) -> Vec<AllNodes> {
        vec![AllNodes]
    }

    async fn observe(&self, _: &AllNodes, observer: &Observer<'_>) -> Result<Observed, Error> {
        let Observer { cache, live, .. } = *observer;
        let checking = readable(cache.find(&Progress::CHECKING_HEARTBEATS, &Key::default()));
        let heartbeats = self.heartbeats.get_if_awaited(&checking, live).await;
        let (identity, sizes) = (&self.identity, &self.group_sizes);
        Ok(observe::cached(observer, identity, sizes, heartbeats))
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        plan::plan(observed, flags, now)
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        apply::apply(step, context, &self.identity).await
    }

    async fn unfinished(&self, live: &Reader) -> Result<Vec<AllNodes>, Error> {
        let ledger = live.get::<Ledger>(&observe::ledger_key(live)).await?;
        Ok(keys(ledger.is_some_and(|ledger| !ledger.slots.is_empty())))
    }

    fn sample(&self, cache: &Cache, flags: &Flags, _: Timestamp, samples: &mut Samples) {
        metrics::sample(cache, flags, samples);
    }
}

/// Watches backups and expansions. They cause a reconcile only while a node waits for one.
fn watch_other_controllers(sources: &InterlockSources, watches: &mut Watches<AllNodes>) {
    fn any_is_held<T>(_: &T, cache: &Cache) -> bool {
        !readable(cache.find(&Progress::HELD, &Key::default())).is_empty()
    }
    fn is_on_held_node(pod: &Pod, cache: &Cache) -> bool {
        let held = readable(cache.find(&Progress::HELD, &Key::default()));
        held.iter()
            .any(|node| pod.node.as_deref() == Some(node.name()))
    }
    reconcile_if(watches, is_on_held_node);
    if let Some(backups) = &sources.backups {
        reconcile_if(watches, any_is_held::<VeleroBackup>);
        if *backups != Mode::Off {
            reconcile_if(watches, any_is_held::<BackupSchedule>);
        }
    }
    if sources.claims {
        reconcile_if(watches, |claim: &Claim, cache| {
            let pods = readable(cache.find(&Pod::USING_CLAIM, claim.key()));
            pods.iter().any(|pod| is_on_held_node(pod, cache))
        });
    }
    if sources
        .volumes
        .as_ref()
        .is_some_and(|mode| *mode != Mode::Off)
    {
        // A journal also lets the preflight accept pods that have no owner for the moment.
        reconcile_if(watches, |_: &Journal, _| true);
    }
}

fn keys(wake: bool) -> Vec<AllNodes> {
    Vec::from_iter(wake.then_some(AllNodes))
}

fn reconcile_if<T: View>(watches: &mut Watches<AllNodes>, matters: fn(&T, &Cache) -> bool) {
    watches.on(move |object, cache| keys(matters(object, cache)));
}

/// Whether a field that the planner reads has changed. Ignores the volumes in use, which change
/// whenever pods do.
fn node_changed(old: &Node, new: &Node) -> bool {
    (&old.meta, old.unschedulable, &old.taints, old.readiness)
        != (&new.meta, new.unschedulable, &new.taints, new.readiness)
}

fn progress_of(node: &str, cache: &Cache) -> Option<Progress> {
    let node = cache.get::<Node>(&Key::cluster(node)).ok()??;
    Progress::of(&node).ok()?
}

fn phase_of(node: &str, cache: &Cache) -> Option<Phase> {
    Some(progress_of(node, cache)?.phase)
}

fn is_on_draining_node(pod: &Pod, cache: &Cache) -> bool {
    pod.node.as_ref().and_then(|node| phase_of(node, cache)) == Some(Phase::Draining)
}

fn is_awaited(set: &Key, cache: &Cache) -> bool {
    !readable(cache.find(&Progress::AWAITING_SET, set)).is_empty()
}

/// Whether a drain or a settling node waits for the pod.
fn is_awaited_pod(pod: &Pod, cache: &Cache) -> bool {
    let set = pod
        .meta
        .controller()
        .filter(|owner| owner.is(&StatefulSet::KIND));
    is_on_draining_node(pod, cache)
        || set.is_some_and(|set| is_awaited(&pod.key().sibling(set.name.clone()), cache))
}

/// Whether the pod may have kept its node from being admitted.
fn may_have_blocked_admission(pod: &Pod, cache: &Cache) -> bool {
    let progress = pod.node.as_ref().and_then(|node| progress_of(node, cache));
    let Some(progress) = progress.filter(|progress| progress.phase == Phase::Waiting) else {
        return false;
    };
    let noted = (progress.obstacle).map(|(namespace, name)| Key::new(namespace, name));
    let mut budgets = readable(cache.in_namespace::<DisruptionBudget>(&pod.key().namespace));
    budgets.retain(|budget| budget.covers(pod));
    noted.as_ref() == Some(pod.key()) || preflight::may_obstruct(pod, &budgets)
}

/// Whether a drain waits for the attachment, or it may keep its node from being admitted.
fn attachment_matters(attachment: &VolumeAttachment, cache: &Cache) -> bool {
    let volume = attachment.volume.as_ref();
    match phase_of(&attachment.node, cache) {
        Some(Phase::Draining) => true,
        Some(Phase::Waiting) => {
            attachment.meta.is_terminating()
                || volume.is_some_and(|name| cache.is_volume_gone(name))
        }
        _ => false,
    }
}

/// Whether the volume is attached to a node that is Waiting or Draining.
fn volume_matters(volume: &Volume, cache: &Cache) -> bool {
    let attachments = readable(cache.find(&VolumeAttachment::OF_VOLUME, volume.key()));
    let mut phases = (attachments.iter()).filter_map(|it| phase_of(&it.node, cache));
    phases.any(|phase| matches!(phase, Phase::Waiting | Phase::Draining))
}

/// Whether a PodDisruptionBudget's change matters. Its counts change often, and matter only to a node
/// that is being drained.
fn budget_matters(
    old: Option<&DisruptionBudget>,
    new: Option<&DisruptionBudget>,
    cache: &Cache,
) -> bool {
    let nodes =
        |phase: Phase| readable(cache.find(&Progress::IN_PHASE, &Key::cluster(phase.name())));
    let spec_changed = old.zip(new).is_none_or(|(old, new)| {
        old.selector != new.selector || old.is_impossible() != new.is_impossible()
    });
    let covers = |pod: &Arc<Pod>| old.into_iter().chain(new).any(|budget| budget.covers(pod));
    (spec_changed && !nodes(Phase::Waiting).is_empty())
        || nodes(Phase::Draining).iter().any(|node| {
            readable(cache.find(&Pod::ON_NODE, node.key()))
                .iter()
                .any(covers)
        })
}
