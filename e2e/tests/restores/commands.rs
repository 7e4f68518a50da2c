//! `holdkeeper restore`, and what `status`, `explain` and `uninstall-check` say of a restore.

use holdkeeper_e2e::{Cluster, Object, Output, Process, eventually, holdkeeper_binary, json};

use crate::restores::support::*;

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// Runs `holdkeeper` with a line on its standard input.
fn answering(cluster: &Cluster, answer: &str, line: &str) -> Output {
    let mut shell = cluster.command("sh");
    shell.args(["-c", r#"echo "$ANSWER" | "$0" "$@""#]);
    shell.arg(holdkeeper_binary()).args(words(line));
    Process::run(shell.env("ANSWER", answer))
}

#[test]
fn replace_asks_first_and_undo_takes_the_printed_name() {
    let cluster = cluster();
    cluster.simulate_snapshots();
    let db = Database::on_one_node(&cluster, set(2));
    db.write("too old");
    db.snapshot_as_released("01-01");
    db.write(BACKED_UP);
    db.snapshot_as_released("01-10");
    db.write("damaged");
    db.snapshot_as_released("01-20");
    db.write(LATER);
    db.guard();
    cluster.start_holdkeeper();

    let line = "restore db --from db --before 2015-01-15 --replace --wait";
    for refused in [answering(&cluster, "n", line), cluster.cli(&words(line))] {
        let shown = format!("{}{}", refused.stdout, refused.stderr);
        assert_says(&shown, &["data-db-0", "data-db-1", "2015-01-10"]);
        refused.failure();
    }
    for (mistake, cause) in [
        (
            "restore db --from db --before 2014-01-01 --replace --yes",
            "2014-01-01",
        ),
        ("restore db --from typo --replace --yes", "typo"),
        (
            "restore db --from db --before yesterdayish --replace --yes",
            "yesterdayish",
        ),
        ("restore db --from db --wait", "--replace"),
        ("restore --undo absent", "absent"),
    ] {
        assert_says(&cluster.cli(&words(mistake)).failure(), &[cause]);
    }
    assert!(db.names("volumerestores").is_empty());

    let shown = answering(&cluster, " Y ", line).success();
    let name = db.names("volumerestores").remove(0);
    assert_says(&shown, &[&name, "Staging", "Restored", "data-db-1"]);
    db.assert_holds(BACKED_UP);
    db.assert_runs_on(BACKED_UP);

    let undo = format!("restore --undo {name} --wait");
    assert_says(&cluster.cli(&words(&undo)).success(), &["Undone"]);
    db.assert_runs_on(LATER);
}

#[test]
fn as_makes_a_clone_without_asking_and_wait_fails_with_the_restore() {
    let cluster = cluster();
    let (db, _) = backed_up(&cluster, 1);
    let clone = words("restore db --from db --as copy --wait");
    cluster.cli(&clone).success();
    assert_eq!(cluster.storage().read("data-copy-0"), "backed up data-db-0");
    db.assert_holds(LATER);

    cluster.set_flags(&[("backups.restore-in-place", "false")]);
    let preview = cluster.cli(&words("restore db --from db --replace --dry-run"));
    assert_says(&preview.success(), &["would be refused", "data-db-0"]);
    cluster.set_flags(&[("backups.restore-in-place", "true")]);

    cluster.csi().pause("*");
    cluster.set_flags(&[("backups.restore-timeout", "2s")]);
    let failed = cluster.cli(&words("restore db --from db --replace --yes --wait"));
    let shown = format!("{}{}", failed.stdout, failed.stderr);
    assert_says(&shown, &["StagingFailed"]);
    failed.failure();
}

#[test]
fn status_explain_and_uninstall_check_know_of_a_restore() {
    let cluster = cluster();
    let (db, holdkeeper) = backed_up(&cluster, 1);
    let kept = db.volume("data-db-0");
    let check = || cluster.cli(&["uninstall-check"]);
    limit_storage(&db, "1Gi");
    db.create(restore("db", json!({})));
    let wait = db.wait_blocked(RESTORE, "QuotaExceeded");
    let status = cluster.cli(&["status"]);
    assert_says(&status.stdout, &["Needs a person", "QuotaExceeded"]);
    status.failure();
    for object in [RESTORE, "hkvr/db", SET] {
        let text = cluster.cli(&["explain", object]).success();
        assert_says(&text, &["QuotaExceeded", wait.text("/remedy")]);
    }
    let text = cluster.cli(&["explain", "pvc/data-db-0"]).success();
    assert_says(&text, &["VolumeRestore", "Pending"]);

    cluster.kubelets().hold_terminating("*");
    db.delete("resourcequota/storage");
    db.wait_phase("db", "Stopping");
    let stranded = check();
    assert_says(&stranded.stdout, &["VolumeRestore"]);
    stranded.failure();

    cluster.kubelets().release("*");
    db.wait_restored();
    holdkeeper.settle();
    let status = cluster.cli(&["status"]).success();
    assert_says(&status, &["Nothing needs a person"]);
    let stranded = check();
    assert_says(&stranded.stdout, &[kept.name()]);
    stranded.failure();

    cluster.end_invariants();
    db.patch(RESTORE, "spec: {keepPrevious: 1s}");
    db.wait_volumes(&[BACKED_UP]);
    eventually("nothing would be stranded", || {
        let output = check();
        output.status.success().then_some(()).ok_or(output.stdout)
    });
}
