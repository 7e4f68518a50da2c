//! The `Controller` implementation: its watches, and which of their events cause a reconcile.

use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::backups::BackupSchedule;
use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::fencing::Fence;
use holdkeeper_api::k8s::{
    Claim, DisruptionBudget, Node, Pod, StatefulSet, Volume, VolumeAttachment,
};
use holdkeeper_api::updates::deckhouse::{Checksums, NodeGroup};
use holdkeeper_api::updates::{Phase, Progress, UpdateGroup, UpdateGroupSpec};
use holdkeeper_api::volumes::Journal;
use holdkeeper_api::{AnyFlag, Area, Flags, Key, Mode, Plan, View};
use holdkeeper_runtime::{
    Cache, Change, Context, Controller, Error, Observer, Reader, Samples, Watches, readable,
};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::apply::{Applier, SharedReads};
use crate::cache_reader::CacheReader as _;
use crate::group_sizes::GroupSizes;
use crate::key::AllNodes;
use crate::ledger::Ledger;
use crate::live::Sources;
use crate::observed::Observed;
use crate::plan::{self, preflight};
use crate::protocol::WATCH_PROBE;
use crate::step::Step;
use crate::surroundings::InterlockSources;
use crate::workloads::stateful_set_of;
use crate::{FLAGS, metrics, observe};

/// The pause after a reconcile, for each Node that it read. A reconcile costs time for each of them,
/// so in a large rollout many changes must share one.
const PAUSE_PER_NODE: Duration = Duration::from_micros(200);

pub struct Updates {
    pub group_sizes: GroupSizes,
    pub sources: Sources,
    pub shared_reads: Mutex<SharedReads>,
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

        self.sources.gates.connect(watches);
        reconcile_if(watches, |_: &UpdateGroup, _| true);
        reconcile_if(watches, |_: &Ledger, _| true);
        reconcile_if(watches, |_: &Fence, _| true);
        watches.on_change(|old: Option<&Node>, new, _| {
            keys(old.zip(new).is_none_or(|(old, new)| node_changed(old, new)))
        });
        watches.on_change(|old: Option<&Pod>, new, cache| {
            let was_obstacle = old.is_some_and(|old| may_have_blocked_admission(old, cache));
            let mut pods = old.into_iter().chain(new);
            keys(
                was_obstacle
                    || pods.any(|pod| is_awaited_pod(pod, cache) || is_under_pod_rule(pod, cache)),
            )
        });
        watches.on_change(|old, new, cache| keys(budget_matters(old, new, cache)));
        reconcile_if(watches, attachment_matters);
        watches.on_change(|old: Option<&Volume>, new, cache| {
            let added_or_deleted = old.xor(new);
            keys(added_or_deleted.is_some_and(|volume| volume_matters(volume, cache)))
        });
        reconcile_if(watches, |set: &StatefulSet, cache| {
            is_awaited(set.key(), cache) || is_replica_rule_at_work(cache)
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
        let Sources {
            identity,
            heartbeats,
            gates,
        } = &self.sources;
        let heartbeats = heartbeats.get_if_awaited(&checking, live).await;
        *self.shared_reads.lock() = SharedReads::default();
        Ok(observe::cached(
            observer,
            identity,
            &self.group_sizes,
            gates,
            heartbeats,
        ))
    }

    fn pause_after(observed: &Observed) -> Duration {
        let nodes = observed.cluster.as_ref().map_or(0, |it| it.nodes.len());
        PAUSE_PER_NODE * u32::try_from(nodes).unwrap_or(u32::MAX)
    }

    fn plan(observed: &Observed, flags: &Flags, now: Timestamp) -> Plan<Step> {
        plan::plan(observed, flags, now)
    }

    async fn apply(&self, step: &Step, context: &Context) -> Result<(), Error> {
        let applier = Applier {
            context,
            sources: &self.sources,
            shared: &self.shared_reads,
        };
        applier.apply(step).await
    }

    async fn unfinished(&self, live: &Reader) -> Result<Vec<AllNodes>, Error> {
        let ledger = live.get::<Ledger>(&observe::ledger_key(live)).await?;
        Ok(keys(ledger.is_some_and(|ledger| ledger.has_work())))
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
    fn fields(node: &Node) -> impl PartialEq {
        let mut meta = node.meta.clone();
        // A step whose live check fails must not wake its own next attempt.
        meta.annotations.retain(|key| key != WATCH_PROBE);
        (
            meta,
            node.unschedulable,
            &node.taints,
            node.readiness,
            &node.boot_id,
        )
    }
    fields(old) != fields(new)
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
    is_on_draining_node(pod, cache)
        || stateful_set_of(pod).is_some_and(|set| is_awaited(&set, cache))
}

/// Whether the pod closes a gate for a node in the queue, or is a replica that a node may wait for.
fn is_under_pod_rule(pod: &Pod, cache: &Cache) -> bool {
    let groups = readable(cache.all::<UpdateGroup>());
    let gates = groups.iter().flat_map(|group| &group.spec.gates);
    let mut gates = gates.filter_map(|gate| gate.pods.as_ref());
    let phase = || pod.node.as_ref().and_then(|node| phase_of(node, cache));
    (gates.any(|gate| gate.is_closed_by(pod)) && phase().is_some())
        || (stateful_set_of(pod).is_some() && is_replica_rule_at_work(cache))
}

/// Whether a group has `oneReplicaAtATime`, and some node is yet to be granted.
fn is_replica_rule_at_work(cache: &Cache) -> bool {
    let groups = readable(cache.all::<UpdateGroup>());
    let has_nodes = |phase: Phase| !nodes_in(phase, cache).is_empty();
    groups.iter().any(|group| group.spec.one_replica_at_a_time)
        && [Phase::Draining, Phase::Waiting].into_iter().any(has_nodes)
}

fn nodes_in(phase: Phase, cache: &Cache) -> Vec<Arc<Node>> {
    readable(cache.find(&Progress::IN_PHASE, &Key::cluster(phase.name())))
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
    let nodes = |phase| nodes_in(phase, cache);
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
