//! The cluster's contents. A real API server stores one sample of each sort, and the rest are copies.

use holdkeeper_e2e::fixtures::{RBD_DRIVER, ceph_storage_class};
use holdkeeper_e2e::{Api, CONTROLLER_NAMESPACE, Manifest, Object, Rig, Value, json, now};

use crate::shape::{self, REPLICAS, SETS_PER_NAMESPACE, Shape};
use crate::stamp::{Stamp, Token, hex, uuid};

/// The annotation in which a Node gives the address that a fence blocks.
const STORAGE_ADDRESSES: &str = "holdkeeper.dev/storage-addresses";
pub const REQUESTED: &str = "update.holdkeeper.dev/requested";
pub const GRANTED: &str = "update.holdkeeper.dev/granted";
const IMAGE: &str = "bbbbbbbb-bbbb-4bbb-8bbb-bbbbbbbbbb";
const IMAGES_PER_NODE: usize = 20;

/// A stored object, and how to copy it.
pub struct Sample {
    pub object: Value,
    pub plural: &'static str,
    pub copies: usize,
    pub tokens: Vec<Token>,
}

impl Sample {
    /// Replaces the sample in etcd with its copies, which is far quicker than creating them.
    pub fn multiply(&self, rig: &Rig) {
        let folder = match self.plural {
            "nodes" => "minions",
            "volumepolicies" => "holdkeeper.dev/volumepolicies",
            plural => plural,
        };
        let key = format!("/registry/{folder}/{}", key_of(&self.object));
        let value = Stamp::new(rig.take_stored(&key), &self.tokens);
        let key = Stamp::new(key, &self.tokens);
        let copies = (0..self.copies).map(|number| (key.copy(number), value.copy(number)));
        rig.store(&copies.collect::<Vec<_>>());
    }
}

/// `namespace/name`, or the name alone.
pub fn key_of(object: &Value) -> String {
    match object.namespace() {
        "" => object.name().to_owned(),
        namespace => format!("{namespace}/{}", object.name()),
    }
}

/// Creates the objects of which there is only one, and returns each with its plural.
pub fn create_singletons(api: &Api) -> Vec<(&'static str, Value)> {
    let fence_class = json!({
        "apiVersion": "csiaddons.openshift.io/v1alpha1",
        "kind": "NetworkFenceClass",
        "metadata": {"name": "rbd"},
        "spec": {"provisioner": RBD_DRIVER, "parameters": {"clusterID": "rook-ceph"}},
    });
    let group = json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "NodeUpdateGroup",
        "metadata": {"name": "all"},
        "spec": {"allNodes": true, "maxUnavailable": "10%", "settle": "1s"},
    });
    vec![
        ("storageclasses", api.create(ceph_storage_class())),
        ("networkfenceclasses", api.create(fence_class)),
        ("nodeupdategroups", api.create(group)),
    ]
}

pub fn create(api: &Api, shape: Shape) -> Vec<Sample> {
    let sample = |manifest: Value| {
        // Copies are numbered so that the first claim of each is its number times the stride.
        let (plural, copies, stride) = match manifest.text("/kind") {
            "Namespace" => (
                "namespaces",
                shape.namespaces(),
                REPLICAS * SETS_PER_NAMESPACE,
            ),
            "Node" => ("nodes", shape.nodes, 1),
            "StatefulSet" => ("statefulsets", shape.sets(), REPLICAS),
            "VolumePolicy" => ("volumepolicies", shape.sets(), REPLICAS),
            "Pod" => ("pods", shape.claims, 1),
            "PersistentVolume" => ("persistentvolumes", shape.claims, 1),
            "PersistentVolumeClaim" => ("persistentvolumeclaims", shape.claims, 1),
            "VolumeAttachment" => ("volumeattachments", shape.claims, 1),
            kind => panic!("no copies are planned of a {kind}"),
        };
        let object = create_with_status(api, &complete(manifest, shape));
        let series = format!("{plural}/{}", object.name());
        let mut tokens = tokens(shape, stride);
        tokens.push(Token::new(object.uid(), move |n| uuid(&series, n)));
        Sample {
            object,
            plural,
            copies,
            tokens,
        }
    };
    let manifests = include_str!("samples.yaml").documents();
    manifests.into_iter().map(sample).collect()
}

/// Creates an object, and then writes the status in its manifest as a second manager.
pub fn create_with_status(api: &Api, manifest: &Value) -> Value {
    let created = api.create(manifest.with(json!({"status": null})));
    let Some(status) = manifest.get("status") else {
        return created;
    };
    let name = format!("{}/{}", manifest.text("/kind"), manifest.name());
    api.within(manifest.namespace()).patch_status(&name, status)
}

/// One more node, with no pods or volumes.
pub fn spare_node(shape: Shape) -> Value {
    let annotations = json!({STORAGE_ADDRESSES: shape::node_address(shape.nodes)});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "spare", "annotations": annotations},
        "status": {"conditions": node_conditions(true, &now())},
    })
}

