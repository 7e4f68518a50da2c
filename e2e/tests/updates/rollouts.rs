//! Zones, replicas, canaries and halting, and what a large rollout reads.

use std::collections::BTreeSet;

use holdkeeper_e2e::{Cluster, Object, Requests, Signal, Value, eventually, fixtures, json};
use jiff::{SignedDuration, Timestamp};

use crate::updates::support::{
    GROUP, LEDGER, complete, complete_all, evictions, group, is_cordoned, is_granted, keep_budget,
    key, pool, request, six_in_three_zones, slots, wait_blocker, wait_granted, wait_held,
    wait_second_thoughts, withdraw,
};

#[test]
fn no_two_zones_hold_slots_under_two_leaders_with_stale_caches() {
    let cluster = Cluster::start();
    let nodes = six_in_three_zones(&cluster);
    let [a1, b1, ..] = &nodes;
    cluster.invariant("one zone at a time", &["nodes", "configmaps"], |state| {
        let mut taken = state.find(LEDGER).map(slots).unwrap_or_default();
        let nodes = state.list("nodes").into_iter();
        taken.extend(
            nodes
                .filter(|node| is_cordoned(node))
                .map(|node| node.name().to_owned()),
        );
        let zones: BTreeSet<_> = taken.iter().map(|name| &name[..1]).collect();
        zones.len() <= 1
    });
    cluster.apply(group(json!({"maxUnavailable": 2, "topologyKey": "zone"})));
    let former = cluster.start_holdkeeper();
    cluster.system().wait_exists(LEDGER);
    former.settle();

    let skip_a1 = |value: Value| {
        cluster.patch(
            &a1.id(),
            json!({"metadata": {"annotations": {key("skip"): value}}}),
        );
    };

    // The former leader's reservation in one zone arrives after the next leader's in another.
    let held = former.proxy().hold(Requests::to("patch", "configmaps"));
    request(&cluster, a1);
    held.wait_hits(1);
    former.signal(Signal::STOP);
    skip_a1("true".into());
    request(&cluster, b1);
    cluster.system().delete("lease/holdkeeper");
    let leader = cluster.start_holdkeeper();
    let standby = cluster.holdkeeper().start_standby();
    wait_granted(&cluster, b1);
    held.lift();
    let answer = eventually("the delayed write is answered", || {
        former
            .proxy()
            .requests(Requests::to("patch", "configmaps"))
            .last()?
            .status
    });
    assert_eq!(answer, 409);
    skip_a1(Value::Null);
    wait_held(&cluster, a1, "AwaitingZone", "b1 in b");
    cluster.wait_field(GROUP, "/status/zone", "b");

    // The standby never learns that another zone has begun.
    complete(&cluster, b1);
    complete(&cluster, a1);
    cluster.apply(group(
        json!({"maxUnavailable": 2, "topologyKey": "zone", "suspend": true}),
    ));
    request(&cluster, a1);
    wait_held(&cluster, a1, "Suspended", "");
    leader.settle();
    for resource in ["nodes", "configmaps"] {
        standby.proxy().freeze_watches(resource);
    }
    withdraw(&cluster, a1);
    request(&cluster, b1);
    leader.settle();
    cluster.apply(group(json!({"maxUnavailable": 2, "topologyKey": "zone"})));
    wait_granted(&cluster, b1);
    for node in &nodes {
        request(&cluster, node);
    }
    wait_second_thoughts(&standby, "nodes", || assert!(leader.terminate().success()));
    for resource in ["nodes", "configmaps"] {
        standby.proxy().thaw_watches(resource);
    }
    complete_all(&cluster);
}

#[test]
fn a_stateful_set_without_a_disruption_budget_loses_one_replica_at_a_time() {
    let cluster = Cluster::start();
    let [a] = pool(&cluster, ["a"]);
    cluster.apply(fixtures::stateful_set("db", 2, &[]));
    cluster.wait_ready("sts/db");
    let [b] = pool(&cluster, ["b"]);
    cluster.patch(&a.id(), json!({"spec": {"unschedulable": true}}));
    cluster.patch("sts/db", json!({"spec": {"replicas": 3}}));
    cluster.wait_ready("pod/db-2");
    cluster.patch(&a.id(), json!({"spec": {"unschedulable": false}}));
    cluster.add_node("spare");
    keep_budget(&cluster, 1);
    cluster.invariant("two replicas serve", &["pods"], |state| {
        state.count("pods", |pod| pod.is("Ready") && !pod.is_terminating()) >= 2
    });
    cluster.apply(group(
        json!({"maxUnavailable": 2, "oneReplicaAtATime": true}),
    ));
    let plan = cluster
        .cli(&["update", "plan", "db", "-o", "json"])
        .success();
    let plan: Value = serde_json::from_str(&plan).unwrap();
    let evictions_of = |round: &Value| {
        (
            round.as_array().unwrap().len(),
            round.items("/0/evicts").len(),
        )
    };
    assert_eq!(
        plan.items("/rounds")
            .iter()
            .map(evictions_of)
            .collect::<Vec<_>>(),
        [(1, 2), (1, 1)]
    );

    // The cache goes on to show every replica as Ready.
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    holdkeeper.proxy().freeze_watches("pods");
    cluster.kubelets().hold_unready("db-2");
    cluster.wait_condition("pod/db-2", "Ready", "False");
    wait_second_thoughts(&holdkeeper, "nodes", || request(&cluster, &a));
    holdkeeper.proxy().thaw_watches("pods");
    assert_eq!(wait_blocker(&cluster, "ReplicaNotReady"), "db-2");
    assert!(evictions(&holdkeeper) == 0 && !is_cordoned(&a.get()));

    cluster.kubelets().release("db-2");
    wait_granted(&cluster, &a);
    request(&cluster, &b);
    wait_held(&cluster, &b, "AwaitingReplica", "with a");
    complete_all(&cluster);
}

