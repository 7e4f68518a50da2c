//! How long a restore in place stops its StatefulSet, and what it costs.

use std::thread;
use std::time::Duration;

use holdkeeper_e2e::tenants::{Cost, resource};
use holdkeeper_e2e::{Cluster, Holdkeeper, Request, Requests, eventually_within, fixtures, json};

use crate::{median, note};

/// How long the driver is kept from making volumes in the slow case.
pub const SLOW_STAGING: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_mins(2);
const TEMPLATES: [(&str, &str); 2] = [("data", "1Gi"), ("wal", "1Gi")];

/// A running StatefulSet with two claims for each pod, and one backup of it.
struct Database {
    holdkeeper: Holdkeeper,
    cluster: Cluster,
}

impl Database {
    fn start(claims: u32) -> Self {
        let cluster = Cluster::start();
        cluster.add_node("a");
        cluster.apply(fixtures::storage_class());
        cluster.apply(fixtures::stateful_set("db", claims / 2, &TEMPLATES));
        cluster.wait_ready("sts/db");
        cluster.simulate_snapshots();
        cluster.set_flags(&[
            ("backups.restore", "true"),
            ("backups.restore-in-place", "true"),
        ]);
        let holdkeeper = cluster.holdkeeper().args(["--max-backoff=30s"]).start();
        let snapshots = json!({"claimSelector": {"matchLabels": {"app": "db"}}});
        let spec = json!({"schedule": "@every 1000h", "runOnCreate": true, "snapshots": snapshots});
        cluster.create(resource("BackupSchedule", "db", spec));
        cluster.wait_field("backupschedule/db", "/status/lastRun/result", "Succeeded");
        holdkeeper.settle();
        Self {
            holdkeeper,
            cluster,
        }
    }

    /// Restores it, with the driver paused for `delay`, and waits until its pods run.
    fn restore(&self, name: &str, delay: Duration) {
        let (cluster, process) = (&self.cluster, self.holdkeeper.process());
        let from = json!({"scheduleName": "db"});
        let spec = json!({"statefulSetName": "db", "from": from, "existingClaims": "Replace"});
        cluster.csi().pause("*");
        cluster.create(resource("VolumeRestore", name, spec));
        thread::sleep(delay);
        cluster.csi().resume("*");
        eventually_within(PATIENCE, "the set is restored", || {
            // Often enough to see each thread before it ends.
            process.cpu_time();
            cluster.get(&format!("volumerestore/{name}"))["status"]["phase"] == "Restored"
        });
        cluster.wait_ready("sts/db");
    }

    /// Seconds from the patch that stops the set to the one that starts it.
    fn stopped_time(&self, name: &str, delay: Duration) -> f64 {
        let patches = || {
            let proxy = self.holdkeeper.proxy();
            let mut patches = proxy.requests(Requests::writes().resource("statefulsets"));
            patches.retain(Request::succeeded);
            patches
        };
        let earlier = patches().len();
        self.restore(name, delay);
        let [stop, .., start] = &patches()[earlier..] else {
            panic!("the set was not stopped and started");
        };
        // Only three sets of volumes are kept.
        let restore = format!("volumerestore/{name}");
        self.cluster.patch(&restore, "spec: {keepPrevious: 1s}");
        eventually_within(PATIENCE, "the kept volumes are gone", || {
            self.cluster.list("pv").len() == self.cluster.list("pvc").len()
        });
        (start.at - stop.at).as_secs_f64()
    }
}

/// The stopped time in seconds, with prompt and with slow staging. Each is the median of three.
pub fn stopped_times() -> (f64, f64) {
    let database = Database::start(6);
    let [prompt, slow] = [Duration::ZERO, SLOW_STAGING].map(|delay| {
        note(&format!("restores whose staging is delayed by {delay:?}"));
        let run =
            |number| database.stopped_time(&format!("db-{}-{number}", delay.as_secs()), delay);
        median((0..3).map(run).collect())
    });
    (prompt, slow)
}

/// What one restore of so many claims costs.
pub fn cost(claims: u32) -> Cost {
    note(&format!("a restore of {claims} claims"));
    let database = Database::start(claims);
    let (process, proxy) = (database.holdkeeper.process(), database.holdkeeper.proxy());
    let (cpu, bytes) = (process.cpu_time(), proxy.bytes());
    database.restore("db", Duration::ZERO);
    // Without `settle`, whose scrapes would count.
    database.holdkeeper.wait_renewals(3);
    Cost {
        cpu: process.cpu_time().saturating_sub(cpu),
        bytes: proxy.bytes() - bytes,
    }
}
