//! All four controllers at once, under seeded random faults, beside a schedule that is always due.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use holdkeeper_e2e::{Bmc, Mount, Requests, bytes, eventually_eq, setting};

use crate::interlocks::*;

const WATCHED: [&str; 14] = [
    "nodes",
    "pods",
    "persistentvolumeclaims",
    "persistentvolumes",
    "statefulsets",
    "volumeattachments",
    "volumepolicies",
    "backupschedules",
    "volumesnapshots",
    "volumerestores",
    "nodefences",
    "networkfences",
    "nodeupdategroups",
    "secrets",
];
/// The address of the node that dies in each round.
const DOOMED: &str = "192.0.2.99/32";
const RESTORE: &str = "volumerestore/db";
const CLAIMS: [&str; 2] = ["data-db-0", "data-db-1"];

#[test]
fn every_invariant_holds_under_random_faults() {
    let seed = setting("HOLDKEEPER_SOAK_SEED").unwrap_or(0);
    let seconds = setting("HOLDKEEPER_SOAK_SECONDS").unwrap_or(0);
    println!("HOLDKEEPER_SOAK_SEED={seed}");
    let cluster = Cluster::start();
    let flags = [
        ("backups.min-interval", "1s"),
        ("backups.restore", "true"),
        ("backups.restore-in-place", "true"),
        ("volumes.recreate-settle", "0"),
        ("updates.wait-for-backup", "5s"),
        ("fencing.power", "if-needed"),
        ("fencing.power-timeout", "4s"),
    ];
    let (_, holdkeeper) = database(&cluster, &flags);
    cluster.patch("sts/db", json!({"spec": {"replicas": 2}}));
    cluster.wait_ready("sts/db");
    // Some snapshot is then nearly always being cut.
    let snapshotter = cluster.simulate_snapshots();
    snapshotter.slow_cuts("*", Duration::from_millis(600));
    cluster.simulate_csi_addons();
    watch_volumes(&cluster);
    watch_fences(&cluster);
    watch_backups(&cluster);
    watch_updates(&cluster);
    let snapshots = cluster.record(&["volumesnapshots"]);
    cluster.apply(
        schedule().with(json!({"spec": {"schedule": "@every 1s", "retention": {"last": 1}}})),
    );

    let (started, over) = (Instant::now(), AtomicBool::new(false));
    let (rounds, faults) = std::thread::scope(|scope| {
        let faults = scope.spawn(|| inject_faults(&holdkeeper, seed, &over));
        // On a thread of its own, so that the faults end even if it fails.
        let rounds = scope.spawn(|| {
            let is_last = |round: &u32| {
                if round % 2 == 1 {
                    restore_and_undo(&cluster, || play_round(&cluster, *round));
                } else {
                    play_round(&cluster, *round);
                }
                *round >= 2 && started.elapsed().as_secs() >= seconds
            };
            let rounds = (1..u32::MAX).find(is_last).unwrap();
            play_obstacles(&cluster, rounds + 1);
            rounds
        });
        let rounds = rounds.join();
        over.store(true, Ordering::SeqCst);
        (rounds.expect("every round ends"), faults.join().unwrap())
    });

    let created = snapshots.created();
    assert_eq!(
        created.iter().collect::<BTreeSet<_>>().len(),
        created.len(),
        "a slot ran twice"
    );
    assert!(!snapshots.deleted().is_empty() && faults > 0);
    cluster.patch(SCHEDULE, json!({"spec": {"suspend": true}}));
    cluster.wait_until(SCHEDULE, "is idle", |schedule| {
        schedule.items("/status/runs").is_empty()
    });
    holdkeeper.assert_silent();
    assert_eq!(concerns(&cluster), [] as [Value; 0]);
    println!(
        "{rounds} rounds, {faults} faults struck, {} snapshots",
        created.len()
    );
}

/// A node outside the group, with a pod on a Ceph volume.
fn add_doomed_node(cluster: &Cluster, name: &str) -> Node {
    let doomed = cluster.add_node_with(
        name,
        json!({
            "metadata": {"annotations": {"holdkeeper.dev/storage-addresses": DOOMED}},
            "spec": {"unschedulable": true},
        }),
    );
    cluster.apply(fixtures::claim(name, "1Gi"));
    cluster.apply(fixtures::pod(name, name, &[name]));
    cluster.wait_ready(&format!("pod/{name}"));
    doomed
}

