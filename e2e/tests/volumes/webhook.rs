//! Raising the size in the StatefulSet's own manifest, with kubectl and Helm.

use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use holdkeeper_e2e::fixtures::webhook_configuration;
use holdkeeper_e2e::tenants::Flood;
use holdkeeper_e2e::{
    Cluster, Holdkeeper, Object, Output, Requests, eventually, free_port, json, post_over_tls,
};

use crate::volumes::growth::auto_grow;
use crate::volumes::support::{
    POLICY, TEMPLATE_SIZE, capacities, claim_writes, db, db_owning_claims, journals, keep, policy,
    recreate_at, run, start, template_size, wait_claims_owned,
};
use crate::volumes::tools::{helm_upgrade, install, kubectl_apply, sized};

const CONFIGURATION: &str = "mutatingwebhookconfiguration/holdkeeper";
const NOTED: &str = "volumes.holdkeeper.dev/manifest-sizes";

/// Starts Holdkeeper with its webhook, for a policy that names no size.
fn start_with_webhook(cluster: &Cluster) -> Holdkeeper {
    let port = free_port();
    cluster.set_flags(&[("volumes.recreate-settle", "0s")]);
    cluster.apply(webhook_configuration("127.0.0.1", port));
    cluster.apply(policy(json!({"templateUpdate": "Recreate"})));
    let holdkeeper = cluster
        .holdkeeper()
        .args(["--webhook-listen", &format!("127.0.0.1:{port}")])
        .start();
    wait_served(cluster);
    holdkeeper
}

fn try_size(cluster: &Cluster, size: &str) -> bool {
    let url = format!("{}?dryRun=All", cluster.path("sts/db"));
    let patch =
        json!({"spec": {"volumeClaimTemplates": sized(size)["spec"]["volumeClaimTemplates"]}});
    cluster.request("PATCH", &url, &patch).is_ok()
}

fn wait_served(cluster: &Cluster) {
    eventually("the webhook answers", || try_size(cluster, "99Gi"));
}

fn wait_size(cluster: &Cluster, size: &str) {
    cluster.wait_field("sts/db", TEMPLATE_SIZE, size);
    eventually("the journal is closed", || journals(cluster).is_empty());
    cluster.wait_ready(POLICY);
    assert_eq!(capacities(cluster), [size; 3]);
}

fn raise_the_size_with_kubectl(options: &[&str]) {
    let cluster = Cluster::start();
    let apply = |size| kubectl_apply(&cluster, size, options);
    install(&cluster, || apply("10Gi"));
    let holdkeeper = start_with_webhook(&cluster);

    let untouched = cluster.get("sts/db");
    kubectl_apply(&cluster, "50Gi", &[options, &["--dry-run=server"]].concat()).success();
    holdkeeper.settle();
    assert_eq!(cluster.get("sts/db")["metadata"], untouched["metadata"]);
    assert_eq!(holdkeeper.proxy().count(claim_writes()), 0);

    apply("20Gi").success();
    wait_size(&cluster, "20Gi");
    let grown = cluster.get("sts/db");
    apply("20Gi").success();
    let stale = apply("10Gi");
    assert!(stale.stderr.contains("stays at 20Gi"), "{stale}");
    stale.success();
    holdkeeper.assert_silent();
    let last = cluster.get("sts/db");
    assert_eq!((last.uid(), &last["spec"]), (grown.uid(), &grown["spec"]));

    cluster.patch(POLICY, json!({"spec": {"templateUpdate": "Never"}}));
    eventually("the size is immutable again", || {
        !try_size(&cluster, "30Gi")
    });
}

#[test]
fn a_client_side_apply_raises_the_size() {
    raise_the_size_with_kubectl(&[]);
}

#[test]
fn a_server_side_apply_raises_the_size() {
    raise_the_size_with_kubectl(&["--server-side"]);
}

#[test]
fn helm_upgrades_and_rolls_back_with_the_webhook() {
    let cluster = Cluster::start();
    install(&cluster, || helm_upgrade(&cluster, "10Gi"));
    start_with_webhook(&cluster);

    for size in ["20Gi", "30Gi"] {
        helm_upgrade(&cluster, size).success();
        wait_size(&cluster, size);
    }
    cluster.helm(&["rollback", "db", "1"]).success();
    assert_eq!(template_size(&cluster.get("sts/db")), "30Gi");
}

#[test]
fn a_chart_whose_size_is_behind_growth_by_usage_still_upgrades() {
    let cluster = Cluster::start();
    install(&cluster, || helm_upgrade(&cluster, "10Gi"));
    let usage = cluster.simulate_usage();
    start_with_webhook(&cluster);
    cluster.apply(auto_grow(json!({})).with(json!({"spec": {"templateUpdate": "Recreate"}})));
    usage.fill("data-db-0", 90);
    wait_size(&cluster, "13Gi");

    helm_upgrade(&cluster, "10Gi").success();
    assert_eq!(template_size(&cluster.get("sts/db")), "13Gi");
    eventually("nothing waits", || cluster.get(POLICY).waits().is_empty());
}

