//! What happens to every request between kube's `Api` and the connection.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;

use super::{LaneLock, Limiter, Transport};
use crate::error::{ApiError, Error, unanswered};
use crate::leadership::Leadership;

/// A tower service that applies the rate limit, the Lease check and the deadline. It retries nothing.
#[derive(Clone)]
pub(crate) struct Middleware {
    pub transport: Arc<Transport>,
    pub limiter: Arc<Limiter>,
    pub lane: LaneLock,
    /// Covers the whole response, or only the headers of a watch or an exec.
    pub timeout: Duration,
    /// If set, writes are refused unless this process leads.
    pub leadership: Option<Leadership>,
}

impl Middleware {
    /// A status other than 2xx becomes an [`Error::Api`] here, since kube's own error would lose
    /// `Retry-After`, and the status code of a JSON body that is no Status.
    pub async fn send(self, request: Request<Body>) -> Result<Response<Body>, Error> {
        self.limiter.admit(&self.lane).await;
        // Checked after the limiter, since the Lease may have expired during that wait.
        let lost_lease = self.leadership.as_ref().is_some_and(|it| !it.is_held());
        // An exec is a GET that asks for an upgrade.
        let is_read =
            request.method() == Method::GET && !request.headers().contains_key(header::UPGRADE);
        if lost_lease && !is_read {
            return Err(Error::NotLeader);
        }
        let exchange = self.exchange(request);
        self.transport.with_timeout(self.timeout, exchange).await
    }

    async fn exchange(&self, request: Request<Body>) -> Result<Response<Body>, Error> {
        let is_watch = is_watch(&request);
        let response = self.transport.send(request).await?;
        let status = response.status();
        if (is_watch && status.is_success()) || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = read(body).await?;
        if head.status.is_success() {
            return Ok(Response::from_parts(head, body.into()));
        }
        let error = ApiError::new(head.status.as_u16(), &body);
        // A PodDisruptionBudget's Retry-After is about one pod, and not about the server's load.
        if let Some(pause) = retry_after(&head.headers).filter(|_| !error.is_disruption_budget()) {
            self.limiter.pause(pause);
        }
        Err(error.into())
    }
}

impl tower::Service<Request<Body>> for Middleware {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response<Body>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.clone().send(request).boxed()
    }
}

/// kube's `Api` puts the name of its method into each request's extensions.
pub(crate) fn is_watch(request: &Request<Body>) -> bool {
    request.extensions().get::<&str>() == Some(&"watch")
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().map(Duration::from_secs).ok()
}

/// Copies each frame as it arrives, so that the connection can reuse its buffer.
async fn read(mut body: Body) -> Result<Bytes, Error> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame.map_err(|error| unanswered(&error))?.data_ref() {
            whole.extend_from_slice(data);
        }
    }
    Ok(whole.into())
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test]
    async fn a_write_is_not_sent_if_the_lease_expires_while_it_waits_for_the_limiter() {
        // Nothing listens there, so a request that is sent ends as `Unanswered`.
        let config = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let leadership = Leadership::default();
        let middleware = Middleware {
            transport: Transport::new(config, "own".into()).unwrap(),
            limiter: Arc::new(Limiter::new(100, 100)),
            lane: LaneLock::default(),
            timeout: Duration::from_secs(30),
            leadership: Some(leadership.clone()),
        };
        let send = |method: Method| {
            let request = Request::builder().method(method).uri("/api");
            let request = request.body(Body::empty()).unwrap();
            middleware.clone().send(request)
        };
        leadership.hold_until(Instant::now() + Duration::from_mins(1));
        assert!(matches!(
            send(Method::POST).await,
            Err(Error::Unanswered(_))
        ));

        middleware.limiter.pause(Duration::from_millis(50));
        let expire = async { leadership.hold_until(Instant::now()) };
        let (write, ()) = tokio::join!(biased; send(Method::POST), expire);
        assert!(matches!(write, Err(Error::NotLeader)));
        assert!(matches!(send(Method::GET).await, Err(Error::Unanswered(_))));

        let exec = Request::get("/api").header(header::UPGRADE, "websocket");
        let exec = middleware.clone().send(exec.body(Body::empty()).unwrap());
        assert!(matches!(exec.await, Err(Error::NotLeader)));
    }
}
