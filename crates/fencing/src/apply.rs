//! The writes behind each step.

mod live;
mod reset;

use std::convert::identity;

use holdkeeper_api::fencing::{
    AddressRecord, Direction, FENCED_TAINT, FINALIZER, Fence, FenceDetails, NetworkFence,
    OWN_TAINT_VALUE, TRIGGER,
};
use holdkeeper_api::k8s::{Node, OUT_OF_SERVICE, Taint, VolumeAttachment};
use holdkeeper_api::{Event, Key, Meta, Text, View};
use holdkeeper_runtime::{Client, Context, Error, Write};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::live::{check_cap, check_node, check_not_rebooting, check_pods, stale_unless};
use crate::ceph::CephConnector;
use crate::network_fence::ATTEMPT;
use crate::node_facts::{NodeFacts, is_own_taint};
use crate::power::redfish::Redfish;
use crate::step::{FenceOp, NewFence, RecordWrite, Step, TaintChange};

pub async fn apply(
    step: &Step,
    ceph: CephConnector<'_>,
    redfish: &Redfish,
    context: &Context,
) -> Result<(), Error> {
    let client = &context.client;
    let mut event = None;
    let write = match step {
        Step::Fence {
            fence,
            seen,
            action,
        } => {
            check_node(client, &fence.spec.node_name, seen.clone()).await?;
            return apply_op(fence, action, ceph, context).await;
        }
        Step::CreateNodeFence(new) => return create_fence(new, context).await,
        Step::Reset(step) => return reset::reset(step, redfish, context).await,
        Step::Resign(_) => {
            context.step_down();
            return Ok(());
        }
        Step::Taint {
            fence,
            node,
            change,
            covered,
            off,
        } => {
            if let Some(system) = off {
                reset::check_off(system, redfish, context).await?;
            }
            if let Some(covered) = covered {
                check_pods(client, node, covered).await?;
            }
            if *change == TaintChange::OutOfService {
                let message = format!("set the out-of-service taint for the NodeFence {fence}");
                event = Some(Event::normal(&**node, "OutOfService", message));
            }
            let taints = json!({"spec": {"taints": taints_after(node, *change)}});
            Write::patch(node.target(), taints)
        }
        Step::SaveRecord(save) => save_record(client, save).await?,
        Step::ExcludeFromBackup(fence) => {
            let label = json!({"metadata": {"labels": {Meta::EXCLUDE_FROM_BACKUP: "true"}}});
            Write::patch(fence.clone(), label)
        }
        Step::RemoveFinalizer(fence) => {
            let present = fence.meta.lifecycle.finalizers.iter();
            let others = present.filter(|f| *f != FINALIZER);
            Write::patch(fence.target(), finalizers(others.map(Text::as_str)))
        }
        Step::DeleteRecord(target) | Step::DeleteReleased(target) => Write::delete(target.clone()),
    };
    send(client, write).await?;
    if let Some(event) = event {
        context.announce(event);
    }
    Ok(())
}

pub async fn create_fence(new: &NewFence, context: &Context) -> Result<(), Error> {
    /// The timer and the remediations count against one cap, from two controllers.
    static COUNTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let (client, node) = (&context.client, &*new.node);
    let _turn = match new.cap {
        Some(_) => Some(COUNTING.lock().await),
        None => None,
    };
    check_node(client, node.name(), Some(NodeFacts::of(node))).await?;
    if new.trigger.is_automatic() {
        check_not_rebooting(context, node).await?;
    }
    if let Some(cap) = new.cap {
        check_cap(client, cap).await?;
    }
    // Set the finalizer now, so that the first status write needs no patch before it.
    let labels = json!({TRIGGER: new.trigger.name(), Meta::EXCLUDE_FROM_BACKUP: "true"});
    let mut manifest = json!({
        "metadata": {"labels": labels, "finalizers": [FINALIZER]},
        "spec": {"nodeName": node.name()},
    });
    if let Some(power) = new.power {
        manifest["spec"]["power"] = json!(power);
    }
    send(
        client,
        Write::create(Fence::KIND, &Key::cluster(new.name.clone()), manifest),
    )
    .await?;
    let message = format!("created the NodeFence {}", new.name);
    context.announce(Event::normal(node, "FenceRequested", message));
    Ok(())
}

