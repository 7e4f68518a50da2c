//! Catches SIGINT and SIGTERM.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupts(Signal, Signal);

impl Interrupts {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self(
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }

    /// Sleeps for `pause`, or until a signal comes. Returns whether one came.
    pub async fn within(&mut self, pause: Duration) -> bool {
        tokio::time::timeout(pause, self.next()).await.is_ok()
    }
}
