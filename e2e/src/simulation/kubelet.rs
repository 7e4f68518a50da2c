//! What a kubelet does, as far as the API shows it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::machine::Machine;
use super::mirror::{Mirror, NODE, POD};
use super::node::OUT_OF_SERVICE;
use super::{Controls, csi, lease, pod_status};
use crate::cluster::Cluster;
use crate::object::Object;

/// From a pod's deletion until its containers have ended.
const STOPPING: Duration = Duration::from_millis(50);
/// From then until the pod is removed.
const CLEANING_UP: Duration = Duration::from_millis(150);
/// From a rebooted node's turning Ready until its pods run again.
const RESTARTING: Duration = Duration::from_millis(300);
/// How long a Job's container runs, once the scenario lets it end.
const WORKING: Duration = Duration::from_millis(100);

/// Whether a Job's pod succeeds, given the data of the claims that it mounts.
type Check = Box<dyn Fn(&[String]) -> bool + Send>;

#[derive(Default)]
pub(super) struct Settings {
    /// The Nodes that a scenario added. No other is touched.
    pub(super) machines: BTreeMap<String, Machine>,
    pub(super) nodes_added: u32,
    holds: HashSet<(String, Hold)>,
    jobs: Option<Check>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hold {
    Unready,
    Terminating,
    Ended,
    Interrupted,
}

impl Settings {
    fn holds(&self, pod: &Value, hold: Hold) -> bool {
        let is_held = |name: &str| self.holds.contains(&(name.to_owned(), hold));
        is_held(pod.name()) || is_held("*")
    }
}

/// Steers the simulated kubelets. A pod is picked by its name, or all pods by `"*"`; the choice also
/// covers a later pod of that name.
pub struct Kubelets(Controls);

impl Cluster {
    /// The kubelets of the Nodes that [`Self::add_node`] made.
    pub fn kubelets(&self) -> Kubelets {
        Kubelets(self.simulation.controls.clone())
    }
}

impl Kubelets {
    /// Makes a pod run without being Ready.
    pub fn hold_unready(&self, pod: &str) {
        self.hold(pod, Hold::Unready);
    }

    /// Makes a deleted pod go on running, with its volumes mounted.
    pub fn hold_terminating(&self, pod: &str) {
        self.hold(pod, Hold::Terminating);
    }

    /// Makes a deleted pod stay once it is Succeeded or Failed.
    pub fn hold_ended(&self, pod: &str) {
        self.hold(pod, Hold::Ended);
    }

    /// Keeps a pod from running again after its node's reboot.
    pub fn hold_interrupted(&self, pod: &str) {
        self.hold(pod, Hold::Interrupted);
    }

    /// Ends each pod of a Job that runs, now or later. It succeeds if `check` accepts the data of
    /// the claims that it mounts. Until this is called such pods go on running.
    pub fn end_jobs(&self, check: impl Fn(&[String]) -> bool + Send + 'static) {
        self.0
            .change(|world| world.kubelets.jobs = Some(Box::new(check)));
    }

    /// Undoes [`Self::end_jobs`].
    pub fn hold_jobs(&self) {
        self.0.change(|world| world.kubelets.jobs = None);
    }

    /// Ends the holds that were made under this name.
    pub fn release(&self, pod: &str) {
        self.0
            .change(|world| world.kubelets.holds.retain(|(name, _)| name != pod));
    }

