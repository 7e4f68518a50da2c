//! `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::stream;
use holdkeeper_runtime::{Monitor, ReadRequest, Server};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tower::ServiceExt as _;

/// Each scrape holds its samples, and a thread while they are computed. Further ones wait.
static SCRAPES: Semaphore = Semaphore::const_new(4);

pub async fn serve(listener: TcpListener, monitor: Monitor) -> Infallible {
    let routes = Router::new()
        // Ignores the API server's state, which a restart would not improve. If one of our own
        // tasks fails, the process exits.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(monitor);
    let handler = move |request: ReadRequest| {
        let response = routes.clone().oneshot(request.map(|_| Body::empty()));
        async { response.await.into_response() }
    };
    (Server::default().serve(listener, |_| Some(handler.clone()))).await
}

async fn ready(State(monitor): State<Monitor>) -> (StatusCode, &'static str) {
    if monitor.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the cache has not synced\n",
        )
    }
}

/// Computes on blocking threads, so that a large scrape cannot delay the Lease's renewal.
async fn metrics(State(monitor): State<Monitor>) -> Response {
    // The permit moves into the blocking task, which runs on if the caller disconnects.
    let permit = SCRAPES.acquire().await;
    let scrape = match spawn_blocking(move || (monitor.metrics(), permit)).await {
        Ok(scrape) => scrape,
        Err(error) => {
            return (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response();
        }
    };
    let parts = stream::try_unfold(scrape, |(mut parts, permit)| async {
        let next = move || {
            let part = parts.next().transpose()?;
            anyhow::Ok(part.map(|part| (part, (parts, permit))))
        };
        spawn_blocking(next).await?
    });
    let text = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, text)], Body::from_stream(parts)).into_response()
}
