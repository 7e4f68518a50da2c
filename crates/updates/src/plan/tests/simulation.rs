//! Random histories of requests, failures, stale views and leaders that freeze or die.
//!
//! Each step is split into the requests that `apply` makes, and any of them may be delayed for a random
//! time. So any number of former leaders are at work at once.

mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use holdkeeper_api::k8s::Node;
use holdkeeper_api::updates::deckhouse as d8;
use holdkeeper_api::updates::handshake::{DONE, GRANTED, REQUESTED};
use holdkeeper_api::updates::{Phase, Progress};
use holdkeeper_api::{Text, View, Wait};
use serde_json::json;

use self::rules::Rules;
use super::world::World;
use crate::cache_reader::CacheReader;
use crate::ledger::{Ledger, Slot};
use crate::plan::{confirmation, reservations, rollouts};
use crate::protocol::has;
use crate::requester::HandshakeState;
use crate::step::{Action, NodePatch, Step};

/// A seed's histories branch off one trunk, so that each gets far without the cost of a whole one.
const BRANCHES: usize = 10;
/// Events on the trunk before any branch, on the trunk between two, and on each branch.
const OPENING: usize = 70;
const STRIDE: usize = 10;
const ENDING: usize = 20;
const NODES: [&str; 3] = ["a", "b", "c"];

type SeenLedger = Option<Arc<Ledger>>;

/// The next request of a step in flight.
#[derive(Clone)]
enum Task {
    Start(Step),
    ReadNodes(Step, SeenLedger),
    /// With the cluster as it was at the read.
    WriteLedger(SeenLedger, Box<Ledger>, Arc<World>),
    WriteNode(Box<Node>, NodePatch),
}

#[derive(Clone)]
struct Simulation {
    random: Rng,
    world: World,
    history: Vec<Arc<World>>,
    tasks: Vec<Task>,
    tokens: u32,
    granted: bool,
    /// Set if the group has zones, `oneReplicaAtATime` and `haltAfter`.
    rules: Option<Rules>,
}

#[test]
fn no_history_exceeds_a_budget_and_every_one_ends() {
    play_all(200, Simulation::new);
}

#[test]
fn no_history_breaks_the_zone_rule_the_replica_rule_or_a_halt() {
    play_all(50, |seed| {
        let mut simulation = Simulation::new(seed);
        simulation.rules = Some(Rules::set_up(&mut simulation.world, &mut simulation.random));
        // The rules hold nodes back, so a grant takes more events.
        simulation.run(OPENING);
        simulation
    });
}

fn play_all(seeds: usize, new: fn(u64) -> Simulation) {
    let play = move |seed| play(seed, new);
    if let Ok(seed) = std::env::var("HOLDKEEPER_SIMULATION_SEED") {
        play(seed.parse().unwrap());
        return;
    }
    let threads = thread::available_parallelism().unwrap().get();
    let with_grant: usize = thread::scope(|scope| {
        let share =
            |first| scope.spawn(move || (first..seeds).step_by(threads).map(play).sum::<usize>());
        let shares: Vec<_> = (0..threads).map(share).collect();
        shares.into_iter().map(|share| share.join().unwrap()).sum()
    });
    assert!(
        with_grant * 2 > seeds * BRANCHES,
        "only {with_grant} histories got as far as a grant"
    );
}