/// Raises the size to 400Gi against a quota, and expects `roll_back` to withdraw it.
fn roll_back_a_size_that_a_quota_stopped(
    deploy: impl Fn(&Cluster, &str) -> Output,
    roll_back: impl Fn(&Cluster) -> Output,
) {
    let cluster = Cluster::start();
    install(&cluster, || deploy(&cluster, "10Gi"));
    cluster.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.storage: 45Gi}}}");
    cluster.wait_field("resourcequota/q", "/status/used/requests.storage", "30Gi");
    let holdkeeper = start_with_webhook(&cluster);
    deploy(&cluster, "400Gi").success();
    let wait = cluster.wait_blocked(POLICY, "QuotaExceeded");

    // An update that only carries the live size along is no rollback.
    cluster.kubectl(&["annotate", "sts/db", "a=b"]).success();
    assert!(cluster.get("sts/db").annotation(NOTED).is_some());
    roll_back(&cluster).success();
    assert_eq!(cluster.get("sts/db").annotation(NOTED), None);
    cluster.wait_ready(POLICY);
    cluster.delete("resourcequota/q");
    holdkeeper.settle();
    assert_eq!(holdkeeper.proxy().count(claim_writes()), 0);
    assert!(
        wait.text("/message").contains(&format!("{NOTED}-")),
        "{wait}"
    );
}

#[test]
fn a_helm_rollback_withdraws_a_size() {
    roll_back_a_size_that_a_quota_stopped(helm_upgrade, |cluster| {
        cluster.helm(&["rollback", "db", "1"])
    });
}

#[test]
fn applying_the_old_manifest_withdraws_a_size() {
    for options in [&[][..], &["--server-side"]] {
        let apply = |cluster: &Cluster, size: &str| kubectl_apply(cluster, size, options);
        roll_back_a_size_that_a_quota_stopped(apply, |cluster| apply(cluster, "10Gi"));
    }
}

#[test]
fn helm_upgrades_to_the_policy_s_size_without_the_webhook() {
    let cluster = Cluster::start();
    install(&cluster, || helm_upgrade(&cluster, "10Gi"));
    start(&cluster);
    cluster.apply(recreate_at("20Gi"));
    cluster.wait_ready(POLICY);

    helm_upgrade(&cluster, "20Gi").success();
    let set = cluster.get("sts/db");
    let mut managers = set.items("/metadata/managedFields").iter();
    assert!(
        managers.all(|entry| !entry.text("/manager").starts_with("holdkeeper")),
        "{set}"
    );
}

#[test]
fn a_loop_that_applies_the_old_manifest_loses_nothing_and_causes_no_extra_recreation() {
    /// Ends the loop even if the scenario fails.
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let cluster = Cluster::start();
    run(&cluster, db_owning_claims());
    wait_claims_owned(&cluster);
    keep(&cluster, &["pod", "pvc"]);
    let holdkeeper = start_with_webhook(&cluster);
    let sets = cluster.record(&["sts"]);
    // The first time, the loop gets to fill the gap. The second time it is a race.
    let ours = holdkeeper
        .proxy()
        .hold(Requests::writes().resource("statefulsets").verb("create"));

    let (api, stop) = (cluster.within(cluster.namespace()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _stop = Stop(&stop);
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                api.apply(db_owning_claims());
            }
        });
        cluster.apply(recreate_at("15Gi"));
        cluster.wait_field("sts/db", TEMPLATE_SIZE, "15Gi");
        ours.lift();
        wait_size(&cluster, "15Gi");
        cluster.apply(recreate_at("20Gi"));
        wait_size(&cluster, "20Gi");
        holdkeeper.settle();
    });
    assert_eq!(sets.created(), ["db", "db"]);
    wait_claims_owned(&cluster);
}

#[test]
fn a_standby_serves_and_the_certificate_mends_itself_and_it_fails_open() {
    let cluster = Cluster::start();
    run(&cluster, db());
    start_with_webhook(&cluster);
    let port = free_port();
    let standby = cluster
        .holdkeeper()
        .args(["--webhook-listen", &format!("127.0.0.1:{port}")])
        .start_standby();
    let bundle = || {
        cluster
            .get(CONFIGURATION)
            .text("/webhooks/0/clientConfig/caBundle")
            .to_owned()
    };

    // A merge patch replaces the whole list, and so drops the caBundle.
    cluster.patch(CONFIGURATION, webhook_configuration("127.0.0.1", port));
    let first = eventually("the caBundle is back", || {
        Some(bundle()).filter(|bundle| !bundle.is_empty())
    });
    cluster.system().delete("secret/holdkeeper-webhook");
    eventually("there is a new certificate", || bundle() != first);
    wait_served(&cluster);

    standby.terminate();
    assert!(!try_size(&cluster, "20Gi"));
    cluster.annotate("sts/db", "still", "writable");
}

#[test]
fn no_review_makes_the_process_large() {
    let cluster = Cluster::start();
    run(&cluster, db());
    let holdkeeper = start_with_webhook(&cluster);
    let client = &cluster.get(CONFIGURATION)["webhooks"][0]["clientConfig"];
    let authority = BASE64.decode(client.text("/caBundle")).unwrap();
    let address = client.text("/url").split('/').nth(2).unwrap();
    let namespace = cluster.namespace();
    let post = |padding: &str| {
        let body = Flood::padded_review(namespace, padding);
        let address = address.parse().unwrap();
        post_over_tls(address, &authority, "/mutate-statefulsets", body)
    };
    let maps = |count| format!("[{}0]", r#"{"a":0},"#.repeat(count));
    let idle = holdkeeper.process().peak_memory();

    assert_eq!(post(&maps(900_000)), 413);
    assert_eq!(post(&maps(24_000)), 200);
    let text = format!("{:?}", "a".repeat(6_900_000));
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| assert!(matches!(post(&text), 200 | 408)));
        }
    });
    let growth = holdkeeper.process().peak_memory() - idle;
    assert!(growth < 64.0, "it grew by {growth} MiB");
    assert!(try_size(&cluster, "99Gi"));
}
