//! The HTTP server behind every port. Any pod can reach those, so it limits connections and memory.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt as _;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tracing::{debug, warn};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// Larger bodies are read and answered one at a time.
const SMALL_BODY_BYTES: usize = 64 << 10;
/// How long a large body may take to arrive, while it holds up the others. The API server waits five seconds for the webhook.
const LARGE_BODY_TIMEOUT: Duration = Duration::from_secs(2);
/// For each of the TLS handshake, the head and the body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// For the whole of a connection that carries one request.
const EXCHANGE_TIMEOUT: Duration = Duration::from_mins(1);
/// Longer than the API server keeps an idle connection, so that none closes under a request.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A request with its whole body, or with the status that says why that was not read.
pub type ReadRequest = Request<Result<Bytes, StatusCode>>;

/// Serves HTTP/1.1 on one port. By default a connection is plain, and carries one request with no body.
pub struct Server {
    max_body_bytes: usize,
    keep_alive: bool,
    tls: Option<watch::Receiver<Option<TlsAcceptor>>>,
    large_body: Mutex<()>,
}

impl Default for Server {
    fn default() -> Self {
        Self::with_bodies_up_to(0)
    }
}

impl Server {
    /// A server that reads bodies of at most this size.
    pub fn with_bodies_up_to(bytes: usize) -> Self {
        Self {
            max_body_bytes: bytes,
            keep_alive: false,
            tls: None,
            large_body: Mutex::default(),
        }
    }

    /// Lets a connection carry many requests.
    pub fn keeping_alive(mut self) -> Self {
        self.keep_alive = true;
        self
    }

    /// Speaks TLS with the latest acceptor. While there is none, connections are closed.
    pub fn with_tls(mut self, tls: watch::Receiver<Option<TlsAcceptor>>) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Serves until it is dropped, which closes every connection. `handler_for` gives the handler for a new
    /// connection from an address, or `None` to close it.
    pub async fn serve<H, F, B>(
        self,
        listener: TcpListener,
        handler_for: impl Fn(IpAddr) -> Option<H>,
    ) -> Infallible
    where
        H: Fn(ReadRequest) -> F + Send + Sync + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let server = Arc::new(self);
        let mut connections = Connections::default();
        loop {
            let (stream, source) = match listener.accept().await {
                Ok((stream, peer)) => (stream, peer.ip().to_canonical()),
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let Some(handler) = handler_for(source) else {
                continue;
            };
            let server = server.clone();
            connections.spawn(source, |source_lock| async move {
                if let Err(error) = server
                    .handle_connection(stream, &source_lock, handler)
                    .await
                {
                    debug!(%source, %error, "a connection failed");
                }
            });
            // A displaced connection closes only once its task has run.
            while connections.tasks.len() > MAX_CONNECTIONS {
                connections.tasks.join_next().await;
            }
        }
    }

    async fn handle_connection<H, F, B>(
        &self,
        stream: TcpStream,
        source_lock: &Mutex<()>,
        handler: H,
    ) -> anyhow::Result<()>
    where
        H: Fn(ReadRequest) -> F + Sync,
        F: Future<Output = Response<B>>,
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + 'static,
    {
        let stream = TokioIo::new(self.handshake(stream).await?);
        let handler = &handler;
        let service = service_fn(|request: Request<Incoming>| async move {
            let (head, body) = request.into_parts();
            let read = timeout(READ_TIMEOUT, self.read(body, source_lock)).await;
            let (body, _lock) = read.unwrap_or((Err(StatusCode::REQUEST_TIMEOUT), None));
            Ok::<_, Infallible>(handler(Request::from_parts(head, body)).await)
        });
        let (head_timeout, lifetime) = if self.keep_alive {
            (IDLE_TIMEOUT, Duration::MAX)
        } else {
            (READ_TIMEOUT, EXCHANGE_TIMEOUT)
        };
        let connection = http1::Builder::new()
            .keep_alive(self.keep_alive)
            .max_buf_size(MAX_HEAD_BYTES)
            .timer(TokioTimer::new())
            .header_read_timeout(head_timeout)
            .serve_connection(stream, service);
        Ok(timeout(lifetime, connection).await??)
    }

