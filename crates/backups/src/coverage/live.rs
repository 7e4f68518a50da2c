//! Judges claims from live lists, as far as RBAC lets the user. The number of lists does not depend
//! on the number of claims or namespaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context as _;
use holdkeeper_api::backups::{BackupSchedule, VolumeSnapshotClass};
use holdkeeper_api::k8s::{Claim, ClaimPhase, Volume};
use holdkeeper_api::{AnyFlag, Flags, Key, Kind, TimeSpan, View};
use holdkeeper_runtime::{FlagSource, Query, Reader};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::judge::{Judge, NamespaceObjects};
use super::listed::Listed;
use super::recency::AgeLimit;
use super::velero::Velero;
use super::verdict::Verdict;
use crate::flags::{COVERAGE_MAX_AGE, VELERO_NAMESPACE};

const FLAGS: &[&dyn AnyFlag] = &[&COVERAGE_MAX_AGE, &VELERO_NAMESPACE];

pub struct Survey {
    pub now: Timestamp,
    pub max_age: TimeSpan,
    /// The bound claims, by key.
    pub verdicts: Vec<(Claim, Verdict)>,
    /// The claims that cannot be decoded.
    pub undecodable: Vec<Key>,
    /// What could not be read, where that mattered.
    pub caveats: Vec<String>,
}

/// Judges the claims that `claims` selects. All of them must be in `namespace`, unless that is `None`.
pub async fn survey(
    namespace: Option<&str>,
    claims: &Query,
    reader: &Reader,
) -> anyhow::Result<Survey> {
    let (claims, undecodable) = bound_claims(claims, reader).await?;
    let mut caveats = Vec::new();
    let flags = FlagSource::read(reader, FLAGS).await.unwrap_or_else(|_| {
        caveats.push("cannot read Holdkeeper's flags, so their defaults apply".to_owned());
        Flags::default()
    });
    let (max_age, home) = (flags.get(&COVERAGE_MAX_AGE)?, flags.get(&VELERO_NAMESPACE)?);

    let mut lister = Lister {
        reader,
        failures: Vec::new(),
    };
    let query = namespace.map_or_else(Query::all, Query::in_namespace);
    let mut schedules = ByNamespace::of(lister.list(&query).await);
    let mut snapshots = ByNamespace::of(lister.list(&query).await);
    let mut groups = ByNamespace::of(lister.list(&query).await);
    let query = Query::in_namespace(&home);
    let backups = lister.list(&query).await;
    let velero_schedules = lister.list::<BackupSchedule>(&query).await;

    let now = Timestamp::now();
    let limit = AgeLimit { now, max_age };
    let velero = Velero::new(&backups, &velero_schedules.unwrap_or_default(), limit);
    let mut verdicts = Vec::new();
    for claims in claims.chunk_by(|a, b| a.key().namespace == b.key().namespace) {
        let namespace = &claims[0].key().namespace;
        let objects = NamespaceObjects {
            schedules: schedules.take(namespace),
            snapshots: snapshots.take(namespace),
            groups: groups.take(namespace),
        };
        let mut judge = Judge::new(namespace, &objects, &velero, limit);
        verdicts.extend(claims.iter().map(|claim| judge.judge(claim)));
    }
    let mattered = |kind: &Kind| verdicts.iter().any(|it| it.unread == Some(*kind));
    lister.failures.retain(|(kind, _)| mattered(kind));

    let mut verdicts: Vec<_> = claims.into_iter().zip(verdicts).collect();
    check_drivers(&mut verdicts, &mut lister).await;
    caveats.extend(lister.failures.into_iter().map(|(_, message)| message));
    Ok(Survey {
        now,
        max_age,
        verdicts,
        undecodable,
        caveats,
    })
}