async fn apply_op(
    fence: &Fence,
    action: &FenceOp,
    ceph: CephConnector<'_>,
    context: &Context,
) -> Result<(), Error> {
    let client = &context.client;
    match action {
        FenceOp::WriteIntent { details, absent } => {
            write_intent(client, fence, details, absent).await
        }
        FenceOp::CreateNetworkFence(request) => {
            let outcome = request.create(client, &context.cache, identity).await;
            outcome.map(drop).map_err(Error::stale_if_exists)
        }
        FenceOp::Unfence { target, attempt } => {
            let unfenced = json!({
                "metadata": {"annotations": {ATTEMPT: attempt}},
                "spec": {"fenceState": Direction::Unfenced},
            });
            send(client, Write::patch(target.clone(), unfenced)).await
        }
        FenceOp::DeleteNetworkFence(target) => send(client, Write::delete(target.clone())).await,
        FenceOp::Block { storage, edits } | FenceOp::Unblock { storage, edits } => {
            let done = async { ceph.open(storage).await?.edit(edits).await }.await;
            done.map_err(|error| error.wait(fence.object_ref(), storage).into())
        }
    }
}

async fn send(client: &Client, write: Write) -> Result<(), Error> {
    let outcome = client.write(write).await;
    outcome.map(drop).map_err(Error::stale_if_exists)
}

/// Writes `details` to the fence's status, after adding the finalizer if it is missing.
async fn write_intent(
    client: &Client,
    fence: &Fence,
    details: &FenceDetails,
    absent: &[Text],
) -> Result<(), Error> {
    for name in absent {
        let key = Key::cluster(name.clone());
        stale_unless(client.get::<NetworkFence>(&key).await?.is_none())?;
    }
    if fence.meta.has_finalizer(FINALIZER) || fence.meta.is_terminating() {
        return send(client, Write::status(fence, details)).await;
    }
    let present = fence.meta.lifecycle.finalizers.iter().map(Text::as_str);
    let mut patch = finalizers(present.chain([FINALIZER]));
    patch["metadata"]["labels"] = json!({Meta::EXCLUDE_FROM_BACKUP: "true"});
    let reply = client.write(Write::patch(fence.target(), patch)).await?;
    let patched: Fence = reply.decode()?;
    send(client, Write::status(&patched, details)).await
}

/// A patch that sets an object's finalizers.
pub fn finalizers<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    json!({"metadata": {"finalizers": names.collect::<Vec<_>>()}})
}

/// The node's taints once `change` is made.
pub fn taints_after(node: &Node, change: TaintChange) -> Vec<Taint> {
    let taint = |key: &str, effect: &str, time_added| Taint {
        key: key.into(),
        value: OWN_TAINT_VALUE.into(),
        effect: effect.into(),
        time_added,
    };
    let mut taints = node.taints.clone();
    if change == TaintChange::Clear {
        taints.retain(|taint| taint.key != FENCED_TAINT && !is_own_taint(taint));
    } else if node.taint(FENCED_TAINT).is_none() {
        taints.push(taint(FENCED_TAINT, "NoSchedule", None));
    }
    if change == TaintChange::OutOfService {
        taints.push(taint(OUT_OF_SERVICE, "NoExecute", Some(Timestamp::now())));
    }
    taints
}

async fn save_record(client: &Client, save: &RecordWrite) -> Result<Write, Error> {
    check_node(client, save.node.name(), Some(NodeFacts::of(&save.node))).await?;
    for seen in &save.attachments {
        let live = client.get::<VolumeAttachment>(seen.key()).await?;
        stale_unless(live.as_ref() == Some(seen))?;
    }
    let manifest = AddressRecord::manifest(save.node.name(), &save.knowledge, &save.gated);
    Ok(if let Some(stored) = &save.stored {
        Write::patch(stored.target(), manifest)
    } else {
        let key = AddressRecord::key_of(client.own_namespace(), save.node.name());
        Write::create(AddressRecord::KIND, &key, manifest)
    })
}
