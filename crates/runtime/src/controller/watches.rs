//! From changes in the cache to keys in a queue.

use std::sync::Arc;

use holdkeeper_api::View;
use prometheus::IntCounter;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::leadership::Leadership;
use crate::queue::Queue;
use crate::{Cache, Change, PollSource, Poller, Subscription};

/// How the watches' handlers trigger a controller's reconciles.
pub(super) struct Triggers<K> {
    pub queue: Queue<K>,
    /// Makes the runner queue every key.
    pub resync: Notify,
    pub adds: IntCounter,
    pub leadership: Leadership,
}

impl<K> Triggers<K> {
    pub fn add(&self, keys: impl IntoIterator<Item = K>) {
        for key in keys {
            self.adds.inc();
            self.queue.add(key);
        }
    }
}

/// Lets a task queue keys.
pub struct Trigger<K>(Arc<Triggers<K>>);

impl<K> Trigger<K> {
    /// Has `key` reconciled soon.
    pub fn enqueue(&self, key: K) {
        self.0.add([key]);
    }
}

/// The kinds that a controller reads.
pub struct Watches<K> {
    cache: Cache,
    triggers: Arc<Triggers<K>>,
    subscriptions: Vec<Subscription>,
    running: Vec<DropGuard>,
}

impl<K: Clone + Ord + Send + Sync + 'static> Watches<K> {
    pub(super) fn new(cache: Cache, triggers: Arc<Triggers<K>>) -> Self {
        Self {
            running: Vec::new(),
            cache,
            triggers,
            subscriptions: Vec::new(),
        }
    }

    /// Watches `T`. When an object changes, the keys of its old and its new state are queued.
    ///
    /// `keys` must be quick. If a kind that it reads is unavailable it may return nothing, since
    /// every key is queued when that changes.
    pub fn on<T: View>(&mut self, keys: impl Fn(&T, &Cache) -> Vec<K> + Send + Sync + 'static) {
        self.on_change(move |old, new, cache| {
            old.into_iter()
                .chain(new)
                .flat_map(|object| keys(object, cache))
                .collect()
        });
    }

    /// The same, for a controller that compares the old state with the new to skip some changes.
    pub fn on_change<T: View>(
        &mut self,
        keys: impl Fn(Option<&T>, Option<&T>, &Cache) -> Vec<K> + Send + Sync + 'static,
    ) {
        let (cache, triggers) = (self.cache.clone(), self.triggers.clone());
        self.subscriptions
            .push(self.cache.subscribe::<T>(move |change| match change {
                // A standby queues every key when it is elected.
                Change::Object { .. } if !triggers.leadership.is_held() => {}
                Change::Object { old, new } => triggers.add(keys(*old, *new, &cache)),
                Change::Everything => triggers.resync.notify_one(),
            }));
    }

    /// Shows `handler` every change to `T`, on a standby too, before the handlers that are added
    /// after it. A change to an object queues nothing.
    pub fn follow<T: View>(&mut self, handler: impl Fn(&Change<'_, T>) + Send + Sync + 'static) {
        let triggers = self.triggers.clone();
        let subscription = self.cache.subscribe::<T>(move |change| {
            handler(change);
            // The runner starts no work until every kind has been listed, and this may be the last.
            if matches!(change, Change::Everything) {
                triggers.resync.notify_one();
            }
        });
        self.subscriptions.push(subscription);
    }

    /// Queues the keys that have asked `poller` for a target, whenever a poll of that target ends.
    pub fn on_poll<S: PollSource>(&mut self, poller: &Poller<S, K>) {
        let triggers = self.triggers.clone();
        poller.connect(move |keys| triggers.add(keys));
    }

    /// For a task that a step starts. It works for as long as the process runs.
    pub fn trigger(&self) -> Trigger<K> {
        Trigger(self.triggers.clone())
    }

    /// Runs `task` until the flags change or the controller is switched off, on a standby too. It is
    /// for a source that keeps a history, or whose polls should queue only some keys. If the task
    /// ends, the process does.
    pub fn spawn<F>(&mut self, name: &str, task: impl FnOnce(Cache, Trigger<K>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = task(self.cache.clone(), self.trigger());
        let stop = CancellationToken::new();
        self.cache
            .tasks()
            .spawn_until(name.to_owned(), stop.clone(), task);
        self.running.push(stop.drop_guard());
    }

    pub(super) fn first_lists_ended(&self) -> bool {
        self.subscriptions
            .iter()
            .all(Subscription::first_list_ended)
    }
}
