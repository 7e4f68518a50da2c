//! The planner on an injected clock. Unless a test says otherwise, the StatefulSet `db` has run
//! three pods since time zero, each with a claim of the template `data` at 10Gi.

mod auto_grow;
mod claims;
mod deletion;
mod properties;
mod recreation;
mod restarts;

use std::sync::Arc;

use holdkeeper_api::k8s::{Claim, Pod, StatefulSet, StorageClass};
use holdkeeper_api::volumes::{
    ClaimState, Journal, Policy, PolicyDetails, Recreation, RecreationPhase, Request,
    ResourceQuota, VersionedAnnotation,
};
use holdkeeper_api::{Flags, Labels, Meta, Owner, Plan, Quantity, Step as _, View, Wait};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::observed::{
    CandidateClaim, ClaimUsers, EvictionState, Observed, ObservedRecreation, PodManagement,
    PolicyObjects,
};
use crate::step::Step;
use crate::usage::tracker::Assessments;

const NOW: i64 = 10_000;

/// A named change to a [`World`], as a row of a table.
type Edit = fn(&mut World);

/// One namespace, of which the cache and live reads show the same.
#[derive(Clone, Debug)]
struct World {
    policy: Policy,
    other_policies: Vec<Policy>,
    sets: Vec<StatefulSet>,
    template_metadata: Meta,
    claims: Vec<Claim>,
    pods: Vec<Pod>,
    quotas: Vec<ResourceQuota>,
    journal: Option<Journal>,
    expandable: bool,
    pod_management: PodManagement,
    flags: Flags,
    usage: Option<Result<Assessments, Wait>>,
}

impl World {
    fn new(spec: Value) -> Self {
        Self {
            policy: policy("db", 100, spec),
            other_policies: Vec::new(),
            sets: vec![set("db", "data")],
            template_metadata: decode(json!({"name": "data"})),
            claims: (0..3)
                .map(|ordinal| claim(&format!("data-db-{ordinal}")))
                .collect(),
            pods: (0..3).map(pod).collect(),
            quotas: Vec::new(),
            journal: None,
            expandable: true,
            pod_management: PodManagement::Parallel,
            flags: Flags::default(),
            usage: None,
        }
    }

    fn growing_to(size: &str) -> Self {
        Self::new(json!({"claims": [{"templateName": "data", "size": size}]}))
    }

