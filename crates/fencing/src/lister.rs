//! Reads objects from the cache or from one-time lists, so that the controller and
//! `holdkeeper fence check` share the code that observes a node.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use holdkeeper_api::{Index, Key, Reason, View, Wait};
use holdkeeper_runtime::{Cache, Found};
use parking_lot::Mutex;

/// Finds objects without a request.
pub trait Lister: Sync {
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait>;

    /// Skips undecodable objects: one of them must not keep every node from being fenced.
    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait>;

    /// Like [`Self::find`], but a kind whose CRD is not installed has no objects.
    fn find_optional<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait> {
        match self.find(index, key) {
            Err(wait) if wait.is(&Reason::KIND_MISSING) => Ok(Vec::new()),
            found => found,
        }
    }
}

impl Lister for Cache {
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        Self::get(self, key)
    }

    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait> {
        Self::find(self, index, key).map(Found::readable)
    }
}

/// Objects that were listed once. A kind that was not added counts as missing.
#[derive(Default)]
pub struct ListedObjects(HashMap<TypeId, Box<dyn Any + Send + Sync>>);

struct Table<T> {
    objects: Vec<Arc<T>>,
    by_key: HashMap<Key, Arc<T>>,
    /// By index name. Each is built on first use, so that a lookup does not scan every object.
    indexes: Mutex<HashMap<&'static str, ByIndexKey<T>>>,
}

type ByIndexKey<T> = HashMap<Key, Vec<Arc<T>>>;

impl ListedObjects {
    pub fn add<T: View>(&mut self, objects: Vec<T>) {
        let objects: Vec<_> = objects.into_iter().map(Arc::new).collect();
        let by_key = objects.iter().map(|it| (it.key().clone(), it.clone()));
        let table = Table {
            by_key: by_key.collect(),
            objects,
            indexes: Mutex::default(),
        };
        self.0.insert(TypeId::of::<T>(), Box::new(table));
    }

    fn table<T: View>(&self) -> Result<&Table<T>, Wait> {
        let table = self.0.get(&TypeId::of::<T>());
        table.and_then(|table| table.downcast_ref()).ok_or_else(|| {
            let message = format!("the CRD {} is not installed", T::KIND);
            Reason::KIND_MISSING.wait(T::KIND.object(&Key::default()), message)
        })
    }
}

impl Lister for ListedObjects {
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        Ok(self.table::<T>()?.by_key.get(key).cloned())
    }

    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait> {
        let table = self.table::<T>()?;
        let mut indexes = table.indexes.lock();
        let built = indexes.entry(index.name).or_insert_with(|| {
            let mut built = ByIndexKey::new();
            for object in &table.objects {
                for key in (index.keys)(object) {
                    built.entry(key).or_default().push(object.clone());
                }
            }
            built
        });
        Ok(built.get(key).cloned().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use holdkeeper_api::k8s::Node;
    use serde_json::json;

    use super::*;

    #[test]
    fn any_index_is_built_once_on_first_use() {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let by_initial = Index::<Node> {
            name: "initial",
            keys: |node| {
                CALLS.fetch_add(1, Ordering::Relaxed);
                vec![Key::cluster(&node.name()[..1])]
            },
        };
        let node = |name| serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        let mut listed = ListedObjects::default();
        listed.add::<Node>(["a2", "b1", "a1"].map(node).into());
        assert_eq!(CALLS.load(Ordering::Relaxed), 0);

        for (initial, expected) in [("a", &["a2", "a1"][..]), ("b", &["b1"]), ("c", &[])] {
            let found = listed.find(&by_initial, &Key::cluster(initial)).unwrap();
            let names: Vec<_> = found.iter().map(|node| node.name()).collect();
            assert_eq!(names, expected);
        }
        assert_eq!(CALLS.load(Ordering::Relaxed), 3);
    }
}
