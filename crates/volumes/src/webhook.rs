//! The mutating webhook that lets a StatefulSet's own manifest raise the size of its claims.

mod certificate;
mod review;

use std::future::ready;

use holdkeeper_api::volumes::{Journal, Policy, PolicySpec};
use holdkeeper_api::{Area, Key, Mode};
use holdkeeper_runtime::{Found, ReadRequest, Server, Service};
use http::{HeaderValue, Method, Response, StatusCode, header};
use kube::core::admission::{AdmissionRequest, AdmissionReview};
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::review::{AdmissionInput, ReviewedObject};

const PATH: &str = "/mutate-statefulsets";
/// Limits the body. An AdmissionReview holds two objects, each of at most 3 MiB.
const MAX_REVIEW_BYTES: usize = 7 << 20;
/// Limits memory, since a decoded JSON value can take 600 bytes. The review of a StatefulSet with
/// 500 environment variables has a quarter as many values.
const MAX_REVIEW_VALUES: usize = 50_000;

/// Serves until the process stops.
pub async fn serve(listener: TcpListener, service: Service) -> anyhow::Result<()> {
    let _watched = (
        service.cache().subscribe::<Policy>(|_| {}),
        service.cache().subscribe::<Journal>(|_| {}),
    );
    let (tls_sender, tls) = watch::channel(None);
    let handler = {
        let service = service.clone();
        move |request| ready(response(answer(request, &service)))
    };
    // While there is no certificate, connections are closed and `failurePolicy: Ignore` applies.
    let server = Server::with_bodies_up_to(MAX_REVIEW_BYTES)
        .keeping_alive()
        .with_tls(tls);
    tokio::select! {
        () = service.stopping() => Ok(()),
        () = certificate::maintain(&service, tls_sender) => Ok(()),
        never = server.serve(listener, |_| Some(handler.clone())) => match never {},
    }
}

fn response(answer: Result<String, StatusCode>) -> Response<String> {
    let mut response = Response::default();
    match answer {
        Ok(body) => *response.body_mut() = body,
        Err(status) => *response.status_mut() = status,
    }
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

fn answer(request: ReadRequest, service: &Service) -> Result<String, StatusCode> {
    if request.method() != Method::POST || request.uri().path() != PATH {
        return Err(StatusCode::NOT_FOUND);
    }
    let body = request.into_body()?;
    // An upper bound on the JSON values: all but the outermost follow one of these bytes.
    let mut separators = body
        .iter()
        .filter(|byte| matches!(byte, b',' | b'[' | b'{'));
    if separators.nth(MAX_REVIEW_VALUES).is_some() {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
    let review: AdmissionReview<ReviewedObject> =
        serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let request: AdmissionRequest<_> = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let namespace = request.namespace.as_deref().unwrap_or_default();
    let set = Key::new(namespace, request.name.as_str());
    let input = admission_input(&set, service).unwrap_or_default();
    let review = review::respond(&request, &input).into_review();
    serde_json::to_string(&review).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// Reads the input for a StatefulSet from the cache. `None` allows the request unchanged.
fn admission_input(set: &Key, service: &Service) -> Option<AdmissionInput> {
    let (cache, flags) = (service.cache(), service.flags()?);
    if Area::Volumes.mode(&flags) != Mode::Active {
        return None;
    }
    let journal = Journal::key_for(service.client.own_namespace(), set);
    let journal = cache.get::<Journal>(&journal).ok()?;
    let policies = cache.find(&PolicySpec::FOR_STATEFUL_SET, set).ok()?;
    let policies = Some(policies.readable()).filter(|policies| !policies.is_empty())?;
    // No subscription is needed: the enabled controller watches claims, on a standby too.
    let claims = cache.in_namespace(&set.namespace).and_then(Found::complete);
    Some(AdmissionInput {
        policies,
        claims: claims.ok(),
        journal: journal.filter(|journal| !journal.meta.is_restored()),
        resize: flags.get(&crate::flags::RESIZE) == Ok(true),
    })
}
