//! `/metrics`, `/healthz` and `/readyz`.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use holdkeeper_runtime::Monitor;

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

async fn metrics(State(monitor): State<Monitor>) -> Response {
    // Off the worker threads, which renew the Lease.
    let parts = tokio::task::spawn_blocking(move || monitor.metrics()).await;
    match parts {
        Ok(parts) => (
            [(
                header::CONTENT_TYPE,
                "text/plain; version=0.0.4; charset=utf-8",
            )],
            Body::from_stream(futures::stream::iter(parts)),
        )
            .into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
