//! The HTTPS server of a stand-in kubelet.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::transport::{RUNTIME, crypto_provider};

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().expect("make a key");
    CertifiedIssuer::self_signed(params, key).expect("make an authority")
});

/// What a stand-in kubelet does with a request.
#[derive(Clone)]
pub enum KubeletReply {
    /// Answers 200 with this body.
    Body(Bytes),
    /// Answers with this status and no body.
    Status(u16),
    /// Never answers.
    Hang,
    /// Sends a body that never ends.
    Endless,
}

/// Serves `/stats/summary` on a loopback address until it is dropped. It also takes Prometheus'
/// queries, to stand in for a proxy before that.
pub struct KubeletServer {
    /// Where it listens.
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl KubeletServer {
    /// The authority that signs every stand-in's certificate, in PEM.
    pub fn authority() -> String {
        AUTHORITY.pem()
    }

    /// `reply` gets the request's bearer token, and may block.
    pub fn start(
        host: IpAddr,
        reply: impl Fn(&str) -> KubeletReply + Send + Sync + 'static,
    ) -> Self {
        assert!(host.is_loopback(), "{host} is not a loopback address");
        let listener = RUNTIME
            .block_on(TcpListener::bind((host, 0)))
            .expect("listen on loopback");
        let address = listener.local_addr().expect("an address");
        let (tls, reply) = (acceptor(host), Arc::new(reply));
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let _ = socket.set_nodelay(true);
                let (handshake, reply) = (tls.accept(socket), reply.clone());
                let service = service_fn(move |request| answer(request, reply.clone()));
                connections.spawn(async move {
                    let socket = TokioIo::new(handshake.await.ok()?);
                    http1::Builder::new()
                        .serve_connection(socket, service)
                        .await
                        .ok()
                });
            }
        });
        Self { address, task }
    }
}

impl Drop for KubeletServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) fn acceptor(host: IpAddr) -> TlsAcceptor {
    let mut params = CertificateParams::new([host.to_string()]).expect("a valid host");
    params
        .distinguished_name
        .push(DnType::CommonName, "kubelet");
    let key = KeyPair::generate().expect("make a key");
    let certificate = params.signed_by(&key, &*AUTHORITY).expect("sign");
    let key = PrivateKeyDer::try_from(key.serialize_der()).expect("a key");
    let config = rustls::ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default TLS versions")
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key);
    Arc::new(config.expect("a usable certificate")).into()
}

type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, Infallible>;

async fn answer(
    request: Request<Incoming>,
    reply: Arc<impl Fn(&str) -> KubeletReply + Send + Sync + 'static>,
) -> Result<Response<Body>, tokio::task::JoinError> {
    let token = request.headers().get(header::AUTHORIZATION);
    let token = token.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let token = token.unwrap_or_default().to_owned();
    let reply = match request.uri().path() {
        "/stats/summary" | "/api/v1/query" => {
            tokio::task::spawn_blocking(move || reply(&token)).await?
        }
        _ => KubeletReply::Status(404),
    };
    let (status, body) = match reply {
        KubeletReply::Body(body) => (200, Full::new(body).boxed_unsync()),
        KubeletReply::Status(status) => (status, Body::default()),
        KubeletReply::Hang => std::future::pending().await,
        KubeletReply::Endless => {
            let spaces = futures::stream::repeat(Bytes::from_static(&[b' '; 1 << 14]));
            let frames = spaces.map(|chunk| Ok(Frame::data(chunk)));
            (200, StreamBody::new(frames).boxed_unsync())
        }
    };
    Ok(Response::builder()
        .status(status)
        .body(body)
        .expect("a response"))
}
