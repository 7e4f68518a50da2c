//! The two programs that are measured, and what the kernel counts of them.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use holdkeeper_e2e::{
    CONTROLLER_NAMESPACE, Metrics, Process, Signal, allocator_settings, eventually,
    eventually_within, free_port, holdkeeper_binary, tool,
};

/// The peer's controllers, which watch about the same kinds as Holdkeeper.
const PEER_CONTROLLERS: [&str; 5] = [
    "statefulset-controller",
    "cronjob-controller",
    "taint-eviction-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
];
/// What the peer logs as each has synced. Its taint eviction waits on the same caches in silence.
const PEER_SYNCED: [&str; 4] = ["stateful set", "cronjob", "PV protection", "PVC protection"];
/// The longest that any one step of the benchmark may take.
pub const PATIENCE: Duration = Duration::from_mins(4);

/// A running program.
pub struct Contender {
    pub process: Process,
    /// From its start until its caches were full.
    pub start_up: Duration,
}

impl Contender {
    /// Starts kube-controller-manager, with Holdkeeper's default rate limit.
    pub fn peer(kubeconfig: &Path) -> Self {
        let mut command = Command::new(tool("kube-controller-manager"));
        command
            .env_clear()
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(["--kube-api-qps=200", "--kube-api-burst=400"])
            .arg(format!("--controllers={}", PEER_CONTROLLERS.join(",")));
        Self::start(&mut command, |process| {
            let log = process.stderr();
            let synced = |name| format!("\"Caches are synced\" controller=\"{name}\"");
            PEER_SYNCED.iter().all(|name| log.contains(&synced(name)))
        })
    }

    fn start(command: &mut Command, is_ready: impl Fn(&Process) -> bool) -> Self {
        let started = Instant::now();
        let process = Process::spawn(command);
        while !is_ready(&process) {
            assert!(
                process.exit_status().is_none() && started.elapsed() < PATIENCE,
                "it did not become ready\n{}",
                process.tail(30)
            );
            sleep(Duration::from_millis(10));
        }
        Self {
            process,
            start_up: started.elapsed(),
        }
    }

    pub fn peak_memory(&self) -> f64 {
        self.process.peak_memory()
    }

    pub fn cpu_time(&self) -> Duration {
        self.process.cpu_time()
    }

    /// Waits for a second in which it uses less than 2% of a core.
    pub fn wait_quiet(&self) {
        eventually_within(PATIENCE, "the process is idle", || {
            let before = self.cpu_time();
            sleep(Duration::from_secs(1));
            self.cpu_time().saturating_sub(before) < Duration::from_millis(20)
        });
    }

    pub fn stop(self) {
        self.process.signal(Signal::TERM);
        self.process.wait();
    }
}

pub struct Holdkeeper {
    pub contender: Contender,
    port: u16,
}

impl Holdkeeper {
    /// Starts it with a Lease that outlasts a restart of the API server.
    pub fn start(kubeconfig: &Path, args: &[&str]) -> Self {
        let port = free_port();
        let mut command = Command::new(holdkeeper_binary());
        command
            .env_clear()
            .envs([allocator_settings()])
            .args(["run", "--controller-namespace", CONTROLLER_NAMESPACE])
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .arg(format!("--listen=127.0.0.1:{port}"))
            .arg("--leader-elect-lease-duration=300s")
            .arg("--leader-elect-renew-deadline=240s")
            .args(args);
        let contender = Contender::start(&mut command, |_| get(port, "/readyz").is_some());
        Self { contender, port }
    }

    pub fn metrics(&self) -> Metrics {
        let text = eventually("Holdkeeper serves metrics", || get(self.port, "/metrics"));
        Metrics { text }
    }

    /// How often a controller has been woken.
    pub fn wake_ups(&self) -> i64 {
        let adds = self.metrics().values("workqueue_adds_total", &[]).len();
        assert!(adds > 0, "Holdkeeper does not count its wake-ups");
        self.metrics().count("workqueue_adds_total", &[])
    }
}

/// The body of a successful answer.
fn get(port: u16, path: &str) -> Option<String> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    socket.set_read_timeout(Some(PATIENCE)).ok()?;
    let request = format!("GET {path} HTTP/1.0\r\n\r\n");
    socket.write_all(request.as_bytes()).ok()?;
    let mut answer = String::new();
    socket.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}
