//! Objects that many scenarios start from. Adjust one with [`Object::with`](crate::Object::with).

use serde_json::{Value, json};

/// The driver of [`storage_class`].
pub const DRIVER: &str = "csi.example.com";
/// The driver of [`ceph_storage_class`].
pub const RBD_DRIVER: &str = "rook-ceph.rbd.csi.ceph.com";
/// The driver of CephFS beside it.
pub const CEPHFS_DRIVER: &str = "rook-ceph.cephfs.csi.ceph.com";
/// The class that [`claim`] and [`stateful_set`] ask for.
pub const CLASS: &str = "standard";
/// The label that gives a Node's zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// The StorageClass [`CLASS`], which allows expansion.
pub fn storage_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": CLASS},
        "provisioner": DRIVER,
        "allowVolumeExpansion": true,
    })
}

/// The StorageClass [`CLASS`] as Rook would set it up for RBD.
pub fn ceph_storage_class() -> Value {
    let mut class = storage_class();
    class["provisioner"] = RBD_DRIVER.into();
    class["parameters"] = json!({
        "clusterID": "rook-ceph",
        "pool": "rbd",
        "csi.storage.k8s.io/provisioner-secret-name": "rook-csi-rbd-provisioner",
        "csi.storage.k8s.io/provisioner-secret-namespace": "rook-ceph",
    });
    class
}

/// A ReadWriteOnce claim of [`CLASS`].
pub fn claim(name: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": CLASS, "resources": {"requests": {"storage": size}}},
    })
}

/// A [`claim`] that is filled from a VolumeSnapshot.
pub fn claim_from(name: &str, size: &str, snapshot: &str) -> Value {
    let mut claim = claim(name, size);
    claim["spec"]["dataSource"] =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot});
    claim
}

/// A StatefulSet labelled `app: <name>`, with a claim template for each name and size. Its pods start
/// in parallel, which is quicker.
pub fn stateful_set(name: &str, replicas: u32, templates: &[(&str, &str)]) -> Value {
    let templates: Vec<_> = templates
        .iter()
        .map(|(name, size)| claim(name, size))
        .collect();
    let mut set = deployment(name, replicas);
    set["kind"] = "StatefulSet".into();
    set["spec"]["serviceName"] = name.into();
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    set["spec"]["volumeClaimTemplates"] = templates.into();
    set
}

/// A Deployment labelled `app: <name>`.
pub fn deployment(name: &str, replicas: u32) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers()}},
        },
    })
}

/// A pod labelled `app: <name>` that has no owner, is bound to a Node and mounts some claims.
pub fn pod(name: &str, node: &str, claims: &[&str]) -> Value {
    let volumes: Vec<_> = claims
        .iter()
        .map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"nodeName": node, "containers": containers(), "volumes": volumes},
    })
}

/// A PodDisruptionBudget for the pods labelled `app: <app>`, under the same name.
pub fn disruption_budget(app: &str, min_available: u32) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}},
    })
}

/// The configuration of Holdkeeper's webhook, for a process that listens outside the cluster.
pub fn webhook_configuration(host: &str, port: u16) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "holdkeeper"},
        "webhooks": [{
            "name": "statefulsets.volumes.holdkeeper.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{host}:{port}/mutate-statefulsets")},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["statefulsets"]}],
        }],
    })
}

fn containers() -> Value {
    json!([{"name": "main", "image": "example.invalid/app:1"}])
}
