//! Whether this process is the leader.

use tokio::sync::watch;
use tokio::time::Instant;

/// The time until which this process leads, once it has been elected.
#[derive(Clone, Default)]
pub(crate) struct Leadership(watch::Sender<Option<Instant>>);

impl Leadership {
    /// Compares with the clock, since the elector may not have run after the process was frozen.
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// Resolves once this process has been elected.
    pub async fn acquired(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    /// For the elector, after each renewal and when it stops.
    pub fn hold_until(&self, until: Instant) {
        self.0.send_replace(Some(until));
    }
}
