//! Drives one controller: its watches, its queue and its workers.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use holdkeeper_api::{Flags, Mode, Reason, Resource};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{Instrument, error, info_span, warn};

use super::planners::Planners;
use super::reconcile::{Reconcile, ReconcileOutput, all_resources_ref};
use super::watches::Triggers;
use crate::backoff::Backoff;
use crate::events::LastEvents;
use crate::metrics::{ControllerMetrics, ReconcileResult, sample_resources};
use crate::queue::{Completion, Dequeued, Queue};
use crate::shared::SharedState;
use crate::{Client, Controller, Samples, Watches};

const FIRST_RETRY: Duration = Duration::from_millis(10);
/// How often a controller that is off looks whether its recorded work is finished.
const UNFINISHED_CHECK: Duration = Duration::from_secs(5);
/// A reconcile panicked, or ran out of time.
const RECONCILE_FAILED: Reason = Reason::blocked(
    "ReconcileFailed",
    "Read Holdkeeper's log; it retries. A panic is a bug, and a timeout may need a longer --reconcile-timeout.",
);

pub(crate) struct Runner<C: Controller> {
    controller: C,
    planners: Planners,
    shared: SharedState,
    client: Client,
    triggers: Arc<Triggers<C::Key>>,
    metrics: ControllerMetrics,
    /// Set once the controller has subscribed to what the flags call for.
    configured: AtomicBool,
}

/// A [`Runner`] of any controller, for probes and metrics.
pub(crate) trait AnyRunner: Send + Sync {
    fn is_configured(&self) -> bool;
    fn sample(&self, samples: &mut Samples);
}

/// Which keys a controller works on.
enum KeyFilter<K> {
    All,
    /// The controller is off, and works only on keys with recorded work.
    Unfinished {
        keys: BTreeSet<K>,
        check_at: Option<Instant>,
    },
}

struct State<K> {
    flags: Arc<Flags>,
    filter: KeyFilter<K>,
    watches: Option<Watches<K>>,
    workers: JoinSet<(K, ReconcileOutput)>,
    events: BTreeMap<K, LastEvents>,
}

impl<C: Controller> Runner<C> {
    pub fn new(controller: C, shared: SharedState) -> Arc<Self> {
        let metrics = shared.metrics().of_controller(C::NAME, C::CONCURRENCY);
        let backoff = Backoff {
            first: FIRST_RETRY,
            max: shared.settings.max_backoff,
        };
        let triggers = Triggers {
            queue: Queue::new(backoff, C::CONCURRENCY),
            resync: Notify::new(),
            adds: metrics.adds.clone(),
            leadership: shared.leadership.clone(),
        };
        let client = shared.client().while_leading(shared.leadership.clone());
        Arc::new(Self {
            controller,
            planners: Planners::of(C::AREA),
            shared,
            client,
            triggers: Arc::new(triggers),
            metrics,
            configured: AtomicBool::new(false),
        })
    }