/// Grows and re-creates the StatefulSet, updates both of its nodes, and loses and regains a third.
fn play_round(cluster: &Cluster, round: u32) {
    let name = format!("doomed-{round}");
    let doomed = add_doomed_node(cluster, &name);

    let size = format!("{}Gi", round + 1);
    cluster.apply(policy(&size).with(json!({"spec": {"templateUpdate": "Recreate"}})));
    let mut waiting = vec!["node/a", "node/b"];
    for node in &waiting {
        cluster.annotate(node, &handshake("requested"), &size);
    }
    doomed.die();
    let fence = json!({"metadata": {"name": name}, "spec": {"addresses": [DOOMED]}});
    cluster.apply(resource("NodeFence", json!({"nodeName": name})).with(fence));

    while !waiting.is_empty() {
        let granted = eventually("a node is granted", || {
            waiting
                .iter()
                .position(|node| is_granted(&cluster.get(node)))
        });
        let node = waiting.remove(granted);
        cluster.annotate(node, &handshake("done"), &size);
        cluster.wait_until(node, "is updated", |node| !is_granted(node));
    }
    cluster.wait_gone(&format!("pod/{name}"));
    doomed.reboot();
    cluster.wait_field(&format!("nodefence/{name}"), "/status/phase", "Released");
    cluster.delete(&doomed.id());
    play_power_fence(cluster, round);

    cluster.wait_ready(POLICY);
    let set = cluster.wait_ready("sts/db");
    assert_eq!(requested(&set["spec"]["volumeClaimTemplates"][0]), size);
    wait_success(cluster);
}

fn wait_success(cluster: &Cluster) {
    let before = cluster.get(SCHEDULE)["status"]["lastSuccess"].clone();
    cluster.wait_until(SCHEDULE, "succeeds again", |schedule| {
        schedule["status"]["lastSuccess"] != before
    });
}

/// Loses a node that has a BMC, and regains it by power.
fn play_power_fence(cluster: &Cluster, round: u32) {
    let (bmc, name) = (Bmc::start(), format!("powered-{round}"));
    let node = cluster.add_node_with(&name, json!({"spec": {"unschedulable": true}}));
    cluster.system().apply(Bmc::secret());
    cluster.apply(bmc.add_node(&node.get()));
    node.die();
    let spec = json!({"nodeName": name, "power": "Always"});
    cluster.apply(resource("NodeFence", spec).with(json!({"metadata": {"name": name}})));
    let fence = format!("nodefence/{name}");
    cluster.wait_until(&node.id(), "is out of service", |node| {
        node.has_taint("node.kubernetes.io/out-of-service")
    });
    assert_eq!(bmc.resets(&name)[0], "ForceOff");
    cluster.wait_field(&fence, "/status/power/state", "On");
    node.reboot();
    cluster.wait_field(&fence, "/status/phase", "Released");
    assert!(bmc.power(&name) == "On" && !bmc.was_forced_off_after_on(&name));
    cluster.delete(&format!("nodepower/{name}"));
    cluster.delete(&node.id());
}