#[test]
fn a_canary_that_fails_its_soak_halts_the_group_until_it_is_resumed() {
    let cluster = Cluster::start();
    let [a, b, c] = pool(&cluster, ["a", "b", "c"]);
    cluster.apply(group(
        json!({"maxUnavailable": 2, "canary": {"soak": "1h"}}),
    ));
    cluster.set_flags(&[("updates.dry-run", "true")]);
    let holdkeeper = cluster.start_holdkeeper();
    request(&cluster, &a);
    cluster.wait_blocked(GROUP, "DryRun");
    assert!(cluster.system().find(LEDGER).is_none());
    cluster.set_flags(&[("updates.dry-run", "false")]);
    wait_granted(&cluster, &a);
    request(&cluster, &b);
    wait_held(&cluster, &b, "AwaitingCanary", "a goes first");
    request(&cluster, &c);
    complete(&cluster, &a);
    wait_held(&cluster, &b, "Soaking", "for 1h");
    cluster.wait_field(GROUP, "/status/canary/nodes", json!(["a"]));

    a.die();
    cluster.wait_field(GROUP, "/status/failures/0/reason", "CanaryNotReady");
    holdkeeper.wait_metric("holdkeeper_update_group_halted", &[("group", "db")], 1);
    a.recover();
    holdkeeper.kill();
    cluster.system().delete(LEDGER);
    holdkeeper.restart();
    cluster.system().wait_exists(LEDGER);
    holdkeeper.settle();
    wait_held(&cluster, &b, "Halted", "a was NotReady");
    assert!(
        cluster
            .cli(&["explain", "node/b"])
            .stdout
            .contains("holdkeeper update resume")
    );
    assert!(
        cluster
            .cli(&["update", "plan", "db"])
            .success()
            .contains("Held back now (Halted)")
    );
    assert!(!is_cordoned(&b.get()) && !is_cordoned(&c.get()));

    assert!(
        cluster
            .cli(&["update", "resume", "db"])
            .success()
            .contains("Cleared: a")
    );
    wait_granted(&cluster, &b);
    wait_held(&cluster, &c, "AwaitingCanary", "b goes first");
    assert_ne!(cluster.get(GROUP)["spec"]["suspend"], true);
    assert!(
        cluster
            .cli(&["update", "resume", "db"])
            .success()
            .contains("not halted")
    );
    assert!(
        cluster
            .cli(&["update", "resume", "typo"])
            .failure()
            .contains("no NodeUpdateGroup")
    );
}

#[test]
fn old_requests_need_no_new_canary_and_a_failed_command_halts() {
    let cluster = Cluster::start();
    let [a, b, c] = pool(&cluster, ["a", "b", "c"]);
    let spec =
        json!({"maxUnavailable": 2, "haltAfter": 1, "canary": {"soak": "0", "validFor": "1s"}});
    cluster.apply(group(spec.with(json!({"approval": "Manual"}))));
    cluster.start_holdkeeper();
    for node in [&a, &b, &c] {
        request(&cluster, node);
        wait_held(&cluster, node, "AwaitingApproval", "");
    }
    cluster.annotate(&a.id(), &key("approved"), "t");
    wait_granted(&cluster, &a);
    let later = |hours| {
        (Timestamp::now() + SignedDuration::from_hours(hours))
            .strftime("%H:%M")
            .to_string()
    };
    cluster.apply(group(
        spec.with(json!({"windows": [{"from": later(2), "to": later(3)}]})),
    ));
    wait_held(&cluster, &b, "WindowClosed", "");
    complete(&cluster, &a);
    eventually("validFor has passed", || {
        let vouched = cluster
            .get(GROUP)
            .text("/status/vouchedAt")
            .parse::<Timestamp>();
        vouched.is_ok_and(|at| Timestamp::now() > at + SignedDuration::from_secs(2))
    });
    cluster.apply(group(spec));
    eventually("both go together", || {
        is_granted(&b.get()) && is_granted(&c.get())
    });
    complete_all(&cluster);

    cluster
        .cli(&["maintain", "a", "--poll=50ms", "--", "false"])
        .failure();
    cluster.wait_field(GROUP, "/status/failures/0/reason", "UpdateFailed");
    request(&cluster, &b);
    wait_held(&cluster, &b, "Halted", "a failed its update");
}

#[test]
fn a_large_cluster_is_not_listed_unless_the_watch_lags() {
    let cluster = Cluster::start();
    let [a, b, c] = pool(&cluster, ["a", "b", "c"]);
    for number in 0..20 {
        let metadata = json!({"name": format!("other-{number}")});
        cluster.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
    }
    keep_budget(&cluster, 2);
    cluster.apply(group(json!({"maxUnavailable": 2})));
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    let lists = || holdkeeper.proxy().count(Requests::to("list", "nodes"));
    let before = lists();
    for node in [&a, &b, &c] {
        request(&cluster, node);
    }
    complete_all(&cluster);
    assert_eq!(lists(), before);

    cluster.apply(group(json!({"suspend": true})));
    request(&cluster, &a);
    cluster.wait_blocked(GROUP, "Suspended");
    holdkeeper.settle();
    holdkeeper.proxy().freeze_watches("nodes");
    cluster.patch(&c.id(), json!({"spec": {"unschedulable": true}}));
    cluster.apply(group(json!({})));
    eventually("it has listed the Nodes twice", || lists() >= before + 2);
    assert!(slots(&cluster.system().get(LEDGER)).is_empty() && !is_cordoned(&a.get()));
    holdkeeper.proxy().thaw_watches("nodes");
    assert_eq!(wait_blocker(&cluster, "BudgetFull"), "c");
}
