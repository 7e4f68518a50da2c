//! The stories, played from the manifests in `config/samples/`.

use holdkeeper_e2e::{Node, Object, eventually};

use crate::stage::{Stage, say};

type Story = (&'static str, fn(&Stage));

pub const ALL: [Story; 8] = [
    ("A volume must grow", grow),
    ("A node dies", fence),
    ("A backup is due", back_up),
    ("A node must be updated", update),
    ("A drain waits for a snapshot", wait_for_snapshot),
    ("A table is dropped", restore),
    ("A bad update stops at the canary", halt_at_canary),
    ("A volume fills", fill),
];

const GRANTED: &str = "update.holdkeeper.dev/granted";

fn grow(stage @ Stage { cluster, .. }: &Stage) {
    let pods = cluster.record(&["pods"]);
    stage.kubectl("apply -f config/samples/volumes.yaml");
    cluster.wait_ready("volumepolicy/db");
    for claim in cluster.list("pvc") {
        let capacity = claim.text("/status/capacity/storage");
        assert_eq!(capacity, "20Gi");
        say(format!("{} has {capacity}.", claim.name()));
    }
    assert!(pods.deleted().is_empty());
    say("No pod was restarted.");
    stage.kubectl("get volumepolicy");
}

fn fence(stage @ Stage { cluster, .. }: &Stage) {
    let node = stage.node_of("db-0");
    stage.holdkeeper.settle();
    node.die();
    say(format!(
        "{} stops answering. It may still be writing to the volume of db-0.",
        node.name()
    ));
    stage.kubectl("apply -f config/samples/fencing.yaml");
    cluster.wait_field("nodefence/worker-3", "/status/phase", "Fenced");
    let block = cluster.list("networkfences").remove(0);
    say(format!(
        "csi-addons confirms that {} is blocked.",
        block.text("/spec/cidrs/0")
    ));

    cluster.wait_until("pod/db-0", "runs elsewhere", |pod| {
        pod.is("Ready") && pod["spec"]["nodeName"] != node.name()
    });
    say(format!(
        "Holdkeeper has set the out-of-service taint, and db-0 runs on {}.",
        stage.node_of("db-0").name()
    ));
    stage.kubectl("get nodefence");

    node.reboot();
    cluster.wait_field("nodefence/worker-3", "/status/phase", "Released");
    cluster.wait_until(&node.id(), "has no taint", |node| {
        node.items("/spec/taints").is_empty()
    });
    say(format!(
        "{} has rebooted. The block and the taints are lifted.",
        node.name()
    ));
}

fn back_up(stage @ Stage { cluster, .. }: &Stage) {
    stage.kubectl("apply -f config/samples/backups.yaml");
    cluster.wait_field(
        "backupschedule/db-nightly",
        "/status/lastRun/result",
        "Succeeded",
    );
    let snapshots = cluster.names("volumesnapshots");
    assert_eq!(snapshots.len(), 3);
    for name in snapshots {
        say(format!("The VolumeSnapshot {name} is ready."));
    }
    stage.kubectl("get backupschedule");
}

fn update(stage: &Stage) {
    let node = stage.node_of("db-1");
    stage.kubectl("apply -f config/samples/updates.yaml");
    request_update(stage, node, "kernel-6.12");
    wait_for_grant(stage, node);
    finish_update(stage, node, "kernel-6.12");
}

fn wait_for_snapshot(stage @ Stage { cluster, .. }: &Stage) {
    let node = stage.node_of("db-2");
    stage.with_slow_snapshots(|| {
        stage.holdkeeper("backup now db-nightly");
        eventually("the snapshots exist", || {
            cluster.list("volumesnapshots").len() == 6
        });
        say("The storage is slow to cut the snapshots.");
        request_update(stage, node, "kernel-6.13");
        cluster.wait_blocked("nodeupdategroup/db", "AwaitingBackup");
        stage.holdkeeper.settle();
        assert_ne!(node.get()["spec"]["unschedulable"], true);
        assert!(
            stage
                .holdkeeper(&format!("explain {}", node.id()))
                .contains("db-nightly")
        );
        stage.holdkeeper("status");
    });
    say("The snapshots are cut.");
    wait_for_grant(stage, node);
    finish_update(stage, node, "kernel-6.13");
}

fn restore(stage @ Stage { cluster, .. }: &Stage) {
    const WHOLE: &str = "the table orders";
    const DAMAGED: &str = "no table orders, and some later rows";
    let (storage, claims) = (cluster.storage(), cluster.names("pvc"));
    let write = |data| claims.iter().for_each(|claim| storage.write(claim, data));
    let report = |data: &str| {
        cluster.wait_ready("sts/db");
        assert!(claims.iter().all(|claim| storage.read(claim) == data));
        say(format!("The pods run, and their volumes hold {data}."));
    };
    cluster.set_flags(&[
        ("backups.restore", "true"),
        ("backups.restore-in-place", "true"),
    ]);
    say(
        "The flags backups.restore and backups.restore-in-place are on. A text stands for the data.",
    );
    write(WHOLE);
    report(WHOLE);
    stage.holdkeeper("backup now db-nightly --wait");
    write(DAMAGED);
    report(DAMAGED);

    stage.holdkeeper("backup list db-nightly");
    stage.holdkeeper("restore db --from db-nightly --replace --yes --wait");
    report(WHOLE);
    stage.kubectl("get volumerestore");

    let name = cluster.names("volumerestores").remove(0);
    stage.holdkeeper(&format!("restore --undo {name} --wait"));
    report(DAMAGED);
    assert_eq!(storage.destroyed(), []);
    say("No volume was deleted.");
}

fn fill(stage @ Stage { cluster, .. }: &Stage) {
    eventually("the pods run", || {
        cluster
            .list("pods")
            .iter()
            .filter(|pod| pod.is("Ready"))
            .count()
            == 3
    });
    let pods = cluster.record(&["pods"]);
    let usage = cluster.simulate_usage();
    cluster.set_flags(&[("volumes.forecast-window", "4s")]);
    say("The flag volumes.usage-source is now kubelet.");
    stage.kubectl("apply -f config/samples/volumes-auto-grow.yaml");
    usage.fill("data-db-1", 77);
    usage.write("data-db-1", "50Mi");
    say("db-1 has used 77% of its volume, and writes 50Mi a second.");
    eventually("there is a forecast", || {
        stage
            .holdkeeper
            .metrics()
            .get("holdkeeper_volume_full_in_seconds", &[])
    });
    stage.holdkeeper("usage");

    for claim in cluster.names("pvc") {
        cluster.wait_field(&format!("pvc/{claim}"), "/status/capacity/storage", "25Gi");
    }
    eventually("a sample shows the growth", || {
        let labels = [("claim", "data-db-1"), ("resource", "bytes")];
        let used = stage
            .holdkeeper
            .metrics()
            .get("holdkeeper_volume_used_ratio", &labels);
        used.is_some_and(|used| used < 0.8)
    });
    assert!(pods.deleted().is_empty());
    say("At 80%, all three claims have grown by a quarter, and no pod was restarted.");
    stage.holdkeeper("usage");
}

fn halt_at_canary(stage @ Stage { cluster, .. }: &Stage) {
    let [canary, others @ ..] = &stage.nodes;
    stage.kubectl("apply -f config/samples/updates-canary.yaml");
    stage.holdkeeper("update plan db");
    request_update(stage, canary, "kernel-6.14");
    wait_for_grant(stage, canary);
    for node in others {
        request_update(stage, node, "kernel-6.14");
    }
    finish_update(stage, canary, "kernel-6.14");
    cluster.wait_blocked("nodeupdategroup/db", "Soaking");
    say("The other nodes wait while it soaks.");

    canary.die();
    say(format!("The new kernel crashes on {}.", canary.name()));
    cluster.wait_blocked("nodeupdategroup/db", "Halted");
    canary.reboot();
    stage.holdkeeper.settle();
    let halt = cluster.get("nodeupdategroup/db");
    assert_eq!(halt.text("/status/failures/0/node"), canary.name());
    assert!(
        others
            .iter()
            .all(|node| node.get()["spec"]["unschedulable"] != true)
    );
    say("It is back, but no other node goes until `holdkeeper update resume db`.");
    stage.kubectl("get nodeupdategroup");
}

fn request_update(stage: &Stage, node: &Node, token: &str) {
    stage.kubectl(&format!(
        "annotate node {} update.holdkeeper.dev/requested={token}",
        node.name()
    ));
}

fn wait_for_grant(Stage { cluster, .. }: &Stage, node: &Node) {
    let granted = cluster.wait_until(&node.id(), "is granted", |node| {
        node.annotation(GRANTED).is_some()
    });
    assert_eq!(granted["spec"]["unschedulable"], true);
    assert!(
        cluster
            .list("pods")
            .iter()
            .all(|pod| pod["spec"]["nodeName"] != node.name())
    );
    say(format!("{} is cordoned, drained and granted.", node.name()));
}

fn finish_update(stage: &Stage, node: &Node, token: &str) {
    node.reboot();
    stage.kubectl(&format!(
        "annotate node {} update.holdkeeper.dev/done={token}",
        node.name()
    ));
    eventually("the update has ended", || {
        node.get().annotation(GRANTED).is_none()
    });
    assert_ne!(node.get()["spec"]["unschedulable"], true);
    say(format!(
        "{} is uncordoned and has settled. Its slot is free.",
        node.name()
    ));
}
