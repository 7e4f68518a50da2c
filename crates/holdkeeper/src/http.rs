//! `/metrics`, `/healthz` and `/readyz`.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::stream;
use holdkeeper_runtime::Monitor;
use tokio::task::spawn_blocking;

pub fn routes(monitor: Monitor) -> Router {
    Router::new()
        // Says nothing about the API server: a restart would not bring that back. A process that
        // is broken itself exits.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(monitor)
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

/// All of it is computed off the worker threads, which renew the Lease.
async fn metrics(State(monitor): State<Monitor>) -> Response {
    let parts = match spawn_blocking(move || monitor.metrics()).await {
        Ok(parts) => parts,
        Err(error) => {
            return (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response();
        }
    };
    let parts = stream::try_unfold(parts, |mut parts| async {
        let next = move || anyhow::Ok(parts.next().transpose()?.map(|part| (part, parts)));
        spawn_blocking(next).await?
    });
    let text = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, text)], Body::from_stream(parts)).into_response()
}
