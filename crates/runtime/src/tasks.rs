//! Background tasks. If one ends unexpectedly, the process does.

use std::panic::AssertUnwindSafe;

use anyhow::anyhow;
use futures::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Spawns tasks, and reports any that ends before it was told to.
#[derive(Clone)]
pub(crate) struct Tasks(mpsc::UnboundedSender<anyhow::Error>);

impl Tasks {
    /// Also returns the channel on which failures are reported.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<anyhow::Error>) {
        let (sender, failures) = mpsc::unbounded_channel();
        (Self(sender), failures)
    }

    /// Runs `task`, which may return only once `stop` is cancelled.
    pub fn spawn(
        &self,
        name: String,
        stop: CancellationToken,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) -> JoinHandle<()> {
        let failures = self.0.clone();
        tokio::spawn(async move {
            let cause = match AssertUnwindSafe(task).catch_unwind().await {
                Ok(Ok(())) if stop.is_cancelled() => return,
                Ok(Ok(())) => anyhow!("the task ended"),
                Ok(Err(error)) => error,
                Err(_) => anyhow!("the task panicked"),
            };
            // The receiver is gone if the process is already exiting.
            let _ = failures.send(cause.context(name));
        })
    }

    /// Runs `task` until `stop` is cancelled, and drops it then.
    pub fn spawn_until(
        &self,
        name: String,
        stop: CancellationToken,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        // Boxed, since each future that wraps it would otherwise hold room for a copy.
        let task = stop.clone().run_until_cancelled_owned(task.boxed());
        self.spawn(name, stop, task.map(|_| Ok(())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_unasked_is_reported() {
        let (tasks, mut failures) = Tasks::new();
        let stop = CancellationToken::new();
        tasks.spawn_until("returns".into(), stop.clone(), async {});
        assert_eq!(
            format!("{:#}", failures.recv().await.unwrap()),
            "returns: the task ended"
        );
        tasks.spawn_until("panics".into(), stop.clone(), async { panic!("boom") });
        assert_eq!(
            format!("{:#}", failures.recv().await.unwrap()),
            "panics: the task panicked"
        );

        tasks.spawn_until("obeys".into(), stop.clone(), std::future::pending());
        stop.cancel();
        drop(tasks);
        assert!(failures.recv().await.is_none());
    }
}