/// Plays the histories of one seed, and counts those with a grant while the faults lasted.
fn play(seed: usize, new: fn(u64) -> Simulation) -> usize {
    let outcome = std::panic::catch_unwind(move || {
        let mut trunk = new(seed as u64);
        let mut with_grant = 0;
        trunk.run(OPENING);
        for _ in 0..BRANCHES {
            trunk.run(STRIDE);
            let mut branch = trunk.clone();
            branch.random = trunk.random.fork();
            branch.run(ENDING);
            with_grant += usize::from(branch.granted);
            branch.world.clone().check_never_silent();
            branch.heal();
        }
        with_grant
    });
    outcome.unwrap_or_else(|_| panic!("HOLDKEEPER_SIMULATION_SEED={seed} fails"))
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let spec = json!({"maxUnavailable": random.u8(1..=2), "settle": "2s", "drain": {"timeout": "20s"}});
        let mut world = World::new(&[], spec);
        if random.bool() {
            world.set_group(
                "rack",
                json!({"nodeSelector": {"matchLabels": {"rack": "1"}}}),
            );
        }
        if random.u8(..3) == 0 {
            world.set_node_group(
                "worker",
                &json!({"update": {"maxConcurrent": 2}}),
                &json!({}),
            );
        }
        let mut simulation = Self {
            random,
            world,
            history: Vec::new(),
            tasks: Vec::new(),
            tokens: 0,
            granted: false,
            rules: None,
        };
        for node in NODES {
            simulation.create(node);
        }
        simulation
    }

    fn run(&mut self, events: usize) {
        for _ in 0..events {
            self.history.push(Arc::new(self.world.clone()));
            let node = NODES[self.random.usize(..NODES.len())];
            match self.random.u8(..100) {
                0..12 => self.ask(node),
                12..20 => self.play_requester(node),
                20 => self.world.set_ready(node, false),
                21 => self.world.fenced.extend([node.into()]),
                22..27 => self.recover(node),
                27 => self.withdraw(node),
                28 => self.create(node),
                29..32 => self.world.now += Duration::from_secs(self.random.u64(..15)),
                32 => self.tasks.retain(|_| self.random.bool()),
                33..38 => self.lead(),
                _ if self.random.usize(..=self.tasks.len()) == 0 => self.lead(),
                _ => self.advance(),
            }
            if let Some(rules) = &mut self.rules {
                rules.play(&mut self.world, &mut self.random, node);
            }
            self.check();
            self.granted |= !self.world.select(is_handed_over).is_empty();
        }
    }

    fn create(&mut self, node: &str) {
        self.world.add_node(node);
        self.world
            .workloads
            .pods
            .retain(|pod| pod.node.as_deref() != Some(node));
        self.world
            .label(node, "rack", if node < "c" { "1" } else { "2" });
        self.world.label(node, d8::GROUP, "worker");
        if self.random.u8(..3) == 0 {
            let name = self.world.nodes[node].meta.uid.to_string();
            let pod = self.world.add_pod(&name, node, "ReplicaSet/web");
            if self.random.u8(..4) == 0 {
                pod.meta
                    .lifecycle
                    .edit(|it| it.finalizers = vec!["stuck".into()]);
            }
        }
    }

    fn recover(&mut self, node: &str) {
        self.world.fenced.remove(node);
        self.world.set_ready(node, true);
    }

    fn ask(&mut self, name: &str) {
        let node = self.world.nodes[name].clone();
        if self.world.node_groups.is_empty() || self.random.bool() {
            if HandshakeState::of(&node) == HandshakeState::Free {
                self.tokens += 1;
                self.world
                    .annotate(name, REQUESTED, &self.tokens.to_string());
            }
        } else if !has(&node, d8::APPROVED) {
            self.world.edit(
                name,
                &NodePatch::default()
                    .set(d8::WAITING, "")
                    .set(d8::CHECKSUM, "old"),
            );
        }
    }

    fn withdraw(&mut self, name: &str) {
        if matches!(
            HandshakeState::of(&self.world.nodes[name]),
            HandshakeState::Requested(_)
        ) {
            self.world.unannotate(name, REQUESTED);
        }
    }

    fn play_requester(&mut self, name: &str) {
        let node = self.world.nodes[name].clone();
        if let HandshakeState::Granted(token) = HandshakeState::of(&node) {
            self.world.annotate(name, DONE, token);
        } else if has(&node, d8::DISRUPTION_APPROVED) {
            self.world.annotate(name, d8::CHECKSUM, "new");
        } else if has(&node, d8::APPROVED) {
            self.world.annotate(name, d8::DISRUPTION_REQUIRED, "");
        }
    }

    /// A leader plans. Each kind in its cache may lag by a different amount.
    fn lead(&mut self) {
        let mut past = || {
            let lag = if self.random.u8(..4) == 0 {
                self.random.usize(..self.history.len())
            } else {
                0
            };
            &self.history[self.history.len() - 1 - lag]
        };
        let mut view = World::clone(past());
        view.ledger.clone_from(&past().ledger);
        view.workloads.clone_from(&past().workloads);
        view.now = self.world.now;
        self.tasks
            .extend(view.plan().steps.into_iter().map(Task::Start));
    }

    /// Makes one request. Mostly it is the newest leader's, so that some tasks grow very old.
    fn advance(&mut self) {
        let last = self.tasks.len() - 1;
        let from = if self.random.u8(..4) == 0 {
            0
        } else {
            last.saturating_sub(1)
        };
        let next = match self.tasks.remove(self.random.usize(from..=last)) {
            Task::Start(step) => self.start(step),
            Task::ReadNodes(step, ledger) => self.read_nodes(&step, ledger),
            Task::WriteLedger(seen, ledger, read) => {
                let version =
                    |ledger: &SeenLedger| ledger.as_ref().map(|ledger| ledger.meta.version);
                if version(&seen) == version(&self.world.ledger) {
                    self.world.edit_ledger(|stored| *stored = *ledger);
                    self.check_reservation(&read.slots(), &read);
                    if self.rules.is_some() {
                        rules::check_ledger_write(&read, &self.world);
                    }
                }
                None
            }
            Task::WriteNode(node, edit) => {
                self.world.write(&node, &edit);
                None
            }
        };
        self.tasks.extend(next);
    }

    fn start(&mut self, step: Step) -> Option<Task> {
        match &step.action {
            Action::Evict(pod, replicas) => {
                let cache = &self.world.workloads;
                if (replicas.iter()).all(|(key, seen)| cache.get(key).as_ref() == Ok(seen)) {
                    rules::check_eviction(&self.world, pod);
                    self.world.evict(pod);
                }
            }
            Action::CheckHeartbeats => self.world.check_heartbeats(&step.node),
            Action::EndSettling(_, edit) => self.world.write(&step.node, edit),
            Action::Write(purpose, edit) if !purpose.is_irrevocable() => {
                self.world.write(&step.node, edit);
            }
            _ => return Some(Task::ReadNodes(step, self.world.ledger.clone())),
        }
        None
    }

    fn read_nodes(&self, step: &Step, ledger: SeenLedger) -> Option<Task> {
        let mut live = self.world.clone();
        live.ledger.clone_from(&ledger);
        let seen = ledger.as_deref().cloned().unwrap_or_default();
        let (name, mut next) = (&step.node.key().name, seen.clone());
        let node = live.nodes.get(name).map(Arc::as_ref);
        match &step.action {
            Action::Write(purpose, _) => {
                let plan = live.plan_live();
                let (node, edit) = confirmation(&plan, &step.node, *purpose)?;
                return Some(Task::WriteNode(Box::new(node.clone()), edit.clone()));
            }
            Action::Reserve(_) => {
                let plan = live.plan_live();
                next.rollouts = rollouts(&plan).unwrap_or(&seen.rollouts).clone();
                reservations(&plan).for_each(|(name, slot)| next.reserve(name, slot));
            }
            Action::Record(_) => next.rollouts.clone_from(rollouts(&live.plan_live())?),
            Action::Restore(slot) if !seen.slots.contains_key(name) && !slot.is_spent(node) => {
                next.slots.insert(name.clone(), slot.clone());
            }
            Action::Free if seen.slots.get(name)?.is_spent(node) => next.free(name, live.now),
            _ => return None,
        }
        (next != seen).then(|| Task::WriteLedger(ledger, Box::new(next), Arc::new(live)))
    }

    /// Each NodeUpdateGroup's limit, and those of its nodes that `pick` picks.
    fn usage(&self, pick: impl Fn(&Node) -> bool) -> Vec<(usize, Vec<&str>)> {
        let groups = self.world.groups.iter();
        groups
            .map(|group| {
                let picked = self
                    .world
                    .select(|node| group.spec.selects(node) && pick(node));
                (group.spec.max_unavailable.of(NODES.len()), picked)
            })
            .collect()
    }

    fn is_taken(&self, node: &Node) -> bool {
        let slot = self
            .world
            .ledger
            .as_ref()
            .and_then(|ledger| ledger.slots.get(node.name()));
        node.unschedulable
            || is_handed_over(node)
            || slot.is_some_and(|slot| slot.uid == node.meta.uid)
    }

    fn check(&mut self) {
        if let Some(rules) = &mut self.rules {
            rules.check(&self.world);
        }
        for (limit, taken) in self.usage(|node| self.is_taken(node)) {
            assert!(
                taken.len() <= limit,
                "{taken:?} are taken, with a limit of {limit}"
            );
        }
        for pod in &self.world.workloads.pods {
            let node = &self.world.nodes[pod.node.as_deref().unwrap()];
            assert!(
                !has(node, GRANTED) && !has(node, d8::DISRUPTION_APPROVED),
                "{} was granted undrained",
                node.name()
            );
        }
    }

    /// A reservation for a Ready node must leave room for those that were NotReady when it was decided.
    fn check_reservation(&self, before: &BTreeMap<Text, Slot>, read: &World) {
        let not_ready = read.select(|node| !node.is_ready() || read.fenced.contains(node.name()));
        let not_ready = BTreeSet::from_iter(not_ready);
        let slots = self.world.slots();
        let is_new = |name: &&str| {
            slots.contains_key(*name) && !before.contains_key(*name) && !not_ready.contains(*name)
        };
        for (limit, down) in
            self.usage(|node| self.is_taken(node) || not_ready.contains(node.name()))
        {
            assert!(
                down.len() <= limit || !down.iter().any(is_new),
                "{down:?} are down, with a limit of {limit}"
            );
        }
    }

    /// With the faults over, every request is served, although former leaders still wake up.
    fn heal(&mut self) {
        for node in NODES {
            self.recover(node);
        }
        self.world
            .workloads
            .pods
            .retain(|pod| pod.meta.lifecycle.finalizers.is_empty());
        for _ in 0..300 {
            if let Some(rules) = &mut self.rules {
                rules.repair(&mut self.world);
            }
            let plan = self.world.plan();
            if self.world.take(&plan) {
                self.check();
                self.world.now += Duration::from_secs(2);
            } else if self.tasks.is_empty() && self.world.having(Progress::ANNOTATION).is_empty() {
                let open = self.world.select(|node| {
                    self.is_taken(node) || has(node, REQUESTED) || has(node, d8::WAITING)
                });
                return assert_eq!((open, self.world.slots().len()), (vec![], 0));
            } else {
                while !self.tasks.is_empty() {
                    self.advance();
                    self.check();
                }
                self.world.now += Duration::from_secs(15);
            }
            for node in NODES {
                self.play_requester(node);
            }
        }
        panic!("the history does not end: {:#?}", self.world.nodes);
    }
}

