//! The objects that the planner reads, and what its steps do to them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use holdkeeper_api::fencing::{
    AddonsNode, AddressRecord, Direction, Entry, FINALIZER, Fence, NetworkFence, NetworkFenceClass,
    NodePower, Phase, STORAGE_ADDRESSES, TRIGGER, parse_host,
};
use holdkeeper_api::k8s::{
    Claim, Node, OUT_OF_SERVICE, Pod, Readiness, StorageClass, Taint, Volume, VolumeAttachment,
};
use holdkeeper_api::{Event, Flags, Key, Meta, Plan, Text, TimeSpan, View, Wait};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bmc::Bmc;
use crate::apply::taints_after;
use crate::ceph::{BlocklistEdit, CephError, CephState, LIFETIME, RANGE_LIFETIME};
use crate::lister::ListedObjects;
use crate::network_fence::ATTEMPT;
use crate::node_facts::{NodeFacts, Tainted, is_own_taint};
use crate::observe::{BlockMethod, NodeState, Observed, TimerInput};
use crate::plan::{FENCED, plan};
use crate::power::redfish::Supply;
use crate::reasons;
use crate::step::{FenceOp, NewFence, Reset, Step};

pub const A: &str = "10.0.0.11";
pub const B: &str = "10.0.0.12";
pub const RBD: &str = "rook-ceph.rbd.csi.ceph.com";
pub const BACKENDS: [&str; 2] = ["network-fence", "ceph"];
const NAMESPACE: &str = "holdkeeper-system";

#[derive(Clone)]
pub struct World {
    pub now: Timestamp,
    pub nodes: BTreeMap<Text, Node>,
    pub fences: Vec<Fence>,
    pub records: BTreeMap<Text, AddressRecord>,
    pub network_fences: BTreeMap<Text, Value>,
    pub classes: Vec<NetworkFenceClass>,
    pub addons_nodes: Vec<AddonsNode>,
    pub attachments: Vec<VolumeAttachment>,
    pub volumes: Vec<Volume>,
    /// One blocklist stands for every cluster's, behind either backend.
    pub ceph: CephState,
    pub backend_is_up: bool,
    /// The RBD driver's sidecar.
    pub sidecar: Option<AddonsNode>,
    /// Whether the driver reports success and does nothing.
    pub driver_is_faulty: bool,
    /// Whether Ceph can be read behind a NetworkFence.
    pub reads_back: bool,
    pub own_addresses: BTreeSet<IpAddr>,
    pub powers: Vec<NodePower>,
    /// The BMC of node a.
    pub bmc: Bmc,
    pub notices: Vec<Event>,
    /// Every wait that was reported on a Node.
    pub node_waits: Vec<Wait>,
    flags: BTreeMap<Text, Text>,
    serial: u32,
}

pub fn ip(text: &str) -> IpAddr {
    parse_host(text).unwrap()
}

pub fn view<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

impl World {
    /// Nodes a and b, both healthy and recorded, with an RBD volume on a.
    pub fn new(backend: &str) -> Self {
        let mut world = Self::empty(backend);
        world.add_node("a", A).add_node("b", B);
        world.attach("db", "a", RBD, "one").settle();
        world
    }

    pub fn empty(backend: &str) -> Self {
        let mut world = Self {
            now: "2026-01-01T00:00:00Z".parse().unwrap(),
            nodes: BTreeMap::new(),
            fences: Vec::new(),
            records: BTreeMap::new(),
            network_fences: BTreeMap::new(),
            classes: Vec::new(),
            addons_nodes: Vec::new(),
            attachments: Vec::new(),
            volumes: Vec::new(),
            ceph: CephState::default(),
            backend_is_up: true,
            sidecar: None,
            driver_is_faulty: false,
            reads_back: false,
            own_addresses: BTreeSet::new(),
            powers: Vec::new(),
            bmc: Bmc::default(),
            notices: Vec::new(),
            node_waits: Vec::new(),
            flags: [("fencing.backend".into(), backend.into())].into(),
            serial: 0,
        };
        world.connect_sidecar("elsewhere");
        world
    }

