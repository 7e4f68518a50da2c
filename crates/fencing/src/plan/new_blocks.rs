//! Decides which addresses to block for a node, and which must not be blocked.

use std::collections::BTreeSet;
use std::net::IpAddr;

use holdkeeper_api::fencing::{Block, BlockState, BlockedEntry, Entry, Fence, Phase, Route};
use holdkeeper_api::{ObjectRef, Text, View, Wait};
use jiff::Timestamp;

use super::names::derive_name;
use crate::ceph::CephState;
use crate::observe::{BlockMethod, NodeState, StorageSystem, hosts_of};
use crate::reasons;

/// The blocks that a fence still needs, and what they leave out.
#[derive(Debug, Default)]
pub struct BlockPlan {
    /// The blocks that are still to be recorded.
    pub additions: Vec<Block>,
    /// Why the node could reach its storage even with those blocks.
    pub gaps: Vec<Wait>,
    /// Waits that are only for information.
    pub remarks: Vec<Wait>,
    /// The Ceph daemons that the additions cut off. They are known only until the additions are
    /// recorded, because Ceph is not asked for its daemons after that.
    pub side_effects: Vec<Wait>,
    /// In a preview: whether the machine would be powered off.
    pub powers_off: bool,
}

/// What a new fence of the node would block. A NetworkFence for which no sidecar is connected
/// counts as a gap.
pub fn preview_blocks(state: &NodeState) -> BlockPlan {
    let mut plan = plan_blocks(state, None);
    let objects = &state.objects;
    for system in &state.systems {
        let needs_sidecar =
            |b: &Block| b.storage.is(&system.storage) && b.network_fence().is_some();
        if !plan.additions.iter().any(needs_sidecar) {
            continue;
        }
        let driver = &system.storage.driver;
        let gap = match system.sidecars.as_deref() {
            Err(wait) => wait.clone(),
            Ok([]) => {
                let message = format!("{driver} has no connected sidecar that can fence");
                reasons::NO_SIDECAR.wait(objects.object_ref(), message)
            }
            Ok(sidecars) => {
                if sidecars.iter().all(|sidecar| sidecar.node == objects.name) {
                    let message = format!(
                        "{driver} can fence only from this node, so a fence would wait for its controller plugin to move"
                    );
                    let remark = reasons::SIDECAR_ON_NODE.wait(objects.object_ref(), message);
                    plan.remarks.push(remark);
                }
                continue;
            }
        };
        plan.gaps.push(gap);
        plan.additions.retain(|block| !needs_sidecar(block));
    }
    plan
}

/// The blocks that `fence` lacks. Without a fence, all that the node needs.
pub fn plan_blocks(state: &NodeState, fence: Option<&Fence>) -> BlockPlan {
    let mut planner = BlockPlanner {
        state,
        fence,
        subject: state.objects.object_ref(),
        plan: BlockPlan::default(),
    };
    if state.needs_block() {
        let hosts = planner.hosts();
        for system in &state.systems {
            planner.plan_system(system, &hosts);
        }
    }
    let mut plan = planner.plan;
    plan.gaps.extend_from_slice(&state.objects.usage.unknown);
    for waits in [&mut plan.gaps, &mut plan.remarks, &mut plan.side_effects] {
        let mut seen = BTreeSet::new();
        waits.retain(|wait| seen.insert(wait.message.clone()));
    }
    plan
}

/// The wait if another node, Holdkeeper or a Ceph daemon on another machine uses `address`, which
/// then must not be blocked whole.
pub fn address_in_use(state: &NodeState, system: &StorageSystem, address: IpAddr) -> Option<Wait> {
    let in_use = |user: &dyn std::fmt::Display| {
        let message = format!("{address} is not blocked whole, since {user} uses it");
        reasons::ADDRESS_IN_USE.wait(state.objects.object_ref(), message)
    };
    if let Some(other_user) = state.other_users.get(&address) {
        Some(in_use(other_user).behind(other_user.clone()))
    } else if state.own_addresses.contains(&address) {
        Some(in_use(&"Holdkeeper"))
    } else {
        let daemon = daemon_at(system, address).filter(|_| !is_on_node(state, address));
        daemon.map(|daemon| in_use(&format_args!("Ceph's {daemon}")))
    }
}

