//! The trait that every controller implements.

mod planners;
mod reconcile;
mod runner;
mod watches;

use std::fmt::Display;
use std::time::Duration;

use holdkeeper_api::{AnyFlag, Area, Flags, Plan, Spec, Step};
use jiff::Timestamp;

pub(crate) use self::runner::{AnyRunner, Runner};
pub use self::watches::{Trigger, Watches};
use crate::{Cache, Context, Error, Lane, Observer, Reader, Samples};

/// Observes, plans and applies, for one key at a time.
///
/// The runtime calls a controller only while this process leads, and only once each watched kind
/// has been listed or found unavailable. It holds steps back in a dry run, writes the reports, and
/// retries a key that failed. None of the methods may sleep or poll.
pub trait Controller: Send + Sync + 'static {
    /// The area whose flags `enabled` and `dry-run` apply.
    const AREA: Area;
    /// The name in logs and metrics. A second controller in one area must choose another.
    const NAME: &'static str = Self::AREA.name();
    /// The controller's flags, besides `enabled` and `dry-run`.
    const FLAGS: &'static [&'static dyn AnyFlag];
    /// How many keys may be worked on at once. One namespace gets half of that at most.
    const CONCURRENCY: usize;
    /// Whether the process refuses to start without the controller's CRD. A kind that an earlier
    /// release lacked must not be required, or upgrading the image alone would fail.
    const REQUIRES_CRD: bool = true;

    /// The spec of the resource whose status the controller reports.
    type Spec: Spec;
    /// What one reconcile is about. Equal keys must print the same text.
    type Key: Clone + Ord + Display + Send + Sync + 'static;
    /// Everything that a decision about one key depends on.
    type Observed: Send;
    /// What the controller can do.
    type Step: Step;

    /// Subscribes to each kind that is read under these flags, and maps its objects to keys.
    fn watch(&self, flags: &Flags, watches: &mut Watches<Self::Key>);

    /// Every key that could have work, as after a fresh start. Asked again whenever the flags
    /// change, or a watched kind becomes readable or unreadable.
    fn keys(&self, cache: &Cache, flags: &Flags) -> Vec<Self::Key>;

    /// The lane that `key` is queued in. It must be quick.
    fn lane(&self, _key: &Self::Key, _cache: &Cache) -> Lane {
        Lane::Cluster
    }

    /// Gathers what `plan` needs.
    ///
    /// An error is retried, and the leader shows it in its Lease. A [`Wait`](holdkeeper_api::Wait)
    /// that the owner of a resource should see, such as a missing kind, belongs in the result.
    fn observe(
        &self,
        key: &Self::Key,
        observer: &Observer<'_>,
    ) -> impl Future<Output = Result<Self::Observed, Error>> + Send;

    /// The least time between this reconcile and the key's next. It lets a burst of changes share one
    /// costly reconcile.
    fn pause_after(_observed: &Self::Observed) -> Duration {
        Duration::ZERO
    }

    /// Decides. A pure function.
    fn plan(observed: &Self::Observed, flags: &Flags, now: Timestamp) -> Plan<Self::Step>;

    /// Carries out one step. The process may die after any of its writes.
    fn apply(
        &self,
        step: &Self::Step,
        context: &Context,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Reads live which keys have recorded work that must be finished although the controller is off.
    /// If there are none, a controller that is off watches nothing.
    fn unfinished(
        &self,
        _live: &Reader,
    ) -> impl Future<Output = Result<Vec<Self::Key>, Error>> + Send {
        std::future::ready(Ok(Vec::new()))
    }

    /// Derives the controller's own metrics from the cache, at each scrape. So a series goes when
    /// its object does, and is right after a restart.
    fn sample(&self, _cache: &Cache, _flags: &Flags, _now: Timestamp, _samples: &mut Samples) {}
}
