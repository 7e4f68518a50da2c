//! A real control plane, and the pool that lends one to each scenario.

mod access;
pub(crate) mod crds;
mod etcd;
mod pool;
mod rig;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use self::etcd::{Etcd, Keys, Sweep};
pub(crate) use self::pool::Loan;
pub use self::rig::Rig;
use crate::api::Api;
use crate::cluster::{CONTROLLER_NAMESPACE, VELERO_NAMESPACE};
use crate::object::Object;
use crate::process::{Process, free_port, scratch_dir};
use crate::tools::tool;
use crate::transport::Transport;
use crate::wait::eventually;

/// Those that act on workloads and storage. The node lifecycle controller is left out so that a Node
/// keeps the conditions that a scenario gives it; the others would only cost time.
const CONTROLLERS: [&str; 17] = [
    "clusterrole-aggregation-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-attach-detach-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "resourcequota-controller",
    "statefulset-controller",
    "taint-eviction-controller",
    "volumeattributesclass-protection-controller",
];

/// Whether a plane has Holdkeeper's own CRDs, which only the binary can print.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flavor {
    WithHoldkeeper,
    Bare,
}

/// The address of the Service `kubernetes`, by which pods reach the API server.
const SERVICE_ADDRESS: &str = "10.96.0.1";
/// Without the two admission plugins a pod needs no ServiceAccount, and a new Node has no taint. Without
/// the feature gate, an exec reaches the stand-in kubelet as a WebSocket and not as SPDY.
const FOR_SIMULATED_NODES: &str = "--authorization-mode=RBAC --endpoint-reconciler-type=none \
    --disable-admission-plugins=ServiceAccount,TaintNodesByCondition \
    --kubelet-preferred-address-types=InternalIP --feature-gates=TranslateStreamCloseWebsocketRequests=false";
/// No kube-proxy runs beside the API server, so it calls a webhook at its pod's address.
const FOR_REAL_NODES: &str = "--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
    --enable-aggregator-routing --kubelet-preferred-address-types=InternalIP";

pub(crate) struct Plane {
    pub(crate) api: Api,
    pub(crate) flavor: Flavor,
    /// Authenticates as Holdkeeper's ServiceAccount.
    pub(crate) holdkeeper_token: String,
    etcd: Etcd,
    /// What etcd held before any scenario.
    baseline: Keys,
    server_flags: String,
    processes: Vec<Process>,
    dir: TempDir,
}

impl Plane {
    fn start(flavor: Flavor) -> Self {
        let crds = crds::all(flavor);
        // Another process may take a port between its choice and its use.
        let attempt = Self::start_on_loopback;
        let started = attempt(flavor)
            .or_else(|_| attempt(flavor))
            .or_else(|_| attempt(flavor));
        let mut plane =
            started.unwrap_or_else(|log| panic!("the control plane did not start\n{log}"));

        // The garbage collector looks for new kinds only twice a minute, so it starts after the CRDs.
        crds::install(&plane.api, crds);
        plane.start_controllers(&format!("--controllers={}", CONTROLLERS.join(",")));
        plane.api.add_namespace(CONTROLLER_NAMESPACE);
        plane.api.add_namespace(VELERO_NAMESPACE);
        plane.holdkeeper_token = access::admit_holdkeeper(&plane.api, flavor);
        plane.wait_for_controllers();
        plane.baseline = plane.etcd.keys();
        plane
    }

    /// A plane with every controller and only the foreign CRDs, which real nodes can join at
    /// `address`. `flags` tell the API server how it and the kubelets know each other. Pods trust
    /// `authority`, which signs the kubelets' certificates, besides the API server.
    pub(crate) fn for_real_nodes(address: Ipv4Addr, flags: &str, authority: &Path) -> Self {
        let server = SocketAddr::from((address, 6443));
        let flags = format!("{FOR_REAL_NODES} {flags}");
        let mut plane = Self::start_api_server(Flavor::Bare, server, &flags)
            .unwrap_or_else(|log| panic!("the control plane did not start\n{log}"));
        crds::install(&plane.api, crds::all(plane.flavor));
        let roots = [&plane.certificate(), authority]
            .map(|path| fs::read(path).expect("read a certificate"));
        fs::write(plane.dir.path().join("roots.crt"), roots.concat()).expect("write a file");
        plane.start_controllers(
            "--root-ca-file=roots.crt --service-account-private-key-file=signing.key",
        );
        plane.wait_for_controllers();
        plane
    }

    fn start_on_loopback(flavor: Flavor) -> Result<Self, String> {
        let server = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        Self::start_api_server(flavor, server, FOR_SIMULATED_NODES)
    }

