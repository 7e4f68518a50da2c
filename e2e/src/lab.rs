//! Real nodes: Debian virtual machines with systemd, containerd, a kubelet and kube-proxy.
//!
//! ```text
//! one network namespace, with no way out
//!   story ──► control plane ◄──────────────── kubelet ──► csi-node ──► ext4
//!               ▲                                                       ▲
//!               └── simulated CSI sidecars ──► Storage ──► QEMU's disks, or Ceph
//! ```
//!
//! A program calls [`isolate`] first, and can then start one [`Lab`] at a time. It needs what
//! `scripts/build-lab.sh` builds.

mod authority;
mod database;
mod machine;
mod monitor;
mod network;
mod storage;
mod writer;

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, thread};

use serde_json::json;
use tempfile::TempDir;

use self::authority::Authority;
pub use self::database::{Database, postgres};
pub use self::machine::Machine;
pub use self::network::isolate;
use self::storage::{DISK_DRIVER, Storage};
pub use self::writer::{Attempt, Comparison, Record, Writer};
use crate::bmc::Bmc;
use crate::ceph::CephCluster;
use crate::cluster::{CONTROLLER_NAMESPACE, Cluster};
use crate::fixtures;
use crate::object::Object;
use crate::plane::Plane;
use crate::process::{Process, scratch_dir};
use crate::prometheus::Prometheus;
use crate::simulation::Snapshotter;
use crate::tools::{tool, workspace};
use crate::wait::{deadline, eventually};

const CHART: &str = "charts/holdkeeper";

/// A file that a script has built for the lab.
fn built(name: &str) -> PathBuf {
    let path = workspace().join(".tools/lab").join(name);
    assert!(
        path.is_file(),
        "{} is missing: run `make test-nodes`",
        path.display()
    );
    path
}

/// Starts a real Prometheus where the machines' pods can reach it. `rules` is the text of a rule file.
#[track_caller]
pub fn prometheus(rules: &str) -> Prometheus {
    Prometheus::start_at(network::HOST, rules).expect("prometheus is installed")
}

/// A new cluster of real nodes, which ends when dropped. It dereferences to its [`Cluster`].
///
/// The StorageClass [`fixtures::CLASS`] makes disks that QEMU plugs in, and can snapshot them.
pub struct Lab {
    snapshotter: Snapshotter,
    cluster: Cluster,
    machines: Vec<Machine>,
    storage: Arc<Storage>,
    _dir: TempDir,
}

impl Lab {
    /// Starts the machines node-1 to node-`count`, and waits until all can run pods.
    pub fn start(count: u8) -> Self {
        Self::start_with(count, &json!({}))
    }

    /// [`Self::start`], with a merge patch for each KubeletConfiguration.
    pub fn start_with(count: u8, kubelet: &serde_json::Value) -> Self {
        let dir = scratch_dir();
        let authority = Authority::new(dir.path());
        let plane = Plane::for_real_nodes(
            network::HOST,
            &authority.api_server_flags(),
            &authority.certificate(),
        );
        let machines: Vec<_> = (1..=count)
            .map(|number| Machine::start(number, dir.path(), &plane, &authority, kubelet))
            .collect();
        let storage = Arc::new(Storage::new(dir.path(), &machines));
        let cluster = Cluster::new(plane.into(), storage.clone());
        let lab = Self {
            snapshotter: cluster.simulate_snapshots(),
            cluster,
            machines,
            storage,
            _dir: dir,
        };
        lab.add_disk_driver();
        for machine in &lab.machines {
            lab.wait_schedulable(machine);
        }
        lab
    }

    fn add_disk_driver(&self) {
        self.add_driver(DISK_DRIVER);
        self.apply(fixtures::storage_class().with(json!({"provisioner": DISK_DRIVER})));
        self.apply(format!(
            "
            apiVersion: snapshot.storage.k8s.io/v1
            kind: VolumeSnapshotClass
            metadata:
              name: disks
              annotations: {{snapshot.storage.kubernetes.io/is-default-class: 'true'}}
            driver: {DISK_DRIVER}
            deletionPolicy: Delete
            "
        ));
    }

