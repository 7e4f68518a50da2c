//! A cluster as plain values, which takes the planner's steps as the API server would.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::k8s::{
    Claim, DisruptionBudget, Node, Pod, Readiness, StatefulSet, VolumeAttachment,
};
use holdkeeper_api::updates::deckhouse::{self as d8, Checksums, NodeGroup};
use holdkeeper_api::updates::handshake::{DONE, GRANTED, REQUESTED};
use holdkeeper_api::updates::{
    Phase, Progress, Protocol, Rollout, UPDATING_OR_UNAVAILABLE, UpdateGroup, UpdateGroupSpec,
};
use holdkeeper_api::{Flags, Index, Key, Labels, Plan, Step as _, Text, Version, View, Wait};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cache_reader::CacheReader;
use crate::gates::{Measurement, Probe, Reading, Readings};
use crate::group_sizes;
use crate::heartbeats::{self, Heartbeats};
use crate::ledger::{Ledger, Slot};
use crate::observe::read_workloads;
use crate::observed::{ClusterState, Deckhouse, Observed};
use crate::plan::preview::{Preview, preview};
use crate::step::{Action, NodePatch, Step};

#[derive(Clone, Default)]
pub struct World {
    pub now: Timestamp,
    pub flags: Flags,
    pub groups: Vec<Arc<UpdateGroup>>,
    pub nodes: BTreeMap<Text, Arc<Node>>,
    pub ledger: Option<Arc<Ledger>>,
    pub undecodable: Option<Wait>,
    pub fenced: BTreeSet<Text>,
    /// A node has no Lease until it first renews one.
    leases: BTreeMap<Text, Version>,
    pub node_groups: BTreeMap<Text, Result<Arc<NodeGroup>, Wait>>,
    pub checksums: Option<Arc<Checksums>>,
    pub deckhouse_node: Option<Text>,
    pub own_pod: Option<Arc<Pod>>,
    pub workloads: FakeCache,
    pub gates: Arc<Readings>,
    /// The pods that were evicted, in order.
    pub evicted: Vec<Text>,
    /// The pods whose eviction a budget has refused.
    pub refused: BTreeSet<Text>,
    /// The reasons of the notices in the plans that were taken.
    pub notices: Vec<Text>,
    revision: u64,
}

#[derive(Clone, Default)]
pub struct FakeCache {
    pub pods: Vec<Arc<Pod>>,
    pub budgets: Vec<Arc<DisruptionBudget>>,
    pub attachments: Vec<Arc<VolumeAttachment>>,
    /// The PersistentVolumes that do not exist.
    pub lost_volumes: BTreeSet<Text>,
    pub sets: Vec<Arc<StatefulSet>>,
    pub backups: Vec<Arc<VeleroBackup>>,
    /// How often the planner has asked for all the pods of a node.
    pub searches: Arc<AtomicUsize>,
}

pub fn object<T: DeserializeOwned>(json: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(json).unwrap())
}

impl World {
    /// Ready nodes labelled `pool: db`, and the group `db` for them, on a Monday at noon.
    pub fn new(nodes: &[&str], spec: Value) -> Self {
        let mut world = Self {
            now: "2026-01-05T12:00:00Z".parse().unwrap(),
            ..Self::default()
        };
        world.set_group("db", spec);
        for node in nodes {
            world.add_node(node);
        }
        world
    }

    /// Adds or replaces a group. Unless `spec` says otherwise, it has every node and does not settle.
    pub fn set_group(&mut self, name: &str, mut spec: Value) {
        let fields = spec.as_object_mut().unwrap();
        fields
            .entry("nodeSelector")
            .or_insert(json!({"matchLabels": {"pool": "db"}}));
        fields.entry("settle").or_insert(json!("0"));
        self.groups.retain(|group| group.name() != name);
        self.groups
            .push(object(json!({"metadata": {"name": name}, "spec": spec})));
    }

    /// Puts every node in the NodeGroup `name`, whose checksum is `new`.
    pub fn set_node_group(&mut self, name: &str, spec: &Value, status: &Value) {
        let group = json!({"metadata": {"name": name}, "spec": spec, "status": status});
        self.node_groups.insert(name.into(), Ok(object(group)));
        self.checksums = Some(object(json!({"data": {name: "bmV3"}})));
        for node in self.names() {
            self.label(&node, d8::GROUP, name);
        }
    }

