//! A model of the API server, and of the controllers that act on claims, volumes and pods. Each call
//! of `turn` is one write, so a test chooses how they interleave.
//!
//! The rules follow kube-controller-manager's `persistentvolume`, `pvcprotection` and `statefulset`
//! controllers, and external-provisioner.

use std::collections::{BTreeMap, BTreeSet};

use holdkeeper_api::k8s::{Claim, Pod, StatefulSet, Volume};
use holdkeeper_api::{Key, Kind, Target, View};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "shop";
pub const EMPTY: &str = "empty";
const PROTECTION: &str = "kubernetes.io/pvc-protection";

/// The objects by kind and name. Names are unique across namespaces here.
#[derive(Clone, Default)]
pub struct Cluster {
    objects: BTreeMap<(&'static str, String), Value>,
    version: u64,
    /// What each volume holds.
    pub data: BTreeMap<String, String>,
    /// What the destroyed volumes held.
    pub destroyed: BTreeSet<String>,
    /// What each pod found on its volume, in the order of their starts.
    pub starts: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Controller {
    Claims,
    Volumes,
    StatefulSets,
    Pods,
}

impl Controller {
    pub const ALL: [Self; 4] = [Self::Claims, Self::Volumes, Self::StatefulSets, Self::Pods];
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn is_terminating(object: &Value) -> bool {
    !text(object, "/metadata/deletionTimestamp").is_empty()
}

impl Cluster {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.name, name.to_owned()))
    }

    pub fn list(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        let of_kind = self
            .objects
            .iter()
            .filter(move |((it, _), _)| *it == kind.name);
        of_kind.map(|(_, object)| object)
    }

    pub fn view<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Option<T> {
        self.get(kind, name).map(|it| T::deserialize(it).unwrap())
    }

    pub fn views<T: View>(&self) -> Vec<T> {
        self.list(T::KIND)
            .map(|it| T::deserialize(it).unwrap())
            .collect()
    }

    /// Whether the object has the UID and the version of `target`.
    pub fn matches(&self, target: &Target) -> bool {
        self.get(target.kind, &target.key.name).is_some_and(|it| {
            it["metadata"]["uid"] == json!(target.uid)
                && it["metadata"]["resourceVersion"] == json!(target.version)
        })
    }

    pub fn create(&mut self, kind: Kind, key: &Key, manifest: &Value) -> bool {
        if self.get(kind, &key.name).is_some() {
            return false;
        }
        let finalizers = Vec::from_iter((kind == Claim::KIND).then_some(PROTECTION));
        let mut object = json!({"metadata": {
            "name": key.name, "namespace": key.namespace, "uid": format!("uid-{}", self.version),
            "generation": 1, "finalizers": finalizers,
        }});
        json_patch::merge(&mut object, manifest);
        self.store(kind, object);
        true
    }

