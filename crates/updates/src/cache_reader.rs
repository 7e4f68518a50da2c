//! The cache lookups that workloads are read through. A trait, so that tests can supply the objects.

use std::sync::Arc;

use holdkeeper_api::k8s::Volume;
use holdkeeper_api::{Index, Key, View, Wait};
use holdkeeper_runtime::Cache;

/// As the methods of [`Cache`], except that lists leave out objects which cannot be decoded.
pub trait CacheReader {
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait>;
    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait>;
    fn in_namespace<T: View>(&self, namespace: &str) -> Result<Vec<Arc<T>>, Wait>;
    fn all<T: View>(&self) -> Result<Vec<Arc<T>>, Wait>;

    /// Whether the PersistentVolume is known not to exist.
    fn is_volume_gone(&self, name: &str) -> bool {
        matches!(self.get::<Volume>(&Key::cluster(name)), Ok(None))
    }
}

impl CacheReader for Cache {
    fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, Wait> {
        self.get(key)
    }

    fn find<T: View>(&self, index: &Index<T>, key: &Key) -> Result<Vec<Arc<T>>, Wait> {
        Ok(self.find(index, key)?.readable())
    }

    fn in_namespace<T: View>(&self, namespace: &str) -> Result<Vec<Arc<T>>, Wait> {
        Ok(self.in_namespace(namespace)?.readable())
    }

    fn all<T: View>(&self) -> Result<Vec<Arc<T>>, Wait> {
        Ok(self.all()?.readable())
    }
}
