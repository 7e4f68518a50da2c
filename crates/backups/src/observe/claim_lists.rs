//! The live read of a namespace's claims that comes before a deletion.
//!
//! Any claim may be restoring from a snapshot, and no field selector finds those. If every schedule
//! listed all claims, the cost would be schedules times claims. So a schedule with few of the
//! claims gets its own by name, and shares a recent list for the rest. The list is reused until it
//! expires or the number of claims on the API server changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::backups::VolumeSnapshot;
use holdkeeper_api::k8s::Claim;
use holdkeeper_api::{Key, Text, View};
use holdkeeper_runtime::{Cache, Error, Query, Reader, readable};
use parking_lot::Mutex;
use tokio::time::Instant;

/// One GET costs about as much as this many claims in a LIST.
const CLAIMS_PER_GET: usize = 10;
/// How long a list is shared, for each claim in it. If one claim is deleted and another created in
/// that time, only the cache shows the new one.
const TTL_PER_CLAIM: Duration = Duration::from_millis(25);
const MAX_TTL: Duration = Duration::from_secs(10);

/// The shared list of each namespace. Its lock is held during the LIST, so that only one runs.
#[derive(Default)]
pub struct ClaimLists(Mutex<BTreeMap<Text, Arc<tokio::sync::Mutex<Option<SharedList>>>>>);

struct SharedList {
    expires: Instant,
    count: usize,
    restoring_from: BTreeSet<Key>,
}

pub struct LiveClaims {
    /// At least those that were asked for, if they exist.
    pub claims: Vec<Claim>,
    /// The snapshots that any claim of the namespace is being restored from.
    pub restoring_from: BTreeSet<Key>,
}

impl ClaimLists {
    pub async fn read(
        &self,
        namespace: &str,
        wanted: &BTreeSet<&Text>,
        live: &Reader,
        cache: &Cache,
    ) -> Result<LiveClaims, Error> {
        let cached = || readable(cache.in_namespace::<Claim>(namespace));
        // `wanted` is empty for group snapshots, which do not name their claims.
        if wanted.is_empty() || cached().len() < (wanted.len() + 1) * CLAIMS_PER_GET {
            let claims = live.list(&Query::in_namespace(namespace)).await?;
            return Ok(LiveClaims {
                restoring_from: claims.iter().filter_map(restore_source).collect(),
                claims,
            });
        }
        let mut restoring_from = self.shared_restores(namespace, live).await?;
        let mut claims = Vec::new();
        for name in wanted {
            claims.extend(live.get(&Key::new(namespace, Text::clone(name))).await?);
        }
        let cached = cached();
        let known = cached.iter().map(Arc::as_ref).chain(&claims);
        restoring_from.extend(known.filter_map(restore_source));
        Ok(LiveClaims {
            claims,
            restoring_from,
        })
    }

    async fn shared_restores(
        &self,
        namespace: &str,
        live: &Reader,
    ) -> Result<BTreeSet<Key>, Error> {
        let count = live.count::<Claim>(namespace).await?;
        let asked = Instant::now();
        let is_recent = |list: &&SharedList| asked < list.expires;
        let entry = {
            let mut entries = self.0.lock();
            entries.retain(|_, entry| match entry.try_lock() {
                Ok(list) => list.as_ref().is_some_and(|list| is_recent(&list)),
                Err(_) => true,
            });
            entries.entry(namespace.into()).or_default().clone()
        };
        let mut list = entry.lock().await;
        if let Some(list) = list.as_ref().filter(is_recent)
            && count == Some(list.count)
        {
            return Ok(list.restoring_from.clone());
        }
        let started = Instant::now();
        let claims: Vec<Claim> = live.list(&Query::in_namespace(namespace)).await?;
        let span = TTL_PER_CLAIM.saturating_mul(u32::try_from(claims.len()).unwrap_or(u32::MAX));
        let list = list.insert(SharedList {
            count: claims.len(),
            expires: started + span.min(MAX_TTL),
            restoring_from: claims.iter().filter_map(restore_source).collect(),
        });
        Ok(list.restoring_from.clone())
    }
}

/// The snapshot in its own namespace that a claim is still being restored from.
pub fn restore_source(claim: &Claim) -> Option<Key> {
    let source = claim.source.as_ref()?;
    let is_local = source
        .namespace
        .as_ref()
        .is_none_or(|namespace| *namespace == claim.key().namespace);
    (is_local && source.kind == VolumeSnapshot::KIND.name)
        .then(|| claim.key().sibling(source.name.clone()))
}
