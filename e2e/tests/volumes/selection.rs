//! Which claims a policy touches.

use holdkeeper_e2e::{Cluster, Object, eventually_eq, fixtures, json};

use crate::volumes::support::{POLICY, capacities, claim_writes, db, grow_to, named, policy, run};

#[test]
fn the_older_policy_wins_and_later_claims_are_covered_but_no_lookalikes() {
    let cluster = Cluster::start();
    run(&cluster, db().with(json!({"spec": {"replicas": 1}})));
    cluster.apply(fixtures::stateful_set("db-2", 1, &[("data", "10Gi")]));
    cluster.apply(fixtures::claim("data-db-7", "10Gi"));
    cluster.wait_ready("sts/db-2");
    cluster.wait_field("pvc/data-db-7", "/status/phase", "Bound");
    cluster.start_holdkeeper();
    cluster.apply(grow_to("20Gi"));
    let by_label = json!({"statefulSetName": null, "claimSelector": {"matchLabels": {"app": "db"}}, "claims": [{"size": "30Gi"}]});
    cluster.apply(named("newer", policy(by_label)));

    let conflict = cluster.wait_blocked("volumepolicy/newer", "PolicyConflict");
    assert_eq!(conflict["blocker"]["name"], "db");
    cluster.patch("sts/db", json!({"spec": {"replicas": 2}}));
    cluster.wait_field(POLICY, "/status/states/InSync", 2);
    assert_eq!(
        cluster.names("pvc"),
        ["data-db-0", "data-db-1", "data-db-2-0", "data-db-7"]
    );
    assert_eq!(capacities(&cluster), ["20Gi", "20Gi", "10Gi", "10Gi"]);

    cluster.delete(POLICY);
    cluster.wait_ready("volumepolicy/newer");
    assert_eq!(capacities(&cluster), ["30Gi", "30Gi", "10Gi", "10Gi"]);
}

#[test]
fn a_claim_that_two_stateful_sets_name_is_left_alone() {
    let cluster = Cluster::start();
    run(
        &cluster,
        fixtures::stateful_set("db", 1, &[("data-main", "10Gi")]),
    );
    cluster.apply(fixtures::stateful_set("main-db", 1, &[("data", "10Gi")]));
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(policy(json!({"claims": [{"size": "20Gi"}]})));

    cluster.wait_reason(POLICY, "Ready", "ClaimAmbiguous");
    assert_eq!(holdkeeper.proxy().count(claim_writes()), 0);
    cluster.delete("sts/main-db");
    cluster.wait_ready(POLICY);
    assert_eq!(capacities(&cluster), ["20Gi"]);
}

#[test]
fn claims_keep_their_labels_when_their_stateful_set_goes_in_the_middle_of_a_reconcile() {
    // So many that a reconcile takes long enough to be overtaken.
    const CLAIMS: usize = 200;
    let cluster = Cluster::start();
    for ordinal in 0..CLAIMS {
        let retained =
            json!({"metadata": {"labels": {"app": "db"}}, "spec": {"volumeName": "absent"}});
        cluster.create(fixtures::claim(&format!("data-db-{ordinal}"), "10Gi").with(retained));
    }
    let set = db().with(json!({"spec": {"replicas": 0}}));
    cluster.create(set.clone());
    let holdkeeper = cluster.start_holdkeeper();
    cluster.apply(policy(json!({"claims": [{"labels": {"tier": "gold"}}]})));
    let labelled = || cluster.select("pvc", "tier=gold").len();
    eventually_eq("every claim is labelled", CLAIMS, labelled);
    holdkeeper.settle();
    let writes = holdkeeper.proxy().count(claim_writes());

    // Each creation starts a reconcile, which the deletion then races.
    cluster.delete("sts/db");
    for _ in 0..100 {
        cluster.create(set.clone());
        cluster.delete("sts/db");
    }
    cluster.wait_reason(POLICY, "Ready", "StatefulSetMissing");
    holdkeeper.settle();
    assert_eq!(holdkeeper.proxy().count(claim_writes()), writes);
    assert_eq!(labelled(), CLAIMS);
}
