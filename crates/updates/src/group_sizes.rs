//! Counts each group's nodes from watch events, so that a reconcile need not read every Node.
//!
//! It serves statuses and first decisions. A reservation or a grant counts every Node again, live.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::UpdateGroup;
use holdkeeper_api::updates::deckhouse::{self, NodeGroup};
use holdkeeper_api::{Key, ObjectRef, Text, View};
use holdkeeper_runtime::Change;
use parking_lot::Mutex;

/// How many nodes each NodeUpdateGroup and each NodeGroup has, if it has any.
pub type NodeCounts = BTreeMap<ObjectRef, usize>;

#[derive(Clone, Default)]
pub struct GroupSizes(Arc<Mutex<Option<Membership>>>);

struct Membership {
    /// The groups as they were when the nodes were counted.
    groups: Vec<Arc<UpdateGroup>>,
    members: BTreeMap<ObjectRef, BTreeSet<Text>>,
    /// The nodes that have changed since they were counted.
    outdated: BTreeSet<Key>,
}

/// Counts from a full list of Nodes.
pub fn count(groups: &[Arc<UpdateGroup>], nodes: &[Arc<Node>]) -> NodeCounts {
    Membership::new(groups, nodes).sizes()
}

impl GroupSizes {
    /// Marks the changed node for recounting, or all nodes after a relist.
    pub fn on_change(&self, change: &Change<'_, Node>) {
        let mut membership = self.0.lock();
        match (change, membership.as_mut()) {
            (Change::Object { old, new }, Some(membership)) => {
                membership
                    .outdated
                    .extend(new.or(*old).map(|node| node.key().clone()));
            }
            _ => *membership = None,
        }
    }

    /// Returns the counts. Calls `all` only at first and after a group's selector has changed, and
    /// otherwise `one` for each node that has changed.
    pub fn sizes(
        &self,
        groups: &[Arc<UpdateGroup>],
        all: impl FnOnce() -> Vec<Arc<Node>>,
        one: impl Fn(&Key) -> Option<Arc<Node>>,
    ) -> NodeCounts {
        // The lock is held during the reads, so that a change which they miss is marked after them.
        let mut guard = self.0.lock();
        guard.take_if(|membership| {
            !membership
                .groups
                .iter()
                .map(selection)
                .eq(groups.iter().map(selection))
        });
        let membership = guard.get_or_insert_with(|| Membership::new(groups, &all()));
        for key in std::mem::take(&mut membership.outdated) {
            membership.remove(&key.name);
            if let Some(node) = one(&key) {
                membership.add(&node);
            }
        }
        membership.sizes()
    }
}

fn selection(group: &Arc<UpdateGroup>) -> impl PartialEq {
    (group.key(), &group.spec.node_selector, group.spec.all_nodes)
}

impl Membership {
    fn new(groups: &[Arc<UpdateGroup>], nodes: &[Arc<Node>]) -> Self {
        let mut membership = Self {
            groups: groups.to_vec(),
            members: BTreeMap::new(),
            outdated: BTreeSet::new(),
        };
        for node in nodes {
            membership.add(node);
        }
        membership
    }

    fn add(&mut self, node: &Node) {
        let own = self.groups.iter().filter(|group| group.spec.selects(node));
        let named = deckhouse::group_of(node).filter(|name| !name.is_empty());
        let named = named.map(|name| NodeGroup::KIND.object(&Key::cluster(name)));
        for group in own.map(|group| group.object_ref()).chain(named) {
            let members = self.members.entry(group).or_default();
            members.insert(node.key().name.clone());
        }
    }

    fn remove(&mut self, node: &str) {
        self.members.retain(|_, members| {
            members.remove(node);
            !members.is_empty()
        });
    }

    fn sizes(&self) -> NodeCounts {
        let members = self.members.iter();
        members
            .map(|(group, members)| (group.clone(), members.len()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::{Value, json};

    use super::*;

    #[derive(Default)]
    struct Fixture {
        group_sizes: GroupSizes,
        groups: Vec<Arc<UpdateGroup>>,
        nodes: BTreeMap<Key, Arc<Node>>,
        reads: Cell<usize>,
    }

    impl Fixture {
        fn select(&mut self, pool: &str) {
            let spec = json!({"nodeSelector": {"matchLabels": {"pool": pool}}});
            let group = json!({"metadata": {"name": "db"}, "spec": spec});
            self.groups = vec![serde_json::from_value(group).unwrap()];
        }

        /// Null labels remove the node.
        fn set(&mut self, name: &str, labels: &Value) {
            let node = json!({"metadata": {"name": name, "labels": labels}});
            let new =
                (!labels.is_null()).then(|| serde_json::from_value::<Arc<Node>>(node).unwrap());
            let old = self.nodes.remove(&Key::cluster(name));
            self.nodes
                .extend(new.clone().map(|node| (Key::cluster(name), node)));
            self.group_sizes.on_change(&Change::Object {
                old: old.as_deref(),
                new: new.as_deref(),
            });
        }

        fn sizes(&self) -> Vec<(String, usize)> {
            let read = |node: &Arc<Node>| {
                self.reads.set(self.reads.get() + 1);
                node.clone()
            };
            let all = || self.nodes.values().map(read).collect();
            let sizes = self
                .group_sizes
                .sizes(&self.groups, all, |key| self.nodes.get(key).map(read));
            let nodes: Vec<_> = self.nodes.values().cloned().collect();
            assert_eq!(sizes, count(&self.groups, &nodes));
            sizes
                .into_iter()
                .map(|(group, size)| (group.to_string(), size))
                .collect()
        }
    }

    #[test]
    fn the_sizes_follow_nodes_and_selectors() {
        let [own, named] = ["NodeUpdateGroup db", "NodeGroup x"].map(String::from);
        let mut cluster = Fixture::default();
        cluster.select("db");
        cluster.set("a", &json!({"pool": "db"}));
        assert_eq!(cluster.sizes(), [(own.clone(), 1)]);

        cluster.set("b", &json!({"pool": "db", deckhouse::GROUP: "x"}));
        cluster.set("c", &json!({"pool": "db"}));
        assert_eq!(cluster.sizes(), [(named, 1), (own.clone(), 3)]);

        cluster.set("b", &json!({"pool": "web"}));
        cluster.set("c", &Value::Null);
        cluster.set("d", &json!({"pool": "web"}));
        assert_eq!(cluster.sizes(), [(own.clone(), 1)]);

        cluster.select("web");
        assert_eq!(cluster.sizes(), [(own, 2)]);

        cluster.nodes.clear();
        cluster.group_sizes.on_change(&Change::Everything);
        assert_eq!(cluster.sizes(), []);
    }

    #[test]
    fn a_change_to_one_node_reads_no_other() {
        let mut cluster = Fixture::default();
        cluster.select("db");
        for number in 0..100 {
            cluster.set(&number.to_string(), &json!({"pool": "db"}));
        }
        cluster.sizes();
        assert_eq!(cluster.reads.take(), 100);

        cluster.set("7", &json!({}));
        cluster.select("db");
        cluster.sizes();
        assert_eq!(cluster.reads.take(), 1);
    }
}
