//! The cluster of one scenario.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::Api;
use crate::crash::Injection;
use crate::history::{History, State};
use crate::holdkeeper::{Holdkeeper, Launch};
use crate::object::Object;
use crate::plane::{Flavor, Loan, crds};
use crate::process::{Output, Process, scratch_dir};
use crate::simulation::{Backend, NoStorage, Simulation, StandIn};
use crate::tools::{holdkeeper_binary, tool, workspace};
use crate::wait::eventually;

/// Where Holdkeeper's ConfigMap, Lease and records live. It exists, empty, when a scenario starts.
pub const CONTROLLER_NAMESPACE: &str = "holdkeeper-system";
/// Velero's namespace. It exists, empty, when a scenario starts.
pub const VELERO_NAMESPACE: &str = "velero";

struct Invariant {
    what: String,
    history: History,
    holds: Box<dyn FnMut(&State) -> bool + Send>,
}

/// A control plane that one scenario has to itself, with no Nodes and a namespace of its own.
///
/// It dereferences to an [`Api`] for that namespace. Dropping it checks the invariants and stops
/// everything that the scenario started.
pub struct Cluster {
    api: Api,
    pub(crate) holdkeepers: Mutex<Vec<Holdkeeper>>,
    pub(crate) stand_ins: Mutex<Vec<StandIn>>,
    pub(crate) simulation: Simulation,
    /// What the crash helper wants done to the first Holdkeeper that starts.
    pub(crate) injection: Mutex<Option<Injection>>,
    invariants: Mutex<Vec<Invariant>>,
    dir: TempDir,
    // Last, so that the plane is lent again only after the rest has stopped.
    pub(crate) plane: Loan,
}

impl Cluster {
    /// A cluster with Holdkeeper's CRDs and the foreign ones. Holdkeeper is not running yet.
    pub fn start() -> Self {
        Self::on(Flavor::WithHoldkeeper)
    }

    /// A cluster with only the foreign CRDs, which needs no `holdkeeper` binary.
    pub fn bare() -> Self {
        Self::on(Flavor::Bare)
    }

    fn on(flavor: Flavor) -> Self {
        Self::new(Loan::take(flavor), Arc::new(NoStorage))
    }

    pub(crate) fn new(plane: Loan, backend: Arc<dyn Backend>) -> Self {
        // A new name, so that a controller's late work for the last scenario cannot land in this one.
        static SCENARIOS: AtomicUsize = AtomicUsize::new(1);
        let api = plane.api.add_namespace(&format!(
            "scenario-{}",
            SCENARIOS.fetch_add(1, Ordering::Relaxed)
        ));
        let dir = scratch_dir();
        plane.write_kubeconfig(&dir.path().join("kubeconfig"), api.token(), api.namespace());
        Self {
            simulation: Simulation::start(&api, backend),
            api,
            holdkeepers: Mutex::default(),
            stand_ins: Mutex::default(),
            injection: Mutex::default(),
            invariants: Mutex::default(),
            dir,
            plane,
        }
    }

    /// A client for [`CONTROLLER_NAMESPACE`].
    pub fn system(&self) -> Api {
        self.within(CONTROLLER_NAMESPACE)
    }

    /// A client for [`VELERO_NAMESPACE`].
    pub fn velero(&self) -> Api {
        self.within(VELERO_NAMESPACE)
    }

