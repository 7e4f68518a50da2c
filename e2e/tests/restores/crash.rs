//! A restore, its undo and a rollback, with a crash or a lost reply at each write.

use holdkeeper_e2e::{Cluster, CrashTest, Object, Value, json};

use crate::restores::support::*;

fn crash_test(story: impl Fn(&Database)) {
    let test = CrashTest {
        cluster,
        ..CrashTest::default()
    };
    let whole_story = |cluster: &Cluster| {
        cluster.simulate_snapshots();
        let policy = "spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}";
        let db = Database::on_one_node(cluster, set(2).with(policy));
        // Without a schedule, every write belongs to the restore.
        db.snapshot_as_released("01-01");
        db.write(LATER);
        db.guard();
        cluster.start_holdkeeper();
        story(&db);
    };
    test.run(whole_story, end_state);
}

fn end_state(cluster: &Cluster) -> Value {
    let describe = |volume: &Value| {
        let (phase, claim) = (volume.text("/status/phase"), "/spec/claimRef/name");
        format!("{} {phase} {}", volume.text(claim), reclaim_policy(volume))
    };
    let mut volumes: Vec<_> = cluster.list("pv").iter().map(describe).collect();
    volumes.sort();
    let set = &cluster.get(SET)["spec"];
    json!({
        "set": [set["replicas"], set["persistentVolumeClaimRetentionPolicy"]],
        "claims": cluster.names("pvc"),
        "volumes": volumes,
        "data": cluster.storage().volumes(),
        "journals": cluster.system().names("secrets").len(),
    })
}

/// FairwindsOps/gemini#66.
#[test]
fn a_restore_and_its_undo_lose_nothing() {
    crash_test(|db| {
        db.create(restore("db", json!({})));
        db.wait_restored();
        db.write("newest");
        db.undo();
        db.wait_volumes(&[LATER, "newest"]);
        assert_eq!(db.cluster.storage().destroyed(), []);
    });
}

#[test]
fn a_rollback_loses_nothing() {
    crash_test(|db| {
        db.restore_until_stopping();
        db.delete(RESTORE);
        db.wait_field(SET, "/spec/replicas", 2);
        db.cluster.kubelets().release("*");
        db.wait_gone(RESTORE);
        db.assert_runs_on(LATER);
        db.wait_volumes(&[LATER]);
    });
}
