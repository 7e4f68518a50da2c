//! The writes to the ledger. Each is conditional on a version that was read before the Nodes.

use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Event, EventType, Key, View};
use holdkeeper_runtime::{Context, Error, Write};
use jiff::Timestamp;

use crate::ledger::{Ledger, Slot};
use crate::live::{self, Sources};
use crate::observe::ledger_key;
use crate::observed::Observed;
use crate::plan;

/// Makes every reservation that is due, in one write.
pub async fn reserve(node: &Node, context: &Context, sources: &Sources) -> Result<(), Error> {
    if cached(context)?.is_some_and(|ledger| ledger.slots.contains_key(node.name())) {
        return Ok(());
    }
    let mut observed = live::observe(context, sources, node).await?;
    let mut plan = plan::plan(&observed, &context.flags, Timestamp::now());
    let mut reserved: Vec<_> = plan::reservations(&plan).collect();

    // The replica rule counts on the StatefulSets in a slot, so those must not come from the cache alone.
    reserved.retain(|(_, slot)| slot.stateful_sets.is_some());
    let from_cache = reserved;
    if !from_cache.is_empty() {
        let cluster = observed.cluster.as_mut().map_err(|wait| wait.clone())?;
        let mut nodes = cluster.nodes.clone();
        nodes.retain(|node| from_cache.iter().any(|(name, _)| name == node.name()));
        live::read_pods(&mut cluster.workloads, &nodes, context).await?;
        plan = plan::plan(&observed, &context.flags, Timestamp::now());
    }
    let reserved: Vec<_> = (plan::reservations(&plan))
        .filter_map(|(name, mut slot)| {
            if let Some(sets) = &mut slot.stateful_sets {
                // A slot that lacks a set which the cache shows would be given up at once.
                let (_, cached) = from_cache.iter().find(|(other, _)| *other == name)?;
                sets.extend(cached.stateful_sets.iter().flatten().cloned());
                sets.sort();
                sets.dedup();
            }
            Some((name, slot))
        })
        .collect();

    let included = reserved.iter().any(|(name, _)| name == node.name());
    if !reserved.is_empty() {
        let seen = observed.cluster?.ledger;
        let change = |ledger: &mut Ledger| {
            if let Some(rollouts) = plan::rollouts(&plan) {
                ledger.rollouts.clone_from(rollouts);
            }
            for (name, slot) in reserved {
                ledger.reserve(name, slot);
            }
        };
        write(seen.as_deref(), change, context).await?;
    }
    included.then_some(()).ok_or(Error::Stale)
}

/// Writes the groups' records, as a plan from live reads wants them.
pub async fn record(context: &Context, sources: &Sources) -> Result<(), Error> {
    let observed = live::observe(context, sources, &Node::default()).await?;
    let plan = plan::plan(&observed, &context.flags, Timestamp::now());
    let rollouts = plan::rollouts(&plan).ok_or(Error::Stale)?;
    let Observed { groups, cluster } = observed;
    let cluster = cluster?;
    let change = |ledger: &mut Ledger| ledger.rollouts.clone_from(rollouts);
    write(cluster.ledger.as_deref(), change, context).await?;
    for group in &groups {
        let (old, Some(new)) = (cluster.rollout(group), rollouts.get(group.name())) else {
            continue;
        };
        let announce = |tone, reason: &str, message| {
            let (about, reason) = (group.target(), reason.into());
            context.announce(Event {
                about,
                tone,
                reason,
                message,
            });
        };
        if old.halted_at.is_some() && new.halted_at.is_none() {
            announce(
                EventType::Normal,
                "Resumed",
                "the halt is lifted".to_owned(),
            );
        }
        if new.vouched_at > old.vouched_at {
            announce(
                EventType::Normal,
                "CanaryPassed",
                "the soak is over".to_owned(),
            );
        }
        for failure in new.failures.iter().filter(|it| !old.failures.contains(it)) {
            let message = format!("{} {}", failure.node, failure.reason.describe());
            announce(EventType::Warning, "UpdateFailed", message);
        }
    }
    Ok(())
}

/// Removes the node's slot if its attempt has ended, and in the same write any other such slot.
pub async fn free(node: &Node, context: &Context) -> Result<(), Error> {
    if cached(context)?.is_none_or(|ledger| !ledger.slots.contains_key(node.name())) {
        return Ok(());
    }
    let client = &context.client;
    let ledger = client.get::<Ledger>(&ledger_key(client)).await?;
    let mut spent = Vec::new();
    for (name, slot) in ledger.iter().flat_map(|ledger| &ledger.slots) {
        let key = Key::cluster(name.clone());
        let known = context.cache.get::<Node>(&key);
        // Read after the ledger. In the other order, a ticket written between the reads would look as
        // if it had left the Node, and its slot would be freed.
        if known.is_ok_and(|known| slot.is_spent(known.as_deref()))
            && slot.is_spent(client.get::<Node>(&key).await?.as_ref())
        {
            spent.push(name);
        }
    }
    if !spent.is_empty() {
        let now = Timestamp::now();
        let change = |ledger: &mut Ledger| spent.iter().for_each(|name| ledger.free(name, now));
        write(ledger.as_ref(), change, context).await?;
    }
    let included = spent.iter().any(|name| *name == node.name());
    included.then_some(()).ok_or(Error::Stale)
}

/// Adds a slot that the node already holds, if its attempt has not ended.
pub async fn restore(node: &Node, slot: &Slot, context: &Context) -> Result<(), Error> {
    let client = &context.client;
    let ledger = client.get::<Ledger>(&ledger_key(client)).await?;
    let live = client.get::<Node>(node.key()).await?;
    let is_entered = (ledger.as_ref()).is_some_and(|it| it.slots.contains_key(node.name()));
    if is_entered || slot.is_spent(live.as_ref()) {
        return Err(Error::Stale);
    }
    let change = |ledger: &mut Ledger| {
        ledger.slots.insert(node.name().into(), slot.clone());
    };
    write(ledger.as_ref(), change, context).await
}

fn cached(context: &Context) -> Result<Option<Arc<Ledger>>, Error> {
    Ok(context.cache.get(&ledger_key(&context.client))?)
}

async fn write(
    seen: Option<&Ledger>,
    change: impl FnOnce(&mut Ledger),
    context: &Context,
) -> Result<(), Error> {
    let mut ledger = seen.cloned().unwrap_or_default();
    change(&mut ledger);
    let write = match seen {
        Some(seen) => Write::patch(seen.target(), ledger.manifest()),
        None => Write::create(
            Ledger::KIND,
            &ledger_key(&context.client),
            ledger.manifest(),
        ),
    };
    let outcome = context.client.write(write).await;
    outcome.map(drop).map_err(Error::stale_if_exists)
}
