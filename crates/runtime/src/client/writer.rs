//! The client that also writes.

use std::ops::Deref;
use std::sync::Arc;

use holdkeeper_api::Kind;
use serde::de::DeserializeOwned;

use super::{LaneLock, RawObject, Reader, Write};
use crate::error::Error;
use crate::leadership::Leadership;

type WriteHook = Arc<dyn Fn(&Kind, &RawObject) + Send + Sync>;

/// Reads from and writes to the API server. It retries nothing: the caller plans again.
#[derive(Clone)]
pub struct Client {
    reader: Reader,
    on_write: Option<WriteHook>,
}

impl Client {
    pub(crate) fn new(reader: Reader) -> Self {
        Self {
            reader,
            on_write: None,
        }
    }

    /// Calls `hook` with each object that a write has stored.
    pub(crate) fn on_write(
        mut self,
        hook: impl Fn(&Kind, &RawObject) + Send + Sync + 'static,
    ) -> Self {
        self.on_write = Some(Arc::new(hook));
        self
    }

    /// Refuses to write unless this process leads.
    pub(crate) fn while_leading(mut self, leadership: Leadership) -> Self {
        self.reader.middleware.leadership = Some(leadership);
        self
    }

    /// Shares the rate limit fairly with the clones that are in other lanes.
    pub(crate) fn in_lane(mut self, lane: LaneLock) -> Self {
        self.reader.middleware.lane = lane;
        self
    }

    /// Carries out one write.
    pub async fn write(&self, write: Write) -> Result<Reply, Error> {
        let (kind, returns_stored_object) = (write.kind, write.returns_stored_object());
        let api = self.api_for(&kind, &write.key)?;
        let result = write.send(&api, self.transport().version_of(&kind)).await;
        let object = result.map_err(|error| Error::from_kube(&kind, error))?;
        if let Some(hook) = self.on_write.as_ref().filter(|_| returns_stored_object) {
            hook(&kind, &object);
        }
        Ok(Reply { kind, object })
    }
}

impl Deref for Client {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

/// The server's answer to a write.
pub struct Reply {
    kind: Kind,
    object: RawObject,
}

impl Reply {
    /// The object as it was stored, as a view or as raw JSON.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.object.decode(&self.kind)
    }
}
