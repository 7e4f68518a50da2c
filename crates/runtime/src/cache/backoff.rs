//! How long a watcher pauses after a failure.

use std::time::Duration;

use crate::backoff::Backoff;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    /// The kind is missing or forbidden.
    MissingOrForbidden,
    /// Anything else.
    Transient,
}

/// Used in place of kube's `default_backoff`, which is reset by the start of each list and so never
/// slows down a list that keeps failing.
pub(super) struct WatchBackoff {
    transient: Backoff,
    absent: Backoff,
    last: Failure,
    failures: u32,
}

impl WatchBackoff {
    pub fn new(max_backoff: Duration, missing_kind_retry: Duration) -> Self {
        Self {
            transient: Backoff {
                first: Duration::from_millis(250),
                max: max_backoff.min(missing_kind_retry),
            },
            absent: Backoff {
                first: missing_kind_retry / 4,
                max: missing_kind_retry,
            },
            last: Failure::Transient,
            failures: 0,
        }
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub fn pause_after(&mut self, failure: Failure) -> Duration {
        // A newly installed CRD answers 429 at first. That must not inherit the long pause.
        if std::mem::replace(&mut self.last, failure) != failure {
            self.reset();
        }
        let backoff = match failure {
            Failure::MissingOrForbidden => self.absent,
            Failure::Transient => self.transient,
        };
        let pause = backoff.pause(self.failures);
        self.failures = self.failures.saturating_add(1);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_was_long_missing_is_retried_promptly_once_it_answers() {
        let mut backoff = WatchBackoff::new(Duration::from_mins(5), Duration::from_secs(12));
        let pauses = [Failure::MissingOrForbidden; 5].map(|failure| backoff.pause_after(failure));
        assert!((9..=12).contains(&pauses[4].as_secs()), "{pauses:?}");
        assert!(backoff.pause_after(Failure::Transient) <= Duration::from_millis(250));
    }
}
