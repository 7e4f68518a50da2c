//! Everything that the planner knows about one node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use futures::future::join_all;
use holdkeeper_api::fencing::{
    AddonsNode, AddressRecord, Block, BlockState, Entry, Fence, Knowledge, NetworkFence, Phase,
    PowerMode, Storage,
};
use holdkeeper_api::k8s::Node;
use holdkeeper_api::{Flags, Key, ObjectRef, Reason, Text, Uid, View, Wait};
use jiff::Timestamp;

use super::knowledge::{current_knowledge, hosts_of};
use super::node_objects::NodeObjects;
use super::usage::classes_of;
use crate::ceph::{self, Ceph, CephConnector, CephError, CephState};
use crate::flags::{self, Backend};
use crate::lister::Lister;
use crate::node_facts::{NodeFacts, Tainted};
use crate::power::machine::Machine;
use crate::power::redfish::{BmcError, Reading};
use crate::reasons;

/// A node's objects, its storage systems, and who else uses its addresses.
pub struct NodeState {
    pub objects: NodeObjects,
    /// The node's addresses and storage systems, from its record and its objects.
    pub knowledge: Knowledge,
    /// The sources of addresses that cannot be read.
    pub address_problems: Vec<Wait>,
    /// The storage systems that the node uses, or that its fences have blocks in.
    pub systems: Vec<StorageSystem>,
    /// For each address that may be blocked, another node that uses it.
    pub other_users: BTreeMap<IpAddr, ObjectRef>,
    /// The Ceph clients that are recorded for those nodes.
    pub others_clients: BTreeSet<Entry>,
    /// The addresses that Holdkeeper depends on.
    pub own_addresses: BTreeSet<IpAddr>,
    /// The unreleased fences, of this node or another, with an entry for one of the addresses.
    pub overlapping: Vec<Arc<Fence>>,
    /// The NetworkFences of the node's blocks, by name.
    pub network_fences: BTreeMap<Text, Result<Option<Arc<NetworkFence>>, Wait>>,
    pub power: PowerFacts,
}

/// What is known about the node's machine. `observe/power.rs` adds what takes a request.
pub struct PowerFacts {
    /// `fencing.power`.
    pub default_mode: PowerMode,
    pub machine: Result<Machine, Wait>,
    /// The BMC's latest answer, by the UID of the fence that waits for it.
    pub readings: BTreeMap<Uid, Result<Reading, BmcError>>,
    /// While a fence has the machine off: a pod or an attachment that must go first.
    pub holdout: Option<ObjectRef>,
    pub process_started: Timestamp,
}

/// A driver and cluster that the node uses, and what is known about it.
pub struct StorageSystem {
    pub storage: Storage,
    /// How a new block would be made there.
    pub method: Result<BlockMethod, Wait>,
    /// Ceph's state, if the direct backend asked for it.
    pub ceph: Option<Result<CephState, Wait>>,
    /// The driver's csi-addons sidecars that could carry out a NetworkFence.
    pub sidecars: Result<Vec<Arc<AddonsNode>>, Wait>,
    /// Ceph's state, if it was read to verify a NetworkFence.
    pub read_back: Option<Result<CephState, CephError>>,
    /// The monitors in ceph-csi's config: the only daemons known when blocking by NetworkFence.
    pub monitors: BTreeSet<IpAddr>,
}

/// How a new block is made in a storage system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlockMethod {
    /// A NetworkFence for each of these classes.
    Classes(Vec<Text>),
    /// A NetworkFence that names the driver and the Secret.
    Driver,
    /// An edit of Ceph's blocklist.
    Ceph,
}

