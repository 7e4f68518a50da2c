//! The tower service under kube's watcher. It sees what the watcher does not report: a list's
//! `resourceVersion`, each answer from the server, and the end of a connection.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, stream};
use holdkeeper_api::Version;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use kube::client::Body;
use serde::Deserialize;
use tokio::time::Instant;
use tower::{BoxError, service_fn};

use super::informer::AnyInformer;
use crate::client::{Middleware, Reader, is_watch};
use crate::error::{Error, decode, unanswered};

/// A watch that ends sooner counts as a failure. kube would reconnect without a pause.
pub(super) const SHORTEST_HEALTHY_WATCH: Duration = Duration::from_millis(900);
/// How long a watch may outlast its `timeoutSeconds`. After `timeoutSeconds` plus five seconds
/// without an event kube reconnects by itself, and might pick another hung connection from the pool.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub(super) struct WatchService {
    middleware: Middleware,
    informer: Arc<dyn AnyInformer>,
    /// When the server is asked to end a watch.
    server_timeout: Duration,
    /// The longest time from a watch's request to its end.
    watch_timeout: Duration,
}

impl WatchService {
    pub fn new(reader: &Reader, informer: Arc<dyn AnyInformer>, watch_timeout: Duration) -> Self {
        // Random, so that the watches do not all reconnect together.
        let seconds = watch_timeout.mul_f64(0.6 + 0.3 * fastrand::f64()).as_secs();
        let server_timeout = Duration::from_secs(seconds.max(1));
        Self {
            middleware: reader.middleware.clone(),
            informer,
            server_timeout,
            watch_timeout,
        }
    }

    pub fn server_timeout_seconds(&self) -> u32 {
        self.server_timeout.as_secs().try_into().unwrap_or(u32::MAX)
    }

    pub fn into_client(self) -> kube::Client {
        let service = service_fn(move |request| {
            let service = self.clone();
            async move {
                if is_watch(&request) {
                    service.watch(request).await
                } else {
                    service.list(request).await
                }
            }
        });
        kube::Client::new(service, "")
    }

    async fn list(self, request: Request<Body>) -> Result<Response<BoxBody>, Error> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ListMeta {
            resource_version: Version,
        }
        let query = request.uri().query().unwrap_or_default();
        let is_first_page = !query.contains("&continue=");
        let (head, body) = self.middleware.send(request).await?.into_parts();
        self.informer.record_response_time();
        let page = body.collect_bytes().await.map_err(|it| unanswered(&it))?;
        if is_first_page {
            let List { metadata } = decode(&self.informer.kind(), &page)?;
            self.informer.begin_list(metadata.resource_version);
        }
        let body = Body::from(page).map_err(BoxError::from);
        Ok(Response::from_parts(head, body.boxed_unsync()))
    }

    async fn watch(self, request: Request<Body>) -> Result<Response<BoxBody>, Error> {
        let (started, transport) = (Instant::now(), &self.middleware.transport);
        let lifetime = self.server_timeout + GRACE;
        let open = self.middleware.clone().send(request);
        let response = transport
            .with_timeout(self.watch_timeout.min(lifetime), open)
            .await?;
        let deadline = (Instant::now() + lifetime).min(started + self.watch_timeout);
        self.informer.record_response_time();
        Ok(response
            .map(|body| StreamBody::new(self.frames(body, started, deadline)).boxed_unsync()))
    }

    /// The frames of a watch, with an error if it is still open at `deadline` or ends too soon.
    fn frames(
        self,
        body: Body,
        started: Instant,
        deadline: Instant,
    ) -> impl Stream<Item = Result<Frame<Bytes>, BoxError>> {
        stream::try_unfold((self, body), move |(service, mut body)| async move {
            let left = deadline.saturating_duration_since(Instant::now());
            let next = async { body.frame().await.transpose().map_err(|it| unanswered(&it)) };
            match service.middleware.transport.with_timeout(left, next).await {
                Ok(Some(frame)) => {
                    service.informer.record_response_time();
                    Ok(Some((frame, (service, body))))
                }
                _ if started.elapsed() < SHORTEST_HEALTHY_WATCH => {
                    Err("the watch ended as soon as it began".into())
                }
                Ok(None) => Ok(None),
                Err(Error::Unanswered(cause)) => Err(cause.into()),
                Err(error) => Err(error.into()),
            }
        })
    }
}

type BoxBody = UnsyncBoxBody<Bytes, BoxError>;
