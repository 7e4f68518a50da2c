//! A dropped table is restored, the restore is undone, and drills judge a good and a corrupt backup.

use holdkeeper_e2e::fixtures;
use holdkeeper_e2e::lab::{Database, Lab, Writer, postgres};
use jiff::Timestamp;

use crate::drill::{Verdict, add_accounts, add_check, drill};
use crate::support::{
    RESTORES, add_schedule, assert_nothing_lost, back_up, installed, run, say, tables,
};

pub fn play() {
    let lab = installed(2, &RESTORES);
    lab.apply(postgres("db", 1, fixtures::CLASS));
    add_check(&lab);
    lab.wait_ready("pvc/data-db-0");
    add_schedule(&lab);
    let mut mark = Timestamp::now();
    let database = Database::in_pod(&lab, "db-0");
    let orders = Writer::start(&database, "orders").stop();
    add_accounts(&database);
    say("PostgreSQL has the tables orders and accounts");
    back_up(&lab);
    let log = drill(&lab, &mut mark, Verdict::Passed);
    assert!(log.contains("redo done"), "the check did not run: {log}");

    database.query("DROP TABLE IF EXISTS orders");
    let later = Writer::start(&database, "later").stop();
    assert_eq!(tables(&database), ["accounts", "later"]);
    say("The table orders is dropped, and later rows are written");

    run(&lab, "restore db --from db --replace --yes --wait");
    assert_eq!(tables(&database), ["accounts", "orders"]);
    assert_nothing_lost(&orders, &database);

    let name = lab.names("volumerestores").remove(0);
    run(&lab, &format!("restore --undo {name} --wait"));
    assert_eq!(tables(&database), ["accounts", "later"]);
    assert_nothing_lost(&later, &database);

    corrupt(&lab, &database);
    back_up(&lab);
    let log = drill(&lab, &mut mark, Verdict::Failed);
    assert!(log.contains("invalid page"), "another failure: {log}");
}

/// Overwrites the first page of `accounts` on disk. The server has it in memory, and does not notice.
fn corrupt(lab: &Lab, database: &Database) {
    // The read sets hint bits. After the checkpoint neither the server nor a recovery writes the page again.
    database.query("SELECT count(*) FROM accounts");
    database.query("CHECKPOINT");
    let file: String = database.query("SELECT pg_relation_filepath('accounts')")[0].get(0);
    let dd = format!(
        "exec db-0 -- dd if=/dev/urandom of=/data/pg/{file} bs=8192 count=1 conv=notrunc,fsync"
    );
    lab.kubectl(&dd.split(' ').collect::<Vec<_>>()).success();
    say("A page of the table accounts is overwritten");
}