impl NodeState {
    /// Reads the state from `lister`, without any request. Ceph is not asked.
    pub fn gather(
        lister: &impl Lister,
        namespace: &str,
        name: &str,
        flags: &Flags,
    ) -> Result<Self, Wait> {
        let objects = NodeObjects::gather(lister, namespace, name)?;
        let (knowledge, address_problems) = current_knowledge(&objects, flags);
        let machine = match objects.node.as_ref().filter(|_| flags::uses_power(flags)) {
            Some(node) => Machine::find(lister, lister, node),
            None => Err(reasons::NO_POWER_CONTROL.wait(
                objects.object_ref(),
                "there is no Node, or fencing.power is never",
            )),
        };
        let mut state = Self {
            power: PowerFacts {
                default_mode: flags::power_mode(flags),
                machine,
                readings: BTreeMap::new(),
                holdout: None,
                process_started: Timestamp::MAX,
            },
            knowledge,
            address_problems,
            objects,
            systems: Vec::new(),
            other_users: BTreeMap::new(),
            others_clients: BTreeSet::new(),
            own_addresses: BTreeSet::new(),
            overlapping: Vec::new(),
            network_fences: BTreeMap::new(),
        };
        let blocks: Vec<Block> = state.blocks().cloned().collect();
        let used = state.knowledge.storage.iter();
        for storage in used.chain(blocks.iter().map(|block| &block.storage)) {
            if state.system(storage).is_none() {
                state.systems.push(StorageSystem {
                    method: choose_method(lister, &state.objects, storage, flags),
                    storage: storage.clone(),
                    ceph: None,
                    sidecars: sidecars_of(lister, &storage.driver),
                    read_back: None,
                    monitors: BTreeSet::new(),
                });
            }
        }
        for name in blocks.iter().filter_map(Block::network_fence) {
            let found = lister.get(&Key::cluster(name.clone()));
            state.network_fences.insert(name.clone(), found);
        }
        let mut hosts = state.knowledge.hosts();
        hosts.extend(blocks.iter().flat_map(Block::entries).map(|e| e.address));
        for fence in state.unreleased() {
            hosts.extend(hosts_of(&fence.spec.addresses).unwrap_or_default());
        }
        for address in hosts {
            state.add_users_of(lister, address)?;
        }
        Ok(state)
    }

    /// Like [`Self::gather`], but assumes that Ceph answers as it did in the last survey. This
    /// shows whether the node could be fenced. It lacks Ceph's daemons, so never record a block
    /// from it.
    pub fn from_records(
        lister: &impl Lister,
        namespace: &str,
        name: &str,
        flags: &Flags,
    ) -> Result<Self, Wait> {
        let mut state = Self::gather(lister, namespace, name, flags)?;
        for system in &mut state.systems {
            let sightings = &state.knowledge.sightings;
            let sighting = sightings.get(&system.storage.cluster_id);
            let problem = sighting.and_then(|sighting| sighting.problem.as_ref());
            system.ceph = Some(problem.map_or(Ok(CephState::default()), |problem| {
                Err(reasons::CEPH_FAILED.wait(state.objects.object_ref(), problem))
            }));
        }
        Ok(state)
    }

    /// Adds the other nodes that use `address`, and the fences that block it.
    pub fn add_users_of(&mut self, lister: &impl Lister, address: IpAddr) -> Result<(), Wait> {
        let key = Key::address(address);
        let mut users = lister.find(&Node::WITH_ADDRESS, &key)?;
        for record in lister.find(&AddressRecord::WITH_ADDRESS, &key)? {
            let node = lister.get::<Node>(&Key::cluster(record.node.clone()))?;
            let node = node.filter(|node| node.meta.uid == record.knowledge.node_uid);
            if node.is_some() && record.node != self.objects.name {
                let sightings = record.knowledge.sightings.values();
                let clients = sightings.flat_map(|sighting| &sighting.clients);
                self.others_clients.extend(clients);
            }
            users.extend(node);
        }
        for node in users {
            if self.is_other_user(lister, &node, address)? {
                self.other_users.entry(address).or_insert(node.object_ref());
            }
        }
        let holders = lister.find(&Fence::BLOCKING, &key)?;
        self.overlapping.extend(holders);
        Ok(())
    }

    /// Whether `node` counts as another user of `address`. A NotReady node may come back, so it
    /// counts until it has the out-of-service taint or an open NodeFence.
    fn is_other_user(
        &self,
        lister: &impl Lister,
        node: &Node,
        address: IpAddr,
    ) -> Result<bool, Wait> {
        if node.name() == self.objects.name {
            // A new Node may have the name and the address of a fenced one.
            let uid = Some(&node.meta.uid);
            return Ok(self.unreleased().any(|fence| {
                fence.status.details.node_uid.as_ref() != uid
                    && fence.entries().any(|entry| entry.address == address)
            }));
        }
        let facts = NodeFacts::of(node);
        let fences = lister.find(&Fence::OF_NODE, node.key())?;
        let mut open = fences.iter().filter(|fence| fence.is_open());
        let is_declared_dead = facts.taint != Tainted::No || open.any(|f| f.is_about(&facts.uid));
        Ok(facts.ready || !is_declared_dead)
    }