    /// Adds a node, in place of any of the same name.
    pub fn add_node(&mut self, name: &str) {
        let mut node = Node::default();
        node.meta.key = Key::cluster(name);
        node.meta.version = self.next_version();
        node.meta.uid = format!("{name}-{}", node.meta.version).as_str().into();
        node.meta.labels = [("pool", "db")].into_iter().collect();
        node.readiness.ready = true;
        self.nodes.insert(name.into(), Arc::new(node));
    }

    /// Adds a Ready pod labelled `app: <name>`. `owner` is a kind and a name, or empty.
    pub fn add_pod(&mut self, name: &str, node: &str, owner: &str) -> &mut Pod {
        let owners = Vec::from_iter(owner.split_once('/').map(|(kind, name)| {
            json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true})
        }));
        let uid = self.next_version();
        self.workloads.pods.push(object(json!({
            "metadata": {"namespace": "ns", "name": name, "uid": uid, "labels": {"app": name}, "ownerReferences": owners},
            "spec": {"nodeName": node},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })));
        self.pod(name)
    }

    pub fn pod(&mut self, name: &str) -> &mut Pod {
        Arc::make_mut(
            self.workloads
                .pods
                .iter_mut()
                .find(|pod| pod.name() == name)
                .unwrap(),
        )
    }

    /// Adds a PodDisruptionBudget that wants one healthy pod and allows no eviction.
    pub fn add_budget(&mut self, name: &str, app: &str, expected: i32) {
        self.workloads.budgets.push(object(json!({
            "metadata": {"namespace": "ns", "name": name},
            "spec": {"selector": {"matchLabels": {"app": app}}},
            "status": {"desiredHealthy": 1, "expectedPods": expected},
        })));
    }

    /// Attaches a volume to `a`, by an attachment of the same name.
    pub fn attach(&mut self, volume: &str) -> &mut VolumeAttachment {
        let attachments = &mut self.workloads.attachments;
        attachments.push(object(json!({
            "metadata": {"name": volume},
            "spec": {"nodeName": "a", "source": {"persistentVolumeName": volume}},
        })));
        Arc::make_mut(attachments.last_mut().unwrap())
    }

    /// Adds a StatefulSet with one Ready pod on each of `nodes`.
    pub fn add_stateful_set(&mut self, name: &str, nodes: &[&str]) {
        let metadata = json!({"namespace": "ns", "name": name});
        let set = json!({"metadata": metadata, "spec": {"replicas": nodes.len()}});
        self.workloads.sets.push(object(set));
        for (ordinal, node) in nodes.iter().enumerate() {
            self.add_pod(
                &format!("{name}-{ordinal}"),
                node,
                &format!("StatefulSet/{name}"),
            );
        }
    }

    /// Has every gate measured a second from now, with this result.
    pub fn measure(&mut self, measurement: impl Into<Measurement>) -> Plan<Step> {
        self.measure_unseen(measurement);
        self.converge()
    }

    /// The same, with no reconcile afterwards.
    pub fn measure_unseen(&mut self, measurement: impl Into<Measurement>) {
        self.now += Duration::from_secs(1);
        let (measurement, mut readings) = (measurement.into(), Readings::default());
        let gates = self.groups.iter().flat_map(|group| &group.spec.gates);
        for probe in gates.filter_map(Probe::of) {
            let (last, lifetime) = (self.gates.get(&probe), Duration::from_hours(2));
            readings.insert(
                probe,
                Reading::after(last, measurement.clone(), self.now, lifetime),
            );
        }
        self.gates = Arc::new(readings);
    }

    /// Gives every group this value of `resume`.
    pub fn resume(&mut self, value: &str) {
        for group in &mut self.groups {
            Arc::make_mut(group).meta.annotations =
                [(UpdateGroupSpec::RESUME, value)].into_iter().collect();
        }
    }

    /// The ledger's record of the group `db`.
    pub fn rollout(&self) -> Rollout {
        let recorded = self.ledger.as_ref().and_then(|it| it.rollouts.get("db"));
        recorded.cloned().unwrap_or_default()
    }

    /// Has the nodes ask, a second apart, before any reconcile admits one.
    pub fn request_all(&mut self, nodes: &[&str]) -> Plan<Step> {
        for node in nodes {
            self.annotate(node, REQUESTED, "t");
            let progress = Progress::new(&self.nodes[*node], Protocol::Holdkeeper, "t", self.now);
            self.edit(node, &NodePatch::default().record(&progress));
            self.now += Duration::from_secs(1);
        }
        self.converge()
    }

    pub fn names(&self) -> Vec<Text> {
        self.nodes.keys().cloned().collect()
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let version = self.next_version();
        let node = Arc::make_mut(self.nodes.get_mut(name).unwrap());
        change(node);
        node.meta.version = version;
    }

    pub fn edit(&mut self, name: &str, edit: &NodePatch) {
        self.change(name, |node| {
            node.meta.annotations = patched(&node.meta.annotations, &edit.annotations);
            node.meta.labels = patched(&node.meta.labels, &edit.labels);
            node.unschedulable = edit.unschedulable.unwrap_or(node.unschedulable);
        });
    }

    pub fn annotate(&mut self, node: &str, key: &'static str, value: &str) {
        self.edit(node, &NodePatch::default().set(key, value));
    }

    pub fn unannotate(&mut self, node: &str, key: &'static str) {
        self.edit(node, &NodePatch::default().remove([key]));
    }

    pub fn label(&mut self, node: &str, key: &str, value: &str) {
        self.change(node, |node| {
            node.meta.labels = node.meta.labels.iter().chain([(key, value)]).collect();
        });
    }

    pub fn set_ready(&mut self, node: &str, ready: bool) {
        let now = self.now;
        self.change(node, |node| node.readiness = Readiness::new(ready, now));
    }

    /// Has these nodes' kubelets renew their Leases.
    pub fn renew(&mut self, nodes: &[&str]) -> Plan<Step> {
        self.renew_unseen(nodes);
        self.converge()
    }

    /// The same, with no reconcile afterwards.
    pub fn renew_unseen(&mut self, nodes: &[&str]) {
        for node in nodes {
            let version = self.next_version();
            self.leases.insert((*node).into(), version);
        }
    }

    fn heartbeats(&self) -> Heartbeats {
        Heartbeats {
            versions: self.leases.clone(),
            lease_duration: Duration::from_secs(if self.leases.is_empty() { 0 } else { 40 }),
        }
    }

    pub fn check_heartbeats(&mut self, node: &Node) {
        let edit = self.heartbeats().begin_check(node, self.now).unwrap();
        self.write(node, &edit);
    }

    pub fn request(&mut self, node: &str) -> Plan<Step> {
        self.annotate(node, REQUESTED, "t");
        self.converge()
    }

    pub fn finish(&mut self, node: &str) -> Plan<Step> {
        self.annotate(node, DONE, "t");
        self.converge()
    }

    pub fn after(&mut self, seconds: u64) -> Plan<Step> {
        self.now += Duration::from_secs(seconds);
        self.converge()
    }

    pub fn at(&mut self, time: &str) -> Plan<Step> {
        self.now = time.parse().unwrap();
        self.converge()
    }

    pub fn annotation(&self, node: &str, key: &str) -> Option<&str> {
        self.nodes[node].meta.annotations.get(key)
    }

    /// The nodes that have an annotation.
    pub fn having(&self, key: &str) -> Vec<&str> {
        self.select(|node| node.meta.annotations.contains(key))
    }

    pub fn granted(&self) -> Vec<&str> {
        self.having(GRANTED)
    }

    pub fn cordoned(&self) -> Vec<&str> {
        self.select(|node| node.unschedulable)
    }

    pub fn select(&self, pick: impl Fn(&Node) -> bool) -> Vec<&str> {
        self.nodes
            .values()
            .filter(|node| pick(node))
            .map(|node| node.name())
            .collect()
    }

    pub fn phase(&self, node: &str) -> Option<Phase> {
        Progress::of(&self.nodes[node])
            .unwrap()
            .map(|progress| progress.phase)
    }

    pub fn slots(&self) -> BTreeMap<Text, Slot> {
        self.ledger
            .as_ref()
            .map(|ledger| ledger.slots.clone())
            .unwrap_or_default()
    }

    pub fn edit_ledger(&mut self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.ledger.as_deref().cloned().unwrap_or_default();
        change(&mut ledger);
        ledger.meta.version = self.next_version();
        self.ledger = Some(Arc::new(ledger));
    }

    /// Plans as a reconcile does, without the nodes that are available and not being updated.
    pub fn plan(&self) -> Plan<Step> {
        self.plan_from(|node| !(UPDATING_OR_UNAVAILABLE.keys)(node).is_empty())
    }

    /// Plans as after a live read, from every node.
    pub fn plan_live(&self) -> Plan<Step> {
        self.plan_from(|_| true)
    }

    /// Plans as if `observe` had read no pod, volume or budget.
    pub fn plan_without_workloads(&self) -> Plan<Step> {
        self.plan_for(self.without_workloads(|_| true))
    }

    /// What `holdkeeper update plan` shows for the first group.
    pub fn preview(&self) -> Preview {
        let mut cluster = self.without_workloads(|_| true);
        cluster.workloads.reads_members = true;
        for node in self.nodes.values() {
            cluster
                .workloads
                .read_node(node, &self.flags, &self.workloads);
        }
        preview(
            &self.groups[0],
            false,
            &self.groups,
            &cluster,
            &self.flags,
            self.now,
        )
    }

    fn plan_from(&self, pick: fn(&Node) -> bool) -> Plan<Step> {
        let mut cluster = self.without_workloads(pick);
        read_workloads(
            &self.groups,
            &mut cluster,
            &self.flags,
            self.now,
            &self.workloads,
        );
        self.plan_for(cluster)
    }

    fn without_workloads(&self, pick: fn(&Node) -> bool) -> ClusterState {
        let all: Vec<_> = self.nodes.values().cloned().collect();
        let mut cluster = ClusterState {
            ledger: self.ledger.clone(),
            nodes: matching(&all, pick),
            sizes: group_sizes::count(&self.groups, &all),
            undecodable: self.undecodable.clone(),
            fenced: self.fenced.clone(),
            heartbeats: heartbeats::are_awaited(&all, self.now)
                .then(|| Ok(Arc::new(self.heartbeats()))),
            deckhouse: (!self.node_groups.is_empty()).then(|| Deckhouse {
                groups: self.node_groups.clone(),
                checksums: Ok(self.checksums.clone()),
                own_node: self.deckhouse_node.clone(),
            }),
            own_pod: self.own_pod.clone(),
            gates: self.gates.clone(),
            ..ClusterState::default()
        };
        let one = |key: &Key| self.nodes.get(&key.name).cloned();
        cluster.add_needed_nodes(&self.groups, || all.clone(), one);
        cluster.count_load_balanced(&self.groups, || all);
        cluster
    }

    fn plan_for(&self, cluster: ClusterState) -> Plan<Step> {
        let observed = Observed {
            groups: self.groups.clone(),
            cluster: Ok(cluster),
        };
        crate::plan::plan(&observed, &self.flags, self.now)
    }

    /// Takes the steps of one plan that the flags allow, and says whether there were any.
    pub fn take(&mut self, plan: &Plan<Step>) -> bool {
        let notices = plan.notices.iter().map(|notice| notice.reason.clone());
        self.notices.extend(notices);
        let mode = holdkeeper_api::Area::Updates.mode(&self.flags);
        let steps: Vec<_> = plan
            .steps
            .iter()
            .filter(|step| mode.allows(step.effect()) && !self.refuses(&step.action))
            .collect();
        for step in &steps {
            let (name, now) = (step.node.key().name.clone(), self.now);
            match &step.action {
                Action::Reserve(None) => {}
                Action::Reserve(Some(slot)) => {
                    self.edit_ledger(|it| it.reserve(name, slot.clone()));
                }
                Action::Restore(slot) => {
                    self.edit_ledger(|it| drop(it.slots.insert(name, slot.clone())));
                }
                Action::Free => self.edit_ledger(|it| it.free(&name, now)),
                Action::Record(rollouts) => self.edit_ledger(|it| it.rollouts.clone_from(rollouts)),
                Action::Evict(pod, _) | Action::Spread(pod) => self.evict(pod),
                Action::CheckHeartbeats => self.check_heartbeats(&step.node),
                Action::Write(_, edit) | Action::EndSettling(_, edit) => {
                    self.write(&step.node, edit);
                }
            }
        }
        !steps.is_empty()
    }

    fn refuses(&mut self, action: &Action) -> bool {
        let Action::Evict(pod, _) = action else {
            return false;
        };
        let mut budgets = self.workloads.budgets.iter();
        let refused = pod.readiness.ready
            && budgets.any(|budget| budget.covers(pod) && budget.disruptions_allowed <= 0);
        self.refused.extend(refused.then(|| pod.name().into()));
        refused
    }

    /// Runs the planner until it has nothing to do, and returns its last plan.
    pub fn converge(&mut self) -> Plan<Step> {
        for _ in 0..100 {
            let plan = self.plan();
            assert_eq!(
                plan,
                self.plan_live(),
                "leaving out the idle nodes has changed the plan"
            );
            if !self.take(&plan) {
                return plan;
            }
        }
        panic!("the planner never converges: {:#?}", self.plan().steps);
    }

    /// A write that is conditional on `seen`.
    pub fn write(&mut self, seen: &Node, edit: &NodePatch) {
        if self
            .nodes
            .get(seen.name())
            .is_some_and(|node| node.meta.version == seen.meta.version)
        {
            self.edit(seen.name(), edit);
        }
    }

    /// A pod with a finalizer stays, terminating.
    pub fn evict(&mut self, evicted: &Pod) {
        self.evicted.push(evicted.name().into());
        if evicted.meta.lifecycle.finalizers.is_empty() {
            self.workloads
                .pods
                .retain(|pod| pod.meta.uid != evicted.meta.uid);
        } else if let Some(pod) = self
            .workloads
            .pods
            .iter_mut()
            .find(|pod| pod.meta.uid == evicted.meta.uid)
        {
            Arc::make_mut(pod)
                .meta
                .lifecycle
                .edit(|it| it.deleted = Some(self.now.into()));
        }
    }

    fn next_version(&mut self) -> Version {
        self.revision += 1;
        self.revision.into()
    }
}

