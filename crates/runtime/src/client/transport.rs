//! The connections to the API server, with a deadline on everything.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use holdkeeper_api::{Kind, Text};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::Encoding;
use crate::metrics::Metrics;
use crate::{ApiError, Error};

/// One pool of connections, shared by every [`Reader`](super::Reader) of the process.
pub(crate) struct Transport {
    /// Where Holdkeeper's ConfigMap, Lease and records live.
    pub own_namespace: Text,
    pub metrics: Metrics,
    config: kube::Config,
    host: String,
    pool: Mutex<Pool>,
    /// The version that the server offers of each kind, as far as a list has shown.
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
            pool: Mutex::new(Pool {
                client: config.clone().try_into()?,
                opened: Instant::now(),
            }),
            config,
            versions: Mutex::default(),
        }))
    }

    pub fn config(&self) -> &kube::Config {
        &self.config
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

    /// Sends a request, and returns a successful response with its body unread.
    pub async fn open(&self, request: Request<Vec<u8>>) -> Result<Response<Body>, Error> {
        let client = self.pool.lock().client.clone();
        let method = request.method().clone();
        let response = client.send(request.map(Body::from)).await;

        let status = response.as_ref().ok().map(Response::status);
        let code = status.as_ref().map_or("<error>", http::StatusCode::as_str);
        self.metrics
            .requests
            .with_label_values(&[code, method.as_str(), &self.host])
            .inc();

        let response = response.map_err(|error| unanswered(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let encoding = Encoding::of(&response);
        let (head, body) = response.into_parts();
        let seconds = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let body = match encoding {
            Encoding::Json => read(body).await?,
            // The next attempt asks for JSON, and gets the server's own words.
            Encoding::Protobuf => head.status.canonical_reason().unwrap_or_default().into(),
        };
        Err(ApiError::new(
            head.status.as_u16(),
            &body,
            seconds.map(Duration::from_secs),
        )
        .into())
    }

    /// Gives up on `exchange` after `limit`.
    ///
    /// Whatever hung one connection has probably hung the idle ones too, and finding that out
    /// would cost a timeout each. So a timeout discards the whole pool.
    pub async fn within<T>(
        &self,
        limit: Duration,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let started = Instant::now();
        if let Ok(result) = timeout_at(started + limit, exchange).await {
            return result;
        }
        if self.pool.lock().opened <= started {
            let config = self.config.clone();
            // Building a client may run a credential plugin.
            if let Ok(Ok(client)) = tokio::task::spawn_blocking(|| config.try_into()).await {
                *self.pool.lock() = Pool {
                    client,
                    opened: Instant::now(),
                };
            }
        }
        Err(Error::Unanswered("the request timed out".to_owned()))
    }
}

/// Copies each frame as it comes, so that the connection can reuse its buffer.
pub(super) async fn read(mut body: Body) -> Result<Bytes, Error> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame.map_err(|error| unanswered(&error))?.data_ref() {
            whole.extend_from_slice(data);
        }
    }
    Ok(whole.into())
}

/// Keeps the innermost cause, which is the one that a person can act on.
pub(super) fn unanswered(error: &(dyn std::error::Error + 'static)) -> Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Error::Unanswered(causes.last().unwrap_or(error).to_string())
}
