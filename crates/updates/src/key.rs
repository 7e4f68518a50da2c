//! The key of the controller's queue.

use std::fmt;

/// The only key: groups may overlap, so every request competes with every other.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AllNodes;

impl fmt::Display for AllNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nodes")
    }
}
