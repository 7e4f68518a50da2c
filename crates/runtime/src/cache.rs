//! The shared cache: one watch per kind, for as long as someone subscribes to it.
//!
//! kube's reflector is not used. It has no indexes, lets one subscriber stall the rest, loses
//! deletes in a relist, and holds two copies of a kind while relisting.

mod objects;
mod pace;
mod sink;
mod slot;
mod store;
mod watcher;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use holdkeeper_api::{Index, Key, Kind, View, Wait};
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::slot::Health;
use self::slot::{AnySlot, Slot};
pub(crate) use self::store::Availability;
use self::store::Store;
use self::watcher::Watcher;
use crate::tasks::Tasks;
use crate::{Query, Reader, Settings};

/// What is known of the cluster, perhaps a little late.
///
/// Every read fails with a [`Wait`] while its kind is syncing, missing or forbidden, so nothing can
/// mistake such a kind for an empty one.
#[derive(Clone)]
pub struct Cache(Arc<Inner>);

struct Inner {
    reader: Reader,
    settings: Settings,
    tasks: Tasks,
    watched: RwLock<HashMap<TypeId, Weak<Watched>>>,
    /// Ticks when a kind's [`Health`] changes.
    health: watch::Sender<()>,
}

/// A kind that is watched until the last subscription lets go.
struct Watched {
    slot: Arc<dyn AnySlot>,
    _stop: DropGuard,
}

/// What a subscriber is told.
#[derive(Debug, PartialEq)]
pub enum Change<'a, T> {
    /// An object appeared, changed or went.
    Object {
        /// The object before, unless it is new.
        old: Option<&'a T>,
        /// The object after, unless it is gone.
        new: Option<&'a T>,
    },
    /// The kind as a whole became readable or unreadable, or one of its objects did.
    Everything,
}

/// Keeps a kind watched and a handler called, until it is dropped.
pub struct Subscription {
    watched: Arc<Watched>,
    id: u64,
}

impl Subscription {
    /// Whether the kind's first list has ended, one way or another.
    pub(crate) fn is_settled(&self) -> bool {
        self.watched.slot.is_settled()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.watched.slot.unsubscribe(self.id);
    }
}

/// The result of a lookup, to which an undecodable object might belong.
#[derive(Debug)]
#[must_use]
pub struct Found<T> {
    objects: Vec<Arc<T>>,
    gap: Option<Wait>,
}

impl<T> Found<T> {
    /// The objects, by key, unless one may be missing. Use this before a deletion or a grant.
    pub fn complete(self) -> Result<Vec<Arc<T>>, Wait> {
        self.gap.map_or(Ok(self.objects), Err)
    }

    /// The objects that could be decoded, by key. Use this where overlooking one does no harm.
    pub fn readable(self) -> Vec<Arc<T>> {
        self.objects
    }

    /// The same, and why one may be missing, as of one moment.
    pub fn split(self) -> (Vec<Arc<T>>, Option<Wait>) {
        (self.objects, self.gap)
    }
}

/// What a lookup found, where overlooking an object or a whole kind does no harm.
pub fn readable<T>(found: Result<Found<T>, Wait>) -> Vec<Arc<T>> {
    found.map(Found::readable).unwrap_or_default()
}

impl Cache {
    pub(crate) fn new(reader: Reader, settings: Settings, tasks: Tasks) -> Self {
        Self(Arc::new(Inner {
            reader,
            settings,
            tasks,
            watched: RwLock::default(),
            health: watch::Sender::default(),
        }))
    }

    /// One object. `None` means that it is absent; an undecodable one is an error.
    pub fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        self.read(|store: &Store<T>| store.get(key))
    }

    /// The objects that `index` files under `key`.
    pub fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Found<T>, Wait> {
        self.read(|store: &Store<T>| store.find(index, key))
    }

    /// The objects in `namespace`.
    pub fn in_namespace<T: View>(&self, namespace: &str) -> Result<Found<T>, Wait> {
        self.with_prefix(namespace, "")
    }

    /// The objects in `namespace` whose names start with `prefix`.
    pub fn with_prefix<T: View>(&self, namespace: &str, prefix: &str) -> Result<Found<T>, Wait> {
        self.read(|store: &Store<T>| store.with_prefix(namespace, prefix))
    }

    /// Every object of the kind. Not for pods or claims: look those up.
    pub fn all<T: View>(&self) -> Result<Found<T>, Wait> {
        self.read(Store::<T>::all)
    }

    /// Watches `T`, sharing the watch with every other subscriber.
    ///
    /// `handler` runs on the watch's own task once the cache shows the change, and must not block.
    /// Nothing is buffered, so an idle subscriber holds up no other.
    pub fn subscribe<T: View>(
        &self,
        handler: impl Fn(&Change<'_, T>) + Send + Sync + 'static,
    ) -> Subscription {
        let mut kinds = self.0.watched.write();
        let watched = kinds
            .get(&TypeId::of::<T>())
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| self.start::<T>());
        kinds.insert(TypeId::of::<T>(), Arc::downgrade(&watched));
        let id = slot_of::<T>(&watched).map_or(0, |slot| slot.subscribe(Arc::new(handler)));
        Subscription { watched, id }
    }

    /// Takes in what a write returned, ahead of the watch.
    pub(crate) fn absorb(&self, kind: &Kind, json: &[u8]) {
        for watched in self
            .watched()
            .iter()
            .filter(|watched| watched.slot.kind() == *kind)
        {
            watched.slot.absorb(&self.0.reader, json);
        }
    }

    pub(crate) fn health(&self) -> Vec<Health> {
        self.watched()
            .iter()
            .map(|watched| watched.slot.health())
            .collect()
    }

    pub(crate) fn health_changes(&self) -> watch::Receiver<()> {
        self.0.health.subscribe()
    }

    fn watched(&self) -> Vec<Arc<Watched>> {
        self.0
            .watched
            .read()
            .values()
            .filter_map(Weak::upgrade)
            .collect()
    }

    fn start<T: View>(&self) -> Arc<Watched> {
        let slot = Arc::new(Slot::<T>::new(self.0.health.clone()));
        self.follow(slot, self.0.reader.extent_of::<T>())
    }

    fn follow(&self, slot: Arc<dyn AnySlot>, query: Query) -> Arc<Watched> {
        let Inner {
            reader,
            settings,
            tasks,
            ..
        } = &*self.0;
        let stop = CancellationToken::new();
        let watcher = Watcher::new(slot.clone(), slot.kind(), query, reader.clone(), *settings);
        tasks.spawn_until(
            format!("the watch on {}", slot.kind()),
            stop.clone(),
            watcher.run(),
        );
        Arc::new(Watched {
            slot,
            _stop: stop.drop_guard(),
        })
    }

    fn read<T: View, R>(&self, read: impl FnOnce(&Store<T>) -> Result<R, Wait>) -> Result<R, Wait> {
        let watched = self
            .0
            .watched
            .read()
            .get(&TypeId::of::<T>())
            .and_then(Weak::upgrade);
        match watched.as_deref().and_then(slot_of::<T>) {
            Some(slot) => slot.read(read),
            None => read(&Store::default()),
        }
    }
}

fn slot_of<T: View>(watched: &Watched) -> Option<&Slot<T>> {
    (&*watched.slot as &dyn Any).downcast_ref()
}
