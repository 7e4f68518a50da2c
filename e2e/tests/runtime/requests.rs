//! An API server that is slow, busy or away.

use std::time::{Duration, Instant};

use holdkeeper_e2e::{Cluster, Object, Requests, eventually, json};

use crate::runtime::{
    ask_for_label, claim, label_policy, lose_a_ceph_node, see_it_work, wait_for_label,
};

fn patches() -> Requests {
    Requests::to("patch", "persistentvolumeclaims")
}

#[test]
fn conflicts_failures_and_retry_after_are_all_ridden_out() {
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    let proxy = holdkeeper.proxy();

    let conflicts = proxy.answer(patches().times(3), 409);
    see_it_work(&cluster, "1");
    assert_eq!(conflicts.hits(), 3);

    let failures = proxy.answer(patches(), 500);
    ask_for_label(&cluster, "2");
    cluster.wait_reason("volumepolicy/db", "Reconciling", "Retrying");
    failures.lift();
    wait_for_label(&cluster, "2");
    cluster.wait_ready("volumepolicy/db");

    let before = proxy.count(patches());
    proxy.throttle(patches().times(1), 3);
    see_it_work(&cluster, "3");
    let sent = proxy.requests(patches()).split_off(before);
    assert!(
        sent[1].at - sent[0].at >= Duration::from_secs(3),
        "{sent:#?}"
    );
}

#[test]
fn a_step_that_is_never_answered_has_a_wait() {
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    holdkeeper.proxy().disconnect(patches());
    ask_for_label(&cluster, "1");
    let wait = cluster.wait_blocked("volumepolicy/db", "Retrying");
    assert!(wait.text("/message").contains("no answer"), "{wait}");
}

#[test]
fn a_reconcile_past_its_deadline_fails_its_own_key_only() {
    let cluster = Cluster::start();
    let holdkeeper = cluster
        .holdkeeper()
        .args(["--reconcile-timeout", "3s"])
        .start();
    let hung = holdkeeper.proxy().hang(patches().named("stuck"));
    cluster.apply(claim("stuck", "other"));
    cluster.apply(label_policy("other", "1"));
    hung.wait_hits(1);

    see_it_work(&cluster, "1");
    eventually("the overrun is counted", || {
        holdkeeper.metrics().count(
            "controller_runtime_reconcile_timeouts_total",
            &[("controller", "volumes")],
        ) > 0
    });
    hung.lift();
    cluster.wait_field("pvc/stuck", "/metadata/labels/round", "1");
}

#[test]
fn a_swamped_controller_delays_neither_fencing_nor_the_lease() {
    let cluster = Cluster::start();
    let holdkeeper = cluster
        .holdkeeper()
        .args(["--kube-api-qps", "1", "--kube-api-burst", "80"])
        .start();
    for n in 0..250 {
        cluster.create(claim(&format!("flood-{n}"), "flood"));
    }
    cluster.apply(label_policy("flood", "1"));
    eventually("the burst is spent", || {
        holdkeeper.proxy().count(patches()) >= 70
    });
    let pause = holdkeeper.proxy().throttle(patches(), 60);
    pause.wait_hits(1);

    lose_a_ceph_node(&cluster);
    eventually("the node is fenced", || {
        !cluster.list("networkfence").is_empty()
    });
    holdkeeper.wait_renewals(2);
    assert_eq!(
        pause.hits(),
        1,
        "the fence had to wait for the volumes controller's pause"
    );
}

#[test]
fn an_outage_ends_in_convergence_without_a_stampede() {
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    see_it_work(&cluster, "1");
    holdkeeper.settle();
    let proxy = holdkeeper.proxy();
    let tries = || proxy.count(Requests::to("watch", "nodes"));
    let (lists, before, started) = (
        proxy.count(Requests::all().verb("list")),
        tries(),
        Instant::now(),
    );

    let outage = proxy.outage();
    ask_for_label(&cluster, "2");
    eventually("it has tried seven times", || tries() >= before + 7);
    assert!(
        started.elapsed() > Duration::from_secs(3),
        "it does not back off"
    );
    assert_eq!(holdkeeper.http_get("/healthz").0, 200);

    outage.lift();
    wait_for_label(&cluster, "2");
    assert!(cluster.wait_ready("volumepolicy/db").waits().is_empty());
    assert_eq!(
        proxy.count(Requests::all().verb("list")),
        lists,
        "watches should resume, not list again"
    );
}

#[test]
fn an_event_is_recorded_once_despite_a_lost_reply_and_a_long_object_name() {
    let cluster = Cluster::start();
    let holdkeeper = cluster.start_holdkeeper();
    let creates = Requests::to("create", "events");
    let lost = holdkeeper.proxy().lose_reply(creates.clone().times(1));
    let name = "p".repeat(253);
    cluster.apply(label_policy("db", "1").with(json!({
        "metadata": {"name": name},
        "spec": {"claimSelector": null, "statefulSetName": "absent"},
    })));
    eventually("the Event is sent again, and exists already", || {
        let sent = holdkeeper.proxy().requests(creates.clone());
        sent.iter().any(|request| request.status == Some(409))
    });
    assert_eq!(lost.hits(), 1);
    let events = cluster.events(&format!("volumepolicy/{name}"));
    assert_eq!(events.len(), 1, "{events:#?}");
}
