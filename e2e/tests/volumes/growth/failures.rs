//! Growth that the driver, the ration or a backup holds up.

use super::*;

#[test]
fn a_growth_that_is_stuck_refused_or_rationed_is_not_raised() {
    let cluster = Cluster::start();
    prepare(&cluster, &["a"]);
    lone_claim(&cluster, "stuck", "a", json!({}));
    lone_claim(&cluster, "refused", "a", json!({"step": "80Gi"}));
    lone_claim(&cluster, "wal", "a", json!({}));
    wait_running(&cluster);
    cluster.csi().pause("stuck");
    cluster.csi().set_max_size("50Gi");
    let usage = cluster.simulate_usage();
    let holdkeeper = start(&cluster);
    usage.fill("stuck", 99);
    usage.fill("refused", 99);

    // cloudnative-pg#6152: the volume filled again at once.
    for size in ["13Gi", "17Gi", "22Gi", "28Gi"] {
        usage.fill("wal", 99);
        wait_capacity(&cluster, "wal", size);
    }
    usage.fill("wal", 99);
    cluster.wait_blocked("volumepolicy/wal", "GrowthRationed");
    holdkeeper.restart();
    usage.wait_measurements("a", 10);
    holdkeeper.settle();
    cluster.wait_blocked("volumepolicy/wal", "GrowthRationed");
    assert_eq!(requested(&cluster, "wal"), "28Gi");
    // pvc-autoresizer#296: while the cloud refused a change, each sample raised the request.
    assert_eq!(requested(&cluster, "stuck"), "13Gi");

    // cloudnative-pg#8369: a size above the cloud's limit had no way back.
    cluster.wait_blocked("volumepolicy/refused", "ResizeInfeasible");
    assert_eq!(requested(&cluster, "refused"), "90Gi");
    cluster.patch(
        "volumepolicy/refused",
        json!({"spec": {"claims": [{"autoGrow": {"maxSize": "40Gi"}}]}}),
    );
    wait_capacity(&cluster, "refused", "40Gi");
}

/// cloudnative-pg#11341: a full disk blocked its own growth.
#[test]
fn growth_waits_for_a_backup_only_until_the_timeout() {
    let cluster = Cluster::start();
    run(&cluster, db());
    let schedule = json!({
        "apiVersion": "holdkeeper.dev/v1alpha1",
        "kind": "BackupSchedule",
        "metadata": {"name": "db"},
        "spec": {
            "schedule": "@every 24h",
            "runOnCreate": false,
            "runTimeout": "1s",
            "snapshots": {"claimSelector": {"matchLabels": {"app": "db"}}},
        },
    });
    cluster.apply(&schedule);
    cluster.kubelets().hold_unready("*");
    let backup = |timeout| json!({"spec": {"backupBeforeResize": {"scheduleName": "db", "timeout": timeout}}});
    cluster.apply(auto_grow(json!({"usedPercent": 50})).with(backup("1h")));
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[("volumes.wait-for-snapshot", "off")]);
    let holdkeeper = start(&cluster);
    usage.fill("data-db-0", 55);
    let wait = cluster.wait_blocked(POLICY, "BackupFailed");
    assert!(wait["deadline"].is_string(), "{wait}");

    usage.fill("data-db-0", 64);
    usage.fill("data-db-1", 100);
    usage.wait_measurements("a", 2);
    holdkeeper.settle();
    let wanted = &cluster.get(POLICY)["status"]["backupWanted"];
    assert_eq!(wanted["targets"][0]["size"], "13Gi", "{wanted}");
    let requests = holdkeeper
        .proxy()
        .count(Requests::to("patch", "backupschedules"));
    assert_eq!(requests, 1, "a second run was asked for");
    assert_eq!(holdkeeper.proxy().count(claim_writes()), 0);

    usage.fill("data-db-1", 0);
    cluster.patch(POLICY, backup("4s"));
    eventually_eq("the claims have grown", ["13Gi"; 3], || {
        capacities(&cluster)
    });
    wait_message(&cluster, "db", "BackupSkipped", "has had none since");

    cluster.wait_ready(POLICY);
    cluster.simulate_snapshots();
    cluster.apply(schedule.with(json!({"spec": {"runTimeout": "1h"}})));
    eventually("a good run ends the warning", || {
        cluster.cli(&["backup", "now", "db", "--wait"]).success();
        cluster.get(POLICY).waits().is_empty()
    });
}
