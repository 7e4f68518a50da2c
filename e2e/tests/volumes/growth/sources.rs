//! The kubelets and Prometheus, working and failing.

use std::fmt::Write as _;

use holdkeeper_e2e::{KubeletReply, KubeletServer, Prometheus};

use super::*;

/// Includes pvc-autoresizer#331, where one departing node stopped all growth.
#[test]
fn a_faulty_kubelet_affects_only_its_own_claims() {
    let cluster = Cluster::start();
    let faults = [
        ("hangs", KubeletReply::Hang, "no complete answer within 2s"),
        (
            "babbles",
            KubeletReply::Body("<html>".into()),
            "not a summary",
        ),
        ("floods", KubeletReply::Endless, "larger than"),
        ("redirects", KubeletReply::Status(302), "302"),
    ];
    let nodes = ["hangs", "babbles", "floods", "redirects", "sound", "lies"];
    prepare(&cluster, &nodes);
    for node in nodes {
        lone_claim(&cluster, node, node, json!({}));
    }
    wait_running(&cluster);
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[("volumes.usage-interval", "300ms")]);
    for (node, fault, _) in &faults {
        usage.set_fault(node, Some(fault.clone()));
    }
    usage.set_fault("lies", Some(KubeletReply::Body("{}".into())));
    usage.fill("sound", 99);
    let holdkeeper = start(&cluster);
    wait_capacity(&cluster, "sound", "13Gi");
    for (node, _, cause) in faults {
        wait_message(&cluster, node, "UsageUnknown", cause);
    }
    usage.set_fault("floods", Some(KubeletReply::Status(500)));

    // A node says that another node's claim is full, under its own pod and under the real one.
    for second in 0..3 {
        let full = json!({"time": format!("2026-01-01T00:00:0{second}Z"), "usedBytes": 9_u64 << 30, "availableBytes": 0});
        let pods = ["lies", "hangs"].map(|pod| {
            let uid = cluster.get(&format!("pod/{pod}")).uid().to_owned();
            json!({"podRef": {"uid": uid}, "volume": [usage.statistics("hangs").with(&full)]})
        });
        let summary = json!({"pods": pods}).to_string();
        usage.set_fault("lies", Some(KubeletReply::Body(summary.into())));
        usage.wait_measurements("lies", 0);
    }
    wait_message(&cluster, "lies", "UsageUnknown", "has no statistics for it");
    assert_eq!(holdkeeper.proxy().count(claim_writes().named("hangs")), 0);

    usage.set_fault("hangs", None);
    usage.fill("hangs", 99);
    wait_capacity(&cluster, "hangs", "13Gi");
}

#[test]
fn a_kubelet_is_asked_only_once_the_source_is_on_and_its_certificate_is_trusted() {
    let cluster = Cluster::start();
    prepare(&cluster, &["a"]);
    lone_claim(&cluster, "data", "a", json!({}));
    wait_running(&cluster);
    let usage = cluster.simulate_usage();
    usage.fill("data", 99);
    cluster.set_flags(&[
        ("volumes.usage-source", "off"),
        ("volumes.kubelet-insecure-tls", "false"),
    ]);
    let holdkeeper = start(&cluster);
    cluster.wait_reason("volumepolicy/data", "Ready", "UsageSourceOff");
    holdkeeper.assert_silent();
    assert!(
        cluster
            .cli(&["usage"])
            .failure()
            .contains("volumes.usage-source is off")
    );
    assert_eq!(
        holdkeeper
            .proxy()
            .count(Requests::all().subresource("token")),
        0
    );

    cluster.set_flags(&[("volumes.usage-source", " Kubelet ")]);
    wait_message(
        &cluster,
        "data",
        "UsageUnknown",
        "volumes.kubelet-insecure-tls",
    );
    assert!(usage.users().is_empty());
    holdkeeper.terminate();

    // As on the real nodes, the cluster's bundle has the API server's certificate first.
    let admin = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
    let mut config: Value = serde_json::from_str(&admin).unwrap();
    let own = std::fs::read_to_string(config.text("/clusters/0/cluster/certificate-authority"));
    let bundle = cluster.write_file("ca.crt", &(own.unwrap() + &KubeletServer::authority()));
    config["clusters"][0]["cluster"]["certificate-authority"] = bundle.into();
    let kubeconfig = cluster.write_file("trusting", &config.to_string());
    let _trusting = cluster
        .holdkeeper()
        .args(["--kubeconfig", &kubeconfig])
        .spawn();
    wait_capacity(&cluster, "data", "13Gi");
    assert_eq!(Vec::from_iter(usage.users()), [USAGE_ACCOUNT]);
}

