//! A controller's work queue.
//!
//! kube-runtime's `scheduler` keeps each key at most once, delays it, and holds it back while it is
//! being reconciled. This adds the backoff, and shares the workers between namespaces.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::future::poll_fn;
use std::hash::{Hash, Hasher};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use holdkeeper_api::Text;
use kube::runtime::scheduler::{ScheduleRequest, Scheduler, scheduler};
use parking_lot::Mutex;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use crate::backoff::Backoff;
use crate::client::LaneLock;
use crate::fair_queue::FairQueue;

/// The longest that a failure delays the reaction to a change. Without any delay, a failing
/// reconcile that changes its own status would spin.
const LONGEST_DELAY_ON_CHANGE: Duration = Duration::from_secs(1);
/// A refusal lasts until someone acts, so its backoff starts as if after this many failures.
const REFUSAL_BACKOFF_START: u32 = 7;

/// Whose work a key is. Lanes take turns at a controller's workers and at its rate limit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Lane {
    /// Work that belongs to no namespace. It may take every worker.
    Cluster,
    /// The work of one namespace.
    Namespace(Text),
    /// Work in one namespace that has been started and recorded. It goes before new work.
    Finishing(Text),
}

pub(crate) struct Queue<K> {
    requests: mpsc::UnboundedSender<ScheduleRequest<Message<K>>>,
    sequence: AtomicU64,
    state: Mutex<State<K>>,
    backoff: Backoff,
    /// A lane that has a worker gets another only while fewer than this are busy. The rest are kept
    /// for lanes that have none.
    extra_worker_limit: usize,
}

/// Boxed, since the scheduler's tables keep the size that they had when every key was due.
type Message<K> = Box<Request<K>>;
type Requests<K> = mpsc::UnboundedReceiver<ScheduleRequest<Message<K>>>;

struct State<K> {
    scheduler: Pin<Box<Scheduler<Message<K>, Requests<K>>>>,
    /// Due requests. They get their lanes once a worker is free, when the cache has synced.
    unassigned: Vec<Request<K>>,
    lanes: FairQueue<Lane, Request<K>>,
    /// The keys in `unassigned` and `lanes`.
    due: BTreeSet<K>,
    active: BTreeMap<K, Active>,
    /// The keys whose reconciles have ended since the scheduler was last polled.
    just_finished: Vec<K>,
    failures: BTreeMap<K, Failures>,
}

/// A key in the scheduler. Two requests for one key are equal.
#[derive(Clone)]
struct Request<K> {
    key: K,
    due: Instant,
    /// The scheduler emits the keys of one millisecond in any order. This restores theirs.
    sequence: u64,
}

struct Active {
    started: Instant,
    lane: Lane,
    lane_lock: LaneLock,
}

struct Failures {
    count: u32,
    last: Instant,
    completion: Completion,
    /// The earliest retry for a change during the failed reconcile, or any change after a refusal.
    not_before: Instant,
}

/// A key that is being reconciled.
pub(crate) struct Dequeued<K> {
    pub key: K,
    /// How long it has been due.
    pub waited: Duration,
    /// Shared by the reconciles of its lane.
    pub lane_lock: LaneLock,
}

/// How a reconcile ended: the worst result among its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Completion {
    #[default]
    Done,
    /// Something was out of date or had to wait. It is retried with backoff, but is no error.
    Retry,
    Failed,
    /// The API server refused a request, and will refuse it again.
    Refused,
}

/// The queue's load at one moment.
pub(crate) struct Load {
    pub depth: usize,
    pub running_for: Vec<Duration>,
}

impl<K> Queue<K> {
    /// Makes `key` due now.
    pub fn add(&self, key: K) {
        self.schedule(key, Instant::now());
    }

    fn schedule(&self, key: K, due: Instant) {
        let sequence = self.sequence.fetch_add(1, Ordering::Relaxed);
        let message = Box::new(Request { key, due, sequence });
        // The receiver is ours, so the channel cannot close.
        let _ = self.requests.unbounded_send(ScheduleRequest {
            message,
            run_at: due,
        });
    }
}

impl<K: Clone + Ord + Display> Queue<K> {
    pub fn new(backoff: Backoff, workers: usize) -> Self {
        let (requests, receiver) = mpsc::unbounded();
        let state = State {
            scheduler: Box::pin(scheduler(receiver)),
            unassigned: Vec::new(),
            lanes: FairQueue::default(),
            due: BTreeSet::new(),
            active: BTreeMap::new(),
            just_finished: Vec::new(),
            failures: BTreeMap::new(),
        };
        Self {
            requests,
            sequence: AtomicU64::new(0),
            state: Mutex::new(state),
            backoff,
            extra_worker_limit: workers / 2,
        }
    }

