//! Which node the volumes of one ordinal are made for. Its pod must be able to reach them all.

use std::sync::Arc;

use holdkeeper_api::k8s::{Claim, Node};
use holdkeeper_api::{Text, View, Wait, digest};
use k8s_openapi::api::storage::v1::StorageClass;

use crate::restore::live::LiveVolume;
use crate::restore::new_claims::WantedClaim;
use crate::restore::observed::Observed;
use crate::restore::reasons;

/// The node for `claim`, one of the claims `siblings` of an ordinal. `None` leaves the choice to the
/// provisioner.
pub fn select_node(
    observed: &Observed,
    claim: &WantedClaim,
    siblings: &[&WantedClaim],
) -> Result<Option<Text>, Wait> {
    let old_claims = siblings
        .iter()
        .filter_map(|it| observed.claim(&it.entry.name));
    let volumes = old_claims.chain(siblings.iter().filter_map(|it| it.existing));
    let volumes: Vec<_> = volumes.filter_map(|it| observed.volume_of(it)).collect();
    let classes = siblings
        .iter()
        .filter_map(|it| observed.classes.get(&it.class()?));
    let classes: Vec<_> = classes.collect();
    let mut nodes: Vec<&Node> = (observed.nodes.iter().map(Arc::as_ref))
        .filter(|node| node.is_ready() && fits_all(node, &volumes))
        .filter(|node| classes.iter().all(|class| allows(class, node)))
        .collect();

    // A claim that exists has been refused on its first node, so it gets no preference.
    if claim.existing.is_none() {
        let pods = siblings
            .iter()
            .flat_map(|it| observed.users_of(&it.entry.name));
        let selected = siblings.iter().filter_map(|it| it.selected_node());
        let mut preferred = selected.chain(pods.filter_map(|pod| pod.node.as_deref()));
        if let Some(node) = preferred.find(|name| nodes.iter().any(|it| it.name() == *name)) {
            return Ok(Some(node.into()));
        }
        if volumes.is_empty() && !siblings.iter().any(|it| it.needs_node(observed)) {
            return Ok(None);
        }
    }
    let takes_pods = |node: &&Node| {
        !node.unschedulable && node.taints.iter().all(|it| it.effect == "PreferNoSchedule")
    };
    if nodes.iter().any(takes_pods) {
        nodes.retain(takes_pods);
    }
    // Ordinals are spread, for anti-affinity. Each retry has a new version, and so another draw.
    let retry = claim
        .existing
        .map(|it| digest(&it.meta.version.to_string(), 4));
    let retry = retry.and_then(|hex| usize::from_str_radix(&hex, 16).ok());
    let index = retry
        .unwrap_or(claim.ordinal as usize)
        .checked_rem(nodes.len());
    match index.and_then(|index| nodes.get(index)) {
        Some(node) => Ok(Some(node.name().into())),
        None => Err(no_node(
            observed,
            claim,
            "no Ready node fits its volume and its class",
        )),
    }
}

/// Fails unless some node can reach all of an ordinal's new volumes.
pub fn check_reachable(observed: &Observed, siblings: &[&WantedClaim]) -> Result<(), Wait> {
    let claims = siblings.iter().filter_map(|it| it.existing);
    let volumes: Vec<_> = claims.filter_map(|it| observed.volume_of(it)).collect();
    match siblings.first() {
        Some(first) if !observed.nodes.iter().any(|node| fits_all(node, &volumes)) => Err(no_node(
            observed,
            first,
            "no node can reach all the new volumes of its pod",
        )),
        _ => Ok(()),
    }
}

fn fits_all(node: &Node, volumes: &[&LiveVolume]) -> bool {
    volumes.iter().all(|volume| volume.fits(node))
}

fn allows(class: &StorageClass, node: &Node) -> bool {
    let terms = class.allowed_topologies.as_deref().unwrap_or_default();
    terms.is_empty()
        || terms.iter().any(|term| {
            term.match_label_expressions.iter().flatten().all(|it| {
                let value = node.meta.labels.get(&it.key);
                it.values
                    .iter()
                    .any(|listed| Some(listed.as_str()) == value)
            })
        })
}

fn no_node(observed: &Observed, claim: &WantedClaim, message: &str) -> Wait {
    let subject = Claim::KIND.object(&observed.key.sibling(claim.entry.name.clone()));
    reasons::NO_NODE_FOR_VOLUME.wait(subject, message)
}