    fn add_driver(&self, name: &str) {
        self.apply(json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIDriver",
            "metadata": {"name": name},
            "spec": {"fsGroupPolicy": "File"},
        }));
    }

    /// Starts a real Ceph, and makes the StorageClass `class` of its images, which the nodes map with
    /// the kernel's client.
    pub fn add_ceph(&self, class: &str) -> Arc<CephCluster> {
        let ceph = Arc::new(CephCluster::start(&network::HOST.to_string(), None));
        let caps = ["mon", "profile rbd", "osd", "profile rbd"];
        let key = ceph.auth("get-or-create-key", "node", &caps);
        let monitor = ceph.monitor().replace("v2:", "");
        let access = self.write_file(
            "rbd-access",
            &format!("{monitor} name=node,secret={},ms_mode=crc", key.trim()),
        );
        for machine in &self.machines {
            machine.copy_in(access.as_ref(), "/etc/rbd-access");
        }
        self.storage.connect(ceph.clone());
        self.add_driver(fixtures::RBD_DRIVER);
        self.apply(fixtures::ceph_storage_class().with(json!({"metadata": {"name": class}})));
        ceph
    }

    /// Starts a Redfish front that the pods can reach. A system that is added under a machine's name
    /// powers that machine off and on.
    pub fn start_bmc(&self) -> Bmc {
        let machines = self.machines.iter();
        let monitors: HashMap<_, _> = machines
            .map(|it| (it.name().to_owned(), it.monitor()))
            .collect();
        let bmc = Bmc::start_on(network::HOST);
        bmc.drive(move |name, reset| {
            // A machine that is off is one that is stopped, with nothing left to resume but a boot.
            let commands: &[_] = if reset == "On" {
                &["cont"]
            } else {
                &["stop", "system_reset"]
            };
            for command in commands {
                monitors[name]
                    .call(command, json!({}))
                    .expect("switch the machine");
            }
        });
        bmc
    }

    /// Installs the chart with the image that was built, and waits for its pods. Each of `values` is
    /// as for Helm's `--set`.
    #[track_caller]
    pub fn install(&self, values: &[&str]) {
        self.helm_release("install", Path::new(CHART), "lab", values);
    }

    /// [`Self::install`] for the chart and the image that `scripts/build-released.sh` has built.
    #[track_caller]
    pub fn install_released(&self, values: &[&str]) {
        for machine in &self.machines {
            machine.copy_in(&built("released/image.tar"), "/root/released.tar");
            let import = "ctr --namespace k8s.io images import /root/released.tar && sync";
            machine.ssh(import).success();
        }
        self.helm_release("install", &built("released/chart.tgz"), "released", values);
    }

    /// Upgrades to this checkout's chart and image, as `docs/install.md` says to.
    #[track_caller]
    pub fn upgrade(&self, values: &[&str]) {
        let command = "upgrade --reset-then-reuse-values";
        self.helm_release(command, Path::new(CHART), "lab", values);
    }

    #[track_caller]
    fn helm_release(&self, command: &str, chart: &Path, tag: &str, values: &[&str]) {
        let image = format!("image.repository=localhost/holdkeeper,image.tag={tag}");
        let timeout = format!("--timeout={}s", deadline().as_secs() / 2);
        let mut helm = self.command(tool("helm"));
        helm.args(command.split(' '))
            .arg("holdkeeper")
            .arg(chart)
            .args(["--namespace", CONTROLLER_NAMESPACE, "--create-namespace"])
            .args(["--wait", &timeout, "--set", &image])
            .args(values.iter().flat_map(|value| ["--set", value]));
        Process::run(&mut helm).success();
    }

    /// Steers the simulated snapshot controller.
    pub fn snapshotter(&self) -> &Snapshotter {
        &self.snapshotter
    }

    /// The machines, in the order of their names.
    pub fn machines(&self) -> &[Machine] {
        &self.machines
    }

    /// The machine that a pod of the story's namespace is bound to.
    #[track_caller]
    pub fn machine_of(&self, pod: &str) -> &Machine {
        let pod = self.get(&format!("pod/{pod}"));
        let mut machines = self.machines.iter();
        machines
            .find(|machine| machine.name() == pod.text("/spec/nodeName"))
            .expect("the pod is on a node")
    }

    /// Waits until a machine's Node is Ready and has no taint.
    #[track_caller]
    pub fn wait_schedulable(&self, machine: &Machine) {
        eventually(&format!("{} can run pods", machine.name()), || {
            machine.assert_running();
            self.find(&machine.id())
                .is_some_and(|node| node.is("Ready") && node.items("/spec/taints").is_empty())
        });
    }

    /// The state of the cluster and the end of each log, for a story that failed.
    fn report(&self) -> String {
        let queries = [
            "get nodes,pods,pvc,volumeattachments --all-namespaces --output=wide",
            // Renews kubectl's cached discovery, which the category below would not do.
            "api-resources --api-group=holdkeeper.dev",
            "get holdkeeper --all-namespaces --output=yaml",
            "events --all-namespaces",
            "logs --namespace=holdkeeper-system --selector=app.kubernetes.io/name=holdkeeper --prefix --tail=60",
            "logs --namespace=kube-system --selector=app.kubernetes.io/name=holdkeeper --prefix --tail=30",
            "logs --selector=app --prefix --tail=30",
        ];
        let mut report = String::new();
        for query in queries {
            let mut arguments: Vec<_> = query.split(' ').collect();
            arguments.push("--request-timeout=20s");
            let output = self.kubectl(&arguments);
            let _ = writeln!(
                report,
                "=== kubectl {query}\n{}{}",
                output.stdout, output.stderr
            );
        }
        report.extend(self.machines.iter().map(Machine::report));
        report
    }
}

impl Deref for Lab {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // On a thread of its own, since a second panic on this one would abort the other stories.
        if thread::panicking()
            && let Ok(report) = thread::scope(|scope| scope.spawn(|| self.report()).join())
        {
            let path = workspace().join(format!(".tools/lab/{}.log", self.namespace()));
            if fs::write(&path, report).is_ok() {
                eprintln!("The cluster's state and logs are in {}", path.display());
            }
        }
    }
}
