//! Zones, `oneReplicaAtATime` and halting in the simulation: their events, and what must hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use holdkeeper_api::k8s::{Node, Pod};
use holdkeeper_api::updates::handshake::FAILED;
use holdkeeper_api::updates::{Phase, Progress};
use holdkeeper_api::{Text, Uid, Version, View};

use crate::plan::tests::world::World;
use crate::requester::HandshakeState;

const REPLICAS: [&str; 2] = ["db-0", "db-1"];

#[derive(Clone, Default)]
pub struct Rules {
    resumes: u32,
    /// The attempts that were reported as failed, and that the ledger has not shown as that yet.
    unrecorded: BTreeMap<Text, (Uid, Version)>,
}

impl Rules {
    /// Adds the rules to the group, with a budget that alone would let every node go.
    pub fn set_up(world: &mut World, random: &mut Rng) -> Self {
        world.groups.retain(|group| group.name() == "db");
        let spec = &mut Arc::make_mut(&mut world.groups[0]).spec;
        spec.max_unavailable = serde_json::json!(3).try_into().unwrap();
        spec.topology_key = (random.u8(..3) > 0).then(|| "rack".into());
        spec.one_replica_at_a_time = true;
        spec.halt_after = Some(random.u8(1..=2));
        world.add_stateful_set("db", &["a", "b"]);
        Self::default()
    }

    /// Perhaps plays one more event.
    pub fn play(&mut self, world: &mut World, random: &mut Rng, name: &str) {
        match random.u8(..40) {
            0..10 => replace_replica(world, name),
            10 => self.fail(world, name),
            11 if world.rollout().halted_at.is_some() => self.resume(world),
            _ => {}
        }
    }

    fn fail(&mut self, world: &mut World, name: &str) {
        let node = world.nodes[name].clone();
        if let HandshakeState::Granted(token) = HandshakeState::of(&node)
            && let Ok(Some(progress)) = Progress::of(&node)
            && progress.phase == Phase::Granted
            && !node.meta.annotations.contains(FAILED)
        {
            world.annotate(name, FAILED, token);
            self.unrecorded
                .insert(name.into(), (node.meta.uid.clone(), progress.ticket));
        }
    }

    fn resume(&mut self, world: &mut World) {
        self.resumes += 1;
        world.resume(&self.resumes.to_string());
    }

    /// What a person and the StatefulSet's controller do once the faults are over.
    pub fn repair(&mut self, world: &mut World) {
        if world.rollout().halted_at.is_some() {
            self.resume(world);
        }
        for node in world.names() {
            replace_replica(world, &node);
        }
    }

    pub fn check(&mut self, world: &World) {
        let slots = world.slots();
        let holds = |node: &Node| {
            slots
                .get(node.name())
                .is_some_and(|it| it.uid == node.meta.uid)
        };
        let taken = world.select(|node| holds(node) || node.unschedulable);
        if world.groups[0].spec.topology_key.is_some() {
            let zones: BTreeSet<_> = taken.iter().map(|node| zone(world, node)).collect();
            assert!(zones.len() <= 1, "{taken:?} are in two zones");
        }

        let rollout = world.rollout();
        self.unrecorded.retain(|name, (uid, ticket)| {
            let mut recorded = rollout.failures.iter().chain(&rollout.cleared_failures);
            let is_open =
                world.nodes[name].meta.uid == *uid && !recorded.any(|it| it.ticket == *ticket);
            assert!(
                !is_open || slots.contains_key(name),
                "the failure of {name} is lost"
            );
            is_open
        });
    }
}

/// Checks a write to the ledger, whose author saw the cluster as `read`.
pub fn check_ledger_write(read: &World, after: &World) {
    let (old, new) = (read.rollout(), after.rollout());
    let is_lifted = old.halted_at.is_some() && new.halted_at.is_none();
    assert!(
        !is_lifted || old.last_resume != new.last_resume,
        "the halt was lifted by no resume"
    );

    let (before, slots) = (read.slots(), after.slots());
    let is_waiting = |name: &Text| read.phase(name) == Some(Phase::Waiting);
    for name in (slots.keys()).filter(|name| !before.contains_key(*name) && is_waiting(name)) {
        assert!(
            new.halted_at.is_none(),
            "{name} got a slot in a halted group"
        );
        let has_replica = |node: &str| replicas(read).any(|pod| pod.node.as_deref() == Some(node));
        for (other, slot) in slots.iter().filter(|(other, _)| *other != name) {
            let recorded = slot.stateful_sets.iter().flatten().next().is_some();
            let is_shared = has_replica(name) && (has_replica(other) || recorded);
            assert!(!is_shared, "{name} and {other} share a StatefulSet");
        }
    }
}

/// An eviction must leave the StatefulSet a replica.
pub fn check_eviction(world: &World, evicted: &Pod) {
    let is_replica = replicas(world).any(|pod| pod.meta.uid == evicted.meta.uid);
    assert!(
        !is_replica || replicas(world).count() > 1,
        "the last replica is evicted"
    );
}

fn replicas(world: &World) -> impl Iterator<Item = &Arc<Pod>> {
    (world.workloads.pods.iter()).filter(|pod| REPLICAS.contains(&pod.name()))
}

/// Starts a missing replica on the node, if that takes pods.
fn replace_replica(world: &mut World, node: &str) {
    let is_missing = |name: &&str| replicas(world).all(|pod| pod.name() != *name);
    if let Some(name) = REPLICAS.into_iter().find(is_missing)
        && !world.nodes[node].unschedulable
        && !world.granted().contains(&node)
    {
        world.add_pod(name, node, "StatefulSet/db");
    }
}

fn zone<'a>(world: &'a World, node: &str) -> Option<&'a str> {
    world.nodes[node].meta.labels.get("rack")
}