/// What every pod has.
pub fn common_pod() -> Value {
    include_str!("pod.yaml").document()
}

/// A Node's conditions as a kubelet reports them.
pub fn node_conditions(ready: bool, heartbeat: &str) -> Value {
    let condition = |kind: &str, status: &str| {
        json!({
            "type": kind,
            "status": status,
            "reason": format!("Kubelet{kind}{status}"),
            "message": format!("kubelet reports that {kind} is {status}"),
            "lastHeartbeatTime": heartbeat,
            "lastTransitionTime": if ready { "2026-01-01T00:00:00Z" } else { heartbeat },
        })
    };
    json!([
        condition("MemoryPressure", "False"),
        condition("DiskPressure", "False"),
        condition("PIDPressure", "False"),
        condition("Ready", if ready { "True" } else { "Unknown" }),
    ])
}

/// Adds the parts that are too repetitive for `samples.yaml`.
fn complete(manifest: Value, shape: Shape) -> Value {
    let common = common_pod();
    match manifest.text("/kind") {
        "Pod" => {
            let volumes = [&manifest, &common].map(|pod| pod.items("/spec/volumes"));
            let volumes = json!({"spec": {"volumes": volumes.concat()}});
            common.with(&manifest).with(volumes)
        }
        "StatefulSet" => {
            let spec = common["spec"].with(json!({"nodeName": null}));
            manifest.with(json!({"spec": {"template": {"spec": spec}}}))
        }
        "Node" => {
            let in_use: Vec<_> = (0..shape.claims_per_node())
                .map(|k| format!("kubernetes.io/csi/{RBD_DRIVER}^0001-0009-rook-ceph-0000000000000002-{IMAGE}{k:02}"))
                .collect();
            let attached = |name| json!({"name": name, "devicePath": ""});
            let image = |n| {
                let name = format!("registry.example.invalid/platform/image-{n}");
                let digest = format!("{name}@sha256:{}", hex("digest", n).repeat(2));
                json!({"names": [digest, name + ":1.0"], "sizeBytes": 100_000_000})
            };
            manifest.with(json!({"status": {
                "conditions": node_conditions(true, "2026-01-01T00:00:00Z"),
                "images": (0..IMAGES_PER_NODE).map(image).collect::<Value>(),
                "volumesAttached": in_use.iter().map(attached).collect::<Value>(),
                "volumesInUse": in_use,
            }}))
        }
        _ => manifest,
    }
}

/// Claim `n`, its volume and its pod are on node `n` modulo the number of nodes.
fn tokens(shape: Shape, stride: usize) -> Vec<Token> {
    let of_claim = |text: &str, value: fn(usize, usize) -> String| {
        Token::new(text, move |n| value(n * stride, n * stride % shape.nodes))
    };
    let mut tokens = vec![
        of_claim("team-zzns", |n, _| shape::namespace_of(n / REPLICAS)),
        of_claim("db-zzset-z", |n, _| shape::pod_name(n)),
        of_claim("zzset", |n, _| format!("{:05}", n / REPLICAS)),
        of_claim("zzpod", |n, _| format!("{n:05}")),
        of_claim("worker-zznod", |_, node| shape::node_name(node)),
        of_claim("10.199.199.199", |_, node| shape::node_address(node)),
        of_claim("172.199.199.199", |n, _| shape::address(172, n)),
        of_claim("aaaaaaaa-aaaa-4aaa-8aaa-aaaaaaaaaaaa", |n, _| {
            uuid("persistentvolumeclaims/data-db-zzset-z", n)
        }),
        of_claim("cccccccc-cccc-4ccc-8ccc-cccccccccccc", |n, _| {
            uuid("boot", n)
        }),
        of_claim(&"d".repeat(32), |n, _| hex("id", n)),
        of_claim("eeeeeeee-eeee-4eee-8eee-eeeeeeeeeeee", |n, _| {
            uuid("statefulsets/db-zzset", n / REPLICAS)
        }),
        of_claim("ffffffff-ffff-4fff-8fff-ffffffffffff", |n, _| {
            uuid("replicasets", n / REPLICAS)
        }),
    ];
    tokens.extend((0..shape.claims_per_node()).map(|k| {
        Token::new(&format!("{IMAGE}{k:02}"), move |n| {
            uuid("image", n + k * shape.nodes)
        })
    }));
    tokens
}

/// The ConfigMap that turns on each capability, and has one more flag.
pub fn flags(name: &str, value: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": CONTROLLER_NAMESPACE, "name": "holdkeeper"},
        "data": {
            "volumes.claim-deletion": "true",
            "volumes.usage-source": "kubelet",
            "fencing.power": "if-needed",
            "fencing.medik8s": "true",
            "backups.policies": "true",
            "backups.restore": "true",
            "backups.restore-in-place": "true",
            "backups.retain-contents": "true",
            name: value,
        },
    })
}