impl World {
    /// Lets time pass with no repair and no requester. Each open update must then have a wait with a
    /// remedy, and in the end one of them must need a person.
    fn check_never_silent(mut self) {
        let since = self.now;
        let mut waits = Vec::new();
        for pause in [0, 60, 7200, 7200] {
            self.now += Duration::from_secs(pause);
            let mut plan = self.plan();
            for _ in 0..30 {
                if !self.take(&plan) {
                    break;
                }
                plan = self.plan();
            }
            let reports = plan.reports.into_iter();
            waits = reports.flat_map(|report| report.waits).collect();
            let open = self.select(|node| {
                let keys = [REQUESTED, d8::WAITING, d8::APPROVED, Progress::ANNOTATION];
                keys.into_iter().any(|key| has(node, key))
            });
            for node in &open {
                let is_about = |wait: &Wait| wait.subject.name == *node && !wait.remedy.is_empty();
                assert!(waits.iter().any(is_about), "{node} is silent: {waits:#?}");
            }
            // A node that settles awaits an evicted replica by name, also before that exists again.
            let is_settling = |wait: &Wait| self.phase(&wait.subject.name) == Some(Phase::Settling);
            let others = waits
                .iter()
                .filter(|it| it.subject.kind != "Node" || !is_settling(it));
            for blocker in others.filter_map(|wait| wait.blocker.as_ref()) {
                let mut pods = self.workloads.pods.iter();
                let is_gone = blocker.kind == "Pod" && pods.all(|pod| pod.name() != blocker.name);
                assert!(!is_gone, "{blocker} is named, and is gone");
            }
        }
        let is_concern = |wait: &mut Wait| {
            wait.set_since(since);
            wait.needs_person(self.now)
        };
        assert!(
            waits.is_empty() || waits.iter_mut().any(is_concern),
            "nothing needs a person: {waits:#?}"
        );
    }
}

fn is_handed_over(node: &Node) -> bool {
    has(node, GRANTED) || has(node, d8::APPROVED)
}
