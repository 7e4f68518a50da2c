//! Merges a node's address record with what its API objects show now. No I/O.

use std::collections::BTreeSet;
use std::net::IpAddr;

use holdkeeper_api::fencing::{
    AddressError, Knowledge, STORAGE_ADDRESSES, Source, parse_host, parse_hosts,
};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Text, View, Wait};

use super::node_objects::NodeObjects;
use crate::{flags, reasons};

/// The node's addresses and storage systems, and a wait for each source that cannot be read.
///
/// While the node is healthy, the sources replace the recorded addresses. Afterwards they are used
/// only if the record has no address at all.
pub fn current_knowledge(objects: &NodeObjects, flags: &Flags) -> (Knowledge, Vec<Wait>) {
    let mut knowledge = objects.recorded();
    let mut problems: Vec<Wait> = objects.record.clone().err().into_iter().collect();
    let healthy = objects.is_healthy();

    let use_node_address = flags.get(&flags::USE_NODE_ADDRESS);
    if use_node_address == Ok(false) {
        knowledge.addresses.remove(&Source::InternalIp);
    }
    if let Some(node) = &objects.node {
        let frozen = !healthy && !knowledge.hosts().is_empty();
        for (source, name, hosts) in sources(objects, node, use_node_address == Ok(true)) {
            match hosts {
                Ok(hosts) if frozen || hosts.is_empty() => {}
                Ok(hosts) => drop(knowledge.addresses.insert(source, hosts)),
                Err(error) => problems.push(
                    reasons::INVALID_ADDRESS.wait(node.object_ref(), format!("{name}: {error}")),
                ),
            }
        }
    }
    problems.extend(use_node_address.err());

    // Keep the recorded storage: failover removes a dead node's pods and attachments, but the node
    // still needs a fence there.
    let recorded = std::mem::replace(&mut knowledge.storage, objects.usage.storage.clone());
    if !healthy || !objects.usage.unknown.is_empty() {
        for storage in recorded {
            if !knowledge.storage.iter().any(|other| other.is(&storage)) {
                knowledge.storage.push(storage);
            }
        }
    }
    let storage = &mut knowledge.storage;
    storage.sort_by(|a, b| (&a.driver, &a.cluster_id).cmp(&(&b.driver, &b.cluster_id)));
    (knowledge, problems)
}

type Hosts = Result<BTreeSet<IpAddr>, AddressError>;

/// Parses a list in which each item is one host.
pub fn hosts_of<'a>(texts: impl IntoIterator<Item = &'a Text>) -> Hosts {
    texts.into_iter().map(|text| parse_host(text)).collect()
}

/// Each source of addresses, its name in messages, and the hosts that it gives now.
fn sources(
    objects: &NodeObjects,
    node: &Node,
    internal: bool,
) -> [(Source, &'static str, Hosts); 3] {
    let annotation = node.meta.annotations.get(STORAGE_ADDRESSES);
    let reported = objects.addons_nodes.iter().flat_map(|it| &it.cidrs);
    let own = node.addresses.iter();
    let own = own.filter(|address| internal && address.kind == "InternalIP");
    let annotated = parse_hosts(annotation.unwrap_or_default());
    let own = hosts_of(own.map(|address| &address.address));
    [
        (Source::Annotation, STORAGE_ADDRESSES, annotated),
        (Source::AddonsNode, "CSIAddonsNode", hosts_of(reported)),
        (Source::InternalIp, "InternalIP", own),
    ]
}
