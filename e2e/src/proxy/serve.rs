//! The way of one request through the proxy.

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http::{Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Action, Request, Rule, Shared, stream};
use crate::cluster::CONTROLLER_NAMESPACE;
use crate::object::Object;
use crate::transport::Error;
use crate::wait::deadline;

pub(super) type Body = UnsyncBoxBody<Bytes, Error>;

pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    // Dropping the set with this task closes the connections.
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let shared = shared.clone();
        let service = service_fn(move |request| Box::pin(handle(shared.clone(), request)));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
        connections.spawn(connection.with_upgrades());
        while connections.try_join_next().is_some() {}
    }
}

/// An error closes the connection without a reply.
async fn handle(
    shared: Arc<Shared>,
    incoming: http::Request<Incoming>,
) -> Result<Response<Body>, Error> {
    let (mut head, body) = incoming.into_parts();
    let body = body.collect().await?.to_bytes();
    let request = Request::parse(&head, body.clone());
    let entry = shared.record(&request);
    shared.count_bytes(&request, &body);

    let early = shared.strike(&request, |action| {
        !matches!(action, Action::LoseReply(_) | Action::Rewrite(_))
    });
    if let Some(rule) = &early {
        match rule.action {
            Action::Answer { code, retry_after } => {
                shared.traffic.lock().log[entry].status = Some(code);
                return refusal(code, retry_after);
            }
            Action::EndAtOnce => return Ok(Response::new(whole(Bytes::new()))),
            Action::Disconnect => return Err("disconnected".into()),
            Action::Hang => pending().await,
            Action::Hold => drop(rule.lifted.subscribe().wait_for(|lifted| *lifted).await),
            Action::HangMidBody | Action::Truncate | Action::LoseReply(_) | Action::Rewrite(_) => {}
        }
    }
    let action = early.as_ref().map(|rule| &rule.action);
    let stalls = matches!(action, Some(Action::HangMidBody));

    head.headers.insert(
        header::AUTHORIZATION,
        format!("Bearer {}", shared.token).try_into()?,
    );
    head.version = http::Version::HTTP_11;
    head.headers.remove(header::ACCEPT_ENCODING);
    let upgrade = head.extensions.remove::<OnUpgrade>();
    if upgrade.is_none() {
        head.headers.remove(header::CONNECTION);
    }
    // On a task of its own, so that a write runs to its end and is recorded even if its sender dies.
    shared.traffic.lock().writes_in_flight += usize::from(request.mutates());
    let forwarded = tokio::spawn(forward(
        shared.clone(),
        request.clone(),
        entry,
        http::Request::from_parts(head, body),
    ));
    let (mut head, body) = forwarded.await??.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.remove(header::TRANSFER_ENCODING);

    if let (Some(client), Some(server)) = (upgrade, head.extensions.remove::<OnUpgrade>()) {
        tokio::spawn(tunnel(client, server));
        return Ok(Response::from_parts(head, whole(Bytes::new())));
    }

    let streams = request.verb == "watch" && head.status.is_success();
    let body = if streams && stalls {
        stall_after(Bytes::new())
    } else if streams {
        stream::relay(shared, request, body)
    } else {
        let mut bytes = body.collect().await?.to_bytes();
        shared.count_bytes(&request, &bytes);
        if head.status.is_success() {
            bytes = shared.rewrite(&request, bytes);
        } else if head.status == StatusCode::FORBIDDEN {
            shared.note_denial(&request, &bytes);
        }
        if stalls {
            stall_after(bytes.slice(..bytes.len() / 2))
        } else if matches!(action, Some(Action::Truncate)) {
            whole(bytes.slice(..bytes.len() / 2))
        } else {
            whole(bytes)
        }
    };
    Ok(Response::from_parts(head, body))
}

