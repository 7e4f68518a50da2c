//! Starts everything, and stops it in the right order.

mod preflight;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use holdkeeper_api::{AnyFlag, Event, EventType, Kind, Reason, Spec};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::client::Limiter;
use crate::controller::{AnyRunner, Runner};
use crate::election::{self, Elector};
use crate::events::LastEvents;
use crate::shared::SharedState;
use crate::tasks::Tasks;
use crate::{
    Client, ClusterArgs, Controller, Logging, Monitor, Reader, SHARED_FLAGS, Service, Settings,
    flags,
};

/// How long shutdown waits for Events before it releases the Lease.
const EVENT_FLUSH: Duration = Duration::from_millis(300);

/// Runs controllers on one cache, under one Lease.
pub struct Manager {
    shared: SharedState,
    tasks: Tasks,
    task_failures: mpsc::UnboundedReceiver<anyhow::Error>,
    own_kinds: Vec<Kind>,
    flags: Vec<&'static dyn AnyFlag>,
    runners: Vec<Arc<dyn AnyRunner>>,
    work: Vec<(String, BoxFuture<'static, anyhow::Result<()>>)>,
}

impl Manager {
    /// Finds the cluster. Nothing is sent to it yet.
    pub async fn new(cluster: &ClusterArgs, settings: Settings) -> anyhow::Result<Self> {
        settings.check()?;
        let transport = cluster.transport().await?;
        let (tasks, task_failures) = Tasks::new();
        Ok(Self {
            shared: SharedState::new(transport, settings, tasks.clone()),
            tasks,
            task_failures,
            own_kinds: Vec::new(),
            flags: SHARED_FLAGS.to_vec(),
            runners: Vec::new(),
            work: Vec::new(),
        })
    }

    /// Adds a controller, which works while this process leads.
    pub fn control<C: Controller>(&mut self, controller: C) {
        self.own_kinds
            .extend(C::REQUIRES_CRD.then_some(C::Spec::KIND));
        let switches: [&dyn AnyFlag; 2] = [C::AREA.enabled(), C::AREA.dry_run()];
        for &flag in switches.iter().chain(C::FLAGS) {
            // The controllers of one area share flags.
            if !self.flags.iter().any(|known| known.key() == flag.key()) {
                self.flags.push(flag);
            }
        }
        let runner = Runner::new(controller, self.shared.clone());
        self.runners.push(runner.clone());
        self.work
            .push((format!("the {} controller", C::NAME), runner.run().boxed()));
    }

    /// Adds a task that runs on every replica. It must return once [`Service::stopping`] resolves;
    /// if it ends earlier, the process does.
    pub fn serve<F>(&mut self, name: &str, task: impl FnOnce(Service) -> F)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let service = Service {
            client: self.shared.client(),
            shared: self.shared.clone(),
        };
        self.work.push((name.to_owned(), task(service).boxed()));
    }

    /// Live reads with a rate limit of their own, for a [`PollSource`](crate::PollSource).
    pub fn reader(&self) -> Reader {
        Reader::clone(&self.shared.client())
    }

    /// Shows in the Lease where this process serves its metrics, for
    /// [`leader_metrics`](crate::leader_metrics).
    pub fn show_address(&self, address: std::net::SocketAddr) {
        let _ = self.shared.listen_address.set(address);
    }

    /// The probes and metrics of the controllers that have been added so far.
    pub fn monitor(&self) -> Monitor {
        Monitor {
            shared: self.shared.clone(),
            runners: self.runners.as_slice().into(),
        }
    }

    /// Fails, naming the cause and the remedy, if the cluster is unreachable or lacks our CRDs.
    pub async fn check_cluster(&self) -> anyhow::Result<()> {
        preflight::check(&self.shared.client(), &self.own_kinds).await
    }

    /// Runs until `stop` resolves. Fails at once if the Lease is lost or a task dies; the caller
    /// must then exit.
    pub async fn run(self, logging: Logging, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let Self {
            shared,
            tasks,
            mut task_failures,
            flags,
            work,
            ..
        } = self;
        let identity = election::identity();
        let [flush, resign] = [CancellationToken::new(), CancellationToken::new()];

        // With a limiter of its own: nothing else may delay a renewal.
        let lease_reader = Reader::new(
            shared.transport.clone(),
            Limiter::new(100, 100),
            election::request_timeout(&shared.settings),
        );
        let elector = Elector::new(Client::new(lease_reader), identity.clone(), shared.clone());
        let elector = tasks.spawn(
            "leader election".into(),
            resign.clone(),
            elector.run(resign.clone()),
        );
        let event_client = shared.client().while_leading(shared.leadership.clone());
        let recorder = tasks.spawn(
            "the Event recorder".into(),
            flush.clone(),
            shared
                .events
                .clone()
                .run(event_client, identity, flush.clone())
                .map(Ok),
        );
        tasks.spawn_until(
            "the flags".into(),
            shared.stop.clone(),
            flags::reload(shared.clone(), flags, logging),
        );
        tasks.spawn_until(
            "the report of unreadable objects".into(),
            shared.stop.clone(),
            report_unreadable(shared.clone()),
        );
        let work: Vec<_> = work
            .into_iter()
            .map(|(name, task)| tasks.spawn(name, shared.stop.clone(), task))
            .collect();

        let graceful_shutdown = async {
            shared.step_down.run_until_cancelled(stop).await;
            info!("stopping");
            shared.stop.cancel();
            // The Lease is renewed meanwhile, and is left to expire if a step may still be in flight.
            let finished = timeout(shared.settings.shutdown_timeout, join_all(work)).await;
            anyhow::ensure!(
                finished.is_ok(),
                "steps were still in flight at the end of --shutdown-timeout"
            );
            flush.cancel();
            let _ = timeout(EVENT_FLUSH, recorder).await;
            resign.cancel();
            Ok(elector.await?)
        };
        tokio::select! {
            biased;
            Some(failure) = task_failures.recv() => Err(failure),
            outcome = graceful_shutdown => outcome,
        }
    }
}

/// Records a Warning on each object that the cache has to skip.
async fn report_unreadable(shared: SharedState) {
    /// A whole kind may be undecodable; the metric counts the rest.
    const MOST_PER_KIND: usize = 32;
    shared.leadership.acquired().await;
    let mut changes = shared.cache.health_changes();
    let mut reported = LastEvents::default();
    loop {
        let skipped = shared
            .cache
            .health()
            .into_iter()
            .flat_map(|health| health.unreadable.into_iter().take(MOST_PER_KIND));
        let events = skipped.map(|skipped| Event {
            about: skipped.target,
            tone: EventType::Warning,
            reason: Reason::UNREADABLE.name.into(),
            message: skipped.cause,
        });
        reported.record_new(&shared.events, events.collect());
        if changes.changed().await.is_err() {
            return;
        }
    }
}
