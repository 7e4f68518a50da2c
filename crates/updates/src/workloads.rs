//! A copy of the pods, volumes and PodDisruptionBudgets of the few nodes that a plan depends on.
//!
//! Asking for something that was not read yields a wait, so it cannot be taken for an empty node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::interlock::Surroundings;
use holdkeeper_api::k8s::{Claim, DisruptionBudget, Node, Pod, StatefulSet, VolumeAttachment};
use holdkeeper_api::volumes::Journal;
use holdkeeper_api::{Flags, Key, Text, View, Wait};

use crate::cache_reader::CacheReader;
use crate::reasons;
use crate::step::SeenPod;
use crate::surroundings::InterlockSources;

/// The result of each read, by the key that was asked for.
type Reads<T> = BTreeMap<Key, Result<T, Wait>>;

/// A VolumeAttachment, and whether its PersistentVolume is known not to exist.
type Attachment = (Arc<VolumeAttachment>, bool);

#[derive(Default)]
pub struct Workloads {
    // By node.
    node_pods: Reads<Vec<Arc<Pod>>>,
    attachments: Reads<Vec<Attachment>>,
    surroundings: Reads<Surroundings>,
    // By namespace.
    budgets: Reads<Vec<Arc<DisruptionBudget>>>,
    // By their own key.
    pods: Reads<Option<Arc<Pod>>>,
    claims: Reads<Option<Arc<Claim>>>,
    stateful_sets: Reads<Option<Arc<StatefulSet>>>,
    /// By the key of their StatefulSet.
    members: Reads<Vec<SeenPod>>,
    /// Whether a node's pods are read with the other replicas of their StatefulSets.
    pub reads_members: bool,
    /// By the key of this process's pod.
    replicas: Reads<Vec<Arc<Pod>>>,
    /// Whether any StatefulSet is being re-created.
    has_journals: bool,
}

/// Lookups, for the planner.
impl Workloads {
    pub fn is_read(&self, node: &Node) -> bool {
        self.node_pods.contains_key(node.key())
    }

    pub fn pods_on(&self, node: &Node) -> Result<&Vec<Arc<Pod>>, Wait> {
        lookup::<Node, _>(&self.node_pods, node.key())
    }

    pub fn attachments_on(&self, node: &Node) -> Result<&Vec<Attachment>, Wait> {
        lookup::<Node, _>(&self.attachments, node.key())
    }

    pub fn surroundings(&self, node: &Node) -> Result<&Surroundings, Wait> {
        lookup::<Node, _>(&self.surroundings, node.key())
    }

    /// Whether the StatefulSet of one of the node's pods is being re-created.
    pub fn is_being_recreated(&self, node: &Node) -> Result<bool, Wait> {
        // Journals are rare. Without one, the node's pods need not have been read.
        Ok(self.has_journals && self.surroundings(node)?.recreation().is_some())
    }

    pub fn budgets_of(&self, pod: &Pod) -> Result<Vec<Arc<DisruptionBudget>>, Wait> {
        let namespace = Key::cluster(pod.key().namespace.clone());
        let budgets = lookup::<DisruptionBudget, _>(&self.budgets, &namespace)?.iter();
        Ok(budgets.filter(|it| it.covers(pod)).cloned().collect())
    }

    pub fn volume_of(&self, claim: &Key) -> Result<Option<Text>, Wait> {
        let claim = lookup::<Claim, _>(&self.claims, claim)?;
        Ok(claim.as_ref().and_then(|claim| claim.volume.clone()))
    }

    pub fn pod(&self, key: &Key) -> Result<Option<Arc<Pod>>, Wait> {
        lookup::<Pod, _>(&self.pods, key).cloned()
    }

    pub fn stateful_set(&self, key: &Key) -> Result<Option<Arc<StatefulSet>>, Wait> {
        lookup::<StatefulSet, _>(&self.stateful_sets, key).cloned()
    }

    /// The StatefulSets that have a pod on the node.
    pub fn stateful_sets_on(&self, node: &Node) -> Result<BTreeSet<Key>, Wait> {
        let running = self.pods_on(node)?.iter().filter(|pod| !pod.is_finished());
        Ok(running.filter_map(|pod| stateful_set_of(pod)).collect())
    }

    /// The pods that a StatefulSet wants, up to the first that is missing.
    pub fn members_of(&self, set: &Key) -> Result<&Vec<SeenPod>, Wait> {
        lookup::<StatefulSet, _>(&self.members, set)
    }

    /// Holdkeeper's pods that are not finished, `own` among them.
    pub fn replicas_of(&self, own: &Pod) -> Result<&Vec<Arc<Pod>>, Wait> {
        lookup::<Pod, _>(&self.replicas, own.key())
    }
}

/// Reads, for `observe`.
impl Workloads {
    /// Reads all that a drain of `node` depends on, unless that has been done.
    pub fn read_node(&mut self, node: &Node, flags: &Flags, cache: &impl CacheReader) {
        if !self.is_read(node) {
            // A pod that cannot be decoded is left out here, but fails the live list before the grant.
            self.set_pods(node, cache.find(&Pod::ON_NODE, node.key()), flags, cache);
            self.read_attachments(node, cache);
        }
    }

