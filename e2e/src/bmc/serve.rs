//! The mock BMC's answers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub(super) const PASSWORD: &str = "correct horse";
const SYSTEMS: &str = "/redfish/v1/Systems";

type Answer = Response<BoxBody<Bytes, Infallible>>;
type Switch = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// A way in which a BMC fails.
#[derive(Clone, Debug)]
pub enum BmcFault {
    /// It closes each connection.
    Down,
    /// It never answers.
    Hang,
    /// Its answer has no end.
    Endless,
    /// It answers with a page that holds the password.
    Echo,
    /// It redirects to this URL.
    Redirect(String),
    /// Its Reset action is at this URL.
    ResetAt(String),
}

/// One request to a mock BMC.
#[derive(Clone, Debug)]
pub struct BmcCall {
    /// The path.
    pub path: String,
    /// The system that the path names, if any.
    pub system: String,
    /// The `ResetType`, if it is a reset.
    pub reset: Option<String>,
}

pub(super) struct System {
    pub uuid: String,
    pub power: Value,
}

#[derive(Default)]
pub(super) struct State {
    pub systems: BTreeMap<String, System>,
    pub calls: Vec<BmcCall>,
    pub fault: Option<BmcFault>,
    pub ignoring: Option<u16>,
    /// The number of the call that gets no answer, counting from 1.
    pub swallowed: Option<usize>,
    pub switch: Option<Switch>,
}

pub(super) async fn serve(listener: TcpListener, acceptor: TlsAcceptor, state: Arc<Mutex<State>>) {
    while let Ok((socket, _)) = listener.accept().await {
        if matches!(state.lock().fault, Some(BmcFault::Down)) {
            continue;
        }
        let _ = socket.set_nodelay(true);
        let (acceptor, state) = (acceptor.clone(), state.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| handle(request, state.clone()));
            if let Ok(stream) = acceptor.accept(socket).await {
                let _ = http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            }
        });
    }
}

async fn handle(
    request: Request<Incoming>,
    state: Arc<Mutex<State>>,
) -> Result<Answer, hyper::Error> {
    let (head, body) = request.into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let path = head.uri.path();
    let call = BmcCall {
        path: path.to_owned(),
        system: path.split('/').nth(4).unwrap_or_default().to_owned(),
        reset: body["ResetType"].as_str().map(str::to_owned),
    };
    let expected = format!("Basic {}", STANDARD.encode(format!("admin:{PASSWORD}")));
    let is_admin = head
        .headers
        .get(header::AUTHORIZATION)
        .is_some_and(|given| *given == *expected);
    let answer = tokio::task::spawn_blocking(move || {
        let mut state = state.lock();
        state.calls.push(call.clone());
        let answer = if is_admin {
            state.answer(&call)
        } else {
            Some(respond(401, ""))
        };
        answer.filter(|_| state.swallowed != Some(state.calls.len()))
    });
    match answer.await.expect("the BMC works") {
        Some(answer) => Ok(answer),
        None => std::future::pending().await,
    }
}

impl State {
    fn answer(&mut self, call: &BmcCall) -> Option<Answer> {
        let mut target = format!("{SYSTEMS}/{}/Actions/ComputerSystem.Reset", call.system);
        match &self.fault {
            Some(BmcFault::Hang | BmcFault::Down) => return None,
            Some(BmcFault::Echo) => return Some(respond(200, &json!(PASSWORD).to_string())),
            Some(BmcFault::Endless) => {
                let spaces = futures::stream::repeat_with(|| {
                    Ok(Frame::data(Bytes::from_static(&[b' '; 4096])))
                });
                return Some(Response::new(BoxBody::new(StreamBody::new(spaces))));
            }
            Some(BmcFault::Redirect(url)) => {
                let mut answer = respond(307, "");
                answer
                    .headers_mut()
                    .insert(header::LOCATION, url.parse().expect("a URL"));
                return Some(answer);
            }
            Some(BmcFault::ResetAt(url)) => target.clone_from(url),
            None => {}
        }
        if call.path == SYSTEMS {
            let members = self
                .systems
                .keys()
                .map(|name| json!({"@odata.id": format!("{SYSTEMS}/{name}")}));
            return Some(respond(
                200,
                &json!({"Members": members.collect::<Vec<_>>()}).to_string(),
            ));
        }
        let Some(system) = self.systems.get_mut(&call.system) else {
            return Some(respond(404, ""));
        };
        let Some(reset) = &call.reset else {
            let mut body = json!({"UUID": system.uuid, "Actions": {"#ComputerSystem.Reset": {"target": target}}});
            if !system.power.is_null() {
                body["PowerState"] = system.power.clone();
            }
            return Some(respond(200, &body.to_string()));
        };
        let wanted = match reset.as_str() {
            "ForceOff" => "Off",
            "On" => "On",
            _ => return Some(respond(400, "")),
        };
        // As iDRAC does for a machine that is in that state already.
        if let Some(status) = self.ignoring.or((system.power == wanted).then_some(409)) {
            return Some(respond(status, ""));
        }
        if let Some(switch) = &self.switch {
            switch(&call.system, reset);
        }
        system.power = json!(wanted);
        Some(respond(204, ""))
    }
}

fn respond(status: u16, body: &str) -> Answer {
    let body = BoxBody::new(Full::new(Bytes::from(body.to_owned())));
    Response::builder()
        .status(status)
        .body(body)
        .expect("a valid status")
}
