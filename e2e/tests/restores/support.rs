//! What the scenarios share: a database with a backup, and the invariants of every restore.

use std::collections::{BTreeSet, HashSet};
use std::ops::Deref;

use holdkeeper_e2e::tenants::resource;
use holdkeeper_e2e::{
    Api, Cluster, Fault, Holdkeeper, Object, Requests, State, Value, eventually, eventually_eq,
    fixtures, json,
};

use crate::backups::support::{SCHEDULE, SLOT, SNAPSHOTS, run_now, schedule, wait_past};

pub const RESTORE: &str = "volumerestore/db";
pub const SET: &str = "sts/db";
pub const SCRATCH: &str = "holdkeeper.dev/restore";
/// What the claims held at the backup, and what they have held since.
pub const BACKED_UP: &str = "backed up";
pub const LATER: &str = "later";

/// A cluster that allows restores in place.
pub fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.set_flags(&[
        ("backups.restore", "true"),
        ("backups.restore-in-place", "true"),
    ]);
    cluster
}

/// A set with the template `data`, of 1Gi.
pub fn set(replicas: u32) -> Value {
    fixtures::stateful_set("db", replicas, &[("data", "1Gi")])
}

/// A restore of `db` in place, from the latest run of the schedule `db` unless `spec` says otherwise.
pub fn restore(name: &str, spec: Value) -> Value {
    let usual = json!({"statefulSetName": "db", "from": {"scheduleName": "db"}, "existingClaims": "Replace"});
    resource("VolumeRestore", name, usual.with(spec))
}

/// A restore of the backup of `db` for the set `copy`.
pub fn clone() -> Value {
    let spec = json!({"statefulSetName": "copy", "from": {"statefulSetName": "db"}, "existingClaims": null});
    restore("copy", spec)
}

/// The running StatefulSet `db`. Each claim holds a version and its own name, such as `later data-db-0`.
pub struct Database<'a> {
    pub cluster: &'a Cluster,
    api: Api,
    pub claims: Vec<String>,
}

impl Deref for Database<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// The usual start: a set of so many replicas on the node `a`, backed up by its schedule and changed since.
pub fn backed_up(cluster: &Cluster, replicas: u32) -> (Database<'_>, Holdkeeper) {
    cluster.simulate_snapshots();
    let db = Database::on_one_node(cluster, set(replicas));
    let holdkeeper = cluster.start_holdkeeper();
    db.back_up();
    (db, holdkeeper)
}

impl<'a> Database<'a> {
    pub fn on_one_node(cluster: &'a Cluster, set: Value) -> Self {
        cluster.add_node("a");
        cluster.apply(fixtures::storage_class());
        Self::start(cluster, cluster, set)
    }

    /// Runs `set` in the namespace of `api`, and fills its claims with [`BACKED_UP`].
    pub fn start(cluster: &'a Cluster, api: &Api, set: Value) -> Self {
        api.apply(set);
        api.wait_ready(SET);
        let database = Self {
            cluster,
            api: api.clone(),
            claims: api.names("pvc"),
        };
        database.write(BACKED_UP);
        database
    }

    /// Has the schedule take a run, writes [`LATER`] and starts the invariants. Returns the run's slot.
    pub fn back_up(&self) -> String {
        self.apply(schedule(json!({})));
        let slot = self.run("first");
        self.write(LATER);
        self.guard();
        slot
    }

    /// Has the schedule take a run in a slot of its own, and returns that slot.
    #[track_caller]
    pub fn run(&self, token: &str) -> String {
        if let Some(slot) = self.get(SCHEDULE)["status"]["lastRun"]["slot"].as_str() {
            wait_past(slot, 0);
        }
        let schedule = run_now(self, token);
        assert_eq!(schedule["status"]["lastRun"]["result"], "Succeeded");
        schedule.text("/status/lastRun/slot").to_owned()
    }

