//! Sends a reset to a BMC, after reading the machine, the Node and its NodeFences live.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use holdkeeper_api::fencing::{Fence, FenceRemediation, FenceTrigger, PowerRecord};
use holdkeeper_api::{View, whole_second};
use holdkeeper_runtime::{Client, Context, Error, Query, Write};
use jiff::Timestamp;

use super::live::{check_node, stale_unless};
use crate::power::redfish::{BmcError, Redfish, ResetType, Supply, System};
use crate::power::timing::{AFTER_DENIAL, Timing};
use crate::step::{RecordedSystem, Reset};

pub async fn reset(step: &Reset, redfish: &Redfish, context: &Context) -> Result<(), Error> {
    let (client, fence) = (&context.client, &*step.fence);
    let (system, supply) = read(&step.system, redfish, context).await?;
    let wanted = match step.kind {
        ResetType::ForceOff => Supply::Off,
        ResetType::On => Supply::On,
    };
    stale_unless(supply != wanted)?;
    let target = system
        .reset_target()
        .map_err(|error| error.wait(step.system.power.clone()))?;
    if step.kind == ResetType::ForceOff {
        check_still_asked_for(client, fence).await?;
    }
    check_node(client, &fence.spec.node_name, step.seen.clone()).await?;

    // The write succeeds only if this process leads and the NodeFence is as the planner saw it.
    let deadline = Instant::now() + Timing::of(&context.flags).request;
    let fence = update_record(client, fence, |record| {
        record.requested_at = Some(whole_second(Timestamp::now()));
        record.refused_with = None;
    });
    let fence = fence.await?;
    let send = async {
        check_node(client, &fence.spec.node_name, step.seen.clone()).await?;
        let status = system.reset(target, step.kind).await;
        status.map_err(|error| Error::from(error.wait(step.system.power.clone())))
    };
    let status = before(deadline, send).await.ok_or(Error::Stale)??;
    if !status.is_success() {
        let code = Some(status.as_u16().into());
        update_record(client, &fence, |record| record.refused_with = code).await?;
    }
    Ok(())
}

/// Fails unless the BMC says now that the recorded machine is off.
pub async fn check_off(
    system: &RecordedSystem,
    redfish: &Redfish,
    context: &Context,
) -> Result<(), Error> {
    let (_, supply) = read(system, redfish, context).await?;
    stale_unless(supply == Supply::Off)
}

async fn read<'a>(
    recorded: &'a RecordedSystem,
    redfish: &'a Redfish,
    context: &Context,
) -> Result<(System<'a>, Supply), Error> {
    let deadline = Timing::of(&context.flags).request;
    let outcome = async {
        let system = redfish.open(
            &recorded.endpoint,
            &context.client,
            deadline,
            AFTER_DENIAL.0,
        );
        let mut system = system.await?;
        let supply = system.read().await?.of(recorded.uuid)?;
        Ok((system, supply))
    };
    let outcome = outcome.await;
    outcome.map_err(|error: BmcError| error.wait(recorded.power.clone()).into())
}

/// Fails if another fence controls the machine's power, or the fence's remediation is called off.
async fn check_still_asked_for(client: &Client, fence: &Fence) -> Result<(), Error> {
    let node = &fence.spec.node_name;
    let is_rival = |other: &Fence| {
        other.spec.node_name == *node
            && other.key() != fence.key()
            && other.fences_node()
            && other.power().is_some()
    };
    stale_unless(client.list_where(&Query::all(), is_rival).await?.is_empty())?;
    if fence.trigger() == FenceTrigger::Remediation {
        let asks = |it: &FenceRemediation| it.node_name() == node && !it.is_called_off();
        stale_unless(!client.list_where(&Query::all(), asks).await?.is_empty())?;
    }
    Ok(())
}

async fn update_record(
    client: &Client,
    fence: &Fence,
    edit: impl FnOnce(&mut PowerRecord),
) -> Result<Fence, Error> {
    let mut details = fence.status.details.clone();
    edit(details.power.as_mut().ok_or(Error::Stale)?);
    client.write(Write::status(fence, &details)).await?.decode()
}

/// Like `timeout_at`, but looks at the clock before each poll. A process that was frozen must not
/// go on with a request before its timer fires.
async fn before<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    let guarded = poll_fn(|context| {
        if Instant::now() < deadline {
            work.as_mut().poll(context).map(Some)
        } else {
            Poll::Ready(None)
        }
    });
    tokio::time::timeout_at(deadline.into(), guarded)
        .await
        .ok()
        .flatten()
}
