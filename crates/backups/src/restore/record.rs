//! How the controller's records are stored: as Secrets in its own namespace, because whoever can
//! write one can make Holdkeeper bind any volume to any claim.

use std::fmt::Debug;

use holdkeeper_api::k8s::SECRET;
use holdkeeper_api::{Index, Key, Kind, Meta, Text, View, Wait, WatchScope};
use k8s_openapi::ByteString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reasons;

const FORMAT: u32 = 1;
const LABEL: &str = "backups.holdkeeper.dev/record";
const NAMESPACE: &str = "backups.holdkeeper.dev/namespace";
const RESTORE: &str = "backups.holdkeeper.dev/restore";
const STATEFUL_SET: &str = "backups.holdkeeper.dev/stateful-set";

/// The part of a record whose format may change.
pub trait Body:
    Serialize + DeserializeOwned + Clone + PartialEq + Debug + Send + Sync + 'static
{
    /// The value of the record's label.
    const NAME: &'static str;
}

/// A stored record.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire", bound = "T: Body")]
pub struct Record<T> {
    pub meta: Meta,
    /// The VolumeRestore that it was written for, which may be gone.
    pub restore: Key,
    pub stateful_set: Key,
    body: Option<T>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

impl<T: Body> Record<T> {
    pub const OF_RESTORE: Index<Self> = Index {
        name: "restore",
        keys: |record| vec![record.restore.clone()],
    };
    pub const OF_STATEFUL_SET: Index<Self> = Index {
        name: "statefulSet",
        keys: |record| vec![record.stateful_set.clone()],
    };

    /// Fails for a record that must not be acted on.
    pub fn body(&self) -> Result<&T, Wait> {
        let cause = match &self.body {
            Some(_) if self.meta.is_restored() => "it comes from a backup, so it is out of date",
            Some(body) => return Ok(body),
            None => "it is in a format that this release does not know",
        };
        Err(reasons::RECORD_UNKNOWN.wait(self.object_ref(), cause))
    }
}

/// The manifest of a new record.
pub fn manifest<T: Body>(restore: &Key, stateful_set: &Text, body: &T) -> Value {
    let mut manifest = patch(body);
    manifest["metadata"] = json!({
        "labels": {LABEL: T::NAME, Meta::EXCLUDE_FROM_BACKUP: "true"},
        "annotations": {
            NAMESPACE: restore.namespace,
            RESTORE: restore.name,
            STATEFUL_SET: stateful_set,
        },
    });
    manifest
}

/// The patch that replaces a record's body.
pub fn patch<T: Body>(body: &T) -> Value {
    let format = FORMAT;
    let text = json!(Versioned { format, body }).to_string();
    json!({"data": {"record.json": ByteString(text.into_bytes())}})
}

impl<T: Body> View for Record<T> {
    const KIND: Kind = SECRET;
    const EXTENT: WatchScope = WatchScope::OwnLabelled(LABEL, T::NAME);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Meta,
    #[serde(default)]
    data: WireData,
}

#[derive(Default, Deserialize)]
struct WireData {
    #[serde(default, rename = "record.json")]
    body: ByteString,
}

impl<T: Body> From<Wire> for Record<T> {
    fn from(Wire { metadata, data }: Wire) -> Self {
        let annotation = |key| metadata.annotations.get(key).unwrap_or_default();
        let stored = serde_json::from_slice::<Versioned<T>>(&data.body.0).ok();
        Self {
            restore: Key::new(annotation(NAMESPACE), annotation(RESTORE)),
            stateful_set: Key::new(annotation(NAMESPACE), annotation(STATEFUL_SET)),
            body: stored.filter(|it| it.format == FORMAT).map(|it| it.body),
            meta: metadata,
        }
    }
}
