//! How Holdkeeper is started.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::Holdkeeper;
use crate::cluster::{CONTROLLER_NAMESPACE, Cluster};
use crate::plane::write_kubeconfig;
use crate::process::Process;
use crate::proxy::Proxy;
use crate::tools::{allocator_settings, holdkeeper_binary};

/// The Lease outlasts any stall of a loaded machine, and retries come quickly.
const DEFAULTS: [[&str; 2]; 7] = [
    ["--controller-namespace", CONTROLLER_NAMESPACE],
    ["--listen", "127.0.0.1:0"],
    ["--leader-elect-lease-duration", "300s"],
    ["--leader-elect-renew-deadline", "240s"],
    ["--leader-elect-retry-period", "300ms"],
    ["--missing-kind-retry", "2s"],
    ["--max-backoff", "1s"],
];

/// A Holdkeeper that is yet to start.
#[must_use = "nothing runs until `start`, `start_standby` or `spawn`"]
pub struct Launch<'a> {
    cluster: &'a Cluster,
    proxy: Proxy,
    program: Option<PathBuf>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(cluster: &'a Cluster, token: &str) -> Self {
        let proxy = Proxy::start(cluster, token);
        Self {
            cluster,
            proxy,
            program: None,
            args: Vec::new(),
            env: Vec::new(),
        }
    }

    /// Adds arguments to `holdkeeper run`. They override the harness's defaults.
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Runs another binary than the one under test.
    pub fn program(self, path: impl Into<PathBuf>) -> Self {
        Self {
            program: Some(path.into()),
            ..self
        }
    }

    /// Its proxy, for faults that must be in force from the first request.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// Starts it, and waits until it is ready and leads.
    #[track_caller]
    pub fn start(self) -> Holdkeeper {
        let holdkeeper = self.spawn();
        holdkeeper.wait_leading();
        holdkeeper
    }

    /// Starts it, and waits until it is ready.
    #[track_caller]
    pub fn start_standby(self) -> Holdkeeper {
        let holdkeeper = self.spawn();
        holdkeeper.wait_ready();
        holdkeeper
    }

    /// Starts it, and waits for nothing.
    pub fn spawn(self) -> Holdkeeper {
        let mut replicas = self.cluster.holdkeepers.lock();
        let kubeconfig = self
            .cluster
            .dir()
            .join(format!("holdkeeper-{}.kubeconfig", replicas.len()));
        write_kubeconfig(
            &kubeconfig,
            &json!({"server": self.proxy.url()}),
            &json!({}),
            CONTROLLER_NAMESPACE,
        );
        let mut command = self
            .cluster
            .command(self.program.unwrap_or_else(holdkeeper_binary));
        command
            .args(["run", "--kubeconfig"])
            .arg(&kubeconfig)
            .args(DEFAULTS.as_flattened())
            .args(self.args);
        command
            .env("KUBECONFIG", &kubeconfig)
            .env("NO_COLOR", "1")
            .envs([allocator_settings()])
            .envs(self.env);

        let holdkeeper = Holdkeeper::new(self.cluster.system(), self.proxy, command);
        // Locked from before the fault is armed, so that it cannot strike a process that is not yet listed.
        let mut processes = holdkeeper.0.processes.lock();
        if let Some(injection) = self.cluster.injection.lock().as_mut() {
            injection.arm(&holdkeeper);
        }
        processes.push(Arc::new(Process::spawn(&mut holdkeeper.0.command.lock())));
        drop(processes);
        replicas.push(holdkeeper.clone());
        holdkeeper
    }
}
