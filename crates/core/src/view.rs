//! What the cache needs to know about a type in order to hold it.

use std::fmt::Debug;

use serde::de::DeserializeOwned;

use crate::{Key, Kind, Meta, ObjectRef, Uid, Version};

/// A slim form of one kind of API object, decoded straight from the server's JSON.
///
/// Each kind has one view, and so one watch. Subscribers are woken only when the view changes.
pub trait View: DeserializeOwned + Clone + PartialEq + Debug + Send + Sync + 'static {
    /// The kind that this is a view of.
    const KIND: Kind;
    /// The indexes that the cache keeps. Lookup by namespace and name needs none.
    const INDEXES: &'static [Index<Self>] = &[];
    /// Which objects of the kind are watched.
    const EXTENT: WatchScope = WatchScope::All;
    /// How old the first list may be. The cache no longer reads this: it is kept for released callers.
    const FIRST_LIST: Freshness = Freshness::Current;
    /// Decodes one object from protobuf. The cache reads only JSON and no longer calls this: it is
    /// kept for released callers.
    const FROM_PROTOBUF: Option<Decoder<Self>> = None;

    /// The object's metadata.
    fn meta(&self) -> &Meta;

    /// The object's namespace and name.
    fn key(&self) -> &Key {
        &self.meta().key
    }

    /// The object's name.
    fn name(&self) -> &str {
        &self.meta().key.name
    }

    /// The object's identity and version, for a step or a conditional write.
    fn target(&self) -> Target {
        Target::new(Self::KIND, self.meta())
    }

    /// Refers to the object from a wait.
    fn object_ref(&self) -> ObjectRef {
        Self::KIND.object(self.key())
    }
}

/// Reads one object, if it is readable.
pub type Decoder<T> = fn(&[u8]) -> Option<T>;

/// Finds the objects of a kind that refer to something, such as the pods on a node.
pub struct Index<T> {
    /// Unique among the kind's indexes.
    pub name: &'static str,
    /// The keys under which an object is found.
    pub keys: fn(&T) -> Vec<Key>,
}

/// Which objects of a kind a view covers.
///
/// Secrets, ConfigMaps and Leases are never watched cluster-wide, so each use of them has a narrow
/// view of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchScope {
    /// Every object in the cluster.
    All,
    /// The object of this name in the controller's namespace.
    OwnNamed(&'static str),
    /// The objects in the controller's namespace that have this label and value.
    OwnLabelled(&'static str, &'static str),
    /// The object with this namespace and name.
    Named(&'static str, &'static str),
}

/// How old a list may be. The cache no longer reads this: it is kept for [`View::FIRST_LIST`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// A consistent read: it includes every earlier write.
    Current,
    /// A long list may come from the API server's watch cache, which is cheaper but can be stale.
    AsWatched,
}

/// Identifies one object at one `resourceVersion`, for a conditional write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace and name.
    pub key: Key,
    /// Its UID.
    pub uid: Uid,
    /// The version that was seen.
    pub version: Version,
}

impl Target {
    /// The object of `kind` that has this metadata.
    pub fn new(kind: Kind, meta: &Meta) -> Self {
        Self {
            kind,
            key: meta.key.clone(),
            uid: meta.uid.clone(),
            version: meta.version,
        }
    }

    /// Refers to the object from a wait.
    pub fn object_ref(&self) -> ObjectRef {
        self.kind.object(&self.key)
    }
}
