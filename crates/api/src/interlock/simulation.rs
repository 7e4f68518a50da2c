//! The four controllers' interlock decisions, interleaved one request at a time, with stale caches,
//! crashes, and a schedule that is always due. What a controller does between two decisions is a model.

use std::sync::Arc;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::*;
use crate::backups::{BackupKind, BackupSchedule, ClaimRef, Part, PartState, Run};
use crate::k8s::{Claim, ClaimPhase, Pod, Readiness};
use crate::updates::{Phase, Protocol};
use crate::volumes::VersionedAnnotation;
use crate::{Key, Meta, Uid};

const NODES: usize = 3;
/// Far below the bounds between runs and expansions, so that no timeout can hide a deadlock.
const MAX_SECONDS: i64 = 3 * 3600;
const FLAGS: [(&str, &str); 6] = [
    ("volumes.wait-for-snapshot", "1d"),
    ("backups.wait-for-expansion", "1d"),
    ("updates.wait-for-backup", "5m"),
    ("updates.wait-for-volumes", "1d"),
    ("updates.wait-for-restore", "1d"),
    ("fencing.wait-for-reboot", "10m"),
];

/// The API objects that one controller may see late.
#[derive(Clone)]
struct Objects {
    claims: [Arc<Claim>; NODES],
    schedule: Arc<BackupSchedule>,
}

/// How far a controller has come within one step. A crash forgets it.
#[derive(Clone, Copy, Default, PartialEq)]
enum StepProgress {
    #[default]
    Nothing,
    Recorded,
    Checked,
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Asked,
    Reserved(Timestamp, StepProgress),
    Down { for_good: bool },
    Over,
}

#[derive(Clone, Copy, PartialEq)]
enum Restore {
    /// It begins to mark the claims at this time.
    Due(Timestamp),
    Swapping,
    Over,
}

/// The state of one node, which has one pod and one claim.
struct SimulatedNode {
    node: Node,
    pod: Arc<Pod>,
    grows_from: Timestamp,
    growing: StepProgress,
    snapshotting: StepProgress,
    being_cut: bool,
    update: Update,
    /// Whether nothing was in the drain's way at some time since the node's slot was reserved.
    was_unblocked: bool,
}

