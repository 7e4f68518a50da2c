//! Samples that have made other tools grow a volume wrongly, or not at all.

use super::*;

const GIB: u64 = 1 << 30;

#[test]
fn a_missing_stale_or_absurd_sample_grows_nothing() {
    let cluster = Cluster::start();
    prepare(&cluster, &["a"]);
    for name in ["gaps", "frozen", "shared", "twice", "larger"] {
        lone_claim(&cluster, name, "a", json!({}));
    }
    lone_claim(&cluster, "capped", "a", json!({"maxSize": "5Gi"}));
    wait_running(&cluster);
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[
        ("volumes.usage-max-age", "3s"),
        ("volumes.stall-after", "3s"),
    ]);
    for name in ["frozen", "shared", "twice", "capped"] {
        usage.fill(name, 99);
    }
    usage.distort("frozen", json!({"time": "2026-01-01T00:00:00Z"}));
    usage.distort("shared", json!({"capacityBytes": 500 * GIB}));
    // pvc-autoresizer#387: the capacity is new, and the free space still old.
    usage.distort(
        "twice",
        usage
            .statistics("twice")
            .with(json!({"capacityBytes": null})),
    );
    // pvc-autoresizer#230: the file system is 7% larger than the claim, and stays as it is.
    let size = GIB * 107 / 10;
    usage.distort(
        "larger",
        json!({"capacityBytes": size, "usedBytes": size - GIB, "availableBytes": GIB}),
    );
    let holdkeeper = start(&cluster);

    // pvc-autoresizer#118: a missing figure was read as zero.
    for field in ["time", "capacityBytes", "usedBytes", "availableBytes"] {
        usage.distort("gaps", json!({field: null}));
        wait_message(&cluster, "gaps", "UsageUnknown", &format!("no {field}"));
    }
    for field in ["inodes", "inodesUsed", "inodesFree"] {
        usage.distort("gaps", json!({field: null}));
        usage.wait_measurements("a", 2);
    }
    wait_message(
        &cluster,
        "frozen",
        "UsageUnknown",
        "older than volumes.usage-max-age",
    );
    cluster.wait_blocked("volumepolicy/shared", "UsageNotPerClaim");
    // Kubernetes-Volume-Autoscaler#3: a ceiling below the size produced a plan to shrink.
    cluster.wait_blocked("volumepolicy/capped", "AtMaxSize");
    for (name, size) in [("twice", "13Gi"), ("larger", "14Gi")] {
        cluster.wait_blocked(&format!("volumepolicy/{name}"), "GrowthIneffective");
        assert_eq!(requested(&cluster, name), size);
    }
    for name in ["gaps", "frozen", "shared", "capped"] {
        assert_eq!(
            holdkeeper.proxy().count(claim_writes().named(name)),
            0,
            "{name}"
        );
    }
}

/// pvc-autoresizer#77.
#[test]
fn the_step_is_added_to_what_was_provisioned() {
    let cluster = Cluster::start();
    run(
        &cluster,
        fixtures::stateful_set("db", 1, &[("data", "1Gi")]),
    );
    let provisioned = json!({"capacity": {"storage": "10Gi"}});
    let claim = cluster.patch_status("pvc/data-db-0", &provisioned);
    cluster.patch(
        &format!("pv/{}", claim.text("/spec/volumeName")),
        json!({"spec": provisioned}),
    );
    let usage = cluster.simulate_usage();
    usage.fill("data-db-0", 100);
    cluster.apply(auto_grow(json!({})));
    start(&cluster);
    wait_capacity(&cluster, "data-db-0", "13Gi");
}
