//! Speaks as much of the Kubernetes API as a converging Holdkeeper uses. It validates only the
//! `resourceVersion` in a patch.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use holdkeeper_e2e::{CONTROLLER_NAMESPACE, KubeletServer, Object, Value, json, scratch_dir};
use http::request::Parts;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::store::{Conflict, Filter, Store};
use crate::contender::Holdkeeper;

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct Server {
    url: String,
    handler: Arc<Handler>,
    dir: TempDir,
    _runtime: Runtime,
}

struct Handler {
    store: Arc<Store>,
    unserved: Mutex<BTreeSet<String>>,
    writes: Mutex<usize>,
    bytes: AtomicUsize,
    requests: AtomicUsize,
}

impl Server {
    /// Serves plain HTTP on loopback until dropped.
    pub fn start(store: Arc<Store>) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build();
        let runtime = runtime.expect("start a runtime");
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.expect("listen on loopback");
        let address = listener.local_addr().expect("a listener has an address");
        store.put(
            "namespaces",
            json!({"metadata": {"name": CONTROLLER_NAMESPACE}}),
        );
        let handler = Arc::new(Handler {
            store,
            unserved: Mutex::default(),
            writes: Mutex::default(),
            bytes: AtomicUsize::default(),
            requests: AtomicUsize::default(),
        });
        runtime.spawn(accept(listener, handler.clone()));
        Self {
            url: format!("http://{address}"),
            handler,
            dir: scratch_dir(),
            _runtime: runtime,
        }
    }

    /// How many writes it has had, besides those of a Lease.
    pub fn writes(&self) -> usize {
        *self.handler.writes.lock()
    }

    pub fn start_holdkeeper(&self) -> Holdkeeper {
        let kubeconfig = self.dir.path().join("kubeconfig");
        let authority = self.dir.path().join("ca.crt");
        fs::write(&authority, KubeletServer::authority()).expect("write a certificate");
        let config = json!({
            "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": self.url, "certificate-authority": authority}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        });
        fs::write(&kubeconfig, config.to_string()).expect("write a kubeconfig");
        // The default rate would only stretch the first writes to a minute. The server ends no watch.
        Holdkeeper::start(&kubeconfig, &["--kube-api-qps=5000", "--watch-timeout=1h"])
    }

    /// The size of all bodies so far, in both directions.
    pub fn bytes(&self) -> usize {
        self.handler.bytes.load(Ordering::Relaxed)
    }

    /// How many requests have come, besides those for the election's Lease.
    pub fn requests(&self) -> usize {
        self.handler.requests.load(Ordering::Relaxed)
    }

    /// The requests that it could not answer as a real server would.
    pub fn unserved(&self) -> BTreeSet<String> {
        self.handler.unserved.lock().clone()
    }
}

async fn accept(listener: TcpListener, handler: Arc<Handler>) {
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let handler = handler.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let handler = handler.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                let is_election = head.uri.path().ends_with("/leases/holdkeeper");
                (handler.requests).fetch_add((!is_election).into(), Ordering::Relaxed);
                handler.bytes.fetch_add(body.len(), Ordering::Relaxed);
                let answer = handler.answer(&head, &body);
                let count = move |frame: Frame<Bytes>| {
                    let size = frame.data_ref().map_or(0, Bytes::len);
                    handler.bytes.fetch_add(size, Ordering::Relaxed);
                    frame
                };
                Ok::<_, hyper::Error>(answer.map(|body| body.map_frame(count)))
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

impl Handler {
    fn answer(&self, head: &Parts, body: &[u8]) -> Answer {
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let rest = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let store = &self.store;
        let key = |name: &str| {
            format!("{namespace}/{name}")
                .trim_start_matches('/')
                .to_owned()
        };
        let find = |plural: &str, name: &str| store.get(plural, &key(name));
        if head.method != "GET" && rest.first() != Some(&"leases") {
            *self.writes.lock() += 1;
        }
        let is_dry_run = head.uri.query().is_some_and(|it| it.contains("dryRun"));
        let stored = match (head.method.as_str(), rest) {
            ("POST", ["serviceaccounts", _, "token"]) => {
                Some(json!({"status": {"token": "bench"}}).to_string().into())
            }
            ("PATCH", [plural, name]) if is_dry_run => {
                find(plural, name).map(|found| found.with(&body).to_string().into())
            }
            ("GET", [plural]) => return self.list_or_watch(head, plural, namespace),
            ("GET", [plural, name]) => find(plural, name).map(|found| found.to_string().into()),
            ("POST", [plural]) if find(plural, body.name()).is_some() => {
                return refusal(409, "AlreadyExists");
            }
            ("POST", [plural]) => Some(store.put(plural, body)),
            ("PATCH", [plural, name] | [plural, name, "status"]) => {
                match store.try_patch(plural, &key(name), &body) {
                    Ok(patched) => patched,
                    Err(Conflict) => return refusal(409, "Conflict"),
                }
            }
            ("PUT", [plural, name, "status"]) => find(plural, name).map(|mut found| {
                found["status"] = body["status"].clone();
                store.put(plural, found)
            }),
            _ => {
                let request = format!("{} {}", head.method, rest.first().unwrap_or(&""));
                self.unserved.lock().insert(request);
                return refusal(501, "NotImplemented");
            }
        };
        stored.map_or_else(|| refusal(404, "NotFound"), whole)
    }

    fn list_or_watch(&self, head: &Parts, plural: &str, namespace: &str) -> Answer {
        let query = head.uri.query().unwrap_or("").as_bytes();
        let query: HashMap<_, _> = form_urlencoded::parse(query).collect();
        let option = |name: &str| query.get(name).map_or("", |value| value);
        let terms = |name| option(name).split(',').filter_map(|t| t.split_once('='));
        let labels = terms("labelSelector").map(|(key, value)| {
            (
                format!("/metadata/labels/{}", key.replace('/', "~1")),
                value,
            )
        });
        let fields = terms("fieldSelector")
            .map(|(key, value)| (format!("/{}", key.replace('.', "/")), value));
        let filter = Filter {
            namespace: namespace.to_owned(),
            terms: labels
                .chain(fields)
                .map(|(at, value)| (at, value.to_owned()))
                .collect(),
        };
        if option("watch") == "true" {
            return in_parts(self.store.watch(plural, filter));
        }
        let limit = option("limit").parse().unwrap_or(usize::MAX);
        whole(self.store.page(plural, &filter, option("continue"), limit))
    }
}

fn whole(json: Bytes) -> Answer {
    Response::new(Full::new(json).boxed_unsync())
}

fn in_parts(parts: impl Stream<Item = Bytes> + Send + 'static) -> Answer {
    let frames = parts.map(|part| Ok(Frame::data(part)));
    Response::new(StreamBody::new(frames).boxed_unsync())
}

fn refusal(code: u16, reason: &str) -> Answer {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason, "details": {"name": "it"}});
    let mut answer = whole(status.to_string().into());
    *answer.status_mut() = code.try_into().expect("an HTTP status");
    answer
}