    fn hold(&self, pod: &str, hold: Hold) {
        self.0
            .change(|world| world.kubelets.holds.insert((pod.to_owned(), hold)));
    }
}

pub(super) fn pass(mirror: &mut Mirror, settings: &mut Settings, csi: &csi::Settings) {
    let interval = lease::interval(settings.nodes_added);
    for (name, machine) in &mut settings.machines {
        machine.pass(mirror, name);
        if machine.has_kubelet()
            && let Some(node) = mirror.get(NODE, "", name)
        {
            lease::renew(mirror, &node, machine, interval);
        }
    }

    let mut by_node: HashMap<String, Vec<Arc<Value>>> = HashMap::new();
    for pod in mirror.all(POD) {
        by_node
            .entry(pod.text("/spec/nodeName").to_owned())
            .or_default()
            .push(pod);
    }
    for (name, machine) in &settings.machines {
        let Some(node) = mirror.get(NODE, "", name).filter(|_| machine.has_kubelet()) else {
            continue;
        };
        let mut pods = by_node.remove(name).unwrap_or_default();
        for pod in pods.iter().filter(|pod| pod.is_terminating()) {
            end_pod(mirror, &node, pod, settings);
        }
        pods.retain(|pod| !pod_status::has_ended(pod));
        if report_volumes(mirror, &node, &pods) && machine.starts_pods() {
            for pod in pods.iter().filter(|pod| !pod.is_terminating()) {
                if let Some(check) = settings.jobs.as_ref().filter(|_| is_running_job(pod)) {
                    end_job(mirror, pod, check, csi);
                } else if is_due(mirror, &node, pod, settings) {
                    run_pod(mirror, &node, pod, !settings.holds(pod, Hold::Unready), csi);
                }
            }
        }
    }
}

/// A deleted pod gets its final phase first, and is removed later.
fn end_pod(mirror: &mut Mirror, node: &Value, pod: &Value, settings: &Settings) {
    if pod_status::has_ended(pod) {
        // With no grace period left, only a finalizer keeps the pod.
        if pod["metadata"]["deletionGracePeriodSeconds"] != 0
            && !settings.holds(pod, Hold::Ended)
            && mirror.has_lasted(format!("clean up {}", pod.uid()), CLEANING_UP)
        {
            mirror.delete_now(pod);
        }
    } else if !settings.holds(pod, Hold::Terminating)
        && mirror.has_lasted(format!("stop {}", pod.uid()), STOPPING)
    {
        let mut taints = node.items("/spec/taints").iter();
        let fenced = taints.any(|taint| taint["key"] == OUT_OF_SERVICE);
        let status = if pod_status::is_running(pod) && !fenced {
            pod_status::succeeded(pod)
        } else {
            pod_status::failed(pod)
        };
        mirror.patch_status(pod, status);
    }
}

fn is_running_job(pod: &Value) -> bool {
    pod.text("/metadata/ownerReferences/0/kind") == "Job" && pod_status::is_running(pod)
}

fn end_job(mirror: &mut Mirror, pod: &Value, check: &Check, csi: &csi::Settings) {
    if !mirror.has_lasted(format!("work {} {}", pod.uid(), pod.revision()), WORKING) {
        return;
    }
    let mounts = mirror.mounts(pod).unwrap_or_default();
    let data = mounts.iter().map(|(_, volume)| csi.ledger.data(volume));
    let data: Vec<_> = data.map(Option::unwrap_or_default).collect();
    let status = if check(&data) {
        pod_status::succeeded(pod)
    } else if pod["spec"]["restartPolicy"] == "OnFailure" {
        pod_status::restarted(pod)
    } else {
        pod_status::failed(pod)
    };
    mirror.patch_status(pod, status);
}

/// A pod that a reboot has interrupted starts again only after a while.
fn is_due(mirror: &mut Mirror, node: &Value, pod: &Value, settings: &Settings) -> bool {
    let boot = node.text("/status/nodeInfo/bootID");
    !pod_status::is_interrupted(pod)
        || (!settings.holds(pod, Hold::Interrupted)
            && mirror.has_lasted(format!("restart {} in {boot}", pod.uid()), RESTARTING))
}

/// How a Node's status names a CSI volume.
fn unique_name(volume: &Value) -> Option<String> {
    let csi = volume["spec"].get("csi")?;
    Some(format!(
        "kubernetes.io/csi/{}^{}",
        csi.text("/driver"),
        csi.text("/volumeHandle")
    ))
}

/// A kubelet claims a volume in `volumesInUse` before it mounts it. Returns whether the list is current.
fn report_volumes(mirror: &mut Mirror, node: &Value, pods: &[Arc<Value>]) -> bool {
    let in_use: BTreeSet<_> = pods
        .iter()
        .filter_map(|pod| mirror.mounts(pod))
        .flatten()
        .filter_map(|(_, volume)| unique_name(&volume))
        .collect();
    node.items("/status/volumesInUse").iter().eq(&in_use)
        || mirror.patch_status(node, json!({"volumesInUse": in_use}))
}

fn run_pod(mirror: &mut Mirror, node: &Value, pod: &Value, ready: bool, csi: &csi::Settings) {
    let Some(mounts) = mirror.mounts(pod) else {
        return;
    };
    let starting = !pod_status::is_running(pod);
    let is_attached = |name: String| {
        node.items("/status/volumesAttached")
            .iter()
            .any(|attached| attached["name"] == name)
    };
    if starting
        && !mounts
            .iter()
            .filter_map(|(_, volume)| unique_name(volume))
            .all(is_attached)
    {
        return mirror.nudge(format!("attach {}", pod.uid()), pod);
    }
    for (claim, _) in &mounts {
        if !csi::grow_file_system(mirror, csi, claim, starting) {
            return;
        }
    }
    if starting {
        for (claim, volume) in &mounts {
            csi.ledger.note_mount(pod, claim, volume);
        }
    }
    if starting || pod.is("Ready") != ready {
        mirror.patch_status(pod, pod_status::running(pod, ready));
    }
}
