//! Ways to name kinds and objects.

use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

/// Whether a kind's objects live in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Scope {
    /// Each object is in a namespace.
    Namespaced,
    /// Its objects are cluster-scoped.
    Cluster,
}

/// A kind of API object, with the group, versions and plural that make up its URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The API group; empty for the core group.
    pub group: &'static str,
    /// The versions that we can read, best first. The first that the server offers is used.
    pub versions: &'static [&'static str],
    /// The name in a manifest's `kind`.
    pub name: &'static str,
    /// The name in URLs and RBAC rules.
    pub plural: &'static str,
    /// Whether its objects live in namespaces.
    pub scope: Scope,
}

impl Kind {
    /// A namespaced kind.
    pub const fn namespaced(
        group: &'static str,
        versions: &'static [&'static str],
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group,
            versions,
            name,
            plural,
            scope: Scope::Namespaced,
        }
    }

    /// A cluster-scoped kind.
    pub const fn cluster(
        group: &'static str,
        versions: &'static [&'static str],
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group,
            versions,
            name,
            plural,
            scope: Scope::Cluster,
        }
    }

    /// One of Holdkeeper's own kinds.
    pub const fn own(name: &'static str, plural: &'static str, scope: Scope) -> Self {
        Self {
            group: "holdkeeper.dev",
            versions: &["v1alpha1"],
            name,
            plural,
            scope,
        }
    }

    /// Whether the kind comes from another project's CRD, and so may be absent.
    pub fn is_foreign(&self) -> bool {
        self.group.contains('.')
            && !matches!(
                self.group,
                "holdkeeper.dev" | "storage.k8s.io" | "coordination.k8s.io"
            )
    }

    /// The first of [`Self::versions`].
    pub fn preferred_version(&self) -> &'static str {
        self.versions.first().copied().unwrap_or("v1")
    }

    /// A manifest's `apiVersion` for one of this kind's versions.
    pub fn api_version(&self, version: &str) -> String {
        match self.group {
            "" => version.to_owned(),
            group => format!("{group}/{version}"),
        }
    }

    /// Refers to one object of this kind.
    pub fn object(&self, key: &Key) -> ObjectRef {
        ObjectRef {
            kind: self.name.into(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        }
    }
}

/// Prints the name that kubectl and CRDs use, such as `backups.velero.io`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// Names one object of a known kind. Keys sort by namespace, then by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    #[serde(default)]
    pub namespace: Text,
    /// The object's name.
    pub name: Text,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: impl Into<Text>) -> Self {
        Self::new("", name)
    }

    /// The index key for an IP address.
    pub fn address(address: IpAddr) -> Self {
        Self::cluster(address.to_string())
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, name: impl Into<Text>) -> Self {
        Self::new(self.namespace.clone(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}/{}", self.namespace, self.name)
        }
    }
}

/// An object of any kind.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct ObjectRef {
    /// The object's kind.
    pub kind: Text,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    /// Its name.
    pub name: Text,
}

impl ObjectRef {
    /// The object's key within its kind.
    pub fn key(&self) -> Key {
        Key::new(self.namespace.clone(), self.name.clone())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}
