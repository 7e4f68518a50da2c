//! The writes behind each step.

use std::collections::BTreeSet;
use std::convert::identity;

use holdkeeper_api::fencing::{
    AddressRecord, Direction, FENCED_TAINT, FINALIZER, NetworkFence, NodeFence, NodeFenceDetails,
    OWN_TAINT_VALUE, Phase, TRIGGER, Trigger,
};
use holdkeeper_api::interlock::automatic_fence;
use holdkeeper_api::k8s::{Claim, Node, OUT_OF_SERVICE, Pod, Taint, Volume, VolumeAttachment};
use holdkeeper_api::{Event, Key, Meta, Text, Uid, View};
use holdkeeper_runtime::{Client, Context, Error, Query, Write};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::ceph::CephConnector;
use crate::network_fence::ATTEMPT;
use crate::node_facts::{NodeFacts, is_own_taint};
use crate::step::{FenceOp, RecordWrite, Step, TaintChange};

pub async fn apply(step: &Step, ceph: CephConnector<'_>, context: &Context) -> Result<(), Error> {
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
        Step::CreateNodeFence {
            node,
            name,
            trigger,
            cap,
        } => {
            check_node(client, node.name(), Some(NodeFacts::of(node))).await?;
            if *trigger == Trigger::Timer {
                check_not_rebooting(context, node).await?;
            }
            if let Some(cap) = cap {
                check_cap(client, *trigger, *cap).await?;
            }
            let message = format!("created the NodeFence {name}");
            event = Some(Event::normal(&**node, "FenceRequested", message));
            // Set the finalizer now, so that the first status write needs no patch before it.
            let labels = json!({TRIGGER: trigger.name(), Meta::EXCLUDE_FROM_BACKUP: "true"});
            let manifest = json!({
                "metadata": {"labels": labels, "finalizers": [FINALIZER]},
                "spec": {"nodeName": node.name()},
            });
            Write::create(NodeFence::KIND, &Key::cluster(name.clone()), manifest)
        }
        Step::Taint {
            fence,
            node,
            change,
            covered,
        } => {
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

async fn apply_op(
    fence: &NodeFence,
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

/// Reads the Node live. Fails if it differs from what the planner saw.
async fn check_node(client: &Client, name: &str, seen: Option<NodeFacts>) -> Result<(), Error> {
    let live = client.get::<Node>(&Key::cluster(name)).await?;
    stale_unless(live.as_ref().map(NodeFacts::of) == seen)
}

/// Reads the Node live, since the cache may not show yet that an update lets it reboot.
async fn check_not_rebooting(context: &Context, node: &Node) -> Result<(), Error> {
    let live = context.client.get::<Node>(node.key()).await?;
    let now = Timestamp::now();
    stale_unless(live.is_some_and(|live| automatic_fence(&live, &context.flags, now).is_ok()))
}

/// Lists the node's pods live. Fails if one that is not in `covered` may use storage, since
/// its storage system may not be fenced.
async fn check_pods(client: &Client, node: &Node, covered: &BTreeSet<Uid>) -> Result<(), Error> {
    let on_node = Query::all().with_field("spec.nodeName", node.name());
    for pod in client.list::<Pod>(&on_node).await? {
        if !pod.is_finished() && !covered.contains(&pod.meta.uid) {
            stale_unless(!may_use_storage(client, &pod).await?)?;
        }
    }
    Ok(())
}

/// Whether `pod` has claims, and each has a volume. Otherwise it cannot have started.
async fn may_use_storage(client: &Client, pod: &Pod) -> Result<bool, Error> {
    for key in pod.claim_keys() {
        let claim = client.get::<Claim>(&key).await?;
        let Some(name) = claim.and_then(|claim| claim.volume) else {
            return Ok(false);
        };
        if client.get::<Volume>(&Key::cluster(name)).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(pod.claim_keys().next().is_some())
}

/// Lists NodeFences live. Fails unless fewer than `cap` with this trigger are unreleased.
async fn check_cap(client: &Client, trigger: Trigger, cap: u32) -> Result<(), Error> {
    let query = Query::all().labelled(TRIGGER, trigger.name());
    let fences = client.list::<NodeFence>(&query).await?;
    let unreleased = fences.iter().filter(|f| f.phase() != Phase::Released);
    stale_unless(u32::try_from(unreleased.count()).is_ok_and(|count| count < cap))
}

fn stale_unless(condition: bool) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Stale) }
}

async fn send(client: &Client, write: Write) -> Result<(), Error> {
    let outcome = client.write(write).await;
    outcome.map(drop).map_err(Error::stale_if_exists)
}

/// Writes `details` to the fence's status, after adding the finalizer if it is missing.
async fn write_intent(
    client: &Client,
    fence: &NodeFence,
    details: &NodeFenceDetails,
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
    let patched: NodeFence = reply.decode()?;
    send(client, Write::status(&patched, details)).await
}

fn finalizers<'a>(names: impl Iterator<Item = &'a str>) -> Value {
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
