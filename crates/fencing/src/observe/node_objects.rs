//! The API objects that belong to one node.

use std::sync::Arc;

use holdkeeper_api::fencing::{AddonsNode, AddressRecord, Fence, Knowledge};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Key, ObjectRef, Text, View, Wait};

use super::usage::VolumeUsage;
use crate::lister::Lister;
use crate::node_facts::NodeFacts;

pub struct NodeObjects {
    pub name: Text,
    pub node: Option<Arc<Node>>,
    pub record: Result<Option<Arc<AddressRecord>>, Wait>,
    pub addons_nodes: Vec<Arc<AddonsNode>>,
    pub usage: VolumeUsage,
    /// The NodeFences with this node name, released ones included.
    pub fences: Vec<Arc<Fence>>,
}

impl NodeObjects {
    pub fn gather(lister: &impl Lister, namespace: &str, name: &str) -> Result<Self, Wait> {
        let key = Key::cluster(name);
        let node = lister.get::<Node>(&key)?;
        let record = lister.get::<AddressRecord>(&AddressRecord::key_of(namespace, name));
        let recorded = record.iter().flatten();
        let recorded: Vec<_> = recorded.flat_map(|it| &it.knowledge.storage).collect();
        Ok(Self {
            usage: VolumeUsage::gather(lister, &key, node.as_deref(), &recorded),
            addons_nodes: lister.find(&AddonsNode::ON_NODE, &key).unwrap_or_default(),
            fences: lister.find(&Fence::OF_NODE, &key)?,
            name: key.name,
            node,
            record,
        })
    }

    pub fn object_ref(&self) -> ObjectRef {
        Node::KIND.object(&Key::cluster(self.name.clone()))
    }

    pub fn facts(&self) -> Option<NodeFacts> {
        self.node.as_deref().map(NodeFacts::of)
    }

    /// Whether the node is Ready, untainted and not fenced. Only then are its addresses recorded.
    pub fn is_healthy(&self) -> bool {
        self.facts().is_some_and(|facts| facts.is_healthy())
            && !self.own_fences().any(Fence::fences_node)
    }

    /// The fences of the present Node, without those of an earlier one of its name.
    pub fn own_fences(&self) -> impl Iterator<Item = &Fence> {
        let fences = self.fences.iter().map(Arc::as_ref);
        fences.filter(|fence| self.node.iter().any(|node| fence.is_about(&node.meta.uid)))
    }

    /// The record's contents, unless it is about an earlier Node of this name.
    pub fn recorded(&self) -> Knowledge {
        let record = self.record.as_ref().ok().and_then(Option::as_ref);
        let knowledge = record.map(|it| it.knowledge.clone()).unwrap_or_default();
        match &self.node {
            Some(node) if node.meta.uid != knowledge.node_uid => Knowledge {
                node_uid: node.meta.uid.clone(),
                ..Knowledge::default()
            },
            _ => knowledge,
        }
    }
}
