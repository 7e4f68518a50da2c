//! The objects of one kind, as lists, watches and our own writes have shown them. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use holdkeeper_api::{Index, Key, Kind, ObjectRef, Reason, Target, Version, View, Wait};

use super::found::Found;
use super::objects::{Epoch, Objects};

/// Whether a kind can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    /// The first list is under way.
    Syncing,
    /// No list has succeeded yet, and one has failed.
    Failing,
    Missing,
    Forbidden,
    /// A list has succeeded. The kind stays readable through an outage.
    Synced,
}

/// An object that could not be decoded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unreadable {
    pub target: Target,
    pub cause: String,
}

/// An object's view, or why it has none.
pub(super) type Item<T> = Result<T, Box<Unreadable>>;

/// What a change to the store means for subscribers.
#[derive(Debug, PartialEq)]
pub(super) enum Delta<T> {
    Object {
        old: Option<Arc<T>>,
        new: Option<Arc<T>>,
    },
    Everything,
}

pub(super) struct Store<T> {
    availability: Availability,
    /// Every change up to this version has been applied.
    version: Version,
    epoch: Epoch,
    /// The `resourceVersion` of the latest list.
    list_version: Version,
    /// While a list is under way, the keys that we have written since it was requested. The list
    /// may predate those writes.
    written_during_list: Option<BTreeSet<Key>>,
    objects: Objects<T>,
    unreadable: BTreeMap<Key, (Unreadable, Epoch)>,
}

impl<T: View> Default for Store<T> {
    fn default() -> Self {
        Self {
            availability: Availability::Syncing,
            version: Version::default(),
            epoch: 0,
            list_version: Version::default(),
            written_during_list: None,
            objects: Objects::default(),
            unreadable: BTreeMap::new(),
        }
    }
}

/// Reading.
impl<T: View> Store<T> {
    pub fn availability(&self) -> Availability {
        self.availability
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Unreadable> {
        self.unreadable.values().map(|(unreadable, _)| unreadable)
    }

    pub fn get(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        self.check_synced()?;
        match self.unreadable.get(key) {
            Some((unreadable, _)) => Err(unreadable.wait()),
            None => Ok(self.objects.get(key).cloned()),
        }
    }

    pub fn has_index(&self, index: &Index<T>) -> bool {
        self.objects.has_index(index)
    }

    pub fn add_index(&mut self, index: &Index<T>) {
        self.objects.add_index(index);
    }

    pub fn find(&self, index: &Index<T>, key: &Key) -> Result<Found<T>, Wait> {
        let objects = self.objects.find(index, key);
        let objects = objects.ok_or_else(|| not_listed(&T::KIND))?;
        // An undecodable object might have any index key, but only within its own namespace.
        self.found(objects, |other| {
            key.namespace.is_empty()
                || other.namespace.is_empty()
                || other.namespace == key.namespace
        })
    }

    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> Result<Found<T>, Wait> {
        let within = |key: &Key| key.namespace == namespace && key.name.starts_with(prefix);
        let objects = self.objects.starting_at(Key::new(namespace, prefix));
        let objects = objects.take_while(|object| within(object.key()));
        self.found(objects.cloned().collect(), within)
    }

    pub fn all(&self) -> Result<Found<T>, Wait> {
        let objects = self.objects.iter().map(|(object, _)| object.clone());
        self.found(objects.collect(), |_| true)
    }

    fn found(
        &self,
        objects: Vec<Arc<T>>,
        might_belong: impl Fn(&Key) -> bool,
    ) -> Result<Found<T>, Wait> {
        self.check_synced()?;
        let unreadable = self
            .unreadable()
            .find(|unreadable| might_belong(&unreadable.target.key));
        Ok(Found {
            objects,
            unreadable: unreadable.map(Unreadable::wait),
        })
    }

    fn check_synced(&self) -> Result<(), Wait> {
        let kind = T::KIND;
        let (reason, message) = match self.availability {
            Availability::Synced => return Ok(()),
            Availability::Syncing | Availability::Failing => return Err(not_listed(&kind)),
            Availability::Missing => (
                Reason::KIND_MISSING,
                format!("the CRD {kind} is not installed"),
            ),
            Availability::Forbidden => (
                Reason::KIND_FORBIDDEN,
                format!("Holdkeeper may not list and watch {kind}"),
            ),
        };
        Err(reason.wait(kind_ref(&kind), message))
    }
}

/// Applying lists, watch events and our own writes.
impl<T: View> Store<T> {
    /// Call this before a list is requested. The list will include every earlier write.
    pub fn expect_list(&mut self) {
        self.written_during_list = Some(BTreeSet::new());
    }

    /// Call this before the first item of a list as of `version`. A list updates the store in place,
    /// so that there is never a second copy.
    pub fn begin_list(&mut self, version: Version) {
        self.epoch = self.epoch.wrapping_add(1);
        self.list_version = version;
        self.version = self.version.min(version);
    }

    /// Applies one item of a list. It replaces the stored object even if its version is lower, since
    /// etcd may have been restored. The exception is a write of ours that is newer than the list.
    pub fn listed(&mut self, item: Item<T>) -> Option<Delta<T>> {
        let (key, version) = identity(&item);
        // Most objects in a relist are unchanged, and need not be indexed again.
        let is_known = item.as_ref().is_ok_and(|object| self.has_same(object));
        if (is_known || self.was_written_after_list(key, version))
            && let Some(epoch) = self.objects.epoch_mut(key)
        {
            *epoch = self.epoch;
            return None;
        }
        self.put(item)
    }

