//! How full the volumes are, as stand-in kubelets report it.
//!
//! As the real one, a kubelet checks each token at the API server, repeats a measurement until it
//! takes the next, and stamps that with its own clock, in whole seconds. The file system is ext4
//! with blocks reserved for root: its capacity is 93% of the claim, and a writer gets 88%.

mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) use self::server::acceptor;
pub use self::server::{KubeletReply, KubeletServer};
use crate::api::Api;
use crate::cluster::Cluster;
use crate::object::{Object, bytes};
use crate::wait::eventually;

/// How many requests get each measurement.
const REPEATS: u32 = 2;
/// The default of mke2fs.
const BYTES_PER_INODE: u128 = 16384;

/// Steers the file systems of the scenario's namespace, and the kubelets that report them. A claim
/// is picked by its name.
pub struct Usage {
    state: Arc<State>,
    _servers: Vec<KubeletServer>,
}

struct State {
    api: Api,
    volumes: Mutex<BTreeMap<String, Volume>>,
    kubelets: Mutex<BTreeMap<String, Kubelet>>,
    /// The user of each token that a kubelet has seen, and whether it may read statistics.
    tokens: Mutex<BTreeMap<String, (String, bool)>>,
}

#[derive(Default)]
struct Volume {
    used: u128,
    inodes_used: u128,
    /// Bytes a second, and since when.
    writer: Option<(u128, Instant)>,
    /// A merge patch for its statistics.
    patch: Option<Value>,
}

#[derive(Default)]
struct Kubelet {
    requests: u32,
    summary: Value,
    fault: Option<KubeletReply>,
}

impl Cluster {
    /// Gives each present Node a kubelet that serves statistics, and sets the flags that make
    /// Holdkeeper read them ten times a second. Volumes start empty.
    #[track_caller]
    pub fn simulate_usage(&self) -> Usage {
        let state = Arc::new(State {
            api: Api::clone(self),
            volumes: Mutex::default(),
            kubelets: Mutex::default(),
            tokens: Mutex::default(),
        });
        let serve = |node: &Value| {
            let host = node.text("/status/addresses/0/address").parse();
            let (state, name) = (state.clone(), node.name().to_owned());
            let server = KubeletServer::start(host.expect("an address"), move |token| {
                state.reply(&name, token)
            });
            let endpoint =
                json!({"daemonEndpoints": {"kubeletEndpoint": {"Port": server.address.port()}}});
            self.patch_status(&format!("node/{}", node.name()), endpoint);
            server
        };
        let servers = self.list("nodes").iter().map(serve).collect();
        self.set_flags(&[
            ("volumes.usage-source", "kubelet"),
            ("volumes.usage-interval", "100ms"),
            ("volumes.kubelet-insecure-tls", "true"),
        ]);
        Usage {
            state,
            _servers: servers,
        }
    }
}

impl Usage {
    /// Fills a claim to `percent` of what it can hold now. What is used stays when it grows.
    #[track_caller]
    pub fn fill(&self, claim: &str, percent: u128) {
        let used = usable(self.size_of(claim)) * percent / 100;
        self.change(claim, |volume| (volume.used, volume.writer) = (used, None));
    }

    /// The same for its inodes.
    #[track_caller]
    pub fn fill_inodes(&self, claim: &str, percent: u128) {
        let used = self.size_of(claim) / BYTES_PER_INODE * percent / 100;
        self.change(claim, |volume| volume.inodes_used = used);
    }

    /// Writes so much in each second, such as `10Mi`, until the next [`Self::fill`].
    pub fn write(&self, claim: &str, per_second: &str) {
        self.change(claim, |volume| {
            volume.writer = Some((bytes(per_second), Instant::now()));
        });
    }

    /// Has a claim's statistics reported with this merge patch, in place of any earlier one.
    pub fn distort(&self, claim: &str, patch: Value) {
        self.change(claim, |volume| volume.patch = Some(patch));
    }

    /// A claim's statistics now, as in a summary and without the time.
    #[track_caller]
    pub fn statistics(&self, claim: &str) -> Value {
        self.state
            .statistics(&self.state.api.get(&format!("pvc/{claim}")))
    }

    /// Has a node's kubelet give this reply to every request, or work again.
    pub fn set_fault(&self, node: &str, fault: Option<KubeletReply>) {
        self.state
            .kubelets
            .lock()
            .entry(node.to_owned())
            .or_default()
            .fault = fault;
    }

    /// How many requests a node's kubelet has had.
    pub fn requests(&self, node: &str) -> u32 {
        self.state
            .kubelets
            .lock()
            .get(node)
            .map_or(0, |kubelet| kubelet.requests)
    }

