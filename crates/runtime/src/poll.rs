//! Polls a system outside Kubernetes in the background, so that no reconcile waits for it.
//!
//! `observe` calls [`Poller::get`], which returns the last result at once and asks for the next.
//! When that poll ends, the keys that asked are queued. A target that nobody asks for again is no
//! longer polled, so a standby or a controller that is off polls nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use holdkeeper_api::Wait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

/// Something that can be polled, such as the kubelets or Prometheus.
pub trait PollSource: Send + Sync + 'static {
    /// How many targets may be polled at once.
    const CONCURRENCY: usize;

    /// What one poll is about, such as a node or a query.
    type Target: Clone + Ord + Send + Sync + 'static;
    /// What one poll returns.
    type Value: Send + Sync + 'static;

    /// Polls once. After an error the last value still counts until it is too old. A failure that
    /// must count at once belongs in the value.
    fn poll(&self, target: &Self::Target)
    -> impl Future<Output = Result<Self::Value, Wait>> + Send;

    /// The wait while there is neither a recent value nor an error.
    fn no_value(&self, target: &Self::Target) -> Wait;
}

/// How often to poll, and how long a value counts.
#[derive(Clone, Copy, Debug)]
pub struct PollTiming {
    interval: Duration,
    max_age: Duration,
}

impl PollTiming {
    /// Polls `interval` after the last poll ended. A value counts for `max_age` from its request,
    /// and a poll that takes longer is abandoned.
    pub fn new(interval: Duration, max_age: Duration) -> Self {
        Self { interval, max_age }
    }
}

/// A value, and when it was requested.
#[derive(Debug)]
#[non_exhaustive]
pub struct Polled<V> {
    /// What the source returned.
    pub value: V,
    /// When the poll began. The source was asked after everything that happened before this.
    pub requested_at: Timestamp,
    /// The same on the monotonic clock.
    requested: Instant,
}

/// The latest results of one [`PollSource`], for a controller whose keys are `K`. Register it with
/// [`Watches::on_poll`](crate::Watches::on_poll).
pub struct Poller<S: PollSource, K>(Arc<Inner<S, K>>);

type Enqueue<K> = Box<dyn Fn(BTreeSet<K>) + Send + Sync>;

struct Inner<S: PollSource, K> {
    source: S,
    permits: Semaphore,
    /// Each entry has one task that polls for it.
    targets: Mutex<BTreeMap<S::Target, Entry<S, K>>>,
    enqueue: Mutex<Option<Enqueue<K>>>,
}

struct Entry<S: PollSource, K> {
    timing: PollTiming,
    /// The keys that have asked since the last poll ended.
    waiting: BTreeSet<K>,
    value: Option<Arc<Polled<S::Value>>>,
    /// The error of the last poll.
    error: Option<Wait>,
}

impl<S: PollSource, K: Ord + Send + 'static> Poller<S, K> {
    /// Polls nothing until [`Self::get`] is called.
    pub fn new(source: S) -> Self {
        Self(Arc::new(Inner {
            source,
            permits: Semaphore::new(S::CONCURRENCY),
            targets: Mutex::default(),
            enqueue: Mutex::default(),
        }))
    }

    /// The latest value for `target`, or a wait if that is missing or too old. `key` is queued when
    /// the next poll of `target` ends.
    pub fn get(
        &self,
        target: &S::Target,
        timing: PollTiming,
        key: K,
    ) -> Result<Arc<Polled<S::Value>>, Wait> {
        let mut targets = self.0.targets.lock();
        let entry = targets.entry(target.clone()).or_insert_with(|| {
            tokio::spawn(self.0.clone().run(target.clone(), timing));
            Entry {
                timing,
                waiting: BTreeSet::new(),
                value: None,
                error: None,
            }
        });
        entry.timing = timing;
        entry.waiting.insert(key);
        match (&entry.value, &entry.error) {
            (Some(value), _) if value.requested.elapsed() <= timing.max_age => Ok(value.clone()),
            (_, Some(error)) => Err(error.clone()),
            (_, None) => Err(self.0.source.no_value(target)),
        }
    }

    pub(crate) fn connect(&self, enqueue: impl Fn(BTreeSet<K>) + Send + Sync + 'static) {
        *self.0.enqueue.lock() = Some(Box::new(enqueue));
    }
}

impl<S: PollSource, K: Ord> Inner<S, K> {
    async fn run(self: Arc<Self>, target: S::Target, mut timing: PollTiming) {
        loop {
            self.poll(&target, timing.max_age).await;
            match self.wait_until_asked_again(&target, timing).await {
                Some(latest) => timing = latest,
                None => return,
            }
        }
    }

    async fn poll(&self, target: &S::Target, deadline: Duration) {
        let _permit = self.permits.acquire().await;
        let (requested_at, requested) = (Timestamp::now(), Instant::now());
        let poll = AssertUnwindSafe(async { self.source.poll(target).await }).catch_unwind();
        let result = timeout(deadline, poll).await.ok().and_then(Result::ok);
        let waiting = self.targets.lock().get_mut(target).map(|entry| {
            entry.error = None;
            match result {
                Some(Ok(value)) => {
                    entry.value = Some(Arc::new(Polled {
                        value,
                        requested_at,
                        requested,
                    }));
                }
                Some(Err(error)) => entry.error = Some(error),
                None => warn!("a poll timed out or panicked"),
            }
            std::mem::take(&mut entry.waiting)
        });
        if let Some((enqueue, keys)) = self.enqueue.lock().as_ref().zip(waiting) {
            enqueue(keys);
        }
    }

    /// Waits at least one interval, until a key has asked again. Forgets the target if none does
    /// within `max_age`: the result must outlast the time that a key spends in its queue.
    async fn wait_until_asked_again(
        &self,
        target: &S::Target,
        timing: PollTiming,
    ) -> Option<PollTiming> {
        let idle_since = Instant::now();
        loop {
            sleep(timing.interval).await;
            let mut targets = self.targets.lock();
            let entry = targets.get(target)?;
            if !entry.waiting.is_empty() {
                return Some(entry.timing);
            }
            if idle_since.elapsed() > timing.max_age {
                targets.remove(target);
                return None;
            }
        }
    }
}

#[cfg(test)]
mod tests;