/// The bound claims by key, and the keys of those that cannot be decoded.
async fn bound_claims(query: &Query, reader: &Reader) -> anyhow::Result<(Vec<Claim>, Vec<Key>)> {
    let items = reader.list_as::<Item<Claim>>(&Claim::KIND, query).await;
    let (mut claims, mut undecodable) = (Vec::new(), Vec::new());
    for Item(item) in items.context("cannot list the claims")? {
        match item {
            Ok(claim) if claim.phase == ClaimPhase::Bound => claims.push(claim),
            Ok(_) => {}
            Err(key) => undecodable.push(key),
        }
    }
    claims.sort_by(|a, b| a.key().cmp(b.key()));
    Ok((claims, undecodable))
}

async fn check_drivers(verdicts: &mut [(Claim, Verdict)], lister: &mut Lister<'_>) {
    let mut by_volume = BTreeMap::new();
    for (claim, verdict) in verdicts {
        if let Some(volume) = claim
            .volume
            .as_deref()
            .filter(|_| verdict.depends_on_driver())
        {
            by_volume.insert(volume, verdict);
        }
    }
    let query = match (by_volume.keys().next(), by_volume.len()) {
        (None, _) => return,
        (Some(only), 1) => Query::all().with_field("metadata.name", only),
        (Some(_), _) => Query::all(),
    };
    let Ok(classes) = lister.list::<VolumeSnapshotClass>(&Query::all()).await else {
        return;
    };
    for volume in lister.list::<Volume>(&query).await.unwrap_or_default() {
        if let Some(verdict) = by_volume.get_mut(volume.name()) {
            verdict.check_driver(&volume, &classes);
        }
    }
}

/// Lists kinds, and notes each failure.
struct Lister<'a> {
    reader: &'a Reader,
    failures: Vec<(Kind, String)>,
}

impl Lister<'_> {
    /// Leaves out what cannot be decoded, as the controller does. That never makes a claim look safer.
    async fn list<T: View>(&mut self, query: &Query) -> Listed<T> {
        let kind = T::KIND;
        let error = match self.reader.list_as::<Item<T>>(&kind, query).await {
            Ok(items) => {
                let decoded = items.into_iter().filter_map(|Item(item)| item.ok());
                return Ok(decoded.map(Arc::new).collect());
            }
            Err(error) => error,
        };
        // The API server refuses a user before it looks whether the kind exists.
        if error.is_kind_missing() || (error.code() == Some(403) && self.is_absent(&kind).await) {
            return Ok(Vec::new());
        }
        let message = format!("cannot list {kind}: {error}");
        self.failures.push((kind, message));
        Err(kind)
    }

    async fn is_absent(&self, kind: &Kind) -> bool {
        for version in kind.versions {
            let version = kind.api_version(version);
            if !matches!(self.reader.discover(&version, kind.plural).await, Ok(None)) {
                return false;
            }
        }
        true
    }
}

struct ByNamespace<T>(Result<BTreeMap<String, Vec<Arc<T>>>, Kind>);

impl<T: View> ByNamespace<T> {
    fn of(listed: Listed<T>) -> Self {
        Self(listed.map(|objects| {
            let mut sorted = BTreeMap::<_, Vec<_>>::new();
            for object in objects {
                let namespace = object.key().namespace.to_string();
                sorted.entry(namespace).or_default().push(object);
            }
            sorted
        }))
    }

    fn take(&mut self, namespace: &str) -> Listed<T> {
        let sorted = self.0.as_mut().map_err(|kind| *kind)?;
        Ok(sorted.remove(namespace).unwrap_or_default())
    }
}

/// An item of a list, or its key if it cannot be decoded. One tenant's object must not fail the list.
struct Item<T>(Result<T, Key>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Item<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Named {
            metadata: Key,
        }
        let raw = Box::<RawValue>::deserialize(from)?;
        if let Ok(object) = serde_json::from_str(raw.get()) {
            return Ok(Self(Ok(object)));
        }
        let Named { metadata } = serde_json::from_str(raw.get()).map_err(D::Error::custom)?;
        Ok(Self(Err(metadata)))
    }
}
