//! One kind's store and its subscribers.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use holdkeeper_api::{Index, Key, Kind, Version, View, Wait};
use jiff::Timestamp;
use kube::runtime::watcher;
use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::watch;
use tracing::warn;

use super::found::Found;
use super::store::{Availability, Delta, Item, Store, Unreadable, version_of};
use crate::client::{RawObject, Reader};
use crate::error::Error;

/// What a subscriber is told.
#[derive(Debug, PartialEq)]
pub enum Change<'a, T> {
    /// An object was added, changed or deleted.
    Object {
        /// The object before, unless it is new.
        old: Option<&'a T>,
        /// The object after, unless it is gone.
        new: Option<&'a T>,
    },
    /// The kind as a whole became readable or unreadable, or one of its objects did. Look at every
    /// object again.
    Everything,
}

type Handler<T> = Arc<dyn Fn(&Change<'_, T>) + Send + Sync>;

/// Applies a watcher's events to a [`Store`], and calls the subscribers' handlers for each change.
pub(super) struct Informer<T> {
    store: RwLock<Store<T>>,
    handlers: RwLock<Vec<(u64, Handler<T>)>>,
    next_id: AtomicU64,
    last_contact: AtomicI64,
    /// Signalled on each [`Change::Everything`].
    health_changed: watch::Sender<()>,
    /// The version of the last watch event, once the store and the handlers have seen it.
    delivered: watch::Sender<Version>,
    reader: Reader,
}

/// The state of one informer, for probes and metrics.
pub(crate) struct Health {
    pub kind: Kind,
    pub availability: Availability,
    pub objects: usize,
    pub unreadable: Vec<Unreadable>,
    /// When the server last answered, in seconds since the epoch.
    pub last_contact: i64,
}

/// An [`Informer`] of any view.
pub(super) trait AnyInformer: Any + Send + Sync {
    fn kind(&self) -> Kind;
    fn availability(&self) -> Availability;
    fn health(&self) -> Health;
    fn unsubscribe(&self, id: u64);
    fn record_response_time(&self);
    /// Fails only if an object cannot even be identified.
    fn handle(&self, event: watcher::Event<RawObject>) -> Result<(), Error>;
    /// See [`Store::begin_list`].
    fn begin_list(&self, version: Version);
    /// See [`Store::reset`].
    fn reset(&self, availability: Availability);
    /// Stores what one of our own writes returned, ahead of the watch.
    fn written(&self, object: &RawObject);
}

impl<T: View> Informer<T> {
    pub fn new(reader: Reader, health_changed: watch::Sender<()>) -> Self {
        Self {
            store: RwLock::default(),
            handlers: RwLock::default(),
            next_id: AtomicU64::new(1),
            last_contact: Timestamp::now().as_second().into(),
            health_changed,
            delivered: watch::Sender::default(),
            reader,
        }
    }

    pub fn subscribe(&self, handler: Handler<T>) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.handlers.write().push((id, handler));
        id
    }

    pub fn delivered(&self) -> watch::Receiver<Version> {
        self.delivered.subscribe()
    }

    pub fn read<R>(&self, read: impl FnOnce(&Store<T>) -> R) -> R {
        read(&self.store.read())
    }

    /// Builds `index` if this is its first use.
    pub fn find(&self, index: &Index<T>, key: &Key) -> Result<Found<T>, Wait> {
        let mut store = self.store.read();
        if !store.has_index(index) {
            drop(store);
            let mut writable = self.store.write();
            writable.add_index(index);
            store = RwLockWriteGuard::downgrade(writable);
        }
        store.find(index, key)
    }

    /// Handlers run after the lock is released, since they may read the cache.
    fn update<D: IntoIterator<Item = Delta<T>>>(&self, update: impl FnOnce(&mut Store<T>) -> D) {
        let deltas = update(&mut self.store.write());
        for delta in deltas {
            self.notify(&delta);
        }
    }

    fn notify(&self, delta: &Delta<T>) {
        let change = match delta {
            Delta::Object { old, new } => Change::Object {
                old: old.as_deref(),
                new: new.as_deref(),
            },
            Delta::Everything => {
                self.health_changed.send_replace(());
                Change::Everything
            }
        };
        let handlers = self.handlers.read().clone();
        for (_, handler) in handlers {
            handler(&change);
        }
    }

    fn decode(&self, object: &RawObject) -> Result<Item<T>, Error> {
        let error = match object.decode(&T::KIND) {
            Ok(view) => return Ok(Ok(view)),
            Err(error) => error,
        };
        let target = object.target(T::KIND)?;
        warn!(object = %target.object_ref(), %error, "skipping an object");
        let errors = &self.reader.transport().metrics.decode_errors;
        errors.with_label_values(&[T::KIND.name]).inc();
        let cause = error.to_string();
        Ok(Err(Box::new(Unreadable { target, cause })))
    }
}

impl<T: View> AnyInformer for Informer<T> {
    fn kind(&self) -> Kind {
        T::KIND
    }

    fn availability(&self) -> Availability {
        self.read(Store::availability)
    }

    fn health(&self) -> Health {
        self.read(|store| Health {
            kind: T::KIND,
            availability: store.availability(),
            objects: store.len(),
            unreadable: store.unreadable().cloned().collect(),
            last_contact: self.last_contact.load(Ordering::Relaxed),
        })
    }

    fn unsubscribe(&self, id: u64) {
        self.handlers.write().retain(|(other, _)| *other != id);
    }

    fn record_response_time(&self) {
        self.last_contact
            .store(Timestamp::now().as_second(), Ordering::Relaxed);
    }

    fn handle(&self, event: watcher::Event<RawObject>) -> Result<(), Error> {
        match event {
            watcher::Event::Init => {
                self.delivered.send_replace(Version::default());
                self.store.write().expect_list();
            }
            watcher::Event::InitApply(object) => {
                let item = self.decode(&object)?;
                self.update(|store| store.listed(item));
            }
            watcher::Event::InitDone => self.update(Store::end_list),
            watcher::Event::Apply(object) => {
                let item = self.decode(&object)?;
                let version = version_of(&item);
                self.update(|store| store.changed(item));
                self.delivered.send_replace(version);
            }
            watcher::Event::Delete(object) => {
                let deleted = object.target(T::KIND)?;
                self.update(|store| store.deleted(&deleted.key, deleted.version));
            }
        }
        Ok(())
    }

    fn begin_list(&self, version: Version) {
        self.store.write().begin_list(version);
    }

    fn reset(&self, availability: Availability) {
        self.update(|store| store.reset(availability));
    }

    fn written(&self, object: &RawObject) {
        // An object that does not decode is reported when the watch delivers it.
        if let Ok(view) = object.decode::<T>(&T::KIND)
            && self.reader.covers::<T>(view.meta())
        {
            self.update(|store| store.written(view));
        }
    }
}