/// The series of a claim of 10Gi that has `used` of its 9Gi in use.
fn series(cluster: &Cluster, claim: &str, labels: &str, used: f64) -> String {
    let namespace = cluster.namespace();
    let labels = format!(r#"namespace="{namespace}",persistentvolumeclaim="{claim}",{labels}"#);
    let mut text = String::new();
    for (name, size) in [("capacity", 9.5), ("used", used), ("available", 9.0 - used)] {
        let bytes = size * f64::from(1 << 30);
        writeln!(
            text,
            "kubelet_volume_stats_{name}_bytes{{{labels}}} {bytes}"
        )
        .unwrap();
    }
    text
}

#[test]
fn usage_comes_from_a_real_prometheus() {
    let Some(prometheus) = Prometheus::start("") else {
        return;
    };
    let cluster = Cluster::start();
    prepare(&cluster, &["a"]);
    cluster.patch_status(
        "node/a",
        json!({"nodeInfo": {"kubeletVersion": "v1.34.1-eks-1"}}),
    );
    for name in ["full", "namesake", "nan", "forged"] {
        lone_claim(&cluster, name, "a", json!({}));
    }
    wait_running(&cluster);
    cluster.set_flags(&[
        ("volumes.usage-source", "prometheus"),
        ("volumes.usage-interval", "200ms"),
        ("volumes.usage-max-age", "3s"),
        ("prometheus.url", &format!("{}/", prometheus.url())),
        ("prometheus.matchers", "cluster=ours"),
    ]);
    let holdkeeper = start(&cluster);
    // Kubernetes-Volume-Autoscaler#19: Prometheus lacked the series, and no claim was seen.
    wait_message(
        &cluster,
        "full",
        "UsageUnknown",
        "kubelet_volume_stats_used_bytes",
    );
    wait_message(&cluster, "full", "UsageUnknown", "its kubelet is v1.34.1");

    let text = [
        series(&cluster, "full", r#"cluster="ours",node="a""#, 8.0),
        series(&cluster, "full", r#"cluster="other""#, 1.0),
        series(&cluster, "namesake", r#"cluster="other""#, 9.0),
        series(&cluster, "nan", r#"cluster="ours""#, f64::NAN),
        series(&cluster, "forged", r#"cluster="ours",node="b""#, 9.0),
    ];
    prometheus.expose(&text.concat());
    wait_capacity(&cluster, "full", "13Gi");
    cluster.wait_blocked("volumepolicy/full", "AwaitingSample");
    wait_message(
        &cluster,
        "nan",
        "UsageUnknown",
        "no valid kubelet_volume_stats_used_bytes",
    );

    prometheus.stop();
    wait_message(&cluster, "full", "UsageUnknown", "cannot query Prometheus");
    let sizes = ["full", "namesake", "nan", "forged"].map(|name| requested(&cluster, name));
    assert_eq!(sizes, ["13Gi", "10Gi", "10Gi", "10Gi"]);

    // Behind TLS and a token, as with kube-rbac-proxy.
    let guard = KubeletServer::start([127, 0, 0, 1].into(), |token| {
        KubeletReply::Status(if token == "hunter2" { 503 } else { 401 })
    });
    let data = json!({"token": "hunter2\n", "ca.crt": KubeletServer::authority()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "holdkeeper-prometheus"}});
    cluster
        .system()
        .apply(secret.with(json!({"stringData": data})));
    cluster.set_flags(&[("prometheus.url", &format!("https://{}", guard.address))]);
    wait_message(&cluster, "full", "UsageUnknown", "503");
    assert!(!holdkeeper.logs().contains("hunter2"));
}
