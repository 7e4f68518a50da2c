//! The marks for autoscalers and load balancers.

use std::time::Duration;

use holdkeeper_e2e::{Cluster, Object, Requests, Value, crash_test, fixtures, json};

use crate::updates::support::{
    GROUP, LEDGER, complete, group, is_closed, is_cordoned, is_granted, pool, request, slots,
    wait_granted, withdraw,
};

const SCALE_DOWN: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const KARPENTER: &str = "karpenter.sh/do-not-disrupt";
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn marking(delay: &str, spec: Value) -> Value {
    let marks = json!({"autoscalers": true, "loadBalancers": true, "loadBalancerDelay": delay});
    group(json!({"marks": marks, "drain": {"unmanagedPods": "Evict"}}).with(spec))
}

fn marks(node: &Value) -> [Option<&str>; 3] {
    [
        node.annotation(SCALE_DOWN),
        node.annotation(KARPENTER),
        node.label(EXCLUDED),
    ]
}

/// Requires the autoscalers' marks from the cordon until the update is closed.
fn keep_marked(cluster: &Cluster) {
    cluster.invariant("an updating node is marked", &["nodes"], |state| {
        let is_unmarked = |node: &Value| marks(node)[..2] != [Some("true"); 2];
        state.count("nodes", |node| is_granted(node) && is_unmarked(node)) == 0
    });
}

#[test]
fn evictions_wait_for_the_load_balancers_and_only_our_marks_are_removed() {
    let cluster = Cluster::start();
    let [a, b] = pool(&cluster, ["a", "b"]);
    keep_marked(&cluster);
    cluster.annotate(&a.id(), KARPENTER, "true");
    cluster.create(fixtures::pod("web", "a", &[]));
    cluster.apply(marking("2s", json!({})));
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    cluster.wait_blocked(GROUP, "LeavingLoadBalancers");
    holdkeeper.kill();
    holdkeeper.restart();
    assert_eq!(marks(&wait_granted(&cluster, &a)), [Some("true"); 3]);
    let patches = holdkeeper.proxy().requests(Requests::to("patch", "nodes"));
    let labelled = patches
        .iter()
        .find(|it| it.body().label(EXCLUDED).is_some())
        .unwrap();
    let evicted = &holdkeeper.proxy().requests(Requests::to("create", "pods"))[0];
    assert!(evicted.at - labelled.at >= Duration::from_secs(2));
    assert_eq!(marks(&complete(&cluster, &a)), [None, Some("true"), None]);

    // Each way out, on a node that an administrator has cordoned.
    cluster.patch(&b.id(), json!({"spec": {"unschedulable": true}}));
    let ways: [&dyn Fn(); 3] = [
        &|| drop(complete(&cluster, &b)),
        &|| withdraw(&cluster, &b),
        &|| cluster.delete(GROUP),
    ];
    for (way, delay) in ways.into_iter().zip(["0", "1h", "1h"]) {
        cluster.apply(marking(delay, json!({})));
        holdkeeper.settle();
        request(&cluster, &b);
        cluster.wait_until(&b.id(), "is marked", |node| {
            marks(node) == [Some("true"); 3]
        });
        way();
        let node = cluster.wait_until(&b.id(), "has no mark", |node| marks(node) == [None; 3]);
        assert!(is_cordoned(&node));
    }
}

#[test]
fn a_canary_ends_with_no_mark_after_a_crash_at_any_write() {
    crash_test(
        |cluster| {
            let [a, _] = pool(cluster, ["a", "b"]);
            keep_marked(cluster);
            cluster.apply(marking("100ms", json!({"canary": {"soak": "500ms"}})));
            request(cluster, &a);
            cluster.start_holdkeeper();
            complete(cluster, &a);
            cluster.wait_until(GROUP, "is vouched for", |it| {
                it["status"]["vouchedAt"].is_string()
            });
        },
        |cluster| {
            let node = cluster.get("node/a");
            let group = cluster.get(GROUP);
            assert!(group.items("/status/failures").is_empty());
            json!({
                "unmarked": marks(&node) == [None; 3] && is_closed(&node) && !is_cordoned(&node),
                "slots": slots(&cluster.system().get(LEDGER)),
                "canary": group["status"]["canary"],
            })
        },
    );
}