    /// Reads the blocklist of each system that has direct blocks, and the daemons of each system in
    /// which a block may be added.
    pub async fn query_ceph(&mut self, connector: CephConnector<'_>) {
        let queries: Vec<_> = self.systems.iter().map(|it| self.query_for(it)).collect();
        let subject = self.objects.object_ref();
        let systems = self.systems.iter_mut().zip(queries);
        join_all(systems.map(|(it, query)| it.query_ceph(query, &subject, connector))).await;
    }

    fn query_for(&self, system: &StorageSystem) -> CephQuery {
        let in_system = |block: &&Block| block.storage.is(&system.storage);
        let is_ready = self.objects.facts().is_some_and(|facts| facts.ready);
        let may_add = |fence: &Fence| {
            let blocks = fence.status.details.blocks.iter().filter(in_system);
            let blocked: Vec<_> = blocks.flat_map(Block::entries).collect();
            let mut hosts = self.hosts_for(fence).into_iter();
            fence.keeps_blocks()
                && (!is_ready || fence.spec.force)
                && hosts.any(|host| !blocked.contains(&Entry::whole(host)))
        };
        let is_direct = |block: &&Block| in_system(block) && block.network_fence().is_none();
        let mut blocks = self.blocks().filter(is_direct);
        let open = self.unreleased().filter(|fence| fence.keeps_blocks());
        let recorded = open.flat_map(|fence| &fence.status.details.blocks);
        let confirmed = recorded.filter(|b| is_direct(b) && b.state == BlockState::Confirmed);
        CephQuery {
            daemons: self.unreleased().any(may_add),
            blocklist: blocks.any(|block| block.state != BlockState::Lifted),
            confirmed: confirmed.flat_map(Block::entries).collect(),
        }
    }

    /// The addresses that `fence` must block.
    fn hosts_for(&self, fence: &Fence) -> BTreeSet<IpAddr> {
        if fence.spec.addresses.is_empty() {
            self.knowledge.hosts()
        } else {
            hosts_of(&fence.spec.addresses).unwrap_or_default()
        }
    }

    pub fn unreleased(&self) -> impl Iterator<Item = &Fence> {
        let fences = self.objects.fences.iter().map(Arc::as_ref);
        fences.filter(|fence| fence.phase() != Phase::Released)
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.unreleased()
            .flat_map(|fence| &fence.status.details.blocks)
    }

    pub fn system(&self, storage: &Storage) -> Option<&StorageSystem> {
        self.systems.iter().find(|it| it.storage.is(storage))
    }

    /// Whether the node uses, or may use, storage in which it could be blocked.
    pub fn needs_block(&self) -> bool {
        !self.knowledge.storage.is_empty() || !self.objects.usage.unknown.is_empty()
    }

    /// Whether it needs a block, or has any volume and can be powered off.
    pub fn needs_fence(&self) -> bool {
        let can_power_off =
            self.power.default_mode != PowerMode::Never && self.power.machine.is_ok();
        self.needs_block() || can_power_off && !self.objects.usage.other_drivers.is_empty()
    }

    /// The wait if the taint would detach volumes whose driver is neither blocked nor safe.
    pub fn unsafe_drivers(&self, flags: &Flags) -> Option<Wait> {
        let mut drivers: Vec<_> = self
            .objects
            .usage
            .other_drivers
            .iter()
            .map(Text::as_str)
            .collect();
        if drivers.is_empty() {
            return None;
        }
        let safe = match flags.get(&flags::SAFE_DRIVERS) {
            Ok(safe) => safe,
            Err(wait) => return Some(wait),
        };
        drivers.retain(|driver| !safe.iter().any(|safe| safe.eq_ignore_ascii_case(driver)));
        (!drivers.is_empty()).then(|| {
            let message = format!(
                "the taint would also detach unfenced volumes of {}",
                drivers.join(", ")
            );
            reasons::UNSAFE_DRIVER.wait(self.objects.object_ref(), message)
        })
    }

    /// Whether a fence has recorded power, or asks for it in its own spec.
    pub fn has_power_fence(&self) -> bool {
        let mut open = self.unreleased().filter(|fence| fence.is_open());
        open.any(|fence| {
            fence.power().is_some()
                || fence
                    .spec
                    .power
                    .is_some_and(|mode| mode != PowerMode::Never)
        })
    }
}