    /// Replaces the RBD driver's sidecar by a new one on `node`.
    pub fn connect_sidecar(&mut self, node: &str) -> &mut Self {
        self.sidecar = Some(view(json!({
            "metadata": {"name": "sidecar", "uid": self.unique()},
            "spec": {"driver": {"name": RBD, "nodeID": node}},
            "status": {"state": "Connected"},
        })));
        self
    }

    pub fn set(&mut self, flag: &str, value: &str) -> &mut Self {
        let key = format!("fencing.{flag}");
        self.flags.insert(key.into(), value.into());
        self
    }

    pub fn flags(&self) -> Flags {
        Flags::read(NAMESPACE, crate::FLAGS, &self.flags.clone().into()).0
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now = TimeSpan::from_secs(seconds).after(self.now);
        self
    }

    fn unique(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub fn add_node(&mut self, name: &str, addresses: &str) -> &mut Self {
        let metadata = json!({"name": name, "uid": self.unique(), "creationTimestamp": self.now});
        let node = view(json!({"metadata": metadata}));
        self.nodes.insert(name.into(), node);
        self.annotate(name, addresses).reboot(name)
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    pub fn annotate(&mut self, name: &str, addresses: &str) -> &mut Self {
        self.node(name).meta.annotations = [(STORAGE_ADDRESSES, addresses)].into_iter().collect();
        self
    }

    pub fn set_internal_ip(&mut self, name: &str, address: &str) -> &mut Self {
        self.node(name).addresses = view(json!([{"type": "InternalIP", "address": address}]));
        self
    }

    fn set_ready(&mut self, name: &str, ready: bool) -> &mut Self {
        let since = self.wait(1).now;
        self.node(name).readiness = Readiness::new(ready, since);
        self
    }

    pub fn die(&mut self, name: &str) -> &mut Self {
        self.set_ready(name, false)
    }

    pub fn recover(&mut self, name: &str) -> &mut Self {
        self.set_ready(name, true)
    }

    pub fn reboot(&mut self, name: &str) -> &mut Self {
        self.node(name).boot_id = self.unique().into();
        self.recover(name)
    }

    /// Sets the out-of-service taint as an administrator would, over any that is there.
    pub fn taint(&mut self, name: &str) -> &mut Self {
        let taint = json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"});
        self.untaint(name).node(name).taints.push(view(taint));
        self
    }

    pub fn untaint(&mut self, name: &str) -> &mut Self {
        self.node(name).taints.retain(|t| t.key != OUT_OF_SERVICE);
        self
    }

    pub fn attach(&mut self, volume: &str, node: &str, driver: &str, cluster: &str) -> &mut Self {
        self.volumes.push(view(json!({
            "metadata": {"name": volume},
            "spec": {"accessModes": ["ReadWriteOnce"], "csi": {
                "driver": driver,
                "volumeHandle": volume,
                "volumeAttributes": {"clusterID": cluster},
                "nodeStageSecretRef": {"namespace": "ceph", "name": "key"},
            }},
        })));
        self.attachments.push(view(json!({
            "metadata": {"name": format!("{volume}-{node}")},
            "spec": {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}},
        })));
        let in_use = format!("kubernetes.io/csi/{driver}^{volume}");
        self.node(node).volumes_in_use.push(in_use.into());
        self
    }

    /// Creates a NodeFence as an administrator would.
    pub fn request(&mut self, node: &str) -> &mut Self {
        let name = format!("{node}-{}", self.unique());
        self.add_fence(json!({"name": name}), node);
        self
    }

    fn add_fence(&mut self, mut metadata: Value, node: &str) {
        metadata["uid"] = self.unique().into();
        metadata["creationTimestamp"] = json!(self.now);
        let fence = json!({"metadata": metadata, "spec": {"nodeName": node}});
        self.fences.push(view(fence));
    }

    /// The latest NodeFence.
    pub fn fence(&mut self) -> &mut Fence {
        self.fences.last_mut().unwrap()
    }

    pub fn delete_fence(&mut self) -> &mut Self {
        let now = self.now.into();
        let lifecycle = &mut self.fence().meta.lifecycle;
        lifecycle.edit(|it| it.deleted = Some(now));
        self.collect_deleted();
        self
    }

    fn collect_deleted(&mut self) {
        let stays = |f: &Fence| !f.meta.is_terminating() || f.meta.has_finalizer(FINALIZER);
        self.fences.retain(stays);
    }

    /// The latest NodeFence's phase, and the reason of its Fenced condition.
    pub fn state(&self) -> (Phase, &str) {
        let fence = self.fences.last().unwrap();
        let condition = fence.status.standing.condition(FENCED).unwrap();
        (fence.phase(), &condition.reason)
    }

    pub fn waits_for(&self, reason: &str) -> bool {
        let mut waits = self.fences.last().unwrap().status.standing.waits.iter();
        waits.any(|wait| wait.reason == reason)
    }

    pub fn noticed(&self, reason: &str) -> bool {
        self.notices.iter().any(|notice| notice.reason == reason)
            || self.node_waits.iter().any(|wait| wait.reason == reason)
    }

    pub fn blocked(&self) -> Vec<String> {
        self.ceph.blocklist.keys().map(Entry::to_string).collect()
    }

    pub fn tainted(&self, name: &str) -> Tainted {
        NodeFacts::of(&self.nodes[name]).taint
    }

    pub fn has_our_taints(&self, name: &str) -> bool {
        let ours = |taint: &Taint| is_own_taint(taint) || taint.key.starts_with("holdkeeper.dev/");
        self.nodes[name].taints.iter().any(ours)
    }

    pub fn lister(&self) -> ListedObjects {
        let mut lister = ListedObjects::default();
        lister.add(self.nodes.values().cloned().collect());
        lister.add(self.records.values().cloned().collect());
        lister.add::<NetworkFence>(self.network_fences.values().cloned().map(view).collect());
        lister.add(self.fences.clone());
        lister.add(self.classes.clone());
        lister.add(
            self.addons_nodes
                .iter()
                .chain(&self.sidecar)
                .cloned()
                .collect(),
        );
        lister.add(self.attachments.clone());
        lister.add(self.volumes.clone());
        lister.add(self.powers.clone());
        lister.add::<Pod>(Vec::new());
        lister.add::<Claim>(Vec::new());
        lister.add::<StorageClass>(Vec::new());
        lister
    }

    pub fn node_state(&self, name: &str) -> NodeState {
        let mut state = NodeState::gather(&self.lister(), NAMESPACE, name, &self.flags()).unwrap();
        state.own_addresses.clone_from(&self.own_addresses);
        state.power.process_started = Timestamp::MIN;
        for fence in self.fences.iter().filter(|fence| fence.power().is_some()) {
            state
                .power
                .readings
                .insert(fence.meta.uid.clone(), self.bmc.read());
        }
        let mut attachments = self.attachments.iter();
        state.power.holdout = attachments
            .find(|it| &*it.node == name)
            .map(View::object_ref);
        let down = reasons::CEPH_FAILED.wait(state.objects.object_ref(), "no answer");
        for system in &mut state.systems {
            if system.method == Ok(BlockMethod::Ceph) {
                let ceph = self.backend_is_up.then(|| self.ceph.clone());
                system.ceph = Some(ceph.ok_or(down.clone()));
            } else {
                system.monitors = self.ceph.daemons.keys().copied().collect();
                let ceph = self.reads_back.then(|| self.ceph.clone());
                system.read_back = Some(ceph.ok_or(CephError::NoProgram("ceph")));
            }
        }
        state
    }

    pub fn plan_node(&self, name: &str) -> Plan<Step> {
        self.plan(&Observed::Node(Box::new(self.node_state(name))))
    }

    pub fn plan_timer(&self) -> Plan<Step> {
        let failed = self.nodes.values().filter(|node| !node.is_ready());
        self.plan(&Observed::Timer(TimerInput {
            nodes: self.nodes.values().cloned().map(Arc::new).collect(),
            fences: self.fences.iter().cloned().map(Arc::new).collect(),
            failed: failed.map(|node| self.node_state(node.name())).collect(),
            undecodable: None,
            leases: BTreeMap::new(),
        }))
    }

    pub fn plan(&self, observed: &Observed) -> Plan<Step> {
        plan(observed, &self.flags(), self.now)
    }

    /// One reconcile of a node, with no answer from csi-addons.
    pub fn reconcile(&mut self, name: &str) -> &mut Self {
        self.carry_out(self.plan_node(name));
        self
    }

    /// Runs every key, and csi-addons, until nothing changes.
    pub fn settle(&mut self) -> &mut Self {
        self.settle_watching(|_, _| {})
    }

    /// [`Self::settle`], calling `watch` with the world before and after each reconcile.
    pub fn settle_watching(&mut self, mut watch: impl FnMut(&Self, &Self)) -> &mut Self {
        for _ in 0..30 {
            let start = self.clone();
            let mut names: BTreeSet<_> = self.nodes.keys().cloned().collect();
            names.extend(self.records.keys().cloned());
            names.extend(self.fences.iter().map(|f| f.spec.node_name.clone()));
            for name in names {
                let before = self.clone();
                watch(&before, self.reconcile(&name));
            }
            self.carry_out(self.plan_timer());
            self.answer();
            if self.is_like(&start) {
                return self;
            }
        }
        panic!("the planner does not come to rest: {:#?}", self.fences);
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.nodes, &self.fences, &self.records) == (&other.nodes, &other.fences, &other.records)
            && (&self.network_fences, &self.ceph) == (&other.network_fences, &other.ceph)
    }