    /// Snapshots each claim as the first release did, for a day of 2015 such as `03-31`. Their
    /// schedule does not exist. Returns the slot.
    pub fn snapshot_as_released(&self, day: &str) -> String {
        let slot = format!("2015-{day}T02:00:00Z");
        for claim in &self.claims {
            let uid = self.get(&format!("pvc/{claim}")).uid().to_owned();
            self.create(json!({
                "apiVersion": "snapshot.storage.k8s.io/v1",
                "kind": "VolumeSnapshot",
                "metadata": {
                    "name": format!("{claim}-{day}"),
                    "labels": {
                        "holdkeeper.dev/schedule": "db",
                        "holdkeeper.dev/schedule-uid": "00000000-0000-4000-8000-000000000000",
                        "holdkeeper.dev/claim": claim,
                    },
                    "annotations": {SLOT: slot, "holdkeeper.dev/claim-uid": uid},
                },
                "spec": {"source": {"persistentVolumeClaimName": claim}},
            }));
        }
        for claim in &self.claims {
            let snapshot = format!("{SNAPSHOTS}/{claim}-{day}");
            self.wait_field(&snapshot, "/status/readyToUse", true);
            self.patch_status(&snapshot, json!({"creationTime": slot}));
        }
        slot
    }

    pub fn write(&self, version: &str) {
        let storage = self.cluster.storage().within(self.namespace());
        for claim in &self.claims {
            storage.write(claim, &format!("{version} {claim}"));
        }
    }

    /// The data of the claims at each of `versions`, sorted.
    pub fn data(&self, versions: &[&str]) -> Vec<String> {
        let of = |version| self.claims.iter().map(move |c| format!("{version} {c}"));
        let mut data: Vec<_> = versions.iter().flat_map(of).collect();
        data.sort();
        data
    }

    /// Asserts that each claim holds its own data of `version`.
    #[track_caller]
    pub fn assert_holds(&self, version: &str) {
        let storage = self.cluster.storage().within(self.namespace());
        let found: Vec<_> = self.claims.iter().map(|c| storage.read(c)).collect();
        assert_eq!(found, self.data(&[version]));
    }

    /// Waits until every pod is ready, and asserts that each started on `version`.
    #[track_caller]
    pub fn assert_runs_on(&self, version: &str) {
        eventually("the set is running", || {
            let pods = self.select("pods", "app=db");
            let runs = |pod: &Value| pod.is("Ready") && !pod.is_terminating();
            !pods.is_empty()
                && self.get(SET)["spec"]["replicas"] == pods.len()
                && pods.iter().all(runs)
        });
        self.assert_holds(version);
        let mounts = self.cluster.storage().mounts();
        for claim in &self.claims {
            let last = mounts.iter().rfind(|mount| mount.claim == *claim).unwrap();
            assert_eq!(last.data, format!("{version} {claim}"));
        }
    }

    /// Waits until the volumes that exist are those of `versions`.
    #[track_caller]
    pub fn wait_volumes(&self, versions: &[&str]) {
        eventually_eq("only these volumes exist", self.data(versions), || {
            self.cluster.storage().volumes()
        });
    }

    #[track_caller]
    pub fn wait_phase(&self, name: &str, phase: &str) -> Value {
        self.wait_field(&format!("volumerestore/{name}"), "/status/phase", phase)
    }

    /// Waits until the restore `db` has ended, and the pods run on the backup.
    #[track_caller]
    pub fn wait_restored(&self) -> Value {
        let restored = self.wait_phase("db", "Restored");
        self.assert_runs_on(BACKED_UP);
        restored
    }

    /// Undoes the restore `db`, and waits until the pods run on the later data.
    #[track_caller]
    pub fn undo(&self) {
        self.patch(RESTORE, "spec: {undo: true}");
        self.wait_phase("db", "Undone");
        self.assert_runs_on(LATER);
    }

    pub fn scale(&self, replicas: u32) {
        self.patch(SET, json!({"spec": {"replicas": replicas}}));
    }

    /// Waits until there is a scratch claim for each claim, all in `phase`, and returns them.
    #[track_caller]
    pub fn wait_scratch(&self, phase: &str) -> Vec<Value> {
        eventually(&format!("the scratch claims are {phase}"), || {
            Some(self.select("pvc", SCRATCH)).filter(|all| {
                all.len() == self.claims.len() && all.iter().all(|c| c["status"]["phase"] == phase)
            })
        })
    }