/// What the planner needs to know from one Ceph cluster.
struct CephQuery {
    /// Whether a block may be added, which is checked against the daemons' addresses.
    daemons: bool,
    /// Whether the direct backend has a block there that is not lifted.
    blocklist: bool,
    /// The entries that should be on the blocklist.
    confirmed: Vec<Entry>,
}

impl CephQuery {
    /// Reads Ceph's state. The daemons are also read if a confirmed entry is missing, because it is
    /// put back only if no daemon has taken its address since.
    async fn run(&self, ceph: &Ceph<'_>, direct: bool) -> Result<CephState, CephError> {
        if !(self.daemons && direct) {
            let found = ceph.state().await?;
            let is_listed = |entry| found.blocklist.contains_key(entry);
            if self.confirmed.iter().all(is_listed) {
                return Ok(found);
            }
        }
        ceph.state_with_daemons().await
    }
}

impl StorageSystem {
    /// Whether to poll Ceph. For a read-back, only if there is a program and a key to ask with.
    pub fn is_polled(&self) -> bool {
        let has_access = matches!(
            self.read_back,
            Some(Ok(_) | Err(CephError::Denied { .. } | CephError::Failed { .. }))
        );
        self.ceph.is_some() || has_access
    }

    async fn query_ceph(
        &mut self,
        query: CephQuery,
        subject: &ObjectRef,
        connector: CephConnector<'_>,
    ) {
        let direct = self.method == Ok(BlockMethod::Ceph);
        // Behind a NetworkFence, a new block is checked against ceph-csi's config instead of Ceph.
        if query.daemons && self.storage.is_ceph() && self.method.is_ok() && !direct {
            self.monitors = ceph::monitor_addresses(&self.storage, connector.live).await;
        }
        if query.daemons && direct || query.blocklist {
            let ceph = connector.open(&self.storage).await;
            let found = async { query.run(&ceph?, direct).await }.await;
            self.ceph = Some(found.map_err(|error| error.wait(subject.clone(), &self.storage)));
        }
    }
}

/// Chooses how to block in `storage`, from `fencing.backend` and the installed CRDs and classes.
fn choose_method(
    lister: &impl Lister,
    objects: &NodeObjects,
    storage: &Storage,
    flags: &Flags,
) -> Result<BlockMethod, Wait> {
    let refuse = |reason: Reason, message| Err(reason.wait(objects.object_ref(), message));
    // No object has the empty key: this only asks whether the kind can be read.
    let served = lister.get::<NetworkFence>(&Key::default()).map(drop);
    let missing = matches!(&served, Err(wait) if wait.is(&Reason::KIND_MISSING));
    let backend = flags.get(&flags::BACKEND)?;
    if storage.is_ceph() && (backend == Backend::Ceph || backend == Backend::Auto && missing) {
        return Ok(BlockMethod::Ceph);
    }
    if missing {
        let message = format!("{storage}: the CRD {} is missing", NetworkFence::KIND);
        return refuse(reasons::NO_BACKEND, message);
    }
    served?;

    // A class for another cluster would confirm a fence that blocks nothing here.
    let mut classes = classes_of(lister, &storage.driver)?;
    classes.retain(|class| match class.cluster_id() {
        Some(cluster) => cluster == storage.cluster_id,
        None => !storage.is_ceph(),
    });
    if storage.is_ceph() {
        classes.truncate(1);
    }
    if !classes.is_empty() {
        let names = classes.iter().map(|class| class.name().into());
        Ok(BlockMethod::Classes(names.collect()))
    } else if storage.is_ceph() && storage.secret.is_some() && !storage.cluster_id.is_empty() {
        Ok(BlockMethod::Driver)
    } else {
        let message = format!(
            "{storage} has no NetworkFenceClass, and its volumes name no Secret or no clusterID"
        );
        refuse(reasons::NO_CREDENTIALS, message)
    }
}

/// The sidecars that can fence for `driver`. Those on a NotReady node are left out, because their
/// CSIAddonsNodes still say `Connected` for a while.
fn sidecars_of(lister: &impl Lister, driver: &str) -> Result<Vec<Arc<AddonsNode>>, Wait> {
    let mut sidecars = lister.find_optional(&AddonsNode::FENCING_FOR, &Key::cluster(driver))?;
    sidecars.retain(|sidecar| {
        let node = lister.get::<Node>(&Key::cluster(sidecar.node.clone()));
        node.ok().flatten().is_none_or(|node| node.is_ready())
    });
    Ok(sidecars)
}
