//! A database with its data and its log on two volumes is frozen, backed up under load and restored.
//! Holdkeeper then dies in the middle of a freeze.

use std::thread;
use std::time::{Duration, Instant};

use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use holdkeeper_e2e::{Object, Value, eventually, fixtures, json};

use crate::support::{
    RESTORES, SCHEDULE, add_schedule, assert_as_of, assert_nothing_lost, back_up, freezer,
    installed, run, say,
};

pub const CONSISTENCY: &str = "holdkeeper.dev/consistency";
/// The recipe of `docs/hooks.md`.
const BEFORE: &str = "fsfreeze -f /data && exec fsfreeze -f /wal";
const AFTER: &str = "fsfreeze -u /wal; wal=$?; fsfreeze -u /data && exit $wal";
/// Under the time after which the writer gives a statement up.
const MAX_HOLD: Duration = Duration::from_secs(15);
/// What `after`, a row and the writer's pace may add, on an emulated CPU.
const SLACK: Duration = Duration::from_secs(2);

pub fn play() {
    let lab = installed(1, &[&RESTORES[..], &["replicas=1"]].concat());
    lab.apply(with_log_volume_and_hooks(postgres(
        "db",
        1,
        fixtures::CLASS,
    )));
    let database = Database::in_pod(&lab, "db-0");
    let writer = Writer::start(&database, "orders");
    say("PostgreSQL takes writes, with its log on a second volume");
    lab.bind_to_holdkeeper("holdkeeper-hooks");
    add_schedule(&lab);
    let hooks = json!({"run": "Required", "maxHold": format!("{}s", MAX_HOLD.as_secs())});
    lab.patch(SCHEDULE, json!({"spec": {"hooks": hooks}}));

    // Without a hold, the data would be seconds ahead of the log that it needs.
    lab.snapshotter()
        .slow_cuts("data-db-0", Duration::from_secs(3));
    let backup = back_up(&lab);
    lab.snapshotter().recover("data-db-0");
    assert_eq!(marks(&lab), ["Application"; 2]);
    writer.wait_writing();
    let record = writer.stop();
    assert_eq!(record.failed(), 0, "the writer was interrupted");
    assert!(
        record.longest_pause() > Duration::from_secs(3),
        "nothing was frozen"
    );
    assert_nothing_lost(&record, &database);

    database.query("DELETE FROM orders");
    run(&lab, "restore db --from db --replace --yes --wait");
    assert_as_of(&backup, &record, &database);

    // A stopped process closes no connection, so only the pod's own timer can thaw it.
    let pause = die_during_a_hold(&lab, &database, "STOP", "stopped");
    assert!(
        pause > MAX_HOLD / 2,
        "it was not the timer that thawed the pod"
    );
    die_during_a_hold(&lab, &database, "KILL", "killed");

    back_up(&lab);
    let restarts = &lab.get("pod/db-0")["status"]["containerStatuses"][0]["restartCount"];
    assert_eq!(restarts, 0);
}

/// Returns the writer's longest pause.
fn die_during_a_hold(
    lab: &Lab,
    database: &Database,
    signal: &str,
    table: &'static str,
) -> Duration {
    let signal_holdkeeper = |signal: &str| {
        let command = format!("pkill -{signal} -x holdkeeper");
        lab.machines()[0].ssh(&command).success();
    };
    let writer = Writer::start(database, table);
    lab.snapshotter().hold_cuts("*");
    lab.annotate(SCHEDULE, "holdkeeper.dev/run-requested", table);
    eventually("the pod is frozen", || {
        marks(lab).ends_with(&["Pending", "Pending"].map(String::from))
    });
    thread::sleep(Duration::from_secs(1));
    let frozen = Instant::now();
    signal_holdkeeper(signal);
    let died = Instant::now();
    say(format!(
        "Holdkeeper got SIG{signal} in the middle of a freeze"
    ));
    writer.wait_writing();
    let record = writer.stop();
    let resumed = record
        .attempts
        .iter()
        .filter_map(|it| it.acknowledged)
        .find(|time| *time > frozen);
    let waited = resumed.expect("a row").saturating_duration_since(died);
    say(format!(
        "The writer went on {:.1} s later",
        waited.as_secs_f64()
    ));
    assert_nothing_lost(&record, database);
    assert!(record.longest_pause() < MAX_HOLD + SLACK);

    if signal == "STOP" {
        signal_holdkeeper("KILL");
    }
    lab.snapshotter().recover("*");
    let schedule = lab.wait_field(SCHEDULE, "/status/lastRun/request", table);
    say(schedule.text("/status/lastRun/message"));
    assert!(marks(lab).ends_with(&["Failed", "Failed"].map(String::from)));
    record.longest_pause()
}

/// The consistency of each snapshot, oldest first.
fn marks(lab: &Lab) -> Vec<String> {
    let mut snapshots = lab.list("volumesnapshots");
    snapshots.sort_by_key(|it| it.text("/metadata/creationTimestamp").to_owned());
    let mark = |it: &Value| it.annotation(CONSISTENCY).unwrap_or_default().to_owned();
    snapshots.iter().map(mark).collect()
}

/// Adds the claim `wal`, and a sidecar that may freeze both volumes.
fn with_log_volume_and_hooks(mut set: Value) -> Value {
    let push = |list: &mut Value, item| list.as_array_mut().expect("a list").push(item);
    push(
        &mut set["spec"]["volumeClaimTemplates"],
        fixtures::claim("wal", "1Gi"),
    );
    let template = &mut set["spec"]["template"];
    let server = &mut template["spec"]["containers"][0];
    push(
        &mut server["volumeMounts"],
        json!({"name": "wal", "mountPath": "/wal"}),
    );
    let sidecar = freezer(server);
    server["env"] = json!([{"name": "WAL_DIR", "value": "/wal/pg"}]);
    push(&mut template["spec"]["containers"], sidecar);
    let shell = |script| json!(["sh", "-c", script]).to_string();
    template["metadata"]["annotations"] = json!({
        "hooks.holdkeeper.dev/container": "freeze",
        "hooks.holdkeeper.dev/before": shell(BEFORE),
        "hooks.holdkeeper.dev/after": shell(AFTER),
    });
    set
}