/// Restores the StatefulSet while `meanwhile` runs, then undoes that and lets the restored volumes go.
fn restore_and_undo(cluster: &Cluster, meanwhile: impl FnOnce()) {
    let storage = cluster.storage();
    let data = |version: &str| CLAIMS.map(|claim| format!("{version} {claim}"));
    let write = |version| {
        for (claim, data) in CLAIMS.iter().zip(data(version)) {
            storage.write(claim, &data);
        }
    };
    let read = || CLAIMS.map(|claim| storage.read(claim));
    write("backed up");
    eventually("only this data is backed up", || {
        let snapshots = storage.snapshots();
        let mut wanted = data("backed up").into_iter();
        wanted.all(|data| snapshots.contains(&data))
            && snapshots.iter().all(|data| data.starts_with("backed up"))
    });
    wait_success(cluster);
    // A copy that its claim has outgrown is deleted and staged again, which loses nothing.
    let lost = || -> Vec<_> {
        let destroyed = storage.destroyed().into_iter();
        let of_set = destroyed.filter(|volume| CLAIMS.contains(&&*volume.claim));
        of_set.map(|volume| volume.data).collect()
    };
    let (mounts, earlier) = (storage.mounts().len(), lost().len());

    let from = json!({"scheduleName": "db"});
    let spec = json!({"statefulSetName": "db", "from": from, "existingClaims": "Replace", "suspend": true});
    cluster.create(resource("VolumeRestore", spec));
    cluster.wait_field(RESTORE, "/status/phase", "Staging");
    write("later");
    cluster.patch(RESTORE, "spec: {suspend: false}");
    meanwhile();
    cluster.wait_field(RESTORE, "/status/phase", "Restored");
    assert_eq!(read(), data("backed up"));

    cluster.patch(RESTORE, "spec: {undo: true}");
    cluster.wait_field(RESTORE, "/status/phase", "Undone");
    assert_eq!(read(), data("later"));
    assert_eq!(lost().len(), earlier, "{:?}", lost());
    let is_sound = |mount: &Mount| !CLAIMS.contains(&&*mount.claim) || !mount.data.is_empty();
    assert!(storage.mounts()[mounts..].iter().all(is_sound));

    cluster.patch(RESTORE, "spec: {keepPrevious: 1s}");
    eventually_eq("the restored volumes go", data("backed up"), || {
        let mut gone = lost().split_off(earlier);
        gone.sort();
        gone
    });
    cluster.delete(RESTORE);
    cluster.wait_gone(RESTORE);
    cluster.wait_ready(POLICY);
    cluster.wait_ready("sts/db");
}

/// Asks for three things that only a person can bring about. Each is reported, and its remedy ends it.
fn play_obstacles(cluster: &Cluster, round: u32) {
    let wait_remedy = |object: &str, words: &str| {
        eventually(&format!("{object} needs a person: {words}"), || {
            let concerns = concerns(cluster);
            let is_it = |concern: &Value| {
                concern.to_string().contains(object) && concern.text("/remedy").contains(words)
            };
            concerns
                .iter()
                .any(is_it)
                .then_some(())
                .ok_or(json!(concerns))
        });
    };
    let doomed = add_doomed_node(cluster, "unfenced");
    doomed.die();
    wait_remedy("unfenced", "holdkeeper fence node");
    doomed.reboot();

    cluster.apply(json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"},
        "spec": {"hard": {"requests.storage": "1Gi"}},
    }));
    cluster.wait_field("resourcequota/full", "/status/hard/requests.storage", "1Gi");
    let size = format!("{}Gi", round + 1);
    cluster.patch(POLICY, json!({"spec": {"claims": [{"size": size}]}}));
    wait_remedy("data-db-0", "uota");
    cluster.delete("resourcequota/full");
    cluster.wait_field(CLAIM, "/status/capacity/storage", size.as_str());
    cluster.wait_ready(POLICY);

    cluster.apply(fixtures::pod("bare", "a", &[]));
    cluster.wait_ready("pod/bare");
    cluster.annotate("node/a", &handshake("requested"), &size);
    wait_remedy("bare", "unmanagedPods");
    cluster.delete("pod/bare");
    cluster.wait_until("node/a", "is granted", is_granted);
    cluster.annotate("node/a", &handshake("done"), &size);
    cluster.wait_condition(GROUP, "Updated", "True");
    cluster.wait_ready("sts/db");
    eventually("nothing needs a person", || {
        let concerns = concerns(cluster);
        concerns.is_empty().then_some(()).ok_or(json!(concerns))
    });
}

/// What `status` says needs a person.
fn concerns(cluster: &Cluster) -> Vec<Value> {
    let output = cluster.cli(&["status", "-o", "json"]);
    let status: Value = serde_json::from_str(&output.stdout).unwrap();
    status["needsPerson"].as_array().unwrap().clone()
}

/// Sets one fault after another, and returns how many struck a request. One kind's watch is frozen throughout each.
fn inject_faults(holdkeeper: &Holdkeeper, seed: u64, over: &AtomicBool) -> usize {
    let (mut rng, proxy, mut struck) = (Rng::with_seed(seed), holdkeeper.proxy(), 0);
    while !over.load(Ordering::SeqCst) {
        let write = Requests::writes().nth(rng.usize(1..4));
        let kind = rng.choice(WATCHED).unwrap();
        let fault = match rng.u8(..10) {
            0 => Some(holdkeeper.crash_after(write)),
            1..=2 => Some(proxy.lose_reply(write)),
            3..=4 => Some(proxy.answer(write, rng.choice([409, 429, 500]).unwrap())),
            5 => Some(proxy.disconnect(Requests::all().except_election().times(3))),
            _ => None,
        };
        proxy.freeze_watches(kind);
        holdkeeper.wait_renewals(rng.usize(1..5));
        if rng.bool() {
            proxy.expire_watches(kind);
        }
        proxy.thaw_watches(kind);
        if let Some(fault) = fault {
            fault.lift();
            struck += fault.hits();
        }
    }
    struck
}

