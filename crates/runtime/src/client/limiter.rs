//! A rate limit that is fair between lanes, and honours the server's `Retry-After`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Caps `Retry-After`, so that a faulty server or proxy cannot stop a controller for hours.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// A token bucket. Each controller has its own, so that a busy one delays no other.
pub(crate) struct Limiter {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    allowance: Duration,
    state: Mutex<State>,
    /// Held by the request that is admitted next. tokio's mutex is granted in order of arrival.
    head: LaneLock,
}

/// Lets one request of a lane at a time wait for the limiter, so that lanes take turns.
#[derive(Clone, Default)]
pub(crate) struct LaneLock(Arc<tokio::sync::Mutex<()>>);

struct State {
    /// When the next request would be due at the steady rate.
    due: Instant,
    paused_until: Instant,
}

impl Limiter {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second.max(1);
        let now = Instant::now();
        Self {
            interval,
            allowance: interval * burst.saturating_sub(1),
            state: Mutex::new(State {
                due: now,
                paused_until: now,
            }),
            head: LaneLock::default(),
        }
    }

    /// Waits until one more request may go.
    pub async fn admit(&self, lane: &LaneLock) {
        let _first_of_lane = lane.0.lock().await;
        let _first_of_all = self.head.0.lock().await;
        while let Some(time) = self.try_admit() {
            sleep_until(time).await;
        }
    }

    /// Admits nothing for a while.
    pub fn pause(&self, duration: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state
            .paused_until
            .max(Instant::now() + duration.min(LONGEST_PAUSE));
    }

    /// Admits a request, or says when to try again.
    fn try_admit(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut state = self.state.lock();
        let wait = state
            .due
            .saturating_duration_since(now)
            .saturating_sub(self.allowance);
        let open = state.paused_until.max(now + wait);
        if open > now {
            return Some(open);
        }
        state.due = state.due.max(now) + self.interval;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_for(limiter: &Limiter, requests: u32) -> u128 {
        let start = Instant::now();
        for _ in 0..requests {
            limiter.admit(&LaneLock::default()).await;
        }
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let limiter = Limiter::new(10, 5);
        assert_eq!(time_for(&limiter, 5).await, 0);
        assert_eq!(time_for(&limiter, 20).await, 2000);
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_lane_gets_every_other_turn() {
        let (limiter, busy) = (Limiter::new(10, 1), LaneLock::default());
        let flood = futures::future::join_all((0..30).map(|_| limiter.admit(&busy)));
        let (_, milliseconds) = tokio::join!(flood, time_for(&limiter, 3));
        assert_eq!(milliseconds, 600);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_is_honoured_within_reason() {
        let limiter = Limiter::new(10, 5);
        limiter.pause(Duration::from_secs(3));
        assert_eq!(time_for(&limiter, 1).await, 3000);
        limiter.pause(Duration::MAX);
        assert_eq!(time_for(&limiter, 1).await, 60_000);
    }
}
