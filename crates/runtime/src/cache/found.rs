//! The result of a lookup in the cache.

use std::sync::Arc;

use holdkeeper_api::Wait;

/// The objects that a lookup found. An undecodable object might belong among them, so the caller
/// must choose whether that matters.
#[derive(Debug)]
#[must_use]
pub struct Found<T> {
    pub(super) objects: Vec<Arc<T>>,
    /// Names an undecodable object that the lookup might have matched.
    pub(super) unreadable: Option<Wait>,
}

impl<T> Found<T> {
    /// The objects, by key, unless one may be missing. Use this before a deletion or a grant.
    pub fn complete(self) -> Result<Vec<Arc<T>>, Wait> {
        self.unreadable.map_or(Ok(self.objects), Err)
    }

    /// The objects that could be decoded, by key. Use this where overlooking one does no harm.
    pub fn readable(self) -> Vec<Arc<T>> {
        self.objects
    }

    /// The objects that could be decoded, and the wait that [`Self::complete`] would fail with.
    pub fn split(self) -> (Vec<Arc<T>>, Option<Wait>) {
        (self.objects, self.unreadable)
    }
}

/// What a lookup found, where overlooking an object or a whole kind does no harm.
pub fn readable<T>(found: Result<Found<T>, Wait>) -> Vec<Arc<T>> {
    found.map(Found::readable).unwrap_or_default()
}
