//! Gathers the other controllers' work on a node, which a drain waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdkeeper_api::backups::velero::VeleroBackup;
use holdkeeper_api::backups::{BackupSchedule, BackupView};
use holdkeeper_api::interlock::{DRAIN_FOR_BACKUP, DRAIN_FOR_VOLUME, Interlock, Surroundings};
use holdkeeper_api::k8s::{Claim, Node, Pod};
use holdkeeper_api::volumes::Journal;
use holdkeeper_api::{Area, Flags, Key, Mode, Reason, Text, View, Wait};
use holdkeeper_runtime::{Cache, Error, Query, Reader, readable};

/// The kinds that a drain looks at under some flags. Only those are watched.
#[derive(Clone, Copy)]
pub struct Sources {
    /// Velero's Backups, and the backups controller's schedules.
    pub backups: Option<Other>,
    /// Claims, and the volumes controller's journals.
    pub volumes: Option<Other>,
}

/// The controller whose records are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Other {
    Running,
    /// It may still be finishing something, but its records are not watched, and may be forbidden.
    Off,
}

impl Other {
    fn excuse<T>(self, found: Result<Vec<T>, Wait>) -> Result<Vec<T>, Wait> {
        match self {
            Self::Running => found,
            Self::Off => Ok(found.unwrap_or_default()),
        }
    }
}

impl Sources {
    pub fn under(flags: &Flags) -> Self {
        Self::of(flags, |interlock| interlock.is_on(flags))
    }

    /// Those of the interlocks that `matters` picks.
    pub fn of(flags: &Flags, matters: impl Fn(&Interlock) -> bool) -> Self {
        let other = |area: Area| {
            if area.mode(flags) == Mode::Off {
                Other::Off
            } else {
                Other::Running
            }
        };
        Self {
            backups: matters(&DRAIN_FOR_BACKUP).then(|| other(Area::Backups)),
            volumes: matters(&DRAIN_FOR_VOLUME).then(|| other(Area::Volumes)),
        }
    }

    /// Overlooks what the cache cannot show: the live read before the cordon has the last word.
    pub fn cached(self, node: &Node, cache: &Cache) -> Surroundings {
        let mut found = around(readable(cache.find(&Pod::ON_NODE, node.key())));
        if let Some(backups) = self.backups {
            found.backups = Ok(readable(
                cache.find(&VeleroBackup::RUNNING, &Key::default()),
            ));
            if backups == Other::Running {
                let namespaces = namespaces(&found.pods).into_iter();
                found.schedules = Ok(namespaces
                    .flat_map(|namespace| readable(cache.in_namespace(&namespace)))
                    .collect());
            }
        }
        if let Some(volumes) = self.volumes {
            let keys = found.pods.iter().flat_map(|pod| pod.claim_keys());
            found.claims = Ok(keys
                .filter_map(|key| cache.get::<Claim>(&key).ok()?)
                .collect());
            if volumes == Other::Running {
                found.journals = Ok(readable(cache.all()));
            }
        }
        found
    }

    pub async fn live(self, node: &Node, reader: &Reader) -> Result<Surroundings, Error> {
        if self.backups.or(self.volumes).is_none() {
            return Ok(Surroundings::default());
        }
        let on_node = Query::all().with_field("spec.nodeName", node.name());
        let mut found = around(list::<Pod>(reader, [on_node]).await??);
        if let Some(backups) = self.backups {
            found.backups = list(reader, [Query::all()]).await?;
            let queries: Vec<_> = namespaces(&found.pods)
                .iter()
                .map(|namespace| Query::in_namespace(namespace))
                .collect();
            found.schedules = backups.excuse(list::<BackupSchedule>(reader, queries).await?);
        }
        if let Some(volumes) = self.volumes {
            let keys = found.pods.iter().flat_map(|pod| pod.claim_keys());
            let queries: Vec<_> = keys
                .map(|key| {
                    Query::in_namespace(&key.namespace).with_field("metadata.name", &key.name)
                })
                .collect();
            found.claims = list(reader, queries).await?;
            found.journals = volumes.excuse(list(reader, [reader.extent_of::<Journal>()]).await?);
        }
        Ok(found)
    }
}

fn around(mut pods: Vec<Arc<Pod>>) -> Surroundings {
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
