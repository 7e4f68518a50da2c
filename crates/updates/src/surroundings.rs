//! Reads the backups and expansions of a node's pods, which a drain waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::backups::BackupView;
use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::interlock::{
    DRAIN_FOR_BACKUP, DRAIN_FOR_RESTORE, DRAIN_FOR_VOLUME, Interlock, Surroundings,
};
use holdkeeper_api::k8s::{Claim, Node, Pod};
use holdkeeper_api::volumes::Journal;
use holdkeeper_api::{Area, Flags, Key, Mode, Reason, Text, View, Wait};
use holdkeeper_runtime::{Error, Query, Reader};

use crate::cache_reader::CacheReader;

/// Which kinds the enabled interlocks read, with the mode of the controller that owns them.
///
/// A controller that is off may still be finishing something, but its objects are not watched, and
/// may be forbidden.
pub struct InterlockSources {
    /// Velero's Backups, and the backups controller's schedules.
    pub backups: Option<Mode>,
    /// The volumes controller's journals.
    pub volumes: Option<Mode>,
    /// Claims, which show expansions and restores.
    pub claims: bool,
}

impl InterlockSources {
    pub fn under(flags: &Flags) -> Self {
        Self::of(flags, |interlock| interlock.is_on(flags))
    }

    /// The kinds that are read by the interlocks which `matters` selects.
    pub fn of(flags: &Flags, matters: impl Fn(&Interlock) -> bool) -> Self {
        Self {
            backups: matters(&DRAIN_FOR_BACKUP).then(|| Area::Backups.mode(flags)),
            volumes: matters(&DRAIN_FOR_VOLUME).then(|| Area::Volumes.mode(flags)),
            claims: matters(&DRAIN_FOR_VOLUME) || matters(&DRAIN_FOR_RESTORE),
        }
    }

    /// Leaves out what the cache cannot read. `apply` checks again live before the cordon.
    pub fn cached(&self, pods: Vec<Arc<Pod>>, cache: &impl CacheReader) -> Surroundings {
        let mut found = with_running_pods(pods);
        if let Some(backups) = &self.backups {
            let running = cache.find(&VeleroBackup::RUNNING, &Key::default());
            found.backups = Ok(running.unwrap_or_default());
            if *backups != Mode::Off {
                let namespaces = namespaces(&found.pods).into_iter();
                found.schedules = Ok(namespaces
                    .flat_map(|namespace| cache.in_namespace(&namespace).unwrap_or_default())
                    .collect());
            }
        }
        if self.claims {
            let keys = found.pods.iter().flat_map(|pod| pod.claim_keys());
            found.claims = Ok(keys
                .filter_map(|key| cache.get::<Claim>(&key).ok()?)
                .collect());
        }
        if self.volumes.as_ref().is_some_and(|mode| *mode != Mode::Off) {
            found.journals = Ok(cache.all().unwrap_or_default());
        }
        found
    }

    pub async fn live(&self, node: &Node, reader: &Reader) -> Result<Surroundings, Error> {
        if self.backups.is_none() && !self.claims {
            return Ok(Surroundings::default());
        }
        let on_node = Query::all().with_field("spec.nodeName", node.name());
        let mut found = with_running_pods(list::<Pod>(reader, [on_node]).await??);
        if let Some(backups) = &self.backups {
            found.backups = list(reader, [Query::all()]).await?;
            let queries: Vec<_> = namespaces(&found.pods)
                .iter()
                .map(|namespace| Query::in_namespace(namespace))
                .collect();
            found.schedules = ignore_error_if_off(backups, list(reader, queries).await?);
        }
        if self.claims {
            let keys = found.pods.iter().flat_map(|pod| pod.claim_keys());
            let queries: Vec<_> = keys
                .map(|key| {
                    Query::in_namespace(&key.namespace).with_field("metadata.name", &key.name)
                })
                .collect();
            found.claims = list(reader, queries).await?;
        }
        if let Some(volumes) = &self.volumes {
            found.journals = ignore_error_if_off(
                volumes,
                list(reader, [reader.extent_of::<Journal>()]).await?,
            );
        }
        Ok(found)
    }
}

fn ignore_error_if_off<T>(mode: &Mode, found: Result<Vec<T>, Wait>) -> Result<Vec<T>, Wait> {
    match found {
        Err(_) if *mode == Mode::Off => Ok(Vec::new()),
        found => found,
    }
}

fn with_running_pods(mut pods: Vec<Arc<Pod>>) -> Surroundings {
    pods.retain(|pod| !pod.is_finished());
    Surroundings {
        pods,
        ..Surroundings::default()
    }
}

/// The namespaces in which the pods have claims.
fn namespaces(pods: &[Arc<Pod>]) -> BTreeSet<Text> {
    let keys = pods.iter().flat_map(|pod| pod.claim_keys());
    keys.map(|key| key.namespace).collect()
}

/// A kind that is not installed has no objects. One that cannot be read yields a wait.
async fn list<T: View>(
    reader: &Reader,
    queries: impl IntoIterator<Item = Query>,
) -> Result<Result<Vec<Arc<T>>, Wait>, Error> {
    let mut all = Vec::new();
    for query in queries {
        match reader.list::<T>(&query).await {
            Ok(objects) => all.extend(objects.into_iter().map(Arc::new)),
            Err(error) if error.is_kind_missing() => {}
            Err(error) if matches!(error, Error::Decode { .. }) || error.code() == Some(403) => {
                let any = T::KIND.object(&Key::cluster("*"));
                return Ok(Err(Reason::UNREADABLE.wait(any, error.to_string())));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Ok(all))
}