    /// Waits until a node has served so many more measurements.
    #[track_caller]
    pub fn wait_measurements(&self, node: &str, count: u32) {
        let enough = self.requests(node) + (count + 1) * REPEATS;
        eventually(&format!("{node} is asked again"), || {
            self.requests(node) >= enough
        });
    }

    /// The users whose tokens the kubelets have seen.
    pub fn users(&self) -> BTreeSet<String> {
        self.state
            .tokens
            .lock()
            .values()
            .map(|(user, _)| user.clone())
            .collect()
    }

    #[track_caller]
    fn size_of(&self, claim: &str) -> u128 {
        size_of(&self.state.api.get(&format!("pvc/{claim}")))
    }

    fn change(&self, claim: &str, edit: impl FnOnce(&mut Volume)) {
        edit(
            self.state
                .volumes
                .lock()
                .entry(claim.to_owned())
                .or_default(),
        );
    }
}

fn size_of(claim: &Value) -> u128 {
    bytes(claim.text("/status/capacity/storage"))
}

fn usable(size: u128) -> u128 {
    size * 88 / 100
}

impl State {
    fn reply(&self, node: &str, token: &str) -> KubeletReply {
        if !self.may_read(token) {
            return KubeletReply::Status(403);
        }
        let mut kubelets = self.kubelets.lock();
        let kubelet = kubelets.entry(node.to_owned()).or_default();
        let request = kubelet.requests;
        kubelet.requests += 1;
        if let Some(fault) = &kubelet.fault {
            return fault.clone();
        }
        if request.is_multiple_of(REPEATS) {
            let time = Timestamp::from_second(1_000_000_000 + i64::from(request));
            kubelet.summary = self.measure(node, time.expect("a time"));
        }
        KubeletReply::Body(kubelet.summary.to_string().into())
    }

    fn may_read(&self, token: &str) -> bool {
        let review = |path: &str, spec| {
            let answer = self
                .api
                .request("POST", &format!("/apis/{path}"), &json!({"spec": spec}));
            answer.unwrap_or_default()["status"].take()
        };
        let mut tokens = self.tokens.lock();
        let (_, allowed) = tokens.entry(token.to_owned()).or_insert_with(|| {
            let status = review("authentication.k8s.io/v1/tokenreviews", json!({"token": token}));
            let user = status.text("/user/username");
            let right = json!({"verb": "get", "resource": "nodes", "subresource": "stats"});
            let access = json!({"user": user, "groups": status["user"]["groups"], "resourceAttributes": right});
            let status = review("authorization.k8s.io/v1/subjectaccessreviews", access);
            (user.to_owned(), status["allowed"] == true)
        });
        *allowed
    }

    fn measure(&self, node: &str, time: Timestamp) -> Value {
        let list = |plural: &str| {
            let path = format!("/api/v1/namespaces/{}/{plural}", self.api.namespace());
            self.api
                .request("GET", &path, &Value::Null)
                .unwrap_or_default()
        };
        let (pods, claims) = (list("pods"), list("persistentvolumeclaims"));
        let volume = |volume: &Value| {
            let name = volume.text("/persistentVolumeClaim/claimName");
            let claim = claims
                .items("/items")
                .iter()
                .find(|claim| claim.name() == name)?;
            let head = json!({"name": volume["name"], "time": time.to_string()});
            Some(self.statistics_over(head, claim))
        };
        let pods = pods.items("/items").iter();
        let here = pods
            .filter(|pod| pod["spec"]["nodeName"] == node && pod["status"]["phase"] == "Running");
        let pods = here.map(|pod| {
            let volumes: Vec<_> = pod.items("/spec/volumes").iter().filter_map(volume).collect();
            json!({"podRef": {"name": pod.name(), "namespace": pod.namespace(), "uid": pod.uid()}, "volume": volumes})
        });
        json!({"node": {"nodeName": node}, "pods": pods.collect::<Value>()})
    }

    fn statistics(&self, claim: &Value) -> Value {
        self.statistics_over(json!({}), claim)
    }

    fn statistics_over(&self, head: Value, claim: &Value) -> Value {
        let mut volumes = self.volumes.lock();
        let volume = volumes.entry(claim.name().to_owned()).or_default();
        let size = size_of(claim);
        let written = volume
            .writer
            .map(|(rate, since)| rate * since.elapsed().as_millis() / 1000);
        let used = (volume.used + written.unwrap_or(0)).min(usable(size));
        let inodes = size / BYTES_PER_INODE;
        let statistics = head.with(json!({
            "pvcRef": {"name": claim.name(), "namespace": claim.namespace()},
            "capacityBytes": size * 93 / 100,
            "usedBytes": used,
            "availableBytes": usable(size) - used,
            "inodes": inodes,
            "inodesUsed": volume.inodes_used,
            "inodesFree": inodes - volume.inodes_used,
        }));
        statistics.with(volume.patch.clone().unwrap_or_else(|| json!({})))
    }
}
