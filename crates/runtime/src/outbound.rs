//! The HTTP client for everything but the API server: kubelets, Prometheus and BMCs.
//!
//! It follows no redirect, uses no proxy and keeps no connection. It has no credential of its own,
//! so a server sees only the [`Credential`] that its caller put on the request.

mod pin;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

pub use self::pin::Fingerprint;
use self::pin::PinVerifier;
use self::sessions::Sessions;
use crate::Reader;
use crate::error::root_cause;

/// Which servers' certificates a client accepts.
pub struct Trust(kube::Config);

impl Trust {
    /// Those that the operating system trusts.
    pub fn system() -> Self {
        // Only the fields about certificates are ever read from this configuration.
        Self(kube::Config::new(http::Uri::default()))
    }

    /// None, for a client that speaks only plain HTTP.
    pub fn nobody() -> Self {
        Self::roots(Vec::new())
    }

    /// Any certificate.
    pub fn anybody() -> Self {
        let mut trust = Self::nobody();
        trust.0.accept_invalid_certs = true;
        trust
    }

    /// Those signed by the authority that signs the API server's.
    pub fn cluster(reader: &Reader) -> Self {
        let cluster = &reader.transport().config;
        let mut trust = Self::roots(cluster.root_cert.clone().unwrap_or_default());
        trust.0.root_cert_file.clone_from(&cluster.root_cert_file);
        trust
    }

    /// Those signed by an authority in `pem`. `None` if that is not a list of certificates.
    pub fn authorities(pem: &[u8]) -> Option<Self> {
        let roots = CertificateDer::pem_slice_iter(pem).map(|root| Some(root.ok()?.to_vec()));
        let roots: Vec<_> = roots.collect::<Option<_>>()?;
        (!roots.is_empty()).then(|| Self::roots(roots))
    }

    fn roots(roots: Vec<Vec<u8>>) -> Self {
        let mut trust = Self::system();
        trust.0.root_cert = Some(roots);
        trust
    }
}

/// The value of an `Authorization` header. It is not `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub struct Credential(HeaderValue);

impl Credential {
    /// A bearer token. `None` if it has characters that a header cannot.
    pub fn bearer(token: &str) -> Option<Self> {
        Self::new(&format!("Bearer {token}"))
    }

    /// A user name and a password. `None` if the name has a colon.
    pub fn basic(username: &str, password: &str) -> Option<Self> {
        let pair = STANDARD.encode(format!("{username}:{password}"));
        Self::new(&format!("Basic {pair}")).filter(|_| !username.contains(':'))
    }

    /// Puts it on a request.
    pub fn sign<B>(&self, request: &mut Request<B>) {
        let headers = request.headers_mut();
        headers.insert(header::AUTHORIZATION, self.0.clone());
    }

    fn new(text: &str) -> Option<Self> {
        let mut value = HeaderValue::from_str(text).ok()?;
        value.set_sensitive(true);
        Some(Self(value))
    }
}

/// What one exchange may cost.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    deadline: Duration,
    max_body: usize,
}

impl Limits {
    /// `deadline` runs from the lookup of the host to the end of the body. `max_body` is in bytes.
    pub const fn new(deadline: Duration, max_body: usize) -> Self {
        Self { deadline, max_body }
    }
}

/// Why there is no response. The text stays the same while the cause does, so it can go in a status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HttpError {
    /// The certificates to trust cannot be loaded.
    #[error("cannot load the certificates to trust: {0}")]
    Trust(String),
    /// The connection or the exchange failed.
    #[error("{0}")]
    Failed(String),
    /// The deadline passed.
    #[error("no complete answer within {0:?}")]
    TimedOut(Duration),
    /// The body is over the limit.
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
}

impl HttpError {
    /// Whether the server's certificate was refused, or could not be checked. Nothing was sent.
    pub fn is_about_certificate(&self) -> bool {
        match self {
            Self::Trust(_) => true,
            Self::Failed(cause) => cause.starts_with("invalid peer certificate"),
            Self::TimedOut(_) | Self::TooLarge(_) => false,
        }
    }
}