    /// Stores the node's pods, and reads their budgets, claims and backups.
    pub fn set_pods(
        &mut self,
        node: &Node,
        pods: Result<Vec<Arc<Pod>>, Wait>,
        flags: &Flags,
        cache: &impl CacheReader,
    ) {
        for pod in pods.iter().flatten() {
            self.read_budgets(pod, cache);
            let claims = pod.claim_keys().map(|key| (key.clone(), cache.get(&key)));
            self.claims.extend(claims);
            if let Some(set) = stateful_set_of(pod).filter(|_| self.reads_members) {
                let entry = self.members.entry(set);
                entry.or_insert_with_key(|set| read_members(set, cache));
            }
        }
        let found = InterlockSources::under(flags).cached(pods.clone().unwrap_or_default(), cache);
        self.surroundings.insert(node.key().clone(), Ok(found));
        self.node_pods.insert(node.key().clone(), pods);
    }

    pub fn set_members(&mut self, set: Key, members: Vec<SeenPod>) {
        self.members.insert(set, Ok(members));
    }

    pub fn read_attachments(&mut self, node: &Node, cache: &impl CacheReader) {
        if !self.attachments.contains_key(node.key()) {
            let attachments = cache.find(&VolumeAttachment::ON_NODE, node.key());
            self.set_attachments(node, attachments, cache);
        }
    }

    pub fn set_attachments(
        &mut self,
        node: &Node,
        attachments: Result<Vec<Arc<VolumeAttachment>>, Wait>,
        cache: &impl CacheReader,
    ) {
        let check = |attachment: Arc<VolumeAttachment>| {
            let is_gone = (attachment.volume.as_ref()).is_some_and(|it| cache.is_volume_gone(it));
            (attachment, is_gone)
        };
        let checked = attachments.map(|all| all.into_iter().map(check).collect());
        self.attachments.insert(node.key().clone(), checked);
    }

    /// Reads one pod and its budgets.
    pub fn read_pod(&mut self, key: Key, cache: &impl CacheReader) {
        let pod = cache.get::<Pod>(&key);
        if let Ok(Some(pod)) = &pod {
            self.read_budgets(pod, cache);
        }
        self.pods.insert(key, pod);
    }

    pub fn read_stateful_set(&mut self, key: &Key, cache: &impl CacheReader) {
        self.stateful_sets.insert(key.clone(), cache.get(key));
    }

    pub fn read_replicas(&mut self, own: &Pod, cache: &impl CacheReader) {
        let mut pods = (cache.in_namespace::<Pod>(&own.key().namespace)).unwrap_or_default();
        pods.retain(|pod| is_replica_of(pod, own) && !pod.is_finished());
        self.replicas.insert(own.key().clone(), Ok(pods));
    }

    pub fn read_journals(&mut self, cache: &impl CacheReader) {
        self.has_journals = cache.all::<Journal>().is_ok_and(|all| !all.is_empty());
    }

    /// A budget that cannot be decoded is left out. The API server still enforces it.
    fn read_budgets(&mut self, pod: &Pod, cache: &impl CacheReader) {
        let namespace = &pod.key().namespace;
        let entry = self.budgets.entry(Key::cluster(namespace.clone()));
        entry.or_insert_with(|| cache.in_namespace(namespace));
    }
}

fn read_members(key: &Key, cache: &impl CacheReader) -> Result<Vec<SeenPod>, Wait> {
    let set = cache.get::<StatefulSet>(key)?;
    let wanted = set.filter(|set| !set.meta.is_terminating());
    let mut members = Vec::new();
    for ordinal in wanted.map(|set| set.ordinals.clone()).unwrap_or_default() {
        let name = key.sibling(format!("{}-{ordinal}", key.name));
        let pod = cache.get::<Pod>(&name)?;
        let is_missing = pod.is_none();
        members.push((name, pod));
        // A StatefulSet may want billions.
        if is_missing {
            break;
        }
    }
    Ok(members)
}

/// The StatefulSet that controls the pod.
pub fn stateful_set_of(pod: &Pod) -> Option<Key> {
    let owner = (pod.meta.controller()).filter(|owner| owner.is(&StatefulSet::KIND))?;
    Some(pod.key().sibling(owner.name.clone()))
}

/// The result of a read. If there was none, a wait that names the `K` of this key.
fn lookup<'a, K: View, T>(reads: &'a Reads<T>, key: &Key) -> Result<&'a T, Wait> {
    let read = (reads.get(key)).ok_or_else(|| reasons::not_checked(K::KIND.object(key)))?;
    read.as_ref().map_err(Wait::clone)
}

/// Whether `pod` is `own`, or has the same controller.
pub fn is_replica_of(pod: &Pod, own: &Pod) -> bool {
    pod.meta.uid == own.meta.uid
        || own
            .meta
            .controller()
            .is_some_and(|owner| pod.meta.controller() == Some(owner))
}