    fn after(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn limit(&mut self, resource: &str, room: &str) {
        self.quotas.push(decode(
            json!({"metadata": {"name": "q"}, "status": {"hard": {resource: room}}}),
        ));
    }

    /// Journals the re-creation of `db` at 20Gi.
    fn open_journal(&mut self, phase: RecreationPhase) {
        let recreation = Recreation {
            phase,
            old_uid: "db".into(),
            namespace_uid: "ns".into(),
            revision: "r1".into(),
            templates: decode(json!([{"name": "data", "size": "20Gi"}])),
        };
        self.journal = Some(decode(
            json!({"metadata": {"name": "journal", "annotations": {
                Journal::NAMESPACE: "ns",
                Journal::STATEFUL_SET: "db",
                Journal::POLICY: "db",
                Recreation::ANNOTATION: recreation.encode(),
            }}}),
        ));
    }

    fn observed(&self) -> Observed {
        let db = self.sets.iter().find(|set| set.name() == "db");
        let mut policies = [vec![self.policy.clone()], self.other_policies.clone()].concat();
        policies.sort_by_key(super::creation_order);
        let candidate = |claim: &Claim| CandidateClaim {
            claim: Arc::new(claim.clone()),
            sets: shared(
                self.sets
                    .iter()
                    .filter(|set| set.template_of(claim.name()).is_some()),
            ),
            pods: shared(
                self.pods
                    .iter()
                    .filter(|pod| pod.claims.contains(&claim.key().name)),
            ),
        };
        let class = StorageClass {
            allow_volume_expansion: self.expandable,
            ..StorageClass::default()
        };
        let mut objects = PolicyObjects {
            set: db
                .filter(|_| self.policy.spec.stateful_set_name.is_some())
                .cloned()
                .map(Arc::new),
            claims: self.claims.iter().map(candidate).collect(),
            policies: shared(&policies),
            classes: [("standard".into(), Arc::new(class))].into(),
            quotas: shared(&self.quotas),
            journals: shared(&self.journal),
            pods: shared(&self.pods),
            usage: self.usage.clone(),
            backup_schedule: self.policy.spec.backup_before_resize.as_ref().map(|_| {
                Err(crate::reasons::SCHEDULE_MISSING.wait(self.policy.object_ref(), "none"))
            }),
            ..PolicyObjects::default()
        };
        if super::needs_template_metadata(&self.policy, &objects) {
            objects.template_metadata = vec![self.template_metadata.clone()];
        }
        let observed = |journal: &Journal| ObservedRecreation {
            journal: journal.clone(),
            set: db.cloned(),
            pods: Ok(shared(&self.pods)),
        };
        let restart = self.policy.status.details.restarting.as_ref();
        let evicted = restart.is_some_and(|restart| {
            self.pods
                .iter()
                .all(|pod| pod.meta.uid != restart.uid || pod.meta.is_terminating())
        });
        Observed {
            policy: Some((Arc::new(self.policy.clone()), Ok(objects))),
            recreations: self.journal.iter().map(observed).collect(),
            eviction: if evicted {
                EvictionState::Done(self.pod_management)
            } else {
                EvictionState::Pending
            },
            users: super::deletes_claims_now(&self.policy, &self.flags).then(|| ClaimUsers {
                pods: self.pods.clone(),
                sets: self.sets.clone(),
                journals: self.journal.iter().cloned().collect(),
                policies,
            }),
        }
    }

    fn plan(&self) -> Plan<Step> {
        super::plan(&self.observed(), &self.flags, at(NOW))
    }

    /// Each step, as `subject: what it does`.
    fn steps(&self) -> Vec<String> {
        let describe = |step: &Step| format!("{}: {step}", step.subject().key.name);
        self.plan().steps.iter().map(describe).collect()
    }

    fn waits(&self) -> Vec<Wait> {
        self.plan().reports[0].status(at(NOW)).standing.waits
    }

    /// The message of the first wait with this reason.
    fn message_of(&self, reason: &str) -> Option<String> {
        let wait = self.waits().into_iter().find(|wait| wait.reason == reason);
        wait.map(|wait| wait.message.clone())
    }

    /// The reason of the Ready condition.
    fn reason(&self) -> String {
        let standing = self.plan().reports[0].status(at(NOW)).standing;
        standing.condition("Ready").unwrap().reason.to_string()
    }

    fn details(&self) -> PolicyDetails {
        decode(self.plan().reports[0].status(at(NOW)).details)
    }

    fn state_of(&self, claim: &str) -> Option<ClaimState> {
        let mut claims = self.details().claims.into_iter().map(|it| it.status);
        claims
            .find(|listed| listed.name == claim)
            .map(|listed| listed.state)
    }
}

fn decode<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn shared<'a, T: Clone + 'a>(objects: impl IntoIterator<Item = &'a T>) -> Vec<Arc<T>> {
    objects.into_iter().cloned().map(Arc::new).collect()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn size(text: &str) -> Quantity {
    text.parse().unwrap()
}

/// An object's UID is its name.
fn metadata(name: &str, labels: &Value) -> Value {
    json!({"namespace": "ns", "name": name, "uid": name, "resourceVersion": "1", "labels": labels})
}

/// A policy for `db`, unless it has a selector.
fn policy(name: &str, created: i64, mut spec: Value) -> Policy {
    if spec["claimSelector"].is_null() {
        spec["statefulSetName"] = json!("db");
    }
    let mut policy: Policy = decode(json!({"metadata": metadata(name, &json!({})), "spec": spec}));
    policy.meta.created = at(created).into();
    policy
}

fn set(name: &str, template: &str) -> StatefulSet {
    decode(json!({
        "metadata": metadata(name, &json!({})),
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": {"app": name}},
            "volumeClaimTemplates": [{"metadata": {"name": template}, "spec": {"resources": {"requests": {"storage": "10Gi"}}}}],
        },
        "status": {"updateRevision": "r1"},
    }))
}

fn claim(name: &str) -> Claim {
    decode(json!({
        "metadata": metadata(name, &json!({"app": "db"})),
        "spec": {"storageClassName": "standard", "resources": {"requests": {"storage": "10Gi"}}},
        "status": {"phase": "Bound", "capacity": {"storage": "10Gi"}},
    }))
}

fn pod(ordinal: u32) -> Pod {
    let labels = json!({"app": "db", "controller-revision-hash": "r1"});
    let mut pod: Pod = decode(json!({
        "metadata": metadata(&format!("db-{ordinal}"), &labels),
        "spec": {"volumes": [{"persistentVolumeClaim": {"claimName": format!("data-db-{ordinal}")}}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }));
    own(&mut pod.meta, "db");
    pod
}

fn own(meta: &mut Meta, controller: &str) {
    let owner = Owner {
        uid: controller.into(),
        name: controller.into(),
        controller: true,
        ..Owner::default()
    };
    meta.lifecycle.edit(|it| it.owners = vec![owner]);
}

/// Sets or removes one key.
fn put(labels: &mut Labels, key: &str, value: Option<&str>) {
    let others = labels.iter().filter(|(other, _)| *other != key);
    *labels = others.chain(value.map(|value| (key, value))).collect();
}

/// Holdkeeper asked for a size, so many seconds ago.
fn requested(claim: &mut Claim, wanted: &str, ago: i64) {
    claim.requested = size(wanted);
    let record = Request {
        size: Some(claim.requested),
        at: at(NOW - ago),
    };
    put(
        &mut claim.meta.annotations,
        Request::ANNOTATION,
        Some(&record.encode()),
    );
}

/// The resizer has accepted the present request, and reports this status.
fn set_resize_status(claim: &mut Claim, status: &str) {
    claim.allocated = claim.requested;
    claim.resize_status = Some(status.into());
}

/// The volume grew to 20Gi so many seconds ago, and its file system has not.
fn awaiting_node(claim: &mut Claim, ago: i64) {
    requested(claim, "20Gi", ago);
    set_resize_status(claim, "NodeResizePending");
    claim.conditions =
        decode(json!([{"type": "FileSystemResizePending", "lastTransitionTime": at(NOW - ago)}]));
}

fn grown(claim: &mut Claim, to: &str) {
    (claim.requested, claim.capacity) = (size(to), size(to));
    (claim.resize_status, claim.conditions) = (None, Box::default());
}
