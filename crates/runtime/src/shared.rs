//! The state that every task in the process shares.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use holdkeeper_api::Flags;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::client::{Limiter, Transport};
use crate::events::EventQueue;
use crate::flags::LoadedFlags;
use crate::leadership::Leadership;
use crate::lease_waits::LeaseWaits;
use crate::metrics::Metrics;
use crate::tasks::Tasks;
use crate::{Cache, Client, Reader, Settings};

#[derive(Clone)]
pub(crate) struct SharedState {
    pub transport: Arc<Transport>,
    pub settings: Settings,
    pub cache: Cache,
    pub events: EventQueue,
    pub lease_waits: LeaseWaits,
    pub leadership: Leadership,
    /// `None` until the ConfigMap has been read.
    pub loaded_flags: watch::Sender<Option<LoadedFlags>>,
    /// Where `/metrics` is served.
    pub listen_address: Arc<OnceLock<SocketAddr>>,
    /// Cancelled on SIGTERM.
    pub stop: CancellationToken,
    /// Cancelled when a controller asks that another replica lead.
    pub step_down: CancellationToken,
}

impl SharedState {
    pub fn new(transport: Arc<Transport>, settings: Settings, tasks: Tasks) -> Self {
        Self {
            cache: Cache::new(reader(&transport, &settings), settings, tasks),
            transport,
            settings,
            events: EventQueue::default(),
            lease_waits: LeaseWaits::default(),
            leadership: Leadership::default(),
            loaded_flags: watch::Sender::default(),
            listen_address: Arc::default(),
            stop: CancellationToken::new(),
            step_down: CancellationToken::new(),
        }
    }

    pub fn flags(&self) -> Option<Arc<Flags>> {
        let loaded = self.loaded_flags.borrow();
        loaded.as_ref().map(|loaded| loaded.flags.clone())
    }

    pub fn metrics(&self) -> &Metrics {
        &self.transport.metrics
    }

    /// A client with a rate limit of its own. What it writes goes into the cache at once.
    pub fn client(&self) -> Client {
        let cache = self.cache.clone();
        Client::new(reader(&self.transport, &self.settings))
            .on_write(move |kind, object| cache.written(kind, object))
    }
}

fn reader(transport: &Arc<Transport>, settings: &Settings) -> Reader {
    let limiter = Limiter::new(settings.qps, settings.burst);
    Reader::new(transport.clone(), limiter, settings.request_timeout)
}
