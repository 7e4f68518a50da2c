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
const FLAGS: [(&str, &str); 5] = [
    ("volumes.wait-for-snapshot", "1d"),
    ("backups.wait-for-expansion", "1d"),
    ("updates.wait-for-backup", "5m"),
    ("updates.wait-for-volumes", "1d"),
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
enum Within {
    #[default]
    Nothing,
    Recorded,
    Checked,
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Asked,
    Reserved(Timestamp, Within),
    Down { for_good: bool },
    Over,
}

/// One node with one pod and one claim.
struct Lane {
    node: Node,
    pod: Arc<Pod>,
    grows_from: Timestamp,
    growing: Within,
    snapshotting: Within,
    being_cut: bool,
    update: Update,
    /// Whether anything has left the node alone since its slot was reserved.
    had_a_gap: bool,
}

struct World {
    rng: Rng,
    flags: Flags,
    now: Timestamp,
    live: Objects,
    /// What the volumes, backups and updates controllers have in their caches.
    caches: [Objects; 3],
    lanes: [Lane; NODES],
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
        let lanes = std::array::from_fn(|index| Lane {
            node: Node::default(),
            pod: Arc::new(Pod {
                meta: meta(format!("db-{index}")),
                claims: [format!("data-{index}").into()].into(),
                ..Pod::default()
            }),
            grows_from: Timestamp::from_second(rng.i64(0..200)).unwrap(),
            growing: Within::Nothing,
            snapshotting: Within::Nothing,
            being_cut: false,
            update: Update::Asked,
            had_a_gap: false,
        });
        Self {
            rng,
            flags: Flags::from(FLAGS),
            now: Timestamp::UNIX_EPOCH,
            caches: [live.clone(), live.clone(), live.clone()],
            live,
            lanes,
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
            70..89 => self.drivers(index),
            89..99 => self.caches[index] = self.live.clone(),
            _ => self.crash(),
        }
        for index in 0..NODES {
            let clash = self.lanes[index].being_cut && self.live.claims[index].is_expanding();
            assert!(!clash, "a claim is expanded while its snapshot is cut");
            if self.lanes[index].had_a_gap
                || !matches!(self.lanes[index].update, Update::Reserved(..))
            {
                continue;
            }
            let is_free = self.surroundings(index, &self.live).check(
                &Node::default().object_ref(),
                &self.flags,
                None,
                self.now,
            );
            self.lanes[index].had_a_gap = is_free.is_ok();
        }
    }

    fn volumes(&mut self, index: usize) {
        let (claim, now) = (self.live.claims[index].clone(), self.now);
        if now < self.lanes[index].grows_from || claim.requested.to_string() == "2Gi" {
            return;
        }
        let within = self.lanes[index].growing;
        let seen = if within == Within::Nothing {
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
        let (intent, next) = match (within, decision.unwrap()) {
            (Within::Checked, _) | (_, Growth::Go) => (None, Within::Nothing),
            (_, Growth::Yield(intent, _)) => (Some(intent), Within::Nothing),
            (Within::Nothing, Growth::Announce(intent)) => (Some(intent), Within::Recorded),
            (Within::Recorded, Growth::Announce(intent)) => (Some(intent), Within::Checked),
        };
        self.yields += u32::from(within == Within::Recorded && next == Within::Nothing);
        self.lanes[index].growing = next;
        let claim = Arc::make_mut(&mut self.live.claims[index]);
        claim.meta.annotations = intent
            .map(|intent| (Intent::ANNOTATION, intent.encode()))
            .into_iter()
            .collect();
        if intent.is_none() {
            claim.requested = "2Gi".parse().unwrap();
        }
    }

    fn backups(&mut self, index: usize) {
        let now = self.now;
        let runs = &mut Arc::make_mut(&mut self.live.schedule).status.details.runs;
        let Some(run) = runs.first_mut() else {
            if self.caches[1]
                .claims
                .iter()
                .all(|claim| against_run(claim, true, now).is_none())
            {
                runs.push(run_of(&self.live.claims, now));
            }
            return;
        };
        let (lane, part) = (&mut self.lanes[index], &mut run.parts[index]);
        match (part.state, lane.snapshotting) {
            (PartState::Planned, Within::Checked) => {
                (part.state, lane.being_cut, lane.snapshotting) =
                    (PartState::Created, true, Within::Nothing);
            }
            (PartState::Planned, _)
                if against_snapshot(&self.live.claims[index], true, now).is_none() =>
            {
                lane.snapshotting = Within::Checked;
            }
            (PartState::Created, _) if !lane.being_cut => part.state = PartState::Cut,
            _ => {}
        }
        if run.parts.iter().all(|part| part.state == PartState::Cut) {
            runs.clear();
            self.runs_finished += 1;
        }
    }

    fn updates(&mut self, index: usize) {
        let now = self.now;
        let is_idle = |lane: &Lane| matches!(lane.update, Update::Asked | Update::Over);
        self.lanes[index].update = match self.lanes[index].update {
            Update::Asked if self.lanes.iter().all(is_idle) => {
                self.lanes[index].had_a_gap = false;
                Update::Reserved(now, Within::Nothing)
            }
            Update::Reserved(since, Within::Checked) => {
                let lane = &mut self.lanes[index];
                let ran_out = !DRAIN_FOR_BACKUP.applies(&self.flags, Some(since), now);
                assert!(
                    lane.had_a_gap || ran_out,
                    "a drain starts amid work that came first"
                );
                let granted = Progress::new(&lane.node, Protocol::Holdkeeper, "t", now)
                    .entering(Phase::Granted, now);
                lane.node.meta.annotations = [(Progress::ANNOTATION, granted.encode())]
                    .into_iter()
                    .collect();
                lane.node.readiness = Readiness::new(false, now);
                Update::Down {
                    for_good: self.rng.u8(..4) == 0,
                }
            }
            Update::Reserved(since, within) => {
                let (seen, next) = match within {
                    Within::Nothing => (&self.caches[2], Within::Recorded),
                    _ => (&self.live, Within::Checked),
                };
                let verdict = self.surroundings(index, seen).check(
                    &Node::default().object_ref(),
                    &self.flags,
                    Some(since),
                    now,
                );
                Update::Reserved(since, verdict.map_or(Within::Nothing, |()| next))
            }
            unchanged => unchanged,
        };
    }

    fn fencing(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        if matches!(lane.update, Update::Down { .. })
            && automatic_fence(&lane.node, &self.flags, self.now).is_ok()
        {
            let down = self
                .now
                .duration_since(lane.node.readiness.since().unwrap());
            assert!(
                down >= SignedDuration::from_mins(10),
                "a rebooting node is fenced"
            );
            lane.update = Update::Over;
        }
    }

    fn drivers(&mut self, index: usize) {
        match self.rng.u8(..3) {
            0 => self.lanes[index].being_cut = false,
            1 => {
                let claim = Arc::make_mut(&mut self.live.claims[index]);
                claim.capacity = claim.requested;
            }
            _ if self.lanes[index].update == (Update::Down { for_good: false }) => {
                self.lanes[index].update = Update::Over;
            }
            _ => {}
        }
    }

    fn crash(&mut self) {
        for lane in &mut self.lanes {
            (lane.growing, lane.snapshotting) = Default::default();
            if let Update::Reserved(_, within) = &mut lane.update {
                *within = Within::Nothing;
            }
        }
    }

    fn surroundings(&self, index: usize, seen: &Objects) -> Surroundings {
        Surroundings {
            pods: vec![self.lanes[index].pod.clone()],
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
            && self.lanes.iter().all(|lane| lane.update == Update::Over)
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
fn no_two_sides_start_together_and_every_request_finishes() {
    let mut yields = 0;
    for seed in 0..500 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.run_until("an expansion or an update", World::is_done);
        let before = world.runs_finished;
        world.run_until("a run", |world| world.runs_finished > before);
        yields += world.yields;
    }
    assert!(
        yields > 50,
        "only {yields} expansions met a run that their cache lacked"
    );
}
