//! `autoGrow`. Unless a scenario says otherwise, a claim has 10Gi and a `maxSize` of 100Gi.

mod failures;
mod samples;
mod sources;

use holdkeeper_e2e::{
    Cluster, Object, Requests, Value, crash_test, eventually, eventually_eq, fixtures, json,
};

use crate::volumes::support::{
    POLICY, TEMPLATE_SIZE, capacities, claim_writes, db, journals, keep, policy, run, start,
};

const USAGE_ACCOUNT: &str = "system:serviceaccount:holdkeeper-system:holdkeeper-usage";

/// The policy `db`, with these fields of `autoGrow`.
pub fn auto_grow(rule: Value) -> Value {
    policy(json!({"claims": [{"autoGrow": json!({"maxSize": "100Gi"}).with(rule)}]}))
}

/// Adds nodes and the StorageClass.
fn prepare(cluster: &Cluster, nodes: &[&str]) {
    for node in nodes {
        cluster.add_node(node);
    }
    cluster.apply(fixtures::storage_class());
}

/// A claim, a pod that mounts it on `node`, and a policy for it alone. All have this name.
fn lone_claim(cluster: &Cluster, name: &str, node: &str, rule: Value) {
    let labels = json!({"app": name});
    cluster.apply(fixtures::claim(name, "10Gi").with(json!({"metadata": {"labels": labels}})));
    cluster.apply(fixtures::pod(name, node, &[name]));
    let spec = json!({"statefulSetName": null, "claimSelector": {"matchLabels": labels}});
    cluster.apply(auto_grow(rule).with(json!({"metadata": {"name": name}, "spec": spec})));
}

fn wait_running(cluster: &Cluster) {
    eventually("every pod runs", || {
        cluster.list("pods").iter().all(|pod| pod.is("Ready"))
    });
}

#[track_caller]
fn wait_capacity(cluster: &Cluster, claim: &str, size: &str) {
    cluster.wait_field(&format!("pvc/{claim}"), "/status/capacity/storage", size);
}

fn requested(cluster: &Cluster, claim: &str) -> String {
    let claim = cluster.get(&format!("pvc/{claim}"));
    claim.text("/spec/resources/requests/storage").to_owned()
}

/// Waits until a policy has a wait for `reason` whose message contains `text`.
#[track_caller]
fn wait_message(cluster: &Cluster, policy: &str, reason: &str, text: &str) {
    cluster.wait_until(
        &format!("volumepolicy/{policy}"),
        &format!("says {text}"),
        |policy| {
            let mut waits = policy.waits().iter();
            waits.any(|wait| wait["reason"] == reason && wait.text("/message").contains(text))
        },
    );
}

/// Includes pvc-autoresizer#73, where reaching the limit was silent.
#[test]
fn replicas_and_their_template_grow_together_up_to_the_ceiling() {
    let cluster = Cluster::start();
    run(&cluster, db());
    keep(&cluster, &["pod", "pvc"]);
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[("volumes.dry-run", "true")]);
    let holdkeeper = start(&cluster);
    cluster.apply(
        auto_grow(json!({"maxSize": "15Gi"})).with(json!({"spec": {"templateUpdate": "Recreate"}})),
    );
    usage.fill("data-db-1", 70);
    usage.wait_measurements("a", 3);
    cluster.wait_ready(POLICY);
    holdkeeper.settle();
    let activity = || {
        let wake_ups = holdkeeper
            .metrics()
            .count("workqueue_adds_total", &[("name", "volumes")]);
        (wake_ups, holdkeeper.proxy().count(Requests::mutations()))
    };
    let before = activity();
    usage.fill("data-db-1", 79);
    usage.wait_measurements("a", 3);
    assert_eq!(
        activity(),
        before,
        "a sample queued a policy, or was written"
    );

    usage.fill("data-db-1", 85);
    wait_message(
        &cluster,
        "db",
        "DryRun",
        "would request 13Gi (it is running out of space)",
    );
    assert_eq!(holdkeeper.proxy().count(claim_writes()), 0);
    cluster.set_flags(&[("volumes.dry-run", "false")]);
    cluster.wait_field("sts/db", TEMPLATE_SIZE, "13Gi");
    cluster.wait_blocked(POLICY, "ManifestBehind");
    let status = cluster.wait_ready(POLICY);
    let causes: Vec<_> = status
        .items("/status/claims")
        .iter()
        .map(|it| it.text("/grownFor"))
        .collect();
    assert_eq!(causes, ["Sibling", "Bytes", "Sibling"]);
    assert_eq!(capacities(&cluster), ["13Gi"; 3]);
    let explanation = cluster.cli(&["explain", "pvc/data-db-1"]).stdout;
    assert!(
        explanation.contains("grown to 13Gi for Bytes"),
        "{explanation}"
    );

    usage.fill("data-db-2", 99);
    cluster.wait_field("sts/db", TEMPLATE_SIZE, "15Gi");
    wait_message(&cluster, "db", "AtMaxSize", "its maxSize is 15Gi");
    holdkeeper.wait_metric("holdkeeper_waits", &[("reason", "AtMaxSize")], 1);
    let table = cluster.cli(&["usage"]).success();
    let first: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        first,
        ["data-db-2", "15Gi", "86%", "0%", "15Gi", "-", "-"],
        "{table}"
    );
    assert!(
        cluster
            .cli(&["usage", "-n", "default"])
            .success()
            .starts_with("No bound claim")
    );
    eventually("the journal is closed", || journals(&cluster).is_empty());
    holdkeeper.assert_silent();
    assert_eq!(Vec::from_iter(usage.users()), [USAGE_ACCOUNT]);
}

