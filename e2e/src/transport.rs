//! A pooled HTTP/1.1 client for one loopback server. It never retries and adds no headers but `Host`,
//! so the fault proxy can pass requests through it unchanged.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;

use crate::wait::deadline;

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;

/// Carries all of the harness's connections. Scenarios block on it from their own threads.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build();
    runtime.expect("start the async runtime")
});

pub(crate) fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, which loopback does not need"
    )]
    let provider = rustls::crypto::ring::default_provider();
    Arc::new(provider)
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(crate) struct Transport {
    pub(crate) address: SocketAddr,
    tls: Option<TlsConnector>,
    connections: Mutex<Vec<SendRequest<Full<Bytes>>>>,
}

impl Transport {
    pub(crate) fn plain(address: SocketAddr) -> Self {
        Self {
            address,
            tls: None,
            connections: Mutex::default(),
        }
    }

    pub(crate) fn tls(address: SocketAddr, trusted: CertificateDer<'static>) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(trusted).expect("trust our own certificate");
        let config = rustls::ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self {
            tls: Some(Arc::new(config).into()),
            ..Self::plain(address)
        }
    }

    /// Sends a request, and returns as soon as the response's head arrives.
    pub(crate) async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        let mut request = request.map(Full::new);
        request
            .headers_mut()
            .insert(header::HOST, self.address.to_string().try_into()?);
        let mut connection = match self.idle_connection() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let response = connection.send_request(request).await?;
        self.connections.lock().push(connection);
        Ok(response)
    }

    /// Sends a request and reads the whole response.
    pub(crate) async fn fetch(
        &self,
        request: Request<Bytes>,
    ) -> Result<(StatusCode, Bytes), Error> {
        let exchange = async {
            let (head, body) = self.send(request).await?.into_parts();
            Ok((head.status, body.collect().await?.to_bytes()))
        };
        tokio::time::timeout(deadline(), exchange).await?
    }

    /// [`Self::fetch`] for a thread outside the runtime.
    pub(crate) fn fetch_blocking(
        &self,
        request: Request<Bytes>,
    ) -> Result<(StatusCode, Bytes), Error> {
        RUNTIME.block_on(self.fetch(request))
    }

    fn idle_connection(&self) -> Option<SendRequest<Full<Bytes>>> {
        let mut connections = self.connections.lock();
        connections.retain(|connection| !connection.is_closed());
        let idle = connections.iter().rposition(SendRequest::is_ready)?;
        Some(connections.remove(idle))
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>, Error> {
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        let socket: Box<dyn Socket> = match &self.tls {
            Some(tls) => Box::new(
                tls.connect(ServerName::from(self.address.ip()), tcp)
                    .await?,
            ),
            None => Box::new(tcp),
        };
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection.with_upgrades());
        sender.ready().await?;
        Ok(sender)
    }
}

/// Posts `body` to a server that has a certificate from `authority`, which is PEM, and gives the status.
#[track_caller]
pub fn post_over_tls(address: SocketAddr, authority: &[u8], path: &str, body: String) -> u16 {
    let authority = CertificateDer::from_pem_slice(authority).expect("a certificate");
    let request = Request::post(path).body(body.into()).expect("a request");
    let answer = Transport::tls(address, authority).fetch_blocking(request);
    answer.expect("an answer").0.as_u16()
}

/// Cuts a stream of chunks into lines, which is how a watch frames its events.
#[derive(Default)]
pub(crate) struct Lines(Vec<u8>);

impl Lines {
    /// The lines that `chunk` completes, each with its line feed.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        let mut rest = chunk;
        // `read_until` finds the line feed at full speed even in an unoptimised build.
        while std::io::BufRead::read_until(&mut rest, b'\n', &mut self.0).is_ok_and(|read| read > 0)
        {
            if self.0.ends_with(b"\n") {
                lines.push(std::mem::take(&mut self.0));
            }
        }
        lines
    }
}
