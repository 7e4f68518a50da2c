//! How much longer a hold is than its commands and its cut.

use holdkeeper_e2e::tenants::resource;
use holdkeeper_e2e::{Cluster, Object, fixtures, json};

use crate::note;

pub const RUNS: usize = 20;

/// The milliseconds for which a pod with two claims is held, in each of [`RUNS`] runs.
///
/// They run from the clock that `before` reads to the one that `after` reads, so they include the
/// simulated snapshot controller's work, and overstate Holdkeeper's share.
pub fn held_times() -> Vec<f64> {
    note("holds of a pod with two claims");
    let cluster = Cluster::start();
    cluster.add_node("a");
    cluster.apply(fixtures::storage_class());
    let clock = json!(["sh", "-c", "date +%s.%N >>log"]).to_string();
    let hooks = json!({"hooks.holdkeeper.dev/before": clock, "hooks.holdkeeper.dev/after": clock});
    let set = fixtures::stateful_set("db", 1, &[("data", "1Gi"), ("wal", "1Gi")]);
    cluster.apply(set.with(json!({"spec": {"template": {"metadata": {"annotations": hooks}}}})));
    cluster.wait_ready("sts/db");
    let containers = cluster.simulate_containers();
    cluster.simulate_snapshots();
    cluster.bind_to_holdkeeper("holdkeeper-hooks");
    cluster.holdkeeper().args(["--max-backoff=30s"]).start();
    let spec = json!({"schedule": "@every 1000h", "snapshots": {"allClaims": true}, "hooks": {"run": "Required"}});
    cluster.create(resource("BackupSchedule", "db", spec));
    for _ in 0..RUNS {
        cluster.cli(&["backup", "now", "db", "--wait"]).success();
    }
    let seconds = |line: &String| line.parse::<f64>().expect("a time");
    let times: Vec<_> = containers.log().iter().map(seconds).collect();
    assert_eq!(times.len(), 2 * RUNS);
    times
        .chunks(2)
        .map(|pair| (pair[1] - pair[0]) * 1000.0)
        .collect()
}
