//! A real Prometheus on loopback, which scrapes one target whose text the scenario sets.

use std::convert::Infallible;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::process::{Process, free_port, scratch_dir};
use crate::tools::{find_tool, skip};
use crate::transport::{RUNTIME, Transport};
use crate::wait::eventually;

/// A running Prometheus. It scrapes and evaluates its rules five times a second.
pub struct Prometheus {
    program: PathBuf,
    address: SocketAddr,
    dir: TempDir,
    process: Mutex<Option<Process>>,
    exposition: Arc<Mutex<Bytes>>,
    target: JoinHandle<()>,
}

impl Prometheus {
    /// Starts one with `rules`, the text of a rule file, which may be empty. Returns `None`, and
    /// says that the test is skipped, if Prometheus is not installed.
    ///
    /// Queries work on return. The first scrape comes about five seconds later, so start it first.
    #[track_caller]
    pub fn start(rules: &str) -> Option<Self> {
        Self::start_at(Ipv4Addr::LOCALHOST, rules)
    }

    #[track_caller]
    pub(crate) fn start_at(host: Ipv4Addr, rules: &str) -> Option<Self> {
        let Some(program) = find_tool("prometheus") else {
            skip("promtool", "prometheus is not installed");
            return None;
        };
        let exposition = Arc::<Mutex<Bytes>>::default();
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.expect("listen on loopback");
        let config = json!({
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{
                "job_name": "scenario",
                "honor_labels": true,
                "static_configs": [{"targets": [listener.local_addr().expect("an address")]}],
            }],
        });
        let dir = scratch_dir();
        fs::write(dir.path().join("config.yaml"), config.to_string()).expect("write a file");
        fs::write(dir.path().join("rules.yaml"), rules).expect("write a file");
        let prometheus = Self {
            program,
            address: (host, free_port()).into(),
            dir,
            process: Mutex::default(),
            target: RUNTIME.spawn(serve(listener, exposition.clone())),
            exposition,
        };
        prometheus.restart();
        Some(prometheus)
    }

    /// The value for the flag `prometheus.url`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sets what the target serves, in the text format. Lines may be indented.
    pub fn expose(&self, text: &str) {
        let lines: Vec<_> = text.lines().map(str::trim).chain([""]).collect();
        *self.exposition.lock() = lines.join("\n").into();
    }

    /// The series that an instant query returns.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        self.try_query(query)
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// Waits until an instant query returns some series.
    #[track_caller]
    pub fn wait_series(&self, query: &str) {
        eventually(&format!("Prometheus has {query}"), || {
            !self.query(query).is_empty()
        });
    }

    /// Kills it. Its port then refuses connections.
    pub fn stop(&self) {
        *self.process.lock() = None;
    }

    /// Starts it again, at the same URL and with the same data.
    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        let process = Process::spawn(
            Command::new(&self.program)
                .current_dir(self.dir.path())
                .args(["--config.file=config.yaml", "--storage.tsdb.path=data"])
                .arg(format!("--web.listen-address={}", self.address)),
        );
        eventually("Prometheus answers", || {
            assert!(process.exit_status().is_none(), "{}", process.tail(10));
            self.try_query("up")
        });
        *self.process.lock() = Some(process);
    }

    fn try_query(&self, query: &str) -> Result<Vec<Value>, String> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let request = Request::get(format!("/api/v1/query?query={query}")).body(Bytes::new());
        let answer = Transport::plain(self.address).fetch_blocking(request.expect("a request"));
        let (_, body) = answer.map_err(|error| error.to_string())?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let series = answer["data"]["result"].as_array().cloned();
        series.ok_or_else(|| String::from_utf8_lossy(&body).into_owned())
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.stop();
        self.target.abort();
    }
}

async fn serve(listener: TcpListener, exposition: Arc<Mutex<Bytes>>) {
    while let Ok((socket, _)) = listener.accept().await {
        let exposition = exposition.clone();
        let service = service_fn(move |_| {
            let response = Response::builder()
                .header("content-type", "text/plain; version=0.0.4")
                .body(Full::new(exposition.lock().clone()));
            std::future::ready(Ok::<_, Infallible>(response.expect("a response")))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