struct World {
    rng: Rng,
    flags: Flags,
    now: Timestamp,
    live: Objects,
    /// What the volumes, backups and updates controllers have in their caches.
    caches: [Objects; 3],
    nodes: [SimulatedNode; NODES],
    restore: Restore,
    runs_finished: u32,
    yields: u32,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let meta = |name: String| Meta {
            key: Key::new("shop", name),
            ..Meta::default()
        };
        let size = "1Gi".parse().unwrap();
        let claim = |index| Claim {
            meta: meta(format!("data-{index}")),
            phase: ClaimPhase::Bound,
            requested: size,
            capacity: size,
            ..Claim::default()
        };
        let schedule = json!({
            "metadata": {"namespace": "shop", "name": "always"},
            "spec": {"schedule": "@every 1s", "snapshots": {"allClaims": true}},
        });
        let live = Objects {
            claims: std::array::from_fn(|index| Arc::new(claim(index))),
            schedule: serde_json::from_value(schedule).unwrap(),
        };
        let nodes = std::array::from_fn(|index| SimulatedNode {
            node: Node::default(),
            pod: Arc::new(Pod {
                meta: meta(format!("db-{index}")),
                claims: [format!("data-{index}").into()].into(),
                ..Pod::default()
            }),
            grows_from: Timestamp::from_second(rng.i64(0..200)).unwrap(),
            growing: StepProgress::Nothing,
            snapshotting: StepProgress::Nothing,
            being_cut: false,
            update: Update::Asked,
            was_unblocked: false,
        });
        Self {
            restore: Restore::Due(Timestamp::from_second(rng.i64(0..300)).unwrap()),
            rng,
            flags: Flags::from(FLAGS),
            now: Timestamp::UNIX_EPOCH,
            caches: [live.clone(), live.clone(), live.clone()],
            live,
            nodes,
            runs_finished: 0,
            yields: 0,
        }
    }

    fn step(&mut self) {
        self.now += SignedDuration::from_secs(1);
        let index = self.rng.usize(..NODES);
        match self.rng.u8(..100) {
            0..25 => self.volumes(index),
            25..50 => self.backups(index),
            50..65 => self.updates(index),
            65..70 => self.fencing(index),
            70..76 => self.restore(index),
            76..89 => self.drivers(index),
            89..99 => self.caches[index] = self.live.clone(),
            _ => self.crash(),
        }
        for index in 0..NODES {
            let clash = self.nodes[index].being_cut && self.live.claims[index].is_expanding();
            assert!(!clash, "a claim is expanded while its snapshot is cut");
            let is_busy = self.nodes[index].being_cut || self.live.claims[index].is_expanding();
            assert!(
                !is_busy || self.restore != Restore::Swapping,
                "a busy claim is swapped"
            );
            if self.nodes[index].was_unblocked
                || !matches!(self.nodes[index].update, Update::Reserved(..))
            {
                continue;
            }
            let is_free = self.surroundings(index, &self.live).check(
                &Node::default().object_ref(),
                &self.flags,
                None,
                self.now,
            );
            self.nodes[index].was_unblocked = is_free.is_ok();
        }
    }

    fn volumes(&mut self, index: usize) {
        let (claim, now) = (self.live.claims[index].clone(), self.now);
        if now < self.nodes[index].grows_from || claim.requested.to_string() == "2Gi" {
            return;
        }
        // The mark is on the claim, so a write that was planned without it conflicts.
        if Restoring::of(&*claim, now).is_some() {
            self.nodes[index].growing = StepProgress::Nothing;
            return self.annotate::<Intent>(index, None);
        }
        let progress = self.nodes[index].growing;
        let seen = if progress == StepProgress::Nothing {
            &self.caches[0]
        } else {
            &self.live
        };
        let decision = growth(
            &claim,
            cut_of(claim.key(), [&*seen.schedule], now),
            &self.flags,
            now,
        );
        let (intent, next) = match (progress, decision.unwrap()) {
            (StepProgress::Checked, _) | (_, Growth::Go) => (None, StepProgress::Nothing),
            (_, Growth::Yield(intent, _)) => (Some(intent), StepProgress::Nothing),
            (StepProgress::Nothing, Growth::Announce(intent)) => {
                (Some(intent), StepProgress::Recorded)
            }
            (StepProgress::Recorded, Growth::Announce(intent)) => {
                (Some(intent), StepProgress::Checked)
            }
        };
        self.yields +=
            u32::from(progress == StepProgress::Recorded && next == StepProgress::Nothing);
        self.nodes[index].growing = next;
        self.annotate(index, intent);
        if intent.is_none() {
            Arc::make_mut(&mut self.live.claims[index]).requested = "2Gi".parse().unwrap();
        }
    }

    fn annotate<R: VersionedAnnotation>(&mut self, index: usize, record: Option<R>) {
        let annotations = &mut Arc::make_mut(&mut self.live.claims[index]).meta.annotations;
        let others = annotations.iter().filter(|(key, _)| *key != R::ANNOTATION);
        let record = record.map(|it| it.encode());
        *annotations = others
            .chain(record.as_deref().map(|it| (R::ANNOTATION, it)))
            .collect();
    }

    /// One restore of all claims. It marks one claim at a time.
    fn restore(&mut self, index: usize) {
        let now = self.now;
        match self.restore {
            Restore::Due(from) if from <= now => {
                let (claims, schedule) = (&self.live.claims, &*self.live.schedule);
                let has_run = claims
                    .iter()
                    .any(|it| cut_of(it.key(), [schedule], now).is_some());
                let stage = if has_run {
                    Stage::Waiting
                } else {
                    Stage::Starting
                };
                let is_free = |claim: &Arc<Claim>| {
                    Restoring::of(&**claim, now).is_some_and(|mark| mark.stage == Stage::Starting)
                        && against_snapshot(claim, true, now).is_none()
                };
                if !has_run && claims.iter().all(is_free) {
                    self.restore = Restore::Swapping;
                } else {
                    self.annotate(
                        index,
                        Some(Restoring::new("r".into(), stage, Timestamp::MAX)),
                    );
                }
            }
            Restore::Swapping if self.rng.u8(..4) == 0 => self.restore = Restore::Over,
            Restore::Over => self.annotate::<Restoring>(index, None),
            _ => {}
        }
    }

    fn backups(&mut self, index: usize) {
        let (now, subject) = (self.now, self.live.schedule.object_ref());
        let runs = &mut Arc::make_mut(&mut self.live.schedule).status.details.runs;
        let Some(run) = runs.first_mut() else {
            if self.caches[1].claims.iter().all(|claim| {
                against_run(claim, true, now).is_none() && Restoring::of(&**claim, now).is_none()
            }) {
                runs.push(run_of(&self.live.claims, now));
            }
            return;
        };
        let (state, part) = (&mut self.nodes[index], &mut run.parts[index]);
        match (part.state, state.snapshotting) {
            (PartState::Planned, StepProgress::Checked) => {
                (part.state, state.being_cut, state.snapshotting) =
                    (PartState::Created, true, StepProgress::Nothing);
            }
            (PartState::Planned, _)
                if against_snapshot(&self.live.claims[index], true, now).is_none()
                    && Restoring::check_snapshot(&subject, &self.live.claims[index], now)
                        .is_ok() =>
            {
                state.snapshotting = StepProgress::Checked;
            }
            (PartState::Created, _) if !state.being_cut => part.state = PartState::Cut,
            _ => {}
        }
        if run.parts.iter().all(|part| part.state == PartState::Cut) {
            runs.clear();
            self.runs_finished += 1;
        }
    }

    fn updates(&mut self, index: usize) {
        let now = self.now;
        let is_idle = |state: &SimulatedNode| matches!(state.update, Update::Asked | Update::Over);
        self.nodes[index].update = match self.nodes[index].update {
            Update::Asked if self.nodes.iter().all(is_idle) => {
                self.nodes[index].was_unblocked = false;
                Update::Reserved(now, StepProgress::Nothing)
            }
            Update::Reserved(since, StepProgress::Checked) => {
                let state = &mut self.nodes[index];
                let ran_out = !DRAIN_FOR_BACKUP.applies(&self.flags, Some(since), now);
                assert!(
                    state.was_unblocked || ran_out,
                    "a drain starts amid work that came first"
                );
                let granted = Progress::new(&state.node, Protocol::Holdkeeper, "t", now)
                    .entering(Phase::Granted, now);
                state.node.meta.annotations = [(Progress::ANNOTATION, granted.encode())]
                    .into_iter()
                    .collect();
                state.node.readiness = Readiness::new(false, now);
                Update::Down {
                    for_good: self.rng.u8(..4) == 0,
                }
            }
            Update::Reserved(since, progress) => {
                let (seen, next) = match progress {
                    StepProgress::Nothing => (&self.caches[2], StepProgress::Recorded),
                    _ => (&self.live, StepProgress::Checked),
                };
                let verdict = self.surroundings(index, seen).check(
                    &Node::default().object_ref(),
                    &self.flags,
                    Some(since),
                    now,
                );
                Update::Reserved(since, verdict.map_or(StepProgress::Nothing, |()| next))
            }
            unchanged => unchanged,
        };
    }

    fn fencing(&mut self, index: usize) {
        let state = &mut self.nodes[index];
        if matches!(state.update, Update::Down { .. })
            && automatic_fence(&state.node, &self.flags, self.now).is_ok()
        {
            let down = self
                .now
                .duration_since(state.node.readiness.since().unwrap());
            assert!(
                down >= SignedDuration::from_mins(10),
                "a rebooting node is fenced"
            );
            state.update = Update::Over;
        }
    }

    fn drivers(&mut self, index: usize) {
        match self.rng.u8(..3) {
            0 => self.nodes[index].being_cut = false,
            1 => {
                let claim = Arc::make_mut(&mut self.live.claims[index]);
                claim.capacity = claim.requested;
            }
            _ if self.nodes[index].update == (Update::Down { for_good: false }) => {
                self.nodes[index].update = Update::Over;
            }
            _ => {}
        }
    }

    fn crash(&mut self) {
        for state in &mut self.nodes {
            (state.growing, state.snapshotting) = Default::default();
            if let Update::Reserved(_, progress) = &mut state.update {
                *progress = StepProgress::Nothing;
            }
        }
    }

    fn surroundings(&self, index: usize, seen: &Objects) -> Surroundings {
        Surroundings {
            pods: vec![self.nodes[index].pod.clone()],
            claims: Ok(vec![seen.claims[index].clone()]),
            schedules: Ok(vec![seen.schedule.clone()]),
            ..Surroundings::default()
        }
    }

    fn is_done(&self) -> bool {
        self.live
            .claims
            .iter()
            .all(|claim| claim.capacity.to_string() == "2Gi")
            && self.restore == Restore::Over
            && self.nodes.iter().all(|state| state.update == Update::Over)
    }

    fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            assert!(self.now.as_second() < MAX_SECONDS, "{what} never finishes");
            self.step();
        }
    }
}

fn run_of(claims: &[Arc<Claim>], now: Timestamp) -> Run {
    let part = |claim: &Arc<Claim>| Part {
        name: claim.name().into(),
        state: PartState::Planned,
        claims: vec![ClaimRef {
            name: claim.name().into(),
            uid: Uid::default(),
        }],
    };
    Run {
        slot: now,
        request: None,
        started: now,
        kind: BackupKind::VolumeSnapshot,
        parts: claims.iter().map(part).collect(),
        succeeded: 0,
        failed: 0,
        message: String::new(),
    }
}

#[test]
fn conflicting_work_never_overlaps_and_every_request_finishes() {
    let mut yields = 0;
    for seed in 0..500 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.run_until("an expansion, a restore or an update", World::is_done);
        let before = world.runs_finished;
        world.run_until("a run", |world| world.runs_finished > before);
        yields += world.yields;
    }
    assert!(
        yields > 50,
        "only {yields} expansions met a run that their cache lacked"
    );
}