    pub fn patch(&mut self, kind: Kind, name: &str, patch: &Value) {
        let Some(old) = self.get(kind, name) else {
            return;
        };
        let mut object = old.clone();
        json_patch::merge(&mut object, patch);
        if object["spec"] != old["spec"] {
            object["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().unwrap() + 1);
        }
        if object != *old {
            self.store(kind, object);
        }
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        self.patch(
            kind,
            name,
            &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        );
    }

    fn store(&mut self, kind: Kind, mut object: Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let key = (kind.name, name(&object).to_owned());
        if is_terminating(&object) && object["metadata"]["finalizers"] == json!([]) {
            self.objects.remove(&key);
        } else {
            self.objects.insert(key, object);
        }
    }

    /// Lets a controller act on the first object, from `offset` on, that needs it.
    pub fn turn(&mut self, controller: Controller, offset: usize) {
        let (kind, sync): (_, fn(&mut Self, &Value)) = match controller {
            Controller::Claims => (Claim::KIND, Self::sync_claim),
            Controller::Volumes => (Volume::KIND, Self::sync_volume),
            Controller::StatefulSets => (StatefulSet::KIND, Self::sync_set),
            Controller::Pods => (Pod::KIND, Self::sync_pod),
        };
        let mut objects: Vec<_> = self.list(kind).cloned().collect();
        let offset = offset.checked_rem(objects.len()).unwrap_or_default();
        objects.rotate_left(offset);
        let before = self.version;
        for object in &objects {
            if self.version == before {
                sync(self, object);
            }
        }
    }

    fn sync_claim(&mut self, claim: &Value) {
        let (name, uid) = (name(claim), text(claim, "/metadata/uid"));
        if is_terminating(claim) {
            let holds =
                |pod: &Value| claim_of(pod) == name && !text(pod, "/spec/nodeName").is_empty();
            if !self.list(Pod::KIND).any(holds) {
                let mut finalizers = claim["metadata"]["finalizers"].as_array().unwrap().clone();
                finalizers.retain(|it| it != PROTECTION);
                self.patch(
                    Claim::KIND,
                    name,
                    &json!({"metadata": {"finalizers": finalizers}}),
                );
            }
            return;
        }
        let wanted = text(claim, "/spec/volumeName");
        let volume = self.list(Volume::KIND).find(|volume| {
            let holder = text(volume, "/spec/claimRef/uid");
            text(volume, "/spec/claimRef/name") == name
                && (holder.is_empty() || holder == uid)
                && (wanted.is_empty() || wanted == self::name(volume))
        });
        let Some(volume) = volume.cloned() else {
            match text(claim, "/status/phase") {
                "Bound" => self.patch(Claim::KIND, name, &json!({"status": {"phase": "Lost"}})),
                "" if wanted.is_empty() => self.provision(claim),
                _ => {}
            }
            return;
        };
        let volume_name = self::name(&volume);
        match (
            text(claim, "/status/phase"),
            text(&volume, "/spec/claimRef/uid"),
        ) {
            ("Bound", "") => self.patch(Claim::KIND, name, &json!({"status": {"phase": "Lost"}})),
            ("Bound" | "Lost", _) => {}
            (_, "") => self.patch(
                Volume::KIND,
                volume_name,
                &json!({"spec": {"claimRef": {"uid": uid}}}),
            ),
            _ if text(&volume, "/status/phase") != "Bound" => {
                self.patch(
                    Volume::KIND,
                    volume_name,
                    &json!({"status": {"phase": "Bound"}}),
                );
            }
            _ => {
                let status = json!({"phase": "Bound", "capacity": volume["spec"]["capacity"]});
                let bound = json!({"spec": {"volumeName": volume_name}, "status": status});
                self.patch(Claim::KIND, name, &bound);
            }
        }
    }

    fn provision(&mut self, claim: &Value) {
        let uid = text(claim, "/metadata/uid");
        let volume = json!({"spec": {
            "storageClassName": "disk",
            "accessModes": ["ReadWriteOnce"],
            "capacity": claim["spec"]["resources"]["requests"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": NAMESPACE, "name": name(claim), "uid": uid},
        }});
        let key = Key::cluster(format!("pv-{uid}"));
        let source = text(claim, "/spec/dataSource/name");
        if self.create(Volume::KIND, &key, &volume) {
            let data = if source.is_empty() { EMPTY } else { source };
            self.data.insert(key.name.into(), data.to_owned());
        }
    }

    fn sync_volume(&mut self, volume: &Value) {
        let (name, holder) = (name(volume), text(volume, "/spec/claimRef/uid"));
        let claim = self.get(Claim::KIND, text(volume, "/spec/claimRef/name"));
        let phase = match claim {
            _ if holder.is_empty() => "Available",
            Some(claim) if claim["metadata"]["uid"] == holder => return,
            _ => "Released",
        };
        if text(volume, "/status/phase") != phase {
            self.patch(Volume::KIND, name, &json!({"status": {"phase": phase}}));
        } else if phase == "Released" && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        {
            self.destroyed.extend(self.data.remove(name));
            self.delete(Volume::KIND, name);
        }
    }

    fn sync_set(&mut self, set: &Value) {
        let replicas = set["spec"]["replicas"].as_u64().unwrap();
        let deletes = set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
        let before = self.version;
        // As under `OrderedReady`, two crashing pods keep any from being removed.
        let is_stuck = self
            .list(Pod::KIND)
            .filter(|it| it["status"]["conditions"] == json!([]))
            .count()
            > 1;
        for ordinal in 0..4 {
            let (pod, claim) = (format!("db-{ordinal}"), format!("data-db-{ordinal}"));
            match (self.get(Pod::KIND, &pod), self.get(Claim::KIND, &claim)) {
                _ if self.version > before => {}
                (Some(found), _) if ordinal >= replicas && !is_terminating(found) && !is_stuck => {
                    self.delete(Pod::KIND, &pod);
                    if deletes {
                        self.delete(Claim::KIND, &claim);
                    }
                }
                (None, None) if ordinal < replicas => {
                    let template = &set["spec"]["volumeClaimTemplates"][0];
                    let manifest =
                        json!({"metadata": {"labels": {"app": "db"}}, "spec": template["spec"]});
                    self.create(Claim::KIND, &Key::new(NAMESPACE, claim), &manifest);
                }
                (None, Some(found)) if ordinal < replicas && !is_terminating(found) => {
                    let manifest = json!({
                        "metadata": {"finalizers": ["kubelet"], "ownerReferences": [{"uid": set["metadata"]["uid"], "controller": true}]},
                        "spec": {"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]},
                    });
                    self.create(Pod::KIND, &Key::new(NAMESPACE, pod), &manifest);
                }
                // It also creates the missing claim of a Pending pod.
                (Some(found), None)
                    if text(found, "/spec/nodeName").is_empty() && !is_terminating(found) =>
                {
                    let manifest = json!({"spec": set["spec"]["volumeClaimTemplates"][0]["spec"]});
                    self.create(Claim::KIND, &Key::new(NAMESPACE, claim), &manifest);
                }
                _ => {}
            }
        }
    }

    fn sync_pod(&mut self, pod: &Value) {
        if is_terminating(pod) {
            return self.patch(
                Pod::KIND,
                name(pod),
                &json!({"metadata": {"finalizers": []}}),
            );
        }
        let claim = self.get(Claim::KIND, claim_of(pod));
        let claim = claim.filter(|it| it["status"]["phase"] == "Bound" && !is_terminating(it));
        if let Some(claim) = claim.filter(|_| text(pod, "/spec/nodeName").is_empty()) {
            self.starts
                .push(self.data[text(claim, "/spec/volumeName")].clone());
            let ready = json!([{"type": "Ready", "status": "True"}]);
            self.patch(
                Pod::KIND,
                name(pod),
                &json!({"spec": {"nodeName": "a"}, "status": {"conditions": ready}}),
            );
        }
    }

    /// What the claim's volume holds, if it is bound.
    pub fn data_of(&self, claim: &str) -> Option<&str> {
        let claim = self
            .get(Claim::KIND, claim)
            .filter(|it| it["status"]["phase"] == "Bound")?;
        self.data
            .get(text(claim, "/spec/volumeName"))
            .map(String::as_str)
    }
}

fn claim_of(pod: &Value) -> &str {
    text(pod, "/spec/volumes/0/persistentVolumeClaim/claimName")
}
