//! Reads backups of a kind that is known only at run time.

use std::sync::Arc;

use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::backups::{
    Backup, BackupKind, BackupView, VolumeGroupSnapshot, VolumeSnapshot, labelled,
};
use holdkeeper_api::{Key, Wait};
use holdkeeper_runtime::{Cache, Error, Query, Reader, readable};

/// Evaluates `$body` with `$view` naming the view of `$kind`.
macro_rules! with_view {
    ($kind:expr, $view:ident => $body:expr) => {
        match $kind {
            BackupKind::VolumeSnapshot => {
                type $view = VolumeSnapshot;
                $body
            }
            BackupKind::VolumeGroupSnapshot => {
                type $view = VolumeGroupSnapshot;
                $body
            }
            BackupKind::VeleroBackup => {
                type $view = VeleroBackup;
                $body
            }
        }
    };
}

#[derive(Clone, Copy)]
pub struct BackupLister(pub BackupKind);

impl BackupLister {
    pub fn get(self, cache: &Cache, key: &Key) -> Result<Option<Arc<Backup>>, Wait> {
        with_view!(self.0, T => Ok(cache.get::<T>(key)?.map(|view| view.backup().clone())))
    }

    pub fn labelled(
        self,
        cache: &Cache,
        namespace: &str,
        label: &str,
        value: &str,
    ) -> Result<Vec<Arc<Backup>>, Wait> {
        let key = labelled(namespace, label, value);
        // An undecodable backup is neither counted nor deleted, so retention can only keep more.
        with_view!(self.0, T => Ok(backups(&cache.find(&T::BY_LABEL, &key)?.readable())))
    }

    pub fn all(self, cache: &Cache, namespace: Option<&str>) -> Vec<Arc<Backup>> {
        with_view!(self.0, T => backups(&readable(match namespace {
            Some(namespace) => cache.in_namespace::<T>(namespace),
            None => cache.all::<T>(),
        })))
    }

    pub async fn get_live(self, live: &Reader, key: &Key) -> Result<Option<Arc<Backup>>, Error> {
        with_view!(self.0, T => Ok(live.get::<T>(key).await?.map(|view| view.backup().clone())))
    }

    pub async fn labelled_live(
        self,
        live: &Reader,
        namespace: &str,
        label: &str,
        value: &str,
    ) -> Result<Vec<Arc<Backup>>, Error> {
        let query = Query::in_namespace(namespace).labelled(label, value);
        with_view!(self.0, T => Ok(live.list::<T>(&query).await?.iter().map(|view| view.backup().clone()).collect()))
    }
}

fn backups<T: BackupView>(views: &[Arc<T>]) -> Vec<Arc<Backup>> {
    views.iter().map(|view| view.backup().clone()).collect()
}