    /// Works until the process is asked to stop, and then lets the steps in flight finish.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let mut flag_changes = self.shared.loaded_flags.subscribe();
        flag_changes.mark_changed();
        let mut state = State {
            flags: Arc::default(),
            filter: KeyFilter::Unfinished {
                keys: BTreeSet::new(),
                check_at: None,
            },
            watches: None,
            workers: JoinSet::new(),
            events: BTreeMap::new(),
        };
        let mut elected = false;
        let lane_of = |key: &C::Key| self.controller.lane(key, &self.shared.cache);
        loop {
            // Without watches the controller is off, and only empties its queue.
            let can_start = elected
                && state
                    .watches
                    .as_ref()
                    .is_none_or(Watches::first_lists_ended)
                && state.workers.len() < C::CONCURRENCY;
            // Not while a reconcile runs, since it could still record more work.
            let check_at = match state.filter {
                KeyFilter::Unfinished { check_at, .. } if elected && state.workers.is_empty() => {
                    check_at
                }
                _ => None,
            };
            tokio::select! {
                biased;
                () = self.shared.stop.cancelled() => break,
                Ok(()) = flag_changes.changed() => self.configure(&mut state),
                () = self.shared.leadership.acquired(), if !elected => {
                    elected = true;
                    self.triggers.resync.notify_one();
                }
                Some(joined) = state.workers.join_next() => self.finish(&mut state, joined?),
                () = self.triggers.resync.notified() => {
                    if elected {
                        self.resync(&state);
                    }
                }
                () = sleep_until(check_at.unwrap_or_else(Instant::now)), if check_at.is_some() => {
                    self.shared.stop.run_until_cancelled(self.check_unfinished(&mut state)).await;
                }
                next = self.triggers.queue.next(can_start, &lane_of) => {
                    self.metrics.queue_time.observe(next.waited.as_secs_f64());
                    self.start(&mut state, next);
                }
            }
        }
        while let Some(joined) = state.workers.join_next().await {
            self.finish(&mut state, joined?);
        }
        Ok(())
    }

    fn configure(&self, state: &mut State<C::Key>) {
        let Some(flags) = self.shared.flags() else {
            return;
        };
        if self.is_configured() && flags == state.flags {
            return;
        }
        state.flags = flags;
        if C::AREA.mode(&state.flags) == Mode::Off {
            self.shared.lease_waits.clear((C::AREA, C::NAME));
            // The watches stay until the check shows that nothing needs them.
            state.filter = KeyFilter::Unfinished {
                keys: BTreeSet::new(),
                check_at: Some(Instant::now()),
            };
            if !self.shared.leadership.is_held() {
                state.watches = None;
            }
        } else {
            state.filter = KeyFilter::All;
            self.subscribe(state);
        }
        self.configured.store(true, Ordering::Release);
    }

    /// Subscribes before the old subscriptions go, so that no watch restarts.
    fn subscribe(&self, state: &mut State<C::Key>) {
        let mut watches = Watches::new(self.shared.cache.clone(), self.triggers.clone());
        self.controller.watch(&state.flags, &mut watches);
        state.watches = Some(watches);
        self.triggers.resync.notify_one();
    }

    fn resync(&self, state: &State<C::Key>) {
        match &state.filter {
            KeyFilter::All => self
                .triggers
                .add(self.controller.keys(&self.shared.cache, &state.flags)),
            KeyFilter::Unfinished { keys, .. } => self.triggers.add(keys.iter().cloned()),
        }
    }

    async fn check_unfinished(&self, state: &mut State<C::Key>) {
        let again = Some(Instant::now() + UNFINISHED_CHECK.min(self.shared.settings.max_backoff));
        let keys: BTreeSet<_> = match self.controller.unfinished(&self.client).await {
            Ok(keys) => keys.into_iter().collect(),
            // The chart grants no permissions to a controller that is off at install time.
            Err(error) if matches!(error.code(), Some(403 | 404)) => BTreeSet::new(),
            Err(error) => {
                warn!(controller = %C::NAME, %error, "cannot look for unfinished work; retrying");
                if let KeyFilter::Unfinished { check_at, .. } = &mut state.filter {
                    *check_at = again;
                }
                return;
            }
        };
        let check_at = again.filter(|_| !keys.is_empty());
        state.filter = KeyFilter::Unfinished { keys, check_at };
        match check_at {
            Some(_) => self.subscribe(state),
            None => state.watches = None,
        }
    }

    fn start(
        self: &Arc<Self>,
        state: &mut State<C::Key>,
        Dequeued { key, lane_lock, .. }: Dequeued<C::Key>,
    ) {
        if matches!(&state.filter, KeyFilter::Unfinished { keys, .. } if !keys.contains(&key)) {
            return self.triggers.queue.finish(key, Completion::Done, None);
        }
        let span = info_span!("reconcile", controller = %C::NAME, %key);
        let (runner, flags) = (self.clone(), state.flags.clone());
        let client = self.client.clone().in_lane(lane_lock);
        state.workers.spawn(async move {
            let output = runner.reconcile(&key, client, flags).instrument(span).await;
            // The key stays with this worker, so changes meanwhile cause only one more reconcile.
            if !output.min_interval.is_zero() {
                let pause = sleep(output.min_interval);
                runner.shared.stop.run_until_cancelled(pause).await;
            }
            (key, output)
        });
    }

    async fn reconcile(&self, key: &C::Key, client: Client, flags: Arc<Flags>) -> ReconcileOutput {
        let started = Instant::now();
        let reconcile = Reconcile::new(
            &self.controller,
            &self.planners,
            &self.shared,
            client,
            flags,
        );
        let output = catch_failure(
            reconcile.run(key),
            self.shared.settings.reconcile_timeout,
            &self.metrics,
        )
        .await;
        let output = output.unwrap_or_else(|| {
            let message = format!("the work on {key} panicked, or ran out of time");
            ReconcileOutput {
                completion: Completion::Failed,
                waits: vec![RECONCILE_FAILED.wait(all_resources_ref::<C>(), message)],
                ..ReconcileOutput::default()
            }
        });
        self.metrics.count(started.elapsed(), result_label(&output));
        output
    }

    fn finish(&self, state: &mut State<C::Key>, (key, output): (C::Key, ReconcileOutput)) {
        // A controller that is off would never reconcile the key again to remove its waits.
        if matches!(state.filter, KeyFilter::All) {
            let (id, now) = ((C::AREA, C::NAME), Timestamp::now());
            self.shared
                .lease_waits
                .set(id, key.to_string(), output.waits, now);
        }
        if let Some(events) = output.events {
            let mut last = state.events.remove(&key).unwrap_or_default();
            last.record_new(&self.shared.events, events);
            if !last.is_empty() {
                state.events.insert(key.clone(), last);
            }
        }
        self.triggers
            .queue
            .finish(key, output.completion, output.requeue_at);
    }
}