    /// Prepares a Holdkeeper that runs as a ServiceAccount of [`CONTROLLER_NAMESPACE`], with whatever
    /// rights the scenario has given that.
    pub fn holdkeeper_as(&self, account: &str) -> Launch<'_> {
        Launch::new(self, &self.system().token_for(account))
    }

    /// Starts Holdkeeper with the harness's defaults, and waits until it is ready and leads.
    #[track_caller]
    pub fn start_holdkeeper(&self) -> Holdkeeper {
        self.holdkeeper().start()
    }

    /// Prepares a Holdkeeper process, to give it arguments or faults before it starts.
    pub fn holdkeeper(&self) -> Launch<'_> {
        Launch::new(self, &self.plane.holdkeeper_token)
    }

    /// Sets keys in the ConfigMap `holdkeeper`, and keeps the others.
    #[track_caller]
    pub fn set_flags(&self, flags: &[(&str, &str)]) {
        let data: Value = flags.iter().copied().collect();
        let system = self.system();
        if system.find("configmap/holdkeeper").is_some() {
            system.patch("configmap/holdkeeper", json!({"data": data}));
        } else {
            system.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "holdkeeper"}, "data": data}));
        }
    }

    /// Requires `holds` of every state that `kinds` pass through, from now to the scenario's end.
    pub fn invariant(
        &self,
        what: &str,
        kinds: &[&str],
        holds: impl FnMut(&State) -> bool + Send + 'static,
    ) {
        self.invariants.lock().push(Invariant {
            what: what.to_owned(),
            history: self.record(kinds),
            holds: Box::new(holds),
        });
    }

    /// Binds one of the chart's ClusterRoles to Holdkeeper, in the scenario's namespace.
    #[track_caller]
    pub fn bind_to_holdkeeper(&self, role: &str) {
        self.get(&format!("clusterrole/{role}"));
        self.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": role},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "holdkeeper", "namespace": CONTROLLER_NAMESPACE}],
        }));
    }

    /// Checks the invariants up to now and ends them, for a scenario that goes on to break one on purpose.
    #[track_caller]
    pub fn end_invariants(&self) {
        let broken = self.broken_invariants();
        assert!(broken.is_empty(), "{}", broken.join("\n"));
    }

    fn broken_invariants(&self) -> Vec<String> {
        let check = |mut invariant: Invariant| {
            let when = invariant.history.violation(&mut invariant.holds)?;
            Some(format!(
                "the invariant \"{}\" was false {when}",
                invariant.what
            ))
        };
        std::mem::take(&mut *self.invariants.lock())
            .into_iter()
            .filter_map(check)
            .collect()
    }

    /// Removes a CRD such as `backups.velero.io`, and its objects.
    #[track_caller]
    pub fn remove_crd(&self, name: &str) {
        let path = self.resource(name).collection("");
        self.delete(&format!("crd/{name}"));
        eventually(&format!("{name} is no longer served"), || {
            self.request("GET", &path, &Value::Null)
                .is_err_and(|refusal| refusal.code == 404)
        });
        self.wait_gone(&format!("crd/{name}"));
    }

    /// Brings back a CRD that [`Self::remove_crd`] removed.
    #[track_caller]
    pub fn install_crd(&self, name: &str) {
        let crd = crds::all(self.plane.flavor)
            .into_iter()
            .find(|crd| crd.name() == name);
        crds::install(
            self,
            vec![crd.expect("the name of a CRD that the cluster started with")],
        );
    }

    /// A folder that lasts as long as the scenario.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file under [`Self::dir`], and returns its path.
    pub fn write_file(&self, name: &str, content: &str) -> String {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.dir()))
            .and_then(|()| fs::write(&path, content))
            .expect("write a file");
        path.to_string_lossy().into_owned()
    }

    /// The administrator's kubeconfig. Its namespace is the scenario's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("kubeconfig")
    }

    /// A kubeconfig for a ServiceAccount in the scenario's namespace, which has no rights until bound.
    pub fn kubeconfig_for(&self, account: &str) -> PathBuf {
        let path = self.dir().join(format!("kubeconfig-{account}"));
        self.plane
            .write_kubeconfig(&path, &self.token_for(account), self.namespace());
        path
    }

    /// A command that reaches this cluster as its administrator, and no other. It runs in the
    /// repository's root. Start it with [`Process::spawn`] or [`Process::run`].
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(workspace())
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.plane.cache_dir());
        for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(variable, self.dir().join("helm"));
        }
        for variable in [
            "HTTP_PROXY",
            "HTTPS_PROXY",
            "http_proxy",
            "https_proxy",
            "KUBERNETES_SERVICE_HOST",
            "HELM_KUBEAPISERVER",
        ] {
            command.env_remove(variable);
        }
        command
    }

    /// Runs kubectl.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        Process::run(self.command(tool("kubectl")).args(args))
    }

    /// Runs helm.
    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Output {
        Process::run(self.command(tool("helm")).args(args))
    }

    /// Runs a subcommand of `holdkeeper` as the administrator.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Output {
        self.spawn_cli(args).wait()
    }

    /// Starts a subcommand of `holdkeeper` that keeps running, such as `agent`.
    pub fn spawn_cli(&self, args: &[&str]) -> Process {
        Process::spawn(self.command(holdkeeper_binary()).args(args))
    }

    fn report(&self, problems: &[String]) {
        for holdkeeper in self.holdkeepers.lock().iter() {
            eprintln!("{}", holdkeeper.report());
        }
        for text in self
            .plane
            .casualty()
            .iter()
            .chain(&self.simulation.last_refusal())
            .chain(problems)
        {
            eprintln!("{text}");
        }
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // On a thread of its own, since a second panic on this one would abort every test.
        let checked = thread::scope(|scope| scope.spawn(|| self.broken_invariants()).join());
        let mut problems = checked.unwrap_or_else(|_| vec!["an invariant panicked".to_owned()]);
        problems.extend(self.stand_ins.lock().iter().filter_map(StandIn::finish));
        problems.extend(self.simulation.finish());
        for holdkeeper in self.holdkeepers.lock().iter() {
            let denials = holdkeeper.proxy().take_denials().into_iter();
            problems.extend(denials.map(|denial| {
                format!("403, for want of a rule in charts/holdkeeper/permissions.yaml: {denial}")
            }));
        }
        if thread::panicking() {
            self.report(&problems);
        } else if !problems.is_empty() {
            self.report(&[]);
        }
        for holdkeeper in self.holdkeepers.lock().iter() {
            holdkeeper.finish();
        }
        assert!(
            thread::panicking() || problems.is_empty(),
            "{}",
            problems.join("\n")
        );
    }
}
