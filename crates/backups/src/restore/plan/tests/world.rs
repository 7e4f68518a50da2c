//! A StatefulSet `db` of two replicas with a backup, and Holdkeeper's side of the model: what it
//! observes, and what its steps do.

use std::sync::Arc;

use holdkeeper_api::backups::{VolumeRestore, VolumeSnapshot, keys};
use holdkeeper_api::k8s::{Claim, ClaimPhase, Node, Pod, SECRET, StatefulSet, Volume};
use holdkeeper_api::{Area, Flags, Key, Step as _, Target, View};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::{Value, json};

use super::cluster::{Cluster, Controller, NAMESPACE, text};
use crate::catalog::Catalog;
use crate::restore::choice::Sets;
use crate::restore::journal::Journal;
use crate::restore::live::LiveVolume;
use crate::restore::observed::Observed;
use crate::restore::plan::plan;
use crate::restore::record::{Body, Record};
use crate::restore::step::{Action, Check, Step};

pub const CLAIMS: [&str; 2] = ["data-db-0", "data-db-1"];
pub const OLD: [&str; 2] = ["old-0", "old-1"];
pub const RESTORED: [&str; 2] = ["snapshot-0", "snapshot-1"];
const SLOT: &str = "2026-01-01T00:00:00Z";

pub struct World {
    pub cluster: Cluster,
    pub flags: Flags,
    pub now: Timestamp,
    pub namespace_uid: &'static str,
}

/// What is left of one reconcile, one request at a time.
pub enum Request {
    Check(Check, Target),
    Write(Step),
    Status(Target, Value),
}

pub fn flags(dry_run: bool) -> Flags {
    let dry_run = if dry_run { "true" } else { "false" };
    Flags::from([
        ("backups.restore", "true"),
        ("backups.restore-in-place", "true"),
        ("backups.dry-run", dry_run),
    ])
}

