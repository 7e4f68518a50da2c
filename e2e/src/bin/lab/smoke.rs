//! A database's volume grows, is backed up, is damaged, and is restored.

use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use holdkeeper_e2e::{Object, bytes, fixtures, json};

use crate::support::{
    RESTORES, add_policy, add_schedule, assert_as_of, assert_nothing_lost, back_up, installed, run,
    say,
};

pub fn play() {
    let lab = installed(2, &RESTORES);
    lab.apply(postgres("db", 1, fixtures::CLASS));
    let database = Database::in_pod(&lab, "db-0");
    let writer = Writer::start(&database, "orders");
    say("PostgreSQL takes writes");

    grow(&lab, &database);
    add_schedule(&lab);
    let backup = back_up(&lab);
    writer.wait_writing();
    let record = writer.stop();
    assert_eq!(record.failed(), 0, "the writer was interrupted");
    assert_nothing_lost(&record, &database);

    database.query("DELETE FROM orders WHERE key % 2 = 0");
    let damage = record.compare(&database).lost.len();
    assert_eq!(damage, record.acknowledged().div_ceil(2));
    say(format!("Deleted {damage} rows"));

    run(&lab, "restore db --from db --replace --yes --wait");
    assert_as_of(&backup, &record, &database);
    lab.wait_ready("volumepolicy/db");
    assert_nothing_lost(&Writer::start(&database, "later").stop(), &database);

    let status = lab.cli(&["status"]).success();
    assert!(status.starts_with("Nothing needs a person"), "{status}");
    for pod in lab.system().list("pods") {
        let container = &pod["status"]["containerStatuses"][0];
        assert_eq!(container["restartCount"], 0, "{container}");
    }
}

fn grow(lab: &Lab, database: &Database) {
    let identity = || {
        let started = database.query("SELECT pg_postmaster_start_time()::text");
        (
            lab.get("pod/db-0").uid().to_owned(),
            started[0].get::<_, String>(0),
        )
    };
    let before = identity();
    assert!(file_system_size(lab) < bytes("1Gi"));
    add_policy(lab, &json!({"size": "2Gi"}));
    lab.wait_ready("volumepolicy/db");
    let size = file_system_size(lab);
    assert!(size > bytes("1.8Gi"), "the file system has {size} bytes");
    let template = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    assert_eq!(lab.get("sts/db").text(template), "2Gi");
    assert_eq!(identity(), before, "PostgreSQL was restarted");
    say(format!(
        "The file system has grown to {} MiB, with no restart",
        size >> 20
    ));
}

fn file_system_size(lab: &Lab) -> u128 {
    let df = ["exec", "db-0", "--", "df", "--output=size", "-B1", "/data"];
    let table = lab.kubectl(&df).success();
    bytes(table.split_whitespace().last().expect("a size"))
}