fn watch_volumes(cluster: &Cluster) {
    let mut sizes = HashMap::<String, u128>::new();
    cluster.invariant(
        "no claim shrinks, and only a restore replaces one",
        &["pvc", "volumerestores"],
        move |state| {
            let mut claims = state.list("pvc");
            claims.retain(|claim| claim.label("holdkeeper.dev/restore").is_none());
            if state.find(RESTORE).is_some() {
                claims.retain(|claim| !claim.is_terminating());
                sizes.retain(|uid, _| claims.iter().any(|claim| claim.uid() == uid));
            }
            claims.iter().all(|claim| {
                let size = bytes(requested(claim));
                !claim.is_terminating()
                    && sizes
                        .insert(claim.uid().to_owned(), size)
                        .is_none_or(|before| before <= size)
            }) && sizes.len() == claims.len()
        },
    );
    cluster.invariant(
        "the StatefulSet or its journal exists",
        &["sts", "secrets"],
        |state| {
            state.find("sts/db").is_some()
                || state.count("secrets", |secret| {
                    secret.name().starts_with("holdkeeper-journal-")
                }) > 0
        },
    );
    forbid_expansion_during_snapshots(cluster);
}

fn watch_fences(cluster: &Cluster) {
    cluster.invariant(
        "only the dead node is blocked",
        &["networkfences"],
        |state| {
            state
                .list("networkfences")
                .iter()
                .all(|fence| fence["spec"]["cidrs"] == json!([DOOMED]))
        },
    );
    let mut tainted = BTreeSet::new();
    cluster.invariant(
        "the taint follows a confirmed fence",
        &["nodes", "networkfences"],
        move |state| {
            let confirmed = state.count("networkfences", |fence| {
                fence["status"]["message"] == "fencing operation successful"
            });
            state.list("nodes").iter().all(|node| {
                let has_taint = node
                    .items("/spec/taints")
                    .iter()
                    .any(|taint| taint["key"] == "node.kubernetes.io/out-of-service");
                // `play_power_fence` judges the others.
                let has_taint = has_taint && !node.name().starts_with("powered-");
                !has_taint || !tainted.insert(node.name().to_owned()) || confirmed > 0
            })
        },
    );
    cluster.invariant(
        "no fence is lifted while its node is down",
        &["nodes", "networkfences"],
        |state| {
            state.count("networkfences", |fence| {
                fence["spec"]["fenceState"] == "Unfenced"
            }) == 0
                || state.count("nodes", |node| !node.is("Ready")) == 0
        },
    );
}

fn watch_backups(cluster: &Cluster) {
    let mut backed_up = BTreeSet::new();
    cluster.invariant(
        "each claim keeps a good snapshot",
        &["volumesnapshots"],
        move |state| {
            let good = state
                .list("volumesnapshots")
                .into_iter()
                .filter(|snapshot| snapshot["status"]["readyToUse"] == true);
            let claims: BTreeSet<_> = good
                .map(|snapshot| {
                    snapshot
                        .text("/spec/source/persistentVolumeClaimName")
                        .to_owned()
                })
                .collect();
            backed_up.extend(claims.clone());
            claims == backed_up
        },
    );
}

fn watch_updates(cluster: &Cluster) {
    cluster.invariant("the budget holds", &["nodes"], |state| {
        state.count("nodes", |node| {
            node.label("pool").is_some() && (is_granted(node) || is_cordoned(node))
        }) <= 1
    });
    cluster.invariant("a granted node is empty", &["nodes", "pods"], |state| {
        let nodes = state
            .list("pods")
            .into_iter()
            .filter_map(|pod| state.find(&format!("node/{}", pod.text("/spec/nodeName"))));
        nodes
            .into_iter()
            .all(|node| !is_granted(node) || node.annotation(&handshake("done")).is_some())
    });
}