    async fn handshake(
        &self,
        stream: TcpStream,
    ) -> anyhow::Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else {
            return Ok(Either::Left(stream));
        };
        let Some(tls) = tls.borrow().clone() else {
            anyhow::bail!("there is no certificate yet");
        };
        let stream = timeout(READ_TIMEOUT, tls.accept(stream)).await??;
        Ok(Either::Right(Box::new(stream)))
    }

    /// Reads a body. For one that may be large, also returns a lock to hold until it is answered.
    /// `source_lock` lets only one body from each address wait for that lock.
    async fn read(
        &self,
        body: Incoming,
        source_lock: &Mutex<()>,
    ) -> (Result<Bytes, StatusCode>, Option<MutexGuard<'_, ()>>) {
        let announced = body.size_hint().upper();
        if self.max_body_bytes <= SMALL_BODY_BYTES
            || announced.is_some_and(|bytes| bytes <= SMALL_BODY_BYTES as u64)
        {
            return (self.collect(body).await, None);
        }
        let _first_of_source = source_lock.lock().await;
        let lock = self.large_body.lock().await;
        let body = timeout(LARGE_BODY_TIMEOUT, self.collect(body)).await;
        (body.unwrap_or(Err(StatusCode::REQUEST_TIMEOUT)), Some(lock))
    }

    /// Copies each frame, since one that is kept holds its whole read buffer, however short it is.
    async fn collect(&self, mut body: Incoming) -> Result<Bytes, StatusCode> {
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| StatusCode::BAD_REQUEST)?;
            let data = frame.into_data().unwrap_or_default();
            if whole.len() + data.len() > self.max_body_bytes {
                return Err(StatusCode::PAYLOAD_TOO_LARGE);
            }
            whole.extend_from_slice(&data);
        }
        Ok(whole.into())
    }
}

/// The open connections, oldest first.
#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: Vec<Connection>,
}

struct Connection {
    source: IpAddr,
    task: AbortHandle,
    /// Shared by the connections from one source.
    source_lock: Arc<Mutex<()>>,
}

impl Connections {
    /// At the limit a new connection displaces an old one. If it had to wait, a flood would starve
    /// the liveness probe and have the process killed.
    fn spawn<F>(&mut self, source: IpAddr, task: impl FnOnce(Arc<Mutex<()>>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        while self.tasks.try_join_next().is_some() {}
        self.open.retain(|it| !it.task.is_finished());
        if self.open.len() >= MAX_CONNECTIONS
            && let Some(index) = self.oldest_of_busiest_source()
        {
            self.open.remove(index).task.abort();
        }
        let sibling = self.open.iter().find(|it| it.source == source);
        let source_lock = sibling.map(|it| it.source_lock.clone()).unwrap_or_default();
        let task = self.tasks.spawn(task(source_lock.clone()));
        self.open.push(Connection {
            source,
            task,
            source_lock,
        });
    }

    fn oldest_of_busiest_source(&self) -> Option<usize> {
        let mut counts = HashMap::<IpAddr, usize>::new();
        for Connection { source, .. } in &self.open {
            *counts.entry(*source).or_default() += 1;
        }
        let most = counts.values().max();
        (self.open.iter()).position(|it| counts.get(&it.source) == most)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use http_body_util::Full;
    use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn bodies_that_never_come_do_not_keep_anothers_from_its_turn() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let handler = |request: ReadRequest| async move {
            let length = request.into_body().map(|body| body.len());
            Response::new(Full::new(Bytes::from(format!("{length:?}"))))
        };
        let server = Server::with_bodies_up_to(1 << 20);
        tokio::spawn(server.serve(listener, move |_| Some(handler)));
        let announce = async |host: u8| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, host], 0).into()).unwrap();
            let mut stream = socket.connect(address).await.unwrap();
            let head = b"POST / HTTP/1.1\r\nContent-Length: 70000\r\n\r\n";
            stream.write_all(head).await.unwrap();
            stream
        };
        let _silent = futures::future::join_all([2; 20].map(announce)).await;

        let (mut stream, mut answer) = (announce(1).await, String::new());
        stream.write_all(&vec![0; 70_000]).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.ends_with("Ok(70000)"), "{answer}");
    }

    #[tokio::test]
    async fn a_flood_from_one_address_displaces_only_its_own_connections() {
        let [kubelet, flood] = [1, 2].map(|host| IpAddr::from([127, 0, 0, host]));
        let mut connections = Connections::default();
        connections.spawn(kubelet, |_| pending());
        for _ in 0..3 * MAX_CONNECTIONS {
            connections.spawn(flood, |_| pending());
        }
        connections.spawn(kubelet, |_| pending());
        let open = connections.open.iter();
        assert_eq!(open.filter(|it| it.source == kubelet).count(), 2);
        assert_eq!(connections.open.len(), MAX_CONNECTIONS);
    }
}