    /// Takes the steps and then, like the runtime, writes each report whose fence they left alone.
    pub fn carry_out(&mut self, plan: Plan<Step>) {
        let before = self.fences.clone();
        for step in &plan.steps {
            self.take(step);
        }
        for report in plan.reports {
            if report.kind == Node::KIND {
                self.node_waits.extend(report.waits);
                continue;
            }
            let mut fences = self.fences.iter_mut();
            if let Some(fence) = fences.find(|f| *f.key() == report.meta.key && before.contains(f))
            {
                fence.status = view(json!(report.status(self.now)));
            }
        }
        self.notices.extend(plan.notices);
    }

    fn stored(&mut self, key: &Key) -> &mut Fence {
        self.fences.iter_mut().find(|f| f.key() == key).unwrap()
    }

    pub fn take(&mut self, step: &Step) {
        match step {
            Step::Fence { fence, action, .. } => self.act(fence, action),
            Step::Reset(reset) => self.reset(reset),
            Step::Resign(_) => self.bmc.step_downs += 1,
            Step::Taint { off: Some(_), .. }
                if self.bmc.read().map(|it| it.supply) != Ok(Supply::Off) => {}
            Step::CreateNodeFence(NewFence {
                node,
                name,
                trigger,
                ..
            }) => {
                let labels = json!({TRIGGER: trigger.name(), Meta::EXCLUDE_FROM_BACKUP: "true"});
                let metadata = json!({"name": name, "labels": labels, "finalizers": [FINALIZER]});
                self.add_fence(metadata, node.name());
            }
            // A second patch of the same version conflicts.
            Step::Taint { node, .. } if *self.node(node.name()) != **node => {}
            Step::Taint { node, change, .. } => {
                self.node(node.name()).taints = taints_after(node, *change);
            }
            Step::SaveRecord(save) => {
                let name = save.node.name();
                let mut record = AddressRecord::manifest(name, &save.knowledge, &save.gated);
                record["metadata"]["namespace"] = NAMESPACE.into();
                record["metadata"]["name"] = json!(AddressRecord::key_of(NAMESPACE, name).name);
                self.records.insert(name.into(), view(record));
            }
            Step::DeleteRecord(target) => self.records.retain(|_, r| *r.key() != target.key),
            Step::ExcludeFromBackup(target) => {
                let labels = &mut self.stored(&target.key).meta.labels;
                let all = labels.iter().chain([(Meta::EXCLUDE_FROM_BACKUP, "true")]);
                *labels = all.collect();
            }
            Step::RemoveFinalizer(fence) => {
                self.stored(fence.key())
                    .meta
                    .lifecycle
                    .edit(|it| it.finalizers = Vec::new());
                self.collect_deleted();
            }
            Step::DeleteReleased(target) => self.fences.retain(|fence| *fence.key() != target.key),
        }
    }