    /// Waits for a due key whose lane has its turn. The key is not handed out again until
    /// [`Self::finish`]. Safe to cancel.
    ///
    /// Call it even if no key `can_start`: requests are deduplicated only while this is polled.
    pub async fn next(&self, can_start: bool, lane_of: impl Fn(&K) -> Lane) -> Dequeued<K> {
        // tokio's cooperative budget would split keys that are due together, and so reorder them.
        unconstrained(poll_fn(|context| {
            let mut state = self.state.lock();
            self.take_due(&mut state, context);
            let next = can_start.then(|| state.start(self.extra_worker_limit, &lane_of));
            next.flatten().map_or(Poll::Pending, Poll::Ready)
        }))
        .await
    }

    /// Ends a reconcile. The key is due again after a backoff or at `requeue_at`, whichever is earlier.
    pub fn finish(&self, key: K, completion: Completion, requeue_at: Option<Instant>) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        state.active.remove(&key);
        state.just_finished.push(key.clone());
        let prior_failures = state.failures.remove(&key).map_or(0, |it| it.count);
        let prior_failures = match (completion, requeue_at) {
            (Completion::Done, None) => return,
            (Completion::Done, Some(requeue_at)) => return self.schedule(key, requeue_at),
            (Completion::Retry | Completion::Failed, _) => prior_failures,
            (Completion::Refused, _) => prior_failures.max(REFUSAL_BACKOFF_START),
        };
        let retry = now + self.backoff.pause(prior_failures);
        let retry = requeue_at.map_or(retry, |requeue_at| requeue_at.min(retry));
        let failures = Failures {
            count: prior_failures.saturating_add(1),
            last: now,
            completion,
            not_before: retry.min(now + LONGEST_DELAY_ON_CHANGE),
        };
        state.failures.insert(key.clone(), failures);
        self.schedule(key, retry);
    }

    pub fn load(&self) -> Load {
        let state = self.state.lock();
        let active = state.active.values();
        Load {
            depth: state.due.len(),
            running_for: active.map(|active| active.started.elapsed()).collect(),
        }
    }

    /// Takes every due key that is not being reconciled out of the scheduler.
    fn take_due(&self, state: &mut State<K>, context: &mut Context<'_>) {
        let is_idle = |request: &Message<K>| !state.active.contains_key(&request.key);
        let mut requests = state.scheduler.as_mut().hold_unless(is_idle);
        while let Poll::Ready(Some(mut request)) = requests.poll_next_unpin(context) {
            let failures = state.failures.get(&request.key);
            if let Some(later) = failures.and_then(|failures| failures.delayed_until(request.due)) {
                self.schedule(request.key, later);
            } else if state.due.insert(request.key.clone()) {
                // The time that the key was held back for its own reconcile is no waiting time.
                if state.just_finished.contains(&request.key) {
                    request.due = Instant::now();
                }
                state.unassigned.push(*request);
            }
        }
        state.just_finished.clear();
    }
}

impl<K: Clone + Ord> State<K> {
    fn start(
        &mut self,
        extra_worker_limit: usize,
        lane_of: impl Fn(&K) -> Lane,
    ) -> Option<Dequeued<K>> {
        let mut unassigned = std::mem::take(&mut self.unassigned);
        unassigned.sort_by_key(|request| (request.due, request.sequence));
        for request in unassigned {
            self.lanes.push(lane_of(&request.key), request);
        }

        let (active, lanes) = (&self.active, &mut self.lanes);
        let active_in = |lane: &Lane| active.values().find(|active| active.lane == *lane);
        let is_idle = |lane: &Lane| *lane == Lane::Cluster || active_in(lane).is_none();
        let (lane, Request { key, due, .. }) = lanes
            .pop(|lane| matches!(lane, Lane::Finishing(_)) && is_idle(lane))
            .or_else(|| lanes.pop(is_idle))
            .or_else(|| lanes.pop(|_| active.len() < extra_worker_limit))?;

        let lane_lock = active_in(&lane).map(|active| active.lane_lock.clone());
        let lane_lock = lane_lock.unwrap_or_default();
        let active = Active {
            started: Instant::now(),
            lane,
            lane_lock: lane_lock.clone(),
        };
        self.due.remove(&key);
        self.active.insert(key.clone(), active);
        Some(Dequeued {
            key,
            waited: due.elapsed(),
            lane_lock,
        })
    }
}

impl Failures {
    /// The time until which a request that was due at `due` must still wait.
    fn delayed_until(&self, due: Instant) -> Option<Instant> {
        let applies = due <= self.last || self.completion == Completion::Refused;
        (applies && Instant::now() < self.not_before).then_some(self.not_before)
    }
}

impl<K: PartialEq> PartialEq for Request<K> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl<K: Eq> Eq for Request<K> {}

/// `Controller::Key` was released without `Hash`.
impl<K: Display> Hash for Request<K> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.to_string().hash(state);
    }
}

#[cfg(test)]
mod tests;
