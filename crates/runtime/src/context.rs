//! What the runtime hands to the code that it runs.

use std::sync::Arc;

use holdkeeper_api::{Event, Flags};
use tokio_util::sync::CancellationToken;

use crate::events::EventQueue;
use crate::shared::SharedState;
use crate::{Cache, Client, Reader};

/// What `observe` may use. It cannot write.
pub struct Observer<'a> {
    /// The shared cache.
    pub cache: &'a Cache,
    /// Live reads. A key that has no work to do must make none.
    pub live: &'a Reader,
    /// The flags that `plan` will get.
    pub flags: &'a Flags,
}

/// What `apply` may use.
pub struct Context {
    /// Live reads, and writes for as long as this process leads.
    pub client: Client,
    /// The shared cache.
    pub cache: Cache,
    /// The flags that the step was planned under.
    pub flags: Arc<Flags>,
    pub(crate) events: EventQueue,
    pub(crate) step_down: CancellationToken,
}

impl Context {
    /// Records an Event about something that has just been done.
    pub fn announce(&self, notice: Event) {
        self.events.record(notice);
    }

    /// Stops the process as SIGTERM would, so that another replica takes the Lease.
    pub fn step_down(&self) {
        self.step_down.cancel();
    }
}

/// What a listener that runs on every replica may use, such as a webhook.
#[derive(Clone)]
pub struct Service {
    /// Live reads, and writes whether or not this process leads.
    pub client: Client,
    pub(crate) shared: SharedState,
}

impl Service {
    /// The shared cache. Subscribe to each kind that you read.
    pub fn cache(&self) -> &Cache {
        &self.shared.cache
    }

    /// The flags in force, once the ConfigMap has been read.
    pub fn flags(&self) -> Option<Arc<Flags>> {
        self.shared.flags()
    }

    /// Resolves when the process has been asked to stop.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shared.stop.clone().cancelled_owned()
    }
}
