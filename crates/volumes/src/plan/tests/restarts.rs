//! Which pod is evicted, and when.

use holdkeeper_api::k8s::PodPhase;

use super::*;

const RECORD: &str = "db: restart the pod db-0";
const EVICT: &str = "db-0: evict it, so that data-db-0 is mounted again";

/// Every file system has waited for just the grace period.
fn overdue() -> World {
    let mut world = World::new(json!({"restartPods": "IfNeeded", "claims": [{"size": "20Gi"}]}));
    world
        .claims
        .iter_mut()
        .for_each(|claim| awaiting_node(claim, 300));
    world
}

fn record(policy: &mut Policy, pod: &str) {
    policy.status.details.restarting =
        decode(json!({"pod": pod, "uid": pod, "claim": format!("data-{pod}"), "since": at(NOW)}));
}

#[test]
fn no_restart_begins_without_need() {
    assert_eq!(overdue().steps(), [RECORD]);
    let rows: [Edit; 7] = [
        |w| {
            w.claims
                .iter_mut()
                .for_each(|claim| awaiting_node(claim, 299));
        },
        |w| {
            w.claims
                .iter_mut()
                .for_each(|claim| set_resize_status(claim, "ControllerResizeInProgress"));
        },
        |w| {
            w.pods
                .iter_mut()
                .for_each(|pod| pod.meta.created = at(NOW - 299).into());
        },
        |w| {
            w.pods
                .iter_mut()
                .for_each(|pod| pod.meta.lifecycle.edit(|it| it.owners = Vec::new()));
        },
        |w| {
            w.pods[2]
                .meta
                .lifecycle
                .edit(|it| it.deleted = Some(at(NOW).into()));
        },
        |w| w.policy.spec.restart_pods = holdkeeper_api::volumes::RestartPods::Never,
        |w| w.policy.spec.suspend = true,
    ];
    for (row, edit) in rows.into_iter().enumerate() {
        assert_eq!(overdue().after(edit).steps(), [""; 0], "row {row}");
    }
}

#[test]
fn an_unready_pod_goes_first() {
    let world = overdue().after(|w| w.pods[2].readiness.ready = false);
    assert_eq!(world.steps(), ["db: restart the pod db-2"]);
}

#[test]
fn the_next_pod_waits_for_a_ready_replacement() {
    let mut world = overdue().after(|w| record(&mut w.policy, "db-0"));
    assert_eq!(world.steps(), [EVICT]);

    let stages: [Edit; 3] = [
        |w| {
            w.pods[0]
                .meta
                .lifecycle
                .edit(|it| it.deleted = Some(at(NOW).into()));
        },
        |w| drop(w.pods.remove(0)),
        |w| {
            w.pods.insert(0, pod(0));
            (w.pods[0].meta.uid, w.pods[0].readiness.ready) = ("replacement".into(), false);
            grown(&mut w.claims[0], "20Gi");
        },
    ];
    for stage in stages {
        stage(&mut world);
        assert!(world.steps().is_empty() && world.details().restarting.is_some());
    }
    world.pods[0].readiness.ready = true;
    world.policy.status.details = world.details();
    assert_eq!(world.steps(), ["db: restart the pod db-1"]);
}

#[test]
fn a_restart_is_dropped_if_the_file_system_grows_first() {
    let mut world = overdue().after(|w| record(&mut w.policy, "db-0"));
    grown(&mut world.claims[0], "20Gi");
    assert!(world.steps().is_empty() && world.details().restarting.is_none());
}

#[test]
fn two_policies_of_one_stateful_set_do_not_restart_pods_at_once() {
    for (created, keeps_its_restart) in [(99, false), (101, true)] {
        let mut other = policy("wal", created, json!({"claims": [{"templateName": "wal"}]}));
        record(&mut other, "db-1");
        let mut world = overdue().after(|w| w.other_policies.push(other));
        assert!(world.steps().is_empty());
        assert!(world.waits().iter().any(|wait| {
            wait.blocker
                .as_ref()
                .is_some_and(|blocker| blocker.name == "wal")
        }));

        record(&mut world.policy, "db-0");
        assert!(world.steps().is_empty());
        assert_eq!(world.details().restarting.is_some(), keeps_its_restart);
    }
    let mut unrelated = policy(
        "cache",
        99,
        json!({"claimSelector": {"matchLabels": {"app": "cache"}}}),
    );
    record(&mut unrelated, "cache-0");
    assert_eq!(
        overdue()
            .after(|w| w.other_policies.push(unrelated))
            .steps(),
        [RECORD]
    );
}

/// A new pod has taken the place of this one and has grown its file system, but is not ready.
fn replace(world: &mut World, ordinal: usize) {
    let pod = &mut world.pods[ordinal];
    (pod.meta.uid, pod.meta.created) = ("replacement".into(), at(NOW).into());
    pod.readiness.ready = false;
    grown(&mut world.claims[ordinal], "20Gi");
}

/// `db-0` has been restarted, and neither its replacement nor `db-1` is ready.
fn without_quorum() -> World {
    overdue().after(|w| {
        record(&mut w.policy, "db-0");
        replace(w, 0);
        w.pods[1].readiness.ready = false;
    })
}

#[test]
fn an_unready_pod_waits_only_until_the_last_one_runs() {
    assert_eq!(
        without_quorum().steps(),
        ["db-1: evict it, so that data-db-1 is mounted again"]
    );
    let rows: [Edit; 5] = [
        |w| w.pods[1].readiness.ready = true,
        |w| w.pods[0].phase = PodPhase::Pending,
        |w| drop(w.pods.remove(0)),
        |w| w.pod_management = PodManagement::OrderedReady,
        |w| w.policy.spec.suspend = true,
    ];
    for (row, edit) in rows.into_iter().enumerate() {
        assert_eq!(without_quorum().after(edit).steps(), [""; 0], "row {row}");
    }
}

#[test]
fn a_ready_pod_waits_for_every_pod_that_was_restarted() {
    let mut world = without_quorum().after(|w| replace(w, 1));
    world.pods[0].readiness.ready = true;
    assert!(world.steps().is_empty() && world.details().restarting.is_some());
    world.pods[1].readiness.ready = true;
    world.policy.status.details = world.details();
    assert_eq!(world.steps(), ["db: restart the pod db-2"]);
}

#[test]
fn a_pod_that_is_stuck_in_an_init_container_is_restarted_too() {
    let mut world = overdue();
    (world.pods[2].phase, world.pods[2].readiness.ready) = (PodPhase::Pending, false);
    assert_eq!(world.steps(), [RECORD]);
    world.pods[2].node = Some("a".into());
    assert_eq!(world.steps(), ["db: restart the pod db-2"]);
}
