//! Judges each bound claim by the backups that it has.
//!
//! ```text
//! the cache, at each scrape ─┐
//!                            ├─► a Judge for each namespace ─► a Verdict for each claim
//! live lists, for a command ─┘
//! ```
//!
//! Nothing is stored, and the controller makes no request for it.

mod exemption;
mod judge;
mod listed;
mod live;
pub mod metrics;
mod recency;
#[cfg(test)]
mod tests;
mod velero;
mod verdict;

pub use self::exemption::{is_scratch, needs_backup};
pub use self::live::{Survey, survey};
pub use self::verdict::Coverage;