type Sent = BoxFuture<'static, Result<Response<Incoming>, legacy::Error>>;

/// Sends requests over HTTP/1.1, with or without TLS.
pub struct HttpClient(Box<dyn Fn(Request<Full<Bytes>>) -> Sent + Send + Sync>);

impl HttpClient {
    /// A client that accepts these certificates. For an hour after it has checked a server's, it
    /// resumes that TLS session.
    pub fn new(trust: &Trust) -> Result<Self, HttpError> {
        let config = trust.0.rustls_client_config();
        let mut config = config.map_err(|error| HttpError::Trust(root_cause(&error)))?;
        config.resumption = Resumption::store(Arc::new(Sessions::default()));
        let builder = HttpsConnectorBuilder::new().with_tls_config(config);
        Ok(Self::with_connector(
            builder.https_or_http().enable_http1().build(),
        ))
    }

    /// A client that speaks only TLS, and accepts only these certificates, whatever their names
    /// and dates.
    pub fn pinned(pins: Vec<Fingerprint>) -> Result<Self, HttpError> {
        Self::verified_by(Arc::new(PinVerifier::new(pins)))
    }

    /// The fingerprint of the certificate that `uri` presents. The handshake is then broken off, so
    /// no request is sent.
    pub async fn fingerprint(uri: http::Uri, deadline: Duration) -> Result<Fingerprint, HttpError> {
        let verifier = Arc::new(PinVerifier::new(Vec::new()));
        let mut request = Request::new(Bytes::new());
        *request.uri_mut() = uri;
        let client = Self::verified_by(verifier.clone())?;
        let error = client.send(request, Limits::new(deadline, 0)).await.err();
        let error = error.unwrap_or_else(|| HttpError::Failed("it has no certificate".to_owned()));
        verifier.presented().ok_or(error)
    }

    fn verified_by(verifier: Arc<PinVerifier>) -> Result<Self, HttpError> {
        let config = verifier.into_config();
        let config = config.map_err(|error| HttpError::Trust(root_cause(&error)))?;
        let builder = HttpsConnectorBuilder::new().with_tls_config(config);
        Ok(Self::with_connector(
            builder.https_only().enable_http1().build(),
        ))
    }

    fn with_connector(connector: HttpsConnector<HttpConnector>) -> Self {
        // Polls are far apart, and an idle connection to each node would cost much memory.
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .build(connector);
        Self(Box::new(move |request| client.request(request).boxed()))
    }

    /// Sends one request and reads the whole response, whatever its status.
    pub async fn send(
        &self,
        mut request: Request<Bytes>,
        limits: Limits,
    ) -> Result<Response<Vec<u8>>, HttpError> {
        let agent = HeaderValue::from_static(concat!("holdkeeper/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(header::USER_AGENT, agent);
        let exchange = async {
            let response = self.0(request.map(Full::new)).await.map_err(failed)?;
            let (head, mut body) = response.into_parts();
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let data = frame.map_err(failed)?.into_data().unwrap_or_default();
                if bytes.len() + data.len() > limits.max_body {
                    return Err(HttpError::TooLarge(limits.max_body));
                }
                bytes.extend_from_slice(&data);
            }
            Ok(Response::from_parts(head, bytes))
        };
        let result = tokio::time::timeout(limits.deadline, exchange).await;
        result.unwrap_or(Err(HttpError::TimedOut(limits.deadline)))
    }
}

fn failed(error: impl std::error::Error + 'static) -> HttpError {
    let mut cause = root_cause(&error);
    // The details of an expired certificate include the present time, which would change a status.
    cause.truncate(cause.find(": verification time").unwrap_or(cause.len()));
    HttpError::Failed(cause)
}

#[cfg(test)]
mod tests;
