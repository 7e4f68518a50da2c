//! The shared cache: one watch per kind, for as long as someone subscribes to it.
//!
//! ```text
//! kube's watcher ─► Informer ─► Store and its indexes
//!                      └──────► each subscriber's handler
//! ```
//!
//! kube's reflector is not used. It has no indexes, does not report what a relist has deleted, and
//! holds two copies of a kind while relisting.

mod backoff;
mod found;
mod informer;
mod objects;
mod store;
mod watch_service;
mod watcher;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use holdkeeper_api::{Index, Key, Kind, Version, View, Wait};
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::found::{Found, readable};
pub use self::informer::Change;
pub(crate) use self::informer::Health;
use self::informer::{AnyInformer, Informer};
pub(crate) use self::store::Availability;
use self::store::{Store, not_listed};
use self::watcher::Watcher;
use crate::client::RawObject;
use crate::tasks::Tasks;
use crate::{Query, Reader, Settings};

/// The informer cache. It may lag behind the API server.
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
    /// Signalled when a kind's [`Health`] changes.
    health: watch::Sender<()>,
}

/// An informer, whose watcher stops when the last subscription is dropped.
struct Watched {
    informer: Arc<dyn AnyInformer>,
    _stop: DropGuard,
}

/// Keeps a kind watched and a handler called, until it is dropped.
pub struct Subscription {
    watched: Arc<Watched>,
    id: u64,
}

impl Subscription {
    /// Whether the kind's first list has succeeded or failed.
    pub(crate) fn first_list_ended(&self) -> bool {
        self.watched.informer.availability() != Availability::Syncing
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.watched.informer.unsubscribe(self.id);
    }
}

/// How far the watch of one kind has come.
pub struct WatchPosition {
    start: Version,
    delivered: watch::Receiver<Version>,
}

impl WatchPosition {
    /// Waits until the watch has delivered `written`, the version of a write that was sent after this
    /// position was taken. A watch delivers in order, so the cache then has every earlier change to
    /// the kind. `false` if the watch cannot show that.
    pub async fn reaches(mut self, written: Version) -> bool {
        // A write that changed nothing has no event, and after a restore of etcd versions go back.
        self.start < written && (self.delivered.wait_for(|it| *it >= written).await).is_ok()
    }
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

    /// The objects that `index` has under `key`. An index that is not among the view's own is built
    /// on its first use, and kept up to date from then on.
    pub fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Found<T>, Wait> {
        self.with_informer(|informer| informer.find(index, key))
    }

    /// The objects in `namespace`.
    pub fn in_namespace<T: View>(&self, namespace: &str) -> Result<Found<T>, Wait> {
        self.with_prefix(namespace, "")
    }

    /// The objects in `namespace` whose names start with `prefix`.
    pub fn with_prefix<T: View>(&self, namespace: &str, prefix: &str) -> Result<Found<T>, Wait> {
        self.read(|store: &Store<T>| store.with_prefix(namespace, prefix))
    }

    /// Every object of the kind. Pods and claims are too many for this: use an index.
    pub fn all<T: View>(&self) -> Result<Found<T>, Wait> {
        self.read(Store::<T>::all)
    }

    /// How far the watch of `T` has come.
    pub fn position<T: View>(&self) -> Result<WatchPosition, Wait> {
        let delivered = self.with_informer(|informer: &Informer<T>| Ok(informer.delivered()))?;
        let start = *delivered.borrow();
        Ok(WatchPosition { start, delivered })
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
        let id = watched
            .informer()
            .map_or(0, |informer| informer.subscribe(Arc::new(handler)));
        Subscription { watched, id }
    }

    /// Stores what a write returned, so that the next reconcile sees it even if the watch lags.
    pub(crate) fn written(&self, kind: &Kind, object: &RawObject) {
        for watched in self.watched() {
            if watched.informer.kind() == *kind {
                watched.informer.written(object);
            }
        }
    }

    pub(crate) fn tasks(&self) -> &Tasks {
        &self.0.tasks
    }

    pub(crate) fn health(&self) -> Vec<Health> {
        self.watched()
            .iter()
            .map(|watched| watched.informer.health())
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
        let informer = Informer::<T>::new(self.0.reader.clone(), self.0.health.clone());
        self.spawn_watcher(Arc::new(informer), self.0.reader.extent_of::<T>())
    }

    fn spawn_watcher(&self, informer: Arc<dyn AnyInformer>, query: Query) -> Arc<Watched> {
        let (name, stop) = (
            format!("the watch on {}", informer.kind()),
            CancellationToken::new(),
        );
        let watcher = Watcher::new(
            informer.clone(),
            query,
            self.0.reader.clone(),
            &self.0.settings,
        );
        self.0.tasks.spawn_until(name, stop.clone(), watcher.run());
        Arc::new(Watched {
            informer,
            _stop: stop.drop_guard(),
        })
    }

    fn read<T: View, R>(&self, read: impl FnOnce(&Store<T>) -> Result<R, Wait>) -> Result<R, Wait> {
        self.with_informer(|informer| informer.read(read))
    }

    /// A kind that nobody subscribes to counts as syncing.
    fn with_informer<T: View, R>(
        &self,
        read: impl FnOnce(&Informer<T>) -> Result<R, Wait>,
    ) -> Result<R, Wait> {
        let watched = self
            .0
            .watched
            .read()
            .get(&TypeId::of::<T>())
            .and_then(Weak::upgrade);
        let informer = watched.as_deref().and_then(Watched::informer);
        read(informer.ok_or_else(|| not_listed(&T::KIND))?)
    }
}

impl Watched {
    fn informer<T: View>(&self) -> Option<&Informer<T>> {
        (&*self.informer as &dyn Any).downcast_ref()
    }
}