impl<C: Controller> AnyRunner for Runner<C> {
    fn is_configured(&self) -> bool {
        self.configured.load(Ordering::Acquire)
    }

    fn sample(&self, samples: &mut Samples) {
        self.metrics.set_load(&self.triggers.queue.load());
        if let Ok(resources) = self.shared.cache.all::<Resource<C::Spec>>() {
            let (resources, unreadable) = resources.split();
            sample_resources(&resources, unreadable.as_ref(), samples);
        }
        if let Some(flags) = self
            .shared
            .flags()
            .filter(|flags| C::AREA.mode(flags) != Mode::Off)
        {
            self.controller
                .sample(&self.shared.cache, &flags, Timestamp::now(), samples);
        }
    }
}

/// Catches a panic or a timeout, so that it fails only this key.
async fn catch_failure(
    reconcile: impl Future<Output = ReconcileOutput>,
    deadline: Duration,
    metrics: &ControllerMetrics,
) -> Option<ReconcileOutput> {
    match timeout(deadline, AssertUnwindSafe(reconcile).catch_unwind()).await {
        Ok(Ok(output)) => return Some(output),
        Ok(Err(_)) => {
            error!("the reconcile panicked; retrying");
            metrics.panics.inc();
        }
        Err(_) => {
            warn!("the reconcile passed its deadline; retrying");
            metrics.timeouts.inc();
        }
    }
    None
}

fn result_label(output: &ReconcileOutput) -> ReconcileResult {
    match (output.completion, output.requeue_at) {
        (Completion::Failed | Completion::Refused, _) => ReconcileResult::Error,
        (Completion::Retry, _) => ReconcileResult::Requeue,
        (Completion::Done, Some(_)) => ReconcileResult::RequeueAfter,
        (Completion::Done, None) => ReconcileResult::Success,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Metrics;

    #[tokio::test(start_paused = true)]
    async fn a_panic_or_an_overrun_fails_the_reconcile_and_is_counted() {
        let metrics = Metrics::new().unwrap().of_controller("test", 1);
        let deadline = Duration::from_secs(1);
        let panicked = catch_failure(async { panic!("boom") }, deadline, &metrics).await;
        assert!(panicked.is_none());
        assert_eq!((metrics.panics.get(), metrics.timeouts.get()), (1, 0));
        let overrun = catch_failure(std::future::pending(), deadline, &metrics).await;
        assert!(overrun.is_none());
        assert_eq!((metrics.panics.get(), metrics.timeouts.get()), (1, 1));
    }
}