pub(super) fn is_lifted(fence: &Fence) -> bool {
    let mut blocks = fence.status.details.blocks.iter();
    blocks.all(|block| block.state == BlockState::Lifted)
}

fn daemon_at(system: &StorageSystem, address: IpAddr) -> Option<&str> {
    let ceph = system.ceph.as_ref().and_then(|it| it.as_ref().ok());
    let live = ceph.and_then(|ceph| ceph.daemons.get(&address));
    let configured = system.monitors.contains(&address).then_some("monitor");
    live.map(String::as_str).or(configured)
}

/// Whether the Node's status lists `address`. The annotation is not used: it may name a gateway
/// that other machines share.
fn is_on_node(state: &NodeState, address: IpAddr) -> bool {
    let mut hosts = state.objects.node.iter().flat_map(|node| node.hosts());
    hosts.any(|host| host == address)
}

struct BlockPlanner<'a> {
    state: &'a NodeState,
    fence: Option<&'a Fence>,
    subject: ObjectRef,
    plan: BlockPlan,
}

impl<'a> BlockPlanner<'a> {
    fn recorded(&self) -> &'a [Block] {
        self.fence.map_or(&[], |fence| &fence.status.details.blocks)
    }

    /// The addresses to block. Problems with their sources are added to the plan.
    fn hosts(&mut self) -> BTreeSet<IpAddr> {
        if let Some(fence) = self.fence.filter(|fence| !fence.spec.addresses.is_empty()) {
            return hosts_of(&fence.spec.addresses).unwrap_or_else(|error| {
                let message = format!("spec.addresses: {error}");
                let gap = reasons::INVALID_ADDRESS.wait(fence.object_ref(), message);
                self.plan.gaps.push(gap);
                BTreeSet::new()
            });
        }
        let problems = &self.state.address_problems;
        let hosts = self.state.knowledge.hosts();
        self.plan.gaps.extend(problems.iter().cloned());
        if hosts.is_empty() && problems.is_empty() && self.recorded().is_empty() {
            let message = "no storage address is known for the node";
            let gap = reasons::NO_ADDRESS.wait(self.subject.clone(), message);
            self.plan.gaps.push(gap);
        }
        let sightings = self.state.knowledge.sightings.values();
        for excluded in sightings.flat_map(|sighting| &sighting.excluded) {
            let message = format!("{} is left out: {}", excluded.address, excluded.reason);
            let remark = reasons::EXCLUDED.wait(self.subject.clone(), message);
            self.plan.remarks.push(remark);
        }
        hosts
    }

    fn plan_system(&mut self, system: &StorageSystem, hosts: &BTreeSet<IpAddr>) {
        let blocks = self.recorded().iter();
        let blocks = blocks.filter(|block| block.storage.is(&system.storage));
        let blocked: BTreeSet<Entry> = blocks.flat_map(Block::entries).collect();
        let mut unblocked = hosts.clone();
        unblocked.retain(|host| !blocked.contains(&Entry::whole(*host)));
        if unblocked.is_empty() && !blocked.is_empty() {
            return;
        }
        let ceph = match (&system.method, &system.ceph) {
            (Err(gap), _) | (Ok(BlockMethod::Ceph), Some(Err(gap))) => {
                return self.plan.gaps.push(gap.clone());
            }
            (Ok(BlockMethod::Ceph), Some(Ok(ceph))) => Some(ceph),
            (Ok(BlockMethod::Ceph), None) if unblocked.is_empty() => return,
            (Ok(BlockMethod::Ceph), None) => {
                // Ceph is not asked about a node that may not be fenced.
                let message = "the node is Ready, so no more addresses are blocked";
                let gap = reasons::NODE_READY.wait(self.subject.clone(), message);
                return self.plan.gaps.push(gap);
            }
            (Ok(_), _) => None,
        };

        let mut entries = Vec::new();
        for address in unblocked {
            entries.extend(self.entries_for(system, address, ceph.is_some()));
        }
        entries.retain(|entry| !blocked.contains(entry));
        if !entries.is_empty() {
            self.add_blocks(system, ceph, &entries);
        }
    }

    /// The entries to block for `address`: all of it, or only the node's clients if it is shared.
    fn entries_for(&mut self, system: &StorageSystem, address: IpAddr, direct: bool) -> Vec<Entry> {
        let state = self.state;
        let mut releasing = state.overlapping.iter().filter(|other| {
            let is_lifting =
                other.phase() == Phase::Releasing || !other.keeps_blocks() && !is_lifted(other);
            is_lifting && other.entries().any(|e| e.address == address)
        });
        if let Some(other) = releasing.next().filter(|_| self.fence.is_some()) {
            let message = format!("another fence is lifting its block of {address}");
            let gap = reasons::OTHER_RELEASE.wait(self.subject.clone(), message);
            self.plan.gaps.push(gap.behind(other.object_ref()));
            return Vec::new();
        }
        let Some(gap) = address_in_use(state, system, address) else {
            if let Some(daemon) = daemon_at(system, address) {
                let message = format!("blocking {address} also cuts off Ceph's {daemon}");
                let effect = reasons::LOCAL_DAEMON.wait(self.subject.clone(), message);
                self.plan.side_effects.push(effect);
            }
            return vec![Entry::whole(address)];
        };
        self.plan.gaps.push(gap);

        // Single clients can still be blocked. The gap stays, since a new client has a new nonce.
        let sighting = state.knowledge.sightings.get(&system.storage.cluster_id);
        let clients = sighting.iter().flat_map(|sighting| &sighting.clients);
        let clients = clients.filter(|client| {
            direct
                && client.address == address
                && client.nonce.is_some()
                && !state.others_clients.contains(client)
        });
        clients.copied().collect()
    }

    fn add_blocks(&mut self, system: &StorageSystem, ceph: Option<&CephState>, entries: &[Entry]) {
        let classes: Vec<Option<Text>> = match &system.method {
            Ok(BlockMethod::Classes(classes)) => classes.iter().cloned().map(Some).collect(),
            _ => vec![None],
        };
        for class in classes {
            let number = self.recorded().len() + self.plan.additions.len();
            let uid = self.fence.map(|fence| fence.meta.uid.clone());
            let seed = format!("{} {number}", uid.unwrap_or_default());
            let via = match ceph {
                Some(ceph) => Route::Ceph {
                    fsid: ceph.fsid.clone(),
                },
                None => Route::NetworkFence {
                    name: derive_name(&self.state.objects.name, &seed),
                    class,
                },
            };
            let entries = entries.iter().map(|&entry| BlockedEntry {
                entry,
                prior_expiry: ceph.and_then(|ceph| self.prior_expiry(&via, ceph, entry)),
            });
            let block = Block {
                storage: system.storage.clone(),
                entries: entries.collect(),
                via,
                state: BlockState::Planned,
            };
            self.plan.additions.push(block);
        }
    }

    /// When `entry` would expire if no fence of ours held it.
    fn prior_expiry(&self, via: &Route, ceph: &CephState, entry: Entry) -> Option<Timestamp> {
        let fences = self.state.overlapping.iter();
        let blocks = fences.flat_map(|fence| &fence.status.details.blocks);
        let blocks = blocks.filter(|block| block.via == *via);
        let mut held = blocks.flat_map(|block| &block.entries);
        match held.find(|blocked| blocked.entry == entry) {
            Some(ours) => ours.prior_expiry,
            None => ceph.blocklist.get(&entry).copied(),
        }
    }
}
