//! The connections to the API server, with a deadline on everything.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use holdkeeper_api::{Kind, Text};
use http::{Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, unanswered};
use crate::metrics::Metrics;

/// One pool of connections, shared by every [`Reader`](super::Reader) of the process.
pub(crate) struct Transport {
    /// Where Holdkeeper's ConfigMap, Lease and records live.
    pub own_namespace: Text,
    pub metrics: Metrics,
    pub config: kube::Config,
    host: String,
    pool: Arc<Mutex<Pool>>,
    /// The API version of each kind in which the last list or probe succeeded.
    versions: Mutex<HashMap<Kind, &'static str>>,
}

struct Pool {
    client: kube::Client,
    opened: Instant,
}

impl Transport {
    pub fn new(config: kube::Config, own_namespace: Text) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            own_namespace,
            metrics: Metrics::new()?,
            host: config
                .cluster_url
                .authority()
                .map(ToString::to_string)
                .unwrap_or_default(),
            pool: Arc::new(Mutex::new(Pool {
                client: config.clone().try_into()?,
                opened: Instant::now(),
            })),
            config,
            versions: Mutex::default(),
        }))
    }

    pub fn version_of(&self, kind: &Kind) -> &'static str {
        self.versions
            .lock()
            .get(kind)
            .copied()
            .unwrap_or(kind.preferred_version())
    }

    pub fn note_version(&self, kind: Kind, version: &'static str) {
        self.versions.lock().insert(kind, version);
    }

    /// Sends a request and counts it. The response's body is unread.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let client = self.pool.lock().client.clone();
        let method = request.method().clone();
        let response = client.send(request).await;

        let status = response.as_ref().ok().map(Response::status);
        let code = status.as_ref().map_or("<error>", http::StatusCode::as_str);
        self.metrics
            .requests
            .with_label_values(&[code, method.as_str(), &self.host])
            .inc();

        response.map_err(|error| unanswered(&error))
    }

    /// Gives up on `exchange` after `limit`.
    ///
    /// A timeout replaces the whole pool. The idle connections have probably hung too, and trying
    /// each of them would cost another timeout.
    pub async fn with_timeout<T>(
        &self,
        limit: Duration,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let started = Instant::now();
        if let Ok(result) = timeout_at(started + limit, exchange).await {
            return result;
        }
        if self.pool.lock().opened <= started {
            let (config, pool) = (self.config.clone(), self.pool.clone());
            // On a thread, since building a client may run a credential plugin. The thread stores
            // the result itself, since this future may be dropped.
            let replace = move || {
                if let Ok(client) = config.try_into() {
                    let opened = Instant::now();
                    *pool.lock() = Pool { client, opened };
                }
            };
            let _ = tokio::task::spawn_blocking(replace).await;
        }
        Err(Error::Unanswered("the request timed out".to_owned()))
    }
}