impl World {
    /// The pods run, and the VolumeRestore `r` has just been created.
    pub fn new(when_scaled: &str) -> Self {
        let mut world = Self {
            cluster: Cluster::default(),
            flags: flags(false),
            now: "2026-01-02T00:00:00Z".parse().unwrap(),
            namespace_uid: "first",
        };
        let claim =
            json!({"storageClassName": "disk", "resources": {"requests": {"storage": "1Gi"}}});
        let set = json!({"spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "db"}},
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }});
        world.create(StatefulSet::KIND, "db", &set);
        world.settle();
        for (volume, data) in world.cluster.data.values_mut().zip(OLD) {
            data.clone_into(volume);
        }
        world.cluster.starts.clear();
        for (claim, name) in CLAIMS.into_iter().zip(RESTORED) {
            let snapshot = json!({
                "metadata": {"labels": {keys::SCHEDULE: "nightly"}, "annotations": {keys::SLOT: SLOT}},
                "spec": {"source": {"persistentVolumeClaimName": claim}},
                "status": {"readyToUse": true},
            });
            world.create(VolumeSnapshot::KIND, name, &snapshot);
        }
        let spec = json!({"statefulSetName": "db", "from": {"scheduleName": "nightly"}, "existingClaims": "Replace"});
        world.create(VolumeRestore::KIND, "r", &json!({"spec": spec}));
        world
    }

    pub fn create(&mut self, kind: holdkeeper_api::Kind, name: &str, manifest: &Value) {
        self.cluster
            .create(kind, &Key::new(NAMESPACE, name), manifest);
    }

    pub fn set_spec(&mut self, spec: &Value) {
        self.cluster
            .patch(VolumeRestore::KIND, "r", &json!({"spec": spec}));
    }

    pub fn scale(&mut self, replicas: u32) {
        self.cluster.patch(
            StatefulSet::KIND,
            "db",
            &json!({"spec": {"replicas": replicas}}),
        );
    }

    pub fn phase(&self) -> &str {
        self.cluster
            .get(VolumeRestore::KIND, "r")
            .map_or("", |it| text(it, "/status/phase"))
    }

    pub fn reasons(&self) -> Vec<String> {
        let restore = self.cluster.view::<VolumeRestore>(VolumeRestore::KIND, "r");
        let waits = restore.into_iter().flat_map(|it| it.status.standing.waits);
        waits.map(|wait| wait.reason.to_string()).collect()
    }

    pub fn journal(&self) -> Option<Journal> {
        records::<Journal>(&self.cluster)
            .first()?
            .body()
            .ok()
            .cloned()
    }

    pub fn data(&self) -> [&str; 2] {
        CLAIMS.map(|claim| self.cluster.data_of(claim).unwrap_or_default())
    }

    /// Plans from `cache`, and from the present state for what the controller reads live.
    pub fn reconcile(&self, cache: &Cluster) -> Vec<Request> {
        let plan = plan(&self.observe(cache), &self.flags, self.now);
        let mode = Area::Backups.mode(&self.flags);
        let mut requests = Vec::new();
        for step in plan.steps.into_iter().filter(|it| mode.allows(it.effect())) {
            requests.extend(
                step.checks
                    .iter()
                    .map(|it| Request::Check(it.clone(), step.subject())),
            );
            requests.push(Request::Write(step));
        }
        for report in plan
            .reports
            .iter()
            .filter(|it| it.kind == VolumeRestore::KIND)
        {
            let target = Target::new(report.kind, &report.meta);
            requests.push(Request::Status(target, json!(report.status(self.now))));
        }
        requests.reverse();
        requests
    }

    fn observe(&self, cache: &Cluster) -> Observed {
        let live = &self.cluster;
        let claims: Vec<_> = cache.views::<Claim>().into_iter().map(Arc::new).collect();
        let snapshots: Vec<_> = cache
            .views::<VolumeSnapshot>()
            .into_iter()
            .map(Arc::new)
            .collect();
        let sets = Sets {
            sets: cache.views().into_iter().map(Arc::new).collect(),
            claims: claims.iter().map(|it| it.name().into()).collect(),
        };
        let journal = records(live).pop();
        let kept = records(if journal.is_some() { live } else { cache });
        let ready = json!({"metadata": {"name": "a"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let mut observed = Observed {
            key: Key::new(NAMESPACE, "r"),
            restore: cache.view(VolumeRestore::KIND, "r").map(Arc::new),
            journal,
            kept: kept.into_iter().map(Arc::new).collect(),
            cached_set: sets.sets.first().cloned(),
            runs: Some((Catalog::new("nightly", &snapshots, &[]), sets)),
            snapshots: snapshots
                .iter()
                .map(|it| (it.name().into(), it.clone()))
                .collect(),
            classes: [("disk".into(), StorageClass::default())].into(),
            nodes: vec![Arc::new(serde_json::from_value::<Node>(ready).unwrap())],
            live_set: live.view(StatefulSet::KIND, "db"),
            claims: claims
                .iter()
                .map(|it| (it.name().into(), it.clone()))
                .collect(),
            namespace_uid: Some(self.namespace_uid.into()),
            ..Observed::default()
        };
        for pod in cache.views::<Pod>() {
            observed
                .users
                .entry(pod.claims[0].clone())
                .or_default()
                .push(pod.into());
        }
        let recorded = observed
            .kept
            .iter()
            .flat_map(|it| it.body().map(|kept| kept.volumes.clone()));
        observed.volumes = recorded.flatten().map(|it| (it.name, None)).collect();
        let volumes = live.views::<LiveVolume>().into_iter();
        observed
            .volumes
            .extend(volumes.map(|it| (it.name().into(), Some(it))));
        observed
    }

    /// Sends the next request. After a check that fails, its step's requests are dropped.
    pub fn send_next(&mut self, requests: &mut Vec<Request>) {
        match requests.pop() {
            Some(Request::Check(check, subject)) if !self.holds(&check) => {
                requests.retain(|other| match other {
                    Request::Check(_, other) => *other != subject,
                    Request::Write(step) => step.subject != subject,
                    Request::Status(..) => true,
                });
            }
            Some(Request::Write(step)) => self.write(&step),
            Some(Request::Status(target, status)) => self.write_status(&target, &status),
            _ => {}
        }
    }

    fn holds(&self, check: &Check) -> bool {
        let cluster = &self.cluster;
        let claim = |key: &Key| cluster.view::<Claim>(Claim::KIND, &key.name);
        match check {
            Check::Unchanged(target) => cluster.matches(target),
            Check::SnapshotReady(key, _) => cluster.get(VolumeSnapshot::KIND, &key.name).is_some(),
            Check::ClaimGone(key, uid) => claim(key).is_none_or(|it| it.meta.uid != *uid),
            Check::SuccessorBound(key, _) => {
                claim(key).is_some_and(|it| it.phase == ClaimPhase::Bound)
            }
            Check::Unused(..) => cluster.list(Pod::KIND).next().is_none(),
            Check::Admitted(_) => true,
        }
    }

    fn write(
        &mut self,
        Step {
            subject, action, ..
        }: &Step,
    ) {
        let (kind, name) = (subject.kind, subject.key.name.as_str());
        match action {
            Action::Create(manifest) => drop(self.cluster.create(kind, &subject.key, manifest)),
            _ if !self.cluster.matches(subject) => {}
            Action::Patch(patch) | Action::Scale(patch) => self.cluster.patch(kind, name, patch),
            Action::Delete => self.cluster.delete(kind, name),
            Action::Status(status) => self.write_status(subject, &json!(status.1)),
        }
    }

    fn write_status(&mut self, target: &Target, status: &Value) {
        let stored = self
            .cluster
            .get(target.kind, "r")
            .filter(|_| self.cluster.matches(target));
        let Some(stored) = stored else {
            return;
        };
        // As a merge patch that replaces the whole status.
        let fields = stored["status"].as_object().into_iter().flatten();
        let mut patch: serde_json::Map<_, _> =
            fields.map(|(key, _)| (key.clone(), Value::Null)).collect();
        patch.extend(status.as_object().unwrap().clone());
        self.cluster
            .patch(target.kind, "r", &json!({"status": patch}));
    }

    /// Lets everyone act on fresh state, until nothing changes or `is_far_enough`.
    pub fn run_until(&mut self, is_far_enough: impl Fn(&Self) -> bool) {
        for _ in 0..500 {
            let before = self.cluster.version();
            let mut requests = self.reconcile(&self.cluster);
            while !requests.is_empty() && !is_far_enough(self) {
                self.send_next(&mut requests);
            }
            if is_far_enough(self) {
                return;
            }
            for controller in Controller::ALL.repeat(3) {
                self.cluster.turn(controller, 0);
            }
            if self.cluster.version() == before {
                return;
            }
        }
        panic!(
            "it never settles, in the phase {}: {:?}",
            self.phase(),
            self.reasons()
        );
    }

    pub fn settle(&mut self) {
        self.run_until(|_| false);
    }

    pub fn advance(&mut self, hours: i64) {
        self.now += SignedDuration::from_hours(hours);
    }

    /// The volumes that are set to `Retain`, by what they hold.
    pub fn retained(&self) -> Vec<&str> {
        let volumes = self.cluster.list(Volume::KIND);
        let retained = volumes.filter(|it| it["spec"]["persistentVolumeReclaimPolicy"] == "Retain");
        let mut data: Vec<_> = retained
            .map(|it| &*self.cluster.data[text(it, "/metadata/name")])
            .collect();
        data.sort_unstable();
        data
    }
}

fn records<T: Body>(cluster: &Cluster) -> Vec<Record<T>> {
    let is_ours =
        |it: &&Value| it["metadata"]["labels"]["backups.holdkeeper.dev/record"] == T::NAME;
    let records = cluster.list(SECRET).filter(is_ours);
    records
        .map(|it| serde_json::from_value(it.clone()).unwrap())
        .collect()
}
