//! `snapshots.outliveNamespace`, and `holdkeeper backup recover`.

use holdkeeper_e2e::{Api, Cluster, CrashTest, Object, Value, eventually, eventually_eq, json};

use crate::backups::catalog::runs;
use crate::backups::support::*;

const CONTENTS: &str = "volumesnapshotcontents";

fn outliving() -> Value {
    schedule(json!({"snapshots": {"outliveNamespace": true}, "retention": {"last": 1}}))
}

fn allow(cluster: &Cluster) {
    cluster.set_flags(&[
        ("backups.min-interval", "1s"),
        ("backups.retain-contents", "true"),
    ]);
}

fn policies(api: &Api) -> Vec<String> {
    let contents = api.list(CONTENTS);
    contents
        .iter()
        .map(|it| it.text("/spec/deletionPolicy").to_owned())
        .collect()
}

#[test]
fn the_snapshots_of_a_deleted_namespace_are_recovered() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    let claims = ["data-db-0", "data-db-1"];
    add_claims(&cluster, &claims);
    for claim in claims {
        cluster.storage().write(claim, claim);
    }
    cluster.apply(outliving());
    let holdkeeper = cluster.start_holdkeeper();
    run_now(&cluster, "first");
    cluster.wait_blocked(SCHEDULE, "RetainDisabled");
    assert_eq!(policies(&cluster), ["Delete"; 2]);
    let recover = ["backup", "recover"];
    assert!(cluster.cli(&recover).failure().contains("outliveNamespace"));

    allow(&cluster);
    eventually_eq("the contents are retained", ["Retain"; 2], || {
        policies(&cluster)
    });
    cluster.patch(
        SCHEDULE,
        json!({"spec": {"snapshots": {"outliveNamespace": false}}}),
    );
    eventually_eq("they are as before", ["Delete"; 2], || policies(&cluster));
    cluster.patch(
        SCHEDULE,
        json!({"spec": {"snapshots": {"outliveNamespace": true}}}),
    );
    eventually_eq("they are retained again", ["Retain"; 2], || {
        policies(&cluster)
    });
    holdkeeper.settle();
    holdkeeper.assert_silent();
    assert!(
        cluster
            .cli(&recover)
            .success()
            .contains("recovered 0 snapshots; 2 were there")
    );

    let namespace = format!("namespace/{}", cluster.namespace());
    cluster.delete(&namespace);
    cluster.wait_gone(&namespace);
    assert!(cluster.cli(&recover).failure().contains("again first"));
    cluster.add_namespace(cluster.namespace());
    assert!(
        cluster
            .cli(&recover)
            .success()
            .contains("recovered 2 snapshots")
    );
    assert!(
        cluster
            .cli(&recover)
            .success()
            .contains("recovered 0 snapshots")
    );

    // With the schedule and the claims gone, the snapshots alone say what to create.
    cluster.set_flags(&[("backups.restore", "true")]);
    holdkeeper.settle();
    eventually("the run is complete", || {
        runs(&cluster, cluster.namespace(), "db")[0]["result"] == "Complete"
    });
    cluster
        .cli(&["restore", "db", "--from", "db", "--wait"])
        .success();
    assert_eq!(claims.map(|claim| cluster.storage().read(claim)), claims);
}

#[test]
fn pruning_frees_the_storage_of_retained_contents() {
    let test = CrashTest::default();
    test.run(
        |cluster| {
            allow(cluster);
            cluster.simulate_snapshots();
            add_claims(cluster, &["data"]);
            let schedule = cluster.apply(outliving().with(json!({"spec": {"retention": null}})));
            for day in ["01-01", "01-02"] {
                cluster.storage().write("data", day);
                add_snapshot(cluster, &schedule, day, false);
                cluster.wait_field(&format!("{SNAPSHOTS}/{day}"), "/status/readyToUse", true);
            }
            cluster.start_holdkeeper();
            eventually_eq("the contents are retained", ["Retain"; 2], || {
                policies(cluster)
            });
            cluster.patch(SCHEDULE, json!({"spec": {"retention": {"last": 1}}}));
            eventually_eq("the older is freed", ["01-02"], || {
                cluster.storage().snapshots()
            });
            wait_count(cluster, CONTENTS, 1);
            wait_count(cluster, SNAPSHOTS, 1);
        },
        |cluster| {
            json!([
                cluster.names(SNAPSHOTS),
                policies(cluster),
                cluster.storage().snapshots()
            ])
        },
    );
}
