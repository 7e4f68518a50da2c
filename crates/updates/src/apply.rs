//! The writes behind each step.
//!
//! A write to a Node is conditional on the version that the planner saw. A reservation or a grant
//! depends on other objects too, so it is planned again from live reads, and applied only if that plan
//! still contains it.

use std::collections::BTreeMap;

use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::{Ledger, Phase, Progress, Slot};
use holdkeeper_api::{Event, Key, Text, View};
use holdkeeper_runtime::{Context, Error, Write};
use jiff::Timestamp;

use crate::heartbeats::Heartbeats;
use crate::node_lease;
use crate::observe::{self, PodIdentity, ledger_key};
use crate::step::{Action, NodePatch, Purpose, SeenPod, Step};
use crate::surroundings::InterlockSources;
use crate::{plan, reasons};

pub async fn apply(step: &Step, context: &Context, identity: &PodIdentity) -> Result<(), Error> {
    let node = &*step.node;
    if let Action::Write(Purpose::Cordon | Purpose::Grant, _) = step.action {
        confirm_no_interlock(node, context).await?;
        node_lease::take(node, &step.action, context).await?;
    }
    match &step.action {
        Action::Reserve(_) => reserve(node, context, identity).await,
        Action::Restore(slot) => correct_ledger(node.key(), Some(slot), context).await,
        Action::Free => correct_ledger(node.key(), None, context).await,
        Action::Evict(pod) => evict(node, pod, context).await,
        Action::Spread(pod) => spread(node, pod, context).await,
        Action::CheckHeartbeats => check_heartbeats(node, context).await,
        Action::EndSettling(pods, edit) => {
            confirm_unchanged(pods, context).await?;
            write(node, Purpose::Close, edit, context).await
        }
        Action::Write(purpose, _) if purpose.is_irrevocable() => {
            approve_or_grant(node, *purpose, context, identity).await
        }
        Action::Write(purpose, edit) => {
            if edit.unschedulable == Some(false) {
                confirm_unfenced(node, context).await?;
            }
            write(node, *purpose, edit, context).await
        }
    }
}

/// Makes every reservation that is due, in one write.
async fn reserve(node: &Node, context: &Context, identity: &PodIdentity) -> Result<(), Error> {
    let known = context.cache.get::<Ledger>(&ledger_key(&context.client))?;
    if known.is_some_and(|ledger| ledger.slots.contains_key(node.name())) {
        return Ok(());
    }
    let observed = observe::live(context, identity, None).await?;
    let plan = plan::plan(&observed, &context.flags, Timestamp::now());
    let reserved: Vec<_> = plan::reservations(&plan).collect();
    let included = reserved.iter().any(|(name, _)| name == node.name());
    if !reserved.is_empty() {
        let ledger = observed.cluster?.ledger;
        write_ledger(ledger.as_deref(), |slots| slots.extend(reserved), context).await?;
    }
    included.then_some(()).ok_or(Error::Stale)
}

async fn approve_or_grant(
    node: &Node,
    purpose: Purpose,
    context: &Context,
    identity: &PodIdentity,
) -> Result<(), Error> {
    let drained = (purpose == Purpose::Grant).then_some(node);
    let observed = observe::live(context, identity, drained).await?;
    let plan = plan::plan(&observed, &context.flags, Timestamp::now());
    let (node, edit) = plan::confirmation(&plan, node, purpose).ok_or(Error::Stale)?;
    write(node, purpose, edit, context).await
}

/// Removes a node's slot if its attempt has ended, or adds `missing` if its attempt has not.
async fn correct_ledger(
    node: &Key,
    missing: Option<&Slot>,
    context: &Context,
) -> Result<(), Error> {
    let client = &context.client;
    let ledger = client.get::<Ledger>(&ledger_key(client)).await?;
    // Read after the ledger. In the other order, a ticket written between the reads would look as if it
    // had left the Node, and its slot would be freed.
    let live = client.get::<Node>(node).await?;
    let entered = ledger
        .as_ref()
        .and_then(|ledger| ledger.slots.get(&node.name));
    let corrected = match (entered, missing) {
        (Some(slot), None) if slot.is_spent(live.as_ref()) => None,
        (None, Some(slot)) if !slot.is_spent(live.as_ref()) => Some(slot.clone()),
        _ => return Err(Error::Stale),
    };
    let change = |slots: &mut BTreeMap<_, _>| {
        slots.remove(&node.name);
        slots.extend(corrected.map(|slot| (node.name.clone(), slot)));
    };
    write_ledger(ledger.as_ref(), change, context).await
}

async fn write_ledger(
    seen: Option<&Ledger>,
    change: impl FnOnce(&mut BTreeMap<Text, Slot>),
    context: &Context,
) -> Result<(), Error> {
    let mut slots = seen.map(|ledger| ledger.slots.clone()).unwrap_or_default();
    change(&mut slots);
    let manifest = Ledger::manifest(&slots);
    let write = match seen {
        Some(ledger) => Write::patch(ledger.target(), manifest),
        None => Write::create(Ledger::KIND, &ledger_key(&context.client), manifest),
    };
    let outcome = context.client.write(write).await;
    outcome.map(drop).map_err(Error::stale_if_exists)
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

async fn check_heartbeats(node: &Node, context: &Context) -> Result<(), Error> {
    let heartbeats = Heartbeats::read(&context.client).await;
    let heartbeats = heartbeats.map_err(|wait| wait.holding_up(node.object_ref()))?;
    let edit = heartbeats.begin_check(node, Timestamp::now());
    write(node, Purpose::Track, &edit.ok_or(Error::Stale)?, context).await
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
    let fenced = observe::live_fences(context).await?;
    (!fenced.contains(node.name()))
        .then_some(())
        .ok_or(Error::Stale)
}

/// Reads the awaited pods live. Fails if one differs from what the planner saw.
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
        | Purpose::Close => return Ok(()),
    };
    context.announce(Event::normal(node, reason, message));
    Ok(())
}
