//! The writes behind each step.
//!
//! A write to a Node is conditional on the version that the planner saw. A reservation or a grant
//! depends on other objects too, so it is planned again from live reads, and applied only if that plan
//! still contains it.

mod ledger;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::{Phase, Progress, UpdateGroup};
use holdkeeper_api::{Event, Key, Plan, View};
use holdkeeper_runtime::{Context, Error, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::heartbeats::Heartbeats;
use crate::live::{self, Sources};
use crate::plan::gates;
use crate::step::{Action, NodePatch, Purpose, SeenPod, Step};
use crate::surroundings::InterlockSources;
use crate::{node_lease, plan, reasons};

/// For how long after it began a live read serves further grants.
const SHARED_FOR: Duration = Duration::from_secs(2);

/// The live reads that the steps of one plan share. Each was made after the plan.
#[derive(Default)]
pub struct SharedReads {
    heartbeats: Option<Arc<Heartbeats>>,
    live_plan: Option<Arc<LivePlan>>,
    /// The nodes whose live pods close no gate.
    ungated: BTreeSet<Key>,
}

struct LivePlan {
    began: Instant,
    /// Whether this plan, or an earlier one of the reconcile, used up half of its time in the making.
    is_slow: bool,
    /// The nodes whose pods and attachments were read live.
    drained: Vec<Arc<Node>>,
    plan: Plan<Step>,
}

pub struct Applier<'a> {
    pub context: &'a Context,
    pub sources: &'a Sources,
    pub shared: &'a Mutex<SharedReads>,
}

impl Applier<'_> {
    pub async fn apply(&self, step: &Step) -> Result<(), Error> {
        let (node, context) = (&*step.node, self.context);
        if let Action::Write(Purpose::Cordon | Purpose::Grant, _) = step.action {
            confirm_no_interlock(node, context).await?;
            node_lease::take(node, &step.action, context).await?;
        }
        match &step.action {
            Action::Reserve(_) => ledger::reserve(node, context, self.sources).await,
            Action::Record(_) => ledger::record(context, self.sources).await,
            Action::Restore(slot) => ledger::restore(node, slot, context).await,
            Action::Free => ledger::free(node, context).await,
            Action::Evict(pod, replicas) => {
                self.confirm_no_blocking_pod(node).await?;
                confirm_unchanged(replicas, context).await?;
                evict(node, pod, context).await
            }
            Action::Spread(pod) => spread(node, pod, context).await,
            Action::CheckHeartbeats => self.check_heartbeats(node).await,
            Action::EndSettling(pods, edit) => {
                confirm_unchanged(pods, context).await?;
                write(node, Purpose::Close, edit, context).await
            }
            Action::Write(purpose, _) if purpose.is_irrevocable() => {
                let live = self.live_plan(step).await?;
                let confirmed = plan::confirmation(&live.plan, node, *purpose);
                let (node, edit) = confirmed.ok_or(Error::Stale)?;
                write(node, *purpose, edit, context).await
            }
            Action::Write(purpose, edit) => {
                if edit.unschedulable == Some(false) {
                    confirm_unfenced(node, context).await?;
                }
                write(node, *purpose, edit, context).await
            }
        }
    }

    /// A plan from live reads, for an approval or a grant.
    async fn live_plan(&self, step: &Step) -> Result<Arc<LivePlan>, Error> {
        let serves = |live: &Arc<LivePlan>| {
            live.began.elapsed() < SHARED_FOR
                && (step.batch.first()).is_none_or(|node| live.drained.contains(node))
        };
        let last = self.shared.lock().live_plan.clone();
        if let Some(live) = last.clone().filter(serves) {
            return Ok(live);
        }
        // If reads are too slow to be shared, reading the whole batch for each node is quadratic.
        let is_slow = last.is_some_and(|live| live.is_slow);
        let batch = match step.batch.first() {
            Some(own) if is_slow => std::slice::from_ref(own),
            _ => &step.batch[..],
        };
        let (began, context) = (Instant::now(), self.context);
        let mut observed = live::observe(context, self.sources, &step.node).await?;
        if let Ok(cluster) = &mut observed.cluster {
            live::read_pods(&mut cluster.workloads, batch, context).await?;
            live::read_attachments(&mut cluster.workloads, batch, context).await?;
        }
        let live = Arc::new(LivePlan {
            began,
            is_slow: is_slow || began.elapsed() >= SHARED_FOR / 2,
            drained: batch.to_vec(),
            plan: plan::plan(&observed, &context.flags, Timestamp::now()),
        });
        self.shared.lock().live_plan = Some(live.clone());
        Ok(live)
    }

    async fn check_heartbeats(&self, node: &Node) -> Result<(), Error> {
        let known = self.shared.lock().heartbeats.clone();
        let heartbeats = if let Some(known) = known {
            known
        } else {
            let read = Heartbeats::read(&self.context.client).await;
            Arc::new(read.map_err(|wait| wait.holding_up(node.object_ref()))?)
        };
        self.shared.lock().heartbeats = Some(heartbeats.clone());
        let edit = heartbeats.begin_check(node, Timestamp::now());
        write(
            node,
            Purpose::Track,
            &edit.ok_or(Error::Stale)?,
            self.context,
        )
        .await
    }

    /// Checks the gates on pods against a live list. A pod may have arrived just before the cordon.
    async fn confirm_no_blocking_pod(&self, node: &Node) -> Result<(), Error> {
        let groups = self.context.cache.all::<UpdateGroup>()?.readable();
        let own = groups.iter().filter(|group| group.spec.selects(node));
        let on_pods: Vec<_> = own.flat_map(|group| gates::on_pods(group)).collect();
        let progress = Progress::of(node).ok().flatten();
        if on_pods.is_empty()
            || progress.is_some_and(|progress| gates::are_skipped(node, &progress))
            || self.shared.lock().ungated.contains(node.key())
        {
            return Ok(());
        }
        let pods = live::pods_on(node, &self.context.client).await?;
        for gate in on_pods {
            gates::check_pods(gate, node, &pods)?;
        }
        self.shared.lock().ungated.insert(node.key().clone());
        Ok(())
    }
}

