//! The live reads that come before an irreversible step.

use std::collections::BTreeSet;

use holdkeeper_api::fencing::{Fence, Phase};
use holdkeeper_api::interlock::automatic_fence;
use holdkeeper_api::k8s::{Claim, Node, Pod, Volume};
use holdkeeper_api::{Key, Uid, View};
use holdkeeper_runtime::{Client, Context, Error, Query};
use jiff::Timestamp;

use crate::node_facts::NodeFacts;

/// Reads the Node live. Fails if it differs from what the planner saw.
pub async fn check_node(client: &Client, name: &str, seen: Option<NodeFacts>) -> Result<(), Error> {
    let live = client.get::<Node>(&Key::cluster(name)).await?;
    stale_unless(live.as_ref().map(NodeFacts::of) == seen)
}

/// Reads the Node live, since the cache may not show yet that an update lets it reboot.
pub async fn check_not_rebooting(context: &Context, node: &Node) -> Result<(), Error> {
    let live = context.client.get::<Node>(node.key()).await?;
    let now = Timestamp::now();
    stale_unless(live.is_some_and(|live| automatic_fence(&live, &context.flags, now).is_ok()))
}

/// Lists the node's pods live. Fails if one that is not in `covered` may use storage, since
/// its storage system may not be fenced.
pub async fn check_pods(
    client: &Client,
    node: &Node,
    covered: &BTreeSet<Uid>,
) -> Result<(), Error> {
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

/// Lists NodeFences live. Fails unless fewer than `cap` automatic ones are unreleased.
pub async fn check_cap(client: &Client, cap: u32) -> Result<(), Error> {
    let counts = |fence: &Fence| fence.trigger().is_automatic() && fence.phase() != Phase::Released;
    let unreleased = client.list_where(&Query::all(), counts).await?;
    stale_unless(u32::try_from(unreleased.len()).is_ok_and(|count| count < cap))
}

pub fn stale_unless(condition: bool) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Stale) }
}