    /// Drops whatever the list did not mention, and makes the kind readable.
    pub fn end_list(&mut self) -> Vec<Delta<T>> {
        let version = self.list_version;
        self.version = version;
        let objects = self
            .objects
            .iter()
            .map(|(object, epoch)| (object.key(), *epoch));
        let unreadable = self
            .unreadable
            .iter()
            .map(|(key, (_, epoch))| (key, *epoch));
        let gone: Vec<Key> = objects
            .chain(unreadable)
            .filter(|(key, epoch)| {
                *epoch != self.epoch && !self.was_written_after_list(key, version)
            })
            .map(|(key, _)| key.clone())
            .collect();
        self.written_during_list = None;
        let mut deltas: Vec<_> = gone.iter().filter_map(|key| self.remove(key)).collect();
        if std::mem::replace(&mut self.availability, Availability::Synced) != Availability::Synced {
            self.objects.compact();
            deltas.push(Delta::Everything);
        }
        deltas
    }

    /// Applies a watch's ADDED or MODIFIED event.
    pub fn changed(&mut self, item: Item<T>) -> Option<Delta<T>> {
        let (key, version) = identity(&item);
        self.version = version;
        if self.has_newer_than(key, version) {
            None
        } else {
            self.put(item)
        }
    }

    /// Applies a watch's DELETED event.
    pub fn deleted(&mut self, key: &Key, version: Version) -> Option<Delta<T>> {
        self.version = version;
        if self.has_newer_than(key, version) {
            None
        } else {
            self.remove(key)
        }
    }

    /// Stores the result of our own write, unless the watch has already delivered something newer.
    pub fn written(&mut self, object: T) -> Option<Delta<T>> {
        let version = object.meta().version;
        let is_new = self.availability == Availability::Synced
            && version > self.version
            && !self.has_newer_than(object.key(), version);
        if !is_new {
            return None;
        }
        let Some(written) = &mut self.written_during_list else {
            return self.put(Ok(object));
        };
        // The object keeps its old epoch: if the list is newer and lacks it, it has been deleted.
        let key = object.key().clone();
        let old_epoch = self.objects.epoch_mut(&key).copied();
        written.insert(key.clone());
        let delta = self.put(Ok(object));
        if let Some(epoch) = self.objects.epoch_mut(&key) {
            *epoch = old_epoch.unwrap_or(self.epoch.wrapping_sub(1));
        }
        delta
    }

    /// Drops every object, because the kind can no longer be watched.
    pub fn reset(&mut self, availability: Availability) -> Option<Delta<T>> {
        let before = std::mem::replace(
            self,
            Self {
                availability,
                ..Self::default()
            },
        );
        (before.availability != availability).then_some(Delta::Everything)
    }

    fn has_same(&self, object: &T) -> bool {
        let held = self.objects.get(object.key());
        held.is_some_and(|held| held.meta().version == object.meta().version && **held == *object)
    }

    /// Whether the store has a newer copy, from one of our own writes.
    fn has_newer_than(&self, key: &Key, version: Version) -> bool {
        self.objects
            .get(key)
            .is_some_and(|object| object.meta().version > version)
    }

    /// Whether the store holds a write of ours that a list as of `version` cannot include.
    fn was_written_after_list(&self, key: &Key, version: Version) -> bool {
        let written = self.written_during_list.as_ref();
        written.is_some_and(|keys| keys.contains(key)) && self.has_newer_than(key, version)
    }

    fn put(&mut self, item: Item<T>) -> Option<Delta<T>> {
        let key = identity(&item).0.clone();
        let was_unreadable = self
            .unreadable
            .remove(&key)
            .map(|(unreadable, _)| unreadable.cause);
        let delta = match item {
            Ok(object) => {
                // A clone has none of the spare capacity that decoding leaves in lists.
                let new = Arc::new(object.clone());
                let old = self.objects.replace(&new, self.epoch);
                match was_unreadable {
                    Some(_) => Some(Delta::Everything),
                    None => (old.as_ref() != Some(&new)).then_some(Delta::Object {
                        old,
                        new: Some(new),
                    }),
                }
            }
            Err(unreadable) => {
                let is_new = was_unreadable.as_ref() != Some(&unreadable.cause);
                self.objects.remove(&key);
                self.unreadable.insert(key, (*unreadable, self.epoch));
                is_new.then_some(Delta::Everything)
            }
        };
        self.once_synced(delta)
    }

    fn remove(&mut self, key: &Key) -> Option<Delta<T>> {
        let delta = match self.unreadable.remove(key) {
            Some(_) => Some(Delta::Everything),
            None => self.objects.remove(key).map(|old| Delta::Object {
                old: Some(old),
                new: None,
            }),
        };
        self.once_synced(delta)
    }

    /// Subscribers hear of the first list only once, at its end.
    fn once_synced(&self, delta: Option<Delta<T>>) -> Option<Delta<T>> {
        delta.filter(|_| self.availability == Availability::Synced)
    }
}

impl Unreadable {
    fn wait(&self) -> Wait {
        Reason::UNREADABLE.wait(self.target.object_ref(), self.cause.clone())
    }
}

pub(super) fn version_of<T: View>(item: &Item<T>) -> Version {
    identity(item).1
}

fn identity<T: View>(item: &Item<T>) -> (&Key, Version) {
    match item {
        Ok(object) => (object.key(), object.meta().version),
        Err(unreadable) => (&unreadable.target.key, unreadable.target.version),
    }
}

pub(super) fn not_listed(kind: &Kind) -> Wait {
    Reason::KIND_SYNCING.wait(kind_ref(kind), format!("{kind} has not been listed yet"))
}

/// Stands for the whole kind in a wait.
fn kind_ref(kind: &Kind) -> ObjectRef {
    ObjectRef {
        kind: "APIResource".into(),
        namespace: "".into(),
        name: kind.to_string().into(),
    }
}

#[cfg(test)]
mod tests;