    fn start_api_server(flavor: Flavor, server: SocketAddr, flags: &str) -> Result<Self, String> {
        let dir = scratch_dir();
        let write = |name: &str, content: String| {
            fs::write(dir.path().join(name), content).expect("write a file");
        };
        let [etcd, peer] = [(); 2].map(|()| SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())));
        let serving = rcgen::generate_simple_self_signed([
            server.ip().to_string(),
            SERVICE_ADDRESS.to_owned(),
        ])
        .expect("make a certificate");
        let signing = rcgen::KeyPair::generate().expect("make a key");
        let token = format!("{:032x}", fastrand::u128(..));
        write("tls.crt", serving.cert.pem());
        write("tls.key", serving.signing_key.serialize_pem());
        write("signing.key", signing.serialize_pem());
        write("signing.pub", signing.public_key_pem());
        write(
            "tokens.csv",
            format!("{token},admin,admin,system:masters\n"),
        );

        let etcd_flags = format!(
            "--data-dir=etcd --logger=zap --log-level=error --heartbeat-interval=10 --election-timeout=100 \
             --listen-client-urls=http://{etcd} --advertise-client-urls=http://{etcd} \
             --listen-peer-urls=http://{peer} --initial-advertise-peer-urls=http://{peer} \
             --initial-cluster=default=http://{peer}"
        );
        let server_flags = format!(
            "--etcd-servers=http://{etcd} --bind-address={ip} --advertise-address={ip} --secure-port={port} \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
             --service-account-key-file=signing.pub --service-account-signing-key-file=signing.key \
             --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
             --allow-privileged=true --enable-priority-and-fairness=false --profiling=false {flags}",
            ip = server.ip(),
            port = server.port(),
        );
        let mut plane = Self {
            api: Api::new(Transport::tls(server, serving.cert.der().clone()), &token),
            flavor,
            holdkeeper_token: String::new(),
            etcd: Etcd::new(etcd),
            baseline: Keys::new(),
            server_flags: server_flags.clone(),
            processes: Vec::new(),
            dir,
        };
        plane.write_kubeconfig(&plane.dir.path().join("kubeconfig"), &token, "default");
        // An API server that finds etcd not yet listening waits a second before it tries again.
        plane.spawn("etcd", &etcd_flags);
        plane.wait_until("etcd answers", || plane.etcd.is_up())?;
        plane.spawn("kube-apiserver", &server_flags);
        plane.wait_until("the API server is ready", || {
            plane.api.request("GET", "/readyz", &Value::Null).is_ok()
        })?;
        Ok(plane)
    }

    fn start_controllers(&mut self, flags: &str) {
        let common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000";
        self.spawn(
            "kube-controller-manager",
            &format!("{common} {flags} --pvclaimbinder-sync-period=2s"),
        );
        self.spawn("kube-scheduler", common);
    }

    /// The aggregation controller fills the `view` role as soon as the controller manager runs.
    fn wait_for_controllers(&self) {
        let running = || !self.api.get("clusterrole/view").items("/rules").is_empty();
        self.wait_until("the controller manager runs", running)
            .unwrap_or_else(|log| panic!("{log}"));
    }

    fn spawn(&mut self, program: &str, flags: &str) {
        let mut command = Command::new(tool(program));
        // Collecting garbage less often trades memory for CPU time.
        command
            .args(flags.split_whitespace())
            .current_dir(self.dir.path())
            .env_clear()
            .env("GOGC", "300");
        self.processes.push(Process::spawn(&mut command));
    }

    /// Fails early, with the log, if a process dies.
    fn wait_until(&self, what: &str, ready: impl Fn() -> bool) -> Result<(), String> {
        eventually(what, || match self.casualty() {
            Some(log) => Ok(Err(log)),
            None if ready() => Ok(Ok(())),
            None => Err(self
                .processes
                .last()
                .map(|process| process.tail(10))
                .unwrap_or_default()),
        })
    }

    /// The log of a process that has died, if one has.
    pub(crate) fn casualty(&self) -> Option<String> {
        self.processes
            .iter()
            .find(|process| process.exit_status().is_some())
            .map(|process| process.tail(20))
    }

    /// Removes all that a scenario made. Returns false if the plane cannot be made like new, as after
    /// the removal of a CRD.
    fn reset(&self) -> bool {
        self.casualty().is_none()
            && self.etcd.restore(&self.baseline, Sweep::Workloads)
            && self.detach_volumes()
            && self.etcd.restore(&self.baseline, Sweep::Everything)
    }

    /// The attach controller forgets a volume only while its claim and Node still exist. Otherwise it
    /// would report the volume on the next Node of that name.
    fn detach_volumes(&self) -> bool {
        const PATIENCE: Duration = Duration::from_secs(5);
        for node in self
            .api
            .list("nodes")
            .iter()
            .filter(|node| !node.items("/status/volumesInUse").is_empty())
        {
            let path = self.api.path_of(node) + "/status";
            let _ = self
                .api
                .request("PATCH", &path, &json!({"status": {"volumesInUse": null}}));
        }
        // The controller names its own after a hash; any other is the scenario's. A deleted one
        // keeps the attacher's finalizer, and goes with the last sweep.
        let remains = |attachment: &Value| {
            attachment.name().starts_with("csi-")
                && attachment["status"]["attached"] == true
                && !attachment.is_terminating()
        };
        let start = Instant::now();
        eventually("the last scenario's volumes are detached", || {
            let detached = !self.api.list("volumeattachments").iter().any(remains);
            (detached || start.elapsed() > PATIENCE).then_some(detached)
        })
    }

    pub(crate) fn write_kubeconfig(&self, path: &Path, token: &str, namespace: &str) {
        let cluster = json!({"server": self.url(), "certificate-authority": self.certificate()});
        write_kubeconfig(path, &cluster, &json!({"token": token}), namespace);
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}", self.api.transport.address)
    }

    /// The file with the API server's certificate, which is its own authority.
    pub(crate) fn certificate(&self) -> PathBuf {
        self.dir.path().join("tls.crt")
    }

    /// Lives as long as the plane, so that kubectl and helm discover its kinds once.
    pub(crate) fn cache_dir(&self) -> PathBuf {
        self.dir.path().join("cache")
    }
}

pub(crate) fn write_kubeconfig(path: &Path, cluster: &Value, user: &Value, namespace: &str) {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "e2e",
        "clusters": [{"name": "e2e", "cluster": cluster}],
        "users": [{"name": "e2e", "user": user}],
        "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": "e2e", "namespace": namespace}}],
    });
    fs::write(path, format!("{config:#}\n")).expect("write a kubeconfig");
}
