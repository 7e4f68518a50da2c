//! Holdkeeper and kube-controller-manager on one real control plane.

pub mod audit;
mod churn;
mod fences;
mod schedules;
mod writes;

use std::thread::{self, sleep};
use std::time::Duration;

use holdkeeper_e2e::{Api, Rig, Signal, eventually_within, scratch_dir};
use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use self::audit::{Audit, Sender};
pub use self::churn::Churn;
pub use self::fences::Fences;
pub use self::schedules::Burst;
pub use self::writes::Writes;
use crate::contender::{Contender, Holdkeeper, PATIENCE};
use crate::shape::Shape;
use crate::{Step, median, note, samples};

const STARTS: usize = 5;
/// The kinds that both programs list, and that are large.
const RELISTED: [&str; 3] = ["pods", "persistentvolumeclaims", "persistentvolumes"];

/// One figure for each program.
#[derive(Clone, Copy)]
pub struct Pair {
    pub ours: f64,
    pub peer: f64,
}

/// What one run measured. A step that was left out has no figures.
pub struct Figures {
    pub shape: Shape,
    /// Seconds.
    pub start_up: Pair,
    /// MiB.
    pub memory: Option<Pair>,
    pub burst: Option<Burst>,
    /// The greatest lateness of a lone schedule, in milliseconds.
    pub single: Option<f64>,
    pub churn: Option<Churn>,
    pub writes: Option<Writes>,
    pub fences: Option<Fences>,
}

struct Bench {
    shape: Shape,
    holdkeeper: Holdkeeper,
    peer: Contender,
    audit: Audit,
    api: Api,
    rig: Rig,
    _dir: TempDir,
}

pub fn run(shape: Shape, steps: &[Step]) -> Figures {
    let (mut bench, start_up) = Bench::start(shape);
    let wanted = |step| {
        let wanted = steps.contains(&step);
        if wanted {
            note(&format!("{} nodes: {step:?}", shape.nodes));
        }
        wanted
    };
    // Each step adds to the cluster, and memory comes last so that its peak covers them all.
    Figures {
        shape,
        start_up,
        churn: wanted(Step::Churn).then(|| bench.churn()),
        writes: wanted(Step::Writes).then(|| bench.writes()),
        single: wanted(Step::Schedule).then(|| bench.single_schedule()),
        burst: wanted(Step::Schedules).then(|| bench.burst()),
        fences: wanted(Step::Fences).then(|| bench.fences()),
        memory: wanted(Step::Memory).then(|| bench.memory_after_relist()),
    }
}

impl Bench {
    /// Fills a cluster, times the starts of each program alone, and leaves both converged.
    fn start(shape: Shape) -> (Self, Pair) {
        note(&format!("{} nodes: loading", shape.nodes));
        let dir = scratch_dir();
        let audit = Audit::new(dir.path());
        let mut rig = Rig::start();
        let api = rig.api().clone();
        let (ours, theirs) = (rig.holdkeeper_kubeconfig(), rig.admin_kubeconfig("peer"));
        api.create(samples::flags("backups.min-interval", "1s"));
        samples::create_singletons(&api);
        let samples = samples::create(&api, shape);
        rig.restart_api_server(&audit.flags(), |rig| {
            in_parallel(samples.len(), |n| samples[n].multiply(rig));
        });

        note(&format!("{} nodes: starting", shape.nodes));
        let (mut our_starts, mut peer_starts) = (Vec::new(), Vec::new());
        for _ in 1..STARTS {
            let holdkeeper = Holdkeeper::start(&ours, &[]).contender;
            our_starts.push(holdkeeper.start_up.as_secs_f64());
            holdkeeper.stop();
            peer_starts.push(Contender::peer(&theirs).start_up.as_secs_f64());
        }
        let holdkeeper = Holdkeeper::start(&ours, &[]);
        our_starts.push(holdkeeper.contender.start_up.as_secs_f64());
        holdkeeper.contender.wait_quiet();
        let peer = Contender::peer(&theirs);
        peer_starts.push(peer.start_up.as_secs_f64());

        let mut bench = Self {
            shape,
            holdkeeper,
            peer,
            audit,
            api,
            rig,
            _dir: dir,
        };
        bench.settle();
        let start_up = Pair {
            ours: median(our_starts),
            peer: median(peer_starts),
        };
        (bench, start_up)
    }

    /// Waits for a second in which neither program asks for anything.
    fn settle(&mut self) {
        eventually_within(PATIENCE, "both programs have converged", || {
            let start = Timestamp::now() - SignedDuration::from_secs(1);
            let mut calls = self.audit.since(Timestamp::MIN);
            match calls.find(|call| call.answered >= start && call.is_work()) {
                Some(call) => Err(format!(
                    "{call:?}\n{}",
                    self.holdkeeper.contender.process.tail(20)
                )),
                None => Ok(()),
            }
        });
    }

    /// Restarts the API server, which makes both programs list everything again.
    fn memory_after_relist(&mut self) -> Pair {
        let both = [&self.holdkeeper.contender, &self.peer];
        // Stopped, so that neither backs off from the absent server.
        for contender in both {
            contender.process.signal(Signal::STOP);
        }
        self.rig.restart_api_server(&self.audit.flags(), |rig| {
            rig.store(&[("/bench/relist".into(), "1".into())]);
        });
        let start = Timestamp::now();
        for contender in both {
            contender.process.signal(Signal::CONT);
        }

        for sender in [Sender::Holdkeeper, Sender::Peer] {
            for resource in RELISTED {
                let what = format!("{sender:?} has listed {resource} again");
                eventually_within(PATIENCE, &what, || {
                    self.audit
                        .since(start)
                        .skip_while(|call| !call.is(sender, "list", resource))
                        .any(|call| call.is(sender, "watch", resource))
                });
            }
        }
        both.into_iter().for_each(Contender::wait_quiet);
        let [ours, peer] = both.map(Contender::peak_memory);
        Pair { ours, peer }
    }
}

/// Does `work` for each number below `count`, on a few threads.
fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 4;
    thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}

fn sleep_until(time: Timestamp) {
    sleep(Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
}

fn milliseconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_millis_f64()
}