async fn evict(node: &Node, pod: &Pod, context: &Context) -> Result<(), Error> {
    // An eviction cannot be conditional on the Node, so check live that the drain still runs.
    if context
        .client
        .get::<Node>(node.key())
        .await?
        .is_none_or(|live| live.meta != node.meta || !live.unschedulable)
    {
        return Err(Error::Stale);
    }
    // A StatefulSet pod that has become Ready must be added to `progress.awaited` before its eviction.
    if !pod.readiness.ready {
        let live = context.client.get::<Pod>(pod.key()).await?;
        if live.is_some_and(|live| plan::drain::is_awaited_after_eviction(&live)) {
            return Err(Error::Stale);
        }
    }
    let Err(error) = context.client.write(Write::evict(pod.target())).await else {
        return Ok(());
    };
    match error.api() {
        Some(refusal) if refusal.is_disruption_budget() => {
            let message = format!(
                "a PodDisruptionBudget refused to let {} go",
                pod.object_ref()
            );
            let wait = reasons::DISRUPTION_BUDGET.wait(node.object_ref(), message);
            Err(wait.behind(pod.object_ref()).into())
        }
        // The namespace's deletion will remove the pod.
        Some(refusal) if refusal.is_namespace_terminating() => Ok(()),
        _ if error.is_not_found() => Ok(()),
        _ => Err(error),
    }
}

async fn spread(node: &Node, pod: &Pod, context: &Context) -> Result<(), Error> {
    context.client.write(Write::evict(pod.target())).await?;
    let message = format!(
        "{} shared a node with another replica, and is evicted now that this one has room",
        pod.object_ref()
    );
    context.announce(Event::normal(node, "ReplicaMoved", message));
    Ok(())
}

/// Checks live that no backup or expansion blocks the drain. The slot is already in the ledger, so work
/// that starts after this read began after the drain recorded its intent.
async fn confirm_no_interlock(node: &Node, context: &Context) -> Result<(), Error> {
    let progress = Progress::of(node).ok().flatten();
    let Some(mut progress) = progress.filter(|progress| progress.phase != Phase::Draining) else {
        return Ok(());
    };
    let (flags, since, now) = (&context.flags, progress.held_since, Timestamp::now());
    let sources = InterlockSources::of(flags, |interlock| interlock.applies(flags, since, now));
    let surroundings = sources.live(node, &context.client).await;
    let verdict =
        surroundings.and_then(|found| Ok(found.check(&node.object_ref(), flags, since, now)?));
    // Record when the wait began, so that it times out even if the cache never shows its cause, or the
    // read keeps failing.
    if verdict.is_err() && progress.held_since.is_none() {
        progress.held_since = Some(now);
        let edit = NodePatch::default().record(&progress);
        write(node, Purpose::Track, &edit, context).await?;
    }
    verdict
}

async fn confirm_unfenced(node: &Node, context: &Context) -> Result<(), Error> {
    let fenced = live::fences(context).await?;
    (!fenced.contains(node.name()))
        .then_some(())
        .ok_or(Error::Stale)
}

/// Reads the pods live. Fails if one differs from what the planner saw.
async fn confirm_unchanged(pods: &[SeenPod], context: &Context) -> Result<(), Error> {
    for (key, seen) in pods {
        if context.client.get::<Pod>(key).await?.as_ref() != seen.as_deref() {
            return Err(Error::Stale);
        }
    }
    Ok(())
}

async fn write(
    node: &Node,
    purpose: Purpose,
    edit: &NodePatch,
    context: &Context,
) -> Result<(), Error> {
    let patch = Write::patch(node.target(), edit.patch());
    context.client.write(patch).await?;
    let (reason, message) = match purpose {
        Purpose::Approve => ("UpdateApproved", "the node holds a slot"),
        Purpose::Cordon => ("DrainStarted", "the node is cordoned for an update"),
        Purpose::Grant => ("UpdateGranted", "the requester may disrupt the node"),
        Purpose::CallOff => ("UpdateCalledOff", "the attempt ended without a grant"),
        Purpose::Return => ("UpdateFinished", "the node is back"),
        Purpose::Queue
        | Purpose::NoteObstacle
        | Purpose::Adopt
        | Purpose::ListPods
        | Purpose::Track
        | Purpose::Unmark
        | Purpose::Close => return Ok(()),
    };
    context.announce(Event::normal(node, reason, message));
    Ok(())
}