    /// As the real step: the write of `requestedAt` is conditional, and comes before the request.
    fn reset(&mut self, step: &Reset) {
        let (now, facts) = (self.now, self.nodes.get("a").map(NodeFacts::of));
        if self.fences.contains(&step.fence) && facts == step.seen {
            let record = self.stored(step.fence.key()).status.details.power.as_mut();
            record.unwrap().requested_at = Some(now);
            self.bmc.receive(step.kind);
        }
    }

    fn act(&mut self, fence: &Fence, action: &FenceOp) {
        match action {
            FenceOp::WriteIntent { details, .. } => {
                let stored = self.stored(fence.key());
                stored
                    .meta
                    .lifecycle
                    .edit(|it| it.finalizers = vec![Text::from(FINALIZER)]);
                stored.status.details = (**details).clone();
            }
            FenceOp::CreateNetworkFence(request) => {
                let mut object = request.manifest();
                object["metadata"]["name"] = json!(request.name);
                self.network_fences.insert(request.name.clone(), object);
            }
            FenceOp::Unfence { target, attempt } => {
                let object = self.network_fences.get_mut(&target.key.name).unwrap();
                object["metadata"]["annotations"][ATTEMPT] = json!(attempt);
                object["spec"]["fenceState"] = json!(Direction::Unfenced);
            }
            FenceOp::DeleteNetworkFence(target) => {
                self.network_fences.remove(&target.key.name);
            }
            FenceOp::Block { edits, .. } | FenceOp::Unblock { edits, .. } => {
                for edit in edits {
                    self.edit(*edit);
                }
            }
        }
    }