/// Includes pvc-autoresizer#59, where inodes ran out with bytes to spare.
#[test]
fn inodes_and_the_forecast_grow_claims_and_a_new_replica_follows() {
    let cluster = Cluster::start();
    run(&cluster, db());
    cluster.apply(auto_grow(json!({})));
    lone_claim(
        &cluster,
        "log",
        "a",
        json!({"fullWithin": "1h", "maxPerDay": 1}),
    );
    wait_running(&cluster);
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[("volumes.forecast-window", "4s")]);
    let _holdkeeper = start(&cluster);
    usage.fill_inodes("data-db-0", 95);
    usage.write("log", "20Mi");

    cluster.wait_field(POLICY, "/status/claims/0/grownFor", "Inodes");
    cluster.patch("sts/db", json!({"spec": {"replicas": 4}}));
    wait_capacity(&cluster, "data-db-3", "13Gi");
    cluster.wait_field("volumepolicy/log", "/status/claims/0/grownFor", "Forecast");
    wait_capacity(&cluster, "log", "20Gi");
    eventually("usage shows the forecast first", || {
        let json = cluster.cli(&["usage", "-A", "-o", "json"]).success();
        let first = &serde_json::from_str::<Value>(&json).unwrap()["claims"][0];
        // 17.6Gi at 20Mi a second.
        let is_right = first["fullInSeconds"]
            .as_f64()
            .is_some_and(|it| (600.0..1200.0).contains(&it));
        (first["claim"] == "log" && is_right)
            .then_some(())
            .ok_or(json)
    });
}

#[test]
fn a_crash_after_any_write_grows_each_claim_once() {
    // The kubelet must outlive the story, so that a second growth could show in the end state.
    let kubelets = parking_lot::Mutex::new(None);
    crash_test(
        |cluster| {
            run(cluster, db());
            let usage = cluster.simulate_usage();
            usage.fill("data-db-0", 99);
            // Its free space stays as it was, so only the record says that it has grown.
            usage.distort("data-db-0", json!({"availableBytes": 1000}));
            cluster.invariant("no claim grows twice", &["pvc"], |state| {
                let size =
                    |claim: &Value| claim.text("/spec/resources/requests/storage").to_owned();
                state.count("pvc", |claim| matches!(&*size(claim), "10Gi" | "13Gi")) == 3
            });
            cluster.apply(auto_grow(json!({})));
            start(cluster);
            eventually_eq("the claims have grown", ["13Gi"; 3], || capacities(cluster));
            usage.wait_measurements("a", 3);
            *kubelets.lock() = Some(usage);
        },
        |cluster| json!(capacities(cluster)),
    );
}

#[test]
fn a_bad_rule_is_refused_at_apply() {
    let cluster = Cluster::start();
    let with = |spec| auto_grow(json!({})).with(json!({"spec": spec}));
    for (policy, cause) in [
        (auto_grow(json!({"maxSize": null})), "maxSize: Required"),
        (auto_grow(json!({"maxSize": "10GB"})), "no B after it"),
        (auto_grow(json!({"usedPercent": 100})), "usedPercent"),
        (auto_grow(json!({"maxPerDay": 0})), "maxPerDay"),
        (auto_grow(json!({"step": 25})), "percentage such as 25%"),
        (auto_grow(json!({"step": "0Gi"})), "percentage such as 25%"),
        (
            with(json!({"claims": [{"size": "1Ti", "autoGrow": {"maxSize": "900Gi"}}]})),
            "above autoGrow.maxSize",
        ),
        (
            with(json!({"backupBeforeResize": {"scheduleName": "db"}})),
            "needs backupBeforeResize.timeout",
        ),
        (
            auto_grow(json!({"together": false}))
                .with(json!({"spec": {"templateUpdate": "Recreate"}})),
            "together: false",
        ),
    ] {
        let refusal = cluster.try_apply(policy).unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
    }
    cluster.apply(with(json!({"claims": [{"size": 1_073_741_824, "autoGrow": {"maxSize": "1Gi", "step": " 10 % "}}]})));
}
