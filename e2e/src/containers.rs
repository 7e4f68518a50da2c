//! Exec in simulated pods: a stand-in kubelet runs each command as a process on this machine.
//!
//! As under containerd and runc, a command leads its own process group, and goes on when its
//! connection is lost, with its standard input closed. All commands share one folder, and find their
//! pod's name in `POD`.

mod serve;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::api::Api;
use crate::cluster::Cluster;
use crate::object::Object;
use crate::process::scratch_dir;
use crate::simulation::restarted_status;
use crate::transport::RUNTIME;

/// Steers the commands that run in the scenario's pods. Dropping it kills them.
pub struct Containers {
    api: Api,
    state: Arc<State>,
    servers: Vec<JoinHandle<()>>,
}

struct State {
    dir: TempDir,
    /// The pod of each process that is running.
    running: Mutex<BTreeMap<u32, String>>,
    without_shell: Mutex<BTreeSet<String>>,
    keeps_stdin: Mutex<bool>,
    /// Changes whenever the open streams are to be dropped.
    cuts: watch::Sender<()>,
}

impl Cluster {
    /// Gives each present Node a kubelet that serves exec.
    #[track_caller]
    pub fn simulate_containers(&self) -> Containers {
        let state = Arc::new(State {
            dir: scratch_dir(),
            running: Mutex::default(),
            without_shell: Mutex::default(),
            keeps_stdin: Mutex::default(),
            cuts: watch::Sender::default(),
        });
        let mut servers = Vec::new();
        for node in self.list("nodes") {
            let host = node.text("/status/addresses/0/address").parse();
            let host: std::net::IpAddr = host.expect("an address");
            assert!(host.is_loopback(), "{host} is not a loopback address");
            let listener = RUNTIME.block_on(TcpListener::bind((host, 0)));
            let listener = listener.expect("listen on loopback");
            let port = listener.local_addr().expect("an address").port();
            let endpoint = json!({"daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
            self.patch_status(&format!("node/{}", node.name()), endpoint);
            servers.push(RUNTIME.spawn(serve::accept(listener, host, state.clone())));
        }
        let api = Api::clone(self);
        Containers {
            api,
            state,
            servers,
        }
    }
}

impl Containers {
    /// The folder in which the commands run.
    pub fn dir(&self) -> &Path {
        self.state.dir.path()
    }

    /// The lines that commands have written to the file `log`.
    pub fn log(&self) -> Vec<String> {
        let text = fs::read_to_string(self.dir().join("log")).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// How many commands are running.
    pub fn running(&self) -> usize {
        self.state.running.lock().len()
    }

    /// Makes `sh` a program that a pod lacks. `/bin/sh` still works.
    pub fn remove_shell(&self, pod: &str) {
        self.state.without_shell.lock().insert(pod.to_owned());
    }

    /// Leaves a command's standard input open when its connection is lost, as in a partition.
    pub fn keep_stdin_open(&self) {
        *self.state.keeps_stdin.lock() = true;
    }

    /// Drops every open stream, without a status.
    pub fn drop_streams(&self) {
        self.state.cuts.send_replace(());
    }

    /// Kills a pod's commands, and gives its containers new IDs.
    #[track_caller]
    pub fn restart(&self, pod: &str) {
        self.kill(|name| name == pod);
        let object = format!("pod/{pod}");
        self.api
            .patch_status(&object, restarted_status(&self.api.get(&object)));
    }

    fn kill(&self, picks: impl Fn(&str) -> bool) {
        let running = self.state.running.lock();
        let ids = running.iter().filter(|(_, pod)| picks(pod));
        for group in ids.filter_map(|(id, _)| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Containers {
    fn drop(&mut self) {
        self.servers.iter().for_each(JoinHandle::abort);
        self.kill(|_| true);
    }
}