    /// Simulates Ceph, which never changes an existing entry or range.
    pub fn edit(&mut self, edit: BlocklistEdit) {
        let now = self.now;
        let after = |lifetime| TimeSpan(lifetime).after(now);
        let (entries, ranges) = (&mut self.ceph.blocklist, &mut self.ceph.ranges);
        let range = (edit.entry().address, 32);
        match edit {
            BlocklistEdit::Add(entry, lifetime) => {
                entries.entry(entry).or_insert(after(lifetime));
            }
            BlocklistEdit::Remove(entry) => _ = entries.remove(&entry),
            BlocklistEdit::AddRange(_) => _ = ranges.entry(range).or_insert(after(RANGE_LIFETIME)),
            BlocklistEdit::RemoveRange(_) => _ = ranges.remove(&range),
        }
    }

    /// Simulates csi-addons, which acts once on each request and never repairs.
    pub fn answer(&mut self) {
        let objects = self.network_fences.values_mut();
        for object in objects.filter(|_| self.backend_is_up) {
            let fencing = object["spec"]["fenceState"] == "Fenced";
            let message = format!(
                "{}fencing operation successful",
                if fencing { "" } else { "un" }
            );
            if object["status"]["message"] == message {
                continue;
            }
            object["status"] = json!({"result": "Succeeded", "message": message});
            if self.driver_is_faulty {
                continue;
            }
            for cidr in object["spec"]["cidrs"].as_array().unwrap() {
                let entry = Entry::whole(ip(cidr.as_str().unwrap()));
                self.ceph.blocklist.remove(&entry);
                let added = fencing.then_some((entry, TimeSpan(LIFETIME).after(self.now)));
                self.ceph.blocklist.extend(added);
            }
        }
    }
}
