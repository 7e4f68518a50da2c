//! Drills of the schedule `db`, whose check starts PostgreSQL on the copy of `data-db-0`.

use std::collections::HashSet;

use holdkeeper_e2e::lab::{Database, Lab, postgres};
use holdkeeper_e2e::{Object, Value, eventually_within, fixtures, json};
use jiff::{SignedDuration, Timestamp};

use crate::support::{SCHEDULE, STEP, run, say};

/// Recovers the copy and reads a table. The lock file is that of the server which was backed up.
const CHECK: &str = "rm -f /data/pg/postmaster.pid; echo 'SELECT count(*) FROM accounts' | \
    postgres --single -D /data/pg -c exit_on_error=on -c shared_buffers=16MB postgres \
    2>/dev/termination-log";

/// Adds the table that the check reads.
pub fn add_accounts(database: &Database) {
    database.query(
        "CREATE TABLE IF NOT EXISTS accounts WITH (autovacuum_enabled = false) \
         AS SELECT generate_series(1, 500) AS id",
    );
}

/// Adds the suspended CronJob `db-check`, and lets Holdkeeper create Jobs in this namespace.
pub fn add_check(lab: &Lab) {
    let mut pod = postgres("db", 1, fixtures::CLASS)["spec"]["template"]["spec"].take();
    let check =
        json!({"name": "check", "command": ["/bin/sh", "-c", CHECK], "readinessProbe": null});
    let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}});
    pod = pod.with(json!({
        "restartPolicy": "Never",
        "containers": [pod["containers"][0].with(check)],
        "volumes": [pod["volumes"][0], data],
    }));
    let template = json!({"metadata": {"labels": {"app": "db-check"}}, "spec": pod});
    lab.create(json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "db-check", "annotations": {"holdkeeper.dev/verifies": "db"}},
        "spec": {"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"backoffLimit": 0, "template": template}}},
    }));
    lab.bind_to_holdkeeper("holdkeeper-verify");
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed,
    Failed,
}

/// Has the latest run drilled, waits until the copy is gone, and returns what PostgreSQL logged.
pub fn drill(lab: &Lab, mark: &mut Timestamp, expected: Verdict) -> String {
    say("Drilling the latest backup");
    let claims = lab.names("pvc");
    let pods = lab.record(&["pods"]);
    let slot = lab.get(SCHEDULE)["status"]["lastRun"]["slot"].clone();
    let verify = json!({"schedule": once_soon(mark), "cronJobName": "db-check", "timeout": "150s"});
    lab.patch(SCHEDULE, json!({"spec": {"verify": verify}}));
    let is_verified = |snapshot: &Value| {
        snapshot.annotation("holdkeeper.dev/slot") == slot.as_str()
            && snapshot.annotation("holdkeeper.dev/verified").is_some()
    };
    let mut said = HashSet::new();
    let verdict = eventually_within(STEP, "the drill has a verdict", || {
        let schedule = lab.get(SCHEDULE);
        for wait in schedule.waits() {
            let (reason, message) = (wait.text("/reason"), wait.text("/message"));
            if said.insert(message.to_owned()) {
                say(format!("  {reason}: {message}"));
            }
            assert_ne!(reason, "VerificationBlocked");
            if reason == "VerificationFailed" {
                return Some(Verdict::Failed);
            }
        }
        let verified = lab.list("volumesnapshots").iter().any(is_verified);
        verified.then_some(Verdict::Passed)
    });
    let log = pods.changes().iter().rev().find_map(|change| {
        let end = &change.object["status"]["containerStatuses"][0]["state"]["terminated"];
        let is_check = change.object.label("app") == Some("db-check");
        end["message"]
            .as_str()
            .filter(|_| is_check)
            .map(str::to_owned)
    });
    let log = log.unwrap_or_default();
    assert_eq!(verdict, expected, "{log}");
    eventually_within(STEP, "the copy is gone", || lab.names("pvc") == claims);
    run(lab, "backup list db");
    log
}

/// A schedule with one slot this year, which is due now or within a minute. A slot counts only if
/// it follows `mark`, which is moved to it.
fn once_soon(mark: &mut Timestamp) -> String {
    *mark = Timestamp::now().max(*mark + SignedDuration::from_mins(1));
    mark.strftime("%-M %-H %-d %-m *").to_string()
}
