//! `Pod::FROM_PROTOBUF`, which was released. Holdkeeper itself reads only JSON.

use holdkeeper_api::View;
use holdkeeper_api::k8s::Pod;
use holdkeeper_e2e::{Api, Object, Rig, Value, fixtures, json};
use prost::Message;

#[derive(Message)]
struct Envelope {
    #[prost(bytes, tag = 2)]
    object: Vec<u8>,
}

#[track_caller]
fn assert_decoders_agree(api: &Api, name: &str) {
    let pod = format!("pod/{name}");
    let envelope = Envelope::decode(&api.get_protobuf(&pod)[4..]).unwrap();
    let ours = Pod::FROM_PROTOBUF.unwrap()(&envelope.object).unwrap();
    let expected: Pod = serde_json::from_value(api.get(&pod)).unwrap();
    assert_eq!(ours, expected);
    assert_eq!(ours.meta.version, expected.meta.version);
}

fn unbound(name: &str) -> Value {
    let idle = json!({"spec": {"nodeName": null, "schedulerName": "nobody"}});
    fixtures::pod(name, "", &[]).with(idle)
}

#[test]
fn a_pod_is_the_same_in_protobuf_as_in_json() {
    let rig = Rig::start();
    let api = rig.api().within("default");
    let owner = |name: &str, controller: Value| {
        let uid = format!("{name}-uid");
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": uid, "controller": controller})
    };
    let scratch =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    api.create(fixtures::pod("db-0", "node-a", &[]).with(json!({
        "metadata": {
            "labels": {"statefulset.kubernetes.io/pod-name": "db-0", "empty": ""},
            "finalizers": ["example.com/b", "example.com/a"],
            "ownerReferences": [owner("a", json!(null)), owner("db", json!(true)), owner("c", json!(false))],
        },
        "spec": {"volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}},
            {"name": "tmp", "emptyDir": {}},
            {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": scratch}}},
        ]},
    })));
    let variants = [
        json!({}),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "é"}}, "spec": {"nodeName": "a"}}),
        json!({"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}),
        json!({"spec": {"nodeSelector": {"disk": ""}}}),
        json!({"spec": {"affinity": {"podAffinity": {}}}}),
        json!({"spec": {"affinity": {"nodeAffinity": {}}}}),
    ];
    for (number, variant) in variants.into_iter().enumerate() {
        let name = format!("variant-{number}");
        api.create(unbound(&name).with(variant));
        assert_decoders_agree(&api, &name);
    }

    for (phase, ready, since) in [
        ("", "Unknown", json!(null)),
        ("Running", "True", json!("2026-03-01T10:00:07Z")),
        ("Odd", "False", json!("1970-01-01T00:00:00Z")),
        ("Failed", "False", json!("1969-12-31T23:59:00Z")),
    ] {
        let conditions = json!([
            {"type": "Initialized", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"},
            {"type": "Ready", "status": ready, "lastTransitionTime": since, "lastProbeTime": "2026-02-01T00:00:00Z"},
        ]);
        api.patch_status(
            "pod/db-0",
            json!({"phase": phase, "conditions": conditions}),
        );
        assert_decoders_agree(&api, "db-0");
    }
    api.delete("pod/db-0");
    assert_decoders_agree(&api, "db-0");
}
