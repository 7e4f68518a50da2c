use holdkeeper_e2e::{
    CONTROLLER_NAMESPACE, Cluster, Holdkeeper, Object, Process, Requests, Value, eventually,
    eventually_eq, fixtures, holdkeeper_binary, json, tool,
};

use crate::backups::support::{LONG_AGO, RARELY, SCHEDULE};
use crate::commands::{REQUESTED, as_tenant, assert_says, resource};
use crate::restores::support::{self as restores, BACKED_UP, LATER};

fn report(cluster: &Cluster) -> Value {
    serde_json::from_str(&cluster.cli(&["uninstall-check", "-o", "json"]).stdout).unwrap()
}

/// The kinds of the stranded objects that have a command, and of those that need a reinstall.
fn verdicts(report: &Value) -> [Vec<&str>; 2] {
    let has_command: fn(&Value) -> bool = |entry| entry["command"].is_string();
    [has_command, |entry| entry["needsReinstall"] == true].map(|is_picked| {
        let entries = report.items("/stranded").iter();
        let picked = entries.filter(|entry| is_picked(entry));
        picked.map(|entry| entry.text("/object/kind")).collect()
    })
}

/// Pastes each command of the report into a shell.
fn run_commands(cluster: &Cluster, report: &Value) {
    for entry in report.items("/stranded") {
        let programs = r#"kubectl() { "$KUBECTL" "$@"; }; holdkeeper() { "$HOLDKEEPER" "$@"; }"#;
        let script = format!("{programs}; {}", entry.text("/command"));
        let mut shell = cluster.command("sh");
        shell
            .env("KUBECTL", tool("kubectl"))
            .env("HOLDKEEPER", holdkeeper_binary());
        Process::run(shell.args(["-c", &script])).success();
    }
}

/// Ends the controller at once, and stands in for the expiry of its Lease.
fn remove(cluster: &Cluster, holdkeeper: &Holdkeeper) {
    holdkeeper.kill();
    cluster.system().delete("lease/holdkeeper");
}

/// Starts a controller, and gives it a fence, a granted node and a policy with a finalizer.
fn begin_work(cluster: &Cluster) -> Holdkeeper {
    let addresses =
        json!({"metadata": {"annotations": {"holdkeeper.dev/storage-addresses": "192.0.2.1"}}});
    let dead = cluster.add_node_with("dead", addresses);
    cluster.apply(fixtures::ceph_storage_class());
    cluster.apply(fixtures::claim("rbd", "1Gi"));
    cluster.apply(fixtures::pod("writer", "dead", &["rbd"]));
    cluster.wait_ready("pod/writer");
    cluster.add_node_with("busy", json!({"metadata": {"labels": {"pool": "db"}}}));
    cluster.simulate_csi_addons();
    cluster.set_flags(&[("volumes.claim-deletion", "true")]);
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.settle();
    assert_says(
        &cluster.cli(&["uninstall-check"]).success(),
        &["strand nothing"],
    );
    assert_says(
        &as_tenant(cluster, &["uninstall-check"]).failure(),
        &["cannot check"],
    );

    dead.die();
    cluster.apply(resource("NodeFence", json!({"nodeName": "dead"})));
    cluster.apply(resource(
        "NodeUpdateGroup",
        json!({"nodeSelector": {"matchLabels": {"pool": "db"}}, "settle": "0"}),
    ));
    cluster.annotate("node/busy", REQUESTED, "t");
    let policy =
        json!({"claimSelector": {"matchLabels": {"a": "b"}}, "claimDeletionPolicy": "Delete"});
    cluster.apply(resource("VolumePolicy", policy));
    cluster.wait_field("nodefence/db", "/status/phase", "Fenced");
    cluster.wait_blocked("nodeupdategroup/db", "Updating");
    cluster.wait_until("volumepolicy/db", "has a finalizer", |policy| {
        !policy.items("/metadata/finalizers").is_empty()
    });
    holdkeeper
}

#[test]
fn it_lists_what_would_be_stranded_and_each_cure_works() {
    let cluster = Cluster::start();
    begin_work(&cluster);
    let check = || cluster.cli(&["uninstall-check"]);
    let stranded = check();
    assert_eq!(stranded.status.code(), Some(1));
    assert_says(
        &stranded.stdout,
        &[
            "the node dead would stay cut off",
            "Node busy: its update is Granted, and its cordon",
            "claimDeletionPolicy to Retain",
        ],
    );

    cluster.patch("nodefence/db", json!({"spec": {"confirmRelease": true}}));
    cluster.annotate("node/busy", "update.holdkeeper.dev/done", "t");
    cluster.patch(
        "volumepolicy/db",
        json!({"spec": {"claimDeletionPolicy": "Retain"}}),
    );
    eventually("nothing would be stranded", || {
        let output = check();
        output.status.success().then_some(()).ok_or(output.stdout)
    });
}