/// What a node waits for, by the first group's report.
#[track_caller]
pub fn wait_of<'a>(plan: &'a Plan<Step>, node: &str) -> &'a Wait {
    let mut waits = plan.reports.iter().flat_map(|report| &report.waits);
    waits.find(|wait| wait.subject.name == node).unwrap()
}

/// The reason of that wait, and the name of the object in the way.
#[track_caller]
pub fn cause<'a>(plan: &'a Plan<Step>, node: &str) -> (&'a str, &'a str) {
    let wait = wait_of(plan, node);
    (
        &wait.reason,
        wait.blocker.as_ref().map_or("", |blocker| &blocker.name),
    )
}

/// The reasons of the waits of an object that has no status of ours. Each becomes an Event.
pub fn events<'a>(plan: &'a Plan<Step>, name: &str) -> Vec<&'a str> {
    let reports = plan.reports.iter();
    let foreign = reports.filter(|it| it.kind != UpdateGroup::KIND && it.meta.key.name == name);
    let waits = foreign.flat_map(|report| &report.waits);
    waits.map(|wait| wait.reason.as_str()).collect()
}

fn patched(old: &Labels, patch: &BTreeMap<&'static str, Option<Text>>) -> Labels {
    let kept = old.iter().filter(|(key, _)| !patch.contains_key(key));
    let set = (patch.iter()).filter_map(|(key, value)| Some((*key, value.as_deref()?)));
    kept.chain(set).collect()
}

