//! Where a controller's planner runs.
//!
//! A planner's CPU time depends on what tenants write. On tokio's workers it could delay the Lease's
//! renewal or a fence.

use std::panic::resume_unwind;
use std::sync::Arc;

use holdkeeper_api::Area;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::Error;

/// Few, since each thread costs memory, and a planner never waits for I/O.
const THREADS: usize = 2;

pub(super) enum Planners {
    Inline,
    OnThreads(Arc<Semaphore>),
}

impl Planners {
    pub fn of(area: Area) -> Self {
        match area {
            // A thread switch would delay a fence, and tenants cannot make this planner slow.
            Area::Fencing => Self::Inline,
            _ => Self::OnThreads(Semaphore::new(THREADS).into()),
        }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        planner: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let Self::OnThreads(threads) = self else {
            return Ok(planner());
        };
        // The thread holds the permit, since it runs on if the reconcile times out.
        let permit = threads.clone().acquire_owned().await;
        spawn_blocking(move || {
            let _permit = permit;
            planner()
        })
        .await
        .map_err(|error| match error.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            // The process is ending.
            Err(_) => Error::NotLeader,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use futures::future::try_join_all;

    use super::*;

    #[tokio::test]
    async fn a_planner_that_keeps_computing_holds_up_no_other_task() {
        let (renew, renewal) = mpsc::channel();
        tokio::spawn(async move { renew.send(()) });
        let planner = move || renewal.recv_timeout(Duration::from_secs(10));
        let planners = Planners::of(Area::Volumes);
        assert_eq!(planners.run(planner).await.unwrap(), Ok(()));
    }

    #[tokio::test]
    async fn many_reconciles_take_few_threads() {
        let (planners, running) = (Planners::of(Area::Backups), Arc::new(()));
        let reconciles = (0..16).map(|_| {
            let running = Arc::downgrade(&running);
            planners.run(move || {
                let _running = running.upgrade();
                std::thread::sleep(Duration::from_millis(10));
                running.strong_count() - 1
            })
        });
        let at_once = try_join_all(reconciles).await.unwrap();
        assert!(at_once.iter().all(|count| *count <= THREADS), "{at_once:?}");
    }
}
