//! FleetLock's requests and responses.

use holdkeeper_runtime::ReadRequest;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Response, StatusCode};
use serde::Deserialize;
use serde_json::json;

pub const MAX_BODY_BYTES: usize = 4096;

pub struct Call {
    pub verb: Verb,
    pub id: String,
}

#[derive(Clone, Copy)]
pub enum Verb {
    PreReboot,
    SteadyState,
}

/// Why a call fails. No message repeats what the caller sent, or tells which nodes exist.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the paths are /v1/pre-reboot and /v1/steady-state")]
    NotFound,
    #[error("the method must be POST")]
    BadMethod,
    #[error("the header fleet-lock-protocol must be true")]
    MissingHeader,
    #[error(
        "the body must have client_params with an id and a group of letters, digits, dots and dashes"
    )]
    BadBody,
    #[error("the body is longer than {MAX_BODY_BYTES} bytes")]
    TooLarge,
    #[error("too many calls from this address; try again in a minute")]
    TooManyCalls,
    #[error("no single Node has this ID and the caller's address")]
    UnknownNode,
    #[error("the node is not granted yet; its NodeUpdateGroup's status or its Events say why")]
    NotGranted,
    #[error("the cluster cannot be reached; try again")]
    Unavailable,
}

#[derive(Deserialize)]
struct Body {
    client_params: Params,
}

#[derive(Deserialize)]
struct Params {
    id: String,
    group: String,
}

impl Call {
    pub fn read(request: ReadRequest) -> Result<Self, Refusal> {
        // A base URL that ends in a slash may leave two.
        let verb = match request.uri().path().trim_start_matches('/') {
            "v1/pre-reboot" => Verb::PreReboot,
            "v1/steady-state" => Verb::SteadyState,
            _ => return Err(Refusal::NotFound),
        };
        if request.method() != Method::POST {
            return Err(Refusal::BadMethod);
        }
        if request
            .headers()
            .get("fleet-lock-protocol")
            .is_none_or(|value| value != "true")
        {
            return Err(Refusal::MissingHeader);
        }
        let body = request.into_body().map_err(|status| match status {
            StatusCode::PAYLOAD_TOO_LARGE => Refusal::TooLarge,
            _ => Refusal::BadBody,
        })?;
        let Params { id, group } = serde_json::from_slice::<Body>(&body)
            .map_err(|_| Refusal::BadBody)?
            .client_params;
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
        if id.is_empty() || group.is_empty() || !group.chars().all(is_name) {
            return Err(Refusal::BadBody);
        }
        Ok(Self { verb, id })
    }
}

/// Builds the HTTP response. Zincati reboots on any 2xx, so only success gets one.
pub fn response(outcome: Result<(), Refusal>) -> Response<String> {
    let Err(refusal) = outcome else {
        return Response::default();
    };
    let (status, kind) = match refusal {
        Refusal::NotFound => (StatusCode::NOT_FOUND, "not_found"),
        Refusal::BadMethod => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
        Refusal::MissingHeader => (StatusCode::BAD_REQUEST, "missing_header"),
        Refusal::BadBody => (StatusCode::BAD_REQUEST, "decode_error"),
        Refusal::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "decode_error"),
        Refusal::TooManyCalls => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
        Refusal::UnknownNode => (StatusCode::FORBIDDEN, "unknown_node"),
        Refusal::NotGranted => (StatusCode::LOCKED, "lock_held"),
        Refusal::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
    };
    let mut response =
        Response::new(json!({"kind": kind, "value": refusal.to_string()}).to_string());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
