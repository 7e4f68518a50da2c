//! Objects by key and by index.
//!
//! To save memory, the trees hold pointers to objects and hashes of index keys, and no copies of keys.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use holdkeeper_api::{Index, Key, View};

/// Counts lists. An object that does not have the latest epoch when a list ends has been deleted.
pub(super) type Epoch = u32;

/// Objects of one kind, each with the epoch of the list that last had it.
pub(super) struct Objects<T, S = RandomState> {
    by_key: BTreeMap<Keyed<T>, Epoch>,
    indexes: Vec<(Index<T>, Entries<T>)>,
    hasher: S,
}

/// Objects under the hashes of their index keys. `None` is never stored: it starts a range.
type Entries<T> = BTreeSet<(u64, Option<Keyed<T>>)>;

impl<T: View, S: BuildHasher + Default> Default for Objects<T, S> {
    fn default() -> Self {
        let mut objects = Self {
            by_key: BTreeMap::new(),
            indexes: Vec::new(),
            hasher: S::default(),
        };
        for index in T::INDEXES {
            objects.add_index(index);
        }
        objects
    }
}

impl<T: View, S: BuildHasher> Objects<T, S> {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.by_key.get_key_value(key).map(|(object, _)| &object.0)
    }

    pub fn epoch_mut(&mut self, key: &Key) -> Option<&mut Epoch> {
        self.by_key.get_mut(key)
    }

    /// Every object, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<T>, &Epoch)> {
        self.by_key.iter().map(|(object, epoch)| (&object.0, epoch))
    }

    /// The objects from `key` on.
    pub fn starting_at(&self, key: Key) -> impl Iterator<Item = &Arc<T>> {
        self.by_key.range(key..).map(|(object, _)| &object.0)
    }

    pub fn has_index(&self, index: &Index<T>) -> bool {
        self.indexes
            .iter()
            .any(|(known, _)| known.name == index.name)
    }

    /// Builds `index`, unless it exists.
    pub fn add_index(&mut self, index: &Index<T>) {
        if self.has_index(index) {
            return;
        }
        let entries = self.by_key.keys().flat_map(|Keyed(object)| {
            let hashes = (index.keys)(object)
                .into_iter()
                .map(|key| self.hasher.hash_one(key));
            hashes.map(|hash| (hash, Some(Keyed(object.clone()))))
        });
        self.indexes.push((Index { ..*index }, entries.collect()));
    }

    /// The objects that `index` has under `key`, by their own keys. `None` if it has not been built.
    pub fn find(&self, index: &Index<T>, key: &Key) -> Option<Vec<Arc<T>>> {
        let (index, entries) = self
            .indexes
            .iter()
            .find(|(known, _)| known.name == index.name)?;
        let hash = self.hasher.hash_one(key);
        let objects = entries
            .range((hash, None)..)
            .map_while(|(other, object)| object.as_ref().filter(|_| *other == hash))
            // Another key may have the same hash.
            .filter(|object| (index.keys)(&object.0).contains(key));
        Some(objects.map(|object| object.0.clone()).collect())
    }

    /// Adds an object, and returns the one that had its key.
    pub fn replace(&mut self, object: &Arc<T>, epoch: Epoch) -> Option<Arc<T>> {
        let old = self.remove(object.key());
        for (index, entries) in &mut self.indexes {
            for key in (index.keys)(object) {
                entries.insert((self.hasher.hash_one(&key), Some(Keyed(object.clone()))));
            }
        }
        self.by_key.insert(Keyed(object.clone()), epoch);
        old
    }

    /// Rebuilds the B-trees to save memory. Insertions leave their nodes nearly half empty.
    pub fn compact(&mut self) {
        self.by_key = std::mem::take(&mut self.by_key).into_iter().collect();
        for (_, entries) in &mut self.indexes {
            *entries = std::mem::take(entries).into_iter().collect();
        }
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<T>> {
        let (Keyed(object), _) = self.by_key.remove_entry(key)?;
        for (index, entries) in &mut self.indexes {
            for key in (index.keys)(&object) {
                entries.remove(&(self.hasher.hash_one(&key), Some(Keyed(object.clone()))));
            }
        }
        Some(object)
    }
}

/// An object that compares as its key does.
struct Keyed<T>(Arc<T>);

impl<T: View> Borrow<Key> for Keyed<T> {
    fn borrow(&self) -> &Key {
        self.0.key()
    }
}

impl<T: View> Ord for Keyed<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl<T: View> PartialOrd for Keyed<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: View> PartialEq for Keyed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl<T: View> Eq for Keyed<T> {}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasherDefault, Hasher};

    use holdkeeper_api::k8s::Pod;

    use super::*;

    /// Gives every key the same hash.
    #[derive(Default)]
    struct Colliding;

    impl Hasher for Colliding {
        fn write(&mut self, _: &[u8]) {}

        fn finish(&self) -> u64 {
            0
        }
    }

    fn pod(name: &str, node: &str) -> Arc<Pod> {
        let mut pod = Pod::default();
        pod.meta.key = Key::new("ns", name);
        pod.node = Some(node.into());
        pod.claims = ["data".into(), "logs".into()].into();
        pod.into()
    }

    #[test]
    fn keys_with_one_hash_are_told_apart() {
        let mut objects = Objects::<Pod, BuildHasherDefault<Colliding>>::default();
        let [a, b, c] = [pod("a", "n1"), pod("b", "n2"), pod("c", "n1")];
        for pod in [&c, &b, &a] {
            objects.replace(pod, 0);
        }
        let found = objects.find(&Pod::ON_NODE, &Key::cluster("n1"));
        assert_eq!(found, Some(vec![a, c]));
    }

    #[test]
    fn no_index_keeps_an_object_that_has_gone() {
        let mut objects = Objects::<Pod>::default();
        let [before, after] = [pod("a", "n1"), pod("a", "n2")];
        objects.replace(&before, 0);
        assert_eq!(objects.replace(&after, 0), Some(before.clone()));
        objects.remove(after.key());
        assert_eq!([&before, &after].map(Arc::strong_count), [1, 1]);
    }
}
