//! How much longer a hold is than its commands and its cut.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use holdkeeper_e2e::tenants::resource;
use holdkeeper_e2e::{Cluster, Object, fixtures, json};
use parking_lot::Mutex;

use crate::note;

pub const RUNS: usize = 20;

/// One hold of a pod with two claims, in milliseconds.
pub struct Hold {
    /// From the clock that `before` reads to the one that `after` reads.
    pub whole: f64,
    /// The simulated snapshot controller's part: from the last snapshot's creation to the last cut.
    pub cut: f64,
}

/// When a watch first showed a snapshot, and when it first showed it as cut.
#[derive(Clone, Copy)]
struct Seen {
    created: Instant,
    cut: Option<Instant>,
}

pub fn holds() -> Vec<Hold> {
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
    let snapshots = watch_snapshots(&cluster);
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
    let mut snapshots: Vec<_> = snapshots.lock().values().copied().collect();
    assert_eq!(snapshots.len(), 2 * RUNS);
    snapshots.sort_by_key(|seen| seen.created);
    let hold = |(clocks, pair): (&[f64], &[Seen])| {
        let cut = pair[0].cut.max(pair[1].cut).expect("a cut");
        Hold {
            whole: (clocks[1] - clocks[0]) * 1000.0,
            cut: (cut - pair[1].created).as_secs_f64() * 1000.0,
        }
    };
    times.chunks(2).zip(snapshots.chunks(2)).map(hold).collect()
}

fn watch_snapshots(cluster: &Cluster) -> Arc<Mutex<HashMap<String, Seen>>> {
    let all = Arc::<Mutex<HashMap<String, Seen>>>::default();
    let shared = all.clone();
    cluster.react(&["volumesnapshots"], move |_, snapshot| {
        let (now, mut all) = (Instant::now(), shared.lock());
        let seen = all.entry(snapshot.name().to_owned()).or_insert(Seen {
            created: now,
            cut: None,
        });
        if !snapshot.text("/status/creationTime").is_empty() {
            seen.cut.get_or_insert(now);
        }
    });
    all
}
