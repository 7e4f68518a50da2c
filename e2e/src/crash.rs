//! Runs a scenario again and again, with a fault at a different write each time.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::holdkeeper::Holdkeeper;
use crate::proxy::{Fault, Request, Requests};
use crate::tools::{announce, setting, workspace};
use crate::wait::{deadline, eventually_within};

#[derive(Clone, Copy, Debug)]
enum Sort {
    Crash,
    LostReply,
}

/// The fault of one run.
pub(crate) struct Injection {
    sort: Sort,
    /// Which successful write it follows, counting from 1.
    point: usize,
    fault: Option<Fault>,
}

impl Injection {
    /// Takes effect on the first replica that starts.
    pub(crate) fn arm(&mut self, holdkeeper: &Holdkeeper) {
        let write = Requests::writes().nth(self.point);
        self.fault.get_or_insert_with(|| match self.sort {
            Sort::Crash => holdkeeper.crash_after(write),
            Sort::LostReply => holdkeeper.proxy().lose_reply(write),
        });
    }
}

/// How much of a scenario the crash helper covered.
#[derive(Debug, PartialEq)]
pub struct Tried {
    /// The writes of the clean run.
    pub points: usize,
    /// The runs in which the process was killed.
    pub crashes: usize,
    /// The runs in which a reply was lost.
    pub lost_replies: usize,
}

/// Runs `story` clean, then with a crash after one of its writes, then with a write's reply lost.
///
/// Each run has a new cluster, on which `story` sets things up, starts Holdkeeper and waits for the
/// outcome. Once Holdkeeper has settled, `end_state` must come to what it was in the clean run, so
/// it leaves out what differs between runs: UIDs, times and the namespace. Invariants hold as in
/// any scenario.
pub fn crash_test(story: impl Fn(&Cluster), end_state: impl Fn(&Cluster) -> Value) -> Tried {
    CrashTest::default().run(story, end_state)
}

/// [`crash_test`] with other settings than the environment's.
pub struct CrashTest {
    /// How many points of each sort to try: `HOLDKEEPER_CRASH_POINTS`, a number or `all`.
    pub sample: usize,
    /// Decides which: `HOLDKEEPER_CRASH_SEED`, or else a number from the commit.
    pub seed: u64,
    /// How long a run may still take to reach the end state once Holdkeeper has settled.
    pub patience: Duration,
    /// Makes each run's cluster.
    pub cluster: fn() -> Cluster,
}

impl Default for CrashTest {
    fn default() -> Self {
        const POINTS: &str = "HOLDKEEPER_CRASH_POINTS";
        let all = setting::<String>(POINTS).is_some_and(|points| points == "all");
        Self {
            sample: if all {
                usize::MAX
            } else {
                setting(POINTS).unwrap_or(3)
            },
            seed: setting("HOLDKEEPER_CRASH_SEED")
                .or_else(commit_seed)
                .unwrap_or(0),
            patience: deadline(),
            cluster: Cluster::start,
        }
    }
}

/// `HOLDKEEPER_CRASH_SHARD`, such as `2/4`, lets several processes share the points.
fn shard() -> (usize, usize) {
    let text = setting("HOLDKEEPER_CRASH_SHARD").unwrap_or_else(|| "1/1".to_owned());
    let numbers = text.split_once('/');
    let numbers = numbers.and_then(|(shard, of)| Some((shard.parse().ok()?, of.parse().ok()?)));
    let numbers = numbers.filter(|(shard, of)| (1..=*of).contains(shard));
    numbers.unwrap_or_else(|| panic!("HOLDKEEPER_CRASH_SHARD cannot be {text:?}"))
}

/// The first eight hex digits of HEAD's hash, so that each commit tries other points and a second run
/// tries the same. `None` without git, or outside a checkout.
fn commit_seed() -> Option<u64> {
    let head = Command::new("git")
        .args(["rev-parse", "--verify", "HEAD"])
        .current_dir(workspace())
        .output()
        .ok()?;
    let digits = str::from_utf8(head.stdout.get(..8)?).ok()?;
    u64::from_str_radix(digits, 16).ok()
}

impl CrashTest {
    /// See [`crash_test`].
    pub fn run(&self, story: impl Fn(&Cluster), end_state: impl Fn(&Cluster) -> Value) -> Tried {
        self.run_all(&story, &end_state)
    }

    fn run_all(&self, story: &dyn Fn(&Cluster), end_state: &dyn Fn(&Cluster) -> Value) -> Tried {
        let clean = self.play(story, None);
        let expected = end_state(&clean);
        let first = clean
            .holdkeepers
            .lock()
            .first()
            .cloned()
            .expect("the story starts Holdkeeper");
        let points = first
            .proxy()
            .requests(Requests::writes())
            .into_iter()
            .filter(Request::succeeded)
            .count();
        drop(clean);
        assert!(
            points > 0,
            "Holdkeeper wrote nothing, so there is no point to crash at"
        );

        let mut random = fastrand::Rng::with_seed(self.seed);
        let [crashes, lost_replies] = [Sort::Crash, Sort::LostReply].map(|sort| {
            let mut order: Vec<_> = (1..=points).collect();
            let (shard, shards) = shard();
            order.retain(|point| point % shards == shard % shards);
            random.shuffle(&mut order);
            // A run may need fewer writes than the clean one. Then its fault never strikes, and the next point stands in.
            let struck = order.into_iter().filter(|&point| {
                eprintln!(
                    "run with {sort:?} after write {point} of {points} (HOLDKEEPER_CRASH_SEED={})",
                    self.seed
                );
                let cluster = self.play(
                    story,
                    Some(Injection {
                        sort,
                        point,
                        fault: None,
                    }),
                );
                let fault = cluster
                    .injection
                    .lock()
                    .take()
                    .and_then(|injection| injection.fault);
                let struck = fault.is_some_and(|fault| fault.hits() > 0);
                let what =
                    format!("the run with {sort:?} after write {point} ends like the clean one");
                eventually_within(self.patience, &what, || match end_state(&cluster) {
                    state if state == expected => Ok(()),
                    state => Err(format!("clean run: {expected}\n this run: {state}")),
                });
                struck
            });
            let struck = struck.take(self.sample).count();
            assert!(struck > 0 || self.sample == 0, "no {sort:?} ever struck");
            struck
        });

        announce(&format!(
            "tried {crashes}/{points} crashes and {lost_replies}/{points} lost replies (HOLDKEEPER_CRASH_SEED={})",
            self.seed
        ));
        Tried {
            points,
            crashes,
            lost_replies,
        }
    }

    fn play(&self, story: &dyn Fn(&Cluster), injection: Option<Injection>) -> Cluster {
        let cluster = (self.cluster)();
        *cluster.injection.lock() = injection;
        story(&cluster);
        let last = cluster.holdkeepers.lock().last().cloned();
        last.expect("the story starts Holdkeeper").settle();
        cluster
    }
}
