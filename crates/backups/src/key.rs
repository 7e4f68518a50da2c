//! The key of the controller's work queue.

use std::fmt;

use holdkeeper_api::{Key, Text};

/// What one reconcile is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReconcileKey {
    Schedule(Key),
    VeleroSchedule(Key),
    /// The backups in a namespace that no schedule owns.
    Unowned(Text),
}

impl fmt::Display for ReconcileKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Schedule(key) => key.fmt(f),
            Self::VeleroSchedule(key) => write!(f, "velero:{key}"),
            Self::Unowned(namespace) => write!(f, "unowned:{namespace}"),
        }
    }
}
