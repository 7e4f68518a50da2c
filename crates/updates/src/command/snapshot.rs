//! Lists that stand in for the cache, so that a subcommand can run the planner.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Context as _;
use holdkeeper_api::{Index, Key, View, Wait};
use holdkeeper_runtime::{Query, Reader};

use crate::cache_reader::CacheReader;

type Objects<T> = BTreeMap<Key, Arc<T>>;
/// A kind, and the name of one of its indexes.
type IndexId = (TypeId, &'static str);
type Indexed<T> = BTreeMap<Key, Vec<Arc<T>>>;

/// A kind that was not listed has no objects.
#[derive(Default)]
pub struct Snapshot {
    kinds: HashMap<TypeId, Box<dyn Any>>,
    indexes: RefCell<HashMap<IndexId, Box<dyn Any>>>,
}

impl Snapshot {
    pub async fn list<T: View>(&mut self, reader: &Reader) -> anyhow::Result<()> {
        let objects = reader.list::<T>(&Query::all()).await;
        let objects = objects.with_context(|| format!("cannot list {}", T::KIND))?;
        let by_key: Objects<T> = (objects
            .into_iter()
            .map(|it| (it.key().clone(), Arc::new(it))))
        .collect();
        self.kinds.insert(TypeId::of::<T>(), Box::new(by_key));
        Ok(())
    }

    fn objects<T: View>(&self) -> Option<&Objects<T>> {
        self.kinds.get(&TypeId::of::<T>())?.downcast_ref()
    }
}

impl CacheReader for Snapshot {
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        Ok(self.objects().and_then(|objects| objects.get(key).cloned()))
    }

    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait> {
        let build = || -> Box<dyn Any> {
            let mut indexed = Indexed::<T>::new();
            for object in self.objects::<T>().into_iter().flat_map(Objects::values) {
                for key in (index.keys)(object) {
                    indexed.entry(key).or_default().push(object.clone());
                }
            }
            Box::new(indexed)
        };
        let mut known = self.indexes.borrow_mut();
        let indexed = known
            .entry((TypeId::of::<T>(), index.name))
            .or_insert_with(build);
        let found = indexed
            .downcast_ref::<Indexed<T>>()
            .and_then(|it| it.get(key));
        Ok(found.cloned().unwrap_or_default())
    }

    fn in_namespace<T: View>(&self, namespace: &str) -> Result<Vec<Arc<T>>, Wait> {
        let from =
            (self.objects::<T>().into_iter()).flat_map(|it| it.range(Key::new(namespace, "")..));
        let within = from.take_while(|(key, _)| key.namespace == namespace);
        Ok(within.map(|(_, object)| object.clone()).collect())
    }

    fn all<T: View>(&self) -> Result<Vec<Arc<T>>, Wait> {
        Ok(self
            .objects()
            .into_iter()
            .flat_map(Objects::values)
            .cloned()
            .collect())
    }
}