    /// Starts the restore `db`, and holds it once the set is at zero, until the pods are released.
    pub fn restore_until_stopping(&self) {
        self.cluster.kubelets().hold_terminating("*");
        self.create(restore("db", json!({})));
        self.wait_field(SET, "/spec/replicas", 0);
        eventually("every pod is Terminating", || {
            self.list("pods").iter().all(Object::is_terminating)
        });
    }

    /// Starts the restore `db`, and holds it once the old claims are gone, until the faults are lifted.
    pub fn restore_until_swapping(&self, holdkeeper: &Holdkeeper) -> Vec<Fault> {
        let refuse = |claim: &String| {
            let create = Requests::writes().verb("create").named(claim);
            holdkeeper.proxy().answer(create, 500)
        };
        let faults = self.claims.iter().map(refuse).collect();
        self.create(restore("db", json!({})));
        for claim in &self.claims {
            self.wait_gone(&format!("pvc/{claim}"));
        }
        faults
    }

    /// The UIDs of the set's pods and claims, with a mark on those that are being deleted.
    pub fn identities(&self) -> BTreeSet<(String, bool)> {
        let claims = self.claims.iter().map(|c| self.get(&format!("pvc/{c}")));
        let objects = self.select("pods", "app=db").into_iter().chain(claims);
        objects
            .map(|object| (object.uid().to_owned(), object.is_terminating()))
            .collect()
    }

    /// The volume that a claim is bound to.
    pub fn volume(&self, claim: &str) -> Value {
        let claim = self.get(&format!("pvc/{claim}"));
        self.get(&format!("pv/{}", claim.text("/spec/volumeName")))
    }

    /// From now on, no volume of the set may be given up, and no pod may start on an empty one.
    pub fn guard(&self) {
        let (claims, mut precious) = (self.claims.clone(), HashSet::new());
        let what = "no volume of the set is given up";
        self.cluster.invariant(what, &["pv", "pvc"], move |state| {
            for claim in state.list("pvc") {
                if claim["status"]["phase"] == "Bound" && claims.iter().any(|c| c == claim.name()) {
                    precious.insert(format!("pv/{}", claim.text("/spec/volumeName")));
                }
            }
            let mut volumes = precious.iter().map(|volume| state.find(volume));
            volumes.all(|volume| volume.is_some_and(|volume| !is_doomed(state, volume)))
        });
        let storage = self.cluster.storage();
        let before = storage.mounts().len();
        let what = "no pod starts on an empty volume";
        self.cluster.invariant(what, &["pods"], move |_| {
            let mounts = storage.mounts();
            mounts[before..].iter().all(|mount| !mount.data.is_empty())
        });
    }
}

/// Whether the provisioner may delete a volume as soon as it looks.
fn is_doomed(state: &State, volume: &Value) -> bool {
    let owner = volume.text("/spec/claimRef/uid");
    let is_released = !owner.is_empty() && state.count("pvc", |claim| claim.uid() == owner) == 0;
    volume.is_terminating() || (is_released && reclaim_policy(volume) == "Delete")
}

pub fn reclaim_policy(volume: &Value) -> &str {
    volume.text("/spec/persistentVolumeReclaimPolicy")
}

/// Waits for an entry of `status.waits` that has these words, and returns it.
#[track_caller]
pub fn wait_told(api: &Api, object: &str, words: &str) -> Value {
    eventually(&format!("a wait of {object} says {words:?}"), || {
        let found = api.get(object);
        let mut waits = found.waits().iter();
        waits.find(|wait| wait.to_string().contains(words)).cloned()
    })
}

/// Sets a quota on storage, and waits until it is counted.
pub fn limit_storage(api: &Api, size: &str) {
    api.apply(json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "storage"},
        "spec": {"hard": {"requests.storage": size}},
    }));
    api.wait_until("resourcequota/storage", "is counted", |quota| {
        let status = &quota["status"];
        status["hard"]["requests.storage"] == size && status["used"]["requests.storage"].is_string()
    });
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