fn matching<T>(all: &[Arc<T>], pick: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
    all.iter().filter(|object| pick(object)).cloned().collect()
}

impl FakeCache {
    fn of_kind<T: View>(&self) -> &[Arc<T>] {
        let lists: [&dyn Any; 5] = [
            &self.pods,
            &self.budgets,
            &self.attachments,
            &self.sets,
            &self.backups,
        ];
        let list = lists.iter().find_map(|it| it.downcast_ref::<Vec<Arc<T>>>());
        list.map_or(&[], Vec::as_slice)
    }
}

impl CacheReader for FakeCache {
    /// Every claim exists, and is bound to a volume of the same name.
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        if T::KIND == Claim::KIND {
            let metadata = json!({"namespace": key.namespace, "name": key.name});
            let claim = json!({"metadata": metadata, "spec": {"volumeName": key.name}});
            return Ok(Some(object(claim)));
        }
        Ok(matching(self.of_kind(), |it: &T| it.key() == key).pop())
    }

    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait> {
        let is_search = T::KIND == Pod::KIND;
        self.searches.fetch_add(is_search.into(), Ordering::Relaxed);
        Ok(matching(self.of_kind(), |it| {
            (index.keys)(it).contains(key)
        }))
    }

    fn in_namespace<T: View>(&self, namespace: &str) -> Result<Vec<Arc<T>>, Wait> {
        Ok(matching(self.of_kind(), |it: &T| {
            it.key().namespace == namespace
        }))
    }

    fn all<T: View>(&self) -> Result<Vec<Arc<T>>, Wait> {
        Ok(self.of_kind().to_vec())
    }

    fn is_volume_gone(&self, name: &str) -> bool {
        self.lost_volumes.contains(name)
    }
}