/// Carries an exec.
async fn tunnel(client: OnUpgrade, server: OnUpgrade) -> Result<(), Error> {
    let (mut client, mut server) = (TokioIo::new(client.await?), TokioIo::new(server.await?));
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

async fn forward(
    shared: Arc<Shared>,
    request: Request,
    entry: usize,
    outgoing: http::Request<Bytes>,
) -> Result<Response<Incoming>, Error> {
    let mut result = tokio::time::timeout(deadline(), shared.upstream.send(outgoing))
        .await
        .unwrap_or_else(|late| Err(late.into()));
    let status = result.as_ref().ok().map(Response::status);
    if status.is_some_and(|status| status.is_success())
        && let Some(rule) = shared.strike(&request, |action| matches!(action, Action::LoseReply(_)))
        && let Action::LoseReply(call) = &rule.action
    {
        call();
        result = Err("the reply is lost".into());
    }
    let mut traffic = shared.traffic.lock();
    traffic.log[entry].status = status.map(|status| status.as_u16());
    traffic.writes_in_flight -= usize::from(request.mutates());
    result
}

impl Shared {
    /// Returns the request's place in the log.
    fn record(&self, request: &Request) -> usize {
        let log = &mut self.traffic.lock().log;
        log.push(request.clone());
        log.len() - 1
    }

    pub(super) fn count_bytes(&self, request: &Request, body: &[u8]) {
        if !request.is_election() {
            self.traffic.lock().bytes += body.len();
        }
    }

    /// Tells the authorizer's 403 from that of a quota or a policy by its wording.
    fn note_denial(&self, request: &Request, answer: &[u8]) {
        // At its start Holdkeeper asks whether its namespace exists, and takes a 403 for yes.
        if request.resource == "namespaces" && request.name == CONTROLLER_NAMESPACE {
            return;
        }
        let status: Value = serde_json::from_slice(answer).unwrap_or_default();
        let message = status.text("/message");
        if message.contains("forbidden: User \"") {
            self.traffic.lock().denied.insert(message.to_owned());
        }
    }

    /// The oldest rule of a sort that strikes a request.
    fn strike(&self, request: &Request, sort: fn(&Action) -> bool) -> Option<Arc<Rule>> {
        self.traffic
            .lock()
            .rules
            .iter()
            .find(|rule| sort(&rule.action) && rule.strikes(request))
            .cloned()
    }

    /// Applies any rewriting rule to an object, a list or one line of a watch.
    pub(super) fn rewrite(&self, request: &Request, bytes: Bytes) -> Bytes {
        let rule = self.strike(request, |action| matches!(action, Action::Rewrite(_)));
        let Some(Action::Rewrite(edit)) = rule.as_ref().map(|rule| &rule.action) else {
            return bytes;
        };
        let Ok(mut body) = serde_json::from_slice::<Value>(&bytes) else {
            return bytes;
        };
        match request.verb {
            "watch" if body["type"] == "BOOKMARK" || body["type"] == "ERROR" => return bytes,
            "watch" => {
                edit(&mut body["object"]);
                return watch_event(&body["type"], &body["object"]);
            }
            "list" => body["items"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|item| edit(item)),
            _ => edit(&mut body),
        }
        format!("{body}\n").into()
    }
}

/// One line of a watch. The type comes first, as the API server sends it.
pub(super) fn watch_event(kind: &Value, object: &Value) -> Bytes {
    format!("{{\"type\":{kind},\"object\":{object}}}\n").into()
}

/// A failure in the API server's own form.
pub(super) fn status(code: u16) -> Value {
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => StatusCode::from_u16(code)
            .ok()
            .and_then(|code| code.canonical_reason())
            .unwrap_or("")
            .replace(' ', ""),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": format!("the fault proxy answered {code}"),
    })
}

fn refusal(code: u16, retry_after: Option<u32>) -> Result<Response<Body>, Error> {
    let mut response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    let mut status = status(code);
    if let Some(seconds) = retry_after {
        response = response.header(header::RETRY_AFTER, seconds);
        status["details"] = json!({"retryAfterSeconds": seconds});
    }
    Ok(response.body(whole(status.to_string().into()))?)
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(Error::from).boxed_unsync()
}

fn stall_after(bytes: Bytes) -> Body {
    StreamBody::new(
        futures::stream::iter([Ok(Frame::data(bytes))]).chain(futures::stream::pending()),
    )
    .boxed_unsync()
}
