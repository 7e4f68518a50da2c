//! The objects of a kind that may be unreadable.

use std::sync::Arc;

use holdkeeper_api::Kind;

/// The objects, or the kind if it cannot be read. A kind that is not installed has no objects.
pub type Listed<T> = Result<Vec<Arc<T>>, Kind>;