#[test]
fn a_stateful_set_that_only_its_journal_holds_is_listed_with_the_command_that_restores_it() {
    let cluster = Cluster::start();
    cluster.add_node("a");
    cluster.apply(fixtures::storage_class());
    cluster.apply(fixtures::stateful_set("db", 1, &[("data", "1Gi")]));
    cluster.wait_ready("sts/db");
    cluster.set_flags(&[("volumes.recreate-settle", "0")]);
    let holdkeeper = cluster.start_holdkeeper();
    let killed = holdkeeper.kill_after(Requests::writes().verb("delete").resource("statefulsets"));
    let policy =
        json!({"statefulSetName": "db", "templateUpdate": "Recreate", "claims": [{"size": "2Gi"}]});
    cluster.apply(resource("VolumePolicy", policy));
    killed.wait_hits(1);
    cluster.wait_gone("sts/db");

    let stranded = cluster.cli(&["uninstall-check"]).stdout;
    let cure = stranded.split('`').nth(1).expect("a command");
    cluster
        .cli(&cure.split(' ').skip(1).collect::<Vec<_>>())
        .success();
    cluster.wait_ready("sts/db");
    assert_says(
        &cluster.cli(&["uninstall-check"]).success(),
        &["strand nothing", "Warnings", "Helm values", "data has 2Gi"],
    );
}

#[test]
fn a_hung_deletion_of_the_crds_ends_and_no_fence_is_lifted_by_hand() {
    let cluster = Cluster::start();
    let holdkeeper = begin_work(&cluster);
    assert_eq!(verdicts(&report(&cluster)), [[""; 0]; 2]);
    remove(&cluster, &holdkeeper);
    let crds = cluster.write_file("crds.yaml", &cluster.cli(&["crds"]).success());
    let delete_crds = |wait| {
        let args = ["delete", "--ignore-not-found", "-f", &crds, wait];
        cluster.kubectl(&args).success();
    };
    delete_crds("--wait=false");
    cluster.wait_gone("crd/backupschedules.holdkeeper.dev");
    for object in ["volumepolicy/db", "nodefence/db"] {
        cluster.wait_until(object, "is being deleted", Object::is_terminating);
    }

    let stranded = report(&cluster);
    assert_eq!(
        verdicts(&stranded),
        [vec!["Node", "VolumePolicy"], vec!["NodeFence"]]
    );
    assert_says(
        &cluster.cli(&["uninstall-check"]).stdout,
        &["is not running", "install Holdkeeper again"],
    );
    run_commands(&cluster, &stranded);
    cluster.wait_gone("crd/volumepolicies.holdkeeper.dev");
    assert!(cluster.get("node/busy")["spec"]["unschedulable"].is_null());
    assert_eq!(cluster.names("networkfences").len(), 1);
    assert_eq!(verdicts(&report(&cluster)), [vec![], vec!["NodeFence"]]);

    // The fence outlives the deletion of its CRD, and a new installation releases it.
    cluster
        .kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &crds])
        .success();
    let holdkeeper = cluster.start_holdkeeper();
    cluster.wait_blocked("nodefence/db", "DeletionWaits");
    cluster.patch("nodefence/db", json!({"spec": {"confirmRelease": true}}));
    cluster.wait_gone("crd/nodefences.holdkeeper.dev");
    assert_eq!(cluster.names("networkfences"), [""; 0]);
    remove(&cluster, &holdkeeper);
    delete_crds("--wait");
    assert_says(
        &cluster.cli(&["uninstall-check"]).failure(),
        &["nothing that it has stranded"],
    );
}

#[test]
fn a_swap_needs_the_controller_and_the_commands_for_the_rest_lose_no_volume() {
    let cluster = restores::cluster();
    cluster.set_flags(&[("backups.retain-contents", "true")]);
    let (db, holdkeeper) = restores::backed_up(&cluster, 1);
    db.patch(SCHEDULE, "spec: {snapshots: {outliveNamespace: true}}");
    eventually("a warning names the retained content", || {
        let report = report(&cluster);
        let problem = report.text("/warnings/0/problem");
        problem.contains("has set 1 of its VolumeSnapshotContents")
    });
    cluster.cli(&["uninstall-check"]).success();

    // Only the journal is left to say that the StatefulSet is stopped, and its claim deleted.
    db.restore_until_swapping(&holdkeeper);
    remove(&cluster, &holdkeeper);
    db.patch(restores::RESTORE, "metadata: {finalizers: null}");
    db.delete(restores::RESTORE);
    let reinstall = vec!["StatefulSet", "PersistentVolume", "PersistentVolume"];
    assert_eq!(verdicts(&report(&cluster)), [vec![], reinstall]);
    let holdkeeper = cluster.start_holdkeeper();
    db.assert_runs_on(BACKED_UP);
    holdkeeper.settle();

    // A drill whose copy is never provisioned stays open.
    cluster.csi().pause("*");
    let record = json!({"format": 1, "schedule": db.get(SCHEDULE).uid(), "mark": LONG_AGO});
    db.annotate(SCHEDULE, "holdkeeper.dev/drill", &record.to_string());
    db.patch(SCHEDULE, json!({"spec": {"verify": {"schedule": RARELY}}}));
    eventually("the drill has a copy", || db.names("pvc").len() == 2);
    remove(&cluster, &holdkeeper);
    let stranded = report(&cluster);
    assert_eq!(stranded["controllerNamespace"], CONTROLLER_NAMESPACE);
    assert_eq!(
        verdicts(&stranded),
        [vec!["PersistentVolume", "BackupSchedule"], vec![]]
    );
    run_commands(&cluster, &stranded);
    cluster.csi().resume("*");
    eventually_eq("the copy is gone", ["data-db-0"], || db.names("pvc"));
    cluster.cli(&["uninstall-check"]).success();
    db.wait_volumes(&[BACKED_UP, LATER]);
}
