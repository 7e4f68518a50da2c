//! The sessions in `config/hooks`, against a real PostgreSQL and a real MariaDB.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use holdkeeper_e2e::{
    Cluster, Containers, Object, Output, Process, Snapshotter, eventually, find_tool, json, skip,
    workspace,
};
use tempfile::TempDir;

use super::support::*;

/// A pod whose session is one of the recipes, and a run that is held up before its cut.
fn hold_with(recipe: &str, arguments: &[&str]) -> (Cluster, Containers, Snapshotter) {
    let cluster = cluster();
    let (containers, snapshotter) = add_pods(&cluster, &[("p", &["a"])]);
    let script = workspace().join("config/hooks").join(recipe);
    let session = json!([&[script.to_str().unwrap()], arguments].concat()).to_string();
    set_hooks(
        &cluster,
        "p",
        json!({BEFORE: null, AFTER: null, SESSION: session}),
    );
    allow_hooks(&cluster);
    cluster.apply(hooked(json!({})));
    snapshotter.hold_cuts("*");
    cluster.start_holdkeeper();
    request_run(&cluster, "one");
    wait_count(&cluster, SNAPSHOTS, 1);
    (cluster, containers, snapshotter)
}

fn sh(script: &str, arguments: &[&Path]) -> Output {
    Process::run(
        Command::new("sh")
            .args(["-ec", script, "sh"])
            .args(arguments),
    )
}

/// Debian's PostgreSQL, in a folder that its unprivileged user can write. It listens only there.
struct Postgres {
    programs: PathBuf,
    dir: TempDir,
}

impl Postgres {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("setpriv");
        if rustix::process::geteuid().is_root() {
            command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
        }
        command
            .arg(self.programs.join(program))
            .current_dir(&self.dir);
        command
    }

    fn start(&self, data: &str, port: &str, settings: &[&str]) -> Process {
        let mut postgres = self.command("postgres");
        postgres
            .args(["-D", data, "-p", port, "-F", "-h", "", "-k"])
            .arg(self.dir.path());
        Process::spawn(postgres.args(settings.iter().flat_map(|setting| ["-c", setting])))
    }

    fn query(&self, port: &str, statement: &str) -> String {
        eventually("PostgreSQL answers", || {
            let mut psql = self.command("psql");
            psql.args(["-XAtq", "-U", "postgres", "-p", port, "-c", statement, "-h"]);
            let output = Process::run(psql.arg(self.dir.path()));
            output
                .status
                .success()
                .then_some(output.stdout)
                .ok_or(output.stderr)
        })
    }
}

#[test]
fn postgresql_recovers_from_the_label_and_the_wal_archive_and_not_without() {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let programs = versions.map(|version| version.path().join("bin"));
    let Some(programs) = programs.filter(|dir| dir.join("initdb").exists()).max() else {
        return skip("databases", "PostgreSQL is not installed");
    };
    let postgres = Postgres {
        programs,
        dir: TempDir::new().unwrap(),
    };
    let dir = postgres.dir.path();
    fs::set_permissions(dir, fs::Permissions::from_mode(0o777)).unwrap();
    let initdb = [
        "-D",
        "live",
        "-U",
        "postgres",
        "--no-sync",
        "--wal-segsize=1",
    ];
    Process::run(postgres.command("initdb").args(initdb)).success();
    let _live = postgres.start(
        "live",
        "1",
        &["archive_mode=on", "archive_command=cp %p ../%f"],
    );
    postgres.query("1", "CREATE TABLE orders AS SELECT generate_series(1, 100)");

    let arguments = ["-U", "postgres", "-p", "1", "-h", dir.to_str().unwrap()];
    let (cluster, _containers, snapshotter) = hold_with("postgres.sh", &arguments);
    sh(r#"cd "$1"; cp -a live cut; rm cut/postmaster.pid"#, &[dir]).success();
    postgres.query("1", "INSERT INTO orders VALUES (101)");
    snapshotter.recover("*");
    wait_result(&cluster, "one", "Succeeded");
    let snapshot = &cluster.list(SNAPSHOTS)[0];
    let label = snapshot.annotation("holdkeeper.dev/hook-output").unwrap();
    fs::write(dir.join("cut/backup_label"), label).unwrap();
    sh(r#"cd "$1"; chown --reference=cut cut/backup_label"#, &[dir]).success();

    sh(
        r#"cd "$1"; cp -a cut bare; install -m 666 /dev/null cut/recovery.signal"#,
        &[dir],
    )
    .success();
    let log = postgres.start("bare", "2", &[]).wait().failure();
    assert!(
        log.contains("WAL ends before end of online backup"),
        "{log}"
    );
    let _restored = postgres.start("cut", "3", &["restore_command=cp ../%f %p"]);
    assert_eq!(
        postgres.query("3", "SELECT count(*) FROM orders").trim(),
        "101"
    );
}

#[test]
fn mariadb_takes_no_write_until_the_cut_and_a_lost_lock_fails_the_run() {
    let (Some(server), Some(_)) = (find_tool("mariadbd"), find_tool("mariadb")) else {
        return skip("databases", "MariaDB is not installed");
    };
    let dir = holdkeeper_e2e::scratch_dir();
    let socket = format!("--socket={}/socket", dir.path().display());
    let settings =
        "--no-defaults --user=root --skip-networking --skip-grant-tables --innodb-log-file-size=8M";
    let mut server = Command::new(server);
    server
        .args(settings.split(' '))
        .arg(&socket)
        .arg("--datadir")
        .arg(dir.path());
    let _server = Process::spawn(&mut server);
    let query = |statement: &str| {
        Process::run(Command::new("mariadb").args([
            "--no-defaults",
            &socket,
            "-N",
            "-e",
            statement,
        ]))
    };
    eventually("MariaDB answers", || query("DO 1").status.success());
    query("CREATE DATABASE shop; CREATE TABLE shop.orders (id int)").success();
    let insert = || query("SET lock_wait_timeout = 1; INSERT INTO shop.orders VALUES (1)");
    // So as a `before` command it would lock nothing.
    query("FLUSH TABLES WITH READ LOCK").success();
    insert().success();

    let (cluster, _containers, snapshotter) = hold_with("mysql.sh", &["--no-defaults", &socket]);
    assert!(insert().failure().contains("Lock wait timeout"));
    snapshotter.recover("*");
    wait_result(&cluster, "one", "Succeeded");
    insert().success();

    snapshotter.hold_cuts("*");
    request_run(&cluster, "two");
    wait_count(&cluster, SNAPSHOTS, 2);
    let idle = query("SELECT id FROM information_schema.processlist WHERE command = 'Sleep'");
    query(&format!("KILL {}", idle.success().trim())).success();
    snapshotter.recover("*");
    wait_result(&cluster, "two", "Failed");
    assert_eq!(marks(&cluster, "two"), ["Failed"]);
}
